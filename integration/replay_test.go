package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// These are expressions for a weight. The first fails on a weight with a unit, such as "7 kg", and the second does not.
const (
	plainWeight  = "CAST(v AS INT)"
	mendedWeight = "CAST(REPLACE(v, ' kg', '') AS INT)"
)

const (
	weightsTable   = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v INT, note STRING) WITH ('bucket' = '2'%s);"
	weightsColumns = "id INT, v STRING, note STRING"
	sumsWeights    = ", 'merge-engine' = 'aggregation', 'fields.v.aggregate-function' = 'sum'"
)

// weightsJob writes job.sql from the definitions of t and of the source events, and an expression for the weight.
func (l *lake) weightsJob(table, source, weight string) string {
	return l.write("job.sql", "SET 'execution.checkpointing.interval' = '20 ms';"+table+source+
		"INSERT INTO t SELECT id, "+weight+", note FROM events")
}

// weightChange turns a short form such as "c 1 7kg a" into a Debezium message. The four words are the operation (c for
// an insert, d for a delete), the id, the weight and the note. A dash stands for NULL.
func weightChange(short string) string {
	parts := words(short)
	row := fmt.Sprintf(`{"id":%s,"v":%q,"note":%q}`, parts[1], strings.Replace(parts[2], "kg", " kg", 1), parts[3])
	side := map[string]string{"c": "after", "d": "before"}[parts[0]]
	return fmt.Sprintf(`{"op":%q,%q:%s}`, parts[0], side, strings.ReplaceAll(row, `"-"`, "null"))
}

// Each weight in kg first becomes a dead letter. After the replay, the table must be as if those records had never
// failed.
func TestAReplayedRecordIsMergedInItsOriginalOrder(t *testing.T) {
	t.Parallel()
	table := func(options string) string { return fmt.Sprintf(weightsTable, options) }
	const overwrites = "c 1 7kg a, c 1 9 -, c 2 1 a, c 2 7kg b, c 3 7kg a"
	const deletes = ", c 4 7kg a, d 4 8 -, c 5 1 a, d 5 1kg a, c 5 2 -, c 6 1 a, d 6 1kg a"
	for name, c := range map[string]struct{ table, changes, want string }{
		"deduplicate": {table(""), overwrites + deletes, "1,9, 2,7,b 3,7,a 5,2,"},
		"tie": {
			table(", 'sequence.field' = 'note'"),
			"c 1 7kg a, c 1 9 a, c 2 7kg b, c 2 9 a, c 3 7kg a, d 3 9 a", "1,9,a 2,7,b",
		},
		"partial":   {table(", 'merge-engine' = 'partial-update'"), overwrites, "1,9,a 2,7,b 3,7,a"},
		"first-row": {table(", 'merge-engine' = 'first-row'"), overwrites, "1,7,a 2,1,a 3,7,a"},
		"sum":       {table(sumsWeights), "c 1 7kg a, c 1 9 b, c 2 7kg a, c 2 9 -", "1,16,b 2,16,a"},
		"list": {
			table(sumsWeights + ", 'fields.note.aggregate-function' = 'listagg', " +
				"'fields.note.list-agg-delimiter' = '+'"),
			"c 1 1 a, c 1 2kg b, c 1 4 c", "1,7,a+b+c",
		},
		"removal": {
			table(sumsWeights + ", 'aggregation.remove-record-on-delete' = 'true'"),
			overwrites + deletes, "1,16,a 2,8,b 3,7,a 5,2,",
		},
		"patched": {
			"CREATE TABLE t (id INT, v INT, note STRING) WITH ('row-tracking.enabled' = 'true', " +
				"'data-evolution.enabled' = 'true', 'merger.key' = 'id');",
			overwrites + deletes, "1,9, 2,7,b 3,7,a 5,2,",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			for change := range strings.SplitSeq(c.changes, ",") {
				l.appendLines("events.jsonl", weightChange(change))
			}
			source := sourceInFormat("debezium-json", "events", weightsColumns, deadLetter)
			l.merger("run", l.weightsJob(c.table, source, plainWeight))
			deadLetters := strings.Count(c.changes, "kg")
			l.replays(l.weightsJob(c.table, source, mendedWeight), fmt.Sprintf("default.t,%d,0,0", deadLetters))
			l.expect("SELECT * FROM t ORDER BY id", c.want)
		})
	}
}

