package paimon

import (
	"context"
	"errors"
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
