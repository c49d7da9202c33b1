package sql

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func testEnv(name string) (string, bool) { return "hunter2", name != "UNSET" }

func TestErrorsHaveAPositionAndAHint(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"SELEC 1", "1:1: unexpected word SELEC\n  hint: did you mean SELECT?"},
		{"SELECT 1;\r\n\r\nSELECT a,\r\n  FROM t", "4:3: expected a value or a column name, found FROM"},
		{"-- 注释\nSELECT '青' + “x”", "2:14: unexpected quote “"},
		{"SELECT 'open", "1:8: this string never ends"},
		{"SET 'a' = '${UNSET}'", "the environment variable UNSET is not set"},
		{"SELECT * FROM a LEFT JOIN b", "1:28: expected ON or USING"},
		{"SELECT * FROM a LEFT SEMI JOIN b ON 1", "1:22: SEMI JOIN is not supported\n  hint: write WHERE EXISTS"},
		{"SELECT * FROM a GROUP BY ROLLUP (x)", "1:26: GROUPING SETS, ROLLUP and CUBE are not supported"},
		{"SELECT SUM(x) OVER (ORDER BY x ROWS 2 PRECEDING) FROM a", "1:32: OVER frames are not supported"},
		{"SELECT ROW_NUMBER() OVER w FROM a", "1:26: there is no window w"},
		{"SELECT * FROM a MATCH_RECOGNIZE (", "1:17: MATCH_RECOGNIZE is not supported"},
		{"SELECT * FROM TABLE(SESSION(TABLE a", "1:21: SESSION windows are not supported"},
		{"SELECT * FROM TABLE(HOP(TABLE a, DESCRIPTOR(t), 1))", "1:21: HOP lacks its argument SIZE"},
		{"SELECT a > ALL (SELECT 1)", "1:10: > ALL is not supported\n  hint: compare with the subquery's MIN or MAX"},
		{"CREATE TABLE t (a TEXT)", "1:19: Flink has no type TEXT\n  hint: use STRING"},
		{"CREATE TABLE t (a INT, PRIMARY KEY (a))", "1:39: the primary key lacks NOT ENFORCED"},
		{"EXECUTE STATEMENT SET BEGIN INSERT INTO t VALUES (1);", "1:1: this statement set never ends"},
		{"S\x00E\x00", "UTF-16"},
		{"SELECT " + strings.Repeat("(", 1e6), "nests more than 200 levels"},
		{"SELECT 1" + strings.Repeat("+1", 1e5), "more than 10000 operators"},
	} {
		if _, err := Parse("job.sql", c.text, testEnv); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestAMisplacedSecretIsNotShown(t *testing.T) {
	_, err := Parse("job.sql", "CREATE TABLE t (a INT) WITH ('password' '${SECRET}')", testEnv)
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestSetTakesQuotedAndBareForms(t *testing.T) {
	statements, err := Parse("", "\ufeffset 'a.b' = '5 s'; SET c.d-e=file:///x y;\nSET `f` = ${X}", testEnv)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, s := range statements {
		got = append(got, s.(*Set).Key+"|"+s.(*Set).Value)
	}
	if want := "a.b|5 s, c.d-e|file:///x y, `f`|hunter2"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNormalizedTextIgnoresLayout(t *testing.T) {
	normalized := func(script string) string { return parseOne[*Insert](t, script).Text }
	original := normalized("INSERT INTO t VALUES (1, 'a')")
	expectEqual(t, "another layout", normalized("insert into t\n values (1,'a') -- again\n;"), original)
	if normalized("INSERT INTO t VALUES (1, 'A')") == original {
		t.Error("a different string gives the same text")
	}
	// Existing tables hold digests of such texts, so the form must never change.
	expectEqual(t, "the form", original, `INTO T VALUES ( 4"1" , 3"a" ) `)
}

func FuzzParse(f *testing.F) {
	jobs, _ := filepath.Glob("../../integration/cases/sql/*/job.sql")
	for _, job := range jobs {
		text, _ := os.ReadFile(job)
		f.Add(string(text))
	}
	f.Add("UPDATE t SET a = -1 WHERE b IS NOT NULL; CALL sys.compact(`table` => 'd.t'); SHOW CREATE TABLE t; SET a=b")
	f.Add("SELECT JSON_OBJECT(KEY 'a' VALUE 1) FROM t /*+ OPTIONS('a' = 'b') */ " +
		"VERSION AS OF 3 ORDER BY 1 DESC LIMIT 2")
	f.Add("ALTER TABLE t ADD (a.b INT COMMENT 'c' AFTER d); ALTER TABLE t ALTER COLUMN a DROP NOT NULL; " +
		"ALTER TABLE t RESET ('k')")
	f.Add("MERGE INTO t USING (VALUES 1) AS s (a) ON t.a = s.a WHEN MATCHED AND b THEN UPDATE SET t.s.x = 1 " +
		"WHEN NOT MATCHED THEN INSERT (a) VALUES (1) WHEN NOT MATCHED BY SOURCE THEN DELETE")
	f.Add("INSERT OVERWRITE TABLE t PARTITION (p = 1) VALUES 1; " +
		"ALTER TABLE t DROP IF EXISTS PARTITION (p = 1), PARTITION (p = 2); TRUNCATE TABLE t")
	f.Add("SELECT /*+ STATE_TTL('a' = '1d') */ DISTINCT LISTAGG(x) WITHIN GROUP (ORDER BY y) FILTER (WHERE z) " +
		"FROM (a NATURAL JOIN b) LEFT JOIN LATERAL UNNEST(c) WITH ORDINALITY u (d, e) ON TRUE, " +
		"TABLE(HOP(DATA => TABLE t, TIMECOL => DESCRIPTOR(ts), SLIDE => 1, SIZE => 2)) GROUP BY (x, y) " +
		"HAVING x = ANY ((SELECT 1) EXCEPT ALL VALUES 2) WINDOW w AS (PARTITION BY x) QUALIFY ROW_NUMBER() OVER w = 1")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := Parse("job.sql", text, testEnv)
		if err == nil {
			return
		}
		mistake, ok := errors.AsType[*Error](err)
		if !ok || mistake.Line < 1 || mistake.Column < 1 || mistake.Line > 1+len(text) || mistake.Hint == "" {
			t.Errorf("the error has no position or no hint: %v", err)
		}
	})
}

func TestPromptInputIsCompleteOnlyAtARealSemicolon(t *testing.T) {
	for _, c := range []struct {
		name, input, line string
		complete          bool
	}{
		{"a semicolon in a comment", "DELETE FROM t -- old;\n", "DELETE FROM t", false},
		{"a comment after the semicolon", "SELECT /* a;\n*/ 1.5e3,'--';  // b\n", "SELECT 1.5e3,'--';", true},
		{"a semicolon in an open string", "SELECT 'a;\n", "SELECT 'a;\n", false},
		{"a semicolon in a string", "SELECT ';'", "SELECT ';'", false},
		{"a mistake that more lines cannot correct", `SELECT "`, `SELECT "`, true},
	} {
		if line, complete := ScanInput(c.input); line != c.line || complete != c.complete {
			t.Errorf("%s: got %q, %v", c.name, line, complete)
		}
	}
}
