package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// This file applies the events that come from SQL's UPDATE and DELETE, from row expiry and from the command adopt. An
// event is a row on its way to the table. These events bypass the merge engine's rules.
//
// A sequence group is a set of columns, its members, that are updated together, in the order of the events' values in
// the group's sequence fields. Those values are the event's sequence, and a stamp is a sequence encoded as a string.
// The slots hold the row's hidden state: what the merge stores beside the columns, such as stamps.

// assign is SQL's UPDATE. The columns that the event gives take their values with no aggregation. A sequence field that
// the event does not give keeps its value. An aggregated column starts again from the assigned value, and is never
// computed again from the source rows that it has had so far.
func (m *RowMerger) assign(event *value.Event) {
	isAssigned := func(column int) bool { return event.Values[column].Given() }
	for _, column := range event.Given {
		if isAssigned(int(column)) {
			m.row.Values[column] = event.Values[column].Stored()
		}
	}
	for _, group := range m.rules.allGroups() {
		if group.storesStamp && slices.ContainsFunc(group.sequenceColumns, isAssigned) {
			m.setSlot(group.stampSlot, group.order.Stamp(m.row.Values))
		}
		// From now on, the assigned values are treated as if they came from an event with the sequence that the
		// sequence group has after the UPDATE.
		stamp := m.newestStamp(group)
		for _, member := range group.plain {
			if isAssigned(member.column) {
				m.setSlot(member.slot, "")
			}
		}
		for i := range group.aggregated {
			member := &group.aggregated[i]
			if isAssigned(member.column) {
				m.setCell(member, member.function.Assign(m.cell(member), m.row.Values[member.column], stamp))
				m.forgetAdds(member)
			}
		}
	}
}

// erase is SQL's DELETE. It removes the row, but keeps the sequence that each sequence group had just before. From then
// on, the group ignores every event whose sequence is not higher than that. A group that has no sequence keeps the
// limit that an earlier delete has set, if any.
func (m *RowMerger) erase(event *value.Event) {
	groups := m.rules.allGroups()
	deleteStamps := make([]string, len(groups))
	for i, group := range groups {
		stamp := m.newestStamp(group)
		hasSequence := group.order.CompareStamps(stamp, "") > 0
		if hasSequence {
			deleteStamps[i] = tiesAreIgnored + stamp
		} else {
			deleteStamps[i] = m.slots[group.deleteStampSlot]
		}
	}
	m.clearRow(event)
	for i, group := range groups {
		m.setSlot(group.deleteStampSlot, deleteStamps[i])
	}
}

// expire removes a row that is older than the table's time to live. Unlike erase, it keeps no sequences, so any later
// event can bring the key back. The event holds the row's key, and the time by which an earlier scan found the row too
// old. If the row's time has changed since that scan, the row stays.
func (m *RowMerger) expire(event *value.Event) {
	hasChanged := func(column int32) bool { return m.row.Values[column] != event.Values[column] }
	if !m.isVisible() || slices.ContainsFunc(event.Given, hasChanged) {
		return
	}
	m.clearRow(event)
	m.setSlot(m.rules.layout.expiredSlot, flagSet)
}

// adopt stores a row that has been merged already, in the table that the command adopt copies from. It first merges the
// row as an insert, which sets the hidden state as if this one event had given all the values. That merge can alter a
// value, as when an aggregate function sorts a list, so adopt then assigns the original values.
func (m *RowMerger) adopt(event *value.Event) error {
	event.Kind = value.Insert
	err := m.apply(event)
	event.Kind = value.Adopt
	m.assign(event)
	m.setVisible(true)
	return err
}
