package datafile

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// batchRows is how many rows are read at once, column by column.
const batchRows = 32

// Reader reads the rows of one file in order.
type Reader struct {
	file     storage.File
	location string
	columns  []columnReader
	// cells is a batch of rows in the file's layout, each of a width. Row is a view of one.
	cells    []value.Value
	width    int
	row      value.Row
	position int64
	rows     int64
	// spent holds finished pages, which the batch may still point into.
	spent []parquet.Page
	err   error
}

type columnReader struct {
	at      int
	typ     *schema.Type
	form    form
	convert value.Conversion
	leaves  []*leafReader
	// flat is nil unless it can read the column.
	flat *flatReader
}

// NewReader reads a file that was written with one list of columns as rows of another. Columns are matched by id. Only
// the wanted ones are filled; nil wants all, and the hidden state too. Closing the Reader closes the file.
func NewReader(file storage.File, location string, written, columns []schema.Field, wanted []bool) (*Reader, error) {
	footer, err := parquet.OpenFile(file, file.Size(),
		parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(32<<10))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", location, err)
	}
	fields, writtenFields := fileFields(columns), fileFields(written)
	r := &Reader{file: file, location: location, width: len(fields), position: -1, rows: footer.NumRows()}
	r.cells = make([]value.Value, r.width*int(min(batchRows, max(r.rows, 0))))
	for at := range fields {
		f := &fields[at]
		if column := at - valuesAt; wanted != nil && column >= 0 && (column == len(columns) || !wanted[column]) {
			continue
		}
		old := slices.IndexFunc(writtenFields, func(w schema.Field) bool { return w.ID == f.ID })
		if old < 0 {
			continue
		}
		t := &writtenFields[old].Type
		convert, widens := value.Converter(t, &f.Type)
		if !widens {
			return nil, fmt.Errorf("read %s: another engine has changed the column %s from %s to %s, which could lose data; change it back",
				location, f.Name, t, f.Type)
		}
		c := columnReader{at: at, typ: t, form: formOf(t), convert: convert}
		for leaf, path := range footer.Schema().Columns() {
			if path[0] == writtenFields[old].Name {
				c.leaves = append(c.leaves, &leafReader{reader: r, rowGroups: footer.RowGroups(), column: leaf})
				stored, _ := footer.Schema().Lookup(path...)
				if kind, flat := flatKinds[c.form]; flat && convert == nil && !t.Kind.IsNested() && len(path) == 1 &&
					stored.MaxRepetitionLevel == 0 && stored.Node.Type().Kind() == kind {
					c.flat = &flatReader{leafReader: c.leaves[0], form: c.form}
				}
			}
		}
		if len(c.leaves) == leafCount(t) {
			r.columns = append(r.columns, c)
		} else if f.Name != StateColumn {
			return nil, fmt.Errorf("read %s: the file lacks the column %s", location, f.Name)
		}
	}
	return r, nil
}

// Next moves to the next row. When it returns false, Err says whether the file ended.
func (r *Reader) Next() bool {
	if r.position+1 >= r.rows || r.err != nil {
		return false
	}
	if r.position++; r.position%batchRows == 0 {
		r.releaseSpent()
		for i := range r.columns {
			r.columns[i].fill(r.cells[r.columns[i].at:], r.width, int(min(batchRows, r.rows-r.position)))
		}
	}
	cells := r.cells[int(r.position%batchRows)*r.width:][:r.width]
	r.row = value.Row{Values: cells[valuesAt : r.width-1], Hidden: cells[r.width-1].S, Sequence: cells[sequenceAt].N, Kind: value.Kind(cells[kindAt].N)}
	return r.err == nil
}

// fill stores the next rows' values at every stride-th cell.
func (c *columnReader) fill(cells []value.Value, stride, rows int) {
	if c.flat != nil {
		c.flat.fill(cells, stride, rows)
		return
	}
	for row := range rows {
		var v value.Value
		if c.typ.Kind.IsNested() {
			v = assemble(c.leaves, c.typ, c.typ.NotNull, levels{})
		} else if p := c.leaves[0].next(); !p.IsNull() {
			v = fromParquet(c.form, p)
		}
		cells[row*stride] = c.convert.Apply(v)
	}
}

// Row returns the current row, which is good until Next and must not be changed.
func (r *Reader) Row() *value.Row { return &r.row }

// Position returns the number of the current row, from 0.
func (r *Reader) Position() uint32 { return uint32(r.position) }

// Err returns what stopped Next, or nil at the end of the file.
func (r *Reader) Err() error { return r.err }

// Close releases the file.
func (r *Reader) Close() error {
	for _, c := range r.columns {
		for _, leaf := range c.leaves {
			leaf.closePages()
		}
	}
	r.releaseSpent()
	return r.file.Close()
}

func (r *Reader) releaseSpent() {
	for _, page := range r.spent {
		parquet.Release(page)
	}
	r.spent = r.spent[:0]
}

func (r *Reader) fail(err error) {
	if r.err == nil {
		r.err = fmt.Errorf("read %s: %w", r.location, err)
	}
}

// leafReader streams the values of one Parquet column across pages and row groups.
type leafReader struct {
	reader    *Reader
	rowGroups []parquet.RowGroup
	column    int

	pages  parquet.Pages
	page   parquet.Page
	source parquet.ValueReader
	ready  []parquet.Value
	buffer [64]parquet.Value
}

// peek returns the next value, or a null at the end.
func (l *leafReader) peek() parquet.Value {
	if len(l.ready) == 0 && !l.fill() {
		return parquet.Value{}
	}
	return l.ready[0]
}

func (l *leafReader) next() parquet.Value {
	if len(l.ready) == 0 && !l.fill() {
		l.reader.fail(io.ErrUnexpectedEOF)
		return parquet.Value{}
	}
	p := l.ready[0]
	l.ready = l.ready[1:]
	return p
}

func (l *leafReader) fill() bool {
	for {
		if l.source != nil {
			n, err := l.source.ReadValues(l.buffer[:])
			if n > 0 {
				l.ready = l.buffer[:n]
				return true
			} else if err != nil && !errors.Is(err, io.EOF) {
				l.reader.fail(err)
				return false
			}
		}
		if !l.nextPage() {
			return false
		}
		l.source = l.page.Values()
	}
}

func (l *leafReader) nextPage() bool {
	for l.retirePage(); l.pages != nil || len(l.rowGroups) > 0; l.closePages() {
		if l.pages == nil {
			l.pages, l.rowGroups = l.rowGroups[0].ColumnChunks()[l.column].Pages(), l.rowGroups[1:]
		}
		page, err := l.pages.ReadPage()
		if err == nil {
			l.page = page
			return true
		} else if !errors.Is(err, io.EOF) {
			l.reader.fail(err)
			return false
		}
	}
	return false
}

func (l *leafReader) retirePage() {
	if l.page != nil {
		l.reader.spent = append(l.reader.spent, l.page)
	}
	l.page, l.source = nil, nil
}

func (l *leafReader) closePages() {
	l.retirePage()
	if l.pages != nil {
		_ = l.pages.Close() // It only returns buffers.
		l.pages = nil
	}
}
