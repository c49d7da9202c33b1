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

// Reader reads the rows of one file in order.
type Reader struct {
	file     storage.File
	location string
	columns  []columnReader
	// cells is the current row in the file's layout, and row a view of it.
	cells    []value.Value
	row      value.Row
	position int64
	rows     int64
	// spent holds finished pages, which the current row may still point into.
	spent []parquet.Page
	err   error
}

type columnReader struct {
	at      int
	typ     *schema.Type
	form    form
	convert value.Conversion
	leaves  []*leafReader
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
	r := &Reader{file: file, location: location, cells: make([]value.Value, len(fields)), position: -1, rows: footer.NumRows()}
	r.row.Values = r.cells[valuesAt : len(fields)-1]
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
	if len(r.spent) > 0 {
		r.releaseSpent()
	}
	if r.position+1 >= r.rows || r.err != nil {
		return false
	}
	r.position++
	for i := range r.columns {
		c := &r.columns[i]
		if c.typ.Kind.IsNested() {
			r.cells[c.at] = assemble(c.leaves, c.typ, c.typ.NotNull, levels{})
		} else if p := c.leaves[0].next(); p.IsNull() {
			r.cells[c.at] = value.Value{}
		} else {
			r.cells[c.at] = fromParquet(c.form, p)
		}
		if c.convert != nil {
			r.cells[c.at] = c.convert.Apply(r.cells[c.at])
		}
	}
	r.row.Sequence, r.row.Kind = r.cells[sequenceAt].N, value.Kind(r.cells[kindAt].N)
	r.row.Hidden = r.cells[len(r.cells)-1].S
	return r.err == nil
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
		var err error
		switch {
		case l.source != nil:
			var n int
			if n, err = l.source.ReadValues(l.buffer[:]); n > 0 {
				l.ready = l.buffer[:n]
				return true
			}
			l.retirePage()
		case l.pages != nil:
			if l.page, err = l.pages.ReadPage(); err == nil {
				l.source = l.page.Values()
			} else {
				l.closePages()
			}
		case len(l.rowGroups) > 0:
			l.pages, l.rowGroups = l.rowGroups[0].ColumnChunks()[l.column].Pages(), l.rowGroups[1:]
		default:
			return false
		}
		if err != nil && !errors.Is(err, io.EOF) {
			l.reader.fail(err)
			return false
		}
	}
}

func (l *leafReader) retirePage() {
	if l.source != nil {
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
