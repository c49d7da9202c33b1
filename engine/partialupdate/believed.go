package partialupdate

import (
	"merger/engine/aggregate"
	"merger/internal/value"
)

// A table may have read a source before merger began to keep a copy of that source's rows. The first change of such a
// row is then retracted with the old values that its message claims. That retraction is called believed. It has a
// revocable role, and the generation 0.
//
// It takes back an event that was merged by Paimon's rules, so it leaves alone what the copy's rows (their adds) have
// given. A sequence group is a set of columns that show the same event. A member's base is its value without the adds.
// A part of the row that is marked as stale is computed again from the adds.

func isBelieved(event *value.Event) bool { return event.Lineage.Generation == 0 }

// completeBelieved does for a believed retraction what Admit leaves to the fold if the event has only its key.
func (m *RowMerger) completeBelieved(event *value.Event) error {
	if !event.KeyOnly || m.keyUnknown {
		return nil
	}
	m.fillFromRow(event)
	if event.Paired {
		return nil
	}
	return m.rules.checkRetraction(event.Kind)
}

// showsRetracted reports whether a group shows the event that a retraction takes back. For a believed retraction, the
// sequence alone must decide that.
func (m *RowMerger) showsRetracted(group *sequenceGroup, event *value.Event) bool {
	if isBelieved(event) {
		return m.slots[group.shownSlot] == "" && m.isNewest(group, event)
	}
	return m.provenance(group.shownSlot).shown == event.Arrival()
}

// retractBelieved takes an input out of the base of a member that is not a sum.
func (m *RowMerger) retractBelieved(member *groupMember, event *value.Event, input aggregate.Input) error {
	// A snapshot sends the other rows too, so the base need not stand for them.
	isOnly := event.Lineage.Role == value.Sole || event.Lineage.IsReread
	reduced, err := member.function.TakeOutExactly(m.baseOrCell(member), input, isOnly)
	switch {
	case err == nil:
		m.replaceBase(member, reduced)
	case !event.Lineage.IsReread:
		return err
	}
	return nil
}

// markEarlierSums records which sums have a value. Call it at the row's first revocable add.
func (m *RowMerger) markEarlierSums() {
	for _, group := range m.rules.groups {
		for _, member := range group.aggregated {
			if member.function.IsInvertible() && m.row.Values[member.column].Valid {
				m.setSlot(member.earlierSumSlot, flagSet)
			}
		}
	}
}

// hasEarlierSum reports whether a sum holds anything from before the row's first revocable add.
func (m *RowMerger) hasEarlierSum(member *groupMember) bool {
	if m.hasRevocableState() {
		return m.slots[member.earlierSumSlot] != ""
	}
	return m.row.Values[member.column].Valid
}
