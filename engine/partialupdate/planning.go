package partialupdate

import (
	"slices"

	"merger/engine/aggregate"
)

// This file answers the questions that decide how a keyed source feeds a table. A keyed source is a stream of changes
// to the rows of a database table whose key is known. A feed is one path from a source to the table, and its columns
// are those of the table for which it can give a value that is not null.
//
// When a source row goes, its values are retracted. A sum subtracts its value. Most other columns are restated:
// computed again from their inputs, which are the values that the remaining source rows give. A sequence group is a set
// of columns that are updated together, in the order of their sequence fields.

// RemembersHistory reports whether the table's rows depend on the changes that a source has gone through, and not only
// on its current rows. Such a table takes only events of the role value.Plain.
func (r *Rules) RemembersHistory() bool {
	return r.isKeyless() || r.engine == firstRow || r.ignoreDelete || r.ignoreUpdateBefore || r.rowKindColumn >= 0
}

// NeedsOldValues reports whether an aggregate function of any of the columns can take back only the exact value that
// it was given.
func (r *Rules) NeedsOldValues(columns []int) bool {
	return slices.ContainsFunc(columns, func(column int) bool {
		_, needsValue := r.Retraction(column)
		return needsValue
	})
}

// IgnoresRetractions reports whether any of the columns counts every version of a source row, so that no version may be
// skipped or repeated. That is a column with the option ignore-retract, or one that combines its inputs in a table that
// discards the old rows of updates.
func (r *Rules) IgnoresRetractions(columns []int) bool {
	discardsOldRows := r.ignoreDelete || r.ignoreUpdateBefore
	return slices.ContainsFunc(columns, func(column int) bool {
		member := r.aggregatedMember(column)
		if member == nil {
			return false
		}
		return member.function.KeepsInputs() || (discardsOldRows && member.function.Selection() == aggregate.Combines)
	})
}

// IsNeededInInputs reports whether restating can read a column's value from the inputs. It never reads the key, a sum,
// or a column that ignores retractions, unless that column also orders events.
func (r *Rules) IsNeededInInputs(column int) bool {
	if r.IsSequence(column) {
		return true
	}
	member := r.aggregatedMember(column)
	return !r.isKey(column) && (member == nil || member.isRestated())
}

// NeedsInputs reports whether a feed with these columns affects anything that is restated.
func (r *Rules) NeedsInputs(columns []int) bool { return r.ShareInputs(columns, columns) }

// ShareInputs reports whether two feeds, given by their columns, affect something in common that is restated.
func (r *Rules) ShareInputs(columns, otherColumns []int) bool {
	if r.everyEventIsRestated() {
		return true
	}
	return slices.ContainsFunc(columns, func(column int) bool {
		if group := r.groupOf[column]; group != nil {
			return slices.ContainsFunc(otherColumns, func(other int) bool { return r.groupOf[other] == group })
		}
		member := r.ungroupedMemberOf[column]
		return member != nil && member.isRestated() && slices.Contains(otherColumns, column)
	})
}

// everyEventIsRestated reports whether an event affects something that is restated, whichever columns it has. That is
// the row's visibility, or a column that shows even a null.
func (r *Rules) everyEventIsRestated() bool {
	if r.engine == deduplicate || r.removeOnDelete {
		return true
	}
	return slices.ContainsFunc(r.ungrouped.aggregated, func(member groupMember) bool {
		return member.isRestated() && member.function.PicksNulls()
	})
}

// isRestated reports whether a member is computed again when a source row goes.
func (m groupMember) isRestated() bool {
	return m.function == nil || (!m.function.IsInvertible() && !m.function.KeepsInputs())
}

// aggregatedMember returns the description of a column that has an aggregate function, or nil.
func (r *Rules) aggregatedMember(column int) *groupMember {
	group := r.groupOf[column]
	if group == nil {
		return r.ungroupedMemberOf[column]
	}
	index := slices.IndexFunc(group.aggregated, func(member groupMember) bool { return member.column == column })
	if index < 0 {
		return nil
	}
	return &group.aggregated[index]
}
