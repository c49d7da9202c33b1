package value

import (
	"errors"
	"math"
	"math/big"
	"strconv"

	"merger/schema"
)

var (
	errNotFinite   = errors.New("it is not a finite number")
	errLosesDigits = errors.New("the type would change digits before the point")
)

// CastNumber converts between two numeric types as CAST does. It truncates the fraction for an integer type, and rounds
// for a decimal or a float type. It fails if the number is outside the range of the target type.
func CastNumber(v Value, from, to *schema.Type) (Value, error) {
	switch {
	case to.Kind.IsFloat():
		f := toFloat(v, from)
		narrowed := Narrow(f, to.Kind)
		if IsFinite(f) && !IsFinite(narrowed.Float()) {
			return Value{}, ErrOutOfRange
		}
		return narrowed, nil
	case from.Kind.IsFloat() && !IsFinite(v.Float()):
		return Value{}, errNotFinite
	case from.Kind.IsFloat() && to.Kind == schema.Decimal:
		return parseDecimal(strconv.FormatFloat(v.Float(), 'e', -1, 64), to.Precision, to.Scale)
	case to.Kind == schema.Decimal:
		v = v.Rescale(to.Scale-from.Scale, to.Precision)
	default:
		v = wholePart(v, from)
		v.Valid = v.Valid && Fits(v.N, to.Kind)
	}
	if !v.Valid {
		return Value{}, ErrOutOfRange
	}
	return v, nil
}

// FitNumber is like CastNumber, for a conversion that the user has not asked for with CAST. It also fails if an integer
// type would drop a fraction, or if a float type would change the digits before the point of an integer or a decimal.
func FitNumber(v Value, from, to *schema.Type) (Value, error) {
	converted, err := CastNumber(v, from, to)
	switch {
	case err != nil:
		return Value{}, err
	case to.Kind.IsInteger() && !from.Kind.IsInteger() && toRational(v, from).Cmp(toRational(converted, to)) != 0:
		return Value{}, ErrFraction
	case to.Kind.IsFloat() && !from.Kind.IsFloat() && !keepsWholePart(converted.Float(), to.Kind, v, from):
		return Value{}, errLosesDigits
	}
	return converted, nil
}

// keepsWholePart reports whether the float f differs by less than 1 from v, the integer or decimal that f was rounded
// from. It is enough if that holds either for the binary value of f or for its printed digits: 100000000000 as a FLOAT
// is not exact, but prints as 1.0E11.
func keepsWholePart(f float64, kind schema.Kind, v Value, t *schema.Type) bool {
	if size := math.Abs(f); size < 1<<24 || (kind == schema.Double && size < 1<<53) {
		return true // The kind holds every integer of this size exactly.
	}
	isNear := func(other *big.Rat) bool {
		distance := new(big.Rat).Sub(other, toRational(v, t))
		distance.Abs(distance)
		return distance.Cmp(big.NewRat(1, 1)) < 0
	}
	printed, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'e', -1, floatBits(kind)))
	return isNear(printed) || isNear(new(big.Rat).SetFloat64(f))
}

// toRational returns the exact value of a finite number.
func toRational(v Value, t *schema.Type) *big.Rat {
	if t.Kind.IsFloat() {
		return new(big.Rat).SetFloat64(v.Float())
	}
	return new(big.Rat).SetFrac(v.Big(), BigPow10(t.Scale))
}

// IsFinite reports whether f is neither NaN nor an infinity.
func IsFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

// Overflowed reports whether an operation on the floats a and b has made NaN or an infinity from finite operands.
func Overflowed(result, a, b Value) bool {
	return !IsFinite(result.Float()) && IsFinite(a.Float()) && IsFinite(b.Float())
}

// toFloat returns the DOUBLE that is nearest to a number.
func toFloat(v Value, t *schema.Type) float64 {
	switch {
	case t.Kind.IsFloat():
		return v.Float()
	case v.S == "" && t.Scale == 0:
		return float64(v.N)
	case v.S == "" && t.Scale <= SmallDigits && v.N < 1<<53 && v.N > -1<<53:
		return float64(v.N) / float64(Pow10(t.Scale)) // Both are exact, so the quotient is rounded once.
	}
	f, _ := toRational(v, t).Float64()
	return f
}

// wholePart truncates a finite number toward zero. It returns NULL if the result does not fit a BIGINT.
func wholePart(v Value, t *schema.Type) Value {
	switch {
	case t.Kind.IsFloat():
		return Value{N: int64(v.Float()), Valid: v.Float() >= -1<<63 && v.Float() < 1<<63}
	case v.S == "" && t.Scale <= SmallDigits:
		return Int(v.N / Pow10(t.Scale))
	}
	n := v.Big()
	n.Quo(n, BigPow10(t.Scale))
	return Value{N: n.Int64(), Valid: n.IsInt64()}
}
