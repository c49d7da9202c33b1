package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"merger/internal/command/sqltest"
)

// fileLayout gives each data file's first row id, its number of rows, and the columns that it holds. The last value is
// NULL for a file that holds all columns.
const fileLayout = "SELECT first_row_id, record_count, ARRAY_JOIN(write_cols, '+') FROM `t$files` " +
	"ORDER BY first_row_id, max_sequence_number"

// fiveRows creates and fills a data-evolution table t.
const fiveRows = "CREATE TABLE t (id INT, b INT, c STRING)" + withDataEvolution +
	"INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'b'), (3, 30, 'c'), (4, 40, 'd'), (5, 50, 'e');"

// In a data-evolution table, an UPDATE writes a file with only the changed columns. A read combines that file with the
// older files for the same rows.
func TestColumnFilesAreReadSideBySide(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.expect(fiveRows+"UPDATE t SET b = 21 WHERE id = 2;"+fileLayout, "0,5, 0,5,b")
	file, err := parquet.ReadFile[struct {
		B int32 `parquet:"b,optional"`
	}](l.csv("SELECT file_path FROM `t$files` WHERE max_sequence_number = 2"))
	l.must(err)
	if fmt.Sprint(file) != "[{10} {21} {30} {40} {50}]" {
		t.Errorf("the column file has %v", file)
	}
	// A stored null hides the older value, and a statement that matches nothing makes no snapshot.
	l.expect("UPDATE t SET c = NULL WHERE id = 3; UPDATE t SET c = 'x' WHERE id = 9; SELECT * FROM `t$row_tracking`",
		"1,10,a,0,3 2,21,b,1,3 3,30,,2,3 4,40,d,3,3 5,50,e,4,3")

	l.sql("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD d INT")
	// The second pass deletes a row that is already deleted, which changes nothing.
	for i, count := range []string{"1", "2"} {
		l.expect("SELECT deleted_record_count FROM `t$partitions`", count)
		l.expect(fileLayout, "0,5, 0,5,b 0,5,c")
		l.sql(fmt.Sprint("DELETE FROM t WHERE id = ", 4-3*i))
	}
	l.expect("SELECT b FROM t", "21 30 50")
	l.expect("SELECT d IS NULL FROM t", "true true true")

	l.expect(compactT+fileLayout, "0,5,")
	l.expect("SELECT _ROW_ID, id FROM t", "1,2 2,3 4,5")
	l.expect(materializeDeletions+"SELECT _ROW_ID, id FROM t", "5,2 6,3 7,5")
	l.expect("SELECT record_count, deleted_record_count FROM `t$partitions`", "3,0")
	l.expect("SELECT * FROM t VERSION AS OF 2 WHERE id < 3", "1,10,a 2,21,b")
	l.expect("SELECT * FROM `t$row_tracking` /*+ OPTIONS('scan.snapshot-id' = '1') */ WHERE id = 2", "2,20,b,,1,1")
	l.expect("SELECT MAX(next_row_id) FROM `t$snapshots`", "8")

	// After a rollback, row ids that were already used are not given out again.
	l.expect("CALL sys.rollback_to('default.t', 4); INSERT INTO t (id) VALUES (6); SELECT _ROW_ID, id, b FROM t",
		"1,2,21 2,3,30 3,4,40 4,5,50 8,6,")
	l.expect("CALL sys.expire_snapshots('default.t', 1); SELECT SUM(b) FROM t", "141")
	l.expect("CALL sys.remove_orphan_files('default.t', '2999-01-01 00:00:00', TRUE)", "")
}

