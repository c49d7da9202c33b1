package config

import (
	"slices"

	"merger/internal/catalog"
	"merger/internal/plan"
	"merger/internal/sql"
)

// The job is the streaming part of a script. It may follow or look up a stored table that it fills itself. The job's
// tables then form layers. A table source is a stored table that the job follows.

// dependency says that one of the job's tables is filled from a stored table.
type dependency struct {
	// location is that of the stored table.
	location string
	isLookup bool
	// isReadOnce is set if rows that the stored table gets too late are missed, also by an endless job.
	isReadOnce bool
}

// dependencies returns the dependencies of each of the job's tables, by its location.
func (j *Job) dependencies() map[string][]dependency {
	all := map[string][]dependency{}
	for _, s := range j.Sources {
		read := s.Table()
		if read == nil || read.IsPinned {
			continue
		}
		for _, table := range s.Tables() {
			d := dependency{location: read.Table.Location(), isReadOnce: read.IsBatch}
			all[table.Location()] = append(all[table.Location()], d)
		}
	}
	for _, query := range j.Queries {
		for _, lookup := range plan.NodesOf[*plan.Lookup](query.Root) {
			d := dependency{location: lookedUp(lookup).Table.Location(), isLookup: true, isReadOnce: true}
			all[query.Table.Location()] = append(all[query.Table.Location()], d)
		}
	}
	return all
}

// ReadsStoredTables reports whether one of the job's tables is filled from a table source.
func (j *Job) ReadsStoredTables(table *catalog.Table) bool {
	return slices.ContainsFunc(j.Sources, func(s *Source) bool { return s.Table() != nil && s.Fills(table) })
}

// linkLayers is called after an INSERT into a table has joined the job.
func (p *planner) linkLayers(s *sql.Insert, target *catalog.Table) {
	job := p.plan.Job
	for _, source := range job.Sources {
		if read := source.Table(); read != nil {
			read.IsFilledByJob = p.tables[read.Table.Location()] != nil
		}
	}
	dependencies := job.dependencies()
	isReached := map[string]bool{}
	var follow func(location string)
	follow = func(location string) {
		for _, d := range dependencies[location] {
			if !d.isLookup && !isReached[d.location] {
				isReached[d.location] = true
				follow(d.location)
			}
		}
	}
	follow(target.Location())
	if isReached[target.Location()] {
		s.Fail("fill another table, or run this INSERT once, with merger sql",
			"the rows of %s would flow back into it, without end", target.Name)
	}
	if !p.rebinding {
		p.runBeforeJob(s.Pos, dependencies[target.Location()])
	}
}

// runBeforeJob sees to it that the job finds the rows that earlier statements give some tables. A statement that
// follows the job's first INSERT would otherwise wait for the job.
func (p *planner) runBeforeJob(at sql.Pos, dependencies []dependency) {
	isNeeded := map[string]bool{}
	for _, d := range dependencies {
		isNeeded[d.location] = true
	}
	var moved []Step
	for i, step := range slices.Backward(p.plan.After) {
		change, isChange := step.(*DataChange)
		if !isChange || !isNeeded[change.Table.Location()] {
			continue
		}
		for _, location := range change.tablesUsed() {
			if p.tables[location] != nil && !change.InsertsValues() {
				at.Fail("move that statement in front of the job's INSERTs, or run this INSERT in a job of its own",
					"this INSERT reads %s, which the statement at %s changes only after the job", change.Table.Name,
					change.Pos)
			}
			isNeeded[location] = true
		}
		moved = slices.Insert(moved, 0, step)
		p.plan.After = slices.Delete(p.plan.After, i, i+1)
	}
	p.plan.Before = append(p.plan.Before, moved...)
}

// tablesUsed returns the locations of the tables that a statement writes or reads.
func (c *DataChange) tablesUsed() []string {
	locations := []string{c.Table.Location()}
	for _, scan := range plan.Scans(c.Root) {
		if relation, isTable := scan.Relation.(*TableRelation); isTable {
			locations = append(locations, relation.Table.Location())
		}
	}
	for _, lookup := range plan.NodesOf[*plan.Lookup](c.Root) {
		locations = append(locations, lookedUp(lookup).Table.Location())
	}
	return locations
}

// Phases returns the tables that a run of the job fills in each of its phases. A phase but the last ends when its
// tables have caught up with their sources.
//
// A job that ends has a phase for each layer. An endless job fills all tables in its last phase. Before that, it has
// phases only for the tables that are looked up or read as a batch, and for the layers below them.
func (j *Job) Phases(isEndless bool) (phases [][]*catalog.Table) {
	dependencies := j.dependencies()
	isOwn := map[string]bool{}
	for _, table := range j.Tables {
		isOwn[table.Location()] = true
	}
	// Lookups may form a cycle. It is cut where the walk meets a table again.
	layers := map[string]int{}
	var layerOf func(location string) int
	layerOf = func(location string) int {
		if _, isKnown := layers[location]; !isKnown {
			layers[location] = -1
			layer := 0
			for _, d := range dependencies[location] {
				if isOwn[d.location] {
					layer = max(layer, layerOf(d.location)+1)
				}
			}
			layers[location] = layer
		}
		return layers[location]
	}
	isAwaited := awaited(dependencies)
	phases = make([][]*catalog.Table, len(j.Tables))
	for _, table := range j.Tables {
		layer := layerOf(table.Location())
		if !isEndless || isAwaited[table.Location()] {
			phases[layer] = append(phases[layer], table)
		}
	}
	phases = slices.DeleteFunc(phases, func(tables []*catalog.Table) bool { return tables == nil })
	if isEndless {
		phases = append(phases, j.Tables)
	}
	return phases
}

// awaited marks the tables that another table reads once, and all that those are filled from.
func awaited(dependencies map[string][]dependency) map[string]bool {
	isAwaited := map[string]bool{}
	var mark func(location string)
	mark = func(location string) {
		if isAwaited[location] {
			return
		}
		isAwaited[location] = true
		for _, d := range dependencies[location] {
			mark(d.location)
		}
	}
	for location, ofTable := range dependencies {
		for _, d := range ofTable {
			if d.isReadOnce && d.location != location {
				mark(d.location)
			}
		}
	}
	return isAwaited
}
