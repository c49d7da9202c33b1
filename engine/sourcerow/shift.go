package sourcerow

import (
	"cmp"
	"slices"

	"merger/internal/value"
)

// Under a deferrable constraint, UPDATE t SET id = id + 1 lets several rows have one key for a while. A capture tool
// sends each change of a key as a delete and an insert. So the key 2 gets the insert of the former row 1, and only then
// the delete of the former row 2. The database must log whole old rows for such a table, since a deferrable key cannot
// serve as a replica identity. So the old row of an update or a delete tells which of the rows it is for.
//
// The caller stores one of the key's rows, the current row. The others are spare rows, which the Shift holds in its
// journal (journal.go). The journal also serves while older changes may still come from another partition (gap.go).

// Change is what a Shift needs to know about an insert, an update or a delete.
type Change struct {
	Kind value.Kind
	Place
	// Transaction is value.Lineage.Transaction. If it is 0, the change leaves its key with at most one row.
	Transaction int64
	// Digest is the Digest of the new row of an insert or an update.
	Digest uint32
	// OldDigest is the Digest of the old row of an update or a delete, or 0 if the message has no old row.
	OldDigest uint32
	// IsOldRowBlank marks a delete whose old row has only nulls, zeros and empty texts besides the key.
	IsOldRowBlank bool
	// LacksValues is set if the new row leaves a value unchanged.
	LacksValues bool
	// Yields is set if the new row must not take the place of a current row that goes on existing.
	Yields bool
}

// Action is what becomes of a key's current row.
type Action uint8

const (
	// Apply is the usual case: an insert or an update replaces the current row, and a delete removes it.
	Apply Action = iota
	// Ignore is for a change that has no effect, such as a repeat.
	Ignore
	// Stay is for a change to a spare row. The current row stays.
	Stay
	// Restore replaces the current row with Step.Restored.
	Restore
	// Remove removes the current row, although the change is no delete of that row.
	Remove
)

// Step is what the caller must do for a change. The caller encodes the spare rows in any way that it likes.
type Step struct {
	Action Action
	// Restored is the spare row that becomes the current row.
	Restored string
	// Deleted is the spare row that a delete has removed, if any.
	Deleted string
	// SaveCurrent, if set, must be given the current row, as it is before the action.
	SaveCurrent *string
	// SaveNew, if set, must be given the change's new row.
	SaveNew *string
}

// Shift is what must be remembered with a key's row, in order to handle several rows with that key. The zero Shift
// suits a new key, and a row that was stored without a Shift. Its methods never change a copy that was made before.
type Shift struct {
	// written is the version of the change that has written the current row. A row of a snapshot does not count.
	written value.Version
	// digest is that of the current row, if the gap is open and the journal is empty.
	digest uint32
	// identity is that of the change that has written the current row, if it had no position.
	identity uint32
	// mark is set by a transaction that has deleted the key's row, or has used the journal.
	mark    mark
	journal journal
	gap     gap
	recent  recent
}

type mark struct {
	transaction int64
	// last is the version of the transaction's last change to the key so far.
	last value.Version
}

// HasJournal reports whether the Shift must be stored, even if the key has no current row.
func (s *Shift) HasJournal() bool { return len(s.journal) > 0 }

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

// Decide returns the step for a change, and updates the Shift as if the step had been taken. IsLive says whether the
// key has a current row, and stored is the place of the key's last change, if any.
func (s *Shift) Decide(isLive bool, stored Place, c *Change) Step {
	switch {
	case s.IsInGap(stored, c.Place):
		return s.fillGap(isLive, c)
	case c.Transaction == 0:
		s.applyOutsideTransaction(isLive, c)
		return Step{}
	case s.hasSeen(isLive, c):
		return s.repeat(isLive, c)
	case isLive && c.Kind == value.Insert && s.repeatsInsert(c):
		s.repeatInsert(c)
		return Step{}
	}
	if opensGap(isLive, stored, c) {
		s.openGap(stored, c)
	} else {
		s.forgetSettled(isLive, c)
	}
	needsJournal := s.HasJournal() || s.gap.isOpen()
	if c.Kind == value.Insert {
		needsJournal = s.HasJournal() || isLive
	}
	if needsJournal {
		return s.record(isLive, stored, c)
	}
	s.apply(c)
	return Step{}
}

// applyOutsideTransaction handles a row of a snapshot, or a change of a database without deferrable keys.
func (s *Shift) applyOutsideTransaction(isLive bool, c *Change) {
	// A row of a snapshot is not sent again with the repeats. So the mark stays, to recognise those repeats.
	if !isLive || c.Kind != value.Insert {
		*s = Shift{recent: s.recent}
	}
	s.keepOnlyCurrent()
}

func (s *Shift) keepOnlyCurrent() {
	s.digest = 0
	s.journal = nil
	s.gap = gap{}
}

// apply handles a change to a key that has at most one row.
func (s *Shift) apply(c *Change) {
	s.recent.add(c, false)
	if c.Kind == value.Delete {
		*s = Shift{mark: mark{c.Transaction, c.Version}, recent: s.recent}
		return
	}
	s.written = c.Version
	s.identity = c.identity()
	if s.mark.transaction != 0 {
		s.mark = mark{c.Transaction, c.Version}
	}
	if s.gap.isOpen() {
		s.digest = c.Digest
	}
}

