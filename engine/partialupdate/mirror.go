package partialupdate

import (
	"slices"

	"merger/engine/sourcerow"
	"merger/internal/value"
)

// This file folds (merges) the events of a mirror: a stream of changes to a database table whose key is this table's
// key. A feed is one SELECT from that stream. An event is a row on its way to the table, and a retraction is an event
// that takes stored values back. A sequence group is a set of columns that are updated together, in the order of their
// sequence fields. An event is stale if its sequence is lower than its group's.
//
// Most events are folded like any other. Beyond that:
//
//   - If the feed's columns have no sequence field, a change is ignored if a newer one has come in another partition.
//   - While several source rows have one key, the table has the values of one. See mirror_spare.go for the rows of one
//     database table, and mirror_shards.go for those of several.
//   - A change whose row fails the feed's filter retracts the source row's values, unless it is stale.

// TakesMirrored reports whether the table takes events of the role value.Mirrored. The other tables do not remove a row
// when its source row goes, or take the kind of an event from a column.
func (r *Rules) TakesMirrored() bool {
	return !r.isKeyless() && r.engine != firstRow && !r.ignoreDelete && r.rowKindColumn < 0
}

// PlaceOf returns the place of a mirrored event's change.
func PlaceOf(event *value.Event) sourcerow.Place {
	return sourcerow.Place{Version: event.Lineage.Version, Stream: event.Lineage.Mirror.Stream}
}

func (m *RowMerger) foldMirrored(event *value.Event) error {
	if m.rules.NeedsTime() && m.isExpiredTombstone(event.Millis) {
		m.clearRow(event)
	}
	var s mirrorState
	if err := m.loadMirrorState(&s, event); err != nil {
		return err
	}
	if s.hasRivalsOf(event) {
		return m.foldAmongRivals(&s, event)
	}
	return m.foldForSourceRow(&s, event)
}

// foldForSourceRow folds an event, given the state of the source row whose values the table has.
func (m *RowMerger) foldForSourceRow(s *mirrorState, event *value.Event) error {
	mirror := &event.Lineage.Mirror
	if mirror.Truncates {
		return m.truncate(s, event)
	}
	group := m.rules.groupOfAnchor(mirror.Anchor)
	place := PlaceOf(event)
	changesShard := event.Lineage.Shard.Differs(s.shards.Last)
	isOlder := group.order.IsArrival() && place.IsOlderByTime(s.place)
	if !s.shards.Admit(event.Lineage.Shard, mirror.Change, s.flags.has(isLive), isOlder) {
		m.storeMirrorState(s, mirror.Anchor)
		return nil
	}
	if s.table != mirror.Table || changesShard {
		// The positions of another database table say nothing about this change.
		*s = mirrorState{flags: s.flags & isShown, table: mirror.Table, shards: s.shards, rivals: s.rivals}
	}
	if s.shift.IsInGap(s.place, place) {
		if event.Paired {
			return nil
		}
		if err := m.fillGap(s, group, event); err != nil || s.shift.IsInGap(s.place, place) {
			m.countLate(group)
			return err
		}
	}
	if s.isOvertaken(group, event) {
		m.countLate(group)
		m.fillFromOvertaken(s, event)
		return nil
	}
	if s.hasOtherHalf(event) || s.repeatsWithoutValues(event) {
		return nil
	}
	if mirror.WasLeftOut && !s.isStored && !s.flags.has(isShown) {
		return nil // Otherwise every row that the filter rejects would have a tombstone.
	}
	if err := m.applyChange(s, group, event); err != nil || event.Paired {
		return err
	}
	m.rememberSourceRow(s, group, event)
	return nil
}

func (m *RowMerger) countLate(group *sequenceGroup) {
	m.tally[group.number].Events++
	m.tally[group.number].Late++
}

// isOvertaken reports whether a newer change from another partition rules an event out. Under a sequence field that
// holds only between a delete and another change, and only by the log, since a delete may have no sequence of its own.
func (s *mirrorState) isOvertaken(group *sequenceGroup, event *value.Event) bool {
	if !s.isStored || !PlaceOf(event).IsOvertaken(s.place) {
		return false
	}
	hasPositions := event.Lineage.Version.Position != 0 && s.place.Version.Position != 0
	return group.order.IsArrival() || (hasPositions && (event.Kind == value.Delete || !s.flags.has(isLive)))
}

// hasOtherHalf reports whether a delete is the first half of a change of the database's key, and the row already has
// the second half. That happens if the source declares another key, which the change leaves as it is.
func (s *mirrorState) hasOtherHalf(event *value.Event) bool {
	return event.Kind == value.Delete && event.Lineage.OtherKey != "" && s.flags.has(isLive) &&
		s.place.Version == event.Lineage.Version && s.place.Stream != event.Lineage.Mirror.Stream
}

// repeatsWithoutValues reports whether an update leaves a value unchanged, and is a repeat from before the row's
// removal. The value is gone, but the removal will be repeated too.
func (s *mirrorState) repeatsWithoutValues(event *value.Event) bool {
	isUnchanged := func(column int32) bool { return event.Values[column] == value.Unchanged }
	if !s.isStored || s.flags.has(isShown) || !slices.ContainsFunc(event.Given, isUnchanged) {
		return false
	}
	updatesDeletedRow := event.Lineage.Mirror.Change == value.UpdateAfter && !s.flags.has(isLive)
	return PlaceOf(event).IsOlder(s.place) || (updatesDeletedRow && event.Lineage.Version.Position == 0)
}

