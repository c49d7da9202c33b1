package primarykey

import (
	"context"

	"merger/internal/base/heartbeat"
	"merger/internal/paimon"
	"merger/internal/value"
)

// rowsPerBeat is how many rows a scan reads between two heartbeats, which show that the job is alive.
const rowsPerBeat = 4096

// ScanStored implements kind.Writer.
func (w *Writer) ScanStored(ctx context.Context, visit func(bucket int32, row *value.Row) error) error {
	rows := 0
	for _, bucket := range w.committer.State().Buckets() {
		if !w.committer.Owns(bucket.ID.Bucket) {
			continue
		}
		vectors, err := w.table.ReadDeletionVectors(ctx, bucket)
		if err != nil {
			return err
		}
		err = w.table.MergeRuns(ctx, bucket.ID, bucket.Runs(), vectors, paimon.NoPin, func(row paimon.MergedRow) error {
			rows++
			if rows%rowsPerBeat == 0 {
				heartbeat.Beat(ctx)
			}
			return visit(bucket.ID.Bucket, row.Row)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
