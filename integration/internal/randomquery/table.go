package randomquery

import (
	"fmt"
	"slices"
	"strings"
)

// This file draws the table that takes a query's result.

// Table is one of a job's tables.
type Table struct {
	Name string
	// Query makes merger print the table. Expected makes SQLite print the same rows, from the rows of the sources.
	Query, Expected string

	// definition is a CREATE TABLE that ends within its WITH clause.
	definition string
	inserts    string
	// plainSource names a source that feeds the table without an operator, if there is one.
	plainSource string
}

// layout describes a table and what fills it. Its SQL calls the table's columns c0, c1 and so on.
type layout struct {
	// rows is what the query inserts. The table has the same columns, and the same key.
	rows    relation
	options []string
	// expected is a query over "inserted", which holds the rows. It gives the table's columns.
	expected string
	// isLive, if set, is false for a row that has nothing left in it. Such a row stays when its last input is
	// retracted.
	isLive string
}

func (g *generator) newTable(name string, operators int) *Table {
	result := g.subquery(operators)
	if result.passesKeylessChanges {
		// Such changes would follow Paimon's rules for events, and not the batch query.
		result = g.counted(result)
	}
	t := &Table{Name: name}
	var l layout
	switch choice := g.IntN(10); {
	case g.onlyAdds && choice < 8:
		l = g.keyless(g.open(result))
	case choice < 5:
		l = g.keyedByResult(result)
	case choice == 5:
		l = g.onlyKeys(g.open(result))
	case choice < 8:
		l = g.aggregating(g.open(result))
	default:
		t.plainSource = "p" + name
		l = g.partiallyUpdated(g.open(result), t.plainSource)
	}

	columns := l.rows.columns
	selection := strings.TrimSuffix(strings.TrimPrefix(l.rows.sql, "("), ")")
	t.inserts = inFlink(fmt.Sprintf("INSERT INTO %s (%s)\n%s%s;\n", name, list(columns), g.with(), selection))
	if t.plainSource != "" {
		t.inserts += fmt.Sprintf("INSERT INTO %s (c0, c3, c4) %s;\n", name, plainRowsOf(t.plainSource))
		columns = append(columns, integer("c3"), integer("c4"))
	}
	t.definition = g.define(name, columns, l.options)
	t.Query = "SELECT " + list(columns) + " FROM " + name
	if l.isLive != "" {
		t.Query += " WHERE " + l.isLive
	}
	definitions := strings.Join(append(slices.Clone(g.definitions), "inserted AS "+l.rows.sql), ", ")
	t.Expected = inSQLite(fmt.Sprintf("WITH %s SELECT %s FROM (%s)", definitions, printed(columns), l.expected))
	return t
}

// define returns a CREATE TABLE up to the place for more options.
func (g *generator) define(name string, columns []expression, options []string) string {
	var fields []string
	for _, column := range columns {
		fields = append(fields, column.sql+" "+storedTypes[column.kind])
	}
	partitioning := ""
	if key := keyOf(columns); len(key) > 0 {
		fields = append(fields, "PRIMARY KEY ("+list(key)+") NOT ENFORCED")
		options = append(options, fmt.Sprintf("'bucket' = '%d'", pick(g, 1, 1, 2)))
		if g.oneIn(4) {
			options = append(options, "'changelog-producer' = 'lookup'")
		}
		if len(key) > 1 && key[0].kind == number && g.oneIn(8) {
			partitioning = " PARTITIONED BY (" + key[0].sql + ")"
		}
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s)%s WITH (\n  %s",
		name, strings.Join(fields, ", "), partitioning, strings.Join(append(options, ""), ", "))
}

// counted gives each row of a relation once, with the number of its copies. It leaves out arrays.
func (g *generator) counted(r relation) relation {
	s := g.open(r)
	keys := withKey(ofKinds(s.columns, number, text, moment), true)
	if len(keys) == 0 {
		keys = withKey([]expression{g.column(s.columns, number)}, true)
	}
	if g.onlyAdds {
		return distinct(s, keys)
	}
	tail := s.clauses() + " GROUP BY " + list(keys)
	return selecting("SELECT", append(keys, integer("COUNT(*)")), tail, traits{hasKey: true})
}

