package rowfile

import (
	"encoding/binary"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

// Paimon's row-oriented files encode a whole row as a ROW. Nested values are encoded like this:
//
//	ROW      a bitmap of the null fields, and then the fields that are not null
//	ARRAY    the number of elements, a bitmap of the null elements, and then the elements that are not null
//	VECTOR   like ARRAY, but without the bitmap
//	MAP      an ARRAY of the keys, and then an ARRAY of the values

// appendMembers appends a null bitmap and the values of members[first], members[first+step] and so on. A step of 2
// picks the keys or the values of a MAP, whose members alternate between the two.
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

// appendValue appends a value that is not null.
func appendValue(dst []byte, t *schema.Type, v value.Value) []byte {
	switch {
	case t.Kind == schema.Row:
		return appendMembers(dst, t, v.Members(nil), 0, 1)
	case t.Kind.IsNested():
		members := v.Members(nil)
		lists := len(t.Fields)
		for list := range lists {
			dst = binary.AppendUvarint(dst, uint64(len(members)/lists))
			dst = appendMembers(dst, t, members, list, lists)
		}
		return dst
	case t.Kind.IsText(), t.Kind.IsBytes():
		return wire.AppendSized(dst, value.Bytes(v.S))
	case wire.NeedsLength(t):
		return wire.AppendSized(dst, wire.AppendAtom(nil, t, v))
	}
	return wire.AppendAtom(dst, t, v)
}

// rowFields tells readMembers to read the fields of a ROW, which each have their own type.
const rowFields = -1

// readMembers reads a null bitmap and count values, and appends the values to dst. The argument list says which members
// of t these are: 0 for the elements of an ARRAY or the keys of a MAP, 1 for the values of a MAP, or rowFields.
func readMembers(dst []value.Value, c *wire.Cursor, t *schema.Type, count int64, list int) []value.Value {
	var bitmap []byte
	if !t.IsVector() {
		bitmap = c.Take(count/8 + min(1, count%8)) // (count+7)/8 could overflow if count is damaged.
	}
	for i := 0; int64(i) < count && !c.Failed; i++ {
		isNull := bitmap != nil && bitmap[i/8]&(1<<(i%8)) != 0
		switch {
		case isNull:
			dst = append(dst, value.Value{})
		case list == rowFields:
			dst = append(dst, readValue(c, t.Member(i)))
		default:
			dst = append(dst, readValue(c, t.Member(list)))
		}
	}
	return dst
}

// readValue reads what appendValue wrote.
func readValue(c *wire.Cursor, t *schema.Type) value.Value {
	switch {
	case t.Kind == schema.Row:
		return value.Nest(readMembers(nil, c, t, int64(len(t.Fields)), rowFields))
	case t.Kind == schema.Array:
		return value.Nest(readMembers(nil, c, t, c.Uvarint(), 0))
	case t.Kind == schema.Map:
		keys := readMembers(nil, c, t, c.Uvarint(), 0)
		values := readMembers(nil, c, t, c.Uvarint(), 1)
		c.Require(len(keys) == len(values))
		if c.Failed {
			return value.Nest(nil)
		}
		var entries []value.Value
		for i := range keys {
			entries = append(entries, keys[i], values[i])
		}
		return value.Nest(entries)
	case wire.NeedsLength(t):
		return c.Atom(t, c.Sized())
	}
	return c.Fixed(t)
}
