package integration

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"
)

// fileFormats gives each data file's format, its first row id, and its number of rows.
const fileFormats = "SELECT file_format, first_row_id, record_count FROM `t$files` ORDER BY 1, 2, max_sequence_number"

func TestBlobsSurviveUpdatesAndCompaction(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const query = "SELECT id, y, CAST(z AS STRING) FROM t ORDER BY id"
	l.sql("CREATE TABLE t (id INT, y INT, z BLOB)" + withDataEvolution)
	l.sql(`INSERT INTO t VALUES (1, 1, X'61'), (2, 2, X'62');
		INSERT INTO t VALUES (3, 3, X''), (4, 4, NULL);
		UPDATE t SET y = NULL, z = NULL WHERE id = 2;
		UPDATE t SET z = X'64' WHERE z IS NULL AND id > 2;
		DELETE FROM t WHERE id = 3`)
	const rows = "1,1,a 2,, 4,4,d"
	l.expect(query, rows)
	l.expect(compactT+fileFormats, "blob,0,2 blob,0,2 blob,2,2 blob,2,2 parquet,0,4")
	l.expect("CALL sys.compact(`table` => 'default.t', options => 'blob-compaction.enabled=true');"+fileFormats,
		"blob,0,4 parquet,0,4")
	l.expect(query, rows)
	l.expect(materializeDeletions+expireOldSnapshots+fileFormats, "blob,4,3 parquet,4,3")
	l.expect(query, rows)
	if len(l.filesOf("bucket-0/*")) != 2 {
		t.Errorf("expiry has left %v", l.filesOf("bucket-0/*"))
	}
	l.expect("ALTER TABLE t ADD more ARRAY<BLOB>; UPDATE t SET more = ARRAY[z, NULL] WHERE id = 4; "+
		"SELECT CARDINALITY(more), CAST(more[1] AS STRING) FROM t ORDER BY id", ", , 2,d")
}

func TestBlobsAreCopiedThroughDescriptors(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	payload := bytes.Repeat([]byte("0123456789abcdef"), 1<<16)
	inside := l.write("in/a.bin", string(payload))
	outside := l.write("out/b.bin", "secret")
	allowedSources := filepath.Join(l.dir, "in") + "," + l.warehouse
	options := "'merger.blob-source' = '" + allowedSources + "', 'blob.target-file-size' = '1 mb'"
	descriptor := "sys.path_to_descriptor('" + inside + "')"
	l.sql("CREATE TABLE t (id INT, z BLOB, ref BYTES)" +
		withDataEvolutionAnd(options+", 'blob-descriptor-field' = 'ref'") +
		"CREATE TABLE u (id INT, z BLOB)" + withDataEvolutionAnd(options) +
		"INSERT INTO t VALUES (1, " + descriptor + ", NULL), (2, X'00', " + descriptor + ");" +
		"INSERT INTO u SELECT id, z FROM t /*+ OPTIONS('blob-as-descriptor' = 'true') */;" +
		"UPDATE t SET ref = NULL WHERE id = 1;" + compactT)
	l.expect(fileFormats, "blob,0,1 blob,1,1 parquet,0,2")
	const size = "CHAR_LENGTH(CAST(%s AS STRING))"
	l.expect(fmt.Sprintf("SELECT "+size+", "+size+" FROM t ORDER BY id", "z", "ref"), "1048576, 1,1048576")
	l.expect(fmt.Sprintf("SELECT "+size+" FROM u ORDER BY id", "z"), "1048576 1")
	l.expect("SELECT CHAR_LENGTH(TO_BASE64(z)) < 1000 FROM u /*+ OPTIONS('blob-as-descriptor' = 'true') */",
		"true true")
	for _, path := range []string{outside, filepath.Join(l.dir, "in") + "/../out/b.bin"} {
		l.failsSQL(1, "INSERT INTO u VALUES (3, sys.path_to_descriptor('"+path+"'))", "b.bin", "merger.blob-source")
	}
	l.failsSQL(1, "UPDATE t SET ref = X'00'", "takes only descriptors")
	l.failsSQL(1, "UPDATE t SET ref = NULL WHERE ref IS NOT NULL", "also reads their blobs")
}

func TestVectorColumnsAreStoredInTheirOwnFiles(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT, v ARRAY<FLOAT>, w VECTOR<INT, 1>)" +
		withDataEvolutionAnd("'vector-field' = 'v', 'field.v.vector-dim' = '2', 'vector.file.format' = 'parquet'") +
		"INSERT INTO t VALUES (1, ARRAY[1, 2], ARRAY[7]); " +
		"INSERT INTO t VALUES (2, NULL, ARRAY[8]), (3, ARRAY[5, 6], NULL);" + compactT)
	const query = "SELECT v[2], w[1] FROM t ORDER BY id"
	l.expect(query, "2.0,7 ,8 6.0,")
	l.expect("UPDATE t SET v = ARRAY[3, 4] WHERE id = 2;"+query, "2.0,7 4.0,8 6.0,")
	l.expect("ALTER TABLE t RENAME v TO u; UPDATE t SET u = NULL WHERE id = 1; ALTER TABLE t RENAME u TO v;"+
		compactT+expireOldSnapshots+query, ",7 4.0,8 6.0,")
	if files := l.filesOf("bucket-0/*.vector.parquet"); len(files) != 3 {
		t.Errorf("the vector files are %v", files)
	}
	l.expect("DELETE FROM t WHERE id = 2;"+materializeDeletions+query, ",7 6.0,")
	l.failsSQL(1, "UPDATE t SET v = ARRAY[id]", "vectors of 2 elements")
}

