package sketch

import (
	"encoding/binary"
	"errors"

	"github.com/RoaringBitmap/roaring/v2"
)

// Java's Roaring64Bitmap is not the portable layout. It is a radix tree from the high 48 bits of a value to the number
// of a container, which holds the low 16. All numbers are little-endian.
//
//	0, if it is empty; or 1, the number of keys (8), the root node, the containers
//	node        type (1)  children (2)  prefix length (1)  prefix  body  the children in key order
//	leaf body   key (6, big-endian)  container's array (high 4) and place (low 4)
//	containers  arrays (4), each: 0xFE  length (4)  slots; then count (8)  last array (4)  last place (4)
//	slot        0, or 1  type (1)  cardinality (4)  values
const (
	node4 = iota
	node16
	node48
	node256
	leafNode

	keyBytes = 6
)

// The types of container.
const (
	runContainer = iota
	bitmapContainer
	arrayContainer

	bitmapBytes = 8192
)

var (
	bodyBytes = [...]int{node4: 4, node16: 16, node48: 256, node256: 32}

	errRoaring64 = errors.New("the bytes do not follow its layout")
)

// set64 maps the high bits of values to their low bits.
type set64 map[[keyBytes]byte]*roaring.Bitmap

type reader64 struct {
	rest []byte
	bad  bool
	// keys maps the numbers of containers to their keys.
	keys map[uint64][keyBytes]byte
}

// take returns zeros past the end.
func (r *reader64) take(n int) []byte {
	if n > len(r.rest) {
		r.rest = nil
		r.bad = true
		return make([]byte, min(n, 8))
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader64) number(size int) uint64 {
	var wide [8]byte
	copy(wide[:], r.take(size))
	return binary.LittleEndian.Uint64(wide[:])
}

// add unites a serialised set with s.
func (s set64) add(data []byte) error {
	r := &reader64{rest: data, keys: map[uint64][keyBytes]byte{}}
	if tag := r.number(1); tag != 1 {
		if tag != 0 || len(data) != 1 {
			return errRoaring64
		}
		return nil
	}
	r.take(8)
	r.node(0)
	for array, arrays := uint64(0), r.number(4); array < arrays && !r.bad; array++ {
		r.take(1)
		for place, places := uint64(0), r.number(4); place < places && !r.bad; place++ {
			if r.number(1) == 0 {
				continue
			}
			values := r.container()
			if key, used := r.keys[array<<32|place]; used && s[key] != nil {
				s[key].Or(values)
			} else if used && !values.IsEmpty() {
				s[key] = values
			}
			delete(r.keys, array<<32|place)
		}
	}
	r.take(16)
	if r.bad || len(r.keys) > 0 {
		return errRoaring64
	}
	return nil
}

func (r *reader64) node(depth int) {
	kind := r.number(1)
	children := r.number(2)
	r.take(int(r.number(1)))
	switch {
	case kind == leafNode:
		key := [keyBytes]byte(r.take(keyBytes))
		r.keys[r.number(8)] = key
	case kind > leafNode || depth == keyBytes:
		r.bad = true
	default:
		for r.take(bodyBytes[kind]); children > 0 && !r.bad; children-- {
			r.node(depth + 1)
		}
	}
}

func (r *reader64) container() *roaring.Bitmap {
	values := roaring.New()
	switch kind, count := r.number(1), r.number(4); kind {
	case runContainer:
		for runs := r.number(2); runs > 0 && !r.bad; runs-- {
			start := r.number(2)
			end := start + r.number(2) + 1
			values.AddRange(start, end)
			r.bad = r.bad || end > 1<<16
		}
	case bitmapContainer:
		words := make([]uint64, bitmapBytes/8)
		for i := range words {
			words[i] = r.number(8)
		}
		values.FromDense(words, true)
	case arrayContainer:
		for ; count > 0 && !r.bad; count-- {
			values.Add(uint32(r.number(2)))
		}
	default:
		r.bad = true
	}
	return values
}
