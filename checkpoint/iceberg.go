package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"merger/internal/iceberg"
	"merger/internal/paimon"
	"merger/sink"
)

// show brings the Iceberg metadata up to the writer's state. The commit stands without it, and the next one, or the next
// look at the table, tries again.
func (c *Committer) show(ctx context.Context) {
	if c.iceberg == nil {
		return
	}
	if err := c.iceberg.Show(ctx, c.state); err != nil && !errors.Is(err, iceberg.ErrUnshared) {
		c.log.Warn("cannot show the newest snapshot to Iceberg's readers yet", zap.Error(err))
	}
}

// expireShown is Expire for a table with Iceberg metadata. If that cannot be brought up to date, Iceberg's readers
// still get an older snapshot. That one and all later ones then stay, and the error says so.
func (c *Committer) expireShown(ctx context.Context, keep paimon.Retention) (int, error) {
	showErr := c.iceberg.Show(ctx, c.state)
	if errors.Is(showErr, iceberg.ErrUnshared) {
		showErr = nil
	}
	var err error
	keep.From, err = c.iceberg.Shown(ctx)
	if err != nil {
		return 0, err
	}
	count, err := c.table.Expire(ctx, c.state.Snapshot, keep, c.options.Clock.Now())
	if showErr != nil && keep.From > 0 {
		showErr = fmt.Errorf("snapshot %d and all later ones are kept, since Iceberg's readers still get it; remove the "+
			"cause, or RESET '%s': %w", keep.From, iceberg.StorageKey, showErr)
	}
	if err != nil || showErr != nil || count == 0 {
		return count, errors.Join(err, showErr)
	}
	return count, c.iceberg.Expire(ctx)
}

// Share has a table's Iceberg metadata, if it has any, follow its definition. It rewrites the buckets that need it.
func (c *Committer) Share(ctx context.Context) error {
	if c.iceberg == nil {
		return nil
	} else if err := c.Compact(ctx, sink.Unshared, nil); err != nil {
		return err
	}
	// Some readers take the columns from the snapshot.
	if s := c.state.Snapshot; s != nil && s.SchemaID < c.table.Schema.ID {
		if err := c.Touch(ctx); err != nil {
			return err
		}
	}
	return c.iceberg.Show(ctx, c.state)
}
