package integration

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// groupedTable has a sequence group whose options name most of its columns.
const groupedTable = `CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT, first STRING, v STRING, s INT,
		must INT NOT NULL) WITH ('bucket' = '1', 'merge-engine' = 'partial-update',
		'fields.s.sequence-group' = 'n,first,v', 'fields.n.aggregate-function' = 'sum',
		'fields.first.aggregate-function' = 'first_value', 'merger.row-owner' = 's');`

// When columns are renamed, dropped or widened, the options that name them must follow. So must the hidden state: the
// sequences that merger remembers for first_value and for deleted keys. No data file is rewritten.
func TestOptionsAndHiddenStateFollowTheirColumns(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(groupedTable + "INSERT INTO t VALUES (1, 1, 'at 20', 'x', 20, 7), (1, 1, 'at 40', 'y', 40, 7), " +
		"(2, 1, 'gone', 'z', 30, 7); DELETE FROM t WHERE id = 2")
	before := filesIn(filepath.Join(l.warehouse, "default.db/t/bucket-0"))
	l.sql(`ALTER TABLE t RENAME s TO seq;
		ALTER TABLE t RENAME COLUMN n TO total;
		ALTER TABLE t DROP v;
		ALTER TABLE t RENAME id TO k;
		ALTER TABLE t MODIFY (seq DECIMAL(14, 2) FIRST, total DOUBLE AFTER must, must INT)`)
	if after := filesIn(filepath.Join(l.warehouse, "default.db/t/bucket-0")); !slices.Equal(before, after) {
		t.Errorf("the files have changed from %v to %v", before, after)
	}
	l.expect("SELECT * FROM `t$options` WHERE key LIKE 'fields%' OR key LIKE 'merger%'",
		"fields.first.aggregate-function,first_value "+
			`fields.seq.sequence-group,"total,first" `+
			"fields.total.aggregate-function,sum "+
			"merger.row-owner,seq")
	// The remembered sequences, of the first value and of the deleted key, must now be compared as decimals.
	l.sql("INSERT INTO t (seq, k, `first`, total) VALUES (20.5, 1, 'at 20.5', 0.5), (29.99, 2, 'stale', 1)")
	l.expect("SELECT * FROM t", "40.00,1,at 20,7,2.5")
	l.sql("INSERT INTO t (seq, k, `first`) VALUES (19.99, 1, 'earliest'), (30.01, 2, 'back')")
	l.expect("SELECT * FROM t ORDER BY k", "40.00,1,earliest,7,2.5 30.01,2,back,,")
}

func TestAlterRefusesWhatCouldLoseData(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(groupedTable + `ALTER TABLE t ADD (d DECIMAL(5, 2), b BIGINT, r ROW<x INT, y INT>, m MAP<INT, INT>);
		INSERT INTO t (id, s, must) VALUES (1, 1, 1)`)
	for _, m := range []mistake{
		{"MODIFY n SMALLINT", "fill it with UPDATE"},
		{"MODIFY d DECIMAL(5, 3)", "could lose data"},
		{"MODIFY b DOUBLE", "could lose data"},
		{"MODIFY v INT", "could lose data"},
		{"MODIFY v VARCHAR(3)", "could lose data"},
		{"MODIFY n INT NOT NULL", "may hold nulls"},
		{"MODIFY id BIGINT", "key column"},
		{"DROP id", "key column"},
		{"ALTER COLUMN id DROP NOT NULL", "key column"},
		{"ADD z INT NOT NULL", "NOT NULL"},
		{"ADD v INT", "already has"},
		{"RENAME v TO n", "already has"},
		{"DROP s", "RESET that option first"},
		{"DROP vv", "did you mean v"},
		{"MODIFY r ROW<y INT, x INT>", "reordered"},
		{"MODIFY r ROW<p INT, q INT>", "RENAME"},
		{"MODIFY r.x TINYINT", "r.x"},
		{"ADD r.z INT FIRST", "reordered"},
		{"MODIFY m MAP<BIGINT, INT>", "could lose data"},
		{"ADD m.more INT", "no field of a ROW"},
		{"MODIFY n INT AFTER n", "itself"},
		{"SET ('bucket-key' = 'id')", "'bucket-key' cannot be changed"},
		{"RESET ('merger.row-owner')", "cannot be changed"},
		{"SET ('fields.v.aggregate-function' = 'sum')", "sum takes a number"},
		{"SET ('fields.s.sequence-group' = 'n,first,id')", "key column"},
		{"ADD _VALUE_KIND INT", "reserved"},
	} {
		l.failsSQL(2, "ALTER TABLE t "+m.input, m.phrase)
	}
	l.expect("SELECT COUNT(*) FROM `t$schemas`", "2")
}

func TestChangesInsideNestedColumns(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(`CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, items ARRAY<ROW<k INT, old STRING, n INT>>,
			m MAP<STRING, INT>, s INT)
			WITH ('merge-engine' = 'aggregation', 'sequence.field' = 's',
			'fields.items.aggregate-function' = 'nested_update', 'fields.items.nested-key' = 'k');
		INSERT INTO t VALUES (1, ARRAY[ROW(1, 'a', 10)], MAP['x', 1], 10), (1, ARRAY[ROW(2, 'b', 20)], MAP['y', 2],
			30);
		ALTER TABLE t RENAME items.element.k TO sku;
		ALTER TABLE t DROP items.element.old;
		ALTER TABLE t ADD items.element.note STRING;
		ALTER TABLE t MODIFY (items.element.n DECIMAL(12, 1), m.value DOUBLE);
		INSERT INTO t (id, items, s) VALUES (1, ARRAY[ROW(1, 1.5, 'newer'), ROW(2, 2.5, 'older')], 20)`)
	sameRows(t, "the row", l.sql("SELECT items, m FROM t"),
		[]string{`{"items":[{"sku":1,"n":"1.5","note":"newer"},{"sku":2,"n":"20.0","note":null}],"m":{"y":2.0}}`})
}

