package lsm

import (
	"bytes"
	"encoding/binary"
	"errors"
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

// Rows reads and changes the rows of one bucket, with keys in rising order. It has no effect until it is applied, and
// must be applied or discarded.
type Rows struct {
	update
	id       paimon.BucketID
	key      []byte
	prefix   int
	schemaID int64
	upgrade  Upgrade
	upgraded []byte
	data     []byte

	// stored is opened by the first Find.
	stored *pebble.Iterator
	// found is the row at the iterator without its numbers, if Find has just returned it.
	found []byte
	// superseded is set if the row at the iterator has been set or deleted.
	superseded bool
}

// Upgrade fills a row's values from the cells of an older schema, and upgrades its hidden state. It reports false if the
// cells are damaged.
type Upgrade func(schemaID int64, cells []byte, row *value.Row) (bool, error)

// NewRows starts a change, with rows of one schema.
func (s *Store) NewRows(id paimon.BucketID, schemaID int64, upgrade Upgrade) *Rows {
	key := bucketKey(id, rowSection)
	return &Rows{update: s.newUpdate(), id: id, key: key, prefix: len(key), schemaID: schemaID, upgrade: upgrade}
}

// Rewrite makes a new change replace the whole bucket, copying the rows that it leaves alone. That is cheaper than
// Pebble's compactions if it touches many of them. Every Set and Delete must then follow a Find of its key.
func (r *Rows) Rewrite() {
	r.replaces = pebble.KeyRange{Start: bucketKey(r.id, rowSection), End: bucketKey(r.id, endSection)}
}

// Find reads a key's row, whose strings are good until the next Find.
func (r *Rows) Find(key []byte, row *value.Row) (bool, error) {
	r.key, r.found = append(r.key[:r.prefix], key...), nil
	if err := r.seek(r.key); err != nil || !r.stored.Valid() || !bytes.Equal(r.stored.Key(), r.key) {
		return false, r.store.wrap(err)
	}
	data, err := r.stored.ValueAndErr()
	if err != nil {
		return false, r.store.wrap(err)
	}
	sequence, n := binary.Uvarint(data)
	schemaID, m := binary.Uvarint(data[n:])
	r.found = data[n+m:]
	hidden, cells := cutSized(r.found[1:])
	row.Sequence, row.Kind, row.Hidden = int64(sequence), value.Kind(r.found[0]), value.View(hidden)
	var sound bool
	if int64(schemaID) == r.schemaID {
		sound = value.DecodeCells(cells, row.Values)
	} else if sound, err = r.upgrade(int64(schemaID), cells, row); sound && err == nil {
		r.upgraded = appendContent(r.upgraded[:0], row)
		r.found = r.upgraded
	}
	if !sound && err == nil {
		err = r.store.wrap(errDamaged)
	}
	return err == nil, err
}

func appendContent(dst []byte, row *value.Row) []byte {
	dst = append(binary.AppendUvarint(append(dst, byte(row.Kind)), uint64(len(row.Hidden))), row.Hidden...)
	return value.AppendCells(dst, row.Values)
}

// seek moves to the first stored row that is not below key.
func (r *Rows) seek(key []byte) (err error) {
	rewrites := r.replaces.Valid()
	if r.stored == nil {
		r.stored, err = r.store.db.NewIter(&pebble.IterOptions{LowerBound: bucketKey(r.id, rowSection), UpperBound: bucketKey(r.id, markSection)})
		if err != nil {
			return err
		}
		r.stored.First()
	}
	it := r.stored
	for steps := 0; it.Valid() && bytes.Compare(it.Key(), key) < 0; steps++ {
		if rewrites && !r.superseded {
			data, err := it.ValueAndErr()
			if err := errors.Join(err, r.put(it.Key(), data)); err != nil {
				return err
			}
		}
		if r.superseded = false; rewrites || steps < stepsBeforeSeek {
			it.Next()
		} else {
			it.SeekGE(key)
		}
	}
	return it.Error()
}

// Set stores a row. If it is no different from the one just found, Set reports false and stores nothing.
func (r *Rows) Set(key []byte, row *value.Row) (bool, error) {
	data := binary.AppendUvarint(binary.AppendUvarint(r.data[:0], uint64(row.Sequence)), uint64(r.schemaID))
	if r.data = appendContent(data, row); bytes.Equal(r.found, r.data[len(data):]) {
		return false, nil
	}
	return true, r.write(key, r.data)
}

// Delete forgets a key.
func (r *Rows) Delete(key []byte) error { return r.write(key, nil) }

func (r *Rows) write(key, data []byte) error {
	r.key, r.superseded = append(r.key[:r.prefix], key...), r.superseded || r.found != nil
	if data == nil && r.replaces.Valid() {
		return nil
	}
	return r.store.wrap(r.put(r.key, data))
}

// Seal ends the change, which brings the bucket up to the sequence number mark.
func (r *Rows) Seal(mark int64) (err error) {
	markKey := bucketKey(r.id, markSection)
	if r.replaces.Valid() {
		err = r.seek(markKey)
	}
	return r.store.wrap(errors.Join(err, r.closeStored(), r.put(markKey, binary.AppendVarint(nil, mark)), r.finishTable()))
}

func (r *Rows) closeStored() error {
	stored := r.stored
	if r.stored = nil; stored == nil {
		return nil
	}
	return stored.Close()
}

// Apply makes a sealed change take effect, rows and mark together.
func (r *Rows) Apply() error { return r.apply() }

// Discard drops a change that was not applied.
func (r *Rows) Discard() {
	_ = r.closeStored() // Find has reported its error.
	r.update.Discard()
}
