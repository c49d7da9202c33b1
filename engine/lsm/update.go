package lsm

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
)

const (
	// batchBytesMax is the size from which an update is cheaper as a sorted file than through the memtable.
	batchBytesMax = 256 << 10
	tableBytesMax = 64 << 20
)

// update is writes in key order that take effect together, or never.
type update struct {
	store  *Store
	batch  *pebble.Batch
	table  *sstable.Writer
	tables []string
	bytes  int
	// replaces, if valid, is a range of keys that the update takes the place of.
	replaces pebble.KeyRange
}

func (s *Store) newUpdate() update { return update{store: s, batch: s.db.NewBatch()} }

// put sets a key, or deletes it if data is nil.
func (u *update) put(key, data []byte) error {
	u.bytes += len(key) + len(data)
	if u.batch != nil && (u.bytes > batchBytesMax || u.replaces.Valid()) {
		if err := u.spill(); err != nil {
			return err
		}
	}
	switch {
	case u.batch != nil && data == nil:
		return u.batch.Delete(key, nil)
	case u.batch != nil:
		return u.batch.Set(key, data, nil)
	case u.table == nil || u.bytes > tableBytesMax:
		if err := u.nextTable(); err != nil {
			return err
		}
	}
	if data == nil {
		return u.table.Delete(key)
	}
	return u.table.Set(key, data)
}

// spill moves the batch into a sorted file, where the rest will follow.
func (u *update) spill() error {
	batch := u.batch
	defer batch.Close()
	u.batch = nil
	for reader := batch.Reader(); ; {
		_, key, data, more, err := reader.Next()
		if !more {
			return err
		}
		if err := u.put(key, data); err != nil {
			return err
		}
	}
}

func (u *update) nextTable() error {
	if err := u.finishTable(); err != nil {
		return err
	}
	s := u.store
	path := s.path(fmt.Sprintf("staging/%d.sst", s.staged.Add(1)))
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	u.table = sstable.NewWriter(tableFile{bufio.NewWriterSize(file, writeBytes), file}, s.options.MakeWriterOptions(0, s.db.TableFormat()))
	u.tables = append(u.tables, path)
	u.bytes = 0
	return nil
}

func (u *update) finishTable() error {
	table := u.table
	if table == nil {
		return nil
	}
	u.table = nil
	return table.Close()
}

func (u *update) apply() error {
	defer u.Discard()
	if u.batch != nil {
		return u.store.wrap(errors.Join(u.batch.Commit(pebble.NoSync), u.store.flushIfDue()))
	}
	if err := u.finishTable(); err != nil {
		return u.store.wrap(err)
	}
	if u.replaces.Valid() {
		_, err := u.store.db.IngestAndExcise(context.Background(), u.tables, nil, nil, u.replaces)
		return u.store.wrap(err)
	}
	return u.store.wrap(u.store.db.Ingest(context.Background(), u.tables))
}

// Discard drops an update that was not applied.
func (u *update) Discard() {
	if u.batch != nil {
		_ = u.batch.Close()
	}
	_ = u.finishTable()
	for _, path := range u.tables {
		_ = os.Remove(path) // The next start clears the folder.
	}
	u.batch = nil
	u.tables = nil
}
