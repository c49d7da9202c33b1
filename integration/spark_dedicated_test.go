//go:build interop

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// takeTurns runs a script twice, with merger and Spark taking its statements in turn, so that each has read and changed what
// the other has written. Both tables must end alike.
func (r *trio) takeTurns(name, create, script string) {
	r.Helper()
	run := []func(string) []string{r.sql, r.spark}
	for first := range 2 {
		table := fmt.Sprint(name, first)
		for i, statement := range strings.Split(strings.TrimSuffix(create, ";")+";"+script, ";") {
			run[(first+i)%2](strings.ReplaceAll(statement, "$", table))
			r.sparkAgrees(statement, table)
		}
	}
	sameRows(r.T, name, r.sql("SELECT * FROM "+name+"0"), r.sql("SELECT * FROM "+name+"1"))
}

// sparkAgrees is agree without pypaimon, which fails on vector files in a joined range, even if Spark has joined it.
func (r *trio) sparkAgrees(what, table string) {
	r.Helper()
	if query := "SELECT *, _ROW_ID FROM " + table; !sameRows(r.T, "Spark, after "+what, r.spark(query), r.sql(query)) {
		r.FailNow()
	}
}

func mergeByID(where, set string) string {
	return "MERGE INTO $ t USING (SELECT id FROM $ WHERE " + where + ") s ON t.id = s.id WHEN MATCHED THEN UPDATE SET " + set + ";"
}

const compactIt = "CALL sys.compact(`table` => 'default.$')"

func testBlobsBothWays(r *trio) {
	r.takeTurns("blobs", "CREATE TABLE $ (id INT, n INT, z BYTES)"+evolvingWith("'blob-field' = 'z', 'blob-compaction.enabled' = 'true', 'data-evolution.write-cols-optimization.enabled' = 'true'"),
		"INSERT INTO $ VALUES (1, 1, X'61'), (2, 2, CAST(NULL AS BYTES)), (3, 3, X'6364'); INSERT INTO $ VALUES (4, 4, X'65'), (5, 5, X'66');"+
			mergeByID("id IN (2, 4)", "z = X'7a7a'")+mergeByID("id = 1", "n = 0, z = CAST(NULL AS BYTES)")+"DELETE FROM $ WHERE id = 5;"+compactIt+
			";CALL sys.materialize_deletion_vectors(`table` => 'default.$')")
	r.agree("blobs", "blobs0")

	path := filepath.Join(r.dir, "outside.bin")
	r.must(os.WriteFile(path, []byte("far away"), 0o600))
	r.takeTurns("refs", "CREATE TABLE $ (id INT, ref BYTES)"+evolvingWith("'blob-descriptor-field' = 'ref', 'merger.blob-source' = '"+r.dir+"'"),
		"INSERT INTO $ VALUES (1, sys.path_to_descriptor('file://"+path+"')); INSERT INTO $ VALUES (2, CAST(NULL AS BYTES));"+compactIt)
	r.expect("SELECT CAST(ref AS STRING) FROM refs0 WHERE id = 1", "far away")

	r.sql("CREATE TABLE lists (id INT, a ARRAY<BLOB>, m MAP<STRING, BLOB>)" + evolving + "INSERT INTO lists VALUES (1, ARRAY[X'61', NULL, X'6263'], MAP['k', X'64']), (2, NULL, NULL);" +
		"CREATE TABLE lists_spark LIKE lists")
	r.spark("INSERT INTO lists_spark SELECT * FROM lists")
	sameRows(r.T, "collections of blobs", r.sql("SELECT * FROM lists_spark"), r.sql("SELECT * FROM lists"))
}

