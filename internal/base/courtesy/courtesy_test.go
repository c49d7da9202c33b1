package courtesy

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkPausesOnlyForWhatItHasEarned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPacer()
		pauseAfter := func(work time.Duration) time.Duration {
			time.Sleep(work)
			started := time.Now()
			p.GiveWay()
			return time.Since(started)
		}
		for range runtime.GOMAXPROCS(0) - 1 {
			defer Urgently()()
		}
		if got := pauseAfter(time.Hour); got != 0 {
			t.Errorf("it pauses for %s although a core is free", got)
		}
		defer Urgently()()
		if first, second := pauseAfter(0), pauseAfter(10*time.Millisecond); first != pauseMax || second != 20*time.Millisecond {
			t.Errorf("it pauses for %s, and then for %s", first, second)
		}
	})
}
