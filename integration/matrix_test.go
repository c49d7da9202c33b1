//go:build interop

package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"merger/integration/internal/peer"
)

// typed lists a column of each stored form, with an expression that fills it from the numbers n and x.
var typed = [][2]string{
	{"BOOLEAN", "n % 3 = 0"}, {"TINYINT", "(n + 128) % 256 - 128"}, {"SMALLINT", "n"}, {"INT", "n - 5000"}, {"BIGINT", "x"},
	{"FLOAT", "x / 1e14"}, {"DOUBLE", "n / 8e0 - 100.1"}, {"DECIMAL(9, 2)", "n / 7.0 - 500"}, {"DECIMAL(18, 4)", "x / 1000000.0"},
	{"DECIMAL(38, 6)", "CAST(x AS DECIMAL(19, 0)) * 1000.5"}, {"STRING", "CONCAT('青/', CAST(n AS STRING), ' and a long tail')"},
	{"BYTES", "CAST(x AS STRING)"}, {"DATE", "DATE '1969-01-01' + n * INTERVAL '1' DAY"},
	{"TIMESTAMP(3)", "TO_TIMESTAMP_LTZ(x % 1000000000000, 3)"}, {"TIMESTAMP_LTZ(3)", "TO_TIMESTAMP_LTZ(n * 61000, 3)"},
	{"TIMESTAMP(6)", "CONCAT('1969-12-31 23:59:59.', CAST(n AS STRING))"},
	{"TIMESTAMP(9)", "CONCAT('2026-01-31 08:00:00.0000', CAST(n AS STRING))"},
}

var otherTyped = [][2]string{
	{"CHAR(3)", "LPAD(CAST(n % 1000 AS STRING), 3, '0')"}, {"VARCHAR(9)", "n"}, {"VARBINARY(9)", "CAST(n AS STRING)"}, {"TIMESTAMP_LTZ(6)", "TO_TIMESTAMP_LTZ(n * 977, 3)"},
	{"ROW<t TIME, at TIMESTAMP(3)>", "ROW(CAST(TO_TIMESTAMP_LTZ(n, 0) AS TIME), CAST(TO_TIMESTAMP_LTZ(n, 3) AS TIMESTAMP(3)))"},
	{"TIME", "TO_TIMESTAMP_LTZ(n, 0)"}, {"DOUBLE", "IF(n % 1000 = 7, CAST('NaN' AS DOUBLE), n + 1)"},
	{"STRING", "CASE WHEN n < 6000 THEN CHR(65 + n % 5) ELSE MD5(CAST(n AS STRING)) END"},
	{"STRING", "IF(n % 2000 = 0, REPEAT('z', 5000), '')"}, {"INT", "IF(n > 11000, n, CAST(NULL AS INT))"},
	{"BIGINT", "IF(n < 10500, n % 7 - 3, n)"},
	{"ARRAY<ROW<a INT, b ARRAY<STRING>>>", "ARRAY_SLICE(ARRAY[ROW(n, ARRAY['p', CAST(NULL AS STRING)]), ROW(1, SPLIT('', ''))], 1 + n % 3)"},
	{"MAP<STRING, DECIMAL(20, 1)>", "MAP['k', n, 'none', CAST(NULL AS INT)]"},
}

const eventsSource = "CREATE TABLE events (n INT, x BIGINT, kind STRING) WITH ('connector' = 'filesystem', 'path' = 'events', 'format' = 'csv');\n"

// everyType returns a job whose table has a column of each type that it can, for the first so many keys.
func everyType(table string, keys int, options string) string {
	var columns, values string
	for i, c := range slices.Concat(typed, otherTyped) {
		name := fmt.Sprint("c", i)
		if c[0] == "TIMESTAMP(9)" && table != "big" {
			continue
		} else if strings.HasPrefix(c[0], "ARRAY<ROW") {
			name = "rows0"
		} else if strings.Contains(c[1], "NaN") {
			name = "nans"
		}
		columns = columns + ", " + name + " " + c[0]
		values += fmt.Sprintf(", CASE WHEN x %% 5 <> 0 THEN CAST(%s AS %s) END", c[1], c[0])
	}
	return fmt.Sprintf(`CREATE TABLE %s (id INT, kind STRING%s, PRIMARY KEY (id) NOT ENFORCED) WITH ('rowkind.field' = 'kind', %s);
		INSERT INTO %[1]s SELECT n, kind%[4]s FROM events WHERE n < %[5]d;`, table, columns, options, values, keys)
}

