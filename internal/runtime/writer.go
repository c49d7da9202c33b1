package runtime

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/base/heartbeat"
	"merger/internal/catalog"
	"merger/internal/source"
	"merger/sink"
)

// fencedCheckTimeout bounds the look for a newer run after an error. A failing store would take long to fail again.
const fencedCheckTimeout = 10 * time.Second

// writer commits the events of one table. It lasts as long as the run. One goroutine at a time drives it, and workers
// only call add.
type writer struct {
	job   *Job
	table *catalog.Table
	log   *zap.Logger
	// inputs are the sources of the current pass that feed the table.
	inputs []*input

	sinkOptions sink.Options
	// sink is nil while the table is detached.
	sink *sink.Sink
	// buffer is nil until the table is claimed.
	buffer *buffer
	// failure is the error that has stopped the writer in this pass. The writer then commits nothing more.
	failure error

	// ranges says which offsets of each stored stream each bucket takes.
	ranges map[streamKey]offsetRanges
	// newStreamRanges is the same for any other stream.
	newStreamRanges offsetRanges
	// inherited holds checkpoint.Routing.Inherited by stream.
	inherited  map[streamKey]int64
	bucketKeys checkpoint.BucketKeys
	// sourcesAtStart is the stored progress from which the buffer began.
	sourcesAtStart map[string]checkpoint.SourceProgress
	// claimWasPutOff is set if attaching the table has not committed this run's owner token.
	claimWasPutOff bool

	// checkpoints ticks at the checkpoint interval. It is nil until the table is first claimed.
	checkpoints *time.Ticker
	// hasTicked is set once the ticker has been changed from the first delay to the interval.
	hasTicked bool
	// commitsWhenCaughtUp is set until the first checkpoint of an endless job that has written the table before. The
	// table has been stale while the job was away, so that checkpoint does not wait for the interval.
	commitsWhenCaughtUp bool
	// positionsStoredAt is when the table's positions were last committed.
	positionsStoredAt time.Time
	// settled holds the Kafka positions before which no record has events that wait for a commit.
	settled atomic.Pointer[map[streamKey]source.Position]

	lookups chan lookup
	// monitor tells the health check whether the writer hangs.
	monitor heartbeat.Monitor
	// errorWindows holds each source's recent records up to the last commit, by source name.
	errorWindows map[string]errorWindow
	// unsequenced counts, by the name of a sequence group, the events that a null sequence has kept out of that group.
	unsequenced map[string]int64
	// reportedOutbox is the last outbox file whose dead letters the status board has been shown.
	reportedOutbox string
	// deadLettersReadAt is when the table of dead letters was last checked for other writers' commits.
	deadLettersReadAt time.Time
}

func newWriter(job *Job, table *catalog.Table) *writer {
	w := &writer{
		job:         job,
		table:       table,
		log:         job.options.Log.With(zap.String("table", table.Name)),
		sinkOptions: job.options.sinkOptions(table),
		lookups:     make(chan lookup),
		unsequenced: map[string]int64{},
	}
	w.sinkOptions.Started = job.started
	job.options.Board.Watch(table.Name, &w.monitor)
	return w
}

// hasStarted reports whether the table has been attached at any time.
func (w *writer) hasStarted() bool { return w.checkpoints != nil }

func (w *writer) close() error {
	if w.hasStarted() {
		w.checkpoints.Stop()
	}
	return w.detach()
}

// add buffers what a batch of a source has given the table.
func (w *writer) add(ctx context.Context, sourceName string, d *delivery, end readPoint) error {
	if w.claimWasPutOff && !w.job.fencesOlderRun.Load() {
		w.job.fencesOlderRun.Store(true)
	}
	return w.buffer.add(ctx, sourceName, d, end)
}

