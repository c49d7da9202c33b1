package value

import (
	"math/big"
	"strconv"
	"strings"
)

// numeral is a number in decimal notation, split into its pieces. Its absolute value is the integer that its digits
// form, times 10^exponent. For example, 12.5e3 has the digits 125 and the exponent 2.
type numeral struct {
	// mantissa is the text of the digits. It may contain a point, which is to be ignored.
	mantissa   string
	digitCount int
	// smallValue is the integer that the digits form. It is valid only if digitCount is at most SmallDigits.
	smallValue int64
	exponent   int
	negative   bool
}

// scanNumeral splits a text such as -1.5, .5 or 2e3. It reports false if the text is not a number.
func scanNumeral(text string) (numeral, bool) {
	var n numeral
	text, n.negative = CutSign(text)
	point := -1
	end := 0
	for ; end < len(text); end++ {
		if digit := text[end] - '0'; digit <= 9 {
			n.smallValue = n.smallValue*10 + int64(digit)
			n.digitCount++
		} else if text[end] == '.' && point < 0 {
			point = n.digitCount
		} else {
			break
		}
	}
	n.mantissa = text[:end]
	if point >= 0 {
		n.exponent = point - n.digitCount
	}
	if end < len(text) {
		exponent, err := strconv.ParseInt(text[end+1:], 10, 32)
		if err != nil || (text[end] != 'e' && text[end] != 'E') {
			return n, false
		}
		n.exponent += int(exponent)
	}
	return n, n.digitCount > 0
}

// significantDigits returns the digits without the point and without leading zeros.
func (n *numeral) significantDigits() string {
	return strings.TrimLeft(strings.Replace(n.mantissa, ".", "", 1), "0")
}

// hasFraction reports whether the number is not whole.
func (n *numeral) hasFraction() bool {
	if n.exponent >= 0 {
		return false
	}
	digits := n.significantDigits()
	fraction := digits[max(0, len(digits)+n.exponent):]
	return strings.Trim(fraction, "0") != ""
}

// toDecimal returns the number as a DECIMAL(precision, scale), rounded half away from zero. It returns NULL if the
// number does not fit.
func (n *numeral) toDecimal(precision, scale int) Value {
	shift := n.exponent + scale
	var v Value
	switch {
	case n.digitCount > SmallDigits || shift < -SmallDigits || shift > MaxDigits:
		v = scaleDigits(n.significantDigits(), shift, precision)
	case shift == 0:
		v = fromSmall(n.smallValue, precision)
	default:
		v = Int(n.smallValue).Rescale(shift, precision)
	}
	if n.negative && v.Valid {
		return v.Negate()
	}
	return v
}

// scaleDigits returns digits times 10^shift, rounded to a whole number, or NULL if that has more than precision digits.
// It drops the digits that cannot affect the result first, so an input such as 1e-999999 needs no huge integers.
func scaleDigits(digits string, shift, precision int) Value {
	kept := len(digits) + shift
	switch {
	case digits == "" || kept < 0:
		return Int(0)
	case kept > precision:
		return Value{}
	case shift < 0:
		digits = digits[:kept+1] // One more digit decides the rounding.
		shift = -1
	}
	if small, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return Int(small).Rescale(shift, precision)
	}
	n, _ := new(big.Int).SetString(digits, 10)
	return RescaleBig(n, shift, precision)
}
