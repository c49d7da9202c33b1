package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kfake"
)

// These tests are about tables whose primary key omits a partition column, so that rows move between partitions.

// stagedTable returns the definition of a table t that is partitioned by the stage of each id. The options are empty
// or start with a comma.
func stagedTable(options string) string {
	return "CREATE TABLE IF NOT EXISTS t (id INT, stage STRING, n INT, seq INT, PRIMARY KEY (id) NOT ENFORCED) " +
		"PARTITIONED BY (stage) WITH ('bucket' = '2'" + options + ");\n"
}

// summedStages are the options with which stagedTable sums n, and takes the stage with the highest seq.
var summedStages = ", " + sequenceGroup("seq", "stage,n") + andAggregate("n", "sum")

const allStages = "SELECT * FROM t ORDER BY id"

// stagedJob writes job.sql, with a job that copies events.jsonl into stagedTable.
func (l *lake) stagedJob(tableOptions, sourceOptions string) string {
	source := jsonSource("events", "id INT, stage STRING, n INT, seq INT", sourceOptions)
	return l.write("job.sql", stagedTable(tableOptions)+source+"INSERT INTO t SELECT * FROM events")
}

// runStaged appends records to the input of stagedJob, and runs the job. A record is written as "id,stage,n,seq".
func (l *lake) runStaged(records ...string) {
	l.Helper()
	for _, record := range records {
		v := strings.Split(record, ",")
		stage := fmt.Sprintf("%q", v[1])
		if v[1] == "" {
			stage = "null"
		}
		l.appendLines("events.jsonl", fmt.Sprintf(`{"id":%s,"stage":%s,"n":%s,"seq":%s}`, v[0], stage, v[2], v[3]))
	}
	l.merger("run", "job.sql")
}

func TestAMovedRowKeepsItsSumsAndSequences(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.stagedJob(summedStages, "")
	l.runStaged("1,open,1,10", "2,open,1,10", "3,,1,10")
	l.runStaged("1,paid,10,20", "2,,10,20", "3,open,10,20")
	l.must(os.RemoveAll(l.state))
	l.runStaged("1,late,100,15", "2,open,100,30")
	l.expect(allStages, "1,paid,111,20 2,open,111,30 3,open,11,20")
	l.merger("verify", job)
	l.expectParts(l.merger("explain", job, "--key", "1"), `{"id":1,"stage":"paid","n":111,"seq":20}`)

	// Dropping a partition shows which rows are stored in it. Their keys start afresh, even at a lower sequence.
	l.expect("CALL sys.create_tag('default.t', 'before'); ALTER TABLE t DROP PARTITION (stage = 'open');"+allStages,
		"1,paid,111,20")
	l.runStaged("2,paid,5,1", "1,open,1000,30")
	l.expect(allStages, "1,open,1111,30 2,paid,5,1")

	// After a rollback, the job reads the last two records again.
	l.sql("CALL sys.rollback_to('default.t', 'before')")
	l.runStaged()
	l.expect(allStages, "1,open,1111,30 2,open,116,30 3,open,11,20")
	l.sql("ALTER TABLE t SET ('bucket' = '3');" + compactT)
	l.replaceInFile(job, "'bucket' = '2'", "'bucket' = '3'")
	l.runStaged("3,sent,100,30")
	l.expect(allStages, "1,open,1111,30 2,open,116,30 3,sent,111,30")
	l.expect("TRUNCATE TABLE t; INSERT INTO t VALUES (3, 'new', 1, 1);"+allStages, "3,new,1,1")
}

