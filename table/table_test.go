package table_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"merger/internal/command/sqltest"
	"merger/table"
)

type lake struct {
	*testing.T
	warehouse string
}

// newLake creates a table of 1,000 rows, in two partitions and six row ranges. Every tenth row is deleted.
func newLake(t *testing.T) lake {
	l := lake{t, t.TempDir()}
	var rows []string
	for id := range 1000 {
		rows = append(rows, fmt.Sprintf("(%d, %d, %d)", id, id/500, id%7))
	}
	l.sql(`
		CREATE TABLE t (id INT, p INT, n BIGINT NOT NULL) PARTITIONED BY (p) WITH (
			` + sqltest.Evolving + `, 'target-file-row-num' = '200', 'deletion-vectors.enabled' = 'true');
		INSERT INTO t VALUES ` + strings.Join(rows, ",") + "; DELETE FROM t WHERE id % 10 = 0")
	return l
}

func (l lake) sql(text string) string { return sqltest.Run(l.warehouse, text) }

func (l lake) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l lake) open() *table.Table {
	t, err := table.Open(l.Context(), l.warehouse, "default.t", table.Options{})
	l.must(err)
	return t
}

func (l lake) where(t *table.Table, where, column, expression string) *table.Change {
	change, err := t.UpdateWhere(l.Context(), where, map[string]string{column: expression})
	l.must(err)
	return change
}

func double(rows []table.Row) ([]table.Row, error) {
	for i, row := range rows {
		rows[i].Values = row.Values[1:]
		if row.Values[0].(int64)%3 == 0 {
			rows[i].Values[0] = 2 * row.Values[1].(int64)
		}
	}
	return rows, nil
}

// If SHARD is set, TestMain runs no test. It computes that shard, and prints its change as JSON.
func TestMain(m *testing.M) {
	index, err := strconv.Atoi(os.Getenv("SHARD"))
	if err != nil {
		m.Run()
		return
	}
	t, err := table.Open(context.Background(), os.Getenv("WAREHOUSE"), "t", table.Options{Snapshot: 2})
	check(err)
	shard := table.Shard{Index: index, Count: 4}
	change, err := t.UpdateShard(context.Background(), shard, []string{"id", "n"}, []string{"n"}, double)
	check(err)
	check(json.NewEncoder(os.Stdout).Encode(change))
}

func TestOneChangeByPredicateByRowAndByShard(t *testing.T) {
	want := newLake(t)
	want.sql("UPDATE t SET n = n * 2 WHERE id % 3 = 0")
	for name, stage := range map[string]func(lake, *table.Table) []*table.Change{
		"predicate": func(l lake, t *table.Table) []*table.Change {
			return []*table.Change{l.where(t, "id % 3 = 0", "n", "n * 2")}
		},
		"row": func(l lake, t *table.Table) []*table.Change {
			var rows []table.Row
			for row, err := range t.Scan(l.Context(), table.Query{Columns: []string{"n"}, Where: "id % 3 = 0"}) {
				l.must(err)
				rows = slices.Insert(rows, 0, table.Row{ID: row.ID, Values: []any{2 * row.Values[0].(int64)}})
			}
			change, err := t.UpdateRows(l.Context(), []string{"n"}, rows)
			l.must(err)
			return []*table.Change{change}
		},
		"shard": func(l lake, _ *table.Table) (changes []*table.Change) {
			for index := range 4 {
				process := exec.CommandContext(l.Context(), os.Args[0])
				process.Env = append(os.Environ(), fmt.Sprint("SHARD=", index), "WAREHOUSE="+l.warehouse)
				changes = append(changes, new(table.Change))
				out, err := process.Output()
				l.must(errors.Join(err, json.Unmarshal(out, changes[index])))
			}
			return changes
		},
	} {
		l := newLake(t)
		handle := l.open()
		l.must(handle.Commit(t.Context(), stage(l, handle)...))
		const query = "SELECT * FROM `t$row_tracking` ORDER BY id"
		if l.sql(query) != want.sql(query) || handle.Snapshot() != 3 {
			t.Errorf("by %s, the table differs from the one that SQL has updated", name)
		}
	}
}

