package runtime

import (
	"context"
	"maps"
	"reflect"
	"time"

	"merger/internal/source"
)

// A table is idle at a checkpoint (the periodic moment to commit) if the source records since its last commit have
// given it no event (a row to write) and no dead letter (a bad record to store). Those are its skipped records. An idle
// table need not commit: after a restart it reads those records again, and they again give it nothing. It commits its
// positions (how far it has read) only now and then, so that they stay within Kafka's retention and a restart has
// little to read again.
//
// A run (one start of a job) claims a table with a commit that fences older runs: their commits fail from then on. To
// spare idle tables that commit too, a run puts off its claim of a table until it first writes that table. If an older
// run has moved the table's positions meanwhile, the claim fails with checkpoint.ErrMoved, and the table reads again
// from those positions.

const (
	// idleCommitInterval is the least time between two commits of an idle table in one run.
	idleCommitInterval = 5 * time.Minute
	// skippedRecordsMax is the limit on an idle table's skipped records at the end of a run. With this many or more,
	// the table commits its positions.
	skippedRecordsMax = 10_000
	// claimDelayMax bounds how long a new run lets an older run go on, if the checkpoint interval is longer.
	claimDelayMax = 5 * time.Second
)

// mayPutOffClaim reports whether the table's claim may wait for its first write. The only table of a job must be
// claimed anyway, to fence an older run. Nor can the instances of a group (processes that share a job) wait, because an
// instance takes buckets over from another by claiming them.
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
	// Rescaling and changes of the bucket key are possible only once all buckets have committed the same positions, and
	// a dead letter can be replayed only once all buckets have committed a position past its record.
	if w.isUneven() {
		return true
	}
	if isLast && (w.job.options.Assignment != nil || skipped.count >= skippedRecordsMax || w.isOnlyReader(skipped)) {
		return true
	}
	// The age of the records counts too, so that a job whose runs are all short also commits the positions of its idle
	// tables.
	return time.Since(skipped.since) >= idleCommitInterval && time.Since(w.positionsStoredAt) >= idleCommitInterval
}

// isOnlyReader reports whether some skipped records are from a source that feeds no other table. The table then commits
// at the end of the run, so that its stored positions show no lag. That costs only one commit for the source.
func (w *writer) isOnlyReader(skipped *skippedRecords) bool {
	for key := range skipped.positions {
		if len(w.input(key.sourceName).writers) == 1 {
			return true
		}
	}
	return false
}

// guessPositionsStoredAt estimates when this job last committed the table's positions: at the time of the table's
// newest snapshot. If another job writes the table too, that snapshot may be the other job's, and the result is the
// zero time.
func (w *writer) guessPositionsStoredAt() time.Time {
	if len(w.sink.Progress().Sources) > len(w.inputs) {
		return time.Time{}
	}
	return time.UnixMilli(min(w.sink.State().Snapshot.TimeMillis, time.Now().UnixMilli()))
}

// stayIdle is what an idle table does at a checkpoint instead of committing its positions. It is how an idle table
// learns that it has been altered or fenced.
func (w *writer) stayIdle(ctx context.Context, skipped *skippedRecords) error {
	if err := w.sink.Refresh(ctx); err != nil {
		return err
	}
	if err := w.fenceOlderRun(ctx); err != nil {
		return err
	}
	// The skipped records count as consumed in the offsets that are reported to Kafka, but not in an instance group:
	// another instance may have events from these records that it has not committed.
	if w.job.options.Assignment == nil {
		// A restart needs the snapshot of a table source that the stored position names.
		maps.DeleteFunc(skipped.positions, func(key streamKey, _ source.Position) bool { return key.IsTable() })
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
