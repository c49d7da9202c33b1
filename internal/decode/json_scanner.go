package decode

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"merger/internal/value"
)

// nestingMax is the deepest nesting that a JSON or Avro message may have. It bounds the recursion of the readers.
const nestingMax = 1000

// scanner reads JSON token by token, without allocating. The strings that it returns point into data or scratch.
//
// Its methods return no errors. The first syntax error is stored in err and moves the scanner to the end of data, which
// ends every loop, so a caller need check err only once, at the end. The members of an object are read like this:
//
//	for more := s.enter('}'); more; more = s.more('}') {
//		name := s.name()
//		raw := s.skip()
//	}
type scanner struct {
	data []byte
	// at is the offset in data of the next byte to read.
	at      int
	err     error
	scratch scratch
	// sawHalfPair is set when a string has a \u escape that is half of a UTF-16 surrogate pair. The scanner reads such
	// an escape as a question mark. Callers that care clear the flag before they read a string.
	sawHalfPair bool
}

// reset starts on a new message. It invalidates the strings that were returned for the previous message.
func (s *scanner) reset(data []byte) {
	s.data = data
	s.at = 0
	s.err = nil
	s.scratch = s.scratch[:0]
}

// fail records a syntax error at the current offset, unless there already is one, and moves to the end of data.
func (s *scanner) fail(problem string) {
	if s.err == nil {
		found := "the end"
		if s.at < len(s.data) {
			found = value.Excerpt(string(s.data[s.at:min(len(s.data), s.at+20)]))
		}
		s.err = fmt.Errorf("the message is not JSON: %s at byte %d, found %s; "+
			"each message or line must hold whole objects", problem, s.at+1, found)
	}
	s.at = len(s.data)
}

// peek skips white space and returns the next byte without consuming it. It returns 0 at the end of data.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			return c
		}
	}
	return 0
}

// enter consumes the opening bracket of an object or array, and reports whether a member follows. If none follows, it
// also consumes the closing bracket, closer.
func (s *scanner) enter(closer byte) bool {
	s.at++
	if s.peek() == closer {
		s.at++
		return false
	}
	return true
}

// more consumes the comma or the closing bracket after a member, and reports whether another member follows.
func (s *scanner) more(closer byte) bool {
	c := s.peek()
	if c != ',' && c != closer {
		s.fail("expected , or " + string(closer))
		return false
	}
	s.at++
	return c == ','
}

// name reads a member's name and its colon.
func (s *scanner) name() string {
	if s.peek() != '"' {
		s.fail("expected a name in double quotes")
		return ""
	}
	name := s.text()
	if s.peek() != ':' {
		s.fail("expected :")
		return ""
	}
	s.at++
	return name
}

// These masks select the lowest and the highest bit of each byte in a 64-bit word.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// specialBytes examines eight bytes at once, and sets the high bit of the first byte that is a quote, a backslash or
// not ASCII. It returns 0 if there is no such byte. Later bytes may be flagged wrongly, so use only the lowest set bit.
func specialBytes(word uint64) uint64 {
	quotes := word ^ ('"' * lowBits)
	slashes := word ^ ('\\' * lowBits)
	return ((quotes-lowBits)&^quotes | (slashes-lowBits)&^slashes | word) & highBits
}

// text reads the string at the scanner and returns its contents. It moves eight bytes at a time over plain ASCII.
func (s *scanner) text() string {
	start := s.at + 1
	at := start
	for at+8 <= len(s.data) {
		if special := specialBytes(binary.LittleEndian.Uint64(s.data[at:])); special != 0 {
			at += bits.TrailingZeros64(special) / 8
			break
		}
		at += 8
	}
	// seen is the OR of the remaining bytes. If its high bit stays clear, the string is ASCII and needs no UTF-8 check.
	var seen byte
	for ; at < len(s.data) && s.data[at] != '"' && s.data[at] != '\\'; at++ {
		seen |= s.data[at]
	}
	text := value.View(s.data[start:at])
	s.at = at
	if at < len(s.data) && s.data[at] == '\\' {
		text = s.unescape(text)
		seen = utf8.RuneSelf
	}
	switch {
	case s.at == len(s.data):
		s.fail("expected a closing quote")
	case seen >= utf8.RuneSelf && !utf8.ValidString(text):
		s.at = start
		s.fail("expected UTF-8")
	default:
		s.at++
	}
	return text
}

