package integration

import (
	"strings"
	"testing"
)

func TestExplainPrintsPlansAndChangesNothing(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT); INSERT INTO t VALUES (1, 10)")

	// The source's file does not exist, and merger sql would refuse to run an INSERT that reads a source.
	printed := l.sql(`SET 'merger.on-error' = 'dead-letter';
		CREATE TEMPORARY TABLE s (id INT, n INT)
			WITH ('connector' = 'filesystem', 'path' = 'missing', 'format' = 'json');
		EXPLAIN INSERT INTO t SELECT * FROM s;
		EXPLAIN PLAN FOR INSERT INTO t VALUES (2, 20);
		EXPLAIN UPDATE t SET n = 0;
		EXPLAIN DELETE FROM t`)

	l.expectParts(strings.Join(printed, "\n"),
		"Scan(source s, columns=[id, n])", "Values(rows=[(2, 20)])", "set=[n = 0]", "Delete(table default.t, by key)")
	l.expect("SELECT * FROM t", "1,10")
	l.expect("SELECT COUNT(*) FROM `t$snapshots`", "1")
	l.expect("SHOW TABLES", "t")
}
