// Package seqgroup orders the events of a key by their sequence fields. It does no I/O.
package seqgroup

import (
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// stampFieldsInline is how many sequence fields compare without an allocation.
const stampFieldsInline = 4

// Order compares events field by field. NULL is the oldest value in either direction. With no fields, all events tie,
// which leaves the order to their arrival.
type Order struct {
	fields []orderField
}

type orderField struct {
	column, id int
	typ        *schema.Type
	sign       int
}

// Then returns the order that breaks o's ties by further columns.
func (o Order) Then(fields schema.Fields, columns []int, descending bool) Order {
	sign := 1
	if descending {
		sign = -1
	}
	o.fields = o.fields[:len(o.fields):len(o.fields)]
	for _, column := range columns {
		o.fields = append(o.fields, orderField{column, fields[column].ID, &fields[column].Type, sign})
	}
	return o
}

// First returns the order by the first of its fields alone.
func (o Order) First(count int) Order { return Order{o.fields[:count]} }

// IsArrival reports whether the order has no fields.
func (o Order) IsArrival() bool { return len(o.fields) == 0 }

// Reads reports whether a column is one of the order's fields.
func (o Order) Reads(column int) bool {
	return slices.ContainsFunc(o.fields, func(f orderField) bool { return f.column == column })
}

// StampConverter returns what turns the stamps of an order from an earlier definition of the table into this one's. It
// reports false if they are orders by different columns.
func (o Order) StampConverter(earlier Order) (func(string) string, bool) {
	if !slices.EqualFunc(o.fields, earlier.fields, func(a, b orderField) bool { return a.id == b.id && a.sign == b.sign }) {
		return nil, false
	}
	conversions := make([]value.Conversion, len(o.fields))
	for i, f := range o.fields {
		conversions[i], _ = value.Converter(earlier.fields[i].typ, f.typ)
	}
	changes := slices.ContainsFunc(conversions, func(c value.Conversion) bool { return c != nil })
	return func(stamp string) string {
		if !changes || stamp == "" {
			return stamp
		}
		values := value.Text(stamp).Members(nil)
		for i := range values {
			values[i] = conversions[i].Apply(values[i])
		}
		return value.Nest(values).S
	}, true
}

func (f *orderField) compare(a, b value.Value) int {
	order := value.Compare(f.typ, a, b)
	if a.Valid && b.Valid {
		order *= f.sign
	}
	return order
}

// Compare orders two rows. It is positive if a is newer.
func (o Order) Compare(a, b []value.Value) int {
	for i := range o.fields {
		f := &o.fields[i]
		if order := f.compare(a[f.column], b[f.column]); order != 0 {
			return order
		}
	}
	return 0
}

// Stamp returns a row's place in the order, for storing. It is never empty.
func (o Order) Stamp(row []value.Value) string {
	values := make([]value.Value, 0, stampFieldsInline)
	for _, f := range o.fields {
		values = append(values, row[f.column])
	}
	return value.Nest(values).S
}

// Spell returns the values of a stamp, for people.
func (o Order) Spell(stamp string) string {
	values := value.Text(stamp).Members(nil)
	texts := make([]string, len(o.fields))
	for i, f := range o.fields {
		texts[i] = string(value.AppendJSON(nil, f.typ, at(values, i)))
	}
	return strings.Join(texts, ", ")
}

// Columns returns the order's fields.
func (o Order) Columns() (columns []int) {
	for _, f := range o.fields {
		columns = append(columns, f.column)
	}
	return columns
}

// CompareStamps orders two stamps. The empty string stands for all nulls.
func (o Order) CompareStamps(a, b string) int {
	x := value.Text(a).Members(make([]value.Value, 0, stampFieldsInline))
	y := value.Text(b).Members(make([]value.Value, 0, stampFieldsInline))
	for i := range o.fields {
		if order := o.fields[i].compare(at(x, i), at(y, i)); order != 0 {
			return order
		}
	}
	return 0
}

func at(values []value.Value, i int) value.Value {
	if i < len(values) {
		return values[i]
	}
	return value.Value{}
}
