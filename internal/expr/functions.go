package expr

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/internal/base/suggest"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// functions maps the name of each function and operator to its overloads. A call uses the first overload that accepts
// its arguments. The init functions of the files that define SQL functions fill the map, which is read-only afterwards.
//
// Add a new function to docs/reference/functions.md as well, and to integration/testdata/expressions/answers.tsv,
// which is checked against Flink.
var functions = map[string][]overload{}

// Functions returns the sorted names of all functions and operators.
func Functions() []string { return slices.Sorted(maps.Keys(functions)) }

// overload is one signature of a function.
type overload struct {
	parameters []parameter
	// required is the number of parameters that are not optional.
	required int
	// variadic is set if the last parameter may be repeated.
	variadic bool
	compile  func(*call) *Expr
}

// parameter describes the arguments that one position of a signature accepts.
type parameter struct {
	// name is how an error message describes the parameter.
	name    string
	accepts func(schema.Kind) bool
	// castTo is the type that the argument is cast to. If it is the zero Type, the argument keeps its own type.
	castTo schema.Type
}

func kindIs(want schema.Kind) func(schema.Kind) bool {
	return func(kind schema.Kind) bool { return kind == want }
}

// parameterWords are the words of a signature.
var parameterWords = map[string]parameter{
	"text":    {name: "text", accepts: schema.Kind.IsText, castTo: stringType},
	"bytes":   {name: "bytes", accepts: schema.Kind.IsBytes, castTo: bytesType},
	"integer": {name: "integer", accepts: schema.Kind.IsInteger, castTo: bigIntType},
	"double":  {name: "number", accepts: schema.Kind.IsNumber, castTo: doubleType},
	"boolean": {name: "BOOLEAN", accepts: kindIs(schema.Boolean), castTo: booleanType},
	"number":  {name: "number", accepts: schema.Kind.IsNumber},
	"time":    {name: "date or time", accepts: isTemporal},
	"array":   {name: "ARRAY", accepts: kindIs(schema.Array)},
	"map":     {name: "MAP", accepts: kindIs(schema.Map)},
	"any":     {name: "value", accepts: func(schema.Kind) bool { return true }},
}

// define adds an overload under each of the comma-separated names.
//
// The signature lists words of parameterWords, as in "text integer integer?". A question mark makes a parameter
// optional, and a final "..." lets the last parameter repeat.
func define(names, signature string, compile func(*call) *Expr) {
	o := overload{compile: compile}
	signature, o.variadic = strings.CutSuffix(signature, "...")
	for word := range strings.FieldsSeq(signature) {
		word, optional := strings.CutSuffix(word, "?")
		p, known := parameterWords[word]
		if !known {
			panic("expr: the signature of " + names + " has the unknown word " + word)
		}
		o.parameters = append(o.parameters, p)
		if !optional {
			o.required++
		}
	}
	for name := range strings.SplitSeq(names, ",") {
		functions[name] = append(functions[name], o)
	}
}

// defineSimple adds an overload that has a fixed result type, never fails, and returns NULL if any argument is NULL.
func defineSimple(names, signature string, result schema.Type, f func(args []value.Value) value.Value) {
	define(names, signature, func(c *call) *Expr { return c.simple(result, f) })
}

// defineVolatile adds a function without arguments whose result changes from call to call.
func defineVolatile(names string, result schema.Type, f func(Session) value.Value) {
	define(names, "", func(c *call) *Expr {
		isWallClock := isTemporal(result.Kind) && result.Kind != schema.TimestampLTZ
		eval := func(*Env) value.Value { return f(c.session) }
		return &Expr{Type: result, Eval: eval, Volatile: true, UsesZone: isWallClock}
	})
}

// functionOperator returns the operator for a call in the script. It fails if there is no such function.
func functionOperator(node *sql.Call, session Session) *operator {
	overloads := functions[node.Name]
	if overloads == nil {
		hint := "docs/reference/functions.md lists the functions"
		if closest := suggest.Closest(node.Name, Functions()); closest != "" {
			hint = "did you mean " + closest + "? " + hint
		}
		node.Fail(cmp.Or(hintsForOtherAggregates[node.Name], hint), "the function %s is not supported", node.Name)
	}
	return &operator{
		name:     node.Name,
		at:       node.Pos,
		settings: functionSettings(node, session),
		zone:     session.Zone,
		format:   func(args []fragment) fragment { return formatCall(node, args) },
		compile: func(args []*Expr) *Expr {
			c := &call{Call: node, session: session, args: args}
			return c.resolve(overloads)
		},
	}
}

// functionSettings describes what decides the result of a call besides its name, its arguments and the time zone.
func functionSettings(node *sql.Call, session Session) string {
	var settings []string
	if node.Type != nil {
		settings = append(settings, node.Type.String())
	}
	if node.Name == "CAST" && session.LegacyCast {
		settings = append(settings, "legacy")
	}
	// The JSON functions look at how an argument is written, not only at its value.
	if strings.HasPrefix(node.Name, "JSON_") {
		for _, arg := range node.Args {
			_, isKeyword := keywordOf(arg)
			settings = append(settings, fmt.Sprint(isKeyword, isBareNull(arg), buildsJSON(arg)))
		}
	}
	return strings.Join(settings, ",")
}

// keywordOf returns the keyword that an argument is, such as the DAY in FLOOR(ts TO DAY).
func keywordOf(arg sql.Expr) (word string, isKeyword bool) {
	literal, isLiteral := arg.(*sql.Literal)
	if !isLiteral || literal.Kind != sql.Word {
		return "", false
	}
	return literal.Text, true
}

// parameterAt returns the parameter that takes the i-th argument.
func (o overload) parameterAt(i int) parameter { return o.parameters[min(i, len(o.parameters)-1)] }

// accepts reports whether the overload can take the arguments.
func (o overload) accepts(args []*Expr) bool {
	if len(args) < o.required || (len(args) > len(o.parameters) && !o.variadic) {
		return false
	}
	for i, arg := range args {
		p := o.parameterAt(i)
		// An untyped NULL fits any parameter that can give it a type.
		isCastableNull := arg.Type.Kind == schema.Null && p.castTo.Kind != schema.Null
		if !p.accepts(arg.Type.Kind) && !isCastableNull {
			return false
		}
	}
	return true
}

// String describes the signature for an error message.
func (o overload) String() string {
	var names []string
	for i, p := range o.parameters {
		if i < o.required {
			names = append(names, p.name)
		} else {
			names = append(names, "optional "+p.name)
		}
	}
	if o.variadic {
		names = append(names, "…")
	}
	return "(" + strings.Join(names, ", ") + ")"
}
