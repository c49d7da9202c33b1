package expr

import (
	"cmp"
	"slices"

	"merger/internal/value"
	"merger/schema"
)

func init() {
	define("=,<>,<,<=,>,>=", "xx", func(c *call) *Expr { return c.compare(c.Name, c.args[0], c.args[1]) })
	define("AND", "bb", func(c *call) *Expr { return And(c.args...) })
	define("OR", "bb", func(c *call) *Expr { return junction(true, c.args) })
	define("NOT", "b", func(c *call) *Expr {
		e := c.plain(booleanType, func(a []value.Value) value.Value { return value.Bool(!a[0].True()) })
		e.mayHold, e.mayFail = c.args[0].mayFail, c.args[0].mayHold
		return e
	})
	test := func(name, parameter string, holds func(value.Value) bool) {
		define(name, parameter, func(c *call) *Expr {
			e := lenient(booleanType, c.args, func(_ *Env, a []value.Value) value.Value { return value.Bool(holds(a[0])) })
			if name == "IS NULL" {
				return prunesNull(e, c.args[0])
			}
			return e
		})
	}
	test("IS NULL", "x", func(v value.Value) bool { return !v.Valid })
	test("IS TRUE", "b", value.Value.True)
	test("IS FALSE", "b", func(v value.Value) bool { return v.Valid && !v.True() })
	define("IS DISTINCT FROM", "xx", func(c *call) *Expr {
		args := append(c.args, c.compare("=", c.args[0], c.args[1]))
		return lenient(booleanType, args, func(_ *Env, a []value.Value) value.Value {
			return value.Bool(!a[2].True() && (a[0].Valid || a[1].Valid))
		})
	})
	define("IN", "xx*", func(c *call) *Expr {
		var tests []*Expr
		for _, candidate := range c.args[1:] {
			tests = append(tests, c.compare("=", c.args[0], candidate))
		}
		return junction(true, tests)
	})
	define("BETWEEN", "xxx", func(c *call) *Expr {
		return And(c.compare(">=", c.args[0], c.args[1]), c.compare("<=", c.args[0], c.args[2]))
	})
	define("CASE", "x*", bindCase)
	define("IF", "bxx", bindCase)
	define("COALESCE", "x*", bindCoalesce)
	define("IFNULL", "xx", bindCoalesce)
	define("NULLIF", "xx", func(c *call) *Expr {
		args := []*Expr{c.args[0], c.compare("=", c.args[0], c.args[1])}
		return lenient(c.args[0].Type, args, func(_ *Env, a []value.Value) value.Value { return nullUnless(a[0], !a[1].True()) })
	})
	define("GREATEST,LEAST", "x*", func(c *call) *Expr {
		t, greatest := c.unify(c.every(0, 1)...), c.Name == "GREATEST"
		return c.plain(t, func(a []value.Value) value.Value { return extreme(&t, a, greatest) })
	})
}

// extreme returns the greatest or the least of the values that are not null.
func extreme(t *schema.Type, values []value.Value, greatest bool) (best value.Value) {
	for _, v := range values {
		if v.Valid && (!best.Valid || (value.Compare(t, v, best) > 0) == greatest) {
			best = v
		}
	}
	return best
}

// And joins conditions. It evaluates none after one that is false.
func And(conditions ...*Expr) *Expr { return junction(false, conditions) }

// junction is OR if TRUE decides it, and AND if FALSE does.
func junction(deciding bool, conditions []*Expr) *Expr {
	e := derive(booleanType, conditions, func(env *Env) value.Value {
		result := value.Bool(!deciding)
		for _, condition := range conditions {
			if v := condition.Eval(env); !v.Valid {
				result = value.Value{}
			} else if v.True() == deciding {
				return v
			}
		}
		return result
	})
	return prunesJunction(e, deciding, conditions)
}

