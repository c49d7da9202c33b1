package partialupdate

import (
	"cmp"
	"slices"

	"merger/engine/aggregate"
	"merger/internal/value"
)

// This file applies revocable events to the members (columns) that have an aggregate function. An add is what one
// current row of a database table gives, and a retraction takes one add back. An input is one event's value for one
// member, and a cell is a member's value together with its hidden state.
//
// A member is stale if its value depends on an add that has been retracted. To restate it is to compute it again: to
// apply the inputs of the remaining adds to its base. The base is the cell that the member would have without any
// revocable add. It comes from other events, from an UPDATE, or from a release of merger that had no revocable events.

// batchedInput is an input that waits for the end of its key.
type batchedInput struct {
	member  *groupMember
	arrival value.Arrival
	input   aggregate.Input
}

// memberStep applies an event's input to a member.
type memberStep func(member *groupMember, event *value.Event, input aggregate.Input) error

// forEachInput calls step for each aggregated member that a revocable event affects. The event must have passed
// reachesRow.
func (m *RowMerger) forEachInput(event *value.Event, step memberStep) error {
	r := m.rules
	for _, group := range m.eventGroups {
		if err := m.stepMembers(group, event, step); err != nil {
			return err
		}
	}
	if r.engine != partialUpdate {
		return m.stepMembers(r.ungrouped, event, step)
	}
	// Under partial-update, a null changes no ungrouped column. So only the columns that the event has are visited.
	stamp := stampForMembers(r.ungrouped, event)
	for _, column := range event.Given {
		if member := r.ungroupedMemberOf[column]; member != nil {
			if err := m.stepMember(member, event, stamp, step); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *RowMerger) stepMembers(group *sequenceGroup, event *value.Event, step memberStep) error {
	stamp := stampForMembers(group, event)
	for i := range group.aggregated {
		if err := m.stepMember(&group.aggregated[i], event, stamp, step); err != nil {
			return err
		}
	}
	return nil
}

// stepMember passes over an input that cannot affect the member. For a retraction, the input is that of its add.
func (m *RowMerger) stepMember(member *groupMember, event *value.Event, stamp string, step memberStep) error {
	given := event.Values[member.column]
	input := aggregate.Input{Value: given, Absent: event.Sparse && !given.Given(), Stamp: stamp}
	if given == value.Unchanged || !member.function.Counts(input) {
		return nil
	}
	if err := step(member, event, input); err != nil {
		return m.rules.columnError(member.column, err)
	}
	return nil
}

func (m *RowMerger) applyToCell(member *groupMember, cell aggregate.Cell, input aggregate.Input) error {
	cell, err := member.function.Apply(cell, input)
	if err == nil {
		m.setCell(member, cell)
	}
	return err
}

func (m *RowMerger) addToMember(member *groupMember, event *value.Event, input aggregate.Input) error {
	function := member.function
	if member.isRestated() && m.slots[member.provenanceSlot] == "" {
		m.setBase(member, m.cell(member))
		m.setProvenance(member.provenanceSlot, provenance{since: event.Lineage.Generation})
	}
	switch {
	case function.IsInvertible():
		m.addToSum(member, event, input)
		return nil
	case function.Selection() != aggregate.Combines:
		return m.offer(member, event.Arrival(), input)
	case function.PrefersBatches():
		m.unsettled.batched = append(m.unsettled.batched, batchedInput{member, event.Arrival(), input})
		// A bad input must fail here, where its record is known.
		return function.Check(input)
	case m.unsettled.columns[member.column].isStale:
		return nil
	}
	return m.applyToCell(member, m.cell(member), input)
}

// offer applies an input to a member that shows one of its inputs.
func (m *RowMerger) offer(member *groupMember, arrival value.Arrival, input aggregate.Input) error {
	rank := member.function.Rank(m.cell(member), input)
	if rank < 0 {
		return nil
	}
	if selection := member.function.Selection(); selection != aggregate.SelectsExtreme {
		known := m.provenance(member.provenanceSlot)
		isLater := arrival.Compare(known.shown) >= 0
		if rank == 0 && isLater != (selection == aggregate.SelectsNewest) {
			return nil
		}
		m.setProvenance(member.provenanceSlot, provenance{since: known.since, shown: arrival})
	}
	m.unsettled.columns[member.column].isStale = false
	return m.applyToCell(member, aggregate.Cell{}, input)
}

func (m *RowMerger) retractFromMember(member *groupMember, event *value.Event, input aggregate.Input) error {
	function := member.function
	if function.KeepsInputs() {
		return nil
	}
	if function.IsInvertible() {
		if !event.Lineage.IsReread || m.hasEarlierSum(member) {
			m.addToSum(member, event, input)
		}
		return nil
	}
	known := m.provenance(member.provenanceSlot)
	state := &m.unsettled.columns[member.column]
	switch selection := function.Selection(); {
	case isBelieved(event):
		return m.retractBelieved(member, event, input)
	case !known.covers(event):
		// The input is older than the base, as after an UPDATE of the member.
		m.replaceBase(member, function.TakeOut(m.baseOrCell(member), input))
	case event.Lineage.Role == value.Sole:
		m.resetToBase(member)
	case selection == aggregate.Combines:
		state.isStale = true
	case selection == aggregate.SelectsExtreme:
		state.isStale = state.isStale || function.Rank(m.cell(member), input) >= 0
	default:
		state.isStale = state.isStale || known.shown == event.Arrival()
	}
	return nil
}

// baseOrCell returns a member's base. For a member without revocable adds, that is its whole cell.
func (m *RowMerger) baseOrCell(member *groupMember) aggregate.Cell {
	if m.slots[member.provenanceSlot] == "" {
		return m.cell(member)
	}
	return m.base(member)
}

// replaceBase replaces what baseOrCell returns.
func (m *RowMerger) replaceBase(member *groupMember, base aggregate.Cell) {
	if m.slots[member.provenanceSlot] == "" {
		m.setCell(member, base)
	} else if base != m.base(member) {
		m.setBase(member, base)
		m.unsettled.columns[member.column].isStale = true
	}
}

// resetToBase leaves a member as it would be without any revocable add.
func (m *RowMerger) resetToBase(member *groupMember) {
	u := &m.unsettled
	m.setCell(member, m.base(member))
	m.forgetAdds(member)
	u.batched = slices.DeleteFunc(u.batched, func(waiting batchedInput) bool { return waiting.member == member })
}

// forgetAdds makes a member's whole cell its base. The adds so far are no longer restated.
func (m *RowMerger) forgetAdds(member *groupMember) {
	m.setSlot(member.provenanceSlot, "")
	m.setSlot(member.baseSlot, "")
	m.setSlot(member.remainderSlot, "")
}

// applyToBase applies the input of an event that is not revocable to a member's base. The member's cell must not have
// had that input yet.
func (m *RowMerger) applyToBase(member *groupMember, input aggregate.Input) error {
	function := member.function
	if m.slots[member.provenanceSlot] == "" || !member.isRestated() {
		return nil
	}
	isCandidate := function.Selection() == aggregate.SelectsNewest && function.Counts(input)
	if isCandidate && function.Rank(m.cell(member), input) >= 0 {
		// This input is never taken back, so no earlier add can show again.
		m.forgetAdds(member)
		return nil
	}
	base, err := function.Apply(m.base(member), input)
	if err == nil {
		m.setBase(member, base)
	}
	return err
}

// applyBatches applies the inputs that have waited for the end of the key. It leaves out those of stale members, since
// restating finds them among the remaining adds.
func (m *RowMerger) applyBatches() error {
	waiting := m.unsettled.batched
	slices.SortStableFunc(waiting, func(a, b batchedInput) int {
		return cmp.Or(cmp.Compare(a.member.column, b.member.column), a.arrival.Compare(b.arrival))
	})
	var inputs []aggregate.Input
	for len(waiting) > 0 {
		member := waiting[0].member
		inputs = inputs[:0]
		for len(waiting) > 0 && waiting[0].member == member {
			inputs = append(inputs, waiting[0].input)
			waiting = waiting[1:]
		}
		if m.unsettled.columns[member.column].isStale {
			continue
		}
		if member.function.IsInvertible() {
			m.setCell(member, member.function.RecordInHistory(m.cell(member), inputs))
			continue
		}
		cell, err := member.function.ApplyAll(m.cell(member), inputs)
		if err != nil {
			return m.rules.columnError(member.column, err)
		}
		m.setCell(member, cell)
	}
	return nil
}

// memberRestatement applies the inputs of the remaining adds to the base of a stale member.
type memberRestatement struct {
	member *groupMember
	known  provenance
	cell   aggregate.Cell
	// bound is the stale cell. If the function shows one input, then no remaining input is better than the bound's.
	bound aggregate.Cell
	// inputs waits for the last add, if the function prefers batches.
	inputs []aggregate.Input
}

func (m *RowMerger) newMemberRestatement(member *groupMember) *memberRestatement {
	known := provenance{since: m.provenance(member.provenanceSlot).since}
	return &memberRestatement{member: member, known: known, cell: m.base(member), bound: m.cell(member)}
}

// isFinal reports whether the adds that have arrived later cannot change the result.
func (s *memberRestatement) isFinal() bool {
	function := s.member.function
	selection := function.Selection()
	if selection != aggregate.SelectsExtreme && selection != aggregate.SelectsOldest {
		return false
	}
	selected := aggregate.Input{Value: s.cell.Value, Stamp: s.cell.Hidden}
	return s.cell != aggregate.Cell{} && function.Rank(s.bound, selected) >= 0
}

// take applies the input of the next add in the order of arrival. It keeps no pointer into the add.
func (s *memberRestatement) take(event *value.Event, input aggregate.Input) (err error) {
	function := s.member.function
	if !s.known.covers(event) {
		return nil
	}
	if selection := function.Selection(); selection != aggregate.Combines {
		rank := function.Rank(s.cell, input)
		if rank < 0 || (rank == 0 && selection != aggregate.SelectsNewest) {
			return nil
		}
		if selection != aggregate.SelectsExtreme {
			s.known.shown = event.Arrival()
		}
	}
	input.Value = input.Value.Clone()
	if function.PrefersBatches() {
		s.inputs = append(s.inputs, input)
		return nil
	}
	s.cell, err = function.Apply(s.cell, input)
	return err
}

// finishMember puts the result of a restatement into the row.
func (m *RowMerger) finishMember(s *memberRestatement) error {
	cell, err := s.member.function.ApplyAll(s.cell, s.inputs)
	if err != nil {
		return m.rules.columnError(s.member.column, err)
	}
	m.setCell(s.member, cell)
	m.setProvenance(s.member.provenanceSlot, s.known)
	return nil
}
