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
	"merger/internal/value"
	"merger/sink/keyless"
)

const progressInterval = 10 * time.Second

// draft runs a statement on a table without a key. It reports whether it has, which it has not if an earlier run has.
func (r *Runner) draft(ctx context.Context, at sql.Pos, plan *catalog.Table, cp checkpoint.Checkpoint,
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
				r.logChange(phase, plan.Name, zap.Int64("rows", done), zap.Int64("of", total))
			}
		}
	}()
	err = watched.write(ctx, plan, func(table *runtime.Table) error {
		if r.hasRun(table, cp, at) {
			return nil
		}
		ran = true
		return table.Keyless.Run(ctx, cp, stage)
	})
	return ran && err == nil, err
}

func (r *Runner) rowsOf(ctx context.Context, branches []config.Branch) keyless.Rows {
	return func(visit visitor) error { return r.scanBranches(ctx, &config.Query{Branches: branches}, visit) }
}

func (r *Runner) edit(ctx context.Context, s *config.Edit) error {
	var counts keyless.Counts
	ran, err := r.draft(ctx, s.Pos, s.Table, r.checkpointOfEdit(s.Identity), func(d *keyless.Draft) (err error) {
		counts, err = d.Edit(ctx, &s.Edit, r.rowsOf(ctx, s.Source))
		return err
	})
	if ran {
		r.logChange("changed rows", s.Table.Name, zap.Int64("updated", counts.Updated), zap.Int64("deleted", counts.Deleted), zap.Int64("inserted", counts.Inserted))
	}
	return err
}

func (r *Runner) load(ctx context.Context, s *config.Load) error {
	cp := r.checkpointOf(s.Identity)
	cp.Edits = s.Overwrites
	if s.Table.HasKey() {
		return r.drop(ctx, s, cp)
	}
	var count int64
	ran, err := r.draft(ctx, s.Pos, s.Table, cp, func(d *keyless.Draft) (err error) {
		count, err = d.Insert(ctx, func(visit visitor) error {
			return r.rowsOf(ctx, s.Branches)(func(row []value.Value) error {
				if !s.DropsNulls || keyless.CheckNulls(s.Table.Schema.Fields, row) == nil {
					return visit(row)
				}
				return nil
			})
		})
		if err != nil || !s.Overwrites {
			return err
		}
		replaced := d.Written()
		if !s.Dynamic {
			replaced, err = partitions(s.Table, d.State(), s.Partitions)
		}
		if err == nil {
			d.Overwrite(replaced, s.ReadsItself)
		}
		return err
	})
	if ran {
		r.logChange("wrote rows", s.Table.Name, zap.Int64("rows", count), zap.Bool("overwrite", s.Overwrites))
	}
	return err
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
