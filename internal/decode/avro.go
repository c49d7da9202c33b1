package decode

import (
	"cmp"
	"slices"

	"merger/internal/base/option"
	"merger/internal/decode/registry"
	"merger/internal/value"
)

// Avro is decoded in four steps. The first three run once for each writer schema, which is the schema that a message
// was written with:
//   1. The schema is fetched from the registry and parsed (avro_messages.go, avro_parse.go).
//   2. If the option 'schema' gives a reader schema, the writer schema is resolved against it (avro_resolve.go).
//   3. The result is matched with the columns of the source table, which gives a plan of closures (avro_bind.go).
//   4. The plan reads each message (avro_binary.go).

// readReaderSchema reads and checks the reader schema in the option 'schema'. It returns nil if the option is not set.
// The function row finds, within that schema, the Avro record type whose fields fill the source table's columns.
func readReaderSchema(r *option.Reader, spec Spec, row func(*avroType) *avroType) *avroType {
	// These options are accepted and ignored. In Flink they matter only when Avro is written.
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
		r.Fail(key, "give the schema of the whole message, including the envelope of a change format",
			"has no Avro record type at the place where the format expects the source's row")
		return nil
	}
	filledColumns, _ := spec.matcher().match(avroFieldNames(record.fields))
	for i, column := range spec.Fields {
		if !slices.Contains(filledColumns, i) {
			r.Fail(key, "add the field, or remove the option", "has no field for the column %s", column.Name)
		}
	}
	for field, column := range filledColumns {
		if column >= 0 && spec.OtherNames != nil {
			record.fields[field].aliases = append(record.fields[field].aliases, spec.OtherNames[column]...)
		}
	}
	return reader
}

// avroPlan is compiled from one writer schema, and reads the messages of the avro-confluent format.
type avroPlan struct {
	// row is the type of a row: a record, or a union that has records.
	row *avroType
	// isArray is set if a message is an array of rows.
	isArray bool
	rows    avroRowPlans
}

// newAvro builds the avro-confluent format, in which each Avro record is one inserted row.
func newAvro(r *option.Reader, spec Spec) *Format {
	return newAvroFrom(registry.New(r), r, spec)
}

// newAvroFrom is newAvro with a given registry, which tests replace.
func newAvroFrom(schemas schemaRegistry, r *option.Reader, spec Spec) *Format {
	o := readJSONOptions(r, spec)
	reader := readReaderSchema(r, spec, (*avroType).nonNullType)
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
		return &avroDecoder{
			avroMessageReader: f.newMessageReader(h, o.lenient),
			change:            Change{Row: make([]value.Value, len(spec.Fields))},
			isSparse:          spec.Sparse,
		}
	}}
}

// avroDecoder is the Decoder of the avro-confluent format.
type avroDecoder struct {
	avroMessageReader[avroPlan]
	change  Change
	listing Listing
	// isSparse is Spec.Sparse, under which each producer may have a schema with only the columns that it changes.
	isSparse bool
}

func (d *avroDecoder) Decode(message []byte, emit func(*Change) error) error {
	if len(message) == 0 {
		return nil
	}
	plan, err := d.open(message)
	if err != nil {
		return d.close(err)
	}
	if plan.isArray {
		return d.close(d.decodeArray(plan, emit))
	}
	return d.close(d.decodeRow(plan, emit))
}

// decodeArray emits each row of a message that is an array. It checks the whole array first, so that a malformed array
// produces no rows at all.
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

// decodeRow reads one row and emits it. A null in place of the row emits nothing.
func (d *avroDecoder) decodeRow(plan *avroPlan, emit func(*Change) error) error {
	t := d.branch(plan.row)
	switch t.kind {
	case avroNull:
	case avroRecord:
		clear(d.change.Row)
		d.list(plan.rows[t])
		if err := plan.rows[t].readRow(&d.avroReader, d.change.Row, d.hooks.Evolves, false); err != nil {
			return cmp.Or(d.err, err) // An error in the binary encoding, d.err, is the root cause if there is one.
		}
	default:
		return notARecordError(t)
	}
	if !plan.isArray {
		d.expectEnd()
	}
	if d.err != nil || t.kind == avroNull {
		return d.err
	}
	return emitChange(emit, &d.change)
}

// list gives the change the listing of its record type.
func (d *avroDecoder) list(plan *avroRowPlan) {
	if d.isSparse || plan.listing == nil {
		return
	}
	d.listing = *plan.listing
	d.listing.RecordType = plan.record.name
	d.listing.SchemaNumber = d.current.number
	d.change.Listing = &d.listing
}
