package primarykey

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/checkpoint"
	"merger/internal/paimon"
	"merger/internal/value"
)

// A checkpoint is a job's periodic commit. It marks the rows that it replaces in deletion vectors, the bitmaps of the
// rows of a file that readers skip. To stage a change is to prepare it for the next attempt to commit.

// install is the checkpoint.Participant that replaces the inputs of finished compactions with their outputs.
//
// It waits for the compactions of the awaited buckets within Prepare, so that their time counts as the attempt's. A
// commit that keeps losing to other writers acquires a lease, which makes them wait for twice the time of an attempt.
// So if another job keeps compacting the same sorted runs first, the lease is long enough for a whole compaction.
type install struct {
	staged
	// awaited are the buckets whose compaction Prepare starts and waits for, if no compaction has finished yet. Urgency
	// decides which of them need one.
	awaited []paimon.BucketID
	urgency urgency
	// buckets are those of the compactions in the last attempt.
	buckets []paimon.BucketID
}

func (in *install) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	in.discardAll(ctx)
	in.buckets = nil
	for {
		if err := in.stageFinished(ctx, attempt.Base); err != nil {
			return err
		}
		if len(in.buckets) > 0 {
			break
		}
		waited, err := in.awaitCompaction(ctx, in.awaited, in.urgency)
		if !waited {
			return err
		}
	}
	in.addTo(attempt)
	attempt.Commit.Kind = paimon.Compact
	attempt.ChangesTable = true
	return nil
}

// stageFinished stages each finished compaction whose inputs are still in state, and drops those whose inputs are not.
func (in *install) stageFinished(ctx context.Context, state *paimon.State) error {
	for _, c := range slices.Clone(in.compactions) {
		if !c.isDone() {
			continue
		}
		if slices.Contains(in.buckets, c.base.ID) {
			in.signalDone() // A snapshot has one change for each bucket, so this compaction waits for the next commit.
			continue
		}
		bucket := state.Bucket(c.base.ID)
		runs := bucket.Runs()
		first := c.firstInputIn(runs)
		end := first + len(c.inputs)
		if first < 0 || end > len(runs) || !slices.EqualFunc(runs[first:end], c.inputs, sameRun) {
			in.dropCompaction(ctx, c) // Another writer has compacted the inputs first.
			continue
		}
		if c.err != nil {
			in.dropCompaction(ctx, c)
			if errors.Is(c.err, fs.ErrNotExist) && !bucket.Same(c.base) {
				continue // The deletion vectors expired before the compaction read them. It will be started again.
			}
			return fmt.Errorf("compact %s: %w", in.table.Location(), c.err)
		}
		staged, err := in.swapRuns(ctx, c, bucket, runs[:first], runs[first:end])
		if err != nil {
			return err
		}
		in.changes = append(in.changes, staged)
		in.buckets = append(in.buckets, bucket.ID)
	}
	return nil
}

// swapRuns returns the change that replaces a compaction's inputs with its outputs. The outputs take the level of the
// oldest input, and the newer runs move to the levels just below, so that all free levels lie below the newest run.
// Each run has a level of its own, and newer runs have lower levels.
func (w *Writer) swapRuns(
	ctx context.Context, c *compaction, bucket *paimon.Bucket, newer, inputs []paimon.SortedRun,
) (*change, error) {
	swap := &change{BucketChange: paimon.BucketChange{Base: bucket}, effect: mergesRuns, compaction: c}
	level := inputs[len(inputs)-1][0].Level
	swap.Removed = slices.Concat(inputs...)
	swap.Added = atLevel(c.outputs, level)
	for _, run := range slices.Backward(newer) {
		level--
		if run[0].Level != level {
			swap.Removed = append(swap.Removed, run...)
			swap.Added = append(swap.Added, atLevel(run, level)...)
		}
	}
	vectors, err := w.table.ReadDeletionVectors(ctx, bucket)
	if err != nil {
		return nil, err
	}
	if err := w.carryOverDeletions(ctx, c, vectors); err != nil {
		return nil, err
	}
	swap.DeletionVectorFile, err = w.table.WriteDeletionVectors(ctx, bucket.ID, vectors)
	return swap, err
}

// atLevel returns copies of the files' manifest entries, with another level.
func atLevel(files []*paimon.DataFile, level int32) []*paimon.DataFile {
	moved := make([]*paimon.DataFile, len(files))
	for i, file := range files {
		moved[i] = new(*file)
		moved[i].Level = level
	}
	return moved
}

// carryOverDeletions replaces the deletion vectors of a compaction's inputs with those of its outputs. Rows that
// checkpoints have replaced while the compaction ran were copied as visible, and would otherwise come back.
func (w *Writer) carryOverDeletions(ctx context.Context, c *compaction, vectors paimon.DeletionVectors) error {
	var replaced sequenceSet
	for _, file := range slices.Concat(c.inputs...) {
		since := vectors[file.Name]
		if before := c.inputVectors[file.Name]; since != nil && before != nil {
			since = roaring.AndNot(since, before)
		}
		delete(vectors, file.Name)
		if since == nil || since.IsEmpty() {
			continue
		}
		err := w.positions(ctx, c.base.ID, file, nil, func(sequence int64, position uint32) {
			if since.Contains(position) {
				replaced.add(sequence)
			}
		})
		if err != nil {
			return err
		}
	}
	for name, deleted := range c.outputVectors {
		vectors[name] = deleted.Clone()
	}
	marked, err := w.markDeleted(ctx, c.base.ID, c.outputs, &replaced, vectors)
	if err != nil {
		return err
	}
	if marked != replaced.count {
		return w.disagree("%d rows were replaced during a compaction, but %d could be marked as deleted",
			replaced.count, marked)
	}
	return nil
}

// applyCompaction removes from the writer's cache on the local disk what a published compaction has made obsolete: the
// indexes that locate rows in its input files, and the expired tombstones.
func (w *Writer) applyCompaction(ctx context.Context, c *compaction) error {
	if err := w.dropIndexes(slices.Concat(c.inputs...)); err != nil {
		return err
	}
	if len(c.expired) == 0 {
		return nil
	}
	mark, err := w.local.AppliedSequence(c.base.ID)
	if err != nil {
		return err
	}
	rows := w.newRows(ctx, c.base.ID)
	defer rows.Discard()
	row := value.Row{Values: make([]value.Value, len(w.table.Schema.Fields))}
	for _, expired := range c.expired {
		found, err := rows.Find(expired.key, &row)
		if err != nil {
			return err
		}
		if !found || row.Sequence != expired.sequence {
			continue // The key has a newer row by now.
		}
		if err := rows.Delete(expired.key); err != nil {
			return err
		}
	}
	if err := rows.Seal(mark); err != nil {
		return err
	}
	return rows.Apply()
}
