package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// twoSequenceGroups holds the options of a table with the groups a, ordered by a_ts, and b, ordered by b_ts. The column
// b is a sum.
const twoSequenceGroups = `'merge-engine' = 'partial-update', 'fields.a_ts.sequence-group' = 'a',
	'fields.b_ts.sequence-group' = 'b', 'fields.b.aggregate-function' = 'sum'`

// In a data-evolution table with a 'merger.key', an event for an existing key is a patch: it rewrites only the columns
// that it changes.
func TestAPatchWritesOnlyItsColumns(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql("CREATE TABLE t (id INT, a STRING, a_ts INT, b INT, b_ts INT, z BLOB)" +
		withDataEvolutionAnd(twoSequenceGroups+", 'merger.key' = 'id', 'target-file-row-num' = '2'") +
		"INSERT INTO t (id, z) VALUES (1, X'61'), (2, X'62'), (3, X'63');" +
		"INSERT INTO t (id, a, a_ts) VALUES (1, 'new', 5), (1, 'late', 4), (4, 'only', 1); " +
		"INSERT INTO t (id, b, b_ts) VALUES (3, 1, 2), (3, 2, 1);" +
		"INSERT INTO t (id, a, a_ts) VALUES (1, 'later', 3)")
	l.expect("SELECT first_row_id, ARRAY_JOIN(write_cols, '+') FROM `t$files` "+
		"WHERE max_sequence_number > 1 AND first_row_id < 3 ORDER BY 1", "0,a+a_ts 2,b+b_ts")
	const query = "SELECT id, a, b, CAST(z AS STRING) FROM t ORDER BY id"
	l.expect(query, "1,new,,a 2,,,b 3,,3,c 4,only,,")

	// The sequence of a deleted key is remembered through new row ids, a change of schema and the loss of local state.
	l.sql("DELETE FROM t WHERE id = 1; UPDATE t SET z = X'7a' WHERE id = 2;" + materializeDeletions +
		"ALTER TABLE t MODIFY a_ts BIGINT")
	l.expect("INSERT INTO t (id, a, a_ts) VALUES (1, 'late', 5);"+query, "2,,,z 3,,3,c 4,only,,")
	l.must(os.RemoveAll(l.state))
	l.expect("INSERT INTO t (id, a, a_ts) VALUES (1, 'back', 6), (2, 'two', 1);"+query,
		"1,back,, 2,two,,z 3,,3,c 4,only,,")
	l.expect("CALL sys.rollback_to(`table` => 'default.t', snapshot_id => 2); "+
		"INSERT INTO t (id, b, b_ts) VALUES (1, 7, 1);"+query, "1,new,7,a 2,,,b 3,,,c 4,only,,")
	l.commitAsAnotherEngine(false)
	l.failsSQL(1, "INSERT INTO t (id) VALUES (9)", "another engine")
}

func TestAPatchThatCannotBeMergedIsADeadLetter(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", "CREATE TABLE t (id INT, n TINYINT)"+
		withDataEvolutionAnd("'merger.key' = 'id', "+aggregation+andAggregate("n", "sum"))+
		jsonSource("events", "id INT, n TINYINT", deadLetter)+
		"INSERT INTO t SELECT * FROM events")
	l.appendLines("events.jsonl", `{"id":1,"n":100}`, `{"id":1,"n":100}`, `{"id":1,"n":1}`)
	l.merger("run", job)
	l.appendLines("events.jsonl", `{"id":1,"n":100}`, `{"id":1,"n":1}`, `{"id":null,"n":1}`)
	l.merger("run", job)
	l.expect("SELECT * FROM t", "1,102")
	l.expect("SELECT COUNT(*) FROM t_dead_letters", "3")
	l.merger("verify", job)
}

// One job writes the same events to a primary-key table and to a patched table, which is a data-evolution table with a
// 'merger.key'. The job is killed eight times, while statements compact the patched table and change its row ids. Both
// tables must end with the same rows.
func testPatchesThroughKills(k *kafkaLake) {
	const rounds, perRound, keys = 8, 1500, 700
	const columns = "id INT, a STRING, a_ts INT, b INT, b_ts INT"
	const query = "SELECT id, a, a_ts, b, b_ts, z, v[1] AS v FROM "
	const patching = ", 'merger.key' = 'id', 'target-file-row-num' = '200', 'vector.file.format' = 'parquet'"
	job := "SET 'execution.checkpointing.interval' = '10 ms';" +
		"CREATE TABLE keyed (" + columns + ", z BYTES, v ARRAY<INT>, PRIMARY KEY (id) NOT ENFORCED) " +
		"WITH (" + twoSequenceGroups + ");" +
		"CREATE TABLE t (" + columns + ", z BLOB, v VECTOR<INT, 1>)" +
		withDataEvolutionAnd(twoSequenceGroups+patching) +
		k.source("n INT", "'format' = 'json', "+earliest)
	for _, table := range words("keyed t") {
		job += strings.NewReplacer("$", table, "KEY", fmt.Sprint("n * 31 % ", keys)).Replace(`
			INSERT INTO $ (id, a, a_ts) SELECT KEY, CAST(n AS STRING), n * 7919 % 100003 FROM events WHERE n % 3 = 0;
			INSERT INTO $ (id, b, b_ts) SELECT KEY, n, n FROM events;
			INSERT INTO $ (id, z, v) SELECT KEY, CAST(CAST(KEY AS STRING) AS BYTES), ARRAY[KEY] FROM events
			WHERE n % 11 = 0;`)
	}
	job = k.write("job.sql", job)
	k.merger("run", job, "--until-caught-up")
	for round := range rounds {
		r := k.start("run", job)
		for part := range 10 {
			var records []*kgo.Record
			for i := range perRound / 10 {
				records = append(records, &kgo.Record{
					Partition: int32(i % 2),
					Value:     fmt.Appendf(nil, `{"n":%d}`, round*perRound+part*perRound/10+i),
				})
			}
			k.send(records...)
			if part == 4 {
				k.awaitCommits(r, 1)
				insert := fmt.Sprintf("INSERT INTO t (id, a, a_ts) VALUES (-1, 'x', %d);", round)
				maintenance := []string{compactT, materializeDeletions}[round%2]
				k.sql("DELETE FROM t WHERE id = -1;" + insert + "DELETE FROM t WHERE id = -1;" + maintenance)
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
