package expr

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// This file has what a planner needs to turn conditions and subqueries into joins.

// JoinKey is an equality by which a join can find its pairs. Left and Right have the same type, and the equality is
// TRUE exactly if they are the same value.
type JoinKey struct {
	Left, Right *Expr
	// MatchesNull is set if two NULLs count as the same value.
	MatchesNull bool
}

// Swapped returns the key with its sides exchanged.
func (k JoinKey) Swapped() JoinKey { return JoinKey{k.Right, k.Left, k.MatchesNull} }

// AsJoinKey recognises a = b, a IS NOT DISTINCT FROM b, and a = b OR (a IS NULL AND b IS NULL).
func (e *Expr) AsJoinKey() (key JoinKey, ok bool) {
	name, args, _ := e.AsCall()
	switch {
	case name == "=":
		return keyOf(e.call, false)
	case name == "NOT" && isCallOf(args[0], "IS DISTINCT FROM"):
		return keyOf(args[0].call, true)
	case name == "OR" && isEqualOrBothNull(args[0], args[1]):
		return keyOf(args[0].call, true)
	case name == "OR" && isEqualOrBothNull(args[1], args[0]):
		return keyOf(args[1].call, true)
	}
	return JoinKey{}, false
}

func isCallOf(e *Expr, name string) bool { return e.call != nil && e.call.operator.name == name }

// isEqualOrBothNull reports whether the first condition is a = b, and the second a IS NULL AND b IS NULL.
func isEqualOrBothNull(equality, bothNull *Expr) bool {
	tests := bothNull.Conjuncts()
	isTested := func(operand *Expr) bool {
		return slices.ContainsFunc(tests, func(test *Expr) bool {
			return isCallOf(test, "IS NULL") && test.call.args[0].Hash() == operand.Hash()
		})
	}
	name, operands, _ := equality.AsCall()
	return name == "=" && len(tests) == 2 && isTested(operands[0]) && isTested(operands[1])
}

// keyOf converts the two operands of a comparison in the way that the comparison does.
func keyOf(comparison *callNode, matchesNull bool) (JoinKey, bool) {
	op := comparison.operator
	c := &call{Call: &sql.Call{Pos: op.at, Name: op.name}, session: Session{Zone: op.zone}}
	left := comparison.args[0]
	right := comparison.args[1]
	if sides := c.compare("=", left, right).equalSides; sides != nil {
		if sides[0].Type.Kind.IsFloat() {
			// NaN equals nothing, so each side turns it into a number that the other side never gives.
			return JoinKey{floatKey(sides[0], -1), floatKey(sides[1], -2), matchesNull}, true
		}
		return JoinKey{sides[0], sides[1], matchesNull}, true
	}
	if left.Type.Kind.IsNumber() && right.Type.Kind.IsNumber() {
		// No DECIMAL holds the values of both sides.
		return JoinKey{decimalKey(left), decimalKey(right), matchesNull}, true
	}
	t, hasCommonType := common(left.Type, right.Type)
	if !hasCommonType {
		return JoinKey{}, false
	}
	return JoinKey{c.caster(implicit).cast(left, t), c.caster(implicit).cast(right, t), matchesNull}, true
}

// transparentOperator returns an operator that is printed as its last argument.
func transparentOperator(name, settings string, compile func(args []*Expr) *Expr) *operator {
	format := func(args []fragment) fragment { return args[len(args)-1] }
	return &operator{name: name, settings: settings, format: format, compile: compile}
}

// floatKey returns the bits of a float as a BIGINT, with 0.0 for -0.0. NaN gives nanBits, the bits of some NaN.
func floatKey(e *Expr, nanBits int64) *Expr {
	return transparentOperator("FLOAT KEY", strconv.FormatInt(nanBits, 10), func(args []*Expr) *Expr {
		return strictUnary(bigIntType, args[0], func(_ *Env, v value.Value) value.Value {
			switch f := v.Float(); {
			case math.IsNaN(f):
				return value.Int(nanBits)
			case f == 0:
				return value.Int(0)
			default:
				return value.Int(int64(math.Float64bits(f)))
			}
		}).addingNoFailure()
	}).apply(e)
}

