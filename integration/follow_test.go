package integration

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// merger sql --follow prints a table's changes, and a named consumer keeps the snapshots that it has not read from
// expiring.
func TestFollow(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(`CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT)
			WITH ('bucket' = '1', 'changelog-producer' = 'input');
		INSERT INTO t VALUES (1, 1), (9, 9);
		INSERT INTO t VALUES (1, 2)`)
	const query = "SELECT id, 10 * n AS n FROM t /*+ OPTIONS('consumer-id' = 'tail') */ WHERE id < 9"
	out, err := os.Create(filepath.Join(l.dir, "out"))
	l.must(err)
	defer out.Close()
	tail := l.command("sql", "--follow", "--output", "raw-csv", query)
	tail.Stdout = out
	l.must(tail.Start())
	reached := func(next string) {
		l.eventually("the consumer", func() bool { return l.csv("SELECT * FROM `t$consumers`") == "tail,"+next })
	}
	reached("3")
	l.sql("INSERT INTO t VALUES (1, 3), (2, 1), (9, 0); CALL sys.compact('default.t'); DELETE FROM t WHERE id = 1")
	reached("6")
	l.must(tail.Process.Signal(syscall.SIGTERM))
	l.must(tail.Wait())
	got := strings.Join(lines(l.readFile(out.Name())), " ")
	if got != "rowkind,id,n +I,1,20 -U,1,20 +U,1,30 +I,2,10 -D,1,30" {
		t.Errorf("--follow has printed %s", got)
	}

	const oldest = "CALL sys.expire_snapshots('default.t', 1); SELECT MIN(snapshot_id) FROM `t$snapshots`"
	l.expect("INSERT INTO t VALUES (3, 1); INSERT INTO t VALUES (4, 1); INSERT INTO t VALUES (5, 1);"+oldest, "6")
	got = l.merger("sql", "--follow", "--output", "raw-csv", query+" LIMIT 2")
	if got != "rowkind,id,n\n+I,3,10\n+I,4,10\n" {
		t.Errorf("the next start has printed %s", got)
	}
	l.expect("CALL sys.reset_consumer('default.t', 'tail', 7); CALL sys.reset_consumer('default.t', 'other', 6); "+
		"CALL sys.clear_consumers('default.t', '', 't.*');"+oldest, "7")
	l.expect("ALTER TABLE t SET ('consumer.expiration-time' = '1 ms');"+oldest, "8")
	l.sql("INSERT INTO t VALUES (6, 1); CALL sys.rollback_to('default.t', 8); CREATE TABLE log (n INT)")
	follow := func(from string) []string { return []string{"sql", "--follow", "SELECT * FROM " + from} }
	l.fails(1, follow("t VERSION AS OF 2"), "has expired")
	l.fails(1, follow("t VERSION AS OF 9"), "has rolled")
	l.fails(2, follow("log"), "primary key")
	l.fails(2, follow("t ORDER BY id"), "sort")
}

func TestAFollowerSeesDroppedRows(t *testing.T) {
	t.Parallel()
	for producer, added := range map[string]string{"lookup": "+I", "none": "+U"} {
		l := newLake(t)
		l.sql(`CREATE TABLE t (id INT, p INT, PRIMARY KEY (id, p) NOT ENFORCED) PARTITIONED BY (p)
			WITH ('bucket' = '1', 'changelog-producer' = '` + producer + `');
			INSERT INTO t VALUES (1, 1), (2, 2), (3, 2); DELETE FROM t WHERE id = 3;
			ALTER TABLE t DROP PARTITION (p = 1); ALTER TABLE t SET ('bucket' = '2'); TRUNCATE TABLE t;
			INSERT INTO t VALUES (2, 2)`)
		want := strings.ReplaceAll("rowkind,id +,1 +,2 +,3 -D,3 -D,1 -D,2 +,2", "+", added)
		out := l.merger("sql", "--follow", "--output", "raw-csv", "SELECT id FROM t VERSION AS OF 1 LIMIT 7")
		if got := strings.Join(lines(out), " "); got != want {
			t.Errorf("with the changelog %s, --follow has printed %s, want %s", producer, got, want)
		}
	}
}
