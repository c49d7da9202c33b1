package sourcerow

import (
	"github.com/cespare/xxhash/v2"

	"merger/internal/value"
)

// Under a deferrable constraint, UPDATE t SET id = id + 1 lets two rows have one key for a while. A capture tool sends
// each change of a key as a delete and an insert. So the key 2 gets the insert of the former row 1, and only then the
// delete of the former row 2.
//
// An insert that meets a live row therefore displaces that row. The inserted row is then called the current row. A
// later update or delete of the same transaction is for whichever of the two rows its old row names. The database must
// log whole old rows for such a table, since a deferrable key cannot serve as a replica identity.
//
// If more than two rows share a key, they are counted, but only the values of the last two are known.

// Change is what a Shift needs to know about an insert, an update or a delete.
type Change struct {
	Kind    value.Kind
	Version value.Version
	// Transaction is value.Lineage.Transaction. If it is 0, the change displaces nothing.
	Transaction int64
	// Digest is the Digest of the new row of an insert or an update.
	Digest uint32
	// OldDigest is the Digest of the old row of an update or a delete, or 0 if the message has no old row.
	OldDigest uint32
}

// Digest returns a hash of a source's row that is never 0. Pass only the columns that the database has sent. Old may be
// nil, and otherwise supplies the values that the row has as value.Unchanged. Digests are stored, so they must not
// change.
func Digest(row, old []value.Value) uint32 {
	var sum uint64
	for column, v := range row {
		if old != nil && v == value.Unchanged {
			v = old[column]
		}
		if !v.Valid {
			continue
		}
		cell := uint64(v.N) + uint64(v.Nanos)<<32
		if v.S != "" {
			cell = xxhash.Sum64String(v.S)
		}
		sum = mix(mix(sum+uint64(column)+1) ^ cell)
	}
	return max(1, uint32(sum))
}

// mix spreads every bit of a number over all bits of the result.
func mix(n uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	n = (n ^ n>>32) * odd
	return n ^ n>>29
}

// Action is what the caller must do for a change.
type Action uint8

const (
	// Apply is the usual case: an insert or an update replaces the current row, and a delete removes it.
	Apply Action = iota
	// Ignore leaves both rows as they are.
	Ignore
	// Displace keeps the current row as the displaced row, and makes the inserted row the current row.
	Displace
	// UpdateDisplaced replaces the displaced row with the change's new row.
	UpdateDisplaced
	// DropDisplaced is for a delete of the displaced row. The current row stays.
	DropDisplaced
	// Restore is for a delete of the current row. The displaced row becomes the current row again.
	Restore
)

// Shift is what must be remembered with a key's row, in order to handle two rows with that key. The zero Shift suits a
// new key, and a row that was stored without a Shift.
type Shift struct {
	// written is the version of the change that has written the current row. A row of a snapshot does not count.
	written value.Version
	// insertDigest is the digest of the row's insert, if that had no position. It then identifies a repeat.
	insertDigest uint32
	mark         mark
}

// mark is the part of a Shift that only a transaction which displaces or deletes a row leaves behind.
type mark struct {
	transaction int64
	// last is the version of the transaction's last change to the key so far.
	last value.Version
	// displaced counts the displaced rows that have not been deleted.
	displaced int
	// displacedWritten is the version of the change that has written the displaced row.
	displacedWritten value.Version
	// currentDigest is the digest of the current row.
	currentDigest uint32
	// deletedDigest is the digest of the last row that was deleted by a change without a position.
	deletedDigest uint32
	// isInDoubt is set while nothing proves that the displaced rows existed. See Truncate.
	isInDoubt bool
	// oldest is the place of the oldest displaced row that is in doubt.
	oldest Place
}

// HasDisplaced reports whether the caller must keep a displaced row.
func (s *Shift) HasDisplaced() bool { return s.mark.displaced > 0 }

// IsFromLog reports whether the last change of a row, which is at a place, was a change of a transaction, and not a
// row of a snapshot.
func (s *Shift) IsFromLog(stored Place) bool {
	return s.written == stored.Version || s.mark.last == stored.Version
}

// FollowsDelete reports whether a change inserts a row under a key that its own transaction has freed. The row is then
// certainly newer than the deleted row, whatever their columns say. Call it before Decide, for a key without a live
// row.
func (s *Shift) FollowsDelete(c *Change) bool {
	return c.Kind == value.Insert && c.Transaction == s.mark.transaction && s.mark.last.Position != 0 &&
		c.Version.Compare(s.mark.last) > 0
}

