package datafile

import (
	"fmt"

	"github.com/parquet-go/parquet-go"

	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// A Parquet file consists of row groups, in which each column's values are stored in pages. A top-level column has one
// leaf, or column of plain values, unless it is nested: then it has a leaf for each of its innermost members.

// Columns reads selected columns of any Parquet file, in batches of rows. Call Want for each column, and then Fill for
// each batch.
type Columns struct {
	file storage.File
	// location names the file in errors.
	location string
	footer   *parquet.File
	// rowGroups holds the row groups from the one that contains the first wanted row, which is the firstRow of
	// OpenColumns, to the last.
	rowGroups []parquet.RowGroup
	// skip is how many rows of rowGroups[0] still precede the first wanted row.
	skip    int64
	columns []columnReader
	// spent holds the pages that have been read to their end. They are released only by the next Fill, because strings
	// in the current batch may point into them.
	spent []parquet.Page
	// err is the first error.
	err error
}

// columnReader reads one top-level column.
type columnReader struct {
	// at is the column's position in each row that Fill stores.
	at int
	// stored is the column's type according to the file's own schema.
	stored schema.Type
	// convert converts from stored to the wanted type. It is nil if the values need no conversion.
	convert value.Conversion
	leaves  []*leafReader
	// flat is the fast path, or nil if the column is nested, needs a conversion, or has a type that the fast path does
	// not handle.
	flat *flatReader
}

// OpenColumns reads a file's footer. Reading will start at the row with the position firstRow. Closing the result
// closes the file.
func OpenColumns(file storage.File, location string, firstRow int64) (c *Columns, err error) {
	c = &Columns{file: file, location: location, skip: firstRow}
	defer c.recoverDamage(&err)
	c.footer, err = parquet.OpenFile(file, file.Size(),
		parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(32<<10))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", location, err)
	}
	c.rowGroups = c.footer.RowGroups()
	for len(c.rowGroups) > 0 && c.rowGroups[0].NumRows() <= c.skip {
		c.skip -= c.rowGroups[0].NumRows()
		c.rowGroups = c.rowGroups[1:]
	}
	return c, nil
}

// recoverDamage must be deferred. It turns a panic into an error, because parquet-go panics on some damaged files.
func (c *Columns) recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		c.fail(fmt.Errorf("the file is damaged: %v", cause))
		*err = c.err
	}
}

// Rows returns the number of rows in the file.
func (c *Columns) Rows() int64 { return max(0, c.footer.NumRows()) }

// Has reports whether the file has a top-level column of that name.
func (c *Columns) Has(name string) bool { return c.footer.Root().Column(name) != nil }

// Want selects a column for Fill to read. The caller passes the column's definition from when the file was written, and
// its current definition. Fill converts the values to the current type, and stores them at the given position in each
// row.
func (c *Columns) Want(written, current *schema.Field, at int) (err error) {
	defer c.recoverDamage(&err)
	column := c.footer.Root().Column(written.Name)
	if column == nil {
		return fmt.Errorf("read %s: the file lacks the column %s", c.location, written.Name)
	}
	if holdsOnlyNulls(column) {
		return nil
	}
	r := columnReader{at: at}
	declared := numberedByPosition(written.Type)
	r.stored = storedType(column, &declared, func(leaf *parquet.Column, f form) {
		r.leaves = append(r.leaves, &leafReader{reader: c, rowGroups: c.rowGroups, column: leaf.Index(), form: f})
	})
	toWritten, fits := value.Converter(&r.stored, &declared)
	if !fits || len(r.leaves) != leafCount(&r.stored) {
		return fmt.Errorf(
			"read %s: its column %s is %s, which %s cannot hold; declare it with the file's type, and CAST it",
			c.location, written.Name, r.stored.Nullable(), written.Type.Nullable())
	}
	var toCurrent value.Conversion
	if written != current {
		toCurrent, fits = value.Converter(&written.Type, &current.Type)
		if !fits {
			return fmt.Errorf("read %s: another engine has changed the column %s from %s to %s, "+
				"which could lose data; change it back", c.location, current.Name, written.Type, current.Type)
		}
	}
	if toWritten != nil || toCurrent != nil {
		r.convert = func(v value.Value) value.Value { return toCurrent.Apply(toWritten.Apply(v)) }
	} else if !r.stored.Kind.IsNested() && isFlat(column, r.leaves[0].form) {
		r.flat = &flatReader{leafReader: r.leaves[0]}
	}
	c.columns = append(c.columns, r)
	return nil
}

// Fill reads the next rows into cells. Row i starts at cells[i*stride]. The values are valid until the next call.
//
// For speed, Fill sometimes sets only those fields of a value.Value that the column's type uses. So the cells of the
// wanted columns must be zero, or be as the previous call left them.
func (c *Columns) Fill(cells []value.Value, stride, rows int) (err error) {
	defer c.recoverDamage(&err)
	// The rows before the first wanted row are read into cells, and then overwritten.
	for c.skip > 0 && c.err == nil {
		skipped := min(c.skip, int64(len(cells)/stride))
		c.fill(cells, stride, int(skipped))
		c.skip -= skipped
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
		} else {
			stored := c.leaves[0].next()
			if !stored.IsNull() {
				v = fromParquet(c.leaves[0].form, stored)
			}
		}
		cells[row*stride] = c.convert.Apply(v)
	}
}

// Close closes the file.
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
