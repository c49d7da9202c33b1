package primarykey

import (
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
	rows := write{staged: w.newStaged(), events: events, tolerance: tolerance, newInputs: newInputs}
	if w.table.MovesRows {
		return &move{write: rows}
	}
	return &rows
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
	if err := w.freeLevels(ctx, attempt.Base, ids); err != nil {
		return err
	}
	newFolder := w.folders()
	err := w.stageEach(ctx, attempt.Base, ids, func(ctx context.Context, bucket *paimon.Bucket) (*change, error) {
		in := bucketInput{events: w.events, folder: newFolder(), firstSequence: bucket.NextSequence()}
		return w.foldBucket(ctx, bucket, in)
	})
	if err != nil {
		return err
	}
	w.addTo(attempt)
	attempt.ChangesTable = len(ids) > 0
	return nil
}

// folders returns a function that makes the Folders of one attempt.
func (w *write) folders() func() *fold.Folder {
	newFolder := fold.Folders(w.table.Rules, w.tolerance)
	return func() *fold.Folder {
		folder := newFolder()
		folder.NewInputs = w.newInputs
		return folder
	}
}

// freeLevels returns nil if each of some buckets has a free level. Otherwise it compacts them. That is a commit of its
// own, so it then returns an error that has this commit prepared again.
func (w *write) freeLevels(ctx context.Context, state *paimon.State, ids []paimon.BucketID) error {
	if !slices.ContainsFunc(ids, func(id paimon.BucketID) bool { return isCrowded(state.Bucket(id)) }) {
		return nil
	}
	w.discardAll(ctx)
	if err := w.compactAndWait(ctx, ids, crowded); err != nil {
		return err
	}
	return checkpoint.Stale(errCrowded)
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
