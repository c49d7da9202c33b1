package integration

import (
	"fmt"
	"os"
	"testing"
	"time"
)

// Another process deletes a row, and a compaction then removes every trace of the row. The job's local state still has
// the row, and must drop it when the job starts again.
func TestStaleStateMissesNoDelete(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql",
		sumTable("t")+"CREATE TABLE s (id INT, n INT) "+fileSource("in", "csv")+"; INSERT INTO t SELECT * FROM s")
	l.write("in/1.csv", "1,10\n")
	l.merger("run", job)
	l.sql("DELETE FROM t; INSERT INTO t VALUES (2, 0), (3, 0), (4, 0), (5, 0), (6, 0); CALL sys.compact('default.t')")
	l.expect("SELECT SUM(deleted_record_count) FROM `t$partitions`", "0")
	l.write("in/2.csv", "1,1\n")
	l.merger("run", job)
	l.expect("SELECT n FROM t WHERE id = 1", "1")
}

// A tombstone remembers a deleted key's sequence. The test sets the time of each event through its file's modification
// time.
func TestCompactionDropsExpiredTombstones(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", `CREATE TABLE t (op STRING, k INT PRIMARY KEY NOT ENFORCED, s INT)
			WITH ('bucket' = '1', 'rowkind.field' = 'op', 'sequence.field' = 's', 'merger.tombstone-ttl' = '1 h',
			'compaction.max-size-amplification-percent' = '0');
		CREATE TABLE s (op STRING, k INT, s INT) `+fileSource("in", "csv")+"; INSERT INTO t SELECT * FROM s")
	start := time.Now().Add(-24 * time.Hour)
	for i, step := range []struct {
		after               time.Duration
		events, rows, total string
	}{
		{0, "-D,1,9\n+I,2,1\n", "2,1", "2"},
		{30 * time.Minute, "+I,1,7\n+I,2,2\n", "2,2", "2"},
		{2 * time.Hour, "+I,2,3\n", "2,3", "1"},
		{2 * time.Hour, "+I,1,7\n", "1,7 2,3", "2"},
	} {
		l.must(os.Chtimes(l.write(fmt.Sprint("in/", i), step.events), start, start.Add(step.after)))
		l.merger("run", job)
		l.expect("SELECT k, s FROM t ORDER BY k", step.rows)
		l.expect("SELECT SUM(record_count) FROM `t$files`", step.total)
	}
}
