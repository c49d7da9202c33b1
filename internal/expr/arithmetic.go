package expr

import (
	"math"
	"math/big"
	"math/bits"

	"merger/internal/value"
	"merger/schema"
)

func init() {
	define("+,-,*,/,%,MOD", "number number", compileArithmetic)
	define("+", "number", func(c *call) *Expr { return c.args[0] })
	define("-", "number", func(c *call) *Expr {
		negate := negation(c.args[0].Type.Kind)
		return c.numeric(c.args[0].Type, func(a []value.Value) value.Value { return negate(a[0]) })
	})
}

// negation returns a function that gives NULL for the lowest integer, which has no opposite.
func negation(kind schema.Kind) func(value.Value) value.Value {
	switch {
	case kind.IsFloat():
		return func(v value.Value) value.Value { return value.Float(-v.Float()) }
	case kind.IsInteger():
		return func(v value.Value) value.Value {
			return nullUnless(value.Int(-v.N), v.N != math.MinInt64 && value.Fits(-v.N, kind))
		}
	}
	return value.Value.Negate
}

var (
	floatOperators = map[byte]func(a, b float64) float64{
		'+': func(a, b float64) float64 { return a + b },
		'-': func(a, b float64) float64 { return a - b },
		'*': func(a, b float64) float64 { return a * b },
		'/': func(a, b float64) float64 { return a / b },
		'%': math.Mod,
	}
	// integerOperators report false if the result does not fit 64 bits.
	integerOperators = map[byte]func(a, b int64) (int64, bool){
		'+': add,
		'-': func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) },
		'*': multiply,
		'/': func(a, b int64) (int64, bool) { return a / b, a != math.MinInt64 || b != -1 },
		'%': func(a, b int64) (int64, bool) { return a % b, true },
	}
)

func add(a, b int64) (sum int64, fits bool) { return a + b, (a+b > a) == (b > 0) }

func multiply(a, b int64) (product int64, fits bool) {
	// The high word of the signed product must only repeat the low word's sign.
	high, low := bits.Mul64(uint64(a), uint64(b))
	signedHigh := int64(high) - (a>>63)&b - (b>>63)&a
	return int64(low), signedHigh == int64(low)>>63
}

func compileArithmetic(c *call) *Expr {
	operator := c.Name[0]
	if c.Name == "MOD" {
		operator = '%'
	}
	left := c.args[0]
	right := c.args[1]
	t := Common(c.Pos, left.Type, right.Type)
	// apply returns NULL if the result does not fit t.
	var apply func(a, b value.Value) value.Value
	switch {
	case t.Kind.IsFloat():
		left = c.castRounding(0, t)
		right = c.castRounding(1, t)
		apply = floatOperator(operator, t.Kind)
	case t.Kind.IsInteger():
		if operator == '%' {
			t = right.Type
		}
		apply = integerOperator(operator, t.Kind)
	default:
		t, apply = decimalOperator(operator, asDecimal(left.Type), asDecimal(right.Type))
	}
	overflow := func(env *Env, a, b value.Value) value.Value {
		return c.overflow(env, describe(&left.Type, a)+" "+string(operator)+" "+describe(&right.Type, b), t)
	}
	if b, constant := right.AsConstant(); constant && b.N != 0 && t.Kind.IsInteger() {
		// Most arithmetic is of this kind, and a scan spends more on calls than on computing.
		compute := integerOperators[operator]
		kind := t.Kind
		return derive(t, c.args, func(env *Env) value.Value {
			a := left.evalInline(env)
			if !a.Valid {
				return a
			}
			n, fits := compute(a.N, b.N)
			if !fits || !value.Fits(n, kind) {
				return overflow(env, a, b)
			}
			return value.Int(n)
		})
	}
	divides := operator == '/' || operator == '%'
	return strictBinary(t, left, right, func(env *Env, a, b value.Value) value.Value {
		if divides && isZero(b, t.Kind) {
			return env.fail(c.Pos, "division by zero: %s %c 0; write NULLIF(divisor, 0) to get null instead",
				describe(&left.Type, a), operator)
		}
		result := apply(a, b)
		if !result.Valid {
			return overflow(env, a, b)
		}
		return result
	})
}