// outcomes says whether each operator holds for less, equal, greater and unordered.
var outcomes = map[string][4]bool{
	"=": {false, true}, "<>": {true, false, true, true}, "<": {true}, "<=": {true, true},
	">": {false, false, true}, ">=": {false, true, true},
}

// comparedAs returns the type in which text meets another type, or false if it cannot. Flink reads it as a number
// everywhere but under = and <>.
func (c *call) comparedAs(other schema.Type) (schema.Type, bool) {
	switch k := other.Kind; {
	case k == schema.Boolean:
		return stringType, true
	case k.IsTimestamp():
		other.Precision = 9
	case k.IsInteger():
		other = bigIntType
	case k == schema.Decimal:
		other = decimalType(value.MaxDigits, max(other.Scale, value.SmallDigits-other.Precision+other.Scale))
	}
	return other, isTemporal(other.Kind) || (other.Kind.IsNumber() && c.Name != "=" && c.Name != "<>")
}

func (c *call) compare(operator string, left, right *Expr) *Expr {
	t, ok := common(left.Type, right.Type)
	if !ok && left.Type.Kind.IsText() {
		t, ok = c.comparedAs(right.Type)
	} else if !ok && right.Type.Kind.IsText() {
		t, ok = c.comparedAs(left.Type)
	}
	if !ok {
		c.Fail("CAST one of them to the other's type", "%s cannot be compared with %s", left.Type.Nullable(), right.Type.Nullable())
	}
	order := func(a, b value.Value) int { return value.Compare(&t, a, b) }
	alike := t.Kind != schema.Decimal || t.Scale >= max(left.Type.Scale, right.Type.Scale)
	switch x, y := left.Type.Scale, right.Type.Scale; {
	case t.Kind.IsFloat():
		order = orderFloats
	case !alike:
		// No DECIMAL holds both sides, so they stay as they are.
		order = func(a, b value.Value) int { return scaledBy(a, y).Cmp(scaledBy(b, x)) }
	}
	if alike {
		left, right = c.scope.Cast(c.Pos, left, t), c.scope.Cast(c.Pos, right, t)
	}
	holds := outcomes[operator]
	e := combined(booleanType, left, right, func(_ *Env, a, b value.Value) value.Value { return value.Bool(holds[order(a, b)+1]) })
	if limit, constant := right.AsConstant(); constant && limit.Valid && t.Kind.IsInteger() && !e.isConstant {
		// Most conditions are of this kind, and a scan spends more on calls than on comparing.
		e.Eval = func(env *Env) value.Value {
			v := left.at(env)
			if v.Valid {
				v.N = value.Bool(holds[cmp.Compare(v.N, limit.N)+1]).N
			}
			return v
		}
	}
	if alike {
		if prunesComparison(e, left, right, &t, holds); operator == "=" && !t.Kind.IsNested() {
			e.left, e.right = left, right
		}
	}
	return e
}

func orderFloats(a, b value.Value) int {
	const unordered = 2
	switch x, y := a.Float(), b.Float(); {
	case x < y:
		return -1
	case x == y:
		return 0
	case x > y:
		return 1
	}
	return unordered
}

func bindCase(c *call) *Expr {
	last := len(c.args) - 1
	for i := 0; i < last; i += 2 {
		needBoolean(c.Args[i].Position(), c.args[i])
	}
	t, args := c.unify(append(c.every(1, 2), last)...), slices.Clone(c.args)
	return derive(t, args, func(env *Env) value.Value {
		for i := 0; i < last; i += 2 {
			if args[i].Eval(env).True() {
				return args[i+1].Eval(env)
			}
		}
		return args[last].Eval(env)
	})
}

func bindCoalesce(c *call) *Expr {
	t := c.unify(c.every(0, 1)...)
	return derive(t, c.args, func(env *Env) (v value.Value) {
		for _, arg := range c.args {
			if v = arg.Eval(env); v.Valid {
				break
			}
		}
		return v
	})
}
