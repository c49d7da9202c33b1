package decode

import "merger/internal/value"

// This file is the part of the JSON scanner that reads numbers. It accumulates the digits while it checks the syntax,
// so that most numbers need no second parse.

// jsonNumber is a number that the scanner has read.
type jsonNumber struct {
	// text is the number as the message has it.
	text string
	// isInteger is set if the text has neither a fraction nor an exponent.
	isInteger bool
	// digits is the number without its decimal point: 1234 for 12.34.
	digits int64
	// scale is the count of digits after the decimal point.
	scale int
	// exact is set if digits and scale are valid. They are not if the text has an exponent or too many digits.
	exact bool
}

// number reads the number at the scanner.
func (s *scanner) number() jsonNumber {
	data := s.data
	start := s.at
	at := start
	negative := data[start] == '-'
	if negative {
		at++
	}
	first := at
	var n jsonNumber
	for ; at < len(data) && isDigit(data[at]); at++ {
		n.digits = n.digits*10 + int64(data[at]-'0')
	}
	count := at - first
	wholeEnd := at
	valid := count == 1 || (count > 1 && data[first] != '0')
	if at < len(data) && data[at] == '.' {
		for at++; at < len(data) && isDigit(data[at]); at++ {
			n.digits = n.digits*10 + int64(data[at]-'0')
			n.scale++
		}
		valid = valid && n.scale > 0
	}
	n.exact = count+n.scale <= value.SmallDigits
	if at < len(data) && (data[at] == 'e' || data[at] == 'E') {
		at++
		if at < len(data) && (data[at] == '+' || data[at] == '-') {
			at++
		}
		exponent := at
		for at < len(data) && isDigit(data[at]) {
			at++
		}
		valid = valid && at > exponent
		n.exact = false
	}
	if !valid {
		s.fail("expected a value")
		return jsonNumber{}
	}
	if negative {
		n.digits = -n.digits
	}
	n.text = value.View(data[start:at])
	n.isInteger = at == wholeEnd
	s.at = at
	return n
}

// isExactAsDouble reports whether dividing digits by 10^scale in float64 gives the correctly rounded number. It does if
// a float64 holds both operands exactly, because only the quotient is then rounded. Zero is excluded, since digits
// cannot hold the sign of -0.0.
func (n *jsonNumber) isExactAsDouble() bool {
	return n.exact && n.digits != 0 && n.digits < 1<<53 && n.digits > -1<<53
}

func isNumberStart(c byte) bool { return isDigit(c) || c == '-' }
