package script

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"

	"merger/internal/value"
	"merger/schema"
)

// Format is a way to print rows.
type Format string

// The formats.
const (
	Table Format = "table"
	JSONL Format = "jsonl"
	CSV   Format = "csv"
)

// pageRows is how many rows of a table are aligned with one another. A longer result is printed as it comes.
const pageRows = 1000

// printer prints the result of one query.
type printer struct {
	out    *bufio.Writer
	format Format
	fields schema.Fields
	rows   int64
	page   [][]string
	line   []byte
}

func newPrinter(out io.Writer, format Format, fields schema.Fields) *printer {
	p := &printer{out: bufio.NewWriterSize(out, 64<<10), format: format, fields: fields}
	if format == CSV {
		for i, f := range fields {
			p.appendCSV(i, f.Name)
		}
		_ = p.endLine() // The writer keeps its error.
	}
	return p
}

func (p *printer) endLine() error {
	_, err := p.out.Write(append(p.line, '\n'))
	p.line = p.line[:0]
	return err
}

// appendCSV quotes an empty text, to tell it from null.
func (p *printer) appendCSV(column int, text string) {
	if column > 0 {
		p.line = append(p.line, ',')
	}
	if text == "" || strings.ContainsAny(text, ",\"\r\n") {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	p.line = append(p.line, text...)
}

func (p *printer) print(row []value.Value) error {
	p.rows++
	switch p.format {
	case JSONL:
		p.line = value.AppendObject(p.line, p.fields, row)
		return p.endLine()
	case CSV:
		for i, v := range row {
			if v.Valid {
				p.appendCSV(i, value.View(value.AppendPlain(nil, &p.fields[i].Type, v)))
			} else if i > 0 {
				p.line = append(p.line, ',')
			}
		}
		return p.endLine()
	}
	cells := make([]string, len(row))
	for i, v := range row {
		if cells[i] = "NULL"; v.Valid {
			cells[i] = string(value.AppendPlain(nil, &p.fields[i].Type, v))
		}
	}
	if p.page = append(p.page, cells); len(p.page) < pageRows {
		return nil
	}
	return p.printPage()
}

// printable escapes what a terminal would act on.
func printable(text string) string {
	var escaped strings.Builder
	for _, c := range text {
		if c != '\n' && (unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		} else {
			escaped.WriteRune(c)
		}
	}
	return escaped.String()
}

func (p *printer) printPage() error {
	// A cell may have several lines.
	var lines [][]string
	widths := make([]int, len(p.fields))
	for _, row := range append([][]string{p.fields.Names()}, p.page...) {
		first := len(lines)
		for column, cell := range row {
			for i, text := range strings.Split(printable(cell), "\n") {
				if first+i == len(lines) {
					lines = append(lines, make([]string, len(row)))
				}
				lines[first+i][column], widths[column] = text, max(widths[column], runewidth.StringWidth(text))
			}
		}
	}
	rule := "+"
	for _, width := range widths {
		rule += strings.Repeat("-", width+2) + "+"
	}
	for i, line := range lines {
		if i <= 1 {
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
	p.page, p.line = p.page[:0], append(p.line, rule...)
	return p.endLine()
}

// flush shows all rows so far.
func (p *printer) flush() error {
	if len(p.page) > 0 {
		_ = p.printPage() // The writer keeps its error.
	}
	return p.out.Flush()
}

func (p *printer) finish() error {
	if p.format == Table {
		if len(p.page) > 0 || p.rows == 0 {
			_ = p.printPage() // The writer keeps its error.
		}
		_, _ = fmt.Fprintln(p.out, count(p.rows, "row"))
	}
	return p.out.Flush()
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
