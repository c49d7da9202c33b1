package sourcerow

import (
	"slices"

	"merger/internal/value"
)

// When partitions are added to a Kafka topic, a key's changes move to another partition, and can overtake the last
// changes in the former one. An overtaken change is usually ignored. But under a deferrable constraint, the newer
// changes do not tell whether an older row is still there, nor whether a delete was for that row.
//
// So the first change that a key has in a partition opens a gap. While the gap is open, the key's changes are kept in
// its journal (journal.go), and an overtaken change is put in its place there. The gap closes once a change proves
// which rows the key has.

// gap is the part of the database's log in which a key may have changes that have not been read.
type gap struct {
	// start is the version of the last change before the gap, if any.
	start value.Version
	// end is the version of the change that has opened the gap.
	end value.Version
}

func (g *gap) isOpen() bool { return g.end.Position != 0 }

// isAfter reports whether the gap is open, and ends after a version.
func (g *gap) isAfter(v value.Version) bool {
	return g.isOpen() && v.Position != 0 && v.Compare(g.end) < 0 && v.Millis <= g.end.Millis
}

// narrow gives up the part of the gap up to a version.
func (g *gap) narrow(v value.Version) {
	if g.isAfter(v) {
		g.start = v
	} else {
		*g = gap{}
	}
}

// opensGap reports whether a change is its key's first in a partition, and may need the changes before it.
func opensGap(isLive bool, stored Place, c *Change) bool {
	lacksOldRow := c.Kind != value.Insert && c.OldDigest == 0
	if c.Stream == 0 || c.Stream == stored.Stream || c.Version.Position == 0 || lacksOldRow {
		return false
	}
	return (stored == Place{} && !isLive) || stored.compareInLog(c.Place) < 0
}

func (s *Shift) openGap(stored Place, c *Change) {
	s.gap = gap{start: stored.Version, end: c.Version}
	if isReached(stored.Version, s.mark.last) {
		s.gap.start = s.mark.last // The key's last change was a repeat.
	}
}

// IsInGap reports whether Decide must be given a change although it is overtaken. Stored is the place of the key's last
// change, which such a change leaves as it is.
func (s *Shift) IsInGap(stored, change Place) bool {
	return s.gap.isAfter(change.Version) && change.Stream != stored.Stream
}

// fillGap puts an overtaken change in its place in the journal.
func (s *Shift) fillGap(isLive bool, c *Change) Step {
	isRecorded := slices.ContainsFunc(s.journal, func(e entry) bool { return e.version.Compare(c.Version) == 0 })
	if isRecorded || isReached(c.Version, s.gap.start) {
		return Step{Action: Ignore}
	}
	if c.LacksValues || (c.Kind != value.Insert && c.OldDigest == 0) {
		// The table has no deferrable key, so the newer changes tell all.
		s.journal = s.openJournal(isLive, s.written)
		closed := s.gap
		return s.keepEntries(func(e entry) bool { return !closed.isAfter(e.version) })
	}
	j := s.openJournal(isLive, s.written)
	at := slices.IndexFunc(j, func(e entry) bool { return e.version.Compare(c.Version) > 0 })
	if at < 0 {
		at = len(j)
	}
	return s.settle(j.with(at, c), c)
}
