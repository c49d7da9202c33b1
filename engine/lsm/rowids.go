package lsm

import (
	"bytes"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/value"
)

// A State is what the local database caches of one table. In a data-evolution table, each row has a numeric id, and the
// State of such a table holds no rows. It maps each key to the id of the key's row. A stored row id may be out of date,
// and then names a row that the table no longer has.

func (s *State) appendRowIDKey(dst []byte, bucket value.BucketID, key []byte) []byte {
	dst = append(dst, s.prefix...)
	dst = append(dst, rowIDsSpace)
	dst = appendBucket(dst, bucket, rowSection)
	return append(dst, key...)
}

// RowIDMark returns the high-water mark of the row ids: the keys of all rows with lower ids have been stored.
func (s *State) RowIDMark() (int64, error) {
	data, err := s.db.get(s.spaceKey(rowIDMarkSpace))
	mark, _ := binary.Varint(data) // A missing mark reads as 0.
	return mark, s.db.wrap(err)
}

// SetRowID stores the row id of one key.
type SetRowID = func(bucket value.BucketID, key []byte, rowID int64) error

// SetRowIDs stores the row ids that produce passes to set, in any order, and then moves the high-water mark to mark.
// After a crash, some of the row ids may be stored without the new mark, but never the mark without the row ids.
func (s *State) SetRowIDs(mark int64, produce func(set SetRowID) error) error {
	batch := s.db.pebble.NewBatch()
	defer batch.Close()
	var fullKey, data []byte
	err := produce(func(bucket value.BucketID, key []byte, rowID int64) error {
		fullKey = s.appendRowIDKey(fullKey[:0], bucket, key)
		data = binary.AppendVarint(data[:0], rowID)
		err := batch.Set(fullKey, data, nil)
		if err == nil && batch.Len() >= batchBytesMax {
			err = batch.Commit(pebble.NoSync)
			batch.Reset()
		}
		return s.db.wrap(err)
	})
	if err != nil {
		return err
	}
	if err := batch.Set(s.spaceKey(rowIDMarkSpace), binary.AppendVarint(nil, mark), nil); err != nil {
		return s.db.wrap(err)
	}
	if err := batch.Commit(pebble.NoSync); err != nil {
		return s.db.wrap(err)
	}
	return s.db.wrap(s.db.flushIfDue())
}

// RowIDs looks up row ids, fastest for keys in ascending order. It serves one goroutine, and must be closed.
type RowIDs struct {
	state   *State
	entries *pebble.Iterator
	fullKey []byte
}

// NewRowIDs returns a view of the row ids that have been stored so far.
func (s *State) NewRowIDs() (*RowIDs, error) {
	entries, err := s.db.newIterator(s.spaceKeys(rowIDsSpace))
	return &RowIDs{state: s, entries: entries}, s.db.wrap(err)
}

// Find returns the id of a key's row, or -1.
func (r *RowIDs) Find(bucket value.BucketID, key []byte) (int64, error) {
	r.fullKey = r.state.appendRowIDKey(r.fullKey[:0], bucket, key)
	r.entries.SeekGE(r.fullKey)
	if !r.entries.Valid() || !bytes.Equal(r.entries.Key(), r.fullKey) {
		return -1, r.state.db.wrap(r.entries.Error())
	}
	rowID, _ := binary.Varint(r.entries.Value())
	return rowID, nil
}

// Close releases the view.
func (r *RowIDs) Close() error { return r.state.db.wrap(r.entries.Close()) }
