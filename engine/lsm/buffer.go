package lsm

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"

	"merger/internal/base/radix"
	"merger/internal/value"
)

// Buffer holds the events (rows on their way to a table) that wait for one commit: the latest events in memory, and any
// number of earlier events in sorted files, which are called spills. The zero Buffer is empty.
//
// While events are being added, the caller must guard the Buffer with a lock. Once adding has ended, each bucket may be
// read by a goroutine of its own.
type Buffer struct {
	// spills are in the order of their events' arrival.
	spills []*spill
	// memory is nil until an event needs it.
	memory *arena
	// cuts are the origins that Cut was given. Spills are not rewritten, so readers skip the events that were cut.
	cuts   []value.Origin
	events int64
	// hasMoves is set if one of the buffer's own events may have a value.Mirror.Move.
	hasMoves bool
	// earlier is the buffer that ComeAfter was given, or nil.
	earlier *Buffer
	// skips is the function that Skip was given, or nil.
	skips func(*value.Event) bool
}

// StageInput returns the id under which a Buffer keeps events that a stage must process before they can be merged into
// a table's rows. Such events belong to no bucket of the table, so Buckets does not list the id. Sorted returns them.
func StageInput(name string) value.BucketID {
	return value.BucketID{Partition: name, Bucket: stageInputBucket}
}

const stageInputBucket = math.MaxInt32

// ComeAfter makes Buckets and Sorted include the events of another buffer, as if they had arrived before this buffer's
// own. The other buffer must outlive this buffer, and is not released with it.
func (b *Buffer) ComeAfter(earlier *Buffer) { b.earlier = earlier }

// ComesAfter reports whether ComeAfter has been called with a buffer.
func (b *Buffer) ComesAfter(earlier *Buffer) bool { return b.earlier == earlier }

// Skip makes Sorted leave out the events for which a function returns true, or none if it is nil. The function also
// applies to a buffer that comes after this one, and must be safe for concurrent use.
func (b *Buffer) Skip(skips func(*value.Event) bool) { b.skips = skips }

// Add copies a batch's events into memory.
func (b *Buffer) Add(batch *Batch) {
	if batch.Len() == 0 {
		return
	}
	if b.memory == nil {
		b.memory = newArena()
	}
	b.memory.add(batch)
	b.events += int64(batch.Len())
	b.hasMoves = b.hasMoves || batch.hasMoves
}

// HasMoves reports whether Sorted may give an event that is one half of a change of its source's key, and so has a
// value.Mirror.Move.
func (b *Buffer) HasMoves() bool { return b.hasMoves || (b.earlier != nil && b.earlier.HasMoves()) }

// Bytes returns the memory that the events take. Events that Detach has handed over for spilling do not count.
func (b *Buffer) Bytes() int64 {
	if b.memory == nil {
		return 0
	}
	return b.memory.bytes()
}

// Len returns the number of events. An event that Cut has dropped after it was spilled still counts.
func (b *Buffer) Len() int64 { return b.events }

// Detach takes the events that are now in memory, so that later events go to new memory. It returns a function that
// spills the taken events to a file in a folder. That function needs no lock, so adding can go on while it runs. It
// must be called once, and must succeed before the buffer is read.
func (b *Buffer) Detach() (writeSpill func(folder string) error) {
	detached := b.memory
	if detached == nil {
		detached = newArena()
	}
	b.memory = nil
	spilled := &spill{}
	b.spills = append(b.spills, spilled)
	return func(folder string) error {
		defer detached.release()
		return spilled.write(detached, folder)
	}
}

// Buckets returns the buckets that have events, the fullest first.
func (b *Buffer) Buckets() []value.BucketID {
	return b.fullestFirst(func(id value.BucketID) bool { return id.Bucket != stageInputBucket })
}

// StageInputs returns the ids from StageInput that have events, the fullest first.
func (b *Buffer) StageInputs() []value.BucketID {
	return b.fullestFirst(func(id value.BucketID) bool { return id.Bucket == stageInputBucket })
}

func (b *Buffer) fullestFirst(isWanted func(value.BucketID) bool) []value.BucketID {
	summaries := map[value.BucketID]eventSummary{}
	b.summarize(summaries)
	maps.DeleteFunc(summaries, func(id value.BucketID, _ eventSummary) bool { return !isWanted(id) })
	isFuller := func(x, y value.BucketID) int { return cmp.Or(summaries[y].events-summaries[x].events, x.Compare(y)) }
	return slices.SortedFunc(maps.Keys(summaries), isFuller)
}

// summarize adds the events of each bucket that has any to the bucket's summary.
func (b *Buffer) summarize(summaries map[value.BucketID]eventSummary) {
	if b.earlier != nil {
		b.earlier.summarize(summaries)
	}
	add := func(id value.BucketID, summary eventSummary) {
		if summary.events > 0 {
			summary.add(summaries[id])
			summaries[id] = summary
		}
	}
	for _, spilled := range b.spills {
		for id, section := range spilled.sections {
			add(id, section.eventSummary)
		}
	}
	if b.memory != nil {
		for id, bucket := range b.memory.index {
			add(id, bucket.summary())
		}
	}
}

// Cut drops the events that come from one stream (a Kafka partition or a file), from the records at or after an offset.
func (b *Buffer) Cut(from value.Origin) {
	b.cuts = append(b.cuts, from)
	if b.memory == nil {
		return
	}
	cuts := []value.Origin{from}
	isDropped := func(ref radix.Pair) bool { return isCut(b.memory.pageFrom(ref.Ref), cuts) }
	for _, bucket := range b.memory.index {
		before := len(bucket.refs)
		bucket.refs = slices.DeleteFunc(bucket.refs, isDropped)
		b.events -= int64(before - len(bucket.refs))
	}
}

// Release empties the buffer. Nothing that was read from the buffer may be used afterwards.
func (b *Buffer) Release() {
	// The files are closed in parallel, since the kernel takes a while to free a file's pages.
	var closing sync.WaitGroup
	defer closing.Wait()
	for _, spilled := range b.spills {
		closing.Go(spilled.close)
	}
	if b.memory != nil {
		b.memory.release()
	}
	*b = Buffer{}
}

// Sorted returns a bucket's events by key and then by arrival. Each event has room for the given number of columns.
func (b *Buffer) Sorted(id value.BucketID, columns int) *Events {
	events := &Events{AreRevocable: true, event: value.Event{Values: make([]value.Value, columns), Given: []int32{}}}
	b.addCursors(events, id)
	events.tournament = newTournament(events.cursors)
	return events
}

func (b *Buffer) addCursors(events *Events, id value.BucketID) {
	if b.earlier != nil {
		b.earlier.addCursors(events, id)
	}
	events.cuts = append(events.cuts, b.cuts...)
	switch earlierSkips, skips := events.skips, b.skips; {
	case earlierSkips == nil:
		events.skips = skips
	case skips != nil:
		events.skips = func(event *value.Event) bool { return earlierSkips(event) || skips(event) }
	}
	for _, spilled := range b.spills {
		if section := spilled.sections[id]; section != nil {
			c := &cursor{spill: spilled, section: section}
			events.addCursor(c, place{index: section.start}, section.eventSummary, section.keys)
		}
	}
	if b.memory != nil && b.memory.index[id] != nil {
		bucket := b.memory.index[id]
		keys := b.memory.sort(bucket)
		events.addCursor(&cursor{arena: b.memory, refs: bucket.refs}, place{}, bucket.summary(), keys)
	}
}
