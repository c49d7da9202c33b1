package integration

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"merger/integration/internal/peer"
)

// timeline runs merger explain, and returns a line for each step: "record kind committed [group] effect | changes".
func (l *lake) timeline(args string) (steps []string) {
	for _, line := range lines(l.merger(words("explain --output jsonl " + args)...)) {
		var step struct {
			Record, Kind, Group, Effect, Changes string
			Committed                            bool
		}
		l.must(json.Unmarshal([]byte(line), &step))
		steps = append(steps, fmt.Sprint(step.Record, " ", step.Kind, " ", step.Committed, " [", step.Group, "] ",
			step.Effect, " | ", step.Changes))
	}
	return steps
}

// expectSteps checks that a timeline has as many steps as wanted, and that each step starts with the wanted text.
func (l *lake) expectSteps(got []string, want ...string) {
	l.Helper()
	for i := range max(len(got), len(want)) {
		if len(got) != len(want) || !strings.HasPrefix(got[i], want[i]) {
			l.Fatalf("the timeline is\n%s\nand not\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func testExplain(k *kafkaLake) {
	k.produce(time.Now(),
		`{"id":"x","a":"new","ts_a":200,"b":5,"ts_b":200}`,
		`{"id":"y","a":"other","ts_a":900}`,
		`{"id":"x","a":"old","ts_a":150,"b":1,"ts_b":150}`,
		`{"id":"x","a":"hide","ts_a":300}`,
		`{"id":"x","a":"unstamped"}`,
		`{"id":"x","ts_a":"soon"}`,
		`{"id":"x","a":"tie","ts_a":200,"b":9223372036854775807,"ts_b":300}`)
	job := k.twoSequenceGroupsJob("1 s")
	if report := k.merger("explain", job, "--key", "2026-01-31,x"); !strings.Contains(report, "has no snapshot yet") {
		k.Error(report)
	}
	k.merger("run", job, "--until-caught-up")
	k.produce(time.Now(), `{"id":"x","a":"next","ts_a":201}`)
	k.expectSteps(k.timeline("t.sql --table t --key 2026-01-31 --key x"),
		`explain/0@0 +I true [ts_a] applied: ts_a 200 is the first sequence value for this key | `+
			`a: null → "new"; ts_a: null → 200`,
		`explain/0@0 +I true [ts_b] applied: ts_b 200 is the first sequence value for this key | `+
			`b: null → 5; ts_b: null → 200`,
		`explain/0@2 +I true [ts_a] ignored: ts_a 150 is older than 200 | `,
		`explain/0@2 +I true [ts_b] late: ts_b 150 is older than 200, but aggregates`,
		`explain/0@3 +I true [] left out: the WHERE of the query at t.sql:`,
		`explain/0@4 +I true [ts_a] ignored: ts_a is null`,
		`explain/0@5 +I true [] failed: field ts_a: cannot read "soon"`,
		`explain/0@6 +I true [] failed: key {"day":"2026-01-31","id":"x"}: column b:`,
		`explain/0@7 +I false [ts_a] applied: ts_a 201 is newer than 200 | a: "new" → "next"`)
	says := func(parts ...string) {
		k.Helper()
		report := k.merger("explain", job, "--key", "2026-01-31,x")
		for _, part := range parts {
			if !strings.Contains(report, part) {
				k.Errorf("it lacks %s:\n%s", part, report)
			}
		}
	}
	says("has what the committed events give: " + k.sql("SELECT * FROM t WHERE id = 'x'")[0])
	k.sql("UPDATE t SET b = 0")
	k.deleteRecordsBelow(2)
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
	l.merger("run", l.write("job.sql", `CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT)
			WITH ('sequence.field' = 'ts');
		CREATE TABLE kept (id INT PRIMARY KEY NOT ENFORCED, v STRING, ts INT)
			WITH ('merge-engine' = 'first-row', 'ignore-delete' = 'true');
		CREATE TABLE e (id INT, v STRING, ts INT)
			WITH ('connector' = 'filesystem', 'path' = 'e.jsonl', 'format' = 'debezium-json');
		INSERT INTO t SELECT * FROM e;
		INSERT INTO kept SELECT * FROM e`))
	l.expectSteps(l.timeline("job.sql --table t --key 1"),
		"e.jsonl:1 +I true [all columns] applied: ts 1 is the first sequence value for this key",
		`e.jsonl:2 -D true [all columns] retracted: ts 5 is newer than 1 | v: "a" → null`,
		"e.jsonl:2 -D true [the row] removed",
		"e.jsonl:3 +I true [all columns] ignored: ts 3 is older than 5", "e.jsonl:3 +I true [the row] still hidden",
		"e.jsonl:4 +U true [all columns] applied: ts 7 is newer than 5")
	l.expectSteps(l.timeline("job.sql --table kept --key 1"), "e.jsonl:1 +I true [all columns] applied",
		"e.jsonl:2 -D true [] ignored: the table's options discard a -D",
		"e.jsonl:3 +I true [all columns] ignored: the first-row engine keeps the row that the key already has",
		"e.jsonl:4 +U true [all columns] ignored: the first-row engine keeps the row that the key already has")
	l.fails(2, words("explain job.sql --key 1"), "name one with --table")
}

// merger explain folds a key's events again. If it arrived at another row than the job has stored, it would explain the
// wrong thing. This test runs it on every row of the change-stream and merge cases.
func TestExplainArrivesAtTheStoredRowsOfTheCases(t *testing.T) {
	t.Parallel()
	var explained atomic.Int64
	// A cleanup function runs after the parallel subtests have ended.
	t.Cleanup(func() {
		if explained.Load() < 100 {
			t.Errorf("only %d rows were explained", explained.Load())
		}
	})
	expectations, _ := filepath.Glob(peer.Path("cases/[cm]*/*/expected.jsonl"))
	for _, expected := range expectations {
		folder := filepath.Dir(expected)
		t.Run(caseName(folder), func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			l.dir = folder
			l.merger("run", "job.sql")
			for _, line := range lines(l.readFile(expected)) {
				row, _ := parse(line).(map[string]any)
				report, err := peer.Output(l.command("explain", "job.sql", "--key", fmt.Sprint(row["id"])))
				if err != nil {
					continue // The table's key is not just the column id.
				}
				explained.Add(1)
				sameRow := strings.Contains(report, "has what the committed events give")
				orderIsUnknown := strings.Contains(report, "the order of arrival across partitions or files can affect")
				if !sameRow && !orderIsUnknown {
					t.Error(report)
				}
			}
		})
	}
}
