package decode

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"merger/internal/value"
)

// envelopeDialect describes the JSON messages of one change-data-capture (CDC) tool. Such a message is an envelope: an
// object that holds the changed row together with the operation, the table's name and other details.
type envelopeDialect struct {
	*jsonOptions
	tables *tableFilter
	// memberNames lists the members of the envelope that the functions in the fields send and metadata read.
	memberNames []string
	// metadata holds, by key, what a METADATA column can read from the envelope.
	metadata map[string]metadataField
	// send emits the changes (inserts, updates and deletes) in an envelope whose members d has already found.
	send func(d *envelopeDecoder, envelope []byte) error
	// appendTable implements ChangeDecoder.AppendTableName.
	appendTable func(d *envelopeDecoder, dst []byte) []byte
	// keyOrigin is the SourceKey.Origin of the keys that the messages give.
	keyOrigin string
	// namesKey and mayBeUnchanged are the fields of Format with those names.
	namesKey       bool
	mayBeUnchanged func(field int) bool
}

// envelopeDecoder is the Decoder of all JSON CDC formats. It reads an envelope in two passes, because the members may
// come in any order. It first finds the members that the dialect names, and then lets the dialect decode them.
type envelopeDecoder struct {
	jsonReader
	imageSender
	dialect *envelopeDialect
	guard   tableGuard
	lister  rowLister
	// members holds, for each of dialect.memberNames, the raw JSON in the current envelope, or nil.
	members [][]byte
	// wantedMetadata has one entry for each key in Spec.Metadata.
	wantedMetadata []metadataField

	// Only debezium-json uses these.
	envelope debeziumEnvelope
	origin   debeziumOrigin
}

// errControl signals a message that carries no row, such as a heartbeat. It never leaves this package: the decoder
// calls Hooks.Control instead.
var errControl = errors.New("a control message")

// format returns the Format that decodes this dialect.
func (dialect *envelopeDialect) format() *Format {
	var wanted []metadataField
	for _, key := range dialect.Metadata {
		wanted = append(wanted, dialect.metadata[key])
	}
	keys := newKeyCatalog(&dialect.Spec, dialect.keyOrigin)
	f := &Format{
		Retracts:       true,
		NamesKey:       dialect.namesKey,
		MixesTables:    dialect.tables.mixesTables,
		MayBeUnchanged: dialect.mayBeUnchanged,
		Lenient:        dialect.lenient,
	}
	f.NewDecoder = func(h Hooks) Decoder {
		d := &envelopeDecoder{
			jsonReader:     dialect.newReader(h),
			dialect:        dialect,
			guard:          dialect.tables.newGuard(h),
			members:        make([][]byte, len(dialect.memberNames)),
			wantedMetadata: wanted,
		}
		d.imageSender = newImageSender(dialect.jsonOptions, keys, d.readImage)
		return d
	}
	return f
}

func (d *envelopeDecoder) Decode(message []byte, emit func(*Change) error) error {
	// Capture tools send a null message (a tombstone) after each delete, so that Kafka's log compaction can drop the
	// key.
	if value.Trim(value.View(message)) == "null" {
		return nil
	}
	d.emit = emit
	return d.eachObject(message, d.decodeEnvelope)
}

// decodeEnvelope emits the changes in the next JSON object, and leaves the scanner (d.data and the offset d.at) after
// that object.
func (d *envelopeDecoder) decodeEnvelope() error {
	d.root = d.schemalessRoot
	d.keys.beginMessage()
	d.listing = nil
	message := d.data
	start := d.at
	if err := d.findMembers(); err != nil {
		return err
	}
	end := d.at
	err := d.dialect.send(d, message[start:end])
	// send has pointed the scanner at the rows inside the envelope.
	d.data = message
	d.at = end
	d.err = nil
	if errors.Is(err, errControl) {
		d.Control()
		return nil
	}
	return err
}

// findMembers reads the object at the scanner, and fills d.members.
func (d *envelopeDecoder) findMembers() error {
	clear(d.members)
	if d.peek() != '{' {
		d.fail("expected an object")
		return d.err
	}
	for more := d.enter('}'); more; more = d.more('}') {
		name := d.name()
		i := slices.Index(d.dialect.memberNames, name)
		if i >= 0 && name == "schema" && d.skipLastSchema() {
			d.members[i] = d.lastSchema
			continue
		}
		raw := d.skip()
		if i >= 0 && string(raw) != "null" {
			d.members[i] = raw
		}
	}
	return d.err
}

// skipLastSchema skips the value at the scanner if it is the same schema as in the previous message, and reports
// whether it did. Kafka Connect may put the schema into every message, as the member "schema". It is then most of the
// message and rarely changes, so comparing its bytes saves most of the parsing.
func (d *envelopeDecoder) skipLastSchema() bool {
	if d.peek() != '{' || len(d.lastSchema) == 0 || !bytes.HasPrefix(d.data[d.at:], d.lastSchema) {
		return false
	}
	d.at += len(d.lastSchema)
	return true
}

// member returns the raw JSON of one of the dialect's members, or nil if the member is missing or null.
func (d *envelopeDecoder) member(name string) []byte {
	return d.members[slices.Index(d.dialect.memberNames, name)]
}

// memberText returns the contents of a string member, or "" if the member is missing or null.
func (d *envelopeDecoder) memberText(name string) string { return jsonText(d.member(name)) }

// readImage decodes an image, which is the JSON of an old or a new row, into row. It is the imageSender's read
// function, and leaves the scanner pointing into the image.
func (d *envelopeDecoder) readImage(image []byte, row []value.Value, partial bool) error {
	if d.envelope.isFromMongoDB() {
		return d.envelope.documents.readImage(image, row, partial)
	}
	if image[0] != '{' {
		return fmt.Errorf("the message's row is %s, and no object; check that 'format' names the tool that wrote it",
			value.Excerpt(string(image)))
	}
	d.data = image
	d.at = 0
	if d.lister.listsRow && !partial {
		return d.readListedRow(image, row)
	}
	return d.readRow(row, partial)
}

// sendTruncateOf emits the truncate of a database table.
func (d *envelopeDecoder) sendTruncateOf(database, table string) error {
	if err := d.beginRows(database, table); err != nil {
		return err
	}
	return d.sendTruncate()
}

// beginRows must be called before the rows of a message are sent. It fails if the message is about another database
// table than earlier messages were, unless the user has allowed that. It then reads the values of the METADATA columns.
func (d *envelopeDecoder) beginRows(database, table string) error {
	if err := d.guard.checkOneTable(database, table); err != nil {
		return err
	}
	for i, m := range d.wantedMetadata {
		var err error
		d.meta[i], err = m.read(d)
		if err != nil {
			return err
		}
	}
	return nil
}
