package command

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/sql"
	"merger/sink/keyless"
)

const progressInterval = 10 * time.Second

// draft runs a statement on a table without a key. It reports whether it has, which it has not if an earlier run has.
func (r *Runner) draft(ctx context.Context, at sql.Pos, target *catalog.Table, cp checkpoint.Checkpoint,
	stage func(*keyless.Draft) error,
) (ran bool, err error) {
	watched := *r
	watched.Meter = new(keyless.Meter)
	if r.WatchStatement != nil {
		defer r.WatchStatement(watched.Meter)()
	}
	// A log that is not a terminal is told too.
	logging, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for ticks := time.Tick(progressInterval); ; {
			select {
			case <-logging.Done():
				return
			case <-ticks:
				phase, done, total := watched.Meter.Read()
				r.logChange(phase, target.Name, zap.Int64("rows", done), zap.Int64("of", total))
			}
		}
	}()
	err = watched.write(ctx, target, func(table *runtime.Table) error {
		if r.hasRun(table, cp, at) {
			return nil
		}
		ran = true
		return table.Draft(ctx, cp, stage)
	})
	return ran && err == nil, err
}

// partitions returns what tells whether a condition on the partition columns, which may be nil, holds for a bucket.
func partitions(table *catalog.Table, state *paimon.State, condition *expr.Expr) (holds func(paimon.BucketID) bool, err error) {
	check := func(id paimon.BucketID) (bool, error) {
		row, err := table.PartitionValues(id)
		env := expr.Env{Row: row}
		holds := err == nil && (condition == nil || condition.Eval(&env).True())
		return holds && env.Err == nil, errors.Join(err, env.Err)
	}
	_ = slices.ContainsFunc(state.Buckets(), func(b *paimon.Bucket) bool {
		_, err = check(b.ID)
		return err != nil
	})
	return func(id paimon.BucketID) bool {
		holds, _ := check(id) // A partition that is newer than the state, and fails, is left alone.
		return holds
	}, err
}

func (r *Runner) rewrite(ctx context.Context, s *config.Compact) error {
	var groups int
	_, err := r.draft(ctx, s.Pos, s.Table, checkpoint.Checkpoint{}, func(d *keyless.Draft) error {
		among, err := partitions(s.Table, d.State(), s.Partitions)
		if err == nil && s.Materialises {
			err = d.Materialise(ctx, among)
		} else if err == nil {
			err = d.Compact(ctx, among, !s.Minor)
		}
		groups = len(d.Change.Replaced)
		return err
	})
	if err != nil {
		return err
	}
	r.logChange("rewrote row ranges", s.Table.Name, zap.Int("count", groups))
	if s.Table.Options.WriteOnly {
		return nil
	}
	return r.write(ctx, s.Table, func(table *runtime.Table) error {
		_, err := table.Expire(ctx, s.Table.Options.Retention)
		return err
	})
}

func (r *Runner) renumber(ctx context.Context, s *config.Renumber) error {
	return r.write(ctx, s.Table, func(table *runtime.Table) error {
		among, err := partitions(s.Table, table.State(), s.Partitions)
		if err != nil {
			return err
		}
		moved, err := table.Keyless.Renumber(ctx, among)
		r.logChange("reassigned row ids", s.Table.Name, zap.Bool("moved", moved && err == nil))
		return err
	})
}

func (r *Runner) index(ctx context.Context, s *config.Index) error {
	var built, dropped int
	_, err := r.draft(ctx, s.Pos, s.Table, checkpoint.Checkpoint{Maintains: true}, func(d *keyless.Draft) error {
		among, err := partitions(s.Table, d.State(), s.Partitions)
		if err == nil && s.Drops {
			d.DropIndexes(among, s.Column, s.Kind)
		} else if err == nil {
			err = d.BuildIndexes(ctx, among, s.Column, s.Kind)
		}
		built = len(d.Change.Indexes)
		dropped = len(d.Change.DroppedIndexes)
		return err
	})
	if err == nil {
		r.logChange("changed index files", s.Table.Name, zap.Int("built", built), zap.Int("dropped", dropped))
	}
	return err
}