// inserting returns the rows for a table with a primary key. It drops the rows whose key has a null, or replaces the
// null by a value that no row has.
func (g *generator) inserting(s scope, key, others []expression) relation {
	key = stored(key)
	for i, column := range key {
		replacement := map[kind]string{number: "-999999", text: "'?'"}[column.kind]
		if replacement != "" && g.oneIn(3) {
			key[i].sql = "COALESCE(" + column.sql + ", " + replacement + ")"
		} else {
			s.conditions = append(s.conditions, column.sql+" IS NOT NULL")
		}
	}
	if len(key) == 0 {
		key = []expression{integer("0")}
	}
	expressions := slices.Concat(withKey(key, true), withKey(stored(others), false))
	return selecting("SELECT", expressions, s.clauses(), traits{hasKey: true})
}

func (g *generator) keyless(s scope) layout {
	// The constant keeps a row of one null from being an empty line.
	columns := append(stored(s.columns), integer("0"))
	return layout{rows: selecting("SELECT", columns, s.clauses(), traits{}), expected: "SELECT * FROM inserted"}
}

func (g *generator) keyedByResult(result relation) layout {
	if !result.hasKey {
		result = g.counted(result)
	}
	s := g.open(result)
	others := slices.DeleteFunc(slices.Clone(s.columns), func(e expression) bool { return e.isInKey })
	return layout{rows: g.inserting(s, keyOf(s.columns), others), expected: "SELECT * FROM inserted"}
}

// onlyKeys is a table in which a row must stay until the last of the result's rows with its key has gone.
func (g *generator) onlyKeys(s scope) layout {
	key := g.comparables(s.columns, 1, 2)
	return layout{rows: g.inserting(s, key, nil), expected: "SELECT DISTINCT * FROM inserted"}
}

// aggregating is a table whose merge engine combines the result's rows.
func (g *generator) aggregating(s scope) layout {
	// A sum whose last value is retracted is 0 and not null, so this one never gets a null.
	summand := integer("COALESCE(%s, 7)", g.expression(s.columns, number).stored())
	values := []expression{integer("1"), summand, g.comparable(s.columns), g.comparable(s.columns)}
	return layout{
		rows: g.inserting(s, g.comparables(s.columns, 1, 1), values),
		options: []string{
			"'merge-engine' = 'aggregation'",
			"'fields.c1.aggregate-function' = 'sum'", "'fields.c2.aggregate-function' = 'sum'",
			"'fields.c3.aggregate-function' = 'max'", "'fields.c4.aggregate-function' = 'min'",
		},
		expected: "SELECT c0, SUM(c1) AS c1, SUM(c2) AS c2, MAX(c3) AS c3, MIN(c4) AS c4 FROM inserted GROUP BY c0",
		isLive:   "c1 <> 0 OR c2 <> 0 OR c3 IS NOT NULL OR c4 IS NOT NULL",
	}
}

// partiallyUpdated is a table with two sequence groups. The query fills c2 under the sequence c1, and a plain source
// fills c4 under the sequence c3. A group shows the row with the highest sequence.
func (g *generator) partiallyUpdated(s scope, plainSource string) layout {
	sequence := integer("COALESCE(%s, 0)", g.expression(s.columns, number).stored())
	key := keyOf(s.columns)
	shown := g.expression(s.columns, pick(g, s.columns...).kind)
	if !s.hasKey || len(key) != 1 || key[0].kind != number {
		// Several rows may then have one key. Those that tie in the sequence must be equal.
		key = []expression{g.expression(s.columns, number)}
		shown = integer("%s + 10", sequence)
	}
	return layout{
		rows: g.inserting(s, key, []expression{sequence, shown}),
		options: []string{
			"'merge-engine' = 'partial-update'",
			"'fields.c1.sequence-group' = 'c2'", "'fields.c3.sequence-group' = 'c4'",
		},
		// Beside MAX, SQLite takes a bare column from the row that has the maximum.
		expected: "SELECT * FROM (SELECT c0, MAX(c1) AS c1, c2 FROM inserted GROUP BY c0) FULL JOIN " +
			"(SELECT c0, MAX(c3) AS c3, c4 FROM (" + plainRowsOf(plainSource) + ") GROUP BY c0) USING (c0)",
		isLive: "c1 IS NOT NULL OR c2 IS NOT NULL OR c3 IS NOT NULL",
	}
}

func plainRowsOf(source string) string {
	return "SELECT CAST(k AS BIGINT) AS c0, id AS c3, CAST(n AS BIGINT) AS c4 FROM " + source + " WHERE k IS NOT NULL"
}
