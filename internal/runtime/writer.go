package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/base/heartbeat"
	"merger/internal/catalog/deadletter"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
)

// cutsMax bounds the search for the earliest event that cannot be merged. Each cut folds the checkpoint again.
const cutsMax = 200

// watchInterval is how often a job that has come back looks whether it has caught up.
const watchInterval = 50 * time.Millisecond

// writer commits the events of one table.
type writer struct {
	*Table
	job *Job
	// starts are the lowest positions that its buckets had when this run claimed them.
	starts map[streamKey]source.Position
	// windows holds those of the same streams, and fresh those of any other.
	windows map[streamKey]windows
	fresh   windows
	// bucketKeys are those of the job, and inherited holds Routing.Inherited by stream.
	bucketKeys checkpoint.BucketKeys
	inherited  map[streamKey]int64
	// resumes is set if an endless job has written the table before.
	resumes bool
	intake  *intake
	lookups chan lookup
	// monitor tells the health check whether the writer hangs.
	monitor heartbeat.Monitor
	// errorWindows holds each source's recent records, up to the last commit.
	errorWindows map[*input]errorWindow
	// unsequenced counts, by the name of a sequence group, the events that a null sequence has kept out of it.
	unsequenced map[string]int64
	// reported is the last outbox file that the board has seen, and lettersSeen the last look at their table.
	reported    string
	lettersSeen time.Time
}

func (j *Job) newWriter(t *Table) *writer {
	return &writer{
		Table: t, job: j, starts: map[streamKey]source.Position{}, windows: map[streamKey]windows{},
		inherited: map[streamKey]int64{},
		lookups:   make(chan lookup), unsequenced: map[string]int64{}, errorWindows: map[*input]errorWindow{},
		intake: newIntake(j.options.share(eventShare, len(j.plan.Tables)), t.stateFolder, t.log),
	}
}

func (w *writer) claim(ctx context.Context) error {
	w.job.options.Board.Watch(w.plan.Name, &w.monitor)
	w.monitor.Work()
	defer w.monitor.Rest()
	ctx = w.monitor.Watch(ctx)
	location := w.plan.Location()
	w.resumes = w.isEndless() && len(w.Progress().Sources) > 0
	w.bucketKeys = w.job.bucketKeys(w.plan)
	err := w.ClaimWithKeys(ctx, w.bucketKeys, func(progress checkpoint.Progress) (map[string][]source.Position, error) {
		// A job that waits for its brokers is healthy.
		w.monitor.Rest()
		defer w.monitor.Work()
		return w.job.Starts(ctx, location, progress)
	})
	if err != nil {
		return err
	}
	if claims := w.job.options.Claims; claims != nil {
		claims[location] = w.Token()
	}
	for _, in := range w.job.inputs {
		if in.feeds(location) {
			in.writers = append(in.writers, w)
			for _, p := range w.Progress().Routings[in.plan.Name].Inherited {
				w.inherited[streamKey{in, p.Stream}] = p.Offset
			}
			stored := w.Progress().Sources[in.plan.Name]
			in.captured.restore(stored.Furthest())
			for _, p := range stored.Positions {
				key := streamKey{in, p.Stream}
				w.windows[key], w.starts[key] = newWindows(w.Buckets(), w.Owns, stored, p.Stream)
			}
		}
	}
	w.fresh, _ = newWindows(w.Buckets(), w.Owns, checkpoint.SourceProgress{}, source.Stream{})
	fields := []zap.Field{zap.Int64("snapshot", w.State().Snapshot.ID), zap.Int("streams", len(w.starts))}
	if part := w.job.options.Part; part != nil {
		fields = append(fields, zap.Int32s("buckets", part.Buckets[location]))
	}
	w.log.Info("started", fields...)
	return w.restoreErrorWindows(ctx)
}

func (w *writer) windowsOf(key streamKey) windows {
	if ws, known := w.windows[key]; known {
		return ws
	}
	return w.fresh
}

// untilTurn returns the time to the first checkpoint. The instances of a group spread theirs over the interval, by their first
// buckets, so that they seldom race for a snapshot.
func (w *writer) untilTurn(interval time.Duration) time.Duration {
	part := w.job.options.Part
	if part == nil || !w.isEndless() {
		return interval
	}
	phase := interval / time.Duration(w.Buckets()) * time.Duration(part.Buckets[w.plan.Location()][0])
	return interval - (time.Duration(time.Now().UnixNano())-phase)%interval
}

func (w *writer) isEndless() bool {
	return !w.job.options.UntilCaughtUp && slices.ContainsFunc(w.job.inputs, func(in *input) bool { return !in.plan.Source.Bounded() })
}

// run commits until the sources have ended. Reading is done if they were stopped, and did not end by themselves.
func (w *writer) run(reading context.Context, ended <-chan struct{}) error {
	w.monitor.Work()
	defer w.monitor.Rest()
	defer w.logUnsequenced()
	reading = w.monitor.Watch(reading)
	ctx := context.WithoutCancel(reading)
	interval := w.job.plan.CheckpointInterval
	ticker := time.NewTicker(w.untilTurn(interval))
	first := true
	defer ticker.Stop()
	// A job that comes back has left its table stale for long enough. It commits as soon as it has caught up.
	var watching <-chan time.Time
	var caughtUp bool
	if w.resumes {
		watching = time.Tick(watchInterval)
	}
	for w.report(ctx); ; {
		w.monitor.Rest()
		commits := true
		select {
		case l := <-w.lookups:
			w.monitor.Work()
			l.answer(w)
			continue
		case <-ended:
			w.monitor.Work()
			return w.finish(reading)
		case <-w.intake.full:
			ticker.Reset(interval)
		case <-ticker.C:
			if first {
				ticker.Reset(interval)
				first = false
			}
		case <-watching:
			// It takes two looks, since a source that is still connecting shows no lag.
			records, lag := w.job.Status()
			before := caughtUp
			caughtUp = records > 0 && lag == 0
			if !caughtUp || !before {
				continue
			}
		case <-w.finished():
			commits = false
		}
		w.monitor.Work()
		var err error
		if commits {
			watching = nil
			err = w.commit(ctx)
		}
		if err == nil {
			err = w.Maintain(ctx)
		}
		if err != nil {
			return w.unlessFenced(ctx, err)
		}
		w.report(ctx)
	}
}

