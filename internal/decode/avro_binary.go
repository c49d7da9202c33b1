package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// avroReader reads Avro's binary encoding without allocating.
//
// Its basic methods return no errors. The first encoding error is stored in err and moves the reader to the end of
// data. After that every read returns zero and every loop ends, so a caller need check err only once, at the end.
type avroReader struct {
	data []byte
	// at is the offset in data of the next byte to read.
	at      int
	err     error
	scratch scratch
	// itemsLeft limits the items of all arrays and maps in a message. A null takes no bytes, so without a limit a tiny
	// malformed message could claim billions of items.
	itemsLeft int64
	// recordsLeft limits the nested records in a message for the same reason: an empty record takes no bytes.
	recordsLeft int64
	// ignored is called with the error of each value that does not fit its column and is read as null instead. It is
	// nil unless 'ignore-parse-errors' is set.
	ignored func(error)
}

// reset starts on a new message. It invalidates the strings that were returned for the previous message.
func (r *avroReader) reset(data []byte) {
	const spare, recordsPerByteMax = 1 << 16, 16
	r.data = data
	r.at = 0
	r.err = nil
	r.scratch = r.scratch[:0]
	r.itemsLeft = spare + 2*int64(len(data))
	r.recordsLeft = spare + recordsPerByteMax*int64(len(data))
}

// fail records an encoding error, unless there already is one, and moves to the end of data.
func (r *avroReader) fail(problem string) {
	if r.err == nil {
		r.err = errors.New(problem)
	}
	r.at = len(r.data)
}

const endsEarly = "it ends too early"

// long reads a zigzag-encoded variable-length integer. It has a shortcut for the common case of a single byte.
func (r *avroReader) long() int64 {
	if r.at < len(r.data) && r.data[r.at] < 0x80 {
		zigzag := int64(r.data[r.at])
		r.at++
		return zigzag>>1 ^ -(zigzag & 1)
	}
	n, size := binary.Varint(r.data[r.at:])
	switch {
	case size == 0:
		r.fail(endsEarly)
	case size < 0:
		r.fail("a number has more than 64 bits")
	default:
		r.at += size
	}
	return n
}

// integer reads an int or a long, as kind says.
func (r *avroReader) integer(kind avroKind) int64 {
	n := r.long()
	if kind == avroInt && n != int64(int32(n)) {
		r.fail("an int has more than 32 bits")
		return 0
	}
	return n
}

// take consumes and returns the next size bytes. It fails and returns nil if the message does not have that many.
func (r *avroReader) take(size int64) []byte {
	if size < 0 || size > int64(len(r.data)-r.at) {
		r.fail(endsEarly + ", or a length is damaged")
		return nil
	}
	start := r.at
	r.at += int(size)
	return r.data[start:r.at]
}

func (r *avroReader) boolean() bool {
	data := r.take(1)
	if len(data) == 1 && data[0] > 1 {
		r.fail("a boolean is neither 0 nor 1")
	}
	return len(data) == 1 && data[0] == 1
}

// float reads a float or a double, as kind says.
func (r *avroReader) float(kind avroKind) float64 {
	if kind == avroFloat {
		data := r.take(4)
		if data == nil {
			return 0
		}
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
	}
	data := r.take(8)
	if data == nil {
		return 0
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(data))
}

// bytes reads a value of the type string, bytes or fixed.
func (r *avroReader) bytes(t *avroType) []byte {
	if t.kind == avroFixed {
		return r.take(int64(t.size))
	}
	return r.take(r.long())
}

// index reads the index of a union's branch or of an enum's symbol, which must be below count. It returns -1 after an
// error.
func (r *avroReader) index(count int) int {
	i := r.long()
	if i < 0 || i >= int64(count) {
		r.fail("it names a branch or a symbol that the schema lacks")
	}
	if r.err != nil {
		return -1
	}
	return int(i)
}

var avroNullType = &avroType{kind: avroNull, wire: &wireType{}}

// branch returns the actual type of the next value. For a union it consumes the index of the branch, and returns that
// branch, or the null type after an error. Any other type is returned as it is.
func (r *avroReader) branch(t *avroType) *avroType {
	if t.kind != avroUnion {
		return t
	}
	if i := r.index(len(t.branches)); i >= 0 {
		return t.branches[i]
	}
	return avroNullType
}

// items is an iterator over the items of an array or a map. The body of the loop must consume one item each time. Avro
// writes the items in blocks, each of which starts with its count; a count of zero ends the list.
func (r *avroReader) items(yield func() bool) {
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // A negative count is followed by the block's size in bytes, which is not needed.
		}
		if count < 0 || count > r.itemsLeft {
			r.fail("an array or a map has more items than the message can hold")
			return
		}
		r.itemsLeft -= count
		for range count {
			if r.err != nil || !yield() {
				return
			}
		}
	}
}

// enterRecord counts a nested record against the limits, and reports whether reading may continue.
func (r *avroReader) enterRecord(depth int) bool {
	r.recordsLeft--
	if depth >= nestingMax {
		r.fail(fmt.Sprintf("it has more than %d levels of nesting", nestingMax))
	} else if r.recordsLeft < 0 {
		r.fail("it has more records than the message can hold")
	}
	return r.err == nil
}

// skip consumes one value of type t. depth is the value's level of nesting.
func (r *avroReader) skip(t *avroType, depth int) {
	t = r.branch(t)
	switch t.kind {
	case avroBoolean:
		r.take(1)
	case avroInt, avroLong, avroEnum:
		r.long()
	case avroFloat, avroDouble:
		r.float(t.kind)
	case avroBytes, avroString, avroFixed:
		r.bytes(t)
	case avroArray, avroMap:
		for range r.items {
			if t.kind == avroMap {
				r.take(r.long())
			}
			r.skip(t.element, depth+1)
		}
	case avroRecord:
		r.enterRecord(depth)
		for i := range t.fields {
			if r.err != nil {
				return
			}
			r.skip(t.fields[i].typ, depth+1)
		}
	}
}

// readFrom points the reader at other data, calls read, and then returns to the same offset in the message.
func (r *avroReader) readFrom(data []byte, read func()) {
	message := r.data
	at := r.at
	r.data = data
	r.at = 0
	read()
	r.data = message
	r.at = at
	if r.err != nil {
		r.at = len(message)
	}
}

// tolerate decides whether reading may continue after a value that did not fit its column. Under 'ignore-parse-errors'
// it reports the error to r.ignored and returns nil. Without that option, or after an encoding error, it returns err.
// The reader must already be past the value.
func (r *avroReader) tolerate(err error) error {
	if r.ignored == nil || r.err != nil {
		return err
	}
	r.ignored(err)
	return nil
}
