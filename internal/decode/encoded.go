package decode

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"merger/internal/value"
	"merger/schema"
)

// encoding is how a capture tool writes a value that JSON has no form for.
type encoding uint8

const (
	asPlain encoding = iota
	asText
	// Counts since 1970, or for a TIME since midnight.
	asDays
	asMillis
	asMicros
	asNanos
	asUnsigned
	asISO
	// asBytes is a decimal's unscaled value in base64, and asScaledBytes an object of that and its scale.
	asBytes
	asScaledBytes
)

// The days of the years 0 and 9999, beyond which PostgreSQL's infinities lie.
const (
	daysMin = -719_528
	daysMax = 2_932_896
)

// decodes reports whether a column takes the meaning of an encoded value. Any other takes the value as it is spelt, as in
// Flink, whose users declare BIGINT or STRING and convert in SQL.
func (w *wire) decodes(t *schema.Type) bool {
	switch w.encoding {
	case asPlain, asText:
		return false
	case asUnsigned, asBytes, asScaledBytes:
		return t.Kind.IsNumber()
	}
	return t.Kind == schema.Date || t.Kind == schema.Time || t.Kind.IsTimestamp()
}

// encoded reads the next value by its wire. It reports false, and reads nothing, if the value is in a plain form.
func (r *valueReader) encoded(n *node) (v value.Value, handled bool, err error) {
	c, start, w := r.peek(), r.at, n.wire
	var text string
	ok := false
	switch {
	case c == '"' && w.encoding == asISO:
		text = r.text()
		v, ok = fromISO(text, n.typ)
	case c == '"' && w.encoding == asBytes:
		text = r.text()
		v, ok = fromUnscaled(text, w.scale, n.typ)
	case c == '{' && w.encoding == asScaledBytes:
		text = value.View(r.skip())
		v, ok = fromScaled(text, n.typ)
	case c == '-' && w.encoding == asUnsigned:
		text = r.number().text
		if signed, err := strconv.ParseInt(text, 10, 64); err == nil {
			v, ok = fromDecimal(new(big.Int).SetUint64(uint64(signed)<<(64-w.scale)>>(64-w.scale)), 0, n.typ)
		}
	case isNumberStart(c) && w.encoding <= asNanos:
		text = r.number().text
		v, ok = fromCount(text, w, n.typ)
	default:
		r.at = start
		return v, false, nil
	}
	if !ok {
		meant := "an unsigned number"
		if w.typ.Kind != schema.Null {
			meant = "a " + w.typ.String()
		}
		return value.Value{}, true, &fieldError{cause: fmt.Sprintf("%s stands for %s, and is no %s; give the column a type that holds it",
			value.Excerpt(text), meant, n.typ.Nullable())}
	}
	return v, true, nil
}

// selfEvident reads what Debezium writes for a value that has no wire, if that can have only one meaning. Otherwise the
// error says what to declare.
func (r *valueReader) selfEvident(text string, first byte, t *schema.Type) (value.Value, error) {
	declare := func(what, encodings string) error {
		return &fieldError{cause: fmt.Sprintf("cannot tell the %s of %s, since the message has no schema; set '%sfield.<name>' = %s, "+
			"or have the converter send schemas", what, value.Excerpt(text), r.prefix, encodings)}
	}
	var v value.Value
	ok := false
	switch k := t.Kind; {
	case first == '{' && k.IsNumber():
		v, ok = fromScaled(text, t)
	case first == '"' && (k.IsTimestamp() || k == schema.Time || k == schema.Date):
		v, ok = fromISO(text, t)
	case first == '"' && k == schema.Decimal && isBase64(text):
		return v, declare("encoding and scale", "'Decimal(<its scale in the database>)' for base64, or 'Text'")
	case !isNumberStart(first):
	case k == schema.Date:
		v, ok = fromCount(text, new(logicalWires["Date"]), t)
	case k.IsTimestamp():
		return v, declare("unit", "'Timestamp', 'MicroTimestamp' or 'NanoTimestamp'")
	case k == schema.Time:
		return v, declare("unit", "'Time', 'MicroTime' or 'NanoTime'")
	}
	if !ok {
		return value.Value{}, misfit(text, t, r.isoTimes)
	}
	return v, nil
}

