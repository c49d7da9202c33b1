package decode

import (
	"cmp"
	"errors"
	"slices"

	"merger/internal/base/option"
	"merger/internal/decode/registry"
	"merger/internal/value"
	"merger/schema"
)

// This file takes apart the Avro form of Debezium's envelope, which is a record with the old row ("before"), the new
// row ("after"), the operation ("op") and details of the change's origin ("source"). Each of the two rows is called an
// image. debezium.go turns the parts into an insert, an update or a delete.

// envelopePlan is compiled from one writer schema, which is an Avro schema that a producer wrote messages with, and
// reads the Debezium envelopes of that schema.
type envelopePlan struct {
	// text is the writer schema, for a METADATA column that reads the key "schema".
	text   []byte
	writer *avroType
	// envelopes has a plan for the writer's record type, or for each record type if the writer schema is a union.
	envelopes map[*avroType]*envelopeRecordPlan
	// rows has the plans for the records in "before" and "after".
	rows avroRowPlans
	// rowWire says how the fields of the rows are encoded, for a key that is written as JSON.
	rowWire *wireType
}

// envelopeRecordPlan reads one record type of envelopes. The field "op" comes after the rows, so the decoder first only
// notes where "before" and "after" lie, and decodes them once it knows the operation.
type envelopeRecordPlan struct {
	fields []avroField
	// isControl is set if records of this type carry no row.
	isControl bool
	// operation reads the field "op".
	operation avroRead
	// millis reads the field "ts_ms".
	millis avroRead
	// updateDescription reads the field of that name as JSON.
	updateDescription avroRead
	// source reads the needed members of the field "source" as strings.
	source *avroRecordPlan
	// sourceNames names those members.
	sourceNames []string
}

// newDebeziumAvro builds the debezium-avro-confluent format.
func newDebeziumAvro(r *option.Reader, spec Spec) *Format {
	return newDebeziumAvroFrom(registry.New(r), r, spec)
}

// newDebeziumAvroFrom is newDebeziumAvro with a given registry, which tests replace.
func newDebeziumAvroFrom(schemas schemaRegistry, r *option.Reader, spec Spec) *Format {
	o := readDebeziumOptions(r, spec)
	reader := readReaderSchema(r, spec, imageOf)
	f := &avroFormat[envelopePlan]{registry: schemas}
	f.compile = func(writer *avroType, text string) (*envelopePlan, error) {
		return o.planEnvelopes(writer, reader, text)
	}
	keys := newKeyCatalog(&o.Spec, debeziumKeyOrigin)
	keySchemas := newAvroKeyFormat(schemas)
	format := &Format{
		Retracts:       true,
		MixesTables:    o.tables.mixesTables,
		MayBeUnchanged: o.mayBeUnchanged,
		Lenient:        o.lenient,
		Binary:         true,
	}
	format.NewDecoder = func(h Hooks) Decoder {
		d := &debeziumAvroDecoder{
			avroMessageReader: f.newMessageReader(h, o.lenient),
			options:           o,
			guard:             o.tables.newGuard(h),
		}
		d.imageSender = newImageSender(o.jsonOptions, keys, d.readImage)
		d.keys.avroKey = newAvroKeyReader(keySchemas, o.jsonOptions)
		return d
	}
	return format
}

// imageOf returns the type of the rows in an envelope's "after" or "before", or nil if there is none.
func imageOf(envelope *avroType) *avroType {
	envelope = envelope.nonNullType()
	if envelope == nil {
		return nil
	}
	image := cmp.Or(envelope.field("after"), envelope.field("before"))
	if image == nil {
		return nil
	}
	return image.nonNullType()
}

