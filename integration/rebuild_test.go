package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file tests merger run --rebuild on tables without joins or groups.

const (
	withChangelog = "'changelog-producer' = 'input'"
	countOfT      = "SELECT COUNT(*) FROM `t$snapshots`"
)

// scaledJob writes a job that fills the table t from events.jsonl, with an expression of n for the column v.
func (l *lake) scaledJob(table, sourceOptions, expression, where string) string {
	return l.write("job.sql", table+jsonSource("events", "id INT, n INT", sourceOptions)+
		"INSERT INTO t SELECT id, "+expression+" FROM events "+where)
}

// changesFrom returns the first changes that a follower of a table sees, from a snapshot on.
func (l *lake) changesFrom(table, snapshot string, count int) string {
	query := fmt.Sprintf("SELECT * FROM %s VERSION AS OF %s LIMIT %d", table, snapshot, count)
	return strings.Join(lines(l.merger("sql", "--follow", "--output", "raw-csv", query))[1:], " ")
}

func TestRebuildOfEachKindOfTable(t *testing.T) {
	t.Parallel()
	const keyAndValue = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, v INT) "
	tables := map[string]struct{ table, want string }{
		"primary key": {keyTable, "2,20 3,40 4,50"},
		"sum":         {keyAndValue + "WITH (" + aggregation + andAggregate("v", "sum") + ");", "2,20 3,70 4,50"},
		"moving rows": {keyAndValue + "PARTITIONED BY (v) WITH ('bucket' = '2');", "2,20 3,40 4,50"},
		"append":      {appendTable, "2,20 3,30 3,40 4,50"},
		"patched": {"CREATE TABLE IF NOT EXISTS t (id INT, v INT)" + withDataEvolutionAnd("'merger.key' = 'id'"),
			"2,20 3,40 4,50"},
	}
	for name, test := range tables {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			l.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":2,"n":2}`, `{"id":3,"n":3}`)
			l.merger("run", l.scaledJob(test.table, "", "n", ""))

			job := l.scaledJob(test.table, "", "10 * n", "WHERE id > 1")
			l.expectParts(l.merger("check", job, "--rebuild"), "A run will rebuild the table default.t")
			l.merger("run", job, "--rebuild")
			l.expect(allRows, "2,20 3,30")
			l.appendLines("events.jsonl", `{"id":3,"n":4}`, `{"id":4,"n":5}`)
			l.merger("run", job, "--rebuild")
			l.expect("SELECT id, v FROM t ORDER BY id, v", test.want)
			l.merger("verify", job)
			if again := l.merger("check", job, "--rebuild"); strings.Contains(again, "will rebuild") {
				t.Errorf("a restart would rebuild again:\n%s", again)
			}
		})
	}
}

func TestARebuildIsOneOrdinaryCommit(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const table = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, v INT) WITH ('bucket' = '1', " +
		withChangelog + ", " + asIceberg + "); INSERT INTO t VALUES (9, 9);"
	l.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":2,"n":2}`, `{"id":3,"n":3}`, `{"id":4,"n":4}`)
	l.merger("run", l.scaledJob(table, "", "n", "WHERE id < 4"))

	// Without the flag, the changed query applies only to the records that follow. A later rebuild still knows that.
	job := l.scaledJob(table, "", "IF(id = 2, 0, n)", "WHERE id > 1")
	l.merger("run", job)
	l.expect(allRows, "1,1 2,2 3,3 9,9")
	before := l.csv("SELECT MAX(snapshot_id) FROM `t$snapshots`")
	l.merger("run", job, "--rebuild")
	l.expect(allRows, "2,0 3,3 4,4 9,9")
	if got := l.changesFrom("t", before, 4); got != "-D,1,1 -U,2,2 +U,2,0 +I,4,4" {
		t.Errorf("a follower sees %s", got)
	}
	l.expect("SELECT COUNT(*) FROM `t$snapshots` WHERE commit_kind = 'OVERWRITE'", "0")
	l.expect("CALL sys.rollback_to('default.t', "+before+");"+allRows, "1,1 2,2 3,3 9,9")
	l.merger("run", job, "--rebuild")
	l.expect(allRows, "2,0 3,3 4,4 9,9")
}

