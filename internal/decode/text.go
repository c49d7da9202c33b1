package decode

import (
	"encoding/base64"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// scratch holds the strings of one message that cannot point into it.
type scratch []byte

// keep returns what was appended to the scratch space to give extended.
func (s *scratch) keep(extended []byte) string {
	added := extended[len(*s):]
	*s = extended
	return value.View(added)
}

// fromText reads an atomic value that a format has as text.
func (s *scratch) fromText(text string, t *schema.Type, isoTimes bool) (value.Value, bool) {
	switch k := t.Kind; {
	case k.IsText():
		return value.Text(text), true
	case k.IsTimestamp():
		return parseTimestamp(text, isoTimes, k == schema.TimestampLTZ)
	case k == schema.Decimal:
		return value.ParseDecimal(value.Trim(text), t.Precision, t.Scale)
	case k.IsInteger():
		return value.ParseInteger(value.Trim(text), k)
	case k.IsFloat():
		return value.ParseFloat(value.Trim(text), k)
	case k == schema.Boolean:
		return value.Bool(strings.EqualFold(value.Trim(text), "true")), true
	case k == schema.Date:
		days, ok := parseDate(text, false)
		return value.Int(days), ok
	case k == schema.Time:
		// Flink drops the fraction, whatever the precision.
		clock, ok := parseClock(text, false)
		return value.Int(clock.N - clock.N%1000), ok && clock.N < value.MillisPerDay
	case k.IsBytes():
		decoded, err := base64.StdEncoding.AppendDecode(*s, value.Bytes(text))
		return value.Text(s.keep(decoded)), err == nil
	}
	return value.Value{}, false
}

// pair reads two digits, or gives a number that is out of every range.
func pair(text string) int {
	if text[0]-'0' > 9 || text[1]-'0' > 9 {
		return 1 << 20
	}
	return int(text[0]-'0')*10 + int(text[1]-'0')
}

// parseDate reads 2026-01-31. If lenient, a day up to 31 that the month lacks becomes its last.
func parseDate(text string, lenient bool) (days int64, ok bool) {
	if len(text) != len("2006-01-02") || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	year, month, day := pair(text)*100+pair(text[2:]), pair(text[5:]), pair(text[8:])
	if year > 9999 || month < 1 || month > 12 || day < 1 || day > 31 {
		return 0, false
	}
	if last := value.DaysIn(year, month); day > last && lenient {
		day = last
	} else if day > last {
		return 0, false
	}
	return value.Days(year, month, day), true
}

// parseClock reads 08:00:00 and an optional fraction. ISO 8601 may leave out the seconds; SQL's form may say 24:00:00.
func parseClock(text string, iso bool) (value.Value, bool) {
	if iso && len(text) == len("15:04") {
		text += ":00"
	}
	if len(text) < len("15:04:05") || text[2] != ':' || text[5] != ':' {
		return value.Value{}, false
	}
	hour, minute, second, nanos := pair(text), pair(text[3:]), pair(text[6:]), 0
	if fraction := text[8:]; fraction != "" {
		if fraction[0] != '.' || len(fraction) > 10 {
			return value.Value{}, false
		}
		for _, c := range []byte(fraction[1:]) {
			if c-'0' > 9 {
				return value.Value{}, false
			}
			nanos = nanos*10 + int(c-'0')
		}
		nanos *= int(value.Pow10(10 - len(fraction)))
	}
	ok := (hour < 24 && minute < 60 && second < 60) || (!iso && hour == 24 && minute+second+nanos == 0)
	return value.Value{N: int64(((hour*60+minute)*60+second)*1000 + nanos/1e6), Nanos: int32(nanos % 1e6), Valid: true}, ok
}

func parseTimestamp(text string, iso, zoned bool) (value.Value, bool) {
	text, hasZone := strings.CutSuffix(text, "Z")
	if len(text) < len("2006-01-02 ") || hasZone != zoned || (text[10] != ' ' && !iso) || (text[10]|0x20 != 't' && iso) {
		return value.Value{}, false
	}
	days, dateOK := parseDate(text[:10], !iso)
	v, clockOK := parseClock(text[11:], iso)
	v.N += days * value.MillisPerDay
	return v, dateOK && clockOK
}
