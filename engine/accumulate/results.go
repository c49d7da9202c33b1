package accumulate

import (
	"errors"
	"fmt"

	"merger/internal/value"
)

// This file computes the results of the calls that keep only a set: a sorted multiset of entries, each of which holds
// the arguments of a row. The head of a set is its first entries, each with its count. A list's head has all entries.

// resultOf returns the call's result for the head of its set. The result may point into the head.
func (c *call) resultOf(head []byte) (value.Value, error) {
	entries := headReader{decoder: decoder{rest: head}}
	var result value.Value
	var err error
	switch c.Function {
	case "LISTAGG":
		result = entries.joined("", c.Separator, "")
	case "JSON_ARRAYAGG":
		result = entries.joined("[", ",", "]")
	case "JSON_OBJECTAGG":
		result, err = entries.object()
	case "ARRAY_AGG":
		result = entries.array()
	default:
		entries.next()
		result = entries.arguments[0]
	}
	if entries.isDamaged {
		return value.Value{}, ErrDamaged
	}
	return result, err
}

// headReader walks the entries of a head.
type headReader struct {
	decoder
	arguments [2]value.Value
	count     int64
}

// next moves to the next entry, and reports whether there is one.
func (h *headReader) next() bool {
	if len(h.rest) == 0 {
		return false
	}
	if !readEntry(h.sized(), h.arguments[:]) {
		h.fail()
	}
	h.count = h.varint()
	return !h.isDamaged
}

// appendText appends a text, or JSON's null.
func appendText(dst []byte, text value.Value) []byte {
	if !text.Valid {
		return append(dst, "null"...)
	}
	return append(dst, text.S...)
}

// joined returns the entries' texts between brackets. It returns NULL if there are neither entries nor brackets.
func (h *headReader) joined(opening, separator, closing string) value.Value {
	if len(h.rest) == 0 && opening == "" {
		return value.Value{}
	}
	text := []byte(opening)
	for before := ""; h.next(); before = separator {
		text = appendText(append(text, before...), h.arguments[0])
	}
	return value.Text(value.View(append(text, closing...)))
}

// array returns NULL if there are no entries.
func (h *headReader) array() value.Value {
	var elements []value.Value
	for h.next() {
		elements = append(elements, h.arguments[0])
	}
	if elements == nil {
		return value.Value{}
	}
	return value.Nest(elements)
}

// object returns a JSON object whose members are sorted by key.
func (h *headReader) object() (value.Value, error) {
	text := []byte("{")
	var previous value.Value
	for h.next() {
		key := h.arguments[0]
		switch {
		case !key.Valid:
			return value.Value{}, errors.New("a key of JSON_OBJECTAGG is NULL; leave such rows out with FILTER")
		case h.count > 1, key == previous:
			return value.Value{}, fmt.Errorf("JSON_OBJECTAGG has the key %s twice; GROUP BY that key in a subquery",
				value.Excerpt(key.S))
		case previous.Valid:
			text = append(text, ',')
		}
		text = appendText(append(value.AppendQuoted(text, key.S), ':'), h.arguments[1])
		previous = key
	}
	return value.Text(value.View(append(text, '}'))), nil
}
