// Package seqgroup decides which of two events of a key is the newer, by comparing their sequence fields. An event is a
// row on its way to a table. The sequence fields are the columns that a table's option fields.<columns>.sequence-group
// or sequence.field names for that purpose.
//
// A stamp is the values of an event's sequence fields, encoded as a string. A stored row keeps stamps beside its
// columns, so that later events can be compared with an event whose sequence fields the columns no longer show.
//
// The package does no I/O. An Order is immutable, so goroutines may share it.
package seqgroup

import (
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// stackFields is how many sequence fields a stamp can have before handling the stamp allocates memory.
const stackFields = 4

// Order compares events by one sequence field after another. NULL is the oldest value, whether a field is ascending or
// descending. The zero Order has no fields, so all events tie, and the order of their arrival decides.
type Order struct {
	fields []sequenceField
}

type sequenceField struct {
	// column is the field's index in a row.
	column int
	// id identifies the field in all versions of the table's schema.
	id       int
	dataType *schema.Type
	// sign is 1 if higher values are newer, and -1 if lower values are.
	sign int
}

func (f *sequenceField) compare(a, b value.Value) int {
	order := value.Compare(f.dataType, a, b)
	if a.Valid && b.Valid {
		order *= f.sign
	}
	return order
}

// Then returns a new order that compares as o does, and breaks ties by further columns.
func (o Order) Then(fields schema.Fields, columns []int, descending bool) Order {
	sign := 1
	if descending {
		sign = -1
	}
	extended := slices.Clone(o.fields)
	for _, column := range columns {
		field := &fields[column]
		extended = append(extended, sequenceField{column: column, id: field.ID, dataType: &field.Type, sign: sign})
	}
	return Order{extended}
}

// First returns the order that compares only the first count fields.
func (o Order) First(count int) Order { return Order{o.fields[:count]} }

// IsArrival reports whether the order has no fields, which leaves events in the order of their arrival.
func (o Order) IsArrival() bool { return len(o.fields) == 0 }

// IsAscending reports whether higher values are newer in all fields.
func (o Order) IsAscending() bool {
	return !slices.ContainsFunc(o.fields, func(field sequenceField) bool { return field.sign < 0 })
}

// Columns returns the columns of the sequence fields, in the order in which they are compared.
func (o Order) Columns() (columns []int) {
	for _, field := range o.fields {
		columns = append(columns, field.column)
	}
	return columns
}

// HasColumn reports whether a column is one of the sequence fields.
func (o Order) HasColumn(column int) bool {
	return slices.ContainsFunc(o.fields, func(field sequenceField) bool { return field.column == column })
}

// Compare compares two rows. The result is positive if a is newer, negative if b is newer, and 0 if they tie.
func (o Order) Compare(a, b []value.Value) int {
	for i := range o.fields {
		field := &o.fields[i]
		if order := field.compare(a[field.column], b[field.column]); order != 0 {
			return order
		}
	}
	return 0
}

// Stamp encodes the values of a row's sequence fields. The result is never empty.
func (o Order) Stamp(row []value.Value) string {
	values := make([]value.Value, 0, stackFields)
	for _, field := range o.fields {
		values = append(values, row[field.column])
	}
	return value.Nest(values).S
}

// CompareStamps compares two stamps as Compare compares their rows. The empty string is a stamp of nulls.
func (o Order) CompareStamps(a, b string) int {
	aValues := value.Text(a).Members(make([]value.Value, 0, stackFields))
	bValues := value.Text(b).Members(make([]value.Value, 0, stackFields))
	for i := range o.fields {
		if order := o.fields[i].compare(valueOrNull(aValues, i), valueOrNull(bValues, i)); order != 0 {
			return order
		}
	}
	return 0
}

func valueOrNull(values []value.Value, i int) value.Value {
	if i < len(values) {
		return values[i]
	}
	return value.Value{}
}

// FormatStamp returns the values of a stamp as text for a message, such as `7, "eu"`.
func (o Order) FormatStamp(stamp string) string {
	values := value.Text(stamp).Members(nil)
	texts := make([]string, len(o.fields))
	for i, field := range o.fields {
		texts[i] = string(value.AppendJSON(nil, field.dataType, valueOrNull(values, i)))
	}
	return strings.Join(texts, ", ")
}

// StampConverter returns a function that converts the stamps of an order from an earlier schema to o's types. It
// reports false if the two orders differ in their fields or directions, since the earlier stamps then mean nothing.
func (o Order) StampConverter(earlier Order) (convert func(stamp string) string, ok bool) {
	sameField := func(a, b sequenceField) bool { return a.id == b.id && a.sign == b.sign }
	if !slices.EqualFunc(o.fields, earlier.fields, sameField) {
		return nil, false
	}
	conversions := make([]value.Conversion, len(o.fields))
	typesChanged := false
	for i, field := range o.fields {
		conversions[i], _ = value.Converter(earlier.fields[i].dataType, field.dataType)
		typesChanged = typesChanged || conversions[i] != nil
	}
	return func(stamp string) string {
		if !typesChanged || stamp == "" {
			return stamp
		}
		values := value.Text(stamp).Members(nil)
		for i := range values {
			values[i] = conversions[i].Apply(values[i])
		}
		return value.Nest(values).S
	}, true
}
