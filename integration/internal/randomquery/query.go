package randomquery

import (
	"fmt"
	"strings"
)

// This file draws the frame of a query: FROM, WHERE, subqueries and set operations. An operator is a join, a subquery
// in an expression, an UNNEST, a group or a rank. A function's parameter "operators" says how many of them it must use.

// relation is something that FROM can name.
type relation struct {
	// sql is a name, or a query in parentheses.
	sql     string
	columns []expression
	traits
}

// traits is what is known about the rows of a relation or of a scope.
type traits struct {
	// hasKey is set if no two rows agree in all the columns that are marked isInKey. There may be no such column.
	hasKey bool
	// passesKeylessChanges is set if the changes of a source without a key can become rows without meeting an operator.
	passesKeylessChanges bool
}

// scope is the FROM and WHERE clauses of a query, and the columns that they offer.
type scope struct {
	from       string
	conditions []string
	columns    []expression
	traits
}

func (s scope) clauses() string {
	if len(s.conditions) == 0 {
		return " FROM " + s.from
	}
	return " FROM " + s.from + " WHERE " + strings.Join(s.conditions, " AND ")
}

// open gives a relation an alias.
func (g *generator) open(r relation) scope {
	alias := g.alias("r")
	s := scope{from: r.sql + " AS " + alias, traits: r.traits}
	for _, column := range r.columns {
		column.sql = alias + "." + column.sql
		s.columns = append(s.columns, column)
	}
	return s
}

// selecting returns the relation "(head c0, c1, … tail)", whose columns have the values of some expressions.
func selecting(head string, expressions []expression, tail string, known traits) relation {
	r := relation{traits: known}
	var items []string
	for i, e := range expressions {
		items = append(items, fmt.Sprint(e, " AS c", i))
		e.sql = fmt.Sprint("c", i)
		e.isInKey = e.isInKey && known.hasKey
		r.columns = append(r.columns, e)
	}
	r.sql = "(" + head + " " + strings.Join(items, ", ") + tail + ")"
	return r
}

// relation returns a source, a subquery, or the name of a subquery.
func (g *generator) relation(operators int) relation {
	switch {
	case operators > 0 && g.oneIn(3):
		return g.name(g.subquery(operators))
	case operators > 0 || g.oneIn(8):
		return g.subquery(operators)
	case len(g.named) > 0 && g.oneIn(2):
		return pick(g, g.named...)
	}
	return pick(g, g.sources...).relation()
}

// name defines a name for a subquery.
func (g *generator) name(subquery relation) relation {
	name := g.alias("w")
	g.definitions = append(g.definitions, name+" AS "+subquery.sql)
	subquery.sql = name
	g.named = append(g.named, subquery)
	return subquery
}

func (g *generator) subquery(operators int) relation {
	choice := g.IntN(30)
	switch {
	case choice < 3:
		return g.setOperation(operators, "UNION ALL")
	case choice < 15 || operators == 0:
		s := g.filtered(operators)
		return selecting("SELECT", g.projection(s), s.clauses(), s.traits)
	case choice == 15 || g.onlyAdds:
		s := g.filtered(operators - 1)
		return distinct(s, g.comparables(s.columns, 1, 3))
	case choice == 16:
		return g.setOperation(operators-1, pick(g, "UNION", "INTERSECT", "EXCEPT"))
	case choice == 17:
		return g.withSubqueryColumn(operators - 1)
	case choice == 18:
		return g.joinUsing(operators - 1)
	case choice < 25:
		return g.group(g.filtered(operators-1), nil, "")
	case choice == 25:
		return g.window(operators - 1)
	case choice == 26:
		return g.limit(g.filtered(operators - 1))
	}
	return g.rank(g.filtered(operators - 1))
}

func distinct(s scope, expressions []expression) relation {
	return selecting("SELECT DISTINCT", withKey(expressions, true), s.clauses(), traits{hasKey: true})
}

// projection returns the key of a scope, followed by some expressions.
func (g *generator) projection(s scope) (expressions []expression) {
	if s.hasKey {
		expressions = keyOf(s.columns)
	}
	for range 1 + g.IntN(4) {
		expressions = append(expressions, g.expression(s.columns, pick(g, s.columns...).kind))
	}
	return expressions
}

func (g *generator) setOperation(operators int, keyword string) relation {
	some, others := g.split(operators)
	first := g.filtered(some)
	second := g.filtered(others)
	expressions := g.comparables(first.columns, 1, 2)
	known := traits{hasKey: true}
	if keyword == "UNION ALL" {
		expressions = g.projection(first)
		known = traits{passesKeylessChanges: first.passesKeylessChanges || second.passesKeylessChanges}
	}
	var seconds []expression
	for i, e := range expressions {
		seconds = append(seconds, g.expression(second.columns, e.kind))
		expressions[i] = combined(e, seconds[i], "%s", e)
	}
	tail := first.clauses() + "\n  " + keyword + " SELECT " + list(seconds) + second.clauses()
	return selecting("SELECT", withKey(expressions, true), tail, known)
}

// withSubqueryColumn selects the value of a subquery: an aggregate of the matching rows, or the truth of IN or EXISTS.
func (g *generator) withSubqueryColumn(operators int) relation {
	some, others := g.split(operators)
	outer := g.filtered(some)
	inner := g.open(g.relation(others))
	column := integer("CASE %s WHEN TRUE THEN 1 WHEN FALSE THEN 0 END", "("+g.subqueryCondition(outer, inner)+")")
	if g.oneIn(2) {
		if !g.oneIn(4) {
			inner.conditions = []string{g.equality(outer, g.comparable(inner.columns))}
		}
		aggregate := g.numericAggregate(inner)
		column = combined(aggregate, aggregate, "(SELECT %s%s)", aggregate, inner.clauses())
	}
	return selecting("SELECT", append(g.projection(outer), column), outer.clauses(), outer.traits)
}

// filtered returns a scope that may have a WHERE clause.
func (g *generator) filtered(operators int) (s scope) {
	switch choice := g.IntN(20); {
	case operators > 0 && choice < 4:
		outer, inner := g.split(operators - 1)
		s = g.filtered(outer)
		condition := g.subqueryCondition(s, g.open(g.relation(inner)))
		if !g.onlyAdds && g.oneIn(6) {
			condition = "(" + condition + " OR " + g.comparison(s.columns) + ")"
		}
		s.conditions = append(s.conditions, condition)
		s.passesKeylessChanges = false
	case operators > 0 && choice == 4:
		left, right := g.split(operators - 1)
		s = g.join(g.joined(left), g.open(g.relation(right)), "CROSS JOIN")
	default:
		s = g.joined(operators)
	}
	if g.oneIn(5) {
		s.conditions = append(s.conditions, g.condition(s.columns))
	}
	return s
}

// subqueryCondition returns IN, EXISTS or a negation of them.
func (g *generator) subqueryCondition(outer, inner scope) string {
	negation := ""
	if !g.onlyAdds && g.oneIn(2) {
		negation = "NOT "
	}
	isIn := g.oneIn(2)
	switch {
	case !isIn || g.oneIn(3):
		inner.conditions = g.matching(outer, inner, g.comparable(inner.columns))
	case g.oneIn(2):
		inner.conditions = []string{g.condition(inner.columns)}
	}
	if !isIn {
		return negation + "EXISTS (SELECT 1" + inner.clauses() + ")"
	}
	member := g.comparable(inner.columns)
	tested := g.expression(outer.columns, member.kind)
	return fmt.Sprintf("%s %sIN (SELECT %s%s)", tested, negation, member, inner.clauses())
}
