package expr

import (
	"slices"

	"merger/internal/base/suggest"
	"merger/internal/sql"
)

// Named is a column that an expression can refer to by name.
type Named struct {
	Name string
	*Expr
	// Table is the table name or alias that may qualify the column, as in t.id.
	Table string
	// Hidden leaves the column out of SELECT *.
	Hidden bool
	// NeedsTable is set if the name means this column only after its table. So it is for the two columns that JOIN …
	// USING has merged into a third.
	NeedsTable bool
}

// Scope holds the columns that the names in an expression can refer to. They may be of several tables. At evaluation,
// all of them are in one input row.
type Scope struct {
	Session
	Columns []Named
	// Outer is the scope of the query around a subquery, or nil. Its columns are not in the row, so a name that means
	// one of them is an error, unless Resolve binds it.
	Outer *Scope
	// Resolve, if it is set, is asked first for each part of an expression. It binds the parts whose value an operator
	// has put in the row, such as aggregate calls and subqueries, and returns nil for all others.
	Resolve func(sql.Expr) *Expr
}

// find returns the column of a table with the given name, or nil. An empty table means any. It fails if the name is
// ambiguous.
func (s *Scope) find(at sql.Pos, table, name string) *Named {
	var found *Named
	for i := range s.Columns {
		column := &s.Columns[i]
		if column.Name != name || (table == "" && column.NeedsTable) || (table != "" && column.Table != table) {
			continue
		}
		switch {
		case found == nil:
			found = column
		case found.Table != column.Table && found.Table != "" && column.Table != "":
			at.Fail("write "+found.Table+"."+name+" or "+column.Table+"."+name, "both tables have a column %s", name)
		default:
			at.Fail("rename one with AS", "there are two columns named %s", name)
		}
	}
	return found
}

// HasTable reports whether a table name or alias qualifies any of the columns.
func (s *Scope) HasTable(table string) bool {
	return table != "" && slices.ContainsFunc(s.Columns, func(column Named) bool { return column.Table == table })
}

// split divides a dotted name into its table, which may be "", and its path: the column, followed by the names of any
// ROW fields.
func (s *Scope) split(name *sql.Name) (table string, path []string) {
	parts := name.Parts
	// The table is one of the first three parts, and is never the last part.
	at := slices.IndexFunc(parts[:min(3, len(parts)-1)], s.HasTable)
	if at < 0 {
		return "", parts
	}
	// A ROW column may have the name of a table. In t.x, t means that column only if the table t has no column x.
	if s.find(name.Pos, parts[at], parts[at+1]) == nil && s.find(name.Pos, "", parts[0]) != nil {
		return "", parts
	}
	return parts[at], parts[at+1:]
}

// Unqualified removes the catalog, database and table from a dotted name. It returns the column, followed by the names
// of any ROW fields. For db.orders.address.city it returns address and city.
func (s *Scope) Unqualified(name *sql.Name) []string {
	_, path := s.split(name)
	return path
}

// Has reports whether a name is one of the scope's own: a column, or any name that one of its tables qualifies. It does
// not look into Outer.
func (s *Scope) Has(name *sql.Name) bool {
	table, path := s.split(name)
	return table != "" || s.find(name.Pos, "", path[0]) != nil
}

func (s *Scope) bindName(name *sql.Name) *Expr {
	table, path := s.split(name)
	column := s.find(name.Pos, table, path[0])
	if column == nil {
		s.failMissing(name)
	}
	e := column.Expr
	for _, field := range path[1:] {
		e = Member(name.Pos, e, field)
	}
	return e
}

func (s *Scope) failMissing(name *sql.Name) {
	for outer := s.Outer; outer != nil && !s.Has(name); outer = outer.Outer {
		if outer.Has(name) {
			name.Fail("move the condition to the WHERE of the outermost subquery, or write a join",
				"the column %s of an outer query cannot be used here", name)
		}
	}
	table, path := s.split(name)
	var names []string
	for _, column := range s.Columns {
		if table == "" || column.Table == table {
			names = append(names, column.Name)
		}
	}
	hint := "if you mean a string, put it in single quotes"
	if names != nil {
		hint = suggest.Hint(path[0], names)
	}
	name.Fail(hint, "there is no column %s", path[0])
}
