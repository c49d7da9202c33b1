package config

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"merger/internal/exec"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
)

// FuzzExpressions binds any expression over rows of every type, and runs it. A mistake must have a place, and no
// function may panic.
func FuzzExpressions(f *testing.F) {
	answers, err := os.ReadFile("../integration/testdata/expressions/answers.tsv")
	if err != nil {
		f.Fatal(err)
	}
	for line := range strings.Lines(string(answers)) {
		expression, _, _ := strings.Cut(line, "\t")
		f.Add(expression)
	}
	const rows = ` FROM (VALUES ('青 x,y', ',', -2147483648, 9223372036854775807, 1e308, CAST(-0.1 AS FLOAT), -9999999.999, TRUE,
		DATE '0001-01-01', TIMESTAMP '1969-12-31 23:59:59.999', TIMESTAMP '9999-12-31 23:59:59.999999', TO_TIMESTAMP_LTZ(0, 0),
		ARRAY[1, NULL], MAP['k', 1], ROW(1, 'p'), '{"a":{"b":[1]}}', '2026-1-2 3:04:05'))
		AS t (s, u, n, big, f, r, d, b, dt, ts, us, z, a, m, o, j, w)`
	f.Fuzz(func(t *testing.T, expression string) {
		statements, err := sql.Parse("", "SELECT "+expression+rows, func(string) (string, bool) { return "", false })
		// Only a query is planned, since other statements would look at whatever paths they name.
		if err != nil || len(statements) != 1 {
			return
		}
		session, _ := NewSession("", nil)
		planned, err := session.Plan(t.Context(), statements)
		if err != nil {
			if fault, placed := errors.AsType[*sql.Error](err); !placed || fault.Line < 1 {
				t.Errorf("the error has no place: %v", err)
			}
			return
		}
		root := planned.Before[0].(*Query).Root
		plan.Explain(root)
		noScans := func(context.Context, *plan.Scan, *expr.Expr, exec.Visitor) error { return nil }
		// An expression may well fail for these values.
		_ = exec.Run(t.Context(), root, noScans, func(row []value.Value) error {
			value.AppendObject(nil, root.Fields(), row)
			return nil
		})
	})
}
