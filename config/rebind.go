package config

import (
	"context"
	"maps"
	"slices"

	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/schema"
)

// A job is the INSERTs of a script that stream from sources (Kafka topics or files). It is bound again when one of its
// tables is altered, or when a source has evolved fields: fields that its records have but its CREATE TABLE lacks, or
// has with a narrower type. The tables get columns for those fields, and record the fields in an option.

// jobInsert is an INSERT of a job, and the session as it was at that statement. Both are needed to bind it again.
type jobInsert struct {
	*sql.Insert
	session *Session
}

// rememberInsert keeps an INSERT with a copy of the session. Declared is the definition of the table that the INSERT
// was written for, by which its columns are found again after they have been renamed or moved.
func (p *planner) rememberInsert(s *sql.Insert, table *catalog.Table, declared *schema.Table) {
	session := new(*p.Session)
	session.catalog = catalog.Catalog{}
	session.catalogs = maps.Clone(p.catalogs)
	session.objects = maps.Clone(p.objects)
	session.settings = maps.Clone(p.settings)
	session.declared = map[string]*schema.Table{table.Location(): declared}
	p.plan.Job.inserts = append(p.plan.Job.inserts, jobInsert{s, session})
}

// Rebind plans the job again for its tables as they are now. Each INSERT finds its columns by field id, so they may
// have been renamed or moved. An INSERT that no longer fits its table gives an *sql.Error.
//
// Source is nil, or a source in whose records the given evolved fields have just been found. The steps in Plan.Before
// then add or widen the columns for them, in the tables that the source fills.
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

// rebind binds all INSERTs of the job again. Each source gets the evolved fields that any table has recorded for it.
func (p *planner) rebind() {
	old := p.plan.Job
	p.evolved = map[string]schema.Fields{}
	at := old.inserts[0].Pos
	for _, table := range old.Tables {
		for name, fields := range evolvedFields(at, p.reread(at, table).latest()) {
			p.evolved[name] = widest(p.evolved[name], fields)
		}
	}
	// A table may lack some of those fields, if it has joined the job later or a crash came before it was altered.
	for _, source := range old.Sources {
		if source.Evolves {
			p.evolve(source, p.evolved[source.Name])
		}
	}
	p.tables = map[string]*catalog.Table{}
	p.bindAgain(old.inserts)
}

// bindAgain gives the plan a new job, made of some INSERTs.
func (p *planner) bindAgain(inserts []jobInsert) {
	outer := p.Session
	unused := p.unused
	p.plan.Job = nil
	p.sources = map[string]*jobSource{}
	p.rebinding = true
	for _, s := range inserts {
		p.Session = new(*s.session)
		p.catalog = outer.catalog
		p.relations = 0
		p.insert(s.Insert)
		outer.catalog = p.catalog
	}
	p.Session = outer
	p.unused = unused
}

// reread reads all versions of a table's definition from storage.
func (p *planner) reread(at sql.Pos, table *catalog.Table) *stored {
	schemas, err := p.catalog.Schemas(p.ctx, table.Place())
	check(at, nil, err)
	if len(schemas) == 0 {
		at.Fail("start the job again", "the table %s has been dropped", table.Name)
	}
	return &stored{table.Name, table.Place(), schemas}
}

// hasEvolved reports whether any table of the job has recorded evolved fields.
func (j *Job) hasEvolved() bool {
	hasEvolvedFields := func(table *catalog.Table) bool { return table.Schema.Options[evolvedOption] != "" }
	return slices.ContainsFunc(j.Tables, hasEvolvedFields)
}

// SameVersions reports whether a job that was bound again has the same version of each table's definition as before.
func (j *Job) SameVersions(before *Job) bool {
	sameVersion := func(a, b *catalog.Table) bool { return a.Schema.ID == b.Schema.ID }
	return slices.EqualFunc(j.Tables, before.Tables, sameVersion)
}
