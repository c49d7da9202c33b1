package config

import (
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/internal/storage"
)

func (p *planner) create(s *sql.Create) {
	switch s.Object {
	case sql.Catalog:
		p.createCatalog(s)
	case sql.Database:
		p.createDatabase(s)
	case sql.View:
		view := &object{Create: s, home: p.current}
		p.viewRelation(view) // This only checks the query. Each FROM that names the view binds the query again.
		p.remember(view)
	default:
		p.createSourceOrTable(p.expandLike(s))
	}
}

// createSourceOrTable plans a CREATE TABLE. If it names a connector other than Paimon's, it defines a source: Kafka
// topics or files to read. Otherwise it defines a stored table.
func (p *planner) createSourceOrTable(s *sql.Create) {
	checkColumnNames(s)
	for _, o := range s.Options {
		if o.Key != "connector" && strings.EqualFold(o.Key, "connector") {
			o.Fail("write 'connector'", "'%s' is not an option, since the names of options are case-sensitive", o.Key)
		}
	}
	if connector, isSet := s.Options.Map()["connector"]; !isSet || connector == "paimon" {
		p.createTable(s)
		return
	}
	p.sourceRelation(s, nil) // This only checks the columns.
	p.remember(&object{Create: s})
}

// remember keeps a source, a view or a table given by its 'path' under its name until the session ends.
func (p *planner) remember(o *object) {
	name := p.objectName(p.current, o.Name)
	if !o.Temporary {
		p.needDatabase(o.Name.Pos, name.namespace)
	}
	earlier := p.objects[name]
	if earlier == nil {
		p.objects[name] = o
	} else if !o.IfNotExists {
		o.Name.Fail("rename one of the two", "%s was already declared at %s", o.Name, earlier.Pos)
	}
}

// createCatalog plans a CREATE CATALOG. The flag --warehouse defines a catalog too, and the script may replace that one
// by creating a catalog of the same name.
func (p *planner) createCatalog(s *sql.Create) {
	name := s.Name.String()
	if earlier := p.catalogs[name]; earlier != nil && earlier != p.flagged {
		if !s.IfNotExists {
			s.Name.Fail("rename one of the two", "there is already a catalog %s", name)
		}
		return
	}
	r := option.NewReader(s.Options.Map())
	c := &namedCatalog{defaultDatabase: checkedName(s.Pos, r.String("default-database", catalog.DefaultDatabase))}
	switch r.Required("type", "paimon") {
	case "paimon":
		c.store = p.openWarehouse(s, r)
	case "generic_in_memory":
		c.databases = []string{c.defaultDatabase}
	default:
		r.Fail("type", "use 'type' = 'paimon'",
			"names the catalog type %s, which is not supported", s.Options.Map()["type"])
	}
	check(s.Pos, s.Options, r.Err())
	for _, o := range s.Options {
		if key, isDefault := strings.CutPrefix(o.Key, "table-default."); isDefault {
			o.Key = key
			c.tableDefaults = append(c.tableDefaults, o)
			continue
		}
		if closest := suggest.Closest(o.Key, r.Asked()); closest != "" && closest != o.Key {
			o.Fail("did you mean '"+closest+"'?", "'%s' is not an option of a catalog", o.Key)
		}
		if !slices.Contains(r.Asked(), o.Key) {
			p.noteUnused("'" + o.Key + "'")
		}
	}
	p.catalogs[name] = c
	if c.store != nil {
		p.addDatabase(s.Pos, c, c.defaultDatabase)
	}
}

// openWarehouse opens the store of a Paimon catalog. It leaves any error in the option reader.
func (p *planner) openWarehouse(s *sql.Create, r *option.Reader) storage.Store {
	if metastore := r.String("metastore", "filesystem"); !strings.EqualFold(metastore, "filesystem") {
		r.Fail("metastore", "remove it; the warehouse's folders are then the catalog",
			"is %s, which is not supported", metastore)
	}
	store, err := storage.Open(r.Required("warehouse", "/data/lake"), r)
	if err != nil {
		r.Fail("warehouse", storage.Hint, "cannot be used: %v", err)
		return nil
	}
	if location := store.Location("."); p.flagged != nil && p.flagged.store.Location(".") != location {
		p.warn(s.Pos, "the catalog %s has its own warehouse, %s; --warehouse does not replace it", s.Name, location)
	}
	return store
}

// createDatabase accepts a database that exists, even without IF NOT EXISTS, because a job's script is run again at
// every restart.
func (p *planner) createDatabase(s *sql.Create) {
	database := p.namespace(s.Name.Pos, p.current, s.Name.Parts)
	_, c := p.namedCatalog(s.Name.Pos, database.catalog)
	p.addDatabase(s.Pos, c, database.database)
}

// addDatabase creates a database unless it exists.
func (p *planner) addDatabase(at sql.Pos, c *namedCatalog, name string) {
	if slices.Contains(p.databases(at, c), name) {
		return
	}
	if c.store == nil {
		c.databases = append(c.databases, name)
		return
	}
	place := catalog.DatabaseAt(c.store, name)
	p.created[place.String()] = true
	p.change(at, place, "create the database "+name, p.catalog.CreateDatabase(place))
}
