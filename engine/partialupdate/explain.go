package partialupdate

import (
	"fmt"
	"slices"
	"strings"

	"merger/internal/value"
)

// This file explains to the user what an event does. An event is a row on its way to the table, and to fold it is to
// merge it into the stored row of its key. A sequence group is a set of columns, its members, that are updated
// together, and only by the newest event. The group's sequence fields are the columns that say which event is newest.

// Effect tells the user what an event has done to a sequence group, or to the row as a whole.
type Effect struct {
	// Group is the name of the sequence group, or "the row".
	Group string
	// Why is a verdict, a colon and the reason, such as "ignored: ts 3 is older than 5".
	Why string
	// Changes has an entry such as "paid: 5 → 7" for each column that has changed.
	Changes []string
}

// Explain folds an event as Fold does, and describes the effects. After an error, the row is as it was before.
func (m *RowMerger) Explain(event *value.Event) ([]Effect, error) {
	var before, after SavedRow
	m.Save(&before)
	if err := m.Fold(event); err != nil {
		m.Restore(&before)
		return nil, err
	}
	// The reasons are found by comparing the event with the old row, so that row is restored for the moment. Fold had
	// to run first, because the comparison needs the event's values. A retraction that carries only the key has none
	// until Fold fills in the stored values.
	m.Save(&after)
	m.Restore(&before)
	defer m.Restore(&after)
	r := m.rules
	if event.Lineage.Role.IsRevocable() && event.Kind.Retracts() {
		return m.explainRetraction(event, after.values), nil
	}
	if r.NeedsTime() && m.isExpiredTombstone(event.Millis) {
		m.clearRow(event)
	}
	var effects []Effect
	described := r.SequenceGroups()
	for i, group := range r.allGroups() {
		changes := r.describeChanges(described[i].Columns, before.values, after.values)
		if why := m.explainGroup(group, event, len(changes) > 0); why != "" {
			effects = append(effects, Effect{Group: described[i].Name, Why: why, Changes: changes})
		}
	}
	wasVisible := before.kind != value.Delete
	isVisible := after.kind != value.Delete
	switch {
	case wasVisible && !isVisible:
		effects = append(effects, Effect{Group: "the row", Why: "removed: " + r.whyInvisible()})
	case !isVisible && !event.Kind.Retracts():
		effects = append(effects, Effect{Group: "the row", Why: "still hidden: " + r.whyInvisible()})
	case len(effects) == 0:
		effects = append(effects, Effect{Group: "the row", Why: "no change: the event has nothing but the key"})
	}
	return effects, nil
}

func (r *Rules) describeChanges(columns []int, before, after []value.Value) (changes []string) {
	for _, column := range columns {
		if before[column] == after[column] {
			continue
		}
		field := &r.fields[column]
		oldText := value.AppendJSON(nil, &field.Type, before[column])
		newText := value.AppendJSON(nil, &field.Type, after[column])
		changes = append(changes, fmt.Sprintf("%s: %s → %s", field.Name, oldText, newText))
	}
	return changes
}

func (r *Rules) whyInvisible() string {
	if r.hasRowOwners {
		return "no sequence group named in '" + rowOwnerKey + "' has an insert or an update as its newest event"
	}
	return "the newest event that decides whether the row exists is a delete"
}

// explainGroup returns the Why of a group's Effect, or "" if the event has nothing to do with the group. The current
// row must be the row before the event. Changed says whether the event changes any of the group's columns.
func (m *RowMerger) explainGroup(group *sequenceGroup, event *value.Event, changed bool) string {
	r := m.rules
	hasValues := slices.ContainsFunc(group.columns(), func(column int) bool { return event.Values[column].Valid })
	takesPart := group.hasSequence(event.Values)
	if group == r.ungrouped {
		takesPart = len(r.declared) == 0 || (hasValues && !event.Kind.Retracts())
	}
	switch {
	case takesPart:
		return m.explainSequence(group, event, changed)
	case changed:
		return "cleared: this event resets the whole row, including this group's columns"
	case hasValues && group != r.ungrouped:
		return "ignored: " + r.columnNames(group.sequenceColumns) + " is null"
	}
	return ""
}

// explainSequence says how a sequence group has ordered an event that takes part in the group, and what followed.
func (m *RowMerger) explainSequence(group *sequenceGroup, event *value.Event, changed bool) string {
	r := m.rules
	order := group.order
	verdict := "applied"
	if event.Kind.Retracts() {
		verdict = "retracted"
	}
	eventStamp := order.Stamp(event.Values)
	storedStamp := m.newestStamp(group)
	eventText := strings.TrimSpace(r.columnNames(order.Columns()) + " " + order.FormatStamp(eventStamp))
	storedText := order.FormatStamp(storedStamp)
	switch {
	case m.precedesDelete(group, event):
		deleteText := order.FormatStamp(m.slots[group.deleteStampSlot][1:])
		return fmt.Sprintf("ignored: %s is not newer than a delete at %s", eventText, deleteText)
	case r.engine == firstRow && m.isVisible():
		return "ignored: the first-row engine keeps the row that the key already has"
	case order.IsArrival() && r.engine == partialUpdate && !event.Kind.Retracts():
		return verdict + ": without a sequence field, each column keeps the last non-null value to arrive"
	case order.IsArrival():
		return verdict + ": without a sequence field, events are merged in the order of their arrival"
	case !m.isNewest(group, event) && event.Lineage.Role.IsRevocable():
		const older = "kept: %s is older than %s, so this source row is shown only if no newer one remains"
		return fmt.Sprintf(older, eventText, storedText)
	case !m.isNewest(group, event) && changed:
		const late = "late: %s is older than %s, but aggregates or unset columns still change"
		return fmt.Sprintf(late, eventText, storedText)
	case !m.isNewest(group, event):
		return fmt.Sprintf("ignored: %s is older than %s", eventText, storedText)
	case order.CompareStamps(storedStamp, "") == 0:
		return fmt.Sprintf("%s: %s is the first sequence value for this key", verdict, eventText)
	case order.CompareStamps(eventStamp, storedStamp) == 0:
		return fmt.Sprintf("%s: %s is a tie with the stored sequence value, and the later arrival wins",
			verdict, eventText)
	}
	return fmt.Sprintf("%s: %s is newer than %s", verdict, eventText, storedText)
}
