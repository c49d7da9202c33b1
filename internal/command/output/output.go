// Package output prints the result of a query as an aligned table, as JSON Lines or as CSV.
//
// Values in a table come from outside and cannot be trusted. So control characters are escaped before they reach a
// terminal, and CSV cells that a spreadsheet would run as formulas are defused.
//
// A Printer serves one goroutine. The other functions are safe for concurrent use.
package output

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"

	"merger/internal/value"
	"merger/schema"
)

// Format is a way to print rows.
type Format string

const (
	// Table aligns the rows in columns, for people to read.
	Table Format = "table"
	// JSONL prints one JSON object for each row.
	JSONL Format = "jsonl"
	// CSV is safe to open in a spreadsheet: a string that looks like a formula gets an apostrophe in front.
	CSV Format = "csv"
	// RawCSV is CSV for programs. It leaves all strings as they are.
	RawCSV Format = "raw-csv"
)

// Formats lists the names of all formats.
var Formats = []string{string(Table), string(JSONL), string(CSV), string(RawCSV)}

// Printer prints the result of one query.
type Printer struct {
	// out remembers its first error and returns it from Flush, so the errors of some writes can be ignored.
	out    *bufio.Writer
	format Format
	fields schema.Fields
	// rows counts the calls of Print.
	rows int64
	// page holds the cells of the rows that the format Table has not printed yet.
	page [][]string
	// line is the buffer for the output that endLine writes.
	line []byte
	// terminal is set if the output goes to a terminal. Control characters are then escaped in every format.
	terminal bool
}

// NewPrinter returns a Printer for rows with the given fields. The caller must call Finish after the last row.
func NewPrinter(out io.Writer, format Format, fields schema.Fields) *Printer {
	p := &Printer{out: bufio.NewWriterSize(out, 64<<10), format: format, fields: fields}
	p.terminal = IsTerminal(out)
	if format == CSV || format == RawCSV {
		for i, f := range fields {
			p.appendCSVCell(i, f.Name, true)
		}
		_ = p.endLine() // p.out remembers the error.
	}
	return p
}

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal(stream any) bool {
	file, is := stream.(*os.File)
	return is && term.IsTerminal(int(file.Fd()))
}

// endLine writes p.line followed by a line break, and empties p.line.
func (p *Printer) endLine() error {
	if p.terminal {
		p.line = []byte(Printable(string(p.line)))
	}
	_, err := p.out.Write(append(p.line, '\n'))
	p.line = p.line[:0]
	return err
}

// Print prints a row. In the format Table, the row is held back until its page is full.
func (p *Printer) Print(row []value.Value) error {
	p.rows++
	switch p.format {
	case JSONL:
		p.line = value.AppendObject(p.line, p.fields, row)
		return p.endLine()
	case CSV, RawCSV:
		return p.printCSVRow(row)
	}
	return p.addToPage(row)
}

// Printable escapes the characters that a terminal would act on instead of showing: control characters other than the
// line feed, and the characters that change the direction of text.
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

// Flush writes out all rows that Print has been given so far.
func (p *Printer) Flush() error {
	if len(p.page) > 0 {
		_ = p.printPage() // p.out remembers the error.
	}
	return p.out.Flush()
}

// Finish writes out the remaining rows. In the format Table, it adds the number of rows.
func (p *Printer) Finish() error {
	if p.format == Table {
		if len(p.page) > 0 || p.rows == 0 {
			_ = p.printPage() // p.out remembers the error.
		}
		_, _ = fmt.Fprintln(p.out, Count(p.rows, "row"))
	}
	return p.out.Flush()
}

// Count formats a number with a noun whose plural ends in s, as in "1 row" and "2 rows".
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
