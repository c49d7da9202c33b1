package datafile

import (
	"slices"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"merger/internal/value"
	"merger/schema"
)

// Parquet writers differ in which columns they make optional, in how they nest lists, and in the physical types of
// decimals and times. So merger derives a column's type from the file's own schema. The type that the caller asks for
// decides only what the file leaves open, such as whether bytes are text.
//
// A leaf is a Parquet column of values that are not nested. Its form is how the file represents those values, such as
// an INT64 of microseconds for a timestamp.

// numberedByPosition returns a copy of a type in which the id of each ROW field is the field's position. storedType
// matches each ROW field in the file with a field of that copy by name, and gives it the same id. So value.Converter,
// which matches the fields of two types by id, pairs up the fields of the same name.
func numberedByPosition(t schema.Type) schema.Type {
	t.Fields = slices.Clone(t.Fields)
	for i := range t.Fields {
		t.Fields[i].ID = i
		t.Fields[i].Type = numberedByPosition(t.Fields[i].Type)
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
	_, isNullType := logicalType(column).(*format.NullType)
	return isNullType
}

// storedType returns the type that a column has in the file, and calls visit with each of the column's leaves, in
// order.
func storedType(column *parquet.Column, asked *schema.Type, visit func(*parquet.Column, form)) (t schema.Type) {
	if column.Repeated() {
		t = schema.ArrayOf(presentType(column, askedMember(asked, 0), visit))
	} else {
		t = presentType(column, asked, visit)
	}
	t.NotNull = !column.Optional()
	return t
}

// askedMember returns the type that the caller asks for in member i of a nested column, or the zero type if there is no
// such member.
func askedMember(asked *schema.Type, i int) *schema.Type {
	if i < 0 || i >= len(asked.Fields) {
		return &schema.Type{}
	}
	return asked.Member(i)
}

// presentType is like storedType, but ignores whether the column itself is optional or repeated.
func presentType(column *parquet.Column, asked *schema.Type, visit func(*parquet.Column, form)) (t schema.Type) {
	children := column.Columns()
	// Parquet stores a list or a map as a group with a single repeated child.
	isCollection := len(children) == 1 && children[0].Repeated() && asked.Kind != schema.Row
	switch {
	case column.Leaf():
		var f form
		t, f = leafType(column, asked)
		visit(column, f)
	case isCollection:
		t = collectionType(children[0], asked, visit)
	default:
		t.Kind = schema.Row
		for _, child := range children {
			at := schema.Fields(asked.Fields).Index(child.Name())
			childType := storedType(child, askedMember(asked, at), visit)
			t.Fields = append(t.Fields, schema.Field{ID: at, Name: child.Name(), Type: childType})
		}
	}
	t.NotNull = true
	return t
}

// collectionType returns the type of a list or a map, given its repeated child.
func collectionType(repeated *parquet.Column, asked *schema.Type, visit func(*parquet.Column, form)) schema.Type {
	members := repeated.Columns()
	switch {
	case len(members) == 2 && asked.Kind == schema.Map && members[0].Required():
		keyType := storedType(members[0], asked.Member(0), visit)
		valueType := storedType(members[1], asked.Member(1), visit)
		return schema.MapOf(keyType, valueType)
	case len(members) == 1 && repeated.Name() != "array":
		return schema.ArrayOf(storedType(members[0], askedMember(asked, 0), visit))
	default:
		// In the legacy two-level layout of a list, the repeated child is itself the element.
		return storedType(repeated, asked, visit)
	}
}

var (
	// physicalForms gives the form of a leaf whose logical type does not say otherwise.
	physicalForms = map[parquet.Kind]form{
		parquet.Boolean: asBoolean, parquet.Int32: asInt32, parquet.Int64: asInt64, parquet.Int96: asInt96,
		parquet.Float: asFloat, parquet.Double: asDouble, parquet.ByteArray: asBytes,
		parquet.FixedLenByteArray: asBytes,
	}
	// physicalKinds gives the SQL type of a leaf that has no logical type.
	physicalKinds = map[form]schema.Kind{
		asBoolean: schema.Boolean, asInt32: schema.Int, asInt64: schema.BigInt,
		asFloat: schema.Float, asDouble: schema.Double,
	}
	// signedKinds gives the SQL type of a signed integer, by its width in bits.
	signedKinds = map[int8]schema.Kind{8: schema.TinyInt, 16: schema.SmallInt, 32: schema.Int, 64: schema.BigInt}
	// timestampForms gives the form of a timestamp, by its unit.
	timestampForms = map[time.Duration]form{
		time.Millisecond: asInt64, time.Microsecond: asMicros, time.Nanosecond: asNanos,
	}
	// timeForms gives the form of a TIME, by its unit.
	timeForms = map[time.Duration]form{
		time.Millisecond: asInt32, time.Microsecond: asTimeMicros, time.Nanosecond: asTimeNanos,
	}
)

// leafType returns the SQL type and the form of a leaf column.
func leafType(column *parquet.Column, asked *schema.Type) (schema.Type, form) {
	if holdsOnlyNulls(column) && !asked.Kind.IsNested() {
		return *asked, asInt32
	}
	f := physicalForms[column.Type().Kind()]
	// askedOr returns the type that the caller asks for if the leaf fits it, and otherwise the given fallback.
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
		return askedOr(asked.Kind.IsTimestamp(), schema.Timestamp, 9), timestampForms[logical.Unit.Value.Duration()]
	case *format.StringType:
		return askedOr(asked.Kind.IsText() || asked.Kind.IsBytes(), schema.VarChar, schema.Unbounded), f
	case *format.IntType:
		switch {
		case logical.IsSigned && logical.BitWidth == 32 && asked.Kind == schema.Time:
			// A file that Iceberg's readers can read too has each TIME column twice. This is the copy for Paimon's
			// readers, which holds milliseconds as plain integers.
			return *asked, f
		case logical.IsSigned:
			return schema.Type{Kind: signedKinds[logical.BitWidth]}, f
		case f == asInt32:
			// An unsigned integer becomes the signed type of twice the width, or a DECIMAL if there is none.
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
