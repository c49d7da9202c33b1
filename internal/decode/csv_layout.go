package decode

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"merger/internal/source"
	"merger/internal/value"
	"merger/schema"
)

// This file inspects the first lines of a CSV file, to find its delimiter and its header row. Files saved from
// spreadsheets often have titles above the header:
//
//	Stock report,,
//	,,
//	id,name,qty
//	1,Ann,5
//
// Titles are skipped. If a line above the header could be either a title or data, the file is rejected, so that no row
// is lost silently. An "empty row" is a line of nothing but delimiters, quotes and spaces.

// leadingLinesMax is the number of lines, not counting empty rows, that are searched for the header.
const leadingLinesMax = 50

// commonDelimiters are tried on a possible header row, in addition to the delimiter in the options.
var commonDelimiters = []string{",", ";", "\t", "|"}

// leadingLine is one of the first lines of a file. It is neither an empty row nor a comment.
type leadingLine struct {
	text string
	// number is the line's number, counted from 1.
	number int
	// start is the line's offset in the file.
	start int
	// end is the offset of the next line.
	end int
	// afterEmptyRow is set if an empty row separates this line from an earlier leadingLine.
	afterEmptyRow bool
}

// headerFinder finds the header among the first lines of a file, and builds the file's csvHeader and Layout.
type headerFinder struct {
	*csvOptions
	lines  []leadingLine
	header csvHeader
	layout source.Layout
}

// findLayout is the source.LayoutFinder of the csv format.
func (o *csvOptions) findLayout(start []byte, lineBreak byte) (source.Layout, error) {
	finder := &headerFinder{csvOptions: o}
	finder.readLines(start, lineBreak)
	finder.readSeparatorLine()
	if err := finder.findHeader(); err != nil {
		return source.Layout{}, err
	}
	if finder.header.Names == nil {
		finder.header.Spaced = finder.areSpaced(finder.lines)
	}
	headerJSON, err := json.Marshal(finder.header)
	finder.layout.Header = string(headerJSON)
	finder.layout.Frame = finder.header.applyTo(o.dialect).frame
	return finder.layout, err
}

// readLines fills t.lines from the start of the file.
func (t *headerFinder) readLines(start []byte, lineBreak byte) {
	line := leadingLine{number: 1}
	for line.end < len(start) && len(t.lines) < leadingLinesMax {
		rest := start[line.end:]
		length := t.dialect.frame(rest, lineBreak)
		if length < 0 {
			length = len(rest)
		}
		line.text = strings.TrimPrefix(strings.TrimSuffix(string(rest[:length]), "\r"), byteOrderMark)
		line.start = line.end
		line.end += min(length+1, len(rest))
		switch {
		case strings.Trim(line.text, " \t,;|"+t.dialect.delimiter+t.dialect.quote) == "":
			line.afterEmptyRow = len(t.lines) > 0
		case !t.dialect.isComment(line.text):
			t.lines = append(t.lines, line)
			line.afterEmptyRow = false
		}
		line.number += 1 + bytes.Count(rest[:length], []byte{lineBreak})
	}
}

// readSeparatorLine consumes a first line such as "sep=;", which is Excel's way to state a file's delimiter.
func (t *headerFinder) readSeparatorLine() {
	if len(t.lines) == 0 {
		return
	}
	delimiter, found := strings.CutPrefix(strings.ToLower(strings.Trim(t.lines[0].text, `"`)), "sep=")
	if found && utf8.RuneCountInString(delimiter) == 1 {
		t.header.Delimiter = delimiter
		t.layout.HeadBytes = t.lines[0].end
		t.lines = t.lines[1:]
	}
}

// splitLoosely returns a line's cells without the spaces around them, or nil if the line's quotes are malformed.
func (t *headerFinder) splitLoosely(line leadingLine, delimiter string) []string {
	s := csvSplitter{csvDialect: csvHeader{Delimiter: delimiter, Spaced: delimiter != " "}.applyTo(t.dialect)}
	if s.split(line.text) != nil {
		return nil
	}
	return s.cells
}

// readAsHeader reads a line as a header row with each possible delimiter, and returns the reading that names the most
// columns.
func (t *headerFinder) readAsHeader(line leadingLine) (header csvHeader, columns csvColumns) {
	delimiters := append([]string{t.dialect.delimiter}, commonDelimiters...)
	if t.header.Delimiter != "" {
		delimiters = []string{t.header.Delimiter}
	}
	for i, delimiter := range delimiters {
		names := t.splitLoosely(line, delimiter)
		if tried := t.byName(names); i == 0 || tried.countFound() > columns.countFound() {
			header = csvHeader{Delimiter: delimiter, Names: names}
			columns = tried
		}
	}
	return header, columns
}

