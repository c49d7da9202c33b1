package partialupdate

import (
	"merger/engine/aggregate"
	"merger/internal/value"
)

// This file folds an event, which is a row on its way to the table, into one sequence group of the stored row. To fold
// is to merge. A sequence group is a set of columns, its members, that are updated together, in the order of the
// events' values in the group's sequence fields. Those values are the event's sequence, and a stamp is a sequence
// encoded as a string. The group's newest event is the one with the highest sequence so far, and an event is late if it
// arrives after a newer one.
//
// A plain member shows the value of the newest event, and an aggregated member combines the values of all events with a
// function. The slots hold the row's hidden state: what the merge stores beside the columns.

// precedesDelete reports whether a group must ignore an event because a delete with a higher sequence has been folded.
// The first byte of the stored delete stamp says whether an equal sequence is ignored too.
func (m *RowMerger) precedesDelete(group *sequenceGroup, event *value.Event) bool {
	deleteStamp := m.slots[group.deleteStampSlot]
	if deleteStamp == "" {
		return false
	}
	order := group.order.CompareStamps(group.order.Stamp(event.Values), deleteStamp[1:])
	return order < 0 || (order == 0 && deleteStamp[:1] == tiesAreIgnored)
}

// isNewest reports whether an event is at least as new as every event that the group has had.
func (m *RowMerger) isNewest(group *sequenceGroup, event *value.Event) bool {
	return m.compareSequence(group, event) >= 0
}

// compareSequence compares an event's sequence with that of the group's newest event.
func (m *RowMerger) compareSequence(group *sequenceGroup, event *value.Event) int {
	if group.storesStamp {
		return group.order.CompareStamps(group.order.Stamp(event.Values), m.newestStamp(group))
	}
	return group.order.Compare(event.Values, m.row.Values)
}

// newestStamp returns the stamp of the group's newest event.
func (m *RowMerger) newestStamp(group *sequenceGroup) string {
	if stamp := m.slots[group.stampSlot]; stamp != "" {
		return stamp
	}
	return group.order.Stamp(m.row.Values)
}

// advanceSequence records an event as the group's newest.
func (m *RowMerger) advanceSequence(group *sequenceGroup, event *value.Event) {
	for _, column := range group.sequenceColumns {
		m.row.Values[column] = event.Values[column].Stored()
	}
	if group.storesStamp {
		m.setSlot(group.stampSlot, group.order.Stamp(event.Values))
	}
}

// foldGroup applies an event to a group, and reports whether the event is the group's newest. Aggregated members take
// every event, even a late one.
func (m *RowMerger) foldGroup(group *sequenceGroup, event *value.Event) (newest bool, err error) {
	newest = m.isNewest(group, event)
	counts := &m.tally[group.number]
	counts.Events++
	if newest {
		previousStamp := ""
		if event.Sparse && !group.order.IsArrival() {
			previousStamp = m.newestStamp(group)
		}
		m.advanceSequence(group, event)
		m.writePlainMembers(group, event, previousStamp)
		m.setSlot(group.shownSlot, "")
	} else {
		counts.Late++
		m.fillOmittedMembers(group, event)
	}
	stamp := stampForMembers(group, event)
	for i := range group.aggregated {
		if err := m.foldMember(&group.aggregated[i], event, stamp); err != nil {
			return false, err
		}
	}
	return newest, nil
}

// stampForMembers returns the event's stamp, or "" if no aggregated member of the group needs the stamp.
func stampForMembers(group *sequenceGroup, event *value.Event) string {
	if !group.membersNeedStamps {
		return ""
	}
	return group.order.Stamp(event.Values)
}

// plainValue returns the value that an event gives to a plain member. It reports false if the event omits the member.
func plainValue(event *value.Event, column int) (_ value.Value, given bool) {
	input := event.Values[column]
	// Testing Valid first spares most values the full comparison.
	if !input.Valid && input == value.Unchanged {
		return input, false
	}
	if event.Kind.Retracts() {
		return value.Value{}, true
	}
	return input.Stored(), !event.Sparse || input.Given()
}

// writePlainMembers applies the group's newest event. A member that the event omits keeps its value, and its slot holds
// the stamp of the event that gave this value. That is previousStamp, the stamp of the event that was the newest until
// now, unless that event omitted the member too.
func (m *RowMerger) writePlainMembers(group *sequenceGroup, event *value.Event, previousStamp string) {
	for _, member := range group.plain {
		if input, given := plainValue(event, member.column); given {
			m.row.Values[member.column] = input
			m.setSlot(member.slot, "")
		} else if m.slots[member.slot] == "" {
			m.setSlot(member.slot, previousStamp)
		}
	}
}

// fillOmittedMembers applies a late event to the plain members that all newer events have omitted.
func (m *RowMerger) fillOmittedMembers(group *sequenceGroup, event *value.Event) {
	if !m.hasHidden {
		return
	}
	stamp := ""
	for _, member := range group.plain {
		input, given := plainValue(event, member.column)
		memberStamp := m.slots[member.slot]
		if !given || memberStamp == "" {
			continue
		}
		if stamp == "" {
			stamp = group.order.Stamp(event.Values)
		}
		if group.order.CompareStamps(stamp, memberStamp) >= 0 {
			m.row.Values[member.column] = input
			m.setSlot(member.slot, stamp)
		}
	}
}

// foldUngrouped applies an event to the ungrouped columns, which are those outside the key and the declared sequence
// groups. It is for the merge engines aggregation and partial-update.
func (m *RowMerger) foldUngrouped(event *value.Event) error {
	r := m.rules
	group := r.ungrouped
	if r.engine == aggregation {
		_, err := m.foldGroup(group, event)
		return err
	}
	if group.storesStamp && m.isNewest(group, event) {
		m.advanceSequence(group, event)
	}
	if len(group.aggregated) == 0 {
		return nil
	}
	// Under partial-update, a null changes no ungrouped column. So only the columns that the event has are visited.
	stamp := stampForMembers(group, event)
	for _, column := range event.Given {
		if member := r.ungroupedMemberOf[column]; member != nil {
			if err := m.foldMember(member, event, stamp); err != nil {
				return err
			}
		}
	}
	return nil
}

// foldMember passes an event's value to the function of an aggregated member.
func (m *RowMerger) foldMember(member *groupMember, event *value.Event, stamp string) error {
	given := event.Values[member.column]
	if !given.Valid && given == value.Unchanged {
		return nil
	}
	input := aggregate.Input{
		Value:   given,
		Retract: event.Kind.Retracts(),
		Absent:  event.Sparse && !given.Given(),
		Stamp:   stamp,
	}
	if m.hasRevocableState() {
		if err := m.applyToBase(member, input); err != nil {
			return m.rules.columnError(member.column, err)
		}
	}
	cell, err := member.function.Apply(m.cell(member), input)
	if err != nil {
		return m.rules.columnError(member.column, err)
	}
	if m.hasRevocableState() && aggregate.HidesFiniteSum(m.slots[member.remainderSlot]) {
		return m.foldIntoFiniteSum(member, input, cell)
	}
	m.setCell(member, cell)
	return nil
}

func (m *RowMerger) cell(member *groupMember) aggregate.Cell {
	return aggregate.Cell{Value: m.row.Values[member.column], Hidden: m.slots[member.slot]}
}

func (m *RowMerger) setCell(member *groupMember, cell aggregate.Cell) {
	m.row.Values[member.column] = cell.Value
	m.setSlot(member.slot, cell.Hidden)
}
