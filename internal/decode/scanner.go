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

// nestingMax bounds the depth of a JSON message.
const nestingMax = 1000

// scanner reads JSON without allocating. A syntax error sticks in err and moves it to the end, which ends every loop.
type scanner struct {
	data    []byte
	at      int
	err     error
	scratch scratch
	// metHalfPair is set when a string has half of a surrogate pair, which it reads as a question mark.
	metHalfPair bool
}

func (s *scanner) reset(data []byte) {
	s.data = data
	s.at = 0
	s.err = nil
	s.scratch = s.scratch[:0]
}

func (s *scanner) fail(problem string) {
	if s.err == nil {
		found := "the end"
		if s.at < len(s.data) {
			found = value.Excerpt(string(s.data[s.at:min(len(s.data), s.at+20)]))
		}
		s.err = fmt.Errorf("the message is not JSON: %s at byte %d, found %s; each message or line must hold whole objects",
			problem, s.at+1, found)
	}
	s.at = len(s.data)
}

// peek skips white space, and returns the next byte or 0.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			return c
		}
	}
	return 0
}

// enter steps into an object or array, and reports whether it has a member.
func (s *scanner) enter(closer byte) bool {
	s.at++
	if s.peek() == closer {
		s.at++
		return false
	}
	return true
}

// more steps over what follows a member, and reports whether another comes.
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

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// specialBytes flags the first byte of a word that is a quote, a backslash or not ASCII, and perhaps some after it.
func specialBytes(word uint64) uint64 {
	quotes := word ^ ('"' * lowBits)
	slashes := word ^ ('\\' * lowBits)
	return ((quotes-lowBits)&^quotes | (slashes-lowBits)&^slashes | word) & highBits
}

// text reads a string, eight bytes at a time while it is plain ASCII.
func (s *scanner) text() string {
	start := s.at + 1
	at := s.at + 1
	for at+8 <= len(s.data) {
		if special := specialBytes(binary.LittleEndian.Uint64(s.data[at:])); special != 0 {
			at += bits.TrailingZeros64(special) / 8
			break
		}
		at += 8
	}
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

// unescape reads the rest of a string, up to its closing quote.
func (s *scanner) unescape(head string) string {
	const escaped, plain = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	out := append([]byte(s.scratch), head...)
	for s.at < len(s.data) && s.data[s.at] != '"' {
		if c := s.data[s.at]; c != '\\' || s.at+1 == len(s.data) {
			out = append(out, c)
			s.at++
		} else if i := strings.IndexByte(escaped, s.data[s.at+1]); i >= 0 {
			out = append(out, plain[i])
			s.at += 2
		} else {
			out = utf8.AppendRune(out, s.codePoint())
		}
	}
	return s.scratch.keep(out)
}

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
	s.metHalfPair = true
	return '?'
}

func (s *scanner) codeUnit() (rune, bool) {
	rest := value.View(s.data[s.at:])
	if len(rest) < len(`\u0000`) || rest[:2] != `\u` {
		return 0, false
	}
	unit, err := strconv.ParseUint(rest[2:6], 16, 16)
	return rune(unit), err == nil
}

// number is a JSON number as it was spelt.
type number struct {
	text  string
	whole bool
	// digits is the number without its point, if exact; it then has scale fraction digits.
	digits int64
	scale  int
	exact  bool
}

func (s *scanner) number() number {
	data := s.data
	start := s.at
	at := start
	negative := data[start] == '-'
	if negative {
		at++
	}
	first := at
	var n number
	for ; at < len(data) && data[at]-'0' <= 9; at++ {
		n.digits = n.digits*10 + int64(data[at]-'0')
	}
	count := at - first
	wholeEnd := at
	valid := count == 1 || (count > 1 && data[first] != '0')
	if at < len(data) && data[at] == '.' {
		for at++; at < len(data) && data[at]-'0' <= 9; at++ {
			n.digits = n.digits*10 + int64(data[at]-'0')
			n.scale++
		}
		valid = valid && n.scale > 0
	}
	n.exact = count+n.scale <= value.SmallDigits
	if at < len(data) && data[at]|0x20 == 'e' {
		at++
		if at < len(data) && (data[at] == '+' || data[at] == '-') {
			at++
		}
		exponent := at
		for at < len(data) && data[at]-'0' <= 9 {
			at++
		}
		valid = valid && at > exponent
		n.exact = false
	}
	if !valid {
		s.fail("expected a value")
		return number{}
	}
	if negative {
		n.digits = -n.digits
	}
	n.text = value.View(data[start:at])
	n.whole = at == wholeEnd
	s.at = at
	return n
}

// isExactAsDouble reports whether a DOUBLE holds both the digits and their power of ten, so that the quotient is
// rounded only once. Zero is left out for the sake of its sign.
func (n *number) isExactAsDouble() bool {
	return n.exact && n.digits != 0 && n.digits < 1<<53 && n.digits > -1<<53
}

// word reads true, false or null.
func (s *scanner) word() string {
	for _, word := range [...]string{"null", "true", "false"} {
		if strings.HasPrefix(value.View(s.data[s.at:]), word) {
			s.at += len(word)
			return word
		}
	}
	s.fail("expected a value")
	return "null"
}

func isNumberStart(c byte) bool { return c-'0' <= 9 || c == '-' }

// skip steps over a value and returns its text.
func (s *scanner) skip() []byte {
	s.peek()
	start := s.at
	s.walk(nil, 0)
	return s.data[start:s.at]
}

// walk reads a value. Unless out is nil, it appends the value as compact JSON.
func (s *scanner) walk(out []byte, depth int) []byte {
	switch c := s.peek(); {
	case c == '"':
		if text := s.text(); out != nil {
			return value.AppendQuoted(out, text)
		}
	case isNumberStart(c):
		if n := s.number(); out != nil {
			return append(out, n.text...)
		}
	case c != '{' && c != '[':
		if word := s.word(); out != nil {
			return append(out, word...)
		}
	case depth == nestingMax:
		s.fail(fmt.Sprintf("expected at most %d levels of nesting", nestingMax))
	default:
		return s.walkMembers(out, c, depth)
	}
	return out
}

func (s *scanner) walkMembers(out []byte, opener byte, depth int) []byte {
	put := func(c byte) {
		if out != nil {
			out = append(out, c)
		}
	}
	closer := opener + 2
	put(opener)
	for more := s.enter(closer); more; {
		if opener == '{' {
			if name := s.name(); out != nil {
				out = append(value.AppendQuoted(out, name), ':')
			}
		}
		out = s.walk(out, depth+1)
		more = s.more(closer)
		if more {
			put(',')
		}
	}
	put(closer)
	return out
}
