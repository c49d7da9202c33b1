package partialupdate

import "merger/internal/value"

// This file applies revocable events to the sequence columns and the plain members of a sequence group. An add is what
// one current row of a database table gives, and a retraction takes one add back.
//
// A sequence group is a set of columns that are updated together. It shows its newest event: the one with the highest
// values in the sequence columns, and of several such events the last to arrive. A stamp is those values as a string.
// A plain member has no aggregate function, and shows the value of the newest event that has the member. If that is not
// the event that the group shows, the member is inherited, and its slot of the hidden state holds that event's stamp.
//
// A column is stale if its value comes from an add that has been retracted. To restate it is to compute it again from
// the remaining adds.

// oldestStamp is a stamp of nulls, which no event is older than.
var oldestStamp = value.Nest(nil).S

// hasMember reports whether an event says anything about a plain member, even if only that the member is null.
func hasMember(event *value.Event, member groupMember) bool {
	return !event.Sparse || event.Values[member.column].Given()
}

// compareWithShown compares an add with the event that a group shows. The result is positive if the add is newer.
func (m *RowMerger) compareWithShown(group *sequenceGroup, event *value.Event) int {
	if order := m.compareSequence(group, event); order != 0 {
		return order
	}
	return event.Arrival().Compare(m.provenance(group.shownSlot).shown)
}

func (m *RowMerger) addToGroup(group *sequenceGroup, event *value.Event) {
	isNewest := m.compareWithShown(group, event) >= 0
	m.countAdd(group, event, isNewest)
	if !isNewest {
		m.addToInheritedMembers(group, event)
		return
	}
	previousStamp := ""
	if event.Sparse {
		previousStamp = m.newestStamp(group)
	}
	for _, member := range group.plain {
		if !hasMember(event, member) {
			if m.slots[member.slot] == "" {
				m.setSlot(member.slot, previousStamp)
			}
			continue
		}
		if input := event.Values[member.column]; input != value.Unchanged {
			m.row.Values[member.column] = input.Stored()
		}
		m.setSlot(member.slot, "")
		m.unsettled.columns[member.column] = columnState{}
	}
	m.advanceSequence(group, event)
	m.show(group, event.Arrival())
}

// show records which add a group shows.
func (m *RowMerger) show(group *sequenceGroup, arrival value.Arrival) {
	m.setProvenance(group.shownSlot, provenance{shown: arrival})
	state := &m.unsettled.groups[group.number]
	state.isStale = false
	state.isEmptied = false
	m.setSlot(group.emptiedSlot, "")
	switch {
	case group.ownsRow:
		m.setSlot(group.presentSlot, flagSet)
	case group.removesRow:
		m.setSlot(m.rules.layout.removedSlot, "")
	case m.rules.engine == deduplicate:
		m.setVisible(true)
	}
}

// addToInheritedMembers applies an add that is not the group's newest to the members that newer events lack.
func (m *RowMerger) addToInheritedMembers(group *sequenceGroup, event *value.Event) {
	stamp := ""
	for _, member := range group.plain {
		input, given := plainValue(event, member.column)
		if !given || m.slots[member.slot] == "" {
			continue
		}
		if stamp == "" {
			stamp = group.order.Stamp(event.Values)
		}
		switch order := group.order.CompareStamps(stamp, m.slots[member.slot]); {
		case order < 0:
		case order == 0 && event.Lineage.Role == value.Revocable:
			// The row does not remember when the member's value has arrived, so the remaining adds must decide the tie.
			m.unsettled.columns[member.column].isStale = true
			m.unsettled.needsInputs = true
		default:
			m.row.Values[member.column] = input
			m.setSlot(member.slot, stamp)
			m.unsettled.columns[member.column] = columnState{}
		}
	}
}

// retractFromGroup marks as stale what a group shows of a retracted add.
func (m *RowMerger) retractFromGroup(group *sequenceGroup, event *value.Event) {
	u := &m.unsettled
	isShown := m.showsRetracted(group, event)
	if isShown {
		u.groups[group.number].isStale = true
	}
	for _, member := range group.plain {
		input := event.Values[member.column]
		isFromAdd := isShown
		if stamp := m.slots[member.slot]; stamp != "" {
			isFromAdd = input.Stored() == m.row.Values[member.column] && stamp == group.order.Stamp(event.Values)
		}
		if isFromAdd && hasMember(event, member) {
			u.columns[member.column] = columnState{isStale: true, isUnchanged: event.Paired && input == value.Unchanged}
		}
	}
	if event.Lineage.Role != value.Sole {
		return
	}
	// The add has no siblings, so no other add remains.
	if isShown {
		m.emptyGroup(group)
	}
	for _, member := range group.plain {
		if state := u.columns[member.column]; state.isStale && !state.isUnchanged {
			m.emptyMember(member, isShown)
		}
		u.columns[member.column] = columnState{}
	}
}

