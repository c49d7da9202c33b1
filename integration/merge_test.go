package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// Each story is a fault that users of other systems have met. Its steps are separated by |. A step is events, as rows
// of values whose first is the row kind; or a statement; or "= rows"; or "! phrases" for an error of the step before.
// Every step is a process of its own, which rebuilds its state from the table.
var stories = []struct{ name, columns, options, steps string }{
	{"a delete remembers its version", "s INT, v STRING", group("s", "v") + ", 'partial-update.remove-record-on-sequence-group' = 's'",
		"('+I', 1, 5, 'a') | ('-D', 1, 9, 'a'), ('+I', 2, 1, 'other') | compact | ('+I', 1, 7, 'b') | = 2,1,other | ('+I', 1, 10, 'c') | = 1,10,c 2,1,other"},
	{"first_value ignores compaction", "s INT, v STRING", group("s", "v") + function("v", "first_value"),
		"('+I', 1, 30, 'c'), ('+I', 1, 10, 'a') | compact | ('+I', 1, 20, 'b') | = 1,30,a"},
	{"a late record counts in a sum", "s INT, n INT, v STRING", group("s", "n,v") + function("n", "sum"),
		"('+I', 1, 2, 10, 'new') | ('+I', 1, 1, 5, 'old') | = 1,2,15,new"},
	{"retractions alone in a commit", "s INT, n INT", group("s", "n") + function("n", "sum"),
		"('+I', 1, 1, 10) | ('-U', 1, 1, 3), ('-U', 1, 1, 4) | = 1,1,3 | compact | = 1,1,3"},
	{"an update in a later commit", "s INT, n INT", group("s", "n") + function("n", "sum"),
		"('+I', 1, 1, 10) | ('-U', 1, 1, 10), ('+U', 1, 2, 7) | = 1,2,7"},
	{"an update is no delete", "s INT, a STRING, t INT, b STRING",
		group("s", "a") + ", 'fields.t.sequence-group' = 'b', 'partial-update.remove-record-on-sequence-group' = 's'",
		"('+I', 1, 1, 'x', 1, 'kept') | ('-U', 1, 1, 'x', NULL, NULL), ('+U', 1, 2, 'y', NULL, NULL) | = 1,2,y,1,kept"},
	{"an owner hides and keeps", "s INT, a STRING, t INT, b STRING", group("s", "a") + ", 'fields.t.sequence-group' = 'b', 'merger.row-owner' = 's'",
		"('+I', 1, NULL, NULL, 1, 'kept') | = | ('+I', 1, 1, 'x', NULL, NULL) | ('-D', 1, 2, 'x', NULL, NULL) | compact | = | " +
			"('+I', 1, 3, 'z', NULL, NULL) | = 1,3,z,1,kept"},
	{"an INT sum overflows", "n INT", aggregation + function("n", "sum"),
		`('+I', 1, 2147483647) | ('+I', 2, 1), ('+I', 1, 1) | ! row 2; key {"k":1}; column n; overflow | = 1,2147483647`},
	{"a DECIMAL sum overflows", "n DECIMAL(20, 0)", aggregation + function("n", "sum"),
		"('+I', 1, 99999999999999999999) | ('+I', 1, 1) | ! overflow; DECIMAL(20, 0) | = 1,99999999999999999999"},
	{"listagg compares whole tokens", "v STRING", aggregation + function("v", "listagg") + ", 'fields.v.distinct' = 'true'",
		`('+I', 1, 'red') | ('+I', 1, 're'), ('+I', 1, 'red') | = 1,"red,re"`},
	{"bytes compare by value", "c ARRAY<BYTES>, m MAP<BYTES, INT>", aggregation + function("c", "collect") + function("m", "merge_map") +
		", 'fields.c.distinct' = 'true'",
		`('+I', 1, ARRAY[X'01'], MAP[X'01', 1]) | ('+I', 1, ARRAY[X'01'], MAP[X'01', 2]) | = 1,"[""AQ==""]","{""AQ=="":2}"`},
	{"the limit stops only new keys", "r ARRAY<ROW<i INT, n INT>>",
		aggregation + function("r", "nested_update") + ", 'fields.r.nested-key' = 'i', 'fields.r.count-limit' = '1'",
		`('+I', 1, ARRAY[ROW(1, 1)]) | ('+I', 1, ARRAY[ROW(2, 2), ROW(1, 3)]) | = 1,"[{""i"":1,""n"":3}]"`},
	{"nested rows that UPDATE has set keep their keys", "r ARRAY<ROW<i INT, n INT>>", aggregation + function("r", "nested_update") + ", 'fields.r.nested-key' = 'i'",
		`('+I', 1, NULL) | UPDATE t SET r = ARRAY[ROW(3, 0), ROW(2, 0), ROW(1, 0)] | ('+I', 1, ARRAY[ROW(3, 7)]) | ` +
			`= 1,"[{""i"":1,""n"":0},{""i"":2,""n"":0},{""i"":3,""n"":7}]"`},
	{"a damaged bitmap is refused at once", "b BYTES", aggregation + function("b", "rbm32"), "('+I', 1, X'0102') | ! not a serialised RoaringBitmap | ="},
	{"UPDATE sets and keeps sequences", "s INT, n INT, v STRING", group("s", "n,v") + function("n", "sum"),
		"('+I', 1, 5, 10, 'a'), ('+I', 2, 5, 10, 'a') | UPDATE t SET n = n * 2, v = NULL WHERE k = 1 | = 1,5,20, 2,5,10,a | " +
			"('+I', 1, 4, 1, 'late') | = 1,5,21, 2,5,10,a | UPDATE t SET k = 3 | ! key column k"},
	{"DELETE remembers sequences", "s INT, n INT", group("s", "n") + function("n", "sum"),
		"('+I', 1, 5, 10), ('+I', 2, 5, 10) | DELETE FROM t WHERE k < 2 | ('+I', 2, 6, 1) | compact | ('+I', 1, 5, 3) | = 2,6,11 | " +
			"('+I', 1, 6, 7) | = 1,6,7 2,6,11"},
	{"a tombstone is kept for ever", "s INT", "'sequence.field' = 's'", "('-D', 1, 9), ('+I', 2, 1) | compact | ('+I', 1, 7) | = 2,1"},
	{"a tombstone expires", "s INT", "'sequence.field' = 's', 'merger.tombstone-ttl' = '0 ms'", "('-D', 1, 9) | = | ('+I', 1, 7) | = 1,7"},
	{"a retraction leaves NOT NULL empty", "s INT, v STRING NOT NULL", group("s", "v"), "('+I', 1, 1, 'a') | ('-D', 1, 2, 'a') | ! NOT NULL column v | = 1,1,a"},
}

