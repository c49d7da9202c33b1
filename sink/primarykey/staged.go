package primarykey

import (
	"context"
	"math"
	"slices"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
)

// To stage a change is to write its files, ready for a commit. A fold merges a commit's events (its inserts, updates
// and deletes) into the stored rows of one bucket. Local state is the writer's cache of each key's row. It is labelled
// with a snapshot, and is updated only after a commit has been published.

// effect says what a change does to its bucket.
type effect uint8

const (
	// leavesRows is a fold whose events have changed no row. It has no files.
	leavesRows effect = iota
	// addsRun is a fold that has written a new sorted run.
	addsRun
	// mergesRuns is a compaction.
	mergesRuns
	// replacesRows gives the bucket other rows, in a rollback or when the number of buckets changes.
	replacesRows
	// dropsBucket removes all of the bucket's files.
	dropsBucket
	// indexesPartitions records in local state in which partitions some keys now are. It has no files, and its Base is
	// no real bucket, but has the id of a paimon.Stripe.
	indexesPartitions
)

// change is the unpublished files of one bucket.
type change struct {
	paimon.BucketChange
	effect effect

	// rows is the update of the local state, for addsRun and indexesPartitions.
	rows *lsm.Rows
	foldOutcome
	// compaction is set for mergesRuns.
	compaction *compaction
}

// staged holds the changes of one commit. Each checkpoint.Participant in this package embeds it, and so gets its
// Applied and Abort methods.
type staged struct {
	*Writer
	changes []*change
	// resetsSeen is Writer.resets when the changes were staged.
	resetsSeen int
}

func (w *Writer) newStaged() staged { return staged{Writer: w} }

// stageEach stages a change for each of some buckets, in parallel. A change from an earlier attempt is kept if its
// bucket is unchanged in state, and local state has not been emptied since. If stage fails, it may return a change,
// whose files are then deleted.
func (s *staged) stageEach(
	ctx context.Context, state *paimon.State, ids []paimon.BucketID,
	stage func(context.Context, *paimon.Bucket) (*change, error),
) error {
	var kept []*change
	isKept := map[paimon.BucketID]bool{}
	for _, c := range s.changes {
		if state.Bucket(c.Base.ID).Same(c.Base) && s.resetsSeen == s.resets {
			kept = append(kept, c)
			isKept[c.Base.ID] = true
		} else {
			s.discard(ctx, c)
		}
	}
	s.changes = kept
	s.resetsSeen = s.resets

	ids = slices.DeleteFunc(slices.Clone(ids), func(id paimon.BucketID) bool { return isKept[id] })
	added := make([]*change, len(ids))
	err := s.resources.Scheduler.ForEach(ctx, len(ids), func(ctx context.Context, i int) error {
		c, err := stage(ctx, state.Bucket(ids[i]))
		if err == nil {
			added[i] = c
		} else if c != nil {
			s.discard(ctx, c)
		}
		return err
	})
	s.changes = append(s.changes, slices.DeleteFunc(added, func(c *change) bool { return c == nil })...)
	return err
}

// addTo adds the staged files to an attempt, ordered by bucket.
func (s *staged) addTo(attempt *checkpoint.Attempt) {
	var changes []*paimon.BucketChange
	for _, c := range s.changes {
		if c.effect != leavesRows && c.effect != indexesPartitions {
			changes = append(changes, &c.BucketChange)
		}
	}
	slices.SortFunc(changes, func(a, b *paimon.BucketChange) int { return a.Base.ID.Compare(b.Base.ID) })
	attempt.Commit.Changes = append(attempt.Commit.Changes, changes...)
}

// Applied brings the local state up to the snapshot that has published the changes.
func (s *staged) Applied(ctx context.Context, snapshot *paimon.Snapshot) error {
	defer s.release()
	// The label goes first, since local rows must never be ahead of it.
	if err := s.label(snapshot); err != nil {
		return err
	}
	horizon := int64(math.MaxInt64)
	for _, c := range s.changes {
		s.tally.Add(c.tally)
		if c.effect == addsRun {
			horizon = min(horizon, c.horizonMillis)
			s.horizonMillis = horizon
		}
	}
	ctx = context.WithoutCancel(ctx)
	return s.resources.Scheduler.ForEach(ctx, len(s.changes), func(ctx context.Context, i int) error {
		switch c := s.changes[i]; c.effect {
		case addsRun, indexesPartitions:
			return c.rows.Apply()
		case mergesRuns:
			return s.applyCompaction(ctx, c.compaction)
		case dropsBucket:
			return s.applyDrop(c.Base)
		default:
			return nil
		}
	})
}

// applyReplacement is Applied for changes with the effect replacesRows. It empties the local state, which is then
// loaded from the table again. The old rows must be gone before the label names the new snapshot.
func (s *staged) applyReplacement() error {
	s.release()
	return s.reset()
}

// Abort implements checkpoint.Participant.
func (s *staged) Abort(ctx context.Context, outcome checkpoint.Outcome) {
	if outcome == checkpoint.Unknown {
		s.release()
		return
	}
	s.discardAll(ctx)
}

// release forgets the changes, and leaves their files in place.
func (s *staged) release() {
	for _, c := range s.changes {
		if c.compaction != nil {
			s.forget(c.compaction)
		}
		if c.rows != nil {
			c.rows.Discard()
		}
	}
	s.changes = nil
}

// discardAll forgets the changes, and deletes their files.
func (s *staged) discardAll(ctx context.Context) {
	for _, c := range s.changes {
		s.discard(ctx, c)
	}
	s.changes = nil
}

// discard deletes the files of a change that is certainly not published.
func (w *Writer) discard(ctx context.Context, c *change) {
	files := c.BucketChange
	if c.compaction != nil {
		files.Added = nil // A compaction's output can be staged again.
	}
	if c.rows != nil {
		c.rows.Discard()
	}
	if err := w.table.Discard(context.WithoutCancel(ctx), &files); err != nil {
		w.log.Warn("left a file that no snapshot uses", zap.Error(err))
	}
}
