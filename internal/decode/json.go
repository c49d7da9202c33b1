package decode

import (
	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// writeOnlyOptions mean nothing to a source, but scripts copy them from sinks.
var writeOnlyOptions = []string{
	"map-null-key.mode", "map-null-key.literal", "encode.decimal-as-plain-number", "encode.ignore-null-fields",
	"decode.json-parser.enabled",
}

func readJSONOptions(r *option.Reader, spec Spec) *jsonOptions {
	for _, key := range writeOnlyOptions {
		r.Lookup(key)
	}
	for _, f := range spec.Fields {
		if hasOddMapKey(&f.Type) {
			r.Reject("declare its key as STRING", "JSON cannot fill the column %s, since it has a MAP whose key is not text", f.Name)
		}
	}
	r.Enum("timestamp-format.standard", "SQL", "ISO-8601") // Both are always read.
	return &jsonOptions{Spec: spec, lenient: r.Bool("ignore-parse-errors")}
}

func hasOddMapKey(t *schema.Type) bool {
	odd := t.Kind == schema.Map && !t.Member(0).Kind.IsText()
	for i := range t.Fields {
		odd = odd || hasOddMapKey(t.Member(i))
	}
	return odd
}

func newJSON(r *option.Reader, spec Spec) *Format {
	o := readJSONOptions(r, spec)
	o.failOnMissing = r.Bool("fail-on-missing-field")
	if o.failOnMissing && o.lenient {
		r.Fail("fail-on-missing-field", "turn one of the two off", "cannot be combined with 'ignore-parse-errors'")
	}
	return &Format{Lenient: o.lenient, NewDecoder: func(h Hooks) Decoder { return o.newDecoder(h) }}
}

func (o *jsonOptions) newDecoder(h Hooks) *jsonDecoder {
	return &jsonDecoder{valueReader: o.newReader(h), change: Change{Row: make([]value.Value, len(o.Fields))}}
}

type jsonDecoder struct {
	valueReader
	change Change
}

func (d *jsonDecoder) Decode(message []byte, emit func(*Change) error) error {
	return d.eachObject(message, func() error {
		clear(d.change.Row)
		if err := d.readRow(d.change.Row, false); err != nil {
			return err
		}
		return pass(emit, &d.change)
	})
}
