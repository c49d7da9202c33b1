package config

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
)

// This file binds the subqueries in expressions as joins with the rows of the outer query. EXISTS, NOT EXISTS and IN
// become a semi join or an anti join if they are a whole condition. Any other subquery becomes a left join that adds
// columns to each outer row, and never adds rows.

// filterBySubquery applies a condition that is EXISTS, NOT EXISTS or IN. It reports false for any other condition.
func (b *block) filterBySubquery(condition sql.Expr) bool {
	kind := plan.SemiJoin
	if call, isCall := condition.(*sql.Call); isCall && call.Name == "NOT" {
		kind = plan.AntiJoin
		condition = call.Args[0]
	}
	use, isSubquery := condition.(*sql.Subquery)
	if !isSubquery || use.Kind == sql.ScalarSubquery || (use.Kind == sql.InSubquery && kind == plan.AntiJoin) {
		return false
	}
	b.compute(use.Operands...)
	operands := b.bindAll(use.Operands)
	q := b.openSubquery(use.Pos, use.Query)
	if q.isPlainFilter(use) {
		q.joinDirectly(use, kind, operands)
		return true
	}
	rows := q.rows()
	if use.Kind == sql.InSubquery {
		rows.keys = append(rows.keys, b.inKeys(use, operands, rows)...)
	}
	if rows.keys == nil {
		// All that counts is whether there is a row.
		summary := b.existence(use.Pos, rows).node
		rows.node = plan.Simplify(&plan.Filter{Input: summary, Condition: plan.ColumnsOf(summary.Fields())[0]})
	}
	b.node = plan.NewJoin(use.Pos, kind, b.node, rows.node, nil, rows.keys...)
	return true
}

func (b *block) bindAll(expressions []sql.Expr) (bound []*expr.Expr) {
	for _, e := range expressions {
		bound = append(bound, b.scope.Bind(e))
	}
	return bound
}

// isPlainFilter reports whether the subquery is correlated, and only filters and projects the rows of its FROM.
func (q *subquery) isPlainFilter(use *sql.Subquery) bool {
	isNested := func(conjunct sql.Expr) bool {
		return q.outerNames(conjunct) != nil && hasSubquery(conjunct)
	}
	hasSubqueryItems := use.Kind == sql.InSubquery && hasSubquery(expressionsOf(q.s.Items)...)
	return q.keys == nil && q.outerNames(q.s.Where) != nil && keepsRows(q.s, q.query.OrderBy) && !isLimited(q.query) &&
		!hasSubqueryItems && !slices.ContainsFunc(conjunctsOf(q.s.Where), isNested)
}

// joinDirectly joins the outer rows with the subquery's FROM, on the subquery's WHERE and the equalities of an IN.
func (q *subquery) joinDirectly(use *sql.Subquery, kind plan.JoinKind, operands []*expr.Expr) {
	defer q.outer.enter()()
	conjuncts := conjunctsOf(q.s.Where)
	// The inner rows alone take the conditions before the first correlated one, and any with subqueries.
	first := slices.IndexFunc(conjuncts, func(conjunct sql.Expr) bool { return q.outerNames(conjunct) != nil })
	var local, paired []sql.Expr
	for i, conjunct := range conjuncts {
		if i < first || hasSubquery(conjunct) {
			local = append(local, conjunct)
		} else {
			paired = append(paired, conjunct)
		}
	}
	q.inner.filter(local)

	items := expressionsOf(q.inner.withoutStars(q.s.Items))
	scope := q.pairScope(slices.Concat(paired, items)...)
	var on []*expr.Expr
	for _, conjunct := range paired {
		on = append(on, scope.Condition(conjunct))
	}
	if use.Kind == sql.InSubquery {
		checkWidth(use, len(operands), len(items))
	}
	for i, item := range items {
		if use.Kind == sql.InSubquery {
			on = append(on, scope.Call(use.Pos, "=", operands[i], scope.Bind(item)))
		} else if !hasSubquery(item) {
			scope.Bind(item) // EXISTS does not need the value, but a mistake in it is reported.
		}
	}
	condition := expr.And(on...)
	requireSteady(use.Pos, condition)
	q.outer.node = plan.NewJoin(use.Pos, kind, q.outer.node, q.inner.node, condition)
}

