package config

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/storage"
)

func newTestSession(t *testing.T) *Session {
	t.Helper()
	session, err := NewSession(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

func tryPlan(t *testing.T, session *Session, script string) (*Plan, error) {
	t.Helper()
	statements, err := sql.Parse("test.sql", script, nil)
	if err != nil {
		t.Fatal(err)
	}
	return session.Plan(t.Context(), statements)
}

func mustPlan(t *testing.T, session *Session, script string) *Plan {
	t.Helper()
	planned, err := tryPlan(t, session, script)
	if err != nil {
		t.Fatal(err)
	}
	return planned
}

// applyDDL carries out a script that only changes the catalog.
func applyDDL(t *testing.T, session *Session, script string) {
	t.Helper()
	for _, step := range mustPlan(t, session, script).Before {
		if err := step.(*CatalogChange).Apply(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

// racingStore calls alter each time that a table's schema files have been listed, as another process might.
type racingStore struct {
	storage.Store
	alter func()
}

func (s racingStore) List(ctx context.Context, folder string) ([]string, error) {
	if path.Base(folder) == "schema" {
		defer s.alter()
	}
	return s.Store.List(ctx, folder)
}

func TestAnInsertFitsItsTableWhileAnotherProcessAltersIt(t *testing.T) {
	other := newTestSession(t)
	applyDDL(t, other, "CREATE TABLE t (id INT)")
	added := 0
	session := NewSessionIn(racingStore{other.flagged.store, func() {
		added++
		applyDDL(t, other, fmt.Sprintf("ALTER TABLE t ADD c%d INT FIRST", added))
	}})

	insert := mustPlan(t, session, "INSERT OVERWRITE t (id) VALUES (1)").Before[0].(*DataChange)

	values := insert.Root.(*plan.Insert).Input.Fields()
	columns := insert.Table.Schema.Fields
	if len(values) != len(columns) || added == 0 {
		t.Errorf("after %d ALTERs, the INSERT has %d values for the columns %v", added, len(values), columns.Names())
	}
}

const eventsSource = `CREATE TEMPORARY TABLE events (id INT, name STRING, small SMALLINT)
	WITH ('connector' = 'filesystem', 'path' = 'events.jsonl', 'format' = 'json');`

func TestAnInsertIsSplitIntoTheJobAndItsValues(t *testing.T) {
	session := newTestSession(t)
	applyDDL(t, session, "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, name STRING)")

	planned := mustPlan(t, session, eventsSource+"INSERT INTO t SELECT id, name FROM events UNION ALL SELECT 0, 'none'")

	if feeds := planned.Job.Sources[0].Feeds; len(feeds) != 1 || len(feeds[0].Outputs) != 2 {
		t.Errorf("the job has the feeds %v, and should have one with two outputs", feeds)
	}
	const want = "Insert(table default.t)\n+- Values(rows=[(0, 'none')])\n"
	if got := plan.Explain(planned.After[0].(*DataChange).Root); got != want {
		t.Errorf("the step after the job is\n%s", got)
	}
}

// A table stores a digest of the fingerprints of its bucket key's expressions. They must not depend on how the way from
// the source to the table is divided into views and subqueries.
func TestFingerprintsSeeThroughSubqueries(t *testing.T) {
	session := newTestSession(t)
	applyDDL(t, session, eventsSource+"CREATE TABLE t (id BIGINT PRIMARY KEY NOT ENFORCED)")
	fingerprintOf := func(query string) string {
		return mustPlan(t, session, "INSERT INTO t "+query).Job.Sources[0].Feeds[0].Outputs[0].Fingerprint
	}
	for _, c := range []struct{ name, direct, nested string }{
		{"an alias", "SELECT id FROM events", "SELECT k FROM (SELECT id AS k FROM events)"},
		{"a star", "SELECT id + 1 FROM events", "SELECT * FROM (SELECT id + 1 AS k FROM events WHERE id > 0)"},
		{"a column inside a call", "SELECT ABS(id) FROM events", "SELECT ABS(k) FROM (SELECT id AS k FROM events)"},
		{
			"the implicit cast of a union",
			"SELECT small FROM events",
			"SELECT k FROM (SELECT small AS k FROM events UNION ALL SELECT id FROM events)",
		},
	} {
		if direct, nested := fingerprintOf(c.direct), fingerprintOf(c.nested); direct != nested || direct == "" {
			t.Errorf("%s: the fingerprint is %q through a subquery, and %q without", c.name, nested, direct)
		}
	}
	if fingerprintOf("SELECT id + 1 FROM events") == fingerprintOf("SELECT id + 2 FROM events") {
		t.Error("different expressions have the same fingerprint")
	}
}

// chainOfViews defines the views v1 to vN over the table v0. In the query, %[1]s stands for the view before.
func chainOfViews(count int, query string) string {
	script := "CREATE TABLE v0 (x INT);"
	for i := 1; i <= count; i++ {
		script += fmt.Sprintf("CREATE VIEW v%d AS %s;", i, fmt.Sprintf(query, fmt.Sprint("v", i-1)))
	}
	return script
}

// Written out, the column of the last view would have 2^100 terms. This test ends only if they stay shared.
func TestViewsThatRepeatAColumnDoNotMultiplyTheWork(t *testing.T) {
	script := chainOfViews(100, "SELECT x + x AS x FROM %[1]s WHERE x > 0") + "SELECT x FROM v100"

	steps := mustPlan(t, newTestSession(t), script).Before

	root := steps[len(steps)-1].(*Query).Root
	plan.Hash(root)
	if text := plan.Explain(root); !strings.Contains(text, "…") {
		t.Errorf("the plan is not cut short:\n%s", text)
	}
}

func TestViewsThatMultiplyAreRefused(t *testing.T) {
	session := newTestSession(t)
	applyDDL(t, session, chainOfViews(8, "SELECT x FROM %[1]s UNION ALL SELECT x FROM %[1]s"))
	statements, err := sql.Parse("test.sql", "SELECT x FROM v8", nil)
	if err != nil {
		t.Fatal(err)
	}
	// The query expands to some thousand SELECTs. Starting near the limit spares the test a million.
	p := newPlanner(t.Context(), session)
	p.relations = relationsMax - 1000

	func() {
		defer sql.Catch(&err)
		p.statement(statements[0])
	}()

	if err == nil || !strings.Contains(err.Error(), "expands to more than 1000000 SELECTs") {
		t.Errorf("the error is %v", err)
	}
}

func TestExplainLeavesTheRestOfThePlanAsItIs(t *testing.T) {
	const insert = "INSERT INTO t VALUES (1);"
	identityOf := func(planned *Plan) string { return planned.Before[len(planned.Before)-1].(*DataChange).Identity }
	session := newTestSession(t)
	applyDDL(t, session, eventsSource+"CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED)")
	session.Restartable = true

	planned := mustPlan(t, session, `SET 'merger.on-error' = 'dead-letter';
		EXPLAIN INSERT INTO t SELECT id FROM events;
		EXPLAIN DELETE FROM t;
		EXPLAIN `+insert+insert)

	if planned.Job != nil || planned.FirstEdit != nil {
		t.Errorf("the plan has the job %v and an edit at %v", planned.Job, planned.FirstEdit)
	}
	isNoQuery := func(step Step) bool {
		_, isQuery := step.(*Query)
		return !isQuery
	}
	if len(planned.Before) != 4 || slices.ContainsFunc(planned.Before[:3], isNoQuery) {
		t.Errorf("the steps are %v, and should be three queries and an INSERT", planned.Before)
	}
	if got, want := identityOf(planned), identityOf(mustPlan(t, session, insert)); got != want {
		t.Errorf("the INSERT has the identity %s after its EXPLAIN, and %s without", got, want)
	}
}
