package keyless

import (
	"context"
	"fmt"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
)

// A row range is some consecutive row ids, with the files that hold their columns. An update adds a column file to it,
// which has the updated columns for all rows of the range. A Draft collects such files for a later commit.

// Computation computes new values for a batch of rows, none of which is deleted. For rows[i], it writes the new values
// into values[i], which has one place for each recomputed column. A place that it does not write keeps the stored
// value. Both slices are valid only during the call.
type Computation func(rows, values [][]value.Value) error

// Recompute gives new values to some columns of some row ranges. The columns must be in the table's order. The
// computation gets the columns that are marked in wanted.
func (d *Draft) Recompute(
	ctx context.Context, ranges []*dataevolution.RowRange, wanted []bool, columns []int, compute Computation,
) error {
	d.Change.Reads = append(d.Change.Reads, d.fieldIDsOf(wanted)...)
	var parts []expr.Part
	for _, column := range columns {
		parts = append(parts, expr.Part{Column: column, Field: -1})
	}
	recompute := func(ctx context.Context, i int, bufferBytes int64) ([]paimon.BucketFile, error) {
		rewrite := columnRewrite{
			target:  ranges[i],
			sources: ranges[i : i+1],
			parts:   parts,
			wanted:  wanted,
			compute: compute,
		}
		return d.rewriteColumns(ctx, rewrite, bufferBytes)
	}
	return d.inParallel(ctx, len(ranges), len(d.Change.Reads)+len(columns), recompute)
}

// rebase turns an empty draft into a copy of an earlier change. Compactions have since merged or split some of the row
// ranges that the change updates, so their column files are written again for the draft's row ranges. It reports false
// if the change cannot be rebased.
func (d *Draft) rebase(ctx context.Context, change *dataevolution.TableChange) (bool, error) {
	if err := loadSchemas(ctx, d.table, d.schemas, change.Added); err != nil {
		return false, err
	}
	kept, rewrites, possible := d.options.Rebase(change, d.state, d.schemas)
	if !possible {
		return false, nil
	}
	// The copy keeps the change's base, the snapshot on which the change began, so that it still conflicts with what
	// other writers have committed since.
	d.Change = *change
	d.Change.Added = kept
	copyColumns := func(ctx context.Context, i int, bufferBytes int64) ([]paimon.BucketFile, error) {
		rewrite := columnRewrite{
			target:  rewrites[i].RowRange,
			sources: rewrites[i].Pieces,
			parts:   partsOf(d.fields(), rewrites[i].FieldIDs),
			wanted:  make([]bool, d.Width()),
		}
		if rewrite.parts == nil {
			return nil, fmt.Errorf("the changed columns have been dropped from %s", d.table.Location())
		}
		return d.rewriteColumns(ctx, rewrite, bufferBytes)
	}
	return true, d.inParallel(ctx, len(rewrites), len(d.fields()), copyColumns)
}

// columnRewrite describes one new column file.
type columnRewrite struct {
	// target is the row range that gets the file.
	target *dataevolution.RowRange
	// sources are the row ranges to read. One after another, they have exactly the target's rows.
	sources []*dataevolution.RowRange
	// parts are the columns, or fields of ROW columns, to write.
	parts []expr.Part
	// wanted marks the columns that compute reads.
	wanted []bool
	// compute is nil if the values are only copied.
	compute Computation
}

func (d *Draft) rewriteColumns(
	ctx context.Context, rewrite columnRewrite, bufferBytes int64,
) ([]paimon.BucketFile, error) {
	written := d.project(rewrite.parts)
	stored, err := d.requestFor(&written, rewrite.wanted)
	if err != nil {
		return nil, err
	}
	width := len(written.columns)
	cells := make([]value.Value, batchRows*width)
	newValues := func(i int) []value.Value { return cells[i*width:][:width] }
	computeBatch := func(b *batch) error {
		var rows, values [][]value.Value
		for i := range b.rows {
			for place := range width {
				newValues(i)[place] = written.unchanged(place, b.row(i))
			}
			if !b.skipped[i] && rewrite.compute != nil {
				rows = append(rows, b.row(i))
				values = append(values, newValues(i))
			}
		}
		if rows == nil {
			return nil
		}
		if err := rewrite.compute(rows, values); err != nil {
			return err
		}
		for _, computed := range values {
			if err := CheckNulls(written.fields, computed); err != nil {
				return err
			}
		}
		return nil
	}
	fill := func(out *fileSet) error {
		writeBatch := func(b *batch) error {
			if err := computeBatch(b); err != nil {
				return err
			}
			for i := range b.rows {
				if err := out.add(ctx, written.narrow(newValues(i)), hidden{}); err != nil {
					return err
				}
			}
			return nil
		}
		for _, source := range rewrite.sources {
			if err := d.read(ctx, source, source.Range, stored, writeBatch); err != nil {
				return err
			}
		}
		return nil
	}
	target := rewrite.target
	return d.writeRange(ctx, target.Bucket, target.Range, written.fields, paimon.ForChanges, bufferBytes, fill)
}
