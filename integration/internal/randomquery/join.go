package randomquery

import (
	"slices"
	"strings"
)

// This file draws joins and UNNEST. The parameter "operators" says how many joins, groups and the like a function must
// use.

// joined returns a scope without a WHERE clause.
func (g *generator) joined(operators int) scope {
	switch choice := g.IntN(10); {
	case operators == 0 || choice < 2:
		return g.open(g.relation(operators))
	case choice == 2:
		return g.unnest(g.joined(operators - 1))
	}
	left, right := g.split(operators - 1)
	keyword := pick(g, "JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
	if g.onlyAdds {
		keyword = "JOIN"
	}
	return g.join(g.joined(left), g.open(g.relation(right)), keyword)
}

// join joins two scopes that have no WHERE clause. The conditions of a CROSS JOIN go into the result's WHERE clause.
func (g *generator) join(left, right scope, keyword string) scope {
	s := scope{from: left.from + "\n  " + keyword + " " + right.from}
	// In a FULL JOIN, a padded left row and a padded right row can agree in a key that holds nulls.
	s.hasKey = left.hasKey && right.hasKey && keyword != "FULL JOIN"
	rightSide := g.comparable(right.columns)
	if key := keyOf(right.columns); right.hasKey && len(key) == 1 && g.oneIn(2) {
		rightSide = key[0]
		if keyword != "RIGHT JOIN" && keyword != "FULL JOIN" {
			// This is a join by foreign key, which gives each left row at most once.
			s.hasKey = left.hasKey
			right.columns = withKey(right.columns, false)
		}
	}
	s.columns = slices.Concat(left.columns, right.columns)
	conditions := g.matching(left, right, rightSide)
	if keyword == "CROSS JOIN" {
		s.conditions = conditions
	} else {
		s.from += " ON " + strings.Join(conditions, " AND ")
	}
	return s
}

// matching returns the conditions under which rows of two scopes match. The first compares rightSide for equality.
func (g *generator) matching(left, right scope, rightSide expression) (conditions []string) {
	conditions = append(conditions, g.equality(left, rightSide))
	switch g.IntN(12) {
	case 0:
		conditions = append(conditions, g.equality(left, g.comparable(right.columns)))
	case 1:
		conditions = append(conditions, g.condition(left.columns))
	case 2:
		conditions = append(conditions, g.condition(right.columns))
	case 3:
		conditions = append(conditions, g.condition(slices.Concat(left.columns, right.columns)))
	case 4, 5:
		conditions = append(conditions, g.compare(g.column(left.columns, number), g.column(right.columns, number)))
	}
	return conditions
}

// equality compares an expression of a scope with another expression.
func (g *generator) equality(s scope, other expression) string {
	sides := []string{g.expression(s.columns, other.kind).sql, other.sql}
	if g.oneIn(3) {
		slices.Reverse(sides)
	}
	return strings.Join(sides, pick(g, " = ", " = ", " = ", " IS NOT DISTINCT FROM "))
}

// joinUsing joins two subqueries by their first columns, which the join merges into one.
func (g *generator) joinUsing(operators int) relation {
	side := func(operators int) scope {
		s := g.filtered(operators)
		columns := append([]expression{g.expression(s.columns, number)}, g.projection(s)...)
		return g.open(selecting("SELECT", columns, s.clauses(), traits{}))
	}
	some, others := g.split(operators)
	left := side(some)
	right := side(others)
	keyword := pick(g, " JOIN ", " LEFT JOIN ", " RIGHT JOIN ", " FULL JOIN ")
	s := scope{from: left.from + keyword + right.from + " USING (c0)"}
	s.columns = slices.Concat(left.columns[1:], right.columns[1:])
	merged := combined(left.columns[0], right.columns[0], "c0")
	return selecting("SELECT", append([]expression{merged}, g.projection(s)...), s.clauses(), traits{})
}

// unnest joins a scope without a WHERE clause to the elements of one of its arrays.
func (g *generator) unnest(s scope) scope {
	elements := g.column(s.columns, array).sql
	alias := g.alias("u")
	added := []expression{integer("%s.%s", alias, either("e", "value"))}
	names := " AS " + alias + " (e)"
	if g.oneIn(2) {
		names = " WITH ORDINALITY AS " + alias + " (e, place)"
		place := integer("%s", either(alias+".place", "("+alias+".key + 1)"))
		place.isInKey = true
		added = append(added, place)
	}
	item := either("UNNEST("+elements+")"+names, "json_each("+elements+") AS "+alias)
	s.from += pick(g, " CROSS JOIN "+item, " CROSS JOIN "+item, " LEFT JOIN "+item+" ON TRUE")
	s.columns = slices.Concat(s.columns, added)
	s.traits = traits{hasKey: s.hasKey && len(added) == 2}
	return s
}
