package keyless

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/value"
)

// This file is the writing half of UPDATE, DELETE and MERGE INTO. Package exec evaluates their SQL, by implementing
// RowEditor. Each such statement is called an edit, and records its files in a Draft, an uncommitted change of the
// table.
//
// A row range is some consecutive row ids, with the files that hold their columns. A row's position is its distance
// from the start of its range. Each row range is edited by itself. A deleted row is marked in the range's deletion
// vector. An update writes one new file for the range, which holds the updated columns of all its rows. So the first
// pass over a range reads only the columns that the conditions need, and writes nothing. Only if it meets a row to
// update does a second pass start again from the range's first row, and write the file.

// RowEditor decides what becomes of the rows in one pass over one row range. It is called on one goroutine.
type RowEditor interface {
	// StartBatch is called before Choose is called for the rows of a batch.
	StartBatch(RowBatch) error
	// Choose returns the clause that deletes or updates a row, or nil if the row stays as it is.
	Choose(batch RowBatch, index int) (*plan.Clause, error)
	// Update evaluates the clause that Choose has just returned for a row. The result is indexed by the table's
	// columns, and only the clause's outputs are set in it.
	Update(row []value.Value) ([]value.Value, error)
}

// EditRequest says which columns an edit reads and changes.
type EditRequest struct {
	// Width is the length of the rows that the editor gets. It may exceed the length of the table's rows, to leave room
	// for joined columns.
	Width int
	// Conditions are the expressions that RowEditor.Choose evaluates. Some may be nil.
	Conditions []*expr.Expr
	// Values are the expressions that RowEditor.Update evaluates.
	Values []*expr.Expr
	// Sets lists the columns, or fields of ROW columns, that some clause updates.
	Sets []expr.Part
}

// RowEdit is an edit whose columns have been worked out.
type RowEdit struct {
	draft *Draft
	// written is the columns of the new files.
	written projection
	// placeInFile maps a column of the table to its index in written, for the columns that are there.
	placeInFile []int
	// firstPass reads the columns of the conditions.
	firstPass request
	// secondPass also reads what the new values and the new files need.
	secondPass request

	updated, deleted atomic.Int64
}

// NewRowEdit prepares an edit, and records in the draft which columns it reads.
func (d *Draft) NewRowEdit(r EditRequest) (*RowEdit, error) {
	all := slices.Concat(r.Conditions, r.Values)
	d.Change.Reads = ReadIDs(d.fields(), all...)
	edit := &RowEdit{draft: d, written: d.project(r.Sets), placeInFile: make([]int, len(d.fields()))}
	for place, column := range edit.written.columns {
		edit.placeInFile[column] = place
	}
	edit.firstPass.wanted = plan.ColumnsRead(r.Width, r.Conditions...)
	var err error
	edit.secondPass, err = d.requestFor(&edit.written, plan.ColumnsRead(r.Width, all...))
	return edit, err
}

// Run edits row ranges in parallel, and returns how many rows it has updated and deleted. It calls newEditor for each
// pass, with the range's index in ranges.
func (e *RowEdit) Run(
	ctx context.Context, ranges RowRanges, newEditor func(rangeNumber int) RowEditor,
) (updated, deleted int64, err error) {
	e.draft.StartPhase("changing rows", ranges.Rows())
	editRange := func(ctx context.Context, number int, bufferBytes int64) ([]paimon.BucketFile, error) {
		r := &rangeEdit{RowEdit: e, rows: ranges[number], newEditor: func() RowEditor { return newEditor(number) }}
		return r.run(ctx, bufferBytes)
	}
	err = e.draft.inParallel(ctx, len(ranges), len(e.draft.fieldIDsOf(e.secondPass.wanted)), editRange)
	return e.updated.Load(), e.deleted.Load(), err
}

// errNeedsFile ends the first pass at the first row to update.
var errNeedsFile = errors.New("the row range needs a column file")

// rangeEdit is the edit of one row range.
type rangeEdit struct {
	*RowEdit
	rows      *dataevolution.RowRange
	newEditor func() RowEditor

	// out is nil during the first pass.
	out *fileSet
	// values is the row that is being written to out.
	values []value.Value
	// updates counts the updated rows.
	updates int64
	// deletes holds the positions of the deleted rows.
	deletes *roaring.Bitmap
	// reported is how many rows have been reported to the progress meter. The second pass does not count them again.
	reported int64
}

func (r *rangeEdit) run(ctx context.Context, bufferBytes int64) (files []paimon.BucketFile, err error) {
	err = r.pass(ctx, r.firstPass)
	if errors.Is(err, errNeedsFile) {
		r.values = make([]value.Value, len(r.written.columns))
		write := func(out *fileSet) error {
			r.out = out
			return r.pass(ctx, r.secondPass)
		}
		files, err = r.draft.writeRange(
			ctx, r.rows.Bucket, r.rows.Range, r.written.fields, paimon.ForChanges, bufferBytes, write)
	}
	r.updated.Add(r.updates)
	if err != nil || r.deletes.IsEmpty() {
		return files, err
	}
	r.deleted.Add(int64(r.deletes.GetCardinality()))
	deletedBefore, err := r.draft.deletionVectorOf(r.rows)
	if err != nil {
		return files, err
	}
	deleted := roaring.Or(deletedBefore, r.deletes)
	r.draft.setDeletionVector(dataevolution.DeletionVector{RowRange: r.rows, Rows: deleted})
	return files, nil
}

func (r *rangeEdit) pass(ctx context.Context, columns request) error {
	r.deletes = roaring.New()
	editor := r.newEditor()
	return r.draft.read(ctx, r.rows, r.rows.Range, columns, func(b *batch) error {
		rows := RowBatch{b}
		if done := rows.Position(rows.Len()); done > r.reported {
			r.draft.CountRows(done - r.reported)
			r.reported = done
		}
		if err := editor.StartBatch(rows); err != nil {
			return err
		}
		for i := range rows.Len() {
			if err := r.editRow(ctx, editor, rows, i); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *rangeEdit) editRow(ctx context.Context, editor RowEditor, rows RowBatch, index int) (err error) {
	var update *plan.Clause
	if !rows.IsDeleted(index) {
		update, err = editor.Choose(rows, index)
		if err != nil {
			return err
		}
	}
	if update != nil && update.Deletes {
		r.deletes.Add(uint32(rows.Position(index)))
		update = nil
	}
	if r.out == nil {
		if update != nil {
			return errNeedsFile
		}
		return nil
	}

	// The new file has a row for every position of the range, also for those that are deleted or stay as they are.
	row := rows.Row(index)
	for place := range r.values {
		r.values[place] = r.written.unchanged(place, row)
	}
	if update != nil {
		if err := r.applyUpdate(editor, update, row); err != nil {
			return err
		}
	}
	// Writing is most of an update's work, so the common case, a single Parquet file that takes the values as they are,
	// skips the calls of narrow and add.
	if out := r.out; out.onlyFile != nil && !r.written.hasPartialRow {
		out.rows++
		return out.onlyFile.WriteValues(r.values)
	}
	return r.out.add(ctx, r.written.narrow(r.values), hidden{})
}

// applyUpdate puts a row's new values into the row that is being written.
func (r *rangeEdit) applyUpdate(editor RowEditor, update *plan.Clause, row []value.Value) error {
	updated, err := editor.Update(row)
	if err != nil {
		return err
	}
	for _, output := range update.Outputs {
		r.values[r.placeInFile[output.Column]] = updated[output.Column]
	}
	r.updates++
	return CheckNulls(r.written.fields, r.values)
}
