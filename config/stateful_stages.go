package config

import (
	"fmt"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
)

// A stateful query is a SELECT of a job that has an operator, such as a join. This file says, for EXPLAIN and for the
// command check, what each operator keeps from one commit to the next, and what depends on timing.

// queryStages describes the stages of the stateful queries into a table, in the order in which they run.
func (j *Job) queryStages(table *catalog.Table) (stages []string) {
	for _, s := range j.Sources {
		if s.IsScannedFor(table) && s.IsChangeStream() && s.DeclaredKey == nil {
			stages = append(stages, "rows of "+s.Name+" that have no key: keeps a count of equal rows")
		}
	}
	isDescribed := map[[32]byte]bool{}
	var describe func(plan.Node)
	describe = func(node plan.Node) {
		hash := plan.Hash(node)
		if isDescribed[hash] {
			return
		}
		isDescribed[hash] = true
		for _, input := range node.Inputs() {
			describe(input)
		}
		if stage := describeStage(node); stage != "" {
			stages = append(stages, stage)
		}
	}
	for _, query := range j.QueriesInto(table) {
		describe(query.Root)
		if j.Delivery(query).Role != value.Plain {
			stages = append(stages, "result of the query at "+query.String()+
				": keeps its rows, because the table merges them with other rows")
		}
	}
	return stages
}

// describeStage returns "" for a node that keeps nothing.
func describeStage(node plan.Node) string {
	switch node := node.(type) {
	case *plan.Join:
		left, right := node.KeyColumns()
		return fmt.Sprintf("%s join: keeps %s by %s, and %s by %s", node.Kind,
			columnList(node.Left.Fields().Names()), namesAt(node.Left, left),
			columnList(node.Right.Fields().Names()), namesAt(node.Right, right))
	case *plan.Lookup:
		kept := "nothing"
		if plan.Retracts(node) {
			kept = "the " + columnList(node.Join.Right.Fields().Names()) + " that it has given each row"
		}
		_, key := node.Join.KeyColumns()
		return fmt.Sprintf("%s lookup in %s by %s: keeps %s",
			node.Join.Kind, lookedUp(node).name, namesAt(node.Join.Right, key), kept)
	case *plan.Aggregate:
		kept := append(node.Fields().Names()[len(node.Keys):], "a row count")
		return fmt.Sprintf("group: keeps %s for each key %s", strings.Join(kept, ", "), namesAt(node.Input, node.Keys))
	case *plan.Rank:
		kept := fmt.Sprint("the first ", node.Count, " of the rows")
		if plan.Retracts(node.Input) {
			kept = "all rows"
		}
		return fmt.Sprintf("rank: keeps %s %s for each key %s",
			kept, columnList(node.Input.Fields().Names()), namesAt(node.Input, node.Partition))
	case *plan.Project:
		if slices.ContainsFunc(node.Expressions, isVolatile) && plan.Retracts(node) {
			return "select: keeps " + columnList(node.Columns.Names()) + ", which read the clock or a random value"
		}
	}
	return ""
}

func isVolatile(e *expr.Expr) bool { return e.Volatile }

func columnList(names []string) string { return "(" + strings.Join(names, ", ") + ")" }

func namesAt(node plan.Node, columns []int) string {
	fields := node.Fields()
	var names []string
	for _, column := range columns {
		names = append(names, fields[column].Name)
	}
	return columnList(names)
}

// hasOneRowForEachKey reports whether a single stateful query fills a table, and gives each key at most one row. The
// table then merges no rows, so their order cannot matter.
func (j *Job) hasOneRowForEachKey(table *catalog.Table) bool {
	queries := j.QueriesInto(table)
	if len(queries) != 1 || len(j.filledByOthers(table, nil, queries[0])) > 0 {
		return false
	}
	return plan.IsUniqueByValue(queries[0].Root, queries[0].keyPlaces())
}

// timingNotes says what in the query's result depends on timing.
func (q *StatefulQuery) timingNotes() (notes []string) {
	isNoted := map[string]bool{}
	for node := range plan.Nodes(q.Root) {
		if note := timingNote(node); note != "" && !isNoted[note] {
			isNoted[note] = true
			notes = append(notes, "the query at "+q.String()+": "+note)
		}
	}
	if plan.Expires(q.Root) {
		notes = append(notes, "the query at "+q.String()+": when the rows that are older than the state's TTL go")
	}
	return notes
}

func timingNote(node plan.Node) string {
	const readsClock = "it reads the clock or a random value"
	switch node := node.(type) {
	case *plan.Project:
		if slices.ContainsFunc(node.Expressions, isVolatile) {
			return readsClock
		}
	case *plan.Lookup:
		return "it looks each row up in " + lookedUp(node).name + " as that table is at the row's checkpoint"
	case *plan.Filter:
		if node.Condition.Volatile {
			return readsClock
		}
	case *plan.Aggregate:
		// The rows of a keyed source are in the order of their keys, and others in that of their arrival.
		dependsOnOrder := func(call plan.AggregateCall) bool { return call.DependsOnOrder() }
		if slices.ContainsFunc(node.Calls, dependsOnOrder) && len(plan.UniqueKeys(node.Input)) == 0 {
			return "the order of the rows in a list, FIRST_VALUE or LAST_VALUE, where no ORDER BY decides it"
		}
	case *plan.Rank:
		ordered := slices.Clone(node.Partition)
		for _, key := range node.Order {
			ordered = append(ordered, key.Column)
		}
		if !plan.IsUniqueBy(node.Input, ordered) && len(plan.UniqueKeys(node.Input)) == 0 {
			return "which of the rows that tie in ROW_NUMBER's ORDER BY comes first"
		}
	}
	return ""
}
