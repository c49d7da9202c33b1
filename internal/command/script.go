// Package command carries out what the user has asked for. Runner.Run takes the plan of a script, and runs its changes
// of the catalog, its statements and its job. The job is the script's streaming part: the INSERTs that read Kafka
// topics or files. The other methods of Runner each serve one command, such as merger check.
//
// A Runner serves one goroutine at a time. It keeps no resources between calls, and need not be closed.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.uber.org/zap"

	"merger/config"
	"merger/internal/command/output"
	"merger/internal/command/rebuild"
	"merger/internal/runtime"
	"merger/sink/keyless"
)

// Runner runs the plans of scripts.
type Runner struct {
	runtime.Options
	// Out receives the results of queries.
	Out io.Writer
	// Format is the format of those results.
	Format output.Format
	// Restartable is set for a job file, a script that is run again at every restart. Each table then records the
	// statements that have changed it, and later runs skip those statements.
	Restartable bool
	// Rebuild says which of a job's tables are computed anew before the job runs.
	Rebuild rebuild.Request
	// Group is nil unless the process is an instance: a member of a group of processes that share one job.
	Group *Group
	// Watch, if set, is called when a job starts, to show its progress. The function that it returns is called when the
	// job has ended.
	Watch func(*runtime.Job) (stop func())
	// WatchStatement is the same for a statement that may take long.
	WatchStatement func(*keyless.Meter) (stop func())

	// script is the plan that Run is carrying out.
	script *config.Plan
	// spareRows caches counts of the rows that earlier INSERT … VALUES statements have inserted, so that an edited
	// statement does not insert them again; see values.go.
	spareRows map[string]map[string]int
}

// Run runs the statements before a plan's job, the job, and the statements after the job. When ctx is done, a running
// job commits what it has read, and Run returns nil.
func (r *Runner) Run(ctx context.Context, plan *config.Plan) error {
	r.script = plan
	// A job that is refused must alter no table, and must not stop an older run.
	if plan.Job != nil {
		if _, err := r.rebuilder(plan, r.Options).Check(ctx); err != nil {
			return err
		}
	}
	before := plan.Before
	after := plan.After
	// Flink starts a streaming INSERT and goes on with the script. Likewise, the statements after an endless job must
	// not wait for it to end, so they run before it.
	if plan.Job != nil && r.isEndless(plan.Job) {
		before = slices.Concat(before, after)
		after = nil
	}
	runJob := func(ctx context.Context) error { return r.runAlone(ctx, plan.Job) }
	// An instance joins its group before it runs any statement, so that an instance that the group refuses alters no
	// table.
	if r.Group != nil {
		in, leave, err := r.join(ctx, plan.Job)
		if err != nil {
			return err
		}
		defer leave()
		if err := in.member.Enter(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		runJob = in.run
	}
	if err := r.steps(ctx, before); err != nil || plan.Job == nil {
		return err
	}
	if err := runJob(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	return r.steps(ctx, after)
}

// steps runs statements in order. An error names the place of its statement in the script.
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
			return err // The error already names a more exact place.
		case err != nil:
			return fmt.Errorf("%s: %w", step.Position(), err)
		}
	}
	return nil
}

func (r *Runner) step(ctx context.Context, step config.Step) error {
	switch s := step.(type) {
	case *config.CatalogChange:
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
	case *config.Follow:
		return r.follow(ctx, s)
	case *config.Query:
		return r.query(ctx, s)
	case *config.DataChange:
		return r.changeData(ctx, s)
	}
	panic(fmt.Sprintf("unknown step %T", step))
}

func (r *Runner) logChange(what string, table string, fields ...zap.Field) {
	r.Log.Info(what, append([]zap.Field{zap.String("table", table)}, fields...)...)
}
