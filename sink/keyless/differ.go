package keyless

import (
	"context"
	"encoding/binary"

	"merger/internal/value"
)

// Differ compares the wanted columns of two views as multisets, with an external sort. The views must have the same
// definition. Differ calls visit with each distinct row, and with the number of copies that each view has of it.
func Differ(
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
		// Compare the blobs themselves. Equal blobs have different descriptors, since they are in different files.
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