func testVectorsBothWays(r *trio) {
	for name, options := range map[string]string{"inline": "", "dedicated": ", 'vector.file.format' = 'parquet'"} {
		r.sql("CREATE TABLE " + name + " (id INT, n INT, v ARRAY<FLOAT>)" + evolvingWith("'vector-field' = 'v', 'field.v.vector-dim' = '2'"+options) +
			"INSERT INTO " + name + " VALUES (1, 1, ARRAY[0.5, 1]), (2, 2, NULL); UPDATE " + name + " SET v = ARRAY[2, 2] WHERE id = 2")
		r.agree("merger's vectors", name)
		r.spark("INSERT INTO " + name + " SELECT id + 2, n, v FROM " + name)
		r.agree("Spark's vectors", name)
		r.sql("CALL sys.compact('default." + name + "')")
		r.sparkAgrees("compaction", name)
		r.expect("SELECT v[1] FROM "+name+" ORDER BY id", "0.5 2.0 0.5 2.0")
	}
}

func testIndexesAndSidecarsBothWays(r *trio) {
	var ids strings.Builder
	for id := range 20_000 {
		fmt.Fprintln(&ids, id)
	}
	r.write("ids.csv", ids.String())
	const columns = " (id INT, k BIGINT, name STRING, amount DECIMAL(20, 2), day DATE, tags ARRAY<STRING>)"
	options := evolvingWith("'data-evolution.row-sidecar.enabled' = 'true'")
	r.sql("CREATE TEMPORARY TABLE ids (id INT) WITH ('connector' = 'filesystem', 'path' = 'ids.csv', 'format' = 'csv');" +
		"CREATE TABLE found" + columns + options + "CREATE TABLE found_spark" + columns + options +
		"INSERT OVERWRITE found SELECT id, NULLIF(id * 7919 % 20000 - 10000, 1), 'n' || CAST(id % 5000 AS STRING), id * 0.25, CAST('2026-01-01' AS DATE), ARRAY['a', NULL] FROM ids")
	r.spark("INSERT INTO found_spark SELECT * FROM found")
	conditions := []string{"k = -77", "k IN (5, 9000)", "k >= 9990", "k IS NULL", "name = 'n4242'", "amount = 12.25"}
	var want [][]string
	for _, condition := range conditions {
		want = append(want, r.sql("SELECT * FROM found WHERE "+condition))
	}
	for column, kind := range map[string]string{"k": "btree", "name": "bitmap", "amount": "btree"} {
		call := "CALL sys.create_global_index(`table` => 'default.%s', index_column => '" + column + "', index_type => '" + kind + "')"
		r.sql(fmt.Sprintf(call, "found"))
		r.spark(fmt.Sprintf(call, "found_spark"))
	}
	// With no Parquet file left, an answer can come only through an index and a sidecar.
	files, _ := filepath.Glob(filepath.Join(r.warehouse, "default.db", "found*", "bucket-0", "*.parquet"))
	for _, file := range files {
		r.must(os.Remove(file))
	}
	for i, condition := range conditions {
		sameRows(r.T, "Spark, where "+condition, r.spark("SELECT * FROM found WHERE "+condition), want[i])
		if len(want[i]) == 0 || len(files) < 2 {
			r.Errorf("%s proves nothing", condition)
		}
		sameRows(r.T, "merger, where "+condition, r.sql("SELECT * FROM found_spark WHERE "+condition), want[i])
	}
}

func testPatchesAreRead(r *trio) {
	r.sql("CREATE TABLE patched (id INT, a STRING, a_ts INT, b INT, b_ts INT, z BLOB, v VECTOR<FLOAT, 1>)" + evolvingWith(twoGroups+", 'merger.key' = 'id', 'vector.file.format' = 'parquet'"))
	for _, statement := range []string{
		"INSERT INTO patched (id, z) VALUES (1, X'61'), (2, X'62'), (3, NULL)", "INSERT INTO patched (id, a, a_ts, v) VALUES (1, 'x', 1, ARRAY[1]), (4, 'y', 1, NULL)",
		"DELETE FROM patched WHERE id = 1", "INSERT INTO patched (id, b, b_ts, z) VALUES (1, 5, 1, X'63'), (3, 1, 1, NULL)", "DELETE FROM patched WHERE id = 4",
		"CALL sys.compact('default.patched')", "CALL sys.materialize_deletion_vectors('default.patched')",
	} {
		r.sql(statement)
		if strings.Contains(statement, "compact") {
			r.sparkAgrees(statement, "patched")
		} else {
			r.agree(statement, "patched")
		}
	}
}
