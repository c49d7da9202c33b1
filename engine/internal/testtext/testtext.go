// Package testtext parses the types, values and options that the engine's test scripts hold. It is only for tests, and
// panics on text that it cannot parse. It has no state.
package testtext

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

var atomicTypes = map[string]schema.Type{
	"BOOLEAN":      {Kind: schema.Boolean},
	"TINYINT":      {Kind: schema.TinyInt},
	"INT":          {Kind: schema.Int},
	"BIGINT":       {Kind: schema.BigInt},
	"DOUBLE":       {Kind: schema.Double},
	"DECIMAL(5,2)": {Kind: schema.Decimal, Precision: 5, Scale: 2},
	"STRING":       {Kind: schema.VarChar, Precision: schema.Unbounded},
	"BYTES":        {Kind: schema.VarBinary, Precision: schema.Unbounded},
}

// Type parses an SQL type, such as "ARRAY<ROW<id INT, name STRING>>".
func Type(text string) schema.Type {
	text, notNull := strings.CutSuffix(strings.TrimSpace(text), " NOT NULL")
	kind, arguments, _ := strings.Cut(strings.TrimSuffix(text, ">"), "<")
	parsed, isAtomic := atomicTypes[text]
	switch {
	case isAtomic:
	case kind == "ARRAY":
		parsed = schema.ArrayOf(Type(arguments))
	case kind == "MAP":
		keyAndValue := splitList(arguments)
		parsed = schema.MapOf(Type(keyAndValue[0]), Type(keyAndValue[1]))
	case kind == "ROW":
		parsed = schema.Type{Kind: schema.Row, Fields: Fields(arguments)}
	default:
		panic("unknown type: " + text)
	}
	parsed.NotNull = notNull
	return parsed
}

// Fields parses a list such as "id INT, name STRING". The fields get the ids 0, 1 and so on.
func Fields(text string) (fields schema.Fields) {
	for id, field := range splitList(text) {
		name, typeText, _ := strings.Cut(strings.TrimSpace(field), " ")
		fields = append(fields, schema.Field{ID: id, Name: name, Type: Type(typeText)})
	}
	return fields
}

// splitList splits a text at the commas that lie outside all brackets.
func splitList(text string) (parts []string) {
	depth := 0
	start := 0
	for i, character := range text {
		switch {
		case character == '<' || character == '(':
			depth++
		case character == '>' || character == ')':
			depth--
		case character == ',' && depth == 0:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}

// Value parses a value from JSON. A MAP and a ROW are objects, and a ROW's missing fields are null.
func Value(dataType *schema.Type, text string) value.Value {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var decoded any
	if err := decoder.Decode(&decoded); err != nil {
		panic(fmt.Errorf("%s: %w", text, err))
	}
	return convert(dataType, decoded)
}

func convert(dataType *schema.Type, decoded any) value.Value {
	if decoded == nil {
		return value.Value{}
	}
	var members []value.Value
	switch dataType.Kind {
	case schema.Array:
		for _, element := range decoded.([]any) {
			members = append(members, convert(dataType.Member(0), element))
		}
	case schema.Map:
		entries := decoded.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			members = append(members, convert(dataType.Member(0), key), convert(dataType.Member(1), entries[key]))
		}
	case schema.Row:
		for _, field := range dataType.Fields {
			members = append(members, convert(&field.Type, decoded.(map[string]any)[field.Name]))
		}
	default:
		parsed, err := value.Parse(fmt.Sprint(decoded), dataType)
		if err != nil {
			panic(err)
		}
		return parsed
	}
	return value.Nest(members)
}

// Format returns a value as JSON.
func Format(dataType *schema.Type, v value.Value) string {
	return string(value.AppendJSON(nil, dataType, v))
}

// Options parses lines of the form "key = value".
func Options(lines []string) map[string]string {
	options := map[string]string{}
	for _, line := range lines {
		key, text, _ := strings.Cut(line, " = ")
		options[key] = text
	}
	return options
}

// Permutations returns every order of some elements. The first is the given order.
func Permutations[T any](elements []T) (orders [][]T) {
	if len(elements) <= 1 {
		return [][]T{elements}
	}
	for i, first := range elements {
		for _, rest := range Permutations(slices.Concat(elements[:i], elements[i+1:])) {
			orders = append(orders, append([]T{first}, rest...))
		}
	}
	return orders
}
