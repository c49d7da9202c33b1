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

// trio is a warehouse that merger, Spark and pypaimon all have open.
type trio struct {
	*lake
	sparkTool, pythonTool *peer.Tool
}

func (r *trio) spark(text string) []string {
	r.Helper()
	rows, err := r.sparkTool.Ask(text)
	r.must(err)
	return rows
}

func (r *trio) python(request ...any) []string {
	r.Helper()
	text, _ := json.Marshal(request)
	rows, err := r.pythonTool.Ask(string(text))
	r.must(err)
	return rows
}

// agree checks that all three read the same rows under the same ids.
func (r *trio) agree(what, table string) {
	r.Helper()
	query := "SELECT *, _ROW_ID FROM " + table
	want := r.sql(query)
	if !sameRows(r.T, "Spark, after "+what, r.spark(query), want) || !sameRows(r.T, "pypaimon, after "+what, r.python("read", table), want) {
		r.FailNow()
	}
}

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
	for name, test := range map[string]func(*trio){
		"cases": testSparkReadsTheCases, "types": testEveryTypeBothWays, "turns": testThreeTakeTurns, "indexes": testIndexesAreCarried,
		"maintenance": testMaintenanceBothWays, "job": testAJobBesideSpark, "blobs": testBlobsBothWays, "vectors": testVectorsBothWays,
		"lookups": testIndexesAndSidecarsBothWays, "patches": testPatchesAreRead,
	} {
		t.Run(name, func(t *testing.T) {
			test(&trio{l.inSubtest(t), spark, python})
		})
	}
}

var tableNames = regexp.MustCompile(`CREATE TABLE (\w+)`)

// Each case is run by merger and by Spark, and each reads the other's tables.
func testSparkReadsTheCases(r *trio) {
	scripts, _ := filepath.Glob(peer.Path("testdata/data-evolution/*/script.sql"))
	for _, script := range scripts {
		data, err := os.ReadFile(script)
		r.must(err)
		text := regexp.MustCompile(`(?m)^--.*|^SELECT.*`).ReplaceAllString(string(data), "")
		table := tableNames.FindStringSubmatch(text)[1]
		theirs := text
		for _, name := range tableNames.FindAllStringSubmatch(text, -1) {
			theirs = regexp.MustCompile(`\b`+name[1]+`\b`).ReplaceAllString(theirs, name[1]+"_spark")
		}
		r.sql(text)
		r.spark(theirs)
		r.agree("merger's run", table)
		r.agree("Spark's run", table+"_spark")
		// A column file may have any value in a deleted row, so its statistics can differ.
		layout := "SELECT first_row_id, record_count, write_cols, min_sequence_number, max_sequence_number, file_source, " +
			"IF(write_cols IS NULL, min_value_stats || max_value_stats || null_value_counts, '') AS stats FROM `%s$files`"
		sameRows(r.T, "the files of "+table, r.spark(fmt.Sprintf(layout, table)), r.spark(fmt.Sprintf(layout, table+"_spark")))
	}
	if len(scripts) == 0 {
		r.Fatal("there are no cases")
	}
}

func testEveryTypeBothWays(r *trio) {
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
	r.write("events.csv", events)
	r.sql("CREATE TABLE events (n INT, x BIGINT) WITH ('connector' = 'filesystem', 'path' = 'events.csv', 'format' = 'csv');" +
		"CREATE TABLE typed (id INT" + columns + ")" + evolving + "INSERT OVERWRITE typed SELECT n" + values + " FROM events")
	all := r.sql("SELECT * FROM typed")
	for _, filter := range []string{"", " WHERE id BETWEEN 7001 AND 7100", " WHERE c3 = 4000"} {
		query := "SELECT * FROM typed" + filter
		sameRows(r.T, "Spark reads"+filter, withShortTimes(r.spark(query)), withShortTimes(r.sql(query)))
	}
	sameRows(r.T, "pypaimon reads", r.python("read", "typed"), r.sql("SELECT *, _ROW_ID FROM typed"))

	r.python("copy", "by_python", "typed")
	r.sql("CREATE TABLE by_spark LIKE typed")
	r.spark("INSERT INTO by_spark SELECT * FROM typed")
	for _, table := range []string{"by_python", "by_spark"} {
		sameRows(r.T, table, r.sql("SELECT * FROM "+table), all)
		for _, name := range names[:16] {
			query := fmt.Sprintf("SELECT COUNT(*) FROM %%s WHERE %s IS NOT NULL AND id > 9000", name)
			r.expect(fmt.Sprintf(query, table), r.csv(fmt.Sprintf(query, "typed")))
		}
	}
	for _, writer := range words("arrow arrow2 duckdb") {
		r.python("export", "typed", writer, filepath.Join(r.dir, "exported.parquet"))
		sameRows(r.T, writer+"'s Parquet", r.sql("CREATE TABLE f (id INT"+columns+") WITH ('connector' = 'filesystem', 'path' = 'exported.parquet', 'format' = 'parquet');"+
			"INSERT OVERWRITE by_python SELECT * FROM f; SELECT * FROM by_python"), all)
	}
}

