package changes

import (
	"context"
	"fmt"
	"slices"
	"time"

	"merger/checkpoint"
	"merger/internal/paimon"
	"merger/schema"
)

const (
	// PollInterval is how often a reader that has caught up asks for the next snapshot, unless it is told otherwise.
	PollInterval = 200 * time.Millisecond
	// pollsPerCheck is how many polls go by between two checks, since a check lists the snapshots, which is slow on S3.
	pollsPerCheck = 10
)

// Await returns a snapshot as soon as it exists. While it waits, it calls check now and then, which must fail if the
// snapshot will never come.
func Await(
	ctx context.Context, table *paimon.Table, id int64, interval time.Duration, check func() error,
) (*paimon.Snapshot, error) {
	for polls := 0; ; polls++ {
		snapshot, err := table.PollSnapshot(ctx, id)
		if snapshot != nil || err != nil {
			return snapshot, err
		}
		if polls%pollsPerCheck == 0 {
			if err := check(); err != nil {
				return nil, err
			}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(interval):
		}
	}
}

// CheckColumns fails with checkpoint.ErrAltered if, by some snapshot, a column that the reader reads has been dropped
// or has got another type. Columns are followed by their ids, so a new name or place does no harm.
func (r *Reader) CheckColumns(ctx context.Context, snapshot *paimon.Snapshot) error {
	if snapshot == nil || snapshot.SchemaID <= r.table.Schema.ID {
		return nil
	}
	newer, err := r.table.SchemaAt(ctx, snapshot.SchemaID)
	if err != nil {
		return err
	}
	for column, field := range r.table.Schema.Fields {
		isSame := func(other schema.Field) bool { return other.ID == field.ID && other.Type.Equal(field.Type) }
		if r.wanted[column] && !slices.ContainsFunc(newer.Fields, isSame) {
			return fmt.Errorf("the column %s of %s has been dropped or has changed its type; %w",
				field.Name, r.table.Location(), checkpoint.ErrAltered)
		}
	}
	return nil
}

// ExpiresPartitions reports whether a snapshot does nothing but drop whole partitions of a table whose partitions
// expire. The parent may be nil.
func (r *Reader) ExpiresPartitions(ctx context.Context, parent, snapshot *paimon.Snapshot) (bool, error) {
	if snapshot.CommitKind != paimon.Overwrite || parent == nil || snapshot.IsRollback() {
		return false, nil
	}
	if checkpoint.IsOurs(snapshot) {
		before, err := checkpoint.ProgressAt(ctx, r.table, parent)
		if err != nil {
			return false, err
		}
		after, err := checkpoint.ReadProgress(r.table, snapshot)
		return after.Expiries > before.Expiries, err
	}
	definition, err := r.table.SchemaAt(ctx, snapshot.SchemaID)
	if err != nil || definition.Options["partition.expiration-time"] == "" {
		return false, err
	}
	files, err := r.table.Delta(ctx, snapshot)
	if err != nil {
		return false, err
	}
	after, err := r.load(ctx, snapshot)
	if err != nil {
		return false, err
	}
	remains := map[string]bool{}
	for _, bucket := range after.Buckets() {
		remains[bucket.ID.Partition] = true
	}
	isInRemaining := func(file paimon.BucketFile) bool { return remains[file.Bucket.Partition] }
	return len(files) > 0 && !slices.ContainsFunc(files, isInRemaining), nil
}
