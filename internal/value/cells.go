package value

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// This file encodes a list of values as "cells". Events (rows on their way to a table) that wait for a commit, rows in
// the local Pebble database, and the members of nested values all use the encoding.
//
// A NULL takes no space, so an event that fills ten of four hundred columns needs only ten cells. Each cell starts with
// a tag byte. The tag's high four bits are the gap: the number of NULLs since the previous cell. Its low four bits are
// the form, which says what follows the tag. An empty text is encoded as the number 0, since both are the same Value.
//
// N, S and Nanos are the fields of a Value. Cleared ("set the column to NULL") and Unchanged ("keep the stored value")
// are marked NULLs that occur only in events. Any other NULL is called plain.
const (
	// The forms 0 to 8 are followed by that many bytes, which hold N in zigzag encoding, little-endian.

	formText      = 9  // The length of S follows as a uvarint, and then S.
	formNanos     = 10 // N follows in 8 bytes, and then Nanos in 4 bytes.
	formCleared   = 11 // Nothing follows. The value is Cleared.
	formUnchanged = 12 // Nothing follows. The value is Unchanged.
	formGap       = 15 // A gap that is too large for a tag follows as a uvarint. The cell has no value.

	// gapMax is the largest gap that fits in a tag.
	gapMax = 15
)

// AppendCell appends the cell for v, which follows gap NULLs. The value must not be a plain NULL.
func AppendCell(dst []byte, gap int, v Value) []byte {
	if gap > gapMax {
		dst = binary.AppendUvarint(append(dst, formGap), uint64(gap))
		gap = 0
	}
	tag := byte(gap << 4)
	switch {
	case v.S != "":
		dst = binary.AppendUvarint(append(dst, tag|formText), uint64(len(v.S)))
		return append(dst, v.S...)
	case !v.Valid:
		return append(dst, tag|(formCleared+byte(v.Nanos-Cleared.Nanos))) // formCleared or formUnchanged.
	case v.Nanos != 0:
		dst = binary.LittleEndian.AppendUint64(append(dst, tag|formNanos), uint64(v.N))
		return binary.LittleEndian.AppendUint32(dst, uint32(v.Nanos))
	}
	return putNumber(slices.Grow(dst, cellBytesMax), gap, v.N)
}

// cellBytesMax is the spare capacity that putNumber needs: a tag and 8 bytes.
const cellBytesMax = 9

// isNumber reports whether v is held in N alone, as most values are.
func (v *Value) isNumber() bool { return v.Valid && len(v.S)|int(v.Nanos) == 0 }

// putNumber is the fast path of AppendCell, small enough to be inlined. It needs a gap of at most gapMax, and
// cellBytesMax bytes of spare capacity in dst.
func putNumber(dst []byte, gap int, n int64) []byte {
	zigzag := uint64(n<<1) ^ uint64(n>>63)
	width := (bits.Len64(zigzag) + 7) >> 3
	cell := dst[len(dst) : len(dst)+cellBytesMax]
	cell[0] = byte(gap<<4 | width)
	binary.LittleEndian.PutUint64(cell[1:], zigzag)
	return dst[:len(dst)+1+width]
}

// AppendCells appends the cells for a list of values. It encodes Cleared and Unchanged as plain NULLs.
func AppendCells(dst []byte, values []Value) []byte {
	gap := 0
	for i := range values {
		switch v := &values[i]; {
		case !v.Valid:
			gap++
			continue
		case v.isNumber() && gap <= gapMax && cap(dst)-len(dst) >= cellBytesMax:
			dst = putNumber(dst, gap, v.N)
		default:
			dst = AppendCell(dst, gap, *v)
		}
		gap = 0
	}
	return dst
}