func isZero(v value.Value, kind schema.Kind) bool {
	if kind.IsFloat() {
		return v.Float() == 0
	}
	return v.N == 0 && v.S == ""
}

// overflow fails for a calculation whose result does not fit its type.
func (c *call) overflow(env *Env, calculation string, t schema.Type) value.Value {
	remedy := "CAST an operand to DOUBLE, or to a DECIMAL with a smaller scale"
	switch {
	case t.Kind == schema.BigInt:
		remedy = "CAST an operand to DECIMAL(38, 0)"
	case t.Kind.IsInteger():
		remedy = "CAST an operand to BIGINT"
	case t.Kind == schema.Float:
		remedy = "CAST an operand to DOUBLE"
	case t.Kind == schema.Double:
		remedy = "leave out such values with CASE or WHERE"
	}
	return env.fail(c.Pos, "overflow: %s does not fit %s; %s", calculation, t.Nullable(), remedy)
}

func floatOperator(operator byte, kind schema.Kind) func(a, b value.Value) value.Value {
	compute := floatOperators[operator]
	return func(a, b value.Value) value.Value {
		result := value.Narrow(compute(a.Float(), b.Float()), kind)
		return nullUnless(result, !value.Overflowed(result, a, b))
	}
}

func integerOperator(operator byte, kind schema.Kind) func(a, b value.Value) value.Value {
	compute := integerOperators[operator]
	return func(a, b value.Value) value.Value {
		n, fits := compute(a.N, b.N)
		return nullUnless(value.Int(n), fits && value.Fits(n, kind))
	}
}

// fitted returns DECIMAL(precision, scale). Beyond the largest precision the scale gives way, down to 6.
func fitted(precision, scale int) schema.Type {
	if precision > value.MaxDigits {
		return decimalType(value.MaxDigits, max(value.MaxDigits-(precision-scale), min(scale, 6)))
	}
	return decimalType(precision, scale)
}

func timesPow10(v value.Value, digits int) *big.Int {
	n := v.Big()
	return n.Mul(n, value.BigPow10(digits))
}

func decimalOperator(operator byte, x, y schema.Type) (schema.Type, func(a, b value.Value) value.Value) {
	scale := max(x.Scale, y.Scale)
	switch operator {
	case '*':
		t := fitted(x.Precision+y.Precision+1, x.Scale+y.Scale)
		shift := t.Scale - x.Scale - y.Scale
		return t, func(a, b value.Value) value.Value {
			if a.S == "" && b.S == "" && math.Abs(float64(a.N)*float64(b.N)) < 1<<62 {
				return value.Int(a.N*b.N).Rescale(shift, t.Precision)
			}
			n := a.Big()
			return value.RescaleBig(n.Mul(n, b.Big()), shift, t.Precision)
		}
	case '/':
		scale = max(6, x.Scale+y.Precision+1)
		t := fitted(x.Precision-x.Scale+y.Scale+scale, scale)
		return t, func(a, b value.Value) value.Value {
			return value.FromBig(value.DivideRounded(timesPow10(a, t.Scale+y.Scale), timesPow10(b, x.Scale)), t.Precision)
		}
	case '%':
		t := fitted(min(x.Precision-x.Scale, y.Precision-y.Scale)+scale, scale)
		return t, func(a, b value.Value) value.Value {
			n := timesPow10(a, scale-x.Scale)
			return value.RescaleBig(n.Rem(n, timesPow10(b, scale-y.Scale)), t.Scale-scale, t.Precision)
		}
	}
	exactDigits := max(x.Precision-x.Scale, y.Precision-y.Scale) + scale + 1
	t := fitted(exactDigits, scale)
	return t, func(a, b value.Value) value.Value {
		if operator == '-' {
			b = b.Negate()
		}
		if exactDigits <= value.MaxDigits {
			return value.AddDecimals(a.Rescale(scale-x.Scale, t.Precision), b.Rescale(scale-y.Scale, t.Precision), t.Precision)
		}
		n := timesPow10(a, scale-x.Scale)
		return value.RescaleBig(n.Add(n, timesPow10(b, scale-y.Scale)), t.Scale-scale, t.Precision)
	}
}
