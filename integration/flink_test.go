//go:build interop

package integration

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Flink reads the changelog of merger's table and then takes the table over. merger fills a table that Flink has
// created.
func TestSlowFlinkSharesAWarehouse(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const ddl = `CREATE TABLE %s (id INT, n INT, ts INT, PRIMARY KEY (id) NOT ENFORCED)
			WITH ('merge-engine' = 'partial-update', 'fields.ts.sequence-group' = 'n',
			'fields.n.aggregate-function' = 'sum', 'changelog-producer' = 'lookup');`
	l.sql(fmt.Sprintf(ddl, "ours") + `INSERT INTO ours VALUES (1, 10, 1), (2, 20, 1);
		INSERT INTO ours VALUES (1, 5, 2), (3, 1, 1);
		DELETE FROM ours WHERE id = 2`)
	got := l.flink(l.warehouse, l.write("flink.sql", batchSQL+fmt.Sprintf(ddl, "theirs")+`
		SELECT * FROM `+"`ours$audit_log`"+` /*+ OPTIONS('incremental-between' = '1,3') */;
		INSERT INTO ours VALUES (1, 100, 3), (4, 4, 4);
		SELECT * FROM ours;`))
	sameRows(t, "the changelog, and the table after Flink has taken over", lines(got), words(`
		{"rowkind":"-U","id":1,"n":10,"ts":1} {"rowkind":"+U","id":1,"n":15,"ts":2} {"rowkind":"+I","id":3,"n":1,"ts":1}
		{"rowkind":"-D","id":2,"n":20,"ts":1} {"id":1,"n":115,"ts":3} {"id":3,"n":1,"ts":1} {"id":4,"n":4,"ts":4}`))
	l.failsSQL(1, "INSERT INTO ours VALUES (1, 1, 9)", "committed by another engine")

	l.sql(fmt.Sprintf(ddl, "theirs") + "INSERT INTO theirs VALUES (1, 1, 1); INSERT INTO theirs VALUES (1, 2, 0)")
	sameRows(t, "a table that Flink defined and merger filled", l.readWithPaimon(l.warehouse, "theirs"),
		words(`{"id":1,"n":3,"ts":1}`))
}

// A job must stop when Flink commits to its table, whether Flink has written rows or only compacted. After a rollback,
// the job goes on.
func TestSlowAnotherEngineWrites(t *testing.T) {
	t.Parallel()
	cluster := startFakeKafka(t)
	k := newKafkaLake(t, cluster.ListenAddrs()[0], "events")
	for _, n := range []int{1, 2} {
		k.send(amounts(0, n)...)
		k.catchUp("maintained", earliest, fmt.Sprint(2*n-1))
	}
	r := k.start("run", k.job("t", earliest))
	k.awaitSum("3")
	k.flink(k.warehouse, k.write("flink.sql", batchSQL+`SET 'table.dml-sync' = 'true';
		INSERT INTO t VALUES (1, 100), (2, 200);
		CALL sys.compact('default.maintained');
		CALL sys.expire_snapshots('default.maintained', 1, 1);`))
	k.failed(r.wait(), 1, "committed by another engine", "sys.rollback_to")
	k.fails(1, words("run maintained.sql --until-caught-up"), "committed by another engine")
	sameRows(t, "the table that Flink has written", k.readWithPaimon(k.warehouse, "t"),
		words(`{"id":1,"n":103} {"id":2,"n":200}`))

	// The rollback makes copies of the files that Flink's compaction has replaced. Flink's snapshot expiry must not
	// delete the copies.
	k.sql("CALL sys.rollback_to('default.t', 2)")
	k.send(amounts(0, 4)...)
	k.catchUp("t", earliest, "7")
	got := k.flink(k.warehouse, k.write("flink.sql", batchSQL+`SELECT * FROM t /*+ OPTIONS('scan.snapshot-id' = '`+
		k.csv("SELECT snapshot_id FROM `t$snapshots` WHERE commit_kind = 'OVERWRITE'")+`') */;
		CALL sys.expire_snapshots('default.t', 1, 1); SELECT * FROM t;`))
	rows := slices.DeleteFunc(lines(got), func(line string) bool { return !strings.Contains(line, `"id"`) })
	sameRows(t, "the table after the rollback, and now", rows, words(`{"id":1,"n":3} {"id":1,"n":7}`))
}

// Paimon serialises bitmaps and sketches of known numbers, and merger computes their union. Paimon must be able to read
// the union, and must count all the numbers in it.
func TestInteropPaimonMergesOurSketches(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	// A series is count numbers that are evenly spaced.
	type series struct{ first, step, count int }
	// These series give every kind of container in a Roaring bitmap, and every size of node in the tree of a 64-bit
	// bitmap.
	narrow := []series{{0, 1, 70_000}, {100_000, 3, 30_000}, {1 << 20, 1 << 16, 300}, {7, 1, 1}}
	wide := append([]series{
		{1 << 32, 1 << 16, 3},
		{1 << 36, 3 << 16, 12},
		{1 << 40, 5 << 24, 40},
		{-1 << 62, 1 << 50, 200},
	}, narrow...)
	inputs := map[string][]series{"rbm32": narrow, "rbm64": wide, "hll_sketch": narrow, "theta_sketch": narrow}
	var functions, makes, sizes []string
	for function, all := range inputs {
		for _, s := range all {
			functions = append(functions, function)
			makes = append(makes, fmt.Sprintf("make\t%s\t%d\t%d\t%d", function, s.first, s.step, s.count))
		}
	}
	made := l.ask(makes, "paimon")
	script := ""
	for i, function := range functions {
		l.write(filepath.Join(function, strconv.Itoa(i)), fmt.Sprintf(`{"id":1,"v":%q}`, made[i][0]))
	}
	for function := range inputs {
		script += strings.ReplaceAll(`CREATE TABLE @ (id INT PRIMARY KEY NOT ENFORCED, v BYTES)
			WITH ('merge-engine' = 'aggregation', 'fields.v.aggregate-function' = '@');
			CREATE TABLE @_in (id INT, v BYTES) WITH ('connector' = 'filesystem', 'path' = '@', 'format' = 'json');
			INSERT INTO @ SELECT * FROM @_in;`, "@", function)
	}
	l.merger("run", l.write("job.sql", script))
	for i, function := range functions {
		union := l.csv("SELECT v FROM " + function)
		sizes = append(sizes, strings.Join([]string{"size", function, union, made[i][0]}, "\t"))
	}
	for i, answer := range l.ask(sizes, "paimon") {
		want := -1.0 // The number 7 is in two of the series, but counts only once.
		tolerance := 0.0
		for _, s := range inputs[functions[i]] {
			want += float64(s.count)
		}
		if strings.HasSuffix(functions[i], "sketch") {
			tolerance = 0.05 * want
		}
		if got, _ := strconv.ParseFloat(answer[0], 64); math.Abs(got-want) > tolerance {
			t.Errorf("%s: Paimon finds %v values, want %v", makes[i], got, want)
		}
	}
}

// The answers that TestExpressionsGiveFlinksAnswers holds merger to must be those of the real Flink.
func TestSlowRecordedExpressionAnswersAreFlinks(t *testing.T) {
	t.Parallel()
	l := newExpressionsLake(t)
	l.checkAnswers(l.readAnswers(flinksAnswersFile), func(script string) []string {
		return lines(l.flink(l.warehouse, l.write("flink.sql", batchSQL+script)))
	})
}
