package value

import (
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// A decimal is held as its unscaled value: 12.50 in a DECIMAL(4, 2) is 1250. The functions here have a fast path for
// unscaled values that fit in an int64, and otherwise use math/big.

const (
	// SmallDigits is the largest precision for which every unscaled value fits in an int64.
	SmallDigits = 18
	// MaxDigits is the largest precision of a DECIMAL.
	MaxDigits = 38
	// WideBytes is the number of bytes that hold any unscaled value in two's complement.
	WideBytes = 16
)

var (
	smallPowers [SmallDigits + 1]int64
	bigPowers   [3*MaxDigits + 1]*big.Int
	// wideModulus is 2^128. Adding it to a negative number gives the number's two's complement in WideBytes.
	wideModulus = new(big.Int).Lsh(big.NewInt(1), 8*WideBytes)
)

func init() {
	for i := range bigPowers {
		bigPowers[i] = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(i)), nil)
		if i <= SmallDigits {
			smallPowers[i] = bigPowers[i].Int64()
		}
	}
}

// Pow10 returns 10^n for n up to SmallDigits.
func Pow10(n int) int64 { return smallPowers[n] }

// BigPow10 returns 10^n for n up to three times MaxDigits. The result must not be changed.
func BigPow10(n int) *big.Int { return bigPowers[n] }

// Big returns the unscaled value of a decimal, or the value of an integer, as a new big.Int.
func (v Value) Big() *big.Int {
	if v.S == "" {
		return big.NewInt(v.N)
	}
	n := new(big.Int).SetBytes(Bytes(v.S))
	if v.S[0] >= 0x80 {
		n.Sub(n, wideModulus)
	}
	return n
}

// FromBig returns the decimal whose unscaled value is n, or NULL if n has more than precision digits.
func FromBig(n *big.Int, precision int) Value {
	switch {
	case n.CmpAbs(bigPowers[precision]) >= 0:
		return Value{}
	case n.IsInt64():
		return Int(n.Int64())
	case n.Sign() < 0:
		n = new(big.Int).Add(n, wideModulus)
	}
	return Text(View(n.FillBytes(make([]byte, WideBytes))))
}

// fromSmall is FromBig for an int64.
func fromSmall(n int64, precision int) Value {
	if precision <= SmallDigits && (n >= smallPowers[precision] || n <= -smallPowers[precision]) {
		return Value{}
	}
	return Int(n)
}

// AppendWide appends a decimal's unscaled value as WideBytes of big-endian two's complement.
func (v Value) AppendWide(dst []byte) []byte {
	if v.S != "" {
		return append(dst, v.S...)
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(v.N>>63)), uint64(v.N))
}

// FromWide returns the decimal whose unscaled value is b, in big-endian two's complement of at most WideBytes.
func FromWide(b []byte) Value {
	var wide [WideBytes]byte
	if len(b) > 0 && b[0] >= 0x80 {
		for i := range wide {
			wide[i] = 0xff
		}
	}
	copy(wide[WideBytes-len(b):], b)
	high := int64(binary.BigEndian.Uint64(wide[:]))
	low := int64(binary.BigEndian.Uint64(wide[8:]))
	if high == low>>63 {
		return Int(low)
	}
	return Text(string(wide[:]))
}

// DivideRounded sets n to n/d, rounded half away from zero, and returns n.
func DivideRounded(n, d *big.Int) *big.Int {
	sign := int64(n.Sign() * d.Sign())
	var remainder big.Int
	n.QuoRem(n, d, &remainder)
	if remainder.Lsh(&remainder, 1).CmpAbs(d) >= 0 {
		n.Add(n, big.NewInt(sign))
	}
	return n
}

// RescaleBig returns the decimal whose unscaled value is n times 10^shift, rounded half away from zero. This raises the
// scale of a decimal by shift. It returns NULL if the result has more than precision digits. It changes n.
func RescaleBig(n *big.Int, shift, precision int) Value {
	if shift < 0 {
		return FromBig(DivideRounded(n, bigPowers[-shift]), precision)
	}
	return FromBig(n.Mul(n, bigPowers[shift]), precision)
}

// Rescale is RescaleBig for the unscaled value of a decimal, or for an integer.
func (v Value) Rescale(shift, precision int) Value {
	switch {
	case v.S != "" || shift > SmallDigits || shift < -SmallDigits:
		// Use big integers, below.
	case shift < 0:
		unit := smallPowers[-shift]
		carry := v.N % unit * 2 / unit // 1 or -1 if the remainder is at least half a unit, and otherwise 0.
		return fromSmall(v.N/unit+carry, precision)
	case fromSmall(v.N, SmallDigits-shift).Valid:
		return fromSmall(v.N*smallPowers[shift], precision)
	}
	return RescaleBig(v.Big(), shift, precision)
}

// AddDecimals adds two decimals of one scale. It returns NULL if the sum has more than precision digits.
func AddDecimals(a, b Value, precision int) Value {
	small := a.N + b.N
	overflows := (small > a.N) != (b.N > 0)
	if a.S == "" && b.S == "" && !overflows {
		return fromSmall(small, precision)
	}
	sum := a.Big()
	return FromBig(sum.Add(sum, b.Big()), precision)
}

// Negate returns the negative of a decimal.
func (v Value) Negate() Value {
	if v.S == "" && v.N != math.MinInt64 {
		return Int(-v.N)
	}
	n := v.Big()
	return FromBig(n.Neg(n), MaxDigits)
}

// AppendDecimal appends a decimal with exactly scale fraction digits.
func AppendDecimal(dst []byte, v Value, scale int) []byte {
	digits := strconv.FormatInt(v.N, 10)
	if v.S != "" {
		digits = v.Big().String()
	}
	digits, negative := CutSign(digits)
	if negative {
		dst = append(dst, '-')
	}
	if scale == 0 {
		return append(dst, digits...)
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	point := len(digits) - scale
	dst = append(dst, digits[:point]...)
	dst = append(dst, '.')
	return append(dst, digits[point:]...)
}
