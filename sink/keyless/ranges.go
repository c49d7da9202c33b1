package keyless

import (
	"context"
	"encoding/binary"
	"slices"

	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
)

// This file has the methods with which package exec joins the source of a MERGE INTO with the table's rows. A Draft is
// the statement's uncommitted change. A row range is some consecutive row ids, with the files that hold their columns.

// BatchRows is the largest number of rows in a RowBatch.
const BatchRows = batchRows

// RowBatch is some consecutive rows of a row range, deleted rows included. It is valid only during the call that gets
// it.
type RowBatch struct{ batch *batch }

// Len returns the number of rows.
func (b RowBatch) Len() int { return b.batch.rows }

// Row returns a row, in which only the wanted columns are filled. The caller may write only to the places from
// Draft.Width on, which the table does not use.
func (b RowBatch) Row(index int) []value.Value { return b.batch.row(index) }

// IsDeleted reports whether the deletion vector marks a row as deleted.
func (b RowBatch) IsDeleted(index int) bool { return b.batch.skipped[index] }

// Position returns a row's distance from the start of its row range.
func (b RowBatch) Position(index int) int64 { return b.batch.position + int64(index) }

// RowID returns a row's id.
func (b RowBatch) RowID(index int) int64 { return b.batch.rowID + int64(index) }

// RowRanges is some of a table's row ranges.
type RowRanges []*dataevolution.RowRange

// Rows returns the number of rows in all the ranges.
func (r RowRanges) Rows() int64 { return dataevolution.Task(r).Rows() }

// RangesThatMayHold returns the row ranges that have a row which is not deleted, and whose column statistics a test
// accepts.
func (d *Draft) RangesThatMayHold(mayHold func(expr.Extents) bool) RowRanges {
	return slices.DeleteFunc(slices.Clone(d.ranges), func(rows *dataevolution.RowRange) bool {
		return rows.DeletedRows >= rows.Len() || !mayHold(d.extents(rows))
	})
}

// PrunesByKey reports whether the table's options let MERGE INTO skip row ranges by the bounds of the source's keys.
func (d *Draft) PrunesByKey() bool { return d.options.PrunesByKey }

// ReadRange calls visit with all rows of a row range. Wanted marks the columns to fill.
func (d *Draft) ReadRange(
	ctx context.Context, rows *dataevolution.RowRange, wanted []bool, visit func(RowBatch) error,
) error {
	return d.read(ctx, rows, rows.Range, request{wanted: wanted}, func(b *batch) error { return visit(RowBatch{b}) })
}

// InParallel runs numbered tasks that write no file, as many at once as the cores and the memory budget allow. Columns
// is how many of the table's columns each task reads.
func (d *Draft) InParallel(
	ctx context.Context, tasks, columns int, run func(ctx context.Context, task int) error,
) error {
	return d.inParallel(ctx, tasks, columns, func(ctx context.Context, task int, _ int64) ([]paimon.BucketFile, error) {
		return nil, run(ctx, task)
	})
}

// NewSorter returns an external sorter that keeps within its part of the memory budget. The caller must release it.
func (d *Draft) NewSorter() *lsm.Sorter { return d.newSorter() }

// StartPhase tells the progress meter what is being done now, and to how many rows. The total is 0 if it is not known.
func (d *Draft) StartPhase(phase string, totalRows int64) { d.Meter.start(phase, totalRows) }

// CountRows tells the progress meter of more rows that the current phase has dealt with.
func (d *Draft) CountRows(rows int64) { d.Meter.add(rows) }

// DependsOnColumns records that the draft was derived from some columns, given by field id, in any row of the table.
// The draft then conflicts with every commit that changes one of these columns.
func (d *Draft) DependsOnColumns(ids []int) {
	d.Change.ReadsAnywhere = slices.Concat(d.Change.ReadsAnywhere, ids)
}

// DependsOnNoMatch records that the draft inserts rows because no stored row matched them under some expressions. The
// draft then conflicts with every commit that adds a row, or changes a column that the expressions read.
func (d *Draft) DependsOnNoMatch(on []*expr.Expr) {
	d.Change.InsertsAbsent = true
	d.DependsOnColumns(ReadIDs(d.fields(), on...))
}

// appendPosition appends a row's position in its row range, as bytes that sort in the same order.
func appendPosition(dst []byte, position int64) []byte {
	return binary.BigEndian.AppendUint32(dst, uint32(position))
}
