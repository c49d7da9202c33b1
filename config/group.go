package config

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
)

// This file binds GROUP BY. One projection computes the keys and the arguments of the aggregate calls, and an Aggregate
// computes the groups. The select list and HAVING then read a group's row, which has the keys and the calls' results.

func isAggregateCall(call *sql.Call) bool { return expr.IsAggregate(call.Name) }

// aggregateCalls returns the outermost calls of aggregate functions in a SELECT's items, HAVING and QUALIFY.
func aggregateCalls(s *sql.Select, items []sql.Item) []*sql.Call {
	return sql.Find(isAggregateCall, append(expressionsOf(items), s.Having, s.Qualify)...)
}

// isGrouped reports whether a SELECT with the given items gives a row for each group.
func isGrouped(s *sql.Select, items []sql.Item) bool {
	return s.GroupBy != nil || s.Having != nil || aggregateCalls(s, items) != nil
}

// distinct returns each row of a node once.
func distinct(node plan.Node) plan.Node {
	keys := make([]int, len(node.Fields()))
	for i := range keys {
		keys[i] = i
	}
	return &plan.Aggregate{Input: node, Keys: keys}
}

// grouping is a GROUP BY that is being bound.
type grouping struct {
	syntax *sql.Select
	// input names the columns of the rows that are grouped.
	input *expr.Scope
	// below computes the keys, which are its first columns, and then the arguments.
	below *plan.Project
	node  *plan.Aggregate
	// columnOf finds a column of below by the hash of its expression.
	columnOf map[expr.Hash]int
	// hasComputedKeys is set if a key is more than a name.
	hasComputedKeys bool
	// window is nil unless a key is a window.
	window *groupWindow
	// results has the column of each aggregate call in the row of a group.
	results map[*sql.Call]*expr.Expr
}

// group binds a SELECT's GROUP BY and aggregate calls over an input, whose columns the scope names. It returns the
// groups, without HAVING, and the scope in which the items and HAVING read a group's row.
func (p *planner) group(s *sql.Select, input relation, scope *expr.Scope, items []sql.Item) (plan.Node, *expr.Scope) {
	g := &grouping{
		syntax:   s,
		input:    scope,
		below:    &plan.Project{Input: input.node},
		columnOf: map[expr.Hash]int{},
		results:  map[*sql.Call]*expr.Expr{},
	}
	g.node = &plan.Aggregate{Input: g.below}
	for _, key := range s.GroupBy {
		g.addKey(key)
	}
	for _, call := range aggregateCalls(s, items) {
		g.addCall(call)
		p.obeyed.NarrowsNumbers = p.obeyed.NarrowsNumbers || call.Name == "SUM"
	}

	grouped := &expr.Scope{Session: p.obeyed.Session, Outer: scope.Outer, Resolve: g.resolve}
	for _, column := range scope.Columns {
		column.Expr = g.keyOrConstant(column.Expr)
		if column.Expr != nil {
			grouped.Columns = append(grouped.Columns, column)
		}
	}
	return plan.Simplify(g.node), grouped
}

// column returns the column of the projection below that computes an expression, which it adds if need be.
func (g *grouping) column(e *expr.Expr) int {
	column, isKnown := g.columnOf[e.Hash()]
	if isKnown && !e.Volatile { // Two calls of RAND give different values.
		return column
	}
	column = g.below.Add(g.nameOf(e), e)
	if !isKnown {
		g.columnOf[e.Hash()] = column
	}
	return column
}

// nameOf returns the name by which EXPLAIN and errors refer to a key or an argument.
func (g *grouping) nameOf(e *expr.Expr) string {
	names := g.below.Input.Fields().Names()
	for _, named := range g.input.Columns {
		if column, isColumn := named.AsColumn(); isColumn && column < len(names) {
			names[column] = named.Name
		}
	}
	if column, isColumn := e.AsColumn(); isColumn {
		return names[column]
	}
	return e.SQL(names)
}

