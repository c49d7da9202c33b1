package iceberg

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	ice "github.com/apache/iceberg-go"

	"merger/internal/paimon/datafile"
	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

// firstPartitionID is the field id of the first partition field, as the Iceberg specification sets it.
const firstPartitionID = 1000

var atomicTypes = map[schema.Kind]ice.Type{
	schema.Boolean: ice.BooleanType{},
	schema.TinyInt: ice.Int32Type{}, schema.SmallInt: ice.Int32Type{}, schema.Int: ice.Int32Type{},
	schema.BigInt: ice.Int64Type{}, schema.Float: ice.Float32Type{}, schema.Double: ice.Float64Type{},
	schema.Char: ice.StringType{}, schema.VarChar: ice.StringType{},
	schema.Binary: ice.BinaryType{}, schema.VarBinary: ice.BinaryType{},
	schema.Date: ice.DateType{}, schema.Time: ice.TimeType{},
	schema.Timestamp: ice.TimestampType{}, schema.TimestampLTZ: ice.TimestampTzType{},
}

// schemaOf converts a table's definition to an Iceberg schema. The primary key becomes Iceberg's identifier fields,
// unless it has a FLOAT or DOUBLE column, which Iceberg does not allow there.
func schemaOf(d *schema.Table) *ice.Schema {
	var key []int
	for _, column := range d.Fields.Indexes(d.PrimaryKey) {
		if d.Fields[column].Type.Kind.IsFloat() {
			return ice.NewSchema(int(d.ID), fieldsOf(d.Fields)...)
		}
		key = append(key, datafile.IcebergID(d.Fields[column].ID))
	}
	return ice.NewSchemaWithIdentifiers(int(d.ID), key, fieldsOf(d.Fields)...)
}

func fieldsOf(fields []schema.Field) (converted []ice.NestedField) {
	for _, f := range fields {
		id := datafile.IcebergID(f.ID)
		converted = append(converted, ice.NestedField{
			ID: id, Name: f.Name, Required: f.Type.NotNull, Doc: f.Comment, Type: typeOf(&f.Type, id, 1),
		})
	}
	return converted
}

// typeOf converts a type to Iceberg's. If it is an ARRAY or a MAP, the field ids of its members are computed from two
// values. namedID is the id of the nearest column or ROW field that contains the type. depth counts the ARRAYs and MAPs
// from that field down to and including this type.
func typeOf(t *schema.Type, namedID, depth int) ice.Type {
	member := func(i int) ice.Type { return typeOf(t.Member(i), namedID, depth+1) }
	switch t.Kind {
	case schema.Decimal:
		return ice.DecimalTypeOf(t.Precision, t.Scale)
	case schema.Row:
		return &ice.StructType{FieldList: fieldsOf(t.Fields)}
	case schema.Array:
		return &ice.ListType{
			ElementID: datafile.MemberID(namedID, depth, 1), Element: member(0), ElementRequired: t.Member(0).NotNull,
		}
	case schema.Map:
		return &ice.MapType{
			KeyID: datafile.MemberID(namedID, depth, -1), KeyType: member(0),
			ValueID: datafile.MemberID(namedID, depth, 1), ValueType: member(1), ValueRequired: t.Member(1).NotNull,
		}
	}
	return atomicTypes[t.Kind]
}

// specOf returns Iceberg's description of the table's partitioning, which is by the unchanged values of the partition
// columns.
func specOf(d *schema.Table) ice.PartitionSpec {
	var fields []ice.PartitionField
	taken := map[string]bool{}
	for i, column := range d.Fields.Indexes(d.PartitionKeys) {
		f := d.Fields[column]
		name := avroName(f.Name)
		// Iceberg forbids a partition field to have the name of a column other than its own source column.
		for name != f.Name && (d.Fields.Index(name) >= 0 || taken[name]) {
			name += "_"
		}
		taken[name] = true
		fields = append(fields, ice.PartitionField{
			SourceIDs: []int{datafile.IcebergID(f.ID)}, FieldID: firstPartitionID + i, Name: name,
			Transform: ice.IdentityTransform{},
		})
	}
	return ice.NewPartitionSpec(fields...)
}

// avroName escapes the characters that Avro does not allow in a name, because Iceberg's lists of data files are Avro
// files, with an Avro field for each partition field. The column itself keeps its name, and readers match the partition
// field to the column by id.
func avroName(name string) string {
	var escaped strings.Builder
	for i, c := range name {
		isDigit := c >= '0' && c <= '9'
		switch {
		case isDigit && i == 0:
			fmt.Fprintf(&escaped, "_%c", c)
		case isDigit, c == '_', c < utf8.RuneSelf && unicode.IsLetter(c):
			escaped.WriteRune(c)
		default:
			fmt.Fprintf(&escaped, "_x%X", c)
		}
	}
	return escaped.String()
}

// partitionValue converts a partition column's value to the Go type that iceberg-go expects.
func partitionValue(t *schema.Type, v value.Value) any {
	switch k := t.Kind; {
	case !v.Valid:
		return nil
	case k == schema.Boolean:
		return v.True()
	case k == schema.BigInt:
		return v.N
	case k.IsInteger():
		return int32(v.N)
	case k == schema.Decimal:
		return ice.Decimal{Val: decimal128.FromBigInt(v.Big()), Scale: t.Scale}
	case k == schema.Date:
		return ice.Date(v.N)
	case k == schema.Time:
		return ice.Time(v.Micros())
	case k.IsTimestamp():
		return ice.Timestamp(v.Micros())
	}
	return v.S
}

// encodeBound encodes a column's minimum or maximum in Iceberg's single-value serialization. It must not be null.
func encodeBound(t *schema.Type, v value.Value) []byte {
	le := binary.LittleEndian
	switch k := t.Kind; {
	case k == schema.Boolean:
		return []byte{byte(v.N)}
	case k == schema.BigInt, k == schema.Double:
		return le.AppendUint64(nil, uint64(v.N))
	case k.IsInteger(), k == schema.Date:
		return le.AppendUint32(nil, uint32(v.N))
	case k == schema.Float:
		return le.AppendUint32(nil, math.Float32bits(float32(v.Float())))
	case k == schema.Decimal:
		return wire.TrimSign(v.AppendWide(nil))
	case k == schema.Time, k.IsTimestamp():
		return le.AppendUint64(nil, uint64(v.Micros()))
	}
	return []byte(v.S)
}
