package expr

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

func (s Session) toText(from, to *schema.Type) conversion {
	length, pads := to.Precision, to.Kind == schema.Char
	if from.Kind.IsText() && from.Precision <= length && !pads {
		return nil
	}
	return pure(func(v value.Value) value.Value {
		text := v.S
		if !from.Kind.IsText() {
			text = value.View(s.appendText(nil, from, v))
		}
		if text = text[:runeOffset(text, int64(length))]; pads {
			text += strings.Repeat(" ", length-utf8.RuneCountInString(text))
		}
		return value.Text(text)
	})
}

// appendText spells a value as CAST does.
func (s Session) appendText(dst []byte, t *schema.Type, v value.Value) []byte {
	switch k := t.Kind; {
	case !v.Valid:
		return append(dst, "NULL"...)
	case k == schema.Boolean:
		return append(dst, strings.ToUpper(strconv.FormatBool(v.True()))...)
	case k.IsBytes():
		return append(dst, decodeUTF8(v.S)...)
	case k.IsTimestamp():
		return value.AppendTimestamp(dst, s.wallClock(v, k), t.Precision, ' ')
	case !k.IsNested():
		return value.AppendPlain(dst, t, v)
	}
	brackets := map[schema.Kind]string{schema.Array: "[]", schema.Map: "{}", schema.Row: "()"}[t.Kind]
	dst = append(dst, brackets[0])
	for i, m := range v.Members(nil) {
		if t.Kind == schema.Map && i%2 == 1 {
			dst = append(dst, '=')
		} else if i > 0 {
			dst = append(dst, ", "...)
		}
		dst = s.appendText(dst, t.Member(i), m)
	}
	return append(dst, brackets[1])
}

// decodeUTF8 replaces each byte that is not UTF-8, since readers refuse such text.
func decodeUTF8(bytes string) string {
	if utf8.ValidString(bytes) {
		return bytes
	}
	return string([]rune(bytes))
}

func toBytes(from, to *schema.Type) conversion {
	length, pads := to.Precision, to.Kind == schema.Binary
	if !pads && (length == schema.Unbounded || (from.Kind.IsBytes() && from.Precision <= length)) {
		return nil
	}
	return pure(func(v value.Value) value.Value {
		if v.S = v.S[:min(len(v.S), length)]; pads {
			v.S += strings.Repeat("\x00", length-len(v.S))
		}
		return v
	})
}

func (s Session) fromText(at sql.Pos, to *schema.Type) conversion {
	return func(env *Env, v value.Value) value.Value {
		parsed, ok := s.Parse(v.S, to)
		if !ok {
			return env.fail(at, "cannot cast %s to %s; use TRY_CAST to get null instead", value.Excerpt(v.S), to.Nullable())
		}
		return parsed
	}
}

var booleanWords = map[string]bool{
	"t": true, "true": true, "y": true, "yes": true, "1": true, "f": false, "false": false, "n": false, "no": false, "0": false,
}

// Parse reads text as a type that is not nested, as CAST does.
func (s Session) Parse(text string, t *schema.Type) (value.Value, bool) {
	switch k := t.Kind; {
	case k.IsText(), k.IsBytes():
		return value.Text(text), true
	case k == schema.Boolean:
		b, ok := booleanWords[strings.ToLower(text)]
		return value.Bool(b), ok
	case k.IsInteger():
		return parseWhole(strings.Trim(text, " "), k)
	case k.IsFloat():
		return value.ParseFloat(value.Trim(text), k)
	case k == schema.Decimal:
		return value.ParseDecimal(value.Trim(text), t.Precision, t.Scale)
	case k == schema.Date:
		return parseDate(text)
	case k == schema.Time:
		v, ok := parseTime(text)
		return truncate(v, min(3, t.Precision)), ok
	case k.IsTimestamp():
		v, ok := parseTimestamp(text, t.Precision)
		return s.fromWallClock(v, k), ok
	}
	return value.Value{}, false
}

// parseWhole reads a number without an exponent, and drops its fraction.
func parseWhole(text string, kind schema.Kind) (value.Value, bool) {
	whole, fraction, pointed := strings.Cut(text, ".")
	if digits, _ := value.CutSign(whole); digits == "" && pointed {
		whole = "0"
	}
	v, ok := value.ParseInteger(whole, kind)
	return v, ok && strings.Trim(fraction, "0123456789") == ""
}

var (
	datePattern      = regexp.MustCompile(`^ *(\d{1,4})(?:-(\d{1,2})(?:-(\d{1,2}))?)?(?: .*)?$`)
	timePattern      = regexp.MustCompile(`^ *(\d{1,2})(?::(\d{1,2})(?::(\d{1,2})(?:\.(\d*))?)?)? *$`)
	timestampPattern = regexp.MustCompile(`^(\d{4})-(\d{1,2})-(\d{1,2})(?: (\d{1,2}):(\d{1,2}):(\d{1,2})(?:\.(\d{0,9}))?)?$`)
)

func numberOr(digits string, fallback int) int {
	if n, err := strconv.Atoi(digits); err == nil {
		return n
	}
	return fallback
}

// nanosOf reads the digits after a point.
func nanosOf(fraction string) int { return numberOr((fraction + "000000000")[:9], 0) }

func parseDate(text string) (value.Value, bool) {
	parts := datePattern.FindStringSubmatch(text)
	if parts == nil {
		return value.Value{}, false
	}
	c := civil{year: numberOr(parts[1], 0), month: numberOr(parts[2], 1), day: numberOr(parts[3], 1)}
	v, ok := c.timestamp()
	return value.Int(v.N / value.MillisPerDay), ok && c.day <= value.DaysIn(c.year, c.month)
}

func clockOf(parts []string) civil {
	return civil{
		year: 1970, month: 1, day: 1,
		hour: numberOr(parts[0], 0), minute: numberOr(parts[1], 0), second: numberOr(parts[2], 0), nanos: nanosOf(parts[3]),
	}
}

func parseTime(text string) (value.Value, bool) {
	parts := timePattern.FindStringSubmatch(text)
	if parts == nil {
		return value.Value{}, false
	}
	v, ok := clockOf(parts[1:]).timestamp()
	return v, ok && v.N < value.MillisPerDay
}

func parseTimestamp(text string, precision int) (value.Value, bool) {
	parts := timestampPattern.FindStringSubmatch(text)
	if parts == nil {
		return value.Value{}, false
	}
	c := clockOf(parts[4:])
	c.year, c.month, c.day = numberOr(parts[1], 0), numberOr(parts[2], 0), numberOr(parts[3], 0)
	c.nanos -= c.nanos % int(value.Pow10(9-precision))
	return c.timestamp()
}

// civil is a wall-clock time in its parts.
type civil struct{ year, month, day, hour, minute, second, nanos int }

// timestamp checks the parts as Java does: a day up to 31 that the month lacks is its last, and 24:00:00 is midnight.
func (c civil) timestamp() (value.Value, bool) {
	midnight := c.hour == 24 && c.minute+c.second+c.nanos == 0
	if c.month < 1 || c.month > 12 || c.day < 1 || c.day > 31 || (c.hour > 23 && !midnight) || c.minute > 59 || c.second > 59 {
		return value.Value{}, false
	}
	days := value.Days(c.year, c.month, min(c.day, value.DaysIn(c.year, c.month)))
	millis := ((c.hour*60+c.minute)*60+c.second)*1000 + c.nanos/1e6
	return value.Value{N: days*value.MillisPerDay + int64(millis), Nanos: int32(c.nanos % 1e6), Valid: true}, true
}
