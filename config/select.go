package config

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
)

// This file binds the clauses of one SELECT, in the order in which SQL applies them: FROM, WHERE, GROUP BY, HAVING,
// window functions, QUALIFY, the select list and DISTINCT.

// selected is a bound SELECT. Its columns are those of the select list, followed by any that only ORDER BY needs.
type selected struct {
	relation
	// width is the number of columns in the select list.
	width int
	order []plan.SortKey
}

// selectRows binds a SELECT, and the keys of its query's ORDER BY.
func (p *planner) selectRows(tables tableScope, s *sql.Select, orderBy []sql.Ordering) selected {
	input := p.from(tables, s.From)
	names := itemNames(p.scope(input, plan.ColumnsOf(input.fields)), s.Items)
	order, extraItems := sortKeys(orderBy, names)
	items := slices.Concat(s.Items, extraItems)
	if !s.Distinct && !isGrouped(s, items) {
		return selected{p.project(s, input, items), len(names), order}
	}
	scope := p.scopeOver(input)
	if s.Where != nil {
		input.node = plan.Simplify(&plan.Filter{Input: input.node, Condition: scope.Condition(s.Where)})
	}
	node := input.node
	if isGrouped(s, items) {
		var grouped *expr.Scope
		node, grouped = p.group(s, input, scope, items)
		scope = grouped
	}
	if s.Having != nil {
		node = &plan.Filter{Input: node, Condition: scope.Condition(s.Having)}
	}
	node = bindItems(scope, node, items)
	if s.Distinct {
		node = distinct(node)
	}
	return selected{relationOf(node), len(names), order}
}