// emptyGroup makes a group show no event. It leaves the members.
func (m *RowMerger) emptyGroup(group *sequenceGroup) {
	for _, column := range group.sequenceColumns {
		if !m.rules.isKey(column) {
			m.row.Values[column] = value.Value{}
		}
	}
	m.setSlot(group.stampSlot, "")
	m.setSlot(group.shownSlot, "")
	m.setSlot(group.presentSlot, "")
	m.setSlot(group.emptiedSlot, flagIf(m.rules.hasRemovingGroups()))
	state := &m.unsettled.groups[group.number]
	state.isStale = false
	state.isEmptied = true
}

// emptyMember sets a plain member to null. If its group still shows an event, any older event can fill the member.
func (m *RowMerger) emptyMember(member groupMember, isGroupEmpty bool) {
	m.row.Values[member.column] = value.Value{}
	m.setSlot(member.slot, oldestStamp)
	if isGroupEmpty {
		m.setSlot(member.slot, "")
	}
}

// groupRestatement finds the newest remaining add for a stale group, and for each of its stale plain members.
type groupRestatement struct {
	group   *sequenceGroup
	isStale bool
	// newest is the newest add so far, and sequence holds its values in the sequence columns.
	newest   candidate
	sequence []value.Value
	members  []memberCandidate
}

// candidate identifies an add. Its stamp is "" while no add has been found.
type candidate struct {
	stamp   string
	arrival value.Arrival
}

// memberCandidate is the newest add so far that has a member, and its value.
type memberCandidate struct {
	groupMember
	candidate
	input value.Value
}

// newGroupRestatement returns nil if neither the group nor any of its plain members is stale.
func (m *RowMerger) newGroupRestatement(group *sequenceGroup) *groupRestatement {
	var members []memberCandidate
	for _, member := range group.plain {
		if m.unsettled.columns[member.column].isStale {
			members = append(members, memberCandidate{groupMember: member})
		}
	}
	isStale := m.unsettled.groups[group.number].isStale
	if !isStale && members == nil {
		return nil
	}
	return &groupRestatement{group: group, isStale: isStale, members: members}
}

// take considers the next add in the order of arrival. It keeps no pointer into the add.
func (g *groupRestatement) take(event *value.Event) {
	order := g.group.order
	next := candidate{stamp: order.Stamp(event.Values), arrival: event.Arrival()}
	rivalStamp := g.newest.stamp
	isNewest := order.CompareStamps(next.stamp, rivalStamp) >= 0
	if isNewest {
		g.newest = next
		g.sequence = g.sequence[:0]
		for _, column := range g.group.sequenceColumns {
			g.sequence = append(g.sequence, event.Values[column].Stored().Clone())
		}
	}
	for i := range g.members {
		member := &g.members[i]
		if !hasMember(event, member.groupMember) {
			continue
		}
		// Most members have the same candidate as the group, and so need no comparison of their own.
		if isNewest || (member.stamp != rivalStamp && order.CompareStamps(next.stamp, member.stamp) >= 0) {
			member.candidate = next
			member.input = event.Values[member.column].Clone()
		}
	}
}

// finishGroup puts the result of a restatement into the row.
func (m *RowMerger) finishGroup(g *groupRestatement) {
	group := g.group
	isEmpty := g.isStale && g.newest.stamp == ""
	if isEmpty {
		m.emptyGroup(group)
	} else if g.isStale {
		for i, column := range group.sequenceColumns {
			m.row.Values[column] = g.sequence[i]
		}
		if group.storesStamp {
			m.setSlot(group.stampSlot, g.newest.stamp)
		}
		m.show(group, g.newest.arrival)
	}
	shown := m.provenance(group.shownSlot).shown
	for _, member := range g.members {
		if member.stamp == "" {
			m.emptyMember(member.groupMember, isEmpty)
			continue
		}
		if member.input != value.Unchanged || !m.unsettled.columns[member.column].isUnchanged {
			m.row.Values[member.column] = member.input.Stored()
		}
		m.setSlot(member.slot, member.stamp)
		if member.arrival == shown {
			m.setSlot(member.slot, "")
		}
	}
}
