// Package sink turns buffered events into a change set for a table: a sorted run per bucket, the deletion vectors that
// mask what it replaces, and the changelog. It also compacts, in the background.
//
// The sink publishes nothing. Its caller stages a change set, publishes it, and then applies it; only Apply changes
// local state, so Pebble never runs ahead of the table. One goroutine drives a Sink.
package sink

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Options say where a Sink works and with how much.
type Options struct {
	StateFolder string
	// StateBytes is for Pebble's cache and memtables, and WriterBytes for all open Parquet files together.
	StateBytes, WriterBytes int64
	Log                     *zap.Logger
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
	// horizonMillis is the oldest record timestamp of the last checkpoint. Tombstones expire against it.
	horizonMillis int64

	compactions map[paimon.BucketID]*compaction
	finished    chan struct{}
}

// Open opens the local state. Call Follow before anything else.
func Open(table *paimon.Table, rules *partialupdate.Rules, o Options) (*Sink, error) {
	store, err := lsm.Open(o.StateFolder, o.StateBytes, o.Log)
	if err != nil {
		return nil, err
	}
	// One more than the cores, since each waits for the disk at times.
	workers := runtime.GOMAXPROCS(0) + 1
	return &Sink{
		table: table, rules: rules, store: store, log: o.Log, workers: workers,
		rowGroupBytes: min(max(o.WriterBytes/int64(workers+1), 1<<20), 64<<20), horizonMillis: math.MinInt64,
		compactions: map[paimon.BucketID]*compaction{}, finished: make(chan struct{}, 1),
	}, nil
}

// Close stops compactions and releases the local state.
func (s *Sink) Close() error {
	s.stopCompactions()
	return s.store.Close()
}

// Follow takes on a state that this sink did not publish. Local rows are kept if they come from its history.
func (s *Sink) Follow(ctx context.Context, state *paimon.State) error {
	var id int64
	label := s.store.Label()
	_, _ = fmt.Sscan(label, &id) // No snapshot has the id 0.
	labelled, err := s.table.Snapshot(ctx, id)
	if err != nil {
		return err
	}
	// A rollback reuses ids, so the uuid decides.
	if label != "" && (labelled == nil || s.label(labelled) != label) {
		s.stopCompactions()
		if err := s.store.Reset(); err != nil {
			return err
		}
	}
	if state.Snapshot == nil {
		return nil
	}
	if err := s.store.SetLabel(s.label(state.Snapshot)); err != nil {
		return err
	}
	return s.dropUnusedIndexes(state)
}

func (s *Sink) label(snapshot *paimon.Snapshot) string {
	layout := xxhash.New()
	for _, f := range s.table.Schema.Fields {
		_, _ = fmt.Fprint(layout, f.ID, f.Type.String())
	}
	return fmt.Sprintf("%d %s %x", snapshot.ID, snapshot.UUID, layout.Sum64())
}

// EventError is a failure to merge an event. Nothing of its checkpoint is stored.
type EventError struct {
	Origin value.Origin
	Err    error
}

func (e *EventError) Error() string { return e.Err.Error() }

func (e *EventError) Unwrap() error { return e.Err }

// ChangeSet is files that have been written for a snapshot. It must end in Apply, Discard or Abandon.
type ChangeSet struct {
	changes []*change
}

type change struct {
	paimon.BucketChange
	// rows is what the change does to local state, if it comes from events.
	rows          *lsm.Rows
	horizonMillis int64
	// compaction is the source of any other change.
	compaction *compaction
}

// Buckets returns the changes, in a fixed order.
func (c *ChangeSet) Buckets() []*paimon.BucketChange {
	changes := make([]*paimon.BucketChange, len(c.changes))
	for i := range c.changes {
		changes[i] = &c.changes[i].BucketChange
	}
	slices.SortFunc(changes, func(a, b *paimon.BucketChange) int { return a.Base.ID.Compare(b.Base.ID) })
	return changes
}

// Stage folds the buffer's events into the rows of state, and adds the files to set. It may be called again for a later
// state: only the buckets that differ there are folded again.
func (s *Sink) Stage(ctx context.Context, state *paimon.State, buffer *lsm.Buffer, set *ChangeSet) error {
	staged := map[paimon.BucketID]bool{}
	set.changes = slices.DeleteFunc(set.changes, func(c *change) bool {
		bucket := state.Bucket(c.Base.ID)
		if staged[bucket.ID] = bucket.Same(c.Base); !staged[bucket.ID] {
			s.discard(ctx, c)
		}
		return !staged[bucket.ID]
	})
	ids := slices.DeleteFunc(buffer.Buckets(), func(id paimon.BucketID) bool { return staged[id] })
	changes := make([]*change, len(ids))
	err := s.inParallel(ctx, len(ids), func(ctx context.Context, i int) (err error) {
		changes[i], err = s.fold(ctx, state.Bucket(ids[i]), buffer)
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
	// The label goes first: rows may lag behind it, but never lead it.
	if err := s.store.SetLabel(s.label(snapshot)); err != nil {
		return err
	}
	horizon := int64(math.MaxInt64)
	for _, c := range set.changes {
		if c.compaction == nil {
			horizon = min(horizon, c.horizonMillis)
			s.horizonMillis = horizon
		}
	}
	return s.inParallel(context.WithoutCancel(ctx), len(set.changes), func(_ context.Context, i int) error {
		if c := set.changes[i]; c.compaction != nil {
			return s.applyCompaction(c.compaction)
		}
		return set.changes[i].rows.Apply()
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
	} else {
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
			delete(s.compactions, c.Base.ID)
		} else {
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
