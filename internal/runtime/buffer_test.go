package runtime

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"

	"merger/engine/lsm"
	"merger/internal/runtime/memory"
	"merger/internal/source"
	"merger/internal/value"
)

func deliveryOf(text string) *delivery {
	d := &delivery{events: &lsm.Batch{}}
	event := &value.Event{Values: []value.Value{value.Text(text)}, Given: []int32{0}}
	d.events.Add(value.BucketID{}, []byte("key"), event)
	return d
}

// pointAt returns the point after the first records of a partition.
func pointAt(offset int64) readPoint {
	return readPoint{position: source.Position{Stream: source.Stream{Topic: "orders"}, Offset: offset}, records: offset}
}

var ordersKey = streamKey{"events", source.Stream{Topic: "orders"}}

// Each batch is as large as a buffer may be, and so is spilled if that is possible.
func TestABufferEndsACheckpointAtItsBounds(t *testing.T) {
	const batchBytes = 1 << 20
	const nearlyFull = checkpointBytes - batchBytes*5/2
	d := deliveryOf(strings.Repeat("x", batchBytes))
	cases := []struct {
		name      string
		freeBytes int64
		// otherFiles is the number of spills that other tables have.
		otherFiles int64
		// These are what the checkpoint counts as spilled before the first batch.
		earlierSpills, earlierBytes int64
		// missing is appended to the spill folder.
		missing string
		// batches is the number of batches that fill the checkpoint.
		batches int64
	}{
		{name: "the most spills", freeBytes: 1 << 40, earlierSpills: spillsMax - 2, batches: 3},
		{name: "the most bytes", freeBytes: 1 << 40, earlierSpills: spillsMin, earlierBytes: nearlyFull, batches: 3},
		{name: "large spills", freeBytes: 1 << 40, earlierSpills: spillsMin - 3, earlierBytes: 1 << 33, batches: 4},
		{name: "the most open files", freeBytes: 1 << 40, otherFiles: spillFilesMax - 2, batches: 3},
		{name: "a small disk", freeBytes: diskDivisor * batchBytes * 7 / 2, batches: 4},
		{name: "a full disk", batches: 1},
		{name: "a failed spill", freeBytes: 1 << 40, missing: "/missing", batches: 1},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			pool := memory.NewPool(3 * batchBytes)
			spills := newSpillArea(t.TempDir() + c.missing)
			spills.freeBytes = func() int64 { return c.freeBytes }
			spills.files.Store(c.otherFiles + c.earlierSpills)
			b := newBuffer(pool, spills, zap.NewNop())
			b.pending.spillCount = c.earlierSpills
			b.pending.spilledBytes = c.earlierBytes
			for i := range c.batches {
				if len(b.full) > 0 {
					t.Fatalf("it is full after %d batches", i)
				}
				err := errors.Join(b.add(t.Context(), "events", d, pointAt(i+1)), pool.MakeRoom(t.Context()))
				if err != nil {
					t.Fatal(err)
				}
			}
			<-b.full
			stopped, stop := context.WithCancel(t.Context())
			stop()
			if err := b.add(stopped, "events", d, pointAt(c.batches+1)); !errors.Is(err, context.Canceled) {
				t.Error("a full checkpoint has taken another batch")
			}

			p, err := b.take()
			hasFailed := strings.Contains(fmt.Sprint(err), "/missing")
			isWhole := p.events.Len() == c.batches && p.positions[ordersKey].Offset == c.batches
			if !isWhole || hasFailed != (c.missing != "") {
				t.Errorf("got %d events, %v and %v", p.events.Len(), p.positions, err)
			}
			b.release(p)
			if pool.UsedBytes() != 0 || spills.files.Load() != c.otherFiles {
				t.Errorf("%d bytes and %d files are still counted", pool.UsedBytes(), spills.files.Load())
			}
		})
	}
}

func TestABufferNeverMovesAPositionBack(t *testing.T) {
	b := newBuffer(memory.NewPool(1<<20), nil, zap.NewNop())
	b.startAt("events", []source.Position{pointAt(100).position})

	// Another table is further behind, so the pass has begun at the offset 0.
	b.skipTo("events", []readPoint{pointAt(60)})
	if skipped := b.skipped(); len(skipped.positions) != 0 {
		t.Errorf("records before the table's start have moved it to %v", skipped.positions)
	}
	b.skipTo("events", []readPoint{pointAt(130)})
	if skipped := b.skipped(); skipped.positions[ordersKey].Offset != 130 || skipped.count != 30 {
		t.Errorf("got %+v, want 30 records up to the offset 130", skipped)
	}

	// The table has been given a batch that other tables have not been given yet.
	if err := b.add(t.Context(), "events", deliveryOf("x"), pointAt(150)); err != nil {
		t.Fatal(err)
	}
	b.skipTo("events", []readPoint{pointAt(130)})
	if p := b.pending; b.skipped() != nil || p.positions[ordersKey].Offset != 150 || p.records["events"] != 50 {
		t.Errorf("got %v after %v records, want the offset 150 after 50", p.positions, p.records)
	}
}
