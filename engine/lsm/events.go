package lsm

import (
	"cmp"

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
	// AreRevocable is set only if every event has a revocable role.
	AreRevocable bool

	// The tournament has a cursor for each spill and for the memory, in the order of arrival.
	tournament
	// key is the current key.
	key []byte
	// withKey lists the indexes of the cursors that have events of the current key.
	withKey []int
	// current is an index in withKey. The cursors before that index have returned all their events of the key.
	current int
	// leftBlocks holds blocks that the cursors have left during the current key. The key's strings may still point into
	// them, so they are reused only after the key.
	leftBlocks [][]byte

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
	// event is the encoded event at place.
	event []byte
	// key is the key of that event, or nil at the end.
	key []byte
	// keyStart is the place of the first event of the merge's current key.
	keyStart place

	// These fields are for an arena.
	arena *arena
	refs  []radix.Pair
	// prefetchSum keeps the compiler from dropping the prefetches.
	prefetchSum byte

	// These fields are for a spill.
	spill   *spill
	section *spillSection
	// block is the block that starts at the offset blockStart in the spill's file, or nil.
	block      []byte
	blockStart int64
}

// place locates an event within a cursor.
type place struct {
	// index is the index of the event in an arena's refs, or the offset of the event's block in a spill's file.
	index int64
	// offset is the event's offset among the events of its block.
	offset int
}

func (c *cursor) eventInArena(index int) []byte {
	if index%prefetchEvents == 0 {
		c.prefetchSum += c.arena.prefetch(c.refs[index:min(index+prefetchEvents, len(c.refs))])
	}
	return firstEvent(c.arena.pageFrom(c.refs[index].Ref))
}

func (e *Events) addCursor(c *cursor, start place, summary eventSummary, keys int64) {
	e.seek(c, start)
	e.Keys += keys
	e.AreRevocable = e.AreRevocable && !summary.hasIrrevocable
	e.cursors = append(e.cursors, c)
}

// seek moves a cursor to the first event at or after a place, and skips the events that Buffer.Cut has dropped.
func (e *Events) seek(c *cursor, to place) {
	c.place = to
	if c.arena == nil {
		c.event = e.eventInSpill(c)
	} else if int(to.index) < len(c.refs) {
		c.event = c.eventInArena(int(to.index))
	} else {
		c.event = nil
	}
	c.key = nil
	if c.event != nil {
		c.key, _ = cutKey(c.event)
	}
}

// eventInSpill moves a cursor over the events that have been cut, and returns its event, or nil at the end.
func (e *Events) eventInSpill(c *cursor) []byte {
	for c.place.index < c.section.end {
		if c.block == nil || c.blockStart != c.place.index {
			e.leaveBlock(c)
			block, err := c.spill.readBlock(c.section, c.place.index)
			if err != nil {
				e.err = cmp.Or(e.err, err)
				return nil
			}
			c.block = block
			c.blockStart = c.place.index
		}
		rest := c.block[blockHeaderBytes+c.place.offset:]
		if len(rest) == 0 {
			c.place = place{index: c.blockStart + int64(len(c.block))}
			continue
		}
		event := firstEvent(rest)
		if e.cuts == nil || !isCut(event, e.cuts) {
			return event
		}
		c.place.offset += len(event)
	}
	e.leaveBlock(c)
	return nil
}

func (e *Events) leaveBlock(c *cursor) {
	// One key may have any number of blocks. The garbage collector frees those beyond the first few.
	const leftBlocksMax = 16
	if c.block != nil && len(e.leftBlocks) < leftBlocksMax {
		e.leftBlocks = append(e.leftBlocks, c.block)
	}
	c.block = nil
}

// NextKey moves to the next key and returns that key, or nil at the end. Next must have returned all events of the
// current key. The key is valid until the next call of NextKey.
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
	for _, block := range e.leftBlocks {
		bytePool.Put(block)
	}
	e.leftBlocks = e.leftBlocks[:0]
	e.update(e.withKey)
	e.withKey = e.withKey[:0]
	e.current = 0
	if e.err != nil {
		return nil
	}
	e.withKey = e.appendLowest(e.withKey, 1)
	if len(e.withKey) == 0 {
		return nil
	}
	e.key = e.cursors[e.withKey[0]].key
	for _, i := range e.withKey {
		e.cursors[i].keyStart = e.cursors[i].place
	}
	return e.key
}

// Next returns the current key's next event, or nil if the key has no more. The event is valid until the next call of
// Next. Its strings are valid until the next call of NextKey.
func (e *Events) Next() *value.Event {
	for encoded := e.nextEncoded(); encoded != nil; encoded = e.nextEncoded() {
		_, afterKey := cutKey(encoded)
		decodeEvent(afterKey, &e.event)
		if e.skips == nil || !e.skips(&e.event) {
			return &e.event
		}
	}
	return nil
}

// nextEncoded is Next without decoding and without Buffer.Skip.
func (e *Events) nextEncoded() []byte {
	if e.current == len(e.withKey) {
		return nil
	}
	c := e.cursors[e.withKey[e.current]]
	event := c.event
	if event == nil {
		return nil // Rewind has failed to read a block again, which Err reports.
	}
	if c.arena != nil {
		e.seek(c, place{index: c.place.index + 1})
	} else {
		e.seek(c, place{index: c.place.index, offset: c.place.offset + len(event)})
	}
	if c.key == nil || string(c.key) != string(e.key) {
		e.current++
	}
	return event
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
