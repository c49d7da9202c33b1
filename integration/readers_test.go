//go:build interop

package integration

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"merger/integration/internal/peer"
)

// reading is a request to another reader, and the query that must give the same rows in merger.
type reading struct{ request, query string }

// readings gathers what each reader is asked, so that each is started once.
type readings struct {
	*lake
	paimon, python []reading
	// flink holds queries by the shape of their rows. Those of one shape share a job.
	flink map[string][]string
}

// depth says how thoroughly a table is read.
type depth int

const (
	wholeOnly depth = iota
	filtered
	throughFlink
)

// conditions spells each of PaimonTool's filters in SQL. Paimon ranks NaN highest, so its >= is the opposite of <.
func conditions(name, sqlType, literal string) map[string]string {
	column, constant := "`"+name+"`", "'"+literal+"'"
	if !strings.Contains(sqlType, "CHAR") {
		constant = "CAST(" + constant + " AS " + sqlType + ")"
	}
	return map[string]string{
		"=": column + " = " + constant, "<": column + " < " + constant, ">=": "NOT " + column + " < " + constant, "null": column + " IS NULL",
	}
}

// add asks for a table whole, and perhaps under filters on each column that has an order.
func (r *readings) add(table string, compacted bool, depth depth) {
	folder, all := tableFolder(r.warehouse, table), "SELECT * FROM "+table
	facts := r.queries([]string{all + " LIMIT 500", "DESCRIBE " + table, "SELECT file_path FROM `" + table + "$files`"})
	r.paimon = append(r.paimon, reading{"scan\t" + folder, all})
	r.python = append(r.python, reading{"pypaimon\t" + r.warehouse + "\t" + table, all})
	if compacted {
		request := "duckdb\t" + r.warehouse + "\t" + table
		for _, line := range facts[2] {
			request += "\t" + parse(line).(map[string]any)["file_path"].(string)
		}
		r.python = append(r.python, reading{request, all})
	}
	if depth == wholeOnly {
		return
	}
	flinkFilters := map[bool]string{}
	for i, line := range facts[1] {
		column := parse(line).(map[string]any)
		name, sqlType, isKey := column["name"].(string), column["type"].(string), column["key"] != nil
		sample, literal := sampleOf(facts[0], name, sqlType, i)
		if sample == nil {
			continue
		}
		for operator, condition := range conditions(name, sqlType, literal) {
			// A wrong bound loses rows, which a count shows as well as the rows themselves.
			verb, query := "count", "SELECT COUNT(*) AS n FROM "+table
			if operator == "=" {
				verb, query = "scan", all
			}
			r.paimon = append(r.paimon, reading{strings.Join([]string{verb, folder, name, operator, literal}, "\t"), query + " WHERE " + condition})
		}
		flinkFilters[isKey] = conditions(name, sqlType, literal)["="]
		if encoded, _ := json.Marshal(sample); slices.Contains([]string{"INT", "BIGINT", "STRING"}, sqlType) && isKey {
			r.python = append(r.python, reading{strings.Join([]string{"pypaimon", r.warehouse, table, name, string(encoded)}, "\t"),
				all + " WHERE " + flinkFilters[true]})
		}
	}
	if depth == throughFlink {
		shape := strings.TrimSuffix(table, "_after")
		r.flink[shape] = append(r.flink[shape], all, all+" WHERE "+flinkFilters[true], all+" WHERE "+flinkFilters[false])
		r.flink["counts"] = append(r.flink["counts"], "SELECT COUNT(*) AS n FROM "+table)
	}
}

// sampleOf picks a value of a column that both sides can spell, or nil.
func sampleOf(rows []string, name, sqlType string, turn int) (sample any, literal string) {
	if strings.Contains(sqlType, "<") || strings.Contains(sqlType, "BYTES") || strings.Contains(sqlType, "BINARY") {
		return nil, ""
	}
	for i := range rows {
		sample = parse(rows[(i+turn)%len(rows)]).(map[string]any)[name]
		if literal = fmt.Sprint(sample); strings.HasPrefix(sqlType, "TIMESTAMP") {
			literal = strings.TrimSuffix(strings.Replace(literal, "T", " ", 1), "Z")
		}
		if sample != nil && !strings.ContainsAny(literal, "\t\r\n'") && !slices.Contains([]string{"NaN", "0.0", "-0.0"}, literal) {
			return sample, literal
		}
	}
	return nil, ""
}

