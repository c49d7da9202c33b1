package expr

import (
	"slices"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

var (
	booleanType   = schema.Type{Kind: schema.Boolean}
	intType       = schema.Type{Kind: schema.Int}
	bigIntType    = schema.Type{Kind: schema.BigInt}
	doubleType    = schema.Type{Kind: schema.Double}
	stringType    = value.StringType
	bytesType     = value.BytesType
	dateType      = schema.Type{Kind: schema.Date}
	timeType      = schema.Type{Kind: schema.Time}
	timestampType = schema.Type{Kind: schema.Timestamp, Precision: 3}
	instantType   = schema.Type{Kind: schema.TimestampLTZ, Precision: 3}
)

// isTemporal reports whether a kind is DATE, TIME or one of the two timestamps.
func isTemporal(k schema.Kind) bool { return k == schema.Date || k == schema.Time || k.IsTimestamp() }

func decimalType(precision, scale int) schema.Type {
	return schema.Type{Kind: schema.Decimal, Precision: precision, Scale: scale}
}

// integerDigits gives the number of digits in the largest value of each integer kind.
var integerDigits = map[schema.Kind]int{schema.TinyInt: 3, schema.SmallInt: 5, schema.Int: 10, schema.BigInt: 19}

// asDecimal returns the DECIMAL type that holds all values of an integer or decimal type.
func asDecimal(t schema.Type) schema.Type {
	if t.Kind.IsInteger() {
		return decimalType(integerDigits[t.Kind], 0)
	}
	return t.Nullable()
}

// Common returns the narrowest type that holds the values of both a and b. It fails if there is no such type.
func Common(at sql.Pos, a, b schema.Type) schema.Type {
	t, ok := common(a, b)
	if !ok {
		at.Fail("CAST one of them to the other's type", "%s and %s have no type in common", a.Nullable(), b.Nullable())
	}
	return t
}

// common is Common, but reports false instead of failing.
func common(a, b schema.Type) (schema.Type, bool) {
	a = a.Nullable()
	b = b.Nullable()
	// Sorting the two types by kind halves the number of cases.
	if a.Kind > b.Kind && !a.Kind.IsNested() {
		a, b = b, a
	}
	precision := max(a.Precision, b.Precision)
	switch {
	case b.Kind == schema.Null:
		return a, true
	case a.Kind == schema.Null, a.Equal(b):
		return b, true
	case a.Kind.IsNumber() && b.Kind.IsNumber():
		return commonNumber(a, b), true
	case a.Kind.IsText() && b.Kind.IsText():
		return schema.Type{Kind: schema.VarChar, Precision: precision}, true
	case a.Kind.IsBytes() && b.Kind.IsBytes():
		return schema.Type{Kind: schema.VarBinary, Precision: precision}, true
	case a.Kind == schema.Time && b.Kind == schema.Time,
		(a.Kind == schema.Date || a.Kind.IsTimestamp()) && b.Kind.IsTimestamp():
		return schema.Type{Kind: b.Kind, Precision: precision}, true
	case a.Kind != b.Kind || len(a.Fields) != len(b.Fields):
		return a, false
	}
	return commonNested(a, b)
}

// commonNested finds the common type of each pair of fields. The fields keep the names that they have in a.
func commonNested(a, b schema.Type) (schema.Type, bool) {
	t := a
	t.Fields = slices.Clone(a.Fields)
	t.Precision = 0 // Two different VECTOR types have only an ARRAY in common.
	for i := range t.Fields {
		fieldType, ok := common(*a.Member(i), *b.Member(i))
		if !ok {
			return a, false
		}
		t.Fields[i].Type = fieldType
	}
	return t, true
}

// commonNumber returns the common type of two numeric types. The kind of a must not come after the kind of b in the
// order TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL.
func commonNumber(a, b schema.Type) schema.Type {
	switch {
	case b.Kind != schema.Decimal:
		return b
	case a.Kind.IsFloat():
		return doubleType
	}
	a = asDecimal(a)
	whole := max(a.Precision-a.Scale, b.Precision-b.Scale)
	scale := min(max(a.Scale, b.Scale), value.MaxDigits-whole)
	return decimalType(whole+scale, scale)
}

// sameType reports whether two types are equal but for their outermost NOT NULL.
func sameType(a, b schema.Type) bool { return a.Nullable().Equal(b.Nullable()) }
