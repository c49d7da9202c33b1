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
		part, length := layoutPart{text: pattern[:1]}, 1
		switch {
		case strings.HasPrefix(pattern, "''"):
			length = 2
		case c == '\'':
			quoted := quotedPattern.FindString(pattern)
			if length = len(quoted); length == 0 {
				return nil, errors.New("a quote is not closed")
			}
			part.text = strings.ReplaceAll(quoted[1:length-1], "''", "'")
		case layoutNumbers[c] != nil || strings.IndexByte("SaEXZ", c) >= 0:
			length = len(pattern) - len(strings.TrimLeft(pattern, part.text))
			part.letter, part.width = c, length
		case (c|0x20)-'a' < 26 || c == '[':
			return nil, fmt.Errorf("%c is not supported; put literal text in doubled quotes, as in ''T''", c)
		}
		l, pattern = append(l, part), pattern[length:]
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

// reading is what a layout has found in a text.
type reading struct {
	civil
	zone *time.Location
	rest string
}

// parse reads a whole text strictly, as Java's DateTimeFormatter does.
func (l layout) parse(text string) (value.Value, bool) {
	r, ok := l.read(text, true)
	v, valid := r.timestamp()
	return v, ok && valid && r.rest == ""
}

// parseLoosely reads an instant from the start of a text, and lets parts overflow, as Java's SimpleDateFormat does.
func (l layout) parseLoosely(text string, zone *time.Location) (value.Value, bool) {
	r, ok := l.read(text, false)
	if r.zone != nil {
		zone = r.zone
	}
	return value.FromTime(time.Date(r.year, time.Month(r.month), r.day, r.hour, r.minute, r.second, r.nanos, time.UTC)).Instant(zone), ok
}

func (l layout) read(text string, strict bool) (reading, bool) {
	r := reading{civil: civil{year: 1970, month: 1, day: 1}, rest: text}
	for i, p := range l {
		var ok bool
		switch {
		case p.letter == 0:
			r.rest, ok = strings.CutPrefix(r.rest, p.text)
		case p.isNumber():
			ok = r.readNumber(p, strict, i+1 < len(l) && l[i+1].isNumber())
		default:
			ok = r.readWord(p)
		}
		if !ok {
			return r, false
		}
	}
	return r, true
}

func (r *reading) readNumber(p layoutPart, strict, adjacent bool) bool {
	length := min(9, len(r.rest)-len(strings.TrimLeft(r.rest, "0123456789")))
	if adjacent || (strict && p.width > 1) {
		if length < p.width {
			return false
		}
		length = p.width
	}
	digits := r.rest[:length]
	r.rest = r.rest[length:]
	switch n := numberOr(digits, 0); p.letter {
	case 'y', 'u', 'Y':
		if r.year = n; p.width == 2 && length == 2 {
			r.year += 2000
		}
	case 'M':
		r.month = n
	case 'd':
		r.day = n
	case 'H':
		r.hour += n
	case 'h':
		r.hour += n % 12
	case 'm':
		r.minute = n
	case 's':
		r.second = n
	case 'S':
		if r.nanos = n * 1e6; strict {
			r.nanos = nanosOf(digits)
		}
	default:
		return false
	}
	return length > 0
}

func (r *reading) readWord(p layoutPart) bool {
	if p.letter == 'X' || p.letter == 'Z' {
		seconds, rest, ok := cutOffset(r.rest)
		r.zone, r.rest = time.FixedZone("", seconds), rest
		return ok
	}
	word := r.rest[:len(r.rest)-len(strings.TrimLeftFunc(r.rest, func(c rune) bool { return (c|0x20) >= 'a' && (c|0x20) <= 'z' }))]
	t, err := time.Parse(p.goLayout(), strings.ToUpper(word))
	if r.rest, r.hour = r.rest[len(word):], r.hour+t.Hour(); p.letter == 'M' {
		r.month = int(t.Month())
	}
	return err == nil
}

var offsetPattern = regexp.MustCompile(`^(?:Z|([+-])(\d\d?)(?::?(\d\d))?)`)

// cutOffset reads an offset such as Z, +8 or -03:30 from the start of a text.
func cutOffset(text string) (seconds int, rest string, ok bool) {
	found := offsetPattern.FindStringSubmatch(text)
	if found == nil {
		return 0, text, false
	}
	if seconds = numberOr(found[2], 0)*3600 + numberOr(found[3], 0)*60; found[1] == "-" {
		seconds = -seconds
	}
	return seconds, text[len(found[0]):], true
}

// TimeParser returns what reads a time on the wall clock by a Java pattern. The pattern "" takes what CAST does.
func TimeParser(pattern string) (func(string) (value.Value, bool), error) {
	if pattern == "" {
		return func(text string) (value.Value, bool) {
			v, ok := parseTimestamp(text, 9)
			return v, ok && strings.Count(text, "-") == 2 // A number alone would pass for a year.
		}, nil
	}
	l, err := compileLayout(pattern)
	return l.parse, err
}
