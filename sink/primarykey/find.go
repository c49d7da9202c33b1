package primarykey

import (
	"context"
	"strings"

	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/kind"
)

// FindLocal implements kind.Writer. Local state, the writer's cache of each key's row, answers only for the buckets
// that this writer owns. Other processes of the job may own the others.
func (w *Writer) FindLocal(ctx context.Context, key kind.Key) (row []value.Value, answered bool, err error) {
	if !w.committer.Owns(key.Bucket.Bucket) {
		return nil, false, nil
	}
	stored, err := w.findStored(ctx, key)
	if stored == nil || stored.Kind == value.Delete {
		return nil, true, err
	}
	return stored.Values, true, nil
}

// FindStored implements kind.Writer.
func (w *Writer) FindStored(ctx context.Context, keys []kind.Key) ([]*value.Row, error) {
	rows := make([]*value.Row, len(keys))
	for i, key := range keys {
		var err error
		rows[i], err = w.findStored(ctx, key)
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (w *Writer) findStored(ctx context.Context, key kind.Key) (*value.Row, error) {
	bucket, err := w.locate(ctx, key.Bucket, key.Bytes)
	if bucket == nil {
		return nil, err
	}
	if err := w.catchUpIfBehind(ctx, bucket); err != nil {
		return nil, err
	}
	rows := w.newRows(ctx, bucket.ID)
	defer rows.Discard()
	row := value.Row{Values: make([]value.Value, len(w.table.Schema.Fields))}
	if found, err := rows.Find(key.Bytes, &row); !found {
		return nil, err
	}
	// The row points into memory that Discard releases.
	row.Values = value.CloneAll(row.Values)
	row.Hidden = strings.Clone(row.Hidden)
	return &row, nil
}

// catchUpIfBehind brings a bucket's local state up to the table. Unlike catchUp, it reads the bucket's deletion vectors
// itself, and only if it needs them.
func (w *Writer) catchUpIfBehind(ctx context.Context, bucket *paimon.Bucket) error {
	mark, err := w.local.AppliedSequence(bucket.ID)
	if err != nil || mark == bucket.MaxSequence() {
		return err
	}
	vectors, err := w.table.ReadDeletionVectors(ctx, bucket)
	if err != nil {
		return err
	}
	return w.catchUp(ctx, bucket, vectors)
}
