package decode

import (
	"bytes"
	"slices"

	"merger/internal/source"
)

// This file splits a JSON file into records. A record is either one line (JSON Lines) or one value that is
// pretty-printed over several lines. If the file's first line is a lone "[", each element of that array is a record.
// Reading can then stop and resume between any two elements, and the array may be of any size.

// jsonSpace holds the characters that JSON treats as white space.
const jsonSpace = " \t\r\n"

// findJSONLayout decides from the start of a file how to split the file into records. It is the source.LayoutFinder of
// the JSON formats.
func findJSONLayout(start []byte, lineBreak byte) (source.Layout, error) {
	firstLine, _, _ := bytes.Cut(bytes.TrimLeft(start, jsonSpace), []byte{lineBreak})
	if !opensArray(firstLine) {
		return source.Layout{Frame: frameJSON}, nil
	}
	return source.Layout{Frame: frameElement, Trim: trimElement, Ending: "]"}, nil
}

// opensArray reports whether a line holds nothing but "[".
func opensArray(line []byte) bool { return string(bytes.Trim(line, jsonSpace)) == "[" }

// frameJSON is the source.Framer of JSON files. It returns the offset of the line break after the first value in data,
// or -1 if more data is needed.
func frameJSON(data []byte, lineBreak byte) int {
	end := bytes.IndexByte(data, lineBreak)
	if end < 0 {
		return -1
	}
	// The common case is a whole object on one line.
	if data[0] == '{' && bytes.HasSuffix(bytes.TrimSuffix(data[:end], []byte("\r")), []byte("}")) {
		return end
	}
	line := bytes.Trim(data[:end], ","+jsonSpace)
	if len(line) == 0 || (line[0] != '{' && line[0] != '[') {
		return end
	}
	// A lone brace, or a line that starts an array, is taken as a sign of pretty-printing and not of JSON Lines.
	isPrettyPrinted := len(line) == 1 || line[0] == '['
	return frameMultilineJSON(data, lineBreak, isPrettyPrinted)
}

// frameMultilineJSON is frameJSON for an object or array that may be unclosed at the end of its first line.
//
// Such a value is either pretty-printed or truncated. A truncated line must not swallow the valid records after it, so
// the value continues over a line break only if the next line looks like a continuation.
func frameMultilineJSON(data []byte, lineBreak byte, isPrettyPrinted bool) int {
	indent := len(data) - len(bytes.TrimLeft(data, jsonSpace))
	var nesting bracketCounter
	for at := 0; at < len(data); at++ {
		if data[at] != lineBreak {
			nesting.add(data[at])
			continue
		}
		if nesting.depth <= 0 || nesting.inString {
			return at
		}
		rest := bytes.TrimLeft(data[at:], jsonSpace)
		if len(rest) == 0 {
			return -1
		}
		whiteSpace := data[at : len(data)-len(rest)]
		nextIndent := len(whiteSpace) - 1 - bytes.LastIndexByte(whiteSpace, lineBreak)
		cannotStartRecord := slices.Contains([]byte(`"}],`), rest[0])
		awaitsValue := slices.Contains([]byte("[,:"), nesting.last)
		continues := nextIndent > indent || cannotStartRecord || (isPrettyPrinted && awaitsValue)
		if !continues {
			return at
		}
		at += len(whiteSpace) - 1
	}
	return -1
}

// bracketCounter tracks how deeply JSON text is nested, one byte at a time. It does not check the syntax.
type bracketCounter struct {
	depth    int
	inString bool
	// escaped is set if the previous byte was a backslash inside a string.
	escaped bool
	// last is the latest byte outside strings that was not white space.
	last byte
}

func (b *bracketCounter) add(c byte) {
	switch {
	case b.escaped:
		b.escaped = false
	case b.inString:
		b.escaped = c == '\\'
		b.inString = c != '"'
	case c > ' ':
		b.last = c
		switch c {
		case '"':
			b.inString = true
		case '{', '[':
			b.depth++
		case '}', ']':
			b.depth--
		}
	}
}

// frameElement is frameJSON for a file that is one array. It returns the opening "[" line as a record of its own, which
// trimElement then discards.
func frameElement(data []byte, lineBreak byte) int {
	if end := bytes.IndexByte(data, lineBreak); end < 0 || opensArray(data[:end]) {
		return end
	}
	return frameJSON(data, lineBreak)
}

// trimElement strips the enclosing array's commas and brackets from the text of one element.
func trimElement(text []byte) []byte {
	text = bytes.Trim(text, ","+jsonSpace)
	if opensArray(text) {
		return nil
	}
	if inner, found := bytes.CutSuffix(text, []byte("]")); found {
		var nesting bracketCounter
		for _, c := range text {
			nesting.add(c)
		}
		if nesting.depth < 0 {
			return bytes.TrimRight(inner, jsonSpace)
		}
	}
	return text
}
