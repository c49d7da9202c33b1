package config

import (
	"slices"
	"strings"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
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
	if hasSubquery(j.On) {
		j.Fail("move the subquery to WHERE", "the ON of a lookup join cannot have a subquery")
	}
	joined := p.joinOn(tables, j, left, right)
	branch := plan.Branches(joined.node)[0]
	branch.Input = p.lookupJoin(j.Pos, branch.Input.(*plan.Join))
	joined.node = branch.Tree(joined.node.Fields())
	return joined
}

func kindOf(j *sql.Join) plan.JoinKind { return plan.JoinKind(strings.ToLower(j.Kind)) }

// newJoin is plan.NewJoin for a join of the script.
func (s tableScope) newJoin(j *sql.Join, left, right plan.Node, on *expr.Expr, keys []expr.JoinKey) plan.Node {
	return s.ttls.applyToJoin(plan.NewJoin(j.Pos, kindOf(j), left, right, on, keys...), j.Left, j.Right)
}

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

// joinOn joins two relations by the ON, USING or NATURAL of a join. Matching rows must also agree in some keys.
func (p *planner) joinOn(tables tableScope, j *sql.Join, left, right relation, keys ...expr.JoinKey) relation {
	if j.Natural || j.Using != nil {
		return p.joinUsing(tables, j, left, right, keys)
	}
	pair := pairOf(j.Right.Pos, left, right)
	if hasSubquery(j.On) {
		return p.joinOnSubquery(tables, j, left, right, keys)
	}
	on := bindJoinCondition(j, p.scope(pair, plan.ColumnsOf(pair.fields)))
	return pair.over(tables.newJoin(j, left.qualified(), right.qualified(), on, keys))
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

// requireSteady fails if an expression that a join evaluates can give another answer when it is evaluated again. An
// expression may be nil.
func requireSteady(at sql.Pos, expressions ...*expr.Expr) {
	if slices.ContainsFunc(expressions, func(e *expr.Expr) bool { return e != nil && e.Volatile }) {
		at.Fail("move that condition to the WHERE of the outer query",
			"which rows match cannot depend on the clock or on chance here")
	}
}

// joinOnSubquery is joinOn for an ON that has subqueries.
func (p *planner) joinOnSubquery(tables tableScope, j *sql.Join, left, right relation, keys []expr.JoinKey) relation {
	pair := pairOf(j.Right.Pos, left, right)
	if kindOf(j) == plan.InnerJoin {
		product := tables.newJoin(j, left.qualified(), right.qualified(), nil, keys)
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
			// This reports any mistake of the subquery's own.
			p.newBlock(tables, pair.over(tables.newJoin(j, left.node, right.node, nil, nil))).compute(subquery)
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
	join := tables.newJoin(j, leftRows.node, rightRows.node, bindJoinCondition(j, scope), keys)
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
func (p *planner) joinUsing(tables tableScope, j *sql.Join, left, right relation, keys []expr.JoinKey) relation {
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
	pair = pair.over(tables.newJoin(j, left.qualified(), right.qualified(), on, keys))

	project := &plan.Project{Input: pair.node}
	columns := plan.ColumnsOf(pair.fields)
	for i, both := range compared {
		first := columns[both[0]]
		second := columns[both[1]]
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
