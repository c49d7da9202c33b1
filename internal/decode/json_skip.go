package decode

import (
	"encoding/binary"
	"math/bits"
)

// An envelope's rows and its description of the source are skipped once, to find their ends, before they are read. This
// file skips the usual members of a JSON object eight bytes at a time. It accepts only valid JSON, and leaves anything
// unusual to the general scanner.

// skipPlainMembers consumes the members at the scanner that have no white space, a name without escapes, and a plain
// value. It reports whether it has consumed the object's closing brace. Otherwise the scanner is at a member.
func (s *scanner) skipPlainMembers() (objectEnded bool) {
	data := s.data
	for {
		colon := plainTextEnd(data, s.at)
		if colon < 0 || colon+8 >= len(data) || data[colon] != ':' {
			return false
		}
		end := plainValueEnd(data, colon+1)
		if end < 0 || end >= len(data) || (data[end] != ',' && data[end] != '}') {
			return false
		}
		s.at = end + 1
		if data[end] == '}' {
			return true
		}
	}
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

// plainTextEnd returns the offset after an ASCII string without escapes, or -1.
func plainTextEnd(data []byte, at int) int {
	if at >= len(data) || data[at] != '"' {
		return -1
	}
	for at++; at+8 <= len(data); at += 8 {
		if special := specialBytes(binary.LittleEndian.Uint64(data[at:])); special != 0 {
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
