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

func overflow(name string, t *schema.Type, total, input value.Value) error {
	return fmt.Errorf("overflow: the %s of %s and %s does not fit %s; give the column a wider type",
		name, value.AppendPlain(nil, t, total), value.AppendPlain(nil, t, input), t.Nullable())
}

// floatResult rounds a result to its type, and fails if finite numbers have made it infinite.
func floatResult(name string, t *schema.Type, total, input value.Value, result float64) (value.Value, error) {
	narrowed := value.Narrow(result, t.Kind)
	if value.Overflowed(narrowed, total, input) {
		return total, overflow(name, t, total, input)
	}
	return narrowed, nil
}

func buildSum(t *schema.Type, _ *option.Reader) *function {
	if !t.Kind.IsNumber() {
		return nil
	}
	f := &function{commutes: true}
	if t.Kind.IsFloat() {
		f.sensitive = "floating-point rounding"
		f.add = func(total, input value.Value) (value.Value, error) {
			return floatResult("sum", t, total, input, total.Float()+input.Float())
		}
		f.retract = func(total, input value.Value) (value.Value, error) {
			if !total.Valid {
				return value.Float(-input.Float()), nil
			}
			return floatResult("difference", t, total, input, total.Float()-input.Float())
		}
		return f
	}
	f.add = func(total, input value.Value) (value.Value, error) {
		if sum := fit(t, value.AddDecimals(total, input, digitsOf(t))); sum.Valid {
			return sum, nil
		}
		return total, overflow("sum", t, total, input)
	}
	f.retract = func(total, input value.Value) (value.Value, error) { return f.add(total, input.Negate()) }
	return f
}

func digitsOf(t *schema.Type) int {
	if t.Kind == schema.Decimal {
		return t.Precision
	}
	return value.MaxDigits
}

// fit returns NULL for a number that is outside an integer type's range.
func fit(t *schema.Type, v value.Value) value.Value {
	if t.Kind.IsInteger() && (v.S != "" || !value.Fits(v.N, t.Kind)) {
		return value.Value{}
	}
	return v
}

func buildProduct(t *schema.Type, _ *option.Reader) *function {
	if !t.Kind.IsNumber() {
		return nil
	}
	return &function{
		commutes:  true,
		sensitive: "rounding, and a retraction that overtakes every add",
		add: func(total, input value.Value) (value.Value, error) {
			if t.Kind.IsFloat() {
				return floatResult("product", t, total, input, total.Float()*input.Float())
			}
			n := total.Big()
			if product := fit(t, value.RescaleBig(n.Mul(n, input.Big()), -t.Scale, digitsOf(t))); product.Valid {
				return product, nil
			}
			return total, overflow("product", t, total, input)
		},
		retract: func(total, input value.Value) (value.Value, error) {
			switch {
			case !total.Valid:
				return total, nil
			case t.Kind.IsFloat() && input.Float() == 0:
				return total, errZeroDivisor
			case t.Kind.IsFloat():
				return floatResult("quotient", t, total, input, total.Float()/input.Float())
			}
			return divide(t, total, input)
		},
	}
}

func divide(t *schema.Type, total, input value.Value) (value.Value, error) {
	n, d := total.Big(), input.Big()
	if d.Sign() == 0 {
		return total, errZeroDivisor
	}
	if t.Kind.IsInteger() {
		n.Quo(n, d)
	} else if _, exact := new(big.Rat).SetFrac(n, d).FloatPrec(); exact {
		value.DivideRounded(n.Mul(n, value.BigPow10(t.Scale)), d)
	} else {
		return total, fmt.Errorf("a product of %s cannot take back %s, since the quotient has no end",
			value.AppendPlain(nil, t, total), value.AppendPlain(nil, t, input))
	}
	if quotient := fit(t, value.FromBig(n, digitsOf(t))); quotient.Valid {
		return quotient, nil
	}
	return total, overflow("quotient", t, total, input)
}

func buildExtreme(sign int) func(*schema.Type, *option.Reader) *function {
	return func(t *schema.Type, _ *option.Reader) *function {
		if t.Kind.IsNested() {
			return nil
		}
		return &function{commutes: true, add: keepExtreme(t, sign)}
	}
}

func keepExtreme(t *schema.Type, sign int) step {
	return func(total, input value.Value) (value.Value, error) {
		if value.Compare(t, input, total)*sign > 0 {
			return input, nil
		}
		return total, nil
	}
}

// buildLogic makes bool_and the minimum of booleans, and bool_or the maximum.
func buildLogic(sign int) func(*schema.Type, *option.Reader) *function {
	return func(t *schema.Type, options *option.Reader) *function {
		if t.Kind != schema.Boolean {
			return nil
		}
		return buildExtreme(sign)(t, options)
	}
}
