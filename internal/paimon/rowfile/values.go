package rowfile

import (
	"encoding/binary"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

// A ROW is a bitmap of its nulls, and then its other values. An ARRAY is the same after its size, but a vector has no bitmap.
// A MAP is an array of its keys and one of its values.

// appendMembers appends every step-th member from the first on.
func appendMembers(dst []byte, t *schema.Type, members []value.Value, first, step int) []byte {
	bitmap := len(dst)
	if !t.IsVector() {
		dst = append(dst, make([]byte, (len(members)/step+7)/8)...)
	}
	for i := first; i < len(members); i += step {
		if members[i].Valid || t.IsVector() {
			dst = appendValue(dst, t.Member(i), members[i])
		} else {
			dst[bitmap+i/step/8] |= 1 << (i / step % 8)
		}
	}
	return dst
}

func appendValue(dst []byte, t *schema.Type, v value.Value) []byte {
	switch {
	case t.Kind == schema.Row:
		return appendMembers(dst, t, v.Members(nil), 0, 1)
	case t.Kind.IsNested():
		members := v.Members(nil)
		lists := len(t.Fields)
		for list := range lists {
			dst = appendMembers(binary.AppendUvarint(dst, uint64(len(members)/lists)), t, members, list, lists)
		}
		return dst
	case t.Kind.IsText(), t.Kind.IsBytes():
		return wire.AppendSized(dst, value.Bytes(v.S))
	case wire.NeedsLength(t):
		return wire.AppendSized(dst, wire.AppendAtom(nil, t, v))
	}
	return wire.AppendAtom(dst, t, v)
}

// readMembers appends some values. They are all of one list, or for -1 the fields of a ROW.
func readMembers(dst []value.Value, c *wire.Cursor, t *schema.Type, count int64, list int) []value.Value {
	var bitmap []byte
	if !t.IsVector() {
		bitmap = c.Take(count/8 + min(1, count%8))
	}
	for i := 0; int64(i) < count && !c.Failed; i++ {
		var v value.Value
		if member := t.Member(i); bitmap == nil || bitmap[i/8]&(1<<(i%8)) == 0 {
			if list >= 0 {
				member = t.Member(list)
			}
			v = readValue(c, member)
		}
		dst = append(dst, v)
	}
	return dst
}

func readValue(c *wire.Cursor, t *schema.Type) value.Value {
	switch {
	case t.Kind == schema.Row:
		return value.Nest(readMembers(nil, c, t, int64(len(t.Fields)), -1))
	case t.Kind == schema.Array:
		return value.Nest(readMembers(nil, c, t, c.Uvarint(), 0))
	case t.Kind == schema.Map:
		keys := readMembers(nil, c, t, c.Uvarint(), 0)
		values := readMembers(nil, c, t, c.Uvarint(), 1)
		var entries []value.Value
		for c.Failed = c.Failed || len(keys) != len(values); !c.Failed && len(keys) > 0; keys, values = keys[1:], values[1:] {
			entries = append(entries, keys[0], values[0])
		}
		return value.Nest(entries)
	case wire.NeedsLength(t):
		return c.Atom(t, c.Sized())
	}
	return c.Fixed(t)
}
