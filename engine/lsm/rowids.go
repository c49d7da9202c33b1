package lsm

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/paimon"
)

// The store of a data-evolution table holds no rows, but the row id of each key. One may be out of date, and then names
// a row that the table no longer has.

// rowIDMarkKey holds the id below which every row has been entered.
var rowIDMarkKey = []byte{'m'}

func appendRowIDKey(dst []byte, id paimon.BucketID, key []byte) []byte {
	return append(appendBucket(append(dst, 'k'), id, rowSection), key...)
}

// RowIDMark returns the id below which every row has been entered.
func (s *Store) RowIDMark() (int64, error) {
	data, closer, err := s.db.Get(rowIDMarkKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, s.wrap(err)
	}
	mark, _ := binary.Varint(data)
	return mark, closer.Close()
}

// SetRowIDs enters what each gives, and then moves the mark.
func (s *Store) SetRowIDs(mark int64, each func(set func(id paimon.BucketID, key []byte, rowID int64) error) error) error {
	const batchBytes = 256 << 10
	batch := s.db.NewBatch()
	defer batch.Close()
	var full, data []byte
	err := each(func(id paimon.BucketID, key []byte, rowID int64) error {
		full = appendRowIDKey(full[:0], id, key)
		data = binary.AppendVarint(data[:0], rowID)
		err := batch.Set(full, data, nil)
		if err == nil && batch.Len() >= batchBytes {
			err = batch.Commit(pebble.NoSync)
			batch.Reset()
		}
		return s.wrap(err)
	})
	if err != nil {
		return err
	}
	return s.wrap(errors.Join(batch.Set(rowIDMarkKey, binary.AppendVarint(nil, mark), nil), batch.Commit(pebble.NoSync), s.flushIfDue()))
}

// RowIDs looks up keys, fastest in rising order. It must be closed.
type RowIDs struct {
	store *Store
	it    *pebble.Iterator
	full  []byte
}

// NewRowIDs sees what has been entered so far.
func (s *Store) NewRowIDs() (*RowIDs, error) {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte{'k'}, UpperBound: []byte{'k' + 1}})
	return &RowIDs{store: s, it: it}, s.wrap(err)
}

// Find returns the id of a key's row, or -1.
func (r *RowIDs) Find(id paimon.BucketID, key []byte) (int64, error) {
	r.full = appendRowIDKey(r.full[:0], id, key)
	if !r.it.SeekGE(r.full) || !bytes.Equal(r.it.Key(), r.full) {
		return -1, r.store.wrap(r.it.Error())
	}
	rowID, _ := binary.Varint(r.it.Value())
	return rowID, nil
}

// Close releases it.
func (r *RowIDs) Close() error { return r.store.wrap(r.it.Close()) }
