package value

import (
	"encoding/binary"
	"math/bits"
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
	zigzag := uint64(v.N<<1) ^ uint64(v.N>>63)
	width := (bits.Len64(zigzag) + 7) >> 3
	dst = binary.LittleEndian.AppendUint64(append(dst, tag|byte(width)), zigzag)
	return dst[:len(dst)-8+width]
}

// AppendCells appends all the values.
func AppendCells(dst []byte, values []Value) []byte {
	next := 0
	for i := range values {
		if values[i].Valid {
			dst = AppendCell(dst, i-next, values[i])
			next = i + 1
		}
	}
	return dst
}

// ReadCells stores each cell at its position in values, leaves the other positions alone, and appends the positions it
// filled to present. Strings point into cells. It reports false if the bytes are damaged or hold too many values.
func ReadCells(cells []byte, values []Value, present []int32) ([]int32, bool) {
	at := 0
	for len(cells) > 0 {
		form := int(cells[0] & 0xf)
		at += int(cells[0] >> 4)
		cells = cells[1:]
		v := Value{Valid: true}
		switch {
		case form <= 8 && form <= len(cells):
			zigzag := loadShort(cells, form)
			v.N = int64(zigzag>>1) ^ -int64(zigzag&1)
			cells = cells[form:]
		case form == formText:
			length, n := binary.Uvarint(cells)
			if n <= 0 || length > uint64(len(cells)-n) {
				return present, false
			}
			v.S = View(cells[n : n+int(length)])
			cells = cells[n+int(length):]
		case form == formNanos && len(cells) >= 12:
			v.N, v.Nanos = int64(binary.LittleEndian.Uint64(cells)), int32(binary.LittleEndian.Uint32(cells[8:]))
			cells = cells[12:]
		case form == formClear:
			v = Cleared
		case form == formSame:
			v = Unchanged
		case form == formGap:
			gap, n := binary.Uvarint(cells)
			if n <= 0 || gap > uint64(len(values)) {
				return present, false
			}
			at += int(gap)
			cells = cells[n:]
			continue
		default:
			return present, false
		}
		if at >= len(values) {
			return present, false
		}
		values[at] = v
		if present != nil {
			present = append(present, int32(at))
		}
		at++
	}
	return present, true
}

// DecodeCells overwrites all of values.
func DecodeCells(cells []byte, values []Value) bool {
	clear(values)
	_, ok := ReadCells(cells, values, nil)
	return ok
}

// loadShort reads a little-endian number of up to 8 bytes.
func loadShort(b []byte, width int) uint64 {
	if len(b) >= 8 {
		return binary.LittleEndian.Uint64(b) & (1<<(8*uint(width)) - 1)
	}
	var n uint64
	for i := range width {
		n |= uint64(b[i]) << (8 * i)
	}
	return n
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
