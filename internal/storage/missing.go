package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
)

// A faulty gateway in front of a store can answer "not found" for a file that exists. If merger believed that answer,
// it could miss the file that records that an SQL statement has run, and run the statement twice. Or it could miss a
// tag (a named version of a table), and delete files that the tag still needs. So wherever a wrong answer would do
// harm, a file counts as missing only if a read and a listing agree.

// disagreementsMax is how many times a listing may show a file that a read does not find, before merger gives up.
const disagreementsMax = 3

// UntilReadsAgree calls attempt until the attempt's reads agree with its listing.
//
// An attempt lists a folder and reads files in it. If a read does not find a listed file, the attempt returns that
// file's name, and is repeated: usually another process has just deleted the file, and the next listing omits it.
// If the same file keeps disagreeing, the result is ListedButMissingError.
func UntilReadsAgree(store Store, attempt func() (listedButMissing string, err error)) error {
	disagreements := map[string]int{}
	for {
		name, err := attempt()
		if name == "" || err != nil {
			return err
		}
		disagreements[name]++
		if disagreements[name] == disagreementsMax {
			return ListedButMissingError(store, name)
		}
	}
}

// ListedButMissingError is the error for a file that listings show and reads do not find. It does not wrap
// fs.ErrNotExist, which callers would take to mean that the file was deleted on purpose.
func ListedButMissingError(store Store, name string) error {
	const format = "%s is listed, but the store says that it is missing; check the store, and start again"
	return fmt.Errorf(format, store.Location(name))
}

// ReadIfExists returns a file's content. It reports the file as not found only if a read and a listing agree.
func ReadIfExists(ctx context.Context, store Store, name string) (data []byte, found bool, err error) {
	err = UntilReadsAgree(store, func() (listedButMissing string, err error) {
		data, err = ReadFile(ctx, store, name)
		if !errors.Is(err, fs.ErrNotExist) {
			found = err == nil
			return "", err
		}
		listed, err := store.List(ctx, path.Dir(name))
		if err != nil || !slices.Contains(listed, path.Base(name)) {
			return "", err
		}
		return name, nil
	})
	return data, found, err
}
