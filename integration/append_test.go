package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A job feeds a data-evolution table and a plain one through kills, while statements add 1 to the rows that are there first.
func testAppendThroughKills(k *kafkaLake) {
	const rounds, perRound = 8, 2000
	job := k.write("job.sql", "SET 'execution.checkpointing.interval' = '10 ms'; CREATE TABLE t (id INT, p INT, n INT, s ROW<a INT, b INT>)"+
		evolvingWith("'data-evolution.nested-field.enabled' = 'true', 'data-evolution.row-sidecar.enabled' = 'true'")+
		"CREATE TABLE plain (id INT, p INT) PARTITIONED BY (p);"+k.source("id INT", "'format' = 'json', "+earliest)+
		"INSERT INTO t (id, p, n) SELECT id, id % 3, 0 FROM events; INSERT INTO plain SELECT id, id % 3 FROM events")
	send := func(from, count int) {
		var records []*kgo.Record
		for id := from; id < from+count; id++ {
			records = append(records, &kgo.Record{Partition: int32(id % 2), Value: fmt.Appendf(nil, `{"id":%d}`, id)})
		}
		k.send(records...)
	}
	send(0, perRound)
	k.merger("run", job, "--until-caught-up")
	for round := 1; round <= rounds; round++ {
		r := k.start("run", job)
		for part := range 10 {
			send(round*perRound+part*perRound/10, perRound/10)
			if part == 4 {
				// A compaction needs several files, and on a busy machine every kill could come before a commit.
				committed := fmt.Sprint(round*perRound + perRound/2)
				k.eventually("the first half", func() bool { return k.csv("SELECT COUNT(*) FROM plain") == committed })
				k.sql(fmt.Sprint("UPDATE t SET n = n + 1, s.a = n WHERE id < ", perRound, "; CALL sys.create_global_index('default.t', 'id', 'btree')"))
			}
			time.Sleep(time.Duration(round) * time.Millisecond)
		}
		k.kill(r)
	}
	k.merger("run", job, "--until-caught-up")
	const count = (rounds + 1) * perRound
	k.expect("SELECT COUNT(*), SUM(id), SUM(n), MAX(_ROW_ID) FROM t", fmt.Sprint(count, ",", count*(count-1)/2, ",", rounds*perRound, ",", count-1))
	k.expect(fmt.Sprint("SELECT n, s.a FROM t WHERE id IN (7, ", count-1, ") ORDER BY id"), fmt.Sprint(rounds, ",", rounds-1, " 0,"))
	k.expect("SELECT COUNT(*), SUM(id) FROM plain WHERE p = id % 3", fmt.Sprint(count, ",", count*(count-1)/2))
	k.expect("SELECT COUNT(*) > 0 FROM `plain$snapshots` WHERE commit_kind = 'COMPACT'", "true")
	k.merger("verify", job, "--table", "plain")
	k.fails(1, []string{"verify", job, "--table", "t"}, fmt.Sprint("differs from its sources in ", 2*perRound), "SQL has changed its rows, in 8 statements")
}

