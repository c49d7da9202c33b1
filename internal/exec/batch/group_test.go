package batch_test

import (
	"strings"
	"testing"

	"merger/internal/plan"
)

// groupedRows is the view v. Its group 3 has only nulls.
const groupedRows = `CREATE TEMPORARY VIEW v AS SELECT g, n, CAST(d AS DECIMAL(10, 2)) AS d, CAST(s AS STRING) AS s,
	CAST(ts AS TIMESTAMP(3)) AS ts FROM (VALUES
	(1, 1, 1.25, 'b', '2026-03-08 06:31:00.123'), (1, -4, 2.01, 'a', '2026-03-08 07:31:00.123'),
	(1, -5, 2.01, 'b', '1969-12-31 23:58:00'), (1, NULL, NULL, NULL, NULL),
	(2, 7, 3, '', '2026-11-01 05:31:00'), (3, NULL, NULL, NULL, NULL)) AS r (g, n, d, s, ts);`

func checkQueries(t *testing.T, cases map[string]string) {
	t.Helper()
	for query, want := range cases {
		if got := runQuery(t, groupedRows+query, readFourRows); got != want {
			t.Errorf("%s\n got %s\nwant %s", query, got, want)
		}
	}
}

func TestAggregateFunctions(t *testing.T) {
	cases := map[string]string{}
	for calls, want := range map[string]string{
		"COUNT(*), COUNT(n), COUNT(DISTINCT s), COUNT(DISTINCT d, s)": "4,3,2,3 1,1,1,1 1,0,0,0",
		"SUM(d), SUM(DISTINCT d), SUM(n) FILTER (WHERE n < 0)":        "5.27,3.26,-9 3.00,3.00,null null,null,null",
		"SUM(10 / (n - 1)) FILTER (WHERE n <> 1)":                     "-3 1 null",
		"AVG(n), AVG(d)":                                               "-2,1.756667 7,3.000000 null,null",
		"AVG(CAST(n AS FLOAT))":                                        "-2.6666667 7.0 null",
		"VAR_POP(n), VARIANCE(n), STDDEV(n)":                           "6,10,3 0,null,null null,null,null",
		"VAR_SAMP(d), STDDEV_POP(d)":                                   "0.192533,0.358267 null,0.000000 null,null",
		"VAR_POP(n * 0.5E0 + 1E9)":                                     "1.7222222222222223 0.0 null",
		"VAR_SAMP(CAST(n AS DECIMAL(30, 0)) - 1000000000000000000000)": "10.333333 null null",

		"LISTAGG(s), LISTAGG(DISTINCT s, '|')":             "b,a,b,a|b , null,null",
		"LISTAGG(s, '') WITHIN GROUP (ORDER BY d DESC, n)": "bab  null",
		"ARRAY_AGG(n), ARRAY_AGG(n IGNORE NULLS)":          "[1,-4,-5,null],[1,-4,-5] [7],[7] [null],null",
		"ARRAY_AGG(DISTINCT d ORDER BY d DESC)":            "[2.01,1.25,null] [3.00] [null]",
		"ARRAY_AGG(s) FILTER (WHERE n IS NULL OR n = 1)":   "[b,null] null [null]",
		"JSON_ARRAYAGG(d NULL ON NULL)":                    "[1.25,2.01,2.01,null] [3.00] [null]",
		"JSON_ARRAYAGG(DISTINCT n)":                        "[-5,-4,1] [7] []",
		"JSON_ARRAYAGG(JSON_ARRAY(n))":                     "[[1],[-4],[-5],[]] [[7]] [[]]",
		"JSON_OBJECTAGG(KEY COALESCE(CAST(n AS STRING), 'z') VALUE d)": `{\-4\:2.01,\-5\:2.01,\1\:1.25,\z\:null} ` +
			`{\7\:3.00} {\z\:null}`,
		"FIRST_VALUE(n), LAST_VALUE(n), LAST_VALUE(n ORDER BY ts)": "1,-5,-4 7,7,7 null,null,null",
	} {
		cases["SELECT "+calls+" FROM v GROUP BY g ORDER BY g"] = want
	}
	cases["SELECT JSON_ARRAYAGG(s), JSON_OBJECTAGG(s VALUE n), ARRAY_AGG(s) FROM v WHERE g > 5"] = "[],{},null"
	cases["SELECT SUM(x) FROM (VALUES 1E308, 1E308, 0.1E0, -1E308, -1E308) AS r (x)"] = "0.1"
	cases["SELECT SUM(x) FROM (VALUES 9223372036854775807, 5, -6) AS r (x)"] = "9223372036854775806"
	checkQueries(t, cases)
}

