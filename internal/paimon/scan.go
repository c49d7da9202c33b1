package paimon

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"merger/internal/value"
)

// The data files of a primary-key table are divided among buckets, which are its shards. A row that has been replaced
// or deleted stays in its file, and is marked in the file's deletion vector, a bitmap of row positions. The other rows
// are visible. merger leaves at most one visible row for each key, so a scan has nothing to merge.

// Scan calls visit with each visible row of a primary-key table, bucket by bucket. It fills only the columns for which
// wanted is true, or all columns if wanted is nil.
func (t *Table) Scan(ctx context.Context, state *State, wanted []bool, visit func([]value.Value) error) error {
	return t.ScanFiles(ctx, state, wanted, func(BucketID, *DataFile) bool { return true }, visit)
}

// ScanFiles is like Scan, but reads only the data files for which include returns true.
func (t *Table) ScanFiles(
	ctx context.Context, state *State, wanted []bool, include func(BucketID, *DataFile) bool,
	visit func([]value.Value) error,
) error {
	visitRow := func(row *value.Row) error { return visit(row.Values) }
	for _, bucket := range state.Buckets() {
		files := slices.DeleteFunc(slices.Clone(bucket.Files), func(f *DataFile) bool { return !include(bucket.ID, f) })
		if len(files) == 0 {
			continue
		}
		vectors, err := t.ReadDeletionVectors(ctx, bucket)
		if err != nil {
			return err
		}
		for _, file := range files {
			err := t.ScanFile(ctx, BucketFile{bucket.ID, file}, vectors, wanted, visitRow)
			if err := errors.Join(ctx.Err(), err); err != nil {
				return err
			}
		}
	}
	return nil
}

// ScanFile calls visit with each row of a file that is not marked as deleted in vectors. With nil vectors, it visits
// every row.
func (t *Table) ScanFile(
	ctx context.Context, file BucketFile, vectors DeletionVectors, wanted []bool, visit func(*value.Row) error,
) error {
	deleted := vectors[file.Name]
	if deleted != nil && int64(deleted.GetCardinality()) == file.Rows {
		return nil
	}
	reader, err := t.ReadFile(ctx, file.Bucket, file.DataFile, wanted)
	if err != nil {
		return err
	}
	defer reader.Close()
	for reader.Next() {
		if deleted != nil && deleted.Contains(reader.Position()) {
			continue
		}
		if err := visit(reader.Row()); err != nil {
			return err
		}
	}
	return reader.Err()
}

// Find returns the visible row with the given key, or nil if there is none. The id is what Router.Route gives for the
// key. The key is the row's SortKey columns, encoded by value.AppendKey. Only the files whose key range includes the
// key are read.
func (t *Table) Find(ctx context.Context, state *State, id BucketID, key []byte) (found []value.Value, err error) {
	var scratch []byte
	compareToKey := func(row []value.Value) int {
		scratch = value.AppendKey(scratch[:0], t.Schema.Fields, t.SortKey, row)
		return bytes.Compare(scratch, key)
	}
	mayHoldKey := func(bucket BucketID, f *DataFile) bool {
		if bucket != id && StripeID(bucket.Bucket) != id {
			return false
		}
		lowest, lowestErr := readCountedRow(f.MinKey, t.Schema.Fields, t.SortKey)
		highest, highestErr := readCountedRow(f.MaxKey, t.Schema.Fields, t.SortKey)
		if lowestErr != nil || highestErr != nil {
			return true // The file's key range is unknown.
		}
		return compareToKey(lowest) <= 0 && compareToKey(highest) >= 0
	}
	err = t.ScanFiles(ctx, state, nil, mayHoldKey, func(row []value.Value) error {
		if compareToKey(row) != 0 {
			return nil
		}
		found = value.CloneAll(row)
		return io.EOF // Any error ends the scan.
	})
	if found != nil {
		return found, nil
	}
	return nil, err
}
