package decode

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"merger/internal/base/option"
	"merger/internal/value"
)

// debezium is the options of the formats of that name.
type debezium struct {
	*jsonOptions
	tables *tableChoice
	// fullImages says that an old row is never just a key.
	fullImages   bool
	placeholders []placeholder
	wanted       []debeziumField
}

func readDebezium(r *option.Reader, spec Spec) *debezium {
	o := &debezium{
		jsonOptions: readJSONOptions(r, spec),
		tables:      readTableChoice(r, spec, false),
		fullImages:  r.Enum("before-image", "auto", "full") == "full",
	}
	r.Bool("schema-include") // Each message shows whether it has one.
	o.debezium = true
	o.prefix = r.Prefix()
	o.placeholder = readPlaceholder(r)
	o.placeholders = placeholdersOf(spec.Fields, o.placeholder)
	o.declared = map[string]*wire{}
	for _, f := range spec.Fields {
		if text, set := r.Lookup("field." + f.Name); set {
			o.declared[f.Name] = declaredWire(text)
			if o.declared[f.Name] == nil {
				r.Fail("field."+f.Name, encodingHint, "cannot be %s", value.Excerpt(text))
			}
		}
	}
	for _, key := range spec.Metadata {
		o.wanted = append(o.wanted, debeziumMetadata[key])
	}
	return o
}

// readPlaceholder reads the option as the connector does: after hex: come the bytes in hexadecimal.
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

// debeziumEvent is an envelope, whether it came as JSON or as Avro.
type debeziumEvent struct {
	operation     string
	before, after []byte
	table         string
	connector     string

	// These are read only for metadata: the message's schema, its time, and the members of its source, as text.
	schema []byte
	millis value.Value
	source []sourceMember
}

type sourceMember struct {
	name  string
	value value.Value
}

var errMongoDB = errors.New("the message is from Debezium's MongoDB connector, which sends a document as one " +
	"string, and that is not supported; have its transformation ExtractNewDocumentState unwrap the document, " +
	"and read that as 'json'")

// send emits the change of an event.
func (o *debezium) send(e *debeziumEvent, s *imageSender, guard *tableGuard) error {
	switch {
	case e.operation == "m":
		return errControl
	case e.connector == "mongodb":
		return emitted{Fatal{errMongoDB}}
	case !guard.includes("", e.table):
		return nil
	case e.operation == "t" && guard.readsOtherTable("", e.table):
		return errControl
	case !slices.Contains([]string{"c", "r", "u", "d"}, e.operation):
		return unknownOperation("op", e.operation)
	}
	if err := guard.checkOneTable("", e.table); err != nil {
		return err
	}
	for i, field := range o.wanted {
		var err error
		s.meta[i], err = field.read(e, &s.log)
		if err != nil {
			return err
		}
	}
	s.placeholders = o.placeholders
	s.partial = o.partialOf(e)
	switch e.operation {
	case "u":
		return s.sendUpdate("after", e.after, e.before, omitsNulls)
	case "d":
		return s.send(value.Delete, "before", e.before)
	}
	return s.send(value.Insert, "after", e.after)
}

// partialOf says when an event's old row is just a key. PostgreSQL sends a delete's key with fillers for the NOT NULL
// columns. MySQL's updates always have the whole old row.
func (o *debezium) partialOf(e *debeziumEvent) Partial {
	switch {
	case o.fullImages, e.operation == "c", e.operation == "r":
		return Whole
	case e.operation == "d" && e.connector == "postgresql":
		return KeyIfBlank
	case e.operation == "u" && (e.connector == "mysql" || e.connector == "mariadb"):
		return Whole
	}
	return KeyIfNull
}

// isHeartbeat reports whether a message has a time and nothing else.
func isHeartbeat(fields []string) bool {
	isOther := func(name string) bool { return name != "ts_ms" && name != "ts_us" && name != "ts_ns" }
	return slices.Contains(fields, "ts_ms") && !slices.ContainsFunc(fields, isOther)
}
