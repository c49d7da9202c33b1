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

// leadingLinesMax is how far down a file, empty rows aside, its header is sought.
const leadingLinesMax = 50

// commonDelimiters are those with which a header is recognised whatever the options say.
var commonDelimiters = []string{",", ";", "\t", "|"}

// leadingLine is a line near the top of a file that is not empty.
type leadingLine struct {
	text   string
	number int
	// start is its offset, and end that of the line after it.
	start, end int
	// afterEmptyRow is set if an empty row parts it from an earlier line.
	afterEmptyRow bool
}

// csvTop finds the header among the first lines of a file.
type csvTop struct {
	*csvOptions
	lines  []leadingLine
	header csvHeader
	layout source.Layout
}

func (o *csvOptions) findLayout(start []byte, lineBreak byte) (source.Layout, error) {
	top := &csvTop{csvOptions: o}
	top.readLines(start, lineBreak)
	top.readSeparatorLine()
	if err := top.findHeader(); err != nil {
		return source.Layout{}, err
	}
	if top.header.Names == nil {
		top.header.Spaced = top.areSpaced(top.lines)
	}
	spelt, err := json.Marshal(top.header)
	top.layout.Header = string(spelt)
	top.layout.Frame = top.header.applyTo(o.dialect).frame
	return top.layout, err
}

func (t *csvTop) readLines(start []byte, lineBreak byte) {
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

// readSeparatorLine reads a first line such as sep=; by which a file tells Excel its delimiter.
func (t *csvTop) readSeparatorLine() {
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

// splitLoosely returns a line's cells without the spaces around them, or nil if its quotes are broken.
func (t *csvTop) splitLoosely(line leadingLine, delimiter string) []string {
	s := csvSplitter{csvDialect: csvHeader{Delimiter: delimiter, Spaced: delimiter != " "}.applyTo(t.dialect)}
	if s.split(line.text) != nil {
		return nil
	}
	return s.cells
}

// readAsHeader tries the delimiters on a line, and returns the reading that names most columns.
func (t *csvTop) readAsHeader(line leadingLine) (header csvHeader, columns csvColumns) {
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

// findHeader takes the first line that names all columns. If there is none, it refuses one that names some.
func (t *csvTop) findHeader() error {
	var partial error
	onlyTitlesAbove := true
	for i, line := range t.lines {
		header, columns := t.readAsHeader(line)
		// A list of words may hold the name of its column.
		isWord := columns.width == 1 && t.takesAnyText(0) && i > 0 && !line.afterEmptyRow
		if columns.isComplete() && !isWord {
			return t.takeHeader(i, header, columns)
		}
		positional := t.splitLoosely(line, t.header.applyTo(t.dialect).delimiter)
		fitting, _ := t.countValues(positional, t.byPosition())
		mayBeHeader := (onlyTitlesAbove || line.afterEmptyRow) && !slices.ContainsFunc(header.Names, isNumeral)
		if found := columns.countFound(); partial == nil && fitting == 0 && (found > 1 || (found == 1 && mayBeHeader)) {
			partial = atLine(line, t.checkHeader(columns, header.Names))
		}
		mayBeTitle := fitting == 0 && (countFilled(positional) == 1 || !t.byPosition().fits(positional))
		onlyTitlesAbove = onlyTitlesAbove && mayBeTitle
	}
	return partial
}

func isNumeral(cell string) bool {
	_, is := value.ParseFloat(cell, schema.Double)
	return is
}

func atLine(line leadingLine, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", line.number, err)
}

// takeHeader makes a line the header, if all that stands above it is titles.
func (t *csvTop) takeHeader(at int, header csvHeader, columns csvColumns) error {
	if err := t.checkHeader(columns, header.Names); err != nil {
		return atLine(t.lines[at], err)
	}
	var titles []string
	for i, line := range t.lines[:at] {
		cells := t.splitLoosely(line, header.Delimiter)
		setOff := slices.ContainsFunc(t.lines[i+1:at+1], func(below leadingLine) bool { return below.afterEmptyRow })
		kind := max(t.judge(cells, columns, setOff), t.judge(cells, t.byPosition(), setOff))
		// In a list of texts every line looks like a title, so only a single one that is set off counts as one.
		if len(t.Fields) == 1 && t.takesAnyText(0) && (at > 1 || !setOff) {
			kind = ambiguousLine
		}
		switch {
		case kind == titleLine:
			titles = append(titles, line.text)
		case kind == dataLine && titles == nil && columns.agreesWith(t.byPosition()):
			// A file without a header was joined to one that has it.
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

func (t *csvTop) isRowByPosition(line leadingLine) bool {
	cells := t.splitLoosely(line, t.dialect.delimiter)
	_, misfitting := t.countValues(cells, t.byPosition())
	return misfitting == 0 && t.byPosition().fits(cells)
}

// lineKind is what a line above the header is. The later kinds are the likelier to be data.
type lineKind uint8

const (
	titleLine lineKind = iota
	ambiguousLine
	dataLine
)

// judge tells the kind of a line above the header. It is set off if an empty row lies between the two.
func (t *csvTop) judge(cells []string, columns csvColumns, setOff bool) lineKind {
	fitting, misfitting := t.countValues(cells, columns)
	filled := countFilled(cells)
	switch {
	case !columns.fits(cells):
		return titleLine
	case fitting > 0 && misfitting == 0:
		return dataLine
	case fitting > 0 && !setOff:
		return ambiguousLine
	case misfitting > 0, filled == 1, setOff && filled < columns.widthMin:
		return titleLine
	}
	return ambiguousLine
}

// countValues counts the filled cells that are values of their columns' types, and those that are not. It leaves out
// the columns that take any text.
func (t *csvTop) countValues(cells []string, columns csvColumns) (fitting, misfitting int) {
	d := t.newDecoder(Hooks{})
	for i, at := range columns.cellOf {
		if at >= len(cells) || isBlank(cells[at]) || t.takesAnyText(i) {
			continue
		}
		if _, err := d.value(cells[at], &t.Fields[i].Type); err == nil {
			fitting++
		} else {
			misfitting++
		}
	}
	return fitting, misfitting
}

// areSpaced reports whether some lines have delimiters, and a space after every one of them.
func (t *csvTop) areSpaced(lines []leadingLine) bool {
	delimiter := cmp.Or(t.header.Delimiter, t.dialect.delimiter)
	s := csvSplitter{csvDialect: csvHeader{Delimiter: delimiter, Spaced: true}.applyTo(t.dialect)}
	hasSpace := false
	for _, line := range lines {
		if s.split(line.text) != nil || s.tight {
			return false
		}
		hasSpace = hasSpace || (len(s.cells) > 1 && strings.Contains(line.text, delimiter+" "))
	}
	return hasSpace && delimiter != " "
}
