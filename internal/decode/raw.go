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

// rawWidths holds the size in bytes of each type that the raw format reads as a binary number.
var rawWidths = map[schema.Kind]int{
	schema.Boolean:  1,
	schema.TinyInt:  1,
	schema.SmallInt: 2,
	schema.Int:      4,
	schema.BigInt:   8,
	schema.Float:    4,
	schema.Double:   8,
}

// rawDecoder is the Decoder of the raw format, which puts the whole message into the source table's only column.
type rawDecoder struct {
	field        schema.Field
	littleEndian bool
	change       Change
}

func newRaw(r *option.Reader, spec Spec) *Format {
	r.Enum("charset", "UTF-8", "UTF8")
	littleEndian := r.Enum("endianness", "big-endian", "little-endian") != "big-endian"
	checkRawColumns(r, spec.Fields)
	return &Format{NewDecoder: func(Hooks) Decoder {
		return &rawDecoder{spec.Fields[0], littleEndian, Change{Row: make([]value.Value, 1)}}
	}}
}

// checkRawColumns records an error in r unless there is exactly one column, of a type that the raw format can fill.
func checkRawColumns(r *option.Reader, fields schema.Fields) {
	if len(fields) != 1 {
		r.Reject("declare one STRING or BYTES column, and derive the others from it",
			"the raw format fills one column, and the source has %d", len(fields))
		return
	}
	f := fields[0]
	if kind := f.Type.Kind; !kind.IsText() && !kind.IsBytes() && rawWidths[kind] == 0 {
		r.Reject("declare it as STRING or BYTES",
			"the raw format cannot fill the column %s, which is %s", f.Name, f.Type)
	}
}

func (d *rawDecoder) Decode(message []byte, emit func(*Change) error) error {
	v, err := d.value(message)
	if err != nil {
		return &fieldError{d.field.Name, err.Error()}
	}
	d.change.Row[0] = v
	return emit(&d.change)
}

// value converts a message to the column's type. A nil message, which is a Kafka tombstone, gives null.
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
		return value.Value{}, fmt.Errorf("a raw %s takes %d bytes, and the message has %d; "+
			"for digits, declare STRING and CAST it", kind, width, len(message))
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
		return value.Int(int64(bits)), nil // A Value stores a DOUBLE as its IEEE 754 bits.
	}
	// Shifting left and back extends the integer's sign to 64 bits.
	unusedBits := 64 - 8*len(message)
	return value.Int(int64(bits<<unusedBits) >> unusedBits), nil
}
