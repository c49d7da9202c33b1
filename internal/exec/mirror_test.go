package exec_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"merger/engine/partialupdate"
	"merger/internal/decode"
	"merger/internal/exec"
	"merger/internal/source"
	"merger/internal/value"
)

// mirrored merges the changes of one key of a source (id, n, version) into a table with the same columns.
type mirrored struct {
	key    *decode.SourceKey
	feed   *exec.Feed
	stream source.Stream
	merger *partialupdate.RowMerger
	row    value.Row
	found  bool
}

func newMirrored(t *testing.T, tableOptions, where string) *mirrored {
	t.Helper()
	planned := planScript(t, `
		CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT, version INT) WITH (`+tableOptions+`);
		CREATE TEMPORARY TABLE s (id INT PRIMARY KEY NOT ENFORCED, n INT, version INT)
			WITH ('connector' = 'filesystem', 'path' = 's.jsonl', 'format' = 'debezium-json');
		INSERT INTO t SELECT * FROM s WHERE `+where).Job.Sources[0]
	feed := planned.Feeds[0]
	m := &mirrored{key: planned.DeclaredKey, merger: feed.Table.Rules.NewRowMerger()}
	m.row.Values = make([]value.Value, 3)
	m.feed = exec.NewFeed(exec.FeedOptions{
		Table: feed.Table, Filter: feed.Filter, Outputs: feed.Outputs, Source: planned.Connector,
		Stream: &m.stream, Emit: m.merger.Fold,
	})
	return m
}

// change parses a text such as "u 0 30 5 2": the operation, the Kafka partition, the log position, and the row's n and
// version. The operation d is a delete with its real old row, and f one from PostgreSQL, whose old row may be made up.
// An n of -1 is a value that the update leaves unchanged.
func (m *mirrored) change(t *testing.T, text string) *decode.Change {
	t.Helper()
	var operation string
	var position, n, version int64
	if _, err := fmt.Sscan(text, &operation, &m.stream.Partition, &position, &n, &version); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	m.stream.Topic = "s"
	change := &decode.Change{
		Kind: map[string]value.Kind{"u": value.UpdateAfter, "d": value.Delete, "f": value.Delete}[operation],
		Row:  []value.Value{value.Int(1), value.Int(n), value.Int(version)},
		Key:  m.key, Version: value.Version{Position: position}, Transaction: position,
		OldRowMayBeFake: operation == "f",
	}
	if n < 0 {
		change.Row[1] = value.Unchanged
		change.Unchanged = true
	}
	return change
}

// apply merges a change in a commit of its own.
func (m *mirrored) apply(t *testing.T, change *decode.Change) {
	t.Helper()
	err := m.merger.Begin(&m.row, m.found)
	if err == nil {
		err = m.feed.Retract(change, value.Origin{}, 0)
	}
	if err == nil {
		err = m.feed.Add()
	}
	if err != nil {
		t.Fatal(err)
	}
	m.found = m.merger.End()
	m.row.Hidden = strings.Clone(m.row.Hidden)
	m.found = m.found && (m.row.Kind != value.Delete || !m.merger.IsForgettable(&m.row, math.MinInt64))
}

// shown returns the row's n, or says why readers see none.
func (m *mirrored) shown() string {
	switch {
	case !m.found:
		return "nothing"
	case m.row.Kind == value.Delete:
		return "tombstone"
	case !m.row.Values[1].Valid:
		return "null"
	}
	return fmt.Sprint(m.row.Values[1].N)
}

