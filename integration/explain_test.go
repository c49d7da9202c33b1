package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"merger/integration/internal/peer"
)

// timeline returns a line for each effect.
func (l *lake) timeline(args string) (steps []string) {
	for _, line := range lines(l.merger(words("explain --output jsonl " + args)...)) {
		var step struct {
			Record, Kind, Group, Effect, Changes string
			Committed                            bool
		}
		l.must(json.Unmarshal([]byte(line), &step))
		steps = append(steps, fmt.Sprint(step.Record, " ", step.Kind, " ", step.Committed, " [", step.Group, "] ", step.Effect, " | ", step.Changes))
	}
	return steps
}

func (l *lake) expectSteps(got []string, want ...string) {
	l.Helper()
	for i := range max(len(got), len(want)) {
		if len(got) != len(want) || !strings.HasPrefix(got[i], want[i]) {
			l.Fatalf("the timeline is\n%s\nand not\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func testExplain(k *kafkaLake) {
	k.produce(time.Now(), `{"id":"x","a":"new","ts_a":200,"b":5,"ts_b":200}`, `{"id":"y","a":"other","ts_a":900}`, `{"id":"x","a":"old","ts_a":150,"b":1,"ts_b":150}`,
		`{"id":"x","a":"hide","ts_a":300}`, `{"id":"x","a":"unstamped"}`, `{"id":"x","ts_a":"soon"}`, `{"id":"x","a":"tie","ts_a":200,"b":9223372036854775807,"ts_b":300}`)
	job := k.twoGroups("1 s")
	if told := k.merger("explain", job, "--key", "2026-01-31,x"); !strings.Contains(told, "has no snapshot yet") {
		k.Error(told)
	}
	k.merger("run", job, "--until-caught-up")
	k.produce(time.Now(), `{"id":"x","a":"next","ts_a":201}`)
	k.expectSteps(k.timeline("t.sql --table t --key 2026-01-31 --key x"),
		`explain/0@0 +I true [ts_a] applied: ts_a 200 is the first | a: null → "new"; ts_a: null → 200`,
		`explain/0@0 +I true [ts_b] applied: ts_b 200 is the first | b: null → 5; ts_b: null → 200`,
		`explain/0@2 +I true [ts_a] ignored: ts_a 150 is older than 200 | `,
		`explain/0@2 +I true [ts_b] late: ts_b 150 is older than 200, but aggregates`,
		`explain/0@3 +I true [] left out: the WHERE of the query at t.sql:`,
		`explain/0@4 +I true [ts_a] ignored: ts_a is null`,
		`explain/0@5 +I true [] failed: field ts_a: cannot read "soon"`,
		`explain/0@6 +I true [] failed: key {"day":"2026-01-31","id":"x"}: column b:`,
		`explain/0@7 +I false [ts_a] applied: ts_a 201 is newer than 200 | a: "new" → "next"`)
	says := func(parts ...string) {
		k.Helper()
		told := k.merger("explain", job, "--key", "2026-01-31,x")
		for _, part := range parts {
			if !strings.Contains(told, part) {
				k.Errorf("it lacks %s:\n%s", part, told)
			}
		}
	}
	says("has what the committed events give: " + k.sql("SELECT * FROM t WHERE id = 'x'")[0])
	k.sql("UPDATE t SET b = 0")
	var below kadm.Offsets
	below.AddOffset(k.topic, 0, 2, -1)
	_, err := k.admin.DeleteRecords(k.Context(), below)
	k.must(err)
	says("The committed events give", "SQL has changed its rows", "no longer holds its records below offset 2")
	k.fails(2, words("explain t.sql --key 7"), "one value for each of day, id")
}

func TestExplainFollowsChangeStreams(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.write("e.jsonl", `{"op":"c","after":{"id":1,"v":"a","ts":1}}
{"op":"d","before":{"id":1,"v":"a","ts":5}}
{"op":"c","after":{"id":1,"v":"b","ts":3}}
{"op":"u","before":{"id":2,"v":"c","ts":6},"after":{"id":1,"v":"c","ts":7}}
`)
	l.merger("run", l.write("job.sql", `CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT) WITH ('sequence.field' = 'ts');
		CREATE TABLE kept (id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT) WITH ('merge-engine' = 'first-row', 'ignore-delete' = 'true');
		CREATE TABLE e (id INT, v STRING, ts INT) WITH ('connector' = 'filesystem', 'path' = 'e.jsonl', 'format' = 'debezium-json');
		INSERT INTO t SELECT * FROM e; INSERT INTO kept SELECT * FROM e`))
	l.expectSteps(l.timeline("job.sql --table t --key 1"),
		"e.jsonl:1 +I true [all columns] applied: ts 1 is the first",
		`e.jsonl:2 -D true [all columns] retracted: ts 5 is newer than 1 | v: "a" → null`, "e.jsonl:2 -D true [the row] removed",
		"e.jsonl:3 +I true [all columns] ignored: ts 3 is older than 5", "e.jsonl:3 +I true [the row] still hidden",
		"e.jsonl:4 +U true [all columns] applied: ts 7 is newer than 5")
	l.expectSteps(l.timeline("job.sql --table kept --key 1"), "e.jsonl:1 +I true [all columns] applied", "e.jsonl:2 -D true [] ignored: the table's options discard a -D",
		"e.jsonl:3 +I true [all columns] ignored: the first row stands", "e.jsonl:4 +U true [all columns] ignored: the first row stands")
	l.fails(2, words("explain job.sql --key 1"), "name one with --table")
}

// A timeline that ends in another row than the job's would explain the wrong thing.
func TestExplainEndsInTheRowsOfTheCases(t *testing.T) {
	t.Parallel()
	jobs, _ := filepath.Glob(peer.Path("cases/[cm]*/*/job.sql"))
	explained := 0
	for _, job := range jobs {
		l := newLake(t)
		folder := filepath.Dir(job)
		l.dir = folder
		expected, err := os.ReadFile(filepath.Join(folder, "expected.jsonl"))
		if _, runErr := peer.Output(l.command("run", job)); err != nil || runErr != nil {
			continue
		}
		for _, line := range lines(string(expected)) {
			row, _ := parse(line).(map[string]any)
			// It refuses a table whose key is not just that column.
			if told, err := peer.Output(l.command("explain", job, "--key", fmt.Sprint(row["id"]))); err == nil {
				explained++
				if !strings.Contains(told, "has what the committed events give") && !strings.Contains(told, "the order between partitions can show") {
					t.Errorf("%s:\n%s", folder, told)
				}
			}
		}
	}
	if explained < 100 {
		t.Errorf("only %d rows were explained", explained)
	}
}
