package config

import (
	"cmp"
	"slices"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

// A source is Kafka topics or files. The job is the streaming part of a script, which keeps reading sources. A branch
// is one SELECT of a query, once views are inlined and UNION ALLs are flattened. A feed is a branch that the job runs,
// from one source into one table. A DataChange is a statement that runs once, in one commit.

// insert plans an INSERT, and returns its whole tree.
//
// An INSERT that overwrites, or that reads stored tables without following them, is a batch statement and becomes one
// DataChange. Of any other INSERT, each branch that reads a source becomes a feed of the job, and the rows of VALUES
// become a DataChange.
func (p *planner) insert(s *sql.Insert) *plan.Insert {
	table := p.writable(s.Table, s.Hints)
	parts := p.insertedRows(s, table)
	mapping := p.mapColumns(s, table, parts)
	isBatch := s.Overwrite || slices.ContainsFunc(parts, readsStoredTable)
	var overwrite *plan.Overwrite
	if isBatch {
		checkBatchInsert(s, table)
		table = p.tuned(s.Table.Pos, table, s.Hints)
		overwrite = p.overwrite(s, table)
	}

	columnsOfQueries := mapping.columnsOfQueries(parts)
	var all []plan.Node
	// once has the branches that run once, as a statement, and not as part of the job.
	var once []plan.Node
	for i, part := range parts {
		selected := s.Query.Selects[i]
		for _, branch := range plan.Branches(part.node) {
			row, copies := mapping.assignBranch(selected, branch)
			source, readsSource := branch.Relation().(*SourceRelation)
			switch {
			case readsSource && !isBatch && !competes(table, row, columnsOfQueries):
				feed := &Feed{Pos: selected.Pos, Table: table, Filter: branch.Filter, copies: copies}
				branch.Columns = p.addFeed(feed, source, row)
			case (readsSource || isStatefulQuery(branch)) && !isBatch:
				branch.Columns = completeRow(selected.Pos, p.obeyed.Session, table.Schema.Fields, row, false)
				p.addQuery(selected.Pos, table, branch)
			default:
				branch.Columns = completeRow(selected.Pos, p.obeyed.Session, table.Schema.Fields, row, false)
				p.openFiles(selected.Pos, branch)
				once = append(once, branch.Tree(table.Schema.Fields))
			}
			all = append(all, branch.Tree(table.Schema.Fields))
		}
	}
	treeOf := func(branches []plan.Node) *plan.Insert {
		root := &plan.Insert{
			Target:     targetOf(table),
			Input:      &plan.UnionAll{Parts: branches},
			DropsNulls: p.obeyed.dropsNulls,
			Overwrite:  overwrite,
		}
		return plan.PruneColumns(plan.Simplify(root)).(*plan.Insert)
	}

	p.written[table.Location()] = true
	if len(once) < len(all) {
		p.rememberInsert(s, table, mapping.declared)
		p.linkLayers(s, table)
	}
	root := treeOf(all)
	if len(once) > 0 && !p.rebinding {
		change := &DataChange{Pos: s.Pos, Table: table, Root: root, Identity: p.identify(s.Text)}
		if len(once) < len(all) {
			change.Root = treeOf(once)
		}
		p.add(change)
	}
	return root
}

func readsStoredTable(r relation) bool {
	return slices.ContainsFunc(plan.Scans(r.node), func(scan *plan.Scan) bool {
		_, isTable := scan.Relation.(*TableRelation)
		return isTable
	})
}

func checkBatchInsert(s *sql.Insert, table *catalog.Table) {
	if s.Overwrite && !table.Supports(catalog.Overwrite) {
		s.Fail("DELETE the rows, and then INSERT INTO the table",
			"INSERT OVERWRITE is not supported on a table with a primary key or a 'merger.key'")
	}
}

// overwrite returns which partitions an INSERT OVERWRITE replaces. It returns nil for INSERT INTO.
func (p *planner) overwrite(s *sql.Insert, table *catalog.Table) *plan.Overwrite {
	if !s.Overwrite {
		return nil
	}
	keys := table.Schema.PartitionKeys
	return &plan.Overwrite{
		Dynamic:       table.Keyless.DynamicOverwrite && len(keys) > 0,
		Partitions:    p.partitionCondition(table, "", anyPartition(s.Pos, table, [][]sql.Assignment{s.Static})),
		PartitionKeys: keys,
	}
}

// columnMapping says which column of a table each value of an INSERT goes to.
//
// An INSERT matches columns by position, and must keep its meaning when ALTER TABLE adds, moves or drops columns. So
// the values are matched with the version of the table that the script was written for, and from there are followed by
// field id to the columns that the table has now.
type columnMapping struct {
	insert  *sql.Insert
	session expr.Session
	table   *catalog.Table
	// declared is the version of the table's definition that the script was written for.
	declared *schema.Table
	// static has an expression for each declared column that PARTITION (column = value) sets, and nil for the others.
	static []*expr.Expr
	// targets lists the declared columns that the query fills, in the query's order.
	targets []int
}

func (p *planner) mapColumns(s *sql.Insert, table *catalog.Table, parts []relation) *columnMapping {
	m := &columnMapping{insert: s, session: p.obeyed.Session, table: table}
	declared := cmp.Or(p.declared[table.Location()], table.Schema)
	// A query that does not fit the declared version may have been written for the table as it is now.
	if !attempt(func() { m.matchWith(declared, parts) }) {
		m.matchWith(table.Schema, parts)
	}
	return m
}

func (m *columnMapping) matchWith(version *schema.Table, parts []relation) {
	s := m.insert
	fields := version.Fields
	m.declared = version
	m.static = bindAssignments(&expr.Scope{Session: m.session}, fields, s.Static, true)
	m.targets = resolveColumns(fields, s.Columns)
	if s.Columns == nil {
		m.targets = fields.Indexes(fields.Names())
	}
	m.targets = slices.DeleteFunc(m.targets, func(column int) bool { return m.static[column] != nil })
	for i, part := range parts {
		if len(part.fields) != len(m.targets) {
			const hint = "list the columns that it fills, as in INSERT INTO t (a, b); the others are then null"
			s.Query.Selects[i].Fail(hint,
				"this gives %d values for the %d columns of %s", len(part.fields), len(m.targets), m.table.Name)
		}
	}
}

// assignBranch returns an expression for each column of the table that a branch of a SELECT fills, and nil for the
// other columns. Copies maps the name of each source field that the branch copies unchanged to the ids of the columns
// that take it.
func (m *columnMapping) assignBranch(s *sql.Select, branch plan.Branch) (row []*expr.Expr, copies map[string][]int) {
	row = make([]*expr.Expr, len(m.table.Schema.Fields))
	copies = map[string][]int{}
	for column, e := range m.static {
		if e != nil {
			m.assign(row, m.insert.Pos, e, m.declared.Fields[column])
		}
	}
	source, readsSource := branch.Relation().(*SourceRelation)
	for i, column := range m.targets {
		e := branch.Columns[i]
		target := m.declared.Fields[column]
		if index, isCopy := e.AsColumn(); isCopy && readsSource && index < len(source.physical) {
			name := source.physical[index].Name
			copies[name] = append(copies[name], target.ID)
			e = e.WithFingerprint(name)
		}
		// A * stands for several columns, so there may be fewer items than columns.
		item := s.Items[min(i, len(s.Items)-1)]
		m.assign(row, item.Expr.Position(), e, target)
	}
	return row, copies
}

// assign puts an expression for a declared column into the place that the column has in the table's current row.
func (m *columnMapping) assign(row []*expr.Expr, at sql.Pos, e *expr.Expr, declared schema.Field) {
	fields := m.table.Schema.Fields
	column := fields.IndexOfID(declared.ID)
	if column < 0 && plan.IsNull(e) {
		return
	}
	if column < 0 {
		at.Fail("take it out of the query and of the job's CREATE TABLE",
			"this fills the column %s, which has been dropped from %s", declared.Name, m.table.Name)
	}
	row[column] = assignWidened(m.session, at, e, declared, fields[column]).WithFingerprint(e.Fingerprint)
}

// addFeed adds a feed to the job, and returns the feed's expression for each column of its table. Row holds the
// expressions that the query gives.
func (p *planner) addFeed(feed *Feed, r *SourceRelation, row []*expr.Expr) []*expr.Expr {
	p.jobWith(feed.Table)
	source := p.jobSource(feed.Pos, r)
	p.fillEvolved(feed, r, row)
	row = completeRow(feed.Pos, p.obeyed.Session, feed.Table.Schema.Fields, row, source.Sparse)
	feed.Outputs = plan.Outputs(row)
	feed.DropsNulls = p.obeyed.dropsNulls
	if source.DeadLetters || source.Lenient {
		p.createDeadLetters(feed.Pos, feed.Table)
	}
	source.Feeds = append(source.Feeds, feed)
	return row
}

// jobWith adds a table to the job, unless the job has it already, and returns the job.
func (p *planner) jobWith(table *catalog.Table) *Job {
	if p.plan.Job == nil {
		p.plan.Job = &Job{}
	}
	job := p.plan.Job
	job.CheckpointInterval = p.obeyed.checkpointInterval
	if location := table.Location(); p.tables[location] == nil {
		p.tables[location] = table
		job.Tables = append(job.Tables, table)
	}
	return job
}

// createDeadLetters plans to create the table for a table's dead letters, the records that it could not take, unless
// that table exists. It is created before the job starts, so that it can be queried while it is still empty.
func (p *planner) createDeadLetters(at sql.Pos, table *catalog.Table) {
	place := catalog.DeadLettersAt(table.Place())
	schemas := p.schemas(at, place)
	deadLetters, err := table.DeadLetters(schemas)
	check(at, nil, err)
	if len(schemas) == 0 && !p.explaining {
		p.change(at, place, "create the table "+deadLetters.Name, p.catalog.AddSchema(place, nil, deadLetters.Schema))
	}
}
