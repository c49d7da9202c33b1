//go:build interop

package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A reader is another engine or library that reads merger's tables.
type reader string

const (
	// paimonReader is Paimon's Java library.
	paimonReader reader = "paimon"
	// icebergReader is Iceberg's Java library.
	icebergReader reader = "iceberg"
	// pythonReader is pypaimon, pyiceberg and DuckDB. The first field of each request chooses among them.
	pythonReader reader = "python"
	sparkReader  reader = "spark"
	flinkReader  reader = "flink"
)

// read is a request to a reader, with the query that must give the same rows in merger.
type read struct {
	request string
	query   string
}

// comparison checks that other readers see the same rows in merger's tables as merger does. A test first plans the
// reads with the add methods, and then calls run.
type comparison struct {
	*lake
	// reads holds the planned reads of every reader but Flink.
	reads map[reader][]read
	// flinkQueries holds the planned queries for Flink, which merger runs unchanged. Queries under the same key have
	// the same columns, so they can run as one Flink job, joined with UNION ALL.
	flinkQueries map[string][]string
}

func newComparison(l *lake) *comparison {
	return &comparison{lake: l, reads: map[reader][]read{}, flinkQueries: map[string][]string{}}
}

// addRead plans one read. The request consists of the given fields.
func (c *comparison) addRead(r reader, query string, fields ...string) {
	c.reads[r] = append(c.reads[r], read{strings.Join(fields, "\t"), query})
}

// thoroughness says which reads of a table are planned.
type thoroughness int

const (
	// wholeTable reads all rows.
	wholeTable thoroughness = iota
	// withFilters also reads with filters on each column, which makes the readers use the files' statistics.
	withFilters
	// withAllFilters also gives every kind of filter to Iceberg's readers, and gives filters to Flink and Spark.
	withAllFilters
)

// addTable plans the reads of a table. If the table is fully compacted, DuckDB also reads its Parquet files directly.
func (c *comparison) addTable(table string, compacted bool, how thoroughness) {
	selectAll := "SELECT * FROM " + table
	answers := c.queries([]string{
		selectAll + " LIMIT 500",
		"DESCRIBE " + table,
		"SELECT file_path FROM `" + table + "$files`",
		"SELECT * FROM `" + table + "$options` WHERE key LIKE '%iceberg%'",
	})
	samples := sampleColumns(answers[0], answers[1])
	files := answers[2]
	hasIceberg := len(answers[3]) > 0

	c.addRead(paimonReader, selectAll, "scan", tableFolder(c.warehouse, table))
	c.addRead(pythonReader, selectAll, "pypaimon", c.warehouse, table)
	c.addRead(sparkReader, selectAll, selectAll)
	if hasIceberg {
		c.addIcebergReads(table, selectAll, nil, "TRUE")
	}
	if compacted {
		fields := []string{"duckdb", c.warehouse, table}
		for _, line := range files {
			fields = append(fields, parse(line).(map[string]any)["file_path"].(string))
		}
		c.addRead(pythonReader, selectAll, fields...)
	}
	if how == wholeTable {
		return
	}
	for _, sample := range samples {
		c.addFilteredReads(table, sample, hasIceberg, how)
	}
	if how == withAllFilters {
		c.addEngineQueries(table, samples)
	}
}

// addBeforeAndAfterCompaction plans the reads of a table as it is, and of a copy that has been fully compacted and
// whose old snapshots have expired.
func (c *comparison) addBeforeAndAfterCompaction(table string, how thoroughness) {
	c.addTable(table, false, how)
	after := table + "_after"
	c.must(os.CopyFS(tableFolder(c.warehouse, after), os.DirFS(tableFolder(c.warehouse, table))))
	c.expect(fmt.Sprintf("CALL sys.compact('default.%s'); CALL sys.expire_snapshots('default.%[1]s', 1);"+
		"SELECT COUNT(*) FROM `%[1]s$snapshots`", after), "1")
	c.addTable(after, true, how)
}

// addFilteredReads plans reads that compare one column with its sample value.
func (c *comparison) addFilteredReads(table string, sample columnSample, hasIceberg bool, how thoroughness) {
	folder := tableFolder(c.warehouse, table)
	for operator, condition := range sample.conditions() {
		// Wrong statistics make a reader lose rows. A count shows that as well as the rows do, and is cheaper.
		verb := "count"
		query := "SELECT COUNT(*) AS n FROM " + table + " WHERE " + condition
		if operator == "=" {
			verb = "scan"
			query = "SELECT * FROM " + table + " WHERE " + condition
		}
		c.addRead(paimonReader, query, verb, folder, sample.name, operator, sample.literal)
		if hasIceberg && (operator == "=" || how == withAllFilters) {
			c.addIcebergReads(table, query, []string{sample.name, operator, sample.literal}, condition)
		}
		if operator == "=" && sample.isKey && slices.Contains(words("INT BIGINT STRING"), sample.sqlType) {
			encoded, err := json.Marshal(sample.value)
			c.must(err)
			c.addRead(pythonReader, query, "pypaimon", c.warehouse, table, sample.name, string(encoded))
		}
	}
}

