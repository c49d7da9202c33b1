package faults

import (
	"math"
	"testing"

	"merger/integration/internal/faulty"
	"merger/integration/internal/scratch"
)

// A replay begins while all buckets have read equally far. One bucket then reads ahead, and adds dead letters. The
// replay must leave those alone, since the other buckets have yet to read their records. TestFaults needs hundreds of
// seeds to produce this order of events.
func TestReplayOvertakenByAnInstance(t *testing.T) {
	for seed := range uint64(12) {
		w := newWorld(seed, new(faulty.Counts), new(int))
		r := &run{world: w, folder: scratch.Folder(t), busy: map[int]bool{}, quiet: true}
		if err := r.create(); err != nil {
			t.Fatal(err)
		}
		r.act("all", follow("b", 2, nil))
		r.drain()

		r.act("replay", replay)
		stalled := w.processes[0]
		w.step()
		stalled.thaws = math.MaxInt
		r.act("instance", follow("b", 8, []int32{0}))
		for instance := w.processes[len(w.processes)-1]; !instance.ended; {
			w.step()
		}
		// If the replay has stalled within a commit, its snapshots may have expired, and it ends with an error.
		r.quiet = false
		stalled.thaws = 0
		r.drain()
		r.quiet = true

		r.recover()
		if w.failure != nil {
			t.Errorf("seed %d: %v", seed, w.failure)
		}
	}
}