// ReadCells decodes each cell into its position in values, and leaves the other positions unchanged. Unless present is
// nil, it appends the decoded positions to present. The decoded strings point into cells.
//
// It reports false if the bytes are damaged, or if they have a value beyond the end of values.
func ReadCells(cells []byte, values []Value, present []int32) ([]int32, bool) {
	column := 0
	for at := 0; at < len(cells); column++ {
		form := int(cells[at] & 0xf)
		column += int(cells[at] >> 4)
		var v Value
		at++
		switch {
		case form <= 8 && at+8 <= len(cells):
			// Fast path for a number: load 8 bytes at once, and keep only the cell's own.
			v = fromZigzag(binary.LittleEndian.Uint64(cells[at:]) & widthMasks[form])
			at += form
		case form == formText && at < len(cells) && cells[at] < 0x80 && at+int(cells[at]) < len(cells):
			// Fast path for a text whose length fits in one byte.
			end := at + 1 + int(cells[at])
			v = Text(View(cells[at+1 : end]))
			at = end
		case form == formGap:
			gap, n := binary.Uvarint(cells[at:])
			if n <= 0 || gap > uint64(len(values)) {
				return present, false
			}
			at += n
			column += int(gap) - 1 // The loop adds 1, although this cell has no value.
			continue
		default:
			var size int
			v, size = readCellSlowly(cells[at:], form)
			if size < 0 {
				return present, false
			}
			at += size
		}
		if uint(column) >= uint(len(values)) {
			return present, false
		}
		values[column] = v
		if present != nil {
			present = append(present, int32(column))
		}
	}
	return present, true
}

// widthMasks[n] selects the low n bytes of a word.
var widthMasks = [...]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

func fromZigzag(zigzag uint64) Value { return Int(int64(zigzag>>1) ^ -int64(zigzag&1)) }

// readCellSlowly decodes the bytes after a tag, in the cases that ReadCells has no fast path for. It returns the value
// and the number of bytes read, which is -1 if the bytes are damaged.
func readCellSlowly(data []byte, form int) (Value, int) {
	switch {
	case form <= 8 && form <= len(data):
		var zigzag uint64
		for i, b := range data[:form] {
			zigzag |= uint64(b) << (8 * i)
		}
		return fromZigzag(zigzag), form
	case form == formText:
		if length, n := binary.Uvarint(data); n > 0 && length <= uint64(len(data)-n) {
			return Text(View(data[n:][:length])), n + int(length)
		}
	case form == formNanos && len(data) >= 12:
		millis := int64(binary.LittleEndian.Uint64(data))
		nanos := int32(binary.LittleEndian.Uint32(data[8:]))
		return Value{N: millis, Nanos: nanos, Valid: true}, 12
	case form == formCleared:
		return Cleared, 0
	case form == formUnchanged:
		return Unchanged, 0
	}
	return Value{}, -1
}

// DecodeCells is like ReadCells, but sets the positions without a cell to NULL.
func DecodeCells(cells []byte, values []Value) bool {
	clear(values)
	_, ok := ReadCells(cells, values, nil)
	return ok
}

// Nest returns the ARRAY, MAP or ROW that has the given members. The members of a MAP are its keys and values,
// alternating. The result's S is the number of members as a uvarint, followed by their cells.
func Nest(members []Value) Value {
	return Text(View(AppendNested(nil, members)))
}

// AppendNested appends the bytes of Nest(members).
func AppendNested(dst []byte, members []Value) []byte {
	return AppendCells(binary.AppendUvarint(dst, uint64(len(members))), members)
}

// Len returns the number of members of a nested value. For a MAP, that is twice the number of entries.
func (v Value) Len() int {
	count, _ := binary.Uvarint(Bytes(v.S))
	return int(count)
}

// Members appends the members of a nested value to dst. A NULL has no members.
func (v Value) Members(dst []Value) []Value {
	count, n := binary.Uvarint(Bytes(v.S))
	start := len(dst)
	dst = append(dst, make([]Value, count)...)
	ReadCells(Bytes(v.S[n:]), dst[start:], nil)
	return dst
}

// CutSized splits data that starts with a uvarint length into the bytes of that length and the rest. It panics if the
// data is too short.
func CutSized(data []byte) (sized, rest []byte) {
	length, n := binary.Uvarint(data)
	return data[n:][:length], data[n+int(length):]
}
