package decode

import (
	"errors"
	"fmt"

	"merger/internal/value"
	"merger/schema"
)

// Debezium's MongoDB connector uses Debezium's envelope, but its "before" and "after" are strings. Each holds a
// document in MongoDB's Extended JSON, also if the envelope is Avro:
//
//	{"op":"c","after":"{\"_id\": {\"$oid\": \"65a1…\"}, \"qty\": 2}","source":{"connector":"mongodb",…}}
//
// By default a delete has no document, and only the Kafka record's key says which document is gone. An update has the
// whole new document by default, and otherwise just a description of its edits.

var errNoDocument = errors.New(`the update has neither the new document ("after") nor an "updateDescription"; ` +
	"set the MongoDB connector's 'capture.mode' to change_streams_update_full")

// mongoReader turns the documents of one decoder's messages into rows.
type mongoReader struct {
	rows  jsonReader
	plain plainWriter
	// isPartial is set if the current new document has only the fields that an update has changed.
	isPartial bool
	// These buffers hold the current message's documents and its key as plain JSON.
	before, after, key []byte
}

func newMongoReader(o *jsonOptions, h Hooks) *mongoReader {
	// A document has none of the encodings that Debezium uses for other databases.
	options := &jsonOptions{Spec: o.Spec, lenient: o.lenient, optionPrefix: o.optionPrefix}
	m := &mongoReader{rows: options.newReader(h)}
	if h.Evolves {
		m.plain.wrapped = map[string]schema.Type{}
	}
	return m
}

// send emits the change in an envelope, whose before and after hold Extended JSON.
func (m *mongoReader) send(e *debeziumEnvelope, s *imageSender) error {
	m.rows.reset(nil)
	clear(m.plain.wrapped)
	m.isPartial = false
	after, err := m.newDocument(e)
	if err != nil {
		return err
	}
	before, err := m.toPlain(&m.before, e.before)
	if err != nil {
		return err
	}
	after, err = m.toPlain(&m.after, after)
	switch {
	case err != nil:
		return err
	case e.operation == "d":
		return s.send(value.Delete, "before", before)
	case e.operation != "u":
		return s.send(value.Insert, "after", after)
	case !m.isPartial:
		return s.sendUpdate("after", after, before, omitsNulls)
	case s.key == nil:
		return errors.New("the update has only the changed fields of a document, and no record key says which " +
			"document that is; set the MongoDB connector's 'capture.mode' to change_streams_update_full")
	}
	return s.sendUpdate("after", after, nil, m.rows.partialImageOmission())
}

// newDocument returns the document after the change. It sets m.isPartial if only the changed fields are known.
func (m *mongoReader) newDocument(e *debeziumEnvelope) ([]byte, error) {
	if e.operation != "u" || e.after != nil {
		return e.after, nil
	}
	if e.updateDescription == nil {
		return nil, errNoDocument
	}
	edits, err := parseUpdate(e.updateDescription)
	if err != nil {
		return nil, err
	}
	if e.before != nil {
		return applyEdits(edits, e.before, m.rows.root)
	}
	m.isPartial = true
	return changedFields(edits, m.rows.root, m.rows.Evolves)
}

// toPlain converts a document to plain JSON in the given buffer. It returns nil for nil.
func (m *mongoReader) toPlain(buffer *[]byte, document []byte) (plain []byte, err error) {
	if document == nil {
		return nil, nil
	}
	*buffer, err = m.plain.appendDocument((*buffer)[:0], document, m.rows.root)
	return *buffer, err
}

// keyDocument returns a document in plain JSON whose only field is _id, given that field's Extended JSON.
func (m *mongoReader) keyDocument(id string) ([]byte, error) {
	document, err := m.toPlain(&m.key, []byte(`{"_id":`+id+`}`))
	if err != nil {
		return nil, fmt.Errorf(`the record's key has the "id" %s, which is not the Extended JSON of a document's _id; `+
			"check the connector's key.converter and its transformations", value.Excerpt(id))
	}
	return document, nil
}

// readImage decodes a document in plain JSON into row. It does the work of imageSender.read.
//
// Under schema evolution, a new column gets the type of the value that MongoDB holds, which plain JSON does not show.
func (m *mongoReader) readImage(document []byte, row []value.Value, partial bool) error {
	m.rows.data = document
	m.rows.at = 0
	err := m.rows.readRow(row, partial)
	wrapper, _ := errors.AsType[unignorableError](err)
	if outgrown, is := errors.AsType[*Outgrown](wrapper.error); is {
		for i, f := range outgrown.Fields {
			if t, wasWrapped := m.plain.wrapped[f.Name]; wasWrapped && m.rows.root.member(f.Name) == nil {
				outgrown.Fields[i].Type = t
			}
		}
	}
	return err
}

// openDocuments prepares an Avro envelope of MongoDB's connector, by replacing each encoded string with its text.
func (d *debeziumAvroDecoder) openDocuments() {
	e := &d.envelope
	e.prepareDocuments(d.options.jsonOptions, d.hooks)
	d.listing = nil
	if d.beforeType != nil && d.beforeType.kind == avroString {
		d.readFrom(e.before, func() { e.before = d.bytes(d.beforeType) })
	}
	if d.afterType != nil && d.afterType.kind == avroString {
		d.readFrom(e.after, func() { e.after = d.bytes(d.afterType) })
	}
}