func TestAColumnIsFilledInTheStatementAfterItsChange(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.expect(fiveRows+"ALTER TABLE t ADD d INT; UPDATE t SET d = b + 1; SELECT SUM(d) FROM t", "155")
	l.expect("ALTER TABLE t MODIFY d BIGINT; UPDATE t SET d = 5000000000 WHERE id = 1; SELECT SUM(d) FROM t",
		"5000000144")
	l.expect("ALTER TABLE t DROP d; ALTER TABLE t ADD d INT; UPDATE t SET d = 7 WHERE id = 2; SELECT SUM(d) FROM t",
		"7")
	l.expect("ALTER TABLE t RENAME b TO e; ALTER TABLE t RENAME d TO b; UPDATE t SET b = 1 WHERE id = 1; "+
		"SELECT e, b FROM t WHERE id < 4", "10,1 20,7 30,")
	// An update of one field of a ROW rewrites the whole column.
	l.expect("ALTER TABLE t ADD s ROW<a INT, r ROW<x INT, y INT>>; UPDATE t SET s.r.x = 1, t.s.a = 2 WHERE id = 1; "+
		"UPDATE t SET s.r.y = s.a + 1;"+
		"SELECT s.a, s.r.x, s.r.y FROM t WHERE id < 3", "2,1,3 ,,")
	l.expect("SELECT write_cols[1] FROM `t$files` ORDER BY max_sequence_number DESC LIMIT 1", "s")
}

// Each random filter runs twice: as it is, and inside COALESCE, where file statistics cannot be used to skip files.
// Both must give the same rows.
func TestPruningGivesTheRowsOfAFullScan(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	random := rand.New(rand.NewPCG(5, 6))
	var rows []string
	for id := range 3000 {
		const row = "(%d, %d, %d, 'a text that statistics cut %04d', %[1]d)"
		rows = append(rows, fmt.Sprintf(row, id, id/1000, id/10, id))
	}
	create := "CREATE TABLE t (id INT, p INT, b INT, c STRING, f DOUBLE) PARTITIONED BY (p)" +
		withDataEvolutionAnd("'target-file-row-num' = '300'")
	l.merger("sql", "-f", l.write("load.sql", create+"INSERT INTO t VALUES "+strings.Join(rows, ",")))
	l.sql(`UPDATE t SET b = 299 - b WHERE id % 900 < 400;
		UPDATE t SET c = NULL, f = CAST('NaN' AS DOUBLE) WHERE id BETWEEN 250 AND 700;
		DELETE FROM t WHERE id % 17 = 0;
		ALTER TABLE t ADD d INT;
		UPDATE t SET d = id WHERE id > 2500;
		ALTER TABLE t MODIFY b DECIMAL(12, 1)`)
	// condition returns a random condition that joins depth+1 comparisons.
	var condition func(depth int) string
	condition = func(depth int) string {
		n := random.IntN(3100)
		operator := words("= <> < <= > >=")[random.IntN(6)]
		choices := []string{
			fmt.Sprint("b ", operator, n/10),
			fmt.Sprint(n, operator, " _ROW_ID"),
			fmt.Sprintf("c %s 'a text that statistics cut %04d'", operator, n),
			fmt.Sprint("p ", operator, n/1000),
			fmt.Sprint("d ", operator, n),
			fmt.Sprint("f ", operator, n),
			"c IS NULL",
			"d IS NOT NULL",
			fmt.Sprintf("_ROW_ID BETWEEN %d AND %d", n, n+200),
			fmt.Sprintf("_ROW_ID IN (%d, %d)", n, n/2),
		}
		if depth == 0 {
			return choices[random.IntN(len(choices))]
		}
		opening := "("
		if random.IntN(5) == 4 {
			opening = "NOT("
		}
		left := condition(depth - 1)
		connective := []string{" AND ", " OR "}[random.IntN(2)]
		return opening + left + connective + condition(0) + ")"
	}
	var queries []string
	for i := range 300 {
		const query = "SELECT COUNT(*), SUM(b * id), SUM(_ROW_ID - id), MAX(c), SUM(d) FROM t WHERE "
		c := condition(i % 3)
		queries = append(queries, query+c, query+"COALESCE("+c+", FALSE)")
	}
	answers := l.queries(queries)
	for i := 0; i < len(answers); i += 2 {
		sameRows(t, queries[i], answers[i], answers[i+1])
	}
	// A query does not open a file that its filter rules out, so the query works without that file.
	l.must(os.Remove(l.csv("SELECT file_path FROM `t$files` WHERE first_row_id = 0 AND max_sequence_number = 1")))
	l.expect("SELECT id FROM t WHERE _ROW_ID = 301 OR id = 302 OR (p = 2 AND id < 2001) OR d = 2999",
		"301 302 2000 2999")
	l.sql("MERGE INTO t USING (VALUES 400) AS s (id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET d = 1")
	l.failsSQL(1, "SELECT id FROM t WHERE id = 1", "no such file")
}

