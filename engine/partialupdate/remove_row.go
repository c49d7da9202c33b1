package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// This file implements the option remove-record-on-sequence-group. A sequence group is a set of columns, its members,
// that are updated together. A group that the option names is a removing group. A delete (-D) that is such a group's
// newest event hides the row, and erases what the events before it have given.
//
// A revocable add is the event of a current row of a database table. A commit folds such adds in no order of time, so
// "before" means nothing for them. They therefore count for as long as their database rows exist, and a removing group
// that has lost its last one only hides the row.

func (r *Rules) hasRemovingGroups() bool {
	return slices.ContainsFunc(r.declared, func(group *sequenceGroup) bool { return group.removesRow })
}

// isRemoved reports whether a removing group hides the row.
func (m *RowMerger) isRemoved() bool {
	hidesRow := func(group *sequenceGroup) bool { return group.removesRow && m.slots[group.emptiedSlot] != "" }
	return m.hasHidden && (m.slots[m.rules.layout.removedSlot] != "" || slices.ContainsFunc(m.rules.declared, hidesRow))
}

// deleteRemovesRow reports whether a -D is the newest event of a group that remove-record-on-sequence-group names.
func (m *RowMerger) deleteRemovesRow(event *value.Event) bool {
	return slices.ContainsFunc(m.eventGroups, func(group *sequenceGroup) bool { return m.removesRowBy(group, event) })
}

func (m *RowMerger) removesRowBy(group *sequenceGroup, event *value.Event) bool {
	return group.removesRow && m.isNewest(group, event)
}

// removeRow erases the row, and then stores the -D's sequence in each group for which removesRowBy holds.
func (m *RowMerger) removeRow(event *value.Event) {
	m.eventGroups = slices.DeleteFunc(m.eventGroups, func(group *sequenceGroup) bool {
		return !m.removesRowBy(group, event)
	})
	if m.hasRevocableState() {
		m.clearAllButRevocable()
	} else {
		m.clearRow(event)
	}
	for _, group := range m.eventGroups {
		m.advanceSequence(group, event)
	}
	m.setSlot(m.rules.layout.removedSlot, flagSet)
}

// clearAllButRevocable hides the row, and erases the groups and the ungrouped columns that have no revocable adds.
func (m *RowMerger) clearAllButRevocable() {
	r := m.rules
	for _, group := range r.declared {
		isRevocable := m.slots[group.shownSlot] != "" || m.slots[group.emptiedSlot] != ""
		if !isRevocable || slices.Contains(m.eventGroups, group) {
			m.forgetGroup(group)
		}
	}
	for _, member := range r.ungrouped.aggregated {
		if m.slots[member.provenanceSlot] == "" {
			m.forgetMember(member)
		}
	}
	for _, slot := range r.layout.mirrorSlots {
		m.setSlot(slot, "")
	}
	m.setVisible(false)
}
