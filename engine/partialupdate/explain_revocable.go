package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// This file explains to the user what a revocable retraction does. Such an event takes back exactly what one row of a
// database table has given. The columns that depended on it are then computed again from the source rows that remain. A
// sequence group is a set of columns that are updated together.

// explainRetraction describes a revocable retraction. The current row must be the row before the event, and after must
// hold the values after the event.
func (m *RowMerger) explainRetraction(event *value.Event, after []value.Value) (effects []Effect) {
	r := m.rules
	if !m.isInRow(event) {
		return []Effect{{Group: "the row", Why: "no change: what this source row gave has been removed already"}}
	}
	for i, described := range r.SequenceGroups() {
		group := r.groups[i]
		hasValue := func(column int) bool { return event.Values[column].Valid }
		isUngroupedInput := group == r.ungrouped && slices.ContainsFunc(described.Columns, hasValue)
		if isUngroupedInput || slices.Contains(m.eventGroups, group) {
			effects = append(effects, Effect{
				Group:   described.Name,
				Why:     "retracted: what this source row gave no longer counts",
				Changes: r.describeChanges(described.Columns, m.row.Values, after),
			})
		}
	}
	return effects
}

// ExplainSettle finishes the row as Settle does, and describes the effects. After an error, the row is unusable until
// Begin or Restore is called.
func (m *RowMerger) ExplainSettle(inputs Inputs) (effects []Effect, err error) {
	r := m.rules
	before := slices.Clone(m.row.Values)
	wasVisible := m.isVisible()
	if err := m.Settle(inputs); err != nil {
		return nil, err
	}
	for _, described := range r.SequenceGroups() {
		if changes := r.describeChanges(described.Columns, before, m.row.Values); changes != nil {
			const why = "computed: these are the values that the current source rows give"
			effects = append(effects, Effect{Group: described.Name, Why: why, Changes: changes})
		}
	}
	if wasVisible && !m.isVisible() {
		effects = append(effects, Effect{Group: "the row", Why: "removed: the last source row that kept it has gone"})
	}
	return effects, nil
}
