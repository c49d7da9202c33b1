package lsm

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"merger/internal/base/radix"
	"merger/internal/paimon"
	"merger/internal/value"
)

// Buffer holds the events of one checkpoint: the latest in memory, and any number of earlier ones in sorted files. The
// zero Buffer is empty. Add and Detach need a lock; once adding has ended, each bucket may be read by its own goroutine.
type Buffer struct {
	spills []*spill
	// heap is nil until it is needed.
	heap *heap
	// cuts apply to the spills, as they are read.
	cuts   []value.Origin
	events int64
}

// Add copies a batch's events.
func (b *Buffer) Add(batch *Batch) {
	if b.heap == nil {
		b.heap = heapPool.Get().(*heap)
	}
	b.heap.add(batch)
	b.events += int64(batch.Len())
}

// Bytes returns the memory that the events take, but for those that have been detached.
func (b *Buffer) Bytes() int64 {
	if b.heap == nil {
		return 0
	}
	return b.heap.bytes()
}

// Len returns the number of events. It still counts those that were cut after they had been detached.
func (b *Buffer) Len() int64 { return b.events }

// Detach sets the events in memory aside, and returns what moves them to a file in a folder. That needs no lock.
// It must be called once, and have succeeded before the buffer is read.
func (b *Buffer) Detach() func(folder string) error {
	b.Add(&Batch{})
	h := b.heap
	s := &spill{}
	b.heap = nil
	b.spills = append(b.spills, s)
	return func(folder string) error {
		defer h.release()
		return s.write(h, folder)
	}
}

// Buckets returns the buckets that have events, the fullest first.
func (b *Buffer) Buckets() []paimon.BucketID {
	counts := map[paimon.BucketID]int{}
	for _, s := range b.spills {
		for id, section := range s.sections {
			counts[id] += section.events
		}
	}
	if b.heap != nil {
		for id, p := range b.heap.buckets {
			if len(p.refs) > 0 {
				counts[id] += len(p.refs)
			}
		}
	}
	return slices.SortedFunc(maps.Keys(counts), func(x, y paimon.BucketID) int { return cmp.Or(counts[y]-counts[x], x.Compare(y)) })
}

// Cut drops the events of one stream from an origin on.
func (b *Buffer) Cut(from value.Origin) {
	b.cuts = append(b.cuts, from)
	if b.heap == nil {
		return
	}
	for _, p := range b.heap.buckets {
		b.events -= int64(len(p.refs))
		p.refs = slices.DeleteFunc(p.refs, func(p radix.Pair) bool { return isCut(b.heap.from(p.Ref), b.cuts[len(b.cuts)-1:]) })
		b.events += int64(len(p.refs))
	}
}

// Release empties the buffer. Nothing that was read from it may be used afterwards.
func (b *Buffer) Release() {
	// The kernel takes a while to free a file's pages.
	var closing sync.WaitGroup
	defer closing.Wait()
	for _, s := range b.spills {
		closing.Go(s.close)
	}
	if b.heap != nil {
		b.heap.release()
	}
	*b = Buffer{}
}

// Sorted returns a bucket's events, as rows of the given width.
func (b *Buffer) Sorted(id paimon.BucketID, columns int) *Events {
	e := &Events{cuts: b.cuts, event: value.Event{Values: make([]value.Value, columns), Given: []int32{}}}
	for _, s := range b.spills {
		if section := s.sections[id]; section != nil {
			e.open(&cursor{spill: s, blocks: section.blocks}, section.keys)
		}
	}
	if b.heap != nil && b.heap.buckets[id] != nil {
		p := b.heap.buckets[id]
		e.open(&cursor{heap: b.heap, refs: p.refs}, b.heap.sort(p))
	}
	return e
}
