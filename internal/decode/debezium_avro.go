package decode

import (
	"cmp"
	"errors"
	"slices"

	"merger/internal/base/option"
	"merger/internal/decode/registry"
	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// envelopePlan reads the Debezium envelopes of one writer's schema.
type envelopePlan struct {
	text   []byte
	writer *avroType
	// envelopes has a plan for each record among the writer's alternatives.
	envelopes map[*avroType]*envelopeRecordPlan
	rows      avroRowPlans
}

// envelopeRecordPlan steps through an envelope. It notes where the images lie, and reads them once it knows the
// operation.
type envelopeRecordPlan struct {
	fields    []avroField
	isControl bool
	// operation and millis read op and ts_ms.
	operation, millis avroRead
	// source reads the members that are needed as text.
	source      *avroRecordPlan
	sourceNames []string
}

func newDebeziumAvro(r *option.Reader, spec Spec) *Format {
	return newDebeziumAvroFrom(registry.New(r), r, spec)
}

func newDebeziumAvroFrom(schemas schemaRegistry, r *option.Reader, spec Spec) *Format {
	o := readDebezium(r, spec)
	reader := readReaderSchema(r, spec, imageOf)
	f := &avroFormat[envelopePlan]{registry: schemas}
	f.compile = func(writer *avroType, text string) (*envelopePlan, error) {
		return o.planEnvelopes(writer, reader, text)
	}
	return &Format{Retracts: true, Lenient: o.lenient, Binary: true, NewDecoder: func(h Hooks) Decoder {
		d := &debeziumAvroDecoder{avroMessages: f.newMessages(h, o.lenient), options: o, guard: o.tables.newGuard(h)}
		d.imageSender = newImageSender(&o.Spec, d.readImage)
		return d
	}}
}

// imageOf returns the type of an envelope's rows, or nil.
func imageOf(envelope *avroType) *avroType {
	envelope = envelope.soleType()
	if envelope == nil {
		return nil
	}
	image := cmp.Or(envelope.field("after"), envelope.field("before"))
	if image == nil {
		return nil
	}
	return image.soleType()
}

// planEnvelopes applies the reader's schema to the rows alone, since Flink's has no source to read metadata from.
func (o *debezium) planEnvelopes(writer, reader *avroType, text string) (*envelopePlan, error) {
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
			case "op":
				p.operation = b.bind(f.typ, &value.StringType, nil)
			case "ts_ms":
				p.millis = b.bind(f.typ, &schema.Type{Kind: schema.BigInt}, nil)
			case "source":
				o.planSource(b, p, f.typ.soleType())
			}
		}
		plan.envelopes[envelope] = p
	}
	return plan, nil
}

// isAvroControl knows a change of the database's schema, the bounds of a transaction, and a heartbeat.
func isAvroControl(record *avroType) bool {
	has := func(name string) bool { return record.field(name) != nil }
	isTransaction := has("status") && has("event_count")
	isDDL := has("ddl") || has("tableChanges")
	return !has("op") && (isDDL || isTransaction || isHeartbeat(avroFieldNames(record.fields)))
}

func (o *debezium) planSource(b *avroBinder, p *envelopeRecordPlan, record *avroType) {
	if record == nil || record.kind != avroRecord {
		return
	}
	var columns schema.Fields
	for _, f := range record.fields {
		if (o.wanted != nil || f.name == "connector" || f.name == "table") && columns.Index(f.name) < 0 {
			columns = append(columns, schema.Field{Name: f.name, Type: value.StringType})
		}
	}
	p.source = b.planRecord(record, columns, nil)
	p.sourceNames = columns.Names()
}

type debeziumAvroDecoder struct {
	avroMessages[envelopePlan]
	imageSender
	options *debezium
	guard   tableGuard

	// These belong to the current message.
	plan                  *envelopePlan
	event                 debeziumEvent
	beforeType, afterType *avroType
	sourceValues          []value.Value
}

func (d *debeziumAvroDecoder) Decode(message []byte, emit func(*Change) error) error {
	if len(message) == 0 {
		return nil
	}
	d.emit = emit
	d.log = source.LogPoint{}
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
		return notARecord(t)
	}
	p := d.plan.envelopes[t]
	if p.isControl {
		return errControl
	}
	if err := d.readEvent(p); err != nil {
		return err
	}
	d.expectEnd()
	if d.err != nil {
		return d.err
	}
	return d.options.send(&d.event, &d.imageSender, &d.guard)
}

func (d *debeziumAvroDecoder) readEvent(p *envelopeRecordPlan) error {
	e := &d.event
	*e = debeziumEvent{schema: d.plan.text, source: e.source[:0]}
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
		case "ts_ms":
			e.millis, err = p.millis(&d.avroReader)
		case "source":
			err = d.readSource(p, d.branch(f.typ))
		default:
			d.skip(f.typ, 0)
		}
		if err != nil {
			return within(p.fields[i].name, err)
		}
	}
	return nil
}

// skipImage returns the type and the bytes of an image. The bytes are nil for null.
func (d *debeziumAvroDecoder) skipImage(t *avroType) (*avroType, []byte) {
	t = d.branch(t)
	if t.kind == avroNull {
		return t, nil
	}
	start := d.at
	d.skip(t, 0)
	return t, d.data[start:d.at]
}

func (d *debeziumAvroDecoder) readSource(p *envelopeRecordPlan, t *avroType) error {
	if p.source == nil || t != p.source.record {
		d.skip(t, 0)
		return nil
	}
	d.sourceValues = append(d.sourceValues[:0], make([]value.Value, len(p.sourceNames))...)
	if err := p.source.read(&d.avroReader, d.sourceValues); err != nil {
		return err
	}
	e := &d.event
	for i, name := range p.sourceNames {
		e.source = append(e.source, sourceMember{name, d.sourceValues[i]})
	}
	e.connector = e.sourceMember("connector").S
	e.table = e.sourceMember("table").S
	return nil
}

// readImage reads the old row if it is partial or a delete's, and otherwise the new one.
func (d *debeziumAvroDecoder) readImage(image []byte, row []value.Value, partial bool) error {
	t := d.afterType
	if partial || d.event.operation == "d" {
		t = d.beforeType
	}
	plan := d.plan.rows[t]
	if plan == nil {
		return notARecord(t)
	}
	d.defaults = plan.defaults
	d.data = image
	d.at = 0
	err := plan.readRow(&d.avroReader, row, d.hooks.Evolves, partial)
	return cmp.Or(d.err, err)
}
