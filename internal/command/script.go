// Package command carries out a plan: its changes of the catalog, its statements and its job.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/output"
	"merger/internal/runtime"
	"merger/sink/keyless"
)

// Runner runs plans.
type Runner struct {
	runtime.Options
	// Out takes the results of queries, in Format.
	Out    io.Writer
	Format output.Format
	// Restartable applies each statement only once to its table, as a job file that is run again needs.
	Restartable bool
	// Group may be nil.
	Group *Group
	// Watch, if set, is told of the job, and returns what to call when it has ended.
	Watch func(*runtime.Job) (stop func())
	// WatchStatement is the same for a statement that may take long.
	WatchStatement func(*keyless.Meter) (stop func())

	// spareRows caches what the receipts of INSERT … VALUES statements say; see values.go.
	spareRows map[string]map[string]int
}

// Run runs a plan. When ctx is done, a job commits and returns nil.
func (r *Runner) Run(ctx context.Context, plan *config.Plan) error {
	before := plan.Before
	after := plan.After
	// Flink starts a streaming INSERT and goes on, so what follows one that never ends must not wait for it.
	if plan.Job != nil && r.isEndless(plan.Job) {
		before = slices.Concat(before, after)
		after = nil
	}
	run := r.jobOnce
	// An instance that its group refuses must not have altered a table.
	if r.Group != nil {
		in, leave, err := r.join(ctx, plan.Job)
		if err != nil {
			return err
		}
		defer leave()
		run = in.run
		err = in.Enter(ctx)
		if err != nil || ctx.Err() != nil {
			return err
		}
	}
	if err := r.steps(ctx, before); err != nil || plan.Job == nil {
		return err
	}
	if err := r.job(ctx, plan.Job, run); err != nil || ctx.Err() != nil {
		return err
	}
	return r.steps(ctx, after)
}

func (r *Runner) isEndless(plan *config.Job) bool {
	return !r.UntilCaughtUp && slices.ContainsFunc(plan.Sources, func(s *config.Source) bool { return !s.Source.Bounded() })
}

func needsRebind(err error) bool {
	return errors.As(err, new(*runtime.Outgrown)) || errors.Is(err, checkpoint.ErrAltered)
}

// job runs a job, and binds it again after each change of schema. What it had not committed is then read again.
func (r *Runner) job(ctx context.Context, plan *config.Job, run func(context.Context, *config.Job, runtime.Options) error) error {
	options := r.Options
	for options.Claims = map[string]string{}; ; {
		err := run(ctx, plan, options)
		grown, outgrown := errors.AsType[*runtime.Outgrown](err)
		switch {
		case !needsRebind(err):
			return err
		case ctx.Err() != nil:
			return nil //nolint:nilerr // It has been told to stop, and the next start takes the new schema.
		case !outgrown:
			grown = &runtime.Outgrown{}
			r.Log.Info("a table has been altered, so the job is bound again")
		}
		next, rebindErr := plan.Rebind(ctx, grown.Source, grown.Fields)
		if rebindErr != nil {
			// The script was valid when the job began, so this is no error of usage.
			return fmt.Errorf("%s\nthe job cannot go on: %s", strings.TrimSuffix(err.Error(), "; "+checkpoint.ErrAltered.Error()), rebindErr.Error())
		}
		if outgrown && len(next.Before) == 0 && next.Job.SameVersions(plan) {
			return err
		}
		// If another writer has altered the table first, the old plan finds that out.
		if err := r.steps(ctx, next.Before); err == nil {
			plan = next.Job
		} else if !errors.Is(err, catalog.ErrRaced) {
			return err
		}
	}
}

func (r *Runner) jobOnce(ctx context.Context, plan *config.Job, options runtime.Options) error {
	job, err := runtime.Open(plan, options)
	if err != nil {
		return err
	}
	defer job.Close()
	if r.Watch != nil {
		defer r.Watch(job)()
	}
	return job.Run(ctx)
}

func (r *Runner) steps(ctx context.Context, steps []config.Step) error {
	for _, step := range steps {
		err := ctx.Err()
		if err == nil {
			err = r.step(ctx, step)
		}
		switch {
		case errors.Is(err, context.Canceled):
			return fmt.Errorf("%s: interrupted; the statements before this one have taken effect", step.Position())
		case err != nil && strings.HasPrefix(err.Error(), step.Position().File+":"):
			return err // It names a more exact place.
		case err != nil:
			return fmt.Errorf("%s: %w", step.Position(), err)
		}
	}
	return nil
}

func (r *Runner) step(ctx context.Context, step config.Step) error {
	switch s := step.(type) {
	case *config.Change:
		return r.change(ctx, s)
	case *config.Age:
		return r.age(ctx, s)
	case *config.SetConsumers:
		return setConsumers(ctx, s)
	case *config.Index:
		return r.index(ctx, s)
	case *config.Renumber:
		return r.renumber(ctx, s)
	case *config.Compact:
		return r.compact(ctx, s)
	case *config.Expire:
		return r.expire(ctx, s)
	case *config.RemoveOrphans:
		return r.removeOrphans(ctx, s)
	case *config.Tag:
		return r.tag(ctx, s)
	case *config.Rollback:
		return r.rollBack(ctx, s)
	}
	return r.runStatement(ctx, step)
}

func (r *Runner) logChange(what string, table string, fields ...zap.Field) {
	r.Log.Info(what, append([]zap.Field{zap.String("table", table)}, fields...)...)
}
