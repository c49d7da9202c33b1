package integration

import (
	"fmt"
	"strings"
	"testing"
)

func TestConcurrentMergesInsertEachKeyOnce(t *testing.T) {
	t.Parallel()
	const keys = 20_000
	var rows strings.Builder
	for id := range keys {
		fmt.Fprintf(&rows, "{\"id\":%d,\"v\":1}\n", id)
	}
	for table, update := range map[string]string{
		dataEvolutionTable: "WHEN MATCHED THEN UPDATE SET v = t.v + s.v",
		appendTable:        "",
	} {
		l := newLake(t)
		l.write("s.jsonl", rows.String())
		l.sql(table)
		merge := jsonSource("s", "id INT, v INT", "") + "MERGE INTO t USING s ON t.id = s.id " + update +
			" WHEN NOT MATCHED THEN INSERT *"
		for _, writer := range []*running{l.launch("sql", merge), l.launch("sql", merge), l.launch("sql", merge)} {
			l.must(writer.wait())
		}
		// With the UPDATE clause, each of the three statements adds 1 to every row.
		sum := keys
		if update != "" {
			sum = 3 * keys
		}
		l.expect("SELECT COUNT(*), SUM(v) FROM t", fmt.Sprint(keys, ",", sum))
	}
}

func TestADeleteMayOutgrowMemory(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	var rows strings.Builder
	for id := range 4000 {
		fmt.Fprintf(&rows, "{\"id\":%d}\n", id)
	}
	l.write("s.jsonl", rows.String())
	l.merger("run", l.write("job.sql",
		"CREATE TABLE t (id STRING PRIMARY KEY NOT ENFORCED);"+jsonSource("s", "id STRING", "")+
			"INSERT INTO t SELECT LPAD(id, 5000, 'x') FROM s"))
	l.merger("sql", "--memory", "64MiB", "DELETE FROM t WHERE id NOT LIKE '%x7'")
	l.expect("SELECT COUNT(*) FROM t", "1")
}
