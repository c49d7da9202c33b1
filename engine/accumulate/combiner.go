package accumulate

import (
	"encoding/binary"
	"errors"

	"merger/internal/value"
)

// A delta is what some rows change in one group: in its totals (the small summaries that calls keep), and in the count
// of at most one entry of a set. Its key is
//
//	the group's key   0
//	the group's key   the set's number, from 1   the entry
//
// The group's key has its columns in the encoding of value.AppendSortable, or is one zero byte if there are none. The
// set's number is encoded by value.AppendSortableInt, and takes its place among the calls that have a set. So sorted
// deltas come group by group, set by set, and entry by entry. A delta's value is
//
//	the length of the group's key   the number of rows added, less those taken back   [the key's cells   totals]
//
// Each row has one main delta, which has the part in brackets, and also serves the first set that takes the row. So a
// row needs further deltas only if several sets take it. The numbers are varints, and the cells are sized.

const (
	// heldDeltaBytes and heldTotalBytes estimate the memory of a delta that a Combiner holds.
	heldDeltaBytes = 160
	heldTotalBytes = 176
	// bypassFactor says for how many rows a Combiner holds no deltas, for each row that it has held in vain.
	bypassFactor = 16
)

// Combiner turns rows into deltas. It holds deltas in a hash table, and adds later rows with the same key to them, so
// that a few large groups give few deltas. If keys seldom repeat, it bypasses the table for a while.
type Combiner struct {
	*Grouping
	emit     func(key, delta []byte) error
	bytesMax int

	held      map[string]*heldDelta
	heldBytes int
	// heldRows counts the additions to the held deltas.
	heldRows int
	// last is the held delta that was used last, or nil. It saves a look-up.
	last *heldDelta
	// bypassing is the number of deltas that are still to be emitted at once.
	bypassing int

	// These are reused for each row.
	single       heldDelta
	key, encoded []byte
	values       []value.Value
}

type heldDelta struct {
	key           string
	groupKeyBytes int
	count         int64
	// isMain is set if cells and totals are in use. The main deltas and the others never share a key in the hash table.
	isMain bool
	cells  []byte
	// totals has a total for each call of Grouping.plain.
	totals []total
}

// NewCombiner returns a Combiner that holds about bytesMax bytes at most. Emit must copy what it keeps.
func (g *Grouping) NewCombiner(bytesMax int, emit func(key, delta []byte) error) *Combiner {
	width := len(g.keys)
	for i := range g.calls {
		width = max(width, len(g.calls[i].arguments))
	}
	return &Combiner{
		Grouping: g,
		emit:     emit,
		bytesMax: bytesMax,
		held:     map[string]*heldDelta{},
		single:   heldDelta{totals: g.newPlainTotals()},
		values:   make([]value.Value, width),
	}
}

func (g *Grouping) newPlainTotals() []total {
	totals := make([]total, len(g.plain))
	for i, number := range g.plain {
		totals[i] = g.calls[number].newTotal()
	}
	return totals
}

// Add adds a row with an id if sign is 1, and takes it back if sign is -1.
func (c *Combiner) Add(row []value.Value, id []byte, sign int64) error {
	if sign < 0 && !c.retracts {
		return errors.New("bug: a row is taken back from a group whose input only adds rows")
	}
	c.key = c.key[:0]
	for i := range c.keys {
		c.key = value.AppendSortable(c.key, c.keys[i].dataType, row[c.keys[i].index])
	}
	if len(c.keys) == 0 {
		c.key = append(c.key, onlyGroupKey...)
	}
	groupKeyBytes := len(c.key)
	isMain := true
	for i, number := range c.withSets {
		call := &c.calls[number]
		if !call.takes(row) {
			continue
		}
		c.key = value.AppendSortableInt(c.key[:groupKeyBytes], int64(i+1))
		c.key = call.appendEntry(c.key, row, id, c.values)
		if err := c.addToDelta(groupKeyBytes, isMain, row, sign); err != nil {
			return err
		}
		isMain = false
	}
	if !isMain {
		return nil
	}
	c.key = append(c.key, 0)
	return c.addToDelta(groupKeyBytes, true, row, sign)
}

