package dataevolution

import (
	"fmt"
	"slices"

	"merger/internal/paimon"
	"merger/schema"
)

// A change is the files that one writer has prepared from an earlier snapshot, its base, and now wants to commit. A row
// range is some rows with consecutive row ids, and the files that hold their columns. An update adds a column file to a
// row range: a file with new values of some columns. A row range's anchor is its oldest file, not counting the separate
// files of BLOB and VECTOR columns.

// Rule names a way in which another writer's commit can make a change invalid. Users see the rule in the error, and
// docs/reference/tables-without-a-key.md lists all rules.
type Rule string

const (
	// FilesGone means that a file which the change replaces, or in which it deletes rows, is gone or has had further
	// rows deleted.
	FilesGone Rule = "C1"
	// Renumbered means that the rows which the change replaces or deletes have been given new ids.
	Renumbered Rule = "C2"
	// RangeGone means that the rows for which the change writes a column are no longer one row range.
	RangeGone Rule = "C3"
	// RangesOverlap means that a row range which the change combines with others, or splits, has a new column file.
	RangesOverlap Rule = "C4"
	// IndexUncovered means that rows which the change indexes are gone, or have been indexed by another writer.
	IndexUncovered Rule = "C5"
	// ColumnWritten means that a column which the change writes has been written in the same row range.
	ColumnWritten Rule = "C6"
	// RangeWritten means that a row range which the change rewrites under new ids has a new column file.
	RangeWritten Rule = "C7"
	// ColumnRead means that values which the change was derived from have been changed.
	ColumnRead Rule = "stale read"
	// Expired means that snapshots or files which are needed to check or to commit the change have been deleted.
	Expired Rule = "expired"
)

// Conflict is the error for a change that another writer's commit has made invalid. Preparing the change again, from
// the newest snapshot, can succeed.
type Conflict struct {
	Rule  Rule
	Cause string
}

func (c *Conflict) Error() string { return fmt.Sprintf("%s (conflict: %s)", c.Cause, c.Rule) }

func conflict(rule Rule, format string, args ...any) error {
	return &Conflict{Rule: rule, Cause: fmt.Sprintf(format, args...)}
}

// checkSameRows checks that a row range still has the rows, the row ids and the deleted rows that a writer saw. Current
// is the row range that now has the seen row range's anchor, or nil.
func checkSameRows(seen, current *RowRange) error {
	switch {
	case current == nil || current.Anchor().Name != seen.Anchor().Name:
		return conflict(FilesGone, "the files of the rows %s have been compacted or removed", seen.Range)
	case current.DeletedRows != seen.DeletedRows:
		return conflict(FilesGone, "some of the rows %s have been deleted", seen.Range)
	case current.Range != seen.Range && seen.hasRowIDs():
		return conflict(Renumbered, "the rows %s have been given new ids", seen.Range)
	}
	return nil
}

// checkColumnFilesFit checks that each column file of the change still matches a row range of the table.
func (r *resolution) checkColumnFilesFit() error {
	layouts := r.layoutsBefore()
	for _, file := range r.change.columnFiles() {
		layout, err := layouts.get(file.Bucket)
		if err != nil {
			return err
		}
		if !layout.fits(file.DataFile) {
			return conflict(RangeGone, "the rows %s are no longer one row range, "+
				"since they have been compacted, renumbered or removed", RangeOf(file.DataFile))
		}
	}
	return nil
}

// checkNoOverlaps checks that the files which a compaction leaves still form row ranges. They do not if an update has
// added a column file to one of several row ranges that the compaction combines.
func (r *resolution) checkNoOverlaps() error {
	if r.change.Purpose == Edit {
		return nil
	}
	for _, bucket := range r.outcome.Buckets {
		if _, err := RowRanges(bucket.Apply()); err != nil {
			return conflict(RangesOverlap, "rows that were being compacted have been updated: %v", err)
		}
	}
	return nil
}

// checkColumns checks that no other writer has changed a column that the change writes, or that it has read. Since
// lists the files that other writers have added or removed after the change's base.
func (c *TableChange) checkColumns(since []paimon.BucketFile, schemas Schemas) error {
	if c.Exclusive && len(since) > 0 {
		return conflict(ColumnRead, "another writer has changed rows")
	}
	columnFiles := c.columnFiles()
	for _, other := range since {
		hasNewRows := other.FirstRowID == nil || *other.FirstRowID >= c.Base.RowID
		if hasNewRows && c.InsertsAbsent {
			return conflict(ColumnRead,
				"another writer has added rows, which may have the keys that were to be inserted")
		}
		if hasNewRows {
			continue
		}
		if err := c.checkAgainstUpdate(other.DataFile, columnFiles, schemas); err != nil {
			return err
		}
	}
	return nil
}

// checkAgainstUpdate is checkColumns for one file of another writer, which holds rows that existed at the change's
// base.
func (c *TableChange) checkAgainstUpdate(
	other *paimon.DataFile, columnFiles []paimon.BucketFile, schemas Schemas,
) error {
	rows := RangeOf(other)
	otherColumns := schemas.columnsOf(other)
	overlapsUpdate := func(vector DeletionVector) bool { return vector.RowRange.overlaps(rows) }
	changesSameRows := slices.ContainsFunc(c.DeletionVectors, overlapsUpdate)
	for _, file := range columnFiles {
		if !RangeOf(file.DataFile).overlaps(rows) {
			continue
		}
		if name := firstColumnAmong(otherColumns, schemas.fieldIDsOf(file.DataFile)); name != "" {
			return conflict(ColumnWritten, "another writer has changed the column %s in the rows %s", name, rows)
		}
		changesSameRows = true
	}
	readColumn := firstColumnAmong(otherColumns, c.ReadsAnywhere)
	if readColumn == "" && changesSameRows {
		readColumn = firstColumnAmong(otherColumns, c.Reads)
	}
	if readColumn != "" {
		return conflict(ColumnRead,
			"another writer has changed the column %s, which was read, in the rows %s", readColumn, rows)
	}
	return nil
}

// firstColumnAmong returns the name of the first column that has one of some field ids, or "".
func firstColumnAmong(columns schema.Fields, fieldIDs []int) string {
	for _, column := range columns {
		for _, id := range FieldIDs(column) {
			if slices.Contains(fieldIDs, id) {
				return column.Name
			}
		}
	}
	return ""
}
