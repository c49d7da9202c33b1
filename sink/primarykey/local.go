package primarykey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/kind"
)

// Local state is a cache on the local disk. It holds the latest row of each key, the local rows. It is labelled with a
// snapshot: its rows may lag behind that snapshot, but are never ahead of it. A paimon.State, in contrast, is the
// table's files at one snapshot.

// noRows is the mark of a bucket that has no rows in local state. A bucket's mark is the highest sequence number that
// local state has seen of the bucket.
const noRows = -1

// Loaded keeps the local rows if their label is a snapshot of the same history as state, with no rollback in between,
// and otherwise drops them. A bucket whose rows are behind catches up when it is next used.
func (w *Writer) Loaded(ctx context.Context, state *paimon.State) error {
	if w.started && w.needsRescale(state) {
		return checkpoint.Altered(w.table.Table) // Another writer has changed the number of buckets.
	}
	inHistory, err := kind.InHistory(ctx, w.local, w.table.Table, state.Snapshot)
	if err != nil {
		return err
	}
	if !inHistory {
		if err := w.reset(); err != nil {
			return err
		}
	}
	if state.Snapshot == nil {
		return nil
	}
	if err := w.label(state.Snapshot); err != nil {
		return err
	}
	if err := w.findIcebergMisreads(ctx, state); err != nil {
		return err
	}
	if err := w.dropUnusedIndexes(state); err != nil {
		return err
	}
	return w.dropUnusedRows(state)
}

// Committed labels local state with the new snapshot, also after a commit without rows. Otherwise the snapshot in the
// label could expire, and the next start would then drop the local state.
func (w *Writer) Committed(_ context.Context, state *paimon.State) error {
	return w.label(state.Snapshot)
}

// OrphansRemoved gives up the unpublished compactions, since the removal of files that no snapshot names may delete
// their outputs.
func (w *Writer) OrphansRemoved() { w.stopCompactions() }

func (w *Writer) label(snapshot *paimon.Snapshot) error {
	if snapshot == w.labelled {
		return nil
	}
	if err := kind.Label(w.local, snapshot); err != nil {
		return err
	}
	w.labelled = snapshot
	return nil
}

// reset empties the local state.
func (w *Writer) reset() error {
	w.stopCompactions()
	w.resets++
	w.labelled = nil
	return w.local.Reset()
}

// disagree returns the error for local state that contradicts the table, and makes the next start rebuild that state.
func (w *Writer) disagree(format string, args ...any) error {
	err := fmt.Errorf("the local state of %s disagrees with the table (%s); nothing was written; start again, and it "+
		"is rebuilt", w.table.Location(), fmt.Sprintf(format, args...))
	return errors.Join(err, w.local.Invalidate())
}

// dropUnusedRows removes the local rows of the buckets that another writer has dropped. On its first call, it also
// removes those of the buckets that this writer does not own, since another process of the job writes them.
func (w *Writer) dropUnusedRows(state *paimon.State) error {
	isFirst := w.loaded == nil
	previous := cmp.Or(w.loaded, state)
	w.loaded = state
	for _, bucket := range previous.Buckets() {
		dropped := len(state.Bucket(bucket.ID).Files) == 0
		reassigned := isFirst && !w.committer.Owns(bucket.ID.Bucket)
		if !dropped && !reassigned {
			continue
		}
		if err := w.dropLocalBucket(bucket.ID); err != nil {
			return err
		}
		if !reassigned || !w.table.MovesRows {
			continue
		}
		// The index of the partitions of keys is stored like a bucket.
		if err := w.dropLocalBucket(paimon.StripeID(bucket.ID.Bucket)); err != nil {
			return err
		}
	}
	return nil
}

// dropLocalBucket removes a bucket from local state, if it is there.
func (w *Writer) dropLocalBucket(id paimon.BucketID) error {
	mark, err := w.local.AppliedSequence(id)
	if err != nil || mark <= noRows {
		return err
	}
	return w.local.DropBucket(id)
}

// catchUp makes a bucket's local rows equal to the table's. It reads only the sorted runs that are newer than the mark.
func (w *Writer) catchUp(ctx context.Context, bucket *paimon.Bucket, vectors paimon.DeletionVectors) error {
	mark, err := w.local.AppliedSequence(bucket.ID)
	if err != nil || mark == bucket.MaxSequence() {
		return err
	}
	started := time.Now()
	runs := bucket.Runs()
	// A compaction may drop tombstones from the oldest run. If that run is newer than the mark, a key may have been
	// deleted without a trace, so the whole bucket is loaded again.
	if mark > noRows && (mark > bucket.MaxSequence() || runs[len(runs)-1].MaxSequence() > mark) {
		if err := w.local.DropBucket(bucket.ID); err != nil {
			return err
		}
		mark = noRows
	}
	runs = slices.DeleteFunc(runs, func(run paimon.SortedRun) bool { return run.MaxSequence() <= mark })

	rows := w.newRows(ctx, bucket.ID)
	defer rows.Discard()
	rules := w.table.Rules.NewRowMerger()
	count := 0
	err = w.mergeRuns(ctx, bucket.ID, runs, vectors, paimon.NoPin, func(key []byte, row *value.Row, _ bool) error {
		if row.Sequence <= mark {
			return nil
		}
		count++
		if row.Kind == value.Delete && rules.IsForgettable(row, math.MinInt64) {
			return rows.Delete(key)
		}
		_, err := rows.Set(key, row)
		return err
	})
	if err != nil {
		return err
	}
	if err := rows.Seal(bucket.MaxSequence()); err != nil {
		return err
	}
	w.log.Info("loaded rows from the table", zap.Int32("bucket", bucket.ID.Bucket), zap.Int("rows", count),
		zap.Duration("took", time.Since(started)))
	return rows.Apply()
}
