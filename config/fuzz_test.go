package config

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"merger/internal/exec"
	"merger/internal/exec/batch"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
)

// extremeRow is a FROM clause with one row, which has an awkward value of every type.
const extremeRow = ` FROM (VALUES (
	'青 x,y', ',', -2147483648, 9223372036854775807, 1e308, CAST(-0.1 AS FLOAT), -9999999.999, TRUE,
	DATE '0001-01-01', TIMESTAMP '1969-12-31 23:59:59.999', TIMESTAMP '9999-12-31 23:59:59.999999',
	TO_TIMESTAMP_LTZ(0, 0), ARRAY[1, NULL], MAP['k', 1], ROW(1, 'p'), '{"a":{"b":[1]}}', '2026-1-2 3:04:05'
)) AS t (s, u, n, big, f, r, d, b, dt, ts, us, z, a, m, o, j, w)`

// FuzzExpressions binds any expression over extremeRow, prints its plan and runs it. Every mistake must be reported
// with its place in the text, and nothing may panic.
func FuzzExpressions(f *testing.F) {
	answers, err := os.ReadFile("../integration/testdata/expressions/answers.tsv")
	if err != nil {
		f.Fatal(err)
	}
	for line := range strings.Lines(string(answers)) {
		expression, _, _ := strings.Cut(line, "\t")
		f.Add(expression)
	}
	f.Fuzz(func(t *testing.T, expression string) { planAndRun(t, "SELECT "+expression+extremeRow) })
}

// smallTables is a WITH clause for the tables that the queries of integration/testdata/queries read.
const smallTables = `WITH
	a (id, k, v, s) AS (VALUES (1, 1, 10, '1'), (2, NULL, NULL, 'x')),
	b AS (SELECT id, CAST(k AS BIGINT) AS k, v, s FROM a UNION ALL VALUES (3, 1, 0, NULL)),
	c (k, name, price, ratio) AS (VALUES (1, 'one', 1.00, 1E0)),
	nothing AS (SELECT k, v FROM a WHERE FALSE),
	posts (id, tags) AS (VALUES (1, ARRAY['p', NULL]), (2, NULL))
`

// FuzzQueries is like FuzzExpressions, for whole queries.
func FuzzQueries(f *testing.F) {
	for _, name := range []string{"joins.txt", "subqueries.txt", "ranks.txt"} {
		cases, err := os.ReadFile("../integration/testdata/queries/" + name)
		if err != nil {
			f.Fatal(err)
		}
		for line := range strings.Lines(string(cases)) {
			query, _, _ := strings.Cut(line, "\t")
			f.Add(query)
		}
	}
	f.Fuzz(func(t *testing.T, query string) { planAndRun(t, smallTables+"("+query+")") })
}

func planAndRun(t *testing.T, query string) {
	noVariables := func(string) (string, bool) { return "", false }
	statements, err := sql.Parse("", query, noVariables)
	// A second statement is not planned, since it could name any path of this machine.
	if err != nil || len(statements) != 1 {
		return
	}
	planned, err := newSessionInMemory().Plan(t.Context(), statements)
	if err != nil {
		if sqlErr, hasPlace := errors.AsType[*sql.Error](err); !hasPlace || sqlErr.Line < 1 {
			t.Errorf("the error has no place: %v", err)
		}
		return
	}
	root := planned.Before[0].(*Query).Root
	plan.Explain(root)
	noScans := func(context.Context, *plan.Scan, *expr.Expr, exec.Visitor) error { return nil }
	executor := &batch.Executor{Read: noScans, SorterBytes: 1 << 20}
	// An expression may well fail for these values.
	_ = executor.Run(t.Context(), root, func(row []value.Value) error {
		value.AppendObject(nil, root.Fields(), row)
		return nil
	})
}
