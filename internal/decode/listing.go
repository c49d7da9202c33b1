package decode

import (
	"bytes"
	"slices"

	"merger/internal/source/dblog"
	"merger/internal/value"
)

// A column that a message's row lacks is null, or else the database table has no such column. The two can be told apart
// if the message has a schema, or if its producer writes every column. This file says what such a message lists, so
// that a job can notice that a column has been renamed or dropped.

// Listing says which of Spec.Fields the table had when a message was written. It is valid until the next message.
type Listing struct {
	// Missing holds the indexes of the fields that the message does not list, in ascending order.
	Missing []int
	// MayOmitNulls is set if the producer can be set to leave nulls out, so that Missing alone proves nothing.
	MayOmitNulls bool
	// WritesNulls is set if this message proves that its producer is not set so.
	WritesNulls bool
	// RecordType is the name of a plain Avro record's type. One topic may have records of several types.
	RecordType string
	// SchemaNumber is the registry's id of a plain Avro record's schema, 1 if it has only a GUID, and otherwise 0.
	// Producers with different schemas may write at the same time, so only the id says which schema is the newer.
	SchemaNumber int64

	// names holds the names of the message's fields, unless they are those of the JSON object in object.
	names  []string
	object []byte
}

// Lister is a Decoder that can say what a message has listed even if the message could not be decoded.
type Lister interface {
	// TakeListing returns Change.Listing and Change.Log for the latest message, and forgets the listing.
	TakeListing() (*Listing, *dblog.Entry)
}

func (s *imageSender) TakeListing() (*Listing, *dblog.Entry) {
	listing := s.listing
	s.listing = nil
	return listing, &s.log
}

func (d *avroDecoder) TakeListing() (*Listing, *dblog.Entry) {
	listing := d.change.Listing
	d.change.Listing = nil
	return listing, nil
}

// Names returns the names of all the fields that the message lists.
func (l *Listing) Names() []string {
	if l.object != nil {
		return namesOf(l.object)
	}
	return l.names
}

// newListing returns the listing of a schema whose fields have the given names.
func (s *Spec) newListing(names []string) *Listing {
	l := &Listing{names: names}
	columns, _ := s.matcher().match(names)
	for column := range s.Fields {
		if !slices.Contains(columns, column) {
			l.Missing = append(l.Missing, column)
		}
	}
	return l
}

// UnusedNames returns the names of the fields in a listing that fill none of the source's columns.
func (s *Spec) UnusedNames(l *Listing) (unused []string) {
	names := l.Names()
	columns, _ := s.matcher().match(names)
	for i, name := range names {
		if columns[i] < 0 && !s.isOtherColumn(name) {
			unused = append(unused, name)
		}
	}
	return unused
}

// rowLister makes the listings of JSON messages that have no schema of Kafka Connect.
type rowLister struct {
	// listsRow is set if the current message's new row is to be listed by its own members.
	listsRow bool
	// ofRow is reused for each such row.
	ofRow Listing
	// byTypes caches the listing of each of Canal's objects of column types.
	byTypes   map[string]*Listing
	lastTypes []byte
	ofTypes   *Listing
}

// unread marks the columns that a row has not filled. It never leaves readListedRow.
var unread = value.Value{Nanos: -1}

// readListedRow is readRow for a row of nulls, and lists the columns that the image has.
func (d *envelopeDecoder) readListedRow(image []byte, row []value.Value) error {
	for i := range row {
		row[i] = unread
	}
	err := d.readRow(row, false)
	l := &d.lister.ofRow
	l.Missing = l.Missing[:0]
	l.object = image
	hasNull := false
	for i := range row {
		switch {
		case row[i].Valid:
		case row[i].Nanos == unread.Nanos:
			row[i] = value.Value{}
			l.Missing = append(l.Missing, i)
		default:
			hasNull = true
		}
	}
	// A value that the decoder has tolerated, such as MySQL's zero date, is null in the row but not in the image.
	l.WritesNulls = l.WritesNulls && hasNull && bytes.Contains(image, []byte(`":null`))
	if err != nil {
		l.Missing = d.newListing(namesOf(image)).Missing // The error has kept later members from being read.
	}
	d.listing = l
	return err
}

// listDebezium prepares the listing of a Debezium message. Kafka Connect writes every column of a new row, unless a
// transformation removes the nulls, which it then does in "source" too. Other programs that write Debezium's format
// promise nothing.
func (d *envelopeDecoder) listDebezium(e *debeziumEnvelope) {
	d.listing = d.root.listing
	isFromDebezium := e.log.hasVersion && e.log.hasNull && e.connector != "mongodb"
	d.lister.listsRow = d.listing == nil && isFromDebezium && e.operation != "d" && !d.Sparse
}

// listMaxwell prepares the listing of a Maxwell message. Maxwell leaves nulls out if its output_nulls is false. Under
// MySQL's binlog_row_image = MINIMAL it leaves out other columns too, and an update then has no old row.
func (d *envelopeDecoder) listMaxwell(operation string) {
	isWholeUpdate := operation == "update" && d.member("old") != nil
	d.lister.listsRow = !d.Sparse && (isWholeUpdate || (operation != "update" && operation != "delete"))
	d.lister.ofRow.MayOmitNulls = true
	d.lister.ofRow.WritesNulls = isWholeUpdate
}

// listCanal lists a Canal message by its column types. For a delete, TiCDC can be set to give only the key's.
func (d *envelopeDecoder) listCanal(operation string) {
	types := d.member("mysqlType")
	if types == nil {
		types = d.member("sqlType")
	}
	if len(types) <= len("{}") || operation == "DELETE" {
		return
	}
	lister := &d.lister
	if !bytes.Equal(types, lister.lastTypes) {
		lister.lastTypes = append(lister.lastTypes[:0], types...)
		lister.ofTypes = lister.byTypes[string(types)]
	}
	if lister.ofTypes == nil {
		if lister.byTypes == nil || len(lister.byTypes) == schemasMax {
			lister.byTypes = map[string]*Listing{}
		}
		lister.ofTypes = d.newListing(namesOf(bytes.Clone(types)))
		lister.byTypes[string(types)] = lister.ofTypes
	}
	d.listing = lister.ofTypes
}
