//go:build interop

package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// typedColumn is a column type, with an expression that computes values for it from the numbers n and x.
type typedColumn struct {
	sqlType    string
	expression string
}

// value returns an expression of the column's exact type. It gives NULL for about a fifth of the rows.
func (c typedColumn) value() string {
	return fmt.Sprintf("CASE WHEN x %% 5 <> 0 THEN CAST(%s AS %s) END", c.expression, c.sqlType)
}

// keyTypes has one column for each way in which Paimon stores a scalar value. Each is also tried as a key.
var keyTypes = []typedColumn{
	{"BOOLEAN", "n % 3 = 0"},
	{"TINYINT", "(n + 128) % 256 - 128"},
	{"SMALLINT", "n"},
	{"INT", "n - 5000"},
	{"BIGINT", "x"},
	{"FLOAT", "x / 1e14"},
	{"DOUBLE", "n / 8e0 - 100.1"},
	{"DECIMAL(9, 2)", "n / 7.0 - 500"},
	{"DECIMAL(18, 4)", "x / 1000000.0"},
	{"DECIMAL(38, 6)", "CAST(x AS DECIMAL(19, 0)) * 1000.5"},
	{"STRING", "CONCAT('青/', CAST(n AS STRING), ' and a long tail')"},
	{"BYTES", "CAST(x AS STRING)"},
	{"DATE", "DATE '1969-01-01' + n * INTERVAL '1' DAY"},
	{"TIMESTAMP(3)", "TO_TIMESTAMP_LTZ(x % 1000000000000, 3)"},
	{"TIMESTAMP_LTZ(3)", "TO_TIMESTAMP_LTZ(n * 61000, 3)"},
	{"TIMESTAMP(6)", "CONCAT('1969-12-31 23:59:59.', CAST(n AS STRING))"},
	{"TIMESTAMP(9)", "CONCAT('2026-01-31 08:00:00.0000', CAST(n AS STRING))"},
}

var timeColumn = typedColumn{"TIME", "TO_TIMESTAMP_LTZ(n, 0)"}

// allTypes adds the remaining types to keyTypes, and columns whose values are hard cases for encodings and statistics.
var allTypes = slices.Concat(keyTypes, []typedColumn{
	{"CHAR(3)", "LPAD(CAST(n % 1000 AS STRING), 3, '0')"},
	{"VARCHAR(9)", "n"},
	{"VARBINARY(9)", "CAST(n AS STRING)"},
	{"TIMESTAMP_LTZ(6)", "TO_TIMESTAMP_LTZ(n * 977, 3)"},
	{
		"ROW<t TIME, at TIMESTAMP(3)>",
		"ROW(CAST(TO_TIMESTAMP_LTZ(n, 0) AS TIME), CAST(TO_TIMESTAMP_LTZ(n, 3) AS TIMESTAMP(3)))",
	},
	timeColumn,
	{"DOUBLE", "IF(n % 1000 = 7, CAST('NaN' AS DOUBLE), n + 1)"},
	{"STRING", "CASE WHEN n < 6000 THEN CHR(65 + n % 5) ELSE MD5(CAST(n AS STRING)) END"},
	{"STRING", "IF(n % 2000 = 0, REPEAT('z', 5000), '')"},
	{"INT", "IF(n > 11000, n, CAST(NULL AS INT))"},
	{"BIGINT", "IF(n < 10500, n % 7 - 3, n)"},
	{
		"ARRAY<ROW<a INT, b ARRAY<STRING>>>",
		"ARRAY_SLICE(ARRAY[ROW(n, ARRAY['p', CAST(NULL AS STRING)]), ROW(1, SPLIT('', ''))], 1 + n % 3)",
	},
	{"MAP<STRING, DECIMAL(20, 1)>", "MAP['k', n, 'none', CAST(NULL AS INT)]"},
})

// allTypesJob returns statements that create a table with the columns of allTypes, and fill it from the source events.
// The table takes the keys below keyCount. Column i is named ci, apart from two that the comparison treats specially.
func allTypesJob(table string, keyCount int, options string) string {
	var columns, values string
	for i, c := range allTypes {
		// Iceberg-compatible tables cannot have nanoseconds, and only the table named big is never made
		// Iceberg-compatible.
		if c.sqlType == "TIMESTAMP(9)" && table != "big" {
			continue
		}
		name := fmt.Sprint("c", i)
		switch {
		case strings.HasPrefix(c.sqlType, "ARRAY<ROW"):
			name = "rows0"
		case strings.Contains(c.expression, "NaN"):
			name = "nans"
		}
		columns += ", " + name + " " + c.sqlType
		values += ", " + c.value()
	}
	return fmt.Sprintf(`CREATE TABLE %s (id INT, kind STRING%s, PRIMARY KEY (id) NOT ENFORCED)
			WITH ('rowkind.field' = 'kind', %s);
		INSERT INTO %[1]s SELECT n, kind%[4]s FROM events WHERE n < %[5]d;`, table, columns, options, values, keyCount)
}