// To merge a dead letter in its original order, a replay needs the key's whole history. If that history is gone or does
// not explain the stored row, the dead letter stays, until the user asks for --as-newest.
func TestAReplayKeepsADeadLetterWhoseOrderIsUnknown(t *testing.T) {
	t.Parallel()
	const badRecord, later = `{"id":1,"v":"7 kg"}`, `{"id":1,"v":"9"}`
	for name, c := range map[string]struct {
		// lines is the input of the first run.
		lines []string
		// meanwhile is what happens between the first run and the replay.
		meanwhile func(*lake)
		// why is a phrase of the reason that the replay records in the dead letter.
		why string
		// want is the stored value after that replay.
		want string
	}{
		"the file is gone": {[]string{badRecord, later}, func(l *lake) {
			l.must(os.Remove(filepath.Join(l.dir, "in/b.jsonl")))
		}, "no longer holds", "9"},
		"an UPDATE": {
			[]string{later, badRecord},
			func(l *lake) { l.sql("UPDATE t SET v = 5") },
			"SQL has changed",
			"5",
		},
		"a later dead letter was repaired": {[]string{badRecord, `{"id":1,"v":"nine"}`}, func(l *lake) {
			l.sql("UPDATE t_dead_letters SET `value` = CAST('" + later + "' AS BYTES) WHERE `offset` = 2")
			l.replays("job.sql", "default.t,1,1,0")
		}, "line 2 fails", "9"},
		"a later dead letter was given up": {[]string{badRecord, `{"id":1,"v":"9 kg"}`}, func(l *lake) {
			l.sql("DELETE FROM t_dead_letters WHERE `offset` = 2")
		}, "do not give the stored row", ""},
		"a file with an earlier name came later": {[]string{badRecord}, func(l *lake) {
			l.must(os.Chtimes(l.write("in/a.jsonl", later+"\n"), time.Time{}, time.Now().Add(time.Second)))
			l.merger("run", "job.sql")
		}, "a.jsonl, line 1 has the same key", "9"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			l.write("in/b.jsonl", strings.Join(c.lines, "\n")+"\n")
			source := strings.Replace(jsonSource("events", weightsColumns, deadLetter), "events.jsonl", "in", 1)
			l.merger("run", l.weightsJob(fmt.Sprintf(weightsTable, ""), source, plainWeight))
			c.meanwhile(l)
			job := l.weightsJob(fmt.Sprintf(weightsTable, ""), source, mendedWeight)
			l.replays(job, "default.t,0,0,1")
			l.expect("SELECT v FROM t", c.want)
			reason := l.csv("SELECT reason FROM t_dead_letters")
			if !strings.Contains(reason, c.why) || !strings.Contains(reason, "--as-newest") {
				l.Errorf("the reason lacks %q or the way out: %s", c.why, reason)
			}
			l.merger("replay", job, "--as-newest")
			l.expect("SELECT v FROM t", "7")
		})
	}
}

func TestAReplayOrdersPartitionsByTimeBesideARunningJob(t *testing.T) {
	t.Parallel()
	k := onOwnBroker(t)
	clock := time.Now().Add(-time.Hour)
	send := func(partition int32, id int, weight string) {
		clock = clock.Add(time.Second)
		k.send(&kgo.Record{
			Partition: partition,
			Timestamp: clock,
			Value:     fmt.Appendf(nil, `{"id":%d,"v":%q}`, id, weight),
		})
	}
	send(0, 1, "7 kg")
	send(0, 1, "9")
	send(0, 2, "1")
	send(0, 2, "7 kg")
	send(1, 3, "1")
	send(0, 3, "7 kg")
	send(0, 4, "7 kg")
	send(1, 4, "9")
	table := fmt.Sprintf(weightsTable, "")
	source := k.source(weightsColumns, earliest+", 'format' = 'json', "+deadLetter)
	r := k.start("run", k.weightsJob(table, source, plainWeight))
	k.eventually("the rows and the dead letters", func() bool {
		return k.csv("SELECT COUNT(*) FROM t") == "4" && k.csv("SELECT COUNT(*) FROM t_dead_letters") == "4"
	})
	// Retention removes all records of the key 1, and the record of the key 2 that came before its dead letter.
	k.deleteRecordsBelow(3)

	replay := k.launch("replay", k.weightsJob(table, source, mendedWeight))
	done := make(chan error, 1)
	go func() { done <- replay.wait() }()
	for len(done) == 0 {
		send(1, 5, "1")
		time.Sleep(5 * time.Millisecond)
	}
	k.must(<-done)
	k.must(r.signal(syscall.SIGTERM))
	k.expect("SELECT id, v FROM t WHERE id < 5 ORDER BY id", "1,9 2,7 3,7 4,9")
	k.expect("SELECT `offset` FROM t_dead_letters", "0")
}