// unescape reads the rest of a string from its first backslash up to its closing quote, and returns the whole string.
// head is the part before the backslash.
func (s *scanner) unescape(head string) string {
	const escaped, plain = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	out := append([]byte(s.scratch), head...)
	for s.at < len(s.data) && s.data[s.at] != '"' {
		if c := s.data[s.at]; c != '\\' || s.at+1 == len(s.data) {
			out = append(out, c)
			s.at++
			continue
		}
		if i := strings.IndexByte(escaped, s.data[s.at+1]); i >= 0 {
			out = append(out, plain[i])
			s.at += 2
			continue
		}
		out = utf8.AppendRune(out, s.codePoint())
	}
	return s.scratch.keep(out)
}

// codePoint reads one \uXXXX escape, or two if they form a surrogate pair.
func (s *scanner) codePoint() rune {
	first, ok := s.codeUnit()
	if !ok {
		s.fail("expected a valid escape")
		return '?'
	}
	s.at += len(`\u0000`)
	if !utf16.IsSurrogate(first) {
		return first
	}
	second, _ := s.codeUnit()
	if joined := utf16.DecodeRune(first, second); joined != utf8.RuneError {
		s.at += len(`\u0000`)
		return joined
	}
	s.sawHalfPair = true
	return '?'
}

// codeUnit returns the UTF-16 code unit of the \uXXXX escape at the scanner, without consuming the escape.
func (s *scanner) codeUnit() (rune, bool) {
	rest := value.View(s.data[s.at:])
	if len(rest) < len(`\u0000`) || rest[:2] != `\u` {
		return 0, false
	}
	unit, err := strconv.ParseUint(rest[2:6], 16, 16)
	return rune(unit), err == nil
}

// literal reads true, false or null.
func (s *scanner) literal() string {
	for _, word := range [...]string{"null", "true", "false"} {
		if strings.HasPrefix(value.View(s.data[s.at:]), word) {
			s.at += len(word)
			return word
		}
	}
	s.fail("expected a value")
	return "null"
}

// skip consumes one value, checking its syntax, and returns its raw JSON.
func (s *scanner) skip() []byte {
	s.peek()
	start := s.at
	s.compact(nil, 0)
	return s.data[start:s.at]
}

// compact consumes one value and appends it to out as JSON without white space. If out is nil, it appends nothing and
// only checks the syntax.
func (s *scanner) compact(out []byte, depth int) []byte {
	switch c := s.peek(); {
	case c == '"':
		text := s.text()
		if out != nil {
			return value.AppendQuoted(out, text)
		}
	case isNumberStart(c):
		n := s.number()
		if out != nil {
			return append(out, n.text...)
		}
	case c != '{' && c != '[':
		literal := s.literal()
		if out != nil {
			return append(out, literal...)
		}
	case depth == nestingMax:
		s.fail(fmt.Sprintf("expected at most %d levels of nesting", nestingMax))
	default:
		return s.compactMembers(out, c, depth)
	}
	return out
}

// compactMembers is compact for an object or an array. opener is its opening bracket.
func (s *scanner) compactMembers(out []byte, opener byte, depth int) []byte {
	put := func(c byte) {
		if out != nil {
			out = append(out, c)
		}
	}
	closer := opener + 2 // In ASCII, } and ] come two places after { and [.
	put(opener)
	for more := s.enter(closer); more; {
		if opener == '{' && out == nil && s.skipPlainMembers() {
			break
		}
		if opener == '{' {
			name := s.name()
			if out != nil {
				out = append(value.AppendQuoted(out, name), ':')
			}
		}
		out = s.compact(out, depth+1)
		more = s.more(closer)
		if more {
			put(',')
		}
	}
	put(closer)
	return out
}