// decimalKey returns an exact number as a text that does not depend on the number's scale.
func decimalKey(e *Expr) *Expr {
	return transparentOperator("DECIMAL KEY", "", func(args []*Expr) *Expr {
		scale := args[0].Type.Scale
		return strictUnary(stringType, args[0], func(_ *Env, v value.Value) value.Value {
			digits := v.Big().String()
			significant := strings.TrimRight(digits, "0")
			if significant == "" {
				return value.Text("0")
			}
			return value.Text(significant + "E" + strconv.Itoa(len(digits)-len(significant)-scale))
		}).addingNoFailure()
	}).apply(e)
}

// Call applies a SQL function or operator to expressions that are bound already.
func (s Session) Call(at sql.Pos, name string, args ...*Expr) *Expr {
	syntax := &sql.Call{Pos: at, Name: name, Args: slices.Repeat([]sql.Expr{&sql.Star{Pos: at}}, len(args))}
	return functionOperator(syntax, s).apply(args...)
}

// NullOnFailure returns an expression that is NULL where e fails.
func NullOnFailure(e *Expr) *Expr {
	if !e.CanFail() {
		return e
	}
	return transparentOperator("NULL ON FAILURE", "", func(args []*Expr) *Expr {
		attempt := nullOnFailure(func(env *Env, _ value.Value) value.Value { return args[0].Eval(env) })
		safe := derive(args[0].Type, args, func(env *Env) value.Value { return attempt(env, value.Value{}) })
		safe.neverFails = true
		return safe
	}).apply(e)
}

// FailingWith returns e, but fails wherever one of some other expressions does.
func (e *Expr) FailingWith(others ...*Expr) *Expr {
	others = slices.DeleteFunc(slices.Clone(others), func(other *Expr) bool { return !other.CanFail() })
	if len(others) == 0 {
		return e
	}
	return transparentOperator("FAILING WITH", "", func(args []*Expr) *Expr {
		last := len(args) - 1
		lastValue := func(_ *Env, values []value.Value) value.Value { return values[last] }
		return calledOnNull(args[last].Type, args, lastValue)
	}).apply(append(others, e)...)
}

// SingleValue returns the result of a scalar subquery, given its number of rows and the value of any of them. It fails
// if there are several rows.
func SingleValue(at sql.Pos, rows, anyValue *Expr) *Expr {
	op := &operator{name: "SINGLE_VALUE", at: at}
	op.format = func(args []fragment) fragment { return formatFunction(op.name, args) }
	op.compile = func(args []*Expr) *Expr {
		return calledOnNull(args[1].Type, args, func(env *Env, values []value.Value) value.Value {
			if count := values[0].N; count > 1 {
				return env.fail(at, "the subquery gives %d rows, and may give only one; "+
					"aggregate them, or add ORDER BY … LIMIT 1", count)
			}
			return values[1]
		})
	}
	return op.apply(rows, anyValue)
}

// Shifted returns e for a row that has some more columns in front. A nil e gives nil.
func (e *Expr) Shifted(by int) *Expr {
	if e == nil || len(e.Reads) == 0 || by == 0 {
		return e
	}
	columns := make([]*Expr, slices.Max(e.Reads)+1)
	for node := range e.Nodes() {
		if node.call == nil && len(node.Reads) == 1 {
			columns[node.Reads[0]] = Column(node.Reads[0]+by, node.Type)
		}
	}
	return e.Substitute(columns)
}

// Boolean returns the constant TRUE or FALSE.
func Boolean(b bool) *Expr { return Constant(value.Bool(b), schema.Type{Kind: schema.Boolean}) }
