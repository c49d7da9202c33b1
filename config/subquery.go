package config

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
)

// This file turns a correlated subquery, one that refers to columns of the query around it, into a query that is
// computed once for all outer rows. Each row of that query has keys, by which a join finds its outer rows.
//
// If the subquery refers to the outer query only in equalities of its WHERE, those are the keys. Otherwise its FROM is
// joined with the domain: the distinct values of the outer columns that it refers to. Those columns are then the keys.

// subquery is a query in an expression or after LATERAL, of which only the FROM has been bound.
type subquery struct {
	at    sql.Pos
	query *sql.Query
	s     *sql.Select
	outer *block
	inner *block
	// keys has an entry for each of inner.partition. Its Left reads the outer row, and its Right is unset.
	keys []expr.JoinKey
}

// subqueryRows is a subquery that has been bound. Its columns are those of the select list, and then one for each key.
type subqueryRows struct {
	node plan.Node
	// width is the number of columns in the select list.
	width int
	// keys link an outer row, on their left, with a row of node.
	keys []expr.JoinKey
}

// enter makes the block the outer query of what is bound next. The caller defers the returned function.
func (b *block) enter() (leave func()) {
	previous := b.outer
	b.outer = b.names
	return func() { b.outer = previous }
}

// openSubquery binds the FROM of a query inside the block.
func (b *block) openSubquery(at sql.Pos, query *sql.Query) *subquery {
	defer b.enter()()
	b.countSelect(at)
	q := &subquery{at: at, query: query, s: onlySelect(query), outer: b}
	tables := b.tables.with(query)
	tables.ttls = ttlsOf(q.s)
	from := q.s.From
	if from == nil || from.Unnest == nil || sql.Find[*sql.Name](nil, from.Unnest.Collection) == nil {
		input := b.fromWhere(tables, from, q.s.Where)
		input.node = input.qualified()
		q.inner = b.newBlock(tables, input)
		return q
	}
	// The members depend only on the collection, which therefore is a key.
	collection := b.scope.Bind(from.Unnest.Collection)
	domain := q.domain([]*expr.Expr{collection})
	key := expr.Column(0, collection.Type)
	node, members := unnest(from, domain, key, false)
	hidden := relation{fields: domain.Fields(), visibility: []visibility{{hidden: true, needsTable: true}}}
	q.inner = b.newBlock(tables, pairOf(at, hidden, members).over(node))
	q.addKey(expr.JoinKey{Left: collection, Right: key, MatchesNull: true})
	return q
}

// addKey adds a key whose Left reads the outer row, and whose Right reads the inner row.
func (q *subquery) addKey(key expr.JoinKey) {
	inner := q.inner
	name := key.Right.SQL(inner.node.Fields().Names())
	inner.partition = append(inner.partition, inner.syntaxFor(q.at, name, key.Right))
	inner.correlation = q
	q.keys = append(q.keys, expr.JoinKey{Left: key.Left, MatchesNull: key.MatchesNull})
}

func leftSides(keys []expr.JoinKey) (sides []*expr.Expr) {
	for _, key := range keys {
		sides = append(sides, key.Left)
	}
	return sides
}

// domain returns the distinct values of some expressions over the outer rows.
func (q *subquery) domain(values []*expr.Expr) plan.Node {
	input := q.outer.base
	for _, e := range values {
		if len(e.Reads) > 0 && slices.Max(e.Reads) >= len(input.Fields()) {
			input = q.outer.node
		}
	}
	project := &plan.Project{Input: input}
	for _, e := range values {
		project.Add(e.SQL(input.Fields().Names()), expr.NullOnFailure(e))
	}
	node := plan.Simplify(project)
	for _, branch := range plan.Branches(node) {
		// The domain computes each value a second time.
		requireSteady(q.at, branch.Columns...)
	}
	return distinct(node)
}

// outerNames returns the names in some expressions that mean a column of the outer query.
func (q *subquery) outerNames(expressions ...sql.Expr) []*sql.Name {
	isOuter := func(name *sql.Name) bool { return !q.inner.names.Has(name) && q.outer.names.Has(name) }
	return sql.Find(isOuter, expressions...)
}

// outerNamesAfterWhere returns the outer names in the clauses that are applied after WHERE.
func (q *subquery) outerNamesAfterWhere() []*sql.Name {
	s := q.s
	// In these clauses, a name may also mean an item of the select list.
	late := slices.Concat([]sql.Expr{s.Qualify}, s.GroupBy, keysOf(q.query.OrderBy))
	aliases := aliasesIn(q.inner.names, late, s.Items)
	names := q.outerNames(slices.Concat(expressionsOf(s.Items), []sql.Expr{s.Having}, late)...)
	return slices.DeleteFunc(names, func(name *sql.Name) bool { return aliases[name] != nil })
}

// pairScope returns a scope that binds the subquery's expressions over an outer row followed by an inner row. It knows
// the outer names in the given expressions.
func (q *subquery) pairScope(expressions ...sql.Expr) *expr.Scope {
	outerWidth := len(q.outer.node.Fields())
	outerValues := map[sql.Expr]*expr.Expr{}
	for _, name := range q.outerNames(expressions...) {
		outerValues[name] = q.outer.scope.Bind(name)
	}
	resolve := func(e sql.Expr) *expr.Expr {
		if _, isName := e.(*sql.Name); outerValues[e] == nil && (isName || q.inner.computed[e] != nil) {
			return q.inner.scope.Bind(e).Shifted(outerWidth)
		}
		return outerValues[e]
	}
	return &expr.Scope{Session: q.outer.scope.Session, Resolve: resolve}
}

