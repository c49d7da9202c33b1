package expr

import (
	"slices"
	"strings"
	"sync/atomic"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// call is a call of a SQL function that is being compiled. Its methods are the tools for implementing such a function.
type call struct {
	// Call is the syntax, which gives the function's name and the positions in the script for errors.
	*sql.Call
	session Session
	// args are the bound arguments. Compilation replaces them with casts and appends defaults.
	args []*Expr
}

// resolve compiles the call with the first overload that accepts its arguments.
func (c *call) resolve(overloads []overload) *Expr {
	chosen := slices.IndexFunc(overloads, func(o overload) bool { return o.accepts(c.args) })
	if chosen < 0 {
		c.failWithoutOverload(overloads)
	}
	o := overloads[chosen]
	for i := range c.args {
		switch t := o.parameterAt(i).castTo; {
		case t.Kind.IsFloat():
			c.args[i] = c.castRounding(i, t)
		case t.Kind != schema.Null:
			c.args[i] = c.cast(i, t)
		}
	}
	return o.compile(c)
}

func (c *call) failWithoutOverload(overloads []overload) {
	var signatures []string
	for _, o := range overloads {
		signatures = append(signatures, o.String())
	}
	var given []string
	for _, arg := range c.args {
		given = append(given, arg.Type.Nullable().String())
	}
	c.Fail("it takes "+strings.Join(signatures, " or ")+"; use CAST to convert a value",
		"%s cannot take (%s)", c.Name, strings.Join(given, ", "))
}

// simple compiles a function that never fails, and returns NULL if any argument is NULL.
func (c *call) simple(result schema.Type, f func(args []value.Value) value.Value) *Expr {
	e := strict(result, c.args, func(_ *Env, args []value.Value) value.Value { return f(args) })
	return e.addingNoFailure()
}

// caster returns the caster whose errors point at this call.
func (c *call) caster(mode castMode) caster { return caster{Session: c.session, at: c.Pos, mode: mode} }

// cast returns the i-th argument as type t. Evaluation fails for a value that t cannot hold.
func (c *call) cast(i int, t schema.Type) *Expr { return c.caster(implicit).cast(c.args[i], t) }

// castRounding returns the i-th argument rounded to the float type t, for a calculation that is inexact anyway.
func (c *call) castRounding(i int, t schema.Type) *Expr { return c.caster(explicit).cast(c.args[i], t) }

// unify casts the arguments at the given indexes to their common type, and returns that type.
func (c *call) unify(indexes ...int) schema.Type {
	var t schema.Type
	for _, i := range indexes {
		t = Common(c.Args[i].Position(), t, c.args[i].Type)
	}
	for _, i := range indexes {
		c.args[i] = c.cast(i, t)
	}
	return t
}

// unifyAll casts all arguments to their common type, and returns that type.
func (c *call) unifyAll() schema.Type { return c.unify(c.indexes(0, 1)...) }

// indexes returns the argument indexes first, first+step, first+2*step and so on.
func (c *call) indexes(first, step int) []int {
	var indexes []int
	for i := first; i < len(c.args); i += step {
		indexes = append(indexes, i)
	}
	return indexes
}

// constant returns the value of the i-th argument. It reports a mistake in the script unless the argument is a constant
// other than NULL.
func (c *call) constant(i int) value.Value {
	v, _ := c.args[i].AsConstant()
	if !v.Valid {
		c.Args[i].Position().Fail("write a literal here", "this argument of %s must be a constant", c.Name)
	}
	return v
}

// setDefault supplies a text as the i-th argument, if the call ends before that argument.
func (c *call) setDefault(i int, text string) {
	if len(c.args) == i {
		c.args = append(c.args, Text(text))
	}
}

// withPattern compiles a function whose second argument is a pattern, such as a regular expression, that must be parsed
// before use. The function returns NULL if any argument is NULL.
//
// A constant pattern is parsed and checked now. For a pattern that varies, the last one parsed is cached.
func withPattern[Pattern any](
	c *call,
	result schema.Type,
	parse func(string) (Pattern, error),
	f func(pattern Pattern, args []value.Value) value.Value,
) *Expr {
	e := withPatternAndEnv(c, result, parse, func(_ *Env, pattern Pattern, args []value.Value) value.Value {
		return f(pattern, args)
	})
	if c.args[1].isConstant {
		return e.addingNoFailure()
	}
	return e
}

// withPatternAndEnv is withPattern for a function that can fail.
func withPatternAndEnv[Pattern any](
	c *call,
	result schema.Type,
	parse func(string) (Pattern, error),
	f func(env *Env, pattern Pattern, args []value.Value) value.Value,
) *Expr {
	type cacheEntry struct {
		text    string
		pattern Pattern
		err     error
	}
	// The cache is atomic because goroutines share the expression.
	var cache atomic.Pointer[cacheEntry]
	parseCached := func(text string) *cacheEntry {
		entry := cache.Load()
		if entry == nil || entry.text != text {
			entry = &cacheEntry{text: strings.Clone(text)}
			entry.pattern, entry.err = parse(entry.text)
			cache.Store(entry)
		}
		return entry
	}
	const invalid = "the pattern %s cannot be used: %v"
	if text, _ := c.args[1].AsConstant(); text.Valid {
		if err := parseCached(text.S).err; err != nil {
			c.Fail("docs/reference/functions.md describes the patterns", invalid, value.Excerpt(text.S), err)
		}
	}
	return strict(result, c.args, func(env *Env, args []value.Value) value.Value {
		entry := parseCached(args[1].S)
		if entry.err != nil {
			return env.fail(c.Pos, invalid, value.Excerpt(entry.text), entry.err)
		}
		return f(env, entry.pattern, args)
	})
}
