package keyless

import "sync/atomic"

// Meter tells how far a long statement has come. Any goroutine may read it at any time. A nil Meter records nothing.
type Meter struct {
	phase atomic.Pointer[string]
	done  atomic.Int64
	total atomic.Int64
}

// Read returns the statement's current phase, how many rows that phase has processed, and how many it has in all. The
// phase is "" before the first phase has started. The total is 0 if it is not known.
func (m *Meter) Read() (phase string, done, total int64) {
	if text := m.phase.Load(); text != nil {
		phase = *text
	}
	return phase, m.done.Load(), m.total.Load()
}

func (m *Meter) start(phase string, total int64) {
	if m != nil {
		m.phase.Store(&phase)
		m.done.Store(0)
		m.total.Store(total)
	}
}

func (m *Meter) add(rows int64) {
	if m != nil {
		m.done.Add(rows)
	}
}
