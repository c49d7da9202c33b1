package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"merger/internal/value"
)

// parseInputPattern is parseDatePattern for a pattern that will parse text. It refuses quarters and week numbers.
func parseInputPattern(text string) (datePattern, error) {
	pattern, err := parseDatePattern(text)
	for _, element := range pattern {
		if element.letter == 'Q' || element.letter == 'w' {
			return nil, fmt.Errorf("%c can only be written, not parsed, since it names no day", element.letter)
		}
	}
	return pattern, err
}

// parse parses a whole text by the pattern. It is lenient in three ways. A number may have fewer digits than its field
// has letters, unless the pattern has another numeric field directly before or after that field. A fraction of a second
// may follow if the pattern ends in seconds. A UTC offset may follow if the pattern has a field for the minutes.
func (pattern datePattern) parse(text string) (value.Moment, bool) {
	scanner, ok := pattern.read(text, false)
	if !ok {
		return value.Moment{}, false
	}
	scanner.readTail(pattern)
	moment, exists := scanner.moment()
	return moment, exists && scanner.rest == ""
}

// parseDay is like parse, but also accepts and ignores a time of day after the pattern.
func (pattern datePattern) parseDay(text string) (value.Moment, bool) {
	text = value.Trim(text)
	if moment, ok := pattern.parse(text); ok {
		return moment, true
	}
	scanner, ok := pattern.read(text, false)
	_, err := value.ParseClock(strings.TrimLeft(scanner.rest, " T"))
	moment, exists := scanner.moment()
	return moment, ok && exists && err == nil
}

// parseOrStandard is like parse, but falls back to the formats that CAST accepts, as Flink does. It refuses the
// fallback if the pattern reads a different day from the start of the text than those formats do. For example,
// yyyy-dd-MM reads 1 February from 2026-01-02 08:00:00.
func (pattern datePattern) parseOrStandard(text string) (value.Moment, bool) {
	text = value.Trim(text)
	if moment, ok := pattern.parse(text); ok {
		return moment, true
	}
	standard, err := value.ParseMoment(text)
	if scanner, ok := pattern.read(text, false); ok && pattern.hasAnyLetter("d") {
		_, month, day := standard.Wall.Time().Date()
		return standard, err == nil && scanner.month == int(month) && scanner.day == day
	}
	return standard, err == nil
}

// hasAnyLetter reports whether the pattern has a field with one of the letters.
func (pattern datePattern) hasAnyLetter(letters string) bool {
	return slices.ContainsFunc(pattern, func(element patternElement) bool {
		return strings.IndexByte(letters, element.letter) >= 0
	})
}

// dateScanner holds the fields that have been read from a text so far.
type dateScanner struct {
	year, month, day int
	// dayOfYear replaces the month and the day, unless it is 0.
	dayOfYear                   int
	hour, minute, second, nanos int
	// meridiem is AM, PM or "".
	meridiem string
	// offsetSeconds is the UTC offset, if hasOffset is set.
	offsetSeconds int
	hasOffset     bool
	// rest is the text that has not been read yet.
	rest string
}

// read matches the pattern against the start of a text. If fullWidth is set, a field of two or more letters must have
// that many digits.
func (pattern datePattern) read(text string, fullWidth bool) (dateScanner, bool) {
	scanner := dateScanner{year: 1970, month: 1, day: 1, rest: text}
	for i, element := range pattern {
		var ok bool
		switch {
		case element.letter == 0:
			scanner.rest, ok = strings.CutPrefix(scanner.rest, element.literal)
		case element.isNumber():
			beforeNumber := i+1 < len(pattern) && pattern[i+1].isNumber()
			afterNumber := i > 0 && pattern[i-1].isNumber()
			ok = scanner.readNumber(element, beforeNumber || (element.width > 1 && (fullWidth || afterNumber)))
		default:
			ok = scanner.readWord(element)
		}
		if !ok {
			return scanner, false
		}
	}
	return scanner, true
}

// leadingDigits returns the digits that come next, without consuming them.
func (scanner *dateScanner) leadingDigits() string {
	return scanner.rest[:len(scanner.rest)-len(strings.TrimLeft(scanner.rest, "0123456789"))]
}

// readNumber reads a numeric field. If exactWidth is set, it reads as many digits as the field has letters. Otherwise
// it reads all digits that come next.
func (scanner *dateScanner) readNumber(element patternElement, exactWidth bool) bool {
	digits := scanner.leadingDigits()
	if exactWidth {
		if len(digits) < element.width {
			return false
		}
		digits = digits[:element.width]
	}
	if digits == "" || len(digits) > 9 {
		return false
	}
	scanner.rest = scanner.rest[len(digits):]
	n, _ := strconv.Atoi(digits)
	switch element.letter {
	case 'y', 'u', 'Y':
		scanner.year = n
		if element.width == 2 && len(digits) == 2 {
			scanner.year += 2000
			return true
		}
		return len(digits) == 4
	case 'M':
		scanner.month = n
	case 'd':
		scanner.day = n
	case 'D':
		scanner.dayOfYear = n
		return n > 0
	case 'H', 'h':
		scanner.hour = n
	case 'm':
		scanner.minute = n
	case 's':
		scanner.second = n
	case 'S':
		scanner.nanos = nanosOf(digits)
	default:
		return false
	}
	return true
}

