// Package scheduler bounds the commits, compactions and deletes that run at once in a process, over all its tables. A
// delete removes files that a table no longer needs. Each piece of work waits for a slot: one of a limited number of
// permits to run.
//
// Commits go first, because the tables' readers wait for the new rows, and the reading of the sources waits for the
// memory that a commit frees. No delete or compaction starts while a commit waits for a slot, and a running compaction
// pauses while commits keep every core busy.
//
// Three rules prevent deadlock:
//
//   - Work that is nested in a commit or a delete runs in the outer work's slot.
//   - Compactions have slots of their own, and a compaction that a caller waits for starts without a slot.
//   - ForEach always works on the caller's goroutine, and adds more goroutines only if cores are spare.
//
// All methods are safe for concurrent use. Signatures use only standard types, so that a package that may not import
// this one can declare the methods that it needs as an interface.
package scheduler

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"merger/internal/base/heartbeat"
)

// slotsMin is the number of slots on a small machine. A commit to S3 mostly waits for the network, so there are more
// slots than cores.
const slotsMin = 8

// priority orders the kinds of work. The lowest value starts first.
type priority int

const (
	commits priority = iota
	compactions
	deletes
	priorityCount
)

// Scheduler decides when work starts. It keeps no goroutine of its own, and need not be closed.
type Scheduler struct {
	cores int
	// slots bounds the commits and deletes that run at once. Deletes take at most half of the slots.
	slots int
	// inline is set if all work runs without waiting, on the caller's goroutine.
	inline bool
	// spareCores holds one element for each extra goroutine that ForEach has started.
	spareCores chan struct{}
	// busyCores counts the goroutines that compute for a commit.
	busyCores atomic.Int64

	mu sync.Mutex
	// queues holds the waiting tasks of each priority, oldest first.
	queues [priorityCount][]*task
	// running counts the tasks of each priority that hold a slot.
	running [priorityCount]int
}

// task is work that waits for a slot.
type task struct {
	// start is called once the task has its slot. It must not block.
	start func()
}

// New returns a scheduler for the cores that the process may use.
func New() *Scheduler { return newScheduler(runtime.GOMAXPROCS(0)) }

func newScheduler(cores int) *Scheduler {
	return &Scheduler{cores: cores, slots: max(slotsMin, 2*cores), spareCores: make(chan struct{}, cores)}
}

// Inline returns a scheduler that runs all work without waiting, on the caller's goroutine. A simulation that uses it
// can be repeated from its seed.
func Inline() *Scheduler { return &Scheduler{slots: 1, inline: true} }

// Slots returns how many commits may run at once.
func (s *Scheduler) Slots() int { return s.slots }

// Commit waits for a slot, and runs a commit on the caller's goroutine. The work must use the context that it is given.
func (s *Scheduler) Commit(ctx context.Context, work func(context.Context) error) error {
	return s.run(ctx, commits, work)
}

// Delete is like Commit, with the lowest priority. It is for snapshot expiry and orphan removal.
func (s *Scheduler) Delete(ctx context.Context, work func(context.Context) error) error {
	return s.run(ctx, deletes, work)
}

// Compact queues a compaction, which will run on a goroutine of its own. Calling hurry starts the compaction at once if
// it is still queued. Call hurry before waiting for the compaction, even for one whose context has been cancelled.
func (s *Scheduler) Compact(work func()) (hurry func()) {
	if s.inline {
		work()
		return func() {}
	}
	t := &task{start: func() {
		go func() {
			defer s.release(compactions)
			work()
		}()
	}}
	s.enqueue(compactions, t)
	return func() {
		if s.dequeue(compactions, t) {
			go work()
		}
	}
}

// slotKey marks the context of work that holds a slot.
type slotKey struct{}

func (s *Scheduler) run(ctx context.Context, p priority, work func(context.Context) error) error {
	if s.inline || ctx.Value(slotKey{}) == s {
		return work(ctx)
	}
	if err := s.acquire(ctx, p); err != nil {
		return err
	}
	defer s.release(p)
	return work(context.WithValue(ctx, slotKey{}, s))
}

func (s *Scheduler) acquire(ctx context.Context, p priority) error {
	granted := make(chan struct{})
	t := &task{start: func() { close(granted) }}
	s.enqueue(p, t)
	beats := time.NewTicker(time.Second)
	defer beats.Stop()
	for {
		select {
		case <-granted:
			return nil
		case <-beats.C:
			// Waiting for a slot is not hanging. If the holder of a slot hangs, that holder's heartbeat stops, which
			// fails the health check.
			heartbeat.Beat(ctx)
		case <-ctx.Done():
			if s.dequeue(p, t) {
				return ctx.Err()
			}
			return nil // The slot was granted meanwhile.
		}
	}
}

func (s *Scheduler) enqueue(p priority, t *task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[p] = append(s.queues[p], t)
	s.startQueued()
}

// dequeue removes a task from its queue, and reports whether the task was still waiting there.
func (s *Scheduler) dequeue(p priority, t *task) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.queues[p], t)
	if at < 0 {
		return false
	}
	s.queues[p] = slices.Delete(s.queues[p], at, at+1)
	s.startQueued()
	return true
}

func (s *Scheduler) release(p priority) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[p]--
	s.startQueued()
}

// startQueued gives the free slots to waiting tasks, in order of priority.
func (s *Scheduler) startQueued() {
	for p := range priorityCount {
		for len(s.queues[p]) > 0 && s.hasFreeSlot(p) {
			next := s.queues[p][0]
			s.queues[p] = slices.Delete(s.queues[p], 0, 1)
			s.running[p]++
			next.start()
		}
		if len(s.queues[commits]) > 0 {
			return
		}
	}
}

func (s *Scheduler) hasFreeSlot(p priority) bool {
	if p == compactions {
		// Compactions leave half of the cores to commits.
		return s.running[compactions] < max(1, s.cores/2)
	}
	if p == deletes && s.running[deletes] >= s.slots/2 {
		return false
	}
	return s.running[commits]+s.running[deletes] < s.slots
}
