package runtime

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"merger/config"
	"merger/internal/decode"
	"merger/internal/source"
	"merger/internal/sql"
	"merger/internal/value"
)

// routing is a converter for a job with one table for each of some filters, which notes what becomes of a record.
type routing struct {
	*converter
	// chosen lists the feeds that the dispatcher has chosen for the last change.
	chosen []int
	// outcome has a line for each event and each error of the last record.
	outcome []string
}

func newRouting(t *testing.T, format, key string, filters []string) *routing {
	script := "SET 'merger.on-error' = 'dead-letter';" +
		"CREATE TABLE events (id INT, kind STRING, n INT, note STRING) WITH ('connector' = 'kafka', " +
		"'topic' = 'events', 'properties.bootstrap.servers' = '127.0.0.1:1', 'format' = '" + format + "', " +
		"'scan.startup.mode' = 'earliest-offset');"
	for i, filter := range filters {
		script += fmt.Sprintf("CREATE TABLE t%d (id INT, kind STRING, n INT, PRIMARY KEY (%s) NOT ENFORCED);", i, key)
		script += fmt.Sprintf("INSERT INTO t%d SELECT id, kind, n FROM events WHERE %s;", i, filter)
	}
	statements, err := sql.Parse("job.sql", script, nil)
	if err != nil {
		t.Fatal(err)
	}
	session, err := config.NewSession(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := session.Plan(t.Context(), statements)
	if err != nil {
		t.Fatal(err)
	}
	r := &routing{}
	r.converter = newConverter(plan.Job.Sources[0], plan.Job.Tables, func(f *feed) func(*value.Event) error {
		return func(event *value.Event) error {
			r.outcome = append(r.outcome, fmt.Sprint(f.index, event.Kind, event.Values))
			return nil
		}
	})
	r.starts = make([]streamStart, len(filters))
	r.history = r.plan.NewHistory()
	r.decodeWith(func(change *decode.Change) error {
		r.chosen = nil
		for _, f := range r.dispatcher.feedsFor(change) {
			r.chosen = append(r.chosen, f.index)
		}
		return r.apply(change)
	}, decode.Hooks{})
	return r
}

func (r *routing) send(t *testing.T, message string) {
	r.outcome = nil
	record := &source.Record{Value: []byte(message), Kafka: &kgo.Record{Value: []byte(message)}}
	if _, err := r.convert(record); err != nil {
		t.Fatal(err)
	}
	for _, route := range r.routes {
		if route.err != nil {
			r.outcome = append(r.outcome, fmt.Sprint(route.index, route.stage, route.err))
		}
	}
}

func TestARecordGoesOnlyToTheFeedsThatMayWantIt(t *testing.T) {
	byKind := []string{"kind = 'a'", "kind = 'b'", "kind = 'c'"}
	cases := []struct {
		name    string
		filters []string
		message string
		chosen  []int
	}{
		{"an equality", byKind, `{"id":1,"kind":"b"}`, []int{1}},
		{"a value that no table wants", byKind, `{"id":1,"kind":"z"}`, nil},
		{"a null", byKind, `{"id":1}`, nil},
		{"lists", []string{"kind IN ('a', 'b')", "kind IN ('b', 'c')", "'c' = kind"}, `{"kind":"b"}`, []int{0, 1}},
		{"a number", []string{"n = 1", "n = 2", "n IN (2, 3)"}, `{"id":1,"n":2}`, []int{1, 2}},
		{"an expression", []string{"UPPER(kind) = 'A'", "UPPER(kind) = 'B'"}, `{"id":1,"kind":"b"}`, []int{1}},
		{"a later condition", []string{"kind = 'a' AND n > 1", "kind = 'b' AND n > 2"}, `{"kind":"b"}`, []int{1}},
		{"an earlier condition", []string{"n > 1 AND kind = 'a'", "n > 2 AND kind = 'b'"}, `{"kind":"a"}`, []int{0}},
		{
			"the test that tells the tables apart",
			[]string{"n = 1 AND kind = 'a'", "n = 1 AND kind = 'b'"}, `{"id":1,"kind":"a","n":1}`, []int{0},
		},
		{"a filter of another form", append(byKind, "kind <> 'a'"), `{"id":1,"kind":"a"}`, []int{0, 3}},
		{
			"an earlier condition that does not fail",
			[]string{"1 / n > 0 AND kind = 'a'", "1 / n > 0 AND kind = 'b'"}, `{"id":1,"kind":"a","n":1}`, []int{0},
		},
		{
			"an earlier condition that fails",
			[]string{"1 / n > 0 AND kind = 'a'", "1 / n > 0 AND kind = 'b'"}, `{"id":1,"kind":"a","n":0}`, []int{0, 1},
		},
		{
			"a null before a condition that can fail",
			[]string{"kind = 'a' AND 1 / n > 0", "kind = 'b'"}, `{"id":1,"n":0}`, []int{0},
		},
		// The messages of a change stream may give a key, and their old rows then do not count.
		{
			"an update that moves a row",
			byKind, `{"op":"u","before":{"id":1,"kind":"c"},"after":{"id":1,"kind":"a"}}`, []int{0, 1, 2},
		},
		{"an update without its old row", byKind, `{"op":"u","after":{"id":1,"kind":"a"}}`, []int{0, 1, 2}},
		{"a delete", byKind, `{"op":"d","before":{"id":1,"kind":"b"}}`, []int{0, 1, 2}},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			format := "json"
			if strings.Contains(c.message, `"op"`) {
				format = "debezium-json"
			}
			r := newRouting(t, format, "id", c.filters)
			r.send(t, c.message)
			if !slices.Equal(r.chosen, c.chosen) {
				t.Errorf("the record went to the feeds %v, want %v", r.chosen, c.chosen)
			}
		})
	}
}

func TestDispatchingChangesNoEventAndNoError(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	condition := func() string {
		return pick("kind = 'a'", "kind = 'b'", "kind IN ('a', 'c')", "kind IN ('b', CAST(NULL AS STRING))",
			"n = 1", "n IN (0, 2)", "n > 0", "2 / n = 1", "2 / n = 2", "CAST(kind AS INT) = 7", "note = 'x'", "id = 1")
	}
	row := func() string {
		return fmt.Sprintf(`{"id":%s,"kind":%s,"n":%s,"note":%s}`, pick("1", "2"),
			pick(`"a"`, `"b"`, `"c"`, `"7"`, `""`, "null"), pick("0", "1", "2", "null"),
			pick(`"x"`, "null", `"__debezium_unavailable_value"`))
	}
	leftOut := 0
	for range 60 {
		filters := make([]string, 6)
		for i := range filters {
			filters[i] = condition() + pick("", " AND "+condition(), " AND "+condition()+" AND "+condition())
		}
		key := pick("id", "id, kind")
		dispatched := newRouting(t, "debezium-json", key, filters)
		plain := newRouting(t, "debezium-json", key, filters)
		plain.dispatcher = &dispatcher{all: plain.feeds}
		for range 300 {
			message := fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"connector":%q}}`,
				pick("c", "u", "d"), pick(row(), row(), `{"id":1}`, "null"), row(), pick("postgresql", "mysql"))
			dispatched.send(t, message)
			plain.send(t, message)
			if !slices.Equal(dispatched.outcome, plain.outcome) {
				t.Fatalf("%q, %s:\n got %q\nwant %q", filters, message, dispatched.outcome, plain.outcome)
			}
			leftOut += len(filters) - len(dispatched.chosen)
		}
	}
	if leftOut == 0 {
		t.Error("the dispatcher has never left a feed out")
	}
}
