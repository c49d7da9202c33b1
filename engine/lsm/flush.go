package lsm

import (
	"sync"
	"sync/atomic"
	"time"
)

// A state is one table's part of the database, a cache of the table's rows. Row files hold the rows that are too long
// to keep in Pebble, which then has only pointers to them. Pebble runs without a write-ahead log, so a kill loses the
// writes that have not been flushed.

const (
	// flushInterval bounds the writes that a kill loses, which the next start must read back from the tables.
	flushInterval = 30 * time.Second
	// obsoleteBytesMax bounds the disk space of the row files that are to be deleted after the next flush.
	obsoleteBytesMax = 64 << 20
)

// flushes tracks the flushes of the memtable, which all states share. A small commit only writes to the memtable, and
// one flush then saves the commits of all states together.
type flushes struct {
	// lastMillis is the time at which the last flush began.
	lastMillis atomic.Int64

	mu sync.Mutex
	// obsoleteFiles are row files that no key points into any more. The writes that removed the pointers may still be
	// in the memtable, where a crash would undo them. So the files are deleted only after the next flush.
	obsoleteFiles []rowFile
	obsoleteBytes int64
}

// addObsoleteFiles adds files to obsoleteFiles, and returns the size of all files in that list.
func (f *flushes) addObsoleteFiles(files []rowFile) (bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.obsoleteFiles = append(f.obsoleteFiles, files...)
	for _, file := range files {
		f.obsoleteBytes += file.Bytes
	}
	return f.obsoleteBytes
}

func (f *flushes) takeObsoleteFiles() []rowFile {
	f.mu.Lock()
	defer f.mu.Unlock()
	files := f.obsoleteFiles
	f.obsoleteFiles = nil
	f.obsoleteBytes = 0
	return files
}

// flush returns when all earlier writes would survive a kill. Other goroutines can go on writing meanwhile.
func (db *DB) flush() error {
	db.flushes.lastMillis.Store(time.Now().UnixMilli())
	obsolete := db.flushes.takeObsoleteFiles()
	if err := db.pebble.Flush(); err != nil {
		return err
	}
	db.removeRowFiles(obsolete)
	return nil
}

// flushIfDue flushes if the last flush was more than flushInterval ago. Of several concurrent callers, one flushes.
func (db *DB) flushIfDue() error {
	last := db.flushes.lastMillis.Load()
	now := time.Now().UnixMilli()
	if now-last <= flushInterval.Milliseconds() || !db.flushes.lastMillis.CompareAndSwap(last, now) {
		return nil
	}
	return db.flush()
}

// removeAfterFlush deletes row files once all earlier writes have been flushed.
func (db *DB) removeAfterFlush(files []rowFile) error {
	if len(files) == 0 {
		return nil
	}
	waitingBytes := db.flushes.addObsoleteFiles(files)
	if waitingBytes <= obsoleteBytesMax {
		return nil
	}
	return db.flush()
}
