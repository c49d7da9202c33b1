package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// This file folds the events that come from statements and from maintenance. These bypass the merge engine's rules.

// assign is SQL's UPDATE. The columns that the event gives take their values with no aggregation. A sequence that the
// event does not give stays as it is.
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
		// The assigned values count as those of the group's newest event.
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
			}
		}
	}
}

// erase is SQL's DELETE. It removes the row, and each group afterwards takes only events that are newer than the row.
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

// expire removes a row that has grown too old, and leaves no tombstone. The event holds the values by which the row was
// found to be old. If the row has other values by now, it stays.
func (m *RowMerger) expire(event *value.Event) {
	hasChanged := func(column int32) bool { return m.row.Values[column] != event.Values[column] }
	if !m.isVisible() || slices.ContainsFunc(event.Given, hasChanged) {
		return
	}
	m.clearRow(event)
	m.setSlot(m.rules.layout.expiredSlot, flagSet)
}

// adopt stores a finished row from another table. Folding the row as an insert gives it the hidden state of a single
// event. Assigning the row then restores any value that the fold has changed.
func (m *RowMerger) adopt(event *value.Event) error {
	event.Kind = value.Insert
	err := m.apply(event)
	event.Kind = value.Adopt
	m.assign(event)
	m.setVisible(true)
	return err
}
