package config

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// aggregateCalls returns the outermost calls of aggregate functions in a SELECT's items and in its HAVING.
func aggregateCalls(s *sql.Select, items []sql.Item) []*sql.Call {
	isAggregate := func(call *sql.Call) bool { return expr.IsAggregate(call.Name) }
	return sql.Find(isAggregate, append(expressionsOf(items), s.Having)...)
}

// isGrouped reports whether a SELECT with the given items gives a row for each group.
func isGrouped(s *sql.Select, items []sql.Item) bool {
	return s.GroupBy != nil || s.Having != nil || aggregateCalls(s, items) != nil
}

// group binds a SELECT's GROUP BY and aggregate calls over an input, whose columns the scope names. It returns the
// groups, without HAVING, and the scope in which the items and HAVING read a group's row.
func (p *planner) group(s *sql.Select, input relation, scope *expr.Scope, items []sql.Item) (plan.Node, *expr.Scope) {
	if s.GroupBy != nil {
		s.Fail("remove it", "GROUP BY is not supported")
	}
	calls := aggregateCalls(s, items)
	argumentItems := make([]sql.Item, len(calls))
	for i, call := range calls {
		argumentItems[i].Expr = argumentOf(call)
	}
	arguments := bindItems(scope, input.node, argumentItems)
	node := &plan.Aggregate{Input: arguments}
	for i, call := range calls {
		resultType := aggregateType(call, arguments.Columns[i].Type.Nullable())
		node.Calls = append(node.Calls, plan.AggregateCall{Function: call.Name, Arguments: []int{i}, Type: resultType})
	}
	resultOf := func(e sql.Expr) *expr.Expr {
		call, _ := e.(*sql.Call)
		if i := slices.Index(calls, call); i >= 0 {
			return expr.Column(i, node.Calls[i].Type)
		}
		return nil
	}
	return node, &expr.Scope{Session: p.obeyed.Session, Resolve: resultOf}
}

// distinct returns each row of a node once.
func distinct(node plan.Node) plan.Node {
	keys := make([]int, len(node.Fields()))
	for i := range keys {
		keys[i] = i
	}
	return &plan.Aggregate{Input: node, Keys: keys}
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
