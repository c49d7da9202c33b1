package decode

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"merger/internal/option"
	"merger/internal/value"
)

// envelopeDecoder reads the JSON envelopes of change-capture tools. It first finds the members that a dialect names,
// in any order, and then lets the dialect read them.
type envelopeDecoder struct {
	valueReader
	names   []string
	spans   [][]byte
	dialect func(*envelopeDecoder) error

	row, before []value.Value
	change      Change
	emit        func(*Change) error
}

func envelopeFormat(o *jsonOptions, names []string, dialect func(*envelopeDecoder) error) *Format {
	o.fromTree = true
	return &Format{Retracts: true, Lenient: o.lenient, NewDecoder: func(ignored func(error)) Decoder {
		return &envelopeDecoder{
			valueReader: o.newReader(ignored), names: names, spans: make([][]byte, len(names)), dialect: dialect,
			row: make([]value.Value, len(o.Fields)), before: make([]value.Value, len(o.Fields)),
		}
	}}
}

func (d *envelopeDecoder) Decode(message []byte, emit func(*Change) error) error {
	d.reset(message)
	// A tombstone follows each delete, for the sake of log compaction.
	if c := d.peek(); d.at == len(message) || (c == 'n' && value.Trim(value.View(message)) == "null") {
		return nil
	}
	d.emit = emit
	err := d.open(message)
	if err == nil {
		err = d.dialect(d)
	}
	return settle(err, d.lenient, d.ignored)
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
		if span := d.skip(); i >= 0 && string(span) != "null" {
			d.spans[i] = span
		}
	}
	return d.err
}

// span returns a member's text, or nil if it is missing or null.
func (d *envelopeDecoder) span(name string) []byte { return d.spans[slices.Index(d.names, name)] }

func (d *envelopeDecoder) textOf(name string) string {
	if d.data, d.at = d.span(name), 0; d.peek() != '"' {
		return value.View(d.data)
	}
	return d.text()
}

// elements splits a member that is an array.
func (d *envelopeDecoder) elements(name string) (elements [][]byte) {
	if d.data, d.at = d.span(name), 0; d.peek() == '[' {
		for more := d.enter(']'); more; more = d.more(']') {
			elements = append(elements, d.skip())
		}
	}
	return elements
}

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
	return pass(d.emit, &d.change)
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
	return pass(d.emit, &d.change)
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

func newDebezium(r *option.Reader, spec Spec) *Format {
	wrapped := r.Bool("schema-include")
	return envelopeFormat(readJSONOptions(r, spec), []string{"op", "before", "after", "payload"}, func(d *envelopeDecoder) error {
		switch payload := d.span("payload"); {
		case payload != nil && !wrapped:
			return errors.New("the message holds its schema; set 'debezium-json.schema-include' = 'true'")
		case wrapped && d.span("op") != nil:
			return errors.New("the message holds no schema; remove 'debezium-json.schema-include'")
		case wrapped && payload != nil:
			if err := d.open(payload); err != nil {
				return err
			}
		}
		return d.sendImages("op", "c", "u", "d", "r")
	})
}

func newOGG(r *option.Reader, spec Spec) *Format {
	return envelopeFormat(readJSONOptions(r, spec), []string{"op_type", "before", "after"}, func(d *envelopeDecoder) error {
		return d.sendImages("op_type", "I", "U", "D")
	})
}

// maxwellControl are the types of Maxwell's messages that carry no row.
var maxwellControl = []string{
	"table-create", "table-alter", "database-create", "database-alter", "bootstrap-start", "bootstrap-complete",
}

func newMaxwell(r *option.Reader, spec Spec) *Format {
	o := readJSONOptions(r, spec)
	o.zeroDates = true
	return envelopeFormat(o, []string{"type", "data", "old"}, func(d *envelopeDecoder) error {
		switch operation := d.textOf("type"); {
		case operation == "insert", operation == "bootstrap-insert":
			return d.send(value.Insert, "data", d.span("data"))
		case operation == "update":
			return d.sendUpdate("data", d.span("data"), d.span("old"), true)
		case operation == "delete":
			return d.send(value.Delete, "data", d.span("data"))
		case slices.Contains(maxwellControl, operation):
			return nil
		default:
			return unknownOperation("type", operation)
		}
	})
}

// canalControl are the types of Canal's messages that carry no row. TRUNCATE and ERASE remove rows, so they are not here.
var canalControl = []string{"CREATE", "ALTER", "QUERY", "RENAME", "CINDEX", "DINDEX", "GTID", "MHEARTBEAT"}

func newCanal(r *option.Reader, spec Spec) *Format {
	o := readJSONOptions(r, spec)
	o.zeroDates = true
	filters := map[string]*regexp.Regexp{}
	for _, name := range []string{"database", "table"} {
		if filter := r.Pattern(name + ".include"); filter != nil {
			filters[name] = filter
		}
	}
	return envelopeFormat(o, []string{"type", "data", "old", "database", "table"}, func(d *envelopeDecoder) error {
		for name, filter := range filters {
			if !filter.MatchString(d.textOf(name)) {
				return nil
			}
		}
		return d.sendCanal(d.textOf("type"), d.elements("data"), d.elements("old"))
	})
}

func (d *envelopeDecoder) sendCanal(operation string, rows, old [][]byte) (err error) {
	switch {
	case slices.Contains(canalControl, operation):
		return nil
	case operation != "INSERT" && operation != "UPDATE" && operation != "DELETE":
		return unknownOperation("type", operation)
	case rows == nil && string(d.span("data")) != "[]":
		return d.readImage("data", nil)
	}
	old = append(old, make([][]byte, len(rows))...)
	for i := 0; i < len(rows) && err == nil; i++ {
		switch operation {
		case "INSERT":
			err = d.send(value.Insert, "data", rows[i])
		case "UPDATE":
			err = d.sendUpdate("data", rows[i], old[i], true)
		default:
			err = d.send(value.Delete, "data", rows[i])
		}
	}
	return err
}
