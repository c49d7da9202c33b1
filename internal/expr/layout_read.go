package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"merger/internal/value"
)

// compileReadable is compileLayout for a pattern that is to read text.
func compileReadable(pattern string) (layout, error) {
	l, err := compileLayout(pattern)
	for _, p := range l {
		if p.letter == 'Q' || p.letter == 'w' {
			return nil, fmt.Errorf("%c can only be written, since it names no day", p.letter)
		}
	}
	return l, err
}

// parse reads a whole text. A number may be shorter than its letters unless another touches it. After the pattern's
// seconds may come a fraction, and after its time of day an offset.
func (l layout) parse(text string) (value.Moment, bool) {
	r, ok := l.read(text, false)
	if !ok {
		return value.Moment{}, false
	}
	r.readTail(l)
	m, exists := r.moment()
	return m, exists && r.rest == ""
}

// parseDay is parse, but a time of day may follow the pattern.
func (l layout) parseDay(text string) (value.Moment, bool) {
	text = value.Trim(text)
	if m, ok := l.parse(text); ok {
		return m, true
	}
	r, ok := l.read(text, false)
	_, err := value.ParseClock(strings.TrimLeft(r.rest, " T"))
	m, exists := r.moment()
	return m, ok && exists && err == nil
}

// parseOrStandard falls back on what CAST reads, as Flink does, unless the pattern finds another day in the text.
func (l layout) parseOrStandard(text string) (value.Moment, bool) {
	text = value.Trim(text)
	if m, ok := l.parse(text); ok {
		return m, true
	}
	standard, err := value.ParseMoment(text)
	if r, ok := l.read(text, false); ok && l.has("d") {
		_, month, day := standard.Wall.Time().Date()
		return standard, err == nil && r.month == int(month) && r.day == day
	}
	return standard, err == nil
}

// has reports whether the pattern has any of the letters.
func (l layout) has(letters string) bool {
	return slices.ContainsFunc(l, func(p layoutPart) bool { return strings.IndexByte(letters, p.letter) >= 0 })
}

// reading is what a layout has found in a text.
type reading struct {
	year, month, day, dayOfYear int
	hour, minute, second, nanos int
	// half is AM, PM or "".
	half          string
	offsetSeconds int
	hasOffset     bool
	rest          string
}

// read reads the start of a text. If padded, every number must have as many digits as it has letters.
func (l layout) read(text string, padded bool) (reading, bool) {
	r := reading{year: 1970, month: 1, day: 1, rest: text}
	for i, p := range l {
		var ok bool
		switch {
		case p.letter == 0:
			r.rest, ok = strings.CutPrefix(r.rest, p.text)
		case p.isNumber():
			precedes := i+1 < len(l) && l[i+1].isNumber()
			follows := i > 0 && l[i-1].isNumber()
			ok = r.readNumber(p, precedes || (p.width > 1 && (padded || follows)))
		default:
			ok = r.readWord(p)
		}
		if !ok {
			return r, false
		}
	}
	return r, true
}

// leadingDigits returns the digits that the rest starts with.
func (r *reading) leadingDigits() string {
	return r.rest[:len(r.rest)-len(strings.TrimLeft(r.rest, "0123456789"))]
}

// readNumber reads as many digits as the part has letters if fixed, and otherwise all.
func (r *reading) readNumber(p layoutPart, fixed bool) bool {
	digits := r.leadingDigits()
	if fixed && len(digits) < p.width {
		return false
	} else if fixed {
		digits = digits[:p.width]
	}
	if digits == "" || len(digits) > 9 {
		return false
	}
	r.rest = r.rest[len(digits):]
	n, _ := strconv.Atoi(digits)
	switch p.letter {
	case 'y', 'u', 'Y':
		r.year = n
		if p.width == 2 && len(digits) == 2 {
			r.year += 2000
			return true
		}
		return len(digits) == 4
	case 'M':
		r.month = n
	case 'd':
		r.day = n
	case 'D':
		r.dayOfYear = n
		return n > 0
	case 'H', 'h':
		r.hour = n
	case 'm':
		r.minute = n
	case 's':
		r.second = n
	case 'S':
		r.nanos = nanosOf(digits)
	default:
		return false
	}
	return true
}

// nanosOf reads the digits after a point.
func nanosOf(fraction string) int {
	nanos, _ := strconv.Atoi((fraction + "000000000")[:9])
	return nanos
}

func (r *reading) readWord(p layoutPart) bool {
	if p.letter == 'X' || p.letter == 'Z' {
		r.offsetSeconds, r.rest, r.hasOffset = value.CutOffset(r.rest)
		return r.hasOffset
	}
	after := strings.TrimLeftFunc(r.rest, func(c rune) bool { return (c|0x20) >= 'a' && (c|0x20) <= 'z' })
	word := strings.ToUpper(strings.TrimSuffix(r.rest, after))
	r.rest = after
	t, err := time.Parse(p.goLayout(), word)
	switch p.letter {
	case 'M':
		r.month = int(t.Month())
	case 'a':
		r.half = word
	}
	return err == nil
}

// readTail reads a fraction and an offset that the pattern does not mention.
func (r *reading) readTail(l layout) {
	if r.rest == "" {
		return
	}
	if len(l) > 0 && l[len(l)-1].letter == 's' && r.rest[0] == '.' {
		r.rest = r.rest[1:]
		fraction := r.leadingDigits()
		r.nanos = nanosOf(fraction)
		r.rest = r.rest[len(fraction):]
	}
	seconds, rest, ok := value.CutOffset(strings.TrimLeft(r.rest, " "))
	if ok && l.has("m") && !r.hasOffset {
		r.offsetSeconds = seconds
		r.rest = rest
		r.hasOffset = true
	}
}

// moment reports false for a day or a time that does not exist. An hour without AM or PM is taken as it stands.
func (r *reading) moment() (value.Moment, bool) {
	hour := r.hour
	switch {
	case r.half == "AM" && hour > 12:
		return value.Moment{}, false
	case r.half == "AM":
		hour %= 12
	case r.half == "PM" && hour < 12:
		hour += 12
	}
	days, dateErr := value.CheckedDays(r.year, r.month, r.day)
	if r.dayOfYear > 0 {
		days = value.Days(r.year, 1, 1) + int64(r.dayOfYear-1)
		if days > value.Days(r.year, 12, 31) {
			return value.Moment{}, false
		}
	}
	wall, clockErr := value.CheckedClock(hour, r.minute, r.second, r.nanos)
	wall.N += days * value.MillisPerDay
	m := value.Moment{Wall: wall, OffsetSeconds: r.offsetSeconds, HasOffset: r.hasOffset}
	return m, dateErr == nil && clockErr == nil
}

// paimonTime is what Paimon reads as a partition's time when it has no pattern.
var paimonTime = regexp.MustCompile(`^\d{4}-\d\d?-\d\d?( \d\d?:\d\d?:\d\d?(\.\d{0,9})?)?$`)

// TimeParser returns what reads a partition's time on the wall clock by a Java pattern, or in Paimon's default forms
// if the pattern is "". A partition may be dropped on its word, so it takes no other spelling.
func TimeParser(pattern string) (func(string) (value.Value, bool), error) {
	if pattern == "" {
		return func(text string) (value.Value, bool) {
			m, err := value.ParseMoment(text)
			return m.Wall, err == nil && paimonTime.MatchString(text)
		}, nil
	}
	l, err := compileLayout(pattern)
	return func(text string) (value.Value, bool) {
		r, ok := l.read(text, true)
		m, exists := r.moment()
		return m.Wall, ok && exists && r.rest == ""
	}, err
}
