package sink

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/sink/kind"
)

// SyncIceberg brings the table's Iceberg metadata, if it has any, in line with the table's definition. It first
// compacts the buckets that have files of an older schema which Iceberg's readers would misread.
func (s *Sink) SyncIceberg(ctx context.Context) error {
	if s.iceberg == nil {
		return nil
	}
	if err := s.writer.Compact(ctx, kind.ForIceberg, everyBucket); err != nil {
		return err
	}
	// Some readers take the columns from the schema of the latest snapshot, so the new schema needs a snapshot.
	if snapshot := s.State().Snapshot; snapshot != nil && snapshot.SchemaID < s.Table.Schema.ID {
		if err := s.commitEmpty(ctx); err != nil {
			return err
		}
	}
	return s.iceberg.Publish(ctx, s.State())
}

// tryUpdateIceberg brings the Iceberg metadata, if there is any, up to the Sink's state. A failure is only logged,
// since the commit is valid without the metadata. The next commit or Maintain tries again.
func (s *Sink) tryUpdateIceberg(ctx context.Context) {
	if s.iceberg == nil {
		return
	}
	if err := s.updateIceberg(ctx); err != nil {
		s.Log.Warn("cannot show the newest snapshot to Iceberg's readers yet", zap.Error(err))
	}
}

// updateIceberg publishes the Sink's state as Iceberg metadata. If the state has files that Iceberg's readers would
// misread, the metadata stays at an older snapshot until they are compacted, and that is no error.
func (s *Sink) updateIceberg(ctx context.Context) error {
	if err := s.iceberg.Publish(ctx, s.State()); !errors.Is(err, iceberg.ErrIncompatibleFiles) {
		return err
	}
	return nil
}

// expireWithIceberg expires the snapshots of a table with Iceberg metadata. It keeps the snapshot that the metadata
// names, and all later snapshots. If the metadata cannot be updated, the error says that those snapshots are piling up.
func (s *Sink) expireWithIceberg(ctx context.Context, keep paimon.Retention) (int, error) {
	updateErr := s.updateIceberg(ctx)
	var err error
	keep.From, err = s.iceberg.PublishedSnapshotID(ctx)
	if err != nil {
		return 0, err
	}
	count, err := s.Table.Expire(ctx, s.State().Snapshot, keep, s.clock.Now())
	if updateErr != nil && keep.From > 0 {
		updateErr = fmt.Errorf("snapshot %d and all later ones are kept, since the Iceberg metadata still names it "+
			"and cannot be updated; remove the cause, or RESET '%s': %w", keep.From, iceberg.StorageKey, updateErr)
	}
	if err != nil || updateErr != nil || count == 0 {
		return count, errors.Join(err, updateErr)
	}
	return count, s.iceberg.Expire(ctx)
}
