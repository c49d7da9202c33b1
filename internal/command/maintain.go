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
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/runtime"
	"merger/internal/value"
	"merger/sink"
	"merger/sink/kind"
)

// This file runs the procedures that maintain a table of any kind, such as sys.compact and sys.expire_snapshots.

// expireAttemptsMax bounds how often sys.expire_snapshots tries again because a job has committed meanwhile.
const expireAttemptsMax = 50

// expire runs sys.expire_snapshots.
func (r *Runner) expire(ctx context.Context, s *config.Expire) error {
	return r.write(ctx, s.Table, func(table *sink.Sink) error {
		// Expire may remove nothing if another writer has committed since the table was loaded, so it is tried again on
		// the newer state.
		for range expireAttemptsMax {
			loaded := table.State()
			count, err := table.Expire(ctx, s.Keep)
			if err == nil {
				err = table.Refresh(ctx)
			}
			if err != nil || count > 0 || table.State() == loaded {
				r.logChange("expired snapshots", s.Table.Name, zap.Int("count", count))
				return err
			}
		}
		return errors.New("a job keeps committing, and nothing was expired; stop the job, or try again")
	})
}

// removeOrphans runs sys.remove_orphan_files. That deletes the files in the table's folder that no snapshot uses. A dry
// run only prints their names.
func (r *Runner) removeOrphans(ctx context.Context, s *config.RemoveOrphans) error {
	return r.write(ctx, s.Table, func(table *sink.Sink) error {
		orphans, err := s.Table.Orphans(ctx, s.Before)
		if err != nil {
			return err
		}
		if !s.DryRun {
			return table.RemoveOrphans(ctx, orphans)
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

// rollBack runs sys.rollback_to.
func (r *Runner) rollBack(ctx context.Context, s *config.Rollback) error {
	if err := runtime.Rollback(ctx, s.Table, s.To, r.Options); err != nil {
		return err
	}
	r.logChange("rolled back", s.Table.Name, zap.Int64("snapshot", s.To.ID), zap.String("tag", s.To.Tag))
	// The restored files may have been written under an older definition.
	return r.matchDefinition(ctx, s.Table)
}

// matchDefinition brings a table's number of buckets, and its Iceberg metadata, in line with its definition. If the
// number of buckets differs, r.write redistributes the rows as it opens the table.
func (r *Runner) matchDefinition(ctx context.Context, target *catalog.Table) error {
	err := r.write(ctx, target, func(table *sink.Sink) error { return table.SyncIceberg(ctx) })
	if errors.Is(err, checkpoint.ErrAltered) {
		return nil // Another process has altered the table since, and will update its files itself.
	}
	return err
}

// age runs one of the procedures that apply a table's time-based rules: expiring tags (named snapshots), creating the
// automatic tag for each period, such as a day, that has ended, or expiring partitions.
func (r *Runner) age(ctx context.Context, s *config.Age) error {
	if !s.Partitions && !s.Periods {
		count, err := s.Table.ExpireTags(ctx, time.Now(), s.TagsBefore)
		r.logChange("expired tags", s.Table.Name, zap.Int("count", count))
		return err
	}
	return r.write(ctx, s.Table, func(table *sink.Sink) error {
		if s.Periods {
			return table.TagPeriods(ctx, time.Now())
		}
		return table.ExpirePartitions(ctx, time.Now())
	})
}

// setConsumers moves or removes Paimon's consumers, which are the bookmarks that streaming readers store in a table. It
// applies to the consumer s.ID, or else to all that s.Matches accepts.
func setConsumers(ctx context.Context, s *config.SetConsumers) error {
	if s.ID != "" {
		return s.Table.SetConsumer(ctx, s.ID, s.Next)
	}
	consumers, err := s.Table.Consumers(ctx)
	if err != nil {
		return err
	}
	for _, consumer := range consumers {
		if !s.Matches(consumer.ID) {
			continue
		}
		if err := s.Table.SetConsumer(ctx, consumer.ID, s.Next); err != nil {
			return err
		}
	}
	return nil
}

// compact runs sys.compact or sys.materialize_deletion_vectors, and then expires snapshots as the table's options say.
func (r *Runner) compact(ctx context.Context, s *config.Compact) error {
	rewrite := compactPartitions
	if s.Materialises {
		rewrite = r.materialise
	}
	return r.writeWithProgress(ctx, s.Table, func(table *sink.Sink) error {
		if err := rewrite(ctx, table, s); err != nil || s.Table.Options.WriteOnly {
			return err
		}
		_, err := table.Expire(ctx, s.Table.Options.Retention)
		return err
	})
}

// compactPartitions runs sys.compact on an open table. A compaction of the whole table first deletes the rows that are
// older than the table's time to live.
func compactPartitions(ctx context.Context, table *sink.Sink, s *config.Compact) error {
	include, err := partitions(s.Table, table.State(), s.Partitions)
	if err != nil {
		return err
	}
	if s.Partitions == nil {
		if err := table.ExpireRows(ctx, time.Now()); err != nil {
			return err
		}
	}
	if s.Minor {
		return table.Compact(ctx, kind.Minor, include)
	}
	return table.Compact(ctx, kind.Full, include)
}

// partitions returns a test of whether a bucket's partition meets a condition on the partition columns. Every partition
// meets the nil condition. It fails if the condition cannot be evaluated for one of the partitions in state.
func partitions(table *catalog.Table, state *paimon.State, condition *expr.Expr) (func(paimon.BucketID) bool, error) {
	evaluate := func(id paimon.BucketID) (bool, error) {
		row, err := table.PartitionValues(id)
		if err != nil || condition == nil {
			return err == nil, err
		}
		env := expr.Env{Row: row}
		meets := condition.Eval(&env).True()
		return meets && env.Err == nil, env.Err
	}
	for _, bucket := range state.Buckets() {
		if _, err := evaluate(bucket.ID); err != nil {
			return nil, err
		}
	}
	return func(id paimon.BucketID) bool {
		meets, _ := evaluate(id) // Only a partition that state lacks can fail here, and it counts as no match.
		return meets
	}, nil
}

// tag creates, renames or deletes a tag.
func (r *Runner) tag(ctx context.Context, s *config.Tag) error {
	if s.Delete {
		return s.Table.DeleteTag(ctx, s.Name)
	}
	if s.NewName != "" {
		return s.Table.RenameTag(ctx, s.Name, s.NewName)
	}
	snapshot, err := s.At.Find(ctx, s.Table.Table)
	if err != nil {
		return err
	}
	if snapshot == nil {
		return fmt.Errorf("%s has no snapshot to tag; write to it first", s.Table.Name)
	}
	return s.Table.CreateTag(ctx, paimon.Tag{Snapshot: snapshot, Name: s.Name, Created: time.Now(), TimeToLive: s.Life})
}
