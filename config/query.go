package config

import (
	"slices"
	"strconv"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// query binds a SELECT whose rows are printed.
func (p *planner) query(q *sql.Query) *Query {
	outer := q.Selects[0]
	if len(q.Selects) > 1 {
		// ORDER BY and LIMIT apply to a whole union, as in SELECT * FROM (the union) ORDER BY ….
		union := &sql.Query{Pos: q.Pos, Selects: q.Selects, Limit: -1}
		star := sql.Item{Expr: &sql.Star{Pos: q.Pos}}
		outer = &sql.Select{Pos: q.Pos, Items: []sql.Item{star}, From: &sql.From{Pos: q.Pos, Query: union}}
	}
	input := p.from(tableScope{home: p.current}.with(q), outer.From)

	var calls []*sql.Call
	for _, item := range outer.Items {
		calls = appendAggregateCalls(calls, item.Expr)
	}
	var root plan.Node
	if len(calls) > 0 {
		root = limited(q, p.aggregate(outer, input, calls))
	} else {
		root = p.ordered(q, outer, input)
	}
	return &Query{Pos: q.Pos, Root: plan.PruneColumns(root)}
}

// refuseSources fails if a query reads a source (Kafka topics or files) and not only stored tables. Only EXPLAIN
// accepts such a query.
func refuseSources(q *Query) *Query {
	for _, scan := range plan.Scans(q.Root) {
		if source, isSource := scan.Relation.(*SourceRelation); isSource {
			q.Fail("INSERT its rows into a table with merger run, and query that",
				"a query cannot read the source %s", source.definition.Name)
		}
	}
	return q
}

// limited applies a query's LIMIT and OFFSET, if it has them.
func limited(q *sql.Query, input plan.Node) plan.Node {
	if q.Limit < 0 && q.Offset == 0 {
		return input
	}
	return &plan.Limit{Input: input, Offset: q.Offset, Count: q.Limit}
}

// ordered binds a query without aggregates. A sort key that is not among the selected columns is computed as an extra
// column, which a last projection drops.
func (p *planner) ordered(q *sql.Query, s *sql.Select, input relation) plan.Node {
	selected := p.project(s, input, s.Items)
	if q.OrderBy == nil {
		return limited(q, selected.node)
	}
	keys, extraItems := sortKeys(q.OrderBy, selected.fields)
	if extraItems == nil {
		return limited(q, &plan.Sort{Input: selected.node, Keys: keys})
	}
	extended := p.project(s, input, slices.Concat(s.Items, extraItems))
	return &plan.Project{
		Input:       limited(q, &plan.Sort{Input: extended.node, Keys: keys}),
		Columns:     selected.fields,
		Expressions: plan.ColumnsOf(selected.fields),
	}
}

// sortKeys binds ORDER BY. A key that is not among the selected columns is also returned in extraItems. The caller must
// append those to the SELECT list, where the keys refer to them.
func sortKeys(orderings []sql.Ordering, selected schema.Fields) (keys []plan.SortKey, extraItems []sql.Item) {
	for _, ordering := range orderings {
		column := -1
		switch e := ordering.Expr.(type) {
		case *sql.Name:
			column = selected.Index(e.String())
		case *sql.Literal:
			number, _ := strconv.Atoi(e.Text)
			if number < 1 || number > len(selected) {
				e.Fail("count the selected columns from 1", "there is no column number %s", e.Text)
			}
			column = number - 1
		}
		if column < 0 {
			column = len(selected) + len(extraItems)
			extraItems = append(extraItems, sql.Item{Expr: ordering.Expr})
		}
		key := plan.SortKey{Column: column, Descending: ordering.Descending, NullsFirst: ordering.NullsFirst}
		keys = append(keys, key)
	}
	return keys, extraItems
}

// appendAggregateCalls appends the outermost calls of aggregate functions in an expression.
func appendAggregateCalls(calls []*sql.Call, e sql.Expr) []*sql.Call {
	switch e := e.(type) {
	case *sql.Member:
		return appendAggregateCalls(calls, e.Of)
	case *sql.Call:
		if expr.IsAggregate(e.Name) {
			return append(calls, e)
		}
		for _, arg := range e.Args {
			calls = appendAggregateCalls(calls, arg)
		}
	}
	return calls
}

// aggregate binds a SELECT with aggregate calls. One projection computes the calls' arguments, an Aggregate computes
// the calls, and another projection computes the SELECT list from the calls' results.
func (p *planner) aggregate(s *sql.Select, input relation, calls []*sql.Call) plan.Node {
	items := make([]sql.Item, len(calls))
	for i, call := range calls {
		items[i].Expr = argumentOf(call)
	}
	arguments := p.project(s, input, items)
	node := &plan.Aggregate{Input: arguments.node}
	for i, call := range calls {
		resultType := aggregateType(call, arguments.fields[i].Type.Nullable())
		node.Calls = append(node.Calls, plan.AggregateCall{Function: call.Name, Column: i, Type: resultType})
	}
	resultOf := func(call *sql.Call) *expr.Expr {
		i := slices.Index(calls, call)
		return expr.Column(i, node.Calls[i].Type)
	}
	return bindItems(&expr.Scope{Session: p.obeyed.Session, Aggregate: resultOf}, node, s.Items)
}

// argumentOf returns the argument of an aggregate call. COUNT(*) is COUNT(1).
func argumentOf(call *sql.Call) sql.Expr {
	if len(call.Args) != 1 {
		call.Fail("write it as in "+call.Name+"(x)", "%s takes one argument", call.Name)
	}
	if _, isStar := call.Args[0].(*sql.Star); !isStar {
		return call.Args[0]
	}
	if call.Name != "COUNT" {
		call.Fail("name a column", "only COUNT takes *")
	}
	return &sql.Literal{Pos: call.Pos, Kind: sql.NumberLiteral, Text: "1"}
}

// aggregateType returns the result type of an aggregate call. A SUM gets the widest type of its argument's family,
// whereas Flink keeps the argument's type and lets the sum wrap around.
func aggregateType(call *sql.Call, argument schema.Type) schema.Type {
	result := argument
	switch {
	case call.Name == "MIN", call.Name == "MAX":
	case call.Name == "COUNT", argument.Kind.IsInteger():
		result = schema.Type{Kind: schema.BigInt}
	case argument.Kind == schema.Decimal:
		result.Precision = value.MaxDigits
	case argument.Kind.IsFloat():
		result.Kind = schema.Double
	default:
		call.Fail("CAST it to a number", "SUM cannot take %s", argument)
	}
	return result
}
