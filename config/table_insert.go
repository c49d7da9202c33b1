package config

import (
	"slices"

	"merger/internal/catalog"
	"merger/internal/plan"
	"merger/internal/sql"
)

// An INSERT that reads stored tables has one of two meanings. As a statement, it runs once, on the rows that the tables
// have then. As a part of the job, which is the streaming part of the script, it follows the tables: each is then a
// table source. The target is the table that the INSERT fills. This file chooses the meaning.

// Recorded is what a table has recorded of the earlier runs of job files.
type Recorded struct {
	// Statements holds the identities of the statements that have run.
	Statements []string
	// Sources names the sources that the table has read.
	Sources []string
}

// tableReading says how the FROMs of an INSERT bind stored tables.
type tableReading struct {
	// target is set if they become table sources. If it is nil, they are only listed in froms.
	target *catalog.Table
	froms  []storedFrom
}

// storedFrom is a FROM that names a stored table.
type storedFrom struct {
	*sql.From
	table *stored
}

// storedRelation binds a FROM that names a stored table.
func (p *planner) storedRelation(from *sql.From, t *stored) relation {
	switch reading := p.reading; {
	case reading == nil:
	case reading.target != nil:
		return p.tableSource(storedFrom{from, t}, reading.target)
	default:
		reading.froms = append(reading.froms, storedFrom{from, t})
		from = new(*from)
		from.Hints = nil
	}
	return p.tableRelation(from, t).scan()
}

// insertedRows binds each SELECT of an INSERT. If they read stored tables, it binds them twice: first to learn which.
func (p *planner) insertedRows(s *sql.Insert, target *catalog.Table) []relation {
	bind := func(reading *tableReading) []relation {
		p.reading = reading
		clear(p.views)
		defer func() {
			p.reading = nil
			clear(p.views)
		}()
		return p.selects(tableScope{home: p.current}, s.Query)
	}
	listed := &tableReading{}
	parts := bind(listed)
	switch {
	case len(listed.froms) == 0:
		return parts
	case p.followsTables(s, target, listed.froms, parts):
		return bind(&tableReading{target: target})
	}
	return bind(nil)
}

// followsTables reports whether an INSERT that reads stored tables is a part of the job.
func (p *planner) followsTables(s *sql.Insert, target *catalog.Table, froms []storedFrom, parts []relation) bool {
	var readsFiles, readsKafka, readsSystemTable bool
	for _, part := range parts {
		for _, scan := range plan.Scans(part.node) {
			switch r := scan.Relation.(type) {
			case *TableRelation:
				readsSystemTable = readsSystemTable || r.System != ""
			case *SourceRelation:
				isFiles := r.options(p.settings)["connector"] == "filesystem"
				readsFiles = readsFiles || isFiles
				readsKafka = readsKafka || !isFiles
			}
		}
	}
	if s.Overwrite || readsSystemTable {
		return false
	}
	if p.rebinding || readsKafka {
		return true
	}

	// An INSERT keeps the meaning with which it has run. With the other, it would insert its rows again.
	var recorded Recorded
	stored := p.plan.StoredAs(target)
	if p.Restartable && p.ReadRecorded != nil && !p.created[target.Location()] && stored != nil {
		recorded = p.ReadRecorded(s.Pos, stored)
	}
	hasBeenRead := func(from storedFrom) bool { return slices.Contains(recorded.Sources, p.tableSourceName(from)) }
	hasKey := len(target.Key) > 0
	switch {
	case slices.Contains(recorded.Statements, identityOf(s.Text, p.statements[s.Text]+1)):
		return false
	case slices.ContainsFunc(froms, hasBeenRead), slices.ContainsFunc(froms, storedFrom.hasStreamingHint):
		return true
	case !p.Restartable:
		return false
	case readsFiles && hasKey:
		return true
	case !slices.ContainsFunc(froms, p.mayChange):
		return false
	case hasKey:
		return !p.obeyed.isBatch || p.isNextLayer(froms)
	}
	return p.followsIntoAppendTable(s, froms)
}

// followsIntoAppendTable is the last case of followsTables: a job file's INSERT into a table without a key.
func (p *planner) followsIntoAppendTable(s *sql.Insert, froms []storedFrom) bool {
	if p.obeyed.isBatch {
		return false
	}
	givesMoreThanInserts := func(from storedFrom) bool {
		return len(catalog.KeyOf(from.table.latest())) > 0 || !p.version(from.From).IsLatest()
	}
	if p.isNextLayer(froms) && !slices.ContainsFunc(froms, givesMoreThanInserts) {
		return true
	}
	if slices.ContainsFunc(froms, p.isFilledByJob) || p.settings[modeKey] != "" {
		p.warn(s.Pos, "this INSERT runs only once, since its table has no key; to have it follow what it reads, write "+
			"/*+ OPTIONS('scan.mode' = 'latest-full') */ after %s", froms[0].Name)
	}
	return false
}

func (p *planner) isFilledByJob(from storedFrom) bool {
	return p.tables[from.table.place.String()] != nil
}

// isNextLayer reports whether some FROMs read a table that the job fills, and no statement has come in between that
// must wait for the job.
func (p *planner) isNextLayer(froms []storedFrom) bool {
	waitsForJob := func(step Step) bool {
		_, isQuery := step.(*Query)
		change, isChange := step.(*DataChange)
		return !isQuery && (!isChange || !change.InsertsValues())
	}
	return slices.ContainsFunc(froms, p.isFilledByJob) && !slices.ContainsFunc(p.plan.After, waitsForJob)
}