func checkWidth(use *sql.Subquery, wanted, given int) {
	if given != wanted {
		use.Query.Fail("change its select list", "the subquery gives %d columns, and must give %d", given, wanted)
	}
}

// inKeys returns the equalities between the operands of an IN and the columns of its subquery.
func (b *block) inKeys(use *sql.Subquery, operands []*expr.Expr, rows subqueryRows) (keys []expr.JoinKey) {
	checkWidth(use, len(operands), rows.width)
	for i, column := range plan.ColumnsOf(rows.node.Fields())[:rows.width] {
		key, _ := b.scope.Call(use.Pos, "=", operands[i], column).AsJoinKey()
		keys = append(keys, key)
	}
	return keys
}

// compute adds the columns for each subquery in some expressions, except for those inside an aggregate call.
func (b *block) compute(expressions ...sql.Expr) {
	isSubqueryOrAggregate := func(e sql.Expr) bool {
		call, isCall := e.(*sql.Call)
		_, isSubquery := e.(*sql.Subquery)
		return isSubquery || (isCall && isAggregateCall(call))
	}
	for _, found := range sql.Find(isSubqueryOrAggregate, expressions...) {
		use, isSubquery := found.(*sql.Subquery)
		if !isSubquery || b.scope.Resolve(use) != nil {
			continue
		}
		b.compute(use.Operands...)
		operands := b.bindAll(use.Operands)
		q := b.openSubquery(use.Pos, use.Query)
		var result *expr.Expr
		switch use.Kind {
		case sql.ScalarSubquery:
			result = q.scalar(use)
		case sql.ExistsSubquery:
			result = b.hasMatch(use.Pos, q.rows())
		default:
			result = b.isIn(use, operands, q.rows())
		}
		// The joins compute their keys for every outer row, even if a CASE keeps the subquery from being evaluated. So
		// a key that fails is NULL there, and fails only where the subquery's value is used.
		b.computed[use] = result.FailingWith(leftSides(q.keys)...)
	}
}

// tryToCompute is compute for one subquery. If that has a mistake, it changes nothing, and reports false.
func (b *block) tryToCompute(use *sql.Subquery) bool {
	before := b.node
	isComputed := attempt(func() { b.compute(use) })
	if !isComputed {
		b.node = before
	}
	return isComputed
}

// attach adds the columns of a subquery's select list to the block's rows, and returns them. The subquery must have at
// most one row for each key.
func (b *block) attach(at sql.Pos, rows subqueryRows) []*expr.Expr {
	kind := plan.LeftJoin
	if hasExactlyOneRow(rows.node) && rows.keys == nil {
		// An equality with the subquery's value can then become a key of the join.
		kind = plan.InnerJoin
	}
	width := len(b.node.Fields())
	b.node = plan.NewJoin(at, kind, b.node, rows.node, nil, neverFailing(rows.keys)...)
	return plan.ColumnsOf(b.node.Fields())[width : width+rows.width]
}

func hasExactlyOneRow(node plan.Node) bool {
	branches := plan.Branches(node)
	if len(branches) != 1 || branches[0].Filter != nil {
		return false
	}
	aggregate, isAggregate := branches[0].Input.(*plan.Aggregate)
	return branches[0].Input == nil || (isAggregate && len(aggregate.Keys) == 0)
}

// neverFailing returns keys whose left sides are NULL where they would fail.
func neverFailing(keys []expr.JoinKey) []expr.JoinKey {
	keys = slices.Clone(keys)
	for i := range keys {
		keys[i].Left = expr.NullOnFailure(keys[i].Left)
	}
	return keys
}

