package dataevolution

import (
	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon"
)

// A row range is some rows with consecutive row ids, and the files that hold their columns. An update writes a column
// file: a further file for the same ids, with only the changed columns. Dedicated files hold BLOB or VECTOR columns,
// and all other files are normal files.

// Purpose says what kind of work a change is.
type Purpose uint8

const (
	// Edit adds rows, writes columns of stored rows, and marks rows as deleted.
	Edit Purpose = iota
	// Overwrite replaces rows with other rows.
	Overwrite
	// Compaction rewrites row ranges, and keeps their row ids.
	Compaction
	// Materialisation rewrites row ranges without their deleted rows, and gives the rows new ids.
	Materialisation
)

// Base identifies the state of the table from which a writer began a change. Programs exchange it as JSON.
type Base struct {
	// Snapshot is the id of the first snapshot that the writer has not seen.
	Snapshot int64
	// RowID is the first row id that the writer has not seen.
	RowID int64
	// OrphanRemovals is how often the table's orphan files, which no snapshot uses, had been removed when the writer
	// began. The change's files are orphans until it is committed, so a later removal may have deleted them.
	OrphanRemovals int64 `json:"Sweeps"`
}

// TableChange is files that have been written but not committed, and what they were derived from. Writers use
// optimistic concurrency control: they prepare a change without a lock, and Resolve then checks it against the table's
// newest snapshot.
type TableChange struct {
	Purpose Purpose
	Base    Base
	// Added lists the new files. Those without row ids get their ids in this order, so each normal file must be
	// followed by its dedicated files.
	Added []paimon.BucketFile
	// Replaced lists the row ranges that the added files replace, as the writer saw them.
	Replaced []*RowRange
	// Removed lists single files that a compaction removes without replacing their whole row range.
	Removed []paimon.BucketFile
	// Drops, if set, selects buckets that lose all the files that they have at the time of the commit.
	Drops func(paimon.BucketID) bool
	// DeletionVectors lists the deletion vectors that change.
	DeletionVectors []DeletionVector
	// Indexes lists the new global indexes, which map the values of a column to row ids.
	Indexes        []*paimon.IndexFile
	DroppedIndexes []*paimon.IndexFile

	// Reads lists the ids of the fields that the writer has read in the row ranges that it changes.
	Reads []int
	// ReadsAnywhere lists the ids of the fields whose values in any row have influenced the change, such as a join key.
	ReadsAnywhere []int
	// InsertsAbsent is set if the change adds rows because the table had no rows with their keys.
	InsertsAbsent bool
	// Exclusive is set if the change depends on all rows of the table, and so conflicts with any other edit.
	Exclusive bool
}

// DeletionVector is the whole new deletion vector of a row range.
type DeletionVector struct {
	// RowRange is the row range as the writer saw it.
	RowRange *RowRange
	// Rows holds the positions of the deleted rows within the row range.
	Rows *roaring.Bitmap
}

// columnFiles returns the added files that hold new values for stored rows.
func (c *TableChange) columnFiles() (files []paimon.BucketFile) {
	if c.Purpose != Edit {
		return nil
	}
	for _, file := range c.Added {
		if file.FirstRowID != nil {
			files = append(files, file)
		}
	}
	return files
}

// NeedsHistory reports whether Resolve must be told which files have been committed since the change's base.
func (c *TableChange) NeedsHistory() bool {
	deletesByValue := len(c.DeletionVectors) > 0 && len(c.Reads) > 0
	return len(c.columnFiles()) > 0 || deletesByValue || len(c.ReadsAnywhere) > 0 || c.InsertsAbsent || c.Exclusive
}

// IsEmpty reports whether committing the change can have no effect.
func (c *TableChange) IsEmpty() bool {
	changesFiles := len(c.Added) > 0 || len(c.Replaced) > 0 || len(c.Removed) > 0 || c.Drops != nil
	changesIndexes := len(c.DeletionVectors) > 0 || len(c.Indexes) > 0 || len(c.DroppedIndexes) > 0
	return !changesFiles && !changesIndexes
}

// commitKind returns Paimon's name for the kind of snapshot that commits the change.
func (c *TableChange) commitKind() string {
	switch {
	case c.Purpose == Compaction, c.Purpose == Materialisation:
		return paimon.Compact
	case c.Purpose == Overwrite, len(c.DeletionVectors) > 0:
		return paimon.Overwrite
	}
	return paimon.Append
}
