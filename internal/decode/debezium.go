package decode

import (
	"encoding/hex"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
)

// Debezium is a change-data-capture tool. Each of its messages is an envelope, which holds a database row as it was
// before a change (the old row) and after it (the new row). This file turns an envelope into an insert, an update or a
// delete.

// debeziumOptions holds the options of debezium-json and debezium-avro-confluent. Its methods hold the rules that the
// two formats share.
type debeziumOptions struct {
	*jsonOptions
	tables       *tableFilter
	placeholders []placeholder
	// wantedMetadata has one entry for each key in Spec.Metadata, which lists what the METADATA columns read from the
	// envelope.
	wantedMetadata []debeziumMetadataField
	// readsWholeSource is set if a METADATA column may need any member of the field "source", as a string.
	readsWholeSource bool
}

func readDebeziumOptions(r *option.Reader, spec Spec) *debeziumOptions {
	o := &debeziumOptions{
		jsonOptions: readJSONOptions(r, spec),
		tables:      readTableFilter(r, spec, false),
	}
	r.Bool("schema-include") // Accepted but not needed: the decoder sees whether a message carries a schema.
	o.debezium = true
	o.optionPrefix = r.Prefix()
	o.placeholder = readPlaceholder(r)
	o.placeholders = placeholdersOf(spec.Fields, o.placeholder)
	o.declaredWireTypes = map[string]*wireType{}
	for _, f := range spec.Fields {
		if text, set := r.Lookup("field." + f.Name); set {
			o.declaredWireTypes[f.Name] = parseDeclaredWireType(text)
			if o.declaredWireTypes[f.Name] == nil {
				r.Fail("field."+f.Name, encodingHint, "cannot be %s", value.Excerpt(text))
			}
		}
	}
	for _, key := range spec.Metadata {
		o.wantedMetadata = append(o.wantedMetadata, debeziumMetadata[key])
		o.readsWholeSource = o.readsWholeSource || key != "source.position"
	}
	return o
}

// readPlaceholder reads the text that Debezium sends in place of a large value that an update did not change. As in
// Debezium's own option, a value that starts with "hex:" gives the bytes in hexadecimal.
func readPlaceholder(r *option.Reader) string {
	const key, usual = "unavailable-value-placeholder", "__debezium_unavailable_value"
	if !r.Has(key) {
		return usual
	}
	text := r.Required(key, usual)
	digits, isHex := strings.CutPrefix(text, "hex:")
	if !isHex {
		return text
	}
	decoded, err := hex.DecodeString(digits)
	if err != nil || digits == "" {
		r.Fail(key, "write two hexadecimal digits for each byte after hex:", "cannot be %s", value.Excerpt(text))
	}
	return string(decoded)
}

// mayBeUnchanged reports whether a field's type can hold the placeholder.
func (o *debeziumOptions) mayBeUnchanged(field int) bool {
	return slices.ContainsFunc(o.placeholders, func(p placeholder) bool { return p.column == field })
}

// debeziumEnvelope is the content of one Debezium message, whether it came as JSON or as Avro.
type debeziumEnvelope struct {
	// operation is the field "op": c (create), r (snapshot read), u (update), d (delete), t (truncate) or m (message).
	operation string
	// before is the old row, still encoded, or nil.
	before []byte
	// after is the new row, still encoded, or nil.
	after []byte
	// updateDescription is the JSON of the field with that name, which only MongoDB's connector sends, or nil.
	updateDescription []byte
	// documents reads the rows if the connector is MongoDB's. It is made for the first such message.
	documents *mongoReader
	// table is the field "source.table", or for MongoDB "source.collection".
	table string
	// connector is the field "source.connector", such as "postgresql".
	connector string
	// log holds the members of the field "source" that place the change in the database's log.
	log logMembers

	// The remaining fields are needed only for metadata columns.

	// schema is the text of the message's schema, or nil.
	schema []byte
	// millis is the field "ts_ms": when the connector processed the change.
	millis value.Value
	// source holds the members of the field "source", which says where in the database the change came from.
	source []sourceMember
}

// sourceMember is one member of an envelope's "source", with its value as a string or null.
type sourceMember struct {
	name  string
	value value.Value
}

// debeziumKeyOrigin is the SourceKey.Origin of a key that Debezium's messages give.
const debeziumKeyOrigin = "Debezium's record key"

func (e *debeziumEnvelope) isFromMongoDB() bool { return e.connector == "mongodb" }

// prepareDocuments makes e.documents if the envelope needs it.
func (e *debeziumEnvelope) prepareDocuments(o *jsonOptions, h Hooks) {
	if e.documents == nil && e.isFromMongoDB() {
		e.documents = newMongoReader(o, h)
	}
}

// send emits the change that an envelope holds. It returns errControl for an envelope that holds no row.
func (o *debeziumOptions) send(e *debeziumEnvelope, s *imageSender, guard *tableGuard) error {
	s.log = e.logEntry()
	switch {
	case e.operation == "m":
		return errControl
	case !guard.includes("", e.table):
		return nil
	case e.operation == "t" && guard.readsOtherTable("", e.table):
		return errControl
	case !slices.Contains([]string{"c", "r", "u", "d", "t"}, e.operation):
		return unknownOperationError("op", e.operation)
	}
	if err := guard.checkOneTable("", e.table); err != nil {
		return err
	}
	for i, field := range o.wantedMetadata {
		var err error
		s.meta[i], err = field.read(e, &s.log)
		if err != nil {
			return err
		}
	}
	s.shard = 0
	if e.log.database != "" || e.log.schema != "" {
		s.shard = value.NewShard(value.PartOfOneTable, e.log.database, e.log.schema, e.table)
	}
	s.placeholders = o.placeholders
	s.oldRowTest = oldRowTestOf(e)
	s.oldRowMayBeFake = e.operation == "d" && e.connector == "postgresql"
	if e.operation == "t" {
		return s.sendTruncate()
	}
	var err error
	s.key, err = s.keys.debeziumKey(e)
	if err != nil {
		return err
	}
	if e.isFromMongoDB() {
		return e.documents.send(e, s)
	}
	switch e.operation {
	case "u":
		return s.sendUpdate("after", e.after, e.before, omitsNulls)
	case "d":
		return s.send(value.Delete, "before", e.before)
	}
	return s.send(value.Insert, "after", e.after)
}

// oldRowTestOf chooses how to recognise an old row that holds only the key. MySQL's connector sends the whole old row
// of an update, and MongoDB's sends a whole document or none.
func oldRowTestOf(e *debeziumEnvelope) OldRowTest {
	switch {
	case e.operation == "c", e.operation == "r", e.isFromMongoDB():
		return NeverKeyOnly
	case e.operation == "u" && (e.connector == "mysql" || e.connector == "mariadb"):
		return NeverKeyOnly
	}
	return KeyOnlyIfNull
}

// isHeartbeat reports whether a message with these field names is a heartbeat, which holds nothing but a time.
func isHeartbeat(fields []string) bool {
	isOther := func(name string) bool { return name != "ts_ms" && name != "ts_us" && name != "ts_ns" }
	return slices.Contains(fields, "ts_ms") && !slices.ContainsFunc(fields, isOther)
}
