package exec_test

import (
	"fmt"
	"strings"
	"testing"

	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/value"
)

// The feeds of these tests copy (id, amount) from a change stream into a table whose key is id.
const (
	keepsLatest = `'merge-engine' = 'deduplicate'`
	sumsAmount  = `'merge-engine' = 'aggregation', 'fields.amount.aggregate-function' = 'sum'`
)

func newFeed(t *testing.T, tableOptions, where string, emit func(*value.Event) error) *exec.Feed {
	t.Helper()
	job := planScript(t, `
		CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, amount INT) WITH (`+tableOptions+`);
		CREATE TEMPORARY TABLE s (id INT, amount INT)
			WITH ('connector' = 'filesystem', 'path' = 's.jsonl', 'format' = 'debezium-json');
		INSERT INTO t SELECT id, amount FROM s WHERE `+where).Job
	source := job.Sources[0]
	feed := source.Feeds[0]
	return exec.NewFeed(exec.FeedOptions{
		Pos:     feed.Pos,
		Table:   feed.Table,
		Filter:  feed.Filter,
		Outputs: feed.Outputs,
		Source:  source.Connector,
		Emit:    emit,
	})
}

func row(id, amount int64) []value.Value { return []value.Value{value.Int(id), value.Int(amount)} }

func update(before, after []value.Value) decode.Change {
	return decode.Change{Kind: value.UpdateAfter, Before: before, Row: after}
}

// formatEvent prints an event as +I(1,5). It prints ? for a value that the retraction of a key does not know, and = for
// a value that stays unchanged.
func formatEvent(event *value.Event) string {
	amount := fmt.Sprint(event.Values[1].N)
	switch event.Values[1] {
	case value.Cleared:
		amount = "?"
	case value.Unchanged:
		amount = "="
	}
	return fmt.Sprintf("%s(%d,%s)", event.Kind, event.Values[0].N, amount)
}

func TestFeed(t *testing.T) {
	insert := decode.Change{Kind: value.Insert, Row: row(1, 5)}
	insertWithoutKey := decode.Change{Kind: value.Insert, Row: []value.Value{{}, value.Int(5)}}
	deleteWholeRow := decode.Change{Kind: value.Delete, Row: row(1, 5)}
	deleteByKey := decode.Change{Kind: value.Delete, Row: []value.Value{value.Int(1), {}}, KeyOnly: true}
	leavesAmountOut := update(nil, []value.Value{value.Int(1), value.Unchanged})
	leavesAmountOut.Unchanged = true

	for _, c := range []struct {
		name, table, where string
		change             decode.Change
		// want is the events, or a part of the error.
		want string
	}{
		{"an insert", keepsLatest, "TRUE", insert, "+I(1,5)"},
		{"an insert that the filter drops", keepsLatest, "amount > 5", insert, ""},
		{"an insert without a key", keepsLatest, "TRUE", insertWithoutKey, "the column id is null"},
		{"a delete", keepsLatest, "TRUE", deleteWholeRow, "-D(1,5)"},
		{"a delete that the table ignores", `'ignore-delete' = 'true'`, "TRUE", deleteWholeRow, ""},

		{"an update just overwrites", keepsLatest, "TRUE", update(row(1, 5), row(1, 7)), "+U(1,7)"},
		{"a sum takes back the old value", sumsAmount, "TRUE", update(row(1, 5), row(1, 7)), "-U(1,5) +U(1,7)"},
		{"an update of the key", keepsLatest, "TRUE", update(row(1, 5), row(2, 5)), "-U(1,5) +U(2,5)"},
		{"an update out of the filter", keepsLatest, "amount < 6", update(row(1, 5), row(1, 7)), "-U(1,5)"},
		{"an update into the filter", sumsAmount, "amount > 6", update(row(1, 5), row(1, 7)), "+U(1,7)"},

		{"no old row", keepsLatest, "TRUE", update(nil, row(1, 7)), "+U(1,7)"},
		{"no old row, out of the filter", keepsLatest, "amount < 6", update(nil, row(1, 7)), "-U(1,?)"},
		{"no old row for a sum", sumsAmount, "TRUE", update(nil, row(1, 7)), "the update has no old row"},

		{"only a key, whatever the filter on values", keepsLatest, "amount > 5", deleteByKey, "-D(1,?)"},
		{"only a key, which the filter drops", keepsLatest, "id > 1", deleteByKey, ""},
		{"only a key for a sum", sumsAmount, "TRUE", deleteByKey, "the old row has only its key"},

		{"a value that is left out stays", keepsLatest, "TRUE", leavesAmountOut, "+U(1,=)"},
		{"a filter needs that value", keepsLatest, "amount > 0", leavesAmountOut, "WHERE needs a large value"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var events []string
			feed := newFeed(t, c.table, c.where, func(event *value.Event) error {
				events = append(events, formatEvent(event))
				return nil
			})

			err := feed.Retract(&c.change, value.Origin{}, 0)
			if err == nil {
				err = feed.Add()
			}

			if err != nil && (c.want == "" || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("the change fails with %q, and should give %q", err, c.want)
			}
			if got := strings.Join(events, " "); err == nil && got != c.want {
				t.Errorf("the change gives %q, and should give %q", got, c.want)
			}
		})
	}
}

func TestAFeedAllocatesNothingForAChange(t *testing.T) {
	feed := newFeed(t, sumsAmount, "amount > 0", func(*value.Event) error { return nil })
	change := update(row(1, 5), row(1, 7))
	allocations := testing.AllocsPerRun(100, func() {
		if feed.Retract(&change, value.Origin{}, 0) != nil || feed.Add() != nil {
			t.Error("the change fails")
		}
	})
	if allocations != 0 {
		t.Errorf("a change takes %v allocations", allocations)
	}
}
