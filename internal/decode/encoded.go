package decode

import (
	"fmt"
	"math"
	"strconv"
	"unicode"

	"merger/internal/value"
	"merger/schema"
)

// This file decodes values that a change-data-capture tool such as Debezium has encoded, such as a date that is written
// as a count of days. The value's wireType, which comes from the message's schema or from an option, names the
// encoding.

// encoding says how a capture tool or Avro represents a value for which the message format has no type of its own.
type encoding uint8

const (
	// asText is a string that means what it says, and is not, for example, base64. The zero encoding comes before it,
	// and means that nothing special is known about the value.
	asText encoding = iota + 1
	// The next four are counts of a time unit: since 1970 for dates and timestamps, and since midnight for a TIME.
	asDays
	asMillis
	asMicros
	asNanos
	// asUnsigned is an unsigned integer whose bits were written as a signed integer, so a large value looks negative.
	asUnsigned
	// asBytes is a decimal's unscaled value, in big-endian two's complement. JSON carries the bytes in base64.
	asBytes
	// asScaledBytes is a struct of such bytes and their scale, as in Debezium's VariableScaleDecimal.
	asScaledBytes
)

func isTemporal(k schema.Kind) bool { return k == schema.Date || k == schema.Time || k.IsTimestamp() }

// isCount reports whether a value is encoded as a count of days, milliseconds, microseconds or nanoseconds.
func (e encoding) isCount() bool { return e >= asDays && e <= asNanos }

// decodes reports whether a column of type t receives the meaning of an encoded value, rather than the value as
// written. A TIMESTAMP column receives the instant that a count of milliseconds means, but a BIGINT column receives the
// count. That is Flink's behaviour, and Flink's users rely on it to convert such counts in SQL.
func (w *wireType) decodes(t *schema.Type) bool {
	switch w.encoding {
	case asUnsigned, asBytes, asScaledBytes:
		return t.Kind.IsNumber() || t.Kind.IsText()
	}
	return w.encoding.isCount() && isTemporal(t.Kind)
}

// misfitError is the error for an encoded value whose meaning a column of type t cannot hold.
func (w *wireType) misfitError(text string, t *schema.Type) error {
	meant := "a " + w.typ.String()
	remedy := "give the column a type that holds it"
	switch {
	case w.encoding == asUnsigned:
		meant = "an unsigned number"
	case w.typ.Kind == schema.Time && t.Kind == schema.Time:
		remedy = "a TIME lies within one day and holds only milliseconds, so declare TIME(3) or BIGINT"
	}
	return &fieldError{cause: fmt.Sprintf("%s stands for %s, and is no %s; %s",
		value.Excerpt(text), meant, t.Nullable(), remedy)}
}

// encodedValue reads the next JSON value according to the wireType of the column n. If the value is not in the encoded
// form (a date may come as a string, for example), it consumes nothing and reports that it has not handled the value.
func (r *jsonReader) encodedValue(n *columnNode) (v value.Value, handled bool, err error) {
	c := r.peek()
	w := n.wire
	var text string
	ok := false
	switch {
	case c == '"' && w.encoding == asBytes:
		text = r.text()
		v, ok = fromBase64Decimal(text, w.scale, n.typ)
	case c == '{' && w.encoding == asScaledBytes:
		text = value.View(r.skip())
		v, ok = fromVariableScaleDecimal(text, n.typ)
	case c == '-' && w.encoding == asUnsigned:
		text = r.number().text
		if signed, isWhole := parseInt64(text); isWhole {
			v, ok = w.fromUnsigned(signed, n.typ)
		}
	case isNumberStart(c) && w.encoding.isCount():
		text = r.number().text
		if count, isWhole := parseInt64(text); isWhole {
			v, ok = w.fromDebeziumCount(count, n.typ)
		}
	default:
		return v, false, nil
	}
	if !ok {
		return value.Value{}, true, w.misfitError(text, n.typ)
	}
	return v, true, nil
}

// countWithoutSchema converts a number that Debezium has sent for a date or time column when nothing gives its unit. A
// DATE is always in days. For a TIME or a TIMESTAMP the unit would be a guess, so the number is an error.
func (r *jsonReader) countWithoutSchema(text string, t *schema.Type) (value.Value, error) {
	switch {
	case t.Kind == schema.Time:
		return value.Value{}, r.unknownEncodingError(text, "unit", "'Time', 'MicroTime' or 'NanoTime'")
	case t.Kind.IsTimestamp():
		return value.Value{}, r.unknownEncodingError(text, "unit", "'Timestamp', 'MicroTimestamp' or 'NanoTimestamp'")
	}
	count, isWhole := parseInt64(text)
	v, ok := daysWireType.fromDebeziumCount(count, t)
	if !isWhole || !ok {
		return value.Value{}, daysWireType.misfitError(text, t)
	}
	return v, nil
}

