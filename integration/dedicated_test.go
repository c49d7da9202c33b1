package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"merger/internal/command/sqltest"
)

func evolvingWith(options string) string {
	return strings.Replace(evolving, ");", ", "+options+");", 1)
}

const (
	formats   = "SELECT file_format, first_row_id, record_count FROM `t$files` ORDER BY 1, 2, max_sequence_number"
	expireAll = "CALL sys.expire_snapshots('default.t', 1);"
)

func TestBlobsFallBackAndAreCompacted(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const query = "SELECT id, y, CAST(z AS STRING) FROM t ORDER BY id"
	l.sql("CREATE TABLE t (id INT, y INT, z BLOB)" + evolving + `INSERT INTO t VALUES (1, 1, X'61'), (2, 2, X'62'); INSERT INTO t VALUES (3, 3, X''), (4, 4, NULL);
		UPDATE t SET y = NULL, z = NULL WHERE id = 2; UPDATE t SET z = X'64' WHERE z IS NULL AND id > 2; DELETE FROM t WHERE id = 3`)
	const rows = "1,1,a 2,, 4,4,d"
	l.expect(query, rows)
	l.expect(compactT+formats, "blob,0,2 blob,0,2 blob,2,2 blob,2,2 parquet,0,4")
	l.expect("CALL sys.compact(`table` => 'default.t', options => 'blob-compaction.enabled=true');"+formats, "blob,0,4 parquet,0,4")
	l.expect(query, rows)
	l.expect(materialise+expireAll+formats, "blob,4,3 parquet,4,3")
	l.expect(query, rows)
	if len(l.filesOf("bucket-0/*")) != 2 {
		t.Errorf("expiry has left %v", l.filesOf("bucket-0/*"))
	}
	l.expect("ALTER TABLE t ADD more ARRAY<BLOB>; UPDATE t SET more = ARRAY[z, NULL] WHERE id = 4; SELECT CARDINALITY(more), CAST(more[1] AS STRING) FROM t ORDER BY id", ", , 2,d")
}

func TestLargeBlobsGoByDescriptor(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	payload := bytes.Repeat([]byte("0123456789abcdef"), 1<<16)
	inside := l.write("in/a.bin", string(payload))
	outside := l.write("out/b.bin", "secret")
	inside = filepath.Join(l.dir, "in", filepath.Base(inside))
	outside = filepath.Join(l.dir, "out", filepath.Base(outside))
	options := "'merger.blob-source' = '" + filepath.Join(l.dir, "in") + "," + l.warehouse + "', 'blob.target-file-size' = '1 mb'"
	l.sql("CREATE TABLE t (id INT, z BLOB, ref BYTES)" + evolvingWith(options+", 'blob-descriptor-field' = 'ref'") + "CREATE TABLE u (id INT, z BLOB)" + evolvingWith(options) +
		fmt.Sprintf("INSERT INTO t VALUES (1, sys.path_to_descriptor('%s'), NULL), (2, X'00', sys.path_to_descriptor('%[1]s'));", inside) +
		"INSERT INTO u SELECT id, z FROM t /*+ OPTIONS('blob-as-descriptor' = 'true') */; UPDATE t SET ref = NULL WHERE id = 1;" + compactT)
	l.expect(formats, "blob,0,1 blob,1,1 parquet,0,2")
	const size = "CHAR_LENGTH(CAST(%s AS STRING))"
	l.expect(fmt.Sprintf("SELECT "+size+", "+size+" FROM t ORDER BY id", "z", "ref"), "1048576, 1,1048576")
	l.expect(fmt.Sprintf("SELECT "+size+" FROM u ORDER BY id", "z"), "1048576 1")
	l.expect("SELECT CHAR_LENGTH(TO_BASE64(z)) < 1000 FROM u /*+ OPTIONS('blob-as-descriptor' = 'true') */", "true true")
	for _, path := range []string{outside, filepath.Join(l.dir, "in") + "/../out/b.bin"} {
		l.failsSQL(1, "INSERT INTO u VALUES (3, sys.path_to_descriptor('"+path+"'))", "b.bin", "merger.blob-source")
	}
	l.failsSQL(1, "UPDATE t SET ref = X'00'", "takes only descriptors")
	l.failsSQL(1, "UPDATE t SET ref = NULL WHERE ref IS NOT NULL", "also reads their blobs")
}

