package state

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"merger/internal/state/manifest"
)

// A state is a list of sorted runs, and the newest run that has a key decides that key's value. A deletion marker is an
// entry that says that a key has no value. An entry is live if it is the newest of its key, and is no deletion marker.

// Reader reads a state as it was when the Reader was opened. It looks up single keys with Get, and walks the live
// entries with Seek and Next. The two do not disturb each other, and both are fastest if their keys ascend.
//
// One goroutine uses a Reader, and must close it.
type Reader struct {
	// finders serve Get, newest run first.
	finders []cursor
	// lastFound is the key of the last Get.
	lastFound []byte

	merged merger
	// hasSought is set once Seek has been called.
	hasSought bool
	// gapStart is a key from which on there is no live entry until the current one.
	gapStart []byte
	// prefix is the one that SeekWithin was given. It is empty after Seek.
	prefix []byte
	err    error
}

// NewReader opens a state. A state that does not exist is empty.
func (d *Draft) NewReader(ctx context.Context, name string) (*Reader, error) {
	state, _ := d.lookUp(name, usesEntries)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return &Reader{
		finders: d.store.newCursors(ctx, state.Runs),
		merged:  merger{cursors: d.store.newCursors(ctx, state.Runs)},
	}, nil
}

func (s *Store) newCursors(ctx context.Context, runs []manifest.Run) []cursor {
	cursors := make([]cursor, len(runs))
	for age, run := range runs {
		cursors[age] = cursor{ctx: ctx, store: s, run: run, age: age}
	}
	return cursors
}

// Get returns a key's value, or nil if it has none. The value is valid until the next Get, and must not be changed.
func (r *Reader) Get(key []byte) ([]byte, error) {
	if bytes.Compare(key, r.lastFound) < 0 {
		for i := range r.finders {
			r.finders[i].rewind()
		}
	}
	r.lastFound = append(r.lastFound[:0], key...)
	for i := range r.finders {
		c := &r.finders[i]
		found, err := c.find(key)
		switch {
		case err != nil:
			return nil, err
		case !found:
			continue
		case c.isDeletion:
			return nil, nil
		case c.value == nil:
			return []byte{}, nil
		}
		return c.value, nil
	}
	return nil, nil
}

// Seek moves to the first live entry at or after a key, and reports whether there is one. After false, check Err.
func (r *Reader) Seek(key []byte) bool { return r.SeekWithin(nil, key) }

// SeekWithin is like Seek, but it and the following calls of Next end at the first key that lacks a prefix. So they
// spend no time on the deletion markers of other prefixes. The key must have the prefix.
func (r *Reader) SeekWithin(prefix, key []byte) bool {
	if r.err != nil {
		return false
	}
	r.prefix = append(r.prefix[:0], prefix...)
	ascends := r.hasSought && bytes.Compare(key, r.gapStart) >= 0
	if ascends && (r.merged.isAtEnd() || bytes.Compare(key, r.Key()) <= 0) {
		return r.skipDeletions()
	}
	r.hasSought = true
	r.gapStart = append(r.gapStart[:0], key...) // The key may be the result of Key, which the seek overwrites.
	r.err = r.merged.seek(r.gapStart, ascends)
	return r.skipDeletions()
}

// Next moves to the next live entry, and reports whether there is one. After false, check Err.
func (r *Reader) Next() bool {
	if !r.isWithinPrefix() {
		return false
	}
	r.gapStart = append(append(r.gapStart[:0], r.Key()...), 0) // This is the lowest key above the current one.
	r.err = r.merged.next()
	return r.skipDeletions()
}

func (r *Reader) skipDeletions() bool {
	for r.isWithinPrefix() {
		if !r.merged.current().isDeletion {
			return true
		}
		r.err = r.merged.next()
	}
	return false
}

// isWithinPrefix reports whether the reader stands at an entry or a deletion marker whose key has the prefix.
func (r *Reader) isWithinPrefix() bool {
	return r.err == nil && !r.merged.isAtEnd() && bytes.HasPrefix(r.Key(), r.prefix)
}

// Key returns the current entry's key. It is valid until the next Seek or Next, and must not be changed.
func (r *Reader) Key() []byte { return r.merged.current().key }

// Value returns the current entry's value. It is valid until the next Seek or Next, and must not be changed.
func (r *Reader) Value() []byte { return r.merged.current().value }

// Err returns the error that has ended Seek or Next, if any.
func (r *Reader) Err() error { return r.err }

// Close closes the reader's files, and returns Err.
func (r *Reader) Close() error {
	for i := range r.finders {
		r.finders[i].close()
	}
	r.merged.close()
	return r.err
}

// merger walks some sorted runs together. It gives each key once, with the key's newest entry, which may be a deletion
// marker.
type merger struct {
	cursors []cursor
	// queue holds the cursors that stand at an entry, by key and then by age.
	queue []*cursor
}

func (m *merger) isAtEnd() bool { return len(m.queue) == 0 }

func (m *merger) current() *cursor { return m.queue[0] }

func compareCursors(a, b *cursor) int { return cmp.Or(bytes.Compare(a.key, b.key), a.age-b.age) }

// seek moves to the first key at or after a key. Ascends says that the key is above the current one.
func (m *merger) seek(key []byte, ascends bool) error {
	m.queue = m.queue[:0]
	for i := range m.cursors {
		c := &m.cursors[i]
		if !ascends {
			c.rewind()
		}
		if err := c.seek(key); err != nil {
			return err
		}
		if c.hasEntry {
			m.queue = append(m.queue, c)
		}
	}
	slices.SortFunc(m.queue, compareCursors)
	return nil
}

// next moves to the next key.
func (m *merger) next() error {
	for len(m.queue) > 1 && bytes.Equal(m.queue[1].key, m.queue[0].key) {
		if err := m.advance(1); err != nil {
			return err
		}
	}
	return m.advance(0)
}

// advance moves the cursor at a place in the queue to its next entry, and restores the queue's order.
func (m *merger) advance(at int) error {
	c := m.queue[at]
	if err := c.next(); err != nil {
		return err
	}
	if !c.hasEntry {
		m.queue = slices.Delete(m.queue, at, at+1)
		return nil
	}
	for ; at+1 < len(m.queue) && compareCursors(c, m.queue[at+1]) > 0; at++ {
		m.queue[at] = m.queue[at+1]
	}
	m.queue[at] = c
	return nil
}

func (m *merger) close() {
	for i := range m.cursors {
		m.cursors[i].close()
	}
	m.queue = nil
}
