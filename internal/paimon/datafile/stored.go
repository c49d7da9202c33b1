package datafile

import (
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"merger/internal/value"
	"merger/schema"
)

// Writers differ in what they make optional, in how they nest lists and in the width of decimals and times. So a column is
// read by the file's own schema, and the type that is asked for only settles what that leaves open.

// numberedByPlace returns a type whose ROWs have their fields' places as ids. A file's fields are matched by name.
func numberedByPlace(t schema.Type) schema.Type {
	t.Fields = slices.Clone(t.Fields)
	for i := range t.Fields {
		t.Fields[i].ID, t.Fields[i].Type = i, numberedByPlace(t.Fields[i].Type)
	}
	return t
}

func logicalType(column *parquet.Column) format.LogicalTypeValue {
	if logical := column.Type().LogicalType(); logical != nil {
		return logical.Value
	}
	return nil
}

func holdsOnlyNulls(column *parquet.Column) bool {
	_, is := logicalType(column).(*format.NullType)
	return is
}

// storedType returns the type of a column, and calls visit with its leaves in order.
func storedType(column *parquet.Column, asked *schema.Type, visit func(*parquet.Column, form)) (t schema.Type) {
	if column.Repeated() {
		t = schema.ArrayOf(presentType(column, askedMember(asked, 0), visit))
	} else {
		t = presentType(column, asked, visit)
	}
	t.NotNull = !column.Optional()
	return t
}

func askedMember(asked *schema.Type, i int) *schema.Type {
	if i < 0 || i >= len(asked.Fields) {
		return &schema.Type{}
	}
	return asked.Member(i)
}

// presentType is storedType for one occurrence of a column.
func presentType(column *parquet.Column, asked *schema.Type, visit func(*parquet.Column, form)) (t schema.Type) {
	switch children := column.Columns(); {
	case column.Leaf():
		var f form
		t, f = leafType(column, asked)
		visit(column, f)
	case len(children) != 1 || !children[0].Repeated() || asked.Kind == schema.Row:
		t.Kind = schema.Row
		for _, child := range children {
			at := schema.Fields(asked.Fields).Index(child.Name())
			t.Fields = append(t.Fields, schema.Field{ID: at, Name: child.Name(), Type: storedType(child, askedMember(asked, at), visit)})
		}
	default:
		switch inner := children[0].Columns(); {
		case len(inner) == 2 && asked.Kind == schema.Map && inner[0].Required():
			t = schema.MapOf(storedType(inner[0], asked.Member(0), visit), storedType(inner[1], asked.Member(1), visit))
		case len(inner) == 1 && children[0].Name() != "array":
			t = schema.ArrayOf(storedType(inner[0], askedMember(asked, 0), visit))
		default:
			t = storedType(children[0], asked, visit)
		}
	}
	t.NotNull = true
	return t
}

var (
	physicalForms = map[parquet.Kind]form{
		parquet.Boolean: asBoolean, parquet.Int32: asInt32, parquet.Int64: asInt64, parquet.Int96: asInt96, parquet.Float: asFloat,
		parquet.Double: asDouble, parquet.ByteArray: asBytes, parquet.FixedLenByteArray: asBytes,
	}
	physicalKinds = map[form]schema.Kind{asBoolean: schema.Boolean, asInt32: schema.Int, asInt64: schema.BigInt, asFloat: schema.Float, asDouble: schema.Double}
	signedKinds   = map[int8]schema.Kind{8: schema.TinyInt, 16: schema.SmallInt, 32: schema.Int, 64: schema.BigInt}
	stampForms    = map[time.Duration]form{time.Millisecond: asInt64, time.Microsecond: asMicros, time.Nanosecond: asNanos}
	timeForms     = map[time.Duration]form{time.Millisecond: asInt32, time.Microsecond: asTimeMicros, time.Nanosecond: asTimeNanos}
)

func leafType(column *parquet.Column, asked *schema.Type) (schema.Type, form) {
	if holdsOnlyNulls(column) && !asked.Kind.IsNested() {
		return *asked, asInt32
	}
	f := physicalForms[column.Type().Kind()]
	askedOr := func(fits bool, kind schema.Kind, precision int) schema.Type {
		if fits {
			return *asked
		}
		return schema.Type{Kind: kind, Precision: precision}
	}
	switch logical := logicalType(column).(type) {
	case *format.DecimalType:
		if f == asBytes {
			f = asFixed
		}
		return schema.Type{Kind: schema.Decimal, Precision: int(logical.Precision), Scale: int(logical.Scale)}, f
	case *format.DateType:
		return schema.Type{Kind: schema.Date}, f
	case *format.TimeType:
		return askedOr(asked.Kind == schema.Time, schema.Time, 3), timeForms[logical.Unit.Value.Duration()]
	case *format.TimestampType:
		return askedOr(asked.Kind.IsTimestamp(), schema.Timestamp, 9), stampForms[logical.Unit.Value.Duration()]
	case *format.StringType:
		return askedOr(asked.Kind.IsText() || asked.Kind.IsBytes(), schema.VarChar, schema.Unbounded), f
	case *format.IntType:
		switch {
		case logical.IsSigned && logical.BitWidth == 32 && asked.Kind == schema.Time:
			return *asked, f // It has a twin.
		case logical.IsSigned:
			return schema.Type{Kind: signedKinds[logical.BitWidth]}, f
		case f == asInt32:
			return schema.Type{Kind: signedKinds[2*logical.BitWidth]}, asUint32
		}
		return schema.Type{Kind: schema.Decimal, Precision: value.SmallDigits + 2}, asUint64
	}
	switch f {
	case asBytes:
		return askedOr(asked.Kind.IsText() || asked.Kind.IsBytes(), schema.VarBinary, schema.Unbounded), f
	case asInt96:
		return askedOr(asked.Kind.IsTimestamp(), schema.Timestamp, 9), f
	}
	return schema.Type{Kind: physicalKinds[f]}, f
}
