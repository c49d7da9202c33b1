package checkpoint

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"merger/internal/iceberg"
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
