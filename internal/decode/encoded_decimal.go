package decode

import (
	"encoding/base64"
	"math/big"
	"strconv"
	"strings"
	"unicode"

	"merger/internal/value"
	"merger/schema"
)

// Debezium and Avro write a decimal as two parts: its unscaled value, which is an integer in big-endian two's
// complement, and its scale. For example, 12.34 is the bytes 04 d2 (1234) with the scale 2. This file converts that
// form to a column's type.

// scaleMax is the largest scale accepted for an encoded decimal. It is the limit of PostgreSQL's numeric type.
const scaleMax = 16383

// mayBeBase64Decimal reports whether a string for a DECIMAL column could be base64 rather than digits. A string such as
// "1234" is both. When Debezium writes a decimal as digits, it includes the whole fraction, so a string of digits
// without a point is taken for a number only if the column's scale is 0.
func mayBeBase64Decimal(text string, t *schema.Type) bool {
	if text == "" || len(text)%4 != 0 || strings.Contains(text, ".") {
		return false
	}
	if t.Scale == 0 && !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsDigit(c) }) {
		return false
	}
	_, err := base64.StdEncoding.DecodeString(text)
	return err == nil
}

// fromVariableScaleDecimal converts Debezium's JSON object {"scale": 2, "value": "<base64>"} to type t.
func fromVariableScaleDecimal(object string, t *schema.Type) (value.Value, bool) {
	scale, err := strconv.Atoi(string(memberOf(value.Bytes(object), "scale")))
	if err != nil {
		return value.Value{}, false
	}
	return fromBase64Decimal(jsonText(memberOf(value.Bytes(object), "value")), scale, t)
}

// fromBase64Decimal is fromUnscaled for bytes in base64.
func fromBase64Decimal(text string, scale int, t *schema.Type) (value.Value, bool) {
	data, err := base64.StdEncoding.AppendDecode(make([]byte, 0, 2*value.WideBytes), value.Bytes(text))
	if err != nil {
		return value.Value{}, false
	}
	return fromUnscaled(data, scale, t)
}

// fromUnscaled converts a decimal, given as the big-endian two's complement of its unscaled value, to a numeric or
// string type t. It reports false if t cannot hold the value.
func fromUnscaled(data []byte, scale int, t *schema.Type) (value.Value, bool) {
	if len(data) == 0 || scale > scaleMax || scale < -scaleMax {
		return value.Value{}, false
	}
	if len(data) <= value.WideBytes && t.Kind == schema.Decimal && max(scale, -scale) <= value.MaxDigits {
		v := value.FromWide(data).Rescale(t.Scale-scale, t.Precision)
		return v, v.Valid
	}
	v, err := value.Parse(formatUnscaled(data, scale), t)
	return v, err == nil
}

// formatUnscaled formats a decimal, given as its unscaled bytes and its scale, with all of its digits and without an
// exponent.
func formatUnscaled(data []byte, scale int) string {
	unscaled := new(big.Int).SetBytes(data)
	sign := ""
	if len(data) > 0 && data[0] >= 0x80 {
		sign = "-"
		unscaled.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))), unscaled)
	}
	digits := unscaled.String()
	if scale <= 0 {
		// A negative scale stands for trailing zeros. Multiplying by Sign, which is 0 or 1 here, keeps zero as "0".
		return sign + digits + strings.Repeat("0", -scale*unscaled.Sign())
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	point := len(digits) - scale
	return sign + digits[:point] + "." + digits[point:]
}
