package lsm

import (
	"bytes"
	"cmp"
	"slices"

	"merger/internal/base/radix"
	"merger/internal/value"
)

// lookAhead is how many events are pulled into the cache at once.
const lookAhead = 16

// Events walks one bucket's events by key, and within a key by arrival.
type Events struct {
	// Keys is the number of distinct keys. One that lies in several of the buffer's files counts for each.
	Keys int64

	// cursors come in the order of arrival, and prefixes holds the start of each one's next key. There are few, so a scan
	// of them beats a heap's branches.
	cursors  []*cursor
	prefixes []uint64
	// holders numbers the cursors that have the current key. Those before current have given all its events.
	holders []int
	current int
	key     []byte
	// keysSeen counts the calls of NextKey.
	keysSeen int

	cuts  []value.Origin
	event value.Event
	err   error
}

// cursor walks one bucket's events in a heap or in a spill.
type cursor struct {
	// key and rest are the event at place, or nil at the end. Start is the place of the current key's first.
	key, rest    []byte
	place, start place

	heap   *heap
	refs   []radix.Pair
	warmth byte

	spill  *spill
	blocks []block
	// data is the block with that number. The one before it is kept, since a row may point there until its key is done.
	data, older   []byte
	number, bytes int
	loadedFor     int
}

// place is an event's number in a heap, or its block and offset in a spill.
type place struct{ number, offset int }

func (c *cursor) inHeap(number int) []byte {
	if number%lookAhead == 0 {
		c.warmth += c.heap.warm(c.refs[number:min(number+lookAhead, len(c.refs))])
	}
	return firstEvent(c.heap.from(c.refs[number].Ref))
}

func (e *Events) open(c *cursor, keys int64) {
	c.number = -1
	e.seek(c, place{})
	e.Keys += keys
	e.holders = append(e.holders, len(e.cursors))
	e.cursors = append(e.cursors, c)
	e.prefixes = append(e.prefixes, 0)
}

// seek moves a cursor to the first event from a place on.
func (e *Events) seek(c *cursor, to place) {
	c.place = to
	if c.heap != nil && to.number < len(c.refs) {
		c.key, c.rest = cutKey(c.inHeap(to.number))
		return
	}
	for c.place.number < len(c.blocks) && (c.place.number == c.number || e.load(c)) {
		if c.place.offset == len(c.data) {
			c.place = place{number: c.place.number + 1}
			continue
		}
		event := firstEvent(c.data[c.place.offset:])
		c.bytes = len(event)
		if e.cuts == nil || !isCut(event, e.cuts) {
			c.key, c.rest = cutKey(event)
			return
		}
		c.place.offset += c.bytes
	}
	c.key = nil
	c.rest = nil
}

func (e *Events) load(c *cursor) bool {
	if c.loadedFor == e.keysSeen {
		c.older = nil // One key spans both, so the collector must judge when it is free.
	}
	data, err := c.spill.read(c.older, c.blocks[c.place.number])
	e.err = cmp.Or(e.err, err)
	if err == nil {
		c.data, c.older, c.number, c.loadedFor = data, c.data, c.place.number, e.keysSeen
	}
	return err == nil
}

// NextKey moves to the next key, once Next has returned all events of the current one. It returns nil at the end.
func (e *Events) NextKey() []byte {
	for _, i := range slices.Backward(e.holders) {
		if key := e.cursors[i].key; key != nil {
			e.prefixes[i] = window(key, 0)
		} else {
			e.cursors = slices.Delete(e.cursors, i, i+1)
			e.prefixes = slices.Delete(e.prefixes, i, i+1)
		}
	}
	e.holders = e.holders[:0]
	e.current = 0
	e.keysSeen++
	if len(e.cursors) == 0 || e.err != nil {
		return nil
	}
	lowest := slices.Min(e.prefixes)
	holders := e.holders[:len(e.cursors)]
	count := 0
	for i, prefix := range e.prefixes {
		holders[count] = i
		if prefix == lowest {
			count++
		}
	}
	e.holders = holders[:count]
	e.key = e.cursors[holders[0]].key
	if count > 1 && len(e.key) > 8 {
		e.breakTies()
	}
	for _, i := range e.holders {
		e.cursors[i].start = e.cursors[i].place
	}
	return e.key
}

// breakTies keeps the holders whose whole key is the lowest.
func (e *Events) breakTies() {
	tied := e.holders[1:]
	e.holders = e.holders[:1]
	for _, i := range tied {
		if order := bytes.Compare(e.cursors[i].key, e.key); order < 0 {
			e.holders = append(e.holders[:0], i)
			e.key = e.cursors[i].key
		} else if order == 0 {
			e.holders = append(e.holders, i)
		}
	}
}

// Next returns the current key's next event, or nil. The event is good until the next call, and its strings until the
// next key.
func (e *Events) Next() *value.Event {
	if e.current == len(e.holders) {
		return nil
	}
	c := e.cursors[e.holders[e.current]]
	if c.key == nil {
		return nil // It could not be read again.
	}
	readEvent(c.rest, &e.event)
	if c.heap != nil {
		e.seek(c, place{number: c.place.number + 1})
	} else {
		e.seek(c, place{c.place.number, c.place.offset + c.bytes})
	}
	if c.key == nil || string(c.key) != string(e.key) {
		e.current++
	}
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

// Err returns what has kept events from being read. Those that were returned are then not all.
func (e *Events) Err() error { return e.err }

// Mark is a place among the events of a key.
type Mark struct {
	holder int
	place  place
}

// Mark returns the place before the next event.
func (e *Events) Mark() Mark {
	if e.current == len(e.holders) {
		return Mark{holder: e.current}
	}
	return Mark{e.current, e.cursors[e.holders[e.current]].place}
}

// Rewind goes back to a mark of the current key.
func (e *Events) Rewind(m Mark) {
	for at := m.holder; at <= min(e.current, len(e.holders)-1); at++ {
		if c := e.cursors[e.holders[at]]; at == m.holder {
			e.seek(c, m.place)
		} else {
			e.seek(c, c.start)
		}
	}
	e.current = m.holder
}
