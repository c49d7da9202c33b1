package runtime

import (
	"slices"

	"go.uber.org/zap"
)

// A table source is a Paimon table that the job reads, and a step is the records of one of its snapshots. A checkpoint
// is the events (rows bound for a table) and positions that one commit publishes. It ends between two steps, so that
// the table never shows half of a source's snapshot. A run that stops within a step commits nothing more.
//
// The exception is a step that fits neither in memory nor in the spills on the local disk. It is committed in parts.

// isWithinStep reports whether the checkpoint would end within a step.
func (p *pendingCheckpoint) isWithinStep() bool {
	for _, position := range p.positions {
		if position.Table.IsWithinStep() {
			return true
		}
	}
	return false
}

// holdsBack reports whether a stream must wait for the next checkpoint. If it could begin another step, then two busy
// table sources might never be between steps at the same time.
func (p *pendingCheckpoint) holdsBack(key streamKey) bool {
	return p.isDue && key.IsTable() && !p.positions[key].Table.IsWithinStep()
}

// awaitsEndOfStep reports whether the pending checkpoint must not be taken yet. The channel b.full then receives once
// it may be. Otherwise the checkpoint takes no more events, and the caller must take it.
func (b *buffer) awaitsEndOfStep() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.pending
	switch {
	case !p.isWithinStep():
	case !p.isFull:
		p.isDue = true
		return true
	case !p.isEmpty():
		b.log.Warn("committing a part of a source table's snapshot, since the whole does not fit; "+
			"raise --memory, or free space in --state-dir", zap.Int64("spilled_bytes", p.spilledBytes))
	}
	p.isFull = true
	return false
}

// input returns the input through which a source feeds the table.
func (w *writer) input(sourceName string) *input {
	return w.inputs[slices.IndexFunc(w.inputs, func(in *input) bool { return in.plan.Name == sourceName })]
}