func TestAnAppendTableTakesOnlyInserts(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"op":"c","after":{"id":1,"n":1}}`, `{"op":"u","before":{"id":1,"n":1},"after":{"id":1,"n":2}}`, `{"op":"d","before":{"id":1,"n":2}}`)
	job := func(table, options string) string {
		return l.write("job.sql", "CREATE TABLE "+table+" (id INT, n INT)"+options+";"+strings.Replace(jsonSource("events", "id INT, n INT", ""), "'json'", "'debezium-json'", 1)+
			"INSERT INTO "+table+" VALUES (0, 0); INSERT INTO "+table+" SELECT * FROM events")
	}
	l.fails(1, []string{"run", job("t", "")}, "line 2", "without a primary key cannot take a -U", "ignore-delete")
	l.merger("run", "job.sql", "-D", "merger.on-error=dead-letter")
	l.expect("SELECT n FROM t", "0 1")
	l.expect("SELECT `offset` FROM t_dead_letters ORDER BY 1", "2 3")
	l.merger("run", job("versions", " WITH ('ignore-delete' = 'true')"))
	l.expect("SELECT n FROM versions", "0 1 2")
}

// commitAsAnotherEngine repeats the newest snapshot of t without merger's properties, and may expire the others.
func (l *lake) commitAsAnotherEngine(expires bool) {
	id, _ := strconv.Atoi(l.csv("SELECT MAX(snapshot_id) FROM `t$snapshots`"))
	path := func(id int) string {
		return filepath.Join(l.warehouse, fmt.Sprint("default.db/t/snapshot/snapshot-", id))
	}
	data, err := os.ReadFile(path(id))
	l.must(err)
	snapshot := parse(string(data)).(map[string]any)
	snapshot["id"], snapshot["properties"], snapshot["uuid"] = id+1, nil, nil
	data, _ = json.Marshal(snapshot)
	for l.must(os.WriteFile(path(id+1), data, 0o600)); expires && id > 0; id-- {
		_ = os.Remove(path(id))
	}
}

func TestPositionsAreFoundBelowOtherEnginesSnapshots(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := func(options string) string {
		return l.write("job.sql", "CREATE TABLE t (id INT);"+jsonSource("events", "id INT", options)+"INSERT INTO t SELECT * FROM events")
	}
	for id := range 2 {
		l.appendLines("events.jsonl", fmt.Sprintf(`{"id":%d}`, id))
		l.merger("run", job(""))
		l.commitAsAnotherEngine(false)
		l.commitAsAnotherEngine(false)
		l.sql("CALL sys.expire_snapshots('default.t', 1)")
	}
	l.merger("run", "job.sql")
	l.expect("SELECT id FROM t", "0 1")

	l.commitAsAnotherEngine(true)
	for range 2 {
		l.fails(1, words("run job.sql"), "has expired every snapshot", "events", "merger.source-name")
		l.sql("INSERT INTO t VALUES (9)")
	}
	l.merger("run", job("'merger.source-name' = 'again'"))
	l.expect("SELECT id FROM t", "0 1 9 9 0 1")
}

func TestParquetFilesAreASource(t *testing.T) {
	t.Parallel()
	type row struct {
		ID    uint32                `parquet:"id"`
		Tags  []string              `parquet:"tags"`
		At    time.Time             `parquet:"at,timestamp(nanosecond)"`
		Inner *struct{ B, A int64 } `parquet:"inner"`
	}
	l := newLake(t)
	write := func(name string, from, count int) {
		rows := make([]row, count)
		for i := range rows {
			rows[i] = row{ID: uint32(from + i), Tags: []string{"a", "b"}[:i%3], At: time.Unix(int64(i), 1e6)}
		}
		rows[0].Inner = &struct{ B, A int64 }{1, 2}
		l.must(parquet.WriteFile(l.write(name, ""), rows, parquet.MaxRowsPerRowGroup(3000)))
	}
	source := func(columns string) string {
		return "CREATE TABLE files (" + columns + ") WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'parquet');"
	}
	job := func(expression string) string {
		return l.write("job.sql", "CREATE TABLE t (id BIGINT, tags INT, `at` TIMESTAMP(3), a BIGINT, absent INT)"+evolving+
			source("id BIGINT, tags ARRAY<STRING>, `at` TIMESTAMP(3), `inner` ROW<A BIGINT>")+
			"INSERT INTO t SELECT "+expression+", CARDINALITY(tags), `at`, `inner`.A, CAST(NULL AS INT) FROM files")
	}
	write("in/1.parquet", 0, 10_000)
	// The job stops inside a row group, and goes on from there.
	l.fails(1, []string{"run", job("id + 0 / (id - 7000)")}, "1.parquet, row 7001", "division by zero")
	l.expect("SELECT COUNT(*) FROM t", "7000")
	write("in/2.parquet", 10_000, 5)
	for range 2 {
		l.merger("run", job("id"))
	}
	l.merger("verify", "job.sql")
	l.expect("SELECT COUNT(*), SUM(id - _ROW_ID), SUM(tags), MAX(`at`), SUM(a), COUNT(absent) FROM t", "10005,0,10003,1970-01-01T02:46:39.001,4,0")
	l.expect(source("id BIGINT")+"MERGE INTO t USING files s ON t.id = s.id + 5 WHEN MATCHED THEN UPDATE SET absent = 1; SELECT SUM(absent) FROM t", "10000")
	l.failsSQL(1, source("id INT")+"INSERT OVERWRITE t (id) SELECT id FROM files", "1.parquet", "column id is BIGINT, which INT cannot hold")
	write("in/2.parquet", 10_000, 6)
	l.fails(1, words("run job.sql"), "2.parquet has changed")
	l.write("in/0.parquet", "id,n\n1,2\n")
	l.failsSQL(1, source("id BIGINT")+"INSERT OVERWRITE t (id) SELECT id FROM files", "0.parquet")
}
