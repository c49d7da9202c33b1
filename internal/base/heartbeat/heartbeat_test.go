package heartbeat_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"merger/internal/base/heartbeat"
)

// The test runs on synctest's fake clock, so a sleep takes no real time and the durations are exact.
func TestSilenceIsTheTimeSinceABusyWorkersLastBeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var monitor heartbeat.Monitor
		watched, cancel := context.WithCancel(monitor.Watch(t.Context()))
		defer cancel()
		// Each step is followed by one second in which nothing happens.
		for _, step := range []struct {
			name string
			do   func()
			want time.Duration
		}{
			{"a new worker is idle", func() {}, 0},
			{"starting work counts as a beat", monitor.Work, time.Second},
			{"without a beat the silence grows", func() {}, 2 * time.Second},
			{"a beat of unwatched work does not count", func() { heartbeat.Beat(t.Context()) }, 3 * time.Second},
			{"a beat under a derived context ends the silence", func() { heartbeat.Beat(watched) }, time.Second},
			{"an idle worker is never silent", monitor.Rest, 0},
			{"idle time is not added to later work", monitor.Work, time.Second},
		} {
			step.do()
			time.Sleep(time.Second)
			if got := monitor.Silence(); got != step.want {
				t.Errorf("%s: got %v, want %v", step.name, got, step.want)
			}
		}
	})
}
