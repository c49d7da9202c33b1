package config

import (
	"maps"
	"slices"
	"strconv"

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
	// hidden is the number of fields at the end that * leaves out, such as _ROW_ID.
	hidden int
}

func relationOf(node plan.Node) relation {
	node = plan.Simplify(node)
	return relation{node: node, fields: node.Fields()}
}

// shown returns the fields that * stands for.
func (r relation) shown() schema.Fields { return r.fields[:len(r.fields)-r.hidden] }

// renamed applies the column list of a view or an alias, as in FROM t AS u (a, b). An empty list changes nothing.
func (r relation) renamed(names []sql.Ident) relation {
	if len(names) > 0 && len(names) != len(r.shown()) {
		names[0].Fail("name each column once", "there are %d names for %d columns", len(names), len(r.shown()))
	}
	r.fields = slices.Clone(r.fields)
	for i, name := range names {
		r.fields[i].Name = name.Name
	}
	return r
}

// scope returns the names that expressions over the relation can use. The name of the i-th field stands for the
// expression columns[i]. From is nil for a SELECT without FROM.
func (r relation) scope(session expr.Session, from *sql.From, columns []*expr.Expr) *expr.Scope {
	scope := &expr.Scope{Session: session}
	if from != nil {
		scope.Table = from.Alias
		if from.Alias == "" && from.Query == nil {
			scope.Table = from.Name.Last()
		}
	}
	for i, field := range r.fields {
		named := expr.Named{Name: field.Name, Expr: columns[i], Hidden: i >= len(r.shown())}
		scope.Columns = append(scope.Columns, named)
	}
	return scope
}

// tableScope is what the table names in a query can mean.
type tableScope struct {
	// home is the database in which a name without one is looked up.
	home namespace
	// ctes holds the visible WITH clauses (common table expressions) by name.
	ctes map[string]*object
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

// selects binds each SELECT of a UNION ALL by itself. It does not cast them to common types, because an INSERT casts
// each straight to the types of its table.
func (p *planner) selects(tables tableScope, q *sql.Query) []relation {
	if q.Limit >= 0 || q.Offset > 0 || q.OrderBy != nil {
		q.Fail("remove the clause; to choose which event of a key wins, "+
			"set the table's 'sequence.field' or a sequence group",
			"ORDER BY and LIMIT are supported only in a query whose rows are printed")
	}
	tables = tables.with(q)
	relations := make([]relation, len(q.Selects))
	for i, s := range q.Selects {
		relations[i] = p.project(s, p.from(tables, s.From), s.Items)
	}
	return relations
}

func (p *planner) subquery(tables tableScope, q *sql.Query) relation {
	parts := p.selects(tables, q)
	fields := slices.Clone(parts[0].fields)
	nodes := make([]plan.Node, len(parts))
	for i, part := range parts {
		at := q.Selects[i].Pos
		if len(part.fields) != len(fields) {
			at.Fail("pad the shorter SELECT with CAST(NULL AS type)",
				"this part has %d columns, and the first SELECT of the UNION ALL has %d", len(part.fields), len(fields))
		}
		widenTypes(at, fields, part.fields)
		nodes[i] = part.node
	}
	return p.union(q.Pos, fields, nodes)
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

// project binds a SELECT's WHERE, and the given items, over the SELECT's input.
//
// It binds them once for each branch of the input: each part of a UNION ALL, and each row of VALUES. A column that is a
// constant in one branch can be used there as a literal can, for example as the scale of ROUND, and so the result may
// even have another type in each branch.
func (p *planner) project(s *sql.Select, input relation, items []sql.Item) relation {
	var fields schema.Fields
	var parts []plan.Node
	for i, branch := range plan.Branches(input.node) {
		p.relations++
		if p.relations > relationsMax {
			s.Fail("simplify its views", "the statement expands to more than %d SELECTs", relationsMax)
		}
		references := make([]*expr.Expr, len(branch.Columns))
		for column, e := range branch.Columns {
			references[column] = expr.Reference(column, e)
		}
		scope := input.scope(p.obeyed.Session, s.From, references)
		node := branch.Tree(input.fields)
		if s.Where != nil {
			node = &plan.Filter{Input: node, Condition: scope.Condition(s.Where)}
		}
		node = bindItems(scope, node, items)
		parts = append(parts, node)

		if i == 0 {
			fields = slices.Clone(node.Fields())
		} else if !sameTypes(fields, node.Fields()) {
			widenTypes(s.Pos, fields, node.Fields())
		}
	}
	return p.union(s.Pos, fields, parts)
}

// bindItems binds a SELECT list over an input, whose columns the scope names.
func bindItems(scope *expr.Scope, input plan.Node, items []sql.Item) *plan.Project {
	project := &plan.Project{Input: input}
	add := func(name string, e *expr.Expr) {
		project.Columns = append(project.Columns, schema.Field{Name: name, Type: e.Type})
		project.Expressions = append(project.Expressions, e)
	}
	for _, item := range items {
		star, isStar := item.Expr.(*sql.Star)
		if !isStar {
			add(itemName(item, len(project.Columns)), scope.Bind(item.Expr))
			continue
		}
		if len(scope.Columns) == 0 || (star.Table != "" && star.Table != scope.Table) {
			star.Fail("name the table in FROM", "there is no table for this *")
		}
		for _, column := range scope.Columns {
			if !column.Hidden {
				add(column.Name, column.Expr)
			}
		}
	}
	return project
}

// itemName returns the name that Flink gives the column of a SELECT item.
func itemName(item sql.Item, position int) string {
	if item.Alias != "" {
		return item.Alias
	}
	switch e := item.Expr.(type) {
	case *sql.Name:
		return e.Last()
	case *sql.Member:
		return e.Name
	}
	return "EXPR$" + strconv.Itoa(position)
}

// from binds a FROM clause, which is nil if the SELECT has none.
func (p *planner) from(tables tableScope, from *sql.From) relation {
	switch {
	case from == nil:
		return relationOf(plan.OneEmptyRow())
	case from.Query != nil:
		return p.subquery(tables, from.Query).renamed(from.Columns)
	}
	if system, isSystem := p.systemRelation(tables, from); isSystem {
		return system
	}
	sourceOrView := tables.ctes[from.Name.String()]
	if sourceOrView == nil {
		var table *stored
		sourceOrView, table = p.find(tables.home, from.Name)
		if table != nil {
			return p.tableRelation(from, table).scan().renamed(from.Columns)
		}
	}
	switch {
	case from.Version != nil, from.Time != nil:
		from.Fail("remove AS OF", "%s is not a stored table, so it has no versions", from.Name)
	case sourceOrView.Object != sql.View:
		return p.sourceRelation(sourceOrView.Create, from.Hints).renamed(from.Columns)
	case len(from.Hints) > 0:
		from.Fail("put the hint on the source inside the view", "a view takes no OPTIONS")
	}
	return p.viewRelation(sourceOrView).renamed(from.Columns)
}

func (p *planner) viewRelation(view *object) relation {
	p.viewDepth++
	defer func() { p.viewDepth-- }()
	if p.viewDepth > viewDepthMax {
		view.Fail("name the view differently from the tables and views that it reads, or nest fewer views",
			"the view %s refers to itself, or views nest too deeply", view.Name)
	}
	var names []sql.Ident
	for _, column := range view.Columns {
		names = append(names, column.Ident)
	}
	return p.subquery(tableScope{view.home, view.ctes}, view.Query).renamed(names)
}
