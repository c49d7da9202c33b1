package decode

import (
	"cmp"
	"errors"
	"slices"

	"merger/internal/decode/registry"
	"merger/internal/value"
	"merger/schema"
)

// This file reads the values of a source's key for the format debezium-avro-confluent. They come from an Avro record,
// which is the key of the Kafka record or one of the message's rows. The key's fields need not be columns of the
// source.

// keySchemaHeader is the header in which Confluent's serializers may put the id of the schema of a record's key.
const keySchemaHeader = "__key_schema_id"

// avroKeyPlan is compiled from the schema of a Kafka record's key.
type avroKeyPlan struct {
	writer *avroType
	// record is the key's type, or nil if that is no record.
	record *avroType
	// names holds the names of the record's fields.
	names []string
}

// newAvroKeyFormat returns the cache of key schemas that the decoders of one source share.
func newAvroKeyFormat(schemas schemaRegistry) *avroFormat[avroKeyPlan] {
	return &avroFormat[avroKeyPlan]{registry: schemas, compile: func(writer *avroType, _ string) (*avroKeyPlan, error) {
		plan := &avroKeyPlan{writer: writer}
		if t := writer.nonNullType(); t != nil && t.kind == avroRecord {
			plan.record = t
			plan.names = avroFieldNames(t.fields)
		}
		return plan, nil
	}}
}

func (p *avroKeyPlan) isInteger(name string) bool {
	t := valueType(p.record.field(name))
	return t.kind == avroInt || t.kind == avroLong
}

// valueType returns T for a type T, or for a union of null and T. For any other union, and for nil, it returns a type
// that says nothing about the values.
func valueType(t *avroType) *avroType {
	if t != nil && len(t.branches) <= 2 {
		for _, branch := range t.alternatives() {
			if branch.kind != avroNull {
				return branch
			}
		}
	}
	return &avroType{kind: avroNull, wire: &wireType{}}
}

// avroKeyReader reads keys from Avro records, for one decoder.
type avroKeyReader struct {
	avroMessageReader[avroKeyPlan]
	options *jsonOptions
	// plan and fields describe the Kafka record's key. fields holds its encoded fields.
	plan   *avroKeyPlan
	fields []byte

	// plans caches how each type of record gives each key.
	plans map[avroKeyBinding]*avroRecordPlan
	// row is a buffer for the values that a plan reads.
	row []value.Value
}

type avroKeyBinding struct {
	record *avroType
	key    *SourceKey
}

func newAvroKeyReader(f *avroFormat[avroKeyPlan], o *jsonOptions) *avroKeyReader {
	return &avroKeyReader{
		avroMessageReader: f.newMessageReader(Hooks{}, false),
		options:           o,
		plans:             map[avroKeyBinding]*avroRecordPlan{},
	}
}

// parse reports whether the key of a Kafka record is an Avro record. header is the record's keySchemaHeader, or nil.
//
// Another serializer's key may look like Confluent's wire format by chance. So it is no error if the registry does not
// know the id, or if the bytes do not fit the schema. A registry that lags cannot be the cause, because it has known
// the schema of the record's value, which is registered after that of the key.
func (k *avroKeyReader) parse(data, header []byte) (isRecord bool, err error) {
	const idZero = "\x00\x00\x00\x00\x00"
	k.UseSchemaHeader(keySchemaHeader, header)
	if header == nil && (len(data) < schemaIDBytes || data[0] != 0 || string(data[:schemaIDBytes]) == idZero) {
		return false, nil
	}
	k.plan, err = k.open(data)
	if errors.Is(err, registry.ErrUnknown) {
		return false, nil
	}
	if err != nil || k.plan.record == nil || k.branch(k.plan.writer) != k.plan.record {
		return false, err
	}
	k.fields = k.data[k.at:]
	k.skip(k.plan.record, 0)
	k.expectEnd()
	return k.err == nil, nil
}

// documentID returns the one field of the MongoDB connector's key, or "" if the key has other fields.
func (k *avroKeyReader) documentID() string {
	if fields := k.plan.record.fields; len(fields) == 1 && fields[0].name == "id" {
		k.reset(k.fields)
		if t := k.branch(fields[0].typ); t.kind == avroString {
			return value.View(k.bytes(t))
		}
	}
	return ""
}

// readKey replaces the nulls in values with the fields of the Kafka record's key, for which parse has returned true.
func (k *avroKeyReader) readKey(key *SourceKey, values []value.Value) error {
	return k.readRecord(k.plan.record, k.fields, key, values)
}

// readRecord replaces the nulls in values with the fields of an encoded record.
func (k *avroKeyReader) readRecord(record *avroType, data []byte, key *SourceKey, values []value.Value) error {
	binding := avroKeyBinding{record, key}
	plan := k.plans[binding]
	if plan == nil {
		plan = k.planKey(record, key)
		k.plans[binding] = plan
	}
	k.row = slices.Grow(k.row[:0], len(values))[:len(values)]
	clear(k.row)
	// The values of an earlier call may still be in use, and may lie in the scratch buffer.
	inUse := k.scratch
	k.reset(data)
	k.scratch = inUse
	err := plan.read(&k.avroReader, k.row)
	for i, v := range k.row {
		if !values[i].Valid {
			values[i] = v
		}
	}
	return cmp.Or(k.err, err)
}

// planKey plans how to read a key's fields from a record. An undeclared field of bytes is read as it is, since it need
// not be UTF-8.
func (k *avroKeyReader) planKey(record *avroType, key *SourceKey) *avroRecordPlan {
	spec := Spec{Fields: slices.Clone(key.Fields), OtherNames: make([][]string, len(key.Fields))}
	for i, column := range key.Columns {
		switch field := &spec.Fields[i]; {
		case column >= 0:
			field.Type = k.options.Key.Columns[column].Type
			spec.OtherNames[i] = k.options.Key.otherNamesOf(column)
		case field.Type.Kind != schema.BigInt && valueType(record.field(field.Name)).wire.typ.Kind.IsBytes():
			field.Type = value.BytesType
		}
	}
	return newAvroBinder(k.options).planMatched(record, spec.matcher(), k.options.declaredWireTypes)
}

// flatWireType returns the wire type of a record, as far as its scalar fields go.
func flatWireType(record *avroType) *wireType {
	var members []*wireType
	for _, f := range record.fields {
		members = append(members, valueType(f.typ).wire)
	}
	return nestedWireType(schema.Row, avroFieldNames(record.fields), members...)
}

func (d *debeziumAvroDecoder) ReadKey(place KeyPlace, values []value.Value) (bool, error) {
	if place == InRecordKey || place == InHeader {
		return d.keys.readDebeziumKey(place, &d.change, d.plan.rowWire, &d.envelope, values)
	}
	image := d.imageAt(place)
	switch {
	case image == nil, !slices.Contains(d.key.Columns, -1):
		return image != nil, nil
	case d.envelope.isFromMongoDB():
		return true, d.keys.values.readUndeclared(image, nil, d.key, values)
	case place == InOldRow, d.change.Kind == value.Delete:
		return true, d.keys.avroKey.readRecord(d.beforeType, image, d.key, values)
	}
	return true, d.keys.avroKey.readRecord(d.afterType, image, d.key, values)
}
