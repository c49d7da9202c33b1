package keyless

import (
	"context"

	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/value"
)

// ScanStored is sink.Sink.ScanStored for a table with a 'merger.key', the option that names its key columns.
func ScanStored(
	ctx context.Context, table *catalog.Table, state *paimon.State, visit func(bucket int32, row *value.Row) error,
) error {
	view, err := Load(ctx, table.Table, state)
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
