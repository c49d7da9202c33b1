package integration

import (
	"fmt"
	"strings"
)

// widenings lists, for each scalar type, the types that ALTER TABLE can change it to. Every value in this test stands
// for a digit, so that the value's form in each of these types is easy to predict; see jsonValue.
var widenings = map[string][]string{
	"TINYINT":        {"INT", "FLOAT"},
	"INT":            {"BIGINT", "DOUBLE", "DECIMAL(12, 1)"},
	"BIGINT":         {"DECIMAL(24, 3)"},
	"FLOAT":          {"DOUBLE"},
	"DECIMAL(6, 0)":  {"DECIMAL(12, 1)"},
	"DECIMAL(12, 1)": {"DECIMAL(24, 3)"},
	"VARCHAR(5)":     {"STRING"},
	"DATE":           {"TIMESTAMP(3)"},
	"TIMESTAMP(3)":   {"TIMESTAMP(6)", "TIMESTAMP(9)"},
}

// schemaField is a column, a field of a ROW, the element of an ARRAY, or the value of a MAP. Its pointer identifies it
// through renames, as a field id does in Paimon.
type schemaField struct {
	name string
	// typ is ROW, ARRAY, MAP, or a scalar type.
	typ string
	// function is a column's aggregate function, or empty if it has none.
	function string
	children []*schemaField
}

// fieldValues is an event. It holds a digit for each field that existed when the event was written; 0 stands for NULL.
type fieldValues map[*schemaField]int

// sqlType returns the field's full type as SQL text.
func (f *schemaField) sqlType() string {
	var inner []string
	for _, c := range f.children {
		inner = append(inner, c.sqlType())
		if f.typ == "ROW" {
			inner[len(inner)-1] = c.name + " " + c.sqlType()
		}
	}
	if inner == nil {
		return f.typ
	}
	return strings.Replace(f.typ+"<", "MAP<", "MAP<STRING, ", 1) + strings.Join(inner, ", ") + ">"
}

// jsonValue returns what a digit looks like in merger's JSON output if it is stored in a scalar type.
func jsonValue(typ string, n int) any {
	var precision, scale int
	matched, _ := fmt.Sscanf(typ, "DECIMAL(%d, %d)", &precision, &scale)
	switch {
	case matched == 2:
		return fmt.Sprintf("%.*f", scale, float64(n))
	case typ == "DATE":
		return fmt.Sprint("2026-01-0", n)
	case strings.HasPrefix(typ, "TIMESTAMP"):
		return fmt.Sprint("2026-01-0", n, "T00:00:00.", strings.Repeat("0", int(typ[10]-'0')))
	case typ == "STRING", typ == "VARCHAR(5)":
		return fmt.Sprint(n)
	}
	return n
}

// valueIn returns the field's value in an event, in the field's current type.
func (f *schemaField) valueIn(event fieldValues) any {
	switch {
	case event[f] == 0:
		return nil
	case f.typ == "ARRAY":
		return []any{f.children[0].valueIn(event)}
	case f.typ == "MAP":
		return map[string]any{"k": f.children[0].valueIn(event)}
	case f.typ == "ROW":
		row := map[string]any{}
		for _, c := range f.children {
			row[c.name] = c.valueIn(event)
		}
		return row
	}
	return jsonValue(f.typ, event[f])
}

// merged returns a column's value after the events of one key, which are given in sequence order. An event from before
// the column was added has no entry for the column.
func (f *schemaField) merged(events []fieldValues) (result any) {
	var collected []any
	sum := 0
	for _, event := range events {
		n, had := event[f]
		switch {
		case f.function == "", f.function == "last_non_null_value" && n > 0:
			result = f.valueIn(event)
		case f.function == "first_value" && had:
			return f.valueIn(event)
		case f.function == "sum" && n > 0:
			sum += n
			result = jsonValue(f.typ, sum)
		case f.function == "collect" && n > 0:
			collected = append(collected, f.children[0].valueIn(event))
			result = collected
		}
	}
	return result
}
