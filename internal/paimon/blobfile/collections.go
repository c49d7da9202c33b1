package blobfile

import (
	"encoding/binary"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

// The payload of an ARRAY or a MAP has a list for its elements, or one for its keys and one for its values:
//
//	magic (4 bytes)  version (1)  count (4)  each list's bytes  each list's lengths  the size of each of those (4)
var collectionMagic = map[schema.Kind]int64{schema.Array: 1094861634, schema.Map: 1296188226}

func (w *Writer) putCollection(v value.Value) (err error) {
	members := v.Members(nil)
	lists := len(w.typ.Fields)
	head := append(binary.LittleEndian.AppendUint32(nil, uint32(collectionMagic[w.typ.Kind])), version)
	w.put(binary.LittleEndian.AppendUint32(head, uint32(len(members)/lists)))
	var indexes, sizes []byte
	for list := range lists {
		var lengths []int64
		for i := list; i < len(members) && err == nil; i += lists {
			start := w.size
			if t := w.typ.Member(i); !members[i].Valid {
				start -= nullLength
			} else if t.Blob {
				err = w.putBlob(members[i].S, false)
			} else {
				w.put(wire.AppendAtom(nil, t, members[i]))
			}
			lengths = append(lengths, w.size-start)
		}
		index := wire.AppendDeltas(nil, lengths)
		indexes = append(indexes, index...)
		sizes = binary.LittleEndian.AppendUint32(sizes, uint32(len(index)))
	}
	w.put(append(indexes, sizes...))
	return err
}

func parseCollection(c *wire.Cursor, t *schema.Type) value.Value {
	known := c.Int(4) == collectionMagic[t.Kind] && c.Int(1) == version
	count := c.Int(4)
	lists := len(t.Fields)
	sizes := c.TakeLast(4 * int64(lists))
	lengths := make([][]int64, lists)
	for list := lists - 1; list >= 0; list-- {
		lengths[list] = c.Deltas(c.TakeLast(sizes.TakeLast(4).Int(4)).Rest)
		known = known && int64(len(lengths[list])) == count
	}
	c.Failed = c.Failed || !known
	if c.Failed {
		return value.Value{}
	}
	members := make([]value.Value, int(count)*lists)
	for list := range lists {
		for i, length := range lengths[list] {
			if length != nullLength {
				members[i*lists+list] = c.Atom(t.Member(list), c.Take(length))
			}
		}
	}
	c.Failed = c.Failed || len(c.Rest) > 0
	return value.Nest(members)
}
