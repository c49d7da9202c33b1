package sink

import (
	"context"
	"errors"
	"math"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/internal/paimon"
)

// orphanInterval is how often a running job looks for orphan files, which are those that no snapshot names. Each look
// lists the whole table.
const orphanInterval = time.Hour

// leads reports whether this writer does the work that concerns the table as a whole. If several processes share a job,
// and divide the buckets among them, the process that owns bucket 0 leads.
func (s *Sink) leads() bool { return s.Owns(0) }

// cleanUp expires tags and snapshots, and removes orphan files, as far as the table's options say that this is due. A
// failure to delete costs only space, so it is logged and not returned.
func (s *Sink) cleanUp(ctx context.Context) error {
	if !s.leads() {
		return nil
	}
	s.tryUpdateIceberg(ctx)
	options := &s.Table.Options
	if options.WriteOnly {
		return nil
	}
	now := s.clock.Now()
	// Expiry lists the snapshots, which is slow on S3. So if snapshots are kept only by age, expiry runs at most once
	// in 1% of that age.
	keptByCount := options.Retention.Max < math.MaxInt32
	if keptByCount || now.Sub(s.last.snapshotExpiry) >= options.Retention.Time/100 {
		s.last.snapshotExpiry = now
		if err := s.expireTagsAndSnapshots(ctx, now); err != nil {
			s.Log.Warn("cannot expire snapshots or tags", zap.Error(err))
		}
	}
	if now.Sub(s.last.orphanRemoval) < orphanInterval {
		return nil
	}
	s.last.orphanRemoval = now
	return s.resources.Scheduler.Delete(ctx, func(ctx context.Context) error {
		orphans, err := s.Table.Orphans(ctx, now.Add(-options.OrphanAge))
		if err != nil {
			s.Log.Warn("cannot look for orphan files", zap.Error(err))
			return nil
		}
		return s.RemoveOrphans(ctx, orphans)
	})
}

func (s *Sink) expireTagsAndSnapshots(ctx context.Context, now time.Time) error {
	return s.resources.Scheduler.Delete(ctx, func(ctx context.Context) error {
		var tagErr error
		if s.Table.Options.ExpiresTags {
			_, tagErr = s.Table.ExpireTags(ctx, now, time.Time{})
		}
		_, err := s.Expire(ctx, s.Table.Options.Retention)
		return errors.Join(tagErr, err)
	})
}

// Expire removes old snapshots, and returns their number. If another writer has committed since this Sink last loaded
// the table, Expire may remove nothing.
func (s *Sink) Expire(ctx context.Context, keep paimon.Retention) (int, error) {
	if err := s.Table.CheckNotRenamed(s.State().Snapshot); err != nil {
		return 0, err
	}
	if err := s.KeepProgress(ctx); err != nil {
		return 0, err
	}
	// While other jobs or processes write the table too, this Sink's snapshot is seldom the latest for long. It must
	// then be allowed to expire the snapshots before its own all the same.
	keep.Overtaken = s.HasPeers() && !s.Table.Layout.AllowsOtherEngines
	if s.iceberg != nil {
		return s.expireWithIceberg(ctx, keep)
	}
	return s.Table.Expire(ctx, s.State().Snapshot, keep, s.clock.Now())
}

// RemoveOrphans deletes those of the given files that no snapshot names.
//
// A stalled writer could still be about to publish such a file. So RemoveOrphans first commits a snapshot that tells
// every other writer to write its unpublished files again.
func (s *Sink) RemoveOrphans(ctx context.Context, files []string) error {
	if len(files) == 0 {
		return nil
	}
	announce := checkpoint.PrepareFunc(func(_ context.Context, attempt *checkpoint.Attempt) error {
		attempt.Progress.OrphanRemovals++
		attempt.Required = true
		return nil
	})
	if err := s.Commit(ctx, checkpoint.Checkpoint{Maintains: true}, announce); err != nil {
		return err
	}
	removed, err := s.deleteUnnamed(ctx, files)
	if err != nil {
		s.Log.Warn("cannot remove all orphan files", zap.Error(err))
	}
	s.Log.Info("removed orphan files", zap.Int("count", removed))
	return nil
}

// deleteUnnamed checks again which files no snapshot names, since some may have been published meanwhile, and deletes
// those files.
func (s *Sink) deleteUnnamed(ctx context.Context, files []string) (removed int, err error) {
	files, err = s.Table.Unreferenced(ctx, files)
	if err != nil {
		return 0, err
	}
	for _, file := range files {
		if err := s.Table.Store.Delete(ctx, file); err != nil {
			return removed, err
		}
		removed++
	}
	return removed, nil
}

// commitEmpty commits a snapshot that changes nothing.
func (s *Sink) commitEmpty(ctx context.Context) error {
	require := checkpoint.PrepareFunc(func(_ context.Context, attempt *checkpoint.Attempt) error {
		attempt.Required = true
		return nil
	})
	return s.Commit(ctx, checkpoint.Checkpoint{Maintains: true}, require)
}
