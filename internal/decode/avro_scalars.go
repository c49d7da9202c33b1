package decode

import (
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/google/uuid"

	"merger/internal/value"
	"merger/schema"
)

// This file binds Avro's scalar types to column types. Each bind function returns an avroRead, which is a closure that
// reads one value and converts it to the column's type, or nil if the column can hold no value of the Avro type. A
// common pair of types is converted directly. For a rare pair, the value is formatted as text and parsed again, so it
// follows the same rules as in JSON and CSV. A wire type (w) says how a value is encoded, for example as a count of
// days.

func bindBoolean(column *schema.Type) avroRead {
	switch {
	case column.Kind == schema.Boolean:
		return func(r *avroReader) (value.Value, error) { return value.Bool(r.boolean()), nil }
	case column.Kind.IsText():
		return func(r *avroReader) (value.Value, error) { return value.Text(strconv.FormatBool(r.boolean())), nil }
	}
	return nil
}

// Flink reads a number that has no logical type as milliseconds: a long for a TIMESTAMP(3), and an int for a TIME.
var (
	plainLongWireType = new(logicalWireTypes["Timestamp"])
	plainTimeWireType = new(logicalWireTypes["Time"])
)

// countWireType returns the wire type that gives the unit of an integer for a date or time column. It returns nil if
// the unit is not known.
func countWireType(kind avroKind, w *wireType, column *schema.Type) *wireType {
	switch {
	case w.encoding.isCount():
		return w
	case column.Kind == schema.Date:
		return daysWireType
	case column.Kind == schema.Time && kind == avroInt:
		return plainTimeWireType
	case column.Kind.IsTimestamp() && kind == avroLong && column.Precision == 3:
		return plainLongWireType
	}
	return nil
}

// bindCount binds an int or a long to a DATE, TIME or TIMESTAMP column.
func (b *avroBinder) bindCount(kind avroKind, w *wireType, column *schema.Type) avroRead {
	w = countWireType(kind, w, column)
	if w == nil {
		return func(r *avroReader) (value.Value, error) {
			return value.Value{}, &fieldError{cause: fmt.Sprintf("cannot tell the unit of %d, a plain %s, for %s; "+
				"declare TIMESTAMP(3) for a long of milliseconds, give it a logical type in 'schema', "+
				"or declare BIGINT and convert it", r.long(), kind, column.Nullable())}
		}
	}
	convert := w.fromCount
	if b.debezium {
		convert = w.fromDebeziumCount
	}
	return func(r *avroReader) (value.Value, error) {
		count := r.integer(kind)
		if v, ok := convert(count, column); ok {
			return v, nil
		}
		return value.Value{}, w.misfitError(strconv.FormatInt(count, 10), column)
	}
}

// bindInteger binds an int or a long.
func (b *avroBinder) bindInteger(kind avroKind, w *wireType, column *schema.Type) avroRead {
	byText := func(r *avroReader, n int64) (value.Value, error) {
		return r.scratch.parse(r.scratch.keep(strconv.AppendInt(r.scratch, n, 10)), column)
	}
	switch k := column.Kind; {
	case k.IsBytes(), k.IsNested():
		return nil
	case isTemporal(k):
		return b.bindCount(kind, w, column)
	case w.encoding == asUnsigned:
		return func(r *avroReader) (value.Value, error) {
			n := r.integer(kind)
			if n >= 0 {
				return byText(r, n)
			}
			if v, ok := w.fromUnsigned(n, column); ok {
				return v, nil
			}
			return value.Value{}, w.misfitError(strconv.FormatInt(n, 10), column)
		}
	case k.IsInteger():
		return func(r *avroReader) (value.Value, error) {
			n := r.integer(kind)
			if value.Fits(n, k) {
				return value.Int(n), nil
			}
			return byText(r, n)
		}
	case k == schema.Double:
		return func(r *avroReader) (value.Value, error) { return value.Float(float64(r.integer(kind))), nil }
	}
	return func(r *avroReader) (value.Value, error) { return byText(r, r.integer(kind)) }
}

func floatKindOf(kind avroKind) schema.Kind {
	if kind == avroFloat {
		return schema.Float
	}
	return schema.Double
}

// bindFloat binds a float or a double.
func bindFloat(kind avroKind, column *schema.Type) avroRead {
	writtenKind := floatKindOf(kind)
	switch k := column.Kind; {
	case k == writtenKind, k == schema.Double:
		return func(r *avroReader) (value.Value, error) { return value.Float(r.float(kind)), nil }
	case k == schema.Float:
		return func(r *avroReader) (value.Value, error) {
			f := r.float(kind)
			v := value.Narrow(f, k)
			if math.IsInf(v.Float(), 0) && !math.IsInf(f, 0) {
				return value.Value{}, unreadableError(string(value.AppendFloat(nil, f, writtenKind)), column)
			}
			return v, nil
		}
	case !k.IsNumber() && !k.IsText():
		return nil
	}
	return func(r *avroReader) (value.Value, error) {
		f := r.float(kind)
		if column.Kind.IsInteger() && f == math.Trunc(f) {
			// Format all digits, because the shortest text that identifies a large float is not its exact value.
			return r.scratch.parse(strconv.FormatFloat(f, 'f', 0, 64), column)
		}
		return r.scratch.parse(r.scratch.keep(value.AppendFloat(r.scratch, f, writtenKind)), column)
	}
}

