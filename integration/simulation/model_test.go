package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"merger/integration/internal/scenario"
)

// The model computes a table in the most naive way: it keeps every event, sorts the events of each key, and folds them
// from scratch. It shares no code with the merge engines.

type (
	event = scenario.Event
	row   = map[string]any
)

func compareValues(a, b any) int {
	switch x := a.(type) {
	case nil:
		if b == nil {
			return 0
		}
		return -1
	case int:
		if b != nil {
			return cmp.Compare(x, b.(int))
		}
	case string:
		if b != nil {
			return cmp.Compare(x, b.(string))
		}
	}
	return 1
}

type model struct{ *scenario.Scenario }

// compare orders events by the sequence columns of a sequence group, and then by the table's own sequence column.
func (m model) compare(sequence []string, a, b event) int {
	for _, name := range sequence {
		if order := compareValues(a.Values[name], b.Values[name]); order != 0 {
			return order
		}
	}
	x := a.Values["seq"]
	y := b.Values["seq"]
	if m.Descending && x != nil && y != nil {
		x, y = y, x
	}
	return compareValues(x, y)
}

func (m model) sorted(sequence []string, events []event) []event {
	return slices.SortedStableFunc(slices.Values(events), func(a, b event) int { return m.compare(sequence, a, b) })
}

// table returns the visible rows after some events, which are in the order of their arrival.
func (m model) table(events []event) (rows []row) {
	byKey := map[any][]event{}
	for _, e := range events {
		if !e.Retracts() || (!m.IgnoreDelete && (!m.IgnoreBefore || e.Kind == "-D")) {
			byKey[e.Values["id"]] = append(byKey[e.Values["id"]], e)
		}
	}
	for _, history := range byKey {
		r := row{}
		for _, c := range m.Columns() {
			r[c.Name] = nil
		}
		for _, name := range m.Key {
			r[name] = history[0].Values[name]
		}
		if m.merge(r, history) {
			rows = append(rows, r)
		}
	}
	return rows
}

// merge fills a row from its key's events, and reports whether the row is visible.
func (m model) merge(r row, history []event) bool {
	if m.Groups != nil {
		return m.mergeGroups(r, history)
	}
	history = m.sorted(nil, history)
	switch m.Engine {
	case scenario.FirstRow:
		maps.Copy(r, history[0].Values)
		return true
	case scenario.Deduplicate:
		last := history[len(history)-1]
		for _, c := range m.Rest {
			r[c.Name] = m.fold(c, "last_value", history)
		}
		if m.Sequenced {
			r["seq"] = last.Values["seq"]
		}
		return !last.Retracts()
	}
	for i, e := range slices.Backward(history) {
		if m.RemoveOnDelete && e.Kind == "-D" {
			history = history[i+1:]
			break
		}
	}
	if m.Engine == scenario.PartialUpdate {
		history = slices.DeleteFunc(history, event.Retracts)
	}
	m.mergeRest(r, history)
	return len(history) > 0
}

// mergeRest fills the columns that are in no sequence group.
func (m model) mergeRest(r row, history []event) {
	for _, c := range m.Rest {
		r[c.Name] = m.fold(c, cmp.Or(c.Function, "last_non_null_value"), history)
	}
	if m.Sequenced {
		function := "last_non_null_value"
		if m.Engine == scenario.Aggregation {
			function = "last_value"
		}
		r["seq"] = m.fold(&scenario.Column{Name: "seq"}, function, history)
	}
}

// takesPart reports whether an event is for a sequence group, which it is unless all its sequence columns are null.
func takesPart(g *scenario.Group, e event) bool {
	return slices.ContainsFunc(g.Sequence, func(name string) bool { return e.Values[name] != nil })
}

// mergeGroups is merge for a table with sequence groups.
func (m model) mergeGroups(r row, history []event) bool {
	seen := map[*scenario.Group][]event{}
	adds := []event(nil)
	isNewest := func(g *scenario.Group, e event) bool {
		isNewer := func(old event) bool { return m.compare(g.Sequence, old, e) > 0 }
		return takesPart(g, e) && !slices.ContainsFunc(seen[g], isNewer)
	}
	removed := false
	for _, e := range history {
		// A delete removes the whole row if it is the newest event of a sequence group that says so.
		cannotRemove := func(g *scenario.Group) bool { return !g.Removes || !isNewest(g, e) }
		removing := slices.DeleteFunc(slices.Clone(m.Groups), cannotRemove)
		if len(removing) > 0 && e.Kind == "-D" {
			// The row forgets everything but the delete's sequence values.
			seen = map[*scenario.Group][]event{}
			adds = nil
			removed = true
			for _, g := range removing {
				marker := event{Kind: "-D", Values: row{"seq": e.Values["seq"]}}
				for _, name := range g.Sequence {
					marker.Values[name] = e.Values[name]
				}
				seen[g] = []event{marker}
			}
			continue
		}
		for _, g := range m.Groups {
			if takesPart(g, e) {
				seen[g] = append(seen[g], e)
			}
		}
		if !e.Retracts() {
			adds = append(adds, e)
			removed = removed && len(removing) == 0
		}
	}
	m.mergeRest(r, m.sorted(nil, adds))
	hasOwners := false
	owned := false
	for _, g := range m.Groups {
		events := m.sorted(g.Sequence, seen[g])
		hasOwners = hasOwners || g.Owner
		if len(events) == 0 {
			continue
		}
		last := events[len(events)-1]
		for _, name := range g.Sequence {
			r[name] = last.Values[name]
		}
		for _, c := range g.Members {
			r[c.Name] = m.fold(c, cmp.Or(c.Function, "last_value"), events)
		}
		owned = owned || (g.Owner && !last.Retracts())
	}
	if hasOwners {
		return owned
	}
	return len(adds) > 0 && !removed
}

// fold applies an aggregate function to one column of some events, which are in order.
func (m model) fold(c *scenario.Column, function string, events []event) (total any) {
	first := true
	for _, e := range events {
		v, given := e.Values[c.Name]
		given = given || !m.Sparse
		switch {
		case e.Retracts() && c.Options["ignore-retract"] == "true":
		case function == "last_value" && e.Retracts(), function == "last_non_null_value" && e.Retracts() && v != nil:
			total = nil
		case function == "last_value" && given,
			function == "last_non_null_value" && !e.Retracts() && (v != nil || (m.Sparse && given)):
			total = v
		case function == "first_value" && given && first, function == "first_non_null_value" && v != nil && first:
			total = v
			first = false
		case v == nil || steps[function] == nil:
		case e.Retracts():
			total = retract(c, total, v)
		default:
			total = steps[function](c, total, v)
		}
	}
	return total
}

func text(v any) string { return fmt.Sprintf("%#v", v) }
