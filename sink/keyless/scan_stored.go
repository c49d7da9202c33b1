package keyless

import (
	"context"

	"merger/internal/value"
)

// ScanStored implements kind.Writer, for a table with a 'merger.key', the option that names its key columns.
func (w *Writer) ScanStored(ctx context.Context, visit func(bucket int32, row *value.Row) error) error {
	table := w.table
	view, err := Load(ctx, table.Table, w.committer.State())
	if err != nil {
		return err
	}
	var row value.Row
	for _, rowRange := range view.ranges {
		err := view.read(ctx, rowRange, rowRange.Range, view.storedRows(table), func(b *batch) error {
			for i := range b.rows {
				hidden := b.hidden(i)
				values := b.row(i)[:len(view.fields())]
				row = value.Row{Values: values, Hidden: hidden.mergeState.S, Kind: hidden.rowKind()}
				if err := visit(rowRange.Bucket.Bucket, &row); err != nil {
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
