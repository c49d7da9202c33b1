package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// An event is a row on its way to the table. It is an add (an insert, +I, or the new row of an update, +U) or a
// retraction (the old row of an update, -U, or a delete, -D). To fold an event is to merge it into the stored row of
// its key.
//
// A sequence group is a set of columns, its members, that are updated together, in the order of the events' values in
// the group's sequence fields. A group's newest event is the one with the highest such sequence so far. The columns
// outside the key and the groups that the table declares form the group "ungrouped". A row that is not visible counts
// as deleted, but may still be stored.

// apply folds an event into the current row, by the rules of the table's merge engine.
func (m *RowMerger) apply(event *value.Event) error {
	switch event.Kind {
	case value.Assign:
		m.assign(event)
		return nil
	case value.Erase:
		m.erase(event)
		return nil
	case value.Adopt:
		return m.adopt(event)
	}
	r := m.rules
	if len(r.declared) > 0 {
		return m.applyDeclaredGroups(event)
	}
	if m.precedesDelete(r.ungrouped, event) {
		return nil
	}
	switch {
	case r.engine == deduplicate:
		return m.applyDeduplicate(event)
	case r.engine == firstRow:
		m.applyFirstRow(event)
		return nil
	case r.removeOnDelete && event.Kind == value.Delete:
		return m.removeOlderInputs(event)
	case r.engine == partialUpdate && event.Kind.Retracts():
		return nil // This is a -U under remove-record-on-delete. Admit refuses retractions without that option.
	}
	m.setVisible(true)
	return m.foldUngrouped(event)
}

func (m *RowMerger) applyDeduplicate(event *value.Event) error {
	newest, err := m.foldGroup(m.rules.ungrouped, event)
	if newest {
		m.setVisible(!event.Kind.Retracts())
	}
	return err
}

func (m *RowMerger) applyFirstRow(event *value.Event) {
	if !m.isVisible() {
		m.writePlainMembers(m.rules.ungrouped, event, "")
		m.setVisible(true)
	}
}

// removeOlderInputs applies a -D under remove-record-on-delete. If the table has a sequence.field, and events with a
// higher sequence than the -D have been folded already, the row keeps the values of those events.
func (m *RowMerger) removeOlderInputs(event *value.Event) error {
	group := m.rules.ungrouped
	stamp := group.order.Stamp(event.Values)
	if m.isNewest(group, event) {
		m.clearRow(event)
	}
	if group.order.IsArrival() {
		return nil
	}
	m.setSlot(group.deleteStampSlot, tiesApply+stamp)
	for i := range group.aggregated {
		member := &group.aggregated[i]
		cell, err := member.function.Erase(m.cell(member), stamp)
		if err != nil {
			return m.rules.columnError(member.column, err)
		}
		m.setCell(member, cell)
		if m.slots[member.baseSlot] == "" {
			continue
		}
		base, err := member.function.Erase(m.base(member), stamp)
		if err != nil {
			return m.rules.columnError(member.column, err)
		}
		m.setBase(member, base)
	}
	return nil
}

// applyDeclaredGroups is the partial-update engine for a table that declares sequence groups.
func (m *RowMerger) applyDeclaredGroups(event *value.Event) error {
	r := m.rules
	anyPrecedesDelete := m.findEventGroups(event, m.tally)
	if anyPrecedesDelete && len(m.eventGroups) == 0 {
		// In each group for which it has a sequence, the event is no newer than the values that an SQL DELETE has
		// removed. So its values for the ungrouped columns are ignored too.
		return nil
	}
	if event.Kind == value.Delete && m.deleteRemovesRow(event) {
		m.removeRow(event)
		return nil
	}
	adds := !event.Kind.Retracts()
	for _, group := range m.eventGroups {
		newest, err := m.foldGroup(group, event)
		if err != nil {
			return err
		}
		if newest && group.ownsRow {
			m.setSlot(group.presentSlot, flagIf(adds))
		}
		if newest && group.removesRow && adds {
			m.setSlot(r.layout.removedSlot, "")
			m.setSlot(group.emptiedSlot, "")
		}
	}
	if r.hasRowOwners {
		m.setVisible(slices.ContainsFunc(r.declared, m.isPresent))
	} else if adds {
		m.setVisible(!m.isRemoved())
	}
	if !adds {
		return nil
	}
	return m.foldUngrouped(event)
}

// isPresent reports whether the option merger.row-owner names a group, and the group's newest event is an add. Under
// that option, a row is visible as long as any group is present.
func (m *RowMerger) isPresent(group *sequenceGroup) bool { return m.slots[group.presentSlot] != "" }

func flagIf(condition bool) string {
	if condition {
		return flagSet
	}
	return ""
}

// findEventGroups fills eventGroups with the declared groups for which the event has a sequence. It leaves out the
// groups in which the event is no newer than the values that an SQL DELETE has removed, and reports whether there are
// any such groups. Unless the tally is nil, it counts the groups for which the event has values but no sequence.
func (m *RowMerger) findEventGroups(event *value.Event, tally Tally) (anyPrecedesDelete bool) {
	m.eventGroups = m.eventGroups[:0]
	m.groupsWithValues = m.groupsWithValues[:0]
	var previous *sequenceGroup
	for _, column := range event.Given {
		// The columns of a group mostly lie side by side, so the comparison with previous skips nearly all columns.
		group := m.rules.groupOf[column]
		if group == previous || group == nil || !event.Values[column].Valid {
			continue
		}
		previous = group
		if slices.Contains(m.groupsWithValues, group) {
			continue
		}
		m.groupsWithValues = append(m.groupsWithValues, group)
		switch {
		case !group.hasSequence(event.Values):
			if tally != nil {
				tally[group.number].Unsequenced++
			}
		case m.precedesDelete(group, event):
			anyPrecedesDelete = true
		default:
			m.eventGroups = append(m.eventGroups, group)
		}
	}
	return anyPrecedesDelete
}
