package primarykey

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/sink/fold"
	"merger/sink/kind"
)

var errCrowded = errors.New("a bucket has no free level")

// Write implements kind.Writer.
func (w *Writer) Write(events *lsm.Buffer, tolerance fold.Tolerance, newInputs func() fold.Inputs) kind.Rows {
	return &write{staged: w.newStaged(), events: events, tolerance: tolerance, newInputs: newInputs}
}

// write is the checkpoint.Participant that merges one commit's events (its inserts, updates and deletes) into the
// stored rows. If another writer commits first, it repeats the merge only for the buckets which that writer has
// changed.
type write struct {
	staged
	events    *lsm.Buffer
	tolerance fold.Tolerance
	newInputs func() fold.Inputs
}

func (w *write) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	ids := w.events.Buckets()
	if slices.ContainsFunc(ids, func(id paimon.BucketID) bool { return isCrowded(attempt.Base.Bucket(id)) }) {
		// A compaction must first free a level. It is a commit of its own, after which this commit is prepared again.
		w.discardAll(ctx)
		if err := w.compactAndWait(ctx, ids, crowded); err != nil {
			return err
		}
		return checkpoint.Stale(errCrowded)
	}
	newFolder := fold.Folders(w.table.Rules, w.tolerance)
	err := w.stageEach(ctx, attempt.Base, ids, func(ctx context.Context, bucket *paimon.Bucket) (*change, error) {
		folder := newFolder()
		folder.NewInputs = w.newInputs
		c, err := w.foldBucket(ctx, bucket, w.events, folder)
		return c, cmp.Or(err, folder.Close())
	})
	if err != nil {
		return err
	}
	w.addTo(attempt)
	attempt.ChangesTable = len(ids) > 0
	return nil
}

func (w *write) Rejections() []fold.Rejection {
	var rejected []fold.Rejection
	for _, c := range w.changes {
		rejected = append(rejected, c.rejected...)
	}
	fold.SortByOrigin(rejected)
	return rejected
}

// nextLevel returns the level of a bucket's next sorted run. Each run has a level of its own, and Paimon takes lower
// levels as newer.
func nextLevel(bucket *paimon.Bucket) int32 {
	if len(bucket.Files) == 0 {
		return paimon.Levels - 1
	}
	return bucket.Files[0].Level - 1
}

// isCrowded reports whether a bucket has no level left for a new run. Level 0 is never used, since Paimon's readers
// skip it in a table with deletion vectors.
func isCrowded(bucket *paimon.Bucket) bool { return nextLevel(bucket) < 1 }