// Decide returns the action for a change, and updates the Shift as if the action had been taken. IsLive says whether
// the key has a row, and stored is the place of that row's last change.
func (s *Shift) Decide(isLive bool, stored Place, c *Change) Action {
	switch {
	case c.Transaction == 0:
		// A row of a snapshot is not sent again with the repeats. So the mark stays, to recognise those repeats.
		if !isLive || s.HasDisplaced() || c.Kind != value.Insert {
			*s = Shift{}
		}
		s.mark.isInDoubt = false
		return Apply
	case !isLive:
		*s = Shift{}
		return s.apply(c)
	case s.hasSeen(c):
		return s.repeat(c)
	case c.Kind == value.Insert && !s.repeatsInsert(c):
		return s.displace(stored, c)
	case c.Transaction != s.mark.transaction:
		s.mark = mark{}
		return s.apply(c)
	case c.Kind == value.Insert:
		return Apply
	case c.Kind == value.Delete:
		return s.deleteOne(c)
	}
	return s.updateOne(c)
}

// apply handles a change to a key that has at most one row.
func (s *Shift) apply(c *Change) Action {
	s.written = c.Version
	switch {
	case c.Kind == value.Delete:
		*s = Shift{mark: mark{transaction: c.Transaction, last: c.Version}}
	case c.Kind == value.Insert && c.Version.Position == 0:
		s.insertDigest = c.Digest
	}
	return Apply
}

// hasSeen reports whether a change is a repeat from the marked transaction or from before.
func (s *Shift) hasSeen(c *Change) bool {
	if c.Version.Position == 0 {
		return c.Kind == value.Delete && c.Transaction == s.mark.transaction && c.OldDigest != 0 &&
			c.OldDigest == s.mark.deletedDigest
	}
	return isReached(c.Version, s.mark.last)
}

// isReached reports whether a version with a position is at or before another in the same log.
func isReached(v, other value.Version) bool {
	return other.Position != 0 && v.Compare(other) <= 0 && v.Millis <= other.Millis+slackMillis
}

// repeat applies a repeated change only if it has written one of the two rows. The query may have changed since.
func (s *Shift) repeat(c *Change) Action {
	switch {
	case c.Kind == value.Delete:
		return Ignore
	case c.Version == s.written:
		return Apply
	case c.Version == s.mark.displacedWritten && s.HasDisplaced():
		return UpdateDisplaced
	}
	return Ignore
}

func (s *Shift) repeatsInsert(c *Change) bool {
	if c.Version.Position == 0 {
		return c.Digest == s.insertDigest
	}
	return isReached(c.Version, s.written)
}

func (s *Shift) displace(stored Place, c *Change) Action {
	m := &s.mark
	if c.Transaction != m.transaction && s.HasDisplaced() {
		// A transaction has ended with two rows, so its displaced row had been removed in some other way.
		*m = mark{}
	}
	if !m.isInDoubt {
		m.isInDoubt = true
		m.oldest = stored
	}
	m.transaction = c.Transaction
	m.displaced++
	m.displacedWritten = s.written
	m.currentDigest = c.Digest
	m.deletedDigest = 0
	m.last = c.Version
	s.apply(c)
	return Displace
}

// updateOne handles an update of the marked transaction.
func (s *Shift) updateOne(c *Change) Action {
	m := &s.mark
	if c.OldDigest == 0 {
		*m = mark{} // A table whose updates lack the old row has no deferrable key.
		return s.apply(c)
	}
	m.last = c.Version
	isRepeat := c.Version.Position == 0 && c.Digest == m.currentDigest
	if s.HasDisplaced() && c.OldDigest != m.currentDigest && !isRepeat {
		m.displacedWritten = c.Version
		return UpdateDisplaced
	}
	m.currentDigest = c.Digest
	m.isInDoubt = m.isInDoubt && s.HasDisplaced()
	return s.apply(c)
}

// deleteOne handles a delete of the marked transaction.
func (s *Shift) deleteOne(c *Change) Action {
	m := &s.mark
	if !s.HasDisplaced() || c.OldDigest == 0 {
		return s.apply(c)
	}
	m.last = c.Version
	m.displaced--
	if c.Version.Position == 0 {
		m.deletedDigest = c.OldDigest
	}
	if c.OldDigest != m.currentDigest {
		return DropDisplaced
	}
	s.written = m.displacedWritten
	s.insertDigest = 0
	m.currentDigest = 0
	return Restore
}

// Truncate returns the action for a truncate that is older than the key's last change, but was read after it.
//
// An insert that followed the truncate has then met a row that no longer existed, and has displaced it. So one row too
// many has been counted. If that row is still displaced, the action is DropDisplaced. If a delete has been spent on it,
// that delete was for the only real row, and the action is Apply: the caller must remove the key's row.
func (s *Shift) Truncate(truncate Place) Action {
	m := &s.mark
	if !m.isInDoubt || !m.oldest.IsOlder(truncate) {
		return Ignore
	}
	m.isInDoubt = false
	if !s.HasDisplaced() {
		*s = Shift{}
		return Apply
	}
	m.displaced--
	return DropDisplaced
}
