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

// fillNumberedTable creates a data-evolution table t whose ids count from 0. The column k has the same numbers in
// scattered order, apart from one NULL. The column name has 50 different values.
func (l *lake) fillNumberedTable(rows int, options string) {
	var text strings.Builder
	for id := range rows {
		fmt.Fprintf(&text, "%d\n", id)
	}
	l.write("ids.csv", text.String())
	l.sql("CREATE TABLE t (id INT, k BIGINT, name STRING)" + withDataEvolutionAnd(options) +
		"CREATE TEMPORARY TABLE ids (id INT) WITH ('connector' = 'filesystem', 'path' = 'ids.csv', 'format' = 'csv');" +
		fmt.Sprintf("INSERT OVERWRITE t "+
			"SELECT id, NULLIF(CAST(id AS BIGINT) * 7919 %% %d, 5), 'n' || CAST(id %% 50 AS STRING) FROM ids", rows))
}

// A row sidecar is a copy of a data file that is organised by row, for lookups. The test deletes the Parquet file, so a
// query succeeds only if it reads the sidecar. That must be so exactly when the query selects few enough rows.
func TestRowSidecarsServeOnlySmallSelections(t *testing.T) {
	t.Parallel()
	for rows, limit := range map[int]int{1000: 50, 100_000: 4096} {
		l := newLake(t)
		l.fillNumberedTable(rows, "'data-evolution.row-sidecar.enabled' = 'true'")
		query := func(count int) string {
			return fmt.Sprint("SELECT * FROM t WHERE _ROW_ID >= 7 AND _ROW_ID < ", 7+count)
		}
		want := l.sql(query(limit + 1))[:limit]
		l.sql("CALL sys.create_global_index('default.t', 'k', 'btree')")
		l.must(os.Remove(l.filesOf("bucket-0/*.parquet")[0]))
		sameRows(t, "the sidecar", l.sql(query(limit)), want)
		l.expect("SELECT id FROM t WHERE k = 0", "0")
		l.failsSQL(1, query(limit+1), ".parquet")
		l.failsSQL(1, "SELECT id FROM t /*+ OPTIONS('data-evolution.row-sidecar.max-selected-rows' = '1') */ "+
			"WHERE _ROW_ID IN (1, 3)", ".parquet")
	}
}

