package sketch

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
)

var le = binary.LittleEndian

func uniteRoaring64(sets ...[]byte) ([]byte, error) {
	all := set64{}
	for _, data := range sets {
		if err := all.add(data); err != nil {
			return nil, err
		}
	}
	if len(all) == 0 {
		return []byte{0}, nil
	}
	keys := slices.SortedFunc(maps.Keys(all), func(a, b [keyBytes]byte) int { return bytes.Compare(a[:], b[:]) })
	count := len(keys)
	out := appendNode(le.AppendUint64([]byte{1}, uint64(count)), keys, 0, 0)
	out = le.AppendUint32(append(le.AppendUint32(out, 1), 0xfe), uint32(count))
	for _, key := range keys {
		out = appendContainer(append(out, 1), all[key].ToArray())
	}
	return le.AppendUint32(le.AppendUint32(le.AppendUint64(out, uint64(count)), 0), uint32(count-1)), nil
}

// appendNode writes the tree of sorted keys that agree up to depth. Their containers are numbered from first.
func appendNode(out []byte, keys [][keyBytes]byte, first, depth int) []byte {
	if len(keys) == 1 {
		return le.AppendUint64(append(append(out, leafNode, 0, 0, 0), keys[0][:]...), uint64(first))
	}
	split := depth
	for keys[0][split] == keys[len(keys)-1][split] {
		split++
	}
	var labels []byte
	var starts []int
	for i, key := range keys {
		if i == 0 || key[split] != keys[i-1][split] {
			labels = append(labels, key[split])
			starts = append(starts, i)
		}
	}
	kind, body := nodeBody(labels)
	out = append(le.AppendUint16(append(out, kind), uint16(len(labels))), byte(split-depth))
	out = append(append(out, keys[0][depth:split]...), body...)
	starts = append(starts, len(keys))
	for i := range labels {
		out = appendNode(out, keys[starts[i]:starts[i+1]], first+starts[i], split+1)
	}
	return out
}

// nodeBody spells the labels of a node's children. Java packs them into words from the top, and writes each word
// from the bottom.
func nodeBody(labels []byte) (kind byte, body []byte) {
	for kind = node4; len(labels) > [...]int{4, 16, 48, 256}[kind]; {
		kind++
	}
	body = make([]byte, bodyBytes[kind])
	if kind == node48 {
		body = bytes.Repeat([]byte{0xff}, len(body))
	}
	for i, label := range labels {
		switch kind {
		case node4:
			body[i^3] = label
		case node16:
			body[i^7] = label
		case node48:
			body[label^7] = byte(i)
		default:
			body[label/8] |= 1 << (label % 8)
		}
	}
	return kind, body
}

// appendContainer writes sorted values in whichever form is smallest.
func appendContainer(out []byte, values []uint32) []byte {
	var runs []byte
	for start, end := 0, 1; start < len(values); start, end = end, end+1 {
		for end < len(values) && values[end] == values[end-1]+1 {
			end++
		}
		runs = le.AppendUint16(le.AppendUint16(runs, uint16(values[start])), uint16(end-start-1))
	}
	head := func(kind byte) []byte { return le.AppendUint32(append(out, kind), uint32(len(values))) }
	switch {
	case len(runs) < min(2*len(values), bitmapBytes-2):
		return append(le.AppendUint16(head(runContainer), uint16(len(runs)/4)), runs...)
	case 2*len(values) <= bitmapBytes:
		out = head(arrayContainer)
		for _, v := range values {
			out = le.AppendUint16(out, uint16(v))
		}
		return out
	}
	bits := make([]byte, bitmapBytes)
	for _, v := range values {
		bits[v/8] |= 1 << (v % 8)
	}
	return append(head(bitmapContainer), bits...)
}
