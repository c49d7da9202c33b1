package decode

import (
	"cmp"
	"slices"
)

// This file holds the tree that represents an Avro schema, which avro_parse.go builds. The writer schema is the schema
// that a message was written with. If the user gives a reader schema in the option 'schema', avro_resolve.go resolves
// the writer schema against it, which gives another such tree.

// avroKind is one of Avro's types, without attributes. The order matters: the primitive kinds come before avroFixed,
// and each numeric kind can be promoted to the numeric kinds after it.
type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroInt
	avroLong
	avroFloat
	avroDouble
	avroBytes
	avroString
	avroFixed
	avroEnum
	avroRecord
	avroArray
	avroMap
	avroUnion
)

var avroKindNames = []string{
	"null", "boolean", "int", "long", "float", "double", "bytes", "string",
	"fixed", "enum", "record", "array", "map", "union",
}

func (k avroKind) String() string { return avroKindNames[k] }

func (k avroKind) isNamed() bool { return k == avroFixed || k == avroEnum || k == avroRecord }

// avroType is one node of a parsed schema. A recursive schema makes a cycle of nodes.
type avroType struct {
	kind avroKind
	// name is the full name of a record, an enum or a fixed.
	name string
	// aliases holds the type's other names, without their namespaces.
	aliases []string
	// logical is the name of the logical type, which is Avro's "logicalType" or Kafka Connect's "connect.name".
	logical string
	// wire says how the value is encoded, for example as a count of days, and which column type suits it.
	wire *wireType

	// size is the length in bytes of a fixed.
	size int
	// symbols holds the symbols of an enum.
	symbols []string
	// defaultSymbol is what an enum reads in place of a symbol that it lacks, or "".
	defaultSymbol string
	// fields holds the fields of a record.
	fields []avroField
	// element is the type of an array's items or of a map's values.
	element *avroType
	// branches holds the alternatives of a union.
	branches []*avroType

	// The remaining fields are set only by resolving a writer schema against a reader schema.

	// mismatch says why the reader schema cannot accept a value of this type, or is nil.
	mismatch error
	// readerSymbols holds the reader's symbol for each entry of symbols, or "" where the reader has none.
	readerSymbols []string
	// added holds the reader's fields that the writer lacks. Their values are their defaults, and a message has no
	// bytes for them.
	added []avroField
}

// avroField is one field of a record.
type avroField struct {
	name    string
	aliases []string
	typ     *avroType
	// defaultValue is the field's default, as encoding/json decodes it. It is valid if hasDefault is set.
	defaultValue any
	hasDefault   bool
	// dropped marks a writer's field that the reader schema lacks. Its bytes are skipped.
	dropped bool
}

func (t *avroType) String() string { return cmp.Or(t.name, t.kind.String()) }

// alternatives returns the branches of a union. For any other type, it returns just that type.
func (t *avroType) alternatives() []*avroType {
	if t.kind == avroUnion {
		return t.branches
	}
	return []*avroType{t}
}

// nonNullType returns T for a type T or for a union of null and T. It returns nil for any other union, and for null
// itself.
func (t *avroType) nonNullType() *avroType {
	others := slices.DeleteFunc(slices.Clone(t.alternatives()), func(b *avroType) bool { return b.kind == avroNull })
	if len(others) != 1 {
		return nil
	}
	return others[0]
}

// field returns the type of a record's field, or nil.
func (t *avroType) field(name string) *avroType {
	for _, f := range t.fields {
		if f.name == name {
			return f.typ
		}
	}
	return nil
}

// visibleFields returns the fields that a record has after resolution: the writer's fields that were not dropped,
// followed by the added fields.
func (t *avroType) visibleFields() []avroField {
	return slices.DeleteFunc(slices.Concat(t.fields, t.added), func(f avroField) bool { return f.dropped })
}

func avroFieldNames(fields []avroField) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}

func (t *avroType) isUUID() bool { return t.kind == avroFixed && t.logical == "uuid" }

func (t *avroType) isBigDecimal() bool { return t.kind == avroBytes && t.logical == "big-decimal" }
