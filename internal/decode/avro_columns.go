package decode

import (
	"slices"

	"merger/schema"
)

// columnFinder derives column types from an Avro schema, for schema evolution (adding and widening columns to fit the
// messages) and for the command "merger init".
type columnFinder struct {
	// enclosing is the stack of the records being converted. It detects a record that contains itself.
	enclosing []*avroType
	// typesLeft limits the size of the result. A short schema that reuses named types can expand exponentially.
	typesLeft int
}

// columnsFor returns a column for each field of a record. A value that no column type can represent, such as a union of
// several types or a recursive record, becomes a STRING.
func columnsFor(record *avroType) schema.Fields {
	const typesMax = 100_000
	finder := columnFinder{typesLeft: typesMax}
	return finder.recordWireType(record).typ.Fields
}

func (f *columnFinder) wireTypeOf(t *avroType) *wireType {
	t = t.nonNullType()
	f.typesLeft--
	switch {
	case t == nil, f.typesLeft < 0, slices.Contains(f.enclosing, t):
		return &wireType{}
	case t.kind == avroArray:
		return nestedWireType(schema.Array, []string{"element"}, f.wireTypeOf(t.element))
	case t.kind == avroMap:
		key := primitiveWireType("string")
		return nestedWireType(schema.Map, []string{"key", "value"}, key, f.wireTypeOf(t.element))
	case t.kind == avroRecord && t.wire.encoding != asScaledBytes && len(t.visibleFields()) > 0:
		return f.recordWireType(t)
	}
	return t.wire
}

func (f *columnFinder) recordWireType(record *avroType) *wireType {
	f.enclosing = append(f.enclosing, record)
	fields := record.visibleFields()
	members := make([]*wireType, len(fields))
	for i, field := range fields {
		members[i] = f.wireTypeOf(field.typ)
	}
	f.enclosing = f.enclosing[:len(f.enclosing)-1]
	return nestedWireType(schema.Row, avroFieldNames(fields), members...)
}
