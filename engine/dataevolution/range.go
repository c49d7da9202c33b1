// Package dataevolution makes the decisions for a table without a primary key: which files form a row range, which file
// provides a column, whether a writer's uncommitted change conflicts with other writers' commits, and what to compact.
//
// In a data-evolution table, every row has an id, and a data file holds some columns for a range of consecutive ids.
// An update writes a new file with only the changed columns, for the same ids. All files with the same ids form a row
// range, and each column is read from the newest file of the row range that has the column. A file's version, which
// Paimon stores as its sequence number, is the id of the snapshot that added the file.
//
// BLOB and VECTOR columns may lie in dedicated files, which can cover part of a row range. All other files are called
// normal files. A plain append table, which has no data evolution, is the simple case: each file is a row range of its
// own, whose ids count from 0.
//
// The package does no I/O, and changes none of its arguments unless a comment says so. So it is safe for concurrent
// use. Its functions take merger's internal types; other programs use the package table.
package dataevolution

import (
	"fmt"
	"slices"

	"merger/internal/paimon"
)

// Range is the row ids from First up to, but not including, End.
type Range struct{ First, End int64 }

// RangeOf returns the ids of a file's rows. The rows of a file without ids count from 0.
func RangeOf(file *paimon.DataFile) Range {
	if file.FirstRowID == nil {
		return Range{0, file.Rows}
	}
	return Range{*file.FirstRowID, *file.FirstRowID + file.Rows}
}

// Len returns the number of ids.
func (r Range) Len() int64 { return r.End - r.First }

// Has reports whether an id lies in the range.
func (r Range) Has(id int64) bool { return id >= r.First && id < r.End }

// Common returns the intersection of two ranges. If they do not overlap, the result's Len is zero or negative.
func (r Range) Common(other Range) Range {
	return Range{max(r.First, other.First), min(r.End, other.End)}
}

// String gives the first and the last id, as in "0 to 9".
func (r Range) String() string { return fmt.Sprintf("%d to %d", r.First, r.End-1) }

func (r Range) overlaps(other Range) bool { return r.Common(other).Len() > 0 }

func (r Range) covers(other Range) bool { return r.Common(other) == other }

// subtract returns the parts of the range that lie in none of the other ranges, in order.
func (r Range) subtract(others []Range) []Range {
	parts := []Range{r}
	for _, other := range others {
		var remaining []Range
		for _, part := range parts {
			before := Range{part.First, min(part.End, other.First)}
			after := Range{max(part.First, other.End), part.End}
			remaining = append(remaining, before, after)
		}
		parts = slices.DeleteFunc(remaining, func(part Range) bool { return part.Len() <= 0 })
	}
	return parts
}

// splitAt divides the range wherever one of some files starts or ends. So each file covers a part wholly or not at all.
func (r Range) splitAt(files []*paimon.DataFile) (parts []Range) {
	bounds := []int64{r.First, r.End}
	for _, file := range files {
		if common := RangeOf(file).Common(r); common.Len() > 0 {
			bounds = append(bounds, common.First, common.End)
		}
	}
	slices.Sort(bounds)
	bounds = slices.Compact(bounds)
	for i := 1; i < len(bounds); i++ {
		parts = append(parts, Range{bounds[i-1], bounds[i]})
	}
	return parts
}
