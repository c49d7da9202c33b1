package starter

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"merger/internal/source"
)

// This file recognises the format of a Kafka record. A change format carries the inserts, updates and deletes of a
// database table, each in an envelope that holds the row and names the table.

// The values of the option 'format' that merger init can choose.
const (
	plainJSON    = "json"
	plainAvro    = "avro-confluent"
	debeziumJSON = "debezium-json"
	debeziumAvro = "debezium-avro-confluent"
	canalJSON    = "canal-json"
	maxwellJSON  = "maxwell-json"
	oggJSON      = "ogg-json"
)

// message is a record of a sample, with what its outermost JSON object tells.
type message struct {
	source.Record
	// format is "" if the record has no known format. Debezium's Avro counts as plainAvro here.
	format string
	// table is the database table that a change format names.
	table tableName
	// rows holds the JSON of the message's new rows, or of its old rows if it is a delete.
	rows     []json.RawMessage
	isDelete bool
	// hasSchema is set if the message declares the types of its row's fields. MongoDB's documents do too.
	hasSchema bool
}

// tableName names a database table. Only Canal and Maxwell have the database.
type tableName struct{ database, table string }

// jsonObject holds the members of a JSON object.
type jsonObject map[string]json.RawMessage

func objectOf(raw []byte) jsonObject { return maps.Collect(jsonMembers(raw)) }

func (o jsonObject) has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return o[name] == nil })
}

// text returns a member that is a string, and otherwise "".
func (o jsonObject) text(name string) (text string) {
	_ = json.Unmarshal(o[name], &text) // An error leaves the text empty.
	return text
}

func isObject(raw []byte) bool { return bytes.HasPrefix(raw, []byte("{")) }

// detect recognises the format of a record whose value is not empty.
func detect(record source.Record) message {
	m := message{Record: record}
	top := objectOf(record.Value)
	switch {
	case record.Value[0] == 0: // Confluent's wire format starts with a zero byte.
		m.format = plainAvro
		m.hasSchema = true
	case top.has("schema", "payload") && objectOf(top["payload"]).has("op"):
		m.readDebezium(objectOf(top["payload"]))
		m.hasSchema = m.hasSchema || isObject(top["schema"])
	case top.has("op", "after"), top.has("op", "before"):
		m.readDebezium(top)
	case top.has("op_type", "after"), top.has("op_type", "before"):
		m.format = oggJSON
		m.table = tableName{table: top.text("table")}
		m.takeRow(top["after"], top["before"])
	case top.has("type", "data", "database") && json.Unmarshal(top["data"], &m.rows) == nil:
		m.format = canalJSON
		m.table = tableName{top.text("database"), top.text("table")}
		m.hasSchema = isObject(top["mysqlType"])
	case top.has("type", "data", "database"):
		m.format = maxwellJSON
		m.table = tableName{top.text("database"), top.text("table")}
		m.takeRow(top["data"], nil)
	case len(top) > 0:
		m.format = plainJSON
		m.takeRow(bytes.TrimSpace(record.Value), nil)
	}
	return m
}

func (m *message) readDebezium(envelope jsonObject) {
	origin := objectOf(envelope["source"])
	m.format = debeziumJSON
	m.hasSchema = origin.text("connector") == "mongodb"
	m.table = tableName{table: origin.text("table")}
	m.takeRow(envelope["after"], envelope["before"])
}

// takeRow takes the new row, or the old row if there is no new one.
func (m *message) takeRow(newRow, oldRow json.RawMessage) {
	switch {
	case isObject(newRow):
		m.rows = []json.RawMessage{newRow}
	case isObject(oldRow):
		m.rows = []json.RawMessage{oldRow}
		m.isDelete = true
	}
}

// hasNullField reports whether one of the message's new rows has an explicit null.
func (m *message) hasNullField() bool {
	for _, row := range m.rows {
		for _, field := range jsonMembers(row) {
			if string(field) == "null" && !m.isDelete {
				return true
			}
		}
	}
	return false
}

// commonestFormat returns the format that most messages have, or "" if none has a known format.
func commonestFormat(messages []message) (commonest string) {
	counts := map[string]int{}
	for _, m := range messages {
		if m.format == "" {
			continue
		}
		counts[m.format]++
		if counts[m.format] > counts[commonest] {
			commonest = m.format
		}
	}
	return commonest
}

// tablesOf returns the database tables that have rows in the messages, in the order of their first appearance.
func tablesOf(messages []message) (tables []tableName) {
	seen := map[tableName]bool{}
	for _, m := range messages {
		if m.table.table != "" && len(m.rows) > 0 && !seen[m.table] {
			seen[m.table] = true
			tables = append(tables, m.table)
		}
	}
	return tables
}
