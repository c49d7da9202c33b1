package randomquery

import (
	"fmt"
	"slices"
	"strings"
)

// This file draws scalar expressions. None of them can fail, and each reads at least one column.

// kind is what both dialects know of a type.
type kind int

const (
	// A number is always whole. So merger may hold it as a DECIMAL or a DOUBLE, and still agree with SQLite's integers.
	number kind = iota
	text
	// A moment is a TIMESTAMP(3) in merger, and seconds since 1970 in SQLite.
	moment
	// An array is an ARRAY<BIGINT> in merger, and JSON text in SQLite.
	array
)

var storedTypes = map[kind]string{number: "BIGINT", text: "STRING", moment: "TIMESTAMP(3)", array: "ARRAY<BIGINT>"}

// expression is a column, or something computed from columns.
type expression struct {
	sql  string
	kind kind
	// mayBeFractional is set for a number whose type in merger may be DECIMAL or DOUBLE.
	mayBeFractional bool
	// isInKey is set for a column of its relation's key.
	isInKey bool
}

func integer(format string, args ...any) expression {
	return expression{sql: fmt.Sprintf(format, args...), kind: number}
}

func textual(format string, args ...any) expression {
	return expression{sql: fmt.Sprintf(format, args...), kind: text}
}

// combined returns an expression whose type is the common one of two others.
func combined(x, y expression, format string, args ...any) expression {
	mayBeFractional := x.mayBeFractional || y.mayBeFractional
	return expression{sql: fmt.Sprintf(format, args...), kind: x.kind, mayBeFractional: mayBeFractional}
}

func (e expression) String() string { return e.sql }

// stored returns the expression with a type that fits a column of storedTypes.
func (e expression) stored() expression {
	if e.mayBeFractional {
		e.sql = "CAST(" + e.sql + " AS BIGINT)"
		e.mayBeFractional = false
	}
	return e
}

// asText converts a number, and leaves a text as it is.
func (e expression) asText() expression {
	if e.kind == text {
		return e
	}
	return textual("CAST(%s AS %s)", e.stored(), either("STRING", "TEXT"))
}

func stored(expressions []expression) (converted []expression) {
	for _, e := range expressions {
		converted = append(converted, e.stored())
	}
	return converted
}

func list(expressions []expression) string {
	var texts []string
	for _, e := range expressions {
		texts = append(texts, e.sql)
	}
	return strings.Join(texts, ", ")
}

// printed is like list, but makes SQLite print a moment as merger does.
func printed(expressions []expression) string {
	expressions = slices.Clone(expressions)
	for i, e := range expressions {
		if e.kind == moment {
			expressions[i].sql = either(e.sql, "strftime('%Y-%m-%dT%H:%M:%f', "+e.sql+", 'unixepoch')")
		}
	}
	return list(expressions)
}

func ofKinds(columns []expression, kinds ...kind) []expression {
	return slices.DeleteFunc(slices.Clone(columns), func(e expression) bool { return !slices.Contains(kinds, e.kind) })
}

func keyOf(columns []expression) []expression {
	return slices.DeleteFunc(slices.Clone(columns), func(e expression) bool { return !e.isInKey })
}

// withKey returns a copy of some columns, of which all or none are in the key.
func withKey(columns []expression, isInKey bool) []expression {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].isInKey = isInKey
	}
	return columns
}

// column returns one of the columns of a kind. If there is none, it computes a value of that kind from any column.
func (g *generator) column(columns []expression, wanted kind) expression {
	if fitting := ofKinds(columns, wanted); len(fitting) > 0 {
		return pick(g, withKey(fitting, false)...)
	}
	switch wanted {
	case text:
		return g.column(columns, number).asText()
	case moment:
		seconds := integer("CAST(%s AS INT)", g.column(columns, number))
		sql := either("TIMESTAMPADD(SECOND, "+seconds.sql+", TIMESTAMP '1970-01-01 00:00:00.000')", seconds.sql)
		return expression{sql: sql, kind: moment}
	case array:
		element := integer("CAST(%s AS BIGINT)", g.column(columns, number))
		return expression{sql: either("ARRAY["+element.sql+", 1]", "json_array("+element.sql+", 1)"), kind: array}
	}
	other := pick(g, columns...)
	switch other.kind {
	case text:
		return integer("%s(%s)", either("CHAR_LENGTH", "length"), other)
	case array:
		return integer("%s(%s)", either("CARDINALITY", "json_array_length"), other)
	}
	return integer("CASE WHEN %s IS NULL THEN 0 ELSE 1 END", other)
}

// expression returns a column of a kind, or less often something computed.
func (g *generator) expression(columns []expression, wanted kind) expression {
	x := g.column(columns, wanted)
	if wanted == array || !g.oneIn(4) {
		return x
	}
	y := g.column(columns, wanted)
	switch choice := g.IntN(6); {
	case choice == 0 || wanted == moment:
		return combined(x, y, "COALESCE(%s, %s)", x, y)
	case choice == 1:
		return combined(x, y, "CASE WHEN %s THEN %s ELSE %s END", g.comparison(columns), x, y)
	case wanted == text:
		return pick(g, textual("(%s || %s)", x, y), textual("SUBSTR(%s, 1, 1)", x), textual("COALESCE(%s, 'a')", x))
	}
	return pick(g,
		combined(x, y, "(%s + %s)", x, y),
		combined(x, x, "(%s - 1)", x),
		combined(x, x, "COALESCE(%s, 1)", x),
		combined(x, x, "NULLIF(%s, 2)", x),
		integer("(%s %% 3)", x.stored()))
}

// comparable returns an expression that can be compared and sorted.
func (g *generator) comparable(columns []expression) expression {
	wanted := pick(g, columns...).kind
	if wanted == array {
		wanted = number
	}
	return g.expression(columns, wanted)
}

// comparables returns between least and most different results of comparable.
func (g *generator) comparables(columns []expression, least, most int) (drawn []expression) {
	for range least + g.IntN(most-least+1) {
		if e := g.comparable(columns); !slices.Contains(drawn, e) {
			drawn = append(drawn, e)
		}
	}
	return drawn
}

// comparison returns a condition without AND and OR. It is true more often than not, so that results have rows.
func (g *generator) comparison(columns []expression) string {
	x := g.column(columns, pick(g, number, number, text))
	switch g.IntN(6) {
	case 0:
		return pick(g, columns...).sql + pick(g, " IS NOT NULL", " IS NOT NULL", " IS NULL")
	case 1, 2:
		literal := map[kind]string{number: pick(g, "0", "1"), text: "'a'"}[x.kind]
		return x.sql + pick(g, " >= ", " <> ") + literal
	}
	return g.compare(x, g.column(columns, x.kind))
}

func (g *generator) compare(x, y expression) string {
	if x == y {
		return x.sql + " IS NOT NULL"
	}
	return x.sql + pick(g, " <= ", " >= ", " <> ", " < ", " IS DISTINCT FROM ") + y.sql
}

func (g *generator) condition(columns []expression) string {
	if g.oneIn(3) {
		return "(" + g.comparison(columns) + " OR " + g.comparison(columns) + ")"
	}
	return g.comparison(columns)
}

// order returns the terms of an ORDER BY.
func (g *generator) order(expressions []expression) string {
	var terms []string
	for _, e := range expressions {
		terms = append(terms, e.sql+pick(g, "", " DESC")+pick(g, "", "", "", " NULLS FIRST", " NULLS LAST"))
	}
	return strings.Join(terms, ", ")
}
