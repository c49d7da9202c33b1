package sql

import (
	"slices"
	"strings"
	"unicode"
)

// QuoteNames spells names, with commas between them.
func QuoteNames(names ...string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = "`" + strings.ReplaceAll(name, "`", "``") + "`"
	}
	return strings.Join(quoted, ", ")
}

// QuoteNameIfNeeded returns a name as it is if the parser would read it as that name, and otherwise in backticks.
func QuoteNameIfNeeded(name string) string {
	isWord := name != "" && strings.TrimFunc(name, isWordPart) == "" && !unicode.IsDigit(rune(name[0]))
	upper := strings.ToUpper(name)
	if isWord && !slices.Contains(reserved, upper) && !IsNiladic(upper) {
		return name
	}
	return QuoteNames(name)
}

// QuoteText spells a string.
func QuoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// Typed returns a text without its comments, on one line but for the breaks inside quotes. It reports whether the text is ready
// for Parse: it ends in a semicolon, or has a mistake that no further line could mend.
func Typed(text string) (line string, complete bool) {
	l := &lexer{rest: text, env: func(string) (string, bool) { return "", true }}
	var err error
	defer func() {
		if err != nil {
			line = text
			complete = !strings.Contains(err.Error(), "never ends")
		}
	}()
	defer Catch(&err)
	for {
		before := len(l.rest)
		l.skipBlank()
		if l.rest == "" {
			return line, complete
		} else if len(l.rest) < before && line != "" {
			line += " "
		}
		rest := l.rest
		complete = l.next().key == ";"
		line += rest[:len(rest)-len(l.rest)]
	}
}
