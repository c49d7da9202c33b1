// Package pipeline wires up a running job.
//
//	source ─▶ workers (decode, SELECT, route) ─▶ a buffer per table ─▶ that table's writer (fold, publish, compact)
//
// Sources call the workers, on as many goroutines as they have partitions ready. A writer takes its buffer together
// with the positions that filled it, so reading goes on while a checkpoint is written. Events that do not fit in memory
// wait in sorted files.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/keyless"
	"merger/internal/source"
	"merger/schema"
)

// Options are the resources of a process.
type Options struct {
	// StateFolder holds a folder of local state for each table.
	StateFolder string
	MemoryBytes int64
	// UntilCaughtUp ends unbounded sources at what they hold when the job starts.
	UntilCaughtUp bool
	// Patient waits for brokers that are restarting.
	Patient bool
	Log     *zap.Logger
	// Claims, if not nil, keeps the run's token for each table, so that it can go on after a change of schema.
	Claims map[string]string
	// Part is set in an instance of a group.
	Part *Part
	// Meter, if set, follows a statement on a table without a key.
	Meter *keyless.Meter
	// Clock is set by a simulation. Tables then also do one thing at a time, so that it can be repeated.
	Clock checkpoint.Clock
}

// The shares of the memory budget, in percent. The rest is the garbage collector's room.
const (
	eventShare  = 48
	fetchShare  = 8
	stateShare  = 8
	writerShare = 8
	// sorterShare is for a moment's work beside a checkpoint.
	sorterShare = 12
)

func (o Options) share(percent int64, among int) int64 {
	return o.MemoryBytes / 100 * percent / int64(among)
}

// Job is a job whose sources are open.
type Job struct {
	plan    *config.Job
	options Options
	inputs  []*input
	streams streamNumbers

	// rerun is set if the job recomputes a table.
	rerun *rerun

	records, faults, controls atomic.Int64
}

// input is a source and the tables that it feeds.
type input struct {
	plan *config.Source
	source.Source
	writers []*writer
	// logs holds the furthest source.LogPoint of each source.Stream.
	logs sync.Map
}

// Open prepares a job. It connects to nothing yet, and must be closed.
func Open(plan *config.Job, o Options) (*Job, error) {
	j := &Job{plan: plan, options: o}
	for _, s := range plan.Sources {
		opened, err := s.Source.Open(source.Runtime{
			MemoryBytes: o.share(fetchShare, len(plan.Sources)), UntilCaughtUp: o.UntilCaughtUp, Patient: o.Patient,
			Log: o.Log.With(zap.String("source", s.Name)),
		})
		if err != nil {
			j.Close()
			return nil, blame(s, err)
		}
		j.inputs = append(j.inputs, &input{plan: s, Source: opened})
	}
	return j, nil
}

// Close disconnects.
func (j *Job) Close() {
	for _, in := range j.inputs {
		in.Close()
	}
}

func blame(s *config.Source, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("source %s: %w", s.Name, err)
}

// Status returns the records read so far, and an estimate of those that wait. It may be called at any time.
func (j *Job) Status() (records, lag int64) {
	for _, in := range j.inputs {
		lag += in.Lag()
	}
	return j.records.Load(), lag
}

func (in *input) feeds(location string) bool {
	return slices.ContainsFunc(in.plan.Feeds, func(f *config.Feed) bool { return f.Table.Location() == location })
}

// Starts returns where the table at a location would go on reading each of its sources.
func (j *Job) Starts(ctx context.Context, location string, progress checkpoint.Progress) (map[string][]source.Position, error) {
	if j.rerun != nil {
		return j.rerun.starts, nil
	}
	starts := map[string][]source.Position{}
	for _, in := range j.inputs {
		if !in.feeds(location) {
			continue
		}
		if err := progress.CheckKnown(location, in.plan.Name); err != nil {
			return nil, err
		}
		stored, known := progress.Sources[in.plan.Name]
		positions, err := in.Resolve(ctx, stored.Positions, !known)
		if err != nil {
			return nil, blame(in.plan, err)
		}
		starts[in.plan.Name] = positions
	}
	return starts, nil
}

