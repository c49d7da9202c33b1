package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// avroReader reads Avro's binary encoding without allocating. Damage sticks in err and moves the reader to the end,
// after which every read gives a zero and every loop ends.
type avroReader struct {
	data    []byte
	at      int
	err     error
	scratch scratch
	// Nulls and empty records take no bytes, so the size of a message alone would not bound the work that it makes.
	itemsLeft, recordsLeft int64
	// ignored is set if bad values become null, and is told of each.
	ignored func(error)
}

func (r *avroReader) reset(data []byte) {
	const spare, recordsPerByteMax = 1 << 16, 16
	r.data = data
	r.at = 0
	r.err = nil
	r.scratch = r.scratch[:0]
	r.itemsLeft = spare + 2*int64(len(data))
	r.recordsLeft = spare + recordsPerByteMax*int64(len(data))
}

func (r *avroReader) fail(problem string) {
	if r.err == nil {
		r.err = errors.New(problem)
	}
	r.at = len(r.data)
}

const endsEarly = "it ends too early"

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

// whole reads an int or a long.
func (r *avroReader) whole(kind avroKind) int64 {
	n := r.long()
	if kind == avroInt && n != int64(int32(n)) {
		r.fail("an int has more than 32 bits")
		return 0
	}
	return n
}

// take returns the next bytes, or nil.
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

// real reads a float or a double.
func (r *avroReader) real(kind avroKind) float64 {
	if kind == avroFloat {
		if data := r.take(4); data != nil {
			return float64(math.Float32frombits(binary.LittleEndian.Uint32(data)))
		}
	} else if data := r.take(8); data != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(data))
	}
	return 0
}

// bytes reads a string, bytes or a fixed.
func (r *avroReader) bytes(t *avroType) []byte {
	if t.kind == avroFixed {
		return r.take(int64(t.size))
	}
	return r.take(r.long())
}

// index reads the number of a union's branch or of an enum's symbol, or returns -1.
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

var avroNullType = &avroType{kind: avroNull, wire: &wire{}}

// branch returns the type of the next value: for a union, the branch that the message names.
func (r *avroReader) branch(t *avroType) *avroType {
	if t.kind != avroUnion {
		return t
	}
	if i := r.index(len(t.branches)); i >= 0 {
		return t.branches[i]
	}
	return avroNullType
}

// items yields once for each item of an array or a map, which the loop must read.
func (r *avroReader) items(yield func() bool) {
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // The size of the block in bytes.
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

// enter reports whether the reader may go into a record at a depth.
func (r *avroReader) enter(depth int) bool {
	r.recordsLeft--
	if depth >= nestingMax {
		r.fail(fmt.Sprintf("it has more than %d levels of nesting", nestingMax))
	} else if r.recordsLeft < 0 {
		r.fail("it has more records than the message can hold")
	}
	return r.err == nil
}

// skip steps over a value.
func (r *avroReader) skip(t *avroType, depth int) {
	t = r.branch(t)
	switch t.kind {
	case avroBoolean:
		r.take(1)
	case avroInt, avroLong, avroEnum:
		r.long()
	case avroFloat, avroDouble:
		r.real(t.kind)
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
		r.enter(depth)
		for i := 0; i < len(t.fields) && r.err == nil; i++ {
			r.skip(t.fields[i].typ, depth+1)
		}
	}
}

// readFrom has read take other bytes than the message's.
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

// tolerate swallows a bad value if parse errors are ignored. The reader is already past it.
func (r *avroReader) tolerate(err error) error {
	if r.ignored == nil || r.err != nil {
		return err
	}
	r.ignored(err)
	return nil
}
