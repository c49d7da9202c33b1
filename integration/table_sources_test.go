package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
)

const (
	keyedSource = "CREATE TABLE IF NOT EXISTS s (id INT PRIMARY KEY NOT ENFORCED, g INT, n INT) " +
		"WITH ('bucket' = '2');\n"
	mirrorOfS = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, n INT) WITH ('bucket' = '1');\n" +
		"INSERT INTO t SELECT id, n FROM s"
	// expireAll removes all snapshots of s but the latest, whatever its consumers need.
	expireAll = "CALL sys.clear_consumers('default.s'); CALL sys.expire_snapshots('default.s', 1)"
)

// catchUp runs a job until it has read what its sources have.
func (l *lake) catchUp(job string) {
	l.Helper()
	l.merger("run", job, "--until-caught-up")
}

// A mirror and a sum follow a table with a key, whatever is done to that table.
func TestATableWithAKeyIsFollowed(t *testing.T) {
	t.Parallel()
	const partitioned = "(id INT, g INT, n INT, PRIMARY KEY (id, g) NOT ENFORCED) PARTITIONED BY (g) " +
		"WITH ('bucket' = '2')"
	for name, definition := range map[string]string{
		"partitioned": partitioned,
		"changelog":   strings.Replace(partitioned, "'2'", "'2', 'changelog-producer' = 'lookup'", 1),
		"moving":      "(id INT PRIMARY KEY NOT ENFORCED, g INT, n INT) PARTITIONED BY (g) WITH ('bucket' = '2')",
		"patched":     "(id INT, g INT, n INT) PARTITIONED BY (g) " + withDataEvolutionAnd("'merger.key' = 'id,g'"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			create := "CREATE TABLE s " + definition + ";"
			l.sql(create + "INSERT INTO s VALUES (1, 1, 1), (2, 1, 2); INSERT INTO s VALUES (2, 1, 20), (3, 2, 3)")
			job := l.write("job.sql", `
				CREATE TABLE IF NOT EXISTS t (id INT, g INT, n INT, PRIMARY KEY (id, g) NOT ENFORCED);
				INSERT INTO t SELECT * FROM s;`+sumTable("sums")+"INSERT INTO sums SELECT 0, n FROM s")
			rescale := "ALTER TABLE s SET ('bucket' = '3')"
			if name == "patched" {
				rescale = "CALL sys.compact('default.s')"
			}
			for _, statements := range []string{
				"CALL sys.create_tag('default.s', 'first')",
				"INSERT INTO s VALUES (1, 2, 10), (4, 2, 4); CALL sys.compact('default.s'); UPDATE s SET n = n + 1",
				"DELETE FROM s WHERE id = 2;" + rescale,
				"ALTER TABLE s DROP PARTITION (g = 2); INSERT INTO s VALUES (5, 3, 5)",
				"CALL sys.rollback_to('default.s', tag => 'first')",
				"TRUNCATE TABLE s; INSERT INTO s VALUES (6, 1, 6), (7, 1, 7)",
				"DELETE FROM s WHERE id = 6; INSERT INTO s VALUES (8, 1, 8); UPDATE s SET n = 9;" + expireAll,
				"DROP TABLE s;" + create + "INSERT INTO s VALUES (7, 1, 70), (10, 1, 10)",
			} {
				l.sql(statements)
				l.catchUp(job)
				l.expect("SELECT * FROM t ORDER BY id, g", l.csv("SELECT * FROM s ORDER BY id, g"))
				l.expect("SELECT n FROM sums", l.csv("SELECT SUM(n) FROM s"))
			}
			l.merger("verify", job)
		})
	}
}

