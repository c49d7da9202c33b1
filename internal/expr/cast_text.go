package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"merger/internal/value"
	"merger/schema"
)

// This file has the casts to and from text and bytes.

var (
	errNotUTF8  = errors.New("it holds bytes that are not UTF-8, which HEX or TO_BASE64 can show as text")
	errExponent = errors.New("it has an exponent, which a cast to an integer type does not allow")
)

// mayExceed reports whether a conversion to text or bytes must check the length of each value against the target type.
func (c caster) mayExceed(from, to *schema.Type) bool {
	sameFamily := from.Kind.IsText() == to.Kind.IsText() && from.Kind.IsBytes() == to.Kind.IsBytes()
	trusted := c.mode == implicit && sameFamily && from.Precision <= to.Precision
	return to.Precision != schema.Unbounded && !trusted
}

// pads reports whether a conversion pads its result to the fixed length of a CHAR or BINARY. As in Flink, a conversion
// between equal types does not pad.
func pads(from, to *schema.Type) bool {
	fixed := to.Kind == schema.Char || to.Kind == schema.Binary
	return fixed && (from.Kind != to.Kind || from.Precision != to.Precision)
}

func (c caster) toText(from, to *schema.Type) conversion {
	padded := pads(from, to)
	if from.Kind.IsText() && !padded && !c.mayExceed(from, to) {
		return nil
	}
	return c.fallible(from, to, func(v value.Value) (value.Value, error) {
		text := v.S
		if !from.Kind.IsText() {
			text = value.View(c.appendText(nil, from, v))
			if !utf8.ValidString(text) {
				return v, errNotUTF8
			}
		}
		end := runeOffset(text, int64(to.Precision))
		excess := text[end:]
		// SQL allows trailing spaces to be dropped when a text is assigned to a shorter type.
		if from.Precision > to.Precision || padded {
			excess = strings.TrimLeft(excess, " ")
		}
		if c.mode != explicit && excess != "" {
			return v, fmt.Errorf("it has %d characters", runeCount(text))
		}
		text = text[:end]
		if padded {
			text += strings.Repeat(" ", to.Precision-utf8.RuneCountInString(text))
		}
		return value.Text(text), nil
	})
}

// appendText appends a value in the format of Flink's CAST to STRING.
func (s Session) appendText(dst []byte, t *schema.Type, v value.Value) []byte {
	switch kind := t.Kind; {
	case !v.Valid:
		return append(dst, "NULL"...)
	case kind == schema.Boolean:
		return append(dst, strings.ToUpper(strconv.FormatBool(v.True()))...)
	case kind.IsBytes():
		return append(dst, v.S...)
	case kind.IsTimestamp():
		return value.AppendTimestamp(dst, s.toWallClock(v, kind), t.Precision, ' ')
	case !kind.IsNested():
		return value.AppendPlain(dst, t, v)
	}
	brackets := map[schema.Kind]string{schema.Array: "[]", schema.Map: "{}", schema.Row: "()"}[t.Kind]
	dst = append(dst, brackets[0])
	for i, member := range v.Members(nil) {
		if t.Kind == schema.Map && i%2 == 1 {
			dst = append(dst, '=')
		} else if i > 0 {
			dst = append(dst, ", "...)
		}
		dst = s.appendText(dst, t.Member(i), member)
	}
	return append(dst, brackets[1])
}

func (c caster) toBytes(from, to *schema.Type) conversion {
	padded := pads(from, to)
	if !padded && !c.mayExceed(from, to) {
		return nil
	}
	return c.fallible(from, to, func(v value.Value) (value.Value, error) {
		if c.mode != explicit && len(v.S) > to.Precision {
			return v, fmt.Errorf("it has %d bytes", len(v.S))
		}
		v.S = v.S[:min(len(v.S), to.Precision)]
		if padded {
			v.S += strings.Repeat("\x00", to.Precision-len(v.S))
		}
		return v, nil
	})
}

// Parse converts a text to a type that is not nested, by the rules of Cast. It reports false if the text does not fit.
func (s Session) Parse(text string, t *schema.Type) (value.Value, bool) {
	v, err := caster{Session: s, mode: implicit}.parse(text, t)
	return v, err == nil
}

// parse converts a text to a type that is not nested. Unlike value.Parse, it uses the session's time zone for
// timestamps. In the explicit mode, which is for a CAST in the script, it also drops a fraction if the type is an
// integer, and a time of day if the type is DATE.
func (c caster) parse(text string, t *schema.Type) (value.Value, error) {
	switch kind := t.Kind; {
	case kind.IsInteger() && c.mode == explicit:
		return parseTruncatedInteger(value.Trim(text), t)
	case kind == schema.Date && c.mode == explicit:
		return parseTruncatedDate(value.Trim(text))
	case kind == schema.Time:
		moment, err := value.ParseClock(value.Trim(text))
		if err != nil {
			return value.Value{}, err
		}
		return c.timeOfDay(moment.UTC(), t)
	case kind.IsTimestamp():
		moment, err := value.ParseMoment(value.Trim(text))
		if err != nil {
			return value.Value{}, err
		}
		if kind == schema.TimestampLTZ {
			return instantOf(moment, c.Zone).Truncate(t.Precision), nil
		}
		return c.wallClockOf(moment).Truncate(t.Precision), nil
	}
	return value.Parse(text, t)
}

// instantOf returns the instant of a parsed time. A time without a UTC offset is taken to be in the given zone.
func instantOf(moment value.Moment, zone *time.Location) value.Value {
	if moment.HasOffset || moment.Infinite {
		return moment.UTC()
	}
	return moment.Wall.Instant(zone)
}

// wallClockOf returns the wall-clock time of a parsed time. A time with a UTC offset is converted to the session's
// zone.
func (s Session) wallClockOf(moment value.Moment) value.Value {
	if moment.HasOffset {
		return moment.UTC().WallClock(s.Zone)
	}
	return moment.Wall
}

// parseTruncatedInteger parses a number and drops its fraction. As in Flink, the number must not have an exponent.
func parseTruncatedInteger(text string, t *schema.Type) (value.Value, error) {
	v, err := value.Parse(text, t)
	switch {
	case err != nil && !errors.Is(err, value.ErrFraction):
		return v, err
	case strings.ContainsAny(text, "eE"):
		return v, errExponent
	case err == nil:
		return v, nil
	}
	whole, _, _ := strings.Cut(text, ".")
	return value.Parse(whole+".0", t)
}

var yearOrMonthPattern = regexp.MustCompile(`^\d{4}(-\d\d?)?$`)

// parseTruncatedDate returns the date that a text starts with, ignoring any time of day and UTC offset. A text such as
// 2026 or 2026-02 gives the first day of that year or month.
func parseTruncatedDate(text string) (value.Value, error) {
	if len(text) <= len("2026-01") && yearOrMonthPattern.MatchString(text) {
		text += strings.Repeat("-1", 2-strings.Count(text, "-"))
	}
	if moment, err := value.ParseMoment(text); err == nil {
		days, _ := value.FloorDiv(moment.Wall.N, value.MillisPerDay)
		return value.Int(days), nil
	}
	return value.Parse(text, &dateType)
}
