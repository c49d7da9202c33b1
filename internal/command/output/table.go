package output

import (
	"strings"

	"github.com/mattn/go-runewidth"

	"merger/internal/value"
)

// pageRows is the number of rows that the format Table aligns with one another. A longer result is printed page by
// page, so that it need not fit in memory.
const pageRows = 1000

// addToPage adds a row to the current page, and prints the page if it is full.
func (p *Printer) addToPage(row []value.Value) error {
	cells := make([]string, len(row))
	for i, v := range row {
		cells[i] = "NULL"
		if v.Valid {
			cells[i] = string(value.AppendPlain(nil, &p.fields[i].Type, v))
		}
	}
	p.page = append(p.page, cells)
	if len(p.page) < pageRows {
		return nil
	}
	return p.printPage()
}

// layOutPage splits the header and the rows of the current page into lines of text, since a cell may contain line
// breaks. It returns the cells of each line, and the width that each column needs on a terminal.
func (p *Printer) layOutPage() (lines [][]string, widths []int) {
	widths = make([]int, len(p.fields))
	for _, row := range append([][]string{p.fields.Names()}, p.page...) {
		first := len(lines)
		for column, cell := range row {
			for i, text := range strings.Split(Printable(cell), "\n") {
				if first+i == len(lines) {
					lines = append(lines, make([]string, len(row)))
				}
				lines[first+i][column] = text
				widths[column] = max(widths[column], runewidth.StringWidth(text))
			}
		}
	}
	return lines, widths
}

// printPage prints the current page as an aligned table with a header, and empties the page.
func (p *Printer) printPage() error {
	lines, widths := p.layOutPage()
	rule := "+"
	for _, width := range widths {
		rule += strings.Repeat("-", width+2) + "+"
	}
	for i, line := range lines {
		if i <= 1 { // The header has a rule above it and a rule below it.
			p.line = append(p.line, rule+"\n"...)
		}
		for column, text := range line {
			pad := runewidth.FillRight
			if p.fields[column].Type.Kind.IsNumber() {
				pad = runewidth.FillLeft
			}
			p.line = append(p.line, "| "+pad(text, widths[column])+" "...)
		}
		p.line = append(p.line, "|\n"...)
	}
	p.page = p.page[:0]
	p.line = append(p.line, rule...)
	return p.endLine()
}
