//go:build interop

package integration

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestSlowRandomSchemaChanges(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	var requests []string
	var want [][]string
	for seed := range 2 * *evolutionSeeds {
		table, rows := evolve(l, 1000+seed)
		scan := "scan\t" + tableFolder(l.warehouse, table)
		requests = append(requests, scan)
		want = append(want, rows)
		// A filter also meets the statistics of files that have the column in an older type, or lack it.
		for name, v := range parse(slices.Min(rows)).(map[string]any) {
			if _, isText := v.(string); v != nil && reflect.TypeOf(v).Kind() == reflect.String && (!isText || !strings.Contains(v.(string), "T")) {
				requests = append(requests, fmt.Sprint(scan, "\t", name, "\t=\t", v))
				want = append(want, slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return parse(row).(map[string]any)[name] != v }))
			}
		}
	}
	for i, got := range l.ask(requests, "paimon") {
		sameRows(t, requests[i], got, want[i])
	}
}

func TestSlowSystemTables(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.sql(`CREATE TABLE t (id INT, d DATE, p STRING, n INT, ts TIMESTAMP(3), a ARRAY<INT>, gone INT, PRIMARY KEY (id, d, p) NOT ENFORCED)
			COMMENT 'noted' PARTITIONED BY (d, p) WITH ('bucket' = '2', 'changelog-producer' = 'lookup');
		INSERT INTO t VALUES (1, DATE '2026-01-01', 'x', 1, TIMESTAMP '2026-01-01 00:00:00', ARRAY[1], 1), (2, DATE '2026-01-01', 'y', NULL, NULL, NULL, 2);
		CALL sys.create_tag('default.t', 'one');
		ALTER TABLE t MODIFY n DECIMAL(12, 2); ALTER TABLE t DROP gone; ALTER TABLE t ADD note STRING COMMENT 'new';
		INSERT INTO t VALUES (3, DATE '2026-01-01', 'x', 2.5, TIMESTAMP '2026-01-01 00:00:01.5', ARRAY[2], 'n'); DELETE FROM t WHERE id = 2;
		CALL sys.compact('default.t', 'p=y')`)
	// Java spells a schema's options in the order of their hashes.
	queries := []string{"SELECT schema_id, fields, partition_keys, primary_keys, CHAR_LENGTH(options) AS o, `comment`, update_time FROM `t$schemas`",
		"SELECT * FROM t /*+ OPTIONS('scan.tag-name' = 'one') */", "SELECT * FROM t"}
	for _, name := range words("snapshots files options partitions tags") {
		queries = append(queries, "SELECT * FROM `t$"+name+"`")
	}
	script := strings.Join(queries, ";\n")
	sameRows(t, "the system tables", l.sql(script), lines(l.flink(l.warehouse, l.write("flink.sql", batchSQL+script+";"))))
}