func TestMirror(t *testing.T) {
	const (
		byVersion  = `'sequence.field' = 'version'`
		descending = byVersion + `, 'sequence.field.sort-order' = 'descending'`
		grouped    = `'merge-engine' = 'partial-update', 'fields.version.sequence-group' = 'n'`
		picked     = `'merge-engine' = 'aggregation', ` + byVersion
	)
	for _, c := range []struct{ name, table, where, changes, want string }{
		{"a made-up old row that the filter rejects", keepsLatest, "n > 0", "c 0 10 5 1, f 0 20 0 0", "tombstone"},
		{"a delete of an unknown row", keepsLatest, "TRUE", "f 0 20 0 0", "tombstone"},
		{"an update out of the filter", keepsLatest, "n > 0", "c 0 10 5 1, u 0 20 0 2", "tombstone"},
		{"a second snapshot out of the filter", keepsLatest, "n > 0", "c 0 10 5 1, c 0 10 0 2", "tombstone"},
		{"an insert that the filter rejects", byVersion, "n > 0", "c 0 10 0 1", "nothing"},
		{"a key that the filter rejects", keepsLatest, "id > 1 AND n > 0", "u 0 10 0 1, f 0 20 0 0", "nothing"},

		{"the later record of a partition", keepsLatest, "TRUE", "u 0 20 2 0, u 0 10 1 0", "1"},
		{"an older change in another partition", keepsLatest, "TRUE", "u 1 20 2 0, c 0 10 1 0", "2"},
		{"an older delete in another partition", keepsLatest, "TRUE", "c 1 20 2 0, f 0 10 0 0", "2"},
		{"an older insert after a delete", keepsLatest, "TRUE", "f 1 20 0 0, c 0 10 1 0", "tombstone"},
		{"an older insert after leaving the filter", keepsLatest, "n > 0", "u 1 20 0 0, c 0 10 1 0", "tombstone"},
		{"a repeat without its value", keepsLatest, "TRUE", "c 0 10 5 1, f 0 30 0 0, u 0 20 -1 2", "tombstone"},
		{"the same without positions", keepsLatest, "TRUE", "c 0 0 5 1, f 0 0 0 0, u 0 0 -1 2", "tombstone"},
		{"an overtaken large value", keepsLatest, "TRUE", "c 0 10 5 1, u 1 30 -1 3, u 1 40 -1 4, u 0 20 6 2", "6"},
		{"the same under a sequence", byVersion, "TRUE", "c 0 10 5 1, u 1 30 -1 3, u 0 20 6 2", "6"},
		{"a large value that is newer", keepsLatest, "TRUE", "c 0 10 5 1, u 1 30 -1 3, u 1 40 7 4, u 0 20 6 2", "7"},

		{"the user's sequence comes before the log", byVersion, "TRUE", "u 1 20 2 5, u 0 10 1 6", "1"},
		{"a stale update", byVersion, "TRUE", "c 0 10 5 5, u 0 20 7 3", "5"},
		{"a stale insert", byVersion, "TRUE", "c 0 10 5 5, c 0 20 7 3", "5"},
		{"a stale update that fails the filter", byVersion, "n > 0", "c 0 10 5 5, u 0 20 0 3", "5"},
		{"the same in a sequence group", grouped, "n > 0", "c 0 10 5 5, u 0 20 0 3", "5"},
		{"a stale update of aggregates", picked, "TRUE", "c 0 10 5 5, u 0 20 7 3", "5"},
		{"an update of aggregates", picked, "TRUE", "c 0 10 5 5, u 0 20 7 6", "7"},
		{"stale after leaving the filter", byVersion, "n > 0", "c 0 10 5 1, u 0 20 0 7, u 0 30 6 4", "tombstone"},
		{"the same, in a sequence group", grouped, "n > 0", "c 0 10 5 1, u 0 20 0 7, u 0 30 6 4", "null"},
		{"an update back into the filter", grouped, "n > 0", "c 0 10 5 1, u 0 20 0 7, u 0 30 6 8", "6"},

		{"an older insert after a delete, by version", byVersion, "TRUE", "f 1 20 0 0, c 0 10 1 1", "tombstone"},
		{"a stale delete with a real old row", byVersion, "TRUE", "c 0 10 5 5, d 0 20 5 3", "5"},
		{"a made-up version", byVersion, "TRUE", "c 0 10 5 5, f 0 20 0 0", "tombstone"},
		{"a delete that the log shows to be old", byVersion, "TRUE", "c 0 30 5 5, f 0 20 0 0", "5"},
		{"a delete's higher version", byVersion, "TRUE", "c 0 10 5 5, f 0 30 9 7, u 1 20 8 6", "tombstone"},
		{"an insert at the delete's version", byVersion, "TRUE", "c 0 10 5 5, f 0 30 9 7, c 0 40 8 7", "8"},
		{"a made-up version in descending order", descending, "TRUE", "c 0 10 5 5, f 0 20 0 0, c 0 30 8 4", "8"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMirrored(t, c.table, c.where)
			for text := range strings.SplitSeq(c.changes, ",") {
				m.apply(t, m.change(t, text))
			}
			if got := m.shown(); got != c.want {
				t.Errorf("the table has %s, and should have %s", got, c.want)
			}
		})
	}
}

func TestAMirrorsTombstoneExpires(t *testing.T) {
	const week = 7 * 24 * time.Hour
	for options, ttl := range map[string]time.Duration{keepsLatest: week, `'merger.tombstone-ttl' = '1 h'`: time.Hour} {
		m := newMirrored(t, options, "TRUE")
		m.apply(t, m.change(t, "f 0 10 0 0"))
		if m.merger.IsForgettable(&m.row, ttl.Milliseconds()) || !m.merger.IsForgettable(&m.row, ttl.Milliseconds()+1) {
			t.Errorf("under %s, a tombstone does not last exactly %s", options, ttl)
		}
	}
}

func TestAMirrorAllocatesNothingForAChange(t *testing.T) {
	m := newMirrored(t, keepsLatest, "n > 0")
	change := m.change(t, "u 0 10 5 1")
	change.Before = change.Row
	insert := m.change(t, "c 0 5 5 1")
	insert.Version.Millis = -1
	m.apply(t, insert)
	if err := m.merger.Begin(&m.row, true); err != nil {
		t.Fatal(err)
	}
	allocations := testing.AllocsPerRun(100, func() {
		if m.feed.Retract(change, value.Origin{}, 0) != nil || m.feed.Add() != nil {
			t.Error("the change fails")
		}
	})
	if allocations != 0 {
		t.Errorf("a change takes %v allocations", allocations)
	}
}
