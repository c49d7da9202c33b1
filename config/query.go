package config

import (
	"slices"
	"strconv"

	"merger/internal/expr"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

var bigInt = schema.Type{Kind: schema.BigInt}

// query plans a SELECT that prints.
func (p *planner) query(s *sql.Query) *Query {
	q := &Query{Pos: s.Pos, Limit: s.Limit, Offset: s.Offset}
	l := lexical{home: p.current}.with(s)
	only := s.Selects[0]
	if len(s.Selects) > 1 {
		union := &sql.Query{Pos: s.Pos, Selects: s.Selects, Limit: -1}
		only = &sql.Select{Pos: s.Pos, Items: []sql.Item{{Expr: &sql.Star{Pos: s.Pos}}}, From: &sql.From{Pos: s.Pos, Query: union}}
	}
	input := p.from(l, only.From)
	var calls []*sql.Call
	for _, item := range only.Items {
		calls = appendAggregates(calls, item.Expr)
	}
	if len(calls) > 0 {
		p.aggregate(q, only, input, calls)
	} else {
		q.Fields = p.project(only, input, only.Items).fields
		q.Branches = p.project(only, input, append(slices.Clip(only.Items), q.orderBy(s.OrderBy)...)).branches
	}
	for _, b := range q.Branches {
		if b.source != nil {
			s.Fail("INSERT its rows into a table with merger run, and query that", "a query cannot read the source %s", b.source.Name)
		}
	}
	return q
}

// orderBy sets the order, and returns the items that it needs beyond the fields.
func (q *Query) orderBy(orderings []sql.Ordering) (extra []sql.Item) {
	for _, o := range orderings {
		column := -1
		switch e := o.Expr.(type) {
		case *sql.Name:
			column = q.Fields.Index(e.String())
		case *sql.Literal:
			column, _ = strconv.Atoi(e.Text)
			if column < 1 || column > len(q.Fields) {
				e.Fail("count the selected columns from 1", "there is no column number %s", e.Text)
			}
			column--
		}
		if column < 0 {
			column = len(q.Fields) + len(extra)
			extra = append(extra, sql.Item{Expr: o.Expr})
		}
		q.Order = append(q.Order, Ordering{column, o.Descending, o.NullsFirst})
	}
	return extra
}

func appendAggregates(calls []*sql.Call, e sql.Expr) []*sql.Call {
	switch e := e.(type) {
	case *sql.Member:
		return appendAggregates(calls, e.Of)
	case *sql.Call:
		if expr.IsAggregate(e.Name) {
			return append(calls, e)
		}
		for _, arg := range e.Args {
			calls = appendAggregates(calls, arg)
		}
	}
	return calls
}

func (p *planner) aggregate(q *Query, s *sql.Select, input relation, calls []*sql.Call) {
	items := make([]sql.Item, len(calls))
	for i, call := range calls {
		if len(call.Args) != 1 {
			call.Fail("write it as in "+call.Name+"(x)", "%s takes one argument", call.Name)
		}
		if _, star := call.Args[0].(*sql.Star); !star {
			items[i].Expr = call.Args[0]
		} else if items[i].Expr = (&sql.Literal{Pos: call.Pos, Kind: sql.NumberLiteral, Text: "1"}); call.Name != "COUNT" {
			call.Fail("name a column", "only COUNT takes *")
		}
	}
	arguments := p.project(s, input, items)
	q.Branches = arguments.branches
	for i, call := range calls {
		q.Aggregates = append(q.Aggregates, Aggregate{call.Name, aggregateType(call, arguments.fields[i].Type.Nullable())})
	}
	scope := &expr.Scope{Session: p.obeyed.Session, Aggregate: func(call *sql.Call) *expr.Expr {
		i := slices.Index(calls, call)
		return expr.Column(i, q.Aggregates[i].Type)
	}}
	q.Fields, q.Results = bindItems(scope, s.Items)
}

// aggregateType widens a sum, which Flink would let wrap.
func aggregateType(call *sql.Call, t schema.Type) schema.Type {
	switch {
	case call.Name == "COUNT", call.Name == "SUM" && t.Kind.IsInteger():
		return bigInt
	case call.Name != "SUM":
	case t.Kind == schema.Decimal:
		t.Precision = value.MaxDigits
	case t.Kind.IsFloat():
		t.Kind = schema.Double
	default:
		call.Fail("CAST it to a number", "SUM cannot take %s", t)
	}
	return t
}