// correlate applies the subquery's WHERE, and chooses its keys.
func (q *subquery) correlate() {
	var local []sql.Expr
	var keys []expr.JoinKey
	needsDomain := len(q.outerNamesAfterWhere()) > 0
	for _, conjunct := range conjunctsOf(q.s.Where) {
		if q.outerNames(conjunct) == nil {
			local = append(local, conjunct)
			continue
		}
		key, isKey := q.asKey(conjunct)
		keys = append(keys, key)
		needsDomain = needsDomain || !isKey
	}
	if needsDomain {
		q.joinDomain()
		q.inner.where(q.s.Where)
		return
	}
	q.inner.filter(local)
	for _, key := range keys {
		q.addKey(key)
	}
}

// asKey recognises an equality between the outer row and the inner row.
func (q *subquery) asKey(conjunct sql.Expr) (expr.JoinKey, bool) {
	if hasSubquery(conjunct) {
		return expr.JoinKey{}, false
	}
	condition := q.pairScope(conjunct).Condition(conjunct)
	key, isEquality := condition.AsJoinKey()
	if !isEquality || condition.Volatile {
		return expr.JoinKey{}, false
	}
	outerWidth := len(q.outer.node.Fields())
	isInner := func(e *expr.Expr) bool { return len(e.Reads) > 0 && slices.Min(e.Reads) >= outerWidth }
	if isInner(key.Left) {
		key = key.Swapped()
	}
	if !isInner(key.Right) || !key.Left.ReadsOnly(plan.Indexes(outerWidth)) {
		return expr.JoinKey{}, false
	}
	key.Right = key.Right.Shifted(-outerWidth)
	return key, true
}

// joinDomain pairs the inner rows with the domain, whose columns then stand for the outer names.
func (q *subquery) joinDomain() {
	inner := q.inner
	var values []*expr.Expr
	for _, name := range append(q.outerNames(q.s.Where), q.outerNamesAfterWhere()...) {
		e := q.outer.scope.Bind(name)
		column := slices.IndexFunc(values, func(other *expr.Expr) bool { return other.Hash() == e.Hash() })
		if column < 0 {
			column = len(values)
			values = append(values, e)
		}
		inner.computed[name] = expr.Column(len(inner.node.Fields())+column, e.Type)
	}
	// A key that the subquery has already must be that of the same outer row.
	var shared []expr.JoinKey
	innerWidth := len(inner.node.Fields())
	named := len(values)
	for i, key := range q.keys {
		column := expr.Column(len(values), key.Left.Type)
		own := inner.computed[inner.partition[i]]
		shared = append(shared, expr.JoinKey{Left: own, Right: column, MatchesNull: true})
		values = append(values, key.Left)
	}
	inner.node = plan.NewJoin(q.at, plan.InnerJoin, inner.node, q.domain(values), nil, shared...)
	for i, e := range values[:named] {
		q.addKey(expr.JoinKey{Left: e, Right: expr.Column(innerWidth+i, e.Type), MatchesNull: true})
	}
}

// rows binds the rest of the subquery.
func (q *subquery) rows() subqueryRows {
	defer q.outer.enter()()
	q.correlate()
	return q.finish()
}

// finish binds the clauses after WHERE.
func (q *subquery) finish() subqueryRows {
	selected := q.inner.finish(q.s, q.query.OrderBy)
	result := q.inner.firstRows(q.query, selected, len(q.keys))
	named := plan.Copying(result.node)
	named.Columns = result.fields
	rows := subqueryRows{node: plan.Simplify(named), width: selected.width}
	for i, key := range q.keys {
		key.Right = named.Expressions[rows.width+i]
		rows.keys = append(rows.keys, key)
	}
	return rows
}

// withEmptyGroups takes the groups of a subquery that has aggregates and no GROUP BY, and the scope of their row. Such
// a subquery has a group for each outer row, so this adds those for which there is no inner row.
func (q *subquery) withEmptyGroups(groups plan.Node, scope *expr.Scope) plan.Node {
	domain := q.domain(leftSides(q.keys))
	keys := slices.Clone(q.keys)
	for i, column := range plan.ColumnsOf(domain.Fields()) {
		keys[i].Left = column
		q.keys[i].MatchesNull = true
	}
	join, columns := q.joinGroups(domain, keys, groups, scope)
	return &plan.Project{Input: join, Columns: groups.Fields(), Expressions: columns}
}

// joinGroups joins some rows with the groups of a subquery that has aggregates and no GROUP BY. The left side of each
// key reads those rows. It returns an expression over the join's row for each column of the groups, which has the value
// of an empty group if there is no match.
func (q *subquery) joinGroups(
	rows plan.Node, keys []expr.JoinKey, groups plan.Node, scope *expr.Scope,
) (join plan.Node, columns []*expr.Expr) {
	width := len(rows.Fields())
	for i, field := range groups.Fields() {
		columns = append(columns, expr.Column(width+i, field.Type.Nullable()))
	}
	aggregate := groups.(*plan.Aggregate)
	for i, call := range aggregate.Calls {
		if empty := call.OverNoRows(); empty.Valid {
			column := len(aggregate.Keys) + i
			columns[column] = scope.Call(q.at, "COALESCE", columns[column], expr.Constant(empty, call.Type))
		}
	}
	keys = slices.Clone(keys)
	for i := range keys {
		keys[i].Right = scope.Bind(q.inner.partition[i])
		columns[keys[i].Right.Reads[0]] = keys[i].Left
	}
	return plan.NewJoin(q.at, plan.LeftJoin, rows, plan.Simplify(groups), nil, keys...), columns
}
