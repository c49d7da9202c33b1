package expr

import (
	"cmp"
	"regexp"
	"slices"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

func init() {
	define("=,<>,<,<=,>,>=", "xx", func(c *call) *Expr { return c.compare(c.Name, c.args[0], c.args[1]) })
	define("AND", "bb", func(c *call) *Expr { return And(c.args...) })
	define("OR", "bb", func(c *call) *Expr { return junction(true, c.args) })
	define("NOT", "b", func(c *call) *Expr {
		e := c.plain(booleanType, func(a []value.Value) value.Value { return value.Bool(!a[0].True()) })
		e.mayHold = c.args[0].mayFail
		e.mayFail = c.args[0].mayHold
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
		t := c.unify(c.every(0, 1)...)
		greatest := c.Name == "GREATEST"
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

// readFor returns text as a type in which it can meet the values of another with none of its digits cut, or unchanged
// if there is none. As in Flink, it is read as a number everywhere but under = and <>.
func (c *call) readFor(text *Expr, other schema.Type) *Expr {
	t := other
	switch k := other.Kind; {
	case k.IsNumber() && (c.Name == "=" || c.Name == "<>"), k.IsText(), k.IsBytes(), k.IsNested(), k == schema.Null:
		return text
	case k.IsInteger(), k == schema.Date:
		// A constant of the column's own type lets statistics and indexes rule out rows.
		if exact := c.scope.Cast(c.Pos, text, other); exact.isConstant {
			return exact
		}
		t = decimalType(value.MaxDigits, value.SmallDigits)
		if k == schema.Date {
			t = schema.Type{Kind: schema.Timestamp, Precision: 9}
		}
	case k == schema.Decimal:
		if exact, is := exactNumber(text); is {
			return exact
		}
		t = decimalType(value.MaxDigits, max(other.Scale, value.SmallDigits))
	case k.IsTimestamp(), k == schema.Time:
		t.Precision = 9
	}
	return c.scope.Cast(c.Pos, text, t)
}

var plainNumber = regexp.MustCompile(`^-?\d{1,19}(\.\d{1,18})?$`)

// exactNumber returns a constant text such as '-2.50' as the literal that it spells.
func exactNumber(text *Expr) (*Expr, bool) {
	if v, _ := text.AsConstant(); plainNumber.MatchString(v.S) {
		return bindNumber(&sql.Literal{Text: v.S}), true
	}
	return nil, false
}

func (c *call) compare(operator string, left, right *Expr) *Expr {
	if left.Type.Kind.IsText() {
		left = c.readFor(left, right.Type)
	} else if right.Type.Kind.IsText() {
		right = c.readFor(right, left.Type)
	}
	t, ok := common(left.Type, right.Type)
	if !ok {
		c.Fail("CAST one of them to the other's type", "%s cannot be compared with %s", left.Type.Nullable(), right.Type.Nullable())
	}
	if t.Kind == schema.Float && left.Type.Kind != right.Type.Kind {
		t = doubleType // A FLOAT would make neighbouring integers equal.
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
		mode := implicit
		if t.Kind.IsFloat() {
			mode = explicit // As SQL defines, an exact number meets a float as the nearest one.
		}
		cast := caster{c.scope.Session, c.Pos, mode}.cast
		left, right = cast(left, t), cast(right, t)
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
		prunesComparison(e, left, right, &t, holds)
		if operator == "=" && !t.Kind.IsNested() {
			e.left = left
			e.right = right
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
	t := c.unify(append(c.every(1, 2), last)...)
	args := slices.Clone(c.args)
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
			v = arg.Eval(env)
			if v.Valid {
				break
			}
		}
		return v
	})
}