// alterations has changes that Iceberg can follow as they are, and then some that need the files rewritten.
var alterations = []string{
	"ADD later STRING", "RENAME c10 TO words", "MODIFY c3 BIGINT", "MODIFY c5 DOUBLE", "MODIFY c7 DECIMAL(20, 2)", "MODIFY c13 TIMESTAMP(6)",
	"ADD c21.extra INT", "MODIFY c4 BIGINT FIRST", "MODIFY c2 DOUBLE", "MODIFY c8 DECIMAL(24, 6)", "MODIFY c12 TIMESTAMP(3)",
}

// Flink, Spark, pypaimon and Paimon's library read each table as Paimon, and DuckDB, pyiceberg and Iceberg's library as Iceberg.
//
// The big table has several pages, row groups and files. The keyed ones try each type as bucket key and as partition. The rest
// have each stopped at another point of a table's life.
func TestInteropMatrix(t *testing.T) {
	t.Parallel()
	r := &readings{lake: newLake(t), flink: map[string][]string{}, everywhere: true}
	script := eventsSource + everyType("big", 12_000, "'bucket' = '1', 'target-file-size' = '200 kb', 'changelog-producer' = 'lookup'")
	stages := []string{"changed", "promoted", "rewritten", "expired", "late"}
	for _, table := range stages[:4] {
		script += everyType(table, 1200, "'bucket' = '2', "+asIceberg)
	}
	script += everyType("late", 1200, "'bucket' = '3'")
	var keyed []string
	for i, c := range append(slices.Clip(typed), [2]string{"TIME", "TO_TIMESTAMP_LTZ(n, 0)"}) {
		name := fmt.Sprint("keyed", i)
		partition := "PARTITIONED BY (p)"
		options := ", " + asIceberg
		if slices.Contains([]string{"FLOAT", "DOUBLE", "BYTES", "TIME"}, c[0]) {
			partition = ""
		} else if c[0] == "TIMESTAMP(9)" {
			options = ""
		}
		script += fmt.Sprintf(`CREATE TABLE %s (k %s, p %[2]s, v INT, PRIMARY KEY (k, p) NOT ENFORCED) %s WITH ('bucket' = '5', 'file.compression' = '%s'%s);
			INSERT INTO %[1]s SELECT CAST(%[6]s AS %[2]s), CAST(%[6]s AS %[2]s), n FROM (SELECT n, n * 1234567890123 - 5000000000000 AS x FROM events) WHERE n < 12;`,
			name, c[0], partition, []string{"snappy", "gzip", "lz4", "none"}[i%4], options, c[1])
		keyed = append(keyed, name)
	}
	alter := func(table string, edits ...string) {
		r.sql("ALTER TABLE " + table + " " + strings.Join(edits, "; ALTER TABLE "+table+" "))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for step, count := range []int{20_000, 3000, 300} {
		var events strings.Builder
		for range count {
			fmt.Fprintf(&events, "%d,%d,%s\n", random.IntN(12_000), random.Int64()>>2-1<<60, []string{"+I", "+U", "+U", "+U", "-D"}[random.IntN(5)])
		}
		r.write(fmt.Sprintf("events/%d.csv", step), events.String())
		r.merger("run", r.write("job.sql", script), "-D", "execution.checkpointing.interval=1h")
		if step == 1 {
			alter("promoted", alterations[:8]...)
			alter("rewritten", alterations...)
			alter("expired", alterations...)
		}
	}
	alter("promoted", "DROP c1", "DROP c22", "ADD c1 STRING")
	alter("late", "SET ('metadata.iceberg.storage' = 'hadoop-catalog')")
	r.sql(`UPDATE promoted SET later = 'set', c3 = 5000000000 WHERE id % 9 = 0; DELETE FROM late WHERE id % 4 = 0; CALL sys.compact('default.expired');
		CALL sys.rescale('default.expired', 3); DELETE FROM expired WHERE id % 7 = 0; CALL sys.expire_snapshots('default.expired', 1)`)
	for _, table := range append(keyed, "big") {
		r.addBeforeAndAfter(table, filtered)
	}
	for _, table := range stages {
		r.add(table, false, throughFlink)
	}
	r.flink["bounds"] = []string{"SELECT COUNT(*) AS n, MIN(c4) AS lowest, MAX(c9) AS highest FROM big"}
	r.flink["rows"] = []string{"SELECT * FROM big WHERE id BETWEEN 9000 AND 9010"}
	r.sql(oddlyNamed)
	r.addIceberg("odd", "SELECT * FROM odd", nil, "TRUE")
	r.addQuirks()
	r.compare()
}

// addQuirks has Flink write what some readers change, and expects them to change it there too.
func (r *readings) addQuirks() {
	const ddl = "(id INT, rows0 ARRAY<ROW<a INT>>%s, PRIMARY KEY (id) NOT ENFORCED) WITH ('bucket' = '1'%s);"
	const clocks, times = ", t TIME, `at` TIMESTAMP(9)", ", TIME '08:00:01', TIMESTAMP '2026-01-31 08:00:00.123456789'"
	const shared = ", 'full-compaction.delta-commits' = '1', 'metadata.iceberg.manifest-compression' = 'deflate', " + asIceberg
	fill := func(table, values string) string {
		return "INSERT INTO " + table + " VALUES (1, CAST(NULL AS ARRAY<ROW<a INT>>)" + values + "), (2, ARRAY[ROW(7)]" + values + ");"
	}
	both := func(prefix, iceberg string) string {
		return "CREATE TABLE " + prefix + "lists " + fmt.Sprintf(ddl, "", iceberg) + "CREATE TABLE " + prefix + "clocks " + fmt.Sprintf(ddl, clocks, "") +
			fill(prefix+"lists", "") + fill(prefix+"clocks", times)
	}
	r.sql(both("our_", ""))
	r.lake.flink(r.warehouse, r.write("theirs.sql", batchSQL+both("their_", shared)+`
		CREATE TABLE widened (id INT, n INT) WITH ('metadata.iceberg.manifest-compression' = 'deflate', `+asIceberg+`);
		INSERT INTO widened VALUES (1, CAST(NULL AS INT)), (3, 3); ALTER TABLE widened MODIFY n BIGINT; INSERT INTO widened VALUES (2, 7);
		CREATE TABLE their_groups (id INT, a INT, ts INT, PRIMARY KEY (id) NOT ENFORCED)
		WITH ('merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'a');`))
	r.python = append(r.python, reading{"pyiceberg\t" + r.warehouse + "\ttheir_lists", "SELECT * FROM our_lists"})
	r.spark = append(r.spark, reading{"SELECT * FROM their_clocks", "SELECT * FROM our_clocks"})
	widened := r.write("widened.py", fmt.Sprintf(`from pyiceberg.table import StaticTable
print([sorted(StaticTable.from_metadata(%q).scan("n < 5000000000" + more).to_arrow()["id"].to_pylist()) for more in ("", " AND n IS NOT NULL")])`,
		tableFolder(r.warehouse, "widened")))
	got := r.ask([]string{"pypaimon\t" + r.warehouse + "\ttheir_groups", "run\t" + widened}, "python", peer.Path("peer/read.py"))
	if !strings.Contains(got[0][0], "sequence-group") || got[1][0] != "[[1, 2, 3], [2, 3]]" {
		r.Errorf("pypaimon and pyiceberg no longer have the faults that the manual lists: %v", got)
	}
}
