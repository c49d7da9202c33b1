package integration

import (
	"path/filepath"
	"slices"
	"testing"

	"merger/internal/command/sqltest"
)

func TestEquivalentUpdatesAndMergesGiveTheSameTable(t *testing.T) {
	t.Parallel()
	const matched = " WHEN MATCHED THEN UPDATE SET b = s.b"
	for _, statement := range []string{
		"UPDATE t SET b = b + 1 WHERE id IN (2, 4)",
		"MERGE INTO t USING s ON t.id = s.id" + matched,
		"MERGE INTO t /*+ OPTIONS('data-evolution.merge-into.file-pruning' = 'false') */ USING s " +
			"ON t.id = s.id" + matched,
		"MERGE INTO t USING s ON t.id = s.id AND t.p = 'y'" + matched,
		"MERGE INTO t USING s ON t.id >= s.id AND t.id <= s.id" + matched,
		"MERGE INTO t USING s ON s.id * 1e0 = t.id" + matched,
		"MERGE INTO t USING (VALUES (3, 21), (4, 41)) AS s (r, b) ON t._ROW_ID = s.r" + matched,
		"MERGE INTO t USING (SELECT _ROW_ID, b + 1 AS b FROM t WHERE p = 'y') s ON t._ROW_ID = s._ROW_ID" + matched,
		"MERGE INTO t USING `t$row_tracking` s ON t._ROW_ID = s._ROW_ID " +
			"WHEN MATCHED AND s.id % 2 = 0 THEN UPDATE SET t.b = s.b + 1",
		jsonSource("s2", "id BIGINT, b INT", "") + "MERGE INTO t USING s2 s ON t.id = s.id" + matched,
	} {
		l := newLake(t)
		l.appendLines("s2.jsonl", `{"id":4,"b":41}`, `{"b":1}`, `{"id":2,"b":21}`)
		l.sql("CREATE TABLE t (id INT, b INT, p STRING) PARTITIONED BY (p)" + withDataEvolution +
			"INSERT INTO t VALUES (1, 10, 'x'), (2, 20, 'y'), (3, 30, 'x'), (4, 40, 'y'), (5, 50, 'x');" +
			"CREATE TABLE s (id INT, b INT); INSERT INTO s VALUES (4, 41), (2, 21), (9, 0)")
		l.expect(statement+"; SELECT id, b FROM t ORDER BY id", "1,10 2,21 3,30 4,41 5,50")
		l.expect(fileLayout, "0,3, 3,2, 3,2,b")
	}
}

func TestEachRowSetsItsOwnColumns(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.expect(fiveRows+`MERGE INTO t USING (VALUES (1, 0, 'x'), (2, 0, 'y'), (3, 0, 'z'), (6, 0, 'n')) AS s (id, b,
			c) ON t.id = s.id WHEN MATCHED AND s.id = 1 THEN UPDATE SET b = s.b
			WHEN MATCHED AND s.id = 2 THEN UPDATE SET c = s.c WHEN MATCHED THEN UPDATE SET *
			WHEN NOT MATCHED THEN INSERT *;
		SELECT * FROM t`, "1,0,a 2,20,y 3,0,z 4,40,d 5,50,e 6,0,n")
	l.expect("UPDATE t SET id = b, b = id WHERE c = 'd'; SELECT id, b FROM t WHERE c = 'd'", "40,4")
}

func TestMistakesWithTablesWithoutAKey(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT NOT NULL, b INT, p INT) PARTITIONED BY (p) WITH (" + sqltest.Evolving + ")")
	l.sql(`INSERT INTO t VALUES (1, 1, 1), (2, 0, 2);
		CREATE TABLE s (id INT, b INT);
		INSERT INTO s VALUES (1, 1), (1, 2);
		CREATE TABLE k (id INT PRIMARY KEY NOT ENFORCED, b INT)`)
	const merge = "MERGE INTO t USING s ON t.id = s.id WHEN "
	for _, m := range []mistake{
		{"CREATE TABLE u (a INT) WITH ('data-evolution.enabled' = 'true')", "'row-tracking.enabled' = 'true'"},
		{"CREATE TABLE u (a INT) WITH ('row-tracking.enabled' = 'true')", "without data evolution"},
		{"CREATE TABLE u (a INT) WITH ('data-evolution.enable' = 'true')", "did you mean"},
		{
			"CREATE TABLE u (a INT PRIMARY KEY NOT ENFORCED) WITH ('data-evolution.enabled' = 'true')",
			"with a primary key",
		},
		{"CREATE TABLE u (a INT) WITH ('merge-engine' = 'partial-update')", "add PRIMARY KEY"},
		{"CREATE TABLE u (a INT) WITH ('bucket' = '4', 'bucket-key' = 'a')", "'bucket' is not supported"},
		{"ALTER TABLE t SET ('deletion-vectors.enabled' = 'true')", "deletion-vectors.modifiable"},
		{"ALTER TABLE s SET (" + sqltest.Evolving + ")", "cannot be changed"},
		{"ALTER TABLE t DROP p", "partition column"},
		{"ALTER TABLE t MODIFY p BIGINT", "partition column"},
		{"ALTER TABLE t DROP PARTITION (b = 1)", "not partitioned by b"},
		{"UPDATE t SET p = 1", "partition column"},
		{"UPDATE t SET _ROW_ID = 1", "no stored column"},
		{"UPDATE t SET b = 1, t.b = 2", "twice"},
		{"UPDATE s SET b = 1", "plain append table"},
		{"DELETE FROM t WHERE id = 1", "no deletion vectors"},
		{"SELECT * FROM `s$row_tracking`", "has no $row_tracking"},
		{"CALL sys.reassign_row_id('default.s')", "data evolution"},
		{"CALL sys.drop_partition('default.t')", "partition is missing"},
		{"MERGE INTO t USING s ON id = 1", "expected WHEN"},
		{"MERGE INTO t USING t ON TRUE WHEN MATCHED THEN DELETE", "both called t"},
		{merge + "MATCHED THEN UPDATE SET b = b", "both tables have a column b"},
		{merge + "NOT MATCHED THEN INSERT *", "source has no column p"},
		{merge + "NOT MATCHED THEN INSERT VALUES (1)", "1 values for the 3 columns"},
		{merge + "NOT MATCHED THEN INSERT (b) VALUES (1)", "leaves the column id null"},
		{merge + "NOT MATCHED BY SOURCE THEN UPDATE SET b = s.b", "no column s"},
		{merge + "MATCHED THEN UPDATE SET b = 1 WHEN MATCHED THEN UPDATE SET b = 2", "earlier clause"},
	} {
		l.failsSQL(2, m.input, m.phrase)
	}
	files := func() []string {
		names, _ := filepath.Glob(filepath.Join(l.warehouse, "default.db/t/*/bucket-0/*"))
		return names
	}
	before := files()
	l.failsSQL(1, merge+"MATCHED THEN UPDATE SET b = s.b", "more than one source row", "key 1")
	l.failsSQL(1, "UPDATE t SET b = 1 / b", "division by zero")
	l.failsSQL(1, "UPDATE t SET id = NULLIF(b, 0)", "id would be null")
	l.expect("SELECT COUNT(*) FROM `t$snapshots`", "1")
	if !slices.Equal(files(), before) {
		t.Error("a statement that failed has left files")
	}
}
