package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"merger/internal/plan"
	"merger/internal/sql"
)

func TestMistakesInJoinsSubqueriesAndWindows(t *testing.T) {
	session := newTestSession(t)
	applyDDL(t, session, readFile(t, "testdata/tables.sql"))
	const numbered = "INSERT INTO orders (id, changed_at) SELECT * FROM " +
		"(SELECT id, ROW_NUMBER() OVER (ORDER BY cents) AS rn FROM order_events) "
	// The mark ^ stands in front of the place of the mistake.
	for _, c := range [][2]string{
		{"SELECT 1 FROM orders ^JOIN visits ON id < user_id", "has no equality"},
		{"SELECT 1 FROM orders^, visits WHERE id = user_id OR pages = 1", "has no equality"},
		{"SELECT 1 FROM orders WHERE ^EXISTS (SELECT 1 FROM visits WHERE pages > id)", "has no equality"},
		{"SELECT ^region FROM log JOIN visits ON line = 'x'", "write log.region or visits.region"},
		{"SELECT 1 FROM log JOIN ^log ON TRUE", "two tables of the join are called log"},
		{"SELECT ^v.line FROM log JOIN visits v USING (region)", "there is no column line"},
		{"SELECT 1 FROM log JOIN visits USING (^line)", "there is no column line"},
		{"SELECT 1 FROM orders LEFT JOIN visits ON id = user_id ^AND RAND() > 0", "the clock or on chance"},
		{"SELECT 1 FROM orders, UNNEST(^status)", "UNNEST takes an ARRAY or a MAP"},
		{"SELECT 1 FROM orders ^RIGHT JOIN UNNEST(ARRAY[id]) ON TRUE", "write CROSS JOIN or LEFT JOIN"},
		{"SELECT 1 FROM orders WHERE id IN (^SELECT * FROM visits)", "gives 3 columns, and must give 1"},
		{"SELECT (^SELECT * FROM log)", "gives 2 columns, and must give 1"},
		{"SELECT id FROM orders EXCEPT ^SELECT * FROM log", "the first SELECT of the EXCEPT has 1"},
		{"SELECT ^RANK() OVER (ORDER BY id) FROM orders", "use ROW_NUMBER"},
		{"SELECT ^SUM(id) OVER () FROM orders", "SUM with OVER is not supported"},
		{"SELECT 1 FROM orders WHERE ^ROW_NUMBER() OVER () = 1", "or in QUALIFY"},
		{"SELECT DISTINCT status FROM orders ORDER BY ^id", "only by what it selects"},
		{"SELECT ^UPPER(DISTINCT status) FROM orders", "not an aggregate function"},
		{"DELETE FROM orders WHERE id ^IN (SELECT 1)", "a subquery is not supported here"},
		{"UPDATE orders SET status = ^(SELECT 'x')", "a subquery is not supported here"},
		{"SELECT /*+ STATE_TTL(^'x' = '1 d') */ 1 FROM log JOIN visits USING (region)", "has no table x"},
		{strings.Replace(numbered, "ROW_", "^ROW_", 1) + "WHERE rn > 1", "needs an upper bound"},
		{"SELECT 1 FROM orders WHERE EXISTS (SELECT 1 FROM visits WHERE EXISTS " +
			"(SELECT 1 FROM log WHERE line = ^status))", "of an outer query cannot be used here"},
		{"SELECT 1 FROM orders LEFT JOIN visits v ON id = user_id AND ^EXISTS " +
			"(SELECT 1 FROM log WHERE line = status AND log.region = v.region)", "only one of the sides"},
	} {
		marked := c[0]
		want := c[1]
		_, err := tryPlan(t, session, strings.Replace(marked, "^", "", 1))
		mistake, hasPlace := errors.AsType[*sql.Error](err)
		if !hasPlace || mistake.Column != strings.Index(marked, "^")+1 || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", marked, err, want)
		}
	}
}

// jobQuery plans a script that ends in a job with one stateful query, and returns that query's tree.
func jobQuery(t *testing.T, script string) plan.Node {
	t.Helper()
	session := newTestSession(t)
	applyDDL(t, session, readFile(t, "testdata/tables.sql"))
	planned, err := tryPlan(t, session, "SET 'table.exec.state.ttl' = '1 d';"+script)
	if err != nil {
		t.Fatal(err)
	}
	job := planned.Job
	// These walk the tree too.
	job.Stages(job.Tables[0])
	job.TimingReport(job.Tables[0])
	return job.Queries[0].Root
}

func TestALongChainOfJoins(t *testing.T) {
	const joins = 60
	var script strings.Builder
	script.WriteString("INSERT INTO orders (id, changed_at) SELECT t0.id, t60.cents FROM order_events t0")
	for i := 1; i <= joins; i++ {
		fmt.Fprintf(&script, " LEFT JOIN order_events t%d ON t%[1]d.id = t%d.cents", i, i-1)
	}
	if got := len(plan.NodesOf[*plan.Join](jobQuery(t, script.String()))); got != joins {
		t.Errorf("got %d joins", got)
	}
}

// Without shared subtrees, each of these plans would have a million operators.
func TestViewsThatAreUsedTwiceAreShared(t *testing.T) {
	const levels = 20
	for _, body := range []string{
		"SELECT a.id, b.cents FROM v a JOIN v b ON a.id = b.cents WHERE a.id > 0 AND b.id < 9",
		"SELECT * FROM v UNION SELECT cents, id FROM v",
		"SELECT * FROM v WHERE id IN (SELECT cents FROM v)",
		"SELECT id, cents FROM v, UNNEST(ARRAY[1]) QUALIFY ROW_NUMBER() OVER (PARTITION BY id) = 1 " +
			"UNION ALL SELECT id, MAX(cents) FROM v GROUP BY id",
	} {
		script := "CREATE TEMPORARY VIEW v0 AS SELECT id, CAST(cents AS INT) AS cents FROM order_events;"
		for level := range levels {
			query := strings.ReplaceAll(body, " v", fmt.Sprint(" v", level))
			script += fmt.Sprintf("CREATE TEMPORARY VIEW v%d AS %s;", level+1, query)
		}
		root := jobQuery(t, script+"INSERT INTO orders (id, changed_at) SELECT * FROM v20 WHERE cents > 1")
		if nodes := len(slices.Collect(plan.Nodes(root))); nodes < levels || nodes > 10*levels*levels {
			t.Errorf("%s: the plan has %d nodes", body, nodes)
		}
		if lines := strings.Count(plan.Explain(root), "\n"); lines > 20*levels*levels {
			t.Errorf("%s: EXPLAIN has %d lines", body, lines)
		}
	}
}
