package jsonpath

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"merger/internal/value"
)

// nestingMax bounds the depth of a document and the length of a path, and so the depth of the recursion.
const nestingMax = 1000

// reader reads through a JSON text and checks its syntax. Unlike encoding/json, it builds no values and allocates only
// for strings that have escapes.
//
// The first syntax error is kept in err, and moves the reader to the end of the text, which ends every loop.
type reader struct {
	text string
	// at is the offset of the next byte to read.
	at  int
	err error
}

func (r *reader) fail(expected string) {
	if r.err == nil {
		found := "the end"
		if rest := r.text[r.at:]; rest != "" {
			found = value.Excerpt(rest[:min(len(rest), 20)])
		}
		r.err = fmt.Errorf("the text is not JSON: expected %s at byte %d, found %s; "+
			"the text must start with a whole JSON value", expected, r.at+1, found)
	}
	r.at = len(r.text)
}

// peek skips white space and returns the next byte, or 0 at the end of the text.
func (r *reader) peek() byte {
	for ; r.at < len(r.text); r.at++ {
		if c := r.text[r.at]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// accept skips white space, and consumes the next byte if it is c.
func (r *reader) accept(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.at++
	return true
}

// skipValue reads one value, which is nested in depth objects and arrays.
func (r *reader) skipValue(depth int) {
	switch first := r.peek(); {
	case first == '"':
		r.readString()
	case first == '-' || isDigit(first):
		r.skipNumber()
	case first != '{' && first != '[':
		r.skipKeyword()
	case depth == nestingMax:
		r.fail(fmt.Sprintf("at most %d levels of nesting", nestingMax))
	default:
		r.readMembers(func(int, string) { r.skipValue(depth + 1) })
	}
}

// readMembers reads the object or array that starts at the next byte. It calls readValue for each member, with the
// reader in front of the member's value. The name of an array's element is "".
func (r *reader) readMembers(readValue func(index int, name string)) {
	isObject := r.text[r.at] == '{'
	r.at++
	closer := byte(']')
	if isObject {
		closer = '}'
	}
	if r.accept(closer) {
		return
	}
	for index := 0; ; index++ {
		name := ""
		if isObject {
			name = r.readName()
		}
		readValue(index, name)
		if r.accept(closer) {
			return
		}
		if !r.accept(',') {
			r.fail(", or " + string(closer))
			return
		}
	}
}

// readName reads the name of an object's member, and the colon after the name.
func (r *reader) readName() string {
	if r.peek() != '"' {
		r.fail("a name in double quotes")
		return ""
	}
	name := r.readString()
	if !r.accept(':') {
		r.fail(":")
	}
	return name
}

// readString reads the string that starts at the next byte, and returns its unescaped content.
func (r *reader) readString() string {
	start := r.at + 1
	end := start
	for end < len(r.text) && r.text[end] != '"' && r.text[end] != '\\' {
		end++
	}
	content := r.text[start:end]
	r.at = end
	if end < len(r.text) && r.text[end] == '\\' {
		content = r.unescapeRest(content)
	}
	switch {
	case r.at == len(r.text):
		r.fail("a closing quote")
	case !utf8.ValidString(content):
		r.at = start
		r.fail("UTF-8")
	default:
		r.at++
	}
	return content
}

// unescapeRest reads a string from its first backslash up to its closing quote, and returns the whole content.
func (r *reader) unescapeRest(head string) string {
	const (
		escapeLetters = `"\/bfnrt`
		escapedBytes  = "\"\\/\b\f\n\r\t"
	)
	content := []byte(head)
	for r.at < len(r.text) && r.text[r.at] != '"' {
		if r.text[r.at] != '\\' || r.at+1 == len(r.text) {
			content = append(content, r.text[r.at])
			r.at++
			continue
		}
		if i := strings.IndexByte(escapeLetters, r.text[r.at+1]); i >= 0 {
			content = append(content, escapedBytes[i])
			r.at += 2
			continue
		}
		content = utf8.AppendRune(content, r.readUnicodeEscape())
	}
	return value.View(content)
}

const unicodeEscapeBytes = len(`\u0000`)

// readUnicodeEscape reads one \u escape, or two that form a surrogate pair. Half a pair becomes a question mark, as it
// does when Java encodes it as UTF-8.
func (r *reader) readUnicodeEscape() rune {
	first, ok := r.peekCodeUnit()
	if !ok {
		r.fail("a valid escape")
		return '?'
	}
	r.at += unicodeEscapeBytes
	if !utf16.IsSurrogate(first) {
		return first
	}
	second, _ := r.peekCodeUnit()
	character := utf16.DecodeRune(first, second)
	if character == utf8.RuneError {
		return '?'
	}
	r.at += unicodeEscapeBytes
	return character
}

// peekCodeUnit returns the UTF-16 code unit of the \u escape that comes next.
func (r *reader) peekCodeUnit() (rune, bool) {
	rest := r.text[r.at:]
	if len(rest) < unicodeEscapeBytes || !strings.HasPrefix(rest, `\u`) {
		return 0, false
	}
	unit, err := strconv.ParseUint(rest[2:unicodeEscapeBytes], 16, 16)
	return rune(unit), err == nil
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

// cutDigits splits a text after its leading digits.
func cutDigits(text string) (digits, rest string) {
	end := 0
	for end < len(text) && isDigit(text[end]) {
		end++
	}
	return text[:end], text[end:]
}

func (r *reader) skipNumber() {
	digits, rest := cutDigits(strings.TrimPrefix(r.text[r.at:], "-"))
	valid := digits == "0" || (digits != "" && digits[0] != '0')
	if strings.HasPrefix(rest, ".") {
		digits, rest = cutDigits(rest[1:])
		valid = valid && digits != ""
	}
	if strings.HasPrefix(rest, "e") || strings.HasPrefix(rest, "E") {
		exponent, _ := value.CutSign(rest[1:])
		digits, rest = cutDigits(exponent)
		valid = valid && digits != ""
	}
	if !valid {
		r.fail("a value")
		return
	}
	r.at = len(r.text) - len(rest)
}

func (r *reader) skipKeyword() {
	for _, keyword := range [...]string{"null", "true", "false"} {
		if strings.HasPrefix(r.text[r.at:], keyword) {
			r.at += len(keyword)
			return
		}
	}
	r.fail("a value")
}
