package expr

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"merger/internal/expr/jsonpath"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// The arguments of JSON_VALUE, JSON_QUERY and JSON_EXISTS after the text.
const (
	pathArg = 1 + iota
	onEmptyArg
	onErrorArg
	wrapperArg
)

var errNoMatch = errors.New("the path finds nothing that fits")

func init() {
	define("JSON_VALUE", "text text any any text", compileJSONValue)
	define("JSON_QUERY", "text text any any text", compileJSONQuery)
	define("JSON_EXISTS", "text text any any text", func(c *call) *Expr {
		return c.searchJSON(booleanType, func(_ *Env, path *jsonpath.Path, found []jsonpath.Match) (value.Value, bool) {
			exists := len(found) > 0 && !found[0].IsNull()
			return value.Bool(exists), exists || path.Lax || len(found) > 0
		})
	})
	define("IS JSON", "text text", func(c *call) *Expr {
		whole, _ := jsonpath.Parse("$")
		return calledOnNull(booleanType, c.args, func(_ *Env, a []value.Value) value.Value {
			found, err := whole.Find(a[0].S)
			if err != nil {
				return value.Bool(false)
			}
			shape := "SCALAR"
			if found[0].IsObject() || found[0].IsArray() {
				shape = map[byte]string{'{': "OBJECT", '[': "ARRAY"}[found[0].Text[0]]
			}
			return value.Bool(a[1].S == "" || a[1].S == "VALUE" || a[1].S == shape)
		})
	})
	define("JSON_STRING", "any", func(c *call) *Expr {
		return c.simple(stringType, func(a []value.Value) value.Value { return value.Text(string(c.appendJSON(nil, 0, a[0]))) })
	})
	define("JSON_OBJECT", "any...", compileJSONObject)
	define("JSON_ARRAY", "any?...", func(c *call) *Expr {
		return calledOnNull(stringType, c.args, func(_ *Env, a []value.Value) value.Value {
			var elements []string
			for i := range len(a) - 1 {
				if a[i].Valid || a[len(a)-1].S == "NULL" {
					elements = append(elements, string(c.appendJSON(nil, i, a[i])))
				}
			}
			return value.Text("[" + strings.Join(elements, ",") + "]")
		})
	})
}

// searchJSON binds a function that picks its result from a path's matches. If pick finds none, a lax path counts as
// empty and a strict one as an error.
func (c *call) searchJSON(result schema.Type, pick func(*Env, *jsonpath.Path, []jsonpath.Match) (value.Value, bool)) *Expr {
	path, err := jsonpath.Parse(c.constant(pathArg).S)
	if err != nil {
		c.Args[pathArg].Position().Fail("write it as in '$.order.items[0].sku'", "the JSON path cannot be used: %v", err)
	}
	args := []*Expr{c.args[0], nil, nil, nil}
	fails := map[int]bool{}
	args[pathArg] = c.args[pathArg]
	for _, i := range []int{onEmptyArg, onErrorArg} {
		if literal, is := c.Args[i].(*sql.Literal); is && literal.Kind == sql.Word {
			fails[i] = true
			c.args[i] = Constant(value.Value{}, result)
		}
		c.args[i] = c.cast(i, result)
		args[i] = c.args[i]
	}
	return calledOnNull(result, args, func(env *Env, a []value.Value) value.Value {
		if !a[0].Valid {
			return a[0]
		}
		found, err := path.Find(a[0].S)
		v, ok := pick(env, path, found)
		fallback := onErrorArg
		if path.Lax {
			fallback = onEmptyArg
		}
		switch {
		case ok:
			return v
		case fails[fallback] && err == nil:
			err = errNoMatch
			fallthrough
		case fails[fallback]:
			return env.fail(c.Pos, "%s of %s: %v", c.Name, value.Excerpt(a[0].S), err)
		}
		return a[fallback]
	})
}

func compileJSONValue(c *call) *Expr {
	t := stringType
	if c.Type != nil {
		t = *c.Type
	}
	if t.Kind.IsNested() {
		c.Fail("use JSON_QUERY for objects and arrays", "JSON_VALUE cannot return %s", t)
	}
	// Only an ON ERROR that the script has written makes up for a value that does not fit the type.
	onError, isLiteral := c.Args[onErrorArg].(*sql.Literal)
	fails := isLiteral && (onError.Kind == sql.Word || (onError.Kind == sql.NullLiteral && onError.Text == ""))
	reader := c.caster(implicit)
	return c.searchJSON(t, func(env *Env, path *jsonpath.Path, found []jsonpath.Match) (value.Value, bool) {
		if len(found) != 1 || path.HasWildcard || found[0].IsNull() || (found[0].IsObject() || found[0].IsArray()) {
			return value.Value{}, false
		}
		v, err := reader.parse(found[0].Text, &t)
		switch {
		case err == nil:
			return v, true
		case fails:
			return env.fail(c.Pos, "JSON_VALUE cannot return %s as %s: %v; write NULL ON ERROR to get null instead",
				value.Excerpt(found[0].Text), t.Nullable(), err), true
		}
		return c.args[onErrorArg].Eval(env), true
	}).usingZoneIf(t.Kind == schema.TimestampLTZ).convertingOffsetsIf(t.Kind == schema.Timestamp)
}