func TestStatementsMoveAndDeleteRows(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.stagedJob(", 'sequence.field' = 'seq'", "")
	l.runStaged("1,open,1,10", "2,open,2,10", "3,paid,3,10")
	l.expect("UPDATE t SET stage = 'paid' WHERE id = 1; UPDATE t SET stage = NULL WHERE id = 2;"+
		"DELETE FROM t WHERE id = 3;"+allStages, "1,paid,1,10 2,,2,10")
	// verify pairs the rows of a key although they are in different partitions.
	out, err := l.command("verify", job, "--output", "csv").Output()
	l.failed(err, 1)
	l.expectParts(string(out), "stage,paid,open", "stage,,open")

	// The tombstone in one partition stops a late event for another.
	l.must(os.RemoveAll(l.state))
	l.runStaged("3,open,4,9")
	l.expect("ALTER TABLE t DROP PARTITION (stage = 'open');"+allStages, "1,paid,1,10 2,,2,10")
	l.runStaged("3,open,5,11")
	l.expect("ALTER TABLE t DROP PARTITION (stage = 'paid');"+allStages, "2,,2,10 3,open,5,11")

	// Paimon refuses to read such a table if its schema file has 'sequence.field'.
	l.expect("ALTER TABLE t RENAME seq TO version; SELECT `value` FROM `t$options` WHERE key = 'sequence.field'",
		"version")
	schemaFile := l.readFile(filepath.Join(tableFolder(l.warehouse, "t"), "schema", "schema-1"))
	if strings.Contains(schemaFile, `"sequence.field"`) {
		t.Error(schemaFile)
	}
	l.expect("INSERT INTO t VALUES (3, 'late', 6, 10);"+allStages, "2,,2,10 3,open,5,11")
}

func TestADeleteOfAMovingRowNeedsOnlyItsKey(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const create = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, day DATE NOT NULL) PARTITIONED BY (day);"
	job := l.write("job.sql", create+
		sourceInFormat("debezium-json", "s", "id INT PRIMARY KEY NOT ENFORCED, day DATE", "")+copyAll)
	for _, change := range []string{
		`{"op":"c","after":{"id":1,"day":"2026-01-01"}}` + "\n" + `{"op":"c","after":{"id":2,"day":"2026-01-01"}}`,
		`{"op":"u","before":null,"after":{"id":1,"day":"2026-01-02"}}`,
		`{"op":"d","before":{"id":2,"day":null}}` + "\n" + `{"op":"d","before":{"id":3,"day":null}}`,
	} {
		l.appendLines("s.jsonl", change)
		l.merger("run", job)
	}
	l.expect("SELECT * FROM t", "1,2026-01-02")
	l.merger("verify", job)
}

// An order shows the stage of its latest shipment. When that shipment goes, the order moves back to the earlier stage.
func TestARowMovesBackWhenItsLatestChildGoes(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const columns = "shipment INT PRIMARY KEY NOT ENFORCED, id INT, stage STRING, n INT, seq INT"
	job := l.write("job.sql", stagedTable(summedStages)+sourceInFormat("debezium-json", "s", columns, "")+
		"INSERT INTO t SELECT id, stage, n, seq FROM s")
	for _, step := range []struct{ change, want string }{
		{`{"op":"c","after":{"shipment":1,"id":7,"stage":"label","n":1,"seq":1}}`, "7,label,1"},
		{`{"op":"c","after":{"shipment":2,"id":7,"stage":"sent","n":10,"seq":2}}`, "7,sent,11"},
		{`{"op":"d","before":{"shipment":2}}`, "7,label,1"},
	} {
		l.appendLines("s.jsonl", step.change)
		l.merger("run", job)
		l.expect("SELECT id, stage, n FROM t", step.want)
		l.must(os.RemoveAll(l.state))
	}
	l.expect("ALTER TABLE t DROP PARTITION (stage = 'label');"+allStages, "")
}

func TestAFirstRowNeverMoves(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.stagedJob(", 'merge-engine' = 'first-row'", "")
	l.runStaged("1,open,1,1", "1,paid,2,2")
	l.must(os.RemoveAll(l.state))
	l.runStaged("1,sent,3,3", "2,sent,4,4")
	l.expect(allStages, "1,open,1,1 2,sent,4,4")
}

