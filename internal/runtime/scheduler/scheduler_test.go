package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// blockedWork is work that notes when it starts, and then waits until the test lets it end.
type blockedWork struct {
	end chan struct{}

	mu      sync.Mutex
	started []string
}

func newBlockedWork(t *testing.T) *blockedWork {
	b := &blockedWork{end: make(chan struct{})}
	t.Cleanup(func() { close(b.end) })
	return b
}

func (b *blockedWork) run(name string) {
	b.mu.Lock()
	b.started = append(b.started, name)
	b.mu.Unlock()
	<-b.end
}

// submit hands count pieces of work to Commit or Delete.
func (b *blockedWork) submit(to func(context.Context, func(context.Context) error) error, name string, count int) {
	for range count {
		go func() {
			_ = to(context.Background(), func(context.Context) error {
				b.run(name)
				return nil
			})
		}()
	}
	synctest.Wait()
}

// expectStarted checks which work has started since the last check.
func (b *blockedWork) expectStarted(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	slices.Sort(b.started)
	if !slices.Equal(b.started, want) {
		t.Errorf("started %v, want %v", b.started, want)
	}
	b.started = nil
}

func times(count int, name string) []string { return slices.Repeat([]string{name}, count) }

func TestNothingElseStartsWhileACommitWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduler(2)
		b := newBlockedWork(t)
		b.submit(s.Commit, "commit", s.Slots())
		b.expectStarted(t, times(s.Slots(), "commit")...)

		b.submit(s.Delete, "delete", 1)
		b.submit(s.Commit, "late commit", 1)
		s.Compact(func() { b.run("compaction") })
		b.expectStarted(t)

		b.end <- struct{}{}
		b.expectStarted(t, "compaction", "late commit")
		b.end <- struct{}{}
		b.expectStarted(t, "delete")
	})
}

func TestDeletesLeaveHalfOfTheSlotsToCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduler(2)
		b := newBlockedWork(t)
		b.submit(s.Delete, "delete", 100)
		b.expectStarted(t, times(s.Slots()/2, "delete")...)
		b.submit(s.Commit, "commit", 100)
		b.expectStarted(t, times(s.Slots()/2, "commit")...)
	})
}

func TestAHurriedCompactionStartsAtOnceAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduler(2)
		b := newBlockedWork(t)
		s.Compact(func() { b.run("first") })
		s.Compact(func() { b.run("second") })
		hurry := s.Compact(func() { b.run("third") })
		b.expectStarted(t, "first")
		hurry()
		hurry()
		b.expectStarted(t, "third")
		b.end <- struct{}{}
		b.end <- struct{}{}
		b.expectStarted(t, "second")
	})
}

// Each commit delivers dead letters in a nested commit, expires snapshots, and waits for a compaction.
func TestNestedWorkDoesNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduler(2)
		var steps atomic.Int64
		step := func(context.Context) error {
			time.Sleep(time.Millisecond)
			steps.Add(1)
			return nil
		}
		commit := func(ctx context.Context) error {
			compacted := make(chan error)
			hurry := s.Compact(func() { compacted <- step(ctx) })
			hurry()
			return errors.Join(<-compacted, s.Commit(ctx, step), s.Delete(ctx, step))
		}
		var tables sync.WaitGroup
		for range 200 {
			tables.Go(func() {
				if err := s.Commit(t.Context(), commit); err != nil {
					t.Error(err)
				}
			})
		}
		tables.Wait()
		if steps.Load() != 600 {
			t.Errorf("%d steps ran, want 600", steps.Load())
		}
	})
}

func TestACancelledCommitLeavesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduler(2)
		b := newBlockedWork(t)
		b.submit(s.Commit, "commit", s.Slots())
		b.expectStarted(t, times(s.Slots(), "commit")...)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := s.Commit(ctx, func(context.Context) error { return nil })
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		s.Compact(func() { b.run("compaction") })
		b.expectStarted(t, "compaction")
	})
}

func TestCallsOfForEachShareTheSpareCores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduler(2)
		b := newBlockedWork(t)
		forEach := func(name string) {
			_ = s.ForEach(context.Background(), 10, func(context.Context, int) error {
				b.run(name)
				return nil
			})
		}
		go forEach("first")
		b.expectStarted(t, times(s.Workers(), "first")...)
		go forEach("second")
		b.expectStarted(t, "second")
	})
}

func TestForEachVisitsEachIndexOnce(t *testing.T) {
	visits := make([]int, 1000)
	err := newScheduler(4).ForEach(t.Context(), len(visits), func(_ context.Context, index int) error {
		visits[index]++
		return nil
	})
	if err != nil || slices.Min(visits) != 1 || slices.Max(visits) != 1 {
		t.Errorf("%v, visits %v", err, visits)
	}
}

func TestInlineWorkRunsInOrderAndStopsAtAnError(t *testing.T) {
	s := Inline()
	var order []int
	s.Compact(func() { order = append(order, -1) })
	failure := errors.New("disk full")
	err := s.ForEach(t.Context(), 10, func(_ context.Context, index int) error {
		order = append(order, index)
		if index == 2 {
			return failure
		}
		return nil
	})
	if !errors.Is(err, failure) || !slices.Equal(order, []int{-1, 0, 1, 2}) {
		t.Errorf("%v, order %v", err, order)
	}
}

func TestACompactionPausesOnlyForWhatItHasEarned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduler(2)
		giveWay := s.NewPacer()
		pauseAfter := func(work time.Duration) time.Duration {
			time.Sleep(work)
			started := time.Now()
			giveWay()
			return time.Since(started)
		}
		defer s.Busy()()
		if got := pauseAfter(time.Hour); got != 0 {
			t.Errorf("it pauses for %s although a core is free", got)
		}
		defer s.Busy()()
		if got := pauseAfter(0); got != pauseMax {
			t.Errorf("after an hour of work it pauses for %s", got)
		}
		if got := pauseAfter(10 * time.Millisecond); got != 20*time.Millisecond {
			t.Errorf("after 10ms of work it pauses for %s", got)
		}
	})
}
