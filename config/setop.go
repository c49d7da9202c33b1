package config

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
)

// setOperation binds UNION, INTERSECT or EXCEPT. All three take two NULLs for the same value.
func (p *planner) setOperation(tables tableScope, set *sql.SetOperation) relation {
	first := p.subquery(tables, set.Left)
	second := p.subquery(tables, set.Right)
	fields := slices.Clone(first.fields)
	if len(second.fields) != len(fields) {
		set.Right.Fail("pad the shorter SELECT with CAST(NULL AS type)", "this part has %d columns, "+
			"and the first SELECT of the %s has %d", len(second.fields), set.Operator, len(fields))
	}
	widenTypes(set.Pos, fields, second.fields)
	result := relation{fields: fields}
	if set.Operator == "UNION" {
		return result.over(distinct(p.union(set.Pos, fields, []plan.Node{first.node, second.node}).node))
	}
	prepare := func(r relation) plan.Node {
		node := p.union(set.Pos, fields, []plan.Node{r.node}).node
		if !set.All {
			return plan.Simplify(distinct(node))
		}
		// Numbering the copies of each row makes them differ. The n-th copy on one side then matches that on the other.
		return &plan.Rank{Input: node, Partition: plan.Indexes(len(fields)), Count: plan.Unbounded, GivesNumber: true}
	}
	left := prepare(first)
	var keys []expr.JoinKey
	for _, column := range plan.ColumnsOf(left.Fields()) {
		keys = append(keys, expr.JoinKey{Left: column, Right: column, MatchesNull: true})
	}
	kind := plan.SemiJoin
	if set.Operator == "EXCEPT" {
		kind = plan.AntiJoin
	}
	return result.over(plan.NewJoin(set.Pos, kind, left, prepare(second), nil, keys...))
}
