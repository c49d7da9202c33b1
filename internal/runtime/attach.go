package runtime

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/catalog"
	"merger/internal/exec/current"
	"merger/internal/source"
	"merger/sink"
)

// A run (one start of a job) reads in passes, and attaches each table before a pass: it opens the table and claims it.
// A claim commits the run's owner token, after which the commits of older runs fail: those runs are fenced. A claim may
// be put off until the table's first write. A stream is a Kafka partition or a file, and a position says how far a
// table has read a stream. A table's buffer holds the rows that wait for a commit, and the positions after them.

// attachTables makes every table ready for a pass, and connects the tables with the inputs that feed them.
func (j *Job) attachTables(ctx context.Context) error {
	for _, w := range j.writers {
		w.inputs = nil
		for _, in := range j.inputs {
			if in.feeds(w.table.Location()) {
				w.inputs = append(w.inputs, in)
				in.writers = append(in.writers, w)
			}
		}
	}
	// Tables tend to fail alike, as when the brokers are away. So only the first error that ends the job is returned,
	// and the tables that have not begun to attach by then are skipped.
	var mu sync.Mutex
	var firstErr error
	hasFailed := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return firstErr != nil
	}
	err := eachWriter(j.writers, func(w *writer) error {
		return w.inCommitSlot(ctx, func(ctx context.Context) error {
			if hasFailed() {
				return nil
			}
			err := w.attach(ctx)
			mu.Lock()
			defer mu.Unlock()
			if firstErr == nil && !needsNewPass(err) {
				firstErr = err
			}
			return err
		})
	})
	if firstErr != nil {
		return firstErr
	}
	return err
}

// attach opens and claims the table, as far as an earlier pass has not done so.
func (w *writer) attach(ctx context.Context) (err error) {
	if w.buffer != nil {
		canGoOn, err := w.keepBuffer(ctx)
		if err != nil {
			return err
		}
		if canGoOn {
			return w.bindCopies(ctx)
		}
		w.dropBuffer()
	}
	if w.sink == nil {
		w.sink, err = sink.Open(ctx, w.table, w.job.resources.sinks, w.sinkOptions)
	}
	if err == nil {
		err = w.claim(ctx)
	}
	w.failure = err
	return err
}

// keepBuffer checks the positions that the table has reached in memory against the sources of a new pass. It reports
// false if a file has been renamed since the table read it, because only a claim can record the new name.
func (w *writer) keepBuffer(ctx context.Context) (bool, error) {
	// A job that waits for its brokers is healthy.
	w.monitor.Rest()
	defer w.monitor.Work()
	for _, in := range w.inputs {
		reached := w.buffer.reachedIn(in.plan.Name)
		resolved, err := in.resolve(ctx, reached, false)
		if err != nil {
			return false, err
		}
		isResolved := map[source.Stream]bool{}
		for _, position := range resolved {
			isResolved[position.Stream] = true
		}
		if slices.ContainsFunc(reached, func(p source.Position) bool { return !isResolved[p.Stream] }) {
			return false, nil
		}
		w.buffer.startAt(in.plan.Name, resolved)
	}
	return true, nil
}

// claim takes the table's sources over from earlier runs, and gives the table an empty buffer at its stored positions.
func (w *writer) claim(ctx context.Context) error {
	job := w.job
	w.commitsWhenCaughtUp = job.isEndless() && len(w.sink.Progress().Sources) > 0
	w.bucketKeys = bucketKeys(job.plan, w.table)
	var resolved map[string][]source.Position
	resolve := func(progress checkpoint.Progress) (_ map[string][]source.Position, err error) {
		// A job that waits for its brokers is healthy.
		w.monitor.Rest()
		defer w.monitor.Work()
		resolved, err = job.Starts(ctx, w.table.Location(), progress)
		return resolved, err
	}
	err := w.sink.Claim(ctx, checkpoint.Claim{
		Keys: w.bucketKeys, Queries: QueriesToRecord(job.plan, w.table), Resolve: resolve, Lazy: w.mayPutOffClaim(),
	})
	if err != nil {
		return err
	}
	w.claimWasPutOff = !w.sink.HasClaimed()
	w.buffer = newBuffer(job.resources.pool, job.resources.spills, w.log)
	w.copies = current.NewCopies(w.table)
	if err := w.bindCopies(ctx); err != nil {
		return err
	}
	w.findStarts(resolved)
	w.noteStoredPositions()
	w.positionsStoredAt = w.guessPositionsStoredAt()
	if w.checkpoints == nil {
		w.checkpoints = time.NewTicker(w.untilFirstCheckpoint())
	}

	fields := []zap.Field{zap.Int64("snapshot", w.sink.State().Snapshot.ID), zap.Int("streams", w.buffer.streamCount())}
	if assignment := job.options.Assignment; assignment != nil {
		fields = append(fields, zap.Int32s("buckets", assignment.Buckets[w.table.Location()]))
	}
	w.log.Info("started", fields...)
	return w.restoreErrorWindows(ctx)
}

