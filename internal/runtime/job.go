// Package runtime wires up a running job.
//
//	source ─▶ workers (decode, SELECT, route) ─▶ a buffer per table ─▶ that table's writer (fold, publish, compact)
//
// Sources call the workers, on as many goroutines as they have partitions ready. A writer takes its buffer together
// with the positions that filled it, so reading goes on while a checkpoint is written. Events that do not fit in memory
// wait in sorted files.
package runtime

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
	"merger/internal/source"
	"merger/schema"
)

// Job is a job whose sources are open.
type Job struct {
	plan    *config.Job
	options Options
	inputs  []*input
	streams streamNumbers

	records, faults, controls atomic.Int64
}

// input is a source and the tables that it feeds.
type input struct {
	plan *config.Source
	source.Source
	writers []*writer
	// logs holds the furthest source.LogPoint of each source.Stream.
	logs     sync.Map
	captured capturedTables
	gauges   gauges
}

// Open prepares a job. It connects to nothing yet, and must be closed.
func Open(plan *config.Job, o Options) (*Job, error) {
	j := &Job{plan: plan, options: o}
	for _, s := range plan.Sources {
		opened, err := o.Open(s, source.Runtime{
			MemoryBytes: o.share(fetchShare, len(plan.Sources)), UntilCaughtUp: o.UntilCaughtUp, Patient: o.Patient,
			Waiting: func(err error) { j.reportTrouble(s.Name, err) }, Log: o.Log.With(zap.String("source", s.Name)),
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
		j.reportTrouble(in.plan.Name, nil)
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
	defer j.startReports(ctx, writers)()
	ended := make(chan struct{})
	writeErrs := make([]error, len(writers))
	var writing sync.WaitGroup
	for i, w := range writers {
		writing.Go(func() {
			writeErrs[i] = w.run(reading, ended)
			if writeErrs[i] != nil {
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
