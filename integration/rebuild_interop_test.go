//go:build interop

package integration

import (
	"slices"
	"testing"
)

// Paimon and Iceberg read a table after its rebuild and after its renaming, and Flink follows the swap as changes.
func TestInteropOthersSeeARebuildAndARenaming(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	const table = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY NOT ENFORCED, v INT) WITH ('bucket' = '2', " +
		withChangelog + ", " + asIceberg + ");"
	l.appendLines("events.jsonl", `{"id":1,"n":1}`, `{"id":2,"n":2}`, `{"id":3,"n":3}`, `{"id":4,"n":4}`)
	l.merger("run", l.scaledJob(table, "", "n", "WHERE id < 4"))
	l.merger("run", l.scaledJob(table, "", "IF(id = 2, 0, n)", "WHERE id > 1"), "--rebuild")
	want := []string{`{"id":2,"v":0}`, `{"id":3,"v":3}`, `{"id":4,"v":4}`}
	expectRows := func(name string) {
		sameRows(t, "Paimon", l.readWithPaimon(l.warehouse, name), want)
		sameRows(t, "pyiceberg", l.askPython("pyiceberg\t" + l.warehouse + "\t" + name)[0], want)
	}
	expectRows("t")
	l.sql("ALTER TABLE t RENAME TO u")
	expectRows("u")

	printed := l.streamOnFlink("CREATE CATALOG lake WITH ('type' = 'paimon', 'warehouse' = '" + l.warehouse + "');" +
		"USE CATALOG lake; SET 'execution.checkpointing.interval' = '200 ms';" +
		"SELECT * FROM u /*+ OPTIONS('scan.snapshot-id' = '1') */;")
	l.eventually("Flink to follow the swap", func() bool { return slices.Equal(applyChangelog(printed()), want) })
}
