//go:build interop

package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Paimon's library must read the right rows from tables whose schemas merger has changed at random.
func TestSlowRandomSchemaChanges(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	var requests []string
	var want [][]string
	for seed := range 2 * *randomTableCount {
		table, rows := changeTableAtRandom(l, 1000+seed)
		scan := "scan\t" + tableFolder(l.warehouse, table)
		requests = append(requests, scan)
		want = append(want, rows)
		// With a filter, Paimon also uses the statistics of files in which the column has an older type, or is missing.
		for column, value := range parse(slices.Min(rows)).(map[string]any) {
			_, isNumber := value.(json.Number)
			text, isText := value.(string)
			isTimestamp := strings.Contains(text, "T")
			if isNumber || (isText && !isTimestamp) {
				hasOtherValue := func(row string) bool { return parse(row).(map[string]any)[column] != value }
				requests = append(requests, fmt.Sprint(scan, "\t", column, "\t=\t", value))
				want = append(want, slices.DeleteFunc(slices.Clone(rows), hasOtherValue))
			}
		}
	}
	for i, got := range l.ask(requests, "paimon") {
		sameRows(t, requests[i], got, want[i])
	}
}

// merger and Flink must give the same rows for the system tables, such as t$snapshots, of a table that merger has
// written.
func TestSlowSystemTables(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(`CREATE TABLE t (id INT, d DATE, p STRING, n INT, ts TIMESTAMP(3), a ARRAY<INT>, gone INT,
			PRIMARY KEY (id, d, p) NOT ENFORCED) COMMENT 'noted' PARTITIONED BY (d, p)
			WITH ('bucket' = '2', 'changelog-producer' = 'lookup');
		INSERT INTO t VALUES (1, DATE '2026-01-01', 'x', 1, TIMESTAMP '2026-01-01 00:00:00', ARRAY[1], 1), (2,
			DATE '2026-01-01', 'y', NULL, NULL, NULL, 2);
		CALL sys.create_tag('default.t', 'one');
		ALTER TABLE t MODIFY n DECIMAL(12, 2);
		ALTER TABLE t DROP gone;
		ALTER TABLE t ADD note STRING COMMENT 'new';
		INSERT INTO t VALUES (3, DATE '2026-01-01', 'x', 2.5, TIMESTAMP '2026-01-01 00:00:01.5', ARRAY[2], 'n');
		DELETE FROM t WHERE id = 2;
		CALL sys.compact('default.t', 'p=y')`)
	// Java prints a schema's options in hash order, so only the length of that text is compared.
	queries := []string{
		"SELECT schema_id, fields, partition_keys, primary_keys, CHAR_LENGTH(options) AS o, `comment`, update_time " +
			"FROM `t$schemas`",
		"SELECT * FROM t /*+ OPTIONS('scan.tag-name' = 'one') */",
		"SELECT * FROM t",
	}
	for _, name := range words("snapshots files options partitions tags") {
		queries = append(queries, "SELECT * FROM `t$"+name+"`")
	}
	script := strings.Join(queries, ";\n")
	sameRows(t, "the system tables", l.sql(script),
		lines(l.flink(l.warehouse, l.write("flink.sql", batchSQL+script+";"))))
}
