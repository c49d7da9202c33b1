package accumulate

import (
	"encoding/binary"

	"merger/internal/value"
	"merger/schema"
)

// total is the small summary that a call keeps of a group's values.
type total interface {
	// add adds a value if sign is 1, and takes it back if sign is -1. A total that holds a text returns the bytes by
	// which its memory has grown.
	add(v value.Value, sign int64) (grown int)
	// appendTo encodes the total, for merge.
	appendTo(dst []byte) []byte
	// merge adds the values of another total.
	merge(d *decoder)
	reset()
	// result returns the call's result, which is valid until the total changes.
	result() (value.Value, error)
}

// newTotal returns nil for a call that keeps only a set.
func (c *call) newTotal() total {
	switch {
	case c.use == forFirst, c.use == forList:
		return nil
	case c.Function == "COUNT":
		return new(counter)
	case c.Function == "MIN":
		return &extreme{dataType: c.arguments[0].dataType, direction: -1}
	case c.Function == "MAX":
		return &extreme{dataType: c.arguments[0].dataType, direction: 1}
	}
	return newMoments(c)
}

// counter is the total of COUNT. It is stored as a varint.
type counter int64

func (c *counter) add(_ value.Value, sign int64) int {
	*c += counter(sign)
	return 0
}

func (c *counter) appendTo(dst []byte) []byte { return binary.AppendVarint(dst, int64(*c)) }

func (c *counter) merge(d *decoder) { *c += counter(d.varint()) }

func (c *counter) reset() { *c = 0 }

func (c *counter) result() (value.Value, error) { return value.Int(int64(*c)), nil }

// extreme is the total of MIN or MAX over rows that are never taken back. It is stored as the length of a cell (see
// value.AppendCells) in a uvarint, and that cell. The length is 0 if there is no value.
type extreme struct {
	dataType *schema.Type
	// direction is -1 for MIN and 1 for MAX.
	direction int
	best      [1]value.Value
	// text is the memory of the best value's string.
	text []byte
}

func (e *extreme) add(v value.Value, _ int64) (grown int) {
	if e.best[0].Valid && value.Compare(e.dataType, v, e.best[0]) != e.direction {
		return 0
	}
	if v.S != "" {
		before := cap(e.text)
		e.text = append(e.text[:0], v.S...)
		v.S = value.View(e.text)
		grown = cap(e.text) - before
	}
	e.best[0] = v
	return grown
}

func (e *extreme) appendTo(dst []byte) []byte {
	var short [32]byte
	return appendSized(dst, value.AppendCells(short[:0], e.best[:]))
}

func (e *extreme) merge(d *decoder) {
	var other [1]value.Value
	if !value.DecodeCells(d.sized(), other[:]) {
		d.fail()
	} else if other[0].Valid {
		e.add(other[0], 1)
	}
}

func (e *extreme) reset() { e.best[0] = value.Value{} }

func (e *extreme) result() (value.Value, error) { return e.best[0], nil }
