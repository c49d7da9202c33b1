package sql

import "strings"

// ScanInput examines what a user has typed at the SQL prompt so far.
//
// It returns the input as one line for the prompt's history: comments are removed, and line breaks outside quotes
// become spaces. It also reports whether the input is complete, which means that it ends in a semicolon or has a
// mistake that more lines could not correct.
func ScanInput(input string) (line string, complete bool) {
	line, complete, err := joinTokens(input)
	if err != nil {
		isUnclosed := strings.Contains(err.Error(), neverEnds)
		return input, !isUnclosed
	}
	return line, complete
}

// joinTokens returns the tokens of a text as they are written, with one space in place of each gap between tokens.
func joinTokens(text string) (line string, endsInSemicolon bool, err error) {
	defer Catch(&err)
	l := &lexer{rest: text, env: func(string) (string, bool) { return "", true }}
	for {
		lengthBeforeGap := len(l.rest)
		l.skipBlank()
		if l.rest == "" {
			return line, endsInSemicolon, nil
		}
		if len(l.rest) < lengthBeforeGap && line != "" {
			line += " "
		}
		fromToken := l.rest
		endsInSemicolon = l.next().key == ";"
		line += fromToken[:len(fromToken)-len(l.rest)]
	}
}
