package source

import (
	"bytes"
	"fmt"
	"slices"

	"go.uber.org/zap"
)

// A format, such as CSV or JSON, tells the file reader how to split a text file into records. The format looks at the
// file's first lines and returns a Layout. A record is the text of one row, usually one line. A title is a line above
// the header row, such as "Stock report".

// Framer finds the end of the first record in data. It returns the offset of the line break after that record, or -1 if
// data does not hold a whole record. A record may span lines, as a CSV row with a quoted line break does.
type Framer func(data []byte, lineBreak byte) int

// Layout describes how the records are arranged in one text file.
type Layout struct {
	Frame Framer
	// Trim removes separators, such as the commas of a JSON array, from the text of a record. It may be nil.
	Trim func(text []byte) []byte
	// Ending is the text with which a complete file ends, apart from white space. It may be empty.
	Ending string
	// HeadBytes is the length of the head, which is everything before the first record: titles and a header row.
	HeadBytes int
	// Titles holds the lines above the header row, which are skipped.
	Titles []string
	// RowLikeEnd is the end offset of the first row-like title, or 0 if there is none. A title is row-like if it would
	// decode as a data row in a file without a header row.
	RowLikeEnd int
	// HeaderStart is the offset at which the header row starts.
	HeaderStart int
	// Header is what the format needs to know from the head to decode a record. It is copied to each Record.Header.
	Header string
}

// LayoutFinder works out a file's layout from the start of its text. Its errors begin with a line number, as in "line
// 2: ".
type LayoutFinder func(start []byte, lineBreak byte) (Layout, error)

// inspect works out the file's line break and layout from the first chunk of text.
func (r *lineReader) inspect() (err error) {
	if bytes.IndexByte(r.data[:min(2, len(r.data))], 0) >= 0 {
		return fmt.Errorf("%s seems to be UTF-32, or UTF-16 without a byte-order mark; save it as UTF-8", r.from.Stream)
	}
	r.lineBreak = '\n'
	head := r.data[:min(len(r.data), 64<<10)]
	if !bytes.Contains(head, []byte("\n")) && bytes.Contains(head, []byte("\r")) {
		r.lineBreak = '\r'
	}
	start := bytes.TrimPrefix(r.data, utf8BOM)
	bomBytes := len(r.data) - len(start)
	// A last line without a line break is hidden from findLayout, unless the file ends there and nobody is still
	// writing it.
	if wholeLines := bytes.LastIndexByte(start, r.lineBreak) + 1; wholeLines < len(start) {
		if !r.atEnd || r.isGrowing() {
			start = start[:wholeLines]
		}
	}
	r.layout, err = r.findLayout(start, r.lineBreak)
	if err != nil {
		return fmt.Errorf("%s, %w", r.from.Stream, err)
	}
	if r.hasReadTitleAsRow(bomBytes) {
		return fmt.Errorf("%s now has a header below lines that the table has read as rows, and they turn out to be "+
			"titles, such as %q; DELETE those rows, and move the header with the lines below it to a new file",
			r.from.Stream, r.layout.Titles[0])
	}
	r.layout.HeadBytes += bomBytes
	r.hasEnding = bytes.HasSuffix(bytes.TrimSpace(r.data), []byte(r.layout.Ending))
	if r.layout.Titles != nil && r.from.Bytes == 0 {
		r.log.Info("passed over the text above a file's header",
			zap.String("path", r.from.Path), zap.Strings("lines", r.layout.Titles))
	}
	return nil
}

// hasReadTitleAsRow reports whether a target table has read a title as a data row. That happens if an earlier run of
// the job read the file after the title was written but before the header row was. r.resumed holds the positions at
// which the tables stopped reading.
func (r *lineReader) hasReadTitleAsRow(bomBytes int) bool {
	return r.layout.RowLikeEnd > 0 && slices.ContainsFunc(r.resumed, func(p Position) bool {
		read := p.Bytes - int64(bomBytes)
		return int64(r.layout.RowLikeEnd) <= read && read <= int64(r.layout.HeaderStart)
	})
}