// findHeader takes the first line that names all columns as the header. If no line does, the file has no header. But if
// a line names some of the columns and does not look like data, it is probably a header with a wrong name, and that is
// an error.
func (t *headerFinder) findHeader() error {
	var incompleteHeader error
	onlyTitlesAbove := true
	for i, line := range t.lines {
		header, columns := t.readAsHeader(line)
		// In a file of one string column, a later line that equals the column's name is just a value.
		isValue := columns.width == 1 && t.takesAnyText(0) && i > 0 && !line.afterEmptyRow
		if columns.isComplete() && !isValue {
			return t.takeHeader(i, header, columns)
		}
		cells := t.splitLoosely(line, t.header.applyTo(t.dialect).delimiter)
		fitting, _ := t.countValues(cells, t.byPosition())
		looksLikeData := fitting > 0

		// One matching name may be chance. So it counts only in a line that holds no number, and that follows an empty
		// row or has only titles above it.
		mayBeHeader := (onlyTitlesAbove || line.afterEmptyRow) && !slices.ContainsFunc(header.Names, isNumeral)
		namesFound := columns.countFound()
		looksLikeHeader := !looksLikeData && (namesFound > 1 || (namesFound == 1 && mayBeHeader))
		if looksLikeHeader && incompleteHeader == nil {
			incompleteHeader = atLine(line, t.checkHeader(columns, header.Names))
		}
		mayBeTitle := !looksLikeData && (countFilled(cells) == 1 || !t.byPosition().fits(cells))
		onlyTitlesAbove = onlyTitlesAbove && mayBeTitle
	}
	return incompleteHeader
}

func isNumeral(cell string) bool {
	_, is := value.ParseFloat(cell, schema.Double)
	return is
}

// atLine adds a line's number to an error, which may be nil.
func atLine(line leadingLine, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", line.number, err)
}

// takeHeader makes t.lines[at] the header, provided that all lines above it are titles.
func (t *headerFinder) takeHeader(at int, header csvHeader, columns csvColumns) error {
	if err := t.checkHeader(columns, header.Names); err != nil {
		return atLine(t.lines[at], err)
	}
	var titles []string
	for i, line := range t.lines[:at] {
		cells := t.splitLoosely(line, header.Delimiter)
		separated := slices.ContainsFunc(t.lines[i+1:at+1], func(below leadingLine) bool { return below.afterEmptyRow })
		kind := max(t.classifyLine(cells, columns, separated), t.classifyLine(cells, t.byPosition(), separated))
		// In a file of one string column, every line looks like a title. So a title is accepted only if it is the one
		// line above the header, and an empty row separates it from the header.
		if len(t.Fields) == 1 && t.takesAnyText(0) && (at > 1 || !separated) {
			kind = ambiguousLine
		}
		switch {
		case kind == titleLine:
			titles = append(titles, line.text)
		case kind == dataLine && titles == nil && columns.agreesWith(t.byPosition()):
			// A file without a header was concatenated with a file that has one. The cells of all lines are assigned to
			// the columns in their declared order, and the decoder skips the header row when it meets that row among
			// the data.
			t.header.Delimiter = header.Delimiter
			return nil
		default:
			return atLine(line, fmt.Errorf("%s stands above the header in line %d, and could be a title or data; "+
				"remove it, or move it below the header", value.Excerpt(line.text), t.lines[at].number))
		}
	}
	t.header = header
	t.header.Spaced = t.areSpaced(t.lines[at : at+1])
	t.layout.HeadBytes = t.lines[at].end
	t.layout.HeaderStart = t.lines[at].start
	t.layout.Titles = titles
	if first := slices.IndexFunc(t.lines[:at], t.isRowByPosition); first >= 0 {
		t.layout.RowLikeEnd = t.lines[first].start + len(t.lines[first].text)
	}
	return nil
}

// isRowByPosition reports whether a line would decode as a row if the file had no header.
func (t *headerFinder) isRowByPosition(line leadingLine) bool {
	cells := t.splitLoosely(line, t.dialect.delimiter)
	_, misfitting := t.countValues(cells, t.byPosition())
	return misfitting == 0 && t.byPosition().fits(cells)
}

// lineKind classifies a line above the header. A higher kind is more likely to be data.
type lineKind uint8

const (
	titleLine lineKind = iota
	ambiguousLine
	dataLine
)

// classifyLine classifies a line above the header, taking the parameter columns as the mapping of columns to cells.
// separated says whether an empty row lies between the line and the header.
func (t *headerFinder) classifyLine(cells []string, columns csvColumns, separated bool) lineKind {
	fitting, misfitting := t.countValues(cells, columns)
	filled := countFilled(cells)
	switch {
	case !columns.fits(cells):
		return titleLine
	case fitting > 0 && misfitting == 0:
		return dataLine
	case fitting > 0 && !separated:
		return ambiguousLine
	case misfitting > 0, filled == 1, separated && filled < columns.widthMin:
		return titleLine
	}
	return ambiguousLine
}

// countValues counts the non-blank cells that are valid values of their columns' types, and those that are not. It
// ignores the columns for which any text is valid, such as strings.
func (t *headerFinder) countValues(cells []string, columns csvColumns) (fitting, misfitting int) {
	d := t.newDecoder(Hooks{})
	for i, at := range columns.cellOf {
		if at >= len(cells) || isBlank(cells[at]) || t.takesAnyText(i) {
			continue
		}
		if _, err := d.parseCell(cells[at], &t.Fields[i].Type); err == nil {
			fitting++
		} else {
			misfitting++
		}
	}
	return fitting, misfitting
}

// areSpaced reports whether the lines are written with a space after every delimiter, as in "1, Ann, 5". It is false if
// they have no delimiter at all.
func (t *headerFinder) areSpaced(lines []leadingLine) bool {
	delimiter := cmp.Or(t.header.Delimiter, t.dialect.delimiter)
	s := csvSplitter{csvDialect: csvHeader{Delimiter: delimiter, Spaced: true}.applyTo(t.dialect)}
	hasSpace := false
	for _, line := range lines {
		if s.split(line.text) != nil || s.lacksSpace {
			return false
		}
		hasSpace = hasSpace || (len(s.cells) > 1 && strings.Contains(line.text, delimiter+" "))
	}
	return hasSpace && delimiter != " "
}
