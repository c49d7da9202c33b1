package config

import (
	"slices"

	"merger/internal/catalog"
	"merger/internal/plan"
)

// A stateful query is a SELECT of a job that has an operator, such as a join. This file says which of its results the
// same records would not give again.

// VolatileColumns returns the table's columns that the query computes, in its last step, from the clock or from random
// numbers.
func (q *StatefulQuery) VolatileColumns() (columns []int) {
	for _, branch := range plan.Branches(q.Root) {
		for i, e := range branch.Columns {
			if e.Volatile {
				columns = append(columns, q.Columns[i])
			}
		}
	}
	return columns
}

// WhyNotReproducible says why the query's rows depend on when it has run, beyond its VolatileColumns. It returns "" if
// they do not.
func (q *StatefulQuery) WhyNotReproducible() string {
	if plan.Expires(q.Root) {
		return "forgets rows after a time to live"
	}
	for _, branch := range plan.Branches(q.Root) {
		if branch.Filter != nil && branch.Filter.Volatile {
			return readsClockOrRandom
		}
		if branch.Input == nil {
			continue
		}
		for node := range plan.Nodes(branch.Input) {
			if why := whyNotReproducible(node); why != "" {
				return why
			}
		}
	}
	return ""
}

const readsClockOrRandom = "reads the clock or a random value"

func whyNotReproducible(node plan.Node) string {
	switch node := node.(type) {
	case *plan.Lookup:
		return "looks rows up in a table as it is at the time"
	case *plan.Project:
		if slices.ContainsFunc(node.Expressions, isVolatile) {
			return readsClockOrRandom
		}
	case *plan.Filter:
		if node.Condition.Volatile {
			return readsClockOrRandom
		}
	}
	return ""
}

// TimingNotes says what in the query's result depends on the order in which records have arrived, or on the clock.
func (q *StatefulQuery) TimingNotes() []string { return q.timingNotes() }

// MergesByArrival reports whether a table's merge rules may have to choose among several events for one value. That is
// not so if only stateful queries fill the table, and each gives one row for a key.
func (j *Job) MergesByArrival(table *catalog.Table) bool {
	hasFeed := func(s *Source) bool { return len(s.FeedsInto(table)) > 0 }
	repeatsKeys := func(query *StatefulQuery) bool { return j.Delivery(query).Key == nil }
	return slices.ContainsFunc(j.Sources, hasFeed) || slices.ContainsFunc(j.QueriesInto(table), repeatsKeys)
}
