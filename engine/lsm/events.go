package lsm

import (
	"bytes"
	"cmp"
	"slices"

	"merger/internal/base/radix"
	"merger/internal/value"
)

// prefetchEvents is how many events of an arena are pulled into the processor's cache at once.
const prefetchEvents = 16

// Events iterates over one bucket's events by key, and within a key by arrival. An event is a row on its way to a
// table. Events is a k-way merge of a Buffer's spills, which are sorted temporary files, and of its arena, which is the
// events still in memory. Call NextKey for each key, then Next until it returns nil, and check Err at the end.
type Events struct {
	// Keys estimates the number of distinct keys. A key counts once for each spill that holds it, and once for memory.
	Keys int64

	// cursors has a cursor for each spill and for the memory, in the order of arrival. A cursor is removed when it has
	// no more events.
	cursors []*cursor
	// keyPrefixes holds the first 8 bytes of each cursor's next key. There are few cursors, so scanning this slice for
	// its minimum is faster than a priority queue.
	keyPrefixes []uint64
	// key is the current key.
	key []byte
	// keyNumber counts the calls of NextKey.
	keyNumber int
	// withKey lists the indexes of the cursors that have events of the current key.
	withKey []int
	// current is an index in withKey. The cursors before that index have returned all their events of the key.
	current int

	cuts []value.Origin
	// skips is the function that Buffer.Skip was given, or nil.
	skips func(*value.Event) bool
	// event is the memory of the event that Next returns.
	event value.Event
	err   error
}

// cursor iterates over one bucket's sorted events, either in an arena or in a spill.
type cursor struct {
	place place
	// key is the key of the event at place, or nil at the end.
	key []byte
	// afterKey is the rest of the event at place.
	afterKey []byte
	// keyStart is the place of the first event of the merge's current key.
	keyStart place

	// These fields are for an arena.
	arena *arena
	refs  []radix.Pair
	// prefetchSum keeps the compiler from dropping the prefetches.
	prefetchSum byte

	// These fields are for a spill.
	spill  *spill
	blocks []block
	// eventBytes is the length of the event at place.
	eventBytes int
	// loaded holds the block whose index is loadedIndex.
	loaded      []byte
	loadedIndex int
	// loadedAtKey is the merge's keyNumber when the block was loaded.
	loadedAtKey int
	// previous holds the block that was loaded before. Strings of the current key's events may still point into it.
	previous []byte
}

// place locates an event within a cursor.
type place struct {
	// index is the index of the event in an arena's refs, or of the event's block in a spill.
	index int
	// offset is the event's offset in its block.
	offset int
}

func (c *cursor) eventInArena(index int) []byte {
	if index%prefetchEvents == 0 {
		c.prefetchSum += c.arena.prefetch(c.refs[index:min(index+prefetchEvents, len(c.refs))])
	}
	return firstEvent(c.arena.pageFrom(c.refs[index].Ref))
}

func (e *Events) addCursor(c *cursor, keys int64) {
	c.loadedIndex = -1
	e.seek(c, place{})
	e.Keys += keys
	e.withKey = append(e.withKey, len(e.cursors)) // So the first NextKey reads the cursor's key prefix.
	e.cursors = append(e.cursors, c)
	e.keyPrefixes = append(e.keyPrefixes, 0)
}

// seek moves a cursor to the first event at or after a place, and skips the events that Buffer.Cut has dropped.
func (e *Events) seek(c *cursor, to place) {
	c.place = to
	if c.arena != nil && to.index < len(c.refs) {
		c.key, c.afterKey = cutKey(c.eventInArena(to.index))
		return
	}
	for c.place.index < len(c.blocks) {
		if c.place.index != c.loadedIndex {
			if err := e.loadBlock(c); err != nil {
				e.err = cmp.Or(e.err, err)
				break
			}
		}
		if c.place.offset == len(c.loaded) {
			c.place = place{index: c.place.index + 1}
			continue
		}
		event := firstEvent(c.loaded[c.place.offset:])
		c.eventBytes = len(event)
		if e.cuts == nil || !isCut(event, e.cuts) {
			c.key, c.afterKey = cutKey(event)
			return
		}
		c.place.offset += c.eventBytes
	}
	c.key = nil
	c.afterKey = nil
}

// loadBlock reads the block at the cursor's place, into the memory of the previous block if that is free.
func (e *Events) loadBlock(c *cursor) error {
	if c.loadedAtKey == e.keyNumber {
		// The current key has events in the previous block too. That memory is left to Go's garbage collector.
		c.previous = nil
	}
	data, err := c.spill.read(c.previous, c.blocks[c.place.index])
	if err != nil {
		return err
	}
	c.previous = c.loaded
	c.loaded = data
	c.loadedIndex = c.place.index
	c.loadedAtKey = e.keyNumber
	return nil
}

