package sql

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// prefixForm prints an expression with every call as name(arguments), so that the shape of the tree is visible.
func prefixForm(e Expr) string {
	switch e := e.(type) {
	case *Name:
		return e.String()
	case *Member:
		return "field(" + prefixForm(e.Of) + ", " + e.Name + ")"
	case *Interval:
		return strings.TrimSpace(fmt.Sprintf("interval '%s' %s %s", e.Amount, e.Unit, e.To))
	case *Literal:
		switch e.Kind {
		case NullLiteral:
			return "NULL"
		case TextLiteral:
			return QuoteText(e.Text)
		}
		return e.Text
	case *Call:
		var args []string
		for _, arg := range e.Args {
			args = append(args, prefixForm(arg))
		}
		return e.Name + "(" + strings.Join(args, ", ") + ")"
	}
	return "*"
}

// parseOne parses a script that must be one statement of type T.
func parseOne[T Statement](t *testing.T, script string) T {
	t.Helper()
	statements, err := Parse("job.sql", script, testEnv)
	if err != nil || len(statements) != 1 {
		t.Fatalf("%s: got %d statements, %v", script, len(statements), err)
	}
	statement, ok := statements[0].(T)
	if !ok {
		t.Fatalf("%s: got a %T", script, statements[0])
	}
	return statement
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectTrees(t *testing.T, trees map[string]string) {
	t.Helper()
	for text, want := range trees {
		e, err := ParseExpr("job.sql", text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		expectEqual(t, text, prefixForm(e), want)
	}
}

func TestOperatorPrecedence(t *testing.T) {
	expectTrees(t, map[string]string{
		"a + b * c":                 "+(a, *(b, c))",
		"a - b - c":                 "-(-(a, b), c)",
		"(a + b) * c":               "*(+(a, b), c)",
		"a OR b AND NOT c = d":      "OR(a, AND(b, NOT(=(c, d))))",
		"a BETWEEN 1 AND 2 AND b":   "AND(BETWEEN(a, 1, 2), b)",
		"a + 1 IS NULL":             "IS NULL(+(a, 1))",
		"-a[1].price":               "-(field([](a, 1), price))",
		"-9223372036854775808 + -a": "+(-9223372036854775808, -(a))",
	})
}

func TestSpecialSyntaxBecomesPlainCalls(t *testing.T) {
	expectTrees(t, map[string]string{
		"a != b":                          "<>(a, b)",
		"a NOT IN (1, 2)":                 "NOT(IN(a, 1, 2))",
		"a IS NOT UNKNOWN":                "NOT(IS NULL(a))",
		"a LIKE 'x' ESCAPE '!'":           "LIKE(a, 'x', '!')",
		"CASE a WHEN 1, 2 THEN b END":     "CASE(IN(a, 1, 2), b, NULL)",
		"(a, b)":                          "ROW(a, b)",
		"trim(a)":                         "TRIM(BOTH, ' ', a)",
		"TRIM(LEADING 'x' FROM a)":        "TRIM(LEADING, 'x', a)",
		"SUBSTRING(a FROM 2 FOR 3)":       "SUBSTRING(a, 2, 3)",
		"EXTRACT(DAYS FROM a)":            "EXTRACT(DAY, a)",
		"DATE '2026-01-31'":               "DATE LITERAL('2026-01-31')",
		"INTERVAL '1 02' DAY(3) TO HOUR":  "interval '1 02' DAY HOUR",
		"current_date":                    "CURRENT_DATE()",
		"JSON_OBJECT(KEY 'k' VALUE a)":    "JSON_OBJECT('k', a, NULL)",
		"`select`.`a``b` || 'it''s' -- !": "||(select.a`b, 'it''s')",
	})
}

func TestTypes(t *testing.T) {
	for text, want := range map[string]string{
		"integer":                           "INT",
		"DOUBLE PRECISION":                  "DOUBLE",
		"NUMERIC":                           "DECIMAL(10, 0)",
		"DECIMAL(65, 30)":                   "DECIMAL(38, 30)",
		"VARCHAR":                           "STRING",
		"TIMESTAMP":                         "TIMESTAMP(6)",
		"TIMESTAMP(3) WITH LOCAL TIME ZONE": "TIMESTAMP_LTZ(3)",
		"INT NOT NULL ARRAY":                "ARRAY<INT NOT NULL>",
		"MAP<STRING, ARRAY<BYTES>>":         "MAP<STRING, ARRAY<BYTES>>",
		"ROW(a INT, b DATE 'a comment')":    "ROW<`a` INT, `b` DATE>",
		"VECTOR<FLOAT, 768>":                "VECTOR<FLOAT, 768>",
	} {
		create := parseOne[*Create](t, "CREATE TABLE t (c "+text+")")
		expectEqual(t, text, create.Columns[0].Type.String(), want)
	}
}

func TestCreateTable(t *testing.T) {
	create := parseOne[*Create](t, `
		CREATE TEMPORARY TABLE IF NOT EXISTS db.orders (
			id BIGINT COMMENT 'the key',
			doubled AS id * 2,
			sent TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL,
			WATERMARK FOR sent AS sent,
			PRIMARY KEY (id) NOT ENFORCED
		) PARTITIONED BY (id) WITH ('bucket' = '1', 'password' = '${SECRET}', 'bucket' = '4')`)
	expectEqual(t, "the name", create.Name.String(), "db.orders")
	expectEqual(t, "TEMPORARY and IF NOT EXISTS", create.Temporary && create.IfNotExists, true)
	expectEqual(t, "the number of columns", len(create.Columns), 3)
	expectEqual(t, "the comment", create.Columns[0].Comment, "the key")
	expectEqual(t, "the computed column", prefixForm(create.Columns[1].Expr), "*(id, 2)")
	expectEqual(t, "the position of the computed column", create.Columns[1].Position().String(), "job.sql:4:4")
	expectEqual(t, "the metadata key", create.Columns[2].MetadataKey, "timestamp")
	expectEqual(t, "the primary key", create.PrimaryKey[0].Name, "id")
	expectEqual(t, "the partition key", create.PartitionKeys[0].Name, "id")
	expectEqual(t, "FromVariable", create.Options[1].FromVariable, true)
	if want := (map[string]string{"bucket": "4", "password": "hunter2"}); !maps.Equal(create.Options.Map(), want) {
		t.Errorf("the options: got %v, want %v", create.Options.Map(), want)
	}
}

func TestQuery(t *testing.T) {
	query := parseOne[*Query](t, `
		WITH recent AS (SELECT * FROM orders)
		SELECT id, total * 2 doubled FROM recent /*+ OPTIONS('k' = 'v') */ AS r WHERE total > 0
		UNION ALL VALUES (1, 2), (3, 4)
		ORDER BY id DESC LIMIT 10 OFFSET 5`)
	first := query.Selects[0]
	expectEqual(t, "the common table", query.With[0].Name.String(), "recent")
	expectEqual(t, "one Select for the SELECT and one for each row", len(query.Selects), 3)
	expectEqual(t, "the column's alias", first.Items[1].Alias, "doubled")
	expectEqual(t, "the table's alias", first.From.Alias, "r")
	expectEqual(t, "the hint", first.From.Hints.Map()["k"], "v")
	expectEqual(t, "WHERE", prefixForm(first.Where), ">(total, 0)")
	expectEqual(t, "DESC puts NULL last", query.OrderBy[0].Descending && !query.OrderBy[0].NullsFirst, true)
	expectEqual(t, "LIMIT and OFFSET", [2]int64{query.Limit, query.Offset}, [2]int64{10, 5})
}

func TestMergeClauses(t *testing.T) {
	merge := parseOne[*Merge](t, `
		MERGE INTO t USING s ON t.id = s.id
		WHEN MATCHED AND s.gone THEN DELETE
		WHEN MATCHED THEN UPDATE SET *
		WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)
		WHEN NOT MATCHED BY SOURCE THEN UPDATE SET stale = TRUE`)
	var got []string
	for _, clause := range merge.Clauses {
		match := map[Match]string{Matched: "both", NotMatched: "source", NotMatchedBySource: "target"}[clause.Match]
		description := match + " " + clause.Action
		for _, assignment := range clause.Assignments {
			description += " " + assignment.Column.Name + "=" + prefixForm(assignment.Value)
		}
		got = append(got, description)
	}
	want := []string{"both DELETE", "both UPDATE", "source INSERT id=s.id", "target UPDATE stale=TRUE"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	expectEqual(t, "the first condition", prefixForm(merge.Clauses[0].Condition), "s.gone")
	expectEqual(t, "SET *", merge.Clauses[1].Star, true)
}

// typesOf returns the Go types of statements, such as "Insert Query".
func typesOf(statements []Statement) string {
	var names []string
	for _, statement := range statements {
		names = append(names, strings.TrimPrefix(fmt.Sprintf("%T", statement), "*sql."))
	}
	return strings.Join(names, " ")
}

const twoInserts = " INSERT INTO a VALUES 1; INSERT INTO b VALUES 2; END"

func TestEachStatementHasItsNode(t *testing.T) {
	for script, want := range map[string]string{
		"USE CATALOG c;; SHOW TABLES; DESC t":                              "Use Show Describe",
		"UPDATE t SET a = 1; DELETE FROM t":                                "Modify Modify",
		"ALTER TABLE t ADD c INT; ALTER TABLE t DROP PARTITION (p = 1)":    "Alter Truncate",
		"CALL sys.compact(`table` => 't'); DROP VIEW v; ADD JAR 'any.jar'": "Procedure Drop Unused",
		"EXECUTE STATEMENT SET BEGIN" + twoInserts + "; SELECT 1":          "Insert Insert Query",
		"BEGIN STATEMENT SET;" + twoInserts:                                "Insert Insert",
		"EXPLAIN STATEMENT SET BEGIN" + twoInserts + "; SELECT 1":          "Explain Query",
	} {
		statements, err := Parse("job.sql", script, testEnv)
		if err != nil {
			t.Errorf("%s: %v", script, err)
		}
		expectEqual(t, script, typesOf(statements), want)
	}
}

func TestExplain(t *testing.T) {
	for script, want := range map[string]string{
		"EXPLAIN SELECT 1":                                              "Query",
		"explain plan for INSERT INTO t VALUES 1":                       "Insert",
		"EXPLAIN DELETE FROM t":                                         "Modify",
		"EXPLAIN MERGE INTO t USING s ON TRUE WHEN MATCHED THEN DELETE": "Merge",
		"EXPLAIN STATEMENT SET BEGIN" + twoInserts:                      "Insert Insert",
		"EXPLAIN PLAN FOR EXECUTE STATEMENT SET BEGIN" + twoInserts:     "Insert Insert",
	} {
		expectEqual(t, script, typesOf(parseOne[*Explain](t, script).Statements), want)
	}
	for _, script := range []string{"EXPLAIN", "EXPLAIN DROP TABLE t", "EXPLAIN EXPLAIN SELECT 1"} {
		if _, err := Parse("job.sql", script, testEnv); err == nil || !strings.Contains(err.Error(), "EXPLAIN takes") {
			t.Errorf("%s: got %v", script, err)
		}
	}
}

func TestQuoting(t *testing.T) {
	expectEqual(t, "a text", QuoteText("it's"), "'it''s'")
	expectEqual(t, "names", QuoteNames("a", "b`c"), "`a`, `b``c`")
	for name, want := range map[string]string{
		"order_id": "order_id", "名前": "名前", "order": "`order`", "a b": "`a b`", "1st": "`1st`",
		"current_date": "`current_date`",
	} {
		expectEqual(t, name, QuoteNameIfNeeded(name), want)
	}
}