// planEnvelopes compiles a writer schema. reader is the reader schema from the option 'schema', or nil. It is applied
// only to the rows, because a reader schema written for Flink lacks the field "source", and METADATA columns need that
// field.
func (o *debeziumOptions) planEnvelopes(writer, reader *avroType, text string) (*envelopePlan, error) {
	plan := &envelopePlan{
		text: []byte(text), writer: writer, envelopes: map[*avroType]*envelopeRecordPlan{}, rows: avroRowPlans{},
	}
	b := newAvroBinder(o.jsonOptions)
	resolver := avroResolver{}
	for _, envelope := range writer.alternatives() {
		if envelope.kind != avroRecord {
			continue
		}
		p := &envelopeRecordPlan{fields: slices.Clone(envelope.fields), isControl: isAvroControl(envelope)}
		for i := range p.fields {
			switch f := &p.fields[i]; f.name {
			case "before", "after":
				if reader != nil {
					f.typ = resolver.resolve(f.typ, imageOf(reader))
				}
				if err := plan.rows.add(b, f.typ); err != nil {
					return nil, err
				}
				plan.rowWire = flatWireType(valueType(f.typ))
			case "op":
				p.operation = b.bind(f.typ, &value.StringType, nil)
			case "updateDescription":
				p.updateDescription = b.bind(f.typ, &value.StringType, nil)
			case "ts_ms":
				p.millis = b.bind(f.typ, &schema.Type{Kind: schema.BigInt}, nil)
			case "source":
				o.planSource(b, p, f.typ.nonNullType())
			}
		}
		plan.envelopes[envelope] = p
	}
	return plan, nil
}

// isAvroControl reports whether a record type is a schema change, the start or end of a transaction, or a heartbeat.
func isAvroControl(record *avroType) bool {
	has := func(name string) bool { return record.field(name) != nil }
	isTransaction := has("status") && has("event_count")
	isDDL := has("ddl") || has("tableChanges")
	return !has("op") && (isDDL || isTransaction || isHeartbeat(avroFieldNames(record.fields)))
}

// originMembers are the members of an envelope's "source" that name the connector and the database table.
var originMembers = []string{"connector", "db", "schema", "table", "collection"}

// planSource plans how to read an envelope's "source" record. The originMembers are always read, and so are those
// that place the change in the database's log. The other members are read only for METADATA columns that read
// the envelope.
func (o *debeziumOptions) planSource(b *avroBinder, p *envelopeRecordPlan, record *avroType) {
	if record == nil || record.kind != avroRecord {
		return
	}
	var columns schema.Fields
	for _, f := range record.fields {
		isNeeded := o.readsWholeSource || slices.Contains(originMembers, f.name) || isLogMember(f.name)
		if !isNeeded || columns.Index(f.name) >= 0 {
			continue
		}
		column := schema.Field{Name: f.name, Type: value.StringType}
		t := f.typ.nonNullType()
		if !o.readsWholeSource && isLogMember(f.name) && t != nil && t.kind == avroLong && t.logical == "" {
			column.Type = schema.Type{Kind: schema.BigInt} // This saves printing the number.
		}
		columns = append(columns, column)
	}
	p.source = b.planRecord(record, columns, nil)
	p.sourceNames = columns.Names()
}

// debeziumAvroDecoder is the Decoder of the debezium-avro-confluent format.
type debeziumAvroDecoder struct {
	avroMessageReader[envelopePlan]
	imageSender
	options *debeziumOptions
	guard   tableGuard

	// The remaining fields describe the current message.
	plan                  *envelopePlan
	envelope              debeziumEnvelope
	beforeType, afterType *avroType
	sourceValues          []value.Value
}

func (d *debeziumAvroDecoder) Decode(message []byte, emit func(*Change) error) error {
	if len(message) == 0 {
		return nil
	}
	d.emit = emit
	d.keys.beginMessage()
	var err error
	d.plan, err = d.open(message)
	if err == nil {
		err = d.decodeEnvelope()
	}
	if errors.Is(err, errControl) {
		d.hooks.Control()
		return nil
	}
	return d.close(err)
}

