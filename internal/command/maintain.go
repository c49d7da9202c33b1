package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/internal/command/output"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/sink/kind"
)

func (r *Runner) expire(ctx context.Context, s *config.Expire) error {
	return r.write(ctx, s.Table, func(table *runtime.Table) error {
		// Only the newest snapshot's holder expires, so a running job's commits must be followed.
		for range modifyAttemptsMax {
			seen := table.State()
			count, err := table.Expire(ctx, s.Keep)
			err = errors.Join(err, table.Refresh(ctx))
			if err != nil || count > 0 || table.State() == seen {
				r.logChange("expired snapshots", s.Table.Name, zap.Int("count", count))
				return err
			}
		}
		return errors.New("a job keeps committing, and nothing was expired; stop the job, or try again")
	})
}

func (r *Runner) removeOrphans(ctx context.Context, s *config.RemoveOrphans) error {
	return r.write(ctx, s.Table, func(table *runtime.Table) error {
		orphans, err := s.Table.Orphans(ctx, s.Before)
		if err != nil || !s.DryRun {
			removeErr := table.RemoveOrphans(ctx, orphans)
			return errors.Join(err, removeErr)
		}
		out := output.NewPrinter(r.Out, r.Format, paimon.ListFields("file_path"))
		for _, name := range orphans {
			if err := out.Print([]value.Value{value.Text(s.Table.Store.Location(name))}); err != nil {
				return err
			}
		}
		return out.Finish()
	})
}

func (r *Runner) rollBack(ctx context.Context, s *config.Rollback) error {
	if err := runtime.Rollback(ctx, s.Table, s.To, r.Options); err != nil {
		return err
	} else if r.logChange("rolled back", s.Table.Name, zap.Int64("snapshot", s.To.ID), zap.String("tag", s.To.Tag)); !s.Table.HasKey() {
		return nil
	}
	return r.settle(ctx, s.Table)
}

// settle brings a table's buckets, by opening it, and its Iceberg metadata in line with its definition.
func (r *Runner) settle(ctx context.Context, plan *catalog.Table) error {
	err := r.write(ctx, plan, func(table *runtime.Table) error { return table.SyncIceberg(ctx) })
	if errors.Is(err, checkpoint.ErrAltered) {
		return nil // Whoever has altered it since does the same.
	}
	return err
}

func (r *Runner) age(ctx context.Context, s *config.Age) error {
	if !s.Partitions && !s.Periods {
		count, err := s.Table.ExpireTags(ctx, time.Now(), s.TagsBefore)
		r.logChange("expired tags", s.Table.Name, zap.Int("count", count))
		return err
	}
	return r.write(ctx, s.Table, func(table *runtime.Table) error {
		if s.Periods {
			return table.TagPeriods(ctx, time.Now())
		}
		return table.ExpirePartitions(ctx, time.Now())
	})
}

func setConsumers(ctx context.Context, s *config.SetConsumers) error {
	if s.ID != "" {
		return s.Table.SetConsumer(ctx, s.ID, s.Next)
	}
	consumers, err := s.Table.Consumers(ctx)
	for _, c := range consumers {
		if err == nil && s.Matches(c.ID) {
			err = s.Table.SetConsumer(ctx, c.ID, s.Next)
		}
	}
	return err
}

func (r *Runner) compact(ctx context.Context, s *config.Compact) error {
	if !s.Table.HasKey() {
		return r.rewrite(ctx, s)
	}
	scope := kind.Full
	if s.Minor {
		scope = kind.Minor
	}
	return r.write(ctx, s.Table, func(table *runtime.Table) error {
		among, err := partitions(s.Table, table.State(), s.Partitions)
		if err == nil && s.Partitions == nil {
			err = table.ExpireRows(ctx, time.Now())
		}
		if err == nil {
			err = table.Compact(ctx, scope, among)
		}
		if err == nil && !s.Table.Options.WriteOnly {
			_, err = table.Expire(ctx, s.Table.Options.Retention)
		}
		return err
	})
}

func (r *Runner) tag(ctx context.Context, s *config.Tag) error {
	if s.Delete {
		return s.Table.DeleteTag(ctx, s.Name)
	} else if s.NewName != "" {
		return s.Table.RenameTag(ctx, s.Name, s.NewName)
	}
	snapshot, err := s.At.Find(ctx, s.Table.Table)
	if err == nil && snapshot == nil {
		err = fmt.Errorf("%s has no snapshot to tag; write to it first", s.Table.Name)
	}
	if err != nil {
		return err
	}
	return s.Table.CreateTag(ctx, paimon.Tag{Snapshot: snapshot, Name: s.Name, Created: time.Now(), Life: s.Life})
}
