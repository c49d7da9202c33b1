package lsm

import (
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// Options are the resources of a DB.
type Options struct {
	// MemoryBytes is roughly what Pebble's block cache and memtables take together.
	MemoryBytes int64
	Log         *zap.Logger
	// NewPacer, if set, is called for each file that a compaction of Pebble writes. The compaction calls giveWay before
	// each block, and giveWay may pause the compaction while more urgent work needs the cores.
	NewPacer func() (giveWay func())
}

// DB is the one Pebble database of a process, which holds any number of states. A state is a cache of one table's rows,
// and can be rebuilt from the table. It is safe for concurrent use.
type DB struct {
	folder string
	lock   io.Closer
	// lockFile identifies the locked file, to detect that the folder was removed and created again.
	lockFile      os.FileInfo
	pebbleOptions *pebble.Options
	pebble        *pebble.DB

	lastStagedFile atomic.Int64
	lastRowFile    atomic.Int64
	// opened is set when OpenDB returns. Until then, a damaged database is simply emptied.
	opened atomic.Bool
	// abandoned is set while Close shuts down a database whose folder has been removed.
	abandoned atomic.Bool

	flushes flushes

	statesMu sync.Mutex
	// states holds every stored state by id, whether it is open or not.
	states          map[string]*State
	lastStateNumber uint64
}

// OpenDB locks a folder and opens the database in it. A database that is damaged or of another format is emptied.
func OpenDB(folder string, options Options) (*DB, error) {
	lock, err := Lock(folder)
	if err != nil {
		return nil, err
	}
	db := &DB{folder: folder, lock: lock}
	db.pebbleOptions = db.newPebbleOptions(options)
	if err := db.openOrCreate(options.Log); err != nil {
		db.closePebble()
		return nil, errors.Join(db.wrap(err), lock.Close())
	}
	db.opened.Store(true)
	db.flushes.lastMillis.Store(time.Now().UnixMilli())
	return db, nil
}

func (db *DB) openOrCreate(log *zap.Logger) (err error) {
	db.lockFile, err = os.Stat(db.path(lockFileName))
	if err != nil {
		return err
	}
	if !db.hasCurrentFormat() {
		return db.create()
	}
	if err := db.open(log); err != nil {
		log.Warn("the local state cannot be read, so it will be rebuilt from the table", zap.Error(err))
		db.closePebble()
		return db.create()
	}
	return nil
}

// create replaces the folder's contents with an empty database.
func (db *DB) create() error {
	// A start trusts the folder's contents only if the format file exists. So that file is removed first, in case a
	// crash leaves only some of the old files.
	if err := db.removeFormatFileDurably(); err != nil {
		return err
	}
	for _, name := range []string{pebbleFolder, rowFilesFolder} {
		if err := os.RemoveAll(db.path(name)); err != nil {
			return err
		}
	}
	if err := db.open(zap.NewNop()); err != nil {
		return err
	}
	return db.writeFormatFile()
}

func (db *DB) open(log *zap.Logger) (err error) {
	if err := os.RemoveAll(db.path(stagingFolder)); err != nil {
		return err
	}
	for _, name := range []string{stagingFolder, rowFilesFolder} {
		if err := os.MkdirAll(db.path(name), 0o700); err != nil {
			return err
		}
	}
	db.pebble, err = pebble.Open(db.path(pebbleFolder), db.pebbleOptions)
	if err != nil {
		return err
	}
	if err := db.loadStates(); err != nil {
		return err
	}
	return db.audit(log)
}

// sublevelsPerCompaction is how many sublevels pile up in Pebble's level 0 before they are compacted. A higher number
// makes compactions rarer and lookups slower, since a lookup visits every sublevel.
const sublevelsPerCompaction = 8

func (db *DB) newPebbleOptions(options Options) *pebble.Options {
	o := &pebble.Options{
		// Writes that a crash loses are read back from the tables, so no write-ahead log is needed. See "Crashes" in
		// the package comment.
		DisableWAL:         true,
		FormatMajorVersion: pebble.FormatNewest,
		CacheSize:          options.MemoryBytes,
		MemTableSize:       uint64(min(max(options.MemoryBytes/4, 1<<20), 64<<20)),
		// A flush that one state forces must not stop the writes of the other states.
		MemTableStopWritesThreshold: 4,
		FS:                          &unsyncedFS{FS: vfs.Default, newPacer: options.NewPacer},
		// Each commit to a table adds a sublevel that spans the keys of all the buckets it has written. By default,
		// Pebble would rewrite the whole level below for every second commit. Pebble's threshold counts a sublevel as
		// two.
		L0CompactionThreshold:      2 * sublevelsPerCompaction,
		L0StopWritesThreshold:      1000,
		CompactionConcurrencyRange: func() (lower, upper int) { return 1, max(1, runtime.GOMAXPROCS(0)/2) },
		// A range deletion frees disk space only after a flush. A busy job ingests files, and rarely flushes otherwise.
		FlushDelayDeleteRange: time.Second,
		Logger:                pebbleLogger{options.Log.Sugar(), db},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { db.onBackgroundError(err, options.Log) },
			// By default, Pebble would end the process. The read that met the corruption returns an error anyway.
			DataCorruption: func(pebble.DataCorruptionInfo) {},
		},
	}
	// Without a write-ahead log, an ingested file that waited in the queue of memtables would not survive a kill.
	o.Experimental.DisableIngestAsFlushable = func() bool { return true }
	o.Experimental.ReadSamplingMultiplier = -1 // Reads never trigger compactions.
	o.Levels[0].BlockSize = 32 << 10
	o.TargetFileSizes[0] = 32 << 20
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	o.EnsureDefaults()
	return o
}

// Folder returns the folder that the DB has locked. A Buffer may write its temporary files there.
func (db *DB) Folder() string { return db.folder }

// Close flushes the memtable and unlocks the folder. No state may be used afterwards.
func (db *DB) Close() error {
	if db.checkLock() != nil {
		// The folder may belong to another process by now, so nothing more is written there.
		db.abandoned.Store(true)
		db.closePebble()
		return db.lock.Close()
	}
	flushErr := db.flush()
	closeErr := db.pebble.Close()
	unlockErr := db.lock.Close()
	return db.wrap(errors.Join(flushErr, closeErr, unlockErr))
}

// closePebble closes Pebble without a flush, when its contents are no longer wanted.
func (db *DB) closePebble() {
	if db.pebble != nil {
		_ = db.pebble.Close()
		db.pebble = nil
	}
	db.flushes.takeObsoleteFiles()
}

// get returns a copy of a key's value, or nil if the key does not exist.
func (db *DB) get(key []byte) ([]byte, error) {
	data, closer, err := db.pebble.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	data = append([]byte{}, data...)
	return data, closer.Close()
}

// newIterator returns an iterator over a range of keys. The iterator must be closed.
func (db *DB) newIterator(keys pebble.KeyRange) (*pebble.Iterator, error) {
	return db.pebble.NewIter(&pebble.IterOptions{LowerBound: keys.Start, UpperBound: keys.End})
}