// keyTypeJob returns statements that create and fill a table with the column's type as its bucket key. The type is
// also that of the partition column, where Paimon allows that.
func keyTypeJob(table string, c typedColumn, compression string) string {
	partitioning := "PARTITIONED BY (p)"
	if slices.Contains(words("FLOAT DOUBLE BYTES TIME"), c.sqlType) {
		partitioning = ""
	}
	options := "'bucket' = '5', 'file.compression' = '" + compression + "'"
	if c.sqlType != "TIMESTAMP(9)" {
		options += ", " + asIceberg
	}
	return fmt.Sprintf(`CREATE TABLE %s (k %s, p %[2]s, v INT, PRIMARY KEY (k, p) NOT ENFORCED) %s WITH (%s);
		INSERT INTO %[1]s SELECT CAST(%[5]s AS %[2]s), CAST(%[5]s AS %[2]s), n
			FROM (SELECT n, n * 1234567890123 - 5000000000000 AS x FROM events) WHERE n < 12;`,
		table, c.sqlType, partitioning, options, c.expression)
}

var (
	// promotions are schema changes that Iceberg can follow without any change to the data files.
	promotions = []string{
		"ADD later STRING", "RENAME c10 TO words", "MODIFY c3 BIGINT", "MODIFY c5 DOUBLE", "MODIFY c7 DECIMAL(20, 2)",
		"MODIFY c13 TIMESTAMP(6)", "ADD c21.extra INT", "MODIFY c4 BIGINT FIRST",
	}
	// conversions are schema changes that Iceberg can follow only if merger rewrites the data files.
	conversions = []string{"MODIFY c2 DOUBLE", "MODIFY c8 DECIMAL(24, 6)", "MODIFY c12 TIMESTAMP(3)"}
)

// historyTables names the Iceberg-compatible tables of writeTypeTables that have every type. Each has another history:
//
//	changed    has had only inserts, updates and deletes
//	promoted   has also had the promotions, and has dropped and added columns
//	rewritten  has had the promotions and the conversions
//	expired    is like rewritten, and has then been compacted and rescaled, and its old snapshots have expired
//	late       became Iceberg-compatible only after it was filled
var historyTables = words("changed promoted rewritten expired late")

// writeTypeTables writes the historyTables, and the table odd, whose column names Avro does not allow. It also writes
// the tables that it returns: one for each key type, and one named big that has several pages, row groups and files.
func (l *lake) writeTypeTables() (others []string) {
	script := "CREATE TABLE events (n INT, x BIGINT, kind STRING) " + fileSource("events", "csv") + ";\n"
	script += allTypesJob("big", 12_000,
		"'bucket' = '1', 'target-file-size' = '200 kb', 'changelog-producer' = 'lookup'")
	for _, table := range words("changed promoted rewritten expired") {
		script += allTypesJob(table, 1200, "'bucket' = '2', "+asIceberg)
	}
	script += allTypesJob("late", 1200, "'bucket' = '3'")
	for i, column := range append(slices.Clip(keyTypes), timeColumn) {
		table := fmt.Sprint("keyed", i)
		script += keyTypeJob(table, column, words("snappy gzip lz4 none")[i%4])
		others = append(others, table)
	}
	job := l.write("job.sql", script)

	random := rand.New(rand.NewPCG(1, 2))
	kinds := words("+I +U +U +U -D")
	runWithEvents := func(file string, count int) {
		var events strings.Builder
		for range count {
			fmt.Fprintf(&events, "%d,%d,%s\n", random.IntN(12_000), random.Int64()>>2-1<<60, kinds[random.IntN(5)])
		}
		l.write(file, events.String())
		l.merger("run", job, "-D", "execution.checkpointing.interval=1h")
	}
	alter := func(table string, changes ...string) {
		l.sql("ALTER TABLE " + table + " " + strings.Join(changes, "; ALTER TABLE "+table+" "))
	}
	runWithEvents("events/0.csv", 20_000)
	runWithEvents("events/1.csv", 3000)
	alter("promoted", promotions...)
	alter("rewritten", slices.Concat(promotions, conversions)...)
	alter("expired", slices.Concat(promotions, conversions)...)
	runWithEvents("events/2.csv", 300)
	alter("promoted", "DROP c1", "DROP c22", "ADD c1 STRING")
	alter("late", "SET ('metadata.iceberg.storage' = 'hadoop-catalog')")
	l.sql(`UPDATE promoted SET later = 'set', c3 = 5000000000 WHERE id % 9 = 0;
		DELETE FROM late WHERE id % 4 = 0;
		CALL sys.compact('default.expired');
		CALL sys.rescale('default.expired', 3);
		DELETE FROM expired WHERE id % 7 = 0;
		CALL sys.expire_snapshots('default.expired', 1)`)
	l.sql(oddlyNamed)
	return append(others, "big")
}