func testThreeTakeTurns(r *trio) {
	for seed, layout := range []string{"", "PARTITIONED BY (p)"} {
		table := fmt.Sprint("turns", seed)
		random := rand.New(rand.NewPCG(uint64(seed), 3))
		run := []func(string) []string{r.sql, r.spark}
		run[seed]("CREATE TABLE " + table + " (id INT, p INT, a BIGINT, b BIGINT) " + layout + evolving)
		model := map[int]map[string]any{}
		columns := []string{"a", "b"}
		next := 0
		for turn := range 36 {
			who := turn % 3
			column := columns[random.IntN(len(columns))]
			what := turn / 3 % 6
			ids := random.Perm(next)[:min(next, 3)]
			where := " WHERE id IN (" + strings.Join(words(strings.Trim(fmt.Sprint(ids), "[]")), ", ") + ")"
			switch {
			case what == 0:
				rows := []map[string]any{}
				texts := []string{}
				for end := next + 6; next < end; next++ {
					model[next] = map[string]any{"id": next, "p": next % 2, "a": turn}
					rows = append(rows, model[next])
					texts = append(texts, fmt.Sprintf("(%d, %d, %d)", next, next%2, turn))
				}
				if who == 2 {
					r.python("insert", table, rows)
				} else {
					run[who]("INSERT INTO " + table + " (id, p, a) VALUES " + strings.Join(texts, ", "))
				}
			case what == 2:
				for _, id := range ids {
					delete(model, id)
				}
				if who == 2 {
					r.python("delete", table, ids)
				} else {
					run[who]("DELETE FROM " + table + where)
				}
			case what == 4 && who < 2:
				run[who]("CALL sys." + words("reassign_row_id compact compact materialize_deletion_vectors")[who+turn/18*2] + "(`table` => 'default." + table + "')")
			default:
				if turn == 9 {
					column = "c"
					columns = append(columns, "c")
					r.sql("ALTER TABLE " + table + " ADD c BIGINT")
				}
				for _, id := range ids {
					if model[id] != nil {
						model[id][column] = 100 + turn
					}
				}
				if who == 2 {
					r.python("update", table, column, ids, 100+turn)
				} else {
					run[who](fmt.Sprint("UPDATE ", table, " SET ", column, " = ", 100+turn, where))
				}
			}
			var want []string
			for _, row := range model {
				for _, column := range columns {
					if _, has := row[column]; !has {
						row[column] = nil
					}
				}
				text, _ := json.Marshal(row)
				want = append(want, string(text))
			}
			if !sameRows(r.T, fmt.Sprint("the model, after turn ", turn), r.sql("SELECT * FROM "+table), want) {
				return
			} else if who == 0 || turn == 35 {
				r.agree(fmt.Sprint("turn ", turn), table)
			}
		}
		r.sql("CALL sys.expire_snapshots('default." + table + "', 1); CALL sys.remove_orphan_files('default." + table + "', '2999-01-01 00:00:00')")
		r.agree("expiry", table)
	}
}

