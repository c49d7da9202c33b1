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
	"merger/internal/command/sqltest"
)

// threeEngines is a lake whose warehouse is open in merger, Spark and pypaimon at the same time.
type threeEngines struct {
	*lake
	sparkTool  *peer.Tool
	pythonTool *peer.Tool
}

// spark runs statements on Spark, and returns the rows of their queries as JSON lines.
func (e *threeEngines) spark(text string) []string {
	e.Helper()
	rows, err := e.sparkTool.Ask(text)
	e.must(err)
	return rows
}

// python sends a request to pypaimon. The file peer/evolve.py lists the requests.
func (e *threeEngines) python(request ...any) []string {
	e.Helper()
	text, _ := json.Marshal(request)
	rows, err := e.pythonTool.Ask(string(text))
	e.must(err)
	return rows
}

// allAgree checks that all three engines read the same rows, with the same row ids, from a table. If they do not, it
// ends the test, and the message says that this happened after the step named what.
func (e *threeEngines) allAgree(what, table string) {
	e.Helper()
	query := "SELECT *, _ROW_ID FROM " + table
	want := e.sql(query)
	sparkAgrees := sameRows(e.T, "Spark, after "+what, e.spark(query), want)
	pypaimonAgrees := sameRows(e.T, "pypaimon, after "+what, e.python("read", table), want)
	if !sparkAgrees || !pypaimonAgrees {
		e.FailNow()
	}
}

// merger, Spark and pypaimon read and change each other's data-evolution tables. The subtests run one after another,
// since they share one Spark process.
func TestSlowDataEvolution(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	start := func(args ...string) *peer.Tool {
		tool, err := peer.Start(peer.Command(t.Context(), args...), append(l.env, "PYTHONDONTWRITEBYTECODE=1")...)
		l.must(err)
		t.Cleanup(tool.Close)
		return tool
	}
	spark := start("spark")
	python := start("python", peer.Path("peer/evolve.py"))
	for name, test := range map[string]func(*threeEngines){
		"cases":       testSparkReadsTheCases,
		"types":       testEveryTypeBothWays,
		"turns":       testThreeEnginesTakeTurns,
		"indexes":     testIndexesSurviveChanges,
		"maintenance": testMaintenanceBothWays,
		"job":         testAJobBesideSpark,
		"blobs":       testBlobsBothWays,
		"vectors":     testVectorsBothWays,
		"lookups":     testIndexesAndSidecarsBothWays,
		"patches":     testPatchesAreRead,
	} {
		t.Run(name, func(t *testing.T) {
			test(&threeEngines{l.inSubtest(t), spark, python})
		})
	}
}

var tableNames = regexp.MustCompile(`CREATE TABLE (\w+)`)

// merger and Spark each run the scripts in testdata/data-evolution. All engines must read the same rows from both
// results, and both results must have the same layout of files.
func testSparkReadsTheCases(e *threeEngines) {
	scripts, _ := filepath.Glob(peer.Path("testdata/data-evolution/*/script.sql"))
	for _, script := range scripts {
		text := regexp.MustCompile(`(?m)^--.*|^SELECT.*`).ReplaceAllString(e.readFile(script), "")
		table := tableNames.FindStringSubmatch(text)[1]
		theirs := text
		for _, name := range tableNames.FindAllStringSubmatch(text, -1) {
			theirs = regexp.MustCompile(`\b`+name[1]+`\b`).ReplaceAllString(theirs, name[1]+"_spark")
		}
		e.sql(text)
		e.spark(theirs)
		e.allAgree("merger's run", table)
		e.allAgree("Spark's run", table+"_spark")
		// A file with only some columns may hold any value for a deleted row, so its statistics are not compared.
		const layout = "SELECT first_row_id, record_count, write_cols, " +
			"min_sequence_number, max_sequence_number, file_source, " +
			"IF(write_cols IS NULL, min_value_stats || max_value_stats || null_value_counts, '') AS stats " +
			"FROM `%s$files`"
		sameRows(e.T, "the files of "+table, e.spark(fmt.Sprintf(layout, table)),
			e.spark(fmt.Sprintf(layout, table+"_spark")))
	}
	if len(scripts) == 0 {
		e.Fatal("there are no cases")
	}
}