// Run runs the job until its sources end or ctx is done. Either way it commits what it has read, and so it does up to
// a bad record.
func (j *Job) Run(ctx context.Context) (err error) {
	var writers []*writer
	tables := slices.DeleteFunc(slices.Clone(j.plan.Tables), func(t *catalog.Table) bool {
		return j.options.Part != nil && j.options.Part.Buckets[t.Location()] == nil
	})
	for _, table := range tables {
		t, openErr := OpenTable(ctx, table, j.options, len(tables))
		if openErr != nil {
			return unlessStopped(ctx, openErr)
		}
		defer func() { err = errors.Join(err, t.Close()) }()
		w := j.newWriter(t)
		if err := w.claim(ctx); err != nil {
			return unlessStopped(ctx, err)
		}
		writers = append(writers, w)
	}

	reading, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan struct{})
	writeErrs := make([]error, len(writers))
	var writing sync.WaitGroup
	for i, w := range writers {
		writing.Go(func() {
			if writeErrs[i] = w.run(reading, ended); writeErrs[i] != nil {
				stop()
				w.intake.refuse()
			}
		})
	}
	readErrs := j.read(reading, stop)
	close(ended)
	writing.Wait()
	for _, w := range writers {
		w.intake.discard()
	}
	j.options.Log.Info("stopped reading", zap.Int64("records", j.records.Load()), zap.Int64("control_messages", j.controls.Load()))
	if count := j.faults.Load(); count > 0 {
		j.options.Log.Warn("went on after bad records", zap.Int64("count", count))
	}
	return gravest(append(writeErrs, readErrs...))
}

// Outgrown says that a job has stopped before a record whose fields its tables must first follow.
type Outgrown struct {
	error
	Source *config.Source
	Fields schema.Fields
}

// gravest joins errors. Those after which a job can go on count only if there is no other, and then only one does.
func gravest(errs []error) error {
	var passing error
	grave := errors.Join(slices.DeleteFunc(errs, func(err error) bool {
		_, outgrown := errors.AsType[*Outgrown](err)
		if outgrown || (errors.Is(err, checkpoint.ErrAltered) && passing == nil) {
			passing = err
		}
		return outgrown || errors.Is(err, checkpoint.ErrAltered)
	})...)
	return cmp.Or(grave, passing)
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (j *Job) read(ctx context.Context, stop func()) []error {
	errs := make([]error, len(j.inputs))
	var readers sync.WaitGroup
	for i, in := range j.inputs {
		if in.writers == nil {
			continue
		}
		readers.Go(func() {
			var tables []*catalog.Table
			for _, w := range in.writers {
				tables = append(tables, w.plan)
			}
			workers := sync.Pool{New: func() any { return j.newWorker(in, tables) }}
			errs[i] = blame(in.plan, unlessStopped(ctx, in.Read(ctx, in.lowestStarts(), func(batch *source.Batch) error {
				w := workers.Get().(*worker)
				defer workers.Put(w)
				return w.handle(batch)
			})))
			if errs[i] != nil {
				stop()
			}
		})
	}
	readers.Wait()
	return errs
}

// lowestStarts returns, for each stream, the position of the table that is furthest behind.
func (in *input) lowestStarts() []source.Position {
	lowest := map[source.Stream]source.Position{}
	for _, w := range in.writers {
		for key, p := range w.starts {
			if known, found := lowest[p.Stream]; key.input == in && (!found || p.Order(known) < 0) {
				lowest[p.Stream] = p
			}
		}
	}
	return slices.Collect(maps.Values(lowest))
}

// streamKey names a stream of one of the job's sources.
type streamKey struct {
	input *input
	source.Stream
}

// streamNumbers gives streams the small numbers that events carry.
type streamNumbers struct {
	mu      sync.Mutex
	numbers map[streamKey]int
	keys    []streamKey
}

func (s *streamNumbers) number(key streamKey) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.numbers == nil {
		s.numbers = map[streamKey]int{}
	}
	n, known := s.numbers[key]
	if !known {
		n = len(s.keys)
		s.numbers[key], s.keys = n, append(s.keys, key)
	}
	return n
}

func (s *streamNumbers) key(number int) streamKey {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys[number]
}
