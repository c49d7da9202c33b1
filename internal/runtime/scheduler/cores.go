package scheduler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Commits and compactions compete for the cores. A compaction gives way by pausing, but only for as long as it has
// earned by working.

const (
	// pausePerWork is how much pause a compaction earns for each unit of time that it works.
	pausePerWork = 2
	// pauseMax bounds the pause that a compaction can save up.
	pauseMax = time.Second
	// pauseStep is how often a paused compaction looks whether a core has become free.
	pauseStep = 5 * time.Millisecond
	// pauseAdvance is the pause that a new compaction starts with. It lets the compaction give way to a commit that
	// begins before the compaction has earned any pause.
	pauseAdvance = pauseMax / 2
)

// Workers returns the most goroutines that one call of ForEach uses. That is one more than there are cores, since each
// goroutine waits for the disk at times.
func (s *Scheduler) Workers() int { return s.cores + 1 }

// ForEach calls work for each index below count, in parallel as far as cores are spare, and waits for all calls. The
// first error cancels the context of the running calls, prevents further calls, and is returned.
func (s *Scheduler) ForEach(ctx context.Context, count int, work func(ctx context.Context, index int) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		next       atomic.Int64
		helpers    sync.WaitGroup
		failOnce   sync.Once
		firstError error
	)
	// step makes the next call, and reports whether to go on.
	step := func() bool {
		index := int(next.Add(1)) - 1
		if index >= count {
			return false
		}
		err := ctx.Err()
		if err == nil {
			err = work(ctx, index)
		}
		if err != nil {
			failOnce.Do(func() { firstError = err })
			cancel()
		}
		return err == nil
	}
	help := func() {
		for step() {
		}
		<-s.spareCores
	}
	for more := true; more; more = step() {
		// The caller makes the next call itself. Each call after that one can use a helper.
		for range count - int(next.Load()) - 1 {
			if !s.takeSpareCore() {
				break
			}
			helpers.Go(help)
		}
	}
	helpers.Wait()
	return firstError
}

func (s *Scheduler) takeSpareCore() bool {
	select {
	case s.spareCores <- struct{}{}:
		return true
	default:
		return false
	}
}

// Busy counts the calling goroutine as one that computes for a commit, until it calls done.
func (s *Scheduler) Busy() (done func()) {
	s.busyCores.Add(1)
	return func() { s.busyCores.Add(-1) }
}

// NewPacer returns a function that one compaction calls about once a millisecond. The function pauses while commits
// keep every core busy, since goroutines have no priorities. A compaction earns its pauses by working, so it keeps a
// third of its speed even if the commits never end.
func (s *Scheduler) NewPacer() (giveWay func()) {
	if s.inline {
		return func() {}
	}
	workingSince := time.Now()
	earned := pauseAdvance
	return func() {
		earned = min(pauseMax, earned+pausePerWork*time.Since(workingSince))
		for earned > 0 && s.busyCores.Load() >= int64(s.cores) {
			pausedAt := time.Now()
			time.Sleep(pauseStep)
			earned -= time.Since(pausedAt)
		}
		workingSince = time.Now()
	}
}
