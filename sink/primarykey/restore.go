package primarykey

import (
	"context"
	"slices"

	"merger/checkpoint"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Restore implements kind.Writer.
func (w *Writer) Restore(target *paimon.State) checkpoint.Participant {
	return &restore{w.newStaged(), target}
}

// restore is the checkpoint.Participant of a rollback. It gives each bucket the sorted runs that it had in an earlier
// state of the table, the target.
type restore struct {
	staged
	target *paimon.State
}

func (r *restore) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	var ids []paimon.BucketID
	for _, bucket := range slices.Concat(attempt.Base.Buckets(), r.target.Buckets()) {
		if !attempt.Base.Bucket(bucket.ID).Same(r.target.Bucket(bucket.ID)) {
			ids = append(ids, bucket.ID)
		}
	}
	slices.SortFunc(ids, paimon.BucketID.Compare)
	if err := r.stageEach(ctx, attempt.Base, slices.Compact(ids), r.restoreBucket); err != nil {
		return err
	}
	r.addTo(attempt)
	attempt.Commit.Kind = paimon.Overwrite
	return nil
}

func (r *restore) Applied(context.Context, *paimon.Snapshot) error { return r.applyReplacement() }

func (r *restore) restoreBucket(ctx context.Context, now *paimon.Bucket) (*change, error) {
	target := r.target.Bucket(now.ID)
	c := &change{
		BucketChange: paimon.BucketChange{
			Base:               now,
			DeletionVectorFile: now.DeletionVectorFile,
			TotalBuckets:       target.TotalBuckets,
		},
		effect: replacesRows,
	}
	// The changelog tells a streaming reader to delete the bucket's rows, and to insert those of the target.
	if err := r.logRows(ctx, c, now, value.Delete); err != nil {
		return c, err
	}
	if err := r.logRows(ctx, c, target, value.Insert); err != nil {
		return c, err
	}
	return c, r.restoreRuns(ctx, c, target)
}

// restoreRuns keeps the runs that the bucket shares with the target, removes its other runs, and adds the target's.
//
// The added runs are copies. Snapshot expiry could delete the original files at any moment, and Paimon's readers take a
// file that was once removed from a level as gone from that level for good.
func (r *restore) restoreRuns(ctx context.Context, c *change, target *paimon.Bucket) error {
	vectors, err := r.table.ReadDeletionVectors(ctx, target)
	if err != nil {
		return err
	}
	unwanted := c.Base.Runs()
	for _, run := range target.Runs() {
		at := slices.IndexFunc(unwanted, func(other paimon.SortedRun) bool {
			return sameRun(other, run) && other[0].Level == run[0].Level
		})
		if at >= 0 {
			unwanted = slices.Delete(unwanted, at, at+1)
			continue
		}
		for _, file := range run {
			copied, err := r.table.CopyFile(ctx, target.ID, file)
			if err != nil {
				return err
			}
			c.Added = append(c.Added, copied)
			if vectors[file.Name] != nil {
				vectors[copied.Name] = vectors[file.Name]
				delete(vectors, file.Name)
			}
		}
	}
	c.Removed = slices.Concat(unwanted...)
	c.DeletionVectorFile, err = r.table.WriteDeletionVectors(ctx, target.ID, vectors)
	return err
}
