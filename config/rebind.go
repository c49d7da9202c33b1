package config

import (
	"context"
	"maps"
	"slices"

	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/schema"
)

// jobInsert is an INSERT of a job, with all that it takes to bind it again.
type jobInsert struct {
	*sql.Insert
	session *Session
}

// rememberInsert keeps an INSERT with the session as it stands, and the version of its table that it was written for.
func (p *planner) rememberInsert(s *sql.Insert, table *catalog.Table, declared *schema.Table) {
	session := new(*p.Session)
	session.catalog = catalog.Catalog{}
	session.catalogs = maps.Clone(p.catalogs)
	session.objects = maps.Clone(p.objects)
	session.settings = maps.Clone(p.settings)
	session.declared = map[string]*schema.Table{table.Location(): declared}
	p.plan.Job.inserts = append(p.plan.Job.inserts, jobInsert{s, session})
}

// Rebind returns the job for its tables as they are now. Its queries follow their columns by id, and one that no longer
// fits is an *sql.Error. The plan's first steps give the tables the fields, which may be none, that a source has outgrown.
func (j *Job) Rebind(ctx context.Context, source *Source, fields schema.Fields) (plan *Plan, err error) {
	defer sql.Catch(&err)
	p := newPlanner(ctx, new(*j.inserts[0].session))
	p.plan.Job = j
	if source != nil {
		p.evolve(source, fields)
	}
	p.rebind()
	return p.plan, nil
}

// rebind replaces the job with one whose sources have the fields that its tables have recorded for them.
func (p *planner) rebind() {
	old := p.plan.Job
	p.evolved = map[string]schema.Fields{}
	for _, table := range old.Tables {
		for name, fields := range evolvedFields(old.inserts[0].Pos, p.reread(old.inserts[0].Pos, table).latest()) {
			p.evolved[name] = widest(p.evolved[name], fields)
		}
	}
	// A table may have joined the job since, or a crash have come between two tables.
	for _, source := range old.Sources {
		if source.Evolves {
			p.evolve(source, p.evolved[source.Name])
		}
	}
	outer := p.Session
	unused := p.unused
	p.plan.Job = nil
	p.tables = map[string]*catalog.Table{}
	p.sources = map[string]*jobSource{}
	p.rebinding = true
	for _, s := range old.inserts {
		p.Session = new(*s.session)
		p.catalog = outer.catalog
		p.relations = 0
		p.insert(s.Insert)
		outer.catalog = p.catalog
	}
	p.Session = outer
	p.unused = unused
}

// reread returns the definitions that a table has now.
func (p *planner) reread(at sql.Pos, table *catalog.Table) *stored {
	schemas, err := p.catalog.Schemas(p.ctx, table.Place())
	check(at, nil, err)
	if len(schemas) == 0 {
		at.Fail("start the job again", "the table %s has been dropped", table.Name)
	}
	return &stored{table.Name, table.Place(), schemas}
}

func (j *Job) hasEvolved() bool {
	return slices.ContainsFunc(j.Tables, func(t *catalog.Table) bool { return t.Schema.Options[evolvedOption] != "" })
}

// SameVersions reports whether a job that was bound again has the definitions that it had.
func (j *Job) SameVersions(before *Job) bool {
	return slices.EqualFunc(j.Tables, before.Tables, func(a, b *catalog.Table) bool { return a.Schema.ID == b.Schema.ID })
}
