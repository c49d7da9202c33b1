package accumulate

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"slices"

	"merger/internal/value"
)

const (
	digitBits = 32
	digitMask = 1<<digitBits - 1
	// placeMax bounds the place of a digit. The square of a float64 lies between 2^-2148 and 2^2048.
	placeMax = 80
	// additionsMax is how many additions a digit can take without a carry.
	additionsMax = 1 << 28
)

// exactSum is a sum of integers, decimals or finite floats, with no rounding and no overflow. Its value is
//
//	small + Σ digits[i] × 2^(32 × (lowest + i))
//
// It has only the digits that its addends have needed, which are three or four for floats of similar size, and none
// for integers whose sum fits in small. It is stored as varints:
//
//	small   the number of digits   lowest, unless there are no digits   the digits
type exactSum struct {
	small  int64
	lowest int
	digits []int64
	// additions counts the additions to the digits since the last carry.
	additions int
}

func (s *exactSum) reset() { *s = exactSum{digits: s.digits[:0]} }

// addInt adds n × sign. The sign is 1 or -1, here and below.
func (s *exactSum) addInt(n, sign int64) {
	addend := n * sign
	sum := s.small + addend
	if n != math.MinInt64 && (sum > s.small) == (addend > 0) {
		s.small = sum
		return
	}
	s.addScaled(magnitudeOf(n), 0, sign*(n>>63|1))
}

func magnitudeOf(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}

// addScaled adds magnitude × 2^exponent × sign.
func (s *exactSum) addScaled(magnitude uint64, exponent int, sign int64) {
	if magnitude == 0 {
		return
	}
	shift := uint(exponent) % digitBits
	low := magnitude << shift
	digits := s.digitsAt(exponent>>5, 3) // Unlike a division by digitBits, the shift rounds down.
	digits[0] += sign * int64(low&digitMask)
	digits[1] += sign * int64(low>>digitBits)
	digits[2] += sign * int64(magnitude>>(64-shift))
}

// digitsAt returns some digits for one addition, from a place upwards.
func (s *exactSum) digitsAt(place, count int) []int64 {
	s.additions++
	if s.additions > additionsMax {
		s.carry()
	}
	if len(s.digits) == 0 {
		s.lowest = place
	}
	for ; s.lowest > place; s.lowest-- {
		s.digits = slices.Insert(s.digits, 0, 0)
	}
	for len(s.digits) < place-s.lowest+count {
		s.digits = append(s.digits, 0)
	}
	return s.digits[place-s.lowest:]
}

// carry brings each digit into the range of an int32, and drops the zeros at both ends.
func (s *exactSum) carry() {
	s.additions = 0
	var carried int64
	for i := 0; i < len(s.digits) || carried != 0; i++ {
		if i == len(s.digits) {
			s.digits = append(s.digits, 0)
		}
		digit := s.digits[i] + carried
		s.digits[i] = int64(int32(digit))
		carried = (digit - s.digits[i]) >> digitBits
	}
	for len(s.digits) > 0 && s.digits[len(s.digits)-1] == 0 {
		s.digits = s.digits[:len(s.digits)-1]
	}
	zeros := max(0, slices.IndexFunc(s.digits, func(digit int64) bool { return digit != 0 }))
	s.digits = slices.Delete(s.digits, 0, zeros)
	s.lowest += zeros
}

// binaryNumber is (high × 2^64 + low) × 2^exponent × sign.
type binaryNumber struct {
	high, low uint64
	exponent  int
	sign      int64
}

// fromFloat splits a finite float.
func fromFloat(v value.Value) binaryNumber {
	const fractionBits, exponentMask, bias = 52, 1<<11 - 1, 1075
	fraction := uint64(v.N) & (1<<fractionBits - 1)
	biased := int(v.N>>fractionBits) & exponentMask
	if biased > 0 {
		fraction |= 1 << fractionBits
	}
	return binaryNumber{low: fraction, exponent: max(biased, 1) - bias, sign: v.N>>63 | 1}
}

// fromExact splits an integer, or the unscaled value of a decimal.
func fromExact(v value.Value) binaryNumber {
	if v.S == "" {
		return binaryNumber{low: magnitudeOf(v.N), sign: v.N>>63 | 1}
	}
	wide := value.Bytes(v.S)
	n := binaryNumber{high: binary.BigEndian.Uint64(wide), low: binary.BigEndian.Uint64(wide[8:]), sign: 1}
	if int64(n.high) < 0 {
		var borrow uint64
		n.low, borrow = bits.Sub64(0, n.low, 0)
		n.high, _ = bits.Sub64(0, n.high, borrow)
		n.sign = -1
	}
	return n
}

func (s *exactSum) add(n binaryNumber, sign int64) {
	s.addScaled(n.low, n.exponent, n.sign*sign)
	if n.high != 0 {
		s.addScaled(n.high, n.exponent+64, n.sign*sign)
	}
}

// addSquare adds n² × sign.
func (s *exactSum) addSquare(n binaryNumber, sign int64) {
	addProduct := func(a, b uint64, exponent int) {
		high, low := bits.Mul64(a, b)
		s.add(binaryNumber{high: high, low: low, exponent: 2*n.exponent + exponent, sign: 1}, sign)
	}
	addProduct(n.low, n.low, 0)
	addProduct(n.low, n.high, 64+1)
	addProduct(n.high, n.high, 128)
}

func (s *exactSum) appendTo(dst []byte) []byte {
	dst = binary.AppendVarint(dst, s.small)
	if len(s.digits) > 0 {
		s.carry()
	}
	dst = binary.AppendVarint(dst, int64(len(s.digits)))
	if len(s.digits) > 0 {
		dst = binary.AppendVarint(dst, int64(s.lowest))
	}
	for _, digit := range s.digits {
		dst = binary.AppendVarint(dst, digit)
	}
	return dst
}

// merge adds a sum that appendTo has encoded.
func (s *exactSum) merge(d *decoder) {
	s.addInt(d.varint(), 1)
	count := d.varint()
	if count == 0 {
		return
	}
	lowest := d.varint()
	if count < 0 || lowest < -placeMax || lowest > placeMax || count > placeMax-lowest {
		d.fail()
		return
	}
	digits := s.digitsAt(int(lowest), int(count))
	for i := range count {
		digits[i] += int64(int32(d.varint()))
	}
}

// fraction returns the sum as numerator / 2^shift.
func (s *exactSum) fraction() (numerator *big.Int, shift uint) {
	numerator = new(big.Int)
	var part big.Int
	for _, digit := range slices.Backward(s.digits) {
		numerator.Add(numerator.Lsh(numerator, digitBits), part.SetInt64(digit))
	}
	if s.lowest < 0 {
		shift = uint(-s.lowest * digitBits)
	} else {
		numerator.Lsh(numerator, uint(s.lowest*digitBits))
	}
	return numerator.Add(numerator, part.Lsh(part.SetInt64(s.small), shift)), shift
}
