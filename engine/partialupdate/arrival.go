package partialupdate

import (
	"slices"
	"strings"

	"merger/internal/value"
)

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
// had arrived earlier. The stored row is nil for a key that the table does not know.
func (r *Rules) ArrivalMatters(stored *value.Row, events []*value.Event) bool {
	return !r.findSensitiveParts(stored, events).isEmpty()
}

// sensitiveParts are the parts of a row that can depend on when certain events arrive.
type sensitiveParts struct {
	// columns has an element for each column of the table, which is true if the column is sensitive.
	columns []bool
	// visibility is set if it can depend on the arrival whether the row is visible.
	visibility bool
	// allIfDeleted is set if a -D could clear the whole row. If the key has had a -D, all columns are then sensitive.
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
		return sensitive // The hidden state is damaged, which the fold of the events will report.
	}
	removesRow := func(group *sequenceGroup) bool { return group.removesRow }
	sensitive.allIfDeleted = slices.ContainsFunc(r.declared, removesRow)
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

// addTie adds the parts of a row that arrival decides if an event ties with another event of a group.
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

// mayTie reports whether the current key may have had an event with the same sequence in a group as the given event.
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
	// An older event can only matter if the hidden state still holds its stamp, so a search for those bytes suffices.
	holdsStamp := func(member groupMember) bool { return strings.Contains(m.slots[member.slot], stamp) }
	return strings.Contains(m.slots[group.deleteStampSlot], stamp) || slices.ContainsFunc(group.members(), holdsStamp)
}
