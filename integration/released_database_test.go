package integration

// This file has a small model of a database, which sends its changes to Kafka as Debezium would.

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

// The model's tables. Each has a topic of the same name. Only mysqlRows has MySQL's kind of message.
const (
	paymentRows  = "payments"
	shipmentRows = "shipments"
	postgresRows = "postgres_rows"
	mysqlRows    = "mysql_rows"
)

// modelRow is a row of any of the model's tables. N is a payment's amount, or a shipment's day.
type modelRow struct {
	ID      int `json:"id"`
	OrderID int `json:"order_id"`
	N       int `json:"n"`
}

// modelDatabase holds rows, and sends a message for each change. A message has the whole old row, since the released
// versions of merger need that for sums. The same calls always give the same messages at the same offsets.
type modelDatabase struct {
	*kafkaLake
	// rows holds each table's rows by id.
	rows map[string]map[int]modelRow
	// position is the end of the database's log.
	position int
	// sent holds each table's records so far.
	sent map[string][]kgo.Record
}

// newModelDatabase starts a fake broker, with topics of two partitions.
//
// The broker is too old to give its topics ids. So a table that has read them takes the topics of another such broker
// for the same.
func newModelDatabase(t *testing.T) *modelDatabase {
	tables := []string{paymentRows, shipmentRows, postgresRows, mysqlRows}
	broker := startFakeKafka(t, kfake.MaxVersions(kversion.V2_7_0()), kfake.SeedTopics(2, tables...))
	d := &modelDatabase{
		kafkaLake: &kafkaLake{lake: newLake(t), brokers: broker.ListenAddrs()[0]},
		rows:      map[string]map[int]modelRow{},
		position:  10_000,
		sent:      map[string][]kgo.Record{},
	}
	d.client = d.connect()
	d.env = append(d.env, "BROKERS="+d.brokers)
	for _, table := range tables {
		d.rows[table] = map[int]modelRow{}
	}
	return d
}

// put inserts or updates a row.
func (d *modelDatabase) put(table string, row modelRow) {
	if old, exists := d.rows[table][row.ID]; exists {
		d.sendChange(table, "u", &old, &row)
	} else {
		d.sendChange(table, "c", nil, &row)
	}
	d.rows[table][row.ID] = row
}

// remove deletes a row, if it exists.
func (d *modelDatabase) remove(table string, id int) {
	if old, exists := d.rows[table][id]; exists {
		d.sendChange(table, "d", &old, nil)
		delete(d.rows[table], id)
	}
}

// snapshot sends a row as part of an incremental snapshot, if it exists.
func (d *modelDatabase) snapshot(table string, id int) {
	if row, exists := d.rows[table][id]; exists {
		d.sendChange(table, "r", nil, &row)
	}
}

// repeat sends a table's records again, from the one with the index start to the one before end.
func (d *modelDatabase) repeat(table string, start, end int) {
	for _, record := range d.sent[table][start:end] {
		d.send(&record)
	}
}

// sendChange sends the message of a change that is a transaction of its own.
func (d *modelDatabase) sendChange(table, operation string, before, after *modelRow) {
	previousCommit := d.position
	d.position += 100
	lsn := previousCommit + 10
	source := map[string]any{"table": table, "ts_ms": 1767225600000 + d.position, "snapshot": "false"}
	if operation == "r" {
		source["snapshot"] = "incremental"
	}
	switch {
	case table == mysqlRows:
		source["connector"] = "mysql"
		source["server_id"] = 1
		source["file"] = "binlog.000003"
		source["pos"] = lsn
		source["row"] = 0
	case operation == "r":
		source["connector"] = "postgresql"
		source["sequence"] = fmt.Sprintf(`["%d","%[1]d"]`, previousCommit)
	default:
		source["connector"] = "postgresql"
		source["sequence"] = fmt.Sprintf(`["%d","%d"]`, previousCommit, lsn)
		source["lsn"] = lsn
		source["txId"] = d.position / 100
	}
	value, err := json.Marshal(map[string]any{"op": operation, "before": before, "after": after, "source": source})
	d.must(err)
	row := after
	if row == nil {
		row = before
	}
	key := fmt.Appendf(nil, `{"id":%d}`, row.ID)
	record := kgo.Record{Topic: table, Partition: int32(row.ID % 2), Key: key, Value: value}
	d.sent[table] = append(d.sent[table], record)
	d.send(&record)
}
