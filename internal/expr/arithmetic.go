package expr

import (
	"math"
	"math/big"
	"math/bits"

	"merger/internal/value"
	"merger/schema"
)

// This file defines the operators +, -, *, / and %. A result that does not fit its type is an error.

func init() {
	define("+,-,*,/,%,MOD", "number number", compileArithmetic)
	define("+", "number", func(c *call) *Expr { return c.args[0] })
	define("-", "number", func(c *call) *Expr {
		t := c.args[0].Type
		negate := negation(t.Kind)
		return c.overflowChecked(t, func(args []value.Value) value.Value { return negate(args[0]) })
	})
}

// negation returns the function that computes -x for a kind of number. The function returns NULL for the lowest value
// of an integer kind, whose negative does not fit.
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
		'+': addChecked,
		'-': func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) },
		'*': multiplyChecked,
		'/': func(a, b int64) (int64, bool) { return a / b, a != math.MinInt64 || b != -1 },
		'%': func(a, b int64) (int64, bool) { return a % b, true },
	}
)

func addChecked(a, b int64) (sum int64, fits bool) { return a + b, (a+b > a) == (b > 0) }

func multiplyChecked(a, b int64) (product int64, fits bool) {
	// The product fits 64 bits if the high word of the signed 128-bit product only extends the sign of the low word.
	high, low := bits.Mul64(uint64(a), uint64(b))
	signedHigh := int64(high) - (a>>63)&b - (b>>63)&a
	return int64(low), signedHigh == int64(low)>>63
}

// binaryOperation computes an operator for two values that are not NULL. It returns NULL if the result overflows.
type binaryOperation func(a, b value.Value) value.Value

