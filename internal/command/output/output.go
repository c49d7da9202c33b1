// Package output prints rows for people and for programs. Text from a table stays text, in a terminal and in a spreadsheet.
package output

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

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
	// RawCSV is for programs. It has every text as it is, although a spreadsheet would run some as formulas.
	RawCSV Format = "raw-csv"
)

// Formats lists them all.
var Formats = []string{string(Table), string(JSONL), string(CSV), string(RawCSV)}

// pageRows is how many rows of a table are aligned with one another. A longer result is printed as it comes.
const pageRows = 1000

// Printer prints the result of one query.
type Printer struct {
	out    *bufio.Writer
	format Format
	fields schema.Fields
	rows   int64
	page   [][]string
	line   []byte
	// terminal is set if a person reads it, whatever the format.
	terminal bool
}

// NewPrinter starts a result. It must be finished.
func NewPrinter(out io.Writer, format Format, fields schema.Fields) *Printer {
	p := &Printer{out: bufio.NewWriterSize(out, 64<<10), format: format, fields: fields}
	p.terminal = IsTerminal(out)
	if format == CSV || format == RawCSV {
		for i, f := range fields {
			p.appendCSV(i, f.Name, true)
		}
		_ = p.endLine() // The writer keeps its error.
	}
	return p
}

// IsTerminal reports whether a stream is one.
func IsTerminal(stream any) bool {
	file, is := stream.(*os.File)
	return is && term.IsTerminal(int(file.Fd()))
}

func (p *Printer) endLine() error {
	if p.terminal {
		p.line = []byte(Printable(string(p.line)))
	}
	_, err := p.out.Write(append(p.line, '\n'))
	p.line = p.line[:0]
	return err
}

// appendCSV quotes an empty text, to tell it from null.
func (p *Printer) appendCSV(column int, text string, isText bool) {
	if isText && p.format == CSV && isFormula(text) {
		text = "'" + text
	}
	if column > 0 {
		p.line = append(p.line, ',')
	}
	// In some countries a spreadsheet splits at semicolons, and would begin a cell there.
	if text == "" || strings.ContainsAny(text, ",\"\r\n;\t") {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	p.line = append(p.line, text...)
}

var signedNumber = regexp.MustCompile(`^[+-][\d.]+$`)

func isFormula(text string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimLeft(text, " "))
	return strings.ContainsRune("=+-@\t\r\n＝＋－＠", first) && !signedNumber.MatchString(text)
}

// Print prints a row, or keeps it until a page is full.
func (p *Printer) Print(row []value.Value) error {
	p.rows++
	switch p.format {
	case JSONL:
		p.line = value.AppendObject(p.line, p.fields, row)
		return p.endLine()
	case CSV, RawCSV:
		for i, v := range row {
			if v.Valid {
				p.appendCSV(i, value.View(value.AppendPlain(nil, &p.fields[i].Type, v)), p.fields[i].Type.Kind.IsText() || p.fields[i].Type.Kind.IsBytes())
			} else if i > 0 {
				p.line = append(p.line, ',')
			}
		}
		return p.endLine()
	}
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

// Printable escapes what a terminal would act on.
func Printable(text string) string {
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

func (p *Printer) printPage() error {
	// A cell may have several lines.
	var lines [][]string
	widths := make([]int, len(p.fields))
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
	p.page = p.page[:0]
	p.line = append(p.line, rule...)
	return p.endLine()
}

// Flush shows all rows so far.
func (p *Printer) Flush() error {
	if len(p.page) > 0 {
		_ = p.printPage() // The writer keeps its error.
	}
	return p.out.Flush()
}

// Finish ends the result.
func (p *Printer) Finish() error {
	if p.format == Table {
		if len(p.page) > 0 || p.rows == 0 {
			_ = p.printPage() // The writer keeps its error.
		}
		_, _ = fmt.Fprintln(p.out, Count(p.rows, "row"))
	}
	return p.out.Flush()
}

// Count spells a number of things.
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
