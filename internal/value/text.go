package value

import (
	"strconv"
	"strings"
	"unicode"
)

// Trim removes spaces and control characters from both ends, as Java's String.trim does.
func Trim(s string) string {
	for s != "" && s[0] <= ' ' {
		s = s[1:]
	}
	for s != "" && s[len(s)-1] <= ' ' {
		s = s[:len(s)-1]
	}
	return s
}

// IsBlank reports whether s is empty or consists of white space, as Java's Character.isWhitespace defines it.
func IsBlank(s string) bool {
	// Unlike Go, Java counts the separators 0x1c to 0x1f as white space, but not NEL or the no-break spaces.
	const notSpace = "\u0085\u00a0\u2007\u202f"
	return !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 0x1c || r > 0x1f) && (!unicode.IsSpace(r) || strings.ContainsRune(notSpace, r))
	})
}

// Excerpt quotes a user's text for an error message. It keeps only the first 80 bytes.
func Excerpt(s string) string {
	const bytesMax = 80
	if len(s) > bytesMax {
		return strconv.Quote(s[:bytesMax]) + "…"
	}
	return strconv.Quote(s)
}
