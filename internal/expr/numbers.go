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

// This file defines the mathematical functions. The arithmetic operators are in arithmetic.go.

var functionsOfOneDouble = map[string]func(x float64) float64{
	"SQRT": math.Sqrt, "EXP": math.Exp, "LN,LOG": math.Log, "LOG10": math.Log10, "LOG2": math.Log2,
	"SIN": math.Sin, "COS": math.Cos, "TAN": math.Tan,
	"ASIN": math.Asin, "ACOS": math.Acos, "ATAN": math.Atan,
	"SINH": math.Sinh, "COSH": math.Cosh, "TANH": math.Tanh,
	"COT":     func(x float64) float64 { return 1 / math.Tan(x) },
	"DEGREES": func(x float64) float64 { return x * (180 / math.Pi) },
	"RADIANS": func(x float64) float64 { return x * (math.Pi / 180) },
}

var functionsOfTwoDoubles = map[string]func(x, y float64) float64{
	"POWER": math.Pow,
	"ATAN2": math.Atan2,
	"LOG":   func(base, x float64) float64 { return math.Log(x) / math.Log(base) },
}

func init() {
	for names, f := range functionsOfOneDouble {
		defineOnDoubles(names, "double", func(args []value.Value) float64 { return f(args[0].Float()) })
	}
	for names, f := range functionsOfTwoDoubles {
		defineOnDoubles(names, "double double", func(args []value.Value) float64 {
			return f(args[0].Float(), args[1].Float())
		})
	}
	defineSimple("PI", "", doubleType, func([]value.Value) value.Value { return value.Float(math.Pi) })
	defineSimple("E", "", doubleType, func([]value.Value) value.Value { return value.Float(math.E) })
	defineVolatile("RAND", doubleType, func(Session) value.Value { return value.Float(rand.Float64()) })
	define("ABS", "number", compileAbs)
	define("SIGN", "number", compileSign)
	define("FLOOR,CEIL,CEILING", "number", compileFloorOrCeiling)
	define("ROUND,TRUNCATE", "number integer?", compileRound)
}

// defineOnDoubles adds a function of one or two DOUBLEs. The function fails if finite arguments give NaN or an
// infinity.
func defineOnDoubles(names, signature string, f func(args []value.Value) float64) {
	define(names, signature, func(c *call) *Expr {
		return strict(doubleType, c.args, func(env *Env, args []value.Value) value.Value {
			result := value.Float(f(args))
			if value.Overflowed(result, args[0], args[len(args)-1]) {
				return env.fail(c.Pos, "%s is undefined or overflows DOUBLE; leave out such values with CASE or WHERE",
					c.describeCall(args))
			}
			return result
		})
	})
}

// overflowChecked compiles a function whose body returns NULL to say that the result does not fit the result type. The
// call then fails with an overflow.
func (c *call) overflowChecked(result schema.Type, f func(args []value.Value) value.Value) *Expr {
	return strict(result, c.args, func(env *Env, args []value.Value) value.Value {
		v := f(args)
		if !v.Valid {
			return c.failOverflow(env, c.describeCall(args), result)
		}
		return v
	})
}

// describeCall formats the call with the values of its arguments, for an error message.
func (c *call) describeCall(args []value.Value) string {
	texts := make([]string, len(args))
	for i, v := range args {
		texts[i] = describe(&c.args[i].Type, v)
	}
	return c.Name + "(" + strings.Join(texts, ", ") + ")"
}

func compileAbs(c *call) *Expr {
	t := c.args[0].Type
	negate := negation(t.Kind)
	return c.overflowChecked(t, func(args []value.Value) value.Value {
		if value.Compare(&t, args[0], value.Int(0)) < 0 {
			return negate(args[0])
		}
		return args[0]
	})
}

