// Package manifest reads and writes state manifests. A state is a sorted map of bytes to bytes that is stored with a
// table; see package state. A state manifest is a JSON file that lists the files of all states of one table, and a
// property of the table's snapshot names it.
//
// A Manifest is never changed once it has been read or written, so goroutines may share it.
package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"merger/internal/storage"
)

// Folder is the folder, inside a table's folder, of the state manifests and of the files that they name.
const Folder = "state"

// ErrDamaged is wrapped by the error for a file that exists, but does not have the content that was written.
var ErrDamaged = errors.New("is damaged")

// Castagnoli is the table for the checksums of all files in Folder, which are CRC-32C.
var Castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Manifest holds a table's states, by name.
type Manifest map[string]State

// State describes one state.
type State struct {
	// Description belongs to whoever writes the state. It is a JSON text, and is stored as a string.
	Description string `json:"description"`
	// Emptied is set when a statement removes all of the table's rows, and with them all of the state's entries. The
	// next description clears it.
	Emptied bool `json:"emptied,omitempty"`
	// Runs are the state's sorted runs, newest first. The newest entry of a key hides the older ones.
	Runs []Run `json:"runs,omitempty"`
}

// Run is a sorted run: one or more files in key order, whose key ranges do not overlap.
type Run []File

// File describes one sstable.
type File struct {
	Name     string `json:"name"`
	Size     int64  `json:"size"`
	Checksum uint32 `json:"crc32c"`
	// TailChecksum covers the file's last TailBytes. They include the footer, which is the only part of an sstable
	// that has no checksum of its own.
	TailChecksum uint32 `json:"tailCrc32c"`
	// Entries counts the file's keys, including those that it marks as deleted.
	Entries int64 `json:"entries"`
	// Deletions counts the keys that the file marks as deleted.
	Deletions int64 `json:"deletions,omitempty"`
	// FirstKey and LastKey are the file's lowest and highest key.
	FirstKey []byte `json:"firstKey"`
	LastKey  []byte `json:"lastKey"`
}

// TailBytes is how many bytes File.TailChecksum covers. No sstable is shorter.
const TailBytes = 64

// NewFileName returns a name for a File that has never been used.
func NewFileName() string { return "run-" + uuid.NewString() + ".sst" }

var (
	fileName     = regexp.MustCompile(`^run-[0-9a-f-]{36}\.sst$`)
	manifestName = regexp.MustCompile(`^manifest-[0-9a-f-]{36}\.[0-9a-f]{8}\.json$`)
)

// Same reports whether two runs are the same files.
func (r Run) Same(other Run) bool {
	return slices.EqualFunc(r, other, func(a, b File) bool { return a.Name == b.Name })
}

// Size returns the bytes of the run's files.
func (r Run) Size() (size int64) {
	for _, file := range r {
		size += file.Size
	}
	return size
}

// Files returns the files of all states, by name.
func (m Manifest) Files() map[string]File {
	files := map[string]File{}
	for _, state := range m {
		for _, run := range state.Runs {
			for _, file := range run {
				files[file.Name] = file
			}
		}
	}
	return files
}

// stored is the JSON of a manifest's file.
type stored struct {
	States Manifest `json:"states"`
}

// Write stores a manifest durably in a table's folder, and returns its name. The name includes the checksum.
func Write(ctx context.Context, store storage.Store, tableFolder string, m Manifest) (name string, err error) {
	data, err := json.Marshal(stored{m})
	if err != nil {
		return "", err
	}
	name = "manifest-" + uuid.NewString() + nameSuffix(data)
	return name, storage.WriteFile(ctx, store, path.Join(tableFolder, Folder, name), data)
}

func nameSuffix(data []byte) string {
	return fmt.Sprintf(".%08x.json", crc32.Checksum(data, Castagnoli))
}

// Read returns the manifest with a name. The name "" stands for a table without states.
func Read(ctx context.Context, store storage.Store, tableFolder, name string) (Manifest, error) {
	if name == "" {
		return nil, nil
	}
	if !manifestName.MatchString(name) {
		return nil, Damaged("a snapshot of "+store.Location(tableFolder), fmt.Errorf("%q is no state manifest", name))
	}
	file := path.Join(tableFolder, Folder, name)
	data, err := storage.ReadFile(ctx, store, file)
	if err != nil {
		return nil, ExplainMissing(store.Location(file), err)
	}
	if !strings.HasSuffix(name, nameSuffix(data)) {
		return nil, Damaged(store.Location(file), errors.New("its content does not have the checksum in its name"))
	}
	m, err := parse(data)
	if err != nil {
		return nil, Damaged(store.Location(file), err)
	}
	return m, nil
}

func parse(data []byte) (Manifest, error) {
	var content stored
	if err := json.Unmarshal(data, &content); err != nil {
		return nil, err
	}
	for name, state := range content.States {
		for _, run := range state.Runs {
			if err := run.check(); err != nil {
				return nil, fmt.Errorf("in the state %q, %w", name, err)
			}
		}
	}
	return content.States, nil
}

func (r Run) check() error {
	if len(r) == 0 {
		return errors.New("a sorted run has no files")
	}
	for i, file := range r {
		if !fileName.MatchString(file.Name) || file.Size < TailBytes || file.Entries <= 0 {
			return fmt.Errorf("the file %q has a wrong name, size or count of entries", file.Name)
		}
		overlaps := i > 0 && bytes.Compare(r[i-1].LastKey, file.FirstKey) >= 0
		if overlaps || bytes.Compare(file.FirstKey, file.LastKey) > 0 {
			return fmt.Errorf("the keys of the file %s are out of order", file.Name)
		}
	}
	return nil
}

// Damaged returns an error that wraps ErrDamaged and cause.
func Damaged(location string, cause error) error {
	return fmt.Errorf("%s %w; restore it from a backup: %w", location, ErrDamaged, cause)
}

// ExplainMissing adds advice to the error of opening a file, if the error says that the file is missing.
func ExplainMissing(location string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fmt.Errorf("%s is missing, and holds part of the table's durable state; restore it from a backup: %w",
		location, fs.ErrNotExist)
}