func compileArithmetic(c *call) *Expr {
	symbol := c.Name[0]
	if c.Name == "MOD" {
		symbol = '%'
	}
	left := c.args[0]
	right := c.args[1]
	t := Common(c.Pos, left.Type, right.Type)
	var compute binaryOperation
	switch {
	case t.Kind.IsFloat():
		left = c.castRounding(0, t)
		right = c.castRounding(1, t)
		compute = floatOperation(symbol, t.Kind)
	case t.Kind.IsInteger():
		if symbol == '%' {
			t = right.Type // A remainder is smaller than the divisor.
		}
		compute = integerOperation(symbol, t.Kind)
	default:
		t, compute = decimalOperation(symbol, asDecimal(left.Type), asDecimal(right.Type))
	}
	failOverflow := func(env *Env, a, b value.Value) value.Value {
		return c.failOverflow(env, describe(&left.Type, a)+" "+string(symbol)+" "+describe(&right.Type, b), t)
	}
	if b, isConstant := right.AsConstant(); isConstant && b.N != 0 && t.Kind.IsInteger() {
		// Most often the right operand is an integer constant. That case has a closure of its own, because Go function
		// calls would cost more than the arithmetic.
		computeInt64 := integerOperators[symbol]
		kind := t.Kind
		return derive(t, c.args, func(env *Env) value.Value {
			a := left.evalInline(env)
			if !a.Valid {
				return a
			}
			n, fits := computeInt64(a.N, b.N)
			if !fits || !value.Fits(n, kind) {
				return failOverflow(env, a, b)
			}
			return value.Int(n)
		})
	}
	divides := symbol == '/' || symbol == '%'
	return strictBinary(t, left, right, func(env *Env, a, b value.Value) value.Value {
		if divides && isZero(b, t.Kind) {
			return env.fail(c.Pos, "division by zero: %s %c 0; write NULLIF(divisor, 0) to get null instead",
				describe(&left.Type, a), symbol)
		}
		result := compute(a, b)
		if !result.Valid {
			return failOverflow(env, a, b)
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

// failOverflow records the error of a calculation whose result does not fit type t.
func (c *call) failOverflow(env *Env, calculation string, t schema.Type) value.Value {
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

func floatOperation(symbol byte, kind schema.Kind) binaryOperation {
	compute := floatOperators[symbol]
	return func(a, b value.Value) value.Value {
		result := value.Narrow(compute(a.Float(), b.Float()), kind)
		return nullUnless(result, !value.Overflowed(result, a, b))
	}
}

func integerOperation(symbol byte, kind schema.Kind) binaryOperation {
	compute := integerOperators[symbol]
	return func(a, b value.Value) value.Value {
		n, fits := compute(a.N, b.N)
		return nullUnless(value.Int(n), fits && value.Fits(n, kind))
	}
}

// boundedDecimal returns DECIMAL(precision, scale). If the precision is above the maximum, the scale is reduced to keep
// the digits before the point, but not below 6, as in Flink.
func boundedDecimal(precision, scale int) schema.Type {
	if precision > value.MaxDigits {
		return decimalType(value.MaxDigits, max(value.MaxDigits-(precision-scale), min(scale, 6)))
	}
	return decimalType(precision, scale)
}

// timesPow10 returns the unscaled value of a decimal, multiplied by 10^digits.
func timesPow10(v value.Value, digits int) *big.Int {
	n := v.Big()
	return n.Mul(n, value.BigPow10(digits))
}

// decimalOperation returns the result type, by Flink's rules, and the computation of an operator on decimals of the
// types x and y. The values are unscaled integers: 12.50 as a DECIMAL(4, 2) is 1250.
func decimalOperation(symbol byte, x, y schema.Type) (schema.Type, binaryOperation) {
	switch symbol {
	case '*':
		return decimalProduct(x, y)
	case '/':
		return decimalQuotient(x, y)
	case '%':
		return decimalRemainder(x, y)
	}
	return decimalSum(x, y, symbol == '-')
}

func decimalProduct(x, y schema.Type) (schema.Type, binaryOperation) {
	t := boundedDecimal(x.Precision+y.Precision+1, x.Scale+y.Scale)
	shift := t.Scale - x.Scale - y.Scale
	return t, func(a, b value.Value) value.Value {
		fitsInt64 := a.S == "" && b.S == "" && math.Abs(float64(a.N)*float64(b.N)) < 1<<62
		if fitsInt64 {
			return value.Int(a.N*b.N).Rescale(shift, t.Precision)
		}
		product := a.Big()
		product.Mul(product, b.Big())
		return value.RescaleBig(product, shift, t.Precision)
	}
}

func decimalQuotient(x, y schema.Type) (schema.Type, binaryOperation) {
	scale := max(6, x.Scale+y.Precision+1)
	t := boundedDecimal(x.Precision-x.Scale+y.Scale+scale, scale)
	return t, func(a, b value.Value) value.Value {
		quotient := value.DivideRounded(timesPow10(a, t.Scale+y.Scale), timesPow10(b, x.Scale))
		return value.FromBig(quotient, t.Precision)
	}
}

func decimalRemainder(x, y schema.Type) (schema.Type, binaryOperation) {
	scale := max(x.Scale, y.Scale)
	t := boundedDecimal(min(x.Precision-x.Scale, y.Precision-y.Scale)+scale, scale)
	return t, func(a, b value.Value) value.Value {
		remainder := timesPow10(a, scale-x.Scale)
		remainder.Rem(remainder, timesPow10(b, scale-y.Scale))
		return value.RescaleBig(remainder, t.Scale-scale, t.Precision)
	}
}

func decimalSum(x, y schema.Type, subtracts bool) (schema.Type, binaryOperation) {
	scale := max(x.Scale, y.Scale)
	exactDigits := max(x.Precision-x.Scale, y.Precision-y.Scale) + scale + 1
	t := boundedDecimal(exactDigits, scale)
	return t, func(a, b value.Value) value.Value {
		if subtracts {
			b = b.Negate()
		}
		if exactDigits <= value.MaxDigits {
			a = a.Rescale(scale-x.Scale, t.Precision)
			b = b.Rescale(scale-y.Scale, t.Precision)
			return value.AddDecimals(a, b, t.Precision)
		}
		sum := timesPow10(a, scale-x.Scale)
		sum.Add(sum, timesPow10(b, scale-y.Scale))
		return value.RescaleBig(sum, t.Scale-scale, t.Precision)
	}
}