// forgetSettled drops what a change proves to be needless. A key has at most one row between two transactions.
func (s *Shift) forgetSettled(isLive bool, c *Change) {
	beginsTransaction := c.Transaction != s.mark.transaction
	if s.gap.isOpen() && s.mark.transaction == 0 {
		beginsTransaction = c.Version.Millis != s.written.Millis
	}
	var isSettled bool
	switch {
	case !isLive && !s.gap.isOpen():
		isSettled = true
	case c.Kind != value.Insert:
		// A table whose changes lack the old row has no deferrable key.
		isSettled = beginsTransaction || c.OldDigest == 0
	case !beginsTransaction:
	case s.gap.isOpen():
		isSettled = isLive && !s.HasJournal()
	default:
		// If a transaction has ended with several rows, the older ones have been removed in some other way.
		s.journal = s.journal.withoutMatches()
		isSettled = s.journal.survivors() > 1
	}
	if isSettled {
		s.keepOnlyCurrent()
		s.mark = mark{}
	}
}

// hasSeen reports whether a change is a repeat that cannot be applied again, since the key has had several rows.
func (s *Shift) hasSeen(isLive bool, c *Change) bool {
	if c.Version.Position == 0 {
		return (c.Kind == value.Insert || c.OldDigest != 0) && s.recent.hasShared(c)
	}
	return (isLive || s.gap.isOpen()) && (isReached(c.Version, s.mark.last) || s.gap.isAfter(c.Version))
}

// isReached reports whether a version with a position is at or before another in the same log.
func isReached(v, other value.Version) bool {
	return other.Position != 0 && v.Compare(other) <= 0 && v.Millis <= other.Millis+slackMillis
}

// repeat applies a repeated change only if it has written one of the key's rows. The query may have changed since.
func (s *Shift) repeat(isLive bool, c *Change) Step {
	if c.Kind == value.Delete {
		return Step{Action: Ignore}
	}
	if isLive && c.isAt(s.written, s.identity) {
		return Step{}
	}
	spare := s.journal.findSurvivor(func(e *entry) bool { return c.isAt(e.version, e.identity) })
	if spare < 0 || c.LacksValues {
		return Step{Action: Ignore}
	}
	s.journal = slices.Clone(s.journal)
	return Step{Action: Stay, SaveNew: &s.journal[spare].row}
}

// isAt reports whether the change has a version, or if it has no position, an identity.
func (c *Change) isAt(version value.Version, identity uint32) bool {
	if c.Version.Position == 0 {
		return c.identity() == identity
	}
	return c.Version == version
}

func (s *Shift) repeatsInsert(c *Change) bool {
	if c.Version.Position == 0 {
		return s.recent.has(c)
	}
	return isReached(c.Version, s.written)
}

// repeatInsert takes the key back to an insert. The changes that have followed will be repeated too.
func (s *Shift) repeatInsert(c *Change) {
	if !c.isAt(s.written, s.identity) {
		s.keepOnlyCurrent()
		s.mark = mark{}
		s.apply(c)
	}
}

// record adds a change to the end of the journal.
func (s *Shift) record(isLive bool, stored Place, c *Change) Step {
	j := s.openJournal(isLive, cmp.Or(s.written, stored.Version))
	s.recent.add(c, j.survivors() > 1 || (isLive && c.Kind == value.Insert))
	s.mark = mark{c.Transaction, c.Version}
	step := s.settle(j.with(len(j), c), c)
	// Without this, a table with the default replica identity would keep each row that lived for one transaction only.
	if c.IsOldRowBlank && s.journal.current() < 0 {
		s.keepOnlyCurrent()
		step.SaveCurrent = nil
	}
	return step
}

// openJournal returns a journal that may be changed. If the Shift has none, it holds just the current row.
func (s *Shift) openJournal(isLive bool, written value.Version) journal {
	if s.HasJournal() || !isLive {
		return slices.Clone(s.journal)
	}
	return journal{{version: written, digest: s.digest, identity: s.identity, isCurrent: true}}
}

// Truncate returns the step for a truncate that is older than the key's last change, but was read after it. An insert
// that followed the truncate may have met a row that no longer existed, and a delete may have been spent on that row.
// The step saves no row.
func (s *Shift) Truncate(truncate Place) Step {
	isOlder := func(e entry) bool { return Place{Version: e.version}.IsOlder(truncate) }
	if !slices.ContainsFunc(s.journal, isOlder) {
		return Step{Action: Ignore}
	}
	return s.keepEntries(func(e entry) bool { return !isOlder(e) })
}

// keepEntries drops the other entries from the journal, and closes the gap.
func (s *Shift) keepEntries(keeps func(entry) bool) Step {
	j := slices.Clone(s.journal)
	for i := range j {
		j[i].isDropped = !keeps(j[i])
	}
	s.gap = gap{}
	return s.settle(j, nil)
}

// EditSpares replaces each spare row with the result of edit.
func (s *Shift) EditSpares(edit func(row string) string) {
	s.journal = slices.Clone(s.journal)
	for i := range s.journal {
		if e := &s.journal[i]; e.row != "" {
			e.row = edit(e.row)
		}
	}
}
