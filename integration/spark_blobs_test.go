//go:build interop

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// takeTurns runs a script in which $ stands for the table's name. merger and Spark run the statements in turn, so each
// changes what the other has written. The script runs twice: merger goes first on the table NAME0, and Spark on NAME1.
// Both tables must end with the same rows.
func (e *threeEngines) takeTurns(name, create, script string) {
	e.Helper()
	run := []func(string) []string{e.sql, e.spark}
	for first := range 2 {
		table := fmt.Sprint(name, first)
		for i, statement := range strings.Split(strings.TrimSuffix(create, ";")+";"+script, ";") {
			run[(first+i)%2](strings.ReplaceAll(statement, "$", table))
			e.sparkAgrees(statement, table)
		}
	}
	sameRows(e.T, name, e.sql("SELECT * FROM "+name+"0"), e.sql("SELECT * FROM "+name+"1"))
}

// sparkAgrees is allAgree without pypaimon. pypaimon fails to read VECTOR files after a compaction has joined their row
// ranges, even if Spark ran the compaction.
func (e *threeEngines) sparkAgrees(what, table string) {
	e.Helper()
	if query := "SELECT *, _ROW_ID FROM " + table; !sameRows(e.T, "Spark, after "+what, e.spark(query), e.sql(query)) {
		e.FailNow()
	}
}

// mergeByID returns a MERGE INTO statement that has the effect of UPDATE $ SET set WHERE where.
func mergeByID(where, set string) string {
	return "MERGE INTO $ t USING (SELECT id FROM $ WHERE " + where + ") s ON t.id = s.id " +
		"WHEN MATCHED THEN UPDATE SET " + set + ";"
}

const compactTable = "CALL sys.compact(`table` => 'default.$')"

func testBlobsBothWays(e *threeEngines) {
	const options = "'blob-field' = 'z', 'blob-compaction.enabled' = 'true', " +
		"'data-evolution.write-cols-optimization.enabled' = 'true'"
	e.takeTurns("blobs", "CREATE TABLE $ (id INT, n INT, z BYTES)"+withDataEvolutionAnd(options),
		"INSERT INTO $ VALUES (1, 1, X'61'), (2, 2, CAST(NULL AS BYTES)), (3, 3, X'6364');"+
			"INSERT INTO $ VALUES (4, 4, X'65'), (5, 5, X'66');"+
			mergeByID("id IN (2, 4)", "z = X'7a7a'")+
			mergeByID("id = 1", "n = 0, z = CAST(NULL AS BYTES)")+
			"DELETE FROM $ WHERE id = 5;"+
			compactTable+";"+
			"CALL sys.materialize_deletion_vectors(`table` => 'default.$')")
	e.allAgree("blobs", "blobs0")

	path := filepath.Join(e.dir, "outside.bin")
	e.must(os.WriteFile(path, []byte("far away"), 0o600))
	e.takeTurns("refs", "CREATE TABLE $ (id INT, ref BYTES)"+
		withDataEvolutionAnd("'blob-descriptor-field' = 'ref', 'merger.blob-source' = '"+e.dir+"'"),
		"INSERT INTO $ VALUES (1, sys.path_to_descriptor('file://"+path+"'));"+
			"INSERT INTO $ VALUES (2, CAST(NULL AS BYTES));"+compactTable)
	e.expect("SELECT CAST(ref AS STRING) FROM refs0 WHERE id = 1", "far away")

	e.sql("CREATE TABLE lists (id INT, a ARRAY<BLOB>, m MAP<STRING, BLOB>)" + withDataEvolution +
		"INSERT INTO lists VALUES (1, ARRAY[X'61', NULL, X'6263'], MAP['k', X'64']), (2, NULL, NULL);" +
		"CREATE TABLE lists_spark LIKE lists")
	e.spark("INSERT INTO lists_spark SELECT * FROM lists")
	sameRows(e.T, "collections of blobs", e.sql("SELECT * FROM lists_spark"), e.sql("SELECT * FROM lists"))
}