func TestGroupBy(t *testing.T) {
	checkQueries(t, map[string]string{
		"SELECT n, COUNT(*) FROM t GROUP BY n":                                        "null,1 1,1 2,2",
		"SELECT COUNT(*) FROM t WHERE n > 9 GROUP BY n":                               "",
		"SELECT COUNT(*) FROM t WHERE n > 9 GROUP BY ()":                              "0",
		"SELECT 'x' FROM t HAVING COUNT(*) > 3":                                       "x",
		"SELECT (v.g % 2) * 10, SUM(n) FROM v GROUP BY g % 2 HAVING g % 2 = 1":        "10,-8",
		"SELECT g FROM v GROUP BY g, g ORDER BY COUNT(n) DESC LIMIT 2":                "1 2",
		"SELECT g, COUNT(*) AS c FROM v GROUP BY g ORDER BY c, 1 DESC":                "3,1 2,1 1,4",
		"SELECT * FROM (SELECT g FROM v) GROUP BY g":                                  "1 2 3",
		"SELECT DISTINCT g, d FROM v WHERE g = 1":                                     "1,null 1,1.25 1,2.01",
		"SELECT c, COUNT(*) FROM (SELECT COUNT(*) AS c FROM v GROUP BY g) GROUP BY c": "1,2 4,1",
		"SELECT x, COUNT(*) FROM (VALUES -0.0E0, 0.0E0) AS r (x) GROUP BY x":          "0.0,2",
		"SELECT r.a FROM (SELECT CAST(ROW(g) AS ROW<a INT>) AS r FROM v) GROUP BY r":  "1 2 3",
	})
}

func TestWindows(t *testing.T) {
	const (
		bounds = "DATE_FORMAT(window_start, 'HH:mm'), DATE_FORMAT(window_end, 'HH:mm')"
		oneRow = "CREATE TEMPORARY VIEW w AS SELECT * FROM v WHERE n = -5 OR n IS NULL;"
		// In this zone, the clocks went from 2:00 to 3:00 that night.
		instants = `SET 'table.local-time-zone' = 'America/New_York';
			CREATE TEMPORARY VIEW z AS SELECT TO_TIMESTAMP_LTZ(1772951460000 + n * 600000, 3) AS lt FROM v WHERE n > 0;`
	)
	from := func(function, intervals string) string {
		return oneRow + "SELECT " + bounds + " FROM TABLE(" + function + "(TABLE w, DESCRIPTOR(ts), " + intervals + "))"
	}
	checkQueries(t, map[string]string{
		from("TUMBLE", "INTERVAL '1' HOUR"):                                            "23:00,00:00",
		from("TUMBLE", "INTERVAL '1' HOUR, INTERVAL '58' MINUTE"):                      "23:58,00:58",
		from("HOP", "INTERVAL '4' MINUTE, INTERVAL '10' MINUTE, INTERVAL '-1' MINUTE"): "23:51,00:01 23:55,00:05",
		from("HOP", "INTERVAL '1' HOUR, INTERVAL '58' MINUTE"):                         "",
		from("HOP", "INTERVAL '1' HOUR, INTERVAL '10' MINUTE"):                         "",
		from("CUMULATE", "INTERVAL '1' MINUTE, INTERVAL '1' HOUR"):                     "23:00,23:59 23:00,00:00",

		instants + "SELECT " + bounds + ", window_time " +
			"FROM TABLE(TUMBLE(TABLE z, DESCRIPTOR(lt), INTERVAL '1' HOUR))": "" +
			"01:00,02:00,2026-03-08T06:59:59.999Z 03:00,04:00,2026-03-08T07:59:59.999Z",
		instants + "SELECT TUMBLE_START(lt, INTERVAL '1' DAY), TUMBLE_ROWTIME(lt, INTERVAL '24' HOUR), COUNT(*) " +
			"FROM z GROUP BY TUMBLE(lt, INTERVAL '1' DAY)": "2026-03-08T00:00:00.000,2026-03-09T03:59:59.999Z,2",
		"SELECT DATE_FORMAT(HOP_END(ts, INTERVAL '1' HOUR, INTERVAL '2' HOUR), 'HH'), COUNT(*) FROM v " +
			"WHERE n IN (1, -4) GROUP BY HOP(ts, INTERVAL '1' HOUR, INTERVAL '2' HOUR)": "07,1 08,2 09,1",
		"CREATE TEMPORARY VIEW p AS SELECT PROCTIME() AS pt FROM v;" +
			"SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE p, DESCRIPTOR(pt), INTERVAL '0.001' SECOND)) " +
			"WHERE window_start = window_time": "6",
	})
}

