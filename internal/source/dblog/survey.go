package dblog

import (
	"cmp"
	"slices"
)

// Preview is a selection of one stream's unread changes, in their order, and the stream's memory before them.
type Preview struct {
	Memory  Memory
	Entries []Entry
}

// Survey looks for failovers in the previews of a topic's streams, before any of their changes gets its position.
//
// A backlog is read in no fixed order. A stream that shows no sign of a failover might therefore be read before the one
// that does, and its changes from the new log would rank below the old log's. Survey takes the changes in the order of
// their times instead, as a job would that had been running all along.
func (t *Topic) Survey(previews []Preview) {
	type step struct {
		follower *Follower
		entry    *Entry
		// millis never falls within a stream, so sorting keeps the stream's order.
		millis int64
	}
	// A scratch topic keeps the previews' latest point from the followers that read on from the memories.
	scratch := NewTopic(t.epochMax)
	scratch.failovers, scratch.latest = t.shared()
	var steps []step
	for _, p := range previews {
		next := step{follower: scratch.Follow(p.Memory)}
		for i := range p.Entries {
			next.entry = &p.Entries[i]
			next.millis = max(next.millis, next.entry.Millis)
			steps = append(steps, next)
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.millis, b.millis) })
	for _, s := range steps {
		s.follower.BeginBatch()
		s.follower.Position(s.entry, 0)
		scratch.reach(s.follower.memory.Furthest, s.follower.order)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failovers = scratch.failovers
}
