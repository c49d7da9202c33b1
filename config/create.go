package config

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/option"
	"merger/internal/sql"
	"merger/internal/storage"
	"merger/internal/suggest"
)

func (p *planner) create(s *sql.Create) {
	switch s.Object {
	case sql.Catalog:
		p.createCatalog(s)
	case sql.Database:
		p.createDatabase(s)
	case sql.View:
		view := &object{Create: s, home: p.current}
		p.viewRelation(view)
		p.remember(view)
	default:
		s = p.expandLike(s)
		checkColumnNames(s)
		if connector, set := s.Options.Map()["connector"]; set && connector != "paimon" {
			p.sourceRelation(s, nil)
			p.remember(&object{Create: s})
		} else {
			p.createTable(s)
		}
	}
}

// remember keeps an object until the session ends.
func (p *planner) remember(o *object) {
	n := p.objectName(p.current, o.Name)
	if !o.Temporary {
		p.needDatabase(o.Name.Pos, n.namespace)
	}
	if p.objects[n] == nil {
		p.objects[n] = o
	} else if !o.IfNotExists {
		o.Name.Fail("rename one of the two", "%s was already declared at %s", o.Name, p.objects[n].Pos)
	}
}

func (p *planner) createCatalog(s *sql.Create) {
	name, options := s.Name.String(), s.Options.Map()
	if c := p.catalogs[name]; c != nil && c != p.flagged {
		if !s.IfNotExists {
			s.Name.Fail("rename one of the two", "there is already a catalog %s", name)
		}
		return
	}
	r := option.NewReader(options)
	c := &namedCatalog{defaultDatabase: checkedName(s.Pos, r.String("default-database", catalog.DefaultDatabase))}
	switch r.Required("type", "paimon") {
	case "paimon":
		p.openWarehouse(s, r, c)
	case "generic_in_memory":
		c.databases = []string{c.defaultDatabase}
	default:
		r.Fail("type", "use 'type' = 'paimon'", "names the catalog type %s, which is not supported", options["type"])
	}
	check(s.Pos, s.Options, r.Err())
	for _, o := range s.Options {
		if key, isDefault := strings.CutPrefix(o.Key, "table-default."); isDefault {
			c.tableDefaults = append(c.tableDefaults, sql.Option{Pos: o.Pos, Key: key, Value: o.Value})
		} else if closest := suggest.Closest(o.Key, r.Asked()); closest != "" && closest != o.Key {
			o.Fail("did you mean '"+closest+"'?", "'%s' is not an option of a catalog", o.Key)
		} else if !slices.Contains(r.Asked(), o.Key) {
			p.noteUnused("'" + o.Key + "'")
		}
	}
	if p.catalogs[name] = c; c.store != nil && !slices.Contains(p.databases(s.Pos, c), c.defaultDatabase) {
		p.addDatabase(s.Pos, c, c.defaultDatabase)
	}
}

func (p *planner) openWarehouse(s *sql.Create, r *option.Reader, c *namedCatalog) {
	if metastore := r.String("metastore", "filesystem"); !strings.EqualFold(metastore, "filesystem") {
		r.Fail("metastore", "remove it; the warehouse's folders are then the catalog", "is %s, which is not supported", metastore)
	}
	var err error
	if c.store, err = storage.Open(r.Required("warehouse", "/data/lake"), r); err != nil {
		r.Fail("warehouse", storage.Hint, "cannot be used: %v", err)
	} else if p.flagged != nil && p.flagged.store.Location(".") != c.store.Location(".") {
		p.warn(s.Pos, "the catalog %s has its own warehouse, %s; --warehouse does not replace it", s.Name, c.store.Location("."))
	}
}

// createDatabase accepts one that exists, so that a job restarts unchanged.
func (p *planner) createDatabase(s *sql.Create) {
	n := p.namespace(s.Name.Pos, p.current, s.Name.Parts)
	if _, c := p.namedCatalog(s.Name.Pos, n.catalog); !slices.Contains(p.databases(s.Pos, c), n.database) {
		p.addDatabase(s.Pos, c, n.database)
	}
}

func (p *planner) addDatabase(at sql.Pos, c *namedCatalog, name string) {
	if c.store == nil {
		c.databases = append(c.databases, name)
		return
	}
	place := catalog.DatabaseAt(c.store, name)
	p.change(at, place, "create the database "+name, p.catalog.CreateDatabase(place))
}

func (p *planner) drop(s *sql.Drop) {
	switch s.Object {
	case sql.Catalog:
		if name := s.Name.String(); name == p.current.catalog {
			s.Name.Fail("USE another catalog first", "the current catalog cannot be dropped")
		} else if p.catalogs[name] == nil && !s.IfExists {
			s.Name.Fail("write DROP CATALOG IF EXISTS", "there is no catalog %s", name)
		}
		delete(p.catalogs, s.Name.String())
	case sql.Database:
		p.dropDatabase(s)
	default:
		p.dropTable(s)
	}
}

func (p *planner) dropTable(s *sql.Drop) {
	n := p.objectName(p.current, s.Name)
	_, t := p.lookUp(s.Name.Pos, n)
	switch {
	case p.objects[n] != nil:
		delete(p.objects, n)
	case t != nil && s.Object == sql.Table && !s.Temporary:
		delete(p.declared, t.place.String())
		delete(p.replayed, t.place.String())
		delete(p.written, t.place.String())
		// Its dead letters go too, or a replay would apply them to a new table of that name.
		letters := catalog.DeadLettersAt(t.place)
		stored, err := p.catalog.Schemas(p.ctx, letters)
		if check(s.Pos, nil, err); len(stored) > 0 && catalog.IsDeadLetters(stored[len(stored)-1]) {
			p.change(s.Pos, letters, "drop the dead letters of "+t.name, p.catalog.Drop(letters))
		}
		p.change(s.Pos, t.place, "drop the table "+t.name+" with its rows and positions", p.catalog.Drop(t.place)).Drops = t.place.String()
	case s.IfExists:
	case t != nil:
		s.Name.Fail("write DROP TABLE", "%s is a stored table", s.Name)
	default:
		p.find(p.current, s.Name)
	}
}

func (p *planner) dropDatabase(s *sql.Drop) {
	n := p.namespace(s.Name.Pos, p.current, s.Name.Parts)
	_, c := p.namedCatalog(s.Name.Pos, n.catalog)
	if s.IfExists && !slices.Contains(p.databases(s.Pos, c), n.database) {
		return
	}
	tables := p.tableNames(s.Name.Pos, n, false)
	if n == p.current {
		s.Name.Fail("USE another database first", "the current database cannot be dropped")
	} else if len(tables) > 0 && !s.Cascade {
		s.Name.Fail("drop them first, or add CASCADE", "the database still has the tables %s", strings.Join(tables, ", "))
	}
	maps.DeleteFunc(p.objects, func(name objectName, _ *object) bool { return name.namespace == n })
	for _, name := range tables {
		p.dropTable(&sql.Drop{Pos: s.Pos, Object: sql.Table, IfExists: true, Name: sql.Name{Pos: s.Pos, Parts: []string{n.catalog, n.database, name}}})
	}
	if c.databases = slices.DeleteFunc(c.databases, func(name string) bool { return name == n.database }); c.store != nil {
		place := catalog.DatabaseAt(c.store, n.database)
		p.change(s.Pos, place, "drop the database "+n.database, p.catalog.Drop(place))
	}
}
