package lsm

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"

	"merger/internal/paimon"
	"merger/internal/radix"
	"merger/internal/value"
)

const (
	pageBytes = 1 << 20
	// refBytes is what an event costs beyond its bytes: a pair, the slack of its slice, and scratch for the sort.
	refBytes = 40
	// lookAhead is how many events are pulled into the cache at once.
	lookAhead = 16
)

var pagePool = sync.Pool{New: func() any { return new([pageBytes]byte) }}

// Buffer holds the events of one checkpoint. The zero Buffer is empty. Add needs a lock; once adding has ended, each
// bucket may be read by its own goroutine.
type Buffer struct {
	pages [][]byte
	// buckets pairs the first bytes of each event's key with its page and offset, which rise with arrival.
	buckets map[paimon.BucketID]*[]radix.Pair
	bytes   int64
	events  int64
}

// Add copies a batch's events.
func (b *Buffer) Add(batch *Batch) {
	if b.buckets == nil {
		b.buckets = map[paimon.BucketID]*[]radix.Pair{}
	}
	// Most batches touch few buckets, and a small table beats hashing the partition for every event.
	var recent [16]struct {
		id   paimon.BucketID
		refs *[]radix.Pair
	}
	start := 0
	for _, e := range batch.events {
		slot := &recent[int(e.bucket.Bucket)%len(recent)]
		if slot.refs == nil || slot.id != e.bucket {
			if b.buckets[e.bucket] == nil {
				b.buckets[e.bucket] = new([]radix.Pair)
			}
			slot.id, slot.refs = e.bucket, b.buckets[e.bucket]
		}
		*slot.refs = append(*slot.refs, radix.Pair{Key: e.prefix, Ref: b.store(batch.data[start:e.end])})
		start = e.end
	}
	b.events += int64(len(batch.events))
}

func (b *Buffer) store(event []byte) (ref uint64) {
	last := len(b.pages) - 1
	if last < 0 || cap(b.pages[last])-len(b.pages[last]) < len(event) {
		if len(event) > pageBytes {
			b.pages = append(b.pages, make([]byte, 0, len(event)))
		} else {
			b.pages = append(b.pages, pagePool.Get().(*[pageBytes]byte)[:0])
		}
		last++
		b.bytes += int64(cap(b.pages[last]))
	}
	ref = uint64(last)<<32 | uint64(len(b.pages[last]))
	b.pages[last] = append(b.pages[last], event...)
	return ref
}

func (b *Buffer) at(ref uint64) []byte { return b.pages[ref>>32][uint32(ref):] }

// Bytes returns the memory that the events take.
func (b *Buffer) Bytes() int64 { return b.bytes + refBytes*b.events }

// Len returns the number of events.
func (b *Buffer) Len() int64 { return b.events }

// Buckets returns the buckets that have events, the fullest first.
func (b *Buffer) Buckets() []paimon.BucketID {
	return slices.SortedFunc(maps.Keys(b.buckets), func(x, y paimon.BucketID) int {
		return cmp.Or(len(*b.buckets[y])-len(*b.buckets[x]), x.Compare(y))
	})
}

// Cut drops the events of one stream from an origin on.
func (b *Buffer) Cut(from value.Origin) {
	for id, refs := range b.buckets {
		b.events -= int64(len(*refs))
		*refs = slices.DeleteFunc(*refs, func(p radix.Pair) bool {
			_, rest := cutSized(b.at(p.Ref))
			origin, _ := readOrigin(rest[1:])
			return origin.Stream == from.Stream && origin.Offset >= from.Offset
		})
		if b.events += int64(len(*refs)); len(*refs) == 0 {
			delete(b.buckets, id)
		}
	}
}

// Release empties the buffer. Nothing that was read from it may be used afterwards.
func (b *Buffer) Release() {
	for _, page := range b.pages {
		if cap(page) == pageBytes {
			pagePool.Put((*[pageBytes]byte)(page[:pageBytes]))
		}
	}
	*b = Buffer{}
}

// sort orders events by key and then by arrival, eight bytes of the key at a time. The pairs' keys stay as they were.
// It returns the number of distinct keys.
func (b *Buffer) sort(refs, scratch []radix.Pair, depth int) (keys int64) {
	radix.Sort(refs, scratch)
	for start, end := 0, 0; start < len(refs); start = end {
		prefix := refs[start].Key
		for end < len(refs) && refs[end].Key == prefix {
			end++
		}
		tied := refs[start:end]
		if len(tied) == 1 || !b.differ(tied, depth+8) {
			keys++
			continue
		}
		for i := range tied {
			key, _ := cutSized(b.at(tied[i].Ref))
			tied[i].Key = window(key, depth+8)
		}
		keys += b.sort(tied, scratch, depth+8)
		for i := range tied {
			tied[i].Key = prefix
		}
	}
	return keys
}

// differ reports whether keys that agree up to depth are not all the same.
func (b *Buffer) differ(refs []radix.Pair, depth int) bool {
	first, _ := cutSized(b.at(refs[0].Ref))
	// No key is a prefix of another, so one that has ended is equal to the rest.
	return len(first) > depth && slices.ContainsFunc(refs[1:], func(p radix.Pair) bool {
		key, _ := cutSized(b.at(p.Ref))
		return !bytes.Equal(key, first)
	})
}

// Events walks one bucket's events by key, and within a key by arrival.
type Events struct {
	// Keys is the number of distinct keys.
	Keys int64

	buffer *Buffer
	refs   []radix.Pair
	key    []byte
	event  value.Event
	warmth byte
}

// Sorted returns a bucket's events, as rows of the given width.
func (b *Buffer) Sorted(id paimon.BucketID, columns int) *Events {
	refs := *b.buckets[id]
	keys := b.sort(refs, make([]radix.Pair, len(refs)), 0)
	return &Events{Keys: keys, buffer: b, refs: refs, event: value.Event{Values: make([]value.Value, columns), Given: []int32{}}}
}

// NextKey moves to the next key, once Next has returned all events of the current one. It returns nil at the end.
func (e *Events) NextKey() []byte {
	if len(e.refs) == 0 {
		return nil
	}
	e.key, _ = cutSized(e.buffer.at(e.refs[0].Ref))
	return e.key
}

// Next returns the current key's next event, or nil. The event is good until the next call, and its strings until the
// buffer is released.
func (e *Events) Next() *value.Event {
	if len(e.refs) == 0 {
		return nil
	}
	key, rest := cutSized(e.buffer.at(e.refs[0].Ref))
	if !bytes.Equal(key, e.key) {
		return nil
	}
	if e.refs = e.refs[1:]; len(e.refs)%lookAhead == 0 {
		e.warm()
	}
	readEvent(rest, &e.event)
	return &e.event
}

// NextOf is Next, as long as the events come from one record.
func (e *Events) NextOf(origin value.Origin) *value.Event {
	mark := e.Mark()
	if next := e.Next(); next != nil && next.Origin == origin {
		return next
	}
	e.Rewind(mark)
	return nil
}

// Mark is a place among the events of a key.
type Mark struct{ refs []radix.Pair }

// Mark returns the place before the next event.
func (e *Events) Mark() Mark { return Mark{e.refs} }

// Rewind goes back to a mark of the current key.
func (e *Events) Rewind(m Mark) { e.refs = m.refs }

// warm touches the coming events. They are scattered, and their cache misses overlap only if they are issued together.
func (e *Events) warm() {
	for _, p := range e.refs[:min(lookAhead, len(e.refs))] {
		data := e.buffer.at(p.Ref)
		e.warmth += data[0] + data[min(64, len(data)-1)]
	}
}
