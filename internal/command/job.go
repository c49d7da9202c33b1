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

func (r *Runner) runJob(ctx context.Context, plan *config.Job, options runtime.Options, rebind rebinder) error {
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

// rebind returns a job's plan for its tables as they are now. The cause says either that another process has altered a
// table, or that a source has outgrown its fields. In the second case rebind first alters that source's tables.
func (r *Runner) rebind(ctx context.Context, old *config.Job, cause error) (*config.Job, error) {
	var grownSource *config.Source
	var grownFields schema.Fields
	outgrown, isOutgrown := errors.AsType[*runtime.Outgrown](cause)
	if isOutgrown {
		grownSource = outgrown.Source
		grownFields = outgrown.Fields
	} else {
		r.Log.Info("a table has been altered, so the job is bound again")
	}
	next, err := old.Rebind(ctx, grownSource, grownFields)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		// The script was valid when the job began. So err is not wrapped, or it would count as an error of usage.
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
		return old, nil // Another writer has altered the table first. The old plan will meet that change.
	case err != nil:
		return nil, err
	}
	return next.Job, nil
}