// run takes checkpoints, publishes compactions and answers lookups, until reading has ended or an error occurs.
func (w *writer) run(ctx context.Context, caughtUp, readingEnded <-chan struct{}) error {
	// A signal stops the reading. It does not interrupt a commit.
	ctx = context.WithoutCancel(ctx)
	// The next pass, or the last checkpoint, goes on from all that this pass has read.
	defer w.skipDispatched()
	interval := w.job.plan.CheckpointInterval
	var claimDue <-chan time.Time
	if !w.sink.HasClaimed() && claimDelayMax < interval {
		claimDue = time.After(claimDelayMax)
	}
	err := w.watched(ctx, func(ctx context.Context) error {
		w.report(ctx)
		return nil
	})
	for err == nil {
		if !w.commitsWhenCaughtUp {
			caughtUp = nil
		}
		select {
		case <-readingEnded:
			return nil
		case l := <-w.lookups:
			l.answer(w)
		case <-claimDue:
			err = w.inCommitSlot(ctx, w.fenceOlderRun)
		case <-w.sink.CompactionDone():
			err = w.watched(ctx, w.maintain)
		case <-caughtUp:
			err = w.checkpointAndMaintain(ctx)
		case <-w.buffer.full:
			w.checkpoints.Reset(interval)
			err = w.checkpointAndMaintain(ctx)
		case <-w.checkpoints.C:
			if !w.hasTicked {
				w.hasTicked = true
				w.checkpoints.Reset(interval)
			}
			err = w.checkpointAndMaintain(ctx)
		}
	}
	return w.fail(ctx, err)
}

func (w *writer) checkpointAndMaintain(ctx context.Context) error {
	w.commitsWhenCaughtUp = false
	err := w.inCommitSlot(ctx, func(ctx context.Context) error { return w.checkpoint(ctx, false) })
	if err != nil {
		return err
	}
	return w.watched(ctx, w.maintain)
}

// maintain publishes finished compactions, starts those that are due, and removes what has expired.
func (w *writer) maintain(ctx context.Context) error {
	if err := w.sink.Maintain(ctx); err != nil {
		return err
	}
	w.report(ctx)
	return nil
}

// flush takes a checkpoint between two passes, unless the writer has failed.
func (w *writer) flush(ctx context.Context) error {
	if w.failure != nil {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	return w.fail(ctx, w.inCommitSlot(ctx, func(ctx context.Context) error { return w.checkpoint(ctx, false) }))
}

// finish takes the run's last checkpoint, unless the writer has failed. If the sources were read to their end, it also
// waits for the compactions that are due, since a job that is always short-lived would otherwise never complete one.
func (w *writer) finish(ctx context.Context, isComplete bool) error {
	if w.failure != nil {
		return nil
	}
	uninterrupted := context.WithoutCancel(ctx)
	err := w.inCommitSlot(uninterrupted, func(ctx context.Context) error { return w.checkpoint(ctx, true) })
	if err == nil && isComplete && ctx.Err() == nil {
		err = unlessStopped(ctx, w.inCommitSlot(ctx, w.sink.Finish))
	}
	return w.fail(uninterrupted, err)
}

// fail stops the writer with an error, which may be nil. If a newer run has taken over, it returns that news in place
// of the error, because a run that wakes from a long pause can meet any error first.
func (w *writer) fail(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, fencedCheckTimeout)
	defer cancel()
	if fenced := w.watched(ctx, w.sink.Refresh); errors.Is(fenced, checkpoint.ErrFenced) {
		err = fenced
	}
	w.failure = err
	return err
}

// watched does work under the eyes of the health check.
func (w *writer) watched(ctx context.Context, work func(context.Context) error) error {
	w.monitor.Work()
	defer w.monitor.Rest()
	return work(w.monitor.Watch(ctx))
}

// inCommitSlot waits until the scheduler admits another commit, and then does work as watched does.
func (w *writer) inCommitSlot(ctx context.Context, work func(context.Context) error) error {
	return w.job.resources.scheduler.Commit(ctx, func(ctx context.Context) error { return w.watched(ctx, work) })
}
