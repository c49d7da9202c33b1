package sink

import (
	"context"
	"math"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/paimon"
)

// ChangeSet is files that have been written for a snapshot. It must end in Apply, Discard or Abandon.
type ChangeSet struct {
	changes []*change
	resets  int
}

// Rejections returns the events that were set aside, by origin.
func (c *ChangeSet) Rejections() (rejected []Rejection) {
	for _, change := range c.changes {
		rejected = append(rejected, change.rejected...)
	}
	return SortRejections(rejected)
}

type change struct {
	paimon.BucketChange
	// rows is what the change does to local state, if it comes from events and they have changed a row.
	rows          *lsm.Rows
	horizonMillis int64
	rejected      []Rejection
	tally         partialupdate.Tally
	// Any other change comes from a compaction, replaces the bucket's rows, or drops them.
	compaction      *compaction
	replaces, drops bool
}

// Buckets returns the changes, in a fixed order.
func (c *ChangeSet) Buckets() []*paimon.BucketChange {
	var changes []*paimon.BucketChange
	for _, change := range c.changes {
		if change.rows != nil || change.compaction != nil || change.replaces || change.drops {
			changes = append(changes, &change.BucketChange)
		}
	}
	slices.SortFunc(changes, func(a, b *paimon.BucketChange) int { return a.Base.ID.Compare(b.Base.ID) })
	return changes
}

// Stage folds the buffer's events into the rows of state, and adds the files to set. It may be called again for a later
// state: only the buckets that differ there are folded again.
func (s *Sink) Stage(ctx context.Context, state *paimon.State, buffer *lsm.Buffer, t Tolerance, set *ChangeSet) error {
	newFold := t.Folds(s.rules)
	return s.stageEach(ctx, state, buffer.Buckets(), set, func(ctx context.Context, bucket *paimon.Bucket) (*change, error) {
		return s.fold(ctx, bucket, buffer, newFold())
	})
}

// stageEach has set hold a change for each of some buckets, and keeps those that still fit.
func (s *Sink) stageEach(ctx context.Context, state *paimon.State, ids []paimon.BucketID, set *ChangeSet,
	prepare func(context.Context, *paimon.Bucket) (*change, error),
) error {
	staged := map[paimon.BucketID]bool{}
	set.changes = slices.DeleteFunc(set.changes, func(c *change) bool {
		bucket := state.Bucket(c.Base.ID)
		staged[bucket.ID] = bucket.Same(c.Base) && set.resets == s.resets
		if !staged[bucket.ID] {
			s.discard(ctx, c)
		}
		return !staged[bucket.ID]
	})
	set.resets = s.resets
	ids = slices.DeleteFunc(ids, func(id paimon.BucketID) bool { return staged[id] })
	changes := make([]*change, len(ids))
	err := s.inParallel(ctx, len(ids), func(ctx context.Context, i int) error {
		c, err := prepare(ctx, state.Bucket(ids[i]))
		if err == nil {
			changes[i] = c
		} else if c != nil {
			s.discard(ctx, c)
		}
		return err
	})
	set.changes = append(set.changes, slices.DeleteFunc(changes, func(c *change) bool { return c == nil })...)
	return err
}

func (s *Sink) inParallel(ctx context.Context, count int, work func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.workers)
	for i := range count {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return work(ctx, i)
		})
	}
	return group.Wait()
}

// Apply brings local state up to a snapshot that published set.
func (s *Sink) Apply(ctx context.Context, set *ChangeSet, snapshot *paimon.Snapshot) error {
	defer s.Abandon(set)
	if snapshot.CommitKind == paimon.Overwrite && (len(set.changes) == 0 || !set.changes[0].drops) {
		return s.reset()
	}
	// The label goes first: rows may lag behind it, but never lead it.
	if err := s.store.SetSnapshot(snapshot); err != nil {
		return err
	}
	horizon := int64(math.MaxInt64)
	for _, c := range set.changes {
		s.tally.Add(c.tally)
		if c.rows != nil {
			horizon = min(horizon, c.horizonMillis)
			s.horizonMillis = horizon
		}
	}
	return s.inParallel(context.WithoutCancel(ctx), len(set.changes), func(ctx context.Context, i int) error {
		switch c := set.changes[i]; {
		case c.compaction != nil:
			return s.applyCompaction(ctx, c.compaction)
		case c.drops:
			return s.applyDrop(c.Base)
		case c.rows != nil:
			return c.rows.Apply()
		}
		return nil
	})
}

// Discard deletes the files of a set that is known not to be published.
func (s *Sink) Discard(ctx context.Context, set *ChangeSet) {
	for _, c := range set.changes {
		s.discard(ctx, c)
	}
	set.changes = nil
}

func (s *Sink) discard(ctx context.Context, c *change) {
	files := c.BucketChange
	if c.compaction != nil {
		files.Added = nil // They can be staged again.
	} else if c.rows != nil {
		c.rows.Discard()
	}
	if err := s.table.Discard(context.WithoutCancel(ctx), &files); err != nil {
		s.log.Warn("left a file that no snapshot uses", zap.Error(err))
	}
}

// Abandon lets go of a set that may have been published, and leaves its files alone.
func (s *Sink) Abandon(set *ChangeSet) {
	for _, c := range set.changes {
		if c.compaction != nil {
			s.forget(c.compaction)
		} else if c.rows != nil {
			c.rows.Discard()
		}
	}
	set.changes = nil
}