func testIndexesAreCarried(r *trio) {
	indexes := func(want string) {
		r.Helper()
		if got := strings.Join(r.spark("SELECT index_type AS t, row_range_start AS s FROM `indexed$table_indexes` ORDER BY 1, 2"), ""); got != want {
			r.Errorf("the indexes are %s, want %s", got, want)
		}
	}
	const vectors, btree = `{"t":"DELETION_VECTORS","s":null}`, `{"t":"btree","s":0}`
	r.sql("CREATE TABLE indexed (id INT, b INT)" + evolving + "INSERT INTO indexed VALUES (1, 10), (2, 20), (3, 30), (4, 40), (5, 50); UPDATE indexed SET b = 21 WHERE id = 2")
	r.python("index", "indexed", "b")
	r.failsSQL(1, "UPDATE indexed SET b = 0", "column b has a btree index", "DROP_PARTITION_INDEX")
	r.sql("UPDATE indexed SET id = 6 WHERE id = 5; DELETE FROM indexed WHERE id = 1; CALL sys.compact('default.indexed'); CALL sys.expire_snapshots('default.indexed', 1)")
	indexes(vectors + btree)
	sameRows(r.T, "through the index", r.spark("SELECT id FROM indexed WHERE b IN (10, 50)"), []string{`{"id":6}`})
	r.sql("UPDATE indexed /*+ OPTIONS('global-index.column-update-action' = 'IGNORE') */ SET b = 0 WHERE id = 3")
	indexes(vectors + btree)
	r.sql("UPDATE indexed /*+ OPTIONS('global-index.column-update-action' = 'DROP_PARTITION_INDEX') */ SET b = 1 WHERE id = 3")
	indexes(vectors)
	r.python("index", "indexed", "b")
	r.expect("CALL sys.materialize_deletion_vectors('default.indexed'); SELECT _ROW_ID FROM indexed", "5 6 7 8")
	indexes("")

	// Paimon would look for a BIGINT among the keys of an INT.
	r.sql("CALL sys.create_global_index('default.indexed', 'b', 'btree'); ALTER TABLE indexed MODIFY b BIGINT")
	r.spark("REFRESH TABLE indexed")
	sameRows(r.T, "after a change of type", r.spark("SELECT id FROM indexed WHERE b = 21"), []string{`{"id":2}`})
}

// Both do the same to a table of their own, and must end with the same row ids and files.
func testMaintenanceBothWays(r *trio) {
	const script = "CREATE TABLE $ (id INT, b INT, p INT) PARTITIONED BY (p) WITH (" + sqltest.Evolving + `, 'deletion-vectors.enabled' = 'true', 'deletion-vectors.bitmap64' = 'true');
		INSERT INTO $ VALUES (1, 0, 10), (2, 0, 10); INSERT INTO $ VALUES (3, 0, 9); INSERT INTO $ VALUES (4, 0, 10); INSERT INTO $ VALUES (5, 0, 9), (6, 0, 9);
		DELETE FROM $ WHERE id IN (2, 5); UPDATE $ SET b = 1 WHERE id > 3; CALL sys.reassign_row_id('default.$')`
	r.sql(strings.ReplaceAll(script, "$", "ours"))
	r.spark(strings.ReplaceAll(script, "$", "theirs"))
	plan := func(table string) []byte {
		names, _ := filepath.Glob(filepath.Join(tableFolder(r.warehouse, table), "manifest", "*.reassign-plan"))
		data, err := os.ReadFile(strings.Join(names, ""))
		r.must(err)
		return data
	}
	if !slices.Equal(plan("ours"), plan("theirs")) {
		r.Errorf("the plans differ:\n%x\n%x", plan("ours"), plan("theirs"))
	}
	for _, step := range []string{"CALL sys.compact('default.$')", "DELETE FROM $ WHERE id = 1", "CALL sys.expire_snapshots('default.$', retain_max => 1, retain_min => 1)"} {
		r.spark(strings.ReplaceAll(strings.Replace(step, "'default.$',", "`table` => 'default.$',", 1), "$", "ours"))
		r.sql(strings.ReplaceAll(step, "$", "theirs"))
		want := r.spark("SELECT *, _ROW_ID FROM ours")
		sameRows(r.T, "Spark, after "+step, r.spark("SELECT *, _ROW_ID FROM theirs"), want)
		sameRows(r.T, "merger, after "+step, r.sql("SELECT *, _ROW_ID FROM ours"), want)
	}
	if names, _ := filepath.Glob(filepath.Join(r.warehouse, "*", "*", "manifest", "snapshot-7-*")); len(names) > 0 {
		r.Errorf("expiry has left %v", names)
	}
}

func testAJobBesideSpark(r *trio) {
	job := r.write("job.sql", "CREATE TABLE fed (id INT, n INT) PARTITIONED BY (n);"+jsonSource("feed", "id INT", "")+"INSERT INTO fed SELECT id, 1 FROM feed")
	var want []string
	for id := range 4 {
		r.appendLines("feed.jsonl", fmt.Sprintf(`{"id":%d}`, id))
		r.merger("run", job)
		r.spark(fmt.Sprintf("INSERT INTO fed VALUES (%d, 2)", id))
		r.python("insert", "fed", []map[string]int{{"id": id, "n": 3}})
		for n := 1; n <= 3; n++ {
			want = append(want, fmt.Sprintf(`{"id":%d,"n":%d}`, id, n))
		}
	}
	r.sql("CALL sys.compact('default.fed', 'n=1;n=2')")
	sameRows(r.T, "merger", r.sql("SELECT * FROM fed"), want)
	sameRows(r.T, "Spark", r.spark("SELECT * FROM fed"), want)
	sameRows(r.T, "pypaimon", r.python("read", "fed"), want)
}