func compileJSONQuery(c *call) *Expr {
	if c.Type != nil && !c.Type.Kind.IsText() {
		c.Fail("leave out RETURNING", "JSON_QUERY returns only text")
	}
	wrapper := c.constant(wrapperArg).S
	return c.searchJSON(stringType, func(_ *Env, path *jsonpath.Path, found []jsonpath.Match) (value.Value, bool) {
		texts := make([]string, len(found))
		for i, match := range found {
			texts[i] = match.JSON()
		}
		text := strings.Join(texts, ",")
		if path.HasWildcard && found != nil {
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

func compileJSONObject(c *call) *Expr {
	// Flink writes the members in the order of their names.
	places := map[string]int{}
	for i := 0; i+1 < len(c.args); i += 2 {
		if !c.args[i].Type.Kind.IsText() {
			c.Args[i].Position().Fail("put it in single quotes", "the key of a JSON object must be text")
		}
		places[c.constant(i).S] = i + 1
	}
	names := slices.Sorted(maps.Keys(places))
	return calledOnNull(stringType, c.args, func(_ *Env, a []value.Value) value.Value {
		var members []string
		for _, name := range names {
			if i := places[name]; a[i].Valid || a[len(a)-1].S == "NULL" {
				members = append(members, string(c.appendJSON(append(value.AppendQuoted(nil, name), ':'), i, a[i])))
			}
		}
		return value.Text("{" + strings.Join(members, ",") + "}")
	})
}

// appendJSON writes the i-th argument. One that builds JSON itself is not quoted again.
func (c *call) appendJSON(dst []byte, i int, v value.Value) []byte {
	if buildsJSON(c.Args[i]) {
		return append(dst, v.S...)
	}
	return appendFlinkJSON(dst, &c.args[i].Type, v)
}

// appendFlinkJSON differs from value.AppendJSON in its numbers, its fractions of a second and its order of members.
func appendFlinkJSON(dst []byte, t *schema.Type, v value.Value) []byte {
	switch k := t.Kind; {
	case !v.Valid:
	case k == schema.Decimal:
		return value.AppendDecimal(dst, v, t.Scale)
	case k.IsTimestamp():
		text := string(value.AppendTimestamp(nil, v, 9, 'T'))
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		if k == schema.TimestampLTZ {
			text += "Z"
		}
		return value.AppendQuoted(dst, text)
	case k.IsNested():
		return appendFlinkMembers(dst, t, v.Members(nil))
	}
	return value.AppendJSON(dst, t, v)
}

func appendFlinkMembers(dst []byte, t *schema.Type, members []value.Value) []byte {
	var texts []string
	for i, m := range members {
		var name []byte
		switch {
		case t.Kind == schema.Row:
			name = append(value.AppendQuoted(nil, t.Fields[i].Name), ':')
		case t.Kind == schema.Map && i%2 == 0:
			continue
		case t.Kind == schema.Map:
			name = append(value.AppendQuoted(nil, string(value.AppendPlain(nil, t.Member(0), members[i-1]))), ':')
		}
		texts = append(texts, string(appendFlinkJSON(name, t.Member(i), m)))
	}
	if t.Kind == schema.Array {
		return append(dst, "["+strings.Join(texts, ",")+"]"...)
	}
	slices.Sort(texts)
	return append(dst, "{"+strings.Join(texts, ",")+"}"...)
}

// buildsJSON reports whether an argument is written as a call of JSON_OBJECT or JSON_ARRAY.
func buildsJSON(arg sql.Expr) bool {
	inner, isCall := arg.(*sql.Call)
	return isCall && (inner.Name == "JSON_OBJECT" || inner.Name == "JSON_ARRAY")
}

// isBareNull reports whether an argument is the NULL that the parser supplies for an omitted ON EMPTY or ON ERROR.
func isBareNull(arg sql.Expr) bool {
	literal, isLiteral := arg.(*sql.Literal)
	return isLiteral && literal.Kind == sql.NullLiteral && literal.Text == ""
}
