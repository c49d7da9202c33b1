package command

import (
	"context"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/sql"
	"merger/sink"
	"merger/sink/keyless"
)

// This file runs the statements that change tables without a primary key. Most work through a draft: a change that is
// prepared against one snapshot of the table, with its files written, and is committed afterwards.

// progressInterval is how often a long statement logs how far it has come.
const progressInterval = 10 * time.Second

// draft calls fill to prepare a draft, and commits the draft. It reports false after an error, and also if the table
// records that an earlier run of the job file has already applied the statement that cp names.
func (r *Runner) draft(
	ctx context.Context, at sql.Pos, target *catalog.Table, cp checkpoint.Checkpoint, fill func(*keyless.Draft) error,
) (committed bool, err error) {
	err = r.writeWithProgress(ctx, target, func(table *sink.Sink) error {
		if r.hasRun(table, cp, at) {
			return nil
		}
		committed = true
		return table.Draft(ctx, cp, fill)
	})
	return committed && err == nil, err
}

// writeWithProgress is like write, but reports how far the work has come, to WatchStatement and to the log.
func (r *Runner) writeWithProgress(ctx context.Context, target *catalog.Table, work func(*sink.Sink) error) error {
	watched := *r
	watched.Meter = new(keyless.Meter)
	if r.WatchStatement != nil {
		stopWatching := r.WatchStatement(watched.Meter)
		defer stopWatching()
	}
	logging, stopLogging := context.WithCancel(ctx)
	defer stopLogging()
	go r.logProgress(logging, target, watched.Meter)
	return watched.write(ctx, target, work)
}

// logProgress logs the progress that a statement reports to meter, until ctx is done.
func (r *Runner) logProgress(ctx context.Context, target *catalog.Table, meter *keyless.Meter) {
	ticks := time.Tick(progressInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if phase, done, total := meter.Read(); phase != "" {
				r.logChange(phase, target.Name, zap.Int64("rows", done), zap.Int64("of", total))
			}
		}
	}
}

// materialise runs sys.materialize_deletion_vectors on an open table.
func (r *Runner) materialise(ctx context.Context, table *sink.Sink, s *config.Compact) error {
	var rowRanges int
	err := table.Draft(ctx, checkpoint.Checkpoint{}, func(d *keyless.Draft) error {
		include, err := partitions(s.Table, d.State(), s.Partitions)
		if err != nil {
			return err
		}
		err = d.Materialise(ctx, include)
		rowRanges = len(d.Change.Replaced)
		return err
	})
	if err == nil {
		r.logChange("rewrote row ranges", s.Table.Name, zap.Int("count", rowRanges))
	}
	return err
}

// renumber runs sys.reassign_row_id.
func (r *Runner) renumber(ctx context.Context, s *config.Renumber) error {
	return r.write(ctx, s.Table, func(table *sink.Sink) error {
		include, err := partitions(s.Table, table.State(), s.Partitions)
		if err != nil {
			return err
		}
		rowRanges, err := table.RowRanges()
		if err != nil {
			return err
		}
		moved, err := rowRanges.Renumber(ctx, include)
		if err == nil {
			r.logChange("reassigned row ids", s.Table.Name, zap.Bool("moved", moved))
		}
		return err
	})
}

// index runs sys.create_global_index or sys.drop_global_index.
func (r *Runner) index(ctx context.Context, s *config.Index) error {
	var built, dropped int
	_, err := r.draft(ctx, s.Pos, s.Table, checkpoint.Checkpoint{Maintains: true}, func(d *keyless.Draft) error {
		include, err := partitions(s.Table, d.State(), s.Partitions)
		if err != nil {
			return err
		}
		if s.Drops {
			d.DropIndexes(include, s.Column, s.Kind)
		} else {
			err = d.BuildIndexes(ctx, include, s.Column, s.Kind)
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
