package sourcerow

import (
	"slices"

	"merger/internal/value"
)

// A journal lists the recent changes of a key that may have several rows, in the order of the database's log. An insert
// adds a row, a delete adds a deletion, and an update adds both. Each deletion takes one of the rows before it:
//
//   - the newest row whose digest (a hash of its values) is that of the deletion's old row. This is called a match.
//   - or else the oldest row. Its digest may be unknown, or be from before a column was added.
//
// The rows that are not taken survive. One survivor is the current row, which the caller stores, and the others are
// spare rows. Since deletions stay in the journal, the survivors can be worked out again if a truncate or an older
// change is read late.
type journal []entry

// deletionsMax bounds the deletions in a journal. Beyond it, an old deletion is dropped together with its row.
const deletionsMax = 8

// entry is a row or a deletion.
type entry struct {
	version value.Version
	// digest is that of the row, or of the deletion's old row. It is 0 if it is unknown.
	digest     uint32
	isDeletion bool

	// identity is that of the row's change, if it had no log position.
	identity uint32
	// row is the caller's encoding of a row that is not the current one.
	row       string
	isCurrent bool
	// isGone is set once the row has been taken for good. The entry then has no encoding.
	isGone bool

	// isNew marks the entries of the change that is being handled, and isDropped those that are about to be removed.
	isNew, isDropped bool
}

// with adds the entries of a change at an index. A row of a snapshot counts as an update.
func (j journal) with(at int, c *Change) journal {
	var added journal
	if c.Kind != value.Insert || c.Transaction == 0 {
		added = append(added, entry{version: c.Version, digest: c.OldDigest, isDeletion: true, isNew: true})
	}
	if c.Kind != value.Delete {
		added = append(added, entry{version: c.Version, digest: c.Digest, identity: c.identity(), isNew: true})
	}
	return slices.Insert(j, at, added...)
}

// partners returns, for each deletion, the index of the row that it takes, and for each row that of its deletion. An
// entry without a partner has -1.
func (j journal) partners() []int {
	partners := slices.Repeat([]int{-1}, len(j))
	for at, deletion := range j {
		if !deletion.isDeletion || deletion.isDropped {
			continue
		}
		taken := -1
		for row := at - 1; row >= 0; row-- {
			if j[row].isDeletion || j[row].isDropped || partners[row] >= 0 {
				continue
			}
			taken = row
			if j.match(row, at) {
				break
			}
		}
		if taken >= 0 {
			partners[at] = taken
			partners[taken] = at
		}
	}
	return partners
}

// match reports whether an entry and its partner have the same digest.
func (j journal) match(at, partner int) bool {
	return partner >= 0 && j[at].digest != 0 && j[at].digest == j[partner].digest
}

func (e *entry) survives(partner int) bool {
	return partner < 0 && !e.isDeletion && !e.isGone && !e.isDropped
}

// findSurvivor returns the index of the newest survivor that passes a test, or -1.
func (j journal) findSurvivor(passes func(*entry) bool) int {
	for at, partner := range slices.Backward(j.partners()) {
		if j[at].survives(partner) && passes(&j[at]) {
			return at
		}
	}
	return -1
}

func (j journal) survivors() (count int) {
	for at, partner := range j.partners() {
		if j[at].survives(partner) {
			count++
		}
	}
	return count
}

// current returns the index of the current row, or -1.
func (j journal) current() int { return slices.IndexFunc(j, func(e entry) bool { return e.isCurrent }) }

// withoutMatches returns a journal without the deletions that match a row, and without those rows.
func (j journal) withoutMatches() (rest journal) {
	for at, partner := range j.partners() {
		if !j.match(at, partner) {
			rest = append(rest, j[at])
		}
	}
	return rest
}

// nextCurrent returns the index of the survivor that becomes or stays the current row, or -1.
func (j journal) nextCurrent(newRowYields bool) int {
	next := j.findSurvivor(func(e *entry) bool { return e.isNew && !newRowYields })
	if next < 0 {
		next = j.findSurvivor(func(e *entry) bool { return e.isCurrent })
	}
	if next < 0 {
		next = j.findSurvivor(func(*entry) bool { return true })
	}
	return next
}

// settle makes a changed journal the Shift's, and returns the step that gives the caller its current row. The change is
// nil if entries have only been dropped.
func (s *Shift) settle(j journal, c *Change) (step Step) {
	next := j.nextCurrent(c != nil && c.Yields)
	isDelete := c != nil && c.Kind == value.Delete
	switch {
	case next >= 0 && j[next].isNew, next < 0 && isDelete:
		step.Action = Apply
	case next == j.current():
		step.Action = Stay
	case next >= 0:
		step = Step{Action: Restore, Restored: j[next].row}
	default:
		step.Action = Remove
	}
	if isDelete {
		deletion := slices.IndexFunc(j, func(e entry) bool { return e.isNew })
		if taken := j.partners()[deletion]; taken >= 0 {
			step.Deleted = j[taken].row
		}
	}

	s.dropNeedless(j)
	s.digest = 0
	s.written = value.Version{}
	s.identity = 0
	s.journal = make(journal, 0, len(j))
	for at, e := range j {
		if e.isDropped {
			continue
		}
		s.journal = append(s.journal, e)
		kept := &s.journal[len(s.journal)-1]
		kept.isNew = false
		kept.isCurrent = at == next
		switch {
		case kept.isCurrent:
			kept.row = ""
			s.written = e.version
			s.identity = e.identity
		case e.isDeletion, e.isGone:
		case e.isCurrent:
			step.SaveCurrent = &kept.row
		case e.isNew:
			step.SaveNew = &kept.row
		}
	}
	switch {
	case next < 0 && !s.gap.isOpen():
		s.journal = nil
	case next >= 0 && j[next].isNew && len(s.journal) == 1 && !s.gap.isAfter(s.written):
		s.journal = nil
		if s.gap.isOpen() {
			s.digest = j[next].digest
		}
	}
	return step
}

// dropNeedless marks the rows that cannot come back as gone, and the entries that decide nothing any more as dropped.
func (s *Shift) dropNeedless(j journal) {
	partners := j.partners()
	drop := func(deletion int) {
		j[deletion].isDropped = true
		if taken := partners[deletion]; taken >= 0 {
			j[taken].isDropped = true
		}
	}
	// A match in the gap must stay, so that a repeat of its changes is recognised.
	isFinalMatch := func(at int) bool { return j.match(at, partners[at]) && !s.gap.isAfter(j[partners[at]].version) }
	var deletions []int
	for at, e := range j {
		switch {
		case !e.isDeletion, e.isDropped:
		case e.isNew && isFinalMatch(at) && j[partners[at]].isCurrent:
			drop(at)
		default:
			deletions = append(deletions, at)
		}
	}
	if len(deletions) > deletionsMax {
		if at := slices.IndexFunc(deletions, isFinalMatch); at >= 0 {
			drop(deletions[at])
		} else {
			drop(deletions[0])
			s.gap.narrow(j[deletions[0]].version)
		}
	}
	for at, partner := range partners {
		// While the gap is open, an older row may still come and be taken in place of one that is no match.
		if e := &j[at]; !e.isDeletion && partner >= 0 && (j.match(at, partner) || !s.gap.isOpen()) {
			e.isGone = true
			e.row = ""
		}
	}
}
