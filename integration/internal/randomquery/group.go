package randomquery

import (
	"fmt"
	"slices"
	"strings"
)

// This file draws GROUP BY, windows, ROW_NUMBER and LIMIT.

// group groups a scope by some expressions, of which there may be none. If bounds is not nil, it also groups by a
// window: byWindow is the window's part of GROUP BY, and bounds are the window's start and end.
func (g *generator) group(s scope, bounds []expression, byWindow string) relation {
	keys := g.comparables(s.columns, min(1, g.IntN(3)), 2)
	tail := s.clauses()
	if terms := strings.Trim(byWindow+", "+list(keys), ", "); terms != "" {
		tail += " GROUP BY " + terms
	}
	if g.oneIn(5) {
		tail += " HAVING " + g.numericAggregate(s).sql + pick(g, " > 0", " <> 2", " > 1")
	}
	expressions := withKey(slices.Concat(bounds, keys), true)
	for range 1 + g.IntN(3) {
		expressions = append(expressions, g.aggregate(s))
	}
	return selecting("SELECT", expressions, tail, traits{hasKey: true})
}

// filter returns a FILTER clause, or more often nothing.
func (g *generator) filter(s scope) string {
	if !g.oneIn(5) {
		return ""
	}
	return " FILTER (WHERE " + g.condition(s.columns) + ")"
}

func (g *generator) numericAggregate(s scope) expression {
	x := g.expression(s.columns, number)
	distinct := pick(g, "", "", "DISTINCT ")
	switch g.IntN(6) {
	case 0:
		return integer("COUNT(*)%s", g.filter(s))
	case 1:
		return integer("COUNT(%s%s)%s", distinct, g.comparable(s.columns), g.filter(s))
	case 2:
		// The average of integers is cut toward zero in merger, and not in SQLite.
		return integer("CAST(AVG(%s%s)%s AS BIGINT)", distinct, x, g.filter(s))
	}
	return combined(x, x, "%s(%s%s)%s", pick(g, "SUM", "SUM", "MIN", "MAX"), distinct, x, g.filter(s))
}

func (g *generator) aggregate(s scope) expression {
	if g.hasLongTexts && g.oneIn(2) {
		// Only long values make these aggregates store a group in several pieces.
		x := g.column(s.columns, text)
		return pick(g, textual("MIN(%s)", x), textual("MAX(%s)", x), integer("COUNT(DISTINCT %s)", x))
	}
	switch g.IntN(13) {
	case 0, 1:
		x := g.comparable(s.columns)
		return combined(x, x, "%s(%s)%s", pick(g, "MIN", "MAX"), x, g.filter(s))
	case 2:
		return g.listAggregate(s)
	case 3:
		return g.arrayAggregate(s)
	case 4:
		return g.jsonAggregate(s)
	case 5:
		x := g.numericAggregate(s)
		return combined(x, x, "(COALESCE(%s, 0) + COUNT(*))", x)
	case 6:
		x := g.expression(s.columns, number).stored()
		end := pick(g, [2]string{"FIRST_VALUE", "0"}, [2]string{"LAST_VALUE", "#-1"})
		sqlite := "(json_group_array(%[1]s %[2]s) FILTER (WHERE %[1]s IS NOT NULL) ->> '$[" + end[1] + "]')"
		return integer(either(end[0]+"(%[1]s %[2]s)", sqlite), x, g.totalOrder(s, x))
	}
	return g.numericAggregate(s)
}

// totalOrder returns an ORDER BY in which only equal values of x can tie.
func (g *generator) totalOrder(s scope, x expression) string {
	return "ORDER BY " + g.order(append(g.comparables(s.columns, 0, 1), x))
}

func (g *generator) listAggregate(s scope) expression {
	x := g.expression(s.columns, text)
	function := either("LISTAGG", "group_concat")
	switch g.IntN(4) {
	case 0:
		// Without ORDER BY, only the length is defined.
		return integer("%s(%s(%s)%s)", either("CHAR_LENGTH", "length"), function, x, g.filter(s))
	case 1:
		return textual("%s(DISTINCT %s ORDER BY %s)%s", function, x, g.order([]expression{x}), g.filter(s))
	}
	order := g.totalOrder(s, x)
	return textual("%s(%s, '-'%s%s", function, x, either(") WITHIN GROUP ("+order+")", " "+order+")"), g.filter(s))
}

func (g *generator) arrayAggregate(s scope) expression {
	x := integer("CAST(%s AS BIGINT)", g.expression(s.columns, number))
	filter := g.filter(s)
	arguments := x.sql + " " + g.totalOrder(s, x)
	if g.oneIn(3) {
		arguments = "DISTINCT " + x.sql + " ORDER BY " + g.order([]expression{x})
	}
	flink := "ARRAY_AGG(" + arguments + ")" + filter
	if g.oneIn(4) {
		arguments = x.sql + " ORDER BY " + x.sql
		flink = "ARRAY_SORT(ARRAY_AGG(" + x.sql + ")" + filter + ")"
	}
	return expression{sql: either(flink, "NULLIF(json_group_array("+arguments+")"+filter+", '[]')"), kind: array}
}

