package config

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/schema"
)

// namespace is the full name of a database.
type namespace struct{ catalog, database string }

// objectName is the full name of a table, a source (Kafka topics or files to read) or a view.
type objectName struct {
	namespace
	name string
}

// object is something whose name is kept only in the session, and not stored in a warehouse: a source, a view, a WITH
// clause, or a table that is given by its 'path'.
type object struct {
	*sql.Create
	// home is the database in which the table names in a view's query are looked up.
	home namespace
	// ctes holds the WITH clauses that a view's query can see.
	ctes map[string]*object
	// place is set only for a table that is given by its path.
	place *catalog.Place
}

// stored is a Paimon table that exists, or that an earlier statement of the script creates.
type stored struct {
	// name is the table's name for people, such as default.orders.
	name  string
	place catalog.Place
	// schemas are all versions of the table's definition, the oldest first.
	schemas []*schema.Table
}

func (t *stored) latest() *schema.Table { return t.schemas[len(t.schemas)-1] }

// namedCatalog returns a catalog, and the name under which the session knows it.
//
// If the script has created no catalog, any unknown name means the catalog that the flag --warehouse defines. Scripts
// for Flink often rely on an initialisation file that creates their catalog, and this rule lets them run without that
// file.
func (p *planner) namedCatalog(at sql.Pos, name string) (string, *namedCatalog) {
	if c := p.catalogs[name]; c != nil {
		return name, c
	}
	// Two catalogs mean that the script has created none: one is that of --warehouse, and the other is the one in
	// memory, which every session starts with.
	if p.flagged != nil && p.catalogs[flagCatalog] == p.flagged && len(p.catalogs) == 2 {
		return flagCatalog, p.flagged
	}
	hint := "create it with CREATE CATALOG, or give --warehouse"
	if closest := suggest.Closest(name, slices.Collect(maps.Keys(p.catalogs))); closest != "" {
		hint = "did you mean " + closest + "?"
	}
	at.Fail(hint, "there is no catalog %s", name)
	return "", nil
}

func (p *planner) databases(at sql.Pos, c *namedCatalog) []string {
	if c.store == nil {
		return c.databases
	}
	names, err := p.catalog.Databases(p.ctx, c.store)
	check(at, nil, err)
	return names
}

// namespace completes the name of a database, taking the parts that it lacks from home. The database need not exist.
func (p *planner) namespace(at sql.Pos, home namespace, parts []string) namespace {
	if len(parts) > 2 {
		at.Fail("a full name is catalog.database.table", "the name has too many parts")
	}
	if len(parts) == 2 {
		home.catalog, _ = p.namedCatalog(at, parts[0])
	}
	if len(parts) > 0 {
		home.database = checkedName(at, parts[len(parts)-1])
	}
	return home
}

// objectName completes the name of a table, a source or a view, which need not exist.
func (p *planner) objectName(home namespace, name sql.Name) objectName {
	return objectName{p.namespace(name.Pos, home, name.Parts[:len(name.Parts)-1]), name.Last()}
}

// checkedName returns a name that becomes part of a path. It refuses a name that would lead into another folder.
func checkedName(at sql.Pos, name string) string {
	if strings.ContainsAny(name, "/\\") || name == "." || name == ".." {
		at.Fail("use letters, digits and _", "the name %s cannot be a folder's name", name)
	}
	return name
}

// needDatabase fails unless a database exists, and returns its catalog.
func (p *planner) needDatabase(at sql.Pos, n namespace) *namedCatalog {
	_, c := p.namedCatalog(at, n.catalog)
	if known := p.databases(at, c); !slices.Contains(known, n.database) {
		hint := suggest.Hint(n.database, known) + " (CREATE DATABASE makes a new one)"
		at.Fail(hint, "there is no database %s", n.database)
	}
	return c
}

// lookUp returns what a name stands for: a source or a view as the first result, a Paimon table as the second, or
// neither.
func (p *planner) lookUp(at sql.Pos, n objectName) (*object, *stored) {
	o := p.objects[n]
	_, c := p.namedCatalog(at, n.catalog)
	var t *stored
	switch {
	case o != nil && o.place != nil:
		t = &stored{name: n.name, place: *o.place}
	case o != nil, c.store == nil:
		return o, nil
	default:
		n = p.afterRenames(at, c, n)
		place := catalog.TableAt(c.store, n.database, checkedName(at, n.name))
		t = &stored{name: n.database + "." + n.name, place: place}
	}
	t.schemas = p.schemas(at, t.place)
	if len(t.schemas) == 0 {
		return nil, nil
	}
	return nil, t
}

// exists reports whether a name stands for a table, a source or a view.
func (p *planner) exists(name sql.Name) bool {
	o, t := p.lookUp(name.Pos, p.objectName(p.current, name))
	return o != nil || t != nil
}

// find is lookUp for a name that must exist.
func (p *planner) find(home namespace, name sql.Name) (*object, *stored) {
	fullName := p.objectName(home, name)
	o, t := p.lookUp(name.Pos, fullName)
	if o == nil && t == nil {
		p.failNotFound(name.Pos, fullName)
	}
	return o, t
}

func (p *planner) failNotFound(at sql.Pos, n objectName) {
	hint := suggest.Hint(n.name, p.tableNames(at, n.namespace, false))
	for other := range p.objects {
		if other.name == n.name {
			hint = "did you mean " + other.catalog + ".`" + other.database + "`." + other.name + "?"
		}
	}
	at.Fail(hint, "there is no table %s in the database %s", n.name, n.database)
}

// findTable is find for a name that must be a Paimon table.
func (p *planner) findTable(name sql.Name) *stored {
	_, t := p.find(p.current, name)
	if t == nil {
		name.Fail("name a table that was created without a 'connector'",
			"%s is a source or a view, and merger writes only Paimon tables", name)
	}
	return t
}

// tableNames returns the sorted names of the tables, sources and views in a database, which must exist.
func (p *planner) tableNames(at sql.Pos, n namespace, onlyViews bool) (names []string) {
	c := p.needDatabase(at, n)
	if c.store != nil && !onlyViews {
		var err error
		names, err = p.catalog.Tables(p.ctx, catalog.DatabaseAt(c.store, n.database))
		check(at, nil, err)
	}
	for name, o := range p.objects {
		if name.namespace == n && (!onlyViews || o.Object == sql.View) {
			names = append(names, name.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *planner) use(s *sql.Use) {
	if s.Object == sql.Catalog {
		name, c := p.namedCatalog(s.Name.Pos, s.Name.String())
		p.current = namespace{name, c.defaultDatabase}
		return
	}
	database := p.namespace(s.Name.Pos, p.current, s.Name.Parts)
	p.needDatabase(s.Name.Pos, database)
	p.current = database
}