// addToDelta adds a row to the delta whose key is c.key.
func (c *Combiner) addToDelta(groupKeyBytes int, isMain bool, row []value.Value, sign int64) error {
	if c.bypassing > 0 {
		c.bypassing--
		c.begin(&c.single, groupKeyBytes, isMain, row)
		c.addRow(&c.single, row, sign)
		return c.emitDelta(c.key, &c.single)
	}

	c.key = append(c.key, byte(value.Bool(isMain).N)) // This byte is only for the hash table.
	if c.last == nil || c.last.key != string(c.key) {
		c.last = c.held[string(c.key)]
	}
	if c.last == nil {
		c.last = &heldDelta{key: string(c.key)}
		if isMain {
			c.last.totals = c.newPlainTotals()
		}
		c.begin(c.last, groupKeyBytes, isMain, row)
		c.held[c.last.key] = c.last
		c.heldBytes += heldDeltaBytes + len(c.key) + len(c.last.cells) + heldTotalBytes*len(c.last.totals)
	}
	c.heldBytes += c.addRow(c.last, row, sign)
	c.heldRows++
	if c.heldBytes < c.bytesMax {
		return nil
	}
	if c.heldRows < 2*len(c.held) {
		c.bypassing = bypassFactor * c.heldRows
	}
	return c.Flush()
}

// begin makes a delta an empty one for the group of a row.
func (c *Combiner) begin(delta *heldDelta, groupKeyBytes int, isMain bool, row []value.Value) {
	delta.groupKeyBytes = groupKeyBytes
	delta.count = 0
	delta.isMain = isMain
	if !isMain {
		return
	}
	for i := range c.keys {
		c.values[i] = c.keys[i].read(row)
	}
	delta.cells = value.AppendCells(delta.cells[:0], c.values[:len(c.keys)])
	for _, total := range delta.totals {
		total.reset()
	}
}

func (c *Combiner) addRow(delta *heldDelta, row []value.Value, sign int64) (grown int) {
	delta.count += sign
	if !delta.isMain {
		return 0
	}
	for i, number := range c.plain {
		if call := &c.calls[number]; call.takes(row) {
			grown += delta.totals[i].add(call.valueIn(row), sign)
		}
	}
	return grown
}

func (c *Combiner) emitDelta(key []byte, delta *heldDelta) error {
	encoded := binary.AppendVarint(c.encoded[:0], int64(delta.groupKeyBytes))
	encoded = binary.AppendVarint(encoded, delta.count)
	if delta.isMain {
		encoded = appendSized(encoded, delta.cells)
		for _, total := range delta.totals {
			encoded = total.appendTo(encoded)
		}
	}
	c.encoded = encoded
	return c.emit(key, encoded)
}

// Flush emits the deltas that are held. It must be called after the last row.
func (c *Combiner) Flush() error {
	for key, delta := range c.held {
		if err := c.emitDelta(value.Bytes(key[:len(key)-1]), delta); err != nil {
			return err
		}
	}
	clear(c.held)
	c.heldBytes = 0
	c.heldRows = 0
	c.last = nil
	return nil
}

// onlyGroupKey is the key of the one group of an aggregation without keys.
const onlyGroupKey = "\x00"

// OnlyGroupKey returns the key of the one group that there always is if there are no key columns. Otherwise it returns
// nil.
func (g *Grouping) OnlyGroupKey() []byte {
	if len(g.keys) > 0 {
		return nil
	}
	return []byte(onlyGroupKey)
}

// GroupKeyOf returns the part of a delta's key that is the key of its group.
func GroupKeyOf(key, delta []byte) []byte {
	length, _ := binary.Varint(delta)
	return key[:length]
}
