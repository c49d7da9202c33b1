package decode

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"merger/internal/option"
	"merger/internal/value"
)

// debeziumMembers are those of the envelope, of the converter's wrapper, and of the messages that carry no row.
var debeziumMembers = []string{"before", "after", "source", "op", "ts_ms", "schema", "payload", "ddl", "tableChanges", "status"}

// debezium is the options of the formats of that name.
type debezium struct {
	*jsonOptions
	// fullImages says that an old row is never just a key.
	fullImages   bool
	placeholders []placeholder
}

func readDebezium(r *option.Reader, spec Spec) *debezium {
	o := &debezium{jsonOptions: readJSONOptions(r, spec), fullImages: r.Enum("before-image", "auto", "full") == "full"}
	o.debezium, o.prefix, o.declared = true, r.Prefix(), map[string]*wire{}
	r.Bool("schema-include") // Each message shows whether it has one.
	const placeholderKey = "unavailable-value-placeholder"
	if r.Has(placeholderKey) {
		r.Required(placeholderKey, "__debezium_unavailable_value")
	}
	o.placeholders = placeholdersOf(spec.Fields, r.String(placeholderKey, "__debezium_unavailable_value"))
	for _, f := range spec.Fields {
		if text, set := r.Lookup("field." + f.Name); set {
			if o.declared[f.Name] = declaredWire(text); o.declared[f.Name] == nil {
				r.Fail("field."+f.Name, encodingHint, "cannot be %s", value.Excerpt(text))
			}
		}
	}
	return o
}

func newDebezium(r *option.Reader, spec Spec) *Format {
	o := readDebezium(r, spec)
	return envelopeFormat(o.jsonOptions, debeziumMembers, debeziumMetadata, func(d *envelopeDecoder) error {
		if d.span("op") != nil || (d.span("payload") == nil && d.span("schema") == nil && !bytes.Contains(d.data, []byte(`"payload"`))) {
			return o.send(d, d.data, nil)
		}
		described, payload := d.span("schema"), d.span("payload")
		if payload == nil {
			return nil // The converter has wrapped a tombstone.
		}
		if err := d.describe(described, rowOfConnectSchema); err != nil {
			return err
		}
		if err := d.open(payload); err != nil {
			return err
		}
		return o.send(d, payload, described)
	})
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

// send emits the change of an envelope that has been opened.
func (o *debezium) send(d *envelopeDecoder, envelope, described []byte) error {
	operation := d.textOf("op")
	if operation == "m" || (operation == "" && isControl(d, envelope)) {
		return errControl
	}
	d.described, d.placeholders, d.partial = described, o.placeholders, KeyIfNull
	// PostgreSQL sends a delete's key with fillers for NOT NULL columns. MySQL's updates always have the whole old row.
	switch source := d.span("source"); {
	case o.fullImages, operation == "c", operation == "r":
		d.partial = Whole
	case bytes.Contains(source, []byte(`"postgresql"`)):
		if operation == "d" {
			d.partial = KeyIfBlank
		}
	case operation == "u" && (bytes.Contains(source, []byte(`"mysql"`)) || bytes.Contains(source, []byte(`"mariadb"`))):
		d.partial = Whole
	}
	return d.sendImages("op", "c", "u", "d", "r")
}

// isControl knows a change of the database's schema, the bounds of a transaction, and a heartbeat, which has only a time.
func isControl(d *envelopeDecoder, envelope []byte) bool {
	if status := d.textOf("status"); d.span("ddl") != nil || d.span("tableChanges") != nil || status == "BEGIN" || status == "END" {
		return true
	}
	for name := range membersOf(envelope) {
		if name != "ts_ms" && name != "ts_us" && name != "ts_ns" {
			return false
		}
	}
	return d.span("ts_ms") != nil
}

var errNoPosition = errors.New("the message has no log position, and the source declares 'value.source.position'; " +
	"it is known for PostgreSQL (lsn) and MySQL (file and pos), so order other streams by a column")

// debeziumPosition also notes where the log stands. PostgreSQL sends transactions in the order of their commits, so its
// rows' own positions go back all the time, and only that of the last commit rises.
func debeziumPosition(d *envelopeDecoder) (value.Value, error) {
	fields := map[string]string{}
	for name, span := range membersOf(d.span("source")) {
		switch name {
		case "lsn", "sequence", "file", "pos", "ts_ms", "server_id":
			if string(span) != "null" {
				fields[name] = textOf(span)
			}
		}
	}
	position, known := wholeOf(fields["lsn"])
	order := position
	if sequence := elementsOf([]byte(fields["sequence"])); len(sequence) > 0 {
		// A row of an incremental snapshot has no position of its own, and is as of the last commit.
		if order, _ = wholeOf(textOf(sequence[0])); !known {
			position, known = order, order > 0
		}
	} else if !known {
		position, known = mysqlPosition(fields["file"], fields["pos"])
		order = position
	}
	if !known {
		return value.Value{}, errNoPosition
	}
	if d.textOf("op") != "r" {
		d.log.Order = order
		d.log.Millis, _ = wholeOf(fields["ts_ms"])
		d.log.Server, _ = wholeOf(fields["server_id"])
	}
	return value.Int(position), nil
}