func (g *generator) jsonAggregate(s scope) expression {
	x := g.expression(s.columns, number).stored()
	// The names of an object must differ, and must not be null.
	if key := keyOf(s.columns); s.hasKey && len(key) == 1 && key[0].kind != moment && g.oneIn(2) {
		name := key[0].asText()
		call := either("JSON_OBJECTAGG(KEY %[1]s VALUE %[2]s)", "json_group_object(%[1]s, %[2]s ORDER BY %[1]s)")
		return textual(call+" FILTER (WHERE %[1]s IS NOT NULL)", name, x)
	}
	call := pick(g,
		either("JSON_ARRAYAGG(%[1]s %[2]s)", "json_group_array(%[1]s %[2]s) FILTER (WHERE %[1]s IS NOT NULL)"),
		either("JSON_ARRAYAGG(%[1]s %[2]s NULL ON NULL)", "json_group_array(%[1]s %[2]s)"))
	return textual(call, x, g.totalOrder(s, x))
}

// window groups by TUMBLE or HOP, in either of Flink's spellings. SQLite joins each row to the numbers of its windows.
func (g *generator) window(operators int) relation {
	input := g.filtered(operators)
	time := g.column(input.columns, moment)
	input.conditions = append(input.conditions, time.sql+" IS NOT NULL")

	slide := pick(g, 5, 10)
	size := slide * (1 + g.IntN(3))
	function := "TUMBLE"
	intervals := fmt.Sprintf("INTERVAL '%d' SECOND", size)
	if size > slide {
		function = "HOP"
		intervals = fmt.Sprintf("INTERVAL '%d' SECOND, %s", slide, intervals)
	}
	hop := g.alias("h")
	hops := fmt.Sprintf(" CROSS JOIN json_each('[%s]') AS %s", "0,1,2"[:2*size/slide-1], hop)
	bounds := func(time expression, flinkStart, flinkEnd string) []expression {
		start := fmt.Sprintf("(%[1]s - (%[1]s %% %[2]d + %[2]d) %% %[2]d - %[3]s.value * %[2]d)", time, slide, hop)
		end := fmt.Sprintf("(%s + %d)", start, size)
		return []expression{{sql: either(flinkStart, start), kind: moment}, {sql: either(flinkEnd, end), kind: moment}}
	}

	if g.oneIn(2) {
		arguments := "(" + time.sql + ", " + intervals + ")"
		both := bounds(time, function+"_START"+arguments, function+"_END"+arguments)
		input.from += either("", hops)
		return g.group(input, both, either(function+arguments, list(both)))
	}
	columns := append([]expression{time}, g.projection(input)...)
	named := g.name(selecting("SELECT", columns, input.clauses(), input.traits))
	s := g.open(named)
	call := fmt.Sprintf("TABLE(%s(TABLE %s, DESCRIPTOR(c0), %s))", function, named.sql, intervals)
	s.from = either(call+strings.TrimPrefix(s.from, named.sql), s.from+hops)
	both := bounds(s.columns[0], "window_start", "window_end")
	return g.group(s, both, list(both))
}

// sorted returns some expressions, and an ORDER BY in which rows can tie only if they agree in all of them.
func (g *generator) sorted(s scope) (selected []expression, orderBy string) {
	selected = append(g.projection(s), g.comparable(s.columns))
	tieBreakers := keyOf(selected)
	if !s.hasKey {
		selected = ofKinds(selected, number, text, moment)
		tieBreakers = selected
	}
	return selected, "ORDER BY " + g.order(slices.Concat(g.comparables(s.columns, 1, 2), tieBreakers))
}

// limit keeps the first rows of a scope.
func (g *generator) limit(s scope) relation {
	selected, orderBy := g.sorted(s)
	tail := s.clauses() + " " + orderBy + pick(g, " LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1")
	return selecting("SELECT", selected, tail, traits{hasKey: s.hasKey})
}

// rank keeps the first rows of each partition of a scope.
func (g *generator) rank(s scope) relation {
	partition := g.comparables(s.columns, min(1, g.IntN(3)), 2)
	others, over := g.sorted(s)
	if len(partition) > 0 {
		over = "PARTITION BY " + list(partition) + " " + over
	}
	numbered := append(slices.Concat(partition, others), integer("ROW_NUMBER() OVER (%s)", over))
	outer := g.open(selecting("SELECT", numbered, s.clauses(), s.traits))

	last := len(outer.columns) - 1
	bound := pick(g, "= 1", "= 1", "<= 1", "<= 2", "<= 3", "< 3", "= 2")
	outer.conditions = []string{outer.columns[last].sql + " " + bound}
	columns := outer.columns
	givesOneRow := strings.HasSuffix(bound, " 1")
	givesNumber := g.oneIn(2)
	hasOtherKey := (givesOneRow || givesNumber) && (!s.hasKey || g.oneIn(2))
	if hasOtherKey {
		for i := range columns {
			columns[i].isInKey = i < len(partition) || (i == last && !givesOneRow)
		}
	}
	if !givesNumber {
		columns = columns[:last]
	}
	return selecting("SELECT", columns, outer.clauses(), traits{hasKey: s.hasKey || hasOtherKey})
}
