package config

import (
	"time"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/sql"
)

// The steps of CALL statements. In all of them, a field Partitions of type *expr.Expr is a condition over a row of the
// table's partition columns, or nil for all partitions.

// Compact is CALL sys.compact or sys.materialize_deletion_vectors.
type Compact struct {
	sql.Pos
	Table      *catalog.Table
	Partitions *expr.Expr
	// Minor compacts only the buckets that the compaction policy finds due.
	Minor bool
	// Materialises is set for sys.materialize_deletion_vectors.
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
	// Column is an index into the table's columns.
	Column int
	// Kind is the index type, such as btree.
	Kind string
	// Drops is set for sys.drop_global_index.
	Drops bool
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
	Table *catalog.Table
	// Before spares all files that were written at this time or later.
	Before time.Time
	// DryRun lists the files, and removes none.
	DryRun bool
}

// Rollback is CALL sys.rollback_to or sys.rollback_to_timestamp.
type Rollback struct {
	sql.Pos
	Table *catalog.Table
	// Snapshot is the id of the snapshot to go back to, or 0 if To is a tag or a time.
	Snapshot int64
	To       paimon.Version
}

// Tag is CALL sys.create_tag, sys.delete_tag or sys.rename_tag.
type Tag struct {
	sql.Pos
	Table *catalog.Table
	Name  string
	// At is the snapshot that a new tag points to.
	At paimon.Version
	// Delete is set for sys.delete_tag.
	Delete bool
	// Life is how long a new tag is kept, or 0 for ever.
	Life time.Duration
	// NewName is set for sys.rename_tag.
	NewName string
}

// Age is a procedure that does at once what a running job does periodically: it expires tags or partitions, or creates
// the automatic tags that are due. If neither Partitions nor Periods is set, it is CALL sys.expire_tags.
type Age struct {
	sql.Pos
	Table *catalog.Table
	// Partitions is set for sys.expire_partitions.
	Partitions bool
	// Periods is set for sys.trigger_tag_automatic_creation.
	Periods bool
	// TagsBefore makes sys.expire_tags also remove the tags that were created before this time. It may be zero.
	TagsBefore time.Time
}

// SetConsumers is CALL sys.reset_consumer or sys.clear_consumers. A consumer is a streaming reader's position, which
// the table stores under the reader's id.
type SetConsumers struct {
	sql.Pos
	Table *catalog.Table
	// ID names one consumer. If ID is "", the step is for all stored consumers that Matches accepts.
	ID      string
	Matches func(id string) bool
	// Next is the snapshot from which the consumers go on, or 0 to remove the consumers.
	Next int64
}
