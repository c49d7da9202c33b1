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
	"merger/internal/exec/current"
	"merger/internal/exec/lookups"
	"merger/internal/source"
	"merger/sink"
)

// An event is a row bound for a table, which a worker has computed from a source's record. A stream is a Kafka
// partition or a file, and a position says how far a table has read a stream. A checkpoint commits the buffered events
// together with their positions. A dead letter is a bad record that is stored in a table of such records.
//
// A run is one start of the job, and reads in one or more passes. Before a pass, the run attaches each table: it opens
// the table and claims it. A claim commits the run's owner token, after which the commits of older runs fail.

// fencedCheckTimeout bounds the check, after an error, of whether a newer run has claimed the table. If the error came
// from the table's storage, that check could otherwise take long, only to fail too.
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
	// copies knows how the buffer holds the changes for the table's copies of the current rows of its sources.
	copies *current.Copies
	// lookedUp holds the tables that the table's lookup joins read.
	lookedUp lookups.Cache
	// failure is the error that has stopped the writer in this pass. The writer then commits nothing more.
	failure error
	// putOff holds, for each partition, the last record that has had to wait for the other partitions.
	putOff map[streamKey]putOffRecord

	// ranges says which offsets each bucket takes, for each stream in which the table has a stored position.
	ranges map[streamKey]offsetRanges
	// newStreamRanges is the same for any other stream.
	newStreamRanges offsetRanges
	// inherited holds checkpoint.Routing.Inherited by stream: the furthest offset that any bucket reached under
	// merger's first release.
	inherited  map[streamKey]int64
	bucketKeys checkpoint.BucketKeys
	// sourcesAtStart holds the positions and owner tokens that the table had stored when the buffer was created, by
	// source name.
	sourcesAtStart map[string]checkpoint.SourceProgress
	// claimWasPutOff is set if attaching the table has not committed this run's owner token.
	claimWasPutOff bool

	// checkpoints ticks at the checkpoint interval. It is nil until the table is first claimed.
	checkpoints *time.Ticker
	// hasTicked is set while the ticker has the checkpoint interval, and not the delay of the first checkpoint or of
	// one that has been put off.
	hasTicked bool
	// readsOnUntil is the time until which a job that is behind its sources puts the next checkpoint off.
	readsOnUntil time.Time
	// commitsWhenCaughtUp is set until the first checkpoint of an endless job that has written the table before. The
	// table has been stale while the job was away, so that checkpoint is taken as soon as the job has read all waiting
	// records, without waiting for the interval.
	commitsWhenCaughtUp bool
	// positionsStoredAt is when the table's positions were last committed.
	positionsStoredAt time.Time
	// settled holds the Kafka positions before which no record has events that wait for a commit.
	settled atomic.Pointer[map[streamKey]source.Position]

	lookups chan lookup
	// monitor tells the health check whether the writer hangs.
	monitor heartbeat.Monitor
	// errorWindows counts each source's recent records up to the last commit, and the bad ones among them, by source
	// name.
	errorWindows map[string]errorWindow
	// unsequenced counts, by the name of a sequence group (columns that are updated together, in the order of a
	// sequence column), the events whose values for those columns were ignored because the sequence column was null.
	unsequenced map[string]int64
	// reportedOutbox is the last outbox file whose dead letters have been reported to the status board. An outbox file
	// carries one commit's dead letters to their table.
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
			if w.shouldReadOn() {
				w.hasTicked = false
				w.checkpoints.Reset(min(interval, caughtUpInterval))
				continue
			}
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
	err := w.inCommitSlot(ctx, func(ctx context.Context) error {
		began := time.Now()
		err := w.checkpoint(ctx, false)
		w.readsOnUntil = time.Now().Add(time.Since(began))
		return err
	})
	if err != nil {
		return err
	}
	return w.watched(ctx, w.maintain)
}

// shouldReadOn reports whether a checkpoint that is due must be put off, because the job is catching up.
//
// A commit takes the cores from the reading. If slow commits followed one another, each would therefore get few events,
// and rewrite a row for nearly each of them. So after a commit, the job reads for as long as the commit has taken, or
// until the unread records would add little to the checkpoint.
func (w *writer) shouldReadOn() bool {
	if !time.Now().Before(w.readsOnUntil) {
		return false
	}
	const unreadDivisor = 16
	var unread int64
	for _, in := range w.inputs {
		unread += in.Lag()
	}
	return unread > w.buffer.recordCount()/unreadDivisor
}

// maintain publishes finished compactions, starts those that are due, and removes what has expired.
func (w *writer) maintain(ctx context.Context) error {
	if err := w.sink.Maintain(ctx); err != nil {
		return err
	}
	w.report(ctx)
	return nil
}

// hasFailed reports whether the writer has already returned an error in this pass.
func (w *writer) hasFailed() bool { return w.failure != nil }

// flush takes a checkpoint between two passes, unless the writer has failed.
func (w *writer) flush(ctx context.Context) error {
	if w.hasFailed() {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	return w.fail(ctx, w.inCommitSlot(ctx, func(ctx context.Context) error { return w.checkpoint(ctx, false) }))
}

// finish takes the run's last checkpoint, unless the writer has failed. If the sources were read to their end, it also
// waits for the compactions that are due, since a job that is always short-lived would otherwise never complete a
// compaction.
func (w *writer) finish(ctx context.Context, isComplete bool) error {
	if w.hasFailed() {
		return nil
	}
	uninterrupted := context.WithoutCancel(ctx)
	err := w.inCommitSlot(uninterrupted, func(ctx context.Context) error { return w.checkpoint(ctx, true) })
	if err == nil && isComplete && ctx.Err() == nil {
		err = unlessStopped(ctx, w.inCommitSlot(ctx, w.sink.Finish))
	}
	return w.fail(uninterrupted, err)
}

// fail stops the writer with an error, which may be nil. If a newer run has taken over, it returns checkpoint.ErrFenced
// in place of the error, because a run that wakes from a long pause can meet any other error before it notices the
// takeover.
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

// watched calls work. Meanwhile the health check expects heartbeats through work's context, and fails if they stop.
func (w *writer) watched(ctx context.Context, work func(context.Context) error) error {
	w.monitor.Work()
	defer w.monitor.Rest()
	return work(w.monitor.Watch(ctx))
}

// inCommitSlot waits until the scheduler admits another commit, and then does work as watched does.
func (w *writer) inCommitSlot(ctx context.Context, work func(context.Context) error) error {
	return w.job.resources.scheduler.Commit(ctx, func(ctx context.Context) error { return w.watched(ctx, work) })
}
