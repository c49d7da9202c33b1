package partialupdate

import (
	"fmt"
	"slices"
	"strings"
)

// Describe says in a few words how a column is merged.
func (r *Rules) Describe(column int) string {
	if slices.Contains(r.key, column) {
		return "key"
	}
	if r.appends() {
		return "appended"
	} else if r.engine == firstRow {
		return "first row"
	}
	for _, g := range r.groups() {
		by := ""
		if len(g.sequence) > 0 {
			by = " by " + r.names(g.sequence)
		}
		has := func(m member) bool { return m.column == column }
		if slices.Contains(g.sequence, column) {
			return "sequence"
		} else if slices.ContainsFunc(g.plain, has) {
			return "newest" + by
		} else if at := slices.IndexFunc(g.folded, has); at >= 0 {
			return g.folded[at].function.Name() + by
		}
	}
	return ""
}

// OrderNotes lists what lets the order of arrival show in the table, beyond events that tie.
func (r *Rules) OrderNotes() []string {
	if r.appends() {
		return nil
	}
	var notes []string
	var unordered []int
	for _, g := range r.groups() {
		for _, m := range slices.Concat(g.plain, g.folded) {
			if g.order.IsArrival() && (m.function == nil || !m.function.Commutes() || r.removeOnDelete) {
				unordered = append(unordered, m.column)
			} else if m.function != nil && m.function.Sensitive() != "" {
				notes = append(notes, fmt.Sprintf("%s: %s", r.fields[m.column].Name, m.function.Sensitive()))
			}
		}
		if g.removes {
			notes = append(notes, fmt.Sprintf("every column: a delete by %s wipes what has arrived so far "+
				"('%s' does not)", r.names(g.sequence), rowOwnerKey))
		}
	}
	slices.Sort(unordered)
	if len(unordered) > 0 {
		notes = append(notes, r.names(unordered)+": no sequence field")
	}
	if r.NeedsTime() {
		notes = append(notes, "every column: an event that comes after its key's tombstone has expired")
	}
	return notes
}

// UnknownToPaimon lists what merger remembers of a key's events, and a table of Paimon's does not.
func (r *Rules) UnknownToPaimon() (notes []string) {
	var stateful []int
	for _, g := range r.groups() {
		for _, m := range g.folded {
			if m.function.Stateful() && !g.order.IsArrival() {
				stateful = append(stateful, m.column)
			}
		}
	}
	if len(r.declared) > 0 || !r.rest.order.IsArrival() {
		notes = append(notes, "the sequences of keys that were deleted. An event from before such a delete brings its key back")
	}
	slices.Sort(stateful)
	if stateful != nil {
		notes = append(notes, "which events gave "+r.names(stateful)+". The values count as one input, at the row's newest sequence")
	}
	if r.hasOwners {
		notes = append(notes, "which groups were retracted. Each of '"+rowOwnerKey+"' that has a sequence counts as present")
	}
	return notes
}

func (r *Rules) names(columns []int) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = r.fields[column].Name
	}
	return strings.Join(names, ", ")
}
