package value

import (
	"strings"
	"time"
)

// timeScanner reads the pieces of a date or a time from the front of a text. Each method consumes what it reads.
type timeScanner struct{ rest string }

// skip consumes the byte b if it comes next, and reports whether it did.
func (s *timeScanner) skip(b byte) bool {
	if s.rest == "" || s.rest[0] != b {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *timeScanner) skipSpaces() bool {
	found := false
	for s.skip(' ') {
		found = true
	}
	return found
}

// skipWord consumes a word, in upper or lower case, if it comes next, and reports whether it did.
func (s *timeScanner) skipWord(word string) bool {
	if len(s.rest) < len(word) || !strings.EqualFold(s.rest[:len(word)], word) {
		return false
	}
	s.rest = s.rest[len(word):]
	return true
}

// number reads up to digitsMax digits. It returns their value and how many digits there were.
func (s *timeScanner) number(digitsMax int) (n, digits int) {
	for digits < digitsMax && digits < len(s.rest) && s.rest[digits]-'0' <= 9 {
		n = n*10 + int(s.rest[digits]-'0')
		digits++
	}
	s.rest = s.rest[digits:]
	return n, digits
}

// dateSeparator reads a hyphen, a slash or a dot, and returns it. It returns 0 if none of them comes next.
func (s *timeScanner) dateSeparator() byte {
	for _, separator := range []byte{'-', '/', '.'} {
		if s.skip(separator) {
			return separator
		}
	}
	return 0
}

// date reads a date in any format of ParseMoment, and returns the days since 1970-01-01.
func (s *timeScanner) date() (int64, error) {
	first, digits := s.number(8)
	switch {
	case digits == 8 && strings.HasPrefix(s.rest, "T"):
		return CheckedDays(first/10000, first/100%100, first%100) // The digits are yyyyMMdd.
	case digits == 4:
		return s.dateAfterYear(first)
	case digits == 1 || digits == 2:
		return s.dateAfterDay(first)
	case digits == 0:
		return s.dateFromMonthName()
	}
	return 0, errNotDate
}

// dateAfterYear reads the rest of a date such as 2026-01-31, after the year.
func (s *timeScanner) dateAfterYear(year int) (int64, error) {
	separator := s.dateSeparator()
	month, monthDigits := s.number(2)
	if separator == 0 || monthDigits == 0 || !s.skip(separator) {
		return 0, errNotDate
	}
	day, dayDigits := s.number(2)
	if dayDigits == 0 {
		return 0, errNotDate
	}
	return CheckedDays(year, month, day)
}

// dateAfterDay reads the rest of a date such as 31 Jan 2026, after the day. It refuses 31/01/2026, because in such a
// format the day and the month can be confused.
func (s *timeScanner) dateAfterDay(day int) (int64, error) {
	separator := s.dateSeparator()
	if _, digits := s.number(2); digits > 0 {
		if separator != 0 && s.skip(separator) {
			return 0, errYearLast
		}
		return 0, errNotDate
	}
	s.skipSpaces()
	month := s.monthName()
	s.dateSeparator()
	return s.trailingYear(month, day)
}

// dateFromMonthName reads a date such as January 31, 2026.
func (s *timeScanner) dateFromMonthName() (int64, error) {
	month := s.monthName()
	s.skipSpaces()
	day, digits := s.number(2)
	if digits == 0 || (!s.skip(',') && !s.skipSpaces()) {
		return 0, errNotDate
	}
	return s.trailingYear(month, day)
}

// trailingYear reads the year that follows a month's name and a day, and returns the whole date. A month of 0 is an
// error.
func (s *timeScanner) trailingYear(month, day int) (int64, error) {
	s.skipSpaces()
	year, digits := s.number(4)
	if month == 0 || digits != 4 {
		return 0, errNotDate
	}
	return CheckedDays(year, month, day)
}

// monthName reads the English name of a month, or its first three letters. It returns the month's number, or 0.
func (s *timeScanner) monthName() int {
	for month := time.January; month <= time.December; month++ {
		if name := month.String(); s.skipWord(name) || s.skipWord(name[:3]) {
			return int(month)
		}
	}
	return 0
}

// CheckedDays is like Days, but fails for a date that does not exist or is outside the years 0 to 9999.
func CheckedDays(year, month, day int) (int64, error) {
	if year < 0 || year > 9999 || month < 1 || month > 12 || day < 1 || day > DaysIn(year, month) {
		return 0, errNoSuchDay
	}
	return Days(year, month, day), nil
}

// clockAndOffset reads a time of day and an optional UTC offset, which must end the text.
func (s *timeScanner) clockAndOffset() (Moment, error) {
	clock, err := s.clock()
	if err != nil || s.rest == "" {
		return Moment{Wall: clock}, err
	}
	seconds, err := s.offset()
	if err == nil && s.rest != "" {
		err = errNotClock
	}
	return Moment{Wall: clock, OffsetSeconds: seconds, HasOffset: true}, err
}

// clock reads a time of day and any spaces after it, and returns the time since midnight.
func (s *timeScanner) clock() (Value, error) {
	var minute, second, nanos int
	hour, digits := s.number(6)
	hasSeconds := digits == 6
	switch {
	case hasSeconds:
		hhmmss := hour
		hour = hhmmss / 10000
		minute = hhmmss / 100 % 100
		second = hhmmss % 100
	case (digits == 1 || digits == 2) && s.skip(':'):
		minute, digits = s.number(2)
		hasSeconds = digits > 0 && s.skip(':')
		if hasSeconds {
			second, digits = s.number(2)
		}
	default:
		return Value{}, errNotClock
	}
	if digits == 0 {
		return Value{}, errNotClock
	}
	if hasSeconds && (s.skip('.') || s.skip(',')) {
		nanos = s.fraction()
	}
	s.skipSpaces()
	afternoon := s.skipWord("PM")
	if afternoon || s.skipWord("AM") {
		if hour < 1 || hour > 12 {
			return Value{}, errNoSuchClock
		}
		hour %= 12
		if afternoon {
			hour += 12
		}
		s.skipSpaces()
	}
	return CheckedClock(hour, minute, second, nanos)
}

// CheckedClock returns the time since midnight, or fails for a time of day that does not exist. It accepts 24:00:00 as
// the end of the day.
func CheckedClock(hour, minute, second, nanos int) (Value, error) {
	endOfDay := hour == 24 && minute+second+nanos == 0
	if (hour > 23 && !endOfDay) || minute > 59 || second > 59 {
		return Value{}, errNoSuchClock
	}
	millis := ((hour*60+minute)*60+second)*1000 + nanos/1e6
	return Value{N: int64(millis), Nanos: int32(nanos % 1e6), Valid: true}, nil
}

// fraction reads the fraction digits of a second, and returns nanoseconds. It drops digits beyond the ninth, which no
// type holds.
func (s *timeScanner) fraction() int {
	n, digits := s.number(9)
	if digits == 9 {
		s.rest = strings.TrimLeft(s.rest, "0123456789")
	}
	return n * int(Pow10(9-digits))
}

// offset reads a UTC offset, and returns it in seconds, positive east of Greenwich.
func (s *timeScanner) offset() (int, error) {
	if s.skip('Z') || s.skip('z') {
		return 0, nil
	}
	hasZoneName := s.skipWord("UTC") || s.skipWord("GMT")
	west := s.skip('-')
	if !west && !s.skip('+') {
		if hasZoneName {
			return 0, nil
		}
		return 0, errNotClock
	}
	var minutes, seconds int
	hours, digits := s.number(4)
	switch {
	case digits == 0:
		return 0, errNotClock
	case digits > 2:
		// The digits are hhmm.
		minutes = hours % 100
		hours /= 100
	case s.skip(':'):
		minutes, digits = s.number(2)
		if digits == 2 && s.skip(':') {
			seconds, digits = s.number(2)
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
