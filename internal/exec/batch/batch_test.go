package batch_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"merger/config"
	"merger/internal/exec"
	"merger/internal/exec/batch"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
)

// sorterBytes is so little that a few thousand rows spill.
const sorterBytes = 128 << 10

// planQuery plans a script in an empty warehouse, and returns its last statement, which is a query.
func planQuery(t *testing.T, script string) (plan.Node, error) {
	t.Helper()
	statements, err := sql.Parse("test.sql", script, nil)
	if err != nil {
		return nil, err
	}
	session, err := config.NewSession(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	planned, err := session.Plan(t.Context(), statements)
	if err != nil {
		return nil, err
	}
	return planned.Before[len(planned.Before)-1].(*config.Query).Root, nil
}

// runQuery runs a query over the table t (n BIGINT, word STRING), whose rows a Reader gives. It returns the result's
// rows with spaces between them, or the error.
func runQuery(t *testing.T, query string, read batch.Reader) string {
	t.Helper()
	root, err := planQuery(t, "CREATE TABLE t (n BIGINT, word STRING);"+query)
	if err != nil {
		return err.Error()
	}
	executor := &batch.Executor{Read: read, SorterBytes: sorterBytes, Folder: t.TempDir()}
	var rows []string
	err = executor.Run(t.Context(), root, func(row []value.Value) error {
		var cells []string
		for i, field := range root.Fields() {
			cells = append(cells, string(value.AppendJSON(nil, &field.Type, row[i])))
		}
		rows = append(rows, strings.ReplaceAll(strings.Join(cells, ","), `"`, ""))
		return nil
	})
	if err != nil {
		return err.Error()
	}
	return strings.Join(rows, " ")
}

// readFourRows gives the rows (2, b), (NULL, c), (1, a) and (2, d). Like a real reader, it reuses the memory of a row
// and of its text.
func readFourRows(_ context.Context, _ *plan.Scan, _ *expr.Expr, visit exec.Visitor) error {
	letter := make([]byte, 1)
	row := make([]value.Value, 2)
	for i, n := range []value.Value{value.Int(2), {}, value.Int(1), value.Int(2)} {
		letter[0] = "bcad"[i]
		row[0] = n
		row[1] = value.Text(value.View(letter))
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

func TestQueries(t *testing.T) {
	for _, c := range []struct{ name, query, want string }{
		{"columns are copied or computed", "SELECT word, n * 10, NULL FROM t WHERE n = 1", "a,10,null"},
		{"a filter drops a row for which it is NULL", "SELECT word FROM t WHERE n <> 1", "b d"},
		{"a union gives its parts in order", "SELECT word FROM t WHERE n = 1 UNION ALL SELECT 'z'", "a z"},
		{"rows that tie keep their order", "SELECT word FROM t ORDER BY n DESC", "b d a c"},
		{"NULL is the smallest value", "SELECT word FROM t ORDER BY n, word DESC", "c a d b"},
		{"NULLS LAST overrides that", "SELECT word FROM t ORDER BY n NULLS LAST", "a b d c"},
		{"an offset comes before the limit", "SELECT word FROM t ORDER BY word LIMIT 2 OFFSET 1", "b c"},
		{"a limit of zero gives nothing", "SELECT word FROM t LIMIT 0", ""},
		{"aggregates skip NULL", "SELECT COUNT(*), COUNT(n), SUM(n), MIN(word), MAX(word) FROM t", "4,3,5,a,d"},
		{"aggregates of no rows give a row", "SELECT COUNT(*), SUM(n), MAX(word) FROM t WHERE n > 9", "0,null,null"},
		{"an expression can use aggregates", "SELECT MAX(n) - MIN(n) FROM t", "1"},
		{
			"an inner filter guards an outer expression",
			"SELECT 10 / m FROM (SELECT n - 1 AS m FROM t WHERE n <> 1) WHERE 10 / m > 0",
			"10 10",
		},
		{
			"a column whose type depends on each row's constant gets one type",
			"SELECT ROUND(d, digits) FROM (VALUES (1.25, 1), (1.25, 2)) AS v (d, digits)",
			"1.30 1.25",
		},
	} {
		if got := runQuery(t, c.query, readFourRows); got != c.want {
			t.Errorf("%s: %s gives %q, and should give %q", c.name, c.query, got, c.want)
		}
	}
}

func TestAFailingRowStopsAQuery(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT 10 / (n - 1) FROM t":                 "by zero",
		"SELECT word FROM t WHERE 10 / (n - 1) > 0":  "by zero",
		"SELECT SUM(9223372036854775807 - n) FROM t": "a SUM does not fit BIGINT",
	} {
		if got := runQuery(t, query, readFourRows); !strings.Contains(got, want) {
			t.Errorf("%s gives %q, and should fail with %q", query, got, want)
		}
	}
}

// countingReader gives rows whose column n counts from 1 up to last.
type countingReader struct{ last, given int64 }

func (r *countingReader) read(_ context.Context, _ *plan.Scan, _ *expr.Expr, visit exec.Visitor) error {
	for r.given < r.last {
		r.given++
		if err := visit([]value.Value{value.Int(r.given), {}}); err != nil {
			return err
		}
	}
	return nil
}

// A streaming query depends on this: its reader would otherwise wait for one more row.
func TestALimitStopsTheReaderAtItsLastRow(t *testing.T) {
	reader := &countingReader{last: 1000}
	got := runQuery(t, "SELECT n FROM t WHERE n % 10 = 0 LIMIT 2", reader.read)
	if got != "10 20" || reader.given != 20 {
		t.Errorf("the query gives %q after reading %d rows", got, reader.given)
	}
}

// With so many rows, the sort drops those beyond the limit several times on its way.
func TestASortUnderALimitKeepsTheFirstRows(t *testing.T) {
	reader := &countingReader{last: 5000}
	got := runQuery(t, "SELECT n FROM t ORDER BY n % 1000 DESC LIMIT 3 OFFSET 3", reader.read)
	if want := "3999 4999 998"; got != want {
		t.Errorf("the query gives %q, and should give %q", got, want)
	}
}

func TestASortThatSpillsKeepsTheOrderOfTies(t *testing.T) {
	const rows = 9000
	var all []string
	for remainder := 6; remainder >= 0; remainder-- {
		for n := 1; n <= rows; n++ {
			if n%7 == remainder {
				all = append(all, strconv.Itoa(n))
			}
		}
	}
	for limit, want := range map[string][]string{"": all, "LIMIT 4000 OFFSET 5": all[5:4005]} {
		reader := &countingReader{last: rows}
		got := runQuery(t, "SELECT n FROM t ORDER BY n % 7 DESC "+limit, reader.read)
		if got != strings.Join(want, " ") {
			t.Errorf("with %q, the query gives %.200s…", limit, got)
		}
	}
}
