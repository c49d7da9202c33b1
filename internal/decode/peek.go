package decode

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"merger/internal/value"
	"merger/schema"
)

// Peek finds the value of one field in a message, far more cheaply than decoding the message. When several processes
// share a job, each reads every record but keeps only the keys that are assigned to it. A process uses Peek to skip the
// records of other processes without decoding them.
//
// A message may decode to several rows. If Peek reports true, each of those rows that has the field has the returned
// value. If it is not sure, it reports false, and the message must be decoded. The value points into the message.
type Peek func(message []byte) (value.Value, bool)

// Peek returns a Peek for a field, or nil if the format or the field's type does not allow one.
//
// The Peek does not parse the message; it searches for the text `"name":`. In a message without escapes, every hit is a
// member of some object, though perhaps of a nested one. If all hits have the same value, it does not matter which hit
// is the real field. That leaves one risk: the decoder also accepts a name in another letter case, so the real field
// may be written that way, and all hits may be nested members.
func (f *Format) Peek(field schema.Field) Peek {
	kind := field.Type.Kind
	isText := kind == schema.VarChar && f.Name == "json"
	isInteger := kind.IsInteger() && (f.Name == "json" || f.Name == "debezium-json")
	if !isText && !isInteger {
		return nil
	}
	// The opening quote is left out of the search, because every name and string starts with one.
	name := []byte(field.Name + `"`)
	return func(message []byte) (value.Value, bool) {
		token := commonToken(message, name)
		if token == nil || bytes.IndexByte(message, '\\') >= 0 || (token[0] == '"') != isText {
			return value.Value{}, false
		}
		// If the message is one flat object, the hit is the real field, since the decoder prefers the exact name to a
		// name in another letter case.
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

// commonToken returns the value, as memberToken gives it, that all members of one name have in a message. It returns
// nil if there is no such member or if their values differ. The parameter name includes the closing quote but not the
// opening quote.
func commonToken(message, name []byte) (token []byte) {
	rest := message
	for {
		at := bytes.Index(rest, name)
		if at < 0 {
			return token
		}
		isWholeName := at > 0 && rest[at-1] == '"'
		rest = rest[at+len(name):]
		if !isWholeName {
			continue
		}
		next := memberToken(rest)
		if next == nil || (token != nil && !bytes.Equal(token, next)) {
			return nil
		}
		token = next
	}
}

// mayHaveOtherCase reports whether a message may contain the name in another letter case. Any such variant has at least
// one letter in the opposite case. So the function searches for each letter's opposite, which is a fast search for a
// single byte, and compares the whole name only at the hits.
func mayHaveOtherCase(message, name []byte) bool {
	const caseBit = 'a' - 'A'
	for letterIndex, c := range name {
		if c >= utf8.RuneSelf {
			return true
		}
		if !unicode.IsLetter(rune(c)) {
			continue
		}
		for start := 0; start+len(name) <= len(message); start++ {
			distance := bytes.IndexByte(message[start+letterIndex:], c^caseBit)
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

// memberToken takes the text after a member's name, and returns the value after the colon: an unsigned integer of up to
// 18 digits, or a string with its opening quote but without its closing quote. It returns nil for any other value.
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