func TestVectorsLieInTheirOwnFiles(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT, v ARRAY<FLOAT>, w VECTOR<INT, 1>)" +
		evolvingWith("'vector-field' = 'v', 'field.v.vector-dim' = '2', 'vector.file.format' = 'parquet'") +
		"INSERT INTO t VALUES (1, ARRAY[1, 2], ARRAY[7]); INSERT INTO t VALUES (2, NULL, ARRAY[8]), (3, ARRAY[5, 6], NULL);" + compactT)
	const query = "SELECT v[2], w[1] FROM t ORDER BY id"
	l.expect(query, "2.0,7 ,8 6.0,")
	l.expect("UPDATE t SET v = ARRAY[3, 4] WHERE id = 2;"+query, "2.0,7 4.0,8 6.0,")
	l.expect("ALTER TABLE t RENAME v TO u; UPDATE t SET u = NULL WHERE id = 1; ALTER TABLE t RENAME u TO v;"+compactT+expireAll+query, ",7 4.0,8 6.0,")
	if files := l.filesOf("bucket-0/*.vector.parquet"); len(files) != 3 {
		t.Errorf("the vector files are %v", files)
	}
	l.expect("DELETE FROM t WHERE id = 2;"+materialise+query, ",7 6.0,")
	l.failsSQL(1, "UPDATE t SET v = ARRAY[id]", "vectors of 2 elements")
}

func TestFieldsOfARowAreWrittenAlone(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT, s ROW<a INT, b INT, t ROW<x INT, y INT>>, z BLOB)" +
		evolvingWith("'data-evolution.nested-field.enabled' = 'true', 'data-evolution.write-cols-optimization.enabled' = 'true'") +
		`INSERT INTO t (id, s) VALUES (1, ROW(1, 1, ROW(1, 1))), (2, NULL), (3, NULL);
		UPDATE t SET s.a = 5 WHERE id = 2; ALTER TABLE t RENAME s.b TO c; UPDATE t SET s.c = s.a + 1 WHERE id = 1`)
	const query, rows = "SELECT s IS NULL, s.a, s.c, s.t.x FROM t ORDER BY id", "false,1,2,1 false,5,, true,,,"
	const layout = "SELECT ARRAY_JOIN(write_cols, '+') FROM `t$files` WHERE file_format = 'parquet' AND max_sequence_number > 1 ORDER BY max_sequence_number"
	l.expect(query, rows)
	l.expect(layout, "s.a s.c")
	l.expect("UPDATE t SET s.t.x = 1 WHERE id = 1;"+layout, "s.a s.c s")
	l.expect("UPDATE t SET s.a = 9 WHERE id = 2; UPDATE t SET s = NULL WHERE id = 2; UPDATE t SET s.a = 5 WHERE id = 2;"+query, rows)
	l.expect(compactT+query, rows)
	l.expect("SELECT write_cols IS NULL FROM `t$files` WHERE file_format = 'parquet'", "true")
	l.failsSQL(2, "ALTER TABLE t RESET ('data-evolution.nested-field.enabled')", "cannot be turned off")
}

// numbered fills t with some rows, whose k is scattered.
func (l *lake) numbered(rows int, options string) {
	var text strings.Builder
	for id := range rows {
		fmt.Fprintf(&text, "%d\n", id)
	}
	l.write("ids.csv", text.String())
	l.sql("CREATE TABLE t (id INT, k BIGINT, name STRING)" + evolvingWith(options) + "CREATE TEMPORARY TABLE ids (id INT) WITH ('connector' = 'filesystem', 'path' = 'ids.csv', 'format' = 'csv');" +
		fmt.Sprintf("INSERT OVERWRITE t SELECT id, NULLIF(CAST(id AS BIGINT) * 7919 %% %d, 5), 'n' || CAST(id %% 50 AS STRING) FROM ids", rows))
}

