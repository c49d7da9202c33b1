package sql

import (
	"slices"
	"strings"
	"unicode"
)

// QuoteNames puts each name in backticks, and joins the names with commas.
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

// QuoteText returns the SQL string literal for a text.
func QuoteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
