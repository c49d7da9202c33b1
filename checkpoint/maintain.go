package checkpoint

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/internal/paimon"
	"merger/sink"
)

// Maintain publishes the compactions that have finished, starts those that are due, and expires old snapshots. Call it
// after each commit and whenever the sink's Finished channel receives.
func (c *Committer) Maintain(ctx context.Context) error {
	if _, err := c.publishCompactions(ctx); err != nil {
		return err
	}
	c.sink.StartCompactions(ctx, c.state.Buckets(), sink.Due, false)
	c.Expire(ctx)
	return nil
}

// Expire removes the snapshots that the table's options no longer keep. A failure costs only space, so it is logged.
func (c *Committer) Expire(ctx context.Context) {
	if c.table.Options.WriteOnly {
		return
	}
	if count, err := c.table.Expire(ctx, c.table.Options.Retention, time.Now()); err != nil {
		c.log.Warn("cannot expire snapshots", zap.Error(err))
	} else if count > 0 {
		c.log.Debug("expired snapshots", zap.Int("count", count))
	}
}

// Compact compacts the buckets that include accepts, as far as urgency asks, and waits for it.
func (c *Committer) Compact(ctx context.Context, urgency sink.Urgency, include func(paimon.BucketID) bool) error {
	var ids []paimon.BucketID
	for _, bucket := range c.state.Buckets() {
		if include == nil || include(bucket.ID) {
			ids = append(ids, bucket.ID)
		}
	}
	return c.compactAll(ctx, ids, urgency)
}

// compactAll returns when each bucket has been compacted once, or does not need it.
func (c *Committer) compactAll(ctx context.Context, ids []paimon.BucketID, urgency sink.Urgency) error {
	for ids = slices.Clone(ids); ; {
		buckets := make([]*paimon.Bucket, len(ids))
		for i, id := range ids {
			buckets[i] = c.state.Bucket(id)
		}
		if !c.sink.StartCompactions(ctx, buckets, urgency, true) {
			return nil
		}
		select {
		case <-c.sink.Finished():
		case <-ctx.Done():
			return ctx.Err()
		}
		done, err := c.publishCompactions(ctx)
		if err != nil {
			return err
		}
		// Tombstones and other writers could otherwise keep a bucket unclean for ever.
		if urgency == sink.Full {
			ids = slices.DeleteFunc(ids, func(id paimon.BucketID) bool { return slices.Contains(done, id) })
		}
	}
}

func (c *Committer) publishCompactions(ctx context.Context) (done []paimon.BucketID, err error) {
	err = c.commit(ctx, paimon.Compact, func(set *sink.ChangeSet) (*Progress, error) {
		done = done[:0]
		if err := c.sink.StageCompactions(ctx, c.state, set); err != nil {
			return nil, err
		}
		for _, change := range set.Buckets() {
			done = append(done, change.Base.ID)
		}
		if len(done) == 0 {
			return nil, nil
		}
		return &c.progress, nil
	})
	if err == nil && len(done) > 0 {
		c.log.Info("compacted", zap.Int64("snapshot", c.state.Snapshot.ID), zap.Int("buckets", len(done)))
	}
	return done, err
}
