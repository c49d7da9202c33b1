package value

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode"

	"merger/schema"
)

// These errors give only the cause. The caller puts the value and the type in front, as in "cannot read X as INT: …".
var (
	ErrOutOfRange = errors.New("it is outside the type's range")
	ErrFraction   = errors.New("it has a fraction")

	errNotBoolean = errors.New("a boolean is true, t, yes, y or 1, or else false, f, no, n or 0")
	errNotNumber  = errors.New("a number has the form -1234.5 or 1.2e3, with no unit and no thousands separator")
	errComma      = errors.New("its comma is ambiguous, since it can be a decimal comma or a thousands separator; " +
		"a number has a point and no separator, as in 1234.5")
	errNotASCII  = errors.New("a number has only ASCII digits and signs, as in -1234.5")
	errNotAtomic = errors.New("a value of the type cannot be written as plain text")
)

// Parse converts a text to a value of a type that is not nested. It accepts every format that is unambiguous, and
// ignores surrounding spaces unless the type is text or bytes. The result may share memory with the text.
//
// As SQL defines, a decimal is rounded to its scale, and a TIME is truncated to its precision. A FLOAT or DOUBLE is
// rounded to the nearest value, and digits finer than a nanosecond are dropped. Any other loss of digits is an error.
// Parse neither checks the length of text and bytes, nor truncates the fraction of a timestamp: both happen when the
// value is assigned to a column.
func Parse(text string, t *schema.Type) (Value, error) {
	kind := t.Kind
	if kind.IsText() || kind.IsBytes() {
		return Text(text), nil
	}
	text = Trim(text)
	switch {
	case kind.IsInteger():
		return parseExactInteger(text, kind)
	case kind.IsFloat():
		return parseFloat(text, kind)
	case kind == schema.Decimal:
		return parseDecimal(text, t.Precision, t.Scale)
	case kind.IsTimestamp():
		return parseTimestamp(text, t)
	case kind == schema.Boolean:
		return parseBoolean(text)
	case kind == schema.Date:
		return parseDate(text)
	case kind == schema.Time:
		return parseTime(text, t.Precision)
	}
	return Value{}, errNotAtomic
}

func parseBoolean(text string) (Value, error) {
	switch strings.ToLower(text) {
	case "true", "t", "yes", "y", "1":
		return Bool(true), nil
	case "false", "f", "no", "n", "0":
		return Bool(false), nil
	}
	return Value{}, errNotBoolean
}

// notANumberError returns the most likely reason why a text is not a number.
func notANumberError(text string) error {
	switch {
	case strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII }):
		return errNotASCII
	case strings.Contains(text, ",") && strings.Trim(text, "0123456789+-., ") == "":
		return errComma
	}
	return errNotNumber
}

// ParseInteger parses an optional sign and digits. It reports false for any other text, and for a number outside the
// range of the integer kind. Parse is more lenient, and also accepts 1.0 and 1e3.
func ParseInteger(text string, kind schema.Kind) (Value, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return Int(n), err == nil && Fits(n, kind)
}

// parseExactInteger parses any number whose value is whole, such as 1000, 1000.0 or 1e3. It never goes through a float,
// so it loses no digits.
func parseExactInteger(text string, kind schema.Kind) (Value, error) {
	n, ok := scanNumeral(text)
	if !ok {
		return Value{}, notANumberError(text)
	}
	if n.hasFraction() {
		return Value{}, ErrFraction
	}
	v := n.toDecimal(MaxDigits, 0)
	if !v.Valid || v.S != "" || !Fits(v.N, kind) {
		return Value{}, ErrOutOfRange
	}
	return v, nil
}

// ParseDecimal parses a number such as -1.5 or 2e3, and rounds it half away from zero to the scale. It reports false if
// the text is not a number, or has too many digits before the point.
func ParseDecimal(text string, precision, scale int) (Value, bool) {
	v, err := parseDecimal(text, precision, scale)
	return v, err == nil
}

func parseDecimal(text string, precision, scale int) (Value, error) {
	n, ok := scanNumeral(text)
	if !ok {
		return Value{}, notANumberError(text)
	}
	v := n.toDecimal(precision, scale)
	if !v.Valid {
		return Value{}, ErrOutOfRange
	}
	return v, nil
}

// ParseFloat parses a FLOAT or a DOUBLE, including NaN and Infinity. It reports false if the text is not a number, or
// if the number is too large for the kind.
func ParseFloat(text string, kind schema.Kind) (Value, bool) {
	v, err := parseFloat(text, kind)
	return v, err == nil
}

func parseFloat(text string, kind schema.Kind) (Value, error) {
	if unsigned, _ := CutSign(text); strings.EqualFold(unsigned, "NaN") {
		return Float(math.NaN()), nil
	}
	// strconv also accepts Go's syntax, such as 0x1p3 and 1_000, which SQL does not have.
	if strings.ContainsAny(text, "xX_") {
		return Value{}, notANumberError(text)
	}
	f, err := strconv.ParseFloat(text, floatBits(kind))
	switch {
	case err == nil:
		return Float(f), nil
	case errors.Is(err, strconv.ErrRange):
		return Value{}, ErrOutOfRange
	}
	return Value{}, notANumberError(text)
}
