// Package datafile reads and writes the Parquet files of Paimon tables, and reads those of other writers.
//
// A key table's file has _SEQUENCE_NUMBER, _VALUE_KIND, the table's columns and _MERGER_STATE. Paimon's _KEY_ copies are
// left out, since no reader opens them. A bare file, of a table without a key, has only columns. Pages are of version 1,
// PLAIN or with a dictionary, which every reader gets right; a bare file's integers may also be differences.
package datafile

import (
	"reflect"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"merger/internal/value"
	"merger/schema"
)

// StateColumn holds the merge state that no table column shows.
const StateColumn = "_MERGER_STATE"

var (
	sequenceField = schema.Field{
		ID: 2147483646, Name: "_SEQUENCE_NUMBER", Type: schema.Type{Kind: schema.BigInt, NotNull: true},
	}
	kindField = schema.Field{
		ID: 2147483645, Name: "_VALUE_KIND", Type: schema.Type{Kind: schema.TinyInt, NotNull: true},
	}
	// StateField is that column.
	StateField = schema.Field{
		ID: 2147483000, Name: StateColumn, Type: value.BytesType,
	}
)

// The positions of columns in a file.
const (
	sequenceAt = 0
	kindAt     = 1
	valuesAt   = 2
)

func fileFields(fields []schema.Field) []schema.Field {
	return append(append([]schema.Field{sequenceField, kindField}, fields...), StateField)
}

// Paimon derives the ids of elements, keys and values from the nearest named field.
const (
	memberIDBase   = 536870911
	memberIDStride = 1024
)

var zstdCodec compress.Codec = &zstd.Codec{Level: zstd.SpeedFastest}

var codecs = map[string]compress.Codec{
	"zstd":   zstdCodec,
	"snappy": &parquet.Snappy, "gzip": &parquet.Gzip, "lz4": &parquet.Lz4Raw,
	"none": &parquet.Uncompressed, "uncompressed": &parquet.Uncompressed,
}

func fileSchema(fields []schema.Field) *parquet.Schema {
	var root group
	for i := range fields {
		f := &fields[i]
		root.add(f.Name, nodeOf(&f.Type, f.ID, f.ID, 0))
	}
	return parquet.NewSchema("paimon_schema", root)
}

func nodeOf(t *schema.Type, id, namedID, depth int) parquet.Node {
	member := func(t *schema.Type, sign int) parquet.Node {
		return nodeOf(t, MemberID(namedID, depth+1, sign), namedID, depth+1)
	}
	var node parquet.Node
	switch t.Kind {
	case schema.Array:
		node = parquet.List(member(t.Member(0), 1))
	case schema.Map:
		node = parquet.Map(parquet.Required(member(t.Member(0), -1)), member(t.Member(1), 1))
	case schema.Row:
		var members group
		for i := range t.Fields {
			f := &t.Fields[i]
			members.add(f.Name, nodeOf(&f.Type, f.ID, f.ID, 0))
		}
		node = members
	default:
		node = leafOf(t)
	}
	if !t.NotNull {
		node = parquet.Optional(node)
	}
	return parquet.FieldID(node, id)
}

func leafOf(t *schema.Type) parquet.Node {
	switch k := t.Kind; {
	case k == schema.Boolean:
		return parquet.Leaf(parquet.BooleanType)
	case k.IsInteger():
		return parquet.Int(8 << (k - schema.TinyInt))
	case k == schema.Float:
		return parquet.Leaf(parquet.FloatType)
	case k == schema.Double:
		return parquet.Leaf(parquet.DoubleType)
	case k.IsText():
		return parquet.String()
	case k == schema.Date:
		return parquet.Date()
	case formOf(t) == asTimeMicros:
		return parquet.TimeAdjusted(parquet.Microsecond, false)
	case k == schema.Time:
		return parquet.TimeAdjusted(parquet.Millisecond, true)
	}
	switch formOf(t) {
	case asInt32:
		return parquet.Decimal(t.Scale, t.Precision, parquet.Int32Type)
	case asFixed:
		return parquet.Decimal(t.Scale, t.Precision, parquet.FixedLenByteArrayType(fixedBytes(t.Precision)))
	case asMicros:
		return parquet.TimestampAdjusted(parquet.Microsecond, t.Kind == schema.TimestampLTZ)
	case asInt96:
		return parquet.Leaf(parquet.Int96Type)
	case asBytes:
		return parquet.Leaf(parquet.ByteArrayType)
	}
	if t.Kind == schema.Decimal {
		return parquet.Decimal(t.Scale, t.Precision, parquet.Int64Type)
	}
	return parquet.TimestampAdjusted(parquet.Millisecond, t.Kind == schema.TimestampLTZ)
}

// group is a parquet.Group that keeps its members in order, as pypaimon requires.
type group struct {
	parquet.Group
	members []parquet.Field
}

func (g *group) add(name string, node parquet.Node) { g.members = append(g.members, field{node, name}) }

func (g group) Fields() []parquet.Field { return g.members }

func (g group) GoType() reflect.Type { return reflect.TypeFor[map[string]any]() }

type field struct {
	parquet.Node
	name string
}

func (f field) Name() string { return f.name }

func (f field) Value(base reflect.Value) reflect.Value { return base.MapIndex(reflect.ValueOf(f.name)) }

// leafCount returns the number of Parquet columns that a type takes.
func leafCount(t *schema.Type) int {
	count := 0
	for i := range t.Fields {
		count += leafCount(t.Member(i))
	}
	return max(count, 1)
}
