package lookups

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"merger/engine/lsm"
	"merger/internal/state"
)

const (
	// folderPrefix starts the name of the folder of an index. Its process holds a lock on that folder.
	folderPrefix = "merger-lookup-"
	// lockedFile is created in a folder once that has been locked.
	lockedFile = "in-use"
)

// newStates returns empty states in a new folder inside parent, and the function that removes the folder. It first
// removes the folders that killed processes have left there.
func newStates(parent string) (states *state.Draft, remove func() error, err error) {
	removeAbandoned(parent)
	folder, err := os.MkdirTemp(parent, folderPrefix)
	if err != nil {
		return nil, nil, err
	}
	lock, err := lsm.Lock(folder)
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(folder))
	}
	remove = func() error { return errors.Join(os.RemoveAll(folder), lock.Close()) }
	err = os.WriteFile(filepath.Join(folder, lockedFile), nil, 0o600)
	if err == nil {
		states, _, err = state.NewTemporary(folder)
	}
	if err != nil {
		return nil, nil, errors.Join(err, remove())
	}
	return states, remove, nil
}

// removeAbandoned reports no errors, since a folder that stays costs only disk space.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), folderPrefix) {
			continue
		}
		folder := filepath.Join(parent, entry.Name())
		if _, err := os.Stat(filepath.Join(folder, lockedFile)); err != nil {
			continue // Its process is about to lock it.
		}
		_ = lsm.Remove(folder)
	}
}
