package primarykey

import (
	"cmp"
	"context"
	"slices"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/base/heartbeat"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/fold"
)

// A checkpoint is a job's periodic commit. It folds events (the buffered inserts, updates and deletes), which means
// that it merges them into the stored row of their key. It finds those rows among the local rows, a cache of the table
// in Pebble. A row is visible unless it is a tombstone or a deletion vector marks it as deleted.

// If a checkpoint touches one in rewriteDivisor of a bucket's keys, and at least rewriteKeysMin keys, it rewrites all
// of the bucket's keys in Pebble. That is cheaper than Pebble's own compaction of so many updates.
const (
	rewriteDivisor = 8
	rewriteKeysMin = 1024
)

// bucketInput is what a checkpoint brings to one bucket.
type bucketInput struct {
	events *lsm.Buffer
	// areRows is set if each key has one event, which wraps a row that has been folded already; see wrapRow. That row
	// replaces the stored row.
	areRows bool
	folder  *fold.Folder
	// firstSequence is the sequence number for the first row that changes.
	firstSequence int64
}

// foldOutcome is what a fold reports besides its rows.
type foldOutcome struct {
	// horizonMillis is the oldest record timestamp among the events.
	horizonMillis int64
	// rejected holds the events that could not be merged, and have been left out.
	rejected []fold.Rejection
	// tally counts the events.
	tally partialupdate.Tally
}

func outcomeOf(folder *fold.Folder) foldOutcome {
	return foldOutcome{horizonMillis: folder.OldestMillis, rejected: folder.Rejected, tally: folder.Tally()}
}

func (o *foldOutcome) add(other foldOutcome) {
	o.horizonMillis = min(o.horizonMillis, other.horizonMillis)
	o.rejected = append(o.rejected, other.rejected...)
	o.tally.Add(other.tally)
}

// bucketFold is one checkpoint's pass over one bucket. It walks the sorted events and the local rows together, in key
// order, like a merge join.
type bucketFold struct {
	bucketInput
	// rows reads the bucket's local rows, and collects the changes to them, which are applied after the commit.
	rows *lsm.Rows
	// run takes the changed rows.
	run *paimon.RunWriter
	// changelog is nil unless the table has a changelog.
	changelog *paimon.RunWriter
	// row is the current key's row.
	row value.Row
	// before is that row before the fold. Its values are kept only if there is a changelog.
	before value.Row

	nextSequence int64
	// vectors are the bucket's deletion vectors.
	vectors paimon.DeletionVectors
	// replaced holds the sequence numbers of the visible rows that now have a newer row.
	replaced sequenceSet
}

// foldBucket folds one bucket's events, and writes the rows that they change as a new sorted run.
func (w *Writer) foldBucket(ctx context.Context, bucket *paimon.Bucket, in bucketInput) (*change, error) {
	done := w.resources.Scheduler.Busy()
	defer done()
	vectors, err := w.table.ReadDeletionVectors(ctx, bucket)
	if err != nil {
		return nil, err
	}
	if err := w.catchUp(ctx, bucket, vectors); err != nil {
		return nil, err
	}
	in.folder.Beat = func() { heartbeat.Beat(ctx) }
	width := len(w.table.Schema.Fields)
	f := &bucketFold{
		bucketInput:  in,
		rows:         w.newRows(ctx, bucket.ID),
		run:          w.newRun(bucket.ID, paimon.ForChanges, nextLevel(bucket)),
		row:          value.Row{Values: make([]value.Value, width)},
		before:       value.Row{Values: make([]value.Value, width)},
		nextSequence: in.firstSequence,
		vectors:      vectors,
	}
	defer f.run.Abort(ctx)
	if w.table.Options.Changelog {
		f.changelog = w.newRun(bucket.ID, paimon.ForChangelog, nextLevel(bucket))
		defer f.changelog.Abort(ctx)
	}
	c := &change{
		BucketChange: paimon.BucketChange{Base: bucket, DeletionVectorFile: bucket.DeletionVectorFile},
		effect:       addsRun,
		rows:         f.rows,
	}
	if in.areRows {
		width = w.wrappedWidth()
	}
	events := in.events.Sorted(bucket.ID, width)
	if events.Keys >= max(rewriteKeysMin, bucket.VisibleRows()/rewriteDivisor) {
		f.rows.Rewrite()
	}
	err = eachKey(ctx, events, func(key []byte) error { return f.foldKey(ctx, key, events) })
	if err := cmp.Or(err, in.folder.Close()); err != nil {
		return c, err
	}
	c.foldOutcome = outcomeOf(in.folder)
	if f.nextSequence == in.firstSequence {
		f.rows.Discard()
		c.rows = nil
		c.effect = leavesRows
		return c, nil
	}
	return c, w.finishFold(ctx, f, c)
}

