package primarykey

import (
	"context"

	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/kind"
)

// compareAcrossPartitions is Compare for a table whose primary key omits a partition column. The two rows of a key may
// then be in different partitions, so the rows of both readers are sorted together.
func (r *Reader) compareAcrossPartitions(ctx context.Context, right *Reader, comparison kind.Comparison) error {
	sorter := &lsm.Sorter{BytesMax: comparison.MemoryBytes, Folder: comparison.SpillFolder}
	defer sorter.Release()
	for side, reader := range []*Reader{r, right} {
		if err := reader.sortByKey(ctx, comparison.Buckets, side, sorter.NewWriter()); err != nil {
			return err
		}
	}
	rows := sorter.Sorted(paimon.BucketID{}, r.Width())
	var sides [2][]value.Value
	return eachKey(ctx, rows, func([]byte) error {
		var pair [2][]value.Value
		for event := rows.Next(); event != nil; event = rows.Next() {
			side := event.Origin.Stream
			// A side must not have a key twice. If it does, the extra row is shown without a partner.
			if pair[side] != nil {
				var alone [2][]value.Value
				alone[side] = pair[side]
				if err := comparison.Visit(alone[0], alone[1]); err != nil {
					return err
				}
			}
			sides[side] = append(sides[side][:0], event.Values...)
			pair[side] = sides[side]
		}
		return comparison.Visit(pair[0], pair[1])
	})
}

// sortByKey adds the visible rows of some buckets to out, as events of a single bucket. Each event's Origin.Stream is
// side.
func (r *Reader) sortByKey(
	ctx context.Context, include func(paimon.BucketID) bool, side int, out *lsm.SorterWriter,
) error {
	event := value.FullEvent(r.Width())
	event.Origin.Stream = side
	var key []byte
	includesFile := func(id paimon.BucketID, _ *paimon.DataFile) bool { return include(id) }
	keyColumns := r.table.Schema.Fields.Indexes(r.table.Schema.PrimaryKey)
	err := r.table.ScanFiles(ctx, r.state, nil, includesFile, func(row []value.Value) error {
		event.Values = row
		key = value.AppendKey(key[:0], r.table.Schema.Fields, keyColumns, row)
		return out.Add(paimon.BucketID{}, key, event)
	})
	if err != nil {
		return err
	}
	return out.Flush()
}
