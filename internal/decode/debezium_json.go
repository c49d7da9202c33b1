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
	"merger/schema"
)

// Debezium is a change-data-capture tool. Each of its messages is an envelope that holds one changed row:
//
//	{"op":"u","before":{"id":1,"qty":2},"after":{"id":1,"qty":3},"source":{"table":"orders"},"ts_ms":5}
//
// This file takes the JSON form of an envelope apart. debezium.go turns the parts into an insert, an update or a
// delete.

// debeziumMembers lists the members that the decoder looks at. They belong to Debezium's envelope, to the wrapper that
// Kafka Connect's JsonConverter may put around it, and to the control messages that carry no row.
var debeziumMembers = []string{
	"before", "after", "source", "op", "ts_ms", "schema", "payload", "ddl", "tableChanges", "status",
	"updateDescription",
}

// newDebezium builds the debezium-json format.
func newDebezium(r *option.Reader, spec Spec) *Format {
	o := readDebeziumOptions(r, spec)
	dialect := &envelopeDialect{
		jsonOptions:    o.jsonOptions,
		tables:         o.tables,
		memberNames:    debeziumMembers,
		send:           o.sendJSON,
		appendTable:    appendDebeziumTable,
		keyOrigin:      debeziumKeyOrigin,
		mayBeUnchanged: o.mayBeUnchanged,
	}
	return dialect.format()
}

// sendJSON emits the insert, update or delete that an envelope holds. With its setting schemas.enable, Kafka Connect
// wraps the envelope as {"schema": …, "payload": envelope}, and sendJSON unwraps it first.
func (o *debeziumOptions) sendJSON(d *envelopeDecoder, envelope []byte) error {
	var schemaJSON []byte
	if d.member("op") == nil && isWrapper(d, envelope) {
		schemaJSON = d.member("schema")
		envelope = d.member("payload")
		if envelope == nil {
			return nil // A wrapper with a null payload is a tombstone.
		}
		if err := d.useSchema(schemaJSON, rowOfConnectSchema); err != nil {
			return err
		}
		d.data = envelope
		d.at = 0
		if err := d.findMembers(); err != nil {
			return err
		}
	}
	e := &d.envelope
	e.operation = d.memberText("op")
	if e.operation == "" && isControl(d, envelope) {
		return errControl
	}
	e.before = d.member("before")
	e.after = d.member("after")
	d.origin.read(d.member("source"))
	e.connector = d.origin.connector
	e.table = d.origin.table
	e.log.readJSON(d.member("source"))
	d.listDebezium(e)
	if o.readsWholeSource {
		e.schema = schemaJSON
		e.millis = scaledInteger(1)(d.member("ts_ms")).Stored()
		e.source = e.source[:0]
		for name, raw := range membersOf(d.member("source")) {
			e.source = append(e.source, sourceMember{name, textValue(raw)})
		}
	}
	if e.isFromMongoDB() {
		e.prepareDocuments(o.jsonOptions, d.Hooks)
		e.before = documentIn(e.before)
		e.after = documentIn(e.after)
		e.updateDescription = d.member("updateDescription")
		d.listing = nil
	}
	return o.send(e, &d.imageSender, &d.guard)
}

// documentIn returns the text of a JSON string, which holds a document of MongoDB. It returns nil for nil.
func documentIn(raw []byte) []byte {
	if raw == nil {
		return nil
	}
	return value.Bytes(cmp.Or(jsonText(raw), " "))
}

// isWrapper reports whether an object is Kafka Connect's wrapper. Its schema and its payload may both be null.
func isWrapper(d *envelopeDecoder, object []byte) bool {
	return d.member("schema") != nil || d.member("payload") != nil || slices.Contains(namesOf(object), "payload")
}

// debeziumOrigin caches the connector and the table that the latest message named in its "source" member. They rarely
// change, and searching for their text is much cheaper than parsing "source".
type debeziumOrigin struct {
	connector string
	table     string
	// connectorMember is a text such as `"connector":"mysql"`.
	connectorMember soughtText
	// tableMember is a text such as `"table":"orders"`.
	tableMember soughtText
}

// soughtText is a text that one message after another is searched for. It is usually where it was last found.
type soughtText struct {
	text []byte
	at   int
}

func (s *soughtText) isIn(data []byte) bool {
	if s.at >= 0 && s.at < len(data) && bytes.HasPrefix(data[s.at:], s.text) {
		return true
	}
	s.at = bytes.Index(data, s.text)
	return s.at >= 0
}

// read updates the cache from the raw JSON of a message's "source" member.
func (o *debeziumOrigin) read(source []byte) {
	if len(source) == 0 {
		*o = debeziumOrigin{}
		return
	}
	if o.tableMember.text != nil && o.connectorMember.isIn(source) && o.tableMember.isIn(source) {
		return
	}
	o.connector = strings.Clone(jsonText(memberOf(source, "connector")))
	tableName := "table"
	if o.connector == "mongodb" {
		tableName = "collection"
	}
	o.table = strings.Clone(jsonText(memberOf(source, tableName)))
	o.connectorMember.text = value.AppendQuoted(append(o.connectorMember.text[:0], `"connector":`...), o.connector)
	o.tableMember.text = value.AppendQuoted(fmt.Appendf(o.tableMember.text[:0], "%q:", tableName), o.table)
}

// rowOfConnectSchema parses the Kafka Connect schema of an envelope, and returns the wire type of its rows, or nil. A
// wire type says how a value is encoded, and which column type suits it.
func rowOfConnectSchema(text []byte) (*wireType, error) {
	var s connectSchema
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, fmt.Errorf("the message's schema is not Kafka Connect's: %w", err)
	}
	envelope := s.wireType()
	return cmp.Or(envelope.member("after"), envelope.member("before")), nil
}

// isControl reports whether a message is a schema change, the start or end of a transaction, or a heartbeat.
func isControl(d *envelopeDecoder, envelope []byte) bool {
	status := d.memberText("status")
	return d.member("ddl") != nil || d.member("tableChanges") != nil || status == "BEGIN" || status == "END" ||
		isHeartbeat(namesOf(envelope))
}

// connectSchema is a Kafka Connect schema, as Connect's JsonConverter writes it into the "schema" member of a message.
type connectSchema struct {
	Type, Name, Field   string
	Fields              []*connectSchema
	Items, Keys, Values *connectSchema
	Parameters          map[string]string
}

// wireType converts the schema to a wire type. s may be nil.
func (s *connectSchema) wireType() *wireType {
	if s == nil {
		return &wireType{}
	}
	w := primitiveWireType(s.Type)
	switch {
	case s.Type == "array":
		w = nestedWireType(schema.Array, []string{"element"}, s.Items.wireType())
	case s.Type == "map" && s.Keys.wireType().typ.Kind.IsText():
		w = nestedWireType(schema.Map, []string{"key", "value"}, s.Keys.wireType(), s.Values.wireType())
	case s.Type == "struct" && len(s.Fields) > 0 && !slices.Contains(s.Fields, nil):
		var names []string
		var members []*wireType
		for _, f := range s.Fields {
			names = append(names, f.Field)
			members = append(members, f.wireType())
		}
		w = nestedWireType(schema.Row, names, members...)
	}
	return w.withLogicalType(s.Name, s.Parameters)
}
