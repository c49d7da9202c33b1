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

var (
	errNotUTF8  = errors.New("it holds bytes that are not UTF-8, which HEX or TO_BASE64 can spell")
	errExponent = errors.New("it has an exponent, which only a DECIMAL or a DOUBLE is cast from")
)

// mayExceed reports whether a conversion must look at the length of text or bytes.
func (c caster) mayExceed(from, to *schema.Type) bool {
	sameFamily := from.Kind.IsText() == to.Kind.IsText() && from.Kind.IsBytes() == to.Kind.IsBytes()
	trusted := c.mode == implicit && sameFamily && from.Precision <= to.Precision
	return to.Precision != schema.Unbounded && !trusted
}

// pads reports whether a conversion fills text or bytes up to a fixed length. As in Flink, one between equal types
// does not.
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
		// SQL lets a column drop the excess spaces of a longer type.
		excess := text[end:]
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

// appendText spells a value as CAST does.
func (s Session) appendText(dst []byte, t *schema.Type, v value.Value) []byte {
	switch k := t.Kind; {
	case !v.Valid:
		return append(dst, "NULL"...)
	case k == schema.Boolean:
		return append(dst, strings.ToUpper(strconv.FormatBool(v.True()))...)
	case k.IsBytes():
		return append(dst, v.S...)
	case k.IsTimestamp():
		return value.AppendTimestamp(dst, s.toWallClock(v, k), t.Precision, ' ')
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

// Parse reads text as a type that is not nested, as Cast does.
func (s Session) Parse(text string, t *schema.Type) (value.Value, bool) {
	v, err := caster{Session: s, mode: implicit}.parse(text, t)
	return v, err == nil
}

// parse reads text as a type that is not nested. It differs from value.Parse in having a time zone, and in what a
// CAST cuts: a number's fraction, and the time of day from a DATE.
func (c caster) parse(text string, t *schema.Type) (value.Value, error) {
	switch k := t.Kind; {
	case k.IsInteger() && c.mode == explicit:
		return cutToWhole(value.Trim(text), t)
	case k == schema.Date && c.mode == explicit:
		return cutToDate(value.Trim(text))
	case k == schema.Time:
		m, err := value.ParseClock(value.Trim(text))
		if err != nil {
			return value.Value{}, err
		}
		return c.timeOfDay(m.UTC(), t)
	case k.IsTimestamp():
		m, err := value.ParseMoment(value.Trim(text))
		if err != nil {
			return value.Value{}, err
		} else if k == schema.TimestampLTZ {
			return instantOf(m, c.Zone).Truncate(t.Precision), nil
		}
		return c.wallClockOf(m).Truncate(t.Precision), nil
	}
	return value.Parse(text, t)
}

// instantOf returns the instant that a text means. Without an offset of its own it is on the clocks of zone.
func instantOf(m value.Moment, zone *time.Location) value.Value {
	if m.HasOffset || m.Infinite {
		return m.UTC()
	}
	return m.Wall.Instant(zone)
}

// wallClockOf returns what the session's clocks show at the time that a text means.
func (s Session) wallClockOf(m value.Moment) value.Value {
	if m.HasOffset {
		return m.UTC().WallClock(s.Zone)
	}
	return m.Wall
}

// cutToWhole reads a number without an exponent, and drops its fraction.
func cutToWhole(text string, t *schema.Type) (value.Value, error) {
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

var yearOrMonth = regexp.MustCompile(`^\d{4}(-\d\d?)?$`)

// cutToDate returns the day that is written, whatever time and offset follow. A month or a year is its first day.
func cutToDate(text string) (value.Value, error) {
	if len(text) <= len("2026-01") && yearOrMonth.MatchString(text) {
		text += strings.Repeat("-1", 2-strings.Count(text, "-"))
	}
	if m, err := value.ParseMoment(text); err == nil {
		days, _ := value.FloorDiv(m.Wall.N, value.MillisPerDay)
		return value.Int(days), nil
	}
	return value.Parse(text, &dateType)
}
