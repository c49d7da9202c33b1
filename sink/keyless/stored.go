package keyless

import (
	"context"

	"merger/engine/dataevolution"
	"merger/internal/paimon"
	"merger/internal/value"
)

// ScanStored calls visit with all that a table under 'merger.key' stores about each key of some partitions, visible
// or not. A row is good only during the call, and has descriptors for its blobs.
func (w *Writer) ScanStored(
	ctx context.Context, state *paimon.State, buckets map[paimon.BucketID]bool, visit func(*value.Row),
) error {
	v, err := Load(ctx, w.table.Table, state)
	if err != nil {
		return err
	}
	r := request{wanted: make([]bool, v.Width()), upgrade: w.table.Upgrade}
	for column := range v.fields() {
		r.wanted[column] = true
		r.copied = append(r.copied, column)
	}
	visitBatch := func(b *batch) error {
		for i := range b.rows {
			row := value.Row{Values: b.row(i)[:len(v.fields())], Hidden: b.states[i].S}
			if b.masked[i] {
				row.Kind = value.Delete
			}
			visit(&row)
		}
		return nil
	}
	for _, g := range v.groups {
		if !buckets[g.Bucket] {
			continue
		}
		if err := v.read(ctx, g, dataevolution.Range{First: g.First, End: g.End}, r, visitBatch); err != nil {
			return err
		}
	}
	return nil
}
