package state

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"merger/internal/base/heartbeat"
	"merger/internal/state/manifest"
)

// A state is a list of sorted runs, newest first. A compaction merges neighbouring runs in the background. It needs no
// snapshot of its own: the next commit that changes a state publishes the compactions that have finished.

// hurryRuns is the number of runs at which a state's newest compaction starts at once, and no longer gives way to
// commits.
const hurryRuns = 16

// Scheduler is the part of runtime/scheduler that compactions use.
type Scheduler interface {
	// Compact queues background work. Calling hurry starts the work at once; do so before waiting for it.
	Compact(work func()) (hurry func())
	// NewPacer returns a function that background work calls often, and that pauses while commits need every core.
	NewPacer() (giveWay func())
}

// Compactor compacts the states of one table. One goroutine drives it, and must call Stop in the end.
type Compactor struct {
	store     *Store
	scheduler Scheduler
	// compactions holds those that are not published yet, oldest first. No two of them have a run in common.
	compactions []*compaction
}

type compaction struct {
	*merge
	stateName string
	cancel    context.CancelFunc
	start     func()
	isHurried atomic.Bool
	// done is closed once the merge has ended, and err is its result.
	done chan struct{}
	err  error
}

func (c *compaction) isDone() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *compaction) hurry() {
	c.isHurried.Store(true)
	c.start()
}

// NewCompactor returns a compactor, which has no goroutine until it starts a compaction.
func (s *Store) NewCompactor(scheduler Scheduler) *Compactor {
	return &Compactor{store: s, scheduler: scheduler}
}

// Start starts the compactions that are due in some states of the current manifest. It returns the errors of the
// compactions that have failed since the last call, and then starts none.
func (c *Compactor) Start(ctx context.Context, current manifest.Manifest, names []string) error {
	c.Settle(ctx, current)
	if err := c.takeErrors(); err != nil {
		return err
	}
	for _, name := range names {
		c.startIfDue(name, current[name].Runs)
	}
	return nil
}

// startIfDue looks for a compaction among the runs that are newer than those of all of the state's compactions. So
// small compactions go on during a large one.
func (c *Compactor) startIfDue(name string, runs []manifest.Run) {
	var newest *compaction
	free := len(runs)
	for _, other := range c.compactions {
		if other.stateName == name {
			newest = other
			free = other.placeIn(runs)
		}
	}
	if first, end := pickRuns(runs[:free], newest == nil); first < end {
		newest = c.start(name, newMerge(runs, first, end))
	}
	if newest != nil && len(runs) >= hurryRuns {
		newest.hurry()
	}
}

// StartFull stops all compactions, and starts merging each state of the current manifest into one run.
func (c *Compactor) StartFull(ctx context.Context, current manifest.Manifest) {
	c.Stop(ctx)
	for _, name := range slices.Sorted(maps.Keys(current)) {
		if runs := current[name].Runs; len(runs) > 1 {
			c.start(name, newMerge(runs, 0, len(runs)))
		}
	}
}

func (c *Compactor) start(name string, m *merge) *compaction {
	// The caller's context is not inherited. It carries the commits' heartbeat, which a compaction must not renew.
	ctx, cancel := context.WithCancel(context.Background())
	started := &compaction{merge: m, stateName: name, cancel: cancel, done: make(chan struct{})}
	c.compactions = append(c.compactions, started)
	started.start = c.scheduler.Compact(func() {
		defer close(started.done)
		defer cancel()
		giveWay := c.scheduler.NewPacer()
		started.err = m.run(ctx, c.store, func() {
			if !started.isHurried.Load() {
				giveWay()
			}
		})
	})
	return started
}

// Wait waits for all compactions, and reports whether any has a result to publish.
func (c *Compactor) Wait(ctx context.Context) (hasResults bool, err error) {
	if len(c.compactions) == 0 {
		return false, nil
	}
	beats := time.NewTicker(time.Second)
	defer beats.Stop()
	for _, running := range c.compactions {
		running.hurry()
		for !running.isDone() {
			select {
			case <-running.done:
			case <-beats.C:
				heartbeat.Beat(ctx)
			case <-ctx.Done():
				return false, ctx.Err()
			}
		}
	}
	err = c.takeErrors()
	return len(c.compactions) > 0, err
}

// takeErrors forgets the compactions that have failed, and returns their errors.
func (c *Compactor) takeErrors() (err error) {
	c.compactions = slices.DeleteFunc(c.compactions, func(ended *compaction) bool {
		hasFailed := ended.isDone() && ended.err != nil
		if hasFailed {
			err = errors.Join(err, ended.err)
		}
		return hasFailed
	})
	return err
}

// AppliedTo returns a copy of a manifest with the results of the compactions that have finished, and reports whether
// there are any. The caller must then call Settle if it publishes that manifest, or Abandon if it cannot tell.
func (c *Compactor) AppliedTo(base manifest.Manifest) (next manifest.Manifest, hasChanged bool) {
	next = maps.Clone(base)
	for _, ended := range c.compactions {
		if !ended.isDone() || ended.err != nil {
			continue
		}
		state := next[ended.stateName]
		if runs, applies := ended.appliedTo(state.Runs); applies {
			state.Runs = runs
			next[ended.stateName] = state
			hasChanged = true
		}
	}
	return next, hasChanged
}

// Settle ends the compactions whose runs the current manifest no longer has. Either that manifest has published their
// results, or another change has made them useless, and their files are then deleted.
func (c *Compactor) Settle(ctx context.Context, current manifest.Manifest) {
	c.compactions = slices.DeleteFunc(c.compactions, func(pending *compaction) bool {
		if pending.placeIn(current[pending.stateName].Runs) >= 0 {
			return false
		}
		pending.stop()
		c.store.DeleteUnnamed(ctx, current, pending.written...)
		return true
	})
}

// Stop ends all compactions, and deletes their files.
func (c *Compactor) Stop(ctx context.Context) { c.Settle(ctx, nil) }

// Abandon ends all compactions, and keeps their files, which a snapshot may name.
func (c *Compactor) Abandon() {
	for _, pending := range c.compactions {
		pending.stop()
	}
	c.compactions = nil
}

func (c *compaction) stop() {
	c.cancel()
	c.hurry()
	<-c.done
}