func TestAKeyOfAnExpiredPartitionStartsAfresh(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.stagedJob(summedStages+", 'partition.expiration-time' = '3 d'", "")
	l.runStaged("1,2020-01-01,1,10", "2,2020-01-01,1,10", "2,2999-01-01,10,20")
	l.expect(allStages, "2,2999-01-01,11,20")
	l.merger("verify", job)
	l.runStaged("1,2999-01-01,5,1")
	l.expect(allStages, "1,2999-01-01,5,1 2,2999-01-01,11,20")
}

// A follower must get the delete of a moved row before its insert, whichever partition sorts first.
func TestAFollowerSeesARowMove(t *testing.T) {
	t.Parallel()
	for producer, want := range map[string]string{
		"lookup": "+I,b,1 -D,b,1 +I,a,2 -U,a,2 +U,a,3 -D,a,3 +I,b,4",
		"none":   "+U,b,1 -D,b, +U,a,2 +U,a,3 -D,a, +U,b,4",
	} {
		l := newLake(t)
		l.sql(stagedTable(", 'changelog-producer' = '"+producer+"'") + `
			INSERT INTO t VALUES (1, 'b', 1, 0); INSERT INTO t VALUES (1, 'a', 2, 0);
			INSERT INTO t VALUES (1, 'c', 0, 0), (1, 'a', 3, 0); INSERT INTO t VALUES (1, 'b', 4, 0)`)
		query := fmt.Sprint("SELECT stage, n FROM t VERSION AS OF 1 LIMIT ", len(words(want)))
		if got := strings.Join(lines(l.merger("sql", "--follow", "--output", "raw-csv", query))[1:], " "); got != want {
			t.Errorf("with the changelog %s, --follow has printed %s, want %s", producer, got, want)
		}
	}
}

// Only the merged row decides the partition. So a long value is harmless in an event that loses, and several short
// values can add up to one that is too long.
func TestAMoveToAnUnstorablePartitionIsABadRecord(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	long := strings.Repeat("x", 300)
	job := l.stagedJob(", 'sequence.field' = 'seq'", "")
	l.runStaged("1,open,1,10", "1,"+long+",2,5")
	l.appendLines("events.jsonl", `{"id":1,"stage":"`+long+`","n":3,"seq":20}`)
	l.fails(1, []string{"run", job}, "line 3", "partition column stage", "shorten")
	l.failsSQL(1, "UPDATE t SET stage = '"+long+"'", "partition column stage")
	l.expect(allStages, "1,open,1,10")

	l = newLake(t)
	half := strings.Repeat("x", 150)
	job = l.stagedJob(", "+aggregation+andAggregate("stage", "listagg")+andAggregate("n", "sum"), deadLetter)
	l.runStaged("1,"+half+",1,1", "1,"+half+",10,2", "2,"+long+",100,3", "1,y,1000,4")
	l.expect("SELECT id, CHAR_LENGTH(stage), n FROM t", "1,152,1001")
	l.expect(deadLettersQuery, "2,merge 3,merge")
	l.merger("verify", job)
	l.replays(job, "default.t,0,2,0")
	l.expect("SELECT id, CHAR_LENGTH(stage), n FROM t", "1,152,1001")
}

func TestAReplayMovesARow(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.stagedJob(summedStages, deadLetter)
	l.replaceInFile(job, "SELECT *", "SELECT id, stage, 100 / n, seq")
	l.runStaged("1,open,100,10", "1,paid,0,30", "1,late,10,20")
	l.expect(allStages, "1,late,11,20")
	l.replaceInFile(job, "100 / n", "CASE WHEN n = 0 THEN 0 ELSE 100 / n END")
	l.replays(job, "default.t,1,0,0")
	l.expect("ALTER TABLE t DROP PARTITION (stage = 'late');"+allStages, "1,paid,11,30")
}

