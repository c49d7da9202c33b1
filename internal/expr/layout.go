package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"merger/internal/value"
)

// layout is a Java date pattern, such as yyyy-MM-dd.
type layout []layoutPart

// layoutPart is a run of one letter, or literal text if the letter is 0.
type layoutPart struct {
	letter byte
	width  int
	text   string
}

// layoutNumbers are the letters that stand for a number.
var layoutNumbers = map[byte]func(time.Time) int{
	'y': time.Time.Year, 'u': time.Time.Year, 'M': parts["MONTH"], 'd': time.Time.Day, 'D': time.Time.YearDay,
	'Q': parts["QUARTER"], 'H': time.Time.Hour, 'm': time.Time.Minute, 's': time.Time.Second,
	'h': func(t time.Time) int { return (t.Hour()+11)%12 + 1 },
	// Weeks run from Sunday, and belong to the year of their Saturday.
	'Y': func(t time.Time) int { return t.AddDate(0, 0, int(time.Saturday-t.Weekday())).Year() },
	'w': func(t time.Time) int { return (t.AddDate(0, 0, int(time.Saturday-t.Weekday())).YearDay() + 6) / 7 },
}

func compileLayout(pattern string) (layout, error) {
	var l layout
	for pattern != "" {
		c := pattern[0]
		part := layoutPart{text: pattern[:1]}
		length := 1
		switch {
		case strings.HasPrefix(pattern, "''"):
			length = 2
		case c == '\'':
			quoted := quotedPattern.FindString(pattern)
			length = len(quoted)
			if length == 0 {
				return nil, errors.New("a quote is not closed")
			}
			part.text = strings.ReplaceAll(quoted[1:length-1], "''", "'")
		case layoutNumbers[c] != nil || strings.IndexByte("SaEXZ", c) >= 0:
			length = len(pattern) - len(strings.TrimLeft(pattern, part.text))
			part.letter = c
			part.width = length
		case (c|0x20)-'a' < 26 || c == '[':
			return nil, fmt.Errorf("%c is not supported; put literal text in doubled quotes, as in ''T''", c)
		}
		l = append(l, part)
		pattern = pattern[length:]
	}
	return l, nil
}

var quotedPattern = regexp.MustCompile(`^'(?:[^']|'')*'`)

// goLayout returns Go's layout for a part that is not a number, or "".
func (p layoutPart) goLayout() string {
	choose := func(layouts ...string) string { return layouts[min(p.width, len(layouts))-1] }
	switch p.letter {
	case 'M':
		return choose("", "", "Jan", "January")
	case 'E':
		return choose("Mon", "Mon", "Mon", "Monday")
	case 'a':
		return "PM"
	case 'X':
		return choose("Z07", "Z0700", "Z07:00")
	case 'Z':
		return "-0700"
	}
	return ""
}

func (p layoutPart) isYear() bool { return p.letter == 'y' || p.letter == 'u' || p.letter == 'Y' }

func (p layoutPart) isNumber() bool { return p.letter != 0 && p.goLayout() == "" }

func (l layout) format(t time.Time) value.Value {
	out := make([]byte, 0, 32)
	for _, p := range l {
		switch {
		case p.letter == 0:
			out = append(out, p.text...)
		case !p.isNumber():
			out = t.AppendFormat(out, p.goLayout())
		case p.letter == 'S':
			out = append(out, fmt.Sprintf("%09d", t.Nanosecond())[:min(p.width, 9)]...)
		case p.isYear() && p.width == 2:
			out = fmt.Appendf(out, "%02d", layoutNumbers[p.letter](t)%100)
		default:
			out = fmt.Appendf(out, "%0*d", p.width, layoutNumbers[p.letter](t))
		}
	}
	return value.Text(value.View(out))
}
