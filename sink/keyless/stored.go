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
			row := value.Row{Values: b.row(i)[:len(v.fields())], Hidden: b.mergeStates[i].S}
			if b.skipped[i] {
				row.Kind = value.Delete
			}
			visit(&row)
		}
		return nil
	}
	for _, rowRange := range v.ranges {
		if !buckets[rowRange.Bucket] {
			continue
		}
		if err := v.read(ctx, rowRange, dataevolution.Range{First: rowRange.First, End: rowRange.End}, r, visitBatch); err != nil {
			return err
		}
	}
	return nil
}

// Find returns the one row of a bucket that matches, or nil. Reader.Find replaces it.
func (v *View) Find(
	ctx context.Context, id paimon.BucketID, columns []int, matches func([]value.Value) bool,
) ([]value.Value, error) {
	wanted := make([]bool, v.Width())
	wanted[v.rowIDColumn()] = true
	for _, column := range columns {
		wanted[column] = true
	}
	rowID := int64(-1)
	err := v.Scan(ctx, v.rangesIn(func(other paimon.BucketID) bool { return other == id }), wanted, nil, func(row []value.Value) error {
		if matches(row) {
			rowID = row[v.rowIDColumn()].N
		}
		return nil
	})
	if err != nil || rowID < 0 {
		return nil, err
	}
	return (&Reader{v}).readRow(ctx, v.ranges[v.rangeOf(id, rowID)], rowID)
}
