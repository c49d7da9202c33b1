//go:build interop

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"merger/integration/internal/peer"
)

// reading is a request to another reader, and the query that must give the same rows in merger.
type reading struct{ request, query string }

// readings gathers what each reader is asked, so that each is started once.
type readings struct {
	*lake
	paimon, python, iceberg, spark []reading
	// flink holds queries by the shape of their rows. Those of one shape share a job.
	flink map[string][]string
	// everywhere adds Spark, and the readers of Iceberg if a table has that.
	everywhere bool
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
	column := "`" + name + "`"
	constant := "'" + literal + "'"
	if !strings.Contains(sqlType, "CHAR") {
		constant = "CAST(" + constant + " AS " + sqlType + ")"
	}
	return map[string]string{
		"=": column + " = " + constant, "<": column + " < " + constant, ">=": "NOT " + column + " < " + constant, "null": column + " IS NULL",
	}
}

// add asks for a table whole, and perhaps under filters on each column that has an order.
func (r *readings) add(table string, compacted bool, depth depth) {
	folder := tableFolder(r.warehouse, table)
	all := "SELECT * FROM " + table
	facts := r.queries([]string{all + " LIMIT 500", "DESCRIBE " + table, "SELECT file_path FROM `" + table + "$files`",
		"SELECT * FROM `" + table + "$options` WHERE key LIKE '%iceberg%'"})
	shared := r.everywhere && len(facts[3]) > 0
	if shared {
		r.addIceberg(table, all, nil, "TRUE")
	}
	if r.everywhere {
		r.spark = append(r.spark, reading{all, all})
	}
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
		name := column["name"].(string)
		sqlType := column["type"].(string)
		isKey := column["key"] != nil
		sample, literal := sampleOf(facts[0], name, sqlType, i)
		if sample == nil {
			continue
		}
		for operator, condition := range conditions(name, sqlType, literal) {
			// A wrong bound loses rows, which a count shows as well as the rows themselves.
			verb := "count"
			query := "SELECT COUNT(*) AS n FROM " + table
			if operator == "=" {
				verb = "scan"
				query = all
			}
			r.paimon = append(r.paimon, reading{strings.Join([]string{verb, folder, name, operator, literal}, "\t"), query + " WHERE " + condition})
			if shared && (operator == "=" || depth == throughFlink) {
				r.addIceberg(table, query+" WHERE "+condition, []string{name, operator, literal}, condition)
			}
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
		if r.everywhere {
			r.spark = append(r.spark, reading{r.flink[shape][len(r.flink[shape])-2], all + " WHERE " + flinkFilters[true]})
			r.addSparkCounts(table, facts)
		}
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
		literal = fmt.Sprint(sample)
		if strings.HasPrefix(sqlType, "TIMESTAMP") {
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

// respelling changes each match in a row.
type respelling struct {
	*regexp.Regexp
	to func(match string) string
}

func replacing(pattern, template string) respelling {
	compiled := regexp.MustCompile(pattern)
	return respelling{compiled, func(match string) string { return compiled.ReplaceAllString(match, template) }}
}

func respelt(rows []string, changes ...respelling) []string {
	text := strings.Join(rows, "\n")
	for _, change := range changes {
		text = change.ReplaceAllStringFunc(text, change.to)
	}
	return lines(text)
}

var (
	// shortTimes hides the precision of a time, which some readers do not keep.
	shortTimes    = replacing(`(:\d\d)(?:\.0+|(\.\d*?[1-9])0*)(Z?")`, "$1$2$3")
	noNanoseconds = replacing(`(:\d\d\.\d{6})\d{3}(Z?")`, "$1$2")
	// quirks holds what each reader makes of merger's rows. TestInteropMatrix shows that they do so with Paimon's too.
	quirks = map[string][]respelling{
		"duckdb":    {noNanoseconds},
		"pyiceberg": {replacing(`("rows\w*"):null`, "$1:[]")},
		"spark": {noNanoseconds, {regexp.MustCompile(`"\d\d:\d\d:\d\d(\.\d+)?"`), func(match string) string {
			clock, _ := time.Parse(`2006"15:04:05"`, "1970"+match)
			return fmt.Sprint(clock.UnixMilli())
		}}},
	}
)

// addIceberg asks each of its readers. The filter is a column, an operator and a value, and the condition says the same in SQL.
func (r *readings) addIceberg(table, query string, filter []string, condition string) {
	verb := "scan"
	folder := tableFolder(r.warehouse, table)
	if _, err := os.Stat(filepath.Join(folder, "metadata")); err != nil {
		folder = filepath.Join(r.warehouse, "iceberg", "default", table)
	}
	suffix := ""
	if strings.Contains(query, "COUNT(*)") {
		verb = "count"
		suffix = "-count"
	}
	condition = strings.NewReplacer("`", `"`, "TIMESTAMP_LTZ(3)", "TIMESTAMPTZ", "TIMESTAMP_LTZ(6)", "TIMESTAMPTZ", "TIME(0)", "TIME", "TIME(3)", "TIME", "TIMESTAMP(3)", "TIMESTAMP").Replace(condition)
	r.iceberg = append(r.iceberg, reading{strings.Join(append([]string{verb, folder}, filter...), "\t"), query})
	r.python = append(r.python, reading{strings.Join([]string{"duckdb-iceberg" + suffix, r.warehouse, table, condition}, "\t"), query})
	// pyarrow leaves NaN out of both sides of a comparison.
	if !slices.Contains(filter, "nans") || !slices.Contains(filter, ">=") {
		r.python = append(r.python, reading{strings.Join(append([]string{"pyiceberg" + suffix, r.warehouse, table}, filter...), "\t"), query})
	}
}

// addSparkCounts filters on each column, in one query.
func (r *readings) addSparkCounts(table string, facts [][]string) {
	var theirs, ours []string
	for i, line := range facts[1] {
		column := parse(line).(map[string]any)
		name := column["name"].(string)
		sqlType := column["type"].(string)
		if sample, literal := sampleOf(facts[0], name, sqlType, i); sample != nil && !strings.HasPrefix(sqlType, "TIME(") && sqlType != "TIMESTAMP(9)" {
			query := fmt.Sprintf("SELECT '%s' AS c, COUNT(*) AS n FROM %s WHERE %s", name, table, conditions(name, sqlType, literal)["<"])
			ours = append(ours, query)
			theirs = append(theirs, sparkTypes.ReplaceAllStringFunc(query, sparkTypes.to))
		}
	}
	r.spark = append(r.spark, reading{strings.Join(theirs, " UNION ALL "), strings.Join(ours, "; ")})
}

var sparkTypes = respelling{regexp.MustCompile(`TIMESTAMP(_LTZ)?\(\d\)`), func(match string) string {
	return map[bool]string{true: "TIMESTAMP_LTZ", false: "TIMESTAMP_NTZ"}[strings.Contains(match, "LTZ")]
}}

func (r *readings) compare() {
	for reader, asked := range map[string][]reading{"paimon": r.paimon, "python": r.python, "iceberg": r.iceberg, "spark": r.spark} {
		if asked == nil {
			continue
		}
		var requests, queries []string
		for _, a := range asked {
			requests = append(requests, a.request)
			queries = append(queries, a.query)
		}
		tool := []string{reader}
		if reader == "python" {
			tool = append(tool, peer.Path("peer/read.py"))
		}
		want := r.queries(queries)
		rows := 0
		began := time.Now()
		for i, got := range r.ask(requests, tool...) {
			name := reader
			rows += len(got)
			if reader == "python" {
				name = strings.Fields(requests[i])[0]
			}
			sameRows(r.T, name+": "+queries[i], respelt(got, shortTimes), respelt(want[i], append(slices.Clip(quirks[name]), shortTimes)...))
		}
		r.Logf("%s: %d reads, %d rows, %.0f s", reader, len(requests), rows, time.Since(began).Seconds())
	}
	var want []string
	script := batchSQL
	asked := 0
	for _, queries := range r.flink {
		for i, query := range queries {
			asked++
			queries[i] = fmt.Sprintf("SELECT %d AS asked,%s", asked, strings.TrimPrefix(query, "SELECT"))
		}
		script = script + strings.Join(queries, "\nUNION ALL ") + ";\n"
		want = append(want, slices.Concat(r.queries(queries)...)...)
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
		l := newLake(t)
		table := strings.NewReplacer("/", "_", "-", "_").Replace(caseName(folder))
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
