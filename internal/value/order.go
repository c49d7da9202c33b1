package value

import (
	"cmp"
	"encoding/binary"
	"math"
	"strings"

	"merger/schema"
)

// Compare returns -1, 0 or 1 as a is less than, equal to or greater than b. Both have type t. The order is Paimon's:
// NULL comes first, text is compared by its bytes, -0.0 comes before 0.0, and NaN comes last.
func Compare(t *schema.Type, a, b Value) int {
	if !a.Valid || !b.Valid {
		return cmp.Compare(Bool(a.Valid).N, Bool(b.Valid).N)
	}
	switch {
	case t.Kind.IsFloat():
		return cmp.Compare(floatOrder(a), floatOrder(b))
	case t.Kind.IsText(), t.Kind.IsBytes():
		return strings.Compare(a.S, b.S)
	case t.Kind.IsNested():
		return compareMembers(t, a.Members(nil), b.Members(nil))
	case a.S != "" || b.S != "": // At least one is a decimal of more than 64 bits.
		return a.Big().Cmp(b.Big())
	case a.N != b.N:
		return cmp.Compare(a.N, b.N)
	}
	return cmp.Compare(a.Nanos, b.Nanos)
}

func compareMembers(t *schema.Type, a, b []Value) int {
	for i := range min(len(a), len(b)) {
		if order := Compare(t.Member(i), a[i], b[i]); order != 0 {
			return order
		}
	}
	return cmp.Compare(len(a), len(b))
}

// floatOrder maps a float to an integer, such that the integers sort as Compare sorts the floats.
func floatOrder(v Value) int64 {
	switch {
	case math.IsNaN(v.Float()):
		return math.MaxInt64
	case v.N < 0:
		return v.N ^ math.MaxInt64
	}
	return v.N
}

// AppendKey encodes the given columns of a row as a key, such that keys sort bytewise in the order of Compare. No key
// is a prefix of another key of the same columns. The columns must not be NULL or nested.
func AppendKey(dst []byte, fields schema.Fields, columns []int, row []Value) []byte {
	for _, column := range columns {
		t := &fields[column].Type
		v := row[column]
		switch {
		case t.Kind.IsText(), t.Kind.IsBytes():
			dst = appendEscaped(dst, v.S)
		case t.Kind.IsFloat():
			dst = appendSigned(dst, floatOrder(v))
		case t.Kind == schema.Decimal && t.Precision > SmallDigits:
			dst = v.AppendWide(dst)
			dst[len(dst)-WideBytes] ^= 0x80 // Flip the sign bit, as appendSigned does.
		case t.Kind.IsTimestamp() && t.Precision > 3:
			dst = binary.BigEndian.AppendUint32(appendSigned(dst, v.N), uint32(v.Nanos))
		default:
			dst = appendSigned(dst, v.N)
		}
	}
	return dst
}

// appendSigned appends n in big-endian order with its sign bit flipped, so that negative numbers sort first.
func appendSigned(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(n)^(1<<63))
}

// appendEscaped appends s with each zero byte replaced by 00 FF, and then the terminator 00 01. The terminator sorts
// below anything that could continue s, so a text sorts before the longer texts that start with it.
func appendEscaped(dst []byte, s string) []byte {
	for {
		zero := strings.IndexByte(s, 0)
		if zero < 0 {
			return append(append(dst, s...), 0, 1)
		}
		dst = append(append(dst, s[:zero]...), 0, 0xff)
		s = s[zero+1:]
	}
}
