package keyless

import (
	"context"
	"encoding/binary"
	"errors"

	"merger/internal/value"
)

// Differ compares the wanted columns of two views of one definition, in any order. It calls visit with each distinct row, and
// with how often each of the two has it.
func Differ(ctx context.Context, views [2]*View, wanted []bool, r Resources, visit func(row []value.Value, counts [2]int64) error) error {
	rows := r.newSorter()
	row := make([]value.Value, len(views[0].fields()))
	defer rows.Release()
	l := rows.newLane()
	key := make([]byte, 4)
	for side, v := range views {
		// Equal blobs lie in different places.
		v = new(*v)
		v.reading.Descriptors = false
		err := v.Scan(ctx, v.groups, wanted, nil, func(values []value.Value) error {
			// With its length in front, no key is a prefix of another.
			key = value.AppendCells(key[:4], values[:len(row)])
			binary.BigEndian.PutUint32(key, uint32(len(key)))
			return l.addBytes(0, key, value.Origin{Stream: side}, "")
		})
		if err = errors.Join(err, l.Flush()); err != nil {
			return err
		}
	}
	sorted := rows.pile(0)
	for key := sorted.NextKey(); key != nil; key = sorted.NextKey() {
		var counts [2]int64
		for e := sorted.Next(); e != nil; e = sorted.Next() {
			counts[e.Origin.Stream]++
		}
		value.DecodeCells(key[4:], row)
		if err := visit(row, counts); err != nil {
			return err
		}
	}
	return sorted.Err()
}