// summarize groups a subquery's rows by its keys. Items returns the select list, given the block that holds the rows.
func (b *block) summarize(at sql.Pos, rows subqueryRows, items func(*block) []sql.Item) subqueryRows {
	q := &subquery{at: at, query: &sql.Query{Pos: at, Limit: -1}, s: &sql.Select{Pos: at}}
	q.inner = b.newBlock(b.tables, relationOf(rows.node))
	for _, key := range rows.keys {
		q.addKey(key)
	}
	q.inner.correlation = nil // A key without rows needs no group.
	q.s.Items = items(q.inner)
	return q.finish()
}

func aggregateCall(at sql.Pos, name string, argument sql.Expr) sql.Expr {
	return &sql.Call{Pos: at, Name: name, Args: []sql.Expr{argument}}
}

func countRows(at sql.Pos) sql.Expr { return aggregateCall(at, "COUNT", &sql.Star{Pos: at}) }

// hasRows returns COUNT(*) > 0. Unlike the count, it seldom changes, so the join above it has little to do.
func hasRows(at sql.Pos, name string) sql.Item {
	zero := &sql.Literal{Pos: at, Kind: sql.NumberLiteral, Text: "0"}
	return hasMoreRows(at, zero, name)
}

// hasMoreRows returns COUNT(*) > count AS name.
func hasMoreRows(at sql.Pos, count sql.Expr, name string) sql.Item {
	return sql.Item{Expr: &sql.Call{Pos: at, Name: ">", Args: []sql.Expr{countRows(at), count}}, Alias: name}
}

// hasMatch returns the condition that a subquery has a row for the block's row. It is never NULL.
func (b *block) hasMatch(at sql.Pos, rows subqueryRows) *expr.Expr {
	return b.scope.Call(at, "IS TRUE", b.attach(at, b.existence(at, rows))[0])
}

// existence returns one column, which is TRUE for each key for which a subquery has a row.
func (b *block) existence(at sql.Pos, rows subqueryRows) subqueryRows {
	return b.summarize(at, rows, func(*block) []sql.Item { return []sql.Item{hasRows(at, "has_match")} })
}

// scalar returns the value of a scalar subquery for the outer row.
func (q *subquery) scalar(use *sql.Subquery) *expr.Expr {
	outer := q.outer
	defer outer.enter()()
	q.correlate()
	if q.isCorrelatedAggregate() {
		return q.aggregateValue()
	}
	rows := q.finish()
	checkWidth(use, 1, rows.width)
	if plan.IsUniqueBy(rows.node, plan.Indexes(1 + len(rows.keys))[1:]) {
		return outer.attach(q.at, rows)[0]
	}
	summary := outer.summarize(q.at, rows, func(inner *block) []sql.Item {
		value := inner.syntaxFor(q.at, "value", plan.ColumnsOf(rows.node.Fields())[0])
		return []sql.Item{
			{Expr: countRows(q.at), Alias: "row_count"},
			{Expr: aggregateCall(q.at, "MIN", value), Alias: "value"},
		}
	})
	columns := outer.attach(q.at, summary)
	return expr.SingleValue(q.at, columns[0], columns[1])
}

// isCorrelatedAggregate reports whether the subquery has keys, and is just SELECT f(aggregates) FROM … WHERE ….
func (q *subquery) isCorrelatedAggregate() bool {
	s := q.s
	item := s.Items[0].Expr
	hasOtherClauses := s.GroupBy != nil || s.Having != nil || s.Qualify != nil || q.query.OrderBy != nil
	needsJoins := hasSubquery(item) || sql.Find[*sql.Over](nil, item) != nil
	return q.keys != nil && len(s.Items) == 1 && isGrouped(s, s.Items) &&
		!hasOtherClauses && !isLimited(q.query) && !needsJoins
}

// aggregateValue is scalar for a correlated aggregate. It joins the groups straight to the outer rows, and so needs no
// domain for the empty groups.
func (q *subquery) aggregateValue() *expr.Expr {
	groups, scope := q.inner.groups(q.s, q.s.Items)
	join, columns := q.joinGroups(q.outer.node, neverFailing(q.keys), groups, scope)
	q.outer.node = join
	return scope.Bind(q.s.Items[0].Expr).Substitute(columns)
}
