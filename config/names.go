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

type namespace struct{ catalog, database string }

type objectName struct {
	namespace
	name string
}

// object is what only the session knows: a source, a view, or a table that is given by its path.
type object struct {
	*sql.Create
	// home is where a view's names are looked up, and ctes the WITH clauses that it can see.
	home namespace
	ctes map[string]*object
	// place is set for a table.
	place *catalog.Place
}

// namedCatalog finds a catalog. A script that has none of its own may call the flag's warehouse by any name, as one
// that relies on an initialisation file does.
func (p *planner) namedCatalog(at sql.Pos, name string) (string, *namedCatalog) {
	if c := p.catalogs[name]; c != nil {
		return name, c
	}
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

// namespace completes the name of a database, which need not exist.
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

// checkedName refuses a name that would leave its folder.
func checkedName(at sql.Pos, name string) string {
	if strings.ContainsAny(name, "/\\") || name == "." || name == ".." {
		at.Fail("use letters, digits and _", "the name %s cannot be a folder's", name)
	}
	return name
}

func (p *planner) needDatabase(at sql.Pos, n namespace) *namedCatalog {
	_, c := p.namedCatalog(at, n.catalog)
	if known := p.databases(at, c); !slices.Contains(known, n.database) {
		at.Fail(suggest.Hint(n.database, known)+" (CREATE DATABASE makes a new one)", "there is no database %s", n.database)
	}
	return c
}

func (p *planner) objectName(home namespace, name sql.Name) objectName {
	return objectName{p.namespace(name.Pos, home, name.Parts[:len(name.Parts)-1]), name.Last()}
}

// stored is a Paimon table that exists, or that the script has created.
type stored struct {
	name    string
	place   catalog.Place
	schemas []*schema.Table
}

func (t *stored) latest() *schema.Table { return t.schemas[len(t.schemas)-1] }

// lookUp returns the object or the table of a name, or neither.
func (p *planner) lookUp(at sql.Pos, n objectName) (*object, *stored) {
	o := p.objects[n]
	t := &stored{name: n.database + "." + n.name}
	_, c := p.namedCatalog(at, n.catalog)
	switch {
	case o != nil && o.place != nil:
		t.name = n.name
		t.place = *o.place
	case o != nil, c.store == nil:
		return o, nil
	default:
		t.place = catalog.TableAt(c.store, n.database, checkedName(at, n.name))
	}
	var err error
	t.schemas, err = p.catalog.Schemas(p.ctx, t.place)
	check(at, nil, err)
	if len(t.schemas) == 0 {
		return nil, nil
	}
	return nil, t
}

// find is lookUp for a name that must exist.
func (p *planner) find(home namespace, name sql.Name) (*object, *stored) {
	n := p.objectName(home, name)
	o, t := p.lookUp(name.Pos, n)
	if o != nil || t != nil {
		return o, t
	}
	p.needDatabase(name.Pos, n.namespace)
	hint := suggest.Hint(n.name, p.tableNames(name.Pos, n.namespace, false))
	for other := range p.objects {
		if other.name == n.name {
			hint = "did you mean " + other.catalog + ".`" + other.database + "`." + other.name + "?"
		}
	}
	name.Fail(hint, "there is no table %s in the database %s", n.name, n.database)
	return nil, nil
}

// findTable is find for a Paimon table.
func (p *planner) findTable(name sql.Name) *stored {
	_, t := p.find(p.current, name)
	if t == nil {
		name.Fail("name a table that was created without a 'connector'", "%s is a source or a view, and merger writes only Paimon tables", name)
	}
	return t
}

func (p *planner) tableNames(at sql.Pos, n namespace, onlyViews bool) (names []string) {
	if c := p.needDatabase(at, n); c.store != nil && !onlyViews {
		var err error
		names, err = p.catalog.Tables(p.ctx, catalog.DatabaseAt(c.store, n.database))
		check(at, nil, err)
	}
	for other, o := range p.objects {
		if other.namespace == n && (!onlyViews || o.Object == sql.View) {
			names = append(names, other.name)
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
	n := p.namespace(s.Name.Pos, p.current, s.Name.Parts)
	p.needDatabase(s.Name.Pos, n)
	p.current = n
}
