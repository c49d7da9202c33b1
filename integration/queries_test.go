package integration

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"
)

// newQueryLake returns a lake with the tables of testdata/queries.
func newQueryLake(t *testing.T) *lake {
	l := newLake(t)
	tables, err := os.ReadFile("testdata/queries/tables.sql")
	l.must(err)
	l.merger("sql", "-f", l.write("tables.sql", string(tables)))
	return l
}

// expectInAnyOrder runs queries in one process. Each of the cases is a query, a tab, and its sorted rows in the short
// form of lake.csv. A row that is a single NULL is "".
func (l *lake) expectInAnyOrder(cases []string) {
	l.Helper()
	var script strings.Builder
	for _, c := range cases {
		query, _, _ := strings.Cut(c, "\t")
		script.WriteString(query + ";\nSELECT 'end' AS `the`;\n")
	}
	output := l.merger("sql", "--output", "csv", "-f", l.write("queries.sql", script.String()))
	answers := strings.Split(output, "the\nend\n")
	if len(answers) != len(cases)+1 {
		l.Fatalf("got %d answers to %d queries", len(answers)-1, len(cases))
	}
	for i, c := range cases {
		query, want, _ := strings.Cut(c, "\t")
		rows := strings.Split(strings.TrimSuffix(answers[i], "\n"), "\n")[1:]
		for i := range rows {
			rows[i] = cmp.Or(rows[i], `""`)
		}
		slices.Sort(rows)
		if got := strings.Join(rows, " "); got != want {
			l.Errorf("%s\n got: %s\nwant: %s", query, got, want)
		}
	}
}

// The answers in these files are DuckDB's.
func TestQueriesAgreeWithDuckDB(t *testing.T) {
	t.Parallel()
	l := newQueryLake(t)
	for _, name := range words("joins.txt subqueries.txt ranks.txt") {
		cases, err := os.ReadFile("testdata/queries/" + name)
		l.must(err)
		l.expectInAnyOrder(lines(string(cases)))
	}
}

func TestAGuardProtectsAJoinOrASubquery(t *testing.T) {
	t.Parallel()
	l := newQueryLake(t)
	// The text of the rows 2 and 6 of a is no number.
	l.expectInAnyOrder([]string{
		"SELECT a.id, b.id FROM a LEFT JOIN b ON a.s < 'a' AND CAST(a.s AS INT) = b.id\t1,1 2, 3,3 4, 5, 6,",
		"SELECT a.id FROM a JOIN b ON a.id = b.id AND b.v > 0 WHERE CAST(a.s AS INT) > 0\t1 3",
		"SELECT a.id FROM a JOIN b ON a.id = b.id AND b.v > 0 WHERE CAST(a.s AS INT) = b.id\t1 3",
		"SELECT id FROM b WHERE v > 0 AND EXISTS (SELECT 1 FROM a WHERE a.id = b.id AND CAST(a.s AS INT) > 1)\t3",
		"SELECT id FROM a WHERE s >= 'a' OR CAST(s AS INT) IN (SELECT id FROM b)\t1 2 3 6",
		"SELECT id, CASE WHEN s < 'a' THEN (SELECT COUNT(*) FROM b WHERE b.k = CAST(a.s AS INT)) END FROM a\t" +
			"1,2 2, 3,0 4, 5,0 6,",
	})
	l.failsSQL(1, "SELECT id, CAST(s AS INT) IN (SELECT id FROM b) FROM a", "1:12", "cannot cast")
	l.failsSQL(1, "SELECT (SELECT COUNT(*) FROM b WHERE b.k = CAST(a.s AS INT)) FROM a", "1:44", "cannot cast")
	l.failsSQL(1, "SELECT (SELECT s FROM b WHERE b.k = a.k) FROM a", "1:8", "the subquery gives 2 rows")
}

// These answers follow from the SQL standard, or from how merger compares values outside a join.
func TestQueriesThatDuckDBAnswersOtherwise(t *testing.T) {
	t.Parallel()
	l := newQueryLake(t)
	const floats = "(VALUES (CAST('NaN' AS DOUBLE)), (0E0), (CAST('-0' AS DOUBLE)))"
	l.expectInAnyOrder([]string{
		"SELECT * FROM a JOIN b USING (id, v)\t1,10,1,1,1,p 4,0,,,,",
		"SELECT id, (k, v) IN (SELECT k, v FROM b WHERE id IN (1, 3)) FROM a\t1,true 2,false 3, 4,false 5,false 6,",
		"SELECT id, (k, v) IN (SELECT k, v FROM b WHERE id IN (2, 4)) FROM a\t1, 2, 3, 4, 5,false 6,",
		"SELECT id FROM a WHERE (k, v) NOT IN (SELECT k, v FROM b WHERE b.id = a.id)\t5 6",
		"SELECT id FROM a WHERE (k, v) NOT IN (SELECT k, v FROM nothing)\t1 2 3 4 5 6",
		"SELECT COUNT(*) FROM " + floats + " x (f) JOIN " + floats + " y (f) ON x.f = y.f\t4",
		"SELECT COUNT(*) FROM " + floats + " x (f) WHERE f NOT IN (SELECT * FROM " + floats + ")\t1",
		"SELECT * FROM UNNEST(ARRAY[ROW(1, 'x'), NULL]) WITH ORDINALITY AS t (n, s, place)\t,,2 1,x,1",
		"SELECT id, m.k, m.v FROM a, UNNEST(MAP['x', id, 'y', v]) AS m (k, v) WHERE id = 3\t3,x,3 3,y,",
		"SELECT tag FROM posts, UNNEST(tags) AS tag WHERE id = 1\tp p q",
		"SELECT id0 FROM (SELECT * FROM a JOIN b ON a.id = b.k) WHERE id = 2\t3",
	})
	l.expect("(SELECT id FROM b ORDER BY id DESC LIMIT 3)", "7 4 3")
	if got := l.sql("SELECT a.id, b.id FROM a JOIN b ON a.id = b.k WHERE a.id = 2"); got[0] != `{"id":2,"id0":3}` {
		t.Errorf("got %v", got)
	}
}

func TestStatementsThatWriteTakeJoins(t *testing.T) {
	t.Parallel()
	l := newQueryLake(t)
	l.write("names.jsonl", `{"k": 1, "name": "uno"}`+"\n")
	const file = `CREATE TEMPORARY TABLE names (k INT, name STRING)
		WITH ('connector' = 'filesystem', 'path' = 'names.jsonl', 'format' = 'json');`
	l.sql(file + `CREATE TABLE t (id INT, name STRING)
			WITH ('row-tracking.enabled' = 'true', 'data-evolution.enabled' = 'true');
		INSERT OVERWRITE t SELECT a.id, name FROM a LEFT JOIN names USING (k) WHERE id < 4;
		MERGE INTO t USING (SELECT a.id, c.name FROM a JOIN c ON a.k = c.k WHERE a.id > 1) s ON t.id = s.id
		WHEN MATCHED THEN UPDATE SET *;
		MERGE INTO t USING b JOIN names ON b.k = names.k ON t.id = b.id + 10
		WHEN NOT MATCHED THEN INSERT VALUES (b.id + 10, names.name)`)
	l.expect("SELECT * FROM t ORDER BY id", "1,uno 2,one 3,two 11,uno 12,uno")
}
