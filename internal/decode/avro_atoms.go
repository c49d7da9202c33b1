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

// The readers of Avro's atomic types. Each usual pair of a type and a column has a direct one. A rare pair goes through
// the value's text, and so meets the rules of every other format.

func bindBoolean(column *schema.Type) avroRead {
	switch {
	case column.Kind == schema.Boolean:
		return func(r *avroReader) (value.Value, error) { return value.Bool(r.boolean()), nil }
	case column.Kind.IsText():
		return func(r *avroReader) (value.Value, error) { return value.Text(strconv.FormatBool(r.boolean())), nil }
	}
	return nil
}

// plainLongWire and plainTimeWire are what Flink takes a number without a logical type for.
var (
	plainLongWire = new(logicalWires["Timestamp"])
	plainTimeWire = new(logicalWires["Time"])
)

// countWire returns the unit of a number for a column of dates or times, or nil if that is ambiguous.
func countWire(kind avroKind, w *wire, column *schema.Type) *wire {
	switch {
	case w.encoding.isCount():
		return w
	case column.Kind == schema.Date:
		return daysWire
	case column.Kind == schema.Time && kind == avroInt:
		return plainTimeWire
	case column.Kind.IsTimestamp() && kind == avroLong && column.Precision == 3:
		return plainLongWire
	}
	return nil
}

func (b *avroBinder) bindCount(kind avroKind, w *wire, column *schema.Type) avroRead {
	w = countWire(kind, w, column)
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
		count := r.whole(kind)
		if v, ok := convert(count, column); ok {
			return v, nil
		}
		return value.Value{}, w.misfit(strconv.FormatInt(count, 10), column)
	}
}

func (b *avroBinder) bindWhole(kind avroKind, w *wire, column *schema.Type) avroRead {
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
			n := r.whole(kind)
			if n >= 0 {
				return byText(r, n)
			}
			if v, ok := w.fromUnsigned(n, column); ok {
				return v, nil
			}
			return value.Value{}, w.misfit(strconv.FormatInt(n, 10), column)
		}
	case k.IsInteger():
		return func(r *avroReader) (value.Value, error) {
			n := r.whole(kind)
			if value.Fits(n, k) {
				return value.Int(n), nil
			}
			return byText(r, n)
		}
	case k == schema.Double:
		return func(r *avroReader) (value.Value, error) { return value.Float(float64(r.whole(kind))), nil }
	}
	return func(r *avroReader) (value.Value, error) { return byText(r, r.whole(kind)) }
}

func floatKindOf(kind avroKind) schema.Kind {
	if kind == avroFloat {
		return schema.Float
	}
	return schema.Double
}

func bindReal(kind avroKind, column *schema.Type) avroRead {
	own := floatKindOf(kind)
	switch k := column.Kind; {
	case k == own, k == schema.Double:
		return func(r *avroReader) (value.Value, error) { return value.Float(r.real(kind)), nil }
	case k == schema.Float:
		return func(r *avroReader) (value.Value, error) {
			f := r.real(kind)
			v := value.Narrow(f, k)
			if math.IsInf(v.Float(), 0) && !math.IsInf(f, 0) {
				return value.Value{}, unreadable(string(value.AppendFloat(nil, f, own)), column)
			}
			return v, nil
		}
	case !k.IsNumber() && !k.IsText():
		return nil
	}
	return func(r *avroReader) (value.Value, error) {
		f := r.real(kind)
		if column.Kind.IsInteger() && f == math.Trunc(f) {
			// The shortest digits of a large number are not its exact value.
			return r.scratch.parse(strconv.FormatFloat(f, 'f', 0, 64), column)
		}
		return r.scratch.parse(r.scratch.keep(value.AppendFloat(r.scratch, f, own)), column)
	}
}

// checkedText returns a string or bytes as text.
func checkedText(data []byte) (value.Value, error) {
	if !utf8.Valid(data) {
		cause := value.Excerpt(string(data)) + " is not UTF-8; declare the column as BYTES"
		return value.Value{}, &fieldError{cause: cause}
	}
	return value.Text(value.View(data)), nil
}

// bindBytes serves strings too, since Avro promotes each of the two to the other.
func bindBytes(t *avroType, w *wire, column *schema.Type) avroRead {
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
		return func(r *avroReader) (value.Value, error) { return r.scratch.parseOrNull(value.View(r.bytes(t)), column) }
	}
	return nil
}

func (r *avroReader) uuid(t *avroType) string {
	var id uuid.UUID
	copy(id[:], r.bytes(t))
	return id.String()
}

func bindDecimal(t *avroType, w *wire, column *schema.Type) avroRead {
	return func(r *avroReader) (value.Value, error) {
		unscaled, scale := r.decimal(t, w)
		if v, ok := fromUnscaled(unscaled, scale, column); ok {
			return v, nil
		}
		return value.Value{}, unreadable(spellUnscaled(unscaled, scale), column)
	}
}

// isScaledRecord reports whether a type is Debezium's VariableScaleDecimal.
func (t *avroType) isScaledRecord() bool {
	return t.kind == avroRecord && t.wire.encoding == asScaledBytes && len(t.fields) == 2 &&
		t.fields[0].typ.kind == avroInt && t.fields[1].typ.kind == avroBytes
}

// decimal reads any of the three forms of a decimal.
func (r *avroReader) decimal(t *avroType, w *wire) (unscaled []byte, scale int) {
	switch {
	case t.kind == avroRecord:
		scale = int(r.whole(avroInt))
		unscaled = r.take(r.long())
	case t.isBigDecimal():
		r.readFrom(r.bytes(t), func() {
			unscaled = r.take(r.long())
			scale = int(r.whole(avroInt))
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
