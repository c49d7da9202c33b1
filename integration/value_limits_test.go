package integration

import (
	"testing"

	"merger/internal/command/sqltest"
)

func TestNoStatementStoresAValueThatDoesNotFit(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(`CREATE TABLE t (id INT, code VARCHAR(4), amount DECIMAL(6, 2), part VARCHAR(2)) PARTITIONED BY (part)
		WITH (` + sqltest.Evolving + `);
		INSERT INTO t VALUES (1, 'abcd', 9999.99, 'eu')`)
	const merge = "MERGE INTO t USING (VALUES (1, 'x')) AS s (id, v) ON t.id = s.id " +
		"WHEN MATCHED THEN UPDATE SET code = t.code || s.v"
	l.failsSQL(0, "INSERT INTO t VALUES (2, 'abcd1', 1, 'eu')", "column code", "abcd1", "VARCHAR(4)")
	l.failsSQL(0, "INSERT INTO t PARTITION (part = 'asia') VALUES (2, '', 1)", "asia", "VARCHAR(2)")
	l.failsSQL(0, "UPDATE t SET amount = amount + 1", "column amount", "10000.99", "DECIMAL(6, 2)")
	l.failsSQL(0, "CALL sys.alter_column_default_value('default.t', 'code', 'abcd1')", "code", "abcd1")
	l.failsSQL(0, merge, "column code", "abcdx")
	sameRows(t, "the table", l.sql("SELECT * FROM t"), words(`{"id":1,"code":"abcd","amount":"9999.99","part":"eu"}`))
}

func TestASourcesDeclaredLengthIsNotTrusted(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.write("in.jsonl", `{"id":"abcd1"}`)
	const source = `CREATE TEMPORARY TABLE s (id VARCHAR(4))
		WITH ('connector' = 'filesystem', 'path' = 'in.jsonl', 'format' = 'json');`
	narrow := l.write("narrow.sql", source+`CREATE TABLE narrow (id VARCHAR(4) PRIMARY KEY NOT ENFORCED);
		INSERT INTO narrow SELECT * FROM s`)
	l.fails(1, []string{"run", narrow}, "in.jsonl", "column id", "abcd1", "VARCHAR(4)")

	l.merger("run", l.write("wide.sql", source+`CREATE TABLE wide (id STRING PRIMARY KEY NOT ENFORCED, cut VARCHAR(4));
		INSERT INTO wide SELECT id, CAST(id AS VARCHAR(4)) FROM s`))
	sameRows(t, "the table", l.sql("SELECT * FROM wide"), words(`{"id":"abcd1","cut":"abcd"}`))
}

func TestAggregatesOfFloatsDoNotBecomeInfinite(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(`CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, total DOUBLE, scale FLOAT)
			WITH ('merge-engine' = 'aggregation', 'fields.total.aggregate-function' = 'sum',
			'fields.scale.aggregate-function' = 'product');
		INSERT INTO t VALUES (1, 1E308, 1E30), (2, 1E308, 1E30)`)
	l.failsSQL(1, "INSERT INTO t (id, total) VALUES (1, 1E308)", "overflow", "total", "1.0E308")
	l.failsSQL(1, "INSERT INTO t (id, scale) VALUES (1, 1E30)", "overflow", "scale", "1.0E30")
	l.failsSQL(1, "SELECT SUM(total) FROM t", "overflow", "does not fit DOUBLE")
}