// After each kind of change to a table, a query that uses the indexes must give the same rows as a full scan.
func TestAnOutdatedIndexMissesNoRow(t *testing.T) {
	t.Parallel()
	for _, kind := range words("btree bitmap") {
		l := newLake(t)
		random := rand.New(rand.NewPCG(1, 9))
		l.fillNumberedTable(3000, "'target-file-row-num' = '700', 'sorted-index.records-per-range' = '1500', "+
			"'global-index.column-update-action' = 'IGNORE'")
		build := fmt.Sprintf("CALL sys.create_global_index('default.t', 'k', '%s'); "+
			"CALL sys.create_global_index('default.t', 'name', '%[1]s');", kind)
		for _, change := range []string{
			build,
			"INSERT INTO t VALUES (-1, 7, 'n3'), (-2, NULL, NULL);",
			"UPDATE t SET k = 7 WHERE id IN (10, 2900);",
			build,
			"DELETE FROM t WHERE id < 5;" + compactT,
			"ALTER TABLE t MODIFY k DECIMAL(25, 2);",
			build,
			materializeDeletions,
		} {
			sqltest.Run(l.warehouse, change)
			n := random.IntN(3000)
			for _, condition := range []string{
				"k = 7",
				"k IS NULL",
				fmt.Sprint("k > ", n, " AND k <= ", n+9),
				fmt.Sprint("k < 3 OR name = 'n", n%50, "'"),
				"k IN (7, 8, 9) AND name >= 'n3'",
				"NOT (k >= 9)",
				"k <> 7",
			} {
				// CASE hides the condition from the indexes.
				const query = "SELECT COUNT(*), SUM(id) FROM t WHERE "
				got := sqltest.Run(l.warehouse, query+condition)
				want := sqltest.Run(l.warehouse, query+"CASE WHEN "+condition+" THEN 1 END = 1")
				if got != want {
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
	l.fillNumberedTable(30, "'target-file-row-num' = '10', 'sorted-index.records-per-range' = '10'")
	const build = "CALL sys.create_global_index('default.t', 'k', 'btree');"
	const ranges = "SELECT row_range_start, row_range_end FROM `t$table_indexes` ORDER BY 1"
	l.expect(build+"UPDATE t SET name = 'x';"+compactT+build+ranges, "0,9 10,19 20,29")
	l.sql("INSERT INTO t VALUES (30, 1, 'late')")
	l.expect("SELECT COUNT(*) FROM t WHERE k = 1", "2")
	l.expect("SELECT COUNT(*) FROM t /*+ OPTIONS('scalar-index.search-mode' = 'fast') */ WHERE k = 1", "1")
	l.expect(build+ranges, "0,9 10,19 20,29 30,30")
	if len(l.filesOf("index/btree-*")) != 4 {
		t.Errorf("fresh indexes were built again: %v", l.filesOf("index/*"))
	}
	l.failsSQL(1, "UPDATE t SET k = 0", "btree index")
	l.expect("CALL sys.drop_global_index('default.t', 'k', 'btree'); UPDATE t SET k = 0;"+expireOldSnapshots+ranges, "")
	if len(l.filesOf("index/*")) != 0 {
		t.Errorf("expiry has left %v", l.filesOf("index/*"))
	}
}

func TestAChangeOfTypeDropsTheColumnsIndex(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const indexes = "SELECT index_field_name FROM `t$table_indexes` ORDER BY 1"
	l.sql(dataEvolutionTable + `ALTER TABLE t ADD w INT;
		INSERT INTO t VALUES (1, 10, 1), (2, 20, 2);
		CALL sys.create_global_index('default.t', 'id', 'btree');
		CALL sys.create_global_index('default.t', 'v', 'btree');
		CALL sys.create_global_index('default.t', 'w', 'bitmap')`)
	l.expect("ALTER TABLE t MODIFY v INT COMMENT 'the same type';"+indexes, "id v w")
	l.expect("ALTER TABLE t MODIFY v BIGINT;"+indexes, "id w")
	l.expect("ALTER TABLE t DROP w; SELECT COUNT(*) FROM `t$table_indexes`", "1")
	l.expect("CALL sys.create_global_index('default.t', 'v', 'btree'); SELECT id FROM t WHERE v = 20", "2")
}

func TestADamagedFileIsNamed(t *testing.T) {
	t.Parallel()
	for pattern, query := range map[string]string{
		"bucket-0/*.blob": "SELECT z FROM t", "bucket-0/*.row": "SELECT name FROM t WHERE _ROW_ID = 3",
		"index/btree-*": "SELECT id FROM t WHERE k = 3", "index/bitmap-*": "SELECT id FROM t WHERE name = 'n3'",
	} {
		l := newLake(t)
		l.fillNumberedTable(100, "'data-evolution.row-sidecar.enabled' = 'true'")
		l.sql("ALTER TABLE t ADD z BLOB; UPDATE t SET z = CAST(name AS BYTES); " +
			"CALL sys.create_global_index('default.t', 'k', 'btree'); " +
			"CALL sys.create_global_index('default.t', 'name', 'bitmap')")
		name := l.filesOf(pattern)[0]
		data, err := os.ReadFile(name)
		l.must(err)
		for _, damaged := range [][]byte{
			data[:len(data)-3],
			append(bytes.Repeat([]byte{0xff}, len(data)/2), data[len(data)/2:]...),
		} {
			l.must(os.WriteFile(name, damaged, 0o600))
			l.failsSQL(1, query, filepath.Base(name), "damaged")
		}
	}
}
