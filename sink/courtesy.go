package sink

import (
	"runtime"
	"sync/atomic"
	"time"
)

// Readers wait for a checkpoint, and nobody for a compaction. So a compaction pauses while a checkpoint has work for every
// core. It earns its pauses by working, and so keeps its pace under checkpoints that never end.
const (
	pausePerWork = 2
	pauseMax     = time.Second
	pauseStep    = 5 * time.Millisecond
	rowsPerLook  = 1024
)

// courtesy paces one compaction.
type courtesy struct {
	folding *atomic.Int64
	rows    int
	since   time.Time
	earned  time.Duration
}

// giveWay is called for each row.
func (c *courtesy) giveWay() {
	if c.rows++; c.rows%rowsPerLook != 0 {
		return
	}
	c.earned = min(pauseMax, c.earned+pausePerWork*time.Since(c.since))
	for c.earned > 0 && c.folding.Load() >= int64(runtime.GOMAXPROCS(0)) {
		paused := time.Now()
		time.Sleep(pauseStep)
		c.earned -= time.Since(paused)
	}
	c.since = time.Now()
}