func TestBadUpdatesAreRefusedAndLeaveNoFile(t *testing.T) {
	l := newLake(t)
	handle := l.open()
	ctx := t.Context()
	files := func() []string {
		names, _ := filepath.Glob(filepath.Join(l.warehouse, "default.db/t/*/bucket-0/*"))
		return names
	}
	before := files()
	// Only the last row range goes wrong, after the files of the other row ranges have been written.
	shard := func(spoil func([]table.Row) []table.Row) error {
		compute := func(rows []table.Row) ([]table.Row, error) {
			if rows[0].ID >= 900 {
				rows = spoil(rows)
			}
			return rows, nil
		}
		_, err := handle.UpdateShard(ctx, table.Shard{}, []string{"n"}, []string{"n"}, compute)
		return err
	}
	rows := func(column string, given ...table.Row) error {
		_, err := handle.UpdateRows(ctx, []string{column}, given)
		return err
	}
	reversed := func(rows []table.Row) []table.Row {
		slices.Reverse(rows)
		return rows
	}
	one := func(id int64, values ...any) table.Row { return table.Row{ID: id, Values: values} }
	_, noShard := handle.UpdateShard(ctx, table.Shard{Index: 2, Count: 2}, nil, []string{"n"}, double)
	_, badSQL := handle.UpdateWhere(ctx, "idd = 1", map[string]string{"n": "1"})
	_, missing := table.Open(ctx, l.warehouse, "u", table.Options{})
	for phrase, err := range map[string]error{
		"89 rows for the 90":               shard(func(rows []table.Row) []table.Row { return rows[1:] }),
		"91 rows for the 90":               shard(func(rows []table.Row) []table.Row { return append(rows, rows[0]) }),
		"row 999 in the place of row 901":  shard(reversed),
		"has no row 10;":                   rows("n", one(1, 5), one(10, 5)),
		"has no row 1000;":                 rows("n", one(1000, 5)),
		"row 1 is given twice":             rows("n", one(1, 5), one(1, 6)),
		"2 values for 1 columns":           rows("n", one(1, 5, 6)),
		`column n: the string "5" is no`:   rows("n", one(1, "5")),
		"is no INT":                        rows("id", one(1, 1<<40)),
		"n would be null":                  rows("n", one(1, nil)),
		"partition column p":               rows("p", one(1, 5)),
		"no column nn; did you mean n":     rows("nn", one(1, 5)),
		"no shard 2 of 2":                  noShard,
		"where:1:1: there is no column id": badSQL,
		"no table at":                      missing,
	} {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want %q, got %v", phrase, err)
		}
	}
	if !slices.Equal(files(), before) {
		t.Error("files were left")
	}
	err := handle.Commit(ctx, l.where(handle, "id = 1", "n", "1"), l.where(handle, "id = 2", "n", "2"))
	if err == nil || !strings.Contains(err.Error(), "two of the changes") {
		t.Errorf("two changes of one column give %v", err)
	}
}

func TestAConflictIsRepeated(t *testing.T) {
	l := newLake(t)
	first := l.open()
	second := l.open()
	l.must(first.Commit(t.Context(), l.where(first, "id = 1", "n", "100")))
	if err := second.Commit(t.Context(), l.where(second, "id = 2", "n", "200")); !errors.Is(err, table.ErrConflict) {
		t.Fatalf("got %v", err)
	}
	second = l.open()
	l.must(second.Commit(t.Context(), l.where(second, "id = 2", "n", "200")))
	if l.sql("SELECT n FROM t WHERE id < 3") != "100 200" {
		t.Error("an update was lost")
	}
}

func TestRoundsAreTakenOnce(t *testing.T) {
	l := newLake(t)
	for _, round := range []int64{0, 10, 10, 20, 10} {
		handle := l.open()
		change := l.where(handle, "id = 1", "n", "n + 1")
		l.must(handle.CommitRound(t.Context(), "labeller", round, change))
		// The program has not heard that its commit has succeeded, and repeats it.
		l.must(l.open().CommitRound(t.Context(), "labeller", round, change))
		l.sql("INSERT INTO t VALUES (-1, 0, 0)")
	}
	rounds := l.sql("SELECT commit_identifier FROM `t$snapshots` WHERE commit_user = 'labeller'")
	if got := rounds + "; " + l.sql("SELECT n FROM t WHERE id = 1"); got != "0 10 20; 4" {
		t.Errorf("got %s", got)
	}
}

func TestEveryTypeGoesInAndOut(t *testing.T) {
	moment := time.Date(1969, 12, 31, 23, 59, 58, 123456000, time.UTC)
	l := lake{t, t.TempDir()}
	columns := "id INT"
	given := table.Row{}
	want := []any{int64(1)}
	var names []string
	for i, c := range []struct {
		sqlType string
		in      any
		// out is what Scan returns, or nil if that is the same as in.
		out any
	}{
		{"BOOLEAN", true, nil},
		{"TINYINT", uint8(7), int64(7)},
		{"BIGINT", int64(-1 << 62), nil},
		{"FLOAT", float32(1.5), 1.5},
		{"DOUBLE", 3, 3.0},
		{"DECIMAL(30, 2)", "12345678901234567890123.4", "12345678901234567890123.40"},
		{"STRING", "青", nil},
		{"BYTES", []byte{0, 255}, nil},
		{"DATE", moment, moment.Truncate(24 * time.Hour)},
		{"TIME(3)", 90 * time.Second, nil},
		{"TIMESTAMP(6)", moment, nil},
		{"TIMESTAMP_LTZ(3)", moment, moment.Truncate(time.Millisecond)},
		{"ARRAY<FLOAT>", []float32{1, 2}, []any{1.0, 2.0}},
		{"MAP<STRING, INT>", map[string]int{"a": 1}, map[any]any{"a": int64(1)}},
		{"ROW<a INT, b STRING>", map[string]any{"b": "x"}, map[string]any{"a": nil, "b": "x"}},
		{"INT", nil, nil},
	} {
		if c.out == nil {
			c.out = c.in
		}
		names = append(names, fmt.Sprint("c", i))
		given.Values = append(given.Values, c.in)
		want = append(want, c.out)
		columns += ", " + names[i] + " " + c.sqlType
	}
	l.sql("CREATE TABLE t (" + columns + ") WITH (" + sqltest.Evolving + "); INSERT INTO t (id) VALUES (1)")
	handle := l.open()
	slices.Reverse(names)
	slices.Reverse(given.Values)
	change, err := handle.UpdateRows(t.Context(), names, []table.Row{given})
	l.must(err)
	l.must(handle.Commit(t.Context(), change))
	var got []any
	for row, err := range handle.Scan(t.Context(), table.Query{}) {
		l.must(err)
		got = append(got, row.Values...)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf(" got: %v\nwant: %v", got, want)
	}
}
