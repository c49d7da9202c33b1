package value

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"

	"merger/schema"
)

// AppendPlain appends a value that is not null as merger prints it, without the quotes that JSON would add.
func AppendPlain(dst []byte, t *schema.Type, v Value) []byte {
	switch k := t.Kind; {
	case k == schema.Boolean:
		return strconv.AppendBool(dst, v.True())
	case k.IsFloat():
		return AppendFloat(dst, v.Float(), k)
	case k == schema.Decimal:
		return AppendDecimal(dst, v, t.Scale)
	case k.IsText():
		return append(dst, v.S...)
	case k.IsBytes():
		return base64.StdEncoding.AppendEncode(dst, Bytes(v.S))
	case k == schema.Date:
		return appendDate(dst, v.N)
	case k == schema.Time:
		return appendClock(dst, v, t.Precision)
	case k == schema.Timestamp:
		return AppendTimestamp(dst, v, t.Precision, 'T')
	case k == schema.TimestampLTZ:
		return append(AppendTimestamp(dst, v, t.Precision, 'T'), 'Z')
	case k.IsNested():
		return AppendJSON(dst, t, v)
	}
	return strconv.AppendInt(dst, v.N, 10)
}

// AppendJSON appends a value in the form of `--output jsonl`.
func AppendJSON(dst []byte, t *schema.Type, v Value) []byte {
	switch k := t.Kind; {
	case !v.Valid:
		return append(dst, "null"...)
	case k == schema.Boolean, k.IsInteger(), k.IsFloat() && !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0):
		return AppendPlain(dst, t, v)
	case k.IsText():
		return AppendQuoted(dst, v.S)
	case k == schema.Row:
		return AppendObject(dst, t.Fields, v.Members(nil))
	case k == schema.Array:
		dst = append(dst, '[')
		for i, member := range v.Members(nil) {
			dst = AppendJSON(appendComma(dst, i), t.Member(0), member)
		}
		return append(dst, ']')
	case k == schema.Map:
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

func appendComma(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}

// AppendQuoted appends a JSON string, escaped as Flink's JSON writer does.
func AppendQuoted(dst []byte, s string) []byte {
	const plain, escaped = "\"\\\b\f\n\r\t", `"\bfnrt`
	dst = append(dst, '"')
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			dst = append(dst, c)
		} else if at := strings.IndexByte(plain, c); at >= 0 {
			dst = append(dst, '\\', escaped[at])
		} else {
			dst = fmt.Appendf(dst, `\u%04X`, c)
		}
	}
	return append(dst, '"')
}
