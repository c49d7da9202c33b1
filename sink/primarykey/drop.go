package primarykey

import (
	"context"
	"errors"

	"merger/checkpoint"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/kind"
)

// Drop implements kind.Writer. If the table has a changelog, each dropped row is logged as a delete.
func (w *Writer) Drop(choose kind.Chooser) checkpoint.Participant {
	return &drop{w.newStaged(), choose}
}

// drop is the checkpoint.Participant that removes whole buckets.
type drop struct {
	staged
	choose kind.Chooser
}

func (d *drop) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	d.discardAll(ctx)
	include, err := d.choose(attempt.Base)
	if err != nil {
		return err
	}
	var ids []paimon.BucketID
	for _, bucket := range attempt.Base.Buckets() {
		if include(bucket.ID) {
			ids = append(ids, bucket.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	err = d.stageEach(ctx, attempt.Base, ids, func(ctx context.Context, bucket *paimon.Bucket) (*change, error) {
		c := &change{BucketChange: paimon.BucketChange{Base: bucket, Removed: bucket.Files}, effect: dropsBucket}
		return c, d.logRows(ctx, c, bucket, value.Delete)
	})
	if err != nil {
		return err
	}
	d.addTo(attempt)
	attempt.Commit.Kind = paimon.Overwrite
	attempt.ChangesTable = true
	return nil
}

// logRows adds each row of a bucket that is not deleted to the changelog files of c, with rowKind as its kind. It does
// nothing unless the table has a changelog.
func (w *Writer) logRows(ctx context.Context, c *change, bucket *paimon.Bucket, rowKind value.Kind) error {
	if !w.table.Options.Changelog || len(bucket.Files) == 0 {
		return nil
	}
	vectors, err := w.table.ReadDeletionVectors(ctx, bucket)
	if err != nil {
		return err
	}
	changelog := w.newRun(bucket.ID, paimon.ForChangelog, paimon.Levels-1)
	defer changelog.Abort(ctx)
	err = w.table.MergeRuns(ctx, bucket.ID, bucket.Runs(), vectors, paimon.NoPin, func(row paimon.MergedRow) error {
		if row.Deleted || row.Kind == value.Delete {
			return nil
		}
		_, _, err := changelog.Write(ctx, &value.Row{Values: row.Values, Sequence: row.Sequence, Kind: rowKind})
		return err
	})
	if err != nil {
		return err
	}
	files, err := changelog.Finish()
	c.Changelog = append(c.Changelog, files...)
	return err
}

// applyDrop removes a dropped bucket from the writer's cache on the local disk.
func (w *Writer) applyDrop(bucket *paimon.Bucket) error {
	indexErr := w.dropIndexes(bucket.Files)
	return errors.Join(indexErr, w.local.DropBucket(bucket.ID))
}
