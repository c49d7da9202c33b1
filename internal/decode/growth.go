package decode

import (
	"slices"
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

// note adds a field unless the source can take a value of that type already.
func (o *Outgrown) note(spec *Spec, name string, t schema.Type) {
	at := spec.Fields.Index(name)
	if at >= 0 {
		t = value.Wider(spec.Fields[at].Type, t)
	}
	if (at < 0 || !t.Equal(spec.Fields[at].Type)) && !slices.Contains(spec.Others, name) && o.Fields.Index(name) < 0 {
		o.Fields = append(o.Fields, schema.Field{Name: strings.Clone(name), Type: t})
	}
}

// checkGrowth compares the row at the scanner with the source: by its schema, or else by its values.
func (r *valueReader) checkGrowth() error {
	var o Outgrown
	if w := r.root.wire; w != nil && r.root.described {
		for _, f := range w.typ.Fields {
			o.note(&r.Spec, f.Name, f.Type)
		}
	} else {
		start := r.at
		object := r.skip()
		if r.err != nil {
			return r.err
		}
		r.at = start
		for name, span := range membersOf(object) {
			if t := r.typeOf(name, span); t.Kind != schema.Null {
				o.note(&r.Spec, name, t)
			}
		}
	}
	if o.Fields == nil {
		return nil
	}
	return emitted{&o}
}

// typeOf returns the type for a new field's value. For a known field, it returns what a number needs at least.
func (r *valueReader) typeOf(name string, span []byte) schema.Type {
	at, known := r.root.byName[name]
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