func (d *debeziumAvroDecoder) decodeEnvelope() error {
	t := d.branch(d.plan.writer)
	switch {
	case t.kind == avroNull:
		return nil
	case t.kind != avroRecord:
		return notARecordError(t)
	}
	p := d.plan.envelopes[t]
	if p.isControl {
		return errControl
	}
	if err := d.readEnvelope(p); err != nil {
		return err
	}
	d.expectEnd()
	if d.err != nil {
		return d.err
	}
	if d.envelope.isFromMongoDB() {
		d.openDocuments()
	}
	return d.options.send(&d.envelope, &d.imageSender, &d.guard)
}

// readEnvelope reads the fields of an envelope into d.envelope, leaving the rows encoded.
func (d *debeziumAvroDecoder) readEnvelope(p *envelopeRecordPlan) error {
	e := &d.envelope
	*e = debeziumEnvelope{schema: d.plan.text, source: e.source[:0], documents: e.documents}
	for i := range p.fields {
		var err error
		switch f := &p.fields[i]; f.name {
		case "before":
			d.beforeType, e.before = d.skipImage(f.typ)
		case "after":
			d.afterType, e.after = d.skipImage(f.typ)
		case "op":
			var operation value.Value
			operation, err = p.operation(&d.avroReader)
			e.operation = operation.S
		case "updateDescription":
			var text value.Value
			text, err = p.updateDescription(&d.avroReader)
			if text.Valid {
				e.updateDescription = value.Bytes(text.S)
			}
		case "ts_ms":
			e.millis, err = p.millis(&d.avroReader)
		case "source":
			err = d.readSource(p, d.branch(f.typ))
		default:
			d.skip(f.typ, 0)
		}
		if err != nil {
			return prependPath(p.fields[i].name, err)
		}
	}
	return nil
}

// skipImage skips the field "before" or "after", and returns the row's type and its encoded bytes. The bytes are nil if
// the field is null.
func (d *debeziumAvroDecoder) skipImage(t *avroType) (*avroType, []byte) {
	t = d.branch(t)
	if t.kind == avroNull {
		return t, nil
	}
	start := d.at
	d.skip(t, 0)
	return t, d.data[start:d.at]
}

// readSource reads the field "source", whose value has the type t, into d.envelope.
func (d *debeziumAvroDecoder) readSource(p *envelopeRecordPlan, t *avroType) error {
	if p.source == nil || t != p.source.record {
		d.skip(t, 0)
		return nil
	}
	d.sourceValues = append(d.sourceValues[:0], make([]value.Value, len(p.sourceNames))...)
	if err := p.source.read(&d.avroReader, d.sourceValues); err != nil {
		return err
	}
	e := &d.envelope
	for i, name := range p.sourceNames {
		e.source = append(e.source, sourceMember{name, d.sourceValues[i]})
	}
	e.log.readMembers(e.source)
	e.connector = e.sourceMember("connector").S
	e.table = cmp.Or(e.sourceMember("table").S, e.sourceMember("collection").S)
	return nil
}

// readImage decodes an image into row; it is the imageSender's read function. partial is set for the old row of an
// update. So the image is the envelope's old row if partial is set or the operation is a delete, and otherwise the new
// row.
func (d *debeziumAvroDecoder) readImage(image []byte, row []value.Value, partial bool) error {
	if d.envelope.isFromMongoDB() {
		return d.envelope.documents.readImage(image, row, partial)
	}
	t := d.afterType
	if partial || d.envelope.operation == "d" {
		t = d.beforeType
	}
	plan := d.plan.rows[t]
	if plan == nil {
		return notARecordError(t)
	}
	if !partial || d.envelope.operation == "d" {
		d.listing = plan.listing
	}
	d.data = image
	d.at = 0
	err := plan.readRow(&d.avroReader, row, d.hooks.Evolves, partial)
	return cmp.Or(d.err, err)
}
