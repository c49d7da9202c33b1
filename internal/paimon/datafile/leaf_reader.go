package datafile

import (
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"
)

// leafReader streams the values of one Parquet column across pages and row groups.
type leafReader struct {
	reader    *Columns
	rowGroups []parquet.RowGroup
	column    int
	form      form

	guard  pageGuard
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
			described := l.reader.footer.Metadata().RowGroups
			l.guard.start(l.reader.file, l.reader.file.Size(), &described[len(described)-len(l.rowGroups)].Columns[l.column].MetaData)
			l.pages = l.rowGroups[0].ColumnChunks()[l.column].Pages()
			l.rowGroups = l.rowGroups[1:]
		}
		if err := l.guard.check(); err != nil {
			l.reader.fail(err)
			return false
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
	l.page = nil
	l.source = nil
}

func (l *leafReader) closePages() {
	l.retirePage()
	if l.pages != nil {
		_ = l.pages.Close() // It only returns buffers.
		l.pages = nil
	}
}
