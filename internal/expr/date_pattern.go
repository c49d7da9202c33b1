package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"merger/internal/value"
)

// datePattern is a parsed pattern of Java's DateTimeFormatter, such as yyyy-MM-dd. It can format and parse times.
type datePattern []patternElement

// patternElement is one field of a pattern, such as yyyy, or a piece of literal text.
type patternElement struct {
	// letter is the field's letter, or 0 for literal text.
	letter byte
	// width is the number of times that the letter is repeated.
	width int
	// literal is the literal text.
	literal string
}

// numberLetters gives the value of each pattern letter that stands for a whole number.
var numberLetters = map[byte]func(time.Time) int{
	'y': time.Time.Year,
	'u': time.Time.Year,
	'Q': timeFields["QUARTER"],
	'M': timeFields["MONTH"],
	'd': time.Time.Day,
	'D': time.Time.YearDay,
	'H': time.Time.Hour,
	'h': func(t time.Time) int { return (t.Hour()+11)%12 + 1 },
	'm': time.Time.Minute,
	's': time.Time.Second,
	// Y is the year that the time's week belongs to, and w is the week's number in that year. As in Java's US locale, a
	// week runs from Sunday to Saturday, and belongs to the year of its Saturday.
	'Y': func(t time.Time) int { return endOfWeek(t).Year() },
	'w': func(t time.Time) int { return (endOfWeek(t).YearDay() + 6) / 7 },
}

// otherLetters are the remaining pattern letters: the fraction of a second, AM or PM, the weekday, and two formats of
// the UTC offset.
const otherLetters = "SaEXZ"

func endOfWeek(t time.Time) time.Time { return t.AddDate(0, 0, int(time.Saturday-t.Weekday())) }

// parseDatePattern splits a pattern into its elements. Text in single quotes is literal, and two single quotes stand
// for one.
func parseDatePattern(text string) (datePattern, error) {
	var pattern datePattern
	for text != "" {
		c := text[0]
		element := patternElement{literal: text[:1]}
		length := 1
		switch {
		case strings.HasPrefix(text, "''"):
			length = 2
		case c == '\'':
			quoted := quotedTextPattern.FindString(text)
			if quoted == "" {
				return nil, errors.New("a quote is not closed")
			}
			length = len(quoted)
			element.literal = strings.ReplaceAll(quoted[1:length-1], "''", "'")
		case numberLetters[c] != nil || strings.IndexByte(otherLetters, c) >= 0:
			length = len(text) - len(strings.TrimLeft(text, text[:1]))
			element = patternElement{letter: c, width: length}
		case isASCIILetter(c) || c == '[':
			return nil, fmt.Errorf("%c is not supported; put literal text in doubled quotes, as in ''T''", c)
		}
		pattern = append(pattern, element)
		text = text[length:]
	}
	return pattern, nil
}

var quotedTextPattern = regexp.MustCompile(`^'(?:[^']|'')*'`)

// goLayout returns the layout of Go's time package for a field that is a word or a UTC offset, such as Jan for MMM. It
// returns "" for a numeric field and for literal text.
func (element patternElement) goLayout() string {
	byWidth := func(layouts ...string) string { return layouts[min(element.width, len(layouts))-1] }
	switch element.letter {
	case 'M':
		return byWidth("", "", "Jan", "January")
	case 'E':
		return byWidth("Mon", "Mon", "Mon", "Monday")
	case 'a':
		return "PM"
	case 'X':
		return byWidth("Z07", "Z0700", "Z07:00")
	case 'Z':
		return "-0700"
	}
	return ""
}

func (element patternElement) isYear() bool {
	return element.letter == 'y' || element.letter == 'u' || element.letter == 'Y'
}

func (element patternElement) isNumber() bool { return element.letter != 0 && element.goLayout() == "" }

func (pattern datePattern) format(t time.Time) value.Value {
	out := make([]byte, 0, 32)
	for _, element := range pattern {
		switch {
		case element.letter == 0:
			out = append(out, element.literal...)
		case !element.isNumber():
			out = t.AppendFormat(out, element.goLayout())
		case element.letter == 'S':
			out = append(out, fmt.Sprintf("%09d", t.Nanosecond())[:min(element.width, 9)]...)
		case element.isYear() && element.width == 2:
			out = fmt.Appendf(out, "%02d", numberLetters[element.letter](t)%100)
		default:
			out = fmt.Appendf(out, "%0*d", element.width, numberLetters[element.letter](t))
		}
	}
	return value.Text(value.View(out))
}