// findStarts notes where each of the writer's buckets begins to read each stream. The argument resolved holds the start
// positions that the claim has found, by source name. It may hold streams that the table has not stored yet, since a
// claim that was put off has committed nothing.
func (w *writer) findStarts(resolved map[string][]source.Position) {
	progress := w.sink.Progress()
	w.sourcesAtStart = progress.Sources
	w.ranges = map[streamKey]offsetRanges{}
	w.inherited = map[streamKey]int64{}
	w.newStreamRanges, _ = newOffsetRanges(w.sink.Buckets(), w.sink.Owns, checkpoint.SourceProgress{}, -1)
	for _, in := range w.inputs {
		name := in.plan.Name
		for _, position := range progress.Routings[name].Inherited {
			w.inherited[streamKey{name, position.Stream}] = position.Offset
		}
		stored := progress.Sources[name]
		in.captured.restore(stored.Furthest())
		starts := make([]source.Position, len(stored.Positions))
		for i, position := range stored.Positions {
			key := streamKey{name, position.Stream}
			w.ranges[key], starts[i] = newOffsetRanges(w.sink.Buckets(), w.sink.Owns, stored, i)
		}
		w.buffer.startAt(name, starts)
		if w.claimWasPutOff {
			w.buffer.startAt(name, resolved[name])
		}
	}
}

// untilFirstCheckpoint returns the time to the table's first checkpoint. Where several processes (the instances of a
// group) share the table's buckets, each shifts its checkpoints within the interval in proportion to the number of its
// first bucket, so that they seldom race to commit the same snapshot.
func (w *writer) untilFirstCheckpoint() time.Duration {
	interval := w.job.plan.CheckpointInterval
	assignment := w.job.options.Assignment
	if assignment == nil || !w.job.isEndless() {
		return interval
	}
	firstBucket := assignment.Buckets[w.table.Location()][0]
	phase := interval / time.Duration(w.sink.Buckets()) * time.Duration(firstBucket)
	return interval - (time.Duration(time.Now().UnixNano())-phase)%interval
}

// prepareNewPass undoes as much of attach as the table's last failure and its current definition demand.
func (w *writer) prepareNewPass(newest *catalog.Table) error {
	failure := w.failure
	w.failure = nil
	if errors.Is(failure, checkpoint.ErrAltered) || newest.Schema.ID != w.table.Schema.ID {
		err := w.detach()
		w.table = newest
		return err
	}
	if failure != nil && !errors.Is(failure, errPutOff) {
		w.log.Info("an older run has moved the table's positions, so this run reads on from the new positions")
	}
	if failure != nil {
		w.dropBuffer()
	}
	return nil
}

// detach drops the table's buffer and closes its sink. The writer keeps its owner token, so that attaching again fences
// no run that has started meanwhile.
func (w *writer) detach() error {
	w.dropBuffer()
	if w.sink == nil {
		return nil
	}
	w.sinkOptions.Token = w.sink.Token()
	w.sinkOptions.HasClaimed = w.sink.HasClaimed()
	err := errors.Join(w.sink.Close(), w.lookedUp.Close())
	w.sink = nil
	return err
}

func (w *writer) dropBuffer() {
	if w.buffer != nil {
		w.buffer.close()
		w.buffer = nil
	}
}
