// Package rebuild is the work of merger run --rebuild: it computes anew the tables whose queries have changed.
//
// A job is the INSERTs of a script that stream from sources (Kafka topics or files). A rebuild takes these steps:
//
//  1. Choose the tables, and check that nothing would be lost. This only reads.
//  2. Give each table a stand-in: an empty table with the same definition, in a temporary local folder. The stand-in
//     starts where the table began to read each source. Or it takes over the table's copy of the source's current
//     rows, and starts where the table is now.
//  3. Run the job into the stand-ins until it has caught up. An older run may go on writing the real tables.
//  4. Fence that run, which must then stop, and catch up once more. So no table goes back to older records.
//  5. Swap: one commit gives each table the rows, the durable states and the positions of its stand-in.
//
// Until the last step, a crash leaves the rows of the tables as they were, and the next start begins again.
package rebuild

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/reread"
	"merger/internal/runtime"
	"merger/internal/source"
	"merger/sink"
)

const (
	// standInInterval is the checkpoint interval of the stand-ins. Nobody reads them, and large commits are cheaper.
	standInInterval = time.Hour
	// pauseMax is about how long the tables may have to go without a writer, once the older run has been fenced.
	pauseMax = 10 * time.Second
)

// Request is what the user has asked for.
type Request struct {
	// IsGiven is set by the flag --rebuild. Without it, a table is rebuilt only if a change of types has made the state
	// of its joins or groups useless.
	IsGiven bool
	// DiscardsOtherWrites lets a rebuild remove what anything but the job has written into a table.
	DiscardsOtherWrites bool
}

// Rebuilder rebuilds the tables of one job file.
type Rebuilder struct {
	Request
	Options runtime.Options
	// Plan gives the job file's statements. The job is passed to each call, since a change of schema replaces it.
	Plan *config.Plan
	// RunSteps runs copies of the job file's INSERT … VALUES statements, which write to a stand-in.
	RunSteps func(context.Context, runtime.Options, []config.Step) error
	// HasOtherRows reports whether some statements, which a table has recorded, have inserted rows that the job file's
	// INSERT … VALUES statements would not insert again.
	HasOtherRows func(ctx context.Context, table *catalog.Table, recorded []string) (bool, error)
	// Watch is nil, or shows the progress of a job until the function that it returns is called.
	Watch func(*runtime.Job) (stop func())
}

// Run rebuilds the tables that need it. If a schema has to change or has changed meanwhile, it fails with
// *runtime.Outgrown or checkpoint.ErrAltered, and may be called again with the job as it is then.
func (r *Rebuilder) Run(ctx context.Context, job *config.Job) error {
	reread.RemoveAbandonedScratches(r.Options.StateFolder)
	targets, err := r.choose(ctx, job, func(table *catalog.Table) *catalog.Table { return table })
	if err != nil {
		return err
	}
	widened := slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return !t.onlyWidens })
	targets = slices.DeleteFunc(targets, func(t *target) bool { return t.onlyWidens })
	if err := r.eachTable(ctx, widened, r.commitWidening); len(targets) == 0 || err != nil {
		return err
	}
	// A table that the job fills from its own tables is rebuilt after those.
	for _, layer := range job.Phases(false) {
		isInLayer := func(t *target) bool { return slices.Contains(layer, t.table) }
		inLayer := slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return !isInLayer(t) })
		targets = slices.DeleteFunc(targets, isInLayer)
		if err := r.rebuild(ctx, job, inLayer); err != nil || len(targets) == 0 {
			return err
		}
		if err := r.completeLayer(ctx, job, layer); err != nil {
			return err
		}
	}
	return nil
}

