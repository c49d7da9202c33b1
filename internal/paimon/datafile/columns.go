package datafile

import (
	"fmt"

	"github.com/parquet-go/parquet-go"

	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// Columns reads some columns of any Parquet file side by side.
type Columns struct {
	file      storage.File
	location  string
	footer    *parquet.File
	rowGroups []parquet.RowGroup
	// skip is the number of rows of those groups that are still to be passed over.
	skip    int64
	columns []columnReader
	// spent holds finished pages, which the last cells may still point into.
	spent []parquet.Page
	err   error
}

type columnReader struct {
	at int
	// stored is the type as the file lays it out.
	stored  schema.Type
	convert value.Conversion
	leaves  []*leafReader
	// flat is nil unless it can read the column.
	flat *flatReader
}

// OpenColumns prepares to read a file from one of its rows on. Closing the result closes the file.
func OpenColumns(file storage.File, location string, firstRow int64) (c *Columns, err error) {
	c = &Columns{file: file, location: location, skip: firstRow}
	defer c.survive(&err)
	c.footer, err = parquet.OpenFile(file, file.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(32<<10))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", location, err)
	}
	for c.rowGroups = c.footer.RowGroups(); len(c.rowGroups) > 0 && c.rowGroups[0].NumRows() <= c.skip; c.rowGroups = c.rowGroups[1:] {
		c.skip -= c.rowGroups[0].NumRows()
	}
	return c, nil
}

// survive turns the panics with which the library meets some damage into errors.
func (c *Columns) survive(err *error) {
	if cause := recover(); cause != nil {
		c.fail(fmt.Errorf("the file is damaged: %v", cause))
		*err = c.err
	}
}

// Rows returns the number of rows in the file.
func (c *Columns) Rows() int64 { return max(0, c.footer.NumRows()) }

// Has reports whether the file has a column.
func (c *Columns) Has(name string) bool { return c.footer.Root().Column(name) != nil }

// Want has Fill store the column that was written as one field, in the type of another, at a place in each row.
func (c *Columns) Want(written, now *schema.Field, at int) (err error) {
	defer c.survive(&err)
	column := c.footer.Root().Column(written.Name)
	if column == nil {
		return fmt.Errorf("read %s: the file lacks the column %s", c.location, written.Name)
	} else if holdsOnlyNulls(column) {
		return nil
	}
	r := columnReader{at: at}
	named := numberedByPlace(written.Type)
	r.stored = storedType(column, &named, func(leaf *parquet.Column, f form) {
		r.leaves = append(r.leaves, &leafReader{reader: c, rowGroups: c.rowGroups, column: leaf.Index(), form: f})
	})
	first, fits := value.Converter(&r.stored, &named)
	if !fits || len(r.leaves) != leafCount(&r.stored) {
		return fmt.Errorf("read %s: its column %s is %s, which %s cannot hold; declare it so, and CAST it", c.location, written.Name, r.stored.Nullable(), written.Type.Nullable())
	}
	var second value.Conversion
	if written != now {
		second, fits = value.Converter(&written.Type, &now.Type)
		if !fits {
			return fmt.Errorf("read %s: another engine has changed the column %s from %s to %s, which could lose data; change it back",
				c.location, now.Name, written.Type, now.Type)
		}
	}
	if first != nil || second != nil {
		r.convert = func(v value.Value) value.Value { return second.Apply(first.Apply(v)) }
	} else if kind, flat := flatKinds[r.leaves[0].form]; flat && !r.stored.Kind.IsNested() && column.Type().Kind() == kind {
		r.flat = &flatReader{leafReader: r.leaves[0]}
	}
	c.columns = append(c.columns, r)
	return nil
}

// Fill stores the wanted values of the next rows, which lie a stride apart in cells. They are good until the next call.
// It expects to find a column's cells empty, or as it has left them.
func (c *Columns) Fill(cells []value.Value, stride, rows int) (err error) {
	defer c.survive(&err)
	for ; c.skip > 0 && c.err == nil; c.skip -= min(c.skip, int64(len(cells)/stride)) {
		c.fill(cells, stride, int(min(c.skip, int64(len(cells)/stride))))
	}
	c.fill(cells, stride, rows)
	return c.err
}

func (c *Columns) fill(cells []value.Value, stride, rows int) {
	c.releaseSpent()
	for i := range c.columns {
		c.columns[i].fill(cells[c.columns[i].at:], stride, rows)
	}
}

func (c *columnReader) fill(cells []value.Value, stride, rows int) {
	if c.flat != nil {
		c.flat.fill(cells, stride, rows)
		return
	}
	for row := range rows {
		var v value.Value
		if c.stored.Kind.IsNested() {
			v = assemble(c.leaves, &c.stored, c.stored.NotNull, levels{})
		} else if p := c.leaves[0].next(); !p.IsNull() {
			v = fromParquet(c.leaves[0].form, p)
		}
		cells[row*stride] = c.convert.Apply(v)
	}
}

// Close releases the file.
func (c *Columns) Close() error {
	for _, column := range c.columns {
		for _, leaf := range column.leaves {
			leaf.closePages()
		}
	}
	c.releaseSpent()
	return c.file.Close()
}

func (c *Columns) releaseSpent() {
	for _, page := range c.spent {
		parquet.Release(page)
	}
	c.spent = c.spent[:0]
}

func (c *Columns) fail(err error) {
	if c.err == nil {
		c.err = fmt.Errorf("read %s: %w", c.location, err)
	}
}
