package lsm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"

	"merger/internal/base/disk"
)

// The DB is only a cache, so a failure of the DB ends the process, which is as safe as a kill. If the failure casts
// doubt on the stored data, the DB is discarded first, and the next start rebuilds each table's cached rows from the
// table's files.

var errDamaged = errors.New("a stored row cannot be decoded")

// wrap adds the DB's folder and a remedy to an error, and returns nil for nil. If the error shows that files are
// missing or damaged, wrap also discards the DB.
func (db *DB) wrap(err error) error {
	if err == nil {
		return nil
	}
	if corruption := pebble.ExtractDataCorruptionInfo(err); corruption != nil {
		err = corruption.Details // The full error has a line of Pebble's internals, which is not meant to be printed.
	}
	const remedy = "start again, and it is rebuilt from the table"
	switch {
	case errors.Is(err, errFolderRemoved), errors.Is(err, fs.ErrNotExist):
		db.discardAtNextStart()
		// The cause is not wrapped, since callers take fs.ErrNotExist to mean that snapshot expiry has deleted a file
		// of the table.
		return fmt.Errorf("the state directory %s has lost files; %s: %s", db.folder, remedy, err.Error())
	case pebble.IsCorruptionError(err), errors.Is(err, errDamaged):
		db.discardAtNextStart()
		return fmt.Errorf("the state directory %s is damaged; %s: %w", db.folder, remedy, err)
	}
	return fmt.Errorf("the state directory %s has failed: %w", db.folder, err)
}

func (db *DB) discardAtNextStart() {
	// Without the format file, the next start empties the DB. If the file cannot be removed, the next start meets the
	// same failure and tries again.
	_ = os.Remove(db.path(formatFileName))
}

// onBackgroundError ends the process after a flush or a compaction has failed. Pebble would retry at once and for ever,
// and block all writers meanwhile. Damage that shows while OpenDB runs is left to OpenDB, which empties the database.
func (db *DB) onBackgroundError(err error, log *zap.Logger) {
	if db.abandoned.Load() {
		return
	}
	if disk.IsFailure(err) {
		log.Fatal(db.wrap(err).Error() + "; " + disk.Hint)
	}
	if db.opened.Load() {
		db.discardAtNextStart()
		log.Fatal(db.wrap(err).Error())
	}
}

// pebbleLogger passes Pebble's messages to the process's log.
type pebbleLogger struct {
	*zap.SugaredLogger
	db *DB
}

// Fatalf ends the process, as Pebble requires. The stored data may be damaged, so the DB is discarded.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.db.discardAtNextStart()
	cause := fmt.Sprintf(format, args...)
	l.SugaredLogger.Fatalf("the state directory %s has failed: %s; %s", l.db.folder, cause, disk.Hint)
}

// Infof logs at the debug level, since Pebble's routine messages mean nothing to a user.
func (l pebbleLogger) Infof(format string, args ...any) { l.Debugf(format, args...) }
