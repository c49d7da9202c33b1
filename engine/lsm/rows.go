package lsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/paimon"
	"merger/internal/value"
)

// The sections of a bucket's keys.
const (
	rowSection = iota
	markSection
	endSection
)

// stepsBeforeSeek is how far a lookup walks before it searches. Checkpoints often touch keys that lie close together.
const stepsBeforeSeek = 4

var errDamaged = errors.New("a stored row cannot be decoded")

func bucketKey(id paimon.BucketID, section byte) []byte {
	partition := strings.TrimLeft(id.Partition, "\x00")
	key := append(binary.AppendUvarint([]byte{'r'}, uint64(len(partition))), partition...)
	return append(binary.AppendUvarint(key, uint64(id.Bucket)), section)
}

// Mark returns the highest sequence number that has been applied to a bucket, or -1.
func (s *Store) Mark(id paimon.BucketID) (int64, error) {
	data, closer, err := s.db.Get(bucketKey(id, markSection))
	if errors.Is(err, pebble.ErrNotFound) {
		return -1, nil
	} else if err != nil {
		return 0, s.wrap(err)
	}
	defer closer.Close()
	mark, _ := binary.Varint(data)
	return mark, nil
}

// Drop forgets a bucket.
func (s *Store) Drop(id paimon.BucketID) error {
	return s.wrap(s.db.DeleteRange(bucketKey(id, rowSection), bucketKey(id, endSection), pebble.NoSync))
}

// Lookup finds the rows of one bucket, for keys that come in rising order.
type Lookup struct {
	store    *Store
	iterator *pebble.Iterator
	key      []byte
	prefix   int
	started  bool
	// content is the row last found, without its sequence number.
	content []byte
}

// NewLookup returns a Lookup, which must be closed.
func (s *Store) NewLookup(id paimon.BucketID) (*Lookup, error) {
	lower := bucketKey(id, rowSection)
	iterator, err := s.db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: bucketKey(id, markSection)})
	return &Lookup{store: s, iterator: iterator, key: slices.Clone(lower), prefix: len(lower)}, s.wrap(err)
}

// Find reads a key's row, whose strings are good until the next call.
func (l *Lookup) Find(key []byte, row *value.Row) (bool, error) {
	l.key, l.content = append(l.key[:l.prefix], key...), nil
	if !l.seek() {
		return false, l.store.wrap(l.iterator.Error())
	}
	data, err := l.iterator.ValueAndErr()
	if err != nil {
		return false, l.store.wrap(err)
	}
	sequence, n := binary.Uvarint(data)
	l.content = data[n:]
	hidden, cells := cutSized(l.content[1:])
	row.Sequence, row.Kind, row.Hidden = int64(sequence), value.Kind(l.content[0]), value.View(hidden)
	if !value.DecodeCells(cells, row.Values) {
		return false, l.store.wrap(errDamaged)
	}
	return true, nil
}

func (l *Lookup) seek() bool {
	it := l.iterator
	for steps := 0; l.started && steps <= stepsBeforeSeek; steps++ {
		if !it.Valid() {
			return false
		}
		if order := bytes.Compare(it.Key(), l.key); order >= 0 {
			return order == 0
		}
		it.Next()
	}
	l.started = true
	return it.SeekGE(l.key) && bytes.Equal(it.Key(), l.key)
}

// Close ends the lookups.
func (l *Lookup) Close() error { return l.store.wrap(l.iterator.Close()) }

// Rows is a change to the rows of one bucket, with keys in rising order. It has no effect until it is applied.
type Rows struct {
	update
	id     paimon.BucketID
	key    []byte
	prefix int
	data   []byte
}

// NewRows starts a change, which must be applied or discarded.
func (s *Store) NewRows(id paimon.BucketID) *Rows {
	key := bucketKey(id, rowSection)
	return &Rows{update: s.newUpdate(), id: id, key: key, prefix: len(key)}
}

// Set stores a row. If it is no different from the one that found has just read, Set reports false and stores nothing.
func (r *Rows) Set(key []byte, row *value.Row, found *Lookup) (bool, error) {
	data := binary.AppendUvarint(r.data[:0], uint64(row.Sequence))
	content := len(data)
	data = append(binary.AppendUvarint(append(data, byte(row.Kind)), uint64(len(row.Hidden))), row.Hidden...)
	r.data = value.AppendCells(data, row.Values)
	if found != nil && bytes.Equal(found.content, r.data[content:]) {
		return false, nil
	}
	return true, r.write(key, r.data)
}

// Delete forgets a key.
func (r *Rows) Delete(key []byte) error { return r.write(key, nil) }

func (r *Rows) write(key, data []byte) error {
	r.key = append(r.key[:r.prefix], key...)
	return r.store.wrap(r.put(r.key, data))
}

// Seal ends the change, which brings the bucket up to the sequence number mark.
func (r *Rows) Seal(mark int64) error {
	if err := r.put(bucketKey(r.id, markSection), binary.AppendVarint(nil, mark)); err != nil {
		return r.store.wrap(err)
	}
	return r.store.wrap(r.finishTable())
}

// Apply makes a sealed change take effect, rows and mark together.
func (r *Rows) Apply() error { return r.apply() }
