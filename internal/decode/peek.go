package decode

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"merger/internal/value"
	"merger/schema"
)

// Peek returns the value that a field has in every row of a message that has it at all, far more cheaply than decoding.
// It reports false unless it is sure. The value points into the message.
type Peek func(message []byte) (value.Value, bool)

// Peek returns nil if the format cannot tell a field's value so.
//
// It does not parse. Without escapes, a name in quotes before a colon is a member of some object. If all those members
// are spelt alike, it does not matter which of them is the field, unless the field itself has another letter case.
func (f *Format) Peek(field schema.Field) Peek {
	kind := field.Type.Kind
	isText := kind == schema.VarChar && f.Name == "json"
	if !isText && (!kind.IsInteger() || (f.Name != "json" && f.Name != "debezium-json")) {
		return nil
	}
	// A search for the opening quote would stop at every name and string.
	name := []byte(field.Name + `"`)
	return func(message []byte) (value.Value, bool) {
		var token []byte
		for rest := message; ; {
			at := bytes.Index(rest, name)
			if at < 0 {
				break
			}
			opens := at > 0 && rest[at-1] == '"'
			rest = rest[at+len(name):]
			if !opens {
				continue
			}
			next := memberToken(rest)
			if next == nil || (token != nil && !bytes.Equal(token, next)) {
				return value.Value{}, false
			}
			token = next
		}
		if token == nil || bytes.IndexByte(message, '\\') >= 0 || (token[0] == '"') != isText {
			return value.Value{}, false
		}
		// Within one object, the exact name outranks the others.
		isOneObject := bytes.Count(message, []byte{'{'}) == 1 && bytes.IndexByte(message, '}') == len(message)-1
		if !isOneObject && mayHaveOtherCase(message, name) {
			return value.Value{}, false
		}
		if isText {
			return value.Text(value.View(token[1:])), utf8.Valid(token)
		}
		var n int64
		for _, digit := range token {
			n = n*10 + int64(digit-'0')
		}
		return value.Int(n), value.Fits(n, kind)
	}
}

// mayHaveOtherCase reports whether a message may have a name in another letter case. Such a spelling has one of the
// name's letters in its other case, and searching for one byte is fast.
func mayHaveOtherCase(message, name []byte) bool {
	const caseBit = 'a' - 'A'
	for place, c := range name {
		if c >= utf8.RuneSelf {
			return true
		}
		if !unicode.IsLetter(rune(c)) {
			continue
		}
		for start := 0; start+len(name) <= len(message); start++ {
			distance := bytes.IndexByte(message[start+place:], c^caseBit)
			if distance < 0 {
				break
			}
			start += distance
			if end := start + len(name); end <= len(message) && bytes.EqualFold(message[start:end], name) {
				return true
			}
		}
	}
	return false
}

// memberToken returns what follows a colon: up to 18 digits, or a string without its closing quote. Otherwise it
// returns nil.
func memberToken(rest []byte) []byte {
	const digitsMax = 18
	if len(rest) < 3 || rest[0] != ':' {
		return nil
	}
	rest = rest[1:]
	if rest[0] == ' ' {
		rest = rest[1:]
	}
	if rest[0] == '"' {
		if end := bytes.IndexByte(rest[1:], '"'); end >= 0 {
			return rest[:1+end]
		}
		return nil
	}
	for end, c := range rest {
		if c < '0' || c > '9' {
			if end == 0 || end > digitsMax || (c != ',' && c != '}') {
				return nil
			}
			return rest[:end]
		}
	}
	return nil
}
