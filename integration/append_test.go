package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A job writes a data-evolution table and a plain append table, and is killed eight times. During each run, an UPDATE
// adds 1 to the oldest rows. Every record and every UPDATE must count exactly once.
func testAppendThroughKills(k *kafkaLake) {
	const rounds, perRound = 8, 2000
	const options = "'data-evolution.nested-field.enabled' = 'true', 'data-evolution.row-sidecar.enabled' = 'true'"
	job := k.write("job.sql", "SET 'execution.checkpointing.interval' = '10 ms';"+
		"CREATE TABLE t (id INT, p INT, n INT, s ROW<a INT, b INT>)"+withDataEvolutionAnd(options)+
		"CREATE TABLE plain (id INT, p INT) PARTITIONED BY (p);"+
		k.source("id INT", "'format' = 'json', "+earliest)+
		"INSERT INTO t (id, p, n) SELECT id, id % 3, 0 FROM events;"+
		"INSERT INTO plain SELECT id, id % 3 FROM events")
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
				// Wait for a commit. A compaction needs several files, and on a busy machine every kill could otherwise
				// come before a commit.
				committed := fmt.Sprint(round*perRound + perRound/2)
				k.eventually("the first half", func() bool { return k.csv("SELECT COUNT(*) FROM plain") == committed })
				k.sql(fmt.Sprint("UPDATE t SET n = n + 1, s.a = n WHERE id < ", perRound,
					"; CALL sys.create_global_index('default.t', 'id', 'btree')"))
			}
			time.Sleep(time.Duration(round) * time.Millisecond)
		}
		k.kill(r)
	}
	k.merger("run", job, "--until-caught-up")
	const count = (rounds + 1) * perRound
	k.expect("SELECT COUNT(*), SUM(id), SUM(n), MAX(_ROW_ID) FROM t",
		fmt.Sprint(count, ",", count*(count-1)/2, ",", rounds*perRound, ",", count-1))
	k.expect(fmt.Sprint("SELECT n, s.a FROM t WHERE id IN (7, ", count-1, ") ORDER BY id"),
		fmt.Sprint(rounds, ",", rounds-1, " 0,"))
	k.expect("SELECT COUNT(*), SUM(id) FROM plain WHERE p = id % 3", fmt.Sprint(count, ",", count*(count-1)/2))
	k.expect("SELECT COUNT(*) > 0 FROM `plain$snapshots` WHERE commit_kind = 'COMPACT'", "true")
	k.merger("verify", job, "--table", "plain")
	k.fails(1, []string{"verify", job, "--table", "t"}, fmt.Sprint("differs from its sources in ", 2*perRound),
		"SQL has changed its rows, in 8 statements")
}

func TestAnAppendTableTakesOnlyInserts(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.appendLines("events.jsonl", `{"op":"c","after":{"id":1,"n":1}}`,
		`{"op":"u","before":{"id":1,"n":1},"after":{"id":1,"n":2}}`, `{"op":"d","before":{"id":1,"n":2}}`)
	job := func(table, options string) string {
		return l.write("job.sql", "CREATE TABLE "+table+" (id INT, n INT)"+options+";"+
			sourceInFormat("debezium-json", "events", "id INT, n INT", "")+
			"INSERT INTO "+table+" VALUES (0, 0); INSERT INTO "+table+" SELECT * FROM events")
	}
	l.fails(1, []string{"run", job("t", "")}, "line 2", "without a primary key cannot take a -U", "ignore-delete")
	l.merger("run", "job.sql", "-D", "merger.on-error=dead-letter")
	l.expect("SELECT n FROM t", "0 1")
	l.expect("SELECT `offset` FROM t_dead_letters ORDER BY 1", "2 3")
	l.merger("run", job("versions", " WITH ('ignore-delete' = 'true')"))
	l.expect("SELECT n FROM versions", "0 1 2")
}

// commitAsAnotherEngine imitates an empty commit by Flink or Spark: it copies the newest snapshot of t to the next id,
// without merger's properties. With expireOthers, it also deletes all earlier snapshots.
func (l *lake) commitAsAnotherEngine(expireOthers bool) {
	newest, err := strconv.Atoi(l.csv("SELECT MAX(snapshot_id) FROM `t$snapshots`"))
	l.must(err)
	path := func(id int) string {
		return filepath.Join(l.warehouse, fmt.Sprint("default.db/t/snapshot/snapshot-", id))
	}
	snapshot := parse(l.readFile(path(newest))).(map[string]any)
	snapshot["id"] = newest + 1
	snapshot["properties"] = nil
	snapshot["uuid"] = nil
	data, err := json.Marshal(snapshot)
	l.must(err)
	l.must(os.WriteFile(path(newest+1), data, 0o600))
	if !expireOthers {
		return
	}
	for id := 1; id <= newest; id++ {
		_ = os.Remove(path(id)) // The snapshot may have expired already.
	}
}

// Other engines may commit to an append table, and their snapshots have no positions. The job must find its positions
// in an earlier snapshot, and must stop if all such snapshots have expired.
func TestPositionsAreFoundBelowOtherEnginesSnapshots(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := func(options string) string {
		return l.write("job.sql",
			"CREATE TABLE t (id INT);"+jsonSource("events", "id INT", options)+"INSERT INTO t SELECT * FROM events")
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