// Without its Parquet file, a table can answer only what it reads from the sidecar.
func TestSidecarsAreChosenByTheirLimits(t *testing.T) {
	t.Parallel()
	for rows, limit := range map[int]int{1000: 50, 100_000: 4096} {
		l := newLake(t)
		l.numbered(rows, "'data-evolution.row-sidecar.enabled' = 'true'")
		query := func(count int) string {
			return fmt.Sprint("SELECT * FROM t WHERE _ROW_ID >= 7 AND _ROW_ID < ", 7+count)
		}
		want := l.sql(query(limit + 1))[:limit]
		l.sql("CALL sys.create_global_index('default.t', 'k', 'btree')")
		l.must(os.Remove(l.filesOf("bucket-0/*.parquet")[0]))
		sameRows(t, "the sidecar", l.sql(query(limit)), want)
		l.expect("SELECT id FROM t WHERE k = 0", "0")
		l.failsSQL(1, query(limit+1), ".parquet")
		l.failsSQL(1, "SELECT id FROM t /*+ OPTIONS('data-evolution.row-sidecar.max-selected-rows' = '1') */ WHERE _ROW_ID IN (1, 3)", ".parquet")
	}
}

func TestAnOldIndexMissesNoRow(t *testing.T) {
	t.Parallel()
	for _, kind := range words("btree bitmap") {
		l := newLake(t)
		random := rand.New(rand.NewPCG(1, 9))
		l.numbered(3000, "'target-file-row-num' = '700', 'sorted-index.records-per-range' = '1500', 'global-index.column-update-action' = 'IGNORE'")
		build := fmt.Sprintf("CALL sys.create_global_index('default.t', 'k', '%s'); CALL sys.create_global_index('default.t', 'name', '%[1]s');", kind)
		for _, change := range []string{
			build, "INSERT INTO t VALUES (-1, 7, 'n3'), (-2, NULL, NULL);", "UPDATE t SET k = 7 WHERE id IN (10, 2900);", build, "DELETE FROM t WHERE id < 5;" + compactT,
			"ALTER TABLE t MODIFY k DECIMAL(25, 2);", build, materialise,
		} {
			sqltest.Run(l.warehouse, change)
			n := random.IntN(3000)
			for _, condition := range []string{
				"k = 7", "k IS NULL", fmt.Sprint("k > ", n, " AND k <= ", n+9), fmt.Sprint("k < 3 OR name = 'n", n%50, "'"), "k IN (7, 8, 9) AND name >= 'n3'", "NOT (k >= 9)", "k <> 7",
			} {
				// CASE hides the condition from the indexes.
				const query = "SELECT COUNT(*), SUM(id) FROM t WHERE "
				if got, want := sqltest.Run(l.warehouse, query+condition), sqltest.Run(l.warehouse, query+"CASE WHEN "+condition+" THEN 1 END = 1"); got != want {
					t.Errorf("%s, after %s: %s gives %s, want %s", kind, change, condition, got, want)
				}
			}
		}
		l.expect("SELECT COUNT(*) FROM `t$table_indexes`", "0")
	}
}

func TestIndexesAreRefreshedOnlyWhereNeeded(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.numbered(30, "'target-file-row-num' = '10', 'sorted-index.records-per-range' = '10'")
	const build, ranges = "CALL sys.create_global_index('default.t', 'k', 'btree');", "SELECT row_range_start, row_range_end FROM `t$table_indexes` ORDER BY 1"
	l.expect(build+"UPDATE t SET name = 'x';"+compactT+build+ranges, "0,9 10,19 20,29")
	l.sql("INSERT INTO t VALUES (30, 1, 'late')")
	l.expect("SELECT COUNT(*) FROM t WHERE k = 1", "2")
	l.expect("SELECT COUNT(*) FROM t /*+ OPTIONS('scalar-index.search-mode' = 'fast') */ WHERE k = 1", "1")
	l.expect(build+ranges, "0,9 10,19 20,29 30,30")
	if len(l.filesOf("index/btree-*")) != 4 {
		t.Errorf("fresh indexes were built again: %v", l.filesOf("index/*"))
	}
	l.failsSQL(1, "UPDATE t SET k = 0", "btree index")
	l.expect("CALL sys.drop_global_index('default.t', 'k', 'btree'); UPDATE t SET k = 0;"+expireAll+ranges, "")
	if len(l.filesOf("index/*")) != 0 {
		t.Errorf("expiry has left %v", l.filesOf("index/*"))
	}
}

