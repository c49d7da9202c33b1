package lsm

import (
	"context"
	"fmt"
	"os"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
)

const (
	// batchBytesMax is the size from which ingesting a sorted file is cheaper than writing to the memtable.
	batchBytesMax = 256 << 10
	// sortedFileBytesMax is the size at which an update starts its next sorted file.
	sortedFileBytesMax = 64 << 20
	// pointDeleteBytesMax is the size up to which a range is deleted key by key. A range deletion frees disk space
	// sooner, but it slows down the reads of all tables, which share one Pebble, while it is in the memtable, and it
	// forces a flush.
	pointDeleteBytesMax = 256 << 10
)

// update collects writes, in key order, that take effect atomically. A small update is a batch for the memtable. When
// the batch outgrows batchBytesMax, the update becomes sorted files, which Pebble ingests.
type update struct {
	state *State
	// batch is nil once the update has moved to sorted files.
	batch *pebble.Batch
	// file is the sorted file that is being written, or nil.
	file *sstable.Writer
	// paths lists all of the update's sorted files.
	paths []string
	// bytes is the size of the batch, or of the current sorted file.
	bytes int
	// replaces, if valid, is a range of keys of which the update holds the whole new contents. Ingesting the update
	// then cuts the old contents out of Pebble's files, which leaves nothing to compact.
	replaces pebble.KeyRange
}

func (s *State) newUpdate() update { return update{state: s, batch: s.db.pebble.NewBatch()} }

func (u *update) isBatch() bool { return u.batch != nil }

// put sets a key, or deletes the key if data is nil.
func (u *update) put(key, data []byte) error {
	u.bytes += len(key) + len(data)
	if u.isBatch() && u.bytes > batchBytesMax {
		if err := u.moveBatchToFile(); err != nil {
			return err
		}
	}
	if !u.isBatch() {
		return u.putInFile(key, data)
	}
	if data == nil {
		return u.batch.Delete(key, nil)
	}
	return u.batch.Set(key, data, nil)
}

func (u *update) putInFile(key, data []byte) error {
	if data == nil && u.replaces.Valid() {
		return nil // Leaving the key out deletes it.
	}
	if u.file == nil || u.bytes > sortedFileBytesMax {
		if err := u.startFile(); err != nil {
			return err
		}
	}
	if data == nil {
		return u.file.Delete(key)
	}
	return u.file.Set(key, data)
}

func (u *update) moveBatchToFile() error {
	batch := u.batch
	defer batch.Close()
	u.batch = nil
	writes := batch.Reader()
	for {
		_, key, data, more, err := writes.Next()
		if !more {
			return err
		}
		if err := u.putInFile(key, data); err != nil {
			return err
		}
	}
}

func (u *update) startFile() error {
	if err := u.finishFile(); err != nil {
		return err
	}
	db := u.state.db
	path := db.path(fmt.Sprintf("%s/%d.sst", stagingFolder, db.lastStagedFile.Add(1)))
	file, err := createStagedFile(path)
	if err != nil {
		return err
	}
	u.file = sstable.NewWriter(file, db.pebbleOptions.MakeWriterOptions(0, db.pebble.TableFormat()))
	u.paths = append(u.paths, path)
	u.bytes = 0
	return nil
}

func (u *update) finishFile() error {
	file := u.file
	if file == nil {
		return nil
	}
	u.file = nil
	return file.Close()
}

// apply makes the writes take effect. An update that is not a batch then survives a kill.
func (u *update) apply() error {
	defer u.discard()
	db := u.state.db
	if u.isBatch() {
		if err := u.batch.Commit(pebble.NoSync); err != nil {
			return err
		}
		return db.flushIfDue()
	}
	if err := u.finishFile(); err != nil {
		return err
	}
	// Ingested files bypass the memtable. The state's label, which names the version of the table that these rows come
	// from, may still be in the memtable. It is flushed first, so that the rows cannot survive a kill without it.
	if err := u.state.flushLabel(); err != nil {
		return err
	}
	if !u.replaces.Valid() {
		return db.pebble.Ingest(context.Background(), u.paths)
	}
	_, err := db.pebble.IngestAndExcise(context.Background(), u.paths, nil, nil, u.replaces)
	return err
}

// discard frees the batch and deletes the sorted files. Pebble keeps its own links to the files that it has ingested.
func (u *update) discard() {
	if u.isBatch() {
		_ = u.batch.Close()
	}
	_ = u.finishFile()
	for _, path := range u.paths {
		_ = os.Remove(path) // If this fails, the next start empties the staging folder.
	}
	u.batch = nil
	u.paths = nil
}

// deleteKeys adds the deletion of a range of keys to a batch. No other goroutine must write to the range meanwhile.
func (db *DB) deleteKeys(batch *pebble.Batch, keys pebble.KeyRange) error {
	entries, err := db.newIterator(keys)
	if err != nil {
		return err
	}
	defer entries.Close()
	deletedBytes := 0
	for entries.First(); entries.Valid(); entries.Next() {
		deletedBytes += len(entries.Key()) + len(entries.Value())
		if deletedBytes > pointDeleteBytesMax {
			return batch.DeleteRange(keys.Start, keys.End, nil)
		}
		if err := batch.Delete(entries.Key(), nil); err != nil {
			return err
		}
	}
	return entries.Error()
}

// deleteNow deletes a range of keys atomically.
func (db *DB) deleteNow(keys pebble.KeyRange) error {
	batch := db.pebble.NewBatch()
	defer batch.Close()
	if err := db.deleteKeys(batch, keys); err != nil {
		return err
	}
	return batch.Commit(pebble.NoSync)
}
