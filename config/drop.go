package config

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/sql"
)

func (p *planner) drop(s *sql.Drop) {
	switch s.Object {
	case sql.Catalog:
		p.dropCatalog(s)
	case sql.Database:
		database := p.namespace(s.Name.Pos, p.current, s.Name.Parts)
		_, c := p.namedCatalog(s.Name.Pos, database.catalog)
		if c.store == nil {
			p.dropDatabase(s, database, c)
			return
		}
		p.dropOnce(s, catalog.DatabaseAt(c.store, database.database), func() { p.dropDatabase(s, database, c) })
	default:
		name := p.objectName(p.current, s.Name)
		_, c := p.namedCatalog(s.Name.Pos, name.catalog)
		mayBeStored := c.store != nil && p.objects[name] == nil && s.Object == sql.Table && !s.Temporary
		if !mayBeStored {
			p.dropTable(s)
			return
		}
		place := catalog.TableAt(c.store, name.database, checkedName(s.Name.Pos, name.name))
		p.dropOnce(s, place, func() { p.dropTable(s) })
	}
}

// dropCatalog makes the session forget a catalog. The catalog's warehouse stays as it is.
func (p *planner) dropCatalog(s *sql.Drop) {
	name := s.Name.String()
	if name == p.current.catalog {
		s.Name.Fail("USE another catalog first", "the current catalog cannot be dropped")
	}
	if p.catalogs[name] == nil && !s.IfExists {
		s.Name.Fail("write DROP CATALOG IF EXISTS", "there is no catalog %s", name)
	}
	delete(p.catalogs, name)
}

// dropTable drops a stored table, a source (the definition of Kafka topics or files to read) or a view.
func (p *planner) dropTable(s *sql.Drop) {
	name := p.objectName(p.current, s.Name)
	_, t := p.lookUp(s.Name.Pos, name)
	switch {
	case p.objects[name] != nil:
		delete(p.objects, name)
	case t != nil && s.Object == sql.Table && !s.Temporary:
		p.dropStored(s.Pos, t)
	case s.IfExists:
	case t != nil:
		s.Name.Fail("write DROP TABLE", "%s is a stored table", s.Name)
	default:
		p.failNotFound(s.Name.Pos, name)
	}
}

func (p *planner) dropStored(at sql.Pos, t *stored) {
	location := t.place.String()
	delete(p.declared, location)
	delete(p.mismatched, location)
	delete(p.replayed, location)
	delete(p.written, location)
	// The table's dead letters, the input records that it could not take, are dropped too. The command merger replay
	// would otherwise apply them to a new table of the same name.
	deadLetters := catalog.DeadLettersAt(t.place)
	if versions := p.schemas(at, deadLetters); len(versions) > 0 && catalog.IsDeadLetters(versions[len(versions)-1]) {
		p.change(at, deadLetters, "drop the dead letters of "+t.name, p.catalog.Drop(deadLetters))
	}
	what := "drop the table " + t.name + " with its rows, and with the offsets up to which it has read its sources"
	change := p.change(at, t.place, what, p.catalog.Drop(t.place))
	change.Drops = location
}

func (p *planner) dropDatabase(s *sql.Drop, database namespace, c *namedCatalog) {
	if s.IfExists && !slices.Contains(p.databases(s.Pos, c), database.database) {
		return
	}
	tables := p.tableNames(s.Name.Pos, database, false)
	if database == p.current {
		s.Name.Fail("USE another database first", "the current database cannot be dropped")
	}
	if len(tables) > 0 && !s.Cascade {
		s.Name.Fail("drop them first, or add CASCADE",
			"the database still has the tables %s", strings.Join(tables, ", "))
	}
	maps.DeleteFunc(p.objects, func(name objectName, _ *object) bool { return name.namespace == database })
	for _, table := range tables {
		name := sql.Name{Pos: s.Pos, Parts: []string{database.catalog, database.database, table}}
		p.dropTable(&sql.Drop{Pos: s.Pos, Object: sql.Table, IfExists: true, Name: name})
	}
	c.databases = slices.DeleteFunc(c.databases, func(name string) bool { return name == database.database })
	if c.store != nil {
		place := catalog.DatabaseAt(c.store, database.database)
		p.change(s.Pos, place, "drop the database "+database.database, p.catalog.Drop(place))
	}
}
