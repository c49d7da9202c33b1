package config

import (
	"maps"
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

const (
	// relationsMax stops views that multiply: if each view reads the one before it twice, 30 views make a billion
	// SELECTs.
	relationsMax = 1_000_000
	// viewDepthMax stops a view that refers to itself.
	viewDepthMax = 500
)

// relation is a bound query or table, as the FROM of another query sees it.
type relation struct {
	// node has passed through plan.Simplify, so its views and subqueries are inlined.
	node plan.Node
	// fields are the node's columns, under the names that the other query must use.
	fields schema.Fields
	// visibility says how the other query can refer to each column. If it is nil, all have the zero visibility.
	visibility []visibility
}

// visibility holds the fields of expr.Named that say how a column can be referred to.
type visibility struct {
	table              string
	hidden, needsTable bool
}

func relationOf(node plan.Node) relation {
	node = plan.Simplify(node)
	return relation{node: node, fields: node.Fields()}
}

// visibilities returns a new slice with the visibility of each column.
func (r relation) visibilities() []visibility {
	all := make([]visibility, len(r.fields))
	copy(all, r.visibility)
	return all
}

// shownColumns returns the indexes of the columns that * stands for.
func (r relation) shownColumns() (columns []int) {
	for i, v := range r.visibilities() {
		if !v.hidden && !v.needsTable {
			columns = append(columns, i)
		}
	}
	return columns
}

// shown returns the fields that * stands for.
func (r relation) shown() (fields schema.Fields) {
	for _, column := range r.shownColumns() {
		fields = append(fields, r.fields[column])
	}
	return fields
}

// renamed applies the column list of a view or an alias, as in FROM t AS u (a, b). An empty list changes nothing.
func (r relation) renamed(names []sql.Ident) relation {
	shown := r.shownColumns()
	if len(names) > 0 && len(names) != len(shown) {
		names[0].Fail("name each column once", "there are %d names for %d columns", len(names), len(shown))
	}
	r.fields = slices.Clone(r.fields)
	for i, name := range names {
		r.fields[shown[i]].Name = name.Name
	}
	return r
}

// tableName returns the name that may qualify the columns of a FROM, or "".
func tableName(from *sql.From) string {
	switch {
	case from.Alias != "":
		return from.Alias
	case from.Name.Parts != nil:
		return from.Name.Last()
	}
	return ""
}

// named gives the columns the table name and the column names of a FROM.
func (r relation) named(from *sql.From) relation {
	r = r.renamed(from.Columns)
	r.visibility = r.visibilities()
	for i, v := range r.visibility {
		r.visibility[i].table = tableName(from)
		if v.needsTable {
			r.visibility[i].table = "" // No name means such a column any more.
		}
	}
	return r
}

// scope returns the names that expressions over a relation can use. The name of the i-th field stands for the
// expression columns[i].
func (p *planner) scope(r relation, columns []*expr.Expr) *expr.Scope {
	scope := &expr.Scope{Session: p.obeyed.Session, Outer: p.outer}
	for i, v := range r.visibilities() {
		scope.Columns = append(scope.Columns, expr.Named{
			Name: r.fields[i].Name, Expr: columns[i], Table: v.table, Hidden: v.hidden, NeedsTable: v.needsTable,
		})
	}
	return scope
}

// scopeOver returns the scope of expressions that read the relation's own row.
func (p *planner) scopeOver(r relation) *expr.Scope {
	columns := plan.ColumnsOf(r.fields)
	if branches := plan.Branches(r.node); len(branches) == 1 {
		columns = referencesTo(branches[0])
	}
	return p.scope(r, columns)
}

// referencesTo returns the expressions by which an outer query reads the columns of a branch.
func referencesTo(branch plan.Branch) []*expr.Expr {
	references := make([]*expr.Expr, len(branch.Columns))
	for column, e := range branch.Columns {
		references[column] = expr.Reference(column, e)
	}
	return references
}

// tableScope is what the table names in a query can mean.
type tableScope struct {
	// home is the database in which a name without one is looked up.
	home namespace
	// ctes holds the visible WITH clauses (common table expressions) by name.
	ctes map[string]*object
	// ttls holds what the STATE_TTL hints of the current SELECT say about its tables.
	ttls hintedTTLs
}

// with returns the scope inside a query that may have WITH clauses. Each clause can see the clauses before it.
func (s tableScope) with(q *sql.Query) tableScope {
	for i := range q.With {
		cte := &object{Create: &q.With[i], home: s.home, ctes: s.ctes}
		s.ctes = map[string]*object{}
		maps.Copy(s.ctes, cte.ctes)
		s.ctes[cte.Name.Last()] = cte
	}
	return s
}

// widenTypes takes two lists of fields. It widens each field of the first list, so that its type also holds the values
// of the field at the same position in the second list.
func widenTypes(at sql.Pos, fields, others schema.Fields) {
	for i := range fields {
		fields[i].Type = expr.Common(at, fields[i].Type, others[i].Type)
	}
}

func sameTypes(a, b schema.Fields) bool {
	return slices.EqualFunc(a, b, func(x, y schema.Field) bool { return x.Type.Equal(y.Type) })
}

// union returns the rows of all parts, cast to the given fields.
func (p *planner) union(at sql.Pos, fields schema.Fields, parts []plan.Node) relation {
	for i, part := range parts {
		if sameTypes(part.Fields(), fields) {
			continue
		}
		casts := plan.ColumnsOf(part.Fields())
		for column := range casts {
			casts[column] = p.obeyed.Cast(at, casts[column], fields[column].Type)
		}
		parts[i] = &plan.Project{Input: part, Columns: fields, Expressions: casts}
	}
	return relation{node: plan.Simplify(&plan.UnionAll{Parts: parts}), fields: fields}
}

// from binds a FROM clause, which is nil if the SELECT has none.
func (p *planner) from(tables tableScope, from *sql.From) relation {
	return p.fromWhere(tables, from, nil)
}

// fromWhere is from, given the condition that will be applied to the rows, or nil. It does not apply that condition.
func (p *planner) fromWhere(tables tableScope, from *sql.From, where sql.Expr) relation {
	switch {
	case from == nil:
		return relationOf(plan.OneEmptyRow())
	case from.Name.Parts != nil:
		return p.namedRelation(tables, from).named(from)
	case from.Version != nil, from.Time != nil:
		from.Fail("put AS OF directly after the name of a stored table", "only a stored table has versions")
	case from.Query != nil:
		return p.subquery(tables, from.Query).named(from)
	case from.Window != nil:
		return p.windowRelation(from, p.from(tables, from.Window.Input)).named(from)
	case from.Set != nil:
		return p.setOperation(tables, from.Set)
	case from.Unnest != nil:
		collection := p.scope(relation{}, nil).Bind(from.Unnest.Collection)
		node, members := unnest(from, plan.OneEmptyRow(), collection, false)
		return members.over(picking(node, plan.Indexes(len(node.Fields()))[1:]))
	case from.Alias != "":
		return p.join(tables, from.Join, nil).named(from)
	}
	return p.join(tables, from.Join, where)
}

// namedRelation binds a FROM that names a table, a source, a view or a WITH clause.
func (p *planner) namedRelation(tables tableScope, from *sql.From) relation {
	if system, isSystem := p.systemRelation(tables, from); isSystem {
		return system
	}
	sourceOrView := tables.ctes[from.Name.String()]
	if sourceOrView == nil {
		var table *stored
		sourceOrView, table = p.find(tables.home, from.Name)
		if table != nil {
			return p.storedRelation(from, table)
		}
	}
	switch {
	case from.Version != nil, from.Time != nil:
		from.Fail("remove AS OF", "%s is not a stored table, so it has no versions", from.Name)
	case sourceOrView.Object != sql.View:
		return p.sourceRelation(sourceOrView.Create, from.Hints)
	case len(from.Hints) > 0:
		from.Fail("put the hint on the source inside the view", "a view takes no OPTIONS")
	}
	return p.viewRelation(sourceOrView)
}

func (p *planner) viewRelation(view *object) relation {
	if bound, isBound := p.views[view]; isBound {
		return bound
	}
	p.viewDepth++
	outer := p.outer
	p.outer = nil
	defer func() {
		p.viewDepth--
		p.outer = outer
	}()
	if p.viewDepth > viewDepthMax {
		view.Fail("name the view differently from the tables and views that it reads, or nest fewer views",
			"the view %s refers to itself, or views nest too deeply", view.Name)
	}
	var names []sql.Ident
	for _, column := range view.Columns {
		names = append(names, column.Ident)
	}
	bound := p.subquery(tableScope{home: view.home, ctes: view.ctes}, view.Query).renamed(names)
	if plan.HasOperators(bound.node) {
		// All uses share one tree, which would otherwise double with each view that joins another view with itself.
		p.views[view] = bound
	}
	return bound
}