// inDuckDBsDialect translates the quotes and type names of a condition from merger's SQL to DuckDB's.
var inDuckDBsDialect = strings.NewReplacer(
	"`", `"`,
	"TIMESTAMP_LTZ(3)", "TIMESTAMPTZ",
	"TIMESTAMP_LTZ(6)", "TIMESTAMPTZ",
	"TIME(0)", "TIME",
	"TIME(3)", "TIME",
	"TIMESTAMP(3)", "TIMESTAMP",
)

// addIcebergReads plans a read by each of Iceberg's library, DuckDB and pyiceberg. The filter is empty, or else is a
// column, an operator and a value. The condition is the same filter in SQL.
func (c *comparison) addIcebergReads(table, query string, filter []string, condition string) {
	folder := tableFolder(c.warehouse, table)
	if _, err := os.Stat(filepath.Join(folder, "metadata")); err != nil {
		folder = filepath.Join(c.warehouse, "iceberg", "default", table)
	}
	verb := "scan"
	suffix := ""
	if strings.Contains(query, "COUNT(*)") {
		verb = "count"
		suffix = "-count"
	}
	c.addRead(icebergReader, query, append([]string{verb, folder}, filter...)...)
	c.addRead(pythonReader, query, "duckdb-iceberg"+suffix, c.warehouse, table, inDuckDBsDialect.Replace(condition))
	// In pyarrow, NaN fails both < and >=, whereas the other readers count NaN as greater than every number.
	if !slices.Contains(filter, "nans") || !slices.Contains(filter, ">=") {
		c.addRead(pythonReader, query, append([]string{"pyiceberg" + suffix, c.warehouse, table}, filter...)...)
	}
}

// addEngineQueries plans queries with filters for Flink and Spark. Each query is costly, so there are only a few.
func (c *comparison) addEngineQueries(table string, samples []columnSample) {
	selectAll := "SELECT * FROM " + table
	// These two queries filter on the last key column and on the last other column.
	var byKey, byValue string
	var mergerCounts, sparkCounts []string
	for _, sample := range samples {
		conditions := sample.conditions()
		if sample.isKey {
			byKey = selectAll + " WHERE " + conditions["="]
		} else {
			byValue = selectAll + " WHERE " + conditions["="]
		}
		// Spark has no TIME type, and no nanoseconds.
		if !strings.HasPrefix(sample.sqlType, "TIME(") && sample.sqlType != "TIMESTAMP(9)" {
			count := fmt.Sprintf("SELECT '%s' AS c, COUNT(*) AS n FROM %s WHERE %s", sample.name, table,
				conditions["<"])
			mergerCounts = append(mergerCounts, count)
			sparkCounts = append(sparkCounts, sparkTimestampTypes.apply(count))
		}
	}
	c.addRead(sparkReader, byKey, byKey)
	c.addRead(sparkReader, strings.Join(mergerCounts, "; "), strings.Join(sparkCounts, " UNION ALL "))

	original := strings.TrimSuffix(table, "_after")
	c.flinkQueries[original] = append(c.flinkQueries[original], selectAll, byKey, byValue)
	c.flinkQueries["counts"] = append(c.flinkQueries["counts"], "SELECT COUNT(*) AS n FROM "+table)
}

// run carries out the planned reads of the given readers, in a parallel subtest for each reader.
func (c *comparison) run(readers ...reader) {
	for _, r := range readers {
		c.Run(string(r), func(t *testing.T) {
			t.Parallel()
			if r == flinkReader {
				c.inSubtest(t).compareWithFlink(c.flinkQueries)
			} else {
				c.inSubtest(t).compareWithReader(r, c.reads[r])
			}
		})
	}
}

func (l *lake) compareWithReader(r reader, reads []read) {
	var requests, queries []string
	for _, read := range reads {
		requests = append(requests, read.request)
		queries = append(queries, read.query)
	}
	want := l.queries(queries)
	var answers [][]string
	switch r {
	case pythonReader:
		answers = l.askPython(requests...)
	case sparkReader:
		answers = l.askSpark(requests...)
	default:
		answers = l.ask(requests, string(r))
	}
	rows := 0
	for i, got := range answers {
		rows += len(got)
		name := string(r)
		if r == pythonReader {
			name = words(requests[i])[0]
		}
		asTheReaderSeesIt := rewriteRows(want[i], readerQuirks[name]...)
		sameRows(l.T, name+": "+queries[i], withShortTimes(got), withShortTimes(asTheReaderSeesIt))
	}
	l.Logf("%d reads, %d rows", len(requests), rows)
	if rows == 0 {
		l.Error("no rows were compared")
	}
}

// compareWithFlink runs each group of queries as one job. An extra column tells which query each row belongs to.
func (l *lake) compareWithFlink(groups map[string][]string) {
	var all []string
	script := batchSQL
	for _, queries := range groups {
		first := len(all)
		for _, query := range queries {
			all = append(all, fmt.Sprintf("SELECT %d AS asked,%s", len(all), strings.TrimPrefix(query, "SELECT")))
		}
		script += strings.Join(all[first:], "\nUNION ALL ") + ";\n"
	}
	want := slices.Concat(l.queries(all)...)
	sameRows(l.T, "Flink", lines(l.flink(l.warehouse, l.write("flink.sql", script))), want)
	l.Logf("%d queries, %d rows", len(all), len(want))
}