func TestARebuildLeavesUnchangedTablesAlone(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	write := func(sourceColumns, expression string) string {
		return l.write("job.sql", keyTable+strings.Replace(keyTable, " t ", " u ", 1)+
			jsonSource("events", sourceColumns, "")+
			"INSERT INTO t SELECT id, n + 1 FROM events; INSERT INTO u SELECT id, "+expression+" FROM events")
	}
	l.appendLines("events.jsonl", `{"id":1,"n":1}`)
	l.merger("run", write("id INT, n INT", "n"))
	r := l.launch("run", write("unused STRING, n INT, id INT", "-n"), "--rebuild")
	l.must(r.wait())
	l.expect("SELECT v FROM u", "-1")
	if strings.Count(r.log(), "rebuilding") != 1 {
		t.Errorf("the run has not rebuilt just one table:\n%s", r.log())
	}
}

func TestARebuildReplacesTheDeadLetters(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":0}`, `{"id":2,"n":5}`, `broken`)
	l.merger("run", l.scaledJob(keyTable, deadLetter, "10 / n", ""))
	l.expect(deadLettersQuery, "1,query 3,decode")
	job := l.scaledJob(keyTable, deadLetter, "10 / (5 - n)", "")
	l.merger("run", job, "--rebuild")
	l.expect(allRows, "1,2")
	l.expect(deadLettersQuery, "2,query 3,decode")
	l.merger("verify", job)

	l.fails(1, []string{"run", l.scaledJob(keyTable, "", "n", ""), "--rebuild"}, "as they were", "line 3")
	l.expect(allRows, "1,2")
}

func TestARebuildRefusesIfRecordsAreGone(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	write := func(alter, expression string) string {
		return k.write("job.sql", sumTable("t")+alter+
			k.source("id INT, n INT", "'format' = 'json', 'scan.startup.mode' = 'latest-offset'")+
			"INSERT INTO t (id, n) SELECT id, "+expression+" FROM events")
	}
	k.send(amounts(0, 1)...)
	k.merger("run", write("", "n"), "--until-caught-up")
	k.send(amounts(0, 2, 4)...)
	k.merger("run", write("", "n"), "--until-caught-up")

	// The table has never read the first record, so its loss does not matter.
	k.deleteRecordsBelow(1)
	k.merger("run", write("", "10 * n"), "--rebuild", "--until-caught-up")
	k.expect("SELECT n FROM t", "60")

	k.deleteRecordsBelow(2)
	before := fmt.Sprint(k.contentsOf(k.warehouse))
	job := write("ALTER TABLE t ADD note STRING;", "100 * n")
	k.fails(1, []string{"run", job, "--rebuild"}, "cannot be rebuilt", "has lost offsets 1 to 1")
	k.fails(1, []string{"check", job, "--rebuild"}, "cannot be rebuilt")
	if fmt.Sprint(k.contentsOf(k.warehouse)) != before {
		t.Error("the refused rebuild has changed the warehouse")
	}
}

func TestARebuildDoesNotLoseOtherWrites(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":1}`)
	l.appendLines("other.jsonl", `{"id":2,"n":2}`)
	otherInsert := ";\n" + jsonSource("other", "id INT, n INT", "") + "INSERT INTO t SELECT * FROM other"
	other := l.write("other.sql", strings.TrimPrefix(otherInsert, ";"))
	l.merger("run", l.scaledJob(keyTable, "", "n", ""))
	l.merger("run", other, "--rebuild")

	job := l.scaledJob(keyTable, "", "10 * n", "")
	l.fails(1, []string{"run", job, "--rebuild"}, "has also read the source other", "--discard-other-writes")
	l.merger("run", job, other, "--rebuild")
	l.expect(allRows, "1,10 2,2")

	// A source that the job itself has read until now has been taken out of the query.
	l.merger("run", job, "--rebuild")
	l.expect(allRows, "1,10")

	l.sql("INSERT INTO t VALUES (3, 3)")
	job = l.scaledJob(keyTable, "", "100 * n", "")
	l.fails(1, []string{"run", job, "--rebuild"}, "SQL or the Go API has changed its rows")
	l.fails(2, []string{"run", job, "--discard-other-writes"}, "needs --rebuild")
	l.merger("run", job, "--rebuild", "--discard-other-writes")
	l.expect(allRows, "1,100")
}