func isBase64(text string) bool {
	_, err := base64.StdEncoding.DecodeString(text)
	return err == nil && text != ""
}

// isAmbiguous reports whether the text of a decimal could as well be base64. Debezium spells out every digit of a scale.
func isAmbiguous(text string, t *schema.Type) bool {
	return len(text)%4 == 0 && !strings.Contains(text, ".") && (t.Scale > 0 || strings.ContainsAny(text, "eE+")) && isBase64(text)
}

func fromCount(text string, w *wire, t *schema.Type) (value.Value, bool) {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || (w.typ.Kind == schema.Time) != (t.Kind == schema.Time) {
		return value.Value{}, false
	}
	if w.encoding == asDays && t.Kind == schema.Date {
		return value.Int(count), count >= daysMin && count <= daysMax
	} else if w.encoding == asDays {
		return value.Int(count * value.MillisPerDay), count >= daysMin && count <= daysMax
	}
	perMilli := value.Pow10(3 * int(w.encoding-asMillis))
	millis, rest := value.FloorDiv(count, perMilli)
	if t.Kind == schema.Time {
		return value.Int(millis), millis >= 0 && millis < value.MillisPerDay
	}
	days, _ := value.FloorDiv(millis, value.MillisPerDay)
	return value.Value{N: millis, Nanos: int32(rest * (1e6 / perMilli)), Valid: true}, t.Kind.IsTimestamp() && days >= daysMin && days <= daysMax
}

// fromISO reads a time with an offset. A column without a zone gets it in UTC.
func fromISO(text string, t *schema.Type) (value.Value, bool) {
	layout := map[schema.Kind]string{schema.Date: "2006-01-02Z07:00", schema.Time: "15:04:05Z07:00"}[t.Kind]
	moment, err := time.Parse(cmp.Or(layout, time.RFC3339), strings.Replace(text, " ", "T", 1))
	switch t.Kind {
	case schema.Date:
		return value.Int(value.Days(moment.Year(), int(moment.Month()), moment.Day())), err == nil
	case schema.Time:
		_, millis := value.FloorDiv(moment.UnixMilli(), value.MillisPerDay)
		return value.Int(millis), err == nil
	}
	return value.FromTime(moment), err == nil
}

func fromScaled(object string, t *schema.Type) (value.Value, bool) {
	scale, err := strconv.Atoi(string(memberOf(value.Bytes(object), "scale")))
	unscaled := textOf(memberOf(value.Bytes(object), "value"))
	if err != nil || scale < -1000 || scale > 1000 {
		return value.Value{}, false
	}
	return fromUnscaled(unscaled, scale, t)
}

// fromUnscaled reads a big-endian two's complement in base64.
func fromUnscaled(text string, scale int, t *schema.Type) (value.Value, bool) {
	data, err := base64.StdEncoding.AppendDecode(make([]byte, 0, 2*value.WideBytes), value.Bytes(text))
	if err != nil || len(data) == 0 {
		return value.Value{}, false
	}
	if len(data) <= value.WideBytes && t.Kind == schema.Decimal && max(scale, -scale) <= value.MaxDigits {
		v := value.FromWide(data).Rescale(t.Scale-scale, t.Precision)
		return v, v.Valid
	}
	unscaled := new(big.Int).SetBytes(data)
	if data[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return fromDecimal(unscaled, scale, t)
}

func fromDecimal(unscaled *big.Int, scale int, t *schema.Type) (v value.Value, ok bool) {
	text := fmt.Sprint(unscaled, "e", -scale)
	switch {
	case t.Kind == schema.Decimal:
		v, ok = value.ParseDecimal(text, t.Precision, t.Scale)
		return v, ok && v.Valid
	case t.Kind.IsFloat():
		return value.ParseFloat(text, t.Kind)
	}
	exact, _ := new(big.Rat).SetString(text)
	n := exact.Num()
	return value.Int(n.Int64()), exact.IsInt() && n.IsInt64() && value.Wrap(n.Int64(), t.Kind) == n.Int64()
}
