package jobs

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// This file has the workload whose records are plain events, which only ever add to the tables.

const (
	eventPartitions = 2
	keys            = 7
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

var eventTables = []tableModel{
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

// record is what a topic holds at an offset.
type record struct {
	topic     string
	partition int32
	offset    int64

	key int64
	// weight is random, so that no two mistakes cancel out in a sum.
	weight int64
	// kind decides which tables want the record.
	kind string
	// malformed is set if the record is no JSON, and so must become a dead letter.
	malformed bool
}

// recordAt derives a record from its place and the seed, so that the audit needs no copy of the topics.
func recordAt(seed uint64, topic string, partition int32, offset int64) record {
	hash := xxhash.Sum64(fmt.Appendf(nil, "%d %s %d %d", seed, topic, partition, offset))
	r := record{topic: topic, partition: partition, offset: offset}
	r.key = int64(hash % keys)
	r.weight = int64(hash >> 32)
	r.kind = []string{"click", "view", "other"}[hash>>8%3]
	if hash>>12%40 == 0 {
		r.kind = "rare"
	}
	r.malformed = hash>>20%60 == 0
	return r
}

func (r record) message() []byte {
	if r.malformed {
		return []byte(`{"id": `)
	}
	return fmt.Appendf(nil, `{"id": %d, "weight": %d, "kind": %q}`, r.key, r.weight, r.kind)
}

// events is a workload for jobSQL.
type events struct{ *world }

func newEvents(w *world, options string) (_ workload, jobText string) {
	for _, name := range []string{"a", "b"} {
		kafkaRecordAt := func(partition int32, offset int64) *kgo.Record {
			message := recordAt(w.seed, name, partition, offset).message()
			return &kgo.Record{Topic: name, Partition: partition, Offset: offset, Value: message}
		}
		w.topics[name] = &topic{name: name, partitions: eventPartitions, recordAt: kafkaRecordAt}
	}
	return events{w}, fmt.Sprintf(jobSQL, options, 1+w.intN(3))
}

func (e events) tables() (tables []table) {
	for _, model := range eventTables {
		checkRows := func(read func(string) offsets, got []string) error {
			return compare(model.name, got, model.rowsOf(e.recordsUpTo(model, read)))
		}
		checkDeadLetters := func(read func(string) offsets, got []string) error {
			return compare(model.name+"_dead_letters", got, deadLettersOf(e.recordsUpTo(model, read)))
		}
		query := "SELECT id, records, weight FROM " + model.name
		tables = append(tables, table{model.name, model.topics, query, checkRows, checkDeadLetters})
	}
	return tables
}

func compare(name string, got, want []string) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s has the rows\n%v, but its records make\n%v", name, got, want)
	}
	return nil
}

// produce appends a few records to one partition.
func (e events) produce() {
	topic := e.topics[[]string{"a", "b"}[e.intN(2)]]
	topic.ends[e.intN(eventPartitions)].Add(int64(1 + e.intN(3)))
}

func (events) flush() {}

// recordsUpTo returns the records of a table's topics that lie below some offsets.
func (e events) recordsUpTo(table tableModel, ends func(topic string) offsets) (records []record) {
	for _, topic := range table.topics {
		for partition, end := range ends(topic) {
			for offset := range end {
				records = append(records, recordAt(e.seed, topic, int32(partition), offset))
			}
		}
	}
	return records
}
