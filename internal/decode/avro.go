package decode

import (
	"cmp"
	"slices"

	"merger/internal/base/option"
	"merger/internal/decode/registry"
	"merger/internal/value"
)

// Avro is decoded in four steps, the first three of which happen once for each writer's schema: the schema is parsed,
// resolved against the reader's if there is one, and bound to the columns as a plan of closures, which reads messages.

// readReaderSchema returns the reader's schema, or nil. Row finds the record of the source's row in it.
func readReaderSchema(r *option.Reader, spec Spec, row func(*avroType) *avroType) *avroType {
	// A subject serves only writing.
	r.Lookup("subject")
	r.Lookup("schema-registry.subject")
	key := "schema"
	if r.Has("schema-registry.schema") && !r.Has(key) {
		key = "schema-registry.schema"
	}
	text, set := r.Lookup(key)
	if !set {
		return nil
	}
	reader, err := parseAvroSchema(text)
	if err != nil {
		r.Fail(key, "correct it, or remove it to read by the writer's schema alone", "is no Avro schema: %v", err)
		return nil
	}
	record := row(reader)
	if record == nil || record.kind != avroRecord {
		r.Fail(key, "give the schema of the whole message", "has no record for the source's row")
		return nil
	}
	places, _ := newNameMatcher(spec.Fields).match(avroFieldNames(record.fields))
	for i, column := range spec.Fields {
		if !slices.Contains(places, i) {
			r.Fail(key, "add the field, or remove the option", "has no field for the column %s", column.Name)
		}
	}
	return reader
}

// avroPlan reads the messages of one writer's schema as rows.
type avroPlan struct {
	// row is the type of a row, and isArray is set if a message has several.
	row     *avroType
	isArray bool
	rows    avroRowPlans
}

func newAvro(r *option.Reader, spec Spec) *Format {
	return newAvroFrom(registry.New(r), r, spec)
}

func newAvroFrom(schemas schemaRegistry, r *option.Reader, spec Spec) *Format {
	o := readJSONOptions(r, spec)
	reader := readReaderSchema(r, spec, (*avroType).soleType)
	f := &avroFormat[avroPlan]{registry: schemas, compile: func(writer *avroType, _ string) (*avroPlan, error) {
		plan := &avroPlan{row: writer, isArray: writer.kind == avroArray, rows: avroRowPlans{}}
		if plan.isArray {
			plan.row = writer.element
		}
		if reader != nil {
			plan.row = resolveAvro(plan.row, reader)
		}
		return plan, plan.rows.add(newAvroBinder(o), plan.row)
	}}
	return &Format{Lenient: o.lenient, Binary: true, NewDecoder: func(h Hooks) Decoder {
		return &avroDecoder{f.newMessages(h, o.lenient), Change{Row: make([]value.Value, len(spec.Fields))}}
	}}
}

type avroDecoder struct {
	avroMessages[avroPlan]
	change Change
}

func (d *avroDecoder) Decode(message []byte, emit func(*Change) error) error {
	if len(message) == 0 {
		return nil
	}
	plan, err := d.open(message)
	switch {
	case err != nil:
	case plan.isArray:
		err = d.decodeArray(plan, emit)
	default:
		err = d.decodeRow(plan, emit)
	}
	return d.close(err)
}

// decodeArray gives no row at all for a damaged array.
func (d *avroDecoder) decodeArray(plan *avroPlan, emit func(*Change) error) error {
	d.skip(&avroType{kind: avroArray, element: plan.row}, 0)
	d.expectEnd()
	if d.err != nil {
		return d.err
	}
	d.reset(d.data)
	for range d.items {
		if err := d.decodeRow(plan, emit); err != nil {
			return err
		}
	}
	return nil
}

func (d *avroDecoder) decodeRow(plan *avroPlan, emit func(*Change) error) error {
	t := d.branch(plan.row)
	if t.kind != avroRecord && t.kind != avroNull {
		return notARecord(t)
	}
	var err error
	if t.kind == avroRecord {
		clear(d.change.Row)
		err = plan.rows[t].readRow(&d.avroReader, d.change.Row, d.hooks.Evolves, false)
	}
	if err == nil && !plan.isArray {
		d.expectEnd()
	}
	err = cmp.Or(d.err, err)
	if err != nil || t.kind == avroNull {
		return err
	}
	return pass(emit, &d.change)
}
