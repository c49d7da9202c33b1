package jobs

import (
	"fmt"
	"maps"
	"slices"
)

// jobSQL feeds three tables from two topics. Each topic feeds two tables, and the table rare is idle most of the time.
// The placeholders are the options of all tables, and the number of buckets.
const jobSQL = `
SET 'execution.checkpointing.interval' = '1 s';
SET 'merger.on-error' = 'dead-letter';
SET 'merger.max-error-ratio' = '1';

CREATE TABLE IF NOT EXISTS totals (id BIGINT PRIMARY KEY NOT ENFORCED, records BIGINT, weight BIGINT) WITH (
	%[1]s, 'bucket' = '%[2]d', 'num-sorted-run.compaction-trigger' = '3', 'merge-engine' = 'aggregation',
	'fields.records.aggregate-function' = 'sum', 'fields.weight.aggregate-function' = 'sum');
CREATE TABLE IF NOT EXISTS rare (id BIGINT PRIMARY KEY NOT ENFORCED, records BIGINT, weight BIGINT) WITH (
	%[1]s, 'bucket' = '1', 'merge-engine' = 'aggregation',
	'fields.records.aggregate-function' = 'sum', 'fields.weight.aggregate-function' = 'sum');
CREATE TABLE IF NOT EXISTS visits (id BIGINT, records BIGINT, weight BIGINT) WITH (
	%[1]s, 'compaction.min.file-num' = '3');

CREATE TEMPORARY TABLE a (id BIGINT, weight BIGINT, kind STRING) WITH (
	'connector' = 'kafka', 'topic' = 'a', 'format' = 'json',
	'properties.bootstrap.servers' = '127.0.0.1:1', 'scan.startup.mode' = 'earliest-offset');
CREATE TEMPORARY TABLE b WITH ('topic' = 'b') LIKE a;

INSERT INTO totals (id, records, weight) SELECT id, 1, weight FROM a UNION ALL SELECT id, 1, weight FROM b;
INSERT INTO rare (id, records, weight) SELECT id, 1, weight FROM a WHERE kind = 'rare';
INSERT INTO visits (id, records, weight) SELECT id, 1, weight FROM b WHERE kind IN ('click', 'view')`

// tableModel says what the job's queries mean for one table.
type tableModel struct {
	name   string
	topics []string
	// kinds lists the kinds of record that the table wants. Nil stands for all kinds.
	kinds []string
	// sums is set if the table has one row for each key. Otherwise it has one for each record.
	sums bool
}

var tables = []tableModel{
	{name: "totals", topics: []string{"a", "b"}, sums: true},
	{name: "rare", topics: []string{"a"}, kinds: []string{"rare"}, sums: true},
	{name: "visits", topics: []string{"b"}, kinds: []string{"click", "view"}},
}

// rowsOf returns the sorted rows, as CSV, of a table that has read some records exactly once.
func (m tableModel) rowsOf(records []record) (rows []string) {
	counts := map[int64]int64{}
	weights := map[int64]int64{}
	for _, r := range records {
		switch {
		case r.malformed, m.kinds != nil && !slices.Contains(m.kinds, r.kind):
		case m.sums:
			counts[r.key]++
			weights[r.key] += r.weight
		default:
			rows = append(rows, fmt.Sprintf("%d,1,%d", r.key, r.weight))
		}
	}
	for key := range maps.Keys(counts) {
		rows = append(rows, fmt.Sprintf("%d,%d,%d", key, counts[key], weights[key]))
	}
	slices.Sort(rows)
	return rows
}

// deadLettersOf returns the sorted dead letters, as CSV, of a table that has read some records.
func deadLettersOf(records []record) (rows []string) {
	for _, r := range records {
		if r.malformed {
			rows = append(rows, fmt.Sprintf("%s,%d,%d", r.topic, r.partition, r.offset))
		}
	}
	slices.Sort(rows)
	return rows
}
