package value

import (
	"cmp"
	"encoding/binary"
	"math"
	"strings"

	"merger/schema"
)

// Compare orders two values of type t as Paimon does: NULL first, text by its bytes, -0.0 before 0.0 and NaN last.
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
	case a.S != "" || b.S != "":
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

// floatOrder maps a float to an integer of the same rank.
func floatOrder(v Value) int64 {
	switch {
	case math.IsNaN(v.Float()):
		return math.MaxInt64
	case v.N < 0:
		return v.N ^ math.MaxInt64
	}
	return v.N
}

// AppendKey appends the given columns of a row, none null or nested, as bytes that sort as Compare does. No key of the
// same columns is a prefix of another.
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
			dst[len(dst)-WideBytes] ^= 0x80
		case t.Kind.IsTimestamp() && t.Precision > 3:
			dst = binary.BigEndian.AppendUint32(appendSigned(dst, v.N), uint32(v.Nanos))
		default:
			dst = appendSigned(dst, v.N)
		}
	}
	return dst
}

func appendSigned(dst []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(n)^(1<<63))
}

// appendEscaped ends s with 00 01, which sorts below any continuation since a zero inside s becomes 00 FF.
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
