package scenario

import (
	"maps"
	"math/rand/v2"
	"strconv"
)

// These functions draw values from small sets, so that events often have equal values.
func drawInt(r *rand.Rand) any  { return r.IntN(7) - 2 }
func drawBool(r *rand.Rand) any { return r.IntN(2) == 0 }
func drawText(r *rand.Rand) any { return pick(r, "red", "re", "blue", "青", "", "red,blue") }
func drawWord(r *rand.Rand) any { return pick(r, "red", "re", "blue", "青") }

// orNull returns nil in a quarter of its calls, and v otherwise.
func orNull(r *rand.Rand, v any) any { return pick(r, v, v, v, nil) }

func listOf(element func(*rand.Rand) any) func(*rand.Rand) any {
	return func(r *rand.Rand) any {
		list := []any{}
		for range r.IntN(3) {
			list = append(list, element(r))
		}
		return list
	}
}

func mapOf(entry func(*rand.Rand) any) func(*rand.Rand) any {
	return func(r *rand.Rand) any {
		entries := map[string]any{}
		for range r.IntN(3) {
			entries[pick(r, "x", "y", "z")] = orNull(r, entry(r))
		}
		return entries
	}
}

func drawRow(r *rand.Rand) any {
	return map[string]any{"k": r.IntN(3), "n": orNull(r, r.IntN(3)), "w": orNull(r, drawWord(r))}
}

func drawTimed(r *rand.Rand) any {
	return map[string]any{"n": drawInt(r), "ts": orNull(r, strconv.Itoa(r.IntN(4)))}
}

const arrayOfRows = "ARRAY<ROW<k INT, n INT, w STRING>>"

var plainColumns = []Column{
	{Type: "INT", draw: drawInt},
	{Type: "BIGINT", draw: func(r *rand.Rand) any { return drawInt(r).(int) << 40 }},
	{Type: "STRING", draw: drawText},
	{Type: "BOOLEAN", draw: drawBool},
	{Type: "DATE", draw: func(r *rand.Rand) any { return pick(r, "1969-12-31", "2026-01-31", "2024-02-29") }},
	{
		Type: "DECIMAL(22, 2)",
		draw: func(r *rand.Rand) any { return pick(r, "-0.05", "12.30", "99999999999999999999.99") },
	},
	{Type: "ARRAY<INT>", draw: listOf(func(r *rand.Rand) any { return orNull(r, drawInt(r)) })},
	{Type: "ROW<k INT, n INT, w STRING>", draw: drawRow},
}

// retractable holds the aggregate functions that accept retractions, in any order.
var retractable = map[string]bool{
	"sum":                 true,
	"last_value":          true,
	"last_non_null_value": true,
	"collect":             true,
	"merge_map":           true,
	"nested_update":       true,
}

var aggregatedColumns = []Column{
	{Function: "sum", Type: "INT", draw: drawInt},
	{Function: "sum", Type: "BIGINT", draw: drawInt},
	{Function: "sum", Type: "DOUBLE", draw: func(r *rand.Rand) any { return 1 + r.IntN(5) }},
	{Function: "product", Type: "BIGINT", draw: func(r *rand.Rand) any { return pick(r, 1, -1, 2) }},
	{Function: "max", Type: "INT", draw: drawInt},
	{Function: "min", Type: "STRING", draw: drawText},
	{Function: "bool_and", Type: "BOOLEAN", draw: drawBool},
	{Function: "bool_or", Type: "BOOLEAN", draw: drawBool},
	{Function: "last_value", Type: "STRING", draw: drawText},
	{Function: "last_non_null_value", Type: "INT", draw: drawInt},
	{Function: "first_value", Type: "STRING", draw: drawText},
	{Function: "first_non_null_value", Type: "INT", draw: drawInt},
	{Function: "listagg", Type: "STRING", draw: drawText},
	{Function: "listagg", Type: "STRING", draw: drawText, Options: map[string]string{"distinct": "true"}},
	{Function: "collect", Type: "ARRAY<STRING>", draw: listOf(drawWord)},
	{Function: "collect", Type: "ARRAY<INT>", draw: listOf(drawInt), Options: map[string]string{"distinct": "true"}},
	{Function: "merge_map", Type: "MAP<STRING, INT>", draw: mapOf(drawInt)},
	{Function: "merge_map_with_keytime", Type: "MAP<STRING, ROW<n INT, ts STRING>>", draw: mapOf(drawTimed)},
	{Function: "nested_update", Type: arrayOfRows, draw: listOf(drawRow)},
	{
		Function: "nested_update",
		Type:     arrayOfRows,
		draw:     listOf(drawRow),
		Options:  map[string]string{"count-limit": "2"},
	},
	{
		Function: "nested_update",
		Type:     arrayOfRows,
		draw:     listOf(drawRow),
		Options:  map[string]string{"nested-key": "k"},
	},
	{
		Function: "nested_update",
		Type:     arrayOfRows,
		draw:     listOf(drawRow),
		Options:  map[string]string{"nested-key": "k", "count-limit": "2"},
	},
	{
		Function: "nested_update",
		Type:     arrayOfRows,
		draw:     listOf(drawRow),
		Options:  map[string]string{"nested-key": "k", "nested-sequence-field": "n"},
	},
	{
		Function: "nested_partial_update",
		Type:     arrayOfRows,
		draw:     listOf(drawRow),
		Options:  map[string]string{"nested-key": "k"},
	},
}

// drawColumn returns a column of a random type. If aggregated is true, the column has a random aggregate function.
func (s *Scenario) drawColumn(name string, aggregated bool) *Column {
	c := pick(s.random, plainColumns...)
	if aggregated {
		c = pick(s.random, aggregatedColumns...)
		// A table that removes rows on delete cannot have the option ignore-retract.
		for s.RemoveOnDelete && !retractable[c.Function] {
			c = pick(s.random, aggregatedColumns...)
		}
		options := map[string]string{}
		maps.Copy(options, c.Options)
		c.Options = options
		if s.retracts && !s.RemoveOnDelete && (!retractable[c.Function] || s.chance(15)) {
			options["ignore-retract"] = "true"
		}
	}
	c.Name = name
	return &c
}
