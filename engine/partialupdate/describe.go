package partialupdate

import (
	"fmt"
	"slices"
)

// This file describes a table's merge rules to the user, for commands such as check and adopt. The rules merge events,
// which are rows on their way to the table, into the stored row of their key. An event's sequence is its values in the
// columns that decide which of two events is the newer.

// Describe says in a few words how a column is merged, such as "sum by ts".
func (r *Rules) Describe(column int) string {
	switch {
	case r.isKey(column):
		return "key"
	case r.isKeyless():
		return "appended"
	case r.engine == firstRow:
		return "first row"
	}
	for _, group := range r.allGroups() {
		if slices.Contains(group.sequenceColumns, column) {
			return "sequence"
		}
		for _, member := range group.members() {
			if member.column == column {
				return r.describeMember(group, member)
			}
		}
	}
	return ""
}

func (r *Rules) describeMember(group *sequenceGroup, member groupMember) string {
	rule := "newest"
	if member.function != nil {
		rule = member.function.Name()
	}
	if len(group.sequenceColumns) == 0 {
		return rule
	}
	return rule + " by " + r.columnNames(group.sequenceColumns)
}

// OrderNotes lists the ways in which the order in which events arrive can affect the table. It leaves out that arrival
// also decides between events with equal sequences. Each note has the form "columns: reason".
func (r *Rules) OrderNotes() (notes []string) {
	if r.isKeyless() {
		return nil
	}
	var unorderedColumns []int
	for _, group := range r.allGroups() {
		for _, member := range group.members() {
			if group.order.IsArrival() && (member.dependsOnOrder() || r.removeOnDelete) {
				unorderedColumns = append(unorderedColumns, member.column)
			} else if member.function != nil && member.function.ArrivalEffect() != "" {
				notes = append(notes, r.fields[member.column].Name+": "+member.function.ArrivalEffect())
			}
		}
		if group.removesRow {
			notes = append(notes, fmt.Sprintf("every column: a delete by %s wipes what has arrived so far "+
				"(with '%s' instead, it would not)", r.columnNames(group.sequenceColumns), rowOwnerKey))
		}
	}
	if len(unorderedColumns) > 0 {
		slices.Sort(unorderedColumns)
		notes = append(notes, r.columnNames(unorderedColumns)+": no sequence field")
	}
	if r.NeedsTime() {
		notes = append(notes, "every column: an event that comes after its key's tombstone has expired")
	}
	return notes
}

// UnknownToPaimon lists what these rules need to have stored beside a row's columns, and what Paimon does not store.
// Each note also says what the command adopt, which takes over the rows of a table that Paimon has written, assumes
// instead.
func (r *Rules) UnknownToPaimon() (notes []string) {
	if r.hasAnySequence() {
		notes = append(notes, "the sequences of keys that were deleted. A late event that is older than such a "+
			"delete brings the deleted row back")
	}
	var columnsWithStamps []int
	for _, group := range r.allGroups() {
		for _, member := range group.aggregated {
			if member.function.NeedsStamps() && !group.order.IsArrival() {
				columnsWithStamps = append(columnsWithStamps, member.column)
			}
		}
	}
	if len(columnsWithStamps) > 0 {
		slices.Sort(columnsWithStamps)
		notes = append(notes, "which events gave "+r.columnNames(columnsWithStamps)+
			". Each stored value is treated as a single event with the row's newest sequence")
	}
	if r.hasRowOwners {
		notes = append(notes, "which groups were retracted. "+
			"Each group named in '"+rowOwnerKey+"' is treated as not retracted if its sequence is not null")
	}
	return notes
}
