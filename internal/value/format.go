package value

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"merger/schema"
)

// AppendPlain appends a value as text, as merger prints it in a table or in CSV. Bytes are in Base64, timestamps in ISO
// 8601 and nested values in JSON. The value must not be NULL.
func AppendPlain(dst []byte, t *schema.Type, v Value) []byte {
	switch kind := t.Kind; {
	case kind == schema.Boolean:
		return strconv.AppendBool(dst, v.True())
	case kind.IsFloat():
		return AppendFloat(dst, v.Float(), kind)
	case kind == schema.Decimal:
		return AppendDecimal(dst, v, t.Scale)
	case kind.IsText():
		return append(dst, v.S...)
	case kind.IsBytes():
		return base64.StdEncoding.AppendEncode(dst, Bytes(v.S))
	case kind == schema.Date:
		return appendDate(dst, v.N)
	case kind == schema.Time:
		return appendClock(dst, v, t.Precision)
	case kind == schema.Timestamp:
		return AppendTimestamp(dst, v, t.Precision, 'T')
	case kind == schema.TimestampLTZ:
		return append(AppendTimestamp(dst, v, t.Precision, 'T'), 'Z')
	case kind.IsNested():
		return AppendJSON(dst, t, v)
	}
	return strconv.AppendInt(dst, v.N, 10)
}

// AppendJSON appends a value as JSON, as the flag --output jsonl prints it. Decimals, times, bytes, NaN and the
// infinities become JSON strings, with the text of AppendPlain.
func AppendJSON(dst []byte, t *schema.Type, v Value) []byte {
	switch kind := t.Kind; {
	case !v.Valid:
		return append(dst, "null"...)
	case kind == schema.Boolean, kind.IsInteger(), kind.IsFloat() && IsFinite(v.Float()):
		return AppendPlain(dst, t, v)
	case kind.IsText():
		return AppendQuoted(dst, v.S)
	case kind == schema.Row:
		return AppendObject(dst, t.Fields, v.Members(nil))
	case kind == schema.Array:
		dst = append(dst, '[')
		for i, member := range v.Members(nil) {
			dst = AppendJSON(appendComma(dst, i), t.Member(0), member)
		}
		return append(dst, ']')
	case kind == schema.Map:
		dst = append(dst, '{')
		members := v.Members(nil)
		for i := 0; i < len(members); i += 2 {
			dst = AppendQuoted(appendComma(dst, i), View(AppendPlain(nil, t.Member(0), members[i])))
			dst = AppendJSON(append(dst, ':'), t.Member(1), members[i+1])
		}
		return append(dst, '}')
	}
	return append(AppendPlain(append(dst, '"'), t, v), '"')
}

// AppendObject appends a row as a JSON object.
func AppendObject(dst []byte, fields []schema.Field, values []Value) []byte {
	dst = append(dst, '{')
	for i := range fields {
		dst = append(AppendQuoted(appendComma(dst, i), fields[i].Name), ':')
		dst = AppendJSON(dst, &fields[i].Type, values[i])
	}
	return append(dst, '}')
}

// appendComma appends the comma in front of the i-th member of a list, unless that member is the first.
func appendComma(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}

// AppendQuoted appends a JSON string, escaped as Flink's JSON writer does.
func AppendQuoted(dst []byte, s string) []byte {
	const (
		escapedBytes  = "\"\\\b\f\n\r\t"
		escapeLetters = `"\bfnrt`
	)
	dst = append(dst, '"')
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			dst = append(dst, c)
		} else if at := strings.IndexByte(escapedBytes, c); at >= 0 {
			dst = append(dst, '\\', escapeLetters[at])
		} else {
			dst = fmt.Appendf(dst, `\u%04X`, c)
		}
	}
	return append(dst, '"')
}
