package keyless

import (
	"context"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/internal/paimon"
)

// A rebuild replaces a table's rows by those of another table, the donor. A row range is some consecutive row ids, with
// the files that hold their columns.

// Replace implements kind.Writer. It overwrites the table, so the rows get new row ids.
func (w *Writer) Replace(from *paimon.Table, state *paimon.State) checkpoint.Participant {
	return w.drafting(func(ctx context.Context, d *Draft) error {
		donor, err := Load(ctx, from, state)
		if err != nil {
			return err
		}
		buckets := state.Buckets()
		d.Overwrite(func(paimon.BucketID) bool { return true }, false)
		return d.inParallel(ctx, len(buckets), len(d.fields()), func(
			ctx context.Context, i int, bufferBytes int64,
		) ([]paimon.BucketFile, error) {
			id := buckets[i].ID
			ranges := donor.rangesIn(func(other paimon.BucketID) bool { return other == id })
			return d.writeRows(ctx, id, paimon.ForChanges, bufferBytes, func(add addRow) error {
				return d.copyRows(ctx, donor, ranges, add)
			})
		})
	})
}

// copyRows adds the rows of some of the donor's row ranges. If rows have merge state, it adds the tombstones too.
func (d *Draft) copyRows(ctx context.Context, donor *View, ranges []*dataevolution.RowRange, add addRow) error {
	everything := donor.storedRows(d.definition)
	everything.copied = nil // The donor's blobs may be in a store that the table cannot read from.
	if !d.hasMergeState {
		everything.upgrade = nil
	}
	for _, rowRange := range ranges {
		err := donor.read(ctx, rowRange, rowRange.Range, everything, func(b *batch) error {
			for i := range b.rows {
				if b.skipped[i] && !d.hasMergeState {
					continue
				}
				if err := add(b.row(i), b.hidden(i)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
