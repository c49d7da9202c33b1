package lsm

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The files and folders of a DB. The package comment says what each holds.
const (
	lockFileName   = "LOCK"
	formatFileName = "label"
	bootFileName   = "boot"
	pebbleFolder   = "rows"
	rowFilesFolder = "values"
	stagingFolder  = "staging"
)

// format must change whenever the stored bytes do. OpenDB empties a database of another format.
const format = "merger-state-4"

// ErrLocked is wrapped by the error for a state directory that another process is using.
var ErrLocked = errors.New("another process is using it")

var errFolderRemoved = errors.New("it has been removed while it was in use")

// Lock creates a folder if need be, and keeps other processes out until the result is closed or this process ends.
func Lock(folder string) (io.Closer, error) {
	const unusable = "the state directory cannot be used; give another with --state-dir: %w"
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, fmt.Errorf(unusable, err)
	}
	lock, err := vfs.Default.Lock(filepath.Join(folder, lockFileName))
	if errors.As(err, new(*os.PathError)) {
		return nil, fmt.Errorf(unusable, err)
	}
	if err != nil {
		return nil, fmt.Errorf("state directory %s: %w; give each process its own --state-dir", folder, ErrLocked)
	}
	return lock, nil
}

// Remove deletes the folder of a database, of this release or an earlier one. If a process has locked the folder,
// Remove deletes nothing and returns ErrLocked.
func Remove(folder string) error {
	lock, err := Lock(folder)
	if err != nil {
		return err
	}
	defer lock.Close()
	// OpenDB trusts a folder's contents only if the format file exists. So that file is deleted first, in case the
	// deletion is interrupted.
	if err := os.RemoveAll(filepath.Join(folder, formatFileName)); err != nil {
		return err
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == lockFileName {
			continue
		}
		if err := os.RemoveAll(filepath.Join(folder, entry.Name())); err != nil {
			return err
		}
	}
	// The lock file is deleted last, since another process can take the folder as soon as that file is gone.
	if err := os.Remove(filepath.Join(folder, lockFileName)); err != nil {
		return err
	}
	return os.Remove(folder)
}

func (db *DB) path(name string) string { return filepath.Join(db.folder, name) }

// checkLock fails if the folder has been removed since it was locked. Another process may have created the folder
// again, so nothing more may be written there.
func (db *DB) checkLock() error {
	lockFile, err := os.Stat(db.path(lockFileName))
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !os.SameFile(lockFile, db.lockFile)) {
		return errFolderRemoved
	}
	return err
}

func (db *DB) hasCurrentFormat() bool {
	stored, _ := os.ReadFile(db.path(formatFileName))
	return string(stored) == format
}

// writeFormatFile needs no sync: if a power cut loses the file, the next start empties the database.
func (db *DB) writeFormatFile() error {
	return os.WriteFile(db.path(formatFileName), []byte(format), 0o600)
}

func (db *DB) removeFormatFileDurably() error {
	err := os.Remove(db.path(formatFileName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	folder, err := os.Open(db.folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