// Spark and pypaimon read a table of every type that merger has written, and merger reads their copies of it. merger
// also imports the table from Parquet files that pyarrow and DuckDB have written.
func testEveryTypeBothWays(e *threeEngines) {
	var columns, values, events string
	var names []string
	for i, c := range allTypes {
		// Spark has no TIME, and no nanoseconds.
		if !regexp.MustCompile(`\bTIME\b|TIMESTAMP\(9`).MatchString(c.sqlType) {
			names = append(names, fmt.Sprint("c", i))
			columns += fmt.Sprintf(", c%d %s", i, c.sqlType)
			values += ", " + c.value()
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for n := range 5000 {
		events += fmt.Sprintf("%d,%d\n", n*2, random.Int64()>>2-1<<60)
	}
	e.write("events.csv", events)
	e.sql("CREATE TABLE events (n INT, x BIGINT) " +
		"WITH ('connector' = 'filesystem', 'path' = 'events.csv', 'format' = 'csv');" +
		"CREATE TABLE typed (id INT" + columns + ")" + withDataEvolution +
		"INSERT OVERWRITE typed SELECT n" + values + " FROM events")
	all := e.sql("SELECT * FROM typed")
	for _, filter := range []string{"", " WHERE id BETWEEN 7001 AND 7100", " WHERE c3 = 4000"} {
		query := "SELECT * FROM typed" + filter
		sameRows(e.T, "Spark reads"+filter, withShortTimes(e.spark(query)), withShortTimes(e.sql(query)))
	}
	sameRows(e.T, "pypaimon reads", e.python("read", "typed"), e.sql("SELECT *, _ROW_ID FROM typed"))

	e.python("copy", "by_python", "typed")
	e.sql("CREATE TABLE by_spark LIKE typed")
	e.spark("INSERT INTO by_spark SELECT * FROM typed")
	for _, table := range []string{"by_python", "by_spark"} {
		sameRows(e.T, table, e.sql("SELECT * FROM "+table), all)
		for _, name := range names[:16] {
			query := fmt.Sprintf("SELECT COUNT(*) FROM %%s WHERE %s IS NOT NULL AND id > 9000", name)
			e.expect(fmt.Sprintf(query, table), e.csv(fmt.Sprintf(query, "typed")))
		}
	}
	for _, writer := range words("arrow arrow2 duckdb") {
		e.python("export", "typed", writer, filepath.Join(e.dir, "exported.parquet"))
		source := "CREATE TABLE f (id INT" + columns + ") " + fileSource("exported.parquet", "parquet") + ";"
		imported := e.sql(source + "INSERT OVERWRITE by_python SELECT * FROM f; SELECT * FROM by_python")
		sameRows(e.T, writer+"'s Parquet", imported, all)
	}
}

// An index that pypaimon has built stays usable for Spark while merger changes the table. merger drops the index only
// when a change would make the index wrong.
func testIndexesSurviveChanges(e *threeEngines) {
	indexes := func(want string) {
		e.Helper()
		const query = "SELECT index_type AS t, row_range_start AS s FROM `indexed$table_indexes` ORDER BY 1, 2"
		if got := strings.Join(e.spark(query), ""); got != want {
			e.Errorf("the indexes are %s, want %s", got, want)
		}
	}
	const deletionVectors, btree = `{"t":"DELETION_VECTORS","s":null}`, `{"t":"btree","s":0}`
	e.sql("CREATE TABLE indexed (id INT, b INT)" + withDataEvolution +
		"INSERT INTO indexed VALUES (1, 10), (2, 20), (3, 30), (4, 40), (5, 50); " +
		"UPDATE indexed SET b = 21 WHERE id = 2")
	e.python("index", "indexed", "b")
	e.failsSQL(1, "UPDATE indexed SET b = 0", "column b has a btree index", "DROP_PARTITION_INDEX")
	e.sql("UPDATE indexed SET id = 6 WHERE id = 5; DELETE FROM indexed WHERE id = 1; " +
		"CALL sys.compact('default.indexed'); CALL sys.expire_snapshots('default.indexed', 1)")
	indexes(deletionVectors + btree)
	sameRows(e.T, "through the index", e.spark("SELECT id FROM indexed WHERE b IN (10, 50)"), []string{`{"id":6}`})
	e.sql("UPDATE indexed /*+ OPTIONS('global-index.column-update-action' = 'IGNORE') */ SET b = 0 WHERE id = 3")
	indexes(deletionVectors + btree)
	e.sql("UPDATE indexed /*+ OPTIONS('global-index.column-update-action' = 'DROP_PARTITION_INDEX') */ SET b = 1 " +
		"WHERE id = 3")
	indexes(deletionVectors)
	e.python("index", "indexed", "b")
	e.expect("CALL sys.materialize_deletion_vectors('default.indexed'); SELECT _ROW_ID FROM indexed", "5 6 7 8")
	indexes("")

	// The change of type must drop the index. Otherwise Paimon would look for a BIGINT among keys that are encoded as
	// INT.
	e.sql("CALL sys.create_global_index('default.indexed', 'b', 'btree'); ALTER TABLE indexed MODIFY b BIGINT")
	e.spark("REFRESH TABLE indexed")
	sameRows(e.T, "after a change of type", e.spark("SELECT id FROM indexed WHERE b = 21"), []string{`{"id":2}`})
}

// merger and Spark each build the same table, and then maintain each other's table. Both tables must end with the same
// rows and row ids.
func testMaintenanceBothWays(e *threeEngines) {
	const script = "CREATE TABLE $ (id INT, b INT, p INT) PARTITIONED BY (p) WITH (" + sqltest.Evolving +
		`, 'deletion-vectors.enabled' = 'true', 'deletion-vectors.bitmap64' = 'true');
		INSERT INTO $ VALUES (1, 0, 10), (2, 0, 10); INSERT INTO $ VALUES (3, 0, 9); INSERT INTO $ VALUES (4, 0, 10);
		INSERT INTO $ VALUES (5, 0, 9), (6, 0, 9);
		DELETE FROM $ WHERE id IN (2, 5); UPDATE $ SET b = 1 WHERE id > 3; CALL sys.reassign_row_id('default.$')`
	e.sql(strings.ReplaceAll(script, "$", "ours"))
	e.spark(strings.ReplaceAll(script, "$", "theirs"))
	plan := func(table string) []byte {
		names, _ := filepath.Glob(filepath.Join(tableFolder(e.warehouse, table), "manifest", "*.reassign-plan"))
		data, err := os.ReadFile(strings.Join(names, ""))
		e.must(err)
		return data
	}
	if !slices.Equal(plan("ours"), plan("theirs")) {
		e.Errorf("the plans differ:\n%x\n%x", plan("ours"), plan("theirs"))
	}
	for _, step := range []string{
		"CALL sys.compact('default.$')",
		"DELETE FROM $ WHERE id = 1",
		"CALL sys.expire_snapshots('default.$', retain_max => 1, retain_min => 1)",
	} {
		e.spark(strings.ReplaceAll(strings.Replace(step, "'default.$',", "`table` => 'default.$',", 1), "$", "ours"))
		e.sql(strings.ReplaceAll(step, "$", "theirs"))
		want := e.spark("SELECT *, _ROW_ID FROM ours")
		sameRows(e.T, "Spark, after "+step, e.spark("SELECT *, _ROW_ID FROM theirs"), want)
		sameRows(e.T, "merger, after "+step, e.sql("SELECT *, _ROW_ID FROM ours"), want)
	}
	if names, _ := filepath.Glob(filepath.Join(e.warehouse, "*", "*", "manifest", "snapshot-7-*")); len(names) > 0 {
		e.Errorf("expiry has left %v", names)
	}
}

// A job keeps its position in an append table that Spark and pypaimon also write.
func testAJobBesideSpark(e *threeEngines) {
	job := e.write("job.sql", "CREATE TABLE fed (id INT, n INT) PARTITIONED BY (n);"+jsonSource("feed", "id INT", "")+
		"INSERT INTO fed SELECT id, 1 FROM feed")
	var want []string
	for id := range 4 {
		e.appendLines("feed.jsonl", fmt.Sprintf(`{"id":%d}`, id))
		e.merger("run", job)
		e.spark(fmt.Sprintf("INSERT INTO fed VALUES (%d, 2)", id))
		e.python("insert", "fed", []map[string]int{{"id": id, "n": 3}})
		for n := 1; n <= 3; n++ {
			want = append(want, fmt.Sprintf(`{"id":%d,"n":%d}`, id, n))
		}
	}
	e.sql("CALL sys.compact('default.fed', 'n=1;n=2')")
	sameRows(e.T, "merger", e.sql("SELECT * FROM fed"), want)
	sameRows(e.T, "Spark", e.spark("SELECT * FROM fed"), want)
	sameRows(e.T, "pypaimon", e.python("read", "fed"), want)
}