func TestATableWithoutAKeyIsAStreamOfInserts(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(`CREATE TABLE s (n INT, dt STRING) PARTITIONED BY (dt) WITH ('partition.expiration-time' = '36500 d');
		INSERT INTO s VALUES (1, '2001-01-01'), (1, '2001-01-01')`)
	job := l.write("job.sql", sumTable("t")+"INSERT INTO t SELECT 0, n FROM s")
	l.catchUp(job)
	l.sql(`INSERT INTO s VALUES (10, '2999-01-01'); INSERT INTO s VALUES (10, '2999-01-01');
		CALL sys.compact('default.s'); CALL sys.expire_partitions('default.s', '1 d');
		INSERT INTO s VALUES (100, '2999-01-01'); CALL sys.expire_snapshots('default.s', 1)`)
	l.catchUp(job)
	l.expect("SELECT SUM(n) FROM s", "120")
	l.expect("SELECT n FROM t", "122")

	l.sql("INSERT OVERWRITE s VALUES (10, '2999-01-01'), (1000, '2999-01-01')")
	l.fails(1, []string{"run", job, "--until-caught-up"}, "has removed or changed rows", "merger.removed-rows")
	l.expect("SELECT n FROM t", "122")
	l.appendText("job.sql", " /*+ OPTIONS('merger.removed-rows' = 'ignore') */")
	l.catchUp(job)
	l.expect("SELECT n FROM t", "1122")

	l.sql("INSERT INTO s VALUES (1, '2999-01-01'); INSERT INTO s VALUES (1, '2999-01-01');" + expireAll)
	l.fails(1, []string{"run", job, "--until-caught-up"}, "have expired", "DROP the table")
	l.sql("DROP TABLE s; CREATE TABLE s (n INT, dt STRING); INSERT INTO s VALUES (1, '')")
	l.fails(1, []string{"run", job, "--until-caught-up"}, "created again")
	l.sql("DROP TABLE t")
	l.catchUp(job)
	l.expect("SELECT n FROM t", "1")

	// The consumer goes with the table that it has served.
	l.sql("INSERT INTO s VALUES (1, ''); INSERT INTO s VALUES (1, '')")
	const expire = "CALL sys.expire_snapshots('default.s', 1); SELECT COUNT(*) FROM `s$snapshots`"
	l.expect(expire, "3")
	l.expect("DROP TABLE t;"+expire, "1")
}

func TestScanOptions(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(keyedSource + `INSERT INTO s VALUES (1, 0, 1); CALL sys.create_tag('default.s', 'one');
		INSERT INTO s VALUES (2, 0, 2); INSERT INTO s VALUES (3, 0, 3)`)
	cases := []struct{ from, want string }{
		{"", "1 2 3 4"},
		{"/*+ OPTIONS('scan.mode' = 'latest-full', 'scan.parallelism' = '2', 'consumer-id' = 'mine') */", "1 2 3 4"},
		{"/*+ OPTIONS('scan.mode' = 'latest') */", "4"},
		{"/*+ OPTIONS('scan.snapshot-id' = '2') */", "2 3 4"},
		{"/*+ OPTIONS('scan.mode' = 'from-snapshot-full', 'scan.snapshot-id' = '2') */", "1 2 3 4"},
		{"/*+ OPTIONS('scan.timestamp-millis' = '1') */", "1 2 3 4"},
		{"/*+ OPTIONS('scan.timestamp-millis' = '99999999999999') */", "4"},
		{"/*+ OPTIONS('consumer-id' = 'flink') */", "3 4"},
		{"/*+ OPTIONS('scan.tag-name' = 'one') */", "1"},
		{"/*+ OPTIONS('scan.tag-name' = 'one', 'scan.mode' = 'from-snapshot') */", "1"},
		{"VERSION AS OF 2", "1 2"},
	}
	l.sql("CALL sys.reset_consumer('default.s', 'flink', 3)")
	var script string
	for i, c := range cases {
		script += strings.ReplaceAll(mirrorOfS, " t ", fmt.Sprintf(" t%d ", i)) + " " + c.from + ";\n"
	}
	job := l.write("job.sql", script)
	l.catchUp(job)
	l.sql("INSERT INTO s VALUES (4, 0, 4)")
	l.catchUp(job)
	for i, c := range cases {
		if got := l.csv(fmt.Sprintf("SELECT id FROM t%d ORDER BY id", i)); got != c.want {
			t.Errorf("FROM s %s has given %s, want %s", c.from, got, c.want)
		}
	}
	l.expect("SELECT * FROM `s$consumers` WHERE consumer_id NOT LIKE 'merger-%'", "flink,4 mine,4")

	for _, m := range []mistake{
		{" /*+ OPTIONS('scan.bounded.watermark' = '5') */", "'scan.bounded.watermark' is not supported"},
		{" /*+ OPTIONS('scan.mode' = 'compacted-full') */", "scan.mode"},
		{" /*+ OPTIONS('scan.mode' = 'from-timestamp') */", "no time is given"},
		{" /*+ OPTIONS('merger.removed-rows' = 'ignore') */", "without a key"},
		{"; INSERT INTO s SELECT id, 0, n FROM t", "flow back"},
	} {
		l.fails(2, []string{"run", l.write("wrong.sql", mirrorOfS+m.input)}, m.phrase)
	}
}

