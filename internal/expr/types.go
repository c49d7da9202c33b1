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

func isTemporal(k schema.Kind) bool { return k == schema.Date || k == schema.Time || k.IsTimestamp() }

func decimalType(precision, scale int) schema.Type {
	return schema.Type{Kind: schema.Decimal, Precision: precision, Scale: scale}
}

var integerDigits = map[schema.Kind]int{schema.TinyInt: 3, schema.SmallInt: 5, schema.Int: 10, schema.BigInt: 19}

// asDecimal returns the DECIMAL that holds an integer or decimal type.
func asDecimal(t schema.Type) schema.Type {
	if t.Kind.IsInteger() {
		return decimalType(integerDigits[t.Kind], 0)
	}
	return t.Nullable()
}

// Common returns the narrowest type that holds the values of two others.
func Common(at sql.Pos, a, b schema.Type) schema.Type {
	t, ok := common(a, b)
	if !ok {
		at.Fail("CAST one of them to the other's type", "%s and %s have no type in common", a.Nullable(), b.Nullable())
	}
	return t
}

func common(a, b schema.Type) (schema.Type, bool) {
	a, b = a.Nullable(), b.Nullable()
	if a.Kind > b.Kind && !a.Kind.IsNested() {
		a, b = b, a
	}
	switch x, y := a.Kind, b.Kind; {
	case y == schema.Null:
		return a, true
	case x == schema.Null, a.Equal(b):
		return b, true
	case x.IsNumber() && y.IsNumber():
		return commonNumber(a, b), true
	case x.IsText() && y.IsText():
		return schema.Type{Kind: schema.VarChar, Precision: max(a.Precision, b.Precision)}, true
	case x.IsBytes() && y.IsBytes():
		return schema.Type{Kind: schema.VarBinary, Precision: max(a.Precision, b.Precision)}, true
	case x == schema.Time && y == x, (x == schema.Date || x.IsTimestamp()) && y.IsTimestamp():
		return schema.Type{Kind: y, Precision: max(a.Precision, b.Precision)}, true
	case x != y || len(a.Fields) != len(b.Fields):
		return a, false
	}
	a.Fields = slices.Clone(a.Fields)
	a.Precision = 0
	for i := range a.Fields {
		var ok bool
		a.Fields[i].Type, ok = common(*a.Member(i), *b.Member(i))
		if !ok {
			return a, false
		}
	}
	return a, true
}

// commonNumber takes its types in the order of their kinds.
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
