package command

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/config"
	"merger/internal/catalog"
	"merger/sink/keyless"
)

// change makes a change to the catalog, and brings the table's files in line with the new definition.
func (r *Runner) change(ctx context.Context, s *config.CatalogChange) error {
	r.Log.Info(s.What)
	// A global index, which maps a column's values to the table's rows, is useless once its column has been dropped or
	// has another type. Such indexes are dropped before the definition changes, so that no reader finds them under the
	// new definition, even after a crash.
	if s.Outdates != nil {
		if err := r.dropOutdatedIndexes(ctx, s, s.Outdates.Before); err != nil {
			return err
		}
	}
	if err := s.Apply(ctx); err != nil {
		return err
	}
	// Another writer may have built such an index between the first drop and the change of the definition.
	if s.Outdates != nil {
		if err := r.dropOutdatedIndexes(ctx, s, s.Outdates.After); err != nil {
			return err
		}
	}
	if s.Settles == nil {
		return nil
	}
	return r.matchDefinition(ctx, s.Settles)
}

func (r *Runner) dropOutdatedIndexes(ctx context.Context, s *config.CatalogChange, table *catalog.Table) error {
	var dropped int
	_, err := r.draft(ctx, s.Pos, table, checkpoint.Checkpoint{Maintains: true}, func(d *keyless.Draft) error {
		d.DropIndexesOn(s.Outdates.FieldIDs)
		dropped = len(d.Change.DroppedIndexes)
		return nil
	})
	if errors.Is(err, checkpoint.ErrAltered) {
		return nil // Another process has altered the table since, and will drop the indexes itself.
	}
	if err == nil && dropped > 0 {
		r.Log.Warn("dropped the global indexes of the changed columns; CALL sys.create_global_index builds them again",
			zap.String("table", table.Name), zap.Int("files", dropped))
	}
	return err
}
