package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const twoGroups = `'merge-engine' = 'partial-update', 'fields.a_ts.sequence-group' = 'a', 'fields.b_ts.sequence-group' = 'b', 'fields.b.aggregate-function' = 'sum'`

func TestAPatchWritesOnlyItsColumns(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT, a STRING, a_ts INT, b INT, b_ts INT, z BLOB)" + evolvingWith(twoGroups+", 'merger.key' = 'id', 'target-file-row-num' = '2'") +
		"INSERT INTO t (id, z) VALUES (1, X'61'), (2, X'62'), (3, X'63');" +
		"INSERT INTO t (id, a, a_ts) VALUES (1, 'new', 5), (1, 'late', 4), (4, 'only', 1); INSERT INTO t (id, b, b_ts) VALUES (3, 1, 2), (3, 2, 1);" +
		"INSERT INTO t (id, a, a_ts) VALUES (1, 'later', 3)")
	l.expect("SELECT first_row_id, ARRAY_JOIN(write_cols, '+') FROM `t$files` WHERE max_sequence_number > 1 AND first_row_id < 3 ORDER BY 1", "0,a+a_ts 2,b+b_ts")
	const query = "SELECT id, a, b, CAST(z AS STRING) FROM t ORDER BY id"
	l.expect(query, "1,new,,a 2,,,b 3,,3,c 4,only,,")

	// A deleted key is remembered through new row ids, a new definition and the loss of local state.
	l.sql("DELETE FROM t WHERE id = 1; UPDATE t SET z = X'7a' WHERE id = 2;" + materialise + "ALTER TABLE t MODIFY a_ts BIGINT")
	l.expect("INSERT INTO t (id, a, a_ts) VALUES (1, 'late', 5);"+query, "2,,,z 3,,3,c 4,only,,")
	l.must(os.RemoveAll(l.state))
	l.expect("INSERT INTO t (id, a, a_ts) VALUES (1, 'back', 6), (2, 'two', 1);"+query, "1,back,, 2,two,,z 3,,3,c 4,only,,")
	l.expect("CALL sys.rollback_to(`table` => 'default.t', snapshot_id => 2); INSERT INTO t (id, b, b_ts) VALUES (1, 7, 1);"+query, "1,new,7,a 2,,,b 3,,,c 4,only,,")
	l.commitAsAnotherEngine(false)
	l.failsSQL(1, "INSERT INTO t (id) VALUES (9)", "another engine")
}

func TestAPatchThatCannotBeMergedIsADeadLetter(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", "CREATE TABLE t (id INT, n TINYINT)"+evolvingWith("'merger.key' = 'id', 'merge-engine' = 'aggregation', 'fields.n.aggregate-function' = 'sum'")+
		jsonSource("events", "id INT, n TINYINT", "'merger.on-error' = 'dead-letter'")+"INSERT INTO t SELECT * FROM events")
	l.appendLines("events.jsonl", `{"id":1,"n":100}`, `{"id":1,"n":100}`, `{"id":1,"n":1}`)
	l.merger("run", job)
	l.appendLines("events.jsonl", `{"id":1,"n":100}`, `{"id":1,"n":1}`, `{"id":null,"n":1}`)
	l.merger("run", job)
	l.expect("SELECT * FROM t", "1,102")
	l.expect("SELECT COUNT(*) FROM t_dead_letters", "3")
	l.merger("verify", job)
}

// One job feeds a key table and a patched one through kills, compactions and new row ids.
func testPatchesThroughKills(k *kafkaLake) {
	const rounds, perRound, keys = 8, 1500, 700
	const columns, query = "id INT, a STRING, a_ts INT, b INT, b_ts INT", "SELECT id, a, a_ts, b, b_ts, z, v[1] AS v FROM "
	job := "SET 'execution.checkpointing.interval' = '10 ms'; CREATE TABLE keyed (" + columns + ", z BYTES, v ARRAY<INT>, PRIMARY KEY (id) NOT ENFORCED) WITH (" + twoGroups + ");" +
		"CREATE TABLE t (" + columns + ", z BLOB, v VECTOR<INT, 1>)" + evolvingWith(twoGroups+", 'merger.key' = 'id', 'target-file-row-num' = '200', 'vector.file.format' = 'parquet'") +
		k.source("n INT", "'format' = 'json', "+earliest)
	for _, table := range words("keyed t") {
		job += strings.NewReplacer("$", table, "KEY", fmt.Sprint("n * 31 % ", keys)).Replace(`
			INSERT INTO $ (id, a, a_ts) SELECT KEY, CAST(n AS STRING), n * 7919 % 100003 FROM events WHERE n % 3 = 0;
			INSERT INTO $ (id, b, b_ts) SELECT KEY, n, n FROM events;
			INSERT INTO $ (id, z, v) SELECT KEY, CAST(CAST(KEY AS STRING) AS BYTES), ARRAY[KEY] FROM events WHERE n % 11 = 0;`)
	}
	job = k.write("job.sql", job)
	k.merger("run", job, "--until-caught-up")
	for round := range rounds {
		r := k.start("run", job)
		for part := range 10 {
			var records []*kgo.Record
			for i := range perRound / 10 {
				records = append(records, &kgo.Record{Partition: int32(i % 2), Value: fmt.Appendf(nil, `{"n":%d}`, round*perRound+part*perRound/10+i)})
			}
			k.send(records...)
			if part == 4 {
				k.awaitCommits(r, 1)
				k.sql("DELETE FROM t WHERE id = -1; INSERT INTO t (id, a, a_ts) VALUES (-1, 'x', " + fmt.Sprint(round) + "); DELETE FROM t WHERE id = -1;" + []string{compactT, materialise}[round%2])
			}
			time.Sleep(time.Duration(round) * time.Millisecond)
		}
		k.kill(r)
		if round%3 == 1 {
			k.must(os.RemoveAll(k.state))
		}
	}
	k.merger("run", job, "--until-caught-up")
	const count = rounds * perRound
	k.expect("SELECT COUNT(*), SUM(b) FROM t", fmt.Sprint(keys, ",", count*(count-1)/2))
	sameRows(k.T, "the patched table", k.sql(query+"t"), k.sql(query+"keyed"))
}
