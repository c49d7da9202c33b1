package value

import (
	"errors"
	"strings"

	"merger/schema"
)

var (
	errNotDate      = errors.New("a date has the form 2026-01-31, and a timestamp 2026-01-31 08:00:00.000")
	errNotClock     = errors.New("a time has the form 08:00 or 08:00:00.000, perhaps followed by Z or +02:00")
	errNoSuchDay    = errors.New("the calendar has no such day")
	errNoSuchClock  = errors.New("a day has no such time")
	errNoSuchOffset = errors.New("an offset from UTC is at most 18:00")
	errYearLast     = errors.New("a date that does not start with a year of four digits is ambiguous, " +
		"since 01/02/2026 can be January 2 or February 1")
	errNoOffset  = errors.New("it has no Z or offset such as +02:00, so the instant that it means is ambiguous")
	errHasClock  = errors.New("it has a time of day, which a DATE would lose")
	errSubMillis = errors.New("a stored TIME holds only milliseconds; declare TIME(3) to cut the other digits")
)

// Moment is a date and a time of day as a text states them, before any time zone is applied.
type Moment struct {
	// Wall is the date and the time of day as they are written, as a TIMESTAMP.
	Wall Value
	// OffsetSeconds is the text's UTC offset, positive east of Greenwich. It is 0 unless HasOffset is set.
	OffsetSeconds int
	HasOffset     bool
	// Infinite is set for PostgreSQL's infinity and -infinity. Wall is then the last or the first valid time, and must
	// not be converted to another zone.
	Infinite bool
}

// UTC returns the time converted to UTC. A Moment without an offset is taken to be in UTC already.
func (m Moment) UTC() Value {
	v := m.Wall
	v.N -= int64(m.OffsetSeconds) * 1000
	return v
}

// ParseMoment parses a date, optionally followed by a time of day and a UTC offset. These formats are accepted:
//
//	date    2026-01-31, 2026-1-5, 2026/01/31, 2026.01.31, 31 Jan 2026, 31-JAN-2026, January 31, 2026
//	time    after T or a space: 08:00, 8:00:00, 08:00:00.250, 08:00:00,250, 8:00 PM, 24:00:00
//	offset  Z, UTC, GMT, +02, +0200, +02:00, +05:53:28, GMT+2
//
// It also reads ISO 8601's basic form, 20260131T080000Z.
func ParseMoment(text string) (Moment, error) {
	s := timeScanner{rest: text}
	days, err := s.date()
	if err != nil {
		return parseInfinity(text, err)
	}
	var moment Moment
	switch {
	case s.rest == "":
		moment.Wall = Int(0)
	case s.rest == "Z":
		moment = Moment{Wall: Int(0), HasOffset: true}
	case s.skip('T') || s.skip('t') || s.skipSpaces():
		moment, err = s.clockAndOffset()
		if err != nil {
			return Moment{}, err
		}
	default:
		return Moment{}, errNotDate
	}
	moment.Wall.N += days * MillisPerDay
	return moment, nil
}

// parseInfinity parses infinity or -infinity. For any other text it returns its argument otherwise as the error.
func parseInfinity(text string, otherwise error) (Moment, error) {
	word, negative := CutSign(text)
	switch {
	case !strings.EqualFold(word, "infinity"):
		return Moment{}, otherwise
	case negative:
		return Moment{Wall: Int(Days(1, 1, 1) * MillisPerDay), Infinite: true}, nil
	}
	lastNanosecond := Value{N: (LastDay+1)*MillisPerDay - 1, Nanos: 999_999, Valid: true}
	return Moment{Wall: lastNanosecond, Infinite: true}, nil
}

// parseTimestamp parses a TIMESTAMP or a TIMESTAMP_LTZ. A text with an offset is converted to UTC. A TIMESTAMP_LTZ must
// have an offset.
func parseTimestamp(text string, t *schema.Type) (Value, error) {
	moment, err := ParseMoment(text)
	switch {
	case err != nil:
		return Value{}, err
	case moment.Infinite:
		return moment.Wall.Truncate(t.Precision), nil
	case t.Kind == schema.TimestampLTZ && !moment.HasOffset:
		return Value{}, errNoOffset
	}
	return moment.UTC(), nil
}

// parseDate parses a DATE. It accepts a time of day only if that is midnight, which is how spreadsheets and data frames
// write dates.
func parseDate(text string) (Value, error) {
	if len(text) == len("20260131") && strings.Trim(text, "0123456789") == "" {
		// ParseMoment refuses eight bare digits, which could be seconds since 1970. For a DATE they are yyyyMMdd.
		text += "T00:00"
	}
	moment, err := ParseMoment(text)
	if err != nil {
		return Value{}, err
	}
	days, millis := FloorDiv(moment.Wall.N, MillisPerDay)
	if (millis != 0 || moment.Wall.Nanos != 0) && !moment.Infinite {
		return Value{}, errHasClock
	}
	return Int(days), nil
}

// ParseClock parses a time of day and an optional UTC offset, in the formats of ParseMoment. The date of the result is
// 1970-01-01.
func ParseClock(text string) (Moment, error) {
	s := timeScanner{rest: text}
	if !strings.Contains(text, ":") {
		return Moment{}, errNotClock
	}
	moment, err := s.clockAndOffset()
	if err == nil && moment.Wall.N == MillisPerDay {
		return Moment{}, ErrOutOfRange
	}
	return moment, err
}

// parseTime parses a TIME. A text with an offset is converted to UTC.
func parseTime(text string, precision int) (Value, error) {
	moment, err := ParseClock(text)
	if err != nil {
		return Value{}, err
	}
	return TimeOfDay(moment.UTC(), precision)
}

// TimeOfDay returns the time of day of a timestamp as a TIME(precision). Paimon stores a TIME in milliseconds, so
// TimeOfDay fails if any finer digits remain after truncating to the precision.
func TimeOfDay(v Value, precision int) (Value, error) {
	_, v.N = FloorDiv(v.N, MillisPerDay)
	v = v.Truncate(precision)
	if v.Nanos != 0 {
		return Value{}, errSubMillis
	}
	return v, nil
}

// CutOffset parses a UTC offset at the start of a text, in the formats of ParseMoment, and returns the rest of the
// text.
func CutOffset(text string) (seconds int, rest string, ok bool) {
	s := timeScanner{rest: text}
	seconds, err := s.offset()
	return seconds, s.rest, err == nil
}
