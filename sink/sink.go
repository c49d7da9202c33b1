// Package sink turns buffered events into a change set for a table: a sorted run per bucket, the deletion vectors that
// mask what it replaces, and the changelog. It also compacts, in the background.
//
// The sink publishes nothing. Its caller stages a change set, publishes it, and then applies it; only Apply changes
// local state, so Pebble never runs ahead of the table. One goroutine drives a Sink.
package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/paimon"
)

// Options say where a Sink works and with how much.
type Options struct {
	StateFolder string
	// StateBytes is for Pebble's cache and memtables, and WriterBytes for all open Parquet files together.
	StateBytes, WriterBytes int64
	Log                     *zap.Logger
	// Serial does one thing at a time, and compacts on the caller's goroutine, so that a simulation can be repeated.
	Serial bool
	// Buckets, unless it is nil, lists the numbers of the only ones whose local state is kept.
	Buckets []int32
}

// Sink writes one table.
type Sink struct {
	table *paimon.Table
	rules *partialupdate.Rules
	store *lsm.Store
	log   *zap.Logger
	// workers is how many buckets are written at once, each with a buffer of rowGroupBytes.
	workers       int
	rowGroupBytes int64
	background    func(func())
	// A rescale sorts in this folder, with so much memory.
	folder      string
	sorterBytes int64
	// horizonMillis is the oldest record timestamp of the last checkpoint. Tombstones expire against it.
	horizonMillis int64
	// resets counts how often the local state was emptied. What was staged before that no longer fits it.
	resets int
	// upgrades holds, by schema id, what brings older rows up to date.
	upgrades sync.Map

	// buckets is that of the Options, and followed the last state that the sink has not published itself.
	buckets  []int32
	followed *paimon.State
	// unshared marks the versions of the definition whose files must be rewritten for Iceberg.
	unshared map[int64]bool
	// compactions come oldest first. Those of one bucket have no run in common.
	compactions []*compaction
	finished    chan struct{}
}

// Open opens the local state. Call Follow before anything else.
func Open(table *paimon.Table, rules *partialupdate.Rules, o Options) (*Sink, error) {
	store, err := lsm.Open(o.StateFolder, o.StateBytes, o.Log)
	if err != nil {
		return nil, err
	}
	// One more than the cores, since each waits for the disk at times.
	workers, background := runtime.GOMAXPROCS(0)+1, func(work func()) { go work() }
	if o.Serial {
		workers, background = 1, func(work func()) { work() }
	}
	return &Sink{
		table: table, rules: rules, store: store, log: o.Log, workers: workers, background: background,
		rowGroupBytes: min(max(o.WriterBytes/int64(workers+1), 1<<20), 64<<20), horizonMillis: math.MinInt64,
		finished: make(chan struct{}, 1), folder: o.StateFolder, sorterBytes: 2 * o.WriterBytes, unshared: map[int64]bool{}, buckets: o.Buckets,
	}, nil
}

// Close stops compactions and releases the local state.
func (s *Sink) Close() error {
	s.StopCompactions()
	return s.store.Close()
}

// Follow takes on a state that this sink did not publish. Local rows are kept if they come from its history.
func (s *Sink) Follow(ctx context.Context, state *paimon.State) error {
	if fits, err := s.store.Precedes(ctx, s.table, state.Snapshot); err != nil {
		return err
	} else if !fits {
		if err := s.reset(); err != nil {
			return err
		}
	}
	if state.Snapshot == nil {
		return nil
	}
	if err := s.store.SetSnapshot(state.Snapshot); err != nil {
		return err
	}
	return errors.Join(s.findUnshared(ctx, state), s.dropUnusedIndexes(state), s.dropUnusedRows(state))
}

func (s *Sink) keeps(id paimon.BucketID) bool {
	return s.buckets == nil || slices.Contains(s.buckets, id.Bucket)
}

// dropUnusedRows forgets the buckets that have gone to another instance, or that another writer has dropped.
func (s *Sink) dropUnusedRows(state *paimon.State) error {
	known, first := cmp.Or(s.followed, state), s.followed == nil
	s.followed = state
	for _, b := range known.Buckets() {
		if len(state.Bucket(b.ID).Files) > 0 && (!first || s.keeps(b.ID)) {
			continue
		}
		mark, err := s.store.Mark(b.ID)
		if err == nil && mark >= 0 {
			err = s.store.Drop(b.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sink) reset() error {
	s.StopCompactions()
	s.resets++
	return s.store.Reset()
}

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
		if staged[bucket.ID] = bucket.Same(c.Base) && set.resets == s.resets; !staged[bucket.ID] {
			s.discard(ctx, c)
		}
		return !staged[bucket.ID]
	})
	set.resets, ids = s.resets, slices.DeleteFunc(ids, func(id paimon.BucketID) bool { return staged[id] })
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

// disagree reports that local state contradicts the table, and makes the next start rebuild it.
func (s *Sink) disagree(format string, args ...any) error {
	return errors.Join(fmt.Errorf("the local state of %s disagrees with the table (%s); nothing was written; "+
		"start again, and it is rebuilt", s.table.Location(), fmt.Sprintf(format, args...)), s.store.SetLabel(""))
}
