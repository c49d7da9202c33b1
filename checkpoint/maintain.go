package checkpoint

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/internal/paimon"
	"merger/sink"
)

// sweepInterval is how often a running job looks for orphans, which takes a listing of the whole table.
const sweepInterval = time.Hour

// Maintain publishes the compactions that have finished, starts those that are due, and removes what is no longer
// needed. Call it after each commit and whenever the sink's Finished channel receives.
func (c *Committer) Maintain(ctx context.Context) error {
	if _, err := c.publishCompactions(ctx); err != nil {
		return err
	}
	if err := c.Tidy(ctx); err != nil || (c.rival.commitsLeft > 0 && c.rival.compacts) {
		return err
	}
	c.sink.StartCompactions(ctx, slices.DeleteFunc(c.state.Buckets(), func(b *paimon.Bucket) bool { return !c.Owns(b.ID.Bucket) }), sink.Due, false)
	return nil
}

// Finish is Maintain that waits for its compactions, or a writer that is always short-lived would never complete one.
func (c *Committer) Finish(ctx context.Context) error {
	if err := c.Compact(ctx, sink.Due, nil); err != nil {
		return err
	}
	return c.Tidy(ctx)
}

// Tidy expires snapshots and removes orphans, as the table's options say. A failure to delete costs only space, so it
// is logged.
func (c *Committer) Tidy(ctx context.Context) error {
	o := &c.table.Options
	now := c.options.Clock.Now()
	if !c.Leads() {
		return nil
	}
	c.show(ctx)
	if o.WriteOnly {
		return nil
	}
	// Each look is a listing, which is slow on S3. Snapshots that are kept by age can wait a small part of it.
	if o.Retention.Max < math.MaxInt32 || now.Sub(c.expired) >= o.Retention.Time/100 {
		var err error
		if o.ExpiresTags {
			_, err = c.table.ExpireTags(ctx, now, time.Time{})
		}
		if _, expireErr := c.Expire(ctx, o.Retention); err != nil || expireErr != nil {
			c.log.Warn("cannot expire snapshots or tags", zap.Error(errors.Join(err, expireErr)))
		}
		c.expired = now
	}
	if now.Sub(c.swept) < sweepInterval {
		return nil
	}
	c.swept = now
	orphans, err := c.table.Orphans(ctx, now.Add(-o.OrphanAge))
	if err != nil {
		c.log.Warn("cannot look for orphan files", zap.Error(err))
		return nil
	}
	_, err = c.RemoveOrphans(ctx, orphans)
	return err
}

// Expire removes old snapshots and returns their number, unless another writer has committed since this one.
func (c *Committer) Expire(ctx context.Context, keep paimon.Retention) (int, error) {
	if err := c.KeepProgress(ctx); err != nil {
		return 0, err
	}
	// Among others, a writer is seldom the last for long.
	keep.Overtaken = c.isAmongOthers() && !c.table.IsShared()
	if c.iceberg == nil {
		return c.table.Expire(ctx, c.state.Snapshot, keep, c.options.Clock.Now())
	}
	return c.expireShown(ctx, keep)
}

// RemoveOrphans deletes those of some files that no snapshot names, and returns how many. It first commits, so that a
// writer that has stalled with some of them, for however long, cannot publish them afterwards.
func (c *Committer) RemoveOrphans(ctx context.Context, files []string) (removed int, err error) {
	if len(files) == 0 {
		return 0, nil
	}
	err = c.commit(ctx, paimon.Append, func(*sink.ChangeSet) (*Progress, error) {
		next := c.progress.clone()
		next.Sweeps++
		return &next, nil
	})
	if err != nil {
		return 0, err
	}
	c.local.StopCompactions()
	files, err = c.table.Unnamed(ctx, files)
	for ; err == nil && removed < len(files); removed++ {
		if err = c.table.Store.Delete(ctx, files[removed]); err != nil {
			break
		}
	}
	if err != nil {
		c.log.Warn("cannot remove all orphan files", zap.Error(err))
	}
	c.log.Info("removed orphan files", zap.Int("count", removed))
	return removed, nil
}

// Compact compacts the buckets that include accepts, as far as urgency asks, and waits for it.
func (c *Committer) Compact(ctx context.Context, urgency sink.Urgency, include func(paimon.BucketID) bool) error {
	return c.compactAll(ctx, c.bucketIDs(include), urgency)
}

func (c *Committer) bucketIDs(include func(paimon.BucketID) bool) (ids []paimon.BucketID) {
	for _, bucket := range c.state.Buckets() {
		if c.Owns(bucket.ID.Bucket) && (include == nil || include(bucket.ID)) {
			ids = append(ids, bucket.ID)
		}
	}
	return ids
}

// compactAll returns when each bucket has been compacted once, or does not need it.
func (c *Committer) compactAll(ctx context.Context, ids []paimon.BucketID, urgency sink.Urgency) error {
	for ids = slices.Clone(ids); ; {
		began := c.options.Clock.Now()
		base := c.state
		buckets := make([]*paimon.Bucket, len(ids))
		for i, id := range ids {
			buckets[i] = c.state.Bucket(id)
		}
		if !c.sink.StartCompactions(ctx, buckets, urgency, true) {
			if urgency == sink.Full {
				c.EndTurn(ctx)
			}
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
		// A job has compacted the same runs first. Unless it waits, it may do so every time.
		if urgency == sink.Full && len(done) == 0 && c.state != base {
			c.turn = turn{losses: lossesBeforeTurn, since: began}
			c.NoteLoss(ctx)
			if err := c.Refresh(ctx); err != nil {
				return err
			}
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