// addBeforeAndAfter asks for a table as it is, and for a copy that has been compacted and has lost its old snapshots.
func (r *readings) addBeforeAndAfter(table string, depth depth) {
	r.add(table, false, depth)
	after := table + "_after"
	r.must(os.CopyFS(tableFolder(r.warehouse, after), os.DirFS(tableFolder(r.warehouse, table))))
	r.expect(fmt.Sprintf("CALL sys.compact('default.%s'); CALL sys.expire_snapshots('default.%[1]s', 1); SELECT COUNT(*) FROM `%[1]s$snapshots`", after), "1")
	r.add(after, true, depth)
}

// nanoseconds finds the digits of a TIMESTAMP(9) that DuckDB drops.
var nanoseconds = regexp.MustCompile(`(:\d\d\.\d{6})\d{3}(Z?")`)

func (r *readings) compare() {
	for reader, asked := range map[string][]reading{"paimon": r.paimon, "python": r.python} {
		var requests, queries []string
		for _, a := range asked {
			requests, queries = append(requests, a.request), append(queries, a.query)
		}
		tool := map[string][]string{"paimon": {"paimon"}, "python": {"python", peer.Path("peer/read.py")}}[reader]
		want, rows := r.queries(queries), 0
		for i, got := range r.ask(requests, tool...) {
			if rows += len(got); strings.HasPrefix(requests[i], "duckdb") {
				want[i] = lines(nanoseconds.ReplaceAllString(strings.Join(want[i], "\n"), "${1}000$2"))
			}
			sameRows(r.T, strings.Fields(requests[i])[0]+": "+queries[i], got, want[i])
		}
		r.Logf("%s: %d reads, %d rows", reader, len(requests), rows)
	}
	var want []string
	script, asked := batchSQL, 0
	for _, queries := range r.flink {
		for i, query := range queries {
			asked++
			queries[i] = fmt.Sprintf("SELECT %d AS asked,%s", asked, strings.TrimPrefix(query, "SELECT"))
		}
		script, want = script+strings.Join(queries, "\nUNION ALL ")+";\n", append(want, slices.Concat(r.queries(queries)...)...)
	}
	sameRows(r.T, "Flink", lines(r.lake.flink(r.warehouse, r.write("flink.sql", script))), want)
	r.Logf("Flink: %d queries, %d rows", asked, len(want))
}

func TestInteropOtherEnginesReadTheCases(t *testing.T) {
	t.Parallel()
	r := &readings{lake: newLake(t), flink: map[string][]string{}}
	for _, folder := range caseFolders(t) {
		if _, err := os.Stat(filepath.Join(folder, "expected.jsonl")); err != nil {
			continue
		}
		l, table := newLake(t), strings.NewReplacer("/", "_", "-", "_").Replace(caseName(folder))
		l.runCaseInSteps(folder)
		r.must(os.CopyFS(tableFolder(r.warehouse, table), os.DirFS(tableFolder(l.warehouse, "t"))))
		if strings.HasPrefix(table, "basic") {
			r.addBeforeAndAfter(table, throughFlink)
		} else {
			r.addBeforeAndAfter(table, wholeOnly)
		}
	}
	r.compare()
}

// typed lists a column of each stored form, with an expression that fills it from the numbers n and x.
var typed = [][2]string{
	{"BOOLEAN", "n % 3 = 0"}, {"TINYINT", "n"}, {"SMALLINT", "n"}, {"INT", "n - 5000"}, {"BIGINT", "x"},
	{"FLOAT", "x / 1e14"}, {"DOUBLE", "n / 8e0 - 100.1"}, {"DECIMAL(9, 2)", "n / 7.0 - 500"}, {"DECIMAL(18, 4)", "x / 1000000.0"},
	{"DECIMAL(38, 6)", "CAST(x AS DECIMAL(19, 0)) * 1000.5"}, {"STRING", "CONCAT('青/', CAST(n AS STRING), ' and a long tail')"},
	{"BYTES", "CAST(x AS STRING)"}, {"DATE", "DATE '1969-01-01' + n * INTERVAL '1' DAY"},
	{"TIMESTAMP(3)", "TO_TIMESTAMP_LTZ(x % 1000000000000, 3)"}, {"TIMESTAMP_LTZ(3)", "TO_TIMESTAMP_LTZ(n * 61000, 3)"},
	{"TIMESTAMP(6)", "CONCAT('1969-12-31 23:59:59.', CAST(n AS STRING))"},
	{"TIMESTAMP(9)", "CONCAT('2026-01-31 08:00:00.0000', CAST(n AS STRING))"},
}

