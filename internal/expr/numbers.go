package expr

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

func init() {
	for names, f := range map[string]func(float64) float64{
		"SQRT": math.Sqrt, "EXP": math.Exp, "LN,LOG": math.Log, "LOG10": math.Log10, "LOG2": math.Log2,
		"SIN": math.Sin, "COS": math.Cos, "TAN": math.Tan, "ASIN": math.Asin, "ACOS": math.Acos, "ATAN": math.Atan,
		"SINH": math.Sinh, "COSH": math.Cosh, "TANH": math.Tanh, "COT": func(x float64) float64 { return 1 / math.Tan(x) },
		"DEGREES": func(x float64) float64 { return x * (180 / math.Pi) },
		"RADIANS": func(x float64) float64 { return x * (math.Pi / 180) },
	} {
		mathematical(names, "double", func(a []value.Value) float64 { return f(a[0].Float()) })
	}
	for names, f := range map[string]func(x, y float64) float64{
		"POWER": math.Pow, "ATAN2": math.Atan2, "LOG": func(base, x float64) float64 { return math.Log(x) / math.Log(base) },
	} {
		mathematical(names, "double double", func(a []value.Value) float64 { return f(a[0].Float(), a[1].Float()) })
	}
	defineSimple("PI", "", doubleType, func([]value.Value) value.Value { return value.Float(math.Pi) })
	defineSimple("E", "", doubleType, func([]value.Value) value.Value { return value.Float(math.E) })
	defineVolatile("RAND", doubleType, func(Session) value.Value { return value.Float(rand.Float64()) })
	define("ABS", "number", compileAbs)
	define("SIGN", "number", compileSign)
	define("FLOOR,CEIL,CEILING", "number", compileFloor)
	define("ROUND,TRUNCATE", "number integer?", compileRound)
}

// mathematical adds a function of DOUBLEs, which fails where finite arguments have no finite result.
func mathematical(names, parameters string, f func(a []value.Value) float64) {
	define(names, parameters, func(c *call) *Expr {
		return strict(doubleType, c.args, func(env *Env, a []value.Value) value.Value {
			result := value.Float(f(a))
			if value.Overflowed(result, a[0], a[len(a)-1]) {
				return env.fail(c.Pos, "%s is undefined or overflows DOUBLE; leave out such values with CASE or WHERE",
					c.spell(a))
			}
			return result
		})
	})
}

// numeric is plain for a function that returns NULL if its result does not fit, and makes that a failure.
func (c *call) numeric(result schema.Type, f func(a []value.Value) value.Value) *Expr {
	return strict(result, c.args, func(env *Env, a []value.Value) value.Value {
		v := f(a)
		if !v.Valid {
			return c.overflow(env, c.spell(a), result)
		}
		return v
	})
}

// spell shows the call with the values of its arguments.
func (c *call) spell(a []value.Value) string {
	shown := make([]string, len(a))
	for i, v := range a {
		shown[i] = describe(&c.args[i].Type, v)
	}
	return c.Name + "(" + strings.Join(shown, ", ") + ")"
}

func compileAbs(c *call) *Expr {
	t := c.args[0].Type
	negate := negation(t.Kind)
	return c.numeric(t, func(a []value.Value) value.Value {
		if value.Compare(&t, a[0], value.Int(0)) < 0 {
			return negate(a[0])
		}
		return a[0]
	})
}

func compileSign(c *call) *Expr {
	t := c.args[0].Type
	return c.simple(t, func(a []value.Value) value.Value {
		switch {
		case !t.Kind.IsFloat():
			return value.Int(int64(value.Compare(&t, a[0], value.Int(0)))).Rescale(t.Scale, value.MaxDigits)
		case a[0].Float() == 0 || math.IsNaN(a[0].Float()):
			return a[0]
		}
		return value.Float(math.Copysign(1, a[0].Float()))
	})
}

func compileFloor(c *call) *Expr {
	t := c.args[0].Type
	negate := negation(c.args[0].Type.Kind)
	floor := func(v value.Value) value.Value { return value.Float(math.Floor(v.Float())) }
	result := t
	switch {
	case t.Kind.IsInteger():
		return c.args[0]
	case t.Kind == schema.Decimal:
		result = decimalType(t.Precision, 0)
		floor = func(v value.Value) value.Value {
			return value.FromBig(new(big.Int).Div(v.Big(), value.BigPow10(t.Scale)), t.Precision)
		}
	}
	if c.Name == "FLOOR" {
		return strictUnary(result, c.args[0], infallible(floor))
	}
	return c.simple(result, func(a []value.Value) value.Value { return negate(floor(negate(a[0]))) })
}

// compileRound works on decimal digits, for floats too, so that 2.5 rounds as it reads.
func compileRound(c *call) *Expr {
	if len(c.args) == 1 {
		c.args = append(c.args, Constant(value.Int(0), intType))
	}
	t := c.args[0].Type
	cuts := c.Name == "TRUNCATE"
	result := t
	if digits, _ := c.args[1].AsConstant(); t.Kind == schema.Decimal && digits.Valid && digits.N < int64(t.Scale) {
		scale := int(max(digits.N, 0))
		result = decimalType(min(value.MaxDigits, 1+t.Precision-t.Scale+scale), scale)
	}
	return c.numeric(result, func(a []value.Value) value.Value {
		const digitsMax = 400 // Beyond any float's.
		digits := int(min(max(a[1].N, -digitsMax), digitsMax))
		switch {
		case t.Kind.IsInteger():
			rounded := roundAt(new(big.Rat).SetInt64(a[0].N), digits, cuts).Num()
			return nullUnless(value.Int(rounded.Int64()), rounded.IsInt64() && value.Fits(rounded.Int64(), t.Kind))
		case t.Kind == schema.Decimal:
			rounded := roundAt(new(big.Rat).SetFrac(a[0].Big(), value.BigPow10(t.Scale)), digits, cuts)
			return value.FromBig(rounded.Mul(rounded, new(big.Rat).SetInt(value.BigPow10(result.Scale))).Num(), result.Precision)
		}
		exact, finite := new(big.Rat).SetString(strconv.FormatFloat(a[0].Float(), 'e', -1, 64))
		if !finite {
			return a[0]
		}
		f, _ := roundAt(exact, digits, cuts).Float64()
		rounded := value.Narrow(f, t.Kind)
		return nullUnless(rounded, value.IsFinite(rounded.Float()))
	})
}

// roundAt keeps digits places after the point. It rounds half away from zero, or cuts.
func roundAt(x *big.Rat, digits int, cuts bool) *big.Rat {
	unit := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(digits, -digits))), nil))
	if digits > 0 {
		unit.Inv(unit)
	}
	x.Quo(x, unit)
	n := new(big.Int).Set(x.Num())
	if cuts {
		n.Quo(n, x.Denom())
	} else {
		value.DivideRounded(n, x.Denom())
	}
	return x.Mul(x.SetInt(n), unit)
}