func TestARebuildKeepsTheRowsOfAnEditedInsertOfValues(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"id":1,"n":1}`)
	l.merger("run", l.scaledJob(appendTable+"INSERT INTO t VALUES (7, 7);", "", "n", ""))
	l.merger("run", l.scaledJob(appendTable+"INSERT INTO t VALUES (7, 7), (8, 8);", "", "-n", ""), "--rebuild")
	l.expect(allRows, "1,-1 7,7 8,8")
	l.fails(1, []string{"run", l.scaledJob(appendTable+"INSERT INTO t VALUES (8, 8);", "", "n", ""), "--rebuild"},
		"rows from an INSERT")
}

func TestARebuildFollowsNewFields(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const evolves = "'merger.schema-evolution' = 'true'"
	l.appendLines("events.jsonl", `{"id":1,"n":1}`)
	l.merger("run", l.scaledJob(keyTable, evolves, "n", ""))
	l.appendLines("events.jsonl", `{"id":2,"n":2,"city":"Oslo"}`)
	job := l.scaledJob(keyTable, evolves, "-n", "")
	l.merger("run", job, "--rebuild")
	l.expect("SELECT * FROM t ORDER BY id", "1,-1, 2,-2,Oslo")

	l.appendLines("events.jsonl", `{"id":3,"n":3,"zip":"0150"}`)
	l.merger("run", job, "--rebuild")
	if again := l.merger("check", job, "--rebuild"); strings.Contains(again, "will rebuild") {
		t.Errorf("schema evolution counts as a change of the query:\n%s", again)
	}
}

// One edit of the job file, and one command, add a column and fill it. The old job is still running.
func TestAddAColumnToSequenceGroups(t *testing.T) {
	t.Parallel()
	const before = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, name STRING, ts INT, paid INT, " +
		"pay_ts INT) WITH ('merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'name', " +
		"'fields.pay_ts.sequence-group' = 'paid', 'fields.paid.aggregate-function' = 'sum', " + withChangelog + ");\n"
	edits := map[string]string{
		"ALTER": before + "ALTER TABLE t ADD city STRING;" +
			"ALTER TABLE t SET ('fields.ts.sequence-group' = 'name,city');",
		"CREATE": strings.NewReplacer("INT) WITH", "INT, city STRING) WITH", "'name'", "'name,city'").Replace(before),
	}
	for name, after := range edits {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := onOwnBroker(t)
			write := func(table, city string) string {
				return k.write("job.sql", "SET 'execution.checkpointing.interval' = '50 ms';"+table+
					k.source("id INT, name STRING, city STRING, paid INT, ts INT", "'format' = 'json', "+earliest)+
					"INSERT INTO t (id, name, ts"+city+") SELECT id, name, ts"+city+" FROM events WHERE paid IS NULL;"+
					"INSERT INTO t (id, paid, pay_ts) SELECT id, paid, ts FROM events WHERE paid IS NOT NULL")
			}
			pay := func(ts int) { k.send(&kgo.Record{Value: fmt.Appendf(nil, `{"id":1,"paid":1,"ts":%d}`, ts)}) }
			k.produce(time.Now(), `{"id":1,"name":"Ann","city":"Oslo","ts":5}`, `{"id":1,"name":"x","city":"x","ts":4}`)
			old := k.start("run", write(before, ""))
			k.awaitCommits(old, 1)

			k.state += "-new"
			job := write(after, ", city")
			next := k.launch("run", job, "--rebuild")
			payments := 0
			k.eventually("the rebuild", func() bool {
				payments++
				pay(payments)
				return strings.Contains(next.log(), "started") || strings.Contains(next.log(), "merger:")
			})
			k.failed(old.wait(), 1, "a newer run has taken over")
			want := fmt.Sprint("Ann,Oslo,", payments)
			k.eventually(want, func() bool { return k.csv("SELECT name, city, paid FROM t") == want })
			k.must(next.signal(os.Interrupt))
			k.merger("verify", job)
			k.expectGrowing("t", "paid")
			if left, _ := filepath.Glob(filepath.Join(k.state, "scratch-*")); left != nil {
				t.Errorf("the rebuild has left %v", left)
			}
		})
	}
}

// expectGrowing checks that the sum of a column never falls from one snapshot of a table to the next.
func (l *lake) expectGrowing(table, column string) {
	l.Helper()
	var queries []string
	for _, id := range words(l.csv("SELECT snapshot_id FROM `" + table + "$snapshots` ORDER BY 1")) {
		const query = "SELECT COALESCE(SUM(%s), 0) AS n FROM %s VERSION AS OF %s"
		queries = append(queries, fmt.Sprintf(query, column, table, id))
	}
	highest := 0
	for i, answer := range l.queries(queries) {
		var sum int
		_, err := fmt.Sscanf(answer[0], `{"n":%d}`, &sum)
		l.must(err)
		if sum < highest {
			l.Errorf("%s gives %d, after %d", queries[i], sum, highest)
		}
		highest = max(highest, sum)
	}
}

// killAtWrite runs a command, and kills it when it sends its nth request that changes the store. It reports whether the
// command has got that far.
func (s *s3Lake) killAtWrite(n int, args ...string) (wasKilled bool) {
	s.Helper()
	var process atomic.Pointer[os.Process]
	s.set(func(r *http.Request) string {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			n--
		}
		if n <= 0 && process.Load() != nil {
			_ = process.Load().Kill() // It may have ended.
		}
		return ""
	})
	defer s.set(nil)
	r := s.launch(args...)
	process.Store(r.Process)
	err := r.wait()
	if err != nil && !strings.Contains(err.Error(), "signal: killed") {
		s.Fatal(err)
	}
	return err != nil
}

// The swap publishes rows, a copy, positions and dead letters. The job is killed at each of its writes in turn.
func testS3RebuildSurvivesKills(s *s3Lake) {
	write := func(factor string) string {
		return s.write("job.sql", sumTable("t")+
			sourceInFormat("debezium-json", "pays", "id INT PRIMARY KEY NOT ENFORCED, k INT, n INT", deadLetter)+
			"INSERT INTO t SELECT k, "+factor+" * n FROM pays")
	}
	s.appendLines("pays.jsonl", upsert(`"id":1,"k":1,"n":1`), upsert(`"id":2,"k":2,"n":2`), "broken")
	s.merger("run", write("1"))
	job := write("10")
	seen := map[string]bool{}
	for n := 1; s.killAtWrite(n, "run", job, "--rebuild") && !seen["10 20"]; n++ {
		seen[s.csv("SELECT n FROM t ORDER BY id")] = true
	}
	if len(seen) != 2 || !seen["1 2"] || !seen["10 20"] {
		s.Errorf("the kills have left the rows %v, want the old ones and then the new ones", seen)
	}
	s.appendLines("pays.jsonl", upsert(`"id":1,"k":2,"n":3`))
	s.merger("run", job, "--rebuild")
	s.expect("SELECT n FROM t ORDER BY id", "0 50")
	s.expect(deadLettersQuery, "3,decode")
	s.merger("verify", job)
	if left, _ := filepath.Glob(filepath.Join(s.state, "scratch-*")); left != nil {
		s.Errorf("the kills have left %v", left)
	}
}

// upsert returns a Debezium message that gives a row the members of a JSON object.
func upsert(members string) string { return `{"op":"u","after":{` + members + `}}` }

func TestARebuildEndsAPartialCopy(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const query = "id, " + plainAmount + " FROM events"
	l.merger("run", l.paymentsJob(sumTable("t"), "", query, "c 1 7 10 a, r 1 7 10 a"))
	job := l.paymentsJob(sumTable("t"), paymentKey, query, "c 2 8 1 a")
	l.merger("run", job)
	l.expect("SELECT * FROM t ORDER BY id", "7,20 8,1")
	l.merger("run", job, "--rebuild")
	l.expect("SELECT * FROM t ORDER BY id", "7,10 8,1")
	if report := l.merger("check", job, "--rebuild"); strings.Contains(report, "partial") {
		t.Errorf("the copy is still partial:\n%s", report)
	}
}

// A released table has no digest of its query, so it is rebuilt once. These tables are of every kind.
func TestARebuildOfReleasedTables(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	archive, err := filepath.Abs(releasedFolder + "/second/warehouse.tar.gz")
	l.must(err)
	l.shell(".", "tar -xzf "+archive+" -C "+l.dir)
	l.must(os.CopyFS(l.dir, os.DirFS(releasedFolder+"/input")))
	l.appendLaterEvents()
	l.fails(1, words("run job.sql --rebuild"), "SQL or the Go API has changed its rows", "run the job once without")
	l.expectParts(l.merger(words("check job.sql --rebuild --discard-other-writes")...), "an older merger")
	l.merger(words("run job.sql --rebuild --discard-other-writes")...)
	l.merger("verify", "job.sql")
	if report := l.merger(words("check job.sql --rebuild")...); strings.Contains(report, "will rebuild") {
		t.Errorf("a restart would rebuild again:\n%s", report)
	}
}