// applyChange folds an event into the row or into a spare row, and updates the state of the source row.
func (m *RowMerger) applyChange(s *mirrorState, group *sequenceGroup, event *value.Event) error {
	change := changeOf(event)
	if !s.flags.has(isLive) && s.shift.FollowsDelete(&change) && !event.Paired {
		m.forgetSequences(event)
	}
	claimed, err := m.weighSequences(s, event)
	if err != nil {
		return err
	}
	// A row that has left the filter has a higher sequence than the table shows, and its delete is not stale for that.
	deletesUnshown := event.Kind == value.Delete && !s.flags.has(isShown) && !PlaceOf(event).IsOlder(s.place)
	isStale := !deletesUnshown && m.isStale(group, event)
	change.Yields = isStale
	before := s.shift
	step := s.shift.Decide(s.flags.has(isLive), s.place, &change)
	switch {
	case step.Action == sourcerow.Ignore:
		return nil
	case event.Paired && (isStale || step.Action != sourcerow.Apply || step.SaveCurrent != nil):
		return nil
	case event.Paired:
		return m.fold(event)
	case step.Action == sourcerow.Apply && isStale:
		s.shift = before
		if PlaceOf(event).IsOvertaken(s.place) && !event.Sparse {
			m.fillFromOvertaken(s, event)
		}
		s.advance(event, false)
		return m.foldStale(s, event)
	}
	m.saveSpares(s, step, event)
	if step.Action == sourcerow.Apply {
		return m.foldNewest(s, event, claimed)
	}
	s.advance(event, true)
	if step.Action == sourcerow.Restore {
		return m.replaceCurrent(s, step.Restored, event)
	}
	return nil
}

// isStale reports whether an event has a lower sequence than its feed's columns. The ungrouped columns of the other
// engines than deduplicate each have an order of their own, so an event is never stale for them.
func (m *RowMerger) isStale(group *sequenceGroup, event *value.Event) bool {
	if m.keyUnknown || group.order.IsArrival() || (group == m.rules.ungrouped && m.rules.engine != deduplicate) {
		return false
	}
	if event.KeyOnly {
		event = m.withStoredSequences(group, event)
	}
	if group != m.rules.ungrouped && !group.hasSequence(event.Values) {
		return false
	}
	return m.precedesDelete(group, event) || !m.isNewest(group, event)
}

// foldStale folds a stale event, which can still be the newest for other groups, or fill the columns that newer events
// have left out.
func (m *RowMerger) foldStale(s *mirrorState, event *value.Event) error {
	if event.Kind == value.UpdateBefore && !s.flags.has(isShown) {
		return nil
	}
	return m.fold(event)
}

// foldNewest folds an event that says what the source row now is. Claimed is the result of weighSequences.
func (m *RowMerger) foldNewest(s *mirrorState, event *value.Event, claimed []value.Value) error {
	hasNothingToRetract := event.Kind == value.UpdateBefore && !s.flags.has(isShown)
	m.noteInherited(s, event)
	s.flags.set(isLive, event.Lineage.Mirror.Change != value.Delete)
	s.flags.set(isShown, !event.Kind.Retracts())
	s.advance(event, true)
	if !hasNothingToRetract {
		if err := m.fold(event); err != nil {
			return err
		}
	}
	if claimed != nil {
		m.ignoreOlderThan(claimed, event)
	}
	return nil
}

// advance makes an event the source row's last change. Unless it is known to be the newest, it must have a newer place.
func (s *mirrorState) advance(event *value.Event, isNewest bool) {
	if place := PlaceOf(event); isNewest || s.place.IsOlder(place) {
		s.place = place
	}
}

// rememberSourceRow stores the state of the source row after an event. A row that the table does not show needs that
// state only if it has a sequence, or to recognise an older change that is repeated or comes in another partition.
func (m *RowMerger) rememberSourceRow(s *mirrorState, group *sequenceGroup, event *value.Event) {
	r := m.rules
	anchor := event.Lineage.Mirror.Anchor
	isNeeded := s.flags.has(isShown) || s.shift.HasJournal() || s.rivals != ""
	if group.order.IsArrival() {
		isNeeded = isNeeded || s.place != sourcerow.Place{}
	} else {
		isNeeded = isNeeded || !m.keyUnknown
	}
	if !isNeeded {
		m.setSlot(r.layout.mirrorSlot(anchor), "")
		return
	}
	m.makeKeyKnown(event)
	m.storeMirrorState(s, anchor)
	m.setSlot(r.layout.expiredSlot, "")
	if r.NeedsTime() || !r.hasAnySequence() {
		m.updateTombstoneTime(event.Millis)
	}
}

// makeKeyKnown turns a key without a row into a tombstone.
func (m *RowMerger) makeKeyKnown(event *value.Event) {
	if m.keyUnknown {
		m.clearRow(event)
		m.keyUnknown = false
	}
}
