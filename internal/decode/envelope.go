package decode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"merger/internal/source"
	"merger/internal/value"
)

// envelopeDecoder reads the JSON envelopes of change-capture tools. It first finds the members that a dialect names,
// in any order, and then lets the dialect read them.
type envelopeDecoder struct {
	valueReader
	names    []string
	spans    [][]byte
	dialect  func(*envelopeDecoder) error
	metadata []metadata

	// A dialect may set these for a message.
	described    []byte
	placeholders []placeholder
	partial      Partial
	log          source.LogPoint

	row, before, meta []value.Value
	change            Change
	emit              func(*Change) error
}

// errControl ends the reading of a message that carries no row.
var errControl = errors.New("a control message")

func envelopeFormat(o *jsonOptions, names []string, offered map[string]metadata, dialect func(*envelopeDecoder) error) *Format {
	o.fromTree = true
	var wanted []metadata
	for _, key := range o.Metadata {
		wanted = append(wanted, offered[key])
	}
	return &Format{Retracts: true, Lenient: o.lenient, NewDecoder: func(h Hooks) Decoder {
		return &envelopeDecoder{
			valueReader: o.newReader(h), names: names, spans: make([][]byte, len(names)), dialect: dialect, metadata: wanted,
			row: make([]value.Value, len(o.Fields)), before: make([]value.Value, len(o.Fields)), meta: make([]value.Value, len(wanted)),
		}
	}}
}

func (d *envelopeDecoder) Decode(message []byte, emit func(*Change) error) error {
	d.reset(message)
	// A tombstone follows each delete, for the sake of log compaction.
	if c := d.peek(); d.at == len(message) || (c == 'n' && value.Trim(value.View(message)) == "null") {
		return nil
	}
	d.emit, d.root, d.log = emit, d.base, source.LogPoint{}
	err := d.open(message)
	if err == nil {
		err = d.dialect(d)
	}
	if errors.Is(err, errControl) {
		d.Control()
		return nil
	}
	return settle(err, d.lenient, d.Ignored)
}

// open finds the members of an object.
func (d *envelopeDecoder) open(object []byte) error {
	clear(d.spans)
	if d.data, d.at = object, 0; d.peek() != '{' {
		d.fail("expected an object")
		return d.err
	}
	for more := d.enter('}'); more; more = d.more('}') {
		i := slices.Index(d.names, d.name())
		// A schema is most of its message, and nearly always the last one again.
		if d.peek() == '{' && len(d.lastSchema) > 0 && d.lastSchema[0] == '{' && i >= 0 && d.names[i] == "schema" && bytes.HasPrefix(d.data[d.at:], d.lastSchema) {
			d.spans[i], d.at = d.lastSchema, d.at+len(d.lastSchema)
		} else if span := d.skip(); i >= 0 && string(span) != "null" {
			d.spans[i] = span
		}
	}
	return d.err
}

// span returns a member's text, or nil if it is missing or null.
func (d *envelopeDecoder) span(name string) []byte { return d.spans[slices.Index(d.names, name)] }

func (d *envelopeDecoder) textOf(name string) string { return textOf(d.span(name)) }

func (d *envelopeDecoder) read(object []byte, row []value.Value) error {
	d.data, d.at = object, 0
	return d.readRow(row)
}

// send emits an insert or a delete.
func (d *envelopeDecoder) send(kind value.Kind, name string, object []byte) error {
	if err := d.readImage(name, object); err != nil {
		return err
	}
	d.change = Change{Kind: kind, Row: d.row}
	return d.finish()
}

func (d *envelopeDecoder) finish() (err error) {
	for i, m := range d.metadata {
		if d.meta[i], err = m.read(d); err != nil {
			return err
		}
	}
	c := &d.change
	c.Meta, c.Log, c.Partial, c.Defaults = d.meta, d.log, d.partial, d.root.defaults
	markUnchanged(c, d.placeholders)
	return pass(d.emit, c)
}

func (d *envelopeDecoder) readImage(name string, object []byte) error {
	if object == nil {
		return fmt.Errorf("the message has no %q row; have the capture tool send it "+
			"(for PostgreSQL, REPLICA IDENTITY FULL)", name)
	}
	clear(d.row)
	return d.read(object, d.row)
}

// sendUpdate emits an update. If sparse, the old row lists only the columns that changed.
func (d *envelopeDecoder) sendUpdate(name string, after, before []byte, sparse bool) error {
	if err := d.readImage(name, after); err != nil {
		return err
	}
	d.change = Change{Kind: value.UpdateAfter, Row: d.row}
	if clear(d.before); sparse {
		copy(d.before, d.row)
	}
	if before != nil && string(before) != "null" {
		if err := d.read(before, d.before); err != nil {
			return err
		}
		if slices.ContainsFunc(d.before, func(v value.Value) bool { return v.Valid }) {
			d.change.Before = d.before
		}
	}
	return d.finish()
}

// sendImages serves the dialects that send whole rows as before and after. Operations lists the spellings of an
// insert, an update, a delete and any further kinds of insert.
func (d *envelopeDecoder) sendImages(member string, operations ...string) error {
	switch operation := d.textOf(member); slices.Index(operations, operation) {
	case -1:
		return unknownOperation(member, operation)
	case 1:
		return d.sendUpdate("after", d.span("after"), d.span("before"), false)
	case 2:
		return d.send(value.Delete, "before", d.span("before"))
	}
	return d.send(value.Insert, "after", d.span("after"))
}

func unknownOperation(member, operation string) error {
	if operation == "" {
		return fmt.Errorf("the message has no %q; check that 'format' names the tool that wrote it", member)
	}
	return fmt.Errorf("the message's %q is %s, which is no change to one row; have the capture tool leave such events out",
		member, value.Excerpt(operation))
}
