// Package randomquery draws jobs whose queries have joins, groups and ranks, together with the records of their
// sources. It writes each query twice: in Flink SQL for merger, and in SQLite's dialect. It uses none of merger's code,
// and computes no query's result.
//
// A seed decides everything. Only Source.Erase changes what has been drawn, so goroutines may share a Job.
package randomquery

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Size bounds a job.
type Size struct {
	Tables int
	// OperatorsMax bounds the joins, groups, ranks and the like in the query of one table.
	OperatorsMax int
	// Changes is the number of changes to each source whose rows can change.
	Changes int
}

// Job is some sources, and some tables that queries fill from them.
type Job struct {
	Sources []*Source
	Tables  []*Table
	// views holds the CREATE VIEW statements that the tables' queries need.
	views string
}

// generator draws the queries of one job.
type generator struct {
	*rand.Rand
	sources []*Source
	// onlyAdds is set if no query may ever take back a row that it has given.
	onlyAdds bool
	// hasLongTexts is set if the sources' texts are padded.
	hasLongTexts bool
	// named holds the subqueries that have a name, and can so be read more than once.
	named []relation
	// definitions holds "name AS (query)" for each of named.
	definitions []string
	// usesViews is set if merger gets the named subqueries as views. Otherwise they are in a WITH clause.
	usesViews bool
	// aliases counts the aliases so far. No two in a job are equal.
	aliases int
}

func newGenerator(seed uint64, size Size) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 22))}
	g.onlyAdds = g.oneIn(10)
	g.hasLongTexts = g.oneIn(5)
	for _, name := range []string{"a", "b", "c"}[:1+g.IntN(3)] {
		kind := pick(g, keyedChanges, keyedChanges, keyedChanges, keylessChanges, upserts, plainRows)
		if g.onlyAdds {
			kind = plainRows
		}
		g.sources = append(g.sources, g.newSource(name, kind, size.Changes))
	}
	return g
}

// New draws a job.
func New(seed uint64, size Size) *Job {
	g := newGenerator(seed, size)
	g.usesViews = g.oneIn(3)
	job := &Job{Sources: g.sources}
	for number := range size.Tables {
		table := g.newTable(fmt.Sprint("t", number), 1+g.IntN(size.OperatorsMax))
		job.Tables = append(job.Tables, table)
		if table.plainSource != "" {
			job.Sources = append(job.Sources, g.newSource(table.plainSource, plainRows, size.Changes))
		}
	}
	if g.usesViews {
		for _, definition := range g.definitions {
			job.views += "CREATE TEMPORARY VIEW " + inFlink(definition) + ";\n"
		}
	}
	return job
}

// SQL returns the job's text. All tables get the given options. Declare is Source.AsTopic or Source.AsFile.
func (j *Job) SQL(options string, declare func(*Source) string) string {
	var definitions, inserts string
	for _, source := range j.Sources {
		definitions += declare(source) + ";\n"
	}
	for _, table := range j.Tables {
		definitions += table.definition + options + ");\n"
		inserts += table.inserts
	}
	return definitions + j.views + inserts
}

// Query is one query in both dialects.
type Query struct{ Flink, SQLite string }

// NewQueries draws sources, and queries over them that print their results.
func NewQueries(seed uint64, size Size) (sources []*Source, queries []Query) {
	g := newGenerator(seed, size)
	for range size.Tables {
		g.named = nil
		g.definitions = nil
		result := g.open(g.subquery(1 + g.IntN(size.OperatorsMax)))
		// The constant keeps a row of one null from being an empty line.
		columns := append(stored(result.columns), integer("0"))
		text := g.with() + "SELECT " + printed(columns) + " FROM " + result.from
		queries = append(queries, Query{inFlink(text), inSQLite(text)})
	}
	return g.sources, queries
}

// with returns the WITH clause that defines the named subqueries so far.
func (g *generator) with() string {
	if len(g.definitions) == 0 {
		return ""
	}
	clause := "WITH " + strings.Join(g.definitions, ",\n") + "\n"
	if g.usesViews {
		return either("", clause)
	}
	return clause
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// split divides a number of operators at random.
func (g *generator) split(operators int) (some, others int) {
	some = g.IntN(operators + 1)
	return some, operators - some
}

func (g *generator) alias(prefix string) string {
	g.aliases++
	return fmt.Sprint(prefix, g.aliases)
}

// either returns SQL that differs between the dialects. Such texts may be nested.
func either(flink, sqlite string) string { return "⟦" + flink + "¦" + sqlite + "⟧" }

func inFlink(sql string) string { return inDialect(sql, 0) }

func inSQLite(sql string) string { return inDialect(sql, 1) }

// inDialect replaces each result of either by one of its two arguments, the innermost first.
func inDialect(sql string, argument int) string {
	for {
		head, tail, found := strings.Cut(sql, "⟧")
		if !found {
			return sql
		}
		start := strings.LastIndex(head, "⟦")
		both := strings.Split(head[start+len("⟦"):], "¦")
		sql = head[:start] + both[argument] + tail
	}
}
