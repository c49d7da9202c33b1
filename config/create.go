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
		p.viewRelation(view)
		p.remember(view)
	default:
		s = p.expandLike(s)
		checkColumnNames(s)
		for _, o := range s.Options {
			if o.Key != "connector" && strings.EqualFold(o.Key, "connector") {
				o.Fail("write 'connector'", "'%s' is not an option, since the names of options are case-sensitive", o.Key)
			}
		}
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
	name := s.Name.String()
	options := s.Options.Map()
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
			o.Key = key
			c.tableDefaults = append(c.tableDefaults, o)
		} else if closest := suggest.Closest(o.Key, r.Asked()); closest != "" && closest != o.Key {
			o.Fail("did you mean '"+closest+"'?", "'%s' is not an option of a catalog", o.Key)
		} else if !slices.Contains(r.Asked(), o.Key) {
			p.noteUnused("'" + o.Key + "'")
		}
	}
	p.catalogs[name] = c
	if c.store != nil && !slices.Contains(p.databases(s.Pos, c), c.defaultDatabase) {
		p.addDatabase(s.Pos, c, c.defaultDatabase)
	}
}

func (p *planner) openWarehouse(s *sql.Create, r *option.Reader, c *namedCatalog) {
	if metastore := r.String("metastore", "filesystem"); !strings.EqualFold(metastore, "filesystem") {
		r.Fail("metastore", "remove it; the warehouse's folders are then the catalog", "is %s, which is not supported", metastore)
	}
	var err error
	c.store, err = storage.Open(r.Required("warehouse", "/data/lake"), r)
	if err != nil {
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
	p.created[place.String()] = true
	p.change(at, place, "create the database "+name, p.catalog.CreateDatabase(place))
}
