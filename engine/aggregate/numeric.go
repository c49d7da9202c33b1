package aggregate

import (
	"errors"
	"fmt"
	"math/big"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

var errZeroDivisor = errors.New("a product cannot take back a factor of zero")

// arithmetic computes with numbers of one type, and fails when a result does not fit the type. Its methods are the
// steps of sum and product: each combines the total, which is the result so far, with one more input. An integer is
// handled as a DECIMAL with the scale 0.
type arithmetic struct {
	dataType *schema.Type
}

func bindSum(dataType *schema.Type, _ *option.Reader) *function {
	numbers := arithmetic{dataType}
	switch {
	case dataType.Kind.IsFloat():
		return &function{
			add:           numbers.addFloats,
			retract:       numbers.subtractFloats,
			commutative:   true,
			invertible:    true,
			round:         func(number float64) value.Value { return value.Narrow(number, dataType.Kind) },
			arrivalEffect: "floating-point rounding",
		}
	case dataType.Kind.IsNumber():
		return &function{add: numbers.addExact, retract: numbers.subtractExact, commutative: true, invertible: true}
	}
	return nil
}

func bindProduct(dataType *schema.Type, _ *option.Reader) *function {
	if !dataType.Kind.IsNumber() {
		return nil
	}
	numbers := arithmetic{dataType}
	return &function{
		add:           numbers.multiply,
		retract:       numbers.divide,
		commutative:   true,
		arrivalEffect: "rounding, and a retraction that arrives before any factor",
	}
}

func (a arithmetic) addFloats(total, input value.Value) (value.Value, error) {
	return a.checkFloat("sum", total, input, total.Float()+input.Float())
}

func (a arithmetic) subtractFloats(total, input value.Value) (value.Value, error) {
	if !total.Valid {
		return value.Float(-input.Float()), nil
	}
	return a.checkFloat("difference", total, input, total.Float()-input.Float())
}

// addExact takes a null total as 0.
func (a arithmetic) addExact(total, input value.Value) (value.Value, error) {
	sum := value.AddDecimals(total, input, a.digits())
	if !a.fits(sum) {
		return total, a.overflow("sum", total, input)
	}
	return sum, nil
}

func (a arithmetic) subtractExact(total, input value.Value) (value.Value, error) {
	return a.addExact(total, input.Negate())
}

func (a arithmetic) multiply(total, input value.Value) (value.Value, error) {
	if a.dataType.Kind.IsFloat() {
		return a.checkFloat("product", total, input, total.Float()*input.Float())
	}
	unscaled := total.Big()
	unscaled.Mul(unscaled, input.Big())
	product := value.RescaleBig(unscaled, -a.dataType.Scale, a.digits())
	if !a.fits(product) {
		return total, a.overflow("product", total, input)
	}
	return product, nil
}

// divide leaves a null total null.
func (a arithmetic) divide(total, input value.Value) (value.Value, error) {
	switch {
	case !total.Valid:
		return total, nil
	case !a.dataType.Kind.IsFloat():
		return a.divideExact(total, input)
	case input.Float() == 0:
		return total, errZeroDivisor
	}
	return a.checkFloat("quotient", total, input, total.Float()/input.Float())
}

// divideExact truncates the quotient of integers. As Java's BigDecimal does, it refuses a quotient of DECIMALs that has
// infinitely many digits, and rounds any other quotient to the type's scale.
func (a arithmetic) divideExact(total, input value.Value) (value.Value, error) {
	unscaled := total.Big()
	divisor := input.Big()
	if divisor.Sign() == 0 {
		return total, errZeroDivisor
	}
	if a.dataType.Kind.IsInteger() {
		unscaled.Quo(unscaled, divisor)
	} else {
		if _, terminates := new(big.Rat).SetFrac(unscaled, divisor).FloatPrec(); !terminates {
			return total, fmt.Errorf(
				"a product of %s cannot take back %s, since the quotient has infinitely many digits",
				a.format(total), a.format(input))
		}
		unscaled.Mul(unscaled, value.BigPow10(a.dataType.Scale))
		unscaled = value.DivideRounded(unscaled, divisor)
	}
	quotient := value.FromBig(unscaled, a.digits())
	if !a.fits(quotient) {
		return total, a.overflow("quotient", total, input)
	}
	return quotient, nil
}

// digits returns the precision at which exact results are computed.
func (a arithmetic) digits() int {
	if a.dataType.Kind == schema.Decimal {
		return a.dataType.Precision
	}
	return value.MaxDigits
}

// fits reports whether the type can hold an exact result. The functions of package value return null for a result with
// too many digits, so a null does not fit.
func (a arithmetic) fits(result value.Value) bool {
	if !result.Valid || !a.dataType.Kind.IsInteger() {
		return result.Valid
	}
	exceeds64Bits := result.S != ""
	return !exceeds64Bits && value.Fits(result.N, a.dataType.Kind)
}

// checkFloat rounds a result to the type. It fails if finite operands have given an infinite result.
func (a arithmetic) checkFloat(operation string, total, input value.Value, result float64) (value.Value, error) {
	rounded := value.Narrow(result, a.dataType.Kind)
	if value.Overflowed(rounded, total, input) {
		return total, a.overflow(operation, total, input)
	}
	return rounded, nil
}

func (a arithmetic) overflow(operation string, total, input value.Value) error {
	return fmt.Errorf("overflow: the %s of %s and %s does not fit %s; give the column a wider type",
		operation, a.format(total), a.format(input), a.dataType.Nullable())
}

func (a arithmetic) format(number value.Value) []byte {
	return value.AppendPlain(nil, a.dataType, number)
}
