package shop

import (
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file writes the database's changes as Debezium's JSON, into topics that keep all their records.

// Partitions is the number of partitions of each topic.
const Partitions = 4

// noteLetters is the length of the start of a note, which tells notes apart. The rest of a note is padding.
const noteLetters = 7

// Record is a Kafka record, together with what has truly happened in the database.
type Record struct {
	topic     string
	partition int
	key       string
	value     string
	headers   []kgo.RecordHeader

	// operation is Debezium's "op", or "" for the tombstone that follows a delete.
	operation string
	id        int64
	// after is the whole row after the change, or nil.
	after *row
	// version is the log position of the change. For a row of a snapshot, it is that of the row's last change.
	version int64
}

// Kafka returns the record as a consumer gets it at an offset.
func (r *Record) Kafka(offset int64) *kgo.Record {
	record := &kgo.Record{
		Topic:     r.topic,
		Partition: int32(r.partition),
		Offset:    offset,
		Headers:   r.headers,
		Timestamp: time.Now(),
	}
	if r.key != "" {
		record.Key = []byte(r.key)
	}
	if r.value != "" {
		record.Value = []byte(r.value)
	}
	return record
}

func (r *Record) String() string {
	text := strings.ReplaceAll(r.value, padding, "")
	for _, header := range r.headers {
		text += fmt.Sprintf(" %s=%s", header.Key, header.Value)
	}
	return r.key + " " + text
}

// Sent returns the records that have been sent to a partition so far.
func (d *Database) Sent(topic string, partition int) []*Record { return d.sent[topic][partition] }

func (d *Database) send(record *Record) {
	partitions := d.sent[record.topic]
	partitions[record.partition] = append(partitions[record.partition], record)
}

// capture sends an insert, an update or a delete, and returns its record.
func (d *Database) capture(table, operation string, before, after *row, omitsNote bool) *Record {
	record := &Record{topic: table, operation: operation, after: after, version: d.position}
	if after != nil {
		record.setKey(after.id)
	} else {
		record.setKey(before.id)
	}
	oldRow := d.oldRowJSON(table, operation, before)
	record.value = d.envelope(table, operation, oldRow, d.rowJSON(table, after, omitsNote), "false")
	d.logAndSend(record)
	if operation == "d" {
		tombstone := &Record{topic: table, version: d.position}
		tombstone.setKey(record.id)
		d.logAndSend(tombstone)
	}
	return record
}

func (d *Database) logAndSend(record *Record) {
	d.log = append(d.log, record)
	d.send(record)
}

func (r *Record) setKey(id int64) {
	r.id = id
	r.key = fmt.Sprintf(`{"id":%d}`, id)
	r.partition = int(id % Partitions)
}

// captureKeyChange sends a delete and an insert, each of which names the other's key.
func (d *Database) captureKeyChange(table string, before, after *row, omitsNote bool) {
	deleted := d.capture(table, "d", before, nil, false)
	inserted := d.capture(table, "c", nil, after, omitsNote)
	deleted.headers = []kgo.RecordHeader{{Key: "__debezium.newkey", Value: []byte(inserted.key)}}
	inserted.headers = []kgo.RecordHeader{{Key: "__debezium.oldkey", Value: []byte(deleted.key)}}
}

// captureTruncate sends a record without a key, which may land in any partition.
func (d *Database) captureTruncate(table string) {
	d.logAndSend(&Record{
		topic:     table,
		partition: d.random.IntN(Partitions),
		value:     d.envelope(table, "t", "null", "null", "false"),
		operation: "t",
		version:   d.position,
	})
}

// captureRead sends a row of a snapshot. Such a record is not in the log, and so is never repeated.
func (d *Database) captureRead(table string, current *row, isIncremental bool) {
	kind := "true"
	if isIncremental {
		kind = "incremental"
	}
	record := &Record{topic: table, operation: "r", after: current, version: current.version}
	record.setKey(current.id)
	record.value = d.envelope(table, "r", "null", d.rowJSON(table, current, false), kind)
	d.send(record)
}

func (d *Database) envelope(table, operation, before, after, snapshot string) string {
	const startMillis = 1_700_000_000_000
	place := fmt.Sprintf(`"sequence":"[\"%d\",\"%d\"]","txId":%d,"lsn":%[2]d`, d.lastCommit, d.position, d.transaction)
	switch snapshot {
	case "true":
		place = fmt.Sprintf(`"sequence":"[null,\"%d\"]","txId":%d,"lsn":%[1]d`, d.position, d.transaction)
	case "incremental":
		place = fmt.Sprintf(`"sequence":"[\"%d\",\"%d\"]","txId":null,"lsn":null`, d.lastCommit, d.position)
	}
	origin := fmt.Sprintf(`{"version":"3.7.1.Final","connector":"postgresql","ts_ms":%d,"snapshot":%q,"db":"shop",`+
		`"schema":"public","table":%q,%s,"xmin":null}`, startMillis+d.transaction, snapshot, table, place)
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":%s,"op":%q}`, before, after, origin, operation)
}

// oldRowJSON returns the old row of a change: the true one, none, or one whose columns besides the key are made up.
func (d *Database) oldRowJSON(table, operation string, before *row) string {
	if before == nil {
		return "null"
	}
	switch d.random.IntN(4) {
	case 0:
		return d.rowJSON(table, before, false)
	case 1:
		return d.rowJSON(table, &row{id: before.id, orderID: 1, amount: 77, created: 9, note: "default"}, false)
	}
	if operation == "u" {
		return "null"
	}
	return d.rowJSON(table, &row{id: before.id}, false)
}

const padding = "........"

func (d *Database) rowJSON(table string, r *row, omitsNote bool) string {
	if r == nil {
		return "null"
	}
	note := r.note + strings.Repeat(padding, d.habits.NoteBytes/len(padding))
	if omitsNote {
		note = "__debezium_unavailable_value"
	}
	if table == Orders {
		return fmt.Sprintf(`{"id":%d,"amount":%d,"note":%q}`, r.id, r.amount, note)
	}
	const format = `{"id":%d,"order_id":%d,"amount":%d,"created":%d,"note":%q}`
	return fmt.Sprintf(format, r.id, r.orderID, r.amount, r.created, note)
}
