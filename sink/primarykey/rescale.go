package primarykey

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/fold"
)

// rescale is the checkpoint.Participant that moves the rows into the number of buckets that the table's definition has.
// Each row keeps its hidden merge state (what the merge rules store beside the columns), and the tombstones move too.
type rescale struct{ staged }

func (r *rescale) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	r.discardAll(ctx)
	isInPlace := func(bucket *paimon.Bucket) bool { return !r.table.NeedsRescale(bucket) }
	misplaced := slices.DeleteFunc(attempt.Base.Buckets(), isInPlace)
	if len(misplaced) == 0 {
		return nil
	}
	altered, err := r.table.HasNewerSchema(ctx)
	if err != nil {
		return err
	}
	if altered {
		return checkpoint.Altered(r.table.Table)
	}
	if err := attempt.Progress.CheckFits(r.committer.Buckets(), r.table.Location()); err != nil {
		return err
	}
	r.log.Info("moving the rows into another number of buckets", zap.Int("buckets", r.table.Options.Buckets))
	// The buckets are ordered by partition.
	for len(misplaced) > 0 {
		count := 1
		for count < len(misplaced) && misplaced[count].ID.Partition == misplaced[0].ID.Partition {
			count++
		}
		if err := r.rescalePartition(ctx, attempt.Base, misplaced[:count]); err != nil {
			return err
		}
		misplaced = misplaced[count:]
	}
	r.addTo(attempt)
	attempt.Commit.Kind = paimon.Overwrite
	attempt.ChangesTable = true
	return nil
}

func (r *rescale) Applied(context.Context, *paimon.Snapshot) error { return r.applyReplacement() }

// rescalePartition sorts the rows of one partition's old buckets by new bucket and key, and writes the new buckets.
func (r *rescale) rescalePartition(ctx context.Context, state *paimon.State, old []*paimon.Bucket) error {
	sorter := r.newSorter(1)
	defer sorter.Release()
	err := r.resources.Scheduler.ForEach(ctx, len(old), func(ctx context.Context, i int) error {
		return r.sortRows(ctx, old[i], sorter)
	})
	if err != nil {
		return err
	}
	ids := sorter.Buckets()
	for _, bucket := range old {
		if !slices.Contains(ids, bucket.ID) {
			ids = append(ids, bucket.ID)
		}
	}
	changes := make([]*change, len(ids))
	for i, id := range ids {
		bucket := state.Bucket(id)
		changes[i] = &change{
			BucketChange: paimon.BucketChange{Base: bucket, Removed: bucket.Files},
			effect:       replacesRows,
		}
	}
	r.changes = append(r.changes, changes...)
	firstSequence := state.NextSequence()
	return r.resources.Scheduler.ForEach(ctx, len(ids), func(ctx context.Context, i int) error {
		return r.writeBucket(ctx, changes[i], sorter.Sorted(ids[i], r.wrappedWidth()), firstSequence)
	})
}

// sortRows adds a bucket's rows to the sorter, each wrapped in an event, under its new bucket in the same partition.
func (r *rescale) sortRows(ctx context.Context, bucket *paimon.Bucket, sorter *lsm.Sorter) error {
	vectors, err := r.table.ReadDeletionVectors(ctx, bucket)
	if err != nil {
		return err
	}
	event := value.FullEvent(r.wrappedWidth())
	router := r.table.NewRouter()
	folder := fold.Folders(r.table.Rules, fold.Tolerance{})()
	out := sorter.NewWriter()
	addRow := func(key []byte, row *value.Row, _ bool) error {
		if !folder.MustStore(row) {
			return nil
		}
		id := paimon.BucketID{Partition: bucket.ID.Partition, Bucket: router.Number(row.Values)}
		return out.Add(id, key, wrapRow(event, row))
	}
	if err := r.mergeRuns(ctx, bucket.ID, bucket.Runs(), vectors, paimon.NoPin, addRow); err != nil {
		return err
	}
	return out.Flush()
}

// writeBucket writes the events of sortRows as a bucket's only sorted run. The rows get sequence numbers from sequence
// upwards.
func (r *rescale) writeBucket(ctx context.Context, c *change, events *lsm.Events, sequence int64) (err error) {
	run := r.newRun(c.Base.ID, paimon.ForChanges, paimon.Levels-1)
	defer run.Abort(ctx)
	vectors := paimon.DeletionVectors{}
	for events.NextKey() != nil {
		if err := ctx.Err(); err != nil {
			return err
		}
		row := unwrapRow(events.Next())
		row.Sequence = sequence
		file, position, err := run.Write(ctx, &row)
		if err != nil {
			return err
		}
		if row.Kind == value.Delete {
			vectors.MarkDeleted(file, position)
		}
		sequence++
	}
	if err := events.Err(); err != nil {
		return err
	}
	c.Added, err = run.Finish()
	if err != nil {
		return err
	}
	c.DeletionVectorFile, err = r.table.WriteDeletionVectors(ctx, c.Base.ID, vectors)
	return err
}
