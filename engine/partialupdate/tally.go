package partialupdate

// SequenceGroup describes a sequence group, for reports to the user. A sequence group is a set of columns, its members,
// that are updated together, in the order of the events' values in the group's sequence fields. An event is a row on
// its way to the table.
type SequenceGroup struct {
	// Name lists the group's sequence fields. The columns that are in no declared group form a group too, whose name is
	// "other columns" or "all columns".
	Name string
	// Columns lists the sequence fields and the members, in the table's order.
	Columns []int
	// Ordered is set if one sequence holds for all of the group's columns, so that an event can be late (arrive after
	// one with a higher sequence) for the group as a whole.
	Ordered bool
}

// SequenceGroups lists the sequence groups that the table's options declare. A last group follows, which has all other
// columns outside the key, and which may have no columns.
func (r *Rules) SequenceGroups() (groups []SequenceGroup) {
	for _, group := range r.declared {
		name := r.columnNames(group.sequenceColumns)
		groups = append(groups, SequenceGroup{Name: name, Columns: group.columns(), Ordered: true})
	}
	name := "all columns"
	if len(r.declared) > 0 {
		name = "other columns"
	}
	// Under partial-update, each column outside the declared groups keeps its own newest value that is not null. So an
	// event can be late for one such column and not for another.
	ordered := !r.ungrouped.order.IsArrival() && r.engine != partialUpdate
	return append(groups, SequenceGroup{Name: name, Columns: r.ungrouped.columns(), Ordered: ordered})
}

// Counts counts the events of one sequence group.
type Counts struct {
	// Events is the number of events that were applied to the group.
	Events int64
	// Late is the number of those events that arrived after a newer event.
	Late int64
	// Unsequenced is the number of events whose values for the group were left out, because their sequence was null.
	Unsequenced int64
}

// Tally has the Counts of each group that Rules.SequenceGroups lists.
type Tally []Counts

// Add adds the counts of another tally. Either tally may be nil.
func (t *Tally) Add(other Tally) {
	for len(*t) < len(other) {
		*t = append(*t, Counts{})
	}
	for i, counts := range other {
		sum := &(*t)[i]
		sum.Events += counts.Events
		sum.Late += counts.Late
		sum.Unsequenced += counts.Unsequenced
	}
}

// Tally returns the counts of all events that the RowMerger has merged into rows.
func (m *RowMerger) Tally() Tally { return m.tally }
