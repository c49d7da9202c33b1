package partialupdate

import (
	"slices"

	"merger/internal/value"
)

// This file folds (merges into a key's row) the events of the roles value.Revocable and value.Sole, which are both
// called revocable here. Such an event is either an add, which is what one current row of a database table gives, or
// the exact retraction of an earlier add. The rule is:
//
//	row = what other events have given + the adds that have not been retracted, in the order of their arrival
//
// The adds of different source rows come in any order within a commit, so their value.Arrival decides ties.
//
// A sum subtracts a retracted value at once. Any other part of the row becomes stale if it depends on the retracted
// add. A stale part keeps its value, which is then a bound: no remaining add is better. So an add that beats the bound
// makes the part right again, as the second half of an update usually does. After the key's last event, Settle restates
// the parts that are still stale: it computes them again from the remaining adds. A Sole add has no siblings, so its
// retraction restates at once.
//
// A sequence group is a set of columns that are updated together, in the order of their sequence fields. The columns
// that are in no declared group form the group "ungrouped".

// unsettled is what the revocable events of the current key have left for Settle to do.
type unsettled struct {
	// groups has an element for each sequence group, and columns for each column.
	groups  []groupState
	columns []columnState
	// batched holds the inputs of the functions that prefer batches, which Settle applies in the order of arrival.
	batched []batchedInput
	// overflowing holds the inputs that have not fitted into their sums so far.
	overflowing []overflowingInput
	// mayHaveNoRows is set under remove-record-on-delete, if the last event that has been applied is a retraction.
	mayHaveNoRows bool
	// isUpdate is set if the previous event was the first half of an update, and has been applied.
	isUpdate bool
	// needsInputs is set once a retraction of the role value.Revocable has been applied.
	needsInputs bool
	// blamed is the record to which Settle attributes an error: that of the last retraction, or else of the last add.
	blamed        value.Origin
	hasRetraction bool
	// millis is the latest timestamp of the events.
	millis int64
}

type groupState struct {
	// isStale is set if the add whose sequence the group shows has been retracted.
	isStale bool
	// isEmptied is set if the group has been restated from no adds, and has had none since.
	isEmptied bool
	// newest is the arrival of the group's newest add of this commit, if any.
	newest value.Arrival
}

type columnState struct {
	isStale bool
	// isUnchanged is set if an update has made the column stale, but has left its value as value.Unchanged.
	isUnchanged bool
}

// foldRevocable applies an event whose role is revocable.
func (m *RowMerger) foldRevocable(event *value.Event) error {
	if !m.isUnsettled {
		m.beginRevocable(event)
	}
	u := &m.unsettled
	u.millis = max(u.millis, event.Millis)
	if event.Kind.Retracts() {
		return m.retract(event)
	}
	if !u.hasRetraction {
		u.blamed = event.Origin
	}
	err := m.add(event)
	u.isUpdate = false
	return err
}

// beginRevocable prepares for the first revocable event since Begin or Settle.
func (m *RowMerger) beginRevocable(event *value.Event) {
	r := m.rules
	u := &m.unsettled
	if u.groups == nil {
		u.groups = make([]groupState, len(r.groups))
		u.columns = make([]columnState, len(r.fields))
	}
	clear(u.groups)
	clear(u.columns)
	clear(u.batched)
	*u = unsettled{groups: u.groups, columns: u.columns, batched: u.batched[:0], blamed: event.Origin, millis: noTime}
	m.isUnsettled = true
	if m.keyUnknown || (r.NeedsTime() && m.isExpiredTombstone(event.Millis)) {
		m.clearRow(event)
	}
}

