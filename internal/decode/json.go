package decode

import (
	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// writeOnlyOptions are options of Flink's JSON formats that change no decoded row: they control how Flink writes JSON,
// or which parser it uses. They are accepted and ignored, because users copy them from Flink's table definitions.
var writeOnlyOptions = []string{
	"map-null-key.mode", "map-null-key.literal", "encode.decimal-as-plain-number", "encode.ignore-null-fields",
	"decode.json-parser.enabled",
}

// readJSONOptions reads the options that all JSON and Avro formats share.
func readJSONOptions(r *option.Reader, spec Spec) *jsonOptions {
	for _, key := range writeOnlyOptions {
		r.Lookup(key)
	}
	for _, f := range spec.Fields {
		if hasNonTextMapKey(&f.Type) {
			r.Reject("declare its key as STRING",
				"JSON cannot fill the column %s, since it has a MAP whose key is not text", f.Name)
		}
	}
	r.Enum("timestamp-format.standard", "SQL", "ISO-8601") // The decoder accepts both forms, whichever is chosen.
	return &jsonOptions{Spec: spec, lenient: r.Bool("ignore-parse-errors")}
}

// hasNonTextMapKey reports whether a type is, or contains at any depth, a MAP whose keys are not strings.
func hasNonTextMapKey(t *schema.Type) bool {
	if t.Kind == schema.Map && !t.Member(0).Kind.IsText() {
		return true
	}
	for i := range t.Fields {
		if hasNonTextMapKey(t.Member(i)) {
			return true
		}
	}
	return false
}

// newJSON builds the json format, in which each JSON object is one inserted row.
func newJSON(r *option.Reader, spec Spec) *Format {
	o := readJSONOptions(r, spec)
	o.failOnMissing = r.Bool("fail-on-missing-field")
	if o.failOnMissing && o.lenient {
		r.Fail("fail-on-missing-field", "turn one of the two off", "cannot be combined with 'ignore-parse-errors'")
	}
	return &Format{Lenient: o.lenient, NewDecoder: func(h Hooks) Decoder { return o.newDecoder(h) }}
}

func (o *jsonOptions) newDecoder(h Hooks) *jsonDecoder {
	return &jsonDecoder{jsonReader: o.newReader(h), change: Change{Row: make([]value.Value, len(o.Fields))}}
}

// jsonDecoder is the Decoder of the json format.
type jsonDecoder struct {
	jsonReader
	change Change
}

func (d *jsonDecoder) Decode(message []byte, emit func(*Change) error) error {
	return d.eachObject(message, func() error {
		clear(d.change.Row)
		if err := d.readRow(d.change.Row, false); err != nil {
			return err
		}
		return emitChange(emit, &d.change)
	})
}
