package lsm

import (
	"bytes"
	"slices"
	"sync"

	"merger/internal/base/pool"
	"merger/internal/base/radix"
	"merger/internal/value"
)

const (
	// An arena's first page has firstPageBytes, so that a nearly empty buffer takes little memory. Each further page
	// doubles the arena's size, until pages have pageBytes.
	firstPageBytes = 4 << 10
	pageBytes      = 1 << 20
	// refBytes is what an event costs beyond its own bytes: its element of bucketRefs.refs, spare room in that slice,
	// and scratch for the sort.
	refBytes = 40
)

// These pools keep the memory of arenas and of spills' blocks from becoming garbage.
var (
	pagePool = sync.Pool{New: func() any { return new([pageBytes]byte) }}
	bytePool pool.Slices[byte]
	refsPool pool.Slices[radix.Pair]
)

// arena holds encoded events in pages of memory, in the order of their arrival. An event is a row on its way to a
// table, and belongs to one of the table's buckets.
type arena struct {
	pages [][]byte
	index arenaIndex
	// capacityBytes is the total capacity of the pages.
	capacityBytes int64
	events        int64
	// keyBytesMax is the length of the longest key. If all keys are short, the sort never needs to read the pages.
	keyBytesMax int
}

// arenaIndex finds the events of each bucket.
type arenaIndex map[value.BucketID]*bucketRefs

// bucketRefs refers to one bucket's events in an arena.
type bucketRefs struct {
	// refs has a pair for each event. The pair's Key is the first 8 bytes of the event's key. Its Ref is the event's
	// page number and offset, which grow with arrival.
	refs []radix.Pair
	// bytes is the size of all events that have been added.
	bytes int64
	// hasIrrevocable is set if an event has been added whose role is not revocable.
	hasIrrevocable bool
}

func (b *bucketRefs) summary() eventSummary {
	return eventSummary{events: len(b.refs), bytes: b.bytes, hasIrrevocable: b.hasIrrevocable}
}

// grow doubles the room for refs.
func (b *bucketRefs) grow() {
	const refsMin = 8
	larger := append(refsPool.Get(max(refsMin, 2*cap(b.refs)))[:0], b.refs...)
	refsPool.Put(b.refs)
	b.refs = larger
}

func newArena() *arena { return &arena{index: arenaIndex{}} }

func (a *arena) bytes() int64 { return a.capacityBytes + refBytes*a.events }

func (index arenaIndex) refsOf(bucket value.BucketID) *bucketRefs {
	refs := index[bucket]
	if refs == nil {
		refs = &bucketRefs{}
		index[bucket] = refs
	}
	return refs
}

func (a *arena) add(batch *Batch) {
	// Most batches touch few buckets. A small cache by bucket number saves hashing the partition for every event.
	var cache [16]struct {
		id     value.BucketID
		bucket *bucketRefs
	}
	start := 0
	for _, event := range batch.events {
		cached := &cache[int(event.bucket.Bucket)%len(cache)]
		if cached.bucket == nil || cached.id != event.bucket {
			cached.id = event.bucket
			cached.bucket = a.index.refsOf(event.bucket)
		}
		ref := a.store(batch.data[start:event.end])
		bucket := cached.bucket
		if len(bucket.refs) == cap(bucket.refs) {
			bucket.grow()
		}
		bucket.refs = append(bucket.refs, radix.Pair{Key: event.keyPrefix, Ref: ref})
		bucket.bytes += int64(event.end - start)
		bucket.hasIrrevocable = bucket.hasIrrevocable || !event.isRevocable
		start = event.end
	}
	a.events += int64(len(batch.events))
	a.keyBytesMax = max(a.keyBytesMax, batch.keyBytesMax)
}

// store copies an event into the last page, and returns the page's number and the event's offset, 32 bits each.
func (a *arena) store(event []byte) (ref uint64) {
	last := len(a.pages) - 1
	if last < 0 || cap(a.pages[last])-len(a.pages[last]) < len(event) {
		a.addPage(len(event))
		last++
	}
	ref = uint64(last)<<32 | uint64(len(a.pages[last]))
	a.pages[last] = append(a.pages[last], event...)
	return ref
}

func (a *arena) addPage(eventBytes int) {
	size := max(firstPageBytes, int(min(a.capacityBytes, pageBytes)), eventBytes)
	if size == pageBytes {
		a.pages = append(a.pages, pagePool.Get().(*[pageBytes]byte)[:0])
	} else {
		a.pages = append(a.pages, make([]byte, 0, size))
	}
	a.capacityBytes += int64(size)
}

// pageFrom returns the rest of a page, from the start of an event on.
func (a *arena) pageFrom(ref uint64) []byte { return a.pages[ref>>32][uint32(ref):] }

func (a *arena) keyAt(ref uint64) []byte {
	key, _ := cutKey(a.pageFrom(ref))
	return key
}

// prefetch pulls some events into the processor's cache. Sorted events are scattered over the pages, and their cache
// misses overlap only if the loads are issued together. The caller must keep the sum, or the compiler drops the loads.
func (a *arena) prefetch(refs []radix.Pair) (sum byte) {
	for _, ref := range refs {
		data := a.pageFrom(ref.Ref)
		sum += data[0] + data[min(64, len(data)-1)] + data[min(112, len(data)-1)]
	}
	return sum
}

// release returns the arena's memory to the pools. The arena must not be used afterwards.
func (a *arena) release() {
	for _, page := range a.pages {
		if cap(page) == pageBytes {
			pagePool.Put((*[pageBytes]byte)(page[:pageBytes]))
		}
	}
	for _, bucket := range a.index {
		refsPool.Put(bucket.refs)
	}
	*a = arena{}
}

// sort orders a bucket's refs by key, and then by arrival. It returns the number of distinct keys.
func (a *arena) sort(bucket *bucketRefs) (keys int64) {
	scratch := refsPool.Get(len(bucket.refs))
	defer refsPool.Put(scratch)
	return a.sortFrom(bucket.refs, scratch, 0)
}

// sortFrom is a stable radix sort of refs whose keys agree in their first depth bytes. The Key of each pair holds the
// next 8 bytes. Where those tie, sortFrom loads the following 8 bytes and recurses, and afterwards restores the Keys.
func (a *arena) sortFrom(refs, scratch []radix.Pair, depth int) (keys int64) {
	radix.Sort(refs, scratch)
	for len(refs) > 0 {
		prefix := refs[0].Key
		ties := 1
		for ties < len(refs) && refs[ties].Key == prefix {
			ties++
		}
		tied := refs[:ties]
		refs = refs[ties:]
		if ties == 1 || a.keyBytesMax <= depth+8 || a.haveSameKey(tied, depth+8) {
			keys++
			continue
		}
		for i := range tied {
			tied[i].Key = eightBytesAt(a.keyAt(tied[i].Ref), depth+8)
		}
		keys += a.sortFrom(tied, scratch, depth+8)
		for i := range tied {
			tied[i].Key = prefix
		}
	}
	return keys
}

// haveSameKey reports whether events whose keys agree in their first depth bytes all have the same key.
func (a *arena) haveSameKey(refs []radix.Pair, depth int) bool {
	first := a.keyAt(refs[0].Ref)
	// No key is a prefix of another key. So if the first key ends within depth, the other keys end there too.
	if len(first) <= depth {
		return true
	}
	return !slices.ContainsFunc(refs[1:], func(ref radix.Pair) bool { return !bytes.Equal(a.keyAt(ref.Ref), first) })
}
