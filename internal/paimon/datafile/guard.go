package datafile

import (
	"bufio"
	"errors"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

var errPageHeader = errors.New("the file is damaged: a page's header does not fit its column")

// pageGuard reads the header of each page before the library does, which would allocate whatever a damaged one says. No
// checksum covers a header, but the footer repeats its sizes as totals.
type pageGuard struct {
	file   io.ReaderAt
	chunk  *format.ColumnMetaData
	next   int64
	end    int64
	buffer *bufio.Reader
}

func (g *pageGuard) start(file io.ReaderAt, size int64, chunk *format.ColumnMetaData) {
	g.file = file
	g.chunk = chunk
	g.next = chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		g.next = chunk.DictionaryPageOffset
	}
	g.end = min(size, g.next+chunk.TotalCompressedSize)
	if g.buffer == nil {
		g.buffer = bufio.NewReaderSize(nil, 128)
	}
}

// check passes the next data page, and the dictionary in front of it.
func (g *pageGuard) check() error {
	for g.next < g.end {
		var header format.PageHeader
		rest := io.NewSectionReader(g.file, g.next, g.end-g.next)
		g.buffer.Reset(rest)
		if err := thrift.NewDecoder((&thrift.CompactProtocol{}).NewReader(g.buffer)).Decode(&header); err != nil {
			return errors.Join(errPageHeader, err)
		}
		read, _ := rest.Seek(0, io.SeekCurrent)
		g.next += read - int64(g.buffer.Buffered()) + int64(header.CompressedPageSize)
		values := max(header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues)
		if header.CompressedPageSize < 0 || g.next > g.end || int64(header.UncompressedPageSize) > g.chunk.TotalUncompressedSize ||
			int64(values) > g.chunk.NumValues || int64(header.DictionaryPageHeader.V.NumValues) > 8*int64(header.UncompressedPageSize)+1 {
			return errPageHeader
		} else if header.Type != format.DictionaryPage {
			break
		}
	}
	return nil
}