const aggregation = "'merge-engine' = 'aggregation'"

func group(sequence, members string) string {
	return fmt.Sprintf("'merge-engine' = 'partial-update', 'fields.%s.sequence-group' = '%s'", sequence, members)
}

func function(column, name string) string {
	return fmt.Sprintf(", 'fields.%s.aggregate-function' = '%s'", column, name)
}

func TestMergeStories(t *testing.T) {
	t.Parallel()
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			l := newLake(t)
			l.sql(fmt.Sprintf("CREATE TABLE t (op STRING, k INT PRIMARY KEY NOT ENFORCED, %s) WITH ('bucket' = '1', 'rowkind.field' = 'op', %s)",
				story.columns, story.options))
			query := selectAllButKind(l)
			steps := strings.Split(story.steps, " | ")
			for i, step := range steps {
				if step[0] == '(' {
					step = "INSERT INTO t VALUES " + step
				}
				switch {
				case step[0] == '!':
				case step[0] == '=':
					l.expect(query, strings.TrimSpace(step[1:]))
				case step == "compact":
					l.sql("CALL sys.compact('default.t')")
				case i+1 < len(steps) && steps[i+1][0] == '!':
					l.fails(0, []string{"sql", step}, strings.Split(steps[i+1][2:], "; ")...)
				default:
					l.sql(step)
				}
			}
		})
	}
}

func selectAllButKind(l *lake) string {
	var names []string
	for _, line := range l.sql("DESCRIBE t")[1:] {
		names = append(names, parse(line).(map[string]any)["name"].(string))
	}
	return "SELECT " + strings.Join(names, ", ") + " FROM t ORDER BY k"
}

func TestAbsentIsNotNull(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{"keep": "1,,2", "null": "1,,"} {
		l := newLake(t)
		l.write("in.jsonl", `{"k":1,"a":1,"b":2}`+"\n"+`{"k":1,"a":null}`)
		l.merger("run", "-D", "merger.absent-field="+setting, l.write("job.sql", `CREATE TABLE t (k INT PRIMARY KEY NOT ENFORCED, a BIGINT, b INT);
			CREATE TABLE s (k INT, a INT, b INT) `+fileSource("in.jsonl", "json")+"; INSERT INTO t SELECT k, a + 0, b FROM s"))
		l.expect("SELECT * FROM t", want)
	}
}

// A rebuild must see a delete whose row a compaction has since dropped.
func TestStaleStateMissesNoDelete(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", sumTable("t")+"CREATE TABLE s (id INT, n INT) "+fileSource("in", "csv")+"; INSERT INTO t SELECT * FROM s")
	l.write("in/1.csv", "1,10\n")
	l.merger("run", job)
	l.sql("DELETE FROM t; INSERT INTO t VALUES (2, 0), (3, 0), (4, 0), (5, 0), (6, 0); CALL sys.compact('default.t')")
	l.expect("SELECT SUM(deleted_record_count) FROM `t$partitions`", "0")
	l.write("in/2.csv", "1,1\n")
	l.merger("run", job)
	l.expect("SELECT n FROM t WHERE id = 1", "1")
}

func TestCompactionDropsTombstonesPastTheirTime(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	job := l.write("job.sql", `CREATE TABLE t (op STRING, k INT PRIMARY KEY NOT ENFORCED, s INT) WITH ('bucket' = '1', 'rowkind.field' = 'op',
		'sequence.field' = 's', 'merger.tombstone-ttl' = '1 h', 'compaction.max-size-amplification-percent' = '0');
		CREATE TABLE s (op STRING, k INT, s INT) `+fileSource("in", "csv")+"; INSERT INTO t SELECT * FROM s")
	start := time.Now().Add(-24 * time.Hour)
	for i, step := range []struct {
		after               time.Duration
		events, rows, total string
	}{
		{0, "-D,1,9\n+I,2,1\n", "2,1", "2"},
		{30 * time.Minute, "+I,1,7\n+I,2,2\n", "2,2", "2"},
		{2 * time.Hour, "+I,2,3\n", "2,3", "1"},
		{2 * time.Hour, "+I,1,7\n", "1,7 2,3", "2"},
	} {
		l.must(os.Chtimes(l.write(fmt.Sprint("in/", i), step.events), start, start.Add(step.after)))
		l.merger("run", job)
		l.expect("SELECT k, s FROM t ORDER BY k", step.rows)
		l.expect("SELECT SUM(record_count) FROM `t$files`", step.total)
	}
}
