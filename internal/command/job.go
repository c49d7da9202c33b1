package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/exec/current"
	"merger/internal/runtime"
	"merger/schema"
)

// rebinder is the type of runtime.Job.Rebind.
type rebinder = func(ctx context.Context, old *config.Job, cause error) (*config.Job, error)

// isEndless reports whether a job reads until it is stopped.
func (r *Runner) isEndless(plan *config.Job) bool {
	isUnbounded := func(s *config.Source) bool { return !s.Source.Bounded() }
	return !r.UntilCaughtUp && slices.ContainsFunc(plan.Sources, isUnbounded)
}

// runAlone runs a job that is not shared with an instance group.
func (r *Runner) runAlone(ctx context.Context, plan *config.Job) error {
	return r.runJob(ctx, plan, r.Options, r.rebind)
}

// runJob rebuilds the tables that need it, and runs the job. It does both again if a column gets a wider type, so that
// the state of a join or a group no longer fits.
func (r *Runner) runJob(ctx context.Context, plan *config.Job, options runtime.Options, rebind rebinder) error {
	// isRebound is set if the plan has changed since the last rebuild.
	var isRebound bool
	trackRebind := func(ctx context.Context, old *config.Job, cause error) (*config.Job, error) {
		next, err := rebind(ctx, old, cause)
		if err == nil {
			plan = next
			isRebound = true
		}
		return next, err
	}
	for {
		isRebound = false
		err := r.rebuilder(r.script, options).Run(ctx, plan)
		switch {
		case ctx.Err() != nil && (err == nil || errors.Is(err, context.Canceled)):
			return nil
		case errors.As(err, new(*runtime.Outgrown)), errors.Is(err, checkpoint.ErrAltered):
			if _, err := trackRebind(ctx, plan, err); err != nil {
				return err
			}
			continue
		case err != nil:
			return err
		}
		err = r.runOnce(ctx, plan, options, trackRebind)
		if !isRebound || !errors.As(err, new(*current.ChangedQueryError)) {
			return err
		}
	}
}

func (r *Runner) runOnce(ctx context.Context, plan *config.Job, options runtime.Options, rebind rebinder) error {
	job, err := runtime.Open(plan, options)
	if err != nil {
		return err
	}
	defer job.Close()
	job.Rebind = rebind
	if r.Watch != nil {
		stopWatching := r.Watch(job)
		defer stopWatching()
	}
	return job.Run(ctx)
}

// rebind plans a running job again, for the current schemas of its tables. The cause is the error that has paused the
// job. It says either that another process has altered a table, or that a source's record has new or wider fields
// (runtime.Outgrown). In the second case rebind first alters the tables that the source feeds, to hold those fields.
func (r *Runner) rebind(ctx context.Context, old *config.Job, cause error) (*config.Job, error) {
	var grownSource *config.Source
	var grownFields schema.Fields
	outgrown, isOutgrown := errors.AsType[*runtime.Outgrown](cause)
	if isOutgrown {
		grownSource = outgrown.Source
		grownFields = outgrown.Fields
	} else {
		r.Log.Info("a table has been altered, so the job is planned again with the new definition")
	}
	next, err := old.Rebind(ctx, grownSource, grownFields)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		// The script was valid when the job began. So err, which may be an *sql.Error, is not wrapped: the process
		// would then exit with the status for a mistake in the script.
		what := strings.TrimSuffix(cause.Error(), "; "+checkpoint.ErrAltered.Error())
		return nil, fmt.Errorf("%s\nthe job cannot go on: %s", what, err.Error())
	}
	if isOutgrown && len(next.Before) == 0 && next.Job.SameVersions(old) {
		return nil, cause // Nothing has changed, so the job would stop at the same record again.
	}
	err = r.steps(ctx, next.Before)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, catalog.ErrRaced):
		return old, nil // Another writer has altered the table first. The job will notice, and call rebind again.
	case err != nil:
		return nil, err
	}
	return next.Job, nil
}
