package sink

import (
	"context"

	"merger/internal/base/heartbeat"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/keyless"
)

// rowsPerBeat is how many rows a scan reads between two heartbeats, which show that the job is alive.
const rowsPerBeat = 4096

// ScanStored calls visit with the stored row of each key in the writer's buckets, and with the bucket's number. That
// includes tombstones, the rows of deleted keys. A row has the state that the merge rules keep beside its columns,
// possibly as an earlier schema has written it. It is valid only during the call, and must not be changed.
//
// The table must have a primary key or a 'merger.key'.
func (s *Sink) ScanStored(ctx context.Context, visit func(bucket int32, row *value.Row) error) error {
	if s.Table.Kind != paimon.PrimaryKeyTable {
		return keyless.ScanStored(ctx, s.Table, s.State(), visit)
	}
	rows := 0
	for _, bucket := range s.State().Buckets() {
		if !s.Owns(bucket.ID.Bucket) {
			continue
		}
		vectors, err := s.Table.ReadDeletionVectors(ctx, bucket)
		if err != nil {
			return err
		}
		err = s.Table.MergeRuns(ctx, bucket.ID, bucket.Runs(), vectors, paimon.NoPin, func(row paimon.MergedRow) error {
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