// unlessFenced prefers the news of a newer run, since a run that wakes up can first meet any trouble.
func (w *writer) unlessFenced(ctx context.Context, err error) error {
	// A store that is failing would take its time to fail again.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if fenced := w.Refresh(ctx); errors.Is(fenced, checkpoint.ErrFenced) {
		return fenced
	}
	return err
}

func (w *writer) finish(reading context.Context) error {
	if err := w.commit(context.WithoutCancel(reading)); err != nil || reading.Err() != nil {
		return err
	}
	return unlessStopped(reading, w.Finish(reading))
}

// commit publishes what is pending. If an event cannot be merged, it publishes all that came before it and then fails.
func (w *writer) commit(ctx context.Context) error {
	began := time.Now()
	if err := w.commitPending(ctx); err != nil {
		return err
	}
	return w.Age(ctx, began)
}

func (w *writer) commitPending(ctx context.Context) error {
	p, err := w.intake.take()
	defer w.intake.release(p)
	if err != nil {
		return err
	}
	var bad error
	for range cutsMax {
		err := w.publish(ctx, p)
		fault, isEvent := errors.AsType[*sink.EventError](err)
		if !isEvent {
			return errors.Join(bad, err)
		}
		key := w.job.streams.key(fault.Origin.Stream)
		bad = blame(key.input.plan, fmt.Errorf("%s: table %s: %w%s", key.Place(fault.Origin.Offset), w.plan.Name, fault, key.input.wayOut(fault)))
		if err := w.cut(ctx, p, key, fault.Origin); err != nil {
			return errors.Join(bad, err)
		}
	}
	return bad
}

// cut takes back a record and all that follows it in its stream. In a folder, that includes the later files.
func (w *writer) cut(ctx context.Context, p *pending, bad streamKey, origin value.Origin) (err error) {
	from := p.positions[bad]
	committed := w.Progress().Sources[bad.input.plan.Name].Positions
	if at := slices.IndexFunc(committed, from.SameStream); at >= 0 {
		from = committed[at]
	}
	p.positions[bad], err = bad.input.Seek(ctx, from, origin.Offset)
	p.events.Cut(origin)
	// Files are read one after another, and numbered as they are met.
	isLaterFile := func(s source.Stream) bool {
		return s.Path != "" && w.job.streams.number(streamKey{bad.input, s}) > origin.Stream
	}
	for key := range p.positions {
		if key.input == bad.input && isLaterFile(key.Stream) {
			p.events.Cut(value.Origin{Stream: w.job.streams.number(key)})
			delete(p.positions, key)
		}
	}
	isTakenBack := func(l deadletter.Letter) bool {
		return l.Source == bad.input.plan.Name && (isLaterFile(l.Stream) || (l.Stream == bad.Stream && l.Offset >= origin.Offset))
	}
	p.letters = slices.DeleteFunc(p.letters, isTakenBack)
	p.withdrawn = slices.DeleteFunc(p.withdrawn, isTakenBack)
	return err
}

func (w *writer) publish(ctx context.Context, p *pending) error {
	if len(p.positions) == 0 {
		if err := w.Refresh(ctx); err != nil {
			return err
		}
		return w.KeepProgress(ctx)
	}
	moved := map[string][]source.Position{}
	started := time.Now()
	for key, position := range p.positions {
		moved[key.input.plan.Name] = append(moved[key.input.plan.Name], position)
	}
	var merged []deadletter.Letter
	err := w.Commit(ctx, checkpoint.Checkpoint{
		Events: p.events, Positions: moved,
		Tolerance: w.job.options.Tolerance(func(o value.Origin) bool { return w.job.streams.key(o.Stream).input.plan.DeadLetters }),
		Letters: func(rejected []sink.Rejection) ([]deadletter.Change, error) {
			merged = DeadLettersOf(w.plan, rejected, func(o value.Origin) deadletter.ID {
				key := w.job.streams.key(o.Stream)
				return deadletter.ID{Source: key.input.plan.Name, Stream: key.Stream, TopicID: p.positions[key].TopicID, Offset: o.Offset}
			})
			if err := w.Progress().CheckKeys(w.bucketKeys, w.plan.Location()); err != nil {
				return nil, err
			}
			changes, err := w.changes(p, merged)
			if err != nil {
				return nil, err
			}
			return w.joinStoredLetters(ctx, changes)
		},
	})
	if err != nil {
		return explainRejections(err)
	}
	maps.Copy(w.errorWindows, p.errorWindows)
	w.reportCommit(p.events.Len(), started)
	w.reportTally()
	for i := range merged {
		w.job.logFault(merged[i].ID, errors.New(merged[i].Reason))
	}
	w.log.Info("committed", zap.Int64("snapshot", w.State().Snapshot.ID), zap.Int64("events", p.events.Len()),
		zap.Duration("took", time.Since(started)))
	for _, in := range w.job.inputs {
		// One table speaks for a source, or the group's offsets would jump back and forth.
		if moved[in.plan.Name] != nil && in.writers[0] == w {
			in.Announce(ctx, w.Progress().Sources[in.plan.Name].Positions)
		}
	}
	return nil
}