// bindName binds a name over the input. As in Flink, that cannot be an alias of the select list.
func (g *grouping) bindName(name *sql.Name) *expr.Expr {
	isAlias := func(item sql.Item) bool { return item.Alias == name.String() }
	if slices.ContainsFunc(g.syntax.Items, isAlias) && !g.input.Has(name) && !attempt(func() { g.input.Bind(name) }) {
		name.Fail("repeat its expression, or compute it in a subquery",
			"the alias %s of the select list cannot be used here", name)
	}
	return g.input.Bind(name)
}

// addKey must be called before any addCall.
func (g *grouping) addKey(key sql.Expr) {
	if name, isName := key.(*sql.Name); isName {
		g.keyColumn(g.bindName(name))
		return
	}
	g.hasComputedKeys = true
	call, isCall := key.(*sql.Call)
	if !isCall || !isGroupWindow(call) {
		g.keyColumn(g.input.Bind(key))
		return
	}
	if g.window != nil {
		call.Fail("group by the other window in a subquery", "GROUP BY can have only one window")
	}
	g.window = bindGroupWindow(g.input, call)
	var end *expr.Expr
	g.below.Input, end, _ = inWindows(g.below.Input, g.input, call.Args[0], g.window.Window)
	column := g.keyColumn(end)
	g.below.Columns[column].Name = "window_end"
	g.window.end = expr.Column(column, end.Type)
}

// keyColumn makes an expression a key, unless it is one, and returns its column.
func (g *grouping) keyColumn(e *expr.Expr) int {
	column := g.column(e)
	if column == len(g.node.Keys) {
		g.node.Keys = append(g.node.Keys, column)
	}
	return column
}

// keyOrConstant takes an expression over the input. If it is a key or a constant, the result is the same over the row
// of a group. Otherwise the result is nil.
func (g *grouping) keyOrConstant(e *expr.Expr) *expr.Expr {
	if _, isConstant := e.AsConstant(); isConstant {
		return e
	}
	if column, isKnown := g.columnOf[e.Hash()]; isKnown && column < len(g.node.Keys) {
		return expr.Column(column, e.Type)
	}
	return nil
}

// requireKey is keyOrConstant for a column that a query names.
func (g *grouping) requireKey(at sql.Pos, name string, e *expr.Expr) *expr.Expr {
	key := g.keyOrConstant(e)
	if key != nil {
		return key
	}
	hint := "add it to GROUP BY, or put it inside an aggregate such as MAX"
	isNumber := func(key sql.Expr) bool {
		literal, isLiteral := key.(*sql.Literal)
		return isLiteral && literal.Kind == sql.NumberLiteral
	}
	if slices.ContainsFunc(g.syntax.GroupBy, isNumber) {
		hint = "name it in GROUP BY, where a number is a constant and not a place in the select list"
	}
	at.Fail(hint, "the column %s is not grouped", name)
	return nil
}

// resolve binds the parts of an expression that the row of a group has.
func (g *grouping) resolve(node sql.Expr) *expr.Expr {
	switch node := node.(type) {
	case *sql.Name:
		return g.resolveName(node)
	case *sql.Call:
		if result := g.results[node]; result != nil {
			return result
		}
		if isWindowProperty(node) {
			return g.window.property(g.input, node)
		}
		return g.resolveComputedKey(node)
	case *sql.Member:
		return g.resolveComputedKey(node)
	}
	return nil
}

// resolveComputedKey returns nil unless an expression is a key.
func (g *grouping) resolveComputedKey(node sql.Expr) *expr.Expr {
	var e *expr.Expr
	if !g.hasComputedKeys || !attempt(func() { e = g.input.Bind(node) }) {
		return nil
	}
	return g.keyOrConstant(e)
}

// resolveName binds the name of a key, or of a field inside a key.
func (g *grouping) resolveName(name *sql.Name) *expr.Expr {
	e := g.bindName(name)
	fields := len(g.input.Unqualified(name)) - 1
	for outside := 1; outside <= fields && g.keyOrConstant(e) == nil; outside++ {
		length := len(name.Parts) - outside
		row := g.keyOrConstant(g.input.Bind(&sql.Name{Pos: name.Pos, Parts: name.Parts[:length]}))
		if row == nil {
			continue
		}
		for _, field := range name.Parts[length:] {
			row = expr.Member(name.Pos, row, field)
		}
		return row
	}
	return g.requireKey(name.Pos, name.String(), e)
}
