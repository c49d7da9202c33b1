package decode

import (
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// Outgrown is the error for a message that has more fields, or wider types, than its source (the SQL table that is
// declared over the messages) has. The job reacts by adding or widening columns, and decodes the message again. This is
// called schema evolution. Only a decoder with Hooks.Evolves returns this error, and 'ignore-parse-errors' never hides
// it.
type Outgrown struct {
	// Fields lists the columns to add or to widen, each with the type that it needs.
	Fields schema.Fields
}

func (o *Outgrown) Error() string {
	var fields []string
	for _, f := range o.Fields {
		fields = append(fields, f.Name+" "+f.Type.String())
	}
	return "the record needs the columns " + strings.Join(fields, ", ")
}

// require records that the source needs a column for a field with the given name and type, unless the source's columns
// already suffice. column is the index of the column that the field fills, or negative if it fills none.
func (o *Outgrown) require(spec *Spec, column int, name string, t schema.Type) {
	if column >= 0 {
		declared := spec.Fields[column]
		name = declared.Name
		t = value.Wider(declared.Type, t)
		if t.Equal(declared.Type) {
			return
		}
	} else if spec.isOtherColumn(name) {
		return
	}
	if o.Fields.Index(name) < 0 {
		o.Fields = append(o.Fields, schema.Field{Name: strings.Clone(name), Type: t})
	}
}

// err returns o as an error, or nil if no column is needed.
func (o *Outgrown) err() error {
	if o.Fields == nil {
		return nil
	}
	return unignorableError{o}
}

// checkSchemaGrowth compares the fields of a message's schema with the source's columns. It returns an Outgrown if the
// columns do not suffice, or another error if the names are ambiguous.
func (s *Spec) checkSchemaGrowth(fields schema.Fields) error {
	columns, err := s.matcher().match(fields.Names())
	if err != nil {
		return err
	}
	var o Outgrown
	for i, f := range fields {
		o.require(s, columns[i], f.Name, f.Type)
	}
	return o.err()
}

// checkGrowth returns an Outgrown if the source's columns do not suffice for the next JSON object. It judges by the
// message's schema if there is one, and otherwise by the object's values. If it returns nil, the reader is still at the
// start of the object.
func (r *jsonReader) checkGrowth() error {
	if r.root.hasSchema {
		return r.root.outgrown
	}
	start := r.at
	object := r.skip()
	if r.err != nil {
		return r.err
	}
	var o Outgrown
	var columnsIgnoringCase []int
	field := 0
	for name, raw := range membersOf(object) {
		column := r.root.memberIndex(name)
		if column == differsInCase {
			if columnsIgnoringCase == nil {
				var err error
				columnsIgnoringCase, err = r.root.matcher.match(namesOf(object))
				if err != nil {
					return err
				}
			}
			column = columnsIgnoringCase[field]
		}
		if t := r.inferType(column, raw); t.Kind != schema.Null {
			o.require(&r.Spec, column, name, t)
		}
		field++
	}
	r.at = start
	return o.err()
}

// inferType returns the type that a column needs to hold a JSON value, or the zero Type if the value calls for no new
// or wider column. column is the index of the column that the value fills, or negative for a new field. Only a number
// can widen an existing column.
func (r *jsonReader) inferType(column int, raw []byte) schema.Type {
	first := raw[0]
	if column >= 0 {
		if !isNumberStart(first) || r.root.members[column].wire != nil {
			return schema.Type{}
		}
		return inferNumberType(string(raw), r.Fields[column].Type)
	}
	switch {
	case first == 'n': // null
		return schema.Type{}
	case first == 't', first == 'f':
		return schema.Type{Kind: schema.Boolean}
	case isNumberStart(first):
		return inferNumberType(string(raw), schema.Type{})
	}
	return value.StringType
}

// inferNumberType returns the type that a JSON number needs, or the zero Type if the declared type is sure to hold it.
// For a new field, declared is the zero Type.
func inferNumberType(number string, declared schema.Type) schema.Type {
	whole, fraction, _ := strings.Cut(strings.TrimLeft(number, "-0"), ".")
	fraction = strings.TrimRight(fraction, "0")
	digits := len(whole) + len(fraction)
	fitsDecimal := digits <= value.MaxDigits && !strings.ContainsAny(number, "eE")
	beforePoint, _, hasPoint := strings.Cut(number, ".")

	if declared.Kind.IsFloat() {
		return schema.Type{}
	}
	if declared.Kind.IsInteger() && fitsDecimal && fraction == "" {
		if _, fits := value.ParseInteger(beforePoint, declared.Kind); fits {
			return schema.Type{}
		}
	}
	if declared.Kind == schema.Decimal && fitsDecimal {
		return schema.Type{Kind: schema.Decimal, Precision: max(1, digits), Scale: len(fraction)}
	}
	if _, fits := value.ParseInteger(number, schema.BigInt); fits {
		return schema.Type{Kind: schema.BigInt}
	}
	if fitsDecimal && !hasPoint {
		return schema.Type{Kind: schema.Decimal, Precision: value.MaxDigits}
	}
	return schema.Type{Kind: schema.Double}
}
