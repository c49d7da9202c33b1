package primarykey

import (
	"context"
	"math"
	"slices"

	"merger/internal/base/heartbeat"
	"merger/internal/paimon"
	"merger/internal/value"
)

// A checkpoint is a job's periodic commit. It writes changed rows as a new sorted run, and marks the rows that they
// replace in deletion vectors, which are bitmaps of the rows of a file that readers skip. Each run has a level of its
// own, and a bucket has only so many levels. Local state is the writer's cache of each key's row.

// rowsPerPause is how many rows a compaction merges between two offers to pause for commits.
const rowsPerPause = 1024

// compaction merges adjacent sorted runs of a bucket into one run. It works in the background, while checkpoints go on
// marking rows of those runs as deleted.
type compaction struct {
	// base is the bucket as it was when the compaction was started.
	base *paimon.Bucket
	// inputs are the runs to merge, newest first.
	inputs []paimon.SortedRun
	// includesOldest is set if the inputs end with the bucket's oldest run. No older row is then left for a tombstone
	// to hide.
	includesOldest bool
	// isRelief is set for a short compaction that only frees levels, beside a long compaction of the same bucket.
	isRelief bool
	// hurry starts the compaction if it is still queued.
	hurry func()
	// cancel makes the compaction end early.
	cancel context.CancelFunc
	// done is closed when the compaction has ended. The fields below may be read only after that.
	done chan struct{}

	err     error
	outputs []*paimon.DataFile
	// inputVectors are the bucket's deletion vectors in base.
	inputVectors paimon.DeletionVectors
	// outputVectors mark the rows that inputVectors marked and that were copied to the outputs all the same.
	outputVectors paimon.DeletionVectors
	// expired are the dropped tombstones that local state may still hold.
	expired []tombstone
}

// tombstone identifies the stored row of a deleted key.
type tombstone struct {
	key      []byte
	sequence int64
}

func (c *compaction) isDone() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// firstInputIn returns the index of the compaction's newest input among some runs, or -1.
func (c *compaction) firstInputIn(runs []paimon.SortedRun) int {
	return slices.IndexFunc(runs, func(run paimon.SortedRun) bool { return sameRun(run, c.inputs[0]) })
}

func sameRun(a, b paimon.SortedRun) bool {
	return slices.EqualFunc(a, b, func(x, y *paimon.DataFile) bool { return x.Name == y.Name })
}

// merge writes the compaction's outputs. If the oldest run is among the inputs, it drops the tombstones that cannot
// affect any change with a timestamp of horizonMillis or later.
func (w *Writer) merge(ctx context.Context, c *compaction, horizonMillis int64) (err error) {
	c.inputVectors, err = w.table.ReadDeletionVectors(ctx, c.base)
	if err != nil {
		return err
	}
	c.outputVectors = paimon.DeletionVectors{}
	oldestInput := c.inputs[len(c.inputs)-1]
	run := w.newRun(c.base.ID, paimon.ForCompaction, oldestInput[0].Level)
	defer run.Abort(ctx)
	index := w.newIndexBuilder()
	defer index.Release()
	rules := w.table.Rules.NewRowMerger()
	giveWay := w.resources.Scheduler.NewPacer()
	rows := 0
	// The newest row is kept even if it is deleted. So the bucket's highest sequence number never falls, and catchUp
	// can tell which runs are newer than local state.
	newest := c.inputs[0].MaxSequence()
	copyRow := func(key []byte, row *value.Row, markedDeleted bool) error {
		rows++
		if rows%rowsPerPause == 0 {
			giveWay()
			heartbeat.Beat(ctx)
		}
		isTombstone := row.Kind == value.Delete
		if isTombstone && c.includesOldest && row.Sequence != newest && rules.IsForgettable(row, horizonMillis) {
			if !rules.IsForgettable(row, math.MinInt64) {
				c.expired = append(c.expired, tombstone{slices.Clone(key), row.Sequence})
			}
			return nil
		}
		file, position, err := run.Write(ctx, row)
		if err != nil {
			return err
		}
		if markedDeleted {
			c.outputVectors.MarkDeleted(file, position)
		}
		return index.add(file, row.Sequence, position)
	}
	if err := w.mergeRuns(ctx, c.base.ID, c.inputs, c.inputVectors, newest, copyRow); err != nil {
		return err
	}
	if err := index.flush(); err != nil {
		return err
	}
	c.outputs, err = run.Finish()
	return err
}
