package runtime

import (
	"context"
	"slices"
)

// A job may read or look up tables that it fills itself. A run (one start of the job) then has phases. Each but the
// last fills some tables until they have caught up with their sources, so that the tables of later phases find their
// rows. config.Job.Phases chooses the tables.

func (j *Job) runPhases(ctx context.Context) error {
	untilCaughtUp := j.options.UntilCaughtUp
	phases := j.plan.Phases(j.isEndless())
	for i, tables := range phases {
		isInPhase := map[string]bool{}
		for _, table := range tables {
			isInPhase[table.Location()] = true
		}
		isOutside := func(w *writer) bool { return !isInPhase[w.table.Location()] }
		j.writers = slices.DeleteFunc(slices.Clone(j.allWriters), isOutside)
		if len(phases) > 1 {
			j.options.UntilCaughtUp = untilCaughtUp || i < len(phases)-1
			if err := j.openSources(); err != nil {
				return err
			}
		}
		if err := j.runPasses(ctx); err != nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}
