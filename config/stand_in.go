package config

import (
	"context"
	"maps"

	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/schema"
)

// A job is the INSERTs of a script that stream from sources. A stand-in is a table with the definition of one of the
// job's tables, which a rebuild fills in that table's place.

// Into returns a job that has only the INSERTs into some tables, and writes to their stand-ins. The map's keys are the
// locations of those tables.
func (j *Job) Into(ctx context.Context, standIns map[string]*catalog.Table) (job *Job, err error) {
	defer sql.Catch(&err)
	p := newPlanner(ctx, new(*j.inserts[0].session))
	for _, table := range j.Tables {
		for name, fields := range evolvedFields(j.Position(), table.Schema) {
			p.evolved[name] = widest(p.evolved[name], fields)
		}
	}
	maps.Copy(p.tables, standIns)
	var inserts []jobInsert
	for _, s := range j.inserts {
		// An INSERT's session declares just one table, which is the one that the INSERT writes.
		for location, declared := range s.session.declared {
			if standIn := standIns[location]; standIn != nil {
				s.session = new(*s.session)
				s.session.declared = map[string]*schema.Table{standIn.Location(): declared}
				inserts = append(inserts, s)
			}
		}
	}
	p.bindAgain(inserts)
	return p.plan.Job, nil
}