// NextKey moves to the next key and returns that key, or nil at the end. Next must have returned all events of the
// current key.
func (e *Events) NextKey() []byte {
	for {
		key := e.nextKey()
		if key == nil || e.skips == nil {
			return key
		}
		start := e.Mark()
		if e.Next() != nil {
			e.Rewind(start)
			return key
		}
	}
}

// nextKey is NextKey, but also stops at a key whose events are all skipped.
func (e *Events) nextKey() []byte {
	// Only the cursors that had the last key have moved.
	for _, i := range slices.Backward(e.withKey) {
		if key := e.cursors[i].key; key != nil {
			e.keyPrefixes[i] = eightBytesAt(key, 0)
		} else {
			e.cursors = slices.Delete(e.cursors, i, i+1)
			e.keyPrefixes = slices.Delete(e.keyPrefixes, i, i+1)
		}
	}
	e.withKey = e.withKey[:0]
	e.current = 0
	e.keyNumber++
	if len(e.cursors) == 0 || e.err != nil {
		return nil
	}
	lowest := slices.Min(e.keyPrefixes)
	// The loop writes every index and counts only the matches, so that it compiles without a branch.
	withPrefix := e.withKey[:len(e.cursors)]
	matches := 0
	for i, prefix := range e.keyPrefixes {
		withPrefix[matches] = i
		if prefix == lowest {
			matches++
		}
	}
	e.withKey = withPrefix[:matches]
	e.key = e.cursors[e.withKey[0]].key
	if matches > 1 && len(e.key) > 8 {
		e.compareWholeKeys()
	}
	for _, i := range e.withKey {
		e.cursors[i].keyStart = e.cursors[i].place
	}
	return e.key
}

// compareWholeKeys narrows withKey from the cursors with the lowest key prefix to the cursors with the lowest key.
func (e *Events) compareWholeKeys() {
	others := e.withKey[1:]
	e.withKey = e.withKey[:1]
	for _, i := range others {
		switch bytes.Compare(e.cursors[i].key, e.key) {
		case -1:
			e.withKey = append(e.withKey[:0], i)
			e.key = e.cursors[i].key
		case 0:
			e.withKey = append(e.withKey, i)
		}
	}
}

// Next returns the current key's next event, or nil if the key has no more. The event is valid until the next call of
// Next. Its strings are valid until the next call of NextKey.
func (e *Events) Next() *value.Event {
	for e.current < len(e.withKey) {
		c := e.cursors[e.withKey[e.current]]
		if c.key == nil {
			return nil // Rewind has failed to read a block again, which Err reports.
		}
		decodeEvent(c.afterKey, &e.event)
		if c.arena != nil {
			e.seek(c, place{index: c.place.index + 1})
		} else {
			e.seek(c, place{index: c.place.index, offset: c.place.offset + c.eventBytes})
		}
		if c.key == nil || string(c.key) != string(e.key) {
			e.current++
		}
		if e.skips == nil || !e.skips(&e.event) {
			return &e.event
		}
	}
	return nil
}

// NextOf is like Next if the next event was computed from the source's record at origin. Otherwise it returns nil and
// does not advance.
func (e *Events) NextOf(origin value.Origin) *value.Event {
	mark := e.Mark()
	next := e.Next()
	if next != nil && next.Origin == origin {
		return next
	}
	e.Rewind(mark)
	return nil
}

// Err returns the first error in reading a spill. After an error, the events that were returned are incomplete.
func (e *Events) Err() error { return e.err }

// Mark is a place among the events of the current key.
type Mark struct {
	current int
	place   place
}

// Mark returns the place just before the next event.
func (e *Events) Mark() Mark {
	if e.current == len(e.withKey) {
		return Mark{current: e.current}
	}
	return Mark{current: e.current, place: e.cursors[e.withKey[e.current]].place}
}

// Rewind goes back to a mark of the current key, so that Next returns the same events again.
func (e *Events) Rewind(mark Mark) {
	lastMoved := min(e.current, len(e.withKey)-1)
	for i := mark.current; i <= lastMoved; i++ {
		c := e.cursors[e.withKey[i]]
		if i == mark.current {
			e.seek(c, mark.place)
		} else {
			e.seek(c, c.keyStart)
		}
	}
	e.current = mark.current
}
