package sketch

import (
	"errors"

	"github.com/RoaringBitmap/roaring/v2"
)

// Java's Roaring64Bitmap does not use Roaring's portable format, so no Go library reads it. It splits each value into a
// key, the high 48 bits, and the low 16 bits. A container holds the low bits of all values with one key. An adaptive
// radix tree maps each key to the number of its container. Sizes are in bytes here, and numbers are little-endian:
//
//	bitmap      0, if it is empty; or 1, the number of keys (8), the root node, the containers
//	node        type (1)  number of children (2)  prefix length (1)  prefix  body  the children in key order
//	leaf body   key (6, big-endian)  container number (8): its array in the high half, its slot in the low half
//	containers  number of arrays (4)  the arrays  number of containers (8)  last array (4)  last slot (4)
//	array       0xFE  number of slots (4)  the slots
//	slot        0, if it is empty; or 1, the container's type (1), its cardinality (4), its values
const keyBytes = 6

// The types of node. An inner node is named after the number of children that it can have.
const (
	node4 = iota
	node16
	node48
	node256
	leafNode
)

// innerBodyBytes gives the size of the body of each type of inner node.
var innerBodyBytes = [...]int{node4: 4, node16: 16, node48: 256, node256: 32}

// The types of container.
const (
	runContainer = iota
	bitmapContainer
	arrayContainer
)

// bitmapContainerBytes has a bit for each 16-bit value.
const bitmapContainerBytes = 8192

var errRoaring64 = errors.New("the bytes do not follow its layout")

// highBits is the key of a container, big-endian.
type highBits [keyBytes]byte

// set64 is a set of 64-bit values. It maps the high bits of the values to a bitmap of their low bits.
type set64 map[highBits]*roaring.Bitmap

// addSerialised adds the values of a serialised Roaring64Bitmap to the set.
func (s set64) addSerialised(data []byte) error {
	if len(data) == 1 && data[0] == 0 {
		return nil
	}
	r := &roaring64Reader{rest: data, keys: map[uint64]highBits{}}
	if r.readNumber(1) != 1 {
		return errRoaring64
	}
	r.readBytes(8) // The number of keys follows from the tree.
	r.readNode(0)
	arrays := r.readNumber(4)
	for array := uint64(0); array < arrays && !r.damaged; array++ {
		r.readArray(array, s)
	}
	r.readBytes(8 + 4 + 4) // The final counts only serve Java's allocation.
	if r.damaged || len(r.keys) > 0 {
		return errRoaring64
	}
	return nil
}

// roaring64Reader parses a serialised Roaring64Bitmap.
type roaring64Reader struct {
	rest []byte
	// damaged is set at the first wrong or missing byte. All loops then end.
	damaged bool
	// keys maps the number of each container that has not been read yet to the container's key.
	keys map[uint64]highBits
}

// readBytes returns zeros if too few bytes are left.
func (r *roaring64Reader) readBytes(count int) []byte {
	if count > len(r.rest) {
		r.rest = nil
		r.damaged = true
		return make([]byte, min(count, 8))
	}
	data := r.rest[:count]
	r.rest = r.rest[count:]
	return data
}

func (r *roaring64Reader) readNumber(bytes int) uint64 {
	var padded [8]byte
	copy(padded[:], r.readBytes(bytes))
	return littleEndian.Uint64(padded[:])
}

// readNode reads a subtree, and collects the keys of its leaves. A leaf has its whole key, so the prefixes and bodies
// of the inner nodes are skipped.
func (r *roaring64Reader) readNode(depth int) {
	nodeType := r.readNumber(1)
	children := r.readNumber(2)
	prefixBytes := r.readNumber(1)
	r.readBytes(int(prefixBytes))
	if nodeType == leafNode {
		key := highBits(r.readBytes(keyBytes))
		containerNumber := r.readNumber(8)
		r.keys[containerNumber] = key
		return
	}
	if nodeType > leafNode || depth == keyBytes {
		r.damaged = true
		return
	}
	r.readBytes(innerBodyBytes[nodeType])
	for child := uint64(0); child < children && !r.damaged; child++ {
		r.readNode(depth + 1)
	}
}

// readArray reads one array of containers, and adds their values to a set. It skips a container that no leaf of the
// tree refers to.
func (r *roaring64Reader) readArray(array uint64, into set64) {
	r.readBytes(1)
	slots := r.readNumber(4)
	for slot := uint64(0); slot < slots && !r.damaged; slot++ {
		if r.readNumber(1) == 0 {
			continue
		}
		lowBits := r.readContainer()
		containerNumber := array<<32 | slot
		key, hasKey := r.keys[containerNumber]
		delete(r.keys, containerNumber)
		if !hasKey || lowBits.IsEmpty() {
			continue
		}
		if into[key] == nil {
			into[key] = lowBits
		} else {
			into[key].Or(lowBits)
		}
	}
}

func (r *roaring64Reader) readContainer() *roaring.Bitmap {
	containerType := r.readNumber(1)
	cardinality := r.readNumber(4)
	lowBits := roaring.New()
	switch containerType {
	case runContainer:
		runs := r.readNumber(2)
		for run := uint64(0); run < runs && !r.damaged; run++ {
			start := r.readNumber(2)
			length := r.readNumber(2) + 1
			lowBits.AddRange(start, start+length)
			r.damaged = r.damaged || start+length > 1<<16
		}
	case bitmapContainer:
		words := make([]uint64, bitmapContainerBytes/8)
		for i := range words {
			words[i] = r.readNumber(8)
		}
		lowBits.FromDense(words, true)
	case arrayContainer:
		for i := uint64(0); i < cardinality && !r.damaged; i++ {
			lowBits.Add(uint32(r.readNumber(2)))
		}
	default:
		r.damaged = true
	}
	return lowBits
}
