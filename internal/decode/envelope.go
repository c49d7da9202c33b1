package decode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"merger/internal/source"
	"merger/internal/value"
)

// dialect is the JSON envelope of one capture tool.
type dialect struct {
	*jsonOptions
	tables *tableChoice
	// names are the members of the envelope that send needs.
	names []string
	// metadata is what the format offers.
	metadata map[string]metadata
	// send emits the changes of an envelope that has been opened.
	send func(d *envelopeDecoder, envelope []byte) error
}

// envelopeDecoder reads the JSON envelopes of change-capture tools. It first finds the members that a dialect names,
// in any order, and then lets the dialect read them.
type envelopeDecoder struct {
	valueReader
	imageSender
	dialect *dialect
	guard   tableGuard
	spans   [][]byte
	wanted  []metadata

	// These serve Debezium alone.
	event  debeziumEvent
	origin debeziumOrigin
}

// errControl ends the reading of a message that carries no row.
var errControl = errors.New("a control message")

func (dialect *dialect) format() *Format {
	var wanted []metadata
	for _, key := range dialect.Metadata {
		wanted = append(wanted, dialect.metadata[key])
	}
	return &Format{Retracts: true, Lenient: dialect.lenient, NewDecoder: func(h Hooks) Decoder {
		d := &envelopeDecoder{
			valueReader: dialect.newReader(h),
			dialect:     dialect,
			guard:       dialect.tables.newGuard(h),
			spans:       make([][]byte, len(dialect.names)),
			wanted:      wanted,
		}
		d.imageSender = newImageSender(&dialect.Spec, d.readImage)
		return d
	}}
}

func (d *envelopeDecoder) Decode(message []byte, emit func(*Change) error) error {
	// A tombstone follows each delete, for the sake of log compaction.
	if value.Trim(value.View(message)) == "null" {
		return nil
	}
	d.emit = emit
	return d.eachObject(message, d.decodeEnvelope)
}

func (d *envelopeDecoder) decodeEnvelope() error {
	d.root = d.base
	d.log = source.LogPoint{}
	message := d.data
	start := d.at
	if err := d.open(); err != nil {
		return err
	}
	end := d.at
	err := d.dialect.send(d, message[start:end])
	d.data = message
	d.at = end
	d.err = nil
	if errors.Is(err, errControl) {
		d.Control()
		return nil
	}
	return err
}

// open finds the members of the object at the scanner.
func (d *envelopeDecoder) open() error {
	clear(d.spans)
	if d.peek() != '{' {
		d.fail("expected an object")
		return d.err
	}
	for more := d.enter('}'); more; more = d.more('}') {
		name := d.name()
		i := slices.Index(d.dialect.names, name)
		if i >= 0 && name == "schema" && d.skipLastSchema() {
			d.spans[i] = d.lastSchema
		} else if span := d.skip(); i >= 0 && string(span) != "null" {
			d.spans[i] = span
		}
	}
	return d.err
}

// skipLastSchema steps over a schema if it is the last one again, as it nearly always is. It is most of its message.
func (d *envelopeDecoder) skipLastSchema() bool {
	if d.peek() != '{' || len(d.lastSchema) == 0 || !bytes.HasPrefix(d.data[d.at:], d.lastSchema) {
		return false
	}
	d.at += len(d.lastSchema)
	return true
}

// span returns a member's text, or nil if it is missing or null.
func (d *envelopeDecoder) span(name string) []byte {
	return d.spans[slices.Index(d.dialect.names, name)]
}

func (d *envelopeDecoder) textOf(name string) string { return textOf(d.span(name)) }

func (d *envelopeDecoder) readImage(image []byte, row []value.Value, partial bool) error {
	if image[0] != '{' {
		return fmt.Errorf("the message's row is %s, and no object; check that 'format' names the tool that wrote it",
			value.Excerpt(string(image)))
	}
	d.data = image
	d.at = 0
	return d.readRow(row, partial)
}

// admit prepares for the rows of a message, which are changes to a table.
func (d *envelopeDecoder) admit(database, table string) error {
	if err := d.guard.checkOneTable(database, table); err != nil {
		return err
	}
	for i, m := range d.wanted {
		var err error
		d.meta[i], err = m.read(d)
		if err != nil {
			return err
		}
	}
	return nil
}
