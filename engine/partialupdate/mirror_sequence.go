package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// A mirror is a stream of changes to a database table whose key is this table's key. Its retractions (the events that
// take values back) hold only the key, and retract whatever is stored. A sequence group is a set of columns that are
// updated together, in the order of their sequence fields. A retraction counts at the stored sequence, except in the
// fields that come from metadata such as the log position.
//
// A retraction may also claim a sequence, in value.Mirror.Sequences:
//
//   - An update whose new row fails the filter claims that row's sequence, which is true. If it is lower than the
//     stored sequence, the update is stale and retracts nothing.
//   - A delete from PostgreSQL claims the sequence of its old row, which may be made up. A low sequence is believed
//     only if the log confirms that the delete is old.
//
// If the claimed sequence is higher than the stored one, the events below it are ignored from then on. It is kept in
// the hidden state, and no column shows it.

// weighSequences returns the sequences that a retraction claims, as a row, or nil if it claims none. The row is valid
// until the next call of decodeCells. For each group in which the retraction is stale, it copies the claimed sequence
// into the event, so that the group ignores the event.
func (m *RowMerger) weighSequences(s *mirrorState, event *value.Event) (claimed []value.Value, err error) {
	cells := event.Lineage.Mirror.Sequences
	if cells == "" {
		return nil, nil
	}
	claimed, err = m.decodeCells(cells)
	if err != nil {
		return nil, err
	}
	for _, column := range event.Given {
		switch {
		case event.Values[column] != value.Cleared:
			claimed[column] = event.Values[column]
		case !claimed[column].Valid:
			claimed[column] = m.row.Values[column]
		}
	}
	isBelieved := event.Kind != value.Delete || (s.shift.IsFromLog(s.place) && PlaceOf(event).IsOlder(s.place))
	if !isBelieved {
		return claimed, nil
	}
	claim := &value.Event{Values: claimed}
	for _, group := range m.groupsOf(event) {
		if m.isNewest(group, claim) && !m.precedesDelete(group, claim) {
			continue
		}
		for _, column := range group.order.Columns() {
			if event.Values[column] == value.Cleared {
				event.Values[column] = claimed[column]
			}
		}
	}
	return claimed, nil
}

// ignoreOlderThan makes each group of a retraction ignore the events below a claimed sequence.
func (m *RowMerger) ignoreOlderThan(claimed []value.Value, event *value.Event) {
	claim := &value.Event{Values: claimed}
	for _, group := range m.groupsOf(event) {
		// A made-up value is a zero or a default, which in a descending order could count as the newest of all.
		mayBlockAll := event.Kind == value.Delete && !group.order.IsAscending()
		stamp := group.order.Stamp(claimed)
		isHigher := group.order.CompareStamps(stamp, m.newestStamp(group)) > 0
		if isHigher && !mayBlockAll && !m.precedesDelete(group, claim) {
			m.makeKeyKnown(event)
			m.setSlot(group.deleteStampSlot, tiesApply+stamp)
		}
	}
}

// withStoredSequences returns an event that has only the sequence at which a retraction counts in a group.
func (m *RowMerger) withStoredSequences(group *sequenceGroup, event *value.Event) *value.Event {
	filled := &m.mirror.filled
	if filled.Values == nil {
		filled.Values = make([]value.Value, len(m.rules.fields))
	}
	for _, column := range group.order.Columns() {
		filled.Values[column] = event.Values[column]
		if event.Values[column] == value.Cleared {
			filled.Values[column] = m.row.Values[column]
		}
	}
	return filled
}

// groupsOf returns the declared groups in which an event has a column, or the one group of a table that declares none.
// The result is valid until the next call.
func (m *RowMerger) groupsOf(event *value.Event) []*sequenceGroup {
	r := m.rules
	groups := m.mirror.groups[:0]
	if len(r.declared) == 0 {
		groups = append(groups, r.ungrouped)
	}
	for _, column := range event.Given {
		if group := r.groupOrderedBy(int(column)); group != nil && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	m.mirror.groups = groups
	return groups
}

// forgetSequences makes the groups of an event forget their sequences and their values, as if they had had no event. It
// leaves alone the ungrouped columns of a visible row, which other sources may share, unless the engine is deduplicate.
func (m *RowMerger) forgetSequences(event *value.Event) {
	r := m.rules
	if len(r.declared) == 0 {
		if !m.keyUnknown && (r.engine == deduplicate || !m.isVisible()) {
			m.clearRow(event)
		}
		return
	}
	for _, group := range m.groupsOf(event) {
		m.forgetGroup(group)
	}
	if r.hasRowOwners {
		m.setVisible(slices.ContainsFunc(r.declared, m.isPresent))
	}
}

func (m *RowMerger) forgetGroup(group *sequenceGroup) {
	for _, column := range group.sequenceColumns {
		m.row.Values[column] = value.Value{}
	}
	for _, member := range group.members() {
		m.forgetMember(member)
	}
	m.setSlot(group.stampSlot, "")
	m.setSlot(group.deleteStampSlot, "")
	m.setSlot(group.presentSlot, "")
	m.setSlot(group.shownSlot, "")
}

func (m *RowMerger) forgetMember(member groupMember) {
	m.row.Values[member.column] = value.Value{}
	m.setSlot(member.slot, "")
	if member.function != nil {
		m.setSlot(member.remainderSlot, "")
	}
}

// removeValues removes all that a feed has given the row. The event is a retraction, and has all columns of the feed.
func (m *RowMerger) removeValues(event *value.Event) {
	m.forgetSequences(event)
	for _, column := range event.Given {
		if member := m.rules.ungroupedMemberOf[column]; member != nil {
			m.forgetMember(*member)
		}
	}
}
