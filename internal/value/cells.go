package value

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Cells are a list of values as bytes. Only values that are not null take room, so an event that fills ten columns of
// four hundred costs ten cells. Each starts with a tag: the high four bits count the nulls before it, and the low four
// say what follows.
const (
	// Forms 0 to 8 are N, zigzagged, in that many little-endian bytes.
	formText  = 9  // uvarint length, S
	formNanos = 10 // N in 8 bytes, Nanos in 4
	formClear = 11 // nothing: the value is Cleared
	formSame  = 12 // nothing: the value is Unchanged
	formGap   = 15 // uvarint count of further nulls; no value
	gapMax    = 15
)

// AppendCell appends v, which is no plain null, after gap nulls.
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
		return append(dst, tag|(formClear+byte(v.Nanos-Cleared.Nanos)))
	case v.Nanos != 0:
		dst = binary.LittleEndian.AppendUint64(append(dst, tag|formNanos), uint64(v.N))
		return binary.LittleEndian.AppendUint32(dst, uint32(v.Nanos))
	}
	return putNumber(slices.Grow(dst, cellBytesMax), gap, v.N)
}

// cellBytesMax is the room that putNumber needs.
const cellBytesMax = 9

// isNumber reports whether v is all in its N, as most are.
func (v *Value) isNumber() bool { return v.Valid && len(v.S)|int(v.Nanos) == 0 }

// putNumber is AppendCell for such a value, after a short gap, where dst has room. Unlike that, it is inlined.
func putNumber(dst []byte, gap int, n int64) []byte {
	zigzag := uint64(n<<1) ^ uint64(n>>63)
	width := (bits.Len64(zigzag) + 7) >> 3
	cell := dst[len(dst) : len(dst)+cellBytesMax]
	cell[0] = byte(gap<<4 | width)
	binary.LittleEndian.PutUint64(cell[1:], zigzag)
	return dst[:len(dst)+1+width]
}

// AppendCells appends all the values.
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

// ReadCells stores each cell at its position in values, leaves the other positions alone, and appends the positions it
// filled to present. Strings point into cells. It reports false if the bytes are damaged or hold too many values.
func ReadCells(cells []byte, values []Value, present []int32) ([]int32, bool) {
	column := 0
	for at := 0; at < len(cells); column++ {
		form := int(cells[at] & 0xf)
		column += int(cells[at] >> 4)
		var v Value
		at++
		switch {
		case form <= 8 && at+8 <= len(cells):
			v = fromZigzag(binary.LittleEndian.Uint64(cells[at:]) & widthMasks[form])
			at += form
		case form == formText && at < len(cells) && cells[at] < 0x80 && at+int(cells[at]) < len(cells):
			end := at + 1 + int(cells[at])
			v = Text(View(cells[at+1 : end]))
			at = end
		case form == formGap:
			gap, n := binary.Uvarint(cells[at:])
			if n <= 0 || gap > uint64(len(values)) {
				return present, false
			}
			at += n
			column = column + int(gap) - 1
			continue
		default:
			var size int
			v, size = readRareCell(cells[at:], form)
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

var widthMasks = [...]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

func fromZigzag(zigzag uint64) Value { return Int(int64(zigzag>>1) ^ -int64(zigzag&1)) }

// readRareCell reads what follows a tag, and returns its size, or -1 if it is damaged.
func readRareCell(data []byte, form int) (Value, int) {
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
		return Value{N: int64(binary.LittleEndian.Uint64(data)), Nanos: int32(binary.LittleEndian.Uint32(data[8:])), Valid: true}, 12
	case form == formClear:
		return Cleared, 0
	case form == formSame:
		return Unchanged, 0
	}
	return Value{}, -1
}

// DecodeCells overwrites all of values.
func DecodeCells(cells []byte, values []Value) bool {
	clear(values)
	_, ok := ReadCells(cells, values, nil)
	return ok
}

// Nest returns the ARRAY, MAP or ROW of the given members: their count as a uvarint, then their cells. A map's keys and
// values alternate.
func Nest(members []Value) Value {
	return Text(View(AppendNested(nil, members)))
}

// AppendNested appends the bytes of Nest(members).
func AppendNested(dst []byte, members []Value) []byte {
	return AppendCells(binary.AppendUvarint(dst, uint64(len(members))), members)
}

// Len returns the number of members of a nested value.
func (v Value) Len() int {
	count, _ := binary.Uvarint(Bytes(v.S))
	return int(count)
}

// Members appends the members of a nested value to dst. NULL has none.
func (v Value) Members(dst []Value) []Value {
	count, n := binary.Uvarint(Bytes(v.S))
	start := len(dst)
	dst = append(dst, make([]Value, count)...)
	ReadCells(Bytes(v.S[n:]), dst[start:], nil)
	return dst
}

// CutSized splits off the bytes that follow their length, a uvarint. It trusts data to be whole.
func CutSized(data []byte) (sized, rest []byte) {
	length, n := binary.Uvarint(data)
	return data[n:][:length], data[n+int(length):]
}