// foldRow folds the events of a key into row, for which rows.Find has just been called. It reports whether the key has
// a row afterwards.
func foldRow(
	folder *fold.Folder, rows *lsm.Rows, key []byte, row *value.Row, found bool, events *lsm.Events,
) (known bool, err error) {
	return folder.Fold(row, found, events, func() error {
		_, err := rows.Find(key, row)
		return err
	})
}

func (f *bucketFold) foldKey(ctx context.Context, key []byte, events *lsm.Events) error {
	row := &f.row
	found, err := f.rows.Find(key, row)
	if err != nil {
		return err
	}
	wasVisible := found && row.Kind != value.Delete
	f.before.Sequence = row.Sequence
	if wasVisible && f.changelog != nil {
		copy(f.before.Values, row.Values)
	}
	if f.areRows {
		folded := unwrapRow(events.Next())
		*row = value.Row{Values: append(row.Values[:0], folded.Values...), Hidden: folded.Hidden, Kind: folded.Kind}
	} else if known, err := foldRow(f.folder, f.rows, key, row, found, events); !known {
		return err
	}

	row.Sequence = f.nextSequence
	changed := found
	if f.folder.MustStore(row) {
		changed, err = f.rows.Set(key, row)
	} else if found {
		err = f.rows.Delete(key)
	}
	if err != nil || !changed {
		return err
	}
	return f.writeRow(ctx, wasVisible)
}

// writeRow writes the current key's changed row. A deleted row is written as a tombstone, which the new file's deletion
// vector hides from readers.
func (f *bucketFold) writeRow(ctx context.Context, wasVisible bool) error {
	file, position, err := f.run.Write(ctx, &f.row)
	if err != nil {
		return err
	}
	f.nextSequence++
	if f.row.Kind == value.Delete {
		f.vectors.MarkDeleted(file, position)
	}
	if wasVisible {
		f.replaced.add(f.before.Sequence)
	}
	if f.changelog == nil {
		return nil
	}
	return f.writeChangelog(ctx, wasVisible)
}

// writeChangelog logs the current key's change as an insert, as a delete, or as the two rows of an update.
func (f *bucketFold) writeChangelog(ctx context.Context, wasVisible bool) error {
	after := value.Row{Values: f.row.Values, Sequence: f.row.Sequence, Kind: f.row.Kind}
	isVisible := after.Kind != value.Delete
	if wasVisible && isVisible && slices.Equal(f.before.Values, after.Values) {
		return nil // Only the hidden merge state has changed, which readers do not see.
	}
	if wasVisible {
		f.before.Kind = value.Delete
		if isVisible {
			f.before.Kind = value.UpdateBefore
			after.Kind = value.UpdateAfter
		}
		if _, _, err := f.changelog.Write(ctx, &f.before); err != nil {
			return err
		}
	}
	if !isVisible {
		return nil
	}
	_, _, err := f.changelog.Write(ctx, &after)
	return err
}

// finishFold closes the fold's files, marks the replaced rows as deleted, and records the new files in c.
func (w *Writer) finishFold(ctx context.Context, f *bucketFold, c *change) (err error) {
	c.Added, err = f.run.Finish()
	if err != nil {
		return err
	}
	if f.changelog != nil {
		c.Changelog, err = f.changelog.Finish()
		if err != nil {
			return err
		}
	}
	if err := f.rows.Seal(f.nextSequence - 1); err != nil {
		return err
	}
	marked, err := w.markDeleted(ctx, c.Base.ID, c.Base.Files, &f.replaced, f.vectors)
	if err != nil {
		return err
	}
	if marked != f.replaced.count {
		return w.disagree("%d rows were replaced, but %d could be marked as deleted", f.replaced.count, marked)
	}
	addsTombstones := false
	for _, file := range c.Added {
		addsTombstones = addsTombstones || f.vectors[file.Name] != nil
	}
	if marked > 0 || addsTombstones {
		c.DeletionVectorFile, err = w.table.WriteDeletionVectors(ctx, c.Base.ID, f.vectors)
	}
	return err
}
