package value

import (
	"strings"
	"time"
)

// cursor reads the parts of a date or a time from the start of a text.
type cursor struct{ rest string }

func (c *cursor) skip(b byte) bool {
	if c.rest == "" || c.rest[0] != b {
		return false
	}
	c.rest = c.rest[1:]
	return true
}

func (c *cursor) skipSpaces() bool {
	found := false
	for c.skip(' ') {
		found = true
	}
	return found
}

// skipWord skips a word in any letter case.
func (c *cursor) skipWord(word string) bool {
	if len(c.rest) < len(word) || !strings.EqualFold(c.rest[:len(word)], word) {
		return false
	}
	c.rest = c.rest[len(word):]
	return true
}

// number reads up to digitsMax digits, and says how many there were.
func (c *cursor) number(digitsMax int) (n, digits int) {
	for digits < digitsMax && digits < len(c.rest) && c.rest[digits]-'0' <= 9 {
		n = n*10 + int(c.rest[digits]-'0')
		digits++
	}
	c.rest = c.rest[digits:]
	return n, digits
}

// dateSeparator reads one of - / . and returns it, or 0.
func (c *cursor) dateSeparator() byte {
	for _, separator := range []byte{'-', '/', '.'} {
		if c.skip(separator) {
			return separator
		}
	}
	return 0
}

// date returns the number of the day.
func (c *cursor) date() (int64, error) {
	first, digits := c.number(8)
	switch {
	case digits == 8 && strings.HasPrefix(c.rest, "T"):
		return CheckedDays(first/10000, first/100%100, first%100)
	case digits == 4:
		return c.dateAfterYear(first)
	case digits == 1 || digits == 2:
		return c.dateAfterDay(first)
	case digits == 0:
		return c.dateFromMonthName()
	}
	return 0, errNotDate
}

// dateAfterYear reads the rest of 2026-01-31.
func (c *cursor) dateAfterYear(year int) (int64, error) {
	separator := c.dateSeparator()
	month, monthDigits := c.number(2)
	if separator == 0 || monthDigits == 0 || !c.skip(separator) {
		return 0, errNotDate
	}
	day, dayDigits := c.number(2)
	if dayDigits == 0 {
		return 0, errNotDate
	}
	return CheckedDays(year, month, day)
}

// dateAfterDay reads the rest of 31 Jan 2026.
func (c *cursor) dateAfterDay(day int) (int64, error) {
	separator := c.dateSeparator()
	if _, digits := c.number(2); digits > 0 {
		if separator != 0 && c.skip(separator) {
			return 0, errYearLast
		}
		return 0, errNotDate
	}
	c.skipSpaces()
	month := c.monthName()
	c.dateSeparator()
	return c.yearOf(month, day)
}

// dateFromMonthName reads January 31, 2026.
func (c *cursor) dateFromMonthName() (int64, error) {
	month := c.monthName()
	c.skipSpaces()
	day, digits := c.number(2)
	if digits == 0 || (!c.skip(',') && !c.skipSpaces()) {
		return 0, errNotDate
	}
	return c.yearOf(month, day)
}

// yearOf reads the year that ends a date with a month's name.
func (c *cursor) yearOf(month, day int) (int64, error) {
	c.skipSpaces()
	year, digits := c.number(4)
	if month == 0 || digits != 4 {
		return 0, errNotDate
	}
	return CheckedDays(year, month, day)
}

// monthName reads an English name, or its first three letters. It returns 0 if there is none.
func (c *cursor) monthName() int {
	for month := time.January; month <= time.December; month++ {
		if name := month.String(); c.skipWord(name) || c.skipWord(name[:3]) {
			return int(month)
		}
	}
	return 0
}

// CheckedDays is Days for a date that may not exist.
func CheckedDays(year, month, day int) (int64, error) {
	if year < 0 || year > 9999 || month < 1 || month > 12 || day < 1 || day > DaysIn(year, month) {
		return 0, errNoSuchDay
	}
	return Days(year, month, day), nil
}

// clockAndOffset reads all the rest.
func (c *cursor) clockAndOffset() (Moment, error) {
	clock, err := c.clock()
	if err != nil || c.rest == "" {
		return Moment{Wall: clock}, err
	}
	seconds, err := c.offset()
	if err == nil && c.rest != "" {
		err = errNotClock
	}
	return Moment{Wall: clock, OffsetSeconds: seconds, HasOffset: true}, err
}

// clock returns the time since midnight, and skips the spaces after it.
func (c *cursor) clock() (Value, error) {
	var minute, second, nanos int
	hour, digits := c.number(6)
	hasSeconds := digits == 6
	switch {
	case hasSeconds:
		hour, minute, second = hour/10000, hour/100%100, hour%100
	case (digits == 1 || digits == 2) && c.skip(':'):
		minute, digits = c.number(2)
		hasSeconds = digits > 0 && c.skip(':')
		if hasSeconds {
			second, digits = c.number(2)
		}
	default:
		return Value{}, errNotClock
	}
	if digits == 0 {
		return Value{}, errNotClock
	}
	if hasSeconds && (c.skip('.') || c.skip(',')) {
		nanos = c.fraction()
	}
	c.skipSpaces()
	if afternoon := c.skipWord("PM"); afternoon || c.skipWord("AM") {
		if hour < 1 || hour > 12 {
			return Value{}, errNoSuchClock
		}
		hour %= 12
		if afternoon {
			hour += 12
		}
		c.skipSpaces()
	}
	return CheckedClock(hour, minute, second, nanos)
}

// CheckedClock returns the time since midnight, if a day has that time. 24:00:00 is the end of the day.
func CheckedClock(hour, minute, second, nanos int) (Value, error) {
	endOfDay := hour == 24 && minute+second+nanos == 0
	if (hour > 23 && !endOfDay) || minute > 59 || second > 59 {
		return Value{}, errNoSuchClock
	}
	millis := ((hour*60+minute)*60+second)*1000 + nanos/1e6
	return Value{N: int64(millis), Nanos: int32(nanos % 1e6), Valid: true}, nil
}

// fraction reads the digits after a point as nanoseconds. No type holds more than nine.
func (c *cursor) fraction() int {
	n, digits := c.number(9)
	if digits == 9 {
		c.rest = strings.TrimLeft(c.rest, "0123456789")
	}
	return n * int(Pow10(9-digits))
}

// offset returns seconds east of UTC.
func (c *cursor) offset() (int, error) {
	if c.skip('Z') || c.skip('z') {
		return 0, nil
	}
	named := c.skipWord("UTC") || c.skipWord("GMT")
	west := c.skip('-')
	if !west && !c.skip('+') {
		if named {
			return 0, nil
		}
		return 0, errNotClock
	}
	var minutes, seconds int
	hours, digits := c.number(4)
	switch {
	case digits == 0:
		return 0, errNotClock
	case digits > 2:
		hours, minutes = hours/100, hours%100
	case c.skip(':'):
		minutes, digits = c.number(2)
		if digits == 2 && c.skip(':') {
			seconds, digits = c.number(2)
		}
		if digits != 2 {
			return 0, errNotClock
		}
	}
	total := (hours*60+minutes)*60 + seconds
	if minutes > 59 || seconds > 59 || total > 18*3600 {
		return 0, errNoSuchOffset
	}
	if west {
		return -total, nil
	}
	return total, nil
}
