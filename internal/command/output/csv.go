package output

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"merger/internal/value"
)

// printCSVRow prints one line of CSV. A null is an empty cell without quotes.
func (p *Printer) printCSVRow(row []value.Value) error {
	for i, v := range row {
		if !v.Valid {
			if i > 0 {
				p.line = append(p.line, ',')
			}
			continue
		}
		t := &p.fields[i].Type
		p.appendCSVCell(i, value.View(value.AppendPlain(nil, t, v)), t.Kind.IsText() || t.Kind.IsBytes())
	}
	return p.endLine()
}

// appendCSVCell appends one cell to p.line. isText is set for a string or bytes, which might look like a formula. An
// empty string is quoted, to distinguish it from null.
func (p *Printer) appendCSVCell(column int, text string, isText bool) {
	if isText && p.format == CSV && isFormula(text) {
		text = "'" + text
	}
	if column > 0 {
		p.line = append(p.line, ',')
	}
	// Semicolons and tabs are quoted too, because in some locales a spreadsheet splits cells there. The text after such
	// a split could start a formula.
	if text == "" || strings.ContainsAny(text, ",\"\r\n;\t") {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	p.line = append(p.line, text...)
}

var signedNumber = regexp.MustCompile(`^[+-][\d.]+$`)

// isFormula reports whether a spreadsheet might run a cell as a formula. A plain signed number is harmless.
func isFormula(text string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimLeft(text, " "))
	return strings.ContainsRune("=+-@\t\r\n＝＋－＠", first) && !signedNumber.MatchString(text)
}