// unknownEncodingError is the error for a value whose meaning depends on an encoding that neither a schema nor an
// option gives. what names the missing information, and encodings lists the option values to suggest.
func (o *jsonOptions) unknownEncodingError(text, what, encodings string) error {
	return &fieldError{cause: fmt.Sprintf("cannot tell the %s of %s, since the message has no schema for it; "+
		"set '%sfield.<name>' = %s, or have the converter send schemas",
		what, value.Excerpt(text), o.optionPrefix, encodings)}
}

// infinityOf returns "infinity" or "-infinity" if Debezium's PostgreSQL connector uses the count for that value, and
// otherwise "". There are several such counts, because they differ between the connector's versions, and between its
// snapshot and streaming phases.
func (w *wireType) infinityOf(count int64) string {
	const jdbcInfinity, jdbcMinusInfinity = 9223372036825200000, -9223372036832400000
	switch w.encoding {
	case asDays:
		switch count {
		case 2146033979, -2147472692, math.MaxInt32:
			return "infinity"
		case -2147472691, math.MinInt32:
			return "-infinity"
		}
	case asMillis, asMicros:
		switch count {
		case math.MaxInt64, jdbcInfinity:
			return "infinity"
		case math.MinInt64, jdbcMinusInfinity:
			return "-infinity"
		}
		if w.encoding == asMillis && count == jdbcInfinity/1000 {
			return "infinity"
		}
		if w.encoding == asMillis && count == jdbcMinusInfinity/1000 {
			return "-infinity"
		}
	case asNanos:
		switch count {
		case math.MaxInt64:
			return "infinity"
		case math.MinInt64:
			return "-infinity"
		}
	}
	return ""
}

// fromDebeziumCount is like fromCount, but maps PostgreSQL's infinities to the ends of the column's range.
func (w *wireType) fromDebeziumCount(count int64, t *schema.Type) (value.Value, bool) {
	if word := w.infinityOf(count); word != "" {
		v, err := value.Parse(word, t)
		return v, err == nil
	}
	return w.fromCount(count, t)
}

// fromCount converts a count of time units to a value of type t. It reports false if t cannot hold the value.
func (w *wireType) fromCount(count int64, t *schema.Type) (value.Value, bool) {
	if (w.typ.Kind == schema.Time) != (t.Kind == schema.Time) {
		return value.Value{}, false
	}
	if w.encoding == asDays {
		inRange := count >= value.FirstDay && count <= value.LastDay
		if t.Kind == schema.Date {
			return value.Int(count), inRange
		}
		return value.Int(count * value.MillisPerDay), inRange
	}
	perMilli := value.Pow10(3 * int(w.encoding-asMillis))
	millis, rest := value.FloorDiv(count, perMilli)
	v := value.Value{N: millis, Nanos: int32(rest * (1e6 / perMilli)), Valid: true}
	days, millisOfDay := value.FloorDiv(millis, value.MillisPerDay)
	inRange := days >= value.FirstDay && days <= value.LastDay
	switch t.Kind {
	case schema.Time:
		clock, err := value.TimeOfDay(v, t.Precision)
		return clock, days == 0 && err == nil
	case schema.Date:
		return value.Int(days), inRange && millisOfDay == 0 && rest == 0
	}
	return v, inRange
}

// fromUnsigned reinterprets the bits of a negative integer as an unsigned integer, and converts that to type t.
func (w *wireType) fromUnsigned(signed int64, t *schema.Type) (value.Value, bool) {
	unused := 64 - w.scale
	v, err := value.Parse(strconv.FormatUint(uint64(signed)<<unused>>unused, 10), t)
	return v, err == nil
}

// fromLatin1 decodes a string for a BYTES column. Canal writes binary data with one ISO-8859-1 character for each byte.
// If w says that the column holds text in MySQL, the string is ordinary text, and its UTF-8 bytes are returned.
func (s *scratch) fromLatin1(text string, w *wireType) (value.Value, error) {
	if w != nil && w.encoding == asText {
		return value.Text(text), nil
	}
	data := []byte(*s)
	for _, c := range text {
		if c > unicode.MaxLatin1 {
			return value.Value{}, &fieldError{cause: fmt.Sprintf("cannot read %s as bytes: Canal writes bytes in "+
				"ISO-8859-1, which has no %q; declare the column as STRING", value.Excerpt(text), c)}
		}
		data = append(data, byte(c))
	}
	return value.Text(s.keep(data)), nil
}
