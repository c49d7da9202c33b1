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
	if a, b = a.Nullable(), b.Nullable(); a.Kind > b.Kind && !a.Kind.IsNested() {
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
	a.Fields, a.Precision = slices.Clone(a.Fields), 0
	for i := range a.Fields {
		var ok bool
		if a.Fields[i].Type, ok = common(*a.Member(i), *b.Member(i)); !ok {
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

// assignable reports whether INSERT converts between two types without a CAST.
func assignable(from, to *schema.Type) bool {
	x, y := from.Kind, to.Kind
	switch {
	case x == schema.Null:
		return true
	case x.IsNumber() && y.IsNumber():
		return x <= y || (x == schema.Decimal && y.IsFloat())
	case x.IsNested():
		return x == y && slices.EqualFunc(from.Fields, to.Fields, func(a, b schema.Field) bool { return assignable(&a.Type, &b.Type) })
	case x.IsTimestamp():
		return y.IsTimestamp() || (x == schema.Timestamp && isTemporal(y))
	}
	return x == y || (x.IsText() && y.IsText()) || (x.IsBytes() && y.IsBytes())
}

// Assign returns e as a column stores it. A literal may also fill a narrower column, as long as it fits.
func (s Session) Assign(at sql.Pos, e *Expr, column schema.Field) *Expr {
	if !assignable(&e.Type, &column.Type) && !fitsLiterally(e, column.Type) {
		at.Fail("write CAST(… AS "+column.Type.Nullable().String()+"), and check the order: columns match by position",
			"the column %s is %s, and cannot take %s", column.Name, column.Type.Nullable(), e.Type.Nullable())
	}
	return mapped(column.Type, s.Cast(at, e, column.Type), storable(at, column.Name, &column.Type))
}

func fitsLiterally(e *Expr, t schema.Type) bool {
	v, constant := e.AsConstant()
	return constant && ((e.Type.Kind.IsInteger() && t.Kind.IsInteger() && value.Wrap(v.N, t.Kind) == v.N) ||
		(e.Type.Kind == schema.Double && t.Kind == schema.Float))
}

// storable returns what makes a value of type t the one that a data file gives back, or nil if it is already. Local
// state would otherwise differ from a rebuild.
func storable(at sql.Pos, column string, t *schema.Type) conversion {
	switch {
	case t.Kind.IsTimestamp() && t.Precision <= 6:
		unit := int32(1e6)
		if t.Precision > 3 {
			unit = 1e3
		}
		return func(_ *Env, v value.Value) value.Value {
			v.Nanos -= v.Nanos % unit
			return v
		}
	case !t.Kind.IsNested():
		return nil
	case t.IsVector():
		return func(env *Env, v value.Value) value.Value {
			if v.Len() != t.Precision || slices.Contains(env.members(v), value.Value{}) {
				return env.fail(at, "the column %s takes vectors of %d elements, none of them null, and this one has %d", column, t.Precision, v.Len())
			}
			return v
		}
	}
	members, required := make([]conversion, len(t.Fields)), make([]bool, len(t.Fields))
	for i := range members {
		members[i], required[i] = storable(at, column, t.Member(i)), t.Member(i).NotNull || (t.Kind == schema.Map && i == 0)
	}
	convert := eachMember(members)
	if !slices.Contains(required, true) {
		return convert
	}
	return func(env *Env, v value.Value) value.Value {
		for i, m := range env.members(v) {
			if !m.Valid && required[i%len(required)] {
				return env.fail(at, "the column %s holds a null as a map's key or a NOT NULL member; fill it with COALESCE", column)
			}
		}
		if convert != nil {
			return convert(env, v)
		}
		return v
	}
}

// eachMember returns the conversion of a nested value whose members take the given ones in turn. Nil changes nothing.
func eachMember(conversions []conversion) conversion {
	if !slices.ContainsFunc(conversions, func(f conversion) bool { return f != nil }) {
		return nil
	}
	return func(env *Env, v value.Value) value.Value {
		members := v.Members(nil)
		for i, m := range members {
			if f := conversions[i%len(conversions)]; f != nil && m.Valid {
				members[i] = f(env, m)
			}
		}
		return value.Nest(members)
	}
}
