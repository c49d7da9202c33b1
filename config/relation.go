package config

import (
	"maps"
	"slices"
	"strconv"

	"merger/internal/expr"
	"merger/internal/sql"
	"merger/schema"
)

const (
	// relationsMax and viewDepthMax stop views that multiply, or that refer to themselves.
	relationsMax = 1_000_000
	viewDepthMax = 500
)

// relation is a query with its views and subqueries inlined. Its rows are those of all branches together.
type relation struct {
	fields   schema.Fields
	branches []Branch
	// hidden counts the last fields, which * leaves out.
	hidden int
}

// lexical is what the table names in a query can mean.
type lexical struct {
	home namespace
	ctes map[string]*object
}

func (l lexical) with(q *sql.Query) lexical {
	for i := range q.With {
		cte := &object{Create: &q.With[i], home: l.home, ctes: l.ctes}
		ctes := map[string]*object{}
		maps.Copy(ctes, l.ctes)
		ctes[cte.Name.Last()], l.ctes = cte, ctes
	}
	return l
}

// selects binds each SELECT of a query by itself, since an INSERT casts them to its table and not to one another.
func (p *planner) selects(l lexical, q *sql.Query) []relation {
	if q.Limit >= 0 || q.Offset > 0 || q.OrderBy != nil {
		q.Fail("remove it; a sequence field orders the events of a key", "ORDER BY and LIMIT are supported only in a query that prints")
	}
	l = l.with(q)
	relations := make([]relation, len(q.Selects))
	for i, s := range q.Selects {
		relations[i] = p.project(s, p.from(l, s.From), s.Items)
	}
	return relations
}

func (p *planner) subquery(l lexical, q *sql.Query) relation { return p.union(q, p.selects(l, q)) }

func (p *planner) union(q *sql.Query, parts []relation) relation {
	all := relation{fields: slices.Clone(parts[0].fields)}
	for i, part := range parts {
		at := q.Selects[i].Pos
		if len(part.fields) != len(all.fields) {
			at.Fail("pad it with CAST(NULL AS type)", "this part has %d columns, and the first has %d", len(part.fields), len(all.fields))
		}
		for column := range all.fields {
			all.fields[column].Type = expr.Common(at, all.fields[column].Type, part.fields[column].Type)
		}
		all.branches = append(all.branches, part.branches...)
	}
	session := p.obeyed.Session
	for _, b := range all.branches {
		for column, e := range b.Columns {
			b.Columns[column] = session.Cast(q.Pos, e, all.fields[column].Type)
		}
	}
	return all
}

func (r relation) shown() schema.Fields { return r.fields[:len(r.fields)-r.hidden] }

// scope returns what names mean over one branch.
func (r relation) scope(session expr.Session, from *sql.From, b Branch) *expr.Scope {
	scope := &expr.Scope{Session: session}
	if from != nil {
		scope.Table = from.Alias
		if from.Alias == "" && from.Query == nil {
			scope.Table = from.Name.Last()
		}
	}
	for i, f := range r.fields {
		scope.Columns = append(scope.Columns, expr.Named{Name: f.Name, Expr: b.Columns[i], Hidden: i >= len(r.shown())})
	}
	return scope
}

// project applies a SELECT's filter, and the given items, to its input.
func (p *planner) project(s *sql.Select, input relation, items []sql.Item) (output relation) {
	session := p.obeyed.Session
	for _, b := range input.branches {
		p.relations++
		if p.relations > relationsMax {
			s.Fail("simplify its views", "the statement expands to more than %d SELECTs", relationsMax)
		}
		scope := input.scope(session, s.From, b)
		if s.Where != nil && b.Filter != nil {
			b.Filter = expr.And(b.Filter, scope.Condition(s.Where))
		} else if s.Where != nil {
			b.Filter = scope.Condition(s.Where)
		}
		output.fields, b.Columns = bindItems(scope, items)
		output.branches = append(output.branches, b)
	}
	return output
}

func bindItems(scope *expr.Scope, items []sql.Item) (fields schema.Fields, columns []*expr.Expr) {
	add := func(name string, e *expr.Expr) {
		fields = append(fields, schema.Field{Name: name, Type: e.Type})
		columns = append(columns, e)
	}
	for _, item := range items {
		star, isStar := item.Expr.(*sql.Star)
		if !isStar {
			add(itemName(item, len(fields)), scope.Bind(item.Expr))
			continue
		}
		if len(scope.Columns) == 0 || (star.Table != "" && star.Table != scope.Table) {
			star.Fail("name the table in FROM", "there is no table for this *")
		}
		for _, c := range scope.Columns {
			if !c.Hidden {
				add(c.Name, c.Expr)
			}
		}
	}
	return fields, columns
}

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

func (p *planner) from(l lexical, f *sql.From) relation {
	switch {
	case f == nil:
		return relation{branches: []Branch{{}}}
	case f.Query != nil:
		return p.subquery(l, f.Query).renamed(f.Columns)
	}
	if system, is := p.systemRelation(l, f); is {
		return system
	}
	o := l.ctes[f.Name.String()]
	if o == nil {
		var t *stored
		o, t = p.find(l.home, f.Name)
		if t != nil {
			return p.tableScan(f, t).relation().renamed(f.Columns)
		}
	}
	switch {
	case f.Version != nil, f.Time != nil:
		f.Fail("remove AS OF", "%s is not a stored table, so it has no versions", f.Name)
	case o.Object != sql.View:
		return p.sourceRelation(o.Create, f.Hints).renamed(f.Columns)
	case len(f.Hints) > 0:
		f.Fail("put the hint on the source inside the view", "a view takes no OPTIONS")
	}
	return p.viewRelation(o).renamed(f.Columns)
}

func (p *planner) viewRelation(view *object) relation {
	p.depth++
	if p.depth > viewDepthMax {
		view.Fail("give it a name that it does not read", "the view %s refers to itself, or views nest too deeply", view.Name)
	}
	defer func() { p.depth-- }()
	var names []sql.Ident
	for _, c := range view.Columns {
		names = append(names, c.Ident)
	}
	return p.subquery(lexical{view.home, view.ctes}, view.Query).renamed(names)
}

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
