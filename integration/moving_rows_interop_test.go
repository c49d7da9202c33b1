//go:build interop

package integration

import (
	"fmt"
	"path/filepath"
	"testing"
)

// addTablesWithMovedRows writes tables whose primary key omits the partition column, and plans their reads.
func (c *comparison) addTablesWithMovedRows(how thoroughness) {
	for table, options := range map[string]string{
		"latest": "'sequence.field' = 'seq', 'changelog-producer' = 'lookup'",
		"merged": sequenceGroup("seq", "stage,n"),
	} {
		c.sql(fmt.Sprintf(`
			CREATE TABLE %[1]s (id INT, stage STRING, n INT, seq INT, PRIMARY KEY (id) NOT ENFORCED)
				PARTITIONED BY (stage) WITH ('bucket' = '2', %[2]s, %[3]s);
			INSERT INTO %[1]s VALUES (1, 'open', 1, 1), (2, 'open', 1, 1), (3, 'paid', 1, 1), (4, NULL, 1, 1),
				(5, 'gone', 1, 1), (6, 'open', 1, 1), (7, '', 1, 1);
			INSERT INTO %[1]s VALUES (1, 'paid', 2, 2), (2, NULL, 2, 2), (4, 'open', 2, 2), (5, 'paid', 2, 2);
			DELETE FROM %[1]s WHERE id = 3;
			INSERT INTO %[1]s VALUES (1, 'open', 3, 3), (5, 'late', 3, 1)`, table, asIceberg, options))
		c.expect("SELECT id, stage FROM "+table+" WHERE id < 7 ORDER BY id", "1,open 2, 4,open 5,paid 6,open")
		c.addTable(table, false, how)
	}
}

func TestInteropLibrariesReadMovedRows(t *testing.T) {
	t.Parallel()
	c := newComparison(newLake(t))
	c.addTablesWithMovedRows(withFilters)
	// Each type of partition column can be null.
	c.sql(`CREATE TABLE nulls (id INT PRIMARY KEY NOT ENFORCED, n INT, b BOOLEAN, d DATE, x DECIMAL(9, 2),
			ts TIMESTAMP(3)) PARTITIONED BY (n, b, d, x, ts) WITH (` + asIceberg + `);
		INSERT INTO nulls VALUES (1, 1, TRUE, DATE '2026-01-31', 1.5, TIMESTAMP '2026-01-31 12:00:00');
		INSERT INTO nulls (id) VALUES (2)`)
	c.addTable("nulls", false, wholeTable)
	c.run(paimonReader, icebergReader, pythonReader)
}

// Flink validates a table's schema before it reads. It also writes a table whose rows have moved, which merger adopts.
func TestSlowFlinkAndMergerShareMovedRows(t *testing.T) {
	t.Parallel()
	c := newComparison(newLake(t))
	c.addTablesWithMovedRows(wholeTable)
	c.compareWithFlink(map[string][]string{
		"all": {"SELECT * FROM latest", "SELECT * FROM merged", "SELECT * FROM latest WHERE stage = 'open'"},
	})

	script := batchSQL
	for table, buckets := range map[string]int{"t": -1, "twice": 2} {
		script += fmt.Sprintf(`
			CREATE TABLE %s (id INT, v INT, PRIMARY KEY (id) NOT ENFORCED) PARTITIONED BY (v) WITH ('bucket' = '%d');
			INSERT INTO %[1]s VALUES (1, 1), (2, 2), (3, 1);
			INSERT INTO %[1]s VALUES (1, 2), (2, 1);`, table, buckets)
	}
	flinkWarehouse := filepath.Join(c.dir, "flink")
	c.flink(flinkWarehouse, c.write("write.sql", script))
	c.write("s.jsonl", "")
	adopt := func(table string) []string {
		job := c.write("job.sql", jsonSource("s", "id INT, v INT", "")+"INSERT INTO "+table+" SELECT * FROM s")
		return []string{"adopt", job, "--from", tableFolder(flinkWarehouse, table), "--offsets", "s=latest"}
	}
	c.fails(1, adopt("twice"), "has a row in several partitions")
	c.merger(adopt("t")...)
	c.expect(allRows, "1,2 2,1 3,1")
	c.appendLines("s.jsonl", `{"id":1,"v":3}`)
	c.merger("run", "job.sql")
	c.expect(allRows, "1,3 2,1 3,1")
}
