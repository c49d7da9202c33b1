package decode

import (
	"encoding/binary"
	"math/bits"
)

// An envelope's rows and its description of the source are skipped once, to find their ends, before they are read. This
// file skips the usual members of a JSON object eight bytes at a time. It accepts only valid JSON, and leaves anything
// unusual to the general scanner.

// skipPlainMembers consumes the plain members at the scanner. It reports whether it has consumed the object's closing
// brace. Otherwise the scanner is at a member.
func (s *scanner) skipPlainMembers() (objectEnded bool) {
	for {
		_, end := plainMemberAt(s.data, s.at)
		if end < 0 {
			return false
		}
		s.at = end + 1
		if s.data[end] == '}' {
			return true
		}
	}
}

// plainMemberAt returns the offsets of a member's colon, and of the comma or brace that follows the member. That second
// offset is -1 unless the member has no white space, a name without escapes, and a value that plainValueEnd accepts.
func plainMemberAt(data []byte, at int) (colon, end int) {
	if at+8 >= len(data) {
		return -1, -1
	}
	colon = plainTextEnd(data, at)
	if colon < 0 || colon+8 >= len(data) || data[colon] != ':' {
		return colon, -1
	}
	end = plainValueEnd(data, colon+1)
	if end < 0 || end >= len(data) || (data[end] != ',' && data[end] != '}') {
		return colon, -1
	}
	return colon, end
}

// plainValueEnd returns the offset after a null, an ASCII string without escapes, or a number without an exponent. It
// returns -1 for any other value. At least eight bytes must be left.
func plainValueEnd(data []byte, at int) int {
	switch data[at] {
	case '"':
		return plainTextEnd(data, at)
	case 'n':
		if string(data[at:at+len("null")]) != "null" {
			return -1
		}
		return at + len("null")
	case '-':
		at++
	}
	end := digitsEnd(data, at)
	if end < 0 || (data[at] == '0' && end > at+1) {
		return -1
	}
	if data[end] == '.' {
		return digitsEnd(data, end+1)
	}
	return end
}

// plainTextEnd returns the offset after an ASCII string without escapes, or -1. data must hold at least eight
// bytes.
func plainTextEnd(data []byte, at int) int {
	if at >= len(data) || data[at] != '"' {
		return -1
	}
	for at++; at < len(data); at += 8 {
		if special := specialBytes(wordAt(data, at)); special != 0 {
			at += bits.TrailingZeros64(special) / 8
			if data[at] != '"' {
				return -1
			}
			return at + 1
		}
	}
	return -1
}

// digitsEnd returns the offset after one or more digits, or -1 if there is none, or if data ends soon after them.
func digitsEnd(data []byte, start int) int {
	for at := start; at+8 <= len(data); at += 8 {
		// As in digitsAt, the high bit is set in the bytes that are not digits.
		word := binary.LittleEndian.Uint64(data[at:]) ^ '0'*lowBits
		if others := (word + (0x80-10)*lowBits | word) & highBits; others != 0 {
			end := at + bits.TrailingZeros64(others)/8
			if end == start {
				return -1
			}
			return end
		}
	}
	return -1
}
