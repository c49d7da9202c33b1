package value

import (
	"encoding/binary"
	"math/bits"

	"merger/schema"
)

// The first byte of a sortable value. An integer starts with zeroTag plus or minus the number of bytes that follow.
const (
	// endTag follows the last member of a nested value.
	endTag     = 0x00
	nullTag    = 0x01
	presentTag = 0x02
	zeroTag    = 0x80
	// lastNullTag is a NULL that sorts after all values.
	lastNullTag = 0xfe
)

// AppendSortable encodes a value of any type, or NULL, such that the bytes sort in the order of Compare, and no
// encoding is a prefix of another. Values that are equal in SQL have equal bytes, so -0.0 is encoded as 0.0.
//
// Unlike AppendKey, it gives a small number few bytes, which makes sorting faster. Tables store these bytes, so they
// must never change.
func AppendSortable(dst []byte, t *schema.Type, v Value) []byte {
	switch kind := t.Kind; {
	case !v.Valid:
		return append(dst, nullTag)
	case kind.IsText(), kind.IsBytes():
		return appendEscaped(append(dst, presentTag), v.S)
	case kind.IsFloat():
		if v.Float() == 0 {
			return AppendSortableInt(dst, 0)
		}
		return AppendSortableInt(dst, floatOrder(v))
	case kind == schema.Decimal && t.Precision > SmallDigits:
		dst = v.AppendWide(append(dst, presentTag))
		dst[len(dst)-WideBytes] ^= 0x80 // Flip the sign bit, so that negative numbers sort first.
		return dst
	case kind.IsTimestamp():
		return AppendSortableInt(AppendSortableInt(dst, v.N), int64(v.Nanos))
	case kind.IsNested():
		dst = append(dst, presentTag)
		for i, member := range v.Members(nil) {
			dst = AppendSortable(dst, t.Member(i), member)
		}
		return append(dst, endTag)
	}
	return AppendSortableInt(dst, v.N)
}

// AppendSortableAs is AppendSortable for one entry of an ORDER BY.
func AppendSortableAs(dst []byte, t *schema.Type, v Value, descending, nullsFirst bool) []byte {
	switch {
	case !v.Valid && nullsFirst:
		return append(dst, nullTag)
	case !v.Valid:
		return append(dst, lastNullTag)
	}
	start := len(dst)
	dst = AppendSortable(dst, t, v)
	if descending {
		for i := start; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

// AppendSortableInt is AppendSortable for an integer.
func AppendSortableInt(dst []byte, n int64) []byte {
	var whole [8]byte
	binary.BigEndian.PutUint64(whole[:], uint64(n))
	if n >= 0 {
		length := (bits.Len64(uint64(n)) + 7) / 8
		return append(append(dst, byte(zeroTag+length)), whole[8-length:]...)
	}
	length := (bits.Len64(uint64(^n)) + 7) / 8
	return append(append(dst, byte(zeroTag-1-length)), whole[8-length:]...)
}
