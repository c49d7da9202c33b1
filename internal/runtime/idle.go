package runtime

import (
	"context"
	"reflect"
	"time"
)

// A table is idle at a checkpoint if the records since its last commit have given it no event and no dead letter. An
// idle table need not commit: after a restart it reads those records again, and they again give it nothing. It commits
// its positions only now and then, so that they stay within Kafka's retention and a restart has little to read again.
//
// For the same reason a run puts off its claim of a table until it first writes that table. If an older run has moved
// the table's positions meanwhile, the claim fails with checkpoint.ErrMoved, and a new pass reads from those positions.

const (
	// idleCommitInterval is the least time between two commits of an idle table in one run.
	idleCommitInterval = 5 * time.Minute
	// skippedRecordsMax is the number of skipped records from which an idle table commits when the run ends.
	skippedRecordsMax = 10_000
	// claimDelayMax bounds how long a new run lets an older run go on, if the checkpoint interval is longer.
	claimDelayMax = 5 * time.Second
)

// mayPutOffClaim reports whether the table's claim may wait for its first write. The only table of a job must be
// claimed anyway, to fence an older run. The instances of a group hand buckets over by claiming them.
func (w *writer) mayPutOffClaim() bool {
	return len(w.job.writers) > 1 && w.job.options.Assignment == nil && !w.isSplitAmongInstances()
}

// isSplitAmongInstances reports whether the table's buckets have different owners or positions.
func (w *writer) isSplitAmongInstances() bool {
	for _, in := range w.inputs {
		if w.sink.Progress().Sources[in.plan.Name].ByBucket != nil {
			return true
		}
	}
	return false
}

// isUneven reports whether some buckets of the table have read further than others.
func (w *writer) isUneven() bool {
	for _, in := range w.inputs {
		if !w.sink.Progress().Sources[in.plan.Name].IsEven() {
			return true
		}
	}
	return false
}

// mustStorePositions reports whether an idle table commits the positions that it has reached.
func (w *writer) mustStorePositions(skipped *skippedRecords, isLast bool) bool {
	if len(skipped.positions) == 0 {
		return false
	}
	// Replays, rescaling and changes of the bucket key all wait for the buckets to be level.
	if w.isUneven() {
		return true
	}
	if isLast && (w.job.options.Assignment != nil || skipped.count >= skippedRecordsMax || w.isOnlyReader(skipped)) {
		return true
	}
	// The age of the records counts too, so that a job whose runs are all short also moves its idle tables.
	return time.Since(skipped.since) >= idleCommitInterval && time.Since(w.positionsStoredAt) >= idleCommitInterval
}

// isOnlyReader reports whether some skipped records are from a source that feeds no other table. Such a source ends
// a run with no lag in its table's positions, at the price of one commit.
func (w *writer) isOnlyReader(skipped *skippedRecords) bool {
	for key := range skipped.positions {
		if len(w.job.input(key.sourceName).writers) == 1 {
			return true
		}
	}
	return false
}

// guessPositionsStoredAt returns the time of the table's snapshot. If another job writes the table too, that snapshot
// may be the other job's, and the result is the zero time.
func (w *writer) guessPositionsStoredAt() time.Time {
	if len(w.sink.Progress().Sources) > len(w.inputs) {
		return time.Time{}
	}
	return time.UnixMilli(min(w.sink.State().Snapshot.TimeMillis, time.Now().UnixMilli()))
}

// stayIdle takes the place of a commit. It is how an idle table learns that it has been altered or fenced.
func (w *writer) stayIdle(ctx context.Context, skipped *skippedRecords) error {
	if err := w.sink.Refresh(ctx); err != nil {
		return err
	}
	if err := w.fenceOlderRun(ctx); err != nil {
		return err
	}
	// Another instance of a group may have events from these records that it has not committed.
	if w.job.options.Assignment == nil {
		w.noteSettled(skipped.positions)
	}
	return w.sink.KeepProgress(ctx)
}

// fenceOlderRun completes a claim that was put off, if the table has events, if an older run is still writing the
// table, or if this run would otherwise claim no table at all. One claim is enough to make an older run exit.
func (w *writer) fenceOlderRun(ctx context.Context) error {
	if w.sink.HasClaimed() {
		return nil
	}
	isFirst := w.job.fencesOlderRun.CompareAndSwap(false, true)
	if !isFirst && w.buffer.isEmpty() && !w.hasOlderRunCommitted() {
		return nil
	}
	err := w.sink.CompleteClaim(ctx)
	if !w.sink.HasClaimed() {
		w.job.fencesOlderRun.Store(false)
	}
	return err
}

func (w *writer) hasOlderRunCommitted() bool {
	for _, in := range w.inputs {
		if !reflect.DeepEqual(w.sink.Progress().Sources[in.plan.Name], w.sourcesAtStart[in.plan.Name]) {
			return true
		}
	}
	return false
}
