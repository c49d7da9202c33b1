package expr

import (
	"maps"
	"slices"
	"strings"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// This file defines the functions that build JSON text. Their output is the same as Flink's, byte for byte.

func init() {
	define("JSON_STRING", "any", func(c *call) *Expr {
		return c.simple(stringType, func(args []value.Value) value.Value {
			return value.Text(string(c.appendArgumentJSON(nil, 0, args[0])))
		})
	})
	define("JSON_OBJECT", "any...", compileJSONObject)
	define("JSON_ARRAY", "any?...", compileJSONArray)
}

// keepsNulls reads the last argument of JSON_OBJECT or JSON_ARRAY, which the parser adds. It is the keyword NULL for
// NULL ON NULL, and ABSENT for ABSENT ON NULL.
func keepsNulls(args []value.Value) bool { return args[len(args)-1].S == "NULL" }

func compileJSONArray(c *call) *Expr {
	return calledOnNull(stringType, c.args, func(_ *Env, args []value.Value) value.Value {
		var elements []string
		for i := range len(args) - 1 {
			if args[i].Valid || keepsNulls(args) {
				elements = append(elements, string(c.appendArgumentJSON(nil, i, args[i])))
			}
		}
		return value.Text("[" + strings.Join(elements, ",") + "]")
	})
}

// compileJSONObject compiles JSON_OBJECT, whose arguments are alternating names and values. Like Flink, it sorts the
// members by name.
func compileJSONObject(c *call) *Expr {
	valueIndexes := map[string]int{}
	for i := 0; i+1 < len(c.args); i += 2 {
		if !c.args[i].Type.Kind.IsText() {
			c.Args[i].Position().Fail("put it in single quotes", "the key of a JSON object must be text")
		}
		valueIndexes[c.constant(i).S] = i + 1
	}
	names := slices.Sorted(maps.Keys(valueIndexes))
	return calledOnNull(stringType, c.args, func(_ *Env, args []value.Value) value.Value {
		var members []string
		for _, name := range names {
			i := valueIndexes[name]
			if args[i].Valid || keepsNulls(args) {
				members = append(members, string(c.appendArgumentJSON(memberPrefix(name), i, args[i])))
			}
		}
		return value.Text("{" + strings.Join(members, ",") + "}")
	})
}

// memberPrefix returns the quoted name and the colon that start a member of a JSON object.
func memberPrefix(name string) []byte { return append(value.AppendQuoted(nil, name), ':') }

// buildsJSON reports whether an argument is written as a call of JSON_OBJECT or JSON_ARRAY.
func buildsJSON(arg sql.Expr) bool {
	inner, isCall := arg.(*sql.Call)
	return isCall && (inner.Name == "JSON_OBJECT" || inner.Name == "JSON_ARRAY")
}

// appendArgumentJSON appends v, the value of the i-th argument, as JSON. The text that a nested JSON_OBJECT or
// JSON_ARRAY returns is JSON already, and is not quoted.
func (c *call) appendArgumentJSON(dst []byte, i int, v value.Value) []byte {
	if buildsJSON(c.Args[i]) {
		return append(dst, v.S...)
	}
	return appendFlinkJSON(dst, &c.args[i].Type, v)
}

// appendFlinkJSON is like value.AppendJSON, with Flink's differences: a decimal is not quoted, the fraction of a second
// has no trailing zeros, and the members of an object are sorted.
func appendFlinkJSON(dst []byte, t *schema.Type, v value.Value) []byte {
	switch {
	case !v.Valid:
		return append(dst, "null"...)
	case t.Kind == schema.Decimal:
		return value.AppendDecimal(dst, v, t.Scale)
	case t.Kind.IsTimestamp():
		text := string(value.AppendTimestamp(nil, v, 9, 'T'))
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		if t.Kind == schema.TimestampLTZ {
			text += "Z"
		}
		return value.AppendQuoted(dst, text)
	case t.Kind.IsNested():
		return appendFlinkMembers(dst, t, v.Members(nil))
	}
	return value.AppendJSON(dst, t, v)
}

// appendFlinkMembers appends an ARRAY as a JSON array, and a MAP or a ROW as a JSON object.
func appendFlinkMembers(dst []byte, t *schema.Type, members []value.Value) []byte {
	var texts []string
	for i, member := range members {
		var prefix []byte
		switch {
		case t.Kind == schema.Row:
			prefix = memberPrefix(t.Fields[i].Name)
		case t.Kind == schema.Map && i%2 == mapKey:
			continue // The key is written together with its value.
		case t.Kind == schema.Map:
			prefix = memberPrefix(string(value.AppendPlain(nil, t.Member(mapKey), members[i-1])))
		}
		texts = append(texts, string(appendFlinkJSON(prefix, t.Member(i), member)))
	}
	if t.Kind == schema.Array {
		return append(dst, "["+strings.Join(texts, ",")+"]"...)
	}
	slices.Sort(texts)
	return append(dst, "{"+strings.Join(texts, ",")+"}"...)
}
