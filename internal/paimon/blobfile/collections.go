package blobfile

import (
	"encoding/binary"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

// In a blob file, a payload is the encoding of one row's value. The payload of an ARRAY of blobs has one list, of its
// elements. The payload of a MAP has two lists, of its keys and of its values. With sizes in bytes, the payload is:
//
//	magic (4), version (1), number of elements or entries (4)
//	for each list: the bytes of its members
//	for each list: an index, which is the delta-encoded lengths of its members, with -1 for NULL
//	for each list: the size of that index (4)
var collectionMagic = map[schema.Kind]int64{schema.Array: 1094861634, schema.Map: 1296188226}

// putCollection writes the payload of an ARRAY or a MAP.
func (w *Writer) putCollection(v value.Value) error {
	members := v.Members(nil)
	lists := len(w.typ.Fields)
	head := binary.LittleEndian.AppendUint32(nil, uint32(collectionMagic[w.typ.Kind]))
	head = append(head, version)
	w.put(binary.LittleEndian.AppendUint32(head, uint32(len(members)/lists)))
	var indexes, indexSizes []byte
	for list := range lists {
		var lengths []int64
		// The members of a MAP alternate between keys and values.
		for i := list; i < len(members); i += lists {
			length, err := w.putMember(w.typ.Member(i), members[i])
			if err != nil {
				return err
			}
			lengths = append(lengths, length)
		}
		index := wire.AppendDeltas(nil, lengths)
		indexes = append(indexes, index...)
		indexSizes = binary.LittleEndian.AppendUint32(indexSizes, uint32(len(index)))
	}
	w.put(append(indexes, indexSizes...))
	return nil
}

// putMember writes one element, key or value, and returns its length for the index.
func (w *Writer) putMember(t *schema.Type, member value.Value) (length int64, err error) {
	if !member.Valid {
		return nullLength, nil
	}
	start := w.size
	if t.Blob {
		err = w.putBlob(member.S, false)
	} else {
		w.put(wire.AppendAtom(nil, t, member))
	}
	return w.size - start, err
}

// parseCollection decodes the payload of an ARRAY or a MAP. If the payload is malformed, it sets c.Failed.
func parseCollection(c *wire.Cursor, t *schema.Type) value.Value {
	c.Require(c.Int(4) == collectionMagic[t.Kind])
	c.Require(c.Int(1) == version)
	count := c.Int(4)
	lists := len(t.Fields)
	indexSizes := c.TakeLast(4 * int64(lists))
	lengths := make([][]int64, lists)
	for list := lists - 1; list >= 0; list-- {
		indexSize := indexSizes.TakeLast(4).Int(4)
		lengths[list] = c.Deltas(c.TakeLast(indexSize).Rest)
		c.Require(int64(len(lengths[list])) == count)
	}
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
	c.Require(len(c.Rest) == 0)
	return value.Nest(members)
}
