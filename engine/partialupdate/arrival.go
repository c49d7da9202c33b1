package partialupdate

import (
	"slices"
	"strings"

	"merger/internal/value"
)

// This file finds out whether the order in which events arrive can affect a row. An event is a row on its way to the
// table, and to fold it is to merge it into the stored row of its key.
//
// A sequence group is a set of columns, its members, that are updated together, in the order of the events' values in
// the group's sequence fields. Those values are the event's sequence, and a stamp is a sequence encoded as a string.
// Events tie if their sequences are equal, and the order of arrival then decides which is the newer.

// IsOrderFree reports whether a key's events give the same row in any order of arrival, even if their sequences tie.
func (r *Rules) IsOrderFree() bool {
	if r.isKeyless() {
		return true
	}
	if r.engine == deduplicate || r.engine == firstRow || r.removeOnDelete {
		return false
	}
	return !slices.ContainsFunc(r.allGroups(), func(group *sequenceGroup) bool {
		return group.removesRow || group.ownsRow || slices.ContainsFunc(group.members(), groupMember.dependsOnOrder)
	})
}

// ArrivalMatters reports whether folding some events into a stored row now can give another row than if those events
// had arrived earlier. Stored is nil if the table has no row for the key, not even a deleted one.
func (r *Rules) ArrivalMatters(stored *value.Row, events []*value.Event) bool {
	return !r.findSensitiveParts(stored, events).isEmpty()
}

// sensitiveParts are the parts of a row that can depend on when certain events arrive.
type sensitiveParts struct {
	// columns has an element for each column of the table, which is true if the column is sensitive.
	columns []bool
	// visibility is set if the time of arrival can decide whether readers see the row or it counts as deleted.
	visibility bool
	// allIfDeleted is set if a delete event could clear the whole row. If the key has had such an event, all columns
	// are then sensitive.
	allIfDeleted bool
}

func (s sensitiveParts) isEmpty() bool { return !s.visibility && !slices.Contains(s.columns, true) }

// findSensitiveParts errs on the safe side: it may name a part that turns out not to depend on the events' arrival.
func (r *Rules) findSensitiveParts(stored *value.Row, events []*value.Event) sensitiveParts {
	sensitive := sensitiveParts{columns: make([]bool, len(r.fields))}
	if r.IsOrderFree() {
		return sensitive
	}
	merger := r.NewRowMerger()
	if err := merger.beginWithCopy(stored); err != nil {
		return sensitive // The stored row is damaged, which the fold of the events will report.
	}
	sensitive.allIfDeleted = r.hasRemovingGroups()
	for _, event := range events {
		for _, group := range r.allGroups() {
			takesPart := group == r.ungrouped || group.hasSequence(event.Values)
			if takesPart && merger.mayTie(group, event) {
				r.addTie(&sensitive, group, event)
			}
		}
	}
	sensitive.visibility = sensitive.visibility || sensitive.allIfDeleted
	return sensitive
}

// addTie marks as sensitive the parts of a row that the order of arrival decides if the event ties with another event
// in the sequence group.
func (r *Rules) addTie(sensitive *sensitiveParts, group *sequenceGroup, event *value.Event) {
	if r.removeOnDelete {
		sensitive.allIfDeleted = true
	}
	if group.ownsRow || r.engine == deduplicate {
		sensitive.visibility = true
	}
	ignoresNulls := group == r.ungrouped && r.engine == partialUpdate
	for _, member := range group.members() {
		isUntouched := ignoresNulls && !event.Values[member.column].Given()
		if member.dependsOnOrder() && !isUntouched {
			sensitive.columns[member.column] = true
		}
	}
}

// mayTie reports whether an event that has been folded into the merger's row may tie with the given event in a sequence
// group.
func (m *RowMerger) mayTie(group *sequenceGroup, event *value.Event) bool {
	if group.order.IsArrival() {
		return true
	}
	if m.keyUnknown {
		return false
	}
	stamp := group.order.Stamp(event.Values)
	if group.order.CompareStamps(stamp, m.newestStamp(group)) == 0 {
		return true
	}
	// A tie with an older event can only matter if the row's hidden state, which the slots hold, still has that event's
	// stamp. So a search for the stamp's bytes suffices.
	holdsStamp := func(member groupMember) bool { return strings.Contains(m.slots[member.slot], stamp) }
	return strings.Contains(m.slots[group.deleteStampSlot], stamp) || slices.ContainsFunc(group.members(), holdsStamp)
}
