package lsm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// storeFormat changes with the bytes in Pebble. A store of another format is simply rebuilt.
const storeFormat = "merger-state-3 "

// sublevelsMerged weighs the cost of compactions against that of lookups, which visit each sublevel.
const sublevelsMerged = 8

const lockName = "LOCK"

// ErrLocked is in the error for a state directory that another process is using.
var ErrLocked = errors.New("another process is using it")

// Store caches the rows of one table. It is safe for concurrent use, by one goroutine to a bucket.
type Store struct {
	folder string
	lock   io.Closer
	// lockFile tells the folder from another that has taken its place.
	lockFile os.FileInfo
	options  *pebble.Options
	db       *pebble.DB
	// staged and rowFiles number the files of their kinds.
	staged, rowFiles atomic.Int64
	// flushedMillis is when the memtable was last asked to go to disk.
	flushedMillis atomic.Int64
	// opened is set once a damaged store can no longer simply be emptied.
	opened atomic.Bool
	// abandoned is set while a store whose folder has been removed is being closed.
	abandoned atomic.Bool
}

// Lock creates a folder for state, and keeps other processes out until the result is closed or this one ends.
func Lock(folder string) (io.Closer, error) {
	err := os.MkdirAll(folder, 0o700)
	var lock io.Closer
	if err == nil {
		lock, err = vfs.Default.Lock(filepath.Join(folder, lockName))
	}
	if errors.As(err, new(*os.PathError)) {
		return nil, fmt.Errorf("the state directory cannot be used; give another with --state-dir: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("state directory %s: %w; give each process its own --state-dir", folder, ErrLocked)
	}
	return lock, nil
}

// Open opens the store in a folder, and empties it if it has no label or cannot be read. The store takes about memoryBytes.
func Open(folder string, memoryBytes int64, log *zap.Logger) (*Store, error) {
	lock, err := Lock(folder)
	if err != nil {
		return nil, err
	}
	s := &Store{folder: folder, lock: lock}
	s.lockFile, err = os.Stat(s.path(lockName))
	if err != nil {
		return nil, errors.Join(s.wrap(err), lock.Close())
	}
	s.options = s.pebbleOptions(memoryBytes, log)
	if s.Label() == "" {
		err = s.Reset()
	} else if err = s.open(); err != nil {
		log.Warn("the local state cannot be read, so it will be rebuilt from the table", zap.Error(err))
		err = s.Reset()
	}
	if err != nil {
		return nil, errors.Join(s.wrap(err), lock.Close())
	}
	s.opened.Store(true)
	s.flushedMillis.Store(time.Now().UnixMilli())
	return s, nil
}

func (s *Store) pebbleOptions(memoryBytes int64, log *zap.Logger) *pebble.Options {
	o := &pebble.Options{
		// The table is the log. A bucket's rows and its mark are written together, so a crash only leaves it behind.
		DisableWAL:         true,
		FormatMajorVersion: pebble.FormatNewest,
		CacheSize:          memoryBytes,
		MemTableSize:       uint64(min(max(memoryBytes/4, 1<<20), 64<<20)),
		FS:                 unsyncedTables{vfs.Default},
		// Each checkpoint adds a sublevel that spans its buckets. By default Pebble would merge every second one into the
		// whole level below. It counts a sublevel as two.
		L0CompactionThreshold: 2 * sublevelsMerged, L0StopWritesThreshold: 1000,
		// A busy job only ingests files, so nothing else would flush the deletions of position indexes, and free their space.
		FlushDelayDeleteRange: time.Second,
		Logger:                pebbleLogger{log.Sugar(), s},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { s.backgroundError(err, log) },
			// The read that met it fails too. By default Pebble would end the process.
			DataCorruption: func(pebble.DataCorruptionInfo) {},
		},
	}
	o.Experimental.DisableIngestAsFlushable = func() bool { return true }
	o.Experimental.ReadSamplingMultiplier = -1
	o.Levels[0].BlockSize = 32 << 10
	o.TargetFileSizes[0] = 32 << 20
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	o.EnsureDefaults()
	return o
}

func (s *Store) path(name string) string { return filepath.Join(s.folder, name) }

func (s *Store) open() (err error) {
	if err := errors.Join(os.RemoveAll(s.path("staging")), os.MkdirAll(s.path("staging"), 0o700), os.MkdirAll(s.path(rowFilesFolder), 0o700)); err != nil {
		return err
	}
	s.db, err = pebble.Open(s.path("rows"), s.options)
	if err != nil {
		return err
	}
	return s.audit()
}

// Reset empties the store. Nothing else may be using it.
func (s *Store) Reset() error {
	if err := s.checkLock(); err != nil {
		return s.wrap(err)
	}
	if s.db != nil {
		_ = s.db.Close() // Its files are about to go.
		s.db = nil
	}
	// Without a label, what a crash leaves of the rows is never trusted.
	if err := errors.Join(s.SetLabel(""), os.RemoveAll(s.path("rows")), os.RemoveAll(s.path(rowFilesFolder))); err != nil {
		return err
	}
	return s.open()
}

// Label returns what SetLabel last stored, or "".
func (s *Store) Label() string {
	data, _ := os.ReadFile(s.path("label"))
	if label, found := strings.CutPrefix(string(data), storeFormat); found {
		return label
	}
	return ""
}

// SetLabel durably notes which table history the rows come from.
func (s *Store) SetLabel(label string) error {
	if err := s.checkLock(); err != nil {
		return s.wrap(err)
	}
	file, err := os.Create(s.path("label.new"))
	if err != nil {
		return s.wrap(err)
	}
	_, err = file.WriteString(storeFormat + label)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return s.wrap(err)
	}
	if err := os.Rename(file.Name(), s.path("label")); err != nil {
		return s.wrap(err)
	}
	folder, err := os.Open(s.folder)
	if err != nil {
		return s.wrap(err)
	}
	return s.wrap(errors.Join(folder.Sync(), folder.Close()))
}

// flushInterval bounds what a kill takes from the memtable, and the next start must then read back from the table.
const flushInterval = 30 * time.Second

func (s *Store) flushIfDue() (err error) {
	if last, now := s.flushedMillis.Load(), time.Now().UnixMilli(); now-last > flushInterval.Milliseconds() && s.flushedMillis.CompareAndSwap(last, now) {
		_, err = s.db.AsyncFlush()
	}
	return err
}

// Close saves what is in memory and releases the folder.
func (s *Store) Close() error {
	if s.db == nil {
		return s.lock.Close()
	}
	// What could not be saved is read back from the table, and the folder may be another process's by now.
	if s.checkLock() != nil {
		s.abandoned.Store(true)
		_ = s.db.Close()
		return s.lock.Close()
	}
	return s.wrap(errors.Join(s.db.Flush(), s.db.Close(), s.lock.Close()))
}
