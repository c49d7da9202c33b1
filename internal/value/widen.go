package value

import (
	"slices"

	"merger/schema"
)

// integerDigits holds the digits of the largest value of each integer type.
var integerDigits = map[schema.Kind]int{schema.TinyInt: 3, schema.SmallInt: 5, schema.Int: 10, schema.BigInt: 19}

// Widens reports whether every value of one atomic type is one of another, unchanged. NOT NULL plays no part.
func Widens(from, to schema.Type) bool {
	switch f, t := from.Kind, to.Kind; {
	case f.IsInteger() && t.IsInteger(), f.IsFloat() && t.IsFloat():
		return f <= t
	case f.IsInteger() && t.IsFloat():
		return f <= schema.SmallInt || (f == schema.Int && t == schema.Double)
	case f.IsInteger() && t == schema.Decimal:
		return integerDigits[f] <= to.Precision-to.Scale
	case f == schema.Decimal && t == f:
		return from.Scale <= to.Scale && from.Precision-from.Scale <= to.Precision-to.Scale
	case f == schema.Char && t == f, f == schema.Binary && t == f:
		return from.Precision == to.Precision // Paimon pads the shorter.
	case f.IsText() && t == schema.VarChar, f.IsBytes() && t == schema.VarBinary, f == t && !f.IsNested():
		return from.Precision <= to.Precision
	}
	return from.Kind == schema.Date && to.Kind == schema.Timestamp
}

// Wider returns a type that a column of one type can become, so as to take the values of another too. If the two are of
// different families, it returns the first.
func Wider(column, other schema.Type) schema.Type {
	digits := func(t schema.Type) int { return max(integerDigits[t.Kind], t.Precision-t.Scale) }
	wider := other
	k := column.Kind
	o := other.Kind
	switch {
	case Widens(other, column):
		return column
	case k.IsTimestamp() && o.IsTimestamp():
		wider = schema.Type{Kind: k, Precision: other.Precision}
	case !k.IsNumber() || !o.IsNumber(), k.IsFloat() && !o.IsFloat(), k == schema.Decimal && o.IsFloat():
		return column
	case k == schema.BigInt && o.IsFloat():
		wider = schema.Type{Kind: schema.Decimal, Precision: MaxDigits, Scale: MaxDigits - integerDigits[k] - 1}
	case o.IsFloat():
		wider = schema.Type{Kind: schema.Double}
	case k == schema.Decimal || o == schema.Decimal:
		scale := max(column.Scale, other.Scale)
		wider = schema.Type{Kind: schema.Decimal, Precision: min(MaxDigits, scale+max(digits(column), digits(other))), Scale: scale}
	}
	wider.NotNull = column.NotNull
	if !Widens(column, wider) {
		return column
	}
	return wider
}

// Conversion turns a value that is not null into one of a later type. Nil leaves it as it is.
type Conversion func(Value) Value

// Apply converts any value.
func (c Conversion) Apply(v Value) Value {
	if c == nil || !v.Valid {
		return v
	}
	return c(v)
}

// Converter returns the Conversion between two types that a column has had. It reports false if the second cannot hold
// all values of the first. The fields of a ROW are matched by id.
func Converter(from, to *schema.Type) (Conversion, bool) {
	switch f, t := from.Kind, to.Kind; {
	case f != t && (f.IsNested() || t.IsNested()):
		return nil, false
	case f == schema.Row:
		columns, ok := NewColumnMap(from.Fields, to.Fields)
		if !ok || columns.isIdentity() {
			return nil, ok
		}
		return func(v Value) Value { return Nest(columns.Apply(make([]Value, len(to.Fields)), v.Members(nil))) }, true
	case f.IsNested():
		return memberConverter(from, to)
	case !Widens(*from, *to):
		return nil, false
	case f.IsInteger() && t.IsFloat():
		return func(v Value) Value { return Float(float64(v.N)) }, true
	case t == schema.Decimal && to.Scale != from.Scale:
		return func(v Value) Value { return v.Rescale(to.Scale-from.Scale, to.Precision) }, true
	case f == schema.Date && t != f:
		return func(v Value) Value { return Int(v.N * MillisPerDay) }, true
	}
	return nil, true
}

func memberConverter(from, to *schema.Type) (Conversion, bool) {
	members := make([]Conversion, len(to.Fields))
	changes := false
	for i := range members {
		var ok bool
		members[i], ok = Converter(from.Member(i), to.Member(i))
		if !ok {
			return nil, false
		}
		changes = changes || members[i] != nil
	}
	if !changes {
		return nil, true
	}
	return func(v Value) Value {
		values := v.Members(nil)
		for i := range values {
			values[i] = members[i%len(members)].Apply(values[i])
		}
		return Nest(values)
	}, true
}

// ColumnMap turns the rows of one list of columns into those of a later one, by field id.
type ColumnMap struct {
	// Width is the number of columns that it takes.
	Width   int
	from    []int
	convert []Conversion
}

// NewColumnMap reports false if a column's type has changed other than by widening.
func NewColumnMap(from, to schema.Fields) (*ColumnMap, bool) {
	m := &ColumnMap{Width: len(from), from: make([]int, len(to)), convert: make([]Conversion, len(to))}
	for i := range to {
		ok := true
		m.from[i] = from.IndexOfID(to[i].ID)
		if m.from[i] >= 0 {
			m.convert[i], ok = Converter(&from[m.from[i]].Type, &to[i].Type)
		}
		if !ok {
			return nil, false
		}
	}
	return m, true
}

// isIdentity reports whether rows stay as they are.
func (m *ColumnMap) isIdentity() bool {
	for i, from := range m.from {
		if from != i {
			return false
		}
	}
	return m.Width == len(m.from) && !slices.ContainsFunc(m.convert, func(c Conversion) bool { return c != nil })
}

// Apply fills dst from row, and returns it. A column that row lacks is null.
func (m *ColumnMap) Apply(dst, row []Value) []Value {
	for i, from := range m.from {
		dst[i] = (Value{})
		if from >= 0 {
			dst[i] = m.convert[i].Apply(row[from])
		}
	}
	return dst
}
