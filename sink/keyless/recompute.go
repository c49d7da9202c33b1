package keyless

import (
	"context"
	"fmt"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Computation gives new values to columns of one group. It is called with batches of the live rows, each of which has a
// place for the values in the same order, holding what leaves the stored ones. They are good only during the call.
type Computation func(rows, values [][]value.Value) error

// Recompute writes some columns, in the table's order, of some groups. The computation reads the wanted columns.
func (d *Draft) Recompute(ctx context.Context, groups []*dataevolution.Group, wanted []bool, columns []int, compute Computation) error {
	d.Change.Reads = append(d.Change.Reads, d.idsOf(wanted)...)
	var parts []expr.Part
	for _, column := range columns {
		parts = append(parts, expr.Part{Column: column, Field: -1})
	}
	return d.inParallel(ctx, len(groups), len(d.Change.Reads)+len(columns), func(ctx context.Context, i int, bufferBytes int64) ([]paimon.Placed, error) {
		return d.rewriteColumns(ctx, groups[i], groups[i:i+1], wanted, parts, bufferBytes, compute)
	})
}

// rewriteColumns writes a column file for a group from pieces that together have its rows. Compute may be nil.
func (d *Draft) rewriteColumns(ctx context.Context, g *dataevolution.Group, pieces []*dataevolution.Group, wanted []bool, parts []expr.Part,
	bufferBytes int64, compute Computation,
) ([]paimon.Placed, error) {
	written := d.project(parts)
	r, err := d.carrying(&written, wanted)
	if err != nil {
		return nil, err
	}
	fields := written.fields
	columns := written.columns
	cells := make([]value.Value, batchRows*len(columns))
	return d.writeRange(ctx, g.Bucket, g.Range, fields, paimon.ForChanges, bufferBytes, func(out *fileSet) (err error) {
		for i := 0; i < len(pieces) && err == nil; i++ {
			err = d.read(ctx, pieces[i], pieces[i].Range, r, func(b *batch) (err error) {
				var live, values [][]value.Value
				for i := range b.rows {
					for at := range columns {
						cells[i*len(columns)+at] = written.kept(at, b.row(i))
					}
					if !b.masked[i] && compute != nil {
						live = append(live, b.row(i))
						values = append(values, cells[i*len(columns):][:len(columns)])
					}
				}
				if live != nil {
					err = compute(live, values)
				}
				for i := 0; i < len(values) && err == nil; i++ {
					err = CheckNulls(fields, values[i])
				}
				for i := 0; i < b.rows && err == nil; i++ {
					err = out.add(ctx, written.narrow(cells[i*len(columns):][:len(columns)]), hidden{})
				}
				return err
			})
		}
		return err
	})
}

// rebase has the draft hold a change as it must be for the draft's view. It reports false if that cannot be done.
func (d *Draft) rebase(ctx context.Context, c *dataevolution.Change) (bool, error) {
	if err := loadSchemas(ctx, d.table, d.schemas, c.Added); err != nil {
		return false, err
	}
	kept, rewrites, ok := d.options.Rebase(c, d.state, d.schemas)
	if !ok {
		return false, nil
	}
	// It keeps the old base, so that what others have written since still counts against it.
	d.Change = *c
	d.Change.Added = kept
	return true, d.inParallel(ctx, len(rewrites), len(d.fields()), func(ctx context.Context, i int, bufferBytes int64) ([]paimon.Placed, error) {
		parts := partsOf(d.fields(), rewrites[i].FieldIDs)
		if parts == nil {
			return nil, fmt.Errorf("the changed columns have been dropped from %s", d.table.Location())
		}
		return d.rewriteColumns(ctx, rewrites[i].Group, rewrites[i].Pieces, make([]bool, d.Width()), parts, bufferBytes, nil)
	})
}
