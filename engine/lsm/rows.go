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
	ledgerSection
	endSection
)

var errDamaged = errors.New("a stored row cannot be decoded")

func bucketKey(id paimon.BucketID, section byte) []byte {
	return appendBucket([]byte{'r'}, id, section)
}

func appendBucket(dst []byte, id paimon.BucketID, section byte) []byte {
	partition := strings.TrimLeft(id.Partition, "\x00")
	dst = append(binary.AppendUvarint(dst, uint64(len(partition))), partition...)
	return append(binary.AppendUvarint(dst, uint64(id.Bucket)), section)
}

// Mark returns the highest sequence number that has been applied to a bucket, or -1.
func (s *Store) Mark(id paimon.BucketID) (int64, error) {
	// Every change of a bucket begins here.
	if err := s.checkLock(); err != nil {
		return -1, s.wrap(err)
	}
	l, err := s.readLedger(id)
	return l.Mark, s.wrap(err)
}

// Drop forgets a bucket.
func (s *Store) Drop(id paimon.BucketID) error {
	l, err := s.readLedger(id)
	// No file may go while a crash could bring back what points into it.
	if err := errors.Join(err, s.db.DeleteRange(bucketKey(id, rowSection), bucketKey(id, endSection), pebble.NoSync), s.db.Flush()); err != nil {
		return s.wrap(err)
	}
	for _, f := range l.Files {
		s.removeRowFiles([]int64{f.ID})
	}
	return nil
}

// Rows reads and changes the rows of one bucket, with keys in rising order. It has no effect until it is applied, and
// must be applied or discarded before the bucket's next.
type Rows struct {
	pass
	schemaID int64
	upgrade  Upgrade
	upgraded []byte
	data     []byte
	// found is the row that Find has just returned, without its numbers.
	found []byte
}

// Upgrade fills a row's values from the cells of an older schema, and upgrades its hidden state. It reports false if the
// cells are damaged.
type Upgrade func(schemaID int64, cells []byte, row *value.Row) (bool, error)

// NewRows starts a change, with rows of one schema.
func (s *Store) NewRows(id paimon.BucketID, schemaID int64, upgrade Upgrade) *Rows {
	key := bucketKey(id, rowSection)
	return &Rows{pass: pass{update: s.newUpdate(), id: id, key: key, prefix: len(key), reader: rowReader{store: s}}, schemaID: schemaID, upgrade: upgrade}
}

// Rewrite makes a new change replace all of the bucket's keys in Pebble, copying those that it leaves alone. That is
// cheaper than Pebble's seeks and compactions if it touches many of them.
func (r *Rows) Rewrite() {
	r.replaces = pebble.KeyRange{Start: bucketKey(r.id, rowSection), End: bucketKey(r.id, endSection)}
}

// Find reads a key's row, whose strings are good until the next Find.
func (r *Rows) Find(key []byte, row *value.Row) (bool, error) {
	r.found = nil
	data, err := r.read(key)
	if data == nil || err != nil {
		return false, r.store.wrap(err)
	}
	sequence, n := binary.Uvarint(data)
	schemaID, m := binary.Uvarint(data[n:])
	r.found = data[n+m:]
	hidden, cells := value.CutSized(r.found[1:])
	row.Sequence = int64(sequence)
	row.Kind = value.Kind(r.found[0])
	row.Hidden = value.View(hidden)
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

// Set stores a row. If it is no different from the one just found, Set reports false and stores nothing.
func (r *Rows) Set(key []byte, row *value.Row) (bool, error) {
	data := binary.AppendUvarint(binary.AppendUvarint(r.data[:0], uint64(row.Sequence)), uint64(r.schemaID))
	r.data = appendContent(data, row)
	if bytes.Equal(r.found, r.data[len(data):]) && r.isAt(key) {
		return false, nil
	}
	return true, r.store.wrap(r.write(key, r.data))
}

// Delete forgets a key.
func (r *Rows) Delete(key []byte) error { return r.store.wrap(r.write(key, nil)) }

// Seal ends the change, which brings the bucket up to the sequence number mark.
func (r *Rows) Seal(mark int64) error { return r.store.wrap(r.seal(mark)) }

// Apply makes a sealed change take effect, rows and mark together.
func (r *Rows) Apply() error {
	r.created = nil // Even after an error, it may be in use.
	if err := r.apply(); err != nil {
		return err
	}
	r.store.removeRowFiles(r.dead)
	return nil
}

// Discard drops a change that was not applied.
func (r *Rows) Discard() {
	_ = r.closeAll() // Nothing that could fail is of use now.
	r.store.removeRowFiles(r.created)
	r.created = nil
	r.update.Discard()
}
