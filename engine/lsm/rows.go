package lsm

import (
	"bytes"
	"encoding/binary"

	"merger/internal/value"
)

// A State is the local cache of one table's rows. Paimon gives each version of a row a sequence number, which grows
// within a bucket. A stored row also has hidden state, which the merge rules keep beside the columns, and cells, which
// are its encoded column values.

// AppliedSequence returns the highest sequence number that has been applied to a bucket, or -1 if the state lacks the
// bucket.
func (s *State) AppliedSequence(bucket value.BucketID) (int64, error) {
	// Every change of a bucket begins with this call, so this is where to check that the process still has the lock on
	// the DB's folder.
	if err := s.db.checkLock(); err != nil {
		return -1, s.db.wrap(err)
	}
	bucketLedger, err := s.readLedger(bucket)
	return bucketLedger.AppliedSequence, s.db.wrap(err)
}

// KeyCount returns the number of keys in a bucket. It can be too low for a bucket that an earlier release has written,
// since those did not count keys.
func (s *State) KeyCount(bucket value.BucketID) (int64, error) {
	bucketLedger, err := s.readLedger(bucket)
	return bucketLedger.KeysAdded, s.db.wrap(err)
}

// DropBucket deletes the rows of a bucket. A crash may undo the deletion, along with all later changes of the bucket.
func (s *State) DropBucket(bucket value.BucketID) error {
	bucketLedger, err := s.readLedger(bucket)
	if err != nil {
		return s.db.wrap(err)
	}
	if err := s.db.deleteNow(s.bucketKeys(bucket)); err != nil {
		return s.db.wrap(err)
	}
	return s.db.wrap(s.db.removeAfterFlush(bucketLedger.Files))
}

// Rows is one atomic change of a bucket's rows. Its methods must be given keys in ascending order.
//
// Call Find, Set and Delete, then Seal, and then Apply. Only Apply changes the state. A change must be applied or
// discarded before the next change of the same bucket begins.
type Rows struct {
	pass     bucketPass
	db       *DB
	schemaID int64
	upgrade  Upgrade
	// foundContent is the encoded kind, hidden state and cells of the row that Find last returned.
	foundContent []byte
	// upgradedContent is the memory behind foundContent if the row had an older schema.
	upgradedContent []byte
	// encoded is the row that Set last encoded.
	encoded []byte
}

// Upgrade converts a stored row of an older schema. It fills the row's values from the cells, and rewrites the row's
// hidden state. It reports false if the cells cannot be decoded.
type Upgrade func(schemaID int64, cells []byte, row *value.Row) (bool, error)

// NewRows starts a change of a bucket. The change reads and writes rows of the given schema.
func (s *State) NewRows(bucket value.BucketID, schemaID int64, upgrade Upgrade) *Rows {
	return &Rows{pass: s.newBucketPass(bucket), db: s.db, schemaID: schemaID, upgrade: upgrade}
}

// Rewrite makes the change replace all of the bucket's keys in Pebble, by copying the keys that it does not touch. If
// the change touches many keys, copying is cheaper than Pebble's seeks and compactions. Call Rewrite before any other
// method.
func (r *Rows) Rewrite() { r.pass.replaces = r.pass.state.bucketKeys(r.pass.bucket) }

// Find reads a key's row, and reports whether the key has one. The row's strings are valid until the next Find.
func (r *Rows) Find(key []byte, row *value.Row) (bool, error) {
	r.foundContent = nil
	data, err := r.pass.read(key)
	if data == nil || err != nil {
		return false, r.db.wrap(err)
	}
	sequence, sequenceBytes := binary.Uvarint(data)
	schemaID, schemaIDBytes := binary.Uvarint(data[sequenceBytes:])
	content := data[sequenceBytes+schemaIDBytes:]
	hidden, cells := value.CutSized(content[1:])
	row.Sequence = int64(sequence)
	row.Kind = value.Kind(content[0])
	row.Hidden = value.View(hidden)
	if int64(schemaID) != r.schemaID {
		return r.upgradeFound(int64(schemaID), cells, row)
	}
	if !value.DecodeCells(cells, row.Values) {
		return false, r.db.wrap(errDamaged)
	}
	r.foundContent = content
	return true, nil
}

func (r *Rows) upgradeFound(schemaID int64, cells []byte, row *value.Row) (found bool, err error) {
	decoded, err := r.upgrade(schemaID, cells, row)
	if err != nil {
		return false, err
	}
	if !decoded {
		return false, r.db.wrap(errDamaged)
	}
	r.upgradedContent = appendContent(r.upgradedContent[:0], row)
	r.foundContent = r.upgradedContent
	return true, nil
}

func appendContent(dst []byte, row *value.Row) []byte {
	dst = append(dst, byte(row.Kind))
	dst = binary.AppendUvarint(dst, uint64(len(row.Hidden)))
	dst = append(dst, row.Hidden...)
	return value.AppendCells(dst, row.Values)
}

// Set stores a key's row, and reports true. But if Find has just returned a row for this key that differs at most in
// its sequence number, Set stores nothing and reports false.
func (r *Rows) Set(key []byte, row *value.Row) (bool, error) {
	header := binary.AppendUvarint(r.encoded[:0], uint64(row.Sequence))
	header = binary.AppendUvarint(header, uint64(r.schemaID))
	r.encoded = appendContent(header, row)
	if bytes.Equal(r.foundContent, r.encoded[len(header):]) && r.pass.isAt(key) {
		return false, nil
	}
	return true, r.db.wrap(r.pass.write(key, r.encoded))
}

// Delete removes a key's row.
func (r *Rows) Delete(key []byte) error { return r.db.wrap(r.pass.write(key, nil)) }

// Seal ends the change. Once the change is applied, the bucket counts as up to date with all of the table's rows up to
// the given sequence number.
func (r *Rows) Seal(sequence int64) error { return r.db.wrap(r.pass.seal(sequence)) }

// Apply makes a sealed change take effect: its rows and its sequence number together.
func (r *Rows) Apply() error { return r.db.wrap(r.pass.apply()) }

// Discard drops the change. It does nothing after Apply.
func (r *Rows) Discard() { r.pass.discard() }
