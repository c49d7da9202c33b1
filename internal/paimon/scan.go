package paimon

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"merger/internal/value"
)

// Scan calls visit with each visible row, bucket by bucket. Only the wanted columns are filled.
func (t *Table) Scan(ctx context.Context, state *State, wanted []bool, visit func([]value.Value) error) error {
	return t.ScanFiles(ctx, state, wanted, func(BucketID, *DataFile) bool { return true }, visit)
}

// ScanFiles is Scan for the files that include accepts.
func (t *Table) ScanFiles(ctx context.Context, state *State, wanted []bool, include func(BucketID, *DataFile) bool,
	visit func([]value.Value) error,
) error {
	for _, bucket := range state.Buckets() {
		files := slices.DeleteFunc(slices.Clone(bucket.Files), func(f *DataFile) bool { return !include(bucket.ID, f) })
		if len(files) == 0 {
			continue
		}
		vectors, err := t.ReadVectors(ctx, bucket)
		if err != nil {
			return err
		}
		for _, file := range files {
			err := t.ScanFile(ctx, Placed{bucket.ID, file}, vectors, wanted, func(row *value.Row) error { return visit(row.Values) })
			if err := errors.Join(ctx.Err(), err); err != nil {
				return err
			}
		}
	}
	return nil
}

// ScanFile calls visit with each row of a file that vectors, which may be nil, do not mask.
func (t *Table) ScanFile(ctx context.Context, file Placed, vectors Vectors, wanted []bool, visit func(*value.Row) error) error {
	masked := vectors[file.Name]
	if masked != nil && int64(masked.GetCardinality()) == file.Rows {
		return nil
	}
	reader, err := t.ReadFile(ctx, file.Bucket, file.DataFile, wanted)
	if err != nil {
		return err
	}
	defer reader.Close()
	for reader.Next() {
		if masked == nil || !masked.Contains(reader.Position()) {
			if err := visit(reader.Row()); err != nil {
				return err
			}
		}
	}
	return reader.Err()
}

// Find returns the visible row of a key, as value.AppendKey spells its SortKey, or nil. It reads the files whose range has it.
func (t *Table) Find(ctx context.Context, state *State, id BucketID, key []byte) (found []value.Value, err error) {
	var scratch []byte
	compare := func(row []value.Value) int {
		scratch = value.AppendKey(scratch[:0], t.Schema.Fields, t.SortKey, row)
		return bytes.Compare(scratch, key)
	}
	err = t.ScanFiles(ctx, state, nil, func(in BucketID, f *DataFile) bool {
		lowest, lowestErr := readCountedRow(f.MinKey, t.Schema.Fields, t.SortKey)
		highest, highestErr := readCountedRow(f.MaxKey, t.Schema.Fields, t.SortKey)
		return in == id && found == nil && (lowestErr != nil || highestErr != nil || (compare(lowest) <= 0 && compare(highest) >= 0))
	}, func(row []value.Value) error {
		if compare(row) != 0 {
			return nil
		}
		found = value.CloneAll(row)
		return io.EOF
	})
	if found != nil {
		return found, nil
	}
	return nil, err
}