// checkedText returns bytes as a string value, or an error if they are not UTF-8.
func checkedText(data []byte) (value.Value, error) {
	if !utf8.Valid(data) {
		cause := value.Excerpt(string(data)) + " is not UTF-8; declare the column as BYTES"
		return value.Value{}, &fieldError{cause: cause}
	}
	return value.Text(value.View(data)), nil
}

// bindBytes binds the types bytes, fixed and string. They are treated together because Avro lets a string be read as
// bytes, and bytes as a string.
func bindBytes(t *avroType, w *wireType, column *schema.Type) avroRead {
	switch k := column.Kind; {
	case k.IsBytes():
		return func(r *avroReader) (value.Value, error) { return value.Text(value.View(r.bytes(t))), nil }
	case t.kind != avroString && w.decodes(column) && (w.encoding == asBytes || t.isBigDecimal()):
		return bindDecimal(t, w, column)
	case k.IsText() && t.isUUID() && t.size == len(uuid.UUID{}):
		return func(r *avroReader) (value.Value, error) { return value.Text(r.uuid(t)), nil }
	case k.IsText():
		return func(r *avroReader) (value.Value, error) { return checkedText(r.bytes(t)) }
	case t.kind == avroString:
		return func(r *avroReader) (value.Value, error) {
			return r.scratch.parseOrNull(value.View(r.bytes(t)), column)
		}
	}
	return nil
}

// uuid reads a fixed of 16 bytes and formats it as a UUID.
func (r *avroReader) uuid(t *avroType) string {
	var id uuid.UUID
	copy(id[:], r.bytes(t))
	return id.String()
}

func bindDecimal(t *avroType, w *wireType, column *schema.Type) avroRead {
	return func(r *avroReader) (value.Value, error) {
		unscaled, scale := r.decimal(t, w)
		if v, ok := fromUnscaled(unscaled, scale, column); ok {
			return v, nil
		}
		return value.Value{}, unreadableError(formatUnscaled(unscaled, scale), column)
	}
}

// isVariableScaleDecimal reports whether a type is Debezium's record of a scale and an unscaled value.
func (t *avroType) isVariableScaleDecimal() bool {
	return t.kind == avroRecord && t.wire.encoding == asScaledBytes && len(t.fields) == 2 &&
		t.fields[0].typ.kind == avroInt && t.fields[1].typ.kind == avroBytes
}

// decimal reads a decimal in any of three forms: Debezium's VariableScaleDecimal record, Avro's big-decimal, which
// holds its scale inside its bytes, or Avro's decimal, whose scale is in the schema.
func (r *avroReader) decimal(t *avroType, w *wireType) (unscaled []byte, scale int) {
	switch {
	case t.kind == avroRecord:
		scale = int(r.integer(avroInt))
		unscaled = r.take(r.long())
	case t.isBigDecimal():
		r.readFrom(r.bytes(t), func() {
			unscaled = r.take(r.long())
			scale = int(r.integer(avroInt))
		})
	default:
		unscaled = r.bytes(t)
		scale = w.scale
	}
	if len(unscaled) == 0 || scale > scaleMax || scale < -scaleMax {
		r.fail("a decimal has no digits, or a scale beyond any database's")
		return nil, 0
	}
	return unscaled, scale
}

func bindEnum(t *avroType, column *schema.Type) avroRead {
	if column.Kind.IsNested() || column.Kind.IsBytes() {
		return nil
	}
	return func(r *avroReader) (value.Value, error) {
		symbol, err := r.symbol(t)
		if err != nil {
			return value.Value{}, err
		}
		return r.scratch.parse(symbol, column)
	}
}

// symbol reads an enum's value. If the option 'schema' gives a reader schema, it returns that schema's symbol, which is
// the enum's default if the schema lacks the written symbol.
func (r *avroReader) symbol(t *avroType) (string, error) {
	switch i := r.index(len(t.symbols)); {
	case i < 0:
		return "", r.err
	case t.readerSymbols == nil:
		return t.symbols[i], nil
	case t.readerSymbols[i] == "":
		return "", &fieldError{cause: fmt.Sprintf("the enum in 'schema' has neither the symbol %s nor a default; "+
			"add one of the two", value.Excerpt(t.symbols[i]))}
	default:
		return t.readerSymbols[i], nil
	}
}
