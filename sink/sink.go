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

	"go.uber.org/zap"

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
	resets   int
	upgrades partialupdate.Upgrades

	// buckets is that of the Options, and followed the last state that the sink has not published itself.
	buckets  []int32
	followed *paimon.State
	// unshared marks the versions of the definition whose files must be rewritten for Iceberg.
	unshared map[int64]bool
	// compactions come oldest first. Those of one bucket have no run in common.
	compactions []*compaction
	finished    chan struct{}
	tally       partialupdate.Tally
}

// Open opens the local state. Call Follow before anything else.
func Open(table *paimon.Table, rules *partialupdate.Rules, o Options) (*Sink, error) {
	store, err := lsm.Open(o.StateFolder, o.StateBytes, o.Log)
	if err != nil {
		return nil, err
	}
	// One more than the cores, since each waits for the disk at times.
	workers := runtime.GOMAXPROCS(0) + 1
	background := func(work func()) { go work() }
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
	known := cmp.Or(s.followed, state)
	first := s.followed == nil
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

// disagree reports that local state contradicts the table, and makes the next start rebuild it.
func (s *Sink) disagree(format string, args ...any) error {
	return errors.Join(fmt.Errorf("the local state of %s disagrees with the table (%s); nothing was written; "+
		"start again, and it is rebuilt", s.table.Location(), fmt.Sprintf(format, args...)), s.store.SetLabel(""))
}
