package datafile

import (
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"
)

// leafReader reads the values of one Parquet leaf column, which is a column of values that are not nested, across pages
// and row groups. It reports errors to reader, the Columns that it belongs to.
type leafReader struct {
	reader *Columns
	// rowGroups holds the row groups that have not been opened yet.
	rowGroups []parquet.RowGroup
	// column is the leaf's index in the file's schema.
	column int
	form   form

	guard pageGuard
	// pages reads the current column chunk, which is the leaf's pages in one row group. It is nil between chunks.
	pages parquet.Pages
	page  parquet.Page
	// source reads the values of page.
	source parquet.ValueReader
	// ready is the part of buffer that holds unread values.
	ready  []parquet.Value
	buffer [64]parquet.Value
}

// peek returns the next value without consuming it, or a null at the end of the column.
func (l *leafReader) peek() parquet.Value {
	if len(l.ready) == 0 && !l.fill() {
		return parquet.Value{}
	}
	return l.ready[0]
}

// next consumes the next value. Reading past the end of the column is an error.
func (l *leafReader) next() parquet.Value {
	if len(l.ready) == 0 && !l.fill() {
		l.reader.fail(io.ErrUnexpectedEOF)
		return parquet.Value{}
	}
	p := l.ready[0]
	l.ready = l.ready[1:]
	return p
}

// fill refills ready. It returns false at the end of the column, and after an error.
func (l *leafReader) fill() bool {
	for {
		if l.source != nil {
			n, err := l.source.ReadValues(l.buffer[:])
			if n > 0 {
				l.ready = l.buffer[:n]
				return true
			}
			if err != nil && !errors.Is(err, io.EOF) {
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

// nextPage moves to the next page. It returns false at the end of the column, and after an error.
func (l *leafReader) nextPage() bool {
	l.retirePage()
	for l.pages != nil || len(l.rowGroups) > 0 {
		if l.pages == nil {
			l.openNextChunk()
		}
		if err := l.guard.check(); err != nil {
			l.reader.fail(err)
			return false
		}
		page, err := l.pages.ReadPage()
		if err == nil {
			l.page = page
			return true
		}
		if !errors.Is(err, io.EOF) {
			l.reader.fail(err)
			return false
		}
		l.closePages()
	}
	return false
}

func (l *leafReader) openNextChunk() {
	allRowGroups := l.reader.footer.Metadata().RowGroups
	rowGroup := &allRowGroups[len(allRowGroups)-len(l.rowGroups)]
	l.guard.start(l.reader.file, l.reader.file.Size(), &rowGroup.Columns[l.column].MetaData)
	l.pages = l.rowGroups[0].ColumnChunks()[l.column].Pages()
	l.rowGroups = l.rowGroups[1:]
}

// retirePage hands the current page to the Columns, which releases the page's memory when it reads the next batch of
// rows. Until then, strings in the current batch may point into the page.
func (l *leafReader) retirePage() {
	if l.page != nil {
		l.reader.spent = append(l.reader.spent, l.page)
	}
	l.page = nil
	l.source = nil
}

func (l *leafReader) closePages() {
	l.retirePage()
	if l.pages != nil {
		_ = l.pages.Close() // Closing only returns buffers to a pool.
		l.pages = nil
	}
}
