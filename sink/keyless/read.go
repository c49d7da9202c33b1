package keyless

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/engine/partialupdate"
	"merger/internal/base/heartbeat"
	"merger/internal/expr"
	"merger/internal/value"
)

// A row range is some consecutive row ids, with the files that hold their columns. A row's hidden merge state is what
// the merge rules store beside its columns, in a table with a 'merger.key'. A descriptor says where a blob is stored.

// batchRows is the largest number of rows in a batch.
const batchRows = 128

// batch is some consecutive rows of a row range.
type batch struct {
	// cells holds the rows one after another.
	cells []value.Value
	// width is the number of values in a row.
	width int
	// rows is the number of rows.
	rows int
	// position is the first row's distance from the start of the row range.
	position int64
	// rowID is the first row's id.
	rowID int64
	// skipped marks the rows that are deleted, and the rows that the request has not asked for.
	skipped [batchRows]bool
	// mergeStates holds each row's hidden merge state, if the request has asked for that.
	mergeStates [batchRows]value.Value
}

var allSkipped = [batchRows]bool(slices.Repeat([]bool{true}, batchRows))

func (b *batch) row(i int) []value.Value { return b.cells[i*b.width:][:b.width] }

// fillColumn gives a column the same value in every row.
func (b *batch) fillColumn(column int, v value.Value) {
	for at := column; at < len(b.cells); at += b.width {
		b.cells[at] = v
	}
}

// setSkipped sets the mark of each row whose position is in positions. It advances the iterator past the batch.
func (b *batch) setSkipped(positions roaring.IntPeekable, skipped bool) {
	positions.AdvanceIfNeeded(uint32(b.position))
	end := b.position + int64(b.rows)
	for positions.HasNext() && int64(positions.PeekNext()) < end {
		b.skipped[int64(positions.Next())-b.position] = skipped
	}
}

// hidden is what the table stores about a row beside its columns.
type hidden struct {
	mergeState value.Value
	deleted    bool
}

func (b *batch) hidden(i int) hidden { return hidden{b.mergeStates[i], b.skipped[i]} }

// rowKind returns the Kind that the merge rules expect of the stored row: Delete for a tombstone, and otherwise Insert.
func (h hidden) rowKind() value.Kind {
	if h.deleted {
		return value.Delete
	}
	return value.Insert
}

// eachVisible turns a visitor of rows into a visitor of batches, which passes over the skipped rows.
func eachVisible(visit func([]value.Value) error) func(*batch) error {
	return func(b *batch) error {
		for i := range b.rows {
			if b.skipped[i] {
				continue
			}
			if err := visit(b.row(i)); err != nil {
				return err
			}
		}
		return nil
	}
}

// request says what to read of a row range.
type request struct {
	// wanted marks the columns to fill. Its length is the width of a row, and may leave room for the caller's own
	// values.
	wanted []bool
	// copied lists the wanted columns whose values the caller only copies into a new file. A blob in such a column is
	// not read; its descriptor is enough.
	copied []int
	// selected, if set, holds the positions of the only rows that the caller needs.
	selected *roaring.Bitmap
	// filter, if set, lets the read skip a row that fails it, rather than load the row's blobs.
	filter *expr.Expr
	// upgrade converts merge state: it returns the conversion from an older schema to the table's. Setting it also asks
	// the read for each row's hidden merge state, and for the blobs of deleted rows.
	upgrade func(ctx context.Context, schemaID int64) (*partialupdate.Upgrade, error)
}

// read calls visit with some rows of a row range, in batches. The batches include the deleted rows.
func (v *View) read(
	ctx context.Context, rowRange *dataevolution.RowRange, rows dataevolution.Range, r request,
	visit func(*batch) error,
) error {
	if rows.Len() <= 0 {
		return nil
	}
	for _, piece := range rowRange.SplitAtVectorFiles(rows) {
		if err := v.readPiece(ctx, rowRange, piece, r, visit); err != nil {
			return err
		}
	}
	return nil
}

// readPiece is read for rows over which each column, other than a blob column, comes from the same files.
func (v *View) readPiece(
	ctx context.Context, rowRange *dataevolution.RowRange, rows dataevolution.Range, r request,
	visit func(*batch) error,
) error {
	vector, err := v.deletionVectorOf(rowRange)
	if err != nil {
		return err
	}
	deleted := vector.Iterator()
	var selected roaring.IntPeekable
	if r.selected != nil {
		selected = r.selected.Iterator()
	}
	width := len(r.wanted)
	b := &batch{cells: make([]value.Value, width*int(min(batchRows, rowRange.Len()))), width: width}
	files := &openFiles{View: v, request: r, rowRange: rowRange, rows: rows}
	defer files.close()
	if err := files.open(ctx, b); err != nil {
		return err
	}
	rowsPerBatch := int64(batchRows)
	if len(files.blobFillers) > 0 {
		rowsPerBatch = 1 // A batch of blobs could take any amount of memory.
	}
	firstID := dataevolution.RangeOf(rowRange.Anchor()).First
	for b.rowID = rows.First; b.rowID < rows.End; b.rowID += rowsPerBatch {
		if selected != nil && !files.sequential {
			// Jump to the next selected row.
			selected.AdvanceIfNeeded(uint32(b.rowID - firstID))
			if !selected.HasNext() || firstID+int64(selected.PeekNext()) >= rows.End {
				return nil
			}
			b.rowID = firstID + int64(selected.PeekNext())
		}
		b.position = b.rowID - firstID
		b.rows = int(min(rowsPerBatch, rows.End-b.rowID))
		b.skipped = [batchRows]bool{}
		if selected != nil {
			b.skipped = allSkipped
			b.setSkipped(selected, false)
		}
		// The blobs of a skipped row are not read. So if the blobs of deleted rows are wanted, those rows are marked as
		// skipped only after the batch has been filled.
		if r.upgrade == nil {
			b.setSkipped(deleted, true)
		}
		heartbeat.Beat(ctx)
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := files.fill(b); err != nil {
			return err
		}
		b.setSkipped(deleted, true)
		if err := visit(b); err != nil {
			return err
		}
	}
	return nil
}
