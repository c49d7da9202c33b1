package expr

import (
	"slices"

	"merger/internal/value"
	"merger/schema"
)

// This file has the building blocks from which SQL operators and functions compile their closures (Expr.Eval). The
// expressions that the building blocks return are not yet nodes of an expression tree: operator.apply adds the
// operator, the arguments and the hash.

// derive returns an expression with the given closure, which depends on everything that its arguments depend on.
//
// If all arguments are constants, derive evaluates the closure at once and returns a constant. If that evaluation
// fails, the expression is not folded and fails at run time, because a CASE may keep it from ever being evaluated.
func derive(t schema.Type, args []*Expr, eval func(*Env) value.Value) *Expr {
	e := &Expr{Type: t.Nullable(), Eval: eval, argumentsNeverFail: true}
	allConstant := true
	for _, arg := range args {
		for _, part := range arg.Parts {
			if !slices.Contains(e.Parts, part) {
				e.Parts = append(e.Parts, part)
			}
		}
		e.Reads = append(e.Reads, arg.Reads...)
		e.Volatile = e.Volatile || arg.Volatile
		e.UsesZone = e.UsesZone || arg.UsesZone
		e.convertsOffsets = e.convertsOffsets || arg.convertsOffsets
		e.argumentsNeverFail = e.argumentsNeverFail && arg.neverFails
		allConstant = allConstant && arg.isConstant
	}
	slices.Sort(e.Reads)
	e.Reads = slices.Compact(e.Reads)
	if !allConstant {
		return e
	}
	var env Env
	v := eval(&env)
	if env.Err != nil {
		return e
	}
	return Constant(v, e.Type).usingZoneIf(e.UsesZone).convertingOffsetsIf(e.convertsOffsets)
}

// addingNoFailure records that the closure of e, which derive has just returned, fails only if an argument fails.
func (e *Expr) addingNoFailure() *Expr {
	e.neverFails = e.isConstant || e.argumentsNeverFail
	return e
}

// body computes a function from the values of its arguments. The slice is reused after the call, so do not keep it.
type body func(env *Env, args []value.Value) value.Value

// calledOnNull returns a call whose body also receives NULL arguments, like SQL's CALLED ON NULL INPUT.
func calledOnNull(t schema.Type, args []*Expr, f body) *Expr {
	return derive(t, args, func(env *Env) value.Value {
		base := len(env.stack)
		for _, arg := range args {
			v := arg.Eval(env)
			env.stack = append(env.stack, v)
		}
		v := f(env, env.stack[base:])
		env.stack = env.stack[:base]
		return v
	})
}

// strict returns a call that is NULL if any argument is NULL, like SQL's RETURNS NULL ON NULL INPUT. The result is the
// NULL argument itself, so that a marked NULL keeps its mark. For example, value.Cleared is a NULL that overwrites a
// stored value.
func strict(t schema.Type, args []*Expr, f body) *Expr {
	return calledOnNull(t, args, func(env *Env, args []value.Value) value.Value {
		for i := range args {
			if !args[i].Valid {
				return args[i]
			}
		}
		return f(env, args)
	})
}

// conversion computes a value from one value that is not NULL. A nil conversion stands for no change.
type conversion func(env *Env, v value.Value) value.Value

// strictUnary is a faster form of strict for one argument. If f is nil, only the type of the argument changes.
func strictUnary(t schema.Type, arg *Expr, f conversion) *Expr {
	if f == nil {
		return arg.withType(t)
	}
	return derive(t, []*Expr{arg}, func(env *Env) value.Value {
		v := arg.Eval(env)
		if !v.Valid {
			return v
		}
		return f(env, v)
	})
}

// strictBinary is a faster form of strict for two arguments. If left is NULL, right is not evaluated.
func strictBinary(t schema.Type, left, right *Expr, f func(env *Env, a, b value.Value) value.Value) *Expr {
	return derive(t, []*Expr{left, right}, func(env *Env) value.Value {
		a := left.Eval(env)
		if !a.Valid {
			return a
		}
		b := right.Eval(env)
		if !b.Valid {
			return b
		}
		return f(env, a, b)
	})
}

// evalInline is Eval, but reads a column without calling a closure.
func (e *Expr) evalInline(env *Env) value.Value {
	if e.isColumn {
		return env.Row[e.Reads[0]]
	}
	return e.Eval(env)
}

// members returns the members of an ARRAY, MAP or ROW value without allocating. The next evaluation overwrites the
// slice.
func (env *Env) members(v value.Value) []value.Value {
	base := len(env.stack)
	all := v.Members(env.stack)
	env.stack = all[:base]
	return all[base:]
}

// withType returns a copy of e with another type. The new type must represent the values of e in the same way.
func (e *Expr) withType(t schema.Type) *Expr {
	retyped := *e
	retyped.Type = t
	return &retyped
}

// usingZoneIf returns a copy of e with UsesZone set if the condition is true, and otherwise e.
func (e *Expr) usingZoneIf(condition bool) *Expr {
	if !condition {
		return e
	}
	marked := *e
	marked.UsesZone = true
	return &marked
}

// convertingOffsetsIf returns a copy of e with convertsOffsets set if the condition is true, and otherwise e.
func (e *Expr) convertingOffsetsIf(condition bool) *Expr {
	if !condition {
		return e
	}
	marked := *e
	marked.convertsOffsets = true
	return &marked
}

// nullUnless returns v if ok, and otherwise NULL.
func nullUnless(v value.Value, ok bool) value.Value {
	if !ok {
		return value.Value{}
	}
	return v
}
