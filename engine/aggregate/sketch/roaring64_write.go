package sketch

import (
	"bytes"
	"maps"
	"slices"
)

func unionRoaring64(sets ...[]byte) ([]byte, error) {
	union := set64{}
	for _, data := range sets {
		if err := union.addSerialised(data); err != nil {
			return nil, err
		}
	}
	return union.serialise(), nil
}

// serialise returns the set as Java's Roaring64Bitmap, whose layout roaring64_read.go gives. It puts all containers
// into one array, in the order of their keys.
func (s set64) serialise() []byte {
	if len(s) == 0 {
		return []byte{0}
	}
	keys := slices.SortedFunc(maps.Keys(s), func(a, b highBits) int { return bytes.Compare(a[:], b[:]) })
	out := littleEndian.AppendUint64([]byte{1}, uint64(len(keys)))
	out = appendNode(out, keys, 0, 0)

	const arrays, lastArray = 1, 0
	out = littleEndian.AppendUint32(out, arrays)
	out = append(out, 0xfe)
	out = littleEndian.AppendUint32(out, uint32(len(keys)))
	for _, key := range keys {
		out = append(out, 1)
		out = appendContainer(out, s[key].ToArray())
	}
	out = littleEndian.AppendUint64(out, uint64(len(keys)))
	out = littleEndian.AppendUint32(out, lastArray)
	return littleEndian.AppendUint32(out, uint32(len(keys)-1))
}

// appendNode appends the subtree of sorted keys whose first depth bytes are equal. The containers of the keys have
// consecutive numbers, from firstContainer on.
func appendNode(out []byte, keys []highBits, firstContainer, depth int) []byte {
	if len(keys) == 1 {
		out = append(out, leafNode, 0, 0, 0) // A leaf has no children and no prefix.
		out = append(out, keys[0][:]...)
		return littleEndian.AppendUint64(out, uint64(firstContainer))
	}
	// The node branches at the first byte in which the keys differ. Each child has one value of that byte, its label.
	branch := depth
	for keys[0][branch] == keys[len(keys)-1][branch] {
		branch++
	}
	var labels []byte
	var childStarts []int
	for i, key := range keys {
		if i == 0 || key[branch] != keys[i-1][branch] {
			labels = append(labels, key[branch])
			childStarts = append(childStarts, i)
		}
	}
	childStarts = append(childStarts, len(keys))

	nodeType, body := innerNodeBody(labels)
	prefix := keys[0][depth:branch]
	out = append(out, nodeType)
	out = littleEndian.AppendUint16(out, uint16(len(labels)))
	out = append(out, byte(len(prefix)))
	out = append(out, prefix...)
	out = append(out, body...)
	for i := range labels {
		childKeys := keys[childStarts[i]:childStarts[i+1]]
		out = appendNode(out, childKeys, firstContainer+childStarts[i], branch+1)
	}
	return out
}

// innerNodeBody encodes the labels of a node's children, in the smallest type of node that has room for them.
//
// Java packs bytes into words of 4 or 8 bytes, starting at the high end, and then writes each word little-endian. That
// reverses the bytes within each word, as an XOR of the index with 3 or 7 does here.
func innerNodeBody(labels []byte) (nodeType byte, body []byte) {
	switch {
	case len(labels) <= 4:
		body = make([]byte, innerBodyBytes[node4])
		for child, label := range labels {
			body[child^3] = label
		}
		return node4, body
	case len(labels) <= 16:
		body = make([]byte, innerBodyBytes[node16])
		for child, label := range labels {
			body[child^7] = label
		}
		return node16, body
	case len(labels) <= 48:
		// The body maps each label to the index of its child, or to 0xFF.
		body = bytes.Repeat([]byte{0xff}, innerBodyBytes[node48])
		for child, label := range labels {
			body[label^7] = byte(child)
		}
		return node48, body
	}
	// The body is a bitmap of the labels.
	body = make([]byte, innerBodyBytes[node256])
	for _, label := range labels {
		body[label/8] |= 1 << (label % 8)
	}
	return node256, body
}

// appendContainer appends sorted 16-bit values, as the type of container that is smallest for them.
func appendContainer(out []byte, values []uint32) []byte {
	runs := encodeRuns(values)
	arrayBytes := 2 * len(values)
	switch {
	case len(runs) < min(arrayBytes, bitmapContainerBytes-2):
		out = appendContainerHeader(out, runContainer, len(values))
		out = littleEndian.AppendUint16(out, uint16(len(runs)/4))
		return append(out, runs...)
	case arrayBytes <= bitmapContainerBytes:
		out = appendContainerHeader(out, arrayContainer, len(values))
		for _, lowBits := range values {
			out = littleEndian.AppendUint16(out, uint16(lowBits))
		}
		return out
	}
	bitmap := make([]byte, bitmapContainerBytes)
	for _, lowBits := range values {
		bitmap[lowBits/8] |= 1 << (lowBits % 8)
	}
	out = appendContainerHeader(out, bitmapContainer, len(values))
	return append(out, bitmap...)
}

func appendContainerHeader(out []byte, containerType byte, cardinality int) []byte {
	out = append(out, containerType)
	return littleEndian.AppendUint32(out, uint32(cardinality))
}

// encodeRuns returns 4 bytes for each run of consecutive values: the run's first value, and its length less one.
func encodeRuns(values []uint32) (runs []byte) {
	for len(values) > 0 {
		length := 1
		for length < len(values) && values[length] == values[length-1]+1 {
			length++
		}
		runs = littleEndian.AppendUint16(runs, uint16(values[0]))
		runs = littleEndian.AppendUint16(runs, uint16(length-1))
		values = values[length:]
	}
	return runs
}
