package keyless

import (
	"context"
	"encoding/binary"

	"merger/internal/value"
	"merger/sink/kind"
)

// Compare implements kind.Reader. It sorts the rows of both sides together, so that equal rows meet.
func (r *Reader) Compare(ctx context.Context, right kind.Reader, comparison kind.Comparison) error {
	var views [2]*View
	for side, whole := range []*View{r.view, right.(*Reader).view} {
		views[side] = new(*whole)
		views[side].ranges = whole.rangesIn(comparison.Buckets)
	}
	wanted := make([]bool, r.Width())
	copy(wanted, comparison.Columns)
	resources := Resources{MemoryBytes: comparison.MemoryBytes, Folder: comparison.SpillFolder}
	return countRows(ctx, views, wanted, resources, func(row []value.Value, counts [2]int64) error {
		for copies := range max(counts[0], counts[1]) {
			var pair [2][]value.Value
			for side, count := range counts {
				if copies < count {
					pair[side] = row
				}
			}
			if err := comparison.Visit(pair[0], pair[1]); err != nil {
				return err
			}
		}
		return nil
	})
}

// countRows compares the wanted columns of two views (each a table at one snapshot) as multisets, with an external
// sort. The views must have the same definition. It calls visit with each distinct row, and with the number of copies
// that each view has of it.
func countRows(
	ctx context.Context, views [2]*View, wanted []bool, resources Resources,
	visit func(row []value.Value, counts [2]int64) error,
) error {
	// The sort key is the encoded row, after its length. With the length in front, no key is a prefix of another.
	const lengthBytes = 4
	key := make([]byte, lengthBytes)
	row := make([]value.Value, len(views[0].fields()))
	sorter := resources.newByteSorter()
	defer sorter.release()
	for side, view := range views {
		// Compare the blobs themselves, and not their descriptors. A descriptor says where a blob is stored, and so may
		// differ between equal blobs.
		view = new(*view)
		view.readOptions.Descriptors = false
		err := view.Scan(ctx, view.ranges, wanted, nil, func(values []value.Value) error {
			key = value.AppendCells(key[:lengthBytes], values[:len(row)])
			binary.BigEndian.PutUint32(key, uint32(len(key)))
			return sorter.add(key, value.Origin{Stream: side}, "")
		})
		if err != nil {
			return err
		}
	}
	sorted, err := sorter.sorted()
	if err != nil {
		return err
	}
	for key := sorted.NextKey(); key != nil; key = sorted.NextKey() {
		var counts [2]int64
		for entry := sorted.Next(); entry != nil; entry = sorted.Next() {
			counts[entry.Origin.Stream]++
		}
		value.DecodeCells(key[lengthBytes:], row)
		if err := visit(row, counts); err != nil {
			return err
		}
	}
	return sorted.Err()
}
