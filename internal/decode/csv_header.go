package decode

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"merger/internal/value"
	"merger/schema"
)

// csvHeader is what the first lines of a CSV file say about how to read its records (its data lines). Each record of
// the file carries it as JSON in source.Record.Header. A bad record that is stored as a dead letter keeps that JSON, so
// the record can be decoded again later without the file.
type csvHeader struct {
	// Delimiter overrides the option 'csv.field-delimiter'. It is set only if a header row, or Excel's first line
	// "sep=;", shows the delimiter.
	Delimiter string `json:"delimiter,omitempty"`
	// Spaced is set if a space follows each delimiter.
	Spaced bool `json:"spaced,omitempty"`
	// Names holds the cells of the header row. It is nil if the file has no header row.
	Names []string `json:"names,omitempty"`
}

func (h csvHeader) applyTo(dialect csvDialect) csvDialect {
	if h.Delimiter != "" {
		dialect.delimiter = h.Delimiter
	}
	dialect.spaced = h.Spaced
	return dialect
}

// csvColumns maps the source table's columns to the cells of a line.
type csvColumns struct {
	// cellOf holds the index of each column's cell, or -1 for a column that the header row lacks.
	cellOf []int
	// width is the number of cells in a line.
	width int
	// widthMin is width without the unnamed cells at the end of the header row. A line may leave those cells out.
	widthMin int
	// fromHeader is set if the mapping comes from a header row, and not from the order of the columns.
	fromHeader bool
	// duplicate names a column that the header row has more than once, or is empty.
	duplicate string
}

// byPosition maps the columns to cells in the order of their declaration.
func (o *csvOptions) byPosition() csvColumns {
	c := csvColumns{width: len(o.Fields), widthMin: len(o.Fields)}
	for i := range o.Fields {
		c.cellOf = append(c.cellOf, i)
	}
	return c
}

// byName maps the columns to cells, taking the given cells as a header row. If no cell has a column's exact name, a
// cell that differs only in letter case matches.
func (o *csvOptions) byName(cells []string) csvColumns {
	c := csvColumns{width: len(cells), fromHeader: true}
	names := make([]string, len(cells))
	for at, cell := range cells {
		names[at] = value.Trim(cell)
		if names[at] != "" {
			c.widthMin = at + 1
		}
	}
	for _, f := range o.Fields {
		matches := func(name string) bool { return name == f.Name }
		if !slices.ContainsFunc(names, matches) {
			matches = func(name string) bool { return strings.EqualFold(name, f.Name) && o.Fields.Index(name) < 0 }
		}
		at := slices.IndexFunc(names, matches)
		if slices.ContainsFunc(names[at+1:], matches) {
			c.duplicate = f.Name
		}
		c.cellOf = append(c.cellOf, at)
	}
	return c
}

// isComplete reports whether every column has a cell.
func (c csvColumns) isComplete() bool { return !slices.Contains(c.cellOf, -1) }

// countFound counts the columns that have a cell.
func (c csvColumns) countFound() (found int) {
	for _, at := range c.cellOf {
		if at >= 0 {
			found++
		}
	}
	return found
}

// fits reports whether a line has an acceptable number of cells. As in Flink, it may end in one extra delimiter.
func (c csvColumns) fits(cells []string) bool {
	return (c.widthMin <= len(cells) && len(cells) <= c.width) || (len(cells) == c.width+1 && cells[c.width] == "")
}

// agreesWith reports whether two mappings would read every line alike.
func (c csvColumns) agreesWith(other csvColumns) bool {
	return slices.Equal(c.cellOf, other.cellOf) && c.widthMin == other.widthMin
}

// checkHeader returns an error unless the header row names each column exactly once.
func (o *csvOptions) checkHeader(c csvColumns, names []string) error {
	if c.duplicate != "" {
		return fmt.Errorf("the header names the column %s twice; rename one of the two", c.duplicate)
	}
	var missing []string
	for i, at := range c.cellOf {
		if at < 0 {
			missing = append(missing, o.Fields[i].Name)
		}
	}
	if missing == nil {
		return nil
	}
	return fmt.Errorf("the header has %s, and lacks the source's column %s; rename or remove that column in the "+
		"source, or correct the header (if this line is data, put a header row above it)",
		value.Excerpt(strings.Join(names, ", ")), strings.Join(missing, ", "))
}

// UseHeader implements FileDecoder.
func (d *csvDecoder) UseHeader(headerJSON string) error {
	if d.inFile && headerJSON == d.header {
		return nil
	}
	var header csvHeader
	if headerJSON != "" && json.Unmarshal([]byte(headerJSON), &header) != nil {
		return errors.New("the header in the dead letter's detail is damaged; " +
			"DELETE the dead letter, and INSERT its row into the table by hand")
	}
	columns := d.byPosition()
	if header.Names != nil {
		columns = d.byName(header.Names)
		if err := d.checkHeader(columns, header.Names); err != nil {
			return err
		}
	}
	d.inFile = true
	d.header = headerJSON
	d.columns = columns
	d.csvDialect = header.applyTo(d.dialect)
	return nil
}

// checkRepeatedHeader reports whether the current line is a header row, which is a line that names all columns. Such
// lines appear among the data where files were concatenated. It also returns an error if that header row would map the
// columns to other cells than d.columns does.
func (d *csvDecoder) checkRepeatedHeader() (isHeader bool, err error) {
	if !d.mayBeHeader() {
		return false, nil
	}
	columns := d.byName(d.cells)
	switch {
	case !columns.isComplete():
		return false, nil
	case columns.agreesWith(d.columns):
		if !d.inFile {
			d.hooks.Control()
		}
		return true, nil
	case !d.inFile:
		return true, fmt.Errorf("the message is a header with other columns than %s, and messages are read by "+
			"position; declare the columns in the header's order", strings.Join(d.Fields.Names(), ", "))
	}
	// Skipping only this line would put the values of all following lines in the wrong columns, so the job must stop.
	err = errors.New("the line is a header whose columns differ from those of the lines above; " +
		"move it, with the lines below it, to a file of their own")
	return true, unignorableError{Fatal{err}}
}

// mayBeHeader is a cheap test that runs on every line: does any cell hold the first column's name? If the lines have
// one cell, for a string column, a line that equals the column's name counts as data.
func (d *csvDecoder) mayBeHeader() bool {
	if len(d.Fields) == 0 || (d.columns.width == 1 && d.takesAnyText(0)) {
		return false
	}
	name := d.Fields[0].Name
	for _, cell := range d.cells {
		if len(cell) >= len(name) && strings.EqualFold(value.Trim(cell), name) {
			return true
		}
	}
	return false
}

// takesAnyText reports whether any text is a valid value of a column. The cells of such a column give no evidence on
// whether a line is data.
func (o *csvOptions) takesAnyText(column int) bool {
	t := &o.Fields[column].Type
	isText := func(member schema.Field) bool { return member.Type.Kind.IsText() }
	return t.Kind.IsText() || t.Kind.IsBytes() || slices.ContainsFunc(t.Fields, isText)
}
