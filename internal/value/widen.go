package value

import (
	"slices"

	"merger/schema"
)

// integerDigits holds the digits of the largest value of each integer type.
var integerDigits = map[schema.Kind]int{schema.TinyInt: 3, schema.SmallInt: 5, schema.Int: 10, schema.BigInt: 19}

// Widens reports whether the type to can hold every value of the type from without changing its meaning. It is for
// types that are not nested, and it ignores NOT NULL.
func Widens(from, to schema.Type) bool {
	source := from.Kind
	target := to.Kind
	switch {
	case source.IsInteger() && target.IsInteger(), source.IsFloat() && target.IsFloat():
		return source <= target
	case source.IsInteger() && target.IsFloat():
		// A FLOAT holds integers of up to 24 bits exactly, and a DOUBLE those of up to 53 bits.
		return source <= schema.SmallInt || (source == schema.Int && target == schema.Double)
	case source.IsInteger() && target == schema.Decimal:
		return integerDigits[source] <= to.Precision-to.Scale
	case source == schema.Decimal && target == schema.Decimal:
		return from.Scale <= to.Scale && from.Precision-from.Scale <= to.Precision-to.Scale
	case source == target && (source == schema.Char || source == schema.Binary):
		return from.Precision == to.Precision // Paimon would pad the old values to a greater length.
	case source.IsText() && target == schema.VarChar,
		source.IsBytes() && target == schema.VarBinary,
		source == target && !source.IsNested():
		return from.Precision <= to.Precision
	}
	return source == schema.Date && target == schema.Timestamp
}

// Wider returns the type to which a column should be widened so that it can also take values of another type, as schema
// evolution needs. It returns the column's own type if that is wide enough, or if no safe widening exists.
func Wider(column, other schema.Type) schema.Type {
	wholeDigits := func(t schema.Type) int { return max(integerDigits[t.Kind], t.Precision-t.Scale) }
	wider := other
	switch {
	case Widens(other, column):
		return column
	case column.Kind.IsTimestamp() && other.Kind.IsTimestamp():
		wider = schema.Type{Kind: column.Kind, Precision: other.Precision}
	case !column.Kind.IsNumber() || !other.Kind.IsNumber(),
		column.Kind.IsFloat() && !other.Kind.IsFloat(),
		column.Kind == schema.Decimal && other.Kind.IsFloat():
		return column
	case column.Kind == schema.BigInt && other.Kind.IsFloat():
		// A DOUBLE cannot hold every BIGINT, but DECIMAL(38, 18) can, and it has room for a fraction.
		wider = schema.Type{Kind: schema.Decimal, Precision: MaxDigits, Scale: 18}
	case other.Kind.IsFloat():
		wider = schema.Type{Kind: schema.Double}
	case column.Kind == schema.Decimal || other.Kind == schema.Decimal:
		scale := max(column.Scale, other.Scale)
		precision := min(MaxDigits, scale+max(wholeDigits(column), wholeDigits(other)))
		wider = schema.Type{Kind: schema.Decimal, Precision: precision, Scale: scale}
	}
	wider.NotNull = column.NotNull
	if !Widens(column, wider) {
		return column
	}
	return wider
}

// Conversion converts a value that is not NULL from a column's old type to its new type. A nil Conversion changes
// nothing.
type Conversion func(Value) Value

// Apply converts v. Unlike a direct call, it accepts a nil Conversion and a NULL.
func (c Conversion) Apply(v Value) Value {
	if c == nil || !v.Valid {
		return v
	}
	return c(v)
}

// Converter returns the Conversion from a column's old type to its new type. It reports false if the new type cannot
// hold all values of the old type. The fields of a ROW are matched by their ids.
func Converter(from, to *schema.Type) (Conversion, bool) {
	source := from.Kind
	target := to.Kind
	switch {
	case source != target && (source.IsNested() || target.IsNested()):
		return nil, false
	case source == schema.Row:
		columns, ok := NewColumnMap(from.Fields, to.Fields)
		if !ok || columns.isIdentity() {
			return nil, ok
		}
		return func(v Value) Value {
			return Nest(columns.Apply(make([]Value, len(to.Fields)), v.Members(nil)))
		}, true
	case source.IsNested():
		return memberConverter(from, to)
	case !Widens(*from, *to):
		return nil, false
	case source.IsInteger() && target.IsFloat():
		return func(v Value) Value { return Float(float64(v.N)) }, true
	case target == schema.Decimal && to.Scale != from.Scale:
		return func(v Value) Value { return v.Rescale(to.Scale-from.Scale, to.Precision) }, true
	case source == schema.Date && target != source:
		return func(v Value) Value { return Int(v.N * MillisPerDay) }, true
	}
	return nil, true
}

// memberConverter is Converter for two ARRAY types or two MAP types.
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

// ColumnMap converts rows from an old version of a schema to a newer version. It matches columns by their field ids, so
// it follows renames and changes of order.
type ColumnMap struct {
	// Width is the number of columns in the old schema.
	Width int
	// from gives the old index of each new column, or -1 for a column that has been added.
	from []int
	// convert gives the conversion of each new column.
	convert []Conversion
}

// NewColumnMap returns the map between two lists of columns. It reports false if a column's type has changed in a way
// that is not a widening.
func NewColumnMap(from, to schema.Fields) (*ColumnMap, bool) {
	m := &ColumnMap{Width: len(from), from: make([]int, len(to)), convert: make([]Conversion, len(to))}
	for i := range to {
		m.from[i] = from.IndexOfID(to[i].ID)
		if m.from[i] < 0 {
			continue
		}
		convert, ok := Converter(&from[m.from[i]].Type, &to[i].Type)
		if !ok {
			return nil, false
		}
		m.convert[i] = convert
	}
	return m, true
}

// isIdentity reports whether the map leaves every row unchanged.
func (m *ColumnMap) isIdentity() bool {
	for i, from := range m.from {
		if from != i {
			return false
		}
	}
	return m.Width == len(m.from) && !slices.ContainsFunc(m.convert, func(c Conversion) bool { return c != nil })
}

// Apply converts a row of the old schema into dst, and returns dst. Columns that have been added are NULL.
func (m *ColumnMap) Apply(dst, row []Value) []Value {
	for i, from := range m.from {
		dst[i] = Value{}
		if from >= 0 {
			dst[i] = m.convert[i].Apply(row[from])
		}
	}
	return dst
}
