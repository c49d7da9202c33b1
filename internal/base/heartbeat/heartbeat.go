// Package heartbeat tells long work that advances from work that hangs.
//
// The work's context carries a Monitor. Each storage request that succeeds, and each stretch of a long loop, calls Beat.
package heartbeat

import (
	"context"
	"sync/atomic"
	"time"
)

// origin makes times into integers that follow the monotonic clock.
var origin = time.Now()

// Monitor watches one worker, which is at rest until it calls Work. Goroutines may share it.
type Monitor struct {
	working atomic.Bool
	// lastBeat is the time from origin to the last sign of life.
	lastBeat atomic.Int64
}

type monitorKey struct{}

// Watch returns a context whose beats go to the Monitor.
func (m *Monitor) Watch(ctx context.Context) context.Context {
	return context.WithValue(ctx, monitorKey{}, m)
}

// Beat records that the work under ctx has advanced. It does nothing if no Monitor watches that work.
func Beat(ctx context.Context) {
	if m, watched := ctx.Value(monitorKey{}).(*Monitor); watched {
		m.beat()
	}
}

func (m *Monitor) beat() { m.lastBeat.Store(int64(time.Since(origin))) }

// Work says that beats are due from now on.
func (m *Monitor) Work() {
	m.beat()
	m.working.Store(true)
}

// Rest says that the worker waits for something to do.
func (m *Monitor) Rest() { m.working.Store(false) }

// Silence returns how long the worker has been working without a beat. It is 0 for a worker at rest.
func (m *Monitor) Silence() time.Duration {
	if !m.working.Load() {
		return 0
	}
	return time.Since(origin) - time.Duration(m.lastBeat.Load())
}