// Paimon's library and pypaimon read every type as Paimon. Iceberg's library, pyiceberg and DuckDB read every type as
// Iceberg. One table is also read with filters.
func TestInteropLibrariesReadEveryType(t *testing.T) {
	t.Parallel()
	c := newComparison(newLake(t))
	for _, table := range append(c.writeTypeTables(), historyTables...) {
		if table == "promoted" {
			c.addTable(table, false, withFilters)
		} else {
			c.addTable(table, false, wholeTable)
		}
	}
	c.addIcebergReads("odd", "SELECT * FROM odd", nil, "TRUE")
	c.run(paimonReader, icebergReader, pythonReader)
}

// All tables are also read with filters, and by Spark and Flink.
func TestSlowEnginesFilterEveryType(t *testing.T) {
	t.Parallel()
	c := newComparison(newLake(t))
	for _, table := range c.writeTypeTables() {
		c.addBeforeAndAfterCompaction(table, withFilters)
	}
	for _, table := range historyTables {
		c.addTable(table, false, withAllFilters)
	}
	c.flinkQueries["bounds"] = []string{"SELECT COUNT(*) AS n, MIN(c4) AS lowest, MAX(c9) AS highest FROM big"}
	c.flinkQueries["rows"] = []string{"SELECT * FROM big WHERE id BETWEEN 9000 AND 9010"}
	c.addQuirkChecks()
	c.run(pythonReader, sparkReader, flinkReader, paimonReader, icebergReader)
}

// quirkTables returns statements that create and fill two tables with the values that readerQuirks is about. Their
// names are prefix+"lists" and prefix+"clocks". The first table gets listOptions.
func quirkTables(prefix, listOptions string) string {
	return fmt.Sprintf(`
		CREATE TABLE %[1]slists (id INT, rows0 ARRAY<ROW<a INT>>, PRIMARY KEY (id) NOT ENFORCED)
			WITH ('bucket' = '1'%[2]s);
		CREATE TABLE %[1]sclocks (id INT, rows0 ARRAY<ROW<a INT>>, t TIME, %[3]s TIMESTAMP(9),
			PRIMARY KEY (id) NOT ENFORCED) WITH ('bucket' = '1');
		INSERT INTO %[1]slists VALUES (1, CAST(NULL AS ARRAY<ROW<a INT>>)), (2, ARRAY[ROW(7)]);
		INSERT INTO %[1]sclocks VALUES
			(1, CAST(NULL AS ARRAY<ROW<a INT>>), TIME '08:00:01', TIMESTAMP '2026-01-31 08:00:00.123456789'),
			(2, ARRAY[ROW(7)], TIME '08:00:01', TIMESTAMP '2026-01-31 08:00:00.123456789');`,
		prefix, listOptions, "`at`")
}

// addQuirkChecks shows that the quirks and bugs that the manual lists for the readers also occur with Flink's tables.
func (c *comparison) addQuirkChecks() {
	const iceberg = "'metadata.iceberg.manifest-compression' = 'deflate', " + asIceberg
	c.sql(quirkTables("merger_", ""))
	flinkTables := quirkTables("flink_", ", 'full-compaction.delta-commits' = '1', "+iceberg)
	c.flink(c.warehouse, c.write("quirks.sql", batchSQL+flinkTables+`
		CREATE TABLE widened (id INT, n INT) WITH (`+iceberg+`);
		INSERT INTO widened VALUES (1, CAST(NULL AS INT)), (3, 3);
		ALTER TABLE widened MODIFY n BIGINT;
		INSERT INTO widened VALUES (2, 7);
		CREATE TABLE flink_groups (id INT, a INT, ts INT, PRIMARY KEY (id) NOT ENFORCED)
			WITH ('merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'a');`))
	c.addRead(pythonReader, "SELECT * FROM merger_lists", "pyiceberg", c.warehouse, "flink_lists")
	c.addRead(sparkReader, "SELECT * FROM merger_clocks", "SELECT * FROM flink_clocks")

	// pypaimon refuses a table with a sequence group.
	refusal := c.askPython("pypaimon\t" + c.warehouse + "\tflink_groups")[0]
	c.expectParts(strings.Join(refusal, "\n"), "sequence-group")

	// With a filter on a widened column, pyiceberg also returns the rows where the column is NULL.
	script := c.write("widened.py", fmt.Sprintf(`from pyiceberg.table import StaticTable
table = StaticTable.from_metadata(%q)
filters = ["n < 5000000000", "n < 5000000000 AND n IS NOT NULL"]
print([sorted(table.scan(f).to_arrow()["id"].to_pylist()) for f in filters])`, tableFolder(c.warehouse, "widened")))
	if got := c.askPython("run\t" + script)[0]; got[0] != "[[1, 2, 3], [2, 3]]" {
		c.Errorf("pyiceberg no longer has the bug that the manual lists: %v", got)
	}
}