var otherTyped = [][2]string{
	{"TIME", "TO_TIMESTAMP_LTZ(n, 0)"}, {"DOUBLE", "IF(n % 1000 = 7, 0e0 / 0e0, n + 1)"},
	{"STRING", "CASE WHEN n < 6000 THEN CHR(65 + n % 5) ELSE MD5(CAST(n AS STRING)) END"},
	{"STRING", "IF(n % 2000 = 0, REPEAT('z', 5000), '')"}, {"INT", "IF(n > 11000, n, CAST(NULL AS INT))"},
	{"BIGINT", "IF(n < 10500, n % 7 - 3, n)"},
	{"ARRAY<ROW<a INT, b ARRAY<STRING>>>", "ARRAY_SLICE(ARRAY[ROW(n, ARRAY['p', CAST(NULL AS STRING)]), ROW(1, SPLIT('', ''))], 1 + n % 3)"},
	{"MAP<STRING, DECIMAL(20, 1)>", "MAP['k', n, 'none', CAST(NULL AS INT)]"},
}

// The big table has several pages, row groups and files. The small ones try each type as bucket key and as partition.
func TestInteropOtherEnginesReadEveryType(t *testing.T) {
	t.Parallel()
	r := &readings{lake: newLake(t), flink: map[string][]string{}}
	script := "CREATE TABLE events (n INT, x BIGINT, kind STRING) WITH ('connector' = 'filesystem', 'path' = 'events', 'format' = 'csv');\n"
	var columns, values string
	for i, c := range slices.Concat(typed, otherTyped) {
		columns, values = columns+fmt.Sprintf(", c%d %s", i, c[0]), values+fmt.Sprintf(", CASE WHEN x %% 5 <> 0 THEN CAST(%s AS %s) END", c[1], c[0])
	}
	script += fmt.Sprintf(`CREATE TABLE big (id INT, kind STRING%s, PRIMARY KEY (id) NOT ENFORCED)
		WITH ('bucket' = '1', 'rowkind.field' = 'kind', 'target-file-size' = '200 kb', 'changelog-producer' = 'lookup');
		INSERT INTO big SELECT n, kind%s FROM events;`, columns, values)
	tables := []string{"big"}
	for i, c := range typed {
		name, partition := fmt.Sprint("keyed", i), "PARTITIONED BY (p)"
		if slices.Contains([]string{"FLOAT", "DOUBLE", "BYTES"}, c[0]) {
			partition = ""
		}
		script += fmt.Sprintf(`CREATE TABLE %s (k %s, p %[2]s, v INT, PRIMARY KEY (k, p) NOT ENFORCED) %s WITH ('bucket' = '5', 'file.compression' = '%s');
			INSERT INTO %[1]s SELECT CAST(%[5]s AS %[2]s), CAST(%[5]s AS %[2]s), n FROM (SELECT n, n * 1234567890123 - 5000000000000 AS x FROM events) WHERE n < 12;`,
			name, c[0], partition, []string{"snappy", "gzip", "lz4", "none"}[i%4], c[1])
		tables = append(tables, name)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for step, count := range []int{20_000, 3000, 300} {
		var events strings.Builder
		for range count {
			fmt.Fprintf(&events, "%d,%d,%s\n", random.IntN(12_000), random.Int64()>>2-1<<60, []string{"+I", "+U", "+U", "+U", "-D"}[random.IntN(5)])
		}
		r.write(fmt.Sprintf("events/%d.csv", step), events.String())
		r.merger("run", r.write("job.sql", script), "-D", "execution.checkpointing.interval=1h")
	}
	for _, table := range tables {
		r.addBeforeAndAfter(table, filtered)
	}
	r.flink["bounds"] = []string{"SELECT COUNT(*) AS n, MIN(c4) AS lowest, MAX(c9) AS highest FROM big"}
	r.flink["rows"] = []string{"SELECT * FROM big WHERE id BETWEEN 9000 AND 9010"}
	r.compare()
}
