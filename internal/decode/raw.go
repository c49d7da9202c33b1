package decode

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// rawWidths are the sizes of the types that raw reads as binary numbers.
var rawWidths = map[schema.Kind]int{
	schema.Boolean: 1, schema.TinyInt: 1, schema.SmallInt: 2, schema.Int: 4, schema.BigInt: 8, schema.Float: 4, schema.Double: 8,
}

// rawDecoder gives the whole message as one column.
type rawDecoder struct {
	field        schema.Field
	littleEndian bool
	change       Change
}

func newRaw(r *option.Reader, spec Spec) *Format {
	r.Enum("charset", "UTF-8", "UTF8")
	littleEndian := r.Enum("endianness", "big-endian", "little-endian") != "big-endian"
	if len(spec.Fields) != 1 {
		r.Reject("declare one STRING or BYTES column, and derive the others from it",
			"the raw format fills one column, and the source has %d", len(spec.Fields))
	} else if f := spec.Fields[0]; !f.Type.Kind.IsText() && !f.Type.Kind.IsBytes() && rawWidths[f.Type.Kind] == 0 {
		r.Reject("declare it as STRING or BYTES", "the raw format cannot fill the column %s, which is %s", f.Name, f.Type)
	}
	return &Format{NewDecoder: func(Hooks) Decoder {
		return &rawDecoder{spec.Fields[0], littleEndian, Change{Row: make([]value.Value, 1)}}
	}}
}

func (d *rawDecoder) Decode(message []byte, emit func(*Change) error) error {
	v, err := d.value(message)
	if err != nil {
		return &fieldError{d.field.Name, err.Error()}
	}
	d.change.Row[0] = v
	return emit(&d.change)
}

func (d *rawDecoder) value(message []byte) (value.Value, error) {
	kind := d.field.Type.Kind
	switch width := rawWidths[kind]; {
	case message == nil:
		return value.Value{}, nil
	case kind.IsText() && !utf8.Valid(message):
		return value.Value{}, errors.New("the message is not UTF-8; declare the column as BYTES")
	case width == 0:
		return value.Text(value.View(message)), nil
	case len(message) != width:
		return value.Value{}, fmt.Errorf("a raw %s takes %d bytes, and the message has %d; for digits, declare STRING and CAST it",
			kind, width, len(message))
	}
	var bits uint64
	for i := range message {
		if d.littleEndian {
			i = len(message) - 1 - i
		}
		bits = bits<<8 | uint64(message[i])
	}
	switch kind {
	case schema.Boolean:
		if bits > 1 {
			return value.Value{}, fmt.Errorf("a raw BOOLEAN is the byte 0 or 1, and the message is %s; "+
				"for text, declare STRING and CAST it", value.Excerpt(value.View(message)))
		}
		return value.Bool(bits == 1), nil
	case schema.Float:
		return value.Float(float64(math.Float32frombits(uint32(bits)))), nil
	case schema.Double:
		return value.Int(int64(bits)), nil
	}
	unusedBits := 64 - 8*len(message)
	return value.Int(int64(bits<<unusedBits) >> unusedBits), nil
}
