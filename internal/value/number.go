package value

import (
	"math"
	"strconv"
	"strings"

	"merger/schema"
)

// CutSign removes a leading + or - from a text, and reports whether the sign was a minus.
func CutSign(s string) (rest string, negative bool) {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[1:], s[0] == '-'
	}
	return s, false
}

// Wrap truncates n to the bits of an integer kind, as a narrowing cast in Java does. For TINYINT, 128 becomes -128.
func Wrap(n int64, kind schema.Kind) int64 {
	unusedBits := 64 - 8<<(kind-schema.TinyInt) // The integer kinds have 8, 16, 32 and 64 bits, in that order.
	return n << unusedBits >> unusedBits
}

// Fits reports whether n is within the range of an integer kind.
func Fits(n int64, kind schema.Kind) bool { return Wrap(n, kind) == n }

// Narrow returns f as a value of a float kind. For FLOAT, it rounds f to 32 bits.
func Narrow(f float64, kind schema.Kind) Value {
	if kind == schema.Float {
		f = float64(float32(f))
	}
	return Float(f)
}

func floatBits(kind schema.Kind) int {
	if kind == schema.Float {
		return 32
	}
	return 64
}

// AppendFloat appends the shortest digits that parse back to f, in the format of Java's Double.toString: 1.0, 3.0E9,
// NaN.
func AppendFloat(dst []byte, f float64, kind schema.Kind) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	}
	format := byte('e')
	if size := math.Abs(f); size == 0 || (size >= 1e-3 && size < 1e7) {
		format = 'f'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, floatBits(kind)), "e")
	dst = append(dst, digits...)
	if !strings.Contains(digits, ".") {
		dst = append(dst, ".0"...)
	}
	if scientific {
		n, _ := strconv.ParseInt(exponent, 10, 64)
		dst = strconv.AppendInt(append(dst, 'E'), n, 10)
	}
	return dst
}