// completeLayer brings up to date the tables that a later layer would otherwise find incomplete: those that are new,
// and those that are looked up or read only once. That fences an older run.
func (r *Rebuilder) completeLayer(ctx context.Context, job *config.Job, layer []*catalog.Table) error {
	phases := job.Phases(true)
	readOnce := slices.Concat(phases[:len(phases)-1]...)
	part := *job
	part.Tables = nil
	for _, table := range layer {
		snapshot, err := table.LatestSnapshot(ctx)
		if err != nil {
			return err
		}
		if snapshot == nil || slices.Contains(readOnce, table) {
			part.Tables = append(part.Tables, table)
		}
	}
	if part.Tables == nil {
		return nil
	}
	return r.runToEnd(ctx, &part, r.Options)
}

// rebuild takes the steps 2 to 5 for tables that do not read one another.
func (r *Rebuilder) rebuild(ctx context.Context, job *config.Job, targets []*target) (err error) {
	if len(targets) == 0 {
		return nil
	}
	scratch, err := reread.NewScratch(r.Options.StateFolder)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	f := &filling{Rebuilder: r, scratch: scratch, options: r.standInOptions(scratch)}
	for _, t := range targets {
		r.Options.Log.Info("rebuilding, since "+t.reason, zap.String("table", t.table.Name))
	}
	if err := f.prepare(ctx, job, targets); err != nil {
		return err
	}
	if err := f.catchUpNearly(ctx); err != nil {
		return err
	}
	if err := r.eachTable(ctx, targets, r.fence); err != nil {
		return err
	}
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	return r.eachTable(ctx, targets, r.swap)
}

// standInOptions returns the options for whatever writes the stand-ins.
func (r *Rebuilder) standInOptions(scratch *reread.Scratch) runtime.Options {
	options := r.Options
	options.StateFolder = scratch.Folder
	options.IsUnannounced = true
	options.Assignment = nil
	options.Board = nil
	if options.Log.Core().Enabled(zap.WarnLevel) {
		options.Log = options.Log.WithOptions(zap.IncreaseLevel(zap.WarnLevel))
	}
	return options
}

// eachTable opens the real tables one after the other, and calls work with each.
func (r *Rebuilder) eachTable(
	ctx context.Context, targets []*target, work func(context.Context, *target, *sink.Sink) error,
) error {
	for _, t := range targets {
		opened, err := runtime.OpenTable(ctx, t.table, r.Options)
		if err != nil {
			return err
		}
		err = work(ctx, t, opened.Sink)
		if err := errors.Join(err, opened.Close()); err != nil {
			return err
		}
	}
	return nil
}

// fence claims all of a table's sources where they are.
func (r *Rebuilder) fence(ctx context.Context, t *target, table *sink.Sink) error {
	return claimInPlace(ctx, table, nil, func(progress checkpoint.Progress) ([]string, error) {
		return slices.Collect(maps.Keys(progress.Sources)), r.checkUndisturbed(t, progress)
	})
}

// claimInPlace claims the sources that choose names, and leaves their positions as they are. Digests may be nil.
func claimInPlace(
	ctx context.Context, table *sink.Sink, digests map[string]checkpoint.Query,
	choose func(checkpoint.Progress) ([]string, error),
) error {
	if err := table.Refresh(ctx); err != nil {
		return err
	}
	stay := func(progress checkpoint.Progress) (map[string][]source.Position, error) {
		names, err := choose(progress)
		positions := map[string][]source.Position{}
		for _, name := range names {
			positions[name] = progress.Sources[name].Positions
		}
		return positions, err
	}
	return table.Claim(ctx, checkpoint.Claim{Resolve: stay, Queries: digests})
}

func (r *Rebuilder) swap(ctx context.Context, t *target, table *sink.Sink) error {
	// A signal does not interrupt a commit.
	err := table.Replace(context.WithoutCancel(ctx), sink.Replacement{
		Donor:              t.standIn,
		Queries:            t.digests,
		KeepsDeadLettersOf: t.fromCopies,
		Check:              func(progress checkpoint.Progress) error { return r.checkUndisturbed(t, progress) },
	})
	if err != nil {
		return fmt.Errorf("rebuild %s: %w", t.table.Name, err)
	}
	table.Log.Info("rebuilt", zap.Int64("snapshot", table.State().Snapshot.ID), zap.Strings("from_state", t.fromCopies))
	return nil
}
