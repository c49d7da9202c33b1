package config

import (
	"slices"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/plan"
	"merger/internal/sql"
)

// Follow is a streaming query: it prints its table's rows, and then goes on to print the table's changes. Its tree has
// one scan, of a *TableRelation, and no node that must see all rows before it gives one.
type Follow struct {
	*Query
	// Consumer is the name under which the table records how far the query has read, or "" for no such record.
	Consumer string
	// OnlyChanges leaves out the rows that the table has at the start.
	OnlyChanges bool
}

func (p *planner) follow(statement sql.Statement) *Follow {
	const hint = "write SELECT … FROM t WHERE …"
	q, isQuery := statement.(*sql.Query)
	if !isQuery || len(q.Selects) > 1 || q.Selects[0].From == nil {
		statement.Position().Fail(hint, "under --follow, the last statement must be a query of one table")
	}
	from := q.Selects[0].From
	hints := option.NewReader(from.Hints.Map())
	follow := &Follow{
		Consumer:    checkedName(from.Pos, hints.String("consumer-id", "")),
		OnlyChanges: hints.Enum("scan.mode", "latest-full", "latest", "from-snapshot", "default") == "latest",
	}
	check(from.Pos, from.Hints, hints.Err())
	// The hints (/*+ OPTIONS(…) */) that were read above are removed, since p.query would refuse them.
	from.Hints = slices.DeleteFunc(from.Hints, func(o sql.Option) bool { return slices.Contains(hints.Asked(), o.Key) })
	follow.Query = refuseSources(p.query(q))

	unlimited := follow.Root
	if limit, isLimit := unlimited.(*plan.Limit); isLimit {
		unlimited = limit.Input
	}
	if plan.HasOperators(unlimited) || plan.NodesOf[*plan.Sort](unlimited) != nil {
		q.Fail(hint+"; to follow a join or a group, have a job write it to a table, and follow that",
			"a query that is followed can neither sort nor aggregate nor join")
	}
	var table *TableRelation
	if branches := plan.Branches(unlimited); len(branches) == 1 {
		table, _ = branches[0].Relation().(*TableRelation)
	}
	if table == nil || table.System != "" || !catalog.Supports(table.Table, catalog.Follow) {
		from.Fail("select from one table that has a primary key, or leave out --follow",
			"only a stored table with a primary key can be followed")
	}
	return follow
}
