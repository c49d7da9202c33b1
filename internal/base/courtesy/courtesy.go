// Package courtesy lets checkpoints go first, since Go has no priorities.
//
// Readers wait for a checkpoint, and nobody for a compaction. So a compaction pauses while checkpoints have work for every
// core. It earns its pauses by working, and so keeps going under checkpoints that never end.
package courtesy

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	pausePerWork = 2
	pauseMax     = time.Second
	pauseStep    = 5 * time.Millisecond
	// advance covers a checkpoint that begins just after the work has.
	advance = pauseMax / 2
)

// urgent counts the goroutines that write a checkpoint. Like the cores, it is the whole process's.
var urgent atomic.Int64

// Urgently counts the caller as busy with a checkpoint, until it calls the result.
func Urgently() (done func()) {
	urgent.Add(1)
	return func() { urgent.Add(-1) }
}

// Pacer paces one piece of work in the background.
type Pacer struct {
	since  time.Time
	earned time.Duration
}

// NewPacer returns the Pacer of work that begins now.
func NewPacer() *Pacer { return &Pacer{time.Now(), advance} }

// GiveWay may pause. Call it about once a millisecond.
func (p *Pacer) GiveWay() {
	p.earned = min(pauseMax, p.earned+pausePerWork*time.Since(p.since))
	for p.earned > 0 && urgent.Load() >= int64(runtime.GOMAXPROCS(0)) {
		paused := time.Now()
		time.Sleep(pauseStep)
		p.earned -= time.Since(paused)
	}
	p.since = time.Now()
}