func TestADamagedFileIsNamed(t *testing.T) {
	t.Parallel()
	for pattern, query := range map[string]string{
		"bucket-0/*.blob": "SELECT z FROM t", "bucket-0/*.row": "SELECT name FROM t WHERE _ROW_ID = 3",
		"index/btree-*": "SELECT id FROM t WHERE k = 3", "index/bitmap-*": "SELECT id FROM t WHERE name = 'n3'",
	} {
		l := newLake(t)
		l.numbered(100, "'data-evolution.row-sidecar.enabled' = 'true'")
		l.sql("ALTER TABLE t ADD z BLOB; UPDATE t SET z = CAST(name AS BYTES); CALL sys.create_global_index('default.t', 'k', 'btree'); CALL sys.create_global_index('default.t', 'name', 'bitmap')")
		name := l.filesOf(pattern)[0]
		data, err := os.ReadFile(name)
		l.must(err)
		for _, damaged := range [][]byte{data[:len(data)-3], append(bytes.Repeat([]byte{0xff}, len(data)/2), data[len(data)/2:]...)} {
			l.must(os.WriteFile(name, damaged, 0o600))
			l.failsSQL(1, query, filepath.Base(name), "damaged")
		}
	}
}

func TestMistakesWithBlobsVectorsAndKeys(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT, z BLOB, v VECTOR<FLOAT, 2>, x DOUBLE)" + evolvingWith("'merger.key' = 'id'") + "INSERT INTO t (id) VALUES (1)")
	create := func(columns, options string) string {
		return "CREATE TABLE u (" + columns + ")" + evolvingWith(options)
	}
	for text, phrase := range map[string]string{
		"CREATE TABLE u (a INT, z BLOB)":                                    "needs a data-evolution table",
		"CREATE TABLE u (a INT) WITH ('merger.key' = 'a')":                  "needs a data-evolution table",
		create("z BLOB", "'blob-field' = 'z'"):                              "neither a blob nor a vector",
		create("a INT, zone BYTES", "'blob-field' = 'zome'"):                "did you mean",
		create("a INT, z STRING", "'blob-field' = 'z'"):                     "which is STRING",
		create("a INT, z ROW<b BLOB>", "'write-only' = 'true'"):             "a BLOB may be a column",
		create("a INT, v ARRAY<FLOAT>", "'vector-field' = 'v'"):             "field.v.vector-dim",
		create("a INT, v VECTOR<STRING, 2>", "'write-only' = 'true'"):       "cannot hold STRING",
		create("a INT, v VECTOR<INT, 2>", "'vector.file.format' = 'lance'"): "native libraries",
		create("a INT, z BYTES", "'blob-view-field' = 'z'"):                 "not supported",
		create("ident INT, b INT", "'merger.key' = 'indent'"):               "did you mean",
		"ALTER TABLE t RENAME z TO y":                                       "cannot be renamed",
		"ALTER TABLE t MODIFY z BYTES":                                      "cannot change",
		"ALTER TABLE t MODIFY v VECTOR<FLOAT, 3>":                           "cannot change",
		"ALTER TABLE t SET ('blob-descriptor-field' = 'z')":                 "cannot be changed",
		"ALTER TABLE t RESET ('merger.key')":                                "cannot be changed",
		"ALTER TABLE t DROP id":                                             "key column",
		"ALTER TABLE t MODIFY id BIGINT":                                    "key column",
		"UPDATE t SET id = 2":                                               "key column",
		"INSERT OVERWRITE t (id) VALUES (1)":                                "not supported",
		"CALL sys.create_global_index('default.t', 'x', 'btree')":           "cannot be indexed",
		"CALL sys.create_global_index('default.t', 'v', 'diskann')":         "cannot build",
		"SELECT * FROM t /*+ OPTIONS('scalar-index.search-mode' = 'x') */":  "detail",
	} {
		l.failsSQL(2, text, phrase)
	}
}
