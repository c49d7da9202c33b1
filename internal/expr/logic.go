package expr

import (
	"slices"

	"merger/internal/value"
)

// This file defines the logical operators and the conditional functions.

func init() {
	define("AND", "boolean boolean", func(c *call) *Expr { return compileAnd(c.args) })
	define("OR", "boolean boolean", func(c *call) *Expr { return compileOr(c.args) })
	define("NOT", "boolean", compileNot)
	define("IS NULL", "any", func(c *call) *Expr {
		e := c.test(func(v value.Value) bool { return !v.Valid })
		e.predicate = isNullPredicate(c.args[0])
		return e
	})
	define("IS TRUE", "boolean", func(c *call) *Expr { return c.test(value.Value.True) })
	define("IS FALSE", "boolean", func(c *call) *Expr {
		return c.test(func(v value.Value) bool { return v.Valid && !v.True() })
	})
	define("CASE", "any...", compileCase)
	define("IF", "boolean any any", compileCase)
	define("COALESCE", "any...", compileCoalesce)
	define("IFNULL", "any any", compileCoalesce)
}

// test compiles a predicate of one argument that is TRUE or FALSE even if the argument is NULL.
func (c *call) test(holds func(value.Value) bool) *Expr {
	return calledOnNull(booleanType, c.args, func(_ *Env, args []value.Value) value.Value {
		return value.Bool(holds(args[0]))
	}).addingNoFailure()
}

var andOperator = &operator{
	name:    "AND",
	format:  func(args []fragment) fragment { return formatInfix("AND", args) },
	compile: compileAnd,
}

// And returns the conjunction of the conditions that are not nil, or nil if there are none. The conditions are
// evaluated in order, up to the first that is FALSE.
func And(conditions ...*Expr) *Expr {
	conditions = slices.DeleteFunc(slices.Clone(conditions), func(e *Expr) bool { return e == nil })
	switch len(conditions) {
	case 0:
		return nil
	case 1:
		return conditions[0]
	}
	return andOperator.apply(conditions...)
}

func compileAnd(conditions []*Expr) *Expr {
	e := shortCircuit(conditions, false)
	e.predicate = andPredicate(conditions)
	return e
}

func compileOr(conditions []*Expr) *Expr {
	e := shortCircuit(conditions, true)
	e.predicate = orPredicate(conditions)
	return e
}

// shortCircuit compiles AND or OR in SQL's three-valued logic. The first condition that has the deciding value, which
// is FALSE for AND and TRUE for OR, ends the evaluation and is the result. Otherwise the result is NULL if any
// condition is NULL.
func shortCircuit(conditions []*Expr, deciding bool) *Expr {
	return derive(booleanType, conditions, func(env *Env) value.Value {
		result := value.Bool(!deciding)
		for _, condition := range conditions {
			v := condition.Eval(env)
			switch {
			case !v.Valid:
				result = value.Value{}
			case v.True() == deciding:
				return v
			}
		}
		return result
	}).addingNoFailure()
}

func compileNot(c *call) *Expr {
	e := c.simple(booleanType, func(args []value.Value) value.Value { return value.Bool(!args[0].True()) })
	e.mayBeTrue = c.args[0].mayBeFalse
	e.mayBeFalse = c.args[0].mayBeTrue
	return e
}

// compileCase compiles CASE and IF, whose arguments are pairs of a condition and a result, followed by the ELSE result.
// Only the chosen result is evaluated.
func compileCase(c *call) *Expr {
	last := len(c.args) - 1
	for i := 0; i < last; i += 2 {
		requireBoolean(c.Args[i].Position(), c.args[i])
	}
	results := append(c.indexes(1, 2), last)
	t := c.unify(results...)
	args := c.args
	return derive(t, args, func(env *Env) value.Value {
		for i := 0; i < last; i += 2 {
			if args[i].Eval(env).True() {
				return args[i+1].Eval(env)
			}
		}
		return args[last].Eval(env)
	}).addingNoFailure()
}

func compileCoalesce(c *call) *Expr {
	t := c.unifyAll()
	return derive(t, c.args, func(env *Env) value.Value {
		var v value.Value
		for _, arg := range c.args {
			v = arg.Eval(env)
			if v.Valid {
				break
			}
		}
		return v
	}).addingNoFailure()
}
