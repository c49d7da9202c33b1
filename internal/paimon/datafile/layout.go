// Package datafile reads and writes the Parquet files of Paimon tables. It also reads Parquet files from other writers.
//
// A data file of a primary-key table has the columns _SEQUENCE_NUMBER and _VALUE_KIND, then the table's columns, and
// then _MERGER_STATE. Paimon itself also writes a copy of each key column, named _KEY_…. merger leaves these copies
// out, because no reader needs them. A file of a table without a primary key has some or all of the table's columns,
// and _MERGER_STATE only if merger merges rows by key in that table.
//
// merger writes version 1 data pages, in the PLAIN or the dictionary encoding, which every reader supports. In a table
// without a primary key, integers may also be delta-encoded.
//
// The package uses Parquet's terms. A leaf is a column of atomic values, which are values that are not nested; a nested
// column has one or more leaves. A file consists of row groups. A row group has one column chunk for each leaf, and a
// chunk consists of pages.
//
// Readers and Writers are not safe for concurrent use.
package datafile

import (
	"reflect"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"merger/internal/value"
	"merger/schema"
)

// StateColumn names a column that queries do not see. It holds what merger must remember about a row, beyond the row's
// values, to merge later updates into it.
const StateColumn = "_MERGER_STATE"

var (
	// sequenceField orders the rows of a key: the higher number is the newer row. Paimon reserves this field id.
	sequenceField = schema.Field{
		ID: 2147483646, Name: "_SEQUENCE_NUMBER", Type: schema.Type{Kind: schema.BigInt, NotNull: true},
	}
	// kindField says whether a row is an insert, a delete or one half of an update. Paimon reserves this field id.
	kindField = schema.Field{
		ID: 2147483645, Name: "_VALUE_KIND", Type: schema.Type{Kind: schema.TinyInt, NotNull: true},
	}
	// StateField is the definition of StateColumn.
	StateField = schema.Field{
		ID: 2147483000, Name: StateColumn, Type: value.BytesType,
	}
)

// The positions of the columns in a primary-key table's file. The table's own columns start at valuesAt.
const (
	sequenceAt = 0
	kindAt     = 1
	valuesAt   = 2
)

// fileFields returns the columns of a primary-key table's file, given the table's own columns.
func fileFields(fields []schema.Field) []schema.Field {
	return slices.Concat([]schema.Field{sequenceField, kindField}, fields, []schema.Field{StateField})
}

// The constants of Paimon's formula for the field id of an array's element, or of a map's key or value. See MemberID.
const (
	memberIDBase   = 536870911
	memberIDStride = 1024
)

var zstdCodec compress.Codec = &zstd.Codec{Level: zstd.SpeedFastest}

// codecs holds the compression codecs by their name in the option 'file.compression'.
var codecs = map[string]compress.Codec{
	"zstd":   zstdCodec,
	"snappy": &parquet.Snappy, "gzip": &parquet.Gzip, "lz4": &parquet.Lz4Raw,
	"none": &parquet.Uncompressed, "uncompressed": &parquet.Uncompressed,
}

// fileSchema returns the Parquet schema of a file with the given top-level columns.
func fileSchema(fields []schema.Field) *parquet.Schema {
	var root orderedGroup
	for i := range fields {
		f := &fields[i]
		root.add(f.Name, nodeOf(&f.Type, f.ID, f.ID, 0))
	}
	return parquet.NewSchema("paimon_schema", root)
}

// nodeOf returns the Parquet schema of a column, of a field of a ROW, or of a member of an ARRAY or a MAP.
//
// The field ids of members are derived from two values. namedID is the id of the nearest column or ROW field that
// contains the node. depth counts the ARRAYs and MAPs between that field and the node.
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
		var members orderedGroup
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

// leafOf returns the physical and logical Parquet type in which Paimon stores an atomic type.
func leafOf(t *schema.Type) parquet.Node {
	switch k := t.Kind; {
	case k == schema.Boolean:
		return parquet.Leaf(parquet.BooleanType)
	case k.IsInteger():
		// The four integer kinds are consecutive, and each has twice the bits of the kind before.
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

// orderedGroup is like parquet.Group, but does not sort its members by name. pypaimon, Paimon's Python library,
// requires the declared order.
type orderedGroup struct {
	parquet.Group
	members []parquet.Field
}

func (g *orderedGroup) add(name string, node parquet.Node) {
	g.members = append(g.members, field{node, name})
}

func (g orderedGroup) Fields() []parquet.Field { return g.members }

func (g orderedGroup) GoType() reflect.Type { return reflect.TypeFor[map[string]any]() }

// field is a named member of an orderedGroup. It implements parquet.Field.
type field struct {
	parquet.Node
	name string
}

func (f field) Name() string { return f.name }

func (f field) Value(base reflect.Value) reflect.Value { return base.MapIndex(reflect.ValueOf(f.name)) }

// leafCount returns the number of leaves in a column of the type.
func leafCount(t *schema.Type) int {
	count := 0
	for i := range t.Fields {
		count += leafCount(t.Member(i))
	}
	return max(count, 1)
}
