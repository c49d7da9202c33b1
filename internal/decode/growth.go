package decode

import (
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// Outgrown is the error of a message that has fields, or wider types, than its source. Only a decoder that evolves
// returns it, and never passes over it.
type Outgrown struct{ Fields schema.Fields }

func (o *Outgrown) Error() string {
	var fields []string
	for _, f := range o.Fields {
		fields = append(fields, f.Name+" "+f.Type.String())
	}
	return "the record needs the columns " + strings.Join(fields, ", ")
}

// note adds a field unless the source can take a value of that type already. Column is the one that it fills, or -1.
func (o *Outgrown) note(spec *Spec, column int, name string, t schema.Type) {
	if column >= 0 {
		declared := spec.Fields[column]
		name = declared.Name
		t = value.Wider(declared.Type, t)
		if t.Equal(declared.Type) {
			return
		}
	} else if spec.comesFromElsewhere(name) {
		return
	}
	if o.Fields.Index(name) < 0 {
		o.Fields = append(o.Fields, schema.Field{Name: strings.Clone(name), Type: t})
	}
}

func (o *Outgrown) err() error {
	if o.Fields == nil {
		return nil
	}
	return emitted{o}
}

// growthFor returns an Outgrown if the source cannot take the fields of a message's schema, or the error of
// ambiguous names.
func (s *Spec) growthFor(fields schema.Fields) error {
	places, err := newNameMatcher(s.Fields).match(fields.Names())
	if err != nil {
		return err
	}
	var o Outgrown
	for i, f := range fields {
		o.note(s, places[i], f.Name, f.Type)
	}
	return o.err()
}

// checkGrowth compares the row at the scanner with the source: by its schema, or else by its values.
func (r *valueReader) checkGrowth() error {
	if r.root.described {
		return r.root.outgrown
	}
	start := r.at
	object := r.skip()
	if r.err != nil {
		return r.err
	}
	var o Outgrown
	var placesByCase []int
	field := 0
	for name, span := range membersOf(object) {
		column := r.root.placeOf(name)
		if column == otherCase {
			if placesByCase == nil {
				var err error
				placesByCase, err = r.root.matcher.match(namesOf(object))
				if err != nil {
					return err
				}
			}
			column = placesByCase[field]
		}
		if t := r.typeOf(column, span); t.Kind != schema.Null {
			o.note(&r.Spec, column, name, t)
		}
		field++
	}
	r.at = start
	return o.err()
}

// typeOf returns the type for a new field's value. For a known field, it returns what a number needs at least.
func (r *valueReader) typeOf(at int, span []byte) schema.Type {
	known := at >= 0
	switch c := span[0]; {
	case c == 'n', known && (!isNumberStart(c) || r.root.members[at].wire != nil):
		return schema.Type{}
	case c == 't', c == 'f':
		return schema.Type{Kind: schema.Boolean}
	case !isNumberStart(c):
		return value.StringType
	}
	var declared schema.Type
	if known {
		declared = r.Fields[at].Type
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(string(span), "-0"), ".")
	fraction = strings.TrimRight(fraction, "0")
	_, fits := value.ParseInteger(strings.Split(string(span), ".")[0], max(schema.TinyInt, min(declared.Kind, schema.BigInt)))
	_, fitsBigInt := value.ParseInteger(string(span), schema.BigInt)
	switch spelt := len(whole)+len(fraction) <= value.MaxDigits && !strings.ContainsAny(string(span), "eE"); {
	case declared.Kind.IsFloat(), declared.Kind.IsInteger() && fits && spelt && fraction == "":
		return schema.Type{}
	case spelt && declared.Kind == schema.Decimal:
		return schema.Type{Kind: schema.Decimal, Precision: max(1, len(whole)+len(fraction)), Scale: len(fraction)}
	case fitsBigInt:
		return schema.Type{Kind: schema.BigInt}
	case spelt && !strings.Contains(string(span), "."):
		return schema.Type{Kind: schema.Decimal, Precision: value.MaxDigits}
	}
	return schema.Type{Kind: schema.Double}
}
