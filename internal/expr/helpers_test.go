package expr_test

import (
	"strings"
	"testing"

	"merger/internal/expr"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// columns are the columns that the expressions in the tests can read.
var columns = schema.Fields{
	{Name: "n", Type: parseType("INT")},
	{Name: "big", Type: parseType("BIGINT")},
	{Name: "s", Type: parseType("STRING")},
	{Name: "z", Type: parseType("TIMESTAMP_LTZ(3)")},
	{Name: "price", Type: parseType("DECIMAL(10, 4)")},
	{Name: "f", Type: parseType("DOUBLE")},
	{Name: "ok", Type: parseType("BOOLEAN")},
	{Name: "r", Type: parseType("ROW<x INT, y STRING>")},
	{Name: "order", Type: parseType("ARRAY<INT>")},
}

func parseType(text string) schema.Type {
	cast, err := sql.ParseExpr("", "CAST(NULL AS "+text+")")
	if err != nil {
		panic(err)
	}
	return *cast.(*sql.Call).Type
}

// newScope returns a scope with the test columns, whose session is in the given time zone.
func newScope(zoneName string) *expr.Scope {
	zone, err := expr.LoadZone(zoneName)
	if err != nil {
		panic(err)
	}
	scope := &expr.Scope{Session: expr.Session{Zone: zone}}
	for i, column := range columns {
		scope.Columns = append(scope.Columns, expr.Named{Name: column.Name, Expr: expr.Column(i, column.Type)})
	}
	return scope
}

// bindIn binds an expression. The text "x -> TYPE" assigns x to a column c of that type.
func bindIn(scope *expr.Scope, text string) (e *expr.Expr, err error) {
	defer sql.Catch(&err)
	text, typeName, assigns := strings.Cut(text, " -> ")
	node, err := sql.ParseExpr("job.sql", text)
	if err != nil {
		return nil, err
	}
	e = scope.Bind(node)
	if !assigns {
		return e, nil
	}
	return scope.Assign(node.Position(), e, schema.Field{Name: "c", Type: parseType(typeName)}), nil
}

// bind is bindIn for the test columns and Tokyo's time zone, which is UTC+9.
func bind(text string) (*expr.Expr, error) { return bindIn(newScope("Asia/Tokyo"), text) }

func mustBindIn(t *testing.T, scope *expr.Scope, text string) *expr.Expr {
	t.Helper()
	e, err := bindIn(scope, text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return e
}

func mustBind(t *testing.T, text string) *expr.Expr {
	t.Helper()
	return mustBindIn(t, newScope("Asia/Tokyo"), text)
}

// evaluate computes an expression for a row, and formats the result. The row's missing columns are NULL.
func evaluate(e *expr.Expr, row ...value.Value) (string, error) {
	env := expr.Env{Row: make([]value.Value, len(columns))}
	copy(env.Row, row)
	v := e.Eval(&env)
	if !v.Valid {
		return "null", env.Err
	}
	return string(value.AppendPlain(nil, &e.Type, v)), env.Err
}

func bindAndEvaluate(text string) (string, error) {
	e, err := bind(text)
	if err != nil {
		return "", err
	}
	return evaluate(e)
}

// check evaluates one case for each line. A line is "expression => result", or "expression !! phrase" for an expression
// that must fail with an error that has a position and contains the phrase.
func check(t *testing.T, lines string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		line = strings.TrimSpace(line)
		if text, phrase, fails := strings.Cut(line, " !! "); fails {
			got, err := bindAndEvaluate(text)
			if err == nil || !strings.Contains(err.Error(), phrase) || !strings.HasPrefix(err.Error(), "job.sql:1:") {
				t.Errorf("%s: got %s, %v", line, got, err)
			}
			continue
		}
		text, want, _ := strings.Cut(line, " => ")
		if got, err := bindAndEvaluate(text); err != nil || got != want {
			t.Errorf("%s: got %s, %v", line, got, err)
		}
	}
}
