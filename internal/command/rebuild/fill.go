package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/command/reread"
	"merger/internal/exec"
	"merger/internal/exec/current"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/internal/state"
	"merger/internal/value"
	"merger/sink"
)

// A stand-in is a temporary table that a rebuild fills in place of a real table. A copy holds the current rows of one
// source, and is stored with a table. A position says how far a table has read a Kafka partition or a file.

// filling fills the stand-ins of one rebuild.
type filling struct {
	*Rebuilder
	scratch *reread.Scratch
	// options are for writing the stand-ins.
	options runtime.Options
	// real is the job, and job is the part of it that writes the stand-ins.
	real, job *config.Job
}

// prepare creates the stand-ins, and gives them what the job cannot read from its sources.
func (f *filling) prepare(ctx context.Context, job *config.Job, targets []*target) (err error) {
	standIns := map[string]*catalog.Table{}
	for _, t := range targets {
		err := f.prepareStandIn(ctx, t)
		if len(t.fromCopies) > 0 && !t.needsCopies && errors.As(err, new(*sink.EventError)) {
			// The job can say which record is bad, or make it a dead letter.
			f.options.Log.Warn("a stored row does not fit the query, so the sources are read again", zap.Error(err))
			t.fromCopies = nil
			err = f.prepareStandIn(ctx, t)
		}
		if err != nil {
			return fmt.Errorf("rebuild %s: %w", t.table.Name, err)
		}
		standIns[t.table.Location()] = t.standIn
	}
	f.real = job
	f.job, err = job.Into(ctx, standIns)
	if err == nil {
		f.job.CheckpointInterval = standInInterval
	}
	return err
}

func (f *filling) prepareStandIn(ctx context.Context, t *target) (err error) {
	t.standIn, err = f.scratch.NewTable(ctx, t.table, []string{"tag.automatic-creation"})
	if err != nil {
		return err
	}
	opened, err := runtime.OpenTable(ctx, t.standIn, f.options)
	if err != nil {
		return err
	}
	err = f.start(ctx, t, opened.Sink)
	if err := errors.Join(err, opened.Close()); err != nil {
		return err
	}
	statements := slices.Concat(f.Plan.Before, f.Plan.After)
	return f.RunSteps(ctx, f.options, reread.InsertsOfValues(statements, t.table, t.progress, t.standIn))
}

// start makes a stand-in's first commit, which holds its positions and what it takes from the table's copies.
func (f *filling) start(ctx context.Context, t *target, standIn *sink.Sink) error {
	batch := sink.Batch{Checkpoint: checkpoint.Checkpoint{Positions: t.starts()}, Events: &lsm.Buffer{}}
	if len(t.fromCopies) == 0 {
		return standIn.Write(ctx, batch)
	}
	copies, err := t.newCopies()
	if err != nil {
		return err
	}
	stage := &current.Stage{
		Copies:        copies,
		Tolerance:     f.options.Tolerance(func(value.Origin) bool { return false }),
		SetsRowsAside: runtime.SetsRowsAside(t.sources[0].Job(), t.table),
		Log:           f.options.Log,
	}
	batch.Tolerance = stage.Tolerance
	batch.DeadLetters = func([]sink.Rejection) ([]deadletter.OutboxEntry, error) {
		return runtime.FailedRowChanges(stage), nil
	}
	cache := state.OpenCache(filepath.Join(f.scratch.Folder, "copies"), nil)
	former := state.NewStore(t.table.Store, t.table.Folder, cache).NewDraft(t.states.Manifest())
	takeOver := &current.TakeOver{Stage: stage, Snapshot: t.snapshot, States: former, Sources: t.fromCopies}
	commit := runtime.TableCommit{Before: []exec.Stage{takeOver}, Rows: stage}
	return commit.Run(ctx, standIn, batch)
}

// starts returns the positions from which a stand-in reads. A source that is left out is read as by a new table.
func (t *target) starts() map[string][]source.Position {
	starts := map[string][]source.Position{}
	for _, s := range t.sources {
		read := t.progress.Sources[s.Name].Positions
		if slices.Contains(t.fromCopies, s.Name) {
			starts[s.Name] = read
			continue
		}
		for _, position := range read {
			if position.Topic != "" && s.Source.Reads(position.Stream) {
				starts[s.Name] = append(starts[s.Name], position.AtStart())
			}
		}
	}
	return starts
}

// catchUpNearly runs the job until one more run would be short, or until the runs no longer get much shorter.
func (f *filling) catchUpNearly(ctx context.Context) error {
	for previous := time.Duration(math.MaxInt64); ; {
		began := time.Now()
		err := f.catchUp(ctx)
		took := time.Since(began)
		if err != nil || took < pauseMax || took > previous/2 {
			return err
		}
		previous = took
	}
}

// catchUp gives the stand-ins the records that the sources hold now.
func (f *filling) catchUp(ctx context.Context) error {
	err := f.runToEnd(ctx, f.job, f.options)
	if outgrown, isOutgrown := errors.AsType[*runtime.Outgrown](err); isOutgrown {
		isSame := func(s *config.Source) bool { return s.Name == outgrown.Source.Name }
		outgrown.Source = f.real.Sources[slices.IndexFunc(f.real.Sources, isSame)]
	}
	if err != nil {
		return fmt.Errorf("the rebuild has failed, and has left the tables' rows as they were: %w", err)
	}
	return nil
}

// runToEnd runs a job over the records that its sources hold now.
func (r *Rebuilder) runToEnd(ctx context.Context, plan *config.Job, options runtime.Options) error {
	options.UntilCaughtUp = true
	job, err := runtime.Open(plan, options)
	if err != nil {
		return err
	}
	defer job.Close()
	if r.Watch != nil {
		stopWatching := r.Watch(job)
		defer stopWatching()
	}
	err = job.Run(ctx)
	return cmp.Or(err, ctx.Err()) // An interrupted job ends without an error.
}
