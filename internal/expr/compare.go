package expr

import (
	"cmp"
	"regexp"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// This file defines the comparison operators, and the functions that are built on comparisons.

func init() {
	define("=,<>,<,<=,>,>=", "any any", func(c *call) *Expr { return c.compare(c.Name, c.args[0], c.args[1]) })
	define("IS DISTINCT FROM", "any any", compileIsDistinct)
	define("IN", "any any...", func(c *call) *Expr {
		var equalities []*Expr
		for _, candidate := range c.args[1:] {
			equalities = append(equalities, c.compare("=", c.args[0], candidate))
		}
		return compileOr(equalities)
	})
	define("BETWEEN", "any any any", func(c *call) *Expr {
		return compileAnd([]*Expr{c.compare(">=", c.args[0], c.args[1]), c.compare("<=", c.args[0], c.args[2])})
	})
	define("NULLIF", "any any", compileNullIf)
	define("GREATEST,LEAST", "any...", func(c *call) *Expr {
		t := c.unifyAll()
		greatest := c.Name == "GREATEST"
		return c.simple(t, func(args []value.Value) value.Value { return extreme(&t, args, greatest) })
	})
}

// The ways in which one value can compare with another. They are called orders. The first three are the result of
// value.Compare plus one.
const (
	less = iota
	equal
	greater
	// unordered means that one of the values is NaN.
	unordered
)

// orders is a set of the constants less, equal, greater and unordered.
type orders [4]bool

// acceptedOrders gives the orders for which each comparison operator is TRUE.
var acceptedOrders = map[string]orders{
	"=":  {equal: true},
	"<>": {less: true, greater: true, unordered: true},
	"<":  {less: true},
	"<=": {less: true, equal: true},
	">":  {greater: true},
	">=": {greater: true, equal: true},
}

// compare compiles one comparison. The operator need not be the call's own: BETWEEN, for example, makes one comparison
// with >= and one with <=.
func (c *call) compare(operator string, left, right *Expr) *Expr {
	switch {
	case left.Type.Kind.IsText():
		left = c.parseForComparison(left, right.Type)
	case right.Type.Kind.IsText():
		right = c.parseForComparison(right, left.Type)
	}
	t, ok := common(left.Type, right.Type)
	if !ok {
		c.Fail("CAST one of them to the other's type",
			"%s cannot be compared with %s", left.Type.Nullable(), right.Type.Nullable())
	}
	if t.Kind == schema.Float && left.Type.Kind != right.Type.Kind {
		t = doubleType // A FLOAT would make neighbouring integers equal.
	}
	accepted := acceptedOrders[operator]
	if t.Kind == schema.Decimal && t.Scale < max(left.Type.Scale, right.Type.Scale) {
		return compareWideDecimals(left, right, accepted).addingNoFailure()
	}
	mode := implicit
	if t.Kind.IsFloat() {
		mode = explicit // As SQL defines, an exact number is rounded to the nearest float.
	}
	left = c.caster(mode).cast(left, t)
	right = c.caster(mode).cast(right, t)
	e := compareSameType(left, right, &t, accepted).addingNoFailure()
	e.predicate = comparisonPredicate(left, right, &t, accepted)
	return e
}

func compareSameType(left, right *Expr, t *schema.Type, accepted orders) *Expr {
	if t.Kind.IsFloat() {
		return strictBinary(booleanType, left, right, func(_ *Env, a, b value.Value) value.Value {
			return value.Bool(accepted[orderOfFloats(a.Float(), b.Float())])
		})
	}
	if constant, _ := right.AsConstant(); constant.Valid && t.Kind.IsInteger() {
		// This is the commonest condition. It has a closure of its own, because Go function calls would cost more than
		// the comparison.
		return derive(booleanType, []*Expr{left, right}, func(env *Env) value.Value {
			v := left.evalInline(env)
			if v.Valid {
				v.N = value.Bool(accepted[cmp.Compare(v.N, constant.N)+1]).N
			}
			return v
		})
	}
	return strictBinary(booleanType, left, right, func(_ *Env, a, b value.Value) value.Value {
		return value.Bool(accepted[value.Compare(t, a, b)+1])
	})
}

// compareWideDecimals compares exact numbers that no single DECIMAL type can hold, by bringing both to one scale as
// big integers.
func compareWideDecimals(left, right *Expr, accepted orders) *Expr {
	return strictBinary(booleanType, left, right, func(_ *Env, a, b value.Value) value.Value {
		order := timesPow10(a, right.Type.Scale).Cmp(timesPow10(b, left.Type.Scale))
		return value.Bool(accepted[order+1])
	})
}

func orderOfFloats(a, b float64) int {
	switch {
	case a < b:
		return less
	case a == b:
		return equal
	case a > b:
		return greater
	}
	return unordered
}

// parseForComparison casts a text that is compared with a value of another type. It picks a type that is wide enough to
// keep all digits of the text, so that 2 >= '2.5' is FALSE. It returns the text unchanged if no cast applies.
func (c *call) parseForComparison(text *Expr, other schema.Type) *Expr {
	kind := other.Kind
	t := other
	switch {
	case kind.IsText(), kind.IsBytes(), kind.IsNested(), kind == schema.Null:
		return text
	case kind.IsNumber() && (c.Name == "=" || c.Name == "<>"):
		return text // Flink refuses to compare text with a number under these two operators only.
	case kind.IsInteger(), kind == schema.Date:
		// Prefer a constant of the other side's own type, so that column statistics and indexes can be used for the
		// comparison.
		if exact := c.caster(implicit).cast(text, other); exact.isConstant {
			return exact
		}
		t = decimalType(value.MaxDigits, value.SmallDigits)
		if kind == schema.Date {
			t = schema.Type{Kind: schema.Timestamp, Precision: 9}
		}
	case kind == schema.Decimal:
		if v, _ := text.AsConstant(); plainNumberPattern.MatchString(v.S) {
			return bindNumber(&sql.Literal{Text: v.S})
		}
		t = decimalType(value.MaxDigits, max(other.Scale, value.SmallDigits))
	case kind.IsTimestamp(), kind == schema.Time:
		t.Precision = 9
	}
	return c.caster(implicit).cast(text, t)
}

// plainNumberPattern matches a number such as -2.50, which is sure to fit a DECIMAL.
var plainNumberPattern = regexp.MustCompile(`^-?\d{1,19}(\.\d{1,18})?$`)

func compileIsDistinct(c *call) *Expr {
	args := []*Expr{c.args[0], c.args[1], c.compare("=", c.args[0], c.args[1])}
	return calledOnNull(booleanType, args, func(_ *Env, args []value.Value) value.Value {
		areEqual := args[2].True()
		bothNull := !args[0].Valid && !args[1].Valid
		return value.Bool(!areEqual && !bothNull)
	}).addingNoFailure()
}

func compileNullIf(c *call) *Expr {
	args := []*Expr{c.args[0], c.compare("=", c.args[0], c.args[1])}
	return calledOnNull(c.args[0].Type, args, func(_ *Env, args []value.Value) value.Value {
		areEqual := args[1].True()
		return nullUnless(args[0], !areEqual)
	}).addingNoFailure()
}

// extreme returns the greatest or the least of the values, ignoring NULLs.
func extreme(t *schema.Type, values []value.Value, greatest bool) value.Value {
	var best value.Value
	for _, v := range values {
		if v.Valid && (!best.Valid || (value.Compare(t, v, best) > 0) == greatest) {
			best = v
		}
	}
	return best
}
