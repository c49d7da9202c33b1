package datafile

import (
	"bufio"
	"errors"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

var errPageHeader = errors.New("the file is damaged: a page's header does not fit its column")

// pageGuard checks the header of each page of a column chunk, which is one column's data in one row group of a Parquet
// file, before the library parquet-go reads the page.
//
// No checksum covers a page header, and parquet-go allocates as much memory as a header claims to need. So a damaged
// header could exhaust memory. The guard compares each header with the chunk's totals in the file's footer.
type pageGuard struct {
	file  io.ReaderAt
	chunk *format.ColumnMetaData
	// next is the offset of the next page header.
	next int64
	// end is the offset at which the chunk ends.
	end    int64
	buffer *bufio.Reader
}

// start points the guard at the first page of a chunk, in a file of the given size.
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

// check checks the header of the next data page, and of a dictionary page if one precedes it.
func (g *pageGuard) check() error {
	for g.next < g.end {
		var header format.PageHeader
		rest := io.NewSectionReader(g.file, g.next, g.end-g.next)
		g.buffer.Reset(rest)
		if err := thrift.NewDecoder((&thrift.CompactProtocol{}).NewReader(g.buffer)).Decode(&header); err != nil {
			return errors.Join(errPageHeader, err)
		}
		read, _ := rest.Seek(0, io.SeekCurrent)
		headerBytes := read - int64(g.buffer.Buffered())
		g.next += headerBytes + int64(header.CompressedPageSize)
		if g.next > g.end || !g.isPlausible(&header) {
			return errPageHeader
		}
		if header.Type != format.DictionaryPage {
			break
		}
	}
	return nil
}

func (g *pageGuard) isPlausible(header *format.PageHeader) bool {
	uncompressedBytes := int64(header.UncompressedPageSize)
	values := int64(max(header.DataPageHeader.V.NumValues, header.DataPageHeaderV2.V.NumValues))
	dictionaryEntries := int64(header.DictionaryPageHeader.V.NumValues)
	return header.CompressedPageSize >= 0 &&
		uncompressedBytes <= g.chunk.TotalUncompressedSize &&
		values <= g.chunk.NumValues &&
		dictionaryEntries <= 8*uncompressedBytes+1 // An entry takes at least one bit.
}
