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

// Moment is a date and a time of day as a text gives them.
type Moment struct {
	// Wall is the TIMESTAMP that is written, without regard to an offset.
	Wall Value
	// OffsetSeconds is how far east of UTC the clock is, if HasOffset.
	OffsetSeconds int
	HasOffset     bool
	// Infinite marks PostgreSQL's infinity and -infinity, which stand for the ends of the range in every zone.
	Infinite bool
}

// UTC returns the instant of a Moment that has an offset, and otherwise Wall.
func (m Moment) UTC() Value {
	v := m.Wall
	v.N -= int64(m.OffsetSeconds) * 1000
	return v
}

// ParseMoment reads a date, which a time of day and an offset may follow.
//
//	date    2026-01-31, 2026-1-5, 2026/01/31, 2026.01.31, 31 Jan 2026, 31-JAN-2026, January 31, 2026
//	time    after T or a space: 08:00, 8:00:00, 08:00:00.250, 08:00:00,250, 8:00 PM, 24:00:00
//	offset  Z, UTC, GMT, +02, +0200, +02:00, +05:53:28, GMT+2
//
// It also reads ISO 8601's basic form, 20260131T080000Z.
func ParseMoment(text string) (Moment, error) {
	c := cursor{rest: text}
	days, err := c.date()
	if err != nil {
		return parseInfinity(text, err)
	}
	var m Moment
	switch {
	case c.rest == "":
		m.Wall = Int(0)
	case c.rest == "Z":
		m = Moment{Wall: Int(0), HasOffset: true}
	case c.skip('T') || c.skip('t') || c.skipSpaces():
		m, err = c.clockAndOffset()
		if err != nil {
			return Moment{}, err
		}
	default:
		return Moment{}, errNotDate
	}
	m.Wall.N += days * MillisPerDay
	return m, nil
}

// parseInfinity returns otherwise for any other text.
func parseInfinity(text string, otherwise error) (Moment, error) {
	word, negative := CutSign(text)
	switch {
	case !strings.EqualFold(word, "infinity"):
		return Moment{}, otherwise
	case negative:
		return Moment{Wall: Int(Days(1, 1, 1) * MillisPerDay), Infinite: true}, nil
	}
	return Moment{Wall: Value{N: (LastDay+1)*MillisPerDay - 1, Nanos: 999_999, Valid: true}, Infinite: true}, nil
}

// parseTimestamp gives a time with an offset in UTC, for either kind of timestamp. An instant must have an offset.
func parseTimestamp(text string, t *schema.Type) (Value, error) {
	m, err := ParseMoment(text)
	switch {
	case err != nil:
		return Value{}, err
	case m.Infinite:
		return m.Wall.Truncate(t.Precision), nil
	case t.Kind == schema.TimestampLTZ && !m.HasOffset:
		return Value{}, errNoOffset
	}
	return m.UTC(), nil
}

// parseDate takes a timestamp only at midnight, which is how spreadsheets and data frames write dates.
func parseDate(text string) (Value, error) {
	if len(text) == len("20260131") && strings.Trim(text, "0123456789") == "" {
		text += "T00:00" // Only in a DATE can eight digits not be a count of seconds.
	}
	m, err := ParseMoment(text)
	if err != nil {
		return Value{}, err
	}
	days, millis := FloorDiv(m.Wall.N, MillisPerDay)
	if (millis != 0 || m.Wall.Nanos != 0) && !m.Infinite {
		return Value{}, errHasClock
	}
	return Int(days), nil
}

// ParseClock reads a time of day and perhaps an offset, in the forms of ParseMoment. The day is 1970-01-01.
func ParseClock(text string) (Moment, error) {
	c := cursor{rest: text}
	if !strings.Contains(text, ":") {
		return Moment{}, errNotClock
	}
	m, err := c.clockAndOffset()
	if err == nil && m.Wall.N == MillisPerDay {
		return Moment{}, ErrOutOfRange
	}
	return m, err
}

// parseTime gives a time with an offset in UTC.
func parseTime(text string, precision int) (Value, error) {
	m, err := ParseClock(text)
	if err != nil {
		return Value{}, err
	}
	return TimeOfDay(m.UTC(), precision)
}

// TimeOfDay returns the TIME of a timestamp, cut to a precision. It fails if the precision promises digits that are
// there and that Paimon, which stores milliseconds, would lose.
func TimeOfDay(v Value, precision int) (Value, error) {
	_, v.N = FloorDiv(v.N, MillisPerDay)
	v = v.Truncate(precision)
	if v.Nanos != 0 {
		return Value{}, errSubMillis
	}
	return v, nil
}

// CutOffset reads an offset from UTC, in the forms of ParseMoment, from the start of a text.
func CutOffset(text string) (seconds int, rest string, ok bool) {
	c := cursor{rest: text}
	seconds, err := c.offset()
	return seconds, c.rest, err == nil
}