func testVectorsBothWays(e *threeEngines) {
	for name, options := range map[string]string{"inline": "", "dedicated": ", 'vector.file.format' = 'parquet'"} {
		e.sql("CREATE TABLE " + name + " (id INT, n INT, v ARRAY<FLOAT>)" +
			withDataEvolutionAnd("'vector-field' = 'v', 'field.v.vector-dim' = '2'"+options) +
			"INSERT INTO " + name + " VALUES (1, 1, ARRAY[0.5, 1]), (2, 2, NULL); " +
			"UPDATE " + name + " SET v = ARRAY[2, 2] WHERE id = 2")
		e.allAgree("merger's vectors", name)
		e.spark("INSERT INTO " + name + " SELECT id + 2, n, v FROM " + name)
		e.allAgree("Spark's vectors", name)
		e.sql("CALL sys.compact('default." + name + "')")
		e.sparkAgrees("compaction", name)
		e.expect("SELECT v[1] FROM "+name+" ORDER BY id", "0.5 2.0 0.5 2.0")
	}
}

// merger and Spark each look up rows through the indexes and row sidecars that the other has written.
func testIndexesAndSidecarsBothWays(e *threeEngines) {
	var ids strings.Builder
	for id := range 20_000 {
		fmt.Fprintln(&ids, id)
	}
	e.write("ids.csv", ids.String())
	const columns = " (id INT, k BIGINT, name STRING, amount DECIMAL(20, 2), day DATE, tags ARRAY<STRING>)"
	options := withDataEvolutionAnd("'data-evolution.row-sidecar.enabled' = 'true'")
	e.sql("CREATE TEMPORARY TABLE ids (id INT) " +
		"WITH ('connector' = 'filesystem', 'path' = 'ids.csv', 'format' = 'csv');" +
		"CREATE TABLE found" + columns + options + "CREATE TABLE found_spark" + columns + options +
		"INSERT OVERWRITE found SELECT id, NULLIF(id * 7919 % 20000 - 10000, 1), 'n' || CAST(id % 5000 AS STRING), " +
		"id * 0.25, CAST('2026-01-01' AS DATE), ARRAY['a', NULL] FROM ids")
	e.spark("INSERT INTO found_spark SELECT * FROM found")
	conditions := []string{"k = -77", "k IN (5, 9000)", "k >= 9990", "k IS NULL", "name = 'n4242'", "amount = 12.25"}
	var want [][]string
	for _, condition := range conditions {
		want = append(want, e.sql("SELECT * FROM found WHERE "+condition))
	}
	for column, kind := range map[string]string{"k": "btree", "name": "bitmap", "amount": "btree"} {
		call := "CALL sys.create_global_index(`table` => 'default.%s', " +
			"index_column => '" + column + "', index_type => '" + kind + "')"
		e.sql(fmt.Sprintf(call, "found"))
		e.spark(fmt.Sprintf(call, "found_spark"))
	}
	// Without the Parquet files, a query can succeed only through an index and a row sidecar.
	files, _ := filepath.Glob(filepath.Join(e.warehouse, "default.db", "found*", "bucket-0", "*.parquet"))
	for _, file := range files {
		e.must(os.Remove(file))
	}
	for i, condition := range conditions {
		sameRows(e.T, "Spark, where "+condition, e.spark("SELECT * FROM found WHERE "+condition), want[i])
		if len(want[i]) == 0 || len(files) < 2 {
			e.Errorf("%s proves nothing", condition)
		}
		sameRows(e.T, "merger, where "+condition, e.sql("SELECT * FROM found_spark WHERE "+condition), want[i])
	}
}

// Spark and pypaimon read a patched table, which is a data-evolution table with a 'merger.key', after each kind of
// change.
func testPatchesAreRead(e *threeEngines) {
	e.sql("CREATE TABLE patched (id INT, a STRING, a_ts INT, b INT, b_ts INT, z BLOB, v VECTOR<FLOAT, 1>)" +
		withDataEvolutionAnd(twoSequenceGroups+", 'merger.key' = 'id', 'vector.file.format' = 'parquet'"))
	for _, statement := range []string{
		"INSERT INTO patched (id, z) VALUES (1, X'61'), (2, X'62'), (3, NULL)",
		"INSERT INTO patched (id, a, a_ts, v) VALUES (1, 'x', 1, ARRAY[1]), (4, 'y', 1, NULL)",
		"DELETE FROM patched WHERE id = 1",
		"INSERT INTO patched (id, b, b_ts, z) VALUES (1, 5, 1, X'63'), (3, 1, 1, NULL)",
		"DELETE FROM patched WHERE id = 4",
		"CALL sys.compact('default.patched')",
		"CALL sys.materialize_deletion_vectors('default.patched')",
	} {
		e.sql(statement)
		if strings.Contains(statement, "compact") {
			e.sparkAgrees(statement, "patched")
		} else {
			e.allAgree(statement, "patched")
		}
	}
}