// A table whose key is unique in its query needs no stored result.
func TestAWindowsStartMakesItsGroupsUnique(t *testing.T) {
	const hour = "INTERVAL '1' HOUR"
	of := func(function, intervals string) string {
		return "SELECT window_start, g, COUNT(*) FROM TABLE(" + function + "(TABLE e, DESCRIPTOR(ts), " + intervals +
			")) GROUP BY window_start, window_end, window_time, g"
	}
	for query, want := range map[string]bool{
		of("TUMBLE", hour):                        true,
		of("HOP", hour+", INTERVAL '1' DAY"):      true,
		of("CUMULATE", hour+", INTERVAL '1' DAY"): false,
		"SELECT TUMBLE_START(ts, " + hour + "), g FROM e GROUP BY g, TUMBLE(ts, " + hour + ")": true,
	} {
		root, err := planQuery(t, "CREATE TABLE e (g INT, ts TIMESTAMP(3));"+query)
		if err != nil {
			t.Fatal(err)
		}
		if plan.IsUniqueBy(root, []int{0, 1}) != want || plan.IsUniqueBy(root, []int{0}) {
			t.Errorf("%s has the unique keys %v", query, plan.UniqueKeys(root))
		}
	}
}

func TestMistakesInGroupedQueries(t *testing.T) {
	const hour = "INTERVAL '1' HOUR"
	for query, want := range map[string]string{
		"SELECT n FROM v GROUP BY g":                            "the column n is not grouped",
		"SELECT g + n, COUNT(*) FROM v GROUP BY n + g":          "the column g is not grouped",
		"SELECT * FROM v GROUP BY g":                            "the column n is not grouped",
		"SELECT g FROM v GROUP BY g ORDER BY s":                 "the column s is not grouped",
		"SELECT g FROM v GROUP BY 1":                            "a number is a constant",
		"SELECT g + 1 AS h FROM v GROUP BY h":                   "the alias h",
		"SELECT COUNT(*) AS c FROM v HAVING c > 1":              "the alias c",
		"SELECT nn FROM v GROUP BY g":                           "there is no column nn",
		"SELECT SUM(COUNT(*)) FROM v":                           "the aggregate COUNT is not allowed here",
		"SELECT 1 FROM v GROUP BY SUM(n)":                       "the aggregate SUM is not allowed here",
		"SELECT AVG(s) FROM v":                                  "AVG cannot take STRING",
		"SELECT LISTAGG(n) FROM v":                              "LISTAGG cannot take INT",
		"SELECT LISTAGG(s, s) FROM v":                           "must be a constant text",
		"SELECT SUM(*) FROM v":                                  "only COUNT takes *",
		"SELECT COUNT() FROM v":                                 "takes one argument",
		"SELECT JSON_ARRAYAGG() FROM v":                         "takes one argument",
		"SELECT SUM(n ORDER BY g) FROM v":                       "SUM takes no ORDER BY",
		"SELECT ARRAY_AGG(DISTINCT s ORDER BY n) FROM v":        "only by its argument",
		"SELECT COLLECT(s) FROM v":                              "use ARRAY_AGG",
		"SELECT JSON_OBJECTAGG(s VALUE n) FROM v":               "a key of JSON_OBJECTAGG is NULL",
		"SELECT JSON_OBJECTAGG(s VALUE g) FROM v WHERE s = 'b'": `has the key "b" twice`,
		"SELECT SUM(1E308) FROM v":                              "a SUM does not fit DOUBLE",

		"SELECT 1 FROM v GROUP BY SESSION(ts, " + hour + ")":                                "SESSION windows are not",
		"SELECT 1 FROM v GROUP BY TUMBLE(n, " + hour + ")":                                  "needs a TIMESTAMP",
		"SELECT 1 FROM v GROUP BY TUMBLE(ts, INTERVAL '1' MONTH)":                           "months or years",
		"SELECT 1 FROM v GROUP BY TUMBLE(ts, INTERVAL '0' DAY)":                             "must be positive",
		"SELECT 1 FROM v GROUP BY TUMBLE()":                                                 "cannot take 0 arguments",
		"SELECT 1 FROM v GROUP BY HOP(ts, INTERVAL '1' SECOND, INTERVAL '2' DAY)":           "in 172800 windows",
		"SELECT TUMBLE_END(ts, INTERVAL '2' HOUR) FROM v GROUP BY TUMBLE(ts, " + hour + ")": "TUMBLE_END has no window",
	} {
		if got := runQuery(t, groupedRows+query, readFourRows); !strings.Contains(got, want) {
			t.Errorf("%s gives %q, and should fail with %q", query, got, want)
		}
	}
}
