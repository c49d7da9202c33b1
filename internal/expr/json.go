package expr

import (
	"errors"
	"strings"

	"merger/internal/expr/jsonpath"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// This file defines the functions that read JSON text.

// The parser gives JSON_VALUE, JSON_QUERY and JSON_EXISTS the same five arguments, whichever clauses are written.
const (
	documentArg = iota
	pathArg
	// onEmptyArg is the result that the clause ON EMPTY names: a value, or the keyword ERROR.
	onEmptyArg
	// onErrorArg is the result that the clause ON ERROR names: a value, or the keyword ERROR.
	onErrorArg
	// wrapperArg is the keyword WITH, CONDITIONAL or WITHOUT of the clause ARRAY WRAPPER, or "".
	wrapperArg
)

var errNoMatch = errors.New("the path finds nothing of the kind that the function returns")

func init() {
	const searchSignature = "text text any any text"
	define("JSON_VALUE", searchSignature, compileJSONValue)
	define("JSON_QUERY", searchSignature, compileJSONQuery)
	define("JSON_EXISTS", searchSignature, compileJSONExists)
	define("IS JSON", "text text", compileIsJSON)
}

// isBareNull reports whether an argument is the NULL that the parser supplies for an omitted ON EMPTY or ON ERROR.
func isBareNull(arg sql.Expr) bool {
	literal, isLiteral := arg.(*sql.Literal)
	return isLiteral && literal.Kind == sql.NullLiteral && literal.Text == ""
}

// jsonPicker computes a function's result from the matches of its path. It reports false if no match is usable.
type jsonPicker func(env *Env, path *jsonpath.Path, matches []jsonpath.Match) (value.Value, bool)

// searchJSON compiles a function that evaluates a path on a document. If the picker finds no usable match, the clause
// ON EMPTY gives the result for a lax path, and the clause ON ERROR for a strict path.
func (c *call) searchJSON(result schema.Type, pick jsonPicker) *Expr {
	path, err := jsonpath.Parse(c.constant(pathArg).S)
	if err != nil {
		c.Args[pathArg].Position().Fail("write it as in '$.order.items[0].sku'",
			"the JSON path cannot be used: %v", err)
	}
	for _, i := range []int{onEmptyArg, onErrorArg} {
		if _, isErrorKeyword := keywordOf(c.Args[i]); isErrorKeyword {
			c.args[i] = Constant(value.Value{}, result)
		}
		c.args[i] = c.cast(i, result)
	}
	fallback := onErrorArg
	if path.Lax {
		fallback = onEmptyArg
	}
	_, fallbackIsError := keywordOf(c.Args[fallback])
	return calledOnNull(result, c.args[:wrapperArg], func(env *Env, args []value.Value) value.Value {
		document := args[documentArg]
		if !document.Valid {
			return document
		}
		matches, err := path.Find(document.S)
		if v, found := pick(env, path, matches); found {
			return v
		}
		if !fallbackIsError {
			return args[fallback]
		}
		if err == nil {
			err = errNoMatch
		}
		return env.fail(c.Pos, "%s of %s: %v", c.Name, value.Excerpt(document.S), err)
	})
}

// compileJSONValue compiles JSON_VALUE, which returns one scalar as the type of its RETURNING clause.
func compileJSONValue(c *call) *Expr {
	t := stringType
	if c.Type != nil {
		t = *c.Type
	}
	if t.Kind.IsNested() {
		c.Fail("use JSON_QUERY for objects and arrays", "JSON_VALUE cannot return %s", t)
	}
	// A scalar that does not fit the type is an error, unless the script has written a value for ON ERROR.
	_, isErrorKeyword := keywordOf(c.Args[onErrorArg])
	misfitFails := isErrorKeyword || isBareNull(c.Args[onErrorArg])
	parser := c.caster(implicit)
	e := c.searchJSON(t, func(env *Env, path *jsonpath.Path, matches []jsonpath.Match) (value.Value, bool) {
		if len(matches) != 1 || path.HasWildcard {
			return value.Value{}, false
		}
		match := matches[0]
		if match.IsNull() || match.IsObject() || match.IsArray() {
			return value.Value{}, false
		}
		v, err := parser.parse(match.Text, &t)
		switch {
		case err == nil:
			return v, true
		case misfitFails:
			return env.fail(c.Pos, "JSON_VALUE cannot return %s as %s: %v; write NULL ON ERROR to get null instead",
				value.Excerpt(match.Text), t.Nullable(), err), true
		}
		return c.args[onErrorArg].Eval(env), true
	})
	return e.usingZoneIf(t.Kind == schema.TimestampLTZ).convertingOffsetsIf(t.Kind == schema.Timestamp)
}

// compileJSONQuery compiles JSON_QUERY, which returns an object or an array as JSON text. The matches of a wildcard
// form an array.
func compileJSONQuery(c *call) *Expr {
	if c.Type != nil && !c.Type.Kind.IsText() {
		c.Fail("leave out RETURNING", "JSON_QUERY returns only text")
	}
	wrapper := c.constant(wrapperArg).S
	return c.searchJSON(stringType, func(_ *Env, path *jsonpath.Path, matches []jsonpath.Match) (value.Value, bool) {
		texts := make([]string, len(matches))
		for i, match := range matches {
			texts[i] = match.JSON()
		}
		text := strings.Join(texts, ",")
		if path.HasWildcard && matches != nil {
			text = "[" + text + "]"
		}
		if text == "" || text == "null" {
			return value.Value{}, false
		}
		if wrapper == "WITH" || (wrapper == "CONDITIONAL" && text[0] != '[') {
			text = "[" + text + "]"
		}
		return value.Text(text), text[0] == '[' || text[0] == '{'
	})
}

// compileJSONExists compiles JSON_EXISTS. As in Flink, a JSON null counts as missing.
func compileJSONExists(c *call) *Expr {
	return c.searchJSON(booleanType, func(_ *Env, path *jsonpath.Path, matches []jsonpath.Match) (value.Value, bool) {
		if len(matches) == 0 {
			return value.Bool(false), path.Lax
		}
		return value.Bool(!matches[0].IsNull()), true
	})
}

// compileIsJSON compiles text IS JSON [VALUE | OBJECT | ARRAY | SCALAR].
func compileIsJSON(c *call) *Expr {
	wholeDocument := &jsonpath.Path{}
	return calledOnNull(booleanType, c.args, func(_ *Env, args []value.Value) value.Value {
		matches, err := wholeDocument.Find(args[0].S)
		if err != nil {
			return value.Bool(false)
		}
		document := matches[0]
		switch args[1].S {
		case "OBJECT":
			return value.Bool(document.IsObject())
		case "ARRAY":
			return value.Bool(document.IsArray())
		case "SCALAR":
			return value.Bool(!document.IsObject() && !document.IsArray())
		}
		return value.Bool(true)
	})
}
