package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A statement in a job file must not run again when the job restarts. In each case, the source gets a third row after
// the first run, and the job is then run twice more.
func TestStatementsOfAJobFileRunOnce(t *testing.T) {
	t.Parallel()
	const (
		untouched = "1,10 2,20 3,10"
		mergeAll  = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = t.v + s.v;"
	)
	for name, c := range map[string]struct{ job, want string }{
		"truncate":             {keyTable + "TRUNCATE TABLE t;" + copyAll, untouched},
		"truncate without key": {appendTable + "TRUNCATE TABLE t;" + copyAll, untouched},
		"truncate afterwards":  {keyTable + copyAll + "TRUNCATE TABLE t;", "3,10"},
		"delete":               {keyTable + "DELETE FROM t WHERE v < 15;" + copyAll, untouched},
		"delete without key":   {dataEvolutionTable + "DELETE FROM t WHERE v < 15;" + copyAll, untouched},
		"drop partition": {
			partitionedTable + "ALTER TABLE t DROP IF EXISTS PARTITION (v = 10);" + copyAll,
			untouched,
		},
		"drop_partition": {partitionedTable + "CALL sys.drop_partition('default.t', 'v=10');" + copyAll, untouched},
		"update":         {keyTable + copyAll + "UPDATE t SET v = v * 100;", "1,1000 2,2000 3,10"},
		"the same update twice": {
			keyTable + copyAll + "UPDATE t SET v = v * 10; UPDATE t SET v = v * 10;", "1,1000 2,2000 3,10",
		},
		"merge": {dataEvolutionTable + copyAll + mergeAll, "1,20 2,40 3,10"},
		"rollback": {
			keyTable + "INSERT INTO t VALUES (9, 9);" + copyAll + "CALL sys.rollback_to('default.t', 1);",
			untouched + " 9,9",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			job := l.write("job.sql", jsonSource("s", "id INT, v INT", "")+c.job)
			l.appendLines("s.jsonl", `{"id":1,"v":10}`, `{"id":2,"v":20}`)
			l.merger("run", job)
			l.appendLines("s.jsonl", `{"id":3,"v":10}`)
			l.merger("run", job)
			l.merger("run", job)
			l.expect(allRows, c.want)
		})
	}
}

func TestAJobFileDropsOnce(t *testing.T) {
	t.Parallel()
	for name, drop := range map[string]string{
		"table":    "DROP TABLE IF EXISTS d.t; DROP TABLE `default`.old;",
		"database": "DROP DATABASE d CASCADE; CREATE DATABASE d; DROP TABLE IF EXISTS `default`.old;",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			l.sql("CREATE TABLE old (id INT); CREATE DATABASE d; USE d;" + keyTable + "INSERT INTO t VALUES (7, 7)")
			job := l.write("job.sql", drop+"USE d;"+keyTable+jsonSource("s", "id INT, v INT", "")+copyAll)
			l.appendLines("s.jsonl", `{"id":1,"v":10}`)
			l.merger("run", job)
			l.expect("SHOW TABLES", "")
			// The source cannot give this row again, so the row would be lost if the DROP ran a second time.
			l.sql("INSERT INTO d.t VALUES (2, 20); CREATE TABLE old (id INT)")
			l.merger("run", job)
			l.expect("USE d;"+allRows, "1,10 2,20")
			l.expect("SHOW TABLES", "old")
		})
	}
}

func TestEachRowOfValuesIsInsertedOnce(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	for _, step := range []struct{ inserts, want string }{
		{"INSERT INTO t VALUES (1, 5)", "1,5"},
		{"INSERT INTO t VALUES (1, 5), (3, 1)", "1,5 3,1"},
		{"INSERT INTO t (n, id) VALUES (1, 3), (2 + 3, 1), (5, 1)", "1,10 3,1"},
		{
			"INSERT INTO t VALUES (1, 5), (4, 4); INSERT INTO t (n, id) VALUES (1, 3), (2 + 3, 1), (5, 1)",
			"1,15 3,1 4,4",
		},
	} {
		job := l.write("job.sql", sumTable("t")+step.inserts)
		l.merger("run", job)
		l.merger("run", job)
		l.expect("SELECT * FROM t ORDER BY id", step.want)
	}
	l.expect("INSERT INTO t VALUES (4, 4); SELECT n FROM t WHERE id = 4", "8")
}

