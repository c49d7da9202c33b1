package lsm

import (
	"bytes"
	"maps"
	"slices"
	"sync"

	"merger/internal/base/radix"
	"merger/internal/paimon"
)

const (
	pageBytes = 1 << 20
	// refBytes is what an event costs beyond its bytes: a pair, the slack of its slice, and scratch for the sort.
	refBytes = 40
)

var (
	pagePool = sync.Pool{New: func() any { return new([pageBytes]byte) }}
	// A heap comes back with the slices of its buckets, which are then not grown again.
	heapPool = sync.Pool{New: func() any { return &heap{buckets: map[paimon.BucketID]*pile{}} }}
)

// heap is events in memory, in the order of their arrival.
type heap struct {
	pages   [][]byte
	buckets map[paimon.BucketID]*pile
	// pagesBytes is the capacity of the pages.
	pagesBytes, events int64
	// keyBytesMax spares the sort a look at short keys, which would miss the cache.
	keyBytesMax int
}

// pile is one bucket's events in a heap.
type pile struct {
	// refs pairs the first bytes of each event's key with its page and offset, which rise with arrival.
	refs, scratch []radix.Pair
}

func (h *heap) bytes() int64 { return h.pagesBytes + refBytes*h.events }

func (h *heap) add(batch *Batch) {
	// Most batches touch few buckets, and a small table beats hashing the partition for every event.
	var recent [16]struct {
		id   paimon.BucketID
		pile *pile
	}
	start := 0
	for _, e := range batch.events {
		slot := &recent[int(e.bucket.Bucket)%len(recent)]
		if slot.pile == nil || slot.id != e.bucket {
			slot.id = e.bucket
			slot.pile = h.buckets[e.bucket]
			if slot.pile == nil {
				slot.pile = &pile{}
				h.buckets[e.bucket] = slot.pile
			}
		}
		slot.pile.refs = append(slot.pile.refs, radix.Pair{Key: e.prefix, Ref: h.store(batch.data[start:e.end])})
		start = e.end
	}
	h.events += int64(len(batch.events))
	h.keyBytesMax = max(h.keyBytesMax, batch.keyBytesMax)
}

func (h *heap) store(event []byte) (ref uint64) {
	last := len(h.pages) - 1
	if last < 0 || cap(h.pages[last])-len(h.pages[last]) < len(event) {
		if len(event) > pageBytes {
			h.pages = append(h.pages, make([]byte, 0, len(event)))
		} else {
			h.pages = append(h.pages, pagePool.Get().(*[pageBytes]byte)[:0])
		}
		last++
		h.pagesBytes += int64(cap(h.pages[last]))
	}
	ref = uint64(last)<<32 | uint64(len(h.pages[last]))
	h.pages[last] = append(h.pages[last], event...)
	return ref
}

// from returns the rest of a page from an event on.
func (h *heap) from(ref uint64) []byte { return h.pages[ref>>32][uint32(ref):] }

func (h *heap) keyAt(ref uint64) []byte {
	key, _ := cutKey(h.from(ref))
	return key
}

// warm touches some events. They are scattered, and their cache misses overlap only if they are issued together.
func (h *heap) warm(refs []radix.Pair) (warmth byte) {
	for _, p := range refs {
		data := h.from(p.Ref)
		warmth += data[0] + data[min(64, len(data)-1)] + data[min(112, len(data)-1)]
	}
	return warmth
}

func (h *heap) release() {
	for _, page := range h.pages {
		if cap(page) == pageBytes {
			pagePool.Put((*[pageBytes]byte)(page[:pageBytes]))
		}
	}
	// A slice that was mostly unused would hold memory that nothing counts.
	maps.DeleteFunc(h.buckets, func(_ paimon.BucketID, p *pile) bool {
		used := len(p.refs)
		p.refs = p.refs[:0]
		return 2*used <= cap(p.refs)
	})
	*h = heap{buckets: h.buckets}
	heapPool.Put(h)
}

// sort orders a pile by key and then by arrival. It returns the number of distinct keys.
func (h *heap) sort(p *pile) int64 {
	p.scratch = slices.Grow(p.scratch[:0], len(p.refs))[:len(p.refs)]
	return h.sortFrom(p.refs, p.scratch, 0)
}

// sortFrom takes eight bytes of the keys at a time. The pairs' keys stay as they were.
func (h *heap) sortFrom(refs, scratch []radix.Pair, depth int) (keys int64) {
	radix.Sort(refs, scratch)
	for start, end := 0, 0; start < len(refs); start = end {
		prefix := refs[start].Key
		for end < len(refs) && refs[end].Key == prefix {
			end++
		}
		tied := refs[start:end]
		if len(tied) == 1 || h.keyBytesMax <= depth+8 || !h.differ(tied, depth+8) {
			keys++
			continue
		}
		for i := range tied {
			tied[i].Key = window(h.keyAt(tied[i].Ref), depth+8)
		}
		keys += h.sortFrom(tied, scratch, depth+8)
		for i := range tied {
			tied[i].Key = prefix
		}
	}
	return keys
}

// differ reports whether keys that agree up to depth are not all the same.
func (h *heap) differ(refs []radix.Pair, depth int) bool {
	first := h.keyAt(refs[0].Ref)
	// No key is a prefix of another, so one that has ended is equal to the rest.
	return len(first) > depth && slices.ContainsFunc(refs[1:], func(p radix.Pair) bool { return !bytes.Equal(h.keyAt(p.Ref), first) })
}