func TestFieldsOfARowAreWrittenAlone(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT, s ROW<a INT, b INT, t ROW<x INT, y INT>>, z BLOB)" +
		withDataEvolutionAnd("'data-evolution.nested-field.enabled' = 'true', "+
			"'data-evolution.write-cols-optimization.enabled' = 'true'") +
		`INSERT INTO t (id, s) VALUES (1, ROW(1, 1, ROW(1, 1))), (2, NULL), (3, NULL);
		UPDATE t SET s.a = 5 WHERE id = 2; ALTER TABLE t RENAME s.b TO c; UPDATE t SET s.c = s.a + 1 WHERE id = 1`)
	const query, rows = "SELECT s IS NULL, s.a, s.c, s.t.x FROM t ORDER BY id", "false,1,2,1 false,5,, true,,,"
	const layout = "SELECT ARRAY_JOIN(write_cols, '+') FROM `t$files` " +
		"WHERE file_format = 'parquet' AND max_sequence_number > 1 ORDER BY max_sequence_number"
	l.expect(query, rows)
	l.expect(layout, "s.a s.c")
	l.expect("UPDATE t SET s.t.x = 1 WHERE id = 1;"+layout, "s.a s.c s")
	l.expect("UPDATE t SET s.a = 9 WHERE id = 2; UPDATE t SET s = NULL WHERE id = 2; "+
		"UPDATE t SET s.a = 5 WHERE id = 2;"+query, rows)
	l.expect(compactT+query, rows)
	l.expect("SELECT write_cols IS NULL FROM `t$files` WHERE file_format = 'parquet'", "true")
	l.failsSQL(2, "ALTER TABLE t RESET ('data-evolution.nested-field.enabled')", "cannot be turned off")
}

func TestMistakesWithBlobsVectorsAndKeys(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT, z BLOB, v VECTOR<FLOAT, 2>, x DOUBLE)" +
		withDataEvolutionAnd("'merger.key' = 'id'") + "INSERT INTO t (id) VALUES (1)")
	create := func(columns, options string) string {
		return "CREATE TABLE u (" + columns + ")" + withDataEvolutionAnd(options)
	}
	for _, m := range []mistake{
		{"CREATE TABLE u (a INT, z BLOB)", "needs a data-evolution table"},
		{"CREATE TABLE u (a INT) WITH ('merger.key' = 'a')", "needs a data-evolution table"},
		{create("z BLOB", "'blob-field' = 'z'"), "neither a blob nor a vector"},
		{create("a INT, zone BYTES", "'blob-field' = 'zome'"), "did you mean"},
		{create("a INT, z STRING", "'blob-field' = 'z'"), "which is STRING"},
		{create("a INT, z ROW<b BLOB>", "'write-only' = 'true'"), "a BLOB may be a column"},
		{create("a INT, v ARRAY<FLOAT>", "'vector-field' = 'v'"), "field.v.vector-dim"},
		{create("a INT, v VECTOR<STRING, 2>", "'write-only' = 'true'"), "cannot hold STRING"},
		{create("a INT, v VECTOR<INT, 2>", "'vector.file.format' = 'lance'"), "native libraries"},
		{create("a INT, z BYTES", "'blob-view-field' = 'z'"), "not supported"},
		{create("ident INT, b INT", "'merger.key' = 'indent'"), "did you mean"},
		{"ALTER TABLE t RENAME z TO y", "cannot be renamed"},
		{"ALTER TABLE t MODIFY z BYTES", "cannot change"},
		{"ALTER TABLE t MODIFY v VECTOR<FLOAT, 3>", "cannot change"},
		{"ALTER TABLE t SET ('blob-descriptor-field' = 'z')", "cannot be changed"},
		{"ALTER TABLE t RESET ('merger.key')", "cannot be changed"},
		{"ALTER TABLE t DROP id", "key column"},
		{"ALTER TABLE t MODIFY id BIGINT", "key column"},
		{"UPDATE t SET id = 2", "key column"},
		{"INSERT OVERWRITE t (id) VALUES (1)", "not supported"},
		{"CALL sys.create_global_index('default.t', 'x', 'btree')", "cannot be indexed"},
		{"CALL sys.create_global_index('default.t', 'v', 'diskann')", "cannot build"},
		{"SELECT * FROM t /*+ OPTIONS('scalar-index.search-mode' = 'x') */", "detail"},
	} {
		l.failsSQL(2, m.input, m.phrase)
	}
}
