// Package heartbeat lets a health check tell a worker that is slow from a worker that hangs.
//
// The worker's context carries a [Monitor]. Code that runs under that context calls [Beat] whenever it makes progress,
// as after each storage request and at intervals in a long loop. The health check reads [Monitor.Silence].
//
// Goroutines may call all functions and methods at the same time.
package heartbeat

import (
	"context"
	"sync/atomic"
	"time"
)

// processStart is the zero point of lastBeat. Durations since processStart use the monotonic clock, and fit in an
// atomic integer.
var processStart = time.Now()

// Monitor tracks the progress of one worker. The zero Monitor is ready to use, and its worker is idle.
type Monitor struct {
	working atomic.Bool
	// lastBeat is the time of the last beat, as the duration since processStart.
	lastBeat atomic.Int64
}

type monitorKey struct{}

// Watch returns a context in which Beat reports to this Monitor.
func (m *Monitor) Watch(ctx context.Context) context.Context {
	return context.WithValue(ctx, monitorKey{}, m)
}

// Beat reports progress to the Monitor of the context. It does nothing if the context has no Monitor.
func Beat(ctx context.Context) {
	if m, watched := ctx.Value(monitorKey{}).(*Monitor); watched {
		m.beat()
	}
}

func (m *Monitor) beat() { m.lastBeat.Store(int64(time.Since(processStart))) }

// Work marks the worker as busy, and counts as a beat.
func (m *Monitor) Work() {
	m.beat()
	m.working.Store(true)
}

// Rest marks the worker as idle. An idle worker is not expected to beat.
func (m *Monitor) Rest() { m.working.Store(false) }

// Silence returns the time since the last beat of a busy worker, or 0 if the worker is idle.
func (m *Monitor) Silence() time.Duration {
	if !m.working.Load() {
		return 0
	}
	return time.Since(processStart) - time.Duration(m.lastBeat.Load())
}
