// Package config turns a script in Flink SQL into a checked plan. Planning reads the warehouse and writes nothing.
//
// Its types hold merger's internal ones: a plan is for merger's own commands to run.
package config

import (
	"time"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/source/connector"
	"merger/internal/sql"
	"merger/schema"
	"merger/sink/keyless"
)

// Plan is what a script asks for.
type Plan struct {
	// Before and After are the steps on either side of the Job, which is nil if no INSERT reads a source.
	Before, After []Step
	Job           *Job
	// Warnings are what the user should know, each with its place.
	Warnings []string
}

// Step is a *Change, *Values, *Modify, *Edit, *Load, *Query, *Follow, *Compact, *Renumber, *Index, *Expire, *Age, *RemoveOrphans,
// *Tag, *SetConsumers or *Rollback.
type Step = sql.Node

// Change is a change of the catalog.
type Change struct {
	sql.Pos
	// What completes "merger will …".
	What  string
	Apply catalog.Action
	// Drops is the location of the table that it removes, if it does.
	Drops string
	// Alters is set if it gives a table a new version.
	Alters bool
	// Settles, if set, is the table whose buckets or Iceberg metadata must then follow.
	Settles *catalog.Table
	// Outdates may be nil.
	Outdates *OutdatedIndexes
}

// OutdatedIndexes names the columns whose global indexes a Change makes useless. Paimon would look up values of the new
// type among keys of the old one, and miss rows.
type OutdatedIndexes struct {
	// Before and After are the table on either side of the change.
	Before, After *catalog.Table
	FieldIDs      []int
}

// Job is all the INSERTs that read a source.
type Job struct {
	Sources            []*Source
	Tables             []*catalog.Table
	CheckpointInterval time.Duration

	inserts []jobInsert
}

// Source is a source and what becomes of its rows.
type Source struct {
	*connector.Connector
	// Name identifies the source in its tables' snapshots.
	Name  string
	Feeds []*Feed

	// declared names the physical columns of its definition.
	declared []string
}

// Feed is one SELECT of an INSERT, with its views and subqueries inlined.
type Feed struct {
	sql.Pos
	Table *catalog.Table
	// Filter may be nil.
	Filter *expr.Expr
	// Outputs are in the table's order, and leave out the columns that are always null.
	Outputs []Output
	// DropsNulls discards a row that has a null in a NOT NULL column.
	DropsNulls bool

	// copies holds, by a source's field, the ids of the columns that take it as it is.
	copies map[string][]int
}

// Output fills one column of a table.
type Output = plan.Output

// Values is an INSERT that reads nothing. Each feed is one row.
type Values struct {
	sql.Pos
	Table *catalog.Table
	Rows  []*Feed
	// Identity is the same for the same statement at the same rank among its equals in the script.
	Identity string
	// AllOfTable lists the script's INSERTs of values into the same table, this one included.
	AllOfTable []*Values
}

// DataChange is a statement that changes the rows of a table.
type DataChange = Values

// InsertsOfValues returns the steps that are an INSERT INTO … VALUES into a table.
func InsertsOfValues(steps []Step, table *catalog.Table) (inserts []*DataChange) {
	for _, step := range steps {
		if values, is := step.(*Values); is && values.Table.Location() == table.Location() {
			inserts = append(inserts, values)
		}
	}
	return inserts
}

// Into returns the statement for another table that has the same columns. The copy has no identity.
func (c *DataChange) Into(table *catalog.Table) *DataChange {
	copied := &Values{Pos: c.Pos, Table: table}
	for i, row := range c.Rows {
		copied.Rows = append(copied.Rows, new(*row))
		copied.Rows[i].Table = table
	}
	return copied
}

// Modify is UPDATE, or DELETE if the feed has no outputs. The feed reads its own table.
type Modify struct {
	Feed
	// Identity is like that of Values.
	Identity string
}

// Edit is UPDATE, DELETE or MERGE INTO on a table without a key.
type Edit struct {
	sql.Pos
	Table *catalog.Table
	keyless.Edit
	Source []Branch
	// Identity is like that of Values.
	Identity string
}

// Load gives a table without a key the rows of a query, of which there may be none. A key table can only be emptied so.
type Load struct {
	sql.Pos
	Table *catalog.Table
	// Branches have a column for each of the table's. ReadsItself is set if one reads the table.
	Branches    []Branch
	ReadsItself bool
	DropsNulls  bool
	// Overwrites has them replace partitions: those that they lie in if Dynamic, and otherwise those that meet a condition
	// on the values of the partition columns, which may be nil.
	Overwrites, Dynamic bool
	Partitions          *expr.Expr
	// Identity is like that of Values.
	Identity string
}

// Query is a statement that prints rows.
type Query struct {
	sql.Pos
	Fields schema.Fields
	// Branches give the rows. Their first columns are the fields, and the rest are only for the order.
	Branches []Branch
	// If there are Aggregates, one takes each column of the branches, and Results turns them into the only row.
	Aggregates []Aggregate
	Results    []*expr.Expr
	Order      []Ordering
	// Limit is negative if there is none.
	Limit, Offset int64
}

// Branch is a filter and a projection of one input.
type Branch struct {
	// With neither a Scan nor Files, the input is a single row without columns.
	Scan    *Scan
	Files   *connector.Connector
	Filter  *expr.Expr
	Columns []*expr.Expr

	source *sourceUse
}

// Scan reads a table, or one of its system tables.
type Scan struct {
	Table  *paimon.Table
	At     paimon.Version
	System string
}

// Aggregate is COUNT, SUM, MIN or MAX.
type Aggregate struct {
	Function string
	Type     schema.Type
}

// Ordering sorts by one column of a query's branches.
type Ordering struct {
	Column                 int
	Descending, NullsFirst bool
}

// Compact is CALL sys.compact.
type Compact struct {
	sql.Pos
	Table *catalog.Table
	// Partitions is a condition on the values of the partition columns, or nil.
	Partitions *expr.Expr
	// Minor compacts only the buckets that are due.
	Minor bool
	// Materialises makes it CALL sys.materialize_deletion_vectors.
	Materialises bool
}

// Renumber is CALL sys.reassign_row_id.
type Renumber struct {
	sql.Pos
	Table      *catalog.Table
	Partitions *expr.Expr
}

// Index is CALL sys.create_global_index or sys.drop_global_index.
type Index struct {
	sql.Pos
	Table      *catalog.Table
	Partitions *expr.Expr
	Column     int
	Kind       string
	Drops      bool
}

// Expire is CALL sys.expire_snapshots.
type Expire struct {
	sql.Pos
	Table *catalog.Table
	Keep  paimon.Retention
}

// RemoveOrphans is CALL sys.remove_orphan_files.
type RemoveOrphans struct {
	sql.Pos
	Table  *catalog.Table
	Before time.Time
	// DryRun lists the files, and removes none.
	DryRun bool
}

// Rollback is CALL sys.rollback_to.
type Rollback struct {
	sql.Pos
	Table    *catalog.Table
	Snapshot int64
	// To is that snapshot, or a tag or a time.
	To paimon.Version
}

// Tag is CALL sys.create_tag or sys.delete_tag.
type Tag struct {
	sql.Pos
	Table  *catalog.Table
	Name   string
	At     paimon.Version
	Delete bool
	// Life is how long a new tag is kept, or 0 for ever.
	Life time.Duration
	// NewName makes it CALL sys.rename_tag.
	NewName string
}