func TestLocalStateOutlivesAnAlter(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.fileJob("", "", "n")
	l.addOnes(3)
	l.merger("run", job)
	l.sql("ALTER TABLE t ADD x INT FIRST; ALTER TABLE t MODIFY n DECIMAL(12, 1)")
	l.addOnes(2)
	if log, err := l.command("run", job).CombinedOutput(); err != nil || strings.Contains(string(log), "loaded rows") {
		t.Errorf("the run has failed, or has loaded its state again: %v\n%s", err, log)
	}
	l.expect("SELECT * FROM t ORDER BY id", ",0,2.0 ,1,2.0 ,2,1.0")
}

func TestAJobFileWithAltersRestarts(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", sumTable("t")+`INSERT INTO t VALUES (9, 9);
		ALTER TABLE t ADD x INT;
		ALTER TABLE t DROP x;
		ALTER TABLE t ADD x INT;`+
		jsonSource("events", "id INT, n INT", "")+"INSERT INTO t SELECT id, n, 5 FROM events")
	for range 2 {
		l.addOnes(1)
		l.merger("run", job)
	}
	l.expect("SELECT * FROM t ORDER BY id", "0,2,5 9,9,")
	l.expect("SELECT COUNT(*) FROM `t$schemas`", "4")
}

// A running job follows ALTER TABLE statements from another process, until one of them drops a column that the job
// writes.
func testAlterBesideAJob(k *kafkaLake) {
	k.send(amounts(0, 1<<31-1)...)
	r := k.start("run", k.job("t", earliest))
	k.awaitSum("2147483647")
	k.sql("ALTER TABLE t ADD note STRING FIRST; ALTER TABLE t MODIFY n BIGINT; ALTER TABLE t RENAME n TO total; " +
		"UPDATE t SET note = 'kept'")
	k.send(amounts(1, 1)...)
	k.eventually("the sum", func() bool { return k.csv("SELECT * FROM t") == "kept,1,2147483648" })
	k.must(r.signal(syscall.SIGTERM))

	// After a restart, the unchanged job file still writes the column that it used to call n.
	k.send(amounts(1, 2)...)
	r = k.start("run", "t.sql")
	k.eventually("the sum", func() bool { return k.csv("SELECT total FROM t") == "2147483650" })

	// A run that adapts to a new schema must not thereby become the newest run, and fence the run that has replaced it.
	k.must(r.Process.Signal(syscall.SIGSTOP))
	k.state += "-2"
	newer := k.start("run", "t.sql")
	k.sql("ALTER TABLE t DROP note")
	k.failed(r.signal(syscall.SIGCONT), 1, "a newer run has taken over")

	k.sql("ALTER TABLE t ADD other INT; ALTER TABLE t DROP total")
	k.failed(newer.wait(), 1, "t.sql:3:", "the column n, which has been dropped")
}

func TestTimeTravel(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(sumTable("t") + "INSERT INTO t VALUES (1, 1); CALL sys.create_tag('default.t', 'first')")
	then := l.csv("SELECT commit_time FROM `t$tags`")
	moment, err := time.Parse("2006-01-02T15:04:05.000", then)
	l.must(err)
	time.Sleep(2 * time.Millisecond)
	l.sql("ALTER TABLE t ADD x INT; INSERT INTO t VALUES (1, 2, 3)")
	then = strings.Replace(then, "T", " ", 1)
	for _, c := range []struct{ version, want string }{
		{"VERSION AS OF 1", "1,1"},
		{"VERSION AS OF 'first'", "1,1"},
		{"FOR SYSTEM_TIME AS OF TIMESTAMP '" + then + "'", "1,1"},
		{"TIMESTAMP AS OF '" + then + "'", "1,1"},
		{"/*+ OPTIONS('scan.tag-name' = 'first') */", "1,1,"},
		{"/*+ OPTIONS('scan.timestamp' = '" + then + "') */", "1,1,"},
		{fmt.Sprintf("/*+ OPTIONS('scan.timestamp-millis' = '%d') */", moment.UnixMilli()+1e9), "1,3,3"},
	} {
		l.expect("SELECT * FROM t "+c.version, c.want)
	}
	l.expect("CALL sys.compact('default.t'); CALL sys.expire_snapshots('default.t', 1); "+
		"CALL sys.remove_orphan_files('default.t', '2999-01-01 00:00:00');"+
		"SELECT * FROM t VERSION AS OF 'first'", "1,1")
	l.failsSQL(1, "SELECT * FROM t TIMESTAMP AS OF '"+then+"'", "no snapshot as old as")
	l.failsSQL(1, "CALL sys.create_tag('default.t', 'first')", "already has a tag")
	l.failsSQL(1, "CALL sys.delete_tag('default.t', 'first'); SELECT * FROM t VERSION AS OF 'first'",
		"has no tag first")
}
