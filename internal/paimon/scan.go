package paimon

import (
	"context"
	"errors"

	"merger/internal/value"
)

// Scan calls visit with each visible row, bucket by bucket. Only the wanted columns are filled.
func (t *Table) Scan(ctx context.Context, state *State, wanted []bool, visit func([]value.Value) error) error {
	for _, bucket := range state.Buckets() {
		vectors, err := t.ReadVectors(ctx, bucket)
		if err != nil {
			return err
		}
		for _, file := range bucket.Files {
			if err := errors.Join(ctx.Err(), t.scanFile(ctx, bucket.ID, file, vectors, wanted, visit)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Table) scanFile(ctx context.Context, id BucketID, file *DataFile, vectors Vectors, wanted []bool,
	visit func([]value.Value) error,
) error {
	masked := vectors[file.Name]
	if masked != nil && int64(masked.GetCardinality()) == file.Rows {
		return nil
	}
	reader, err := t.ReadFile(ctx, id, file, wanted)
	if err != nil {
		return err
	}
	defer reader.Close()
	for reader.Next() {
		if masked == nil || !masked.Contains(reader.Position()) {
			if err := visit(reader.Row().Values); err != nil {
				return err
			}
		}
	}
	return reader.Err()
}
