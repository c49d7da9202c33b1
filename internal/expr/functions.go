package expr

import (
	"strings"
	"sync/atomic"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// functions maps each name to its overloads. Every file of functions adds its own. A new one also goes into
// docs/functions.md, and into integration/testdata/expressions/answers.tsv, which is checked against Flink.
var functions = map[string][]overload{}

type overload struct {
	// parameters has a letter of the table below for each. Those after a ? are optional, and a final * repeats the last.
	parameters string
	bind       func(*call) *Expr
}

// parameter is what a letter accepts. If it has a type, arguments are cast to that.
type parameter struct {
	name    string
	accepts func(schema.Kind) bool
	as      schema.Type
}

func kindIs(want schema.Kind) func(schema.Kind) bool {
	return func(k schema.Kind) bool { return k == want }
}

var parameters = map[byte]parameter{
	's': {"text", schema.Kind.IsText, stringType},
	'y': {"bytes", schema.Kind.IsBytes, bytesType},
	'i': {"integer", schema.Kind.IsInteger, bigIntType},
	'f': {"number", schema.Kind.IsNumber, doubleType},
	'b': {"BOOLEAN", kindIs(schema.Boolean), booleanType},
	'n': {name: "number", accepts: schema.Kind.IsNumber},
	't': {name: "date or time", accepts: isTemporal},
	'a': {name: "ARRAY", accepts: kindIs(schema.Array)},
	'm': {name: "MAP", accepts: kindIs(schema.Map)},
	'x': {name: "value", accepts: func(schema.Kind) bool { return true }},
}

// define adds an overload under each of the comma-separated names.
func define(names, parameters string, bind func(*call) *Expr) {
	for name := range strings.SplitSeq(names, ",") {
		functions[name] = append(functions[name], overload{parameters, bind})
	}
}

// plain adds an overload that has one result type, cannot fail, and is null if an argument is.
func plain(names, parameters string, result schema.Type, f func(a []value.Value) value.Value) {
	define(names, parameters, func(c *call) *Expr { return c.plain(result, f) })
}

// volatile adds a function whose result changes from call to call.
func volatile(names string, result schema.Type, f func(Session) value.Value) {
	define(names, "", func(c *call) *Expr {
		session := c.scope.Session
		onWallClock := isTemporal(result.Kind) && result.Kind != schema.TimestampLTZ
		eval := func(*Env) value.Value { return f(session) }
		return &Expr{Type: result, Volatile: true, UsesZone: onWallClock, Eval: eval}
	})
}

// call is a function call that is being bound.
type call struct {
	*sql.Call
	scope *Scope
	args  []*Expr
}

func (c *call) plain(result schema.Type, f func(a []value.Value) value.Value) *Expr {
	return strict(result, c.args, func(_ *Env, a []value.Value) value.Value { return f(a) })
}

// match returns the parameter of each argument, or false if they do not fit.
func (o overload) match(args []*Expr) ([]parameter, bool) {
	letters, repeats := strings.CutSuffix(o.parameters, "*")
	required, optional, _ := strings.Cut(letters, "?")
	letters = required + optional
	if len(args) < len(required) || (len(args) > len(letters) && !repeats) {
		return nil, false
	}
	matched := make([]parameter, len(args))
	for i, arg := range args {
		p := parameters[letters[min(i, len(letters)-1)]]
		matched[i] = p
		if !p.accepts(arg.Type.Kind) && (arg.Type.Kind != schema.Null || p.as.Kind == schema.Null) {
			return nil, false
		}
	}
	return matched, true
}

func (o overload) String() string {
	var names []string
	optional := ""
	for _, letter := range []byte(o.parameters) {
		switch letter {
		case '?':
			optional = "optional "
		case '*':
			names = append(names, "…")
		default:
			names = append(names, optional+parameters[letter].name)
		}
	}
	return "(" + strings.Join(names, ", ") + ")"
}

func (c *call) resolve(overloads []overload) *Expr {
	var wanted, given []string
	for _, o := range overloads {
		matched, ok := o.match(c.args)
		wanted = append(wanted, o.String())
		if !ok {
			continue
		}
		for i, p := range matched {
			if p.as.Kind.IsFloat() {
				c.args[i] = c.approximate(i, p.as)
			} else if p.as.Kind != schema.Null {
				c.args[i] = c.cast(i, p.as)
			}
		}
		return o.bind(c)
	}
	for _, arg := range c.args {
		given = append(given, arg.Type.Nullable().String())
	}
	c.Fail("it takes "+strings.Join(wanted, " or ")+"; use CAST to convert a value",
		"%s cannot take (%s)", c.Name, strings.Join(given, ", "))
	return nil
}

// cast returns the i-th argument as type t.
func (c *call) cast(i int, t schema.Type) *Expr { return c.scope.Cast(c.Pos, c.args[i], t) }

// approximate returns the i-th argument as the nearest float of type t, for a calculation that is inexact anyway.
func (c *call) approximate(i int, t schema.Type) *Expr {
	return caster{c.scope.Session, c.Pos, explicit}.cast(c.args[i], t)
}

// unify casts the given arguments to the type that they have in common, and returns it.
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

// every returns the indexes of the arguments from first on, at a stride.
func (c *call) every(first, stride int) (indexes []int) {
	for i := first; i < len(c.args); i += stride {
		indexes = append(indexes, i)
	}
	return indexes
}

// constant returns an argument that must be known before the job starts.
func (c *call) constant(i int) value.Value {
	v, _ := c.args[i].AsConstant()
	if !v.Valid {
		c.Args[i].Position().Fail("write a literal here", "this argument of %s must be a constant", c.Name)
	}
	return v
}

// withPattern binds a strict function whose i-th argument is text that needs compiling. A constant one is checked now,
// and otherwise the latest is remembered.
func withPattern[T any](c *call, result schema.Type, i int, compile func(string) (T, error),
	f func(pattern T, a []value.Value) value.Value,
) *Expr {
	return withFalliblePattern(c, result, i, compile, func(_ *Env, pattern T, a []value.Value) value.Value {
		return f(pattern, a)
	})
}

// withFalliblePattern is withPattern for a function that can fail.
func withFalliblePattern[T any](c *call, result schema.Type, i int, compile func(string) (T, error),
	f func(env *Env, pattern T, a []value.Value) value.Value,
) *Expr {
	type entry struct {
		text    string
		pattern T
		err     error
	}
	var latest atomic.Pointer[entry]
	lookup := func(text string) *entry {
		e := latest.Load()
		if e == nil || e.text != text {
			e = &entry{text: strings.Clone(text)}
			e.pattern, e.err = compile(e.text)
			latest.Store(e)
		}
		return e
	}
	if v, _ := c.args[i].AsConstant(); v.Valid && lookup(v.S).err != nil {
		c.Fail("docs/functions.md describes the patterns", "the pattern %s cannot be used: %v", value.Excerpt(v.S), lookup(v.S).err)
	}
	return strict(result, c.args, func(env *Env, a []value.Value) value.Value {
		e := lookup(a[i].S)
		if e.err != nil {
			return env.fail(c.Pos, "the pattern %s cannot be used: %v", value.Excerpt(e.text), e.err)
		}
		return f(env, e.pattern, a)
	})
}

// withDefault appends a constant text argument if the call has fewer than count.
func (c *call) withDefault(count int, text string) {
	if len(c.args) < count {
		c.args = append(c.args, Text(text))
	}
}

// nullUnless returns v if ok, and otherwise NULL.
func nullUnless(v value.Value, ok bool) value.Value {
	if !ok {
		return value.Value{}
	}
	return v
}