// asFirstRelease changes the format version in a table's snapshots, so that they seem written by merger's first
// release.
func (l *lake) asFirstRelease(table string) {
	files, err := filepath.Glob(filepath.Join(tableFolder(l.warehouse, table), "snapshot", "snapshot-*"))
	l.must(err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		l.must(err)
		released := strings.Replace(string(text), `"merger.format-version": "5"`, `"merger.format-version": "1"`, 1)
		l.must(os.WriteFile(file, []byte(released), 0o666))
	}
}

func TestAStatementThatTheFirstReleaseMayHaveRunStopsTheJob(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("s.jsonl", `{"id":1,"v":10}`)
	job := keyTable + jsonSource("s", "id INT, v INT", "") + copyAll
	l.merger("run", l.write("job.sql", job))
	l.asFirstRelease("t")
	for _, statement := range []string{"TRUNCATE TABLE t;", "DROP TABLE t;", "UPDATE t SET v = 0;"} {
		l.fails(2, []string{"run", l.write("old.sql", statement+job)}, "old.sql:1:1", "may have run already",
			"merger sql")
	}
	l.merger("run", "job.sql")
	l.expect(allRows, "1,10")
	l.merger("run", l.write("new.sql", "UPDATE t SET v = v + 1;"+job))
	l.expect(allRows, "1,11")

	// A job file without a source is recognised by the rows that it has inserted. The first release wrote no receipt
	// files for its statements, so remove them.
	l.merger("run", l.write("seed.sql", "TRUNCATE TABLE t; INSERT INTO t VALUES (5, 5)"))
	l.merger("run", "seed.sql")
	l.must(os.RemoveAll(filepath.Join(tableFolder(l.warehouse, "t"), "merger")))
	l.fails(2, words("run seed.sql"), "may have run already")
	l.expect(allRows, "5,5")
}

func TestTheMachinesTimeZoneChangesNoRow(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const job = `CREATE TABLE t (d DATE PRIMARY KEY NOT ENFORCED, n INT)
		WITH ('merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum');
		INSERT INTO t SELECT CAST(ts AS DATE), 1 FROM s;`
	source := jsonSource("s", "ts TIMESTAMP_LTZ(3)", "")
	l.write("job.sql", source+job)
	for _, zone := range words("UTC Asia/Tokyo") {
		l.env = append(l.env, "TZ="+zone)
		l.appendLines("s.jsonl", `{"ts":"2026-01-31 20:00:00Z"}`)
		l.merger("run", "job.sql")
	}
	l.expect("SELECT * FROM t", "2026-01-31,2")

	// merger's first release used the machine's time zone, so a job on its table must now name a zone.
	l.asFirstRelease("t")
	l.appendLines("s.jsonl", `{"ts":"2026-01-31 20:00:00Z"}`)
	const setZone = "SET 'table.local-time-zone' = 'Asia/Tokyo';"
	l.fails(2, words("run job.sql"), setZone)
	l.merger("run", l.write("job.sql", setZone+source+job))
	l.expect("SELECT * FROM t ORDER BY d", "2026-01-31,2 2026-02-01,1")
}

func TestPartitionExpiryInATableOfTheFirstReleaseNeedsAnExplicitZone(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.env = append(l.env, "TZ=America/New_York")
	l.appendLines("s.jsonl", `{"id":1,"d":"2999-01-01"}`)
	l.merger("run", l.write("job.sql", jsonSource("s", "id INT, d STRING", "")+
		"CREATE TABLE t (id INT, d STRING) PARTITIONED BY (d) WITH ('partition.expiration-time' = '7 d');"+copyAll))
	l.asFirstRelease("t")
	const alter = "ALTER TABLE `default`.`t` SET ('sink.process-time-zone' = 'America/New_York');"
	l.fails(2, words("run job.sql"), alter)
	l.sql(alter)
	l.merger("run", "job.sql")
}