func TestPartitionsAreOverwrittenDroppedAndRenumbered(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const all = "; SELECT id, p FROM t ORDER BY id"
	l.sql("CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p) WITH (" + sqltest.Evolving + `);
		INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO t VALUES (3, 'a'), (4, 'b'), (5, NULL);
		INSERT INTO t VALUES (6, 'c')`)
	l.expect(compactT+"SELECT COUNT(*) FROM `t$files`", "6")
	l.expect("CALL sys.reassign_row_id('default.t', 'p=b'); CALL sys.reassign_row_id(`table` => 'default.t');"+
		"CALL sys.compact(`table` => 'default.t', `where` => 'p <> ''b'''); "+
		"SELECT `partition`, first_row_id, record_count FROM `t$files` WHERE first_row_id > 5 ORDER BY 2",
		"{b},6,1 {b},7,1 {a},8,2")
	l.expect("INSERT OVERWRITE t VALUES (7, 'a')"+all, "2,b 4,b 5, 6,c 7,a")
	l.expect("INSERT OVERWRITE t PARTITION (p = 'b') SELECT id * 10 FROM t WHERE p = 'b'"+all, "5, 6,c 7,a 20,b 40,b")
	l.expect("INSERT OVERWRITE TABLE t PARTITION (p = 'b') SELECT 1 WHERE FALSE"+all, "5, 6,c 7,a 20,b 40,b")
	l.expect("INSERT OVERWRITE t /*+ OPTIONS('dynamic-partition-overwrite' = 'false') */ PARTITION (p = 'b') "+
		"SELECT 1 WHERE FALSE"+all, "5, 6,c 7,a")
	l.expect("ALTER TABLE t DROP PARTITION (p = NULL), PARTITION (p = 'none')"+all, "6,c 7,a")
	l.expect("INSERT INTO t SELECT id + 2, 'd' FROM t; CALL sys.drop_partition('default.t', 'p=c')"+all, "7,a 8,d 9,d")
	l.expect("DELETE FROM t WHERE t.p > 'b'"+all, "7,a")
	l.expect("TRUNCATE TABLE t"+all, "")
	l.expect("SELECT commit_kind, total_record_count FROM `t$snapshots` ORDER BY snapshot_id DESC LIMIT 1",
		"OVERWRITE,0")
}

func TestLargeFilesAreSplitWithTheirDeletionVectors(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(fiveRows + "DELETE FROM t WHERE id IN (2, 5)")
	size := parse(l.csv("SELECT file_size_in_bytes * 9 / 20 FROM `t$files`"))
	l.expect(fmt.Sprintf("CALL sys.compact(`table` => 'default.t', "+
		"options => 'data-evolution.compaction.split-large-files=true, target-file-size=%s');", size)+fileLayout,
		"0,2, 2,2, 4,1,")
	l.expect("SELECT _ROW_ID, id, _SEQUENCE_NUMBER FROM t", "0,1,1 2,3,1 3,4,1")
}

func TestAPlainAppendTable(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.expect(`CREATE TABLE t (id INT, b INT) WITH ('deletion-vectors.enabled' = 'true');
		INSERT INTO t VALUES (1, 1), (1, 1), (2, 2);
		INSERT INTO t VALUES (3, 3);
		MERGE INTO t USING (VALUES 2, 4) AS s (id) ON t.id = s.id WHEN MATCHED THEN DELETE
			WHEN NOT MATCHED THEN INSERT (id) VALUES (id);
		SELECT * FROM t`, "1,1 1,1 3,3 4,")
	l.expect(compactT+fileLayout, ",4,")
	l.expect("SELECT * FROM t", "1,1 1,1 3,3 4,")
}
