package decode

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
)

// debeziumMembers are those of the envelope, of the converter's wrapper, and of the messages that carry no row.
var debeziumMembers = []string{
	"before", "after", "source", "op", "ts_ms", "schema", "payload", "ddl", "tableChanges", "status",
}

func newDebezium(r *option.Reader, spec Spec) *Format {
	o := readDebezium(r, spec)
	return (&dialect{jsonOptions: o.jsonOptions, tables: o.tables, names: debeziumMembers, send: o.sendJSON}).format()
}

// sendJSON emits the change of an envelope, which the converter may have wrapped together with its schema.
func (o *debezium) sendJSON(d *envelopeDecoder, envelope []byte) error {
	var described []byte
	if d.span("op") == nil && isWrapper(d, envelope) {
		described = d.span("schema")
		envelope = d.span("payload")
		if envelope == nil {
			return nil // The converter has wrapped a tombstone.
		}
		if err := d.describe(described, rowOfConnectSchema); err != nil {
			return err
		}
		d.data = envelope
		d.at = 0
		if err := d.open(); err != nil {
			return err
		}
	}
	e := &d.event
	e.operation = d.textOf("op")
	if e.operation == "" && isControl(d, envelope) {
		return errControl
	}
	e.before = d.span("before")
	e.after = d.span("after")
	d.origin.read(d.span("source"))
	e.connector = d.origin.connector
	e.table = d.origin.table
	if o.wanted != nil {
		e.schema = described
		e.millis = wholeTimes(1)(d.span("ts_ms")).Stored()
		e.source = e.source[:0]
		for name, span := range membersOf(d.span("source")) {
			e.source = append(e.source, sourceMember{name, textValue(span)})
		}
	}
	d.defaults = d.root.defaults
	return o.send(e, &d.imageSender, &d.guard)
}

func isWrapper(d *envelopeDecoder, object []byte) bool {
	return d.span("schema") != nil || d.span("payload") != nil || slices.Contains(namesOf(object), "payload")
}

// debeziumOrigin is the connector and the table that the last message's source has named.
type debeziumOrigin struct {
	connector, table string
	// These are the two members as compact JSON. Finding them again is much cheaper than parsing a source.
	connectorMember, tableMember []byte
}

func (o *debeziumOrigin) read(source []byte) {
	if o.tableMember != nil && bytes.Contains(source, o.connectorMember) && bytes.Contains(source, o.tableMember) {
		return
	}
	o.connector = strings.Clone(textOf(memberOf(source, "connector")))
	o.table = strings.Clone(textOf(memberOf(source, "table")))
	o.connectorMember = value.AppendQuoted(append(o.connectorMember[:0], `"connector":`...), o.connector)
	o.tableMember = value.AppendQuoted(append(o.tableMember[:0], `"table":`...), o.table)
}

func rowOfConnectSchema(text []byte) (*wire, error) {
	var s connectSchema
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, fmt.Errorf("the message's schema is not Kafka Connect's: %w", err)
	}
	return rowOfEnvelope(s.wire()), nil
}

func rowOfEnvelope(envelope *wire) *wire {
	return cmp.Or(envelope.member("after"), envelope.member("before"))
}

// isControl knows a change of the database's schema, the bounds of a transaction, and a heartbeat.
func isControl(d *envelopeDecoder, envelope []byte) bool {
	status := d.textOf("status")
	return d.span("ddl") != nil || d.span("tableChanges") != nil || status == "BEGIN" || status == "END" ||
		isHeartbeat(namesOf(envelope))
}