// Once the partitions of the keys are known, a commit must read only the partitions that it touches.
func TestAMoveTouchesOnlyItsTwoPartitions(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.stagedJob(summedStages, "")
	var records []string
	for id := range 300 {
		records = append(records, fmt.Sprintf("%d,p%[1]d,1,1", id))
	}
	l.runStaged(records...)
	// While the files of the other partitions hold only zeros, reading any of them fails.
	others, err := filepath.Glob(filepath.Join(tableFolder(l.warehouse, "t"), "stage=p??*", "*", "*"))
	l.must(err)
	if len(others) != 290 {
		t.Fatalf("found %d files in the 290 other partitions", len(others))
	}
	contents := map[string]string{}
	for _, file := range others {
		contents[file] = l.readFile(file)
		l.must(os.WriteFile(file, make([]byte, len(contents[file])), 0o666))
	}
	l.runStaged("1,p2,1,2")
	for file, content := range contents {
		l.must(os.WriteFile(file, []byte(content), 0o666))
	}
	l.expect("SELECT id, n FROM t WHERE stage IN ('p1', 'p2') ORDER BY id", "1,2 2,1")
}

// Each commit takes a level of both partitions, and a write-only table compacts only when no level is left.
func TestRowsMoveIntoAFullBucket(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	script := stagedTable(summedStages + ", 'write-only' = 'true'")
	for seq := range 70 {
		script += fmt.Sprintf("INSERT INTO t VALUES (1, 'p%d', 1, %d);", seq%2, seq)
	}
	l.expect(script+allStages, "1,p1,70,69")
}

// Iceberg's readers skip a manifest by the bounds of its partition values. Null must not count as a value, and the
// empty string must.
func TestIcebergBoundsTellNullPartitionsFromEmptyOnes(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(stagedTable(", "+asIceberg) + `
		INSERT INTO t VALUES (1, '', 1, 1), (2, 'b', 1, 1);
		INSERT INTO t VALUES (3, NULL, 1, 1), (4, 'a', 1, 1)`)
	manifests, err := ice.ReadManifestList(strings.NewReader(l.readFile(l.icebergFiles("2_*_list.avro")[0])))
	l.must(err)
	var got []string
	for _, manifest := range manifests {
		summary := manifest.Partitions()[0]
		if summary.LowerBound == nil {
			t.Fatal("a manifest has no lower bound")
		}
		got = append(got, fmt.Sprintf("%q-%q,%t", *summary.LowerBound, *summary.UpperBound, summary.ContainsNull))
	}
	slices.Sort(got)
	if want := words(`""-"b",false "a"-"a",true`); !slices.Equal(got, want) {
		t.Errorf("the bounds, and whether there is a null, are %s, want %s", got, want)
	}
}

// The table is partitioned by its sum, so every record moves a row. Instances come, go and are killed meanwhile.
func TestAGroupMovesRows(t *testing.T) {
	t.Parallel()
	cluster := startFakeKafka(t, kfake.GroupMinSessionTimeout(time.Second))
	k := newKafkaLake(t, cluster.ListenAddrs()[0], "events")
	g := newInstanceGroup(k, "")
	k.replaceInFile(filepath.Join(k.dir, "t.sql"), "NOT ENFORCED) WITH", "NOT ENFORCED) PARTITIONED BY (n) WITH")
	const flags = "--group-timeout 2s"
	a := g.join(flags)
	b := g.join(flags)
	g.sendRound()
	g.awaitAssignments("2 2", a, b)
	g.sendRound()
	g.awaitAllRounds()
	g.sendRound()
	g.kill(a)
	g.sendRound()
	g.awaitAllRounds()
	g.stop(b)
	g.merger("verify", "t.sql")

	g.sendRound()
	s := g.serve("t.sql")
	g.awaitAllRounds()
	s.answers("/v1/tables/default.t/rows/7", 200, `{"id":7,"n":5}`)
	s.answers("/v1/tables/default.t/rows/99", 404, "no committed row")
	g.must(s.signal(syscall.SIGTERM))
}
