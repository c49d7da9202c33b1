package dataevolution

import (
	"math"
	"slices"

	"merger/internal/paimon"
	"merger/schema"
)

// Task is neighbouring row ranges of one bucket that are to be rewritten together. A row range is some rows with
// consecutive row ids, and the files that hold their columns. The normal files are all but the separate files of BLOB
// and VECTOR columns.
type Task []*RowRange

// Rows returns the number of rows, including deleted rows.
func (t Task) Rows() (rows int64) {
	for _, rowRange := range t {
		rows += rowRange.Len()
	}
	return rows
}

// ids returns the row ids of the task's rows.
func (t Task) ids() Range { return Range{t[0].First, t[0].First + t.Rows()} }

func (t Task) normalFiles() (files []*paimon.DataFile) {
	for _, rowRange := range t {
		files = append(files, rowRange.Files...)
	}
	return files
}

// bytes returns the size of the normal files.
func (t Task) bytes() int64 { return totalBytes(t.normalFiles()) }

func (t Task) hasDeletedRows() bool {
	return slices.ContainsFunc(t, func(rowRange *RowRange) bool { return rowRange.DeletedRows > 0 })
}

// Versions returns the lowest and the highest version of the normal files. A file's version is the id of the snapshot
// that added it, and each column is read from the file with the highest version that has the column. A compaction gives
// the two versions to its output, so that an update which is committed during the compaction stays newer than the
// output.
func (t Task) Versions() (lowest, highest int64) {
	lowest = math.MaxInt64
	for _, file := range t.normalFiles() {
		lowest = min(lowest, file.MinSequence)
		highest = max(highest, file.MaxSequence)
	}
	return lowest, highest
}

// ColumnVersions returns the version of each column, which is the id of the last snapshot that wrote it, for a
// compaction to store with its output. Without these versions, every column would seem as new as the most recently
// written column, and so the indexes on the other columns would seem out of date. It returns nil if all columns do have
// the highest version.
func (t Task) ColumnVersions(schemas Schemas, columns schema.Fields) *[]int64 {
	versions := make([]int64, len(columns))
	for i, column := range columns {
		for _, rowRange := range t {
			versions[i] = max(versions[i], rowRange.versionOf(schemas, column))
		}
	}
	if _, highest := t.Versions(); slices.Min(versions) == highest {
		return nil
	}
	return &versions
}

// consecutiveRuns divides sorted row ranges wherever the bucket changes, or the row ids have a gap. Only the row ranges
// of one run can be rewritten together.
func consecutiveRuns(rowRanges []*RowRange) (runs []Task) {
	var previous *RowRange
	for _, rowRange := range rowRanges {
		startsRun := previous == nil ||
			previous.Bucket != rowRange.Bucket ||
			(rowRange.hasRowIDs() && previous.End != rowRange.First)
		if startsRun {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], rowRange)
		previous = rowRange
	}
	return runs
}
