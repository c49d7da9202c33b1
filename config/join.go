package config

import (
	"cmp"
	"slices"
	"strings"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

// This file binds joins. A pair is a row of the left side followed by a row of the right side. The keys of a join are
// found later, by the rules of package plan, since they may come from a WHERE.

// join binds a join. Where is the condition that will be applied to its rows, or nil. It only guides the order in which
// tables that are listed with commas are joined.
func (p *planner) join(tables tableScope, j *sql.Join, where sql.Expr) relation {
	if isProduct(j) {
		return p.product(tables, j, where)
	}
	left := p.fromWhere(tables, j.Left, where)
	if j.Right.Unnest != nil || j.Right.Lateral {
		return p.lateralJoin(tables, j, left)
	}
	right, isLookup := p.lookupSide(tables, left, j.Right)
	if !isLookup {
		return p.joinOn(tables, j, left, p.from(tables, j.Right))
	}
	if sql.Find[*sql.Subquery](nil, j.On) != nil {
		j.Fail("move the subquery to WHERE", "the ON of a lookup join cannot have a subquery")
	}
	joined := p.joinOn(tables, j, left, right)
	branch := plan.Branches(joined.node)[0]
	branch.Input = p.lookupJoin(j.Pos, branch.Input.(*plan.Join))
	joined.node = branch.Tree(joined.node.Fields())
	return joined
}

func kindOf(j *sql.Join) plan.JoinKind { return plan.JoinKind(strings.ToLower(j.Kind)) }

// qualified returns a relation's node with the table in the name of each column, as EXPLAIN shows them in a join.
func (r relation) qualified() plan.Node {
	project := plan.Copying(r.node)
	for i, v := range r.visibilities() {
		project.Columns[i].Name = strings.TrimPrefix(v.table+"."+r.fields[i].Name, ".")
	}
	return plan.Simplify(project)
}

// pairOf returns the names and types of the pairs of two relations. It has no node.
func pairOf(at sql.Pos, left, right relation) relation {
	for _, v := range right.visibility {
		isSameTable := func(other visibility) bool { return other.table == v.table }
		if v.table != "" && slices.ContainsFunc(left.visibility, isSameTable) {
			at.Fail("give each a name of its own with AS", "two tables of the join are called %s", v.table)
		}
	}
	return relation{
		fields:     slices.Concat(left.fields, right.fields),
		visibility: slices.Concat(left.visibilities(), right.visibilities()),
	}
}

// over returns the relation with the same names for the first columns of another node, whose other columns are dropped.
func (r relation) over(node plan.Node) relation {
	fields := node.Fields()[:len(r.fields)]
	if len(fields) < len(node.Fields()) {
		node = &plan.Project{Input: node, Columns: fields, Expressions: plan.ColumnsOf(fields)}
	}
	r.node = plan.Simplify(node)
	r.fields = slices.Clone(r.fields)
	for i := range fields {
		r.fields[i].Type = fields[i].Type
	}
	return r
}

// joinOn joins two relations by the ON, USING or NATURAL of a join. Two rows match only if they also agree in some keys.
func (p *planner) joinOn(tables tableScope, j *sql.Join, left, right relation, keys ...expr.JoinKey) relation {
	if j.Natural || j.Using != nil {
		return p.joinUsing(j, left, right, keys)
	}
	pair := pairOf(j.Right.Pos, left, right)
	if sql.Find[*sql.Subquery](nil, j.On) != nil {
		return p.joinOnSubquery(tables, j, left, right, keys)
	}
	on := bindJoinCondition(j, p.scope(pair, plan.ColumnsOf(pair.fields)))
	return pair.over(plan.NewJoin(j.Pos, kindOf(j), left.qualified(), right.qualified(), on, keys...))
}

// bindJoinCondition binds the ON of a join, and returns nil if there is none.
func bindJoinCondition(j *sql.Join, scope *expr.Scope) *expr.Expr {
	if j.On == nil {
		return nil
	}
	on := scope.Condition(j.On)
	if kindOf(j) != plan.InnerJoin {
		requireSteady(j.On.Position(), on)
	}
	return on
}

// requireSteady fails if a join's condition can give another answer when it is evaluated again. It may be nil.
func requireSteady(at sql.Pos, condition *expr.Expr) {
	if condition != nil && condition.Volatile {
		at.Fail("compute the value in a subquery on one side, or move the condition to the outer WHERE",
			"this condition of a join cannot depend on the clock or on chance")
	}
}

// joinOnSubquery is joinOn for an ON that has subqueries.
func (p *planner) joinOnSubquery(tables tableScope, j *sql.Join, left, right relation, keys []expr.JoinKey) relation {
	pair := pairOf(j.Right.Pos, left, right)
	if kindOf(j) == plan.InnerJoin {
		product := plan.NewJoin(j.Pos, plan.InnerJoin, left.qualified(), right.qualified(), nil, keys...)
		pairs := p.newBlock(tables, pair.over(product))
		pairs.where(j.On)
		return pair.over(pairs.node)
	}
	// Each subquery is computed on the side that it refers to, before the join.
	scope := p.scope(pair, plan.ColumnsOf(pair.fields))
	left.node = left.qualified()
	right.node = right.qualified()
	leftRows := p.newBlock(tables, left)
	rightRows := p.newBlock(tables, right)
	for _, subquery := range sql.Find[*sql.Subquery](nil, j.On) {
		if !rightRows.tryToCompute(subquery) && !leftRows.tryToCompute(subquery) {
			p.newBlock(tables, pair.over(plan.NewJoin(j.Pos, plan.InnerJoin, left.node, right.node, nil))).compute(subquery)
			subquery.Fail("move it to WHERE, or into a subquery in FROM",
				"a subquery in the ON of an outer join can refer to only one of the sides")
		}
	}
	leftWidth := len(leftRows.node.Fields())
	for i := range right.fields {
		column := &scope.Columns[len(left.fields)+i]
		column.Expr = expr.Column(leftWidth+i, column.Type)
	}
	scope.Resolve = func(e sql.Expr) *expr.Expr {
		if computed := rightRows.computed[e]; computed != nil {
			return computed.Shifted(leftWidth)
		}
		return leftRows.computed[e]
	}
	join := plan.NewJoin(j.Pos, kindOf(j), leftRows.node, rightRows.node, bindJoinCondition(j, scope), keys...)
	columns := plan.Indexes(leftWidth + len(right.fields))
	return pair.over(picking(join, slices.Delete(columns, len(left.fields), leftWidth)))
}

// picking returns the projection of a node to some of its columns.
func picking(node plan.Node, columns []int) *plan.Project {
	project := &plan.Project{Input: node}
	fields := node.Fields()
	for _, column := range columns {
		project.Add(fields[column].Name, expr.Column(column, fields[column].Type))
	}
	return project
}

// joinUsing binds JOIN … USING and NATURAL JOIN. Each two columns that it compares are merged into one, which comes
// first.
func (p *planner) joinUsing(j *sql.Join, left, right relation, keys []expr.JoinKey) relation {
	names := j.Using
	if j.Natural {
		for _, field := range left.shown() {
			if right.shown().Index(field.Name) >= 0 {
				names = append(names, sql.Ident{Pos: j.Pos, Name: field.Name})
			}
		}
	}
	pair := pairOf(j.Right.Pos, left, right)
	session := p.obeyed.Session
	// compared has a column of the pair's left side and one of its right side for each name.
	var compared [][2]int
	var on *expr.Expr
	for _, name := range names {
		both := [2]int{p.columnNamed(left, name), len(left.fields) + p.columnNamed(right, name)}
		if slices.Contains(compared, both) {
			name.Fail("list it once", "the column %s is named twice", name.Name)
		}
		compared = append(compared, both)
		columns := plan.ColumnsOf(pair.fields)
		on = expr.And(on, session.Call(name.Pos, "=", columns[both[0]], columns[both[1]]))
	}
	pair = pair.over(plan.NewJoin(j.Pos, kindOf(j), left.qualified(), right.qualified(), on, keys...))

	project := &plan.Project{Input: pair.node}
	columns := plan.ColumnsOf(pair.fields)
	for i, both := range compared {
		first, second := columns[both[0]], columns[both[1]]
		merged := session.Call(j.Pos, "COALESCE", first, second)
		switch kindOf(j) {
		case plan.InnerJoin, plan.LeftJoin:
			merged = session.Cast(j.Pos, first, merged.Type)
		case plan.RightJoin:
			merged = session.Cast(j.Pos, second, merged.Type)
		}
		project.Add(names[i].Name, merged)
		pair.visibility[both[0]].needsTable = true
		pair.visibility[both[1]].needsTable = true
	}
	merged := relation{fields: slices.Clone(project.Columns)}
	for i, field := range pair.node.Fields() {
		project.Add(field.Name, columns[i])
	}
	return pairOf(j.Pos, merged, pair).over(project)
}

// columnNamed returns the index of the column that a name without a table means.
func (p *planner) columnNamed(r relation, name sql.Ident) int {
	scope := p.scope(r, plan.ColumnsOf(r.fields))
	return scope.Bind(&sql.Name{Pos: name.Pos, Parts: []string{name.Name}}).Reads[0]
}

// lateralJoin binds a join whose right side is UNNEST or a LATERAL subquery. Both may refer to the left side.
func (p *planner) lateralJoin(tables tableScope, j *sql.Join, left relation) relation {
	from := j.Right
	if kindOf(j).PadsLeft() {
		j.Fail("write CROSS JOIN or LEFT JOIN", "a %s JOIN cannot have UNNEST or LATERAL on its right", j.Kind)
	}
	left.node = left.qualified()
	rows := p.newBlock(tables, left)
	query := from.Query
	switch {
	case from.Unnest != nil && !j.Natural && j.Using == nil && (kindOf(j) == plan.InnerJoin || isAlwaysTrue(j.On)):
		rows.compute(from.Unnest.Collection)
		collection := rows.scope.Bind(from.Unnest.Collection)
		node, members := unnest(from, rows.node, collection, kindOf(j) == plan.LeftJoin)
		width := len(node.Fields())
		columns := slices.Delete(plan.Indexes(width), len(left.fields), width-len(members.fields))
		pair := pairOf(from.Pos, left, members)
		pairs := p.newBlock(tables, pair.over(picking(node, columns)))
		pairs.where(j.On)
		return pair.over(pairs.node)
	case from.Unnest != nil:
		query = &sql.Query{Pos: from.Pos, Selects: []*sql.Select{sql.SelectAll(from)}, Limit: -1}
	case query == nil:
		return p.joinOn(tables, j, left, p.from(tables, from))
	}
	result := rows.openSubquery(j.Pos, query).rows()
	right := relation{node: result.node, fields: result.node.Fields(), visibility: make([]visibility, result.width)}
	for range result.keys {
		right.visibility = append(right.visibility, visibility{hidden: true, needsTable: true})
	}
	return p.joinOn(tables, j, left, right.named(from), result.keys...)
}

func isAlwaysTrue(on sql.Expr) bool {
	literal, isLiteral := on.(*sql.Literal)
	return isLiteral && literal.Kind == sql.BooleanLiteral && literal.Text == "TRUE"
}

// unnest binds a FROM that is UNNEST, given its argument over an input's row. It returns each input row once for each
// member, with the members' columns last, and the names of those columns.
func unnest(from *sql.From, input plan.Node, collection *expr.Expr, isOuter bool) (plan.Node, relation) {
	node := &plan.Unnest{GivesOrdinal: from.Unnest.WithOrdinality, IsOuter: isOuter}
	t := collection.Type
	switch {
	case t.Kind == schema.Map:
		node.Members = schema.Fields{{Name: "KEY", Type: *t.Member(0)}, {Name: "VALUE", Type: *t.Member(1)}}
	case t.Kind != schema.Array:
		from.Unnest.Collection.Position().Fail("SPLIT makes an array of a text",
			"UNNEST takes an ARRAY or a MAP, and this is %s", t.Nullable())
	case t.Member(0).Kind == schema.Row:
		node.Members = slices.Clone(t.Member(0).Fields)
	default:
		node.Members = schema.Fields{{Name: cmp.Or(from.Alias, "EXPR$0"), Type: *t.Member(0)}}
	}
	for i := range node.Members {
		node.Members[i].Type = node.Members[i].Type.Nullable()
	}
	project := plan.Copying(input)
	node.Column = columnFor(project, collection)
	node.Input = project
	members := relation{fields: node.Fields()[len(project.Columns):]}.named(from)
	for i := range node.Members {
		node.Members[i].Name = strings.TrimPrefix(from.Alias+"."+members.fields[i].Name, ".")
	}
	return plan.Simplify(node), members
}

// columnFor returns the column of a projection that computes an expression. It adds one if there is none.
func columnFor(project *plan.Project, e *expr.Expr) int {
	column := slices.IndexFunc(project.Expressions, func(other *expr.Expr) bool { return other.Hash() == e.Hash() })
	if column >= 0 {
		return column
	}
	return project.Add(e.SQL(project.Input.Fields().Names()), e)
}
