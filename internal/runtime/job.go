// Package runtime runs a job: it reads the sources, turns their records into events, and commits those to the tables. A
// record is a Kafka record or a line of a file. It is decoded into changes (inserts, updates and deletes), from which
// the job's SELECTs compute events: rows bound for a table. A stream is a Kafka partition or a file, and a position
// says how far a table has read a stream.
//
//	source ─▶ workers (decode, dispatch, SELECT) ─▶ a buffer per table ─▶ that table's writer (commit, compact)
//
// Dispatch finds the SELECTs that may want a change. Each source calls workers on as many goroutines as it has streams
// ready. Each table has one writer goroutine. At a checkpoint the writer takes the buffered events together with the
// positions that they reach, so reading goes on during the commit. All tables share one memory pool, one scheduler and
// one Pebble database. That database holds their local state: a cache of the latest row of each key.
//
// A run is one start of a job. It claims each table by committing an owner token, which fences older runs: their
// commits to that table fail from then on.
//
// A run consists of passes. A pass opens the sources, attaches (opens and claims) the tables that are not attached, and
// reads. It ends early if a table must be attached again, as after a schema change. The other tables keep their
// buffers, writers and local state, and in the next pass they skip the records that they already have. No goroutine
// runs between two passes, so whatever changes only between passes needs no lock.
package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/source"
)

// Job is a job whose sources are open. Only Status may be called while Run is running.
type Job struct {
	// Rebind returns the job's plan for the tables as they are now, given the error that asks for that: an *Outgrown or
	// a checkpoint.ErrAltered. If Rebind is nil, Run returns that error.
	Rebind func(ctx context.Context, old *config.Job, cause error) (*config.Job, error)

	plan    *config.Job
	options Options
	// started orders this run among the runs that claim the same tables.
	started time.Time
	// resources is set while Run is running.
	resources *resources
	// writers are those of the current phase, and allWriters those of the whole run.
	writers, allWriters []*writer
	streams             streamNumbers

	// inputsMu lets Status read inputs while a new pass replaces them.
	inputsMu sync.Mutex
	inputs   []*input

	// fencesOlderRun is set once some table whose claim was put off until its first write has been claimed, or soon
	// will be. One claim is enough to make an older run exit.
	fencesOlderRun atomic.Bool

	// The counts of the whole run.
	records         atomic.Int64
	badRecords      atomic.Int64
	controlMessages atomic.Int64
}

// Open prepares a job. It connects to nothing yet. The job must be closed.
func Open(plan *config.Job, options Options) (*Job, error) {
	j := &Job{plan: plan, options: options, started: time.Now()}
	if err := j.openSources(); err != nil {
		return nil, err
	}
	return j, nil
}

// openSources replaces the job's inputs with new ones for its current plan.
func (j *Job) openSources() error {
	var inputs []*input
	for _, plan := range j.plan.Sources {
		opened, err := j.options.Open(plan, source.Runtime{
			MemoryBytes:    j.options.Budget().Fetches() / int64(len(j.plan.Sources)),
			UntilCaughtUp:  j.options.UntilCaughtUp || (plan.Table() != nil && !j.isEndless()),
			WaitForBrokers: j.options.Patient,
			OnWait:         func(err error) { j.reportSourceError(plan.Name, err) },
			Log:            j.options.Log.With(zap.String("source", plan.Name)),
		})
		if err != nil {
			closeInputs(inputs)
			return SourceError(plan.Name, err)
		}
		inputs = append(inputs, newInput(plan, opened))
	}
	j.Close()
	j.inputsMu.Lock()
	defer j.inputsMu.Unlock()
	j.inputs = inputs
	return nil
}

// Close disconnects from the sources.
func (j *Job) Close() { closeInputs(j.inputs) }

func closeInputs(inputs []*input) {
	for _, in := range inputs {
		in.Close()
	}
}

// SourceError puts the name of a source before an error, which may be nil.
func SourceError(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("source %s: %w", name, err)
}

// Status returns the number of records read so far, and an estimate of the number that wait to be read.
func (j *Job) Status() (records, lag int64) {
	j.inputsMu.Lock()
	defer j.inputsMu.Unlock()
	for _, in := range j.inputs {
		lag += in.Lag()
	}
	return j.records.Load(), lag
}

// isEndless reports whether the job reads until it is stopped.
func (j *Job) isEndless() bool {
	isUnbounded := func(s *config.Source) bool { return !s.Source.Bounded() }
	return !j.options.UntilCaughtUp && slices.ContainsFunc(j.plan.Sources, isUnbounded)
}

// input returns the input of a source. The sources that read one stored table for different tables have one name, and
// input returns the first.
func (j *Job) input(name string) *input {
	return j.inputs[slices.IndexFunc(j.inputs, func(in *input) bool { return in.plan.Name == name })]
}

// Starts returns, by source name, where the table at a location would go on reading, given the positions that it has
// stored in progress.
func (j *Job) Starts(
	ctx context.Context, location string, progress checkpoint.Progress,
) (map[string][]source.Position, error) {
	starts := map[string][]source.Position{}
	for _, in := range j.inputs {
		name := in.plan.Name
		if !in.feeds(location) {
			continue
		}
		if err := progress.CheckKnown(location, name); err != nil {
			return nil, err
		}
		stored, known := progress.Sources[name]
		positions, err := in.resolve(ctx, stored.Positions, !known)
		if err != nil {
			return nil, err
		}
		j.reportSourceError(name, nil)
		starts[name] = positions
	}
	return starts, nil
}

// Ends returns the offset at which each stream of a source ends now, or nil if the source reads files.
func (j *Job) Ends(ctx context.Context, plan *config.Source) (map[source.Stream]int64, error) {
	log, isLog := j.input(plan.Name).Source.(source.OffsetLog)
	if !isLog {
		return nil, nil
	}
	ends, err := log.Ends(ctx)
	return ends, SourceError(plan.Name, err)
}

// Begin returns where a table that another engine such as Flink has filled so far goes on reading one of the job's
// sources. See source.Begin.
func (j *Job) Begin(
	ctx context.Context, plan *config.Source, to *source.Target,
) (positions []source.Position, consumerGroup string, err error) {
	positions, consumerGroup, err = source.Begin(ctx, j.input(plan.Name).Source, to)
	return positions, consumerGroup, SourceError(plan.Name, err)
}

// Reset moves the positions that a table has stored for a source.
func (j *Job) Reset(
	ctx context.Context, table *catalog.Table, plan *config.Source, to source.Target,
) (checkpoint.Reset, error) {
	log, isLog := j.input(plan.Name).Source.(source.OffsetLog)
	if plan.Table() != nil {
		return checkpoint.Reset{}, fmt.Errorf("source %s is a table, whose position cannot be moved; choose a "+
			"snapshot with /*+ OPTIONS('merger.source-name' = 'NEW NAME', 'scan.snapshot-id' = 'ID') */", plan.Name)
	}
	if !isLog {
		return checkpoint.Reset{}, fmt.Errorf("source %s reads files, whose positions cannot be moved; "+
			"put what should be read in a new file", plan.Name)
	}
	opened, err := OpenTable(ctx, table, j.options)
	if err != nil {
		return checkpoint.Reset{}, err
	}
	reset, err := opened.Reset(ctx, plan.Name, func(stored []source.Position) ([]source.Position, error) {
		return log.Move(ctx, stored, to)
	})
	return reset, errors.Join(SourceError(plan.Name, err), opened.Close())
}
