package decode

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// scratch is a buffer for the decoded strings that cannot point into the message, such as strings that had escapes. It
// is reused for the next message.
type scratch []byte

// keep takes the result of appending to the buffer, makes it the new buffer, and returns the appended bytes as a
// string. The usual call is s.keep(append(*s, data...)).
func (s *scratch) keep(extended []byte) string {
	added := extended[len(*s):]
	*s = extended
	return value.View(added)
}

// parse converts text to a value of a type that is not nested. It decodes bytes from base64, and leaves all other types
// to value.Parse.
func (s *scratch) parse(text string, t *schema.Type) (value.Value, error) {
	if t.Kind.IsBytes() {
		decoded, err := base64.StdEncoding.AppendDecode(*s, value.Bytes(text))
		if err != nil {
			return value.Value{}, unreadableError(text, t)
		}
		return value.Text(s.keep(decoded)), nil
	}
	v, err := value.Parse(text, t)
	if err != nil {
		return value.Value{}, unreadableError(text, t)
	}
	return v, nil
}

// unreadableError explains why a text is not a value of its column's type, and what the user can do about it.
func unreadableError(text string, t *schema.Type) error {
	_, err := value.Parse(text, t)
	_, isNumber := value.ParseFloat(value.Trim(text), schema.Double)
	_, momentErr := value.ParseMoment(value.Trim(text))
	cause := ""
	if err != nil && !t.Kind.IsNested() {
		cause = ": " + err.Error()
	}
	remedy := "correct the data, or declare the column as STRING and convert it with TRY_CAST"
	switch k := t.Kind; {
	case k.IsBytes():
		cause = ": bytes are padded base64"
	case k.IsNumber() && errors.Is(err, value.ErrOutOfRange):
		remedy = "give the column a wider type"
	case errors.Is(err, value.ErrFraction):
		remedy = "declare the column as DECIMAL or DOUBLE, and ROUND or CAST it if you want a whole number"
	case k.IsTimestamp() && isNumber:
		remedy = "declare an epoch number as BIGINT, and convert it with TO_TIMESTAMP_LTZ"
	case k != schema.Date && !k.IsTimestamp():
		// The remaining remedies are for dates and timestamps.
	case momentErr == nil:
		remedy = "declare the column as TIMESTAMP, and CAST it"
	default:
		remedy = "correct the data, or declare the column as STRING and give TO_DATE or TO_TIMESTAMP its pattern"
	}
	message := fmt.Sprintf("cannot read %s as %s%s; %s", value.Excerpt(text), t.Nullable(), cause, remedy)
	return &fieldError{cause: message}
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// twoDigits parses the first two bytes of text as a number. If either is not a digit, it returns a number that is too
// large to pass any range check.
func twoDigits(text string) int {
	if !isDigit(text[0]) || !isDigit(text[1]) {
		return 1 << 20
	}
	return int(text[0]-'0')*10 + int(text[1]-'0')
}

// parseTimestamp parses only the fixed-width form 2026-01-31 08:00:00, with a space or a T after the date and an
// optional fraction. The text must end in Z if zoned is set, and must not otherwise.
func parseTimestamp(text string, zoned bool) (value.Value, bool) {
	const secondsEnd = len("2006-01-02 15:04:05")
	text, hasZone := strings.CutSuffix(text, "Z")
	if len(text) < secondsEnd || hasZone != zoned || text[4] != '-' || text[13] != ':' || text[16] != ':' {
		return value.Value{}, false
	}
	if twoDigits(text[8:]) > 31 || twoDigits(text[11:]) > 24 || twoDigits(text[17:]) > 59 {
		return value.Value{}, false
	}
	for _, c := range []byte(text[secondsEnd:]) {
		if c != '.' && !isDigit(c) {
			return value.Value{}, false
		}
	}
	m, err := value.ParseMoment(text)
	return m.Wall, err == nil && !m.HasOffset
}