// reachesRow reports whether an event is newer than the values that a delete has removed. If so, eventGroups then lists
// the groups that show the event's sequence if it is their newest.
func (m *RowMerger) reachesRow(event *value.Event, tally Tally) bool {
	r := m.rules
	if len(r.declared) > 0 {
		anyPrecedesDelete := m.findEventGroups(event, tally)
		return !anyPrecedesDelete || len(m.eventGroups) > 0
	}
	m.eventGroups = m.eventGroups[:0]
	if r.engine == deduplicate {
		m.eventGroups = append(m.eventGroups, r.ungrouped)
	}
	return !m.precedesDelete(r.ungrouped, event)
}

// isInRow reports whether an add, or the add that a retraction takes back, has been folded into the row since the row
// was last removed. If so, eventGroups is then as reachesRow leaves it.
func (m *RowMerger) isInRow(event *value.Event) bool {
	mayBeInRow := m.provenance(m.rules.layout.sinceSlot).covers(event) || (isBelieved(event) && !m.keyUnknown)
	return mayBeInRow && m.reachesRow(event, nil)
}

func (m *RowMerger) add(event *value.Event) error {
	r := m.rules
	if event.Unchanged && !m.unsettled.isUpdate {
		if err := m.checkUnchangedValues(event); err != nil {
			return err
		}
	}
	if !m.reachesRow(event, m.tally) {
		return nil
	}
	m.keyUnknown = false
	m.unsettled.mayHaveNoRows = false
	if !m.hasRevocableState() {
		m.setProvenance(r.layout.sinceSlot, provenance{since: event.Lineage.Generation})
		m.markEarlierSums()
	}
	for _, group := range m.eventGroups {
		m.addToGroup(group, event)
	}
	if r.engine != deduplicate {
		m.addToUngrouped(event)
		m.setVisible(m.mayBeVisible())
	}
	return m.forEachInput(event, m.addToMember)
}

// mayBeVisible reports whether the options merger.row-owner and remove-record-on-sequence-group let readers see the
// row.
func (m *RowMerger) mayBeVisible() bool {
	if m.rules.hasRowOwners {
		return slices.ContainsFunc(m.rules.declared, m.isPresent)
	}
	return !m.isRemoved()
}

// addToUngrouped keeps the highest sequence of the ungrouped columns, under aggregation and partial-update. No column
// shows that sequence, so a retraction leaves it.
func (m *RowMerger) addToUngrouped(event *value.Event) {
	group := m.rules.ungrouped
	isNewest := m.isNewest(group, event)
	if isNewest {
		m.advanceSequence(group, event)
	}
	if m.rules.engine == aggregation {
		m.countAdd(group, event, isNewest)
	}
}

// countAdd counts an add in the tally. An add is late only if it has arrived after a newer one. An update is not late
// for leaving its source row older than a sibling.
func (m *RowMerger) countAdd(group *sequenceGroup, event *value.Event, isNewest bool) {
	state := &m.unsettled.groups[group.number]
	counts := &m.tally[group.number]
	counts.Events++
	switch {
	case isNewest:
		state.newest = event.Arrival()
	case !state.isStale && !m.unsettled.isUpdate && state.newest.Compare(event.Arrival()) < 0:
		counts.Late++
	}
}

func (m *RowMerger) retract(event *value.Event) error {
	u := &m.unsettled
	u.isUpdate = false
	if err := m.completeBelieved(event); err != nil {
		return err
	}
	if !m.isInRow(event) {
		return nil
	}
	u.isUpdate = event.Paired
	u.blamed = event.Origin
	u.hasRetraction = true
	// The copy does not know the siblings of a believed row, so only a delete of that row may remove them.
	if m.rules.removeOnDelete && (!isBelieved(event) || event.Kind == value.Delete) {
		u.mayHaveNoRows = true
	}
	u.needsInputs = u.needsInputs || event.Lineage.Role == value.Revocable
	for _, group := range m.eventGroups {
		m.tally[group.number].Events++
		m.retractFromGroup(group, event)
	}
	if m.rules.engine == aggregation {
		m.tally[m.rules.ungrouped.number].Events++
	}
	return m.forEachInput(event, m.retractFromMember)
}
