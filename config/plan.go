// Package config turns a script in Flink SQL into a checked Plan.
//
// A source is a CREATE TABLE that describes Kafka topics or files to read. The package keeps the session (catalogs,
// sources, views and settings), resolves names, checks DDL, and binds each query and each statement that changes rows
// to a tree of package plan. Planning reads the warehouse and writes nothing: the package command carries the Plan out.
//
// A mistake in the script is reported by sql.Pos.Fail, which unwinds to Session.Plan. So the functions of this package
// return no errors, and a call of Fail or check does not return if there is a mistake.
//
// Concurrency: a Session serves one goroutine. A finished Plan is only read, and goroutines may share it.
//
// The types here hold merger's internal types. They are for merger's own commands, and are no API for other programs.
package config

import (
	"slices"
	"time"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/source/connector"
	"merger/internal/sql"
	"merger/schema"
)

// Plan is what a script asks for.
type Plan struct {
	// Before are the steps that run before the job. They include every CatalogChange that creates, alters or drops
	// something. If there is no job, Before holds all the steps.
	Before []Step
	// Job is nil if no INSERT streams from a source.
	Job *Job
	// After are the other steps, which follow the job's first INSERT in the script.
	After []Step
	// Warnings are what the user should know, each with its place in the script.
	Warnings []string
	// FirstEdit is the place of the first statement that changes or removes stored rows, or nil if there is none.
	FirstEdit *sql.Pos
}

// Step is one thing that a script does outside its job: a *Query, *Follow, *DataChange or *CatalogChange, or one of
// the types in procedure_steps.go.
type Step = sql.Node

// Query is a statement that prints rows: SELECT, SHOW, DESCRIBE or EXPLAIN.
type Query struct {
	sql.Pos
	Root plan.Node
}

// DataChange is a statement that changes the rows of a table in one commit: INSERT, UPDATE, DELETE, MERGE INTO or
// TRUNCATE. An INSERT that reads a source is part of the Job instead, unless it overwrites or also reads a stored
// table without following it; see table_insert.go.
type DataChange struct {
	sql.Pos
	Table *catalog.Table
	// Root is a *plan.Insert or a *plan.Edit.
	Root plan.Node
	// Identity names the statement in the table's list of statements that have run, so that a restart does not run it
	// again. See once.go.
	Identity string
	// Siblings is set for an INSERT of values. It lists all of the script's INSERTs of values into the same table, this
	// one included.
	Siblings []*DataChange
}

// InsertsValues reports whether the statement is an INSERT INTO … VALUES.
func (c *DataChange) InsertsValues() bool {
	insert, isInsert := c.Root.(*plan.Insert)
	return isInsert && insert.IsOfValues()
}

// InsertsOfValues returns the steps that are an INSERT INTO … VALUES into a table.
func InsertsOfValues(steps []Step, table *catalog.Table) (inserts []*DataChange) {
	for _, step := range steps {
		change, isDataChange := step.(*DataChange)
		if isDataChange && change.Table.Location() == table.Location() && change.InsertsValues() {
			inserts = append(inserts, change)
		}
	}
	return inserts
}

// Into returns a copy of an INSERT of values that writes to another table with the same columns. The copy's Identity is
// empty.
func (c *DataChange) Into(table *catalog.Table) *DataChange {
	insert := *c.Root.(*plan.Insert)
	insert.Target = targetOf(table)
	return &DataChange{Pos: c.Pos, Table: table, Root: &insert}
}

// CatalogChange creates, alters or drops a table or a database, or writes a receipt: a small file that records that a
// statement has run.
type CatalogChange struct {
	sql.Pos
	// What completes the sentence "A run will …".
	What  string
	Apply catalog.Action
	// Drops is the location of the table that the change removes, or "".
	Drops string
	// Renames is set if the change moves a table.
	Renames *catalog.Rename
	// Alters is set if the change gives a table a new schema version.
	Alters bool
	// Rescales is the table under its new definition if the change gives the table another number of buckets, and
	// otherwise nil.
	Rescales *catalog.Table
	// Settles is the table whose files must be made to match its new definition after the change, or nil. Its rows are
	// then moved into a new number of buckets, or its Iceberg metadata is written.
	Settles *catalog.Table
	// Outdates is nil unless the change makes global indexes useless. Such an index maps a column's values to row ids.
	Outdates *OutdatedIndexes
}

// OutdatedIndexes names the columns whose global indexes must be dropped, because a CatalogChange drops or retypes the
// columns. Paimon would look up values of the new type among keys of the old type, and miss rows.
type OutdatedIndexes struct {
	// Before is the table as it is before the change.
	Before *catalog.Table
	// After is the table as it is after the change.
	After    *catalog.Table
	FieldIDs []int
}

// Job is all the INSERTs of a script that stream from a source. They run together, as one streaming job.
type Job struct {
	Sources []*Source
	Tables  []*catalog.Table
	// Queries are the SELECTs that have an operator, such as a join. The other SELECTs are the Feeds of the sources.
	Queries []*StatefulQuery
	// CheckpointInterval is how long the rows that the job has read may wait before they are merged and committed.
	CheckpointInterval time.Duration

	inserts []jobInsert
}

// Position returns the place of the job's first INSERT.
func (j *Job) Position() sql.Pos { return j.inserts[0].Pos }

// FeedInDefaultZone returns a feed whose results depend on the time zone, if the script has not set a zone for all of
// the job's INSERTs. Otherwise it returns nil.
func (j *Job) FeedInDefaultZone() *Feed {
	if !slices.ContainsFunc(j.inserts, func(s jobInsert) bool { return !s.session.obeyed.hasZone }) {
		return nil
	}
	for _, source := range j.Sources {
		for _, feed := range source.Feeds {
			usesZone := slices.ContainsFunc(feed.Outputs, func(output plan.Output) bool { return output.UsesZone })
			if usesZone || (feed.Filter != nil && feed.Filter.UsesZone) {
				return feed
			}
		}
	}
	return nil
}

// Source is a source that the job reads.
type Source struct {
	*connector.Connector
	// Name is the name under which each table that the source fills stores how far it has read the source.
	Name  string
	Feeds []*Feed
	// Fields are the columns of a decoded row: the physical columns, and then the metadata.
	Fields schema.Fields

	job *Job
	// declared names the physical columns in the source's CREATE TABLE.
	declared []string
}

// Feed is one branch of an INSERT's plan: the way from the scan of one source, through a filter and a projection, into
// one table. Views and subqueries are inlined, so its expressions read the source's row.
type Feed struct {
	// Pos is the place of the SELECT.
	sql.Pos
	Table *catalog.Table
	// Filter is nil if every row passes.
	Filter *expr.Expr
	// Outputs are the expressions for the table's columns, in the columns' order. They leave out the columns that are
	// always null.
	Outputs []plan.Output
	// DropsNulls discards a row that has a null in a NOT NULL column, instead of failing.
	DropsNulls bool

	// copies maps the name of a source field to the ids of the columns into which the feed copies the field unchanged.
	// When the field's type widens, so do the types of these columns.
	copies map[string][]int
}

// fills reports whether the feed can give a column a value.
func (f *Feed) fills(column int) bool {
	return slices.ContainsFunc(f.Outputs, func(output plan.Output) bool { return output.Column == column })
}