// compileSign compiles SIGN, which returns -1, 0 or 1 in the type of its argument.
func compileSign(c *call) *Expr {
	t := c.args[0].Type
	return c.simple(t, func(args []value.Value) value.Value {
		v := args[0]
		if !t.Kind.IsFloat() {
			sign := value.Compare(&t, v, value.Int(0))
			return value.Int(int64(sign)).Rescale(t.Scale, value.MaxDigits)
		}
		if v.Float() == 0 || math.IsNaN(v.Float()) {
			return v
		}
		return value.Float(math.Copysign(1, v.Float()))
	})
}

// compileFloorOrCeiling computes the ceiling of x as -FLOOR(-x).
func compileFloorOrCeiling(c *call) *Expr {
	t := c.args[0].Type
	if t.Kind.IsInteger() {
		return c.args[0]
	}
	result := t
	floor := func(v value.Value) value.Value { return value.Float(math.Floor(v.Float())) }
	if t.Kind == schema.Decimal {
		result = decimalType(t.Precision, 0)
		floor = func(v value.Value) value.Value {
			return value.FromBig(new(big.Int).Div(v.Big(), value.BigPow10(t.Scale)), t.Precision)
		}
	}
	if c.Name == "FLOOR" {
		return strictUnary(result, c.args[0], infallible(floor))
	}
	negate := negation(t.Kind)
	return c.simple(result, func(args []value.Value) value.Value { return negate(floor(negate(args[0]))) })
}

// compileRound compiles ROUND(number [, places]) and TRUNCATE. A negative number of places rounds to tens, hundreds and
// so on. A float is rounded by its printed digits, so 2.675E0 rounds up although its binary value is slightly lower.
func compileRound(c *call) *Expr {
	if len(c.args) == 1 {
		c.args = append(c.args, Constant(value.Int(0), intType))
	}
	t := c.args[0].Type
	truncates := c.Name == "TRUNCATE"
	result := t
	if places, _ := c.args[1].AsConstant(); t.Kind == schema.Decimal && places.Valid && places.N < int64(t.Scale) {
		// The result drops the digits that are rounded away, and gains one digit for a carry.
		scale := int(max(places.N, 0))
		result = decimalType(min(value.MaxDigits, t.Precision-t.Scale+1+scale), scale)
	}
	return c.overflowChecked(result, func(args []value.Value) value.Value {
		const placesMax = 400 // No number has a digit this far from the point.
		v := args[0]
		places := int(min(max(args[1].N, -placesMax), placesMax))
		switch {
		case t.Kind.IsInteger():
			rounded := roundRational(new(big.Rat).SetInt64(v.N), places, truncates).Num()
			return nullUnless(value.Int(rounded.Int64()), rounded.IsInt64() && value.Fits(rounded.Int64(), t.Kind))
		case t.Kind == schema.Decimal:
			rounded := roundRational(new(big.Rat).SetFrac(v.Big(), value.BigPow10(t.Scale)), places, truncates)
			unscaled := rounded.Mul(rounded, new(big.Rat).SetInt(value.BigPow10(result.Scale)))
			return value.FromBig(unscaled.Num(), result.Precision)
		case !value.IsFinite(v.Float()):
			return v
		}
		printed, _ := new(big.Rat).SetString(strconv.FormatFloat(v.Float(), 'e', -1, 64))
		nearest, _ := roundRational(printed, places, truncates).Float64()
		rounded := value.Narrow(nearest, t.Kind)
		return nullUnless(rounded, value.IsFinite(rounded.Float()))
	})
}

// roundRational rounds x half away from zero, or truncates it, to a number of places after the point. It changes x.
func roundRational(x *big.Rat, places int, truncates bool) *big.Rat {
	// step is 10^-places, the distance between two possible results.
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(places, -places))), nil)
	step := new(big.Rat).SetInt(power)
	if places > 0 {
		step.Inv(step)
	}
	x.Quo(x, step)
	steps := new(big.Int).Set(x.Num())
	if truncates {
		steps.Quo(steps, x.Denom())
	} else {
		value.DivideRounded(steps, x.Denom())
	}
	return x.Mul(x.SetInt(steps), step)
}