// One job fills three layers, and ends when the last has caught up.
func TestLayersInOneJob(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", jsonSource("events", "id INT, n INT", "")+sumTable("totals")+`
		CREATE TABLE IF NOT EXISTS raw (id INT, n INT);
		CREATE TABLE IF NOT EXISTS positive (id INT, n INT);
		CREATE TABLE IF NOT EXISTS doubled (id INT PRIMARY KEY NOT ENFORCED, n INT);
		INSERT INTO doubled SELECT id, 2 * n FROM totals;
		INSERT INTO raw SELECT * FROM events;
		INSERT INTO positive SELECT * FROM raw WHERE n > 0;
		INSERT INTO totals SELECT * FROM positive`)
	l.appendLines("events.jsonl", `{"id": 1, "n": 1}`, `{"id": 1, "n": -1}`, `{"id": 2, "n": 2}`)
	l.merger("check", job)
	l.merger("run", job)
	l.expect("SELECT * FROM doubled ORDER BY id", "1,2 2,4")
	l.appendLines("events.jsonl", `{"id": 1, "n": 10}`)
	l.merger("run", job)
	l.merger("run", job)
	l.expect("SELECT * FROM doubled ORDER BY id", "1,22 2,4")
	l.merger("verify", job)
	l.expectParts(l.merger("offsets", job), "default.positive")
}

func TestABatchInsertRunsOnce(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(keyedSource + "INSERT INTO s VALUES (1, 0, 1), (2, 0, 2)")
	const insert = "INSERT INTO t SELECT g, n FROM s;"
	const batch = "SET 'execution.runtime-mode' = 'batch';"
	const copyRows = "CREATE TABLE IF NOT EXISTS log (n INT); INSERT INTO log SELECT n FROM s;"
	job := l.write("job.sql", copyRows+batch+sumTable("t")+insert)
	l.merger("run", job)
	l.sql("INSERT INTO s VALUES (3, 0, 4)")
	l.merger("run", job)
	l.merger("run", l.replaceInFile(job, batch, ""))
	l.expect("SELECT * FROM t", "0,3")
	l.expect("SELECT SUM(n) FROM log", "3")
	l.expect(insert+insert+"SELECT * FROM t", "0,17")
	l.expect("SELECT COUNT(*) FROM `s$consumers`", "0")
}

func TestARunningJobMeetsChangesOfItsSourceTable(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(keyedSource + "INSERT INTO s VALUES (1, 0, 1)")
	job := l.start("run", l.write("job.sql", `SET 'execution.checkpointing.interval' = '50 ms';
		CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n BIGINT); INSERT INTO t SELECT id, n FROM s`))
	for _, step := range []struct{ statements, want string }{
		{"ALTER TABLE s ADD more INT FIRST; ALTER TABLE s DROP g; INSERT INTO s VALUES (0, 2, 2)", "1,1 2,2"},
		{"ALTER TABLE s MODIFY n BIGINT; INSERT INTO s VALUES (0, 1, 10000000000)", "1,10000000000 2,2"},
	} {
		l.sql(step.statements)
		l.eventually(step.want, func() bool { return l.csv("SELECT * FROM t ORDER BY id") == step.want })
	}
	l.sql("ALTER TABLE s DROP n; INSERT INTO s VALUES (0, 3)")
	l.failed(job.wait(), 1, "the column n", "cannot go on")
}

// A row that fails either stops the job before its snapshot, or is set aside.
func TestABadRowOfATable(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(keyedSource + "INSERT INTO s VALUES (1, 0, 1)")
	job := l.write("job.sql", strings.Replace(mirrorOfS, "SELECT id, n", "SELECT id, 12 / n", 1))
	l.catchUp(job)
	l.sql("INSERT INTO s VALUES (2, 0, 2), (3, 0, 0), (4, 0, 4), (5, 0, 0), (6, 0, 6)")
	l.fails(1, []string{"run", job, "--until-caught-up"}, "table default.s, record", "zero")
	l.expect("SELECT * FROM t", "1,12")
	l.appendText("job.sql", " /*+ OPTIONS('merger.on-error' = 'dead-letter') */")
	l.catchUp(job)
	l.sql("INSERT INTO s VALUES (5, 0, 3)")
	l.catchUp(job)
	l.expect("SELECT * FROM t ORDER BY id", "1,12 2,6 4,3 5,4 6,2")
	// A replay must not put the dead letter of the key 5 over that key's newer row.
	l.merger("replay", l.replaceInFile(job, "12 / n", "12 / GREATEST(n, 1)"))
	l.expect("SELECT * FROM t WHERE id = 5", "5,4")
}

// Each snapshot of the source moves amounts between accounts, so each snapshot of each layer must have the same total,
// although the job is killed and loses its local state.
func TestLayersShowWholeSnapshotsThroughKills(t *testing.T) {
	t.Parallel()
	const accounts = 30_000
	l := newLake(t)
	var rows strings.Builder
	for id := range accounts {
		fmt.Fprintf(&rows, "%d,%d,100\n", id, id%7)
	}
	l.merger("run", l.write("fill.sql", keyedSource+"CREATE TEMPORARY TABLE f (id INT, g INT, n INT) "+
		fileSource(l.write("accounts.csv", rows.String()), "csv")+"; INSERT INTO s SELECT * FROM f"))
	job := l.write("job.sql", "SET 'execution.checkpointing.interval' = '1 ms';"+sumTable("sums")+mirrorOfS+
		"; INSERT INTO sums SELECT MOD(id, 3), n FROM t")
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 5 {
		process := l.start("run", job)
		l.sql(fmt.Sprintf("UPDATE s SET n = n + IF(id < %d, 1, -1) * %d", accounts/2, 1+random.IntN(9)))
		l.awaitCommits(process, 1+round%2)
		if round == 2 {
			l.must(process.signal(syscall.SIGTERM))
		} else {
			l.kill(process)
		}
		l.must(os.RemoveAll(l.state))
	}
	l.catchUp(job)
	l.expect("SELECT SUM(CAST(n AS BIGINT) * id) FROM t", l.csv("SELECT SUM(CAST(n AS BIGINT) * id) FROM s"))
	for _, table := range []string{"t", "sums"} {
		var queries []string
		ids := l.csv("SELECT snapshot_id FROM `" + table + "$snapshots` WHERE total_record_count > 0")
		for _, id := range words(ids) {
			queries = append(queries, "SELECT SUM(n) AS n FROM "+table+" VERSION AS OF "+id)
		}
		for i, total := range l.queries(queries) {
			sameRows(t, queries[i], total, []string{fmt.Sprintf(`{"n": %d}`, 100*accounts)})
		}
	}
}
