package config

import (
	"reflect"
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

// This file binds the calls of aggregate functions.

// These are the functions that accept IGNORE NULLS, and those that refuse DISTINCT.
var (
	takeIgnoreNulls = []string{"ARRAY_AGG", "FIRST_VALUE", "LAST_VALUE"}
	takeNoDistinct  = []string{"JSON_OBJECTAGG", "FIRST_VALUE", "LAST_VALUE"}
)

// addCall gives a call a column in the row of a group. Equal calls share one.
func (g *grouping) addCall(call *sql.Call) {
	planned := g.bindCall(call)
	isEqual := func(other plan.AggregateCall) bool {
		other.At = planned.At
		return reflect.DeepEqual(other, planned)
	}
	index := slices.IndexFunc(g.node.Calls, isEqual)
	if index < 0 {
		index = len(g.node.Calls)
		g.node.Calls = append(g.node.Calls, planned)
	}
	g.results[call] = expr.Column(len(g.node.Keys)+index, planned.Type)
}

func (g *grouping) bindCall(call *sql.Call) plan.AggregateCall {
	function := expr.AggregateName(call.Name)
	checkClauses(call, function)
	planned := plan.AggregateCall{At: call.Pos, Function: function}
	planned.IsDistinct = call.Distinct && function != "MIN" && function != "MAX"
	if call.Filter != nil {
		planned.Filters = []int{g.column(g.input.Condition(call.Filter))}
	}
	var lastType schema.Type
	for _, argument := range g.argumentsOf(call, &planned) {
		column := g.operand(call, argument)
		planned.Arguments = append(planned.Arguments, column)
		lastType = g.below.Columns[column].Type
	}
	planned.Type = expr.AggregateType(call, lastType)
	planned.OrderBy = g.orderOf(call)
	return planned
}

// checkFirstAndLast fails if a job asks for the first or the last of rows that can change, and gives no order. Flink
// then goes by the time of each row's latest change, which depends on timing.
func checkFirstAndLast(root plan.Node) {
	for _, node := range plan.NodesOf[*plan.Aggregate](root) {
		for _, call := range node.Calls {
			takesOneRow := call.Function == "FIRST_VALUE" || call.Function == "LAST_VALUE"
			if takesOneRow && len(call.OrderBy) == 0 && plan.Retracts(node.Input) {
				call.At.Fail("say which row you mean, as in "+call.Function+"(x ORDER BY ts)",
					"%s needs an order, since its rows can be updated and deleted", call.Function)
			}
		}
	}
}

func checkClauses(call *sql.Call, function string) {
	switch {
	case call.OrderBy != nil && !plan.TakesOrder(function):
		call.Fail("remove it; the result does not depend on the order", "%s takes no ORDER BY", call.Name)
	case call.IgnoresNulls && !slices.Contains(takeIgnoreNulls, function):
		call.Fail("remove it", "%s takes no IGNORE NULLS", call.Name)
	case call.Distinct && slices.Contains(takeNoDistinct, function):
		call.Fail("remove it, or use SELECT DISTINCT in a subquery", "%s takes no DISTINCT", call.Name)
	}
}

// operand returns the column for an argument or a sort key of a call. A row that the call's FILTER leaves out cannot
// make it fail.
func (g *grouping) operand(call *sql.Call, node sql.Expr) int {
	e := g.input.Bind(node)
	if call.Filter != nil && e.CanFail() {
		null := &sql.Literal{Pos: call.Pos, Kind: sql.NullLiteral}
		e = g.input.Bind(&sql.Call{Pos: call.Pos, Name: "CASE", Args: []sql.Expr{call.Filter, node, null}})
	}
	return g.column(e)
}

// argumentsOf returns the arguments that are computed for each row, and puts the others into the planned call.
func (g *grouping) argumentsOf(call *sql.Call, planned *plan.AggregateCall) []sql.Expr {
	args := call.Args
	if slices.ContainsFunc(args, isStar) {
		if call.Name != "COUNT" || call.Distinct || len(args) > 1 || args[0].(*sql.Star).Table != "" {
			call.Fail("name a column", "only COUNT takes *, as in COUNT(*)")
		}
		return nil
	}
	// The parser gives the JSON functions a last argument, which is the word NULL or ABSENT from … ON NULL.
	keepsJSONNulls := func() bool { return args[len(args)-1].(*sql.Literal).Text == "NULL" }
	switch {
	case call.Name == "COUNT" && len(args) > 0:
		return args
	case call.Name == "LISTAGG" && (len(args) == 1 || len(args) == 2):
		planned.Separator = g.separatorOf(args[1:])
		return args[:1]
	case call.Name == "JSON_ARRAYAGG" && len(args) == 2:
		planned.KeepsNulls = keepsJSONNulls()
		return []sql.Expr{expr.AsJSON(args[0])}
	case call.Name == "JSON_OBJECTAGG" && len(args) == 3:
		if key := g.input.Bind(args[0]); !key.Type.Kind.IsText() {
			args[0].Position().Fail("CAST it to STRING", "the key of a JSON object must be text")
		}
		planned.KeepsNulls = keepsJSONNulls()
		return []sql.Expr{args[0], expr.AsJSON(args[1])}
	case call.Name == "JSON_OBJECTAGG":
		call.Fail("write it as in JSON_OBJECTAGG(KEY k VALUE v)", "JSON_OBJECTAGG takes one key and one value")
	case len(args) != 1 || call.Name == "JSON_ARRAYAGG":
		call.Fail("write it as in "+call.Name+"(x)", "%s takes one argument", call.Name)
	}
	planned.KeepsNulls = call.Name == "ARRAY_AGG" && !call.IgnoresNulls
	return args
}

func isStar(e sql.Expr) bool {
	_, is := e.(*sql.Star)
	return is
}

// separatorOf takes the arguments of LISTAGG after the first.
func (g *grouping) separatorOf(args []sql.Expr) string {
	if len(args) == 0 {
		return ","
	}
	e := g.input.Bind(args[0])
	separator, _ := e.AsConstant()
	if !separator.Valid || !e.Type.Kind.IsText() {
		args[0].Position().Fail("write it as in LISTAGG(x, ', ')", "the separator of LISTAGG must be a constant text")
	}
	return separator.S
}

// orderOf binds a call's ORDER BY. A list of distinct values can be ordered only by those values, and is so by default.
func (g *grouping) orderOf(call *sql.Call) (keys []plan.SortKey) {
	orderings := call.OrderBy
	if call.Distinct && call.Name == "JSON_ARRAYAGG" && orderings == nil {
		orderings = []sql.Ordering{{Expr: call.Args[0], NullsFirst: true}} // Otherwise 10 would come before 9, as text.
	}
	for _, by := range orderings {
		if call.Distinct && g.input.Bind(by.Expr).Hash() != g.input.Bind(call.Args[0]).Hash() {
			by.Expr.Position().Fail("order by the argument itself, or use GROUP BY in a subquery instead of DISTINCT",
				"%s(DISTINCT …) can be ordered only by its argument", call.Name)
		}
		column := g.operand(call, by.Expr)
		keys = append(keys, plan.SortKey{Column: column, Descending: by.Descending, NullsFirst: by.NullsFirst})
	}
	return keys
}