// nanosOf converts the fraction digits of a second to nanoseconds.
func nanosOf(fraction string) int {
	nanos, _ := strconv.Atoi((fraction + "000000000")[:9])
	return nanos
}

// readWord reads a field that is not a number: a month's name, a weekday, AM or PM, or a UTC offset.
func (scanner *dateScanner) readWord(element patternElement) bool {
	if element.letter == 'X' || element.letter == 'Z' {
		scanner.offsetSeconds, scanner.rest, scanner.hasOffset = value.CutOffset(scanner.rest)
		return scanner.hasOffset
	}
	isLetter := func(c rune) bool { return c < utf8.RuneSelf && isASCIILetter(byte(c)) }
	after := strings.TrimLeftFunc(scanner.rest, isLetter)
	word := strings.ToUpper(strings.TrimSuffix(scanner.rest, after))
	scanner.rest = after
	t, err := time.Parse(element.goLayout(), word)
	switch element.letter {
	case 'M':
		scanner.month = int(t.Month())
	case 'a':
		scanner.meridiem = word
	}
	return err == nil
}

// readTail reads a fraction of a second and a UTC offset that follow the last field of the pattern.
func (scanner *dateScanner) readTail(pattern datePattern) {
	if scanner.rest == "" {
		return
	}
	if len(pattern) > 0 && pattern[len(pattern)-1].letter == 's' && scanner.rest[0] == '.' {
		scanner.rest = scanner.rest[1:]
		fraction := scanner.leadingDigits()
		scanner.nanos = nanosOf(fraction)
		scanner.rest = scanner.rest[len(fraction):]
	}
	seconds, rest, ok := value.CutOffset(strings.TrimLeft(scanner.rest, " "))
	if ok && pattern.hasAnyLetter("m") && !scanner.hasOffset {
		scanner.offsetSeconds = seconds
		scanner.rest = rest
		scanner.hasOffset = true
	}
}

// moment combines the fields. It reports false if the day or the time of day does not exist. Without AM or PM, the hour
// counts from 0 to 23, even in a field of the letter h.
func (scanner *dateScanner) moment() (value.Moment, bool) {
	hour := scanner.hour
	switch {
	case scanner.meridiem == "AM" && hour > 12:
		return value.Moment{}, false
	case scanner.meridiem == "AM":
		hour %= 12
	case scanner.meridiem == "PM" && hour < 12:
		hour += 12
	}
	days, dateErr := value.CheckedDays(scanner.year, scanner.month, scanner.day)
	if scanner.dayOfYear > 0 {
		days = value.Days(scanner.year, 1, 1) + int64(scanner.dayOfYear-1)
		if days > value.Days(scanner.year, 12, 31) {
			return value.Moment{}, false
		}
	}
	wall, clockErr := value.CheckedClock(hour, scanner.minute, scanner.second, scanner.nanos)
	wall.N += days * value.MillisPerDay
	moment := value.Moment{Wall: wall, OffsetSeconds: scanner.offsetSeconds, HasOffset: scanner.hasOffset}
	return moment, dateErr == nil && clockErr == nil
}

// paimonTimePattern matches the formats that Paimon accepts as the time in a table partition's values, if the table
// sets no pattern.
var paimonTimePattern = regexp.MustCompile(`^\d{4}-\d\d?-\d\d?( \d\d?:\d\d?:\d\d?(\.\d{0,9})?)?$`)

// TimeParser returns the function that parses the time, without a zone, that a table partition's values give. Partition
// expiry drops the partitions whose time is too old. The pattern is a Java date pattern, or "" for Paimon's default
// formats.
//
// The function is stricter than TO_TIMESTAMP and accepts only the exact format, because a partition whose name is
// misread could be dropped.
func TimeParser(patternText string) (func(string) (value.Value, bool), error) {
	if patternText == "" {
		return func(text string) (value.Value, bool) {
			moment, err := value.ParseMoment(text)
			return moment.Wall, err == nil && paimonTimePattern.MatchString(text)
		}, nil
	}
	pattern, err := parseDatePattern(patternText)
	return func(text string) (value.Value, bool) {
		scanner, ok := pattern.read(text, true)
		moment, exists := scanner.moment()
		return moment.Wall, ok && exists && scanner.rest == ""
	}, err
}
