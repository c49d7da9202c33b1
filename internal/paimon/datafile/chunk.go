package datafile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/huff0"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"merger/internal/value"
)

// A Parquet file consists of row groups. A row group has one column chunk for each leaf, which is a column of values
// that are not nested. A chunk consists of pages, and the open page is the one that is still collecting values. A page
// starts with its repetition and definition levels, the small numbers in which Parquet records nesting and nulls.
// Bounds are the minimum and the maximum of some values.

// boundBytesMax is the longest minimum or maximum that is written to Parquet's statistics. A longer bound is left out.
const boundBytesMax = 512

// chunk is a column chunk that is being built: the finished pages of one leaf in the current row group.
type chunk struct {
	// pages holds each page as it will be written, with its header.
	pages [][]byte
	// firstRows holds the position of each page's first row in the row group.
	firstRows  []int64
	pageBounds []Bounds
	// values counts the values in the pages, including nulls.
	values            int64
	uncompressedBytes int64
	dictionary        dictionary
	// hasDeltas is set if any page is delta-encoded.
	hasDeltas bool
}

// pageEncoder holds the settings and the buffers for encoding a page. All leaves of a file use the same one in turn.
type pageEncoder struct {
	codec compress.Codec
	// triesDeltas allows delta encoding for integers.
	triesDeltas bool
	// isSinglePageFile is set when the file is closed, if the file is so small that each leaf has only one page.
	isSinglePageFile bool

	// body is the page before compression: its levels, and then its values.
	body []byte
	// compressed is body after compression.
	compressed []byte
	// indexes holds the page's dictionary indexes. It also serves as a buffer for other 32-bit integers.
	indexes []int32
	scratch []byte
	huffman huff0.Scratch
}

// appendLevels appends repetition or definition levels to the body, as in a version 1 data page. Parquet omits the
// levels if the highest possible level is 0.
func (e *pageEncoder) appendLevels(levels []byte, highest int) (err error) {
	if highest == 0 {
		return nil
	}
	encoding := rle.Encoding{BitWidth: bits.Len(uint(highest))}
	e.scratch, err = encoding.EncodeLevels(e.scratch, levels)
	e.body = binary.LittleEndian.AppendUint32(e.body, uint32(len(e.scratch)))
	e.body = append(e.body, e.scratch...)
	return err
}

// endPage encodes the open page, adds it to the chunk, and returns its size.
func (l *leaf) endPage(e *pageEncoder, firstRow int64) (int, error) {
	e.body = e.body[:0]
	if err := e.appendLevels(l.repetitions, l.maxLevels.depth); err != nil {
		return 0, err
	}
	if err := e.appendLevels(l.definitions, l.maxLevels.definition); err != nil {
		return 0, err
	}
	count := len(l.definitions)
	present := bytes.Count(l.definitions, []byte{byte(l.maxLevels.definition)})
	encoding, bounds, err := l.encodeValues(e, present)
	if err != nil {
		return 0, err
	}
	bounds.Nulls = int64(count - present)
	header := format.DataPageHeader{
		NumValues:               int32(count),
		Encoding:                encoding,
		DefinitionLevelEncoding: format.RLE,
		RepetitionLevelEncoding: format.RLE,
	}
	header.Statistics.NullCount = bounds.Nulls
	page, err := l.buildPage(e, format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(header)})
	if err != nil {
		return 0, err
	}
	l.pages = append(l.pages, page)
	l.firstRows = append(l.firstRows, firstRow)
	l.pageBounds = append(l.pageBounds, bounds)
	l.values += int64(count)

	l.definitions = l.definitions[:0]
	l.repetitions = l.repetitions[:0]
	l.numbers = l.numbers[:0]
	l.plain = l.plain[:0]
	return len(page), nil
}

// encodeValues picks an encoding for the open page, and appends the page's values to the encoder's body.
func (l *leaf) encodeValues(e *pageEncoder, nonNullCount int) (encoding format.Encoding, bounds Bounds, err error) {
	if l.tryDictionary(e, nonNullCount) {
		e.scratch, err = parquet.RLEDictionary.EncodeInt32(e.scratch, e.indexes)
		e.body = append(e.body, e.scratch...)
		return format.RLEDictionary, l.dictionary.pageBounds, err
	}
	if l.hasBounds && nonNullCount > 0 {
		bounds = l.computePageBounds()
		bounds.Min = bounds.Min.Clone()
		bounds.Max = bounds.Max.Clone()
	}
	if e.triesDeltas && l.prefersDeltas(e, bounds) {
		err = l.encodeDeltas(e, l.numbers)
		e.body = append(e.body, e.scratch...)
		l.hasDeltas = true
		return format.DeltaBinaryPacked, bounds, err
	}
	e.body = l.appendValues(e.body)
	return format.Plain, bounds, nil
}

// buildPage compresses the encoder's body, completes the header, and returns the two as one new slice.
func (l *leaf) buildPage(e *pageEncoder, header format.PageHeader) (page []byte, err error) {
	if err := l.compress(e); err != nil {
		return nil, err
	}
	header.UncompressedPageSize = int32(len(e.body))
	header.CompressedPageSize = int32(len(e.compressed))
	header.CRC = int32(crc32.ChecksumIEEE(e.compressed))
	head, err := marshal(&header)
	l.uncompressedBytes += int64(len(head) + len(e.body))
	return slices.Concat(head, e.compressed), err
}

// pageIndex is Parquet's page index of one column chunk, which lets a reader skip pages. It waits for the end of the
// file encoded in Thrift, which takes a fraction of the memory.
type pageIndex struct {
	offsets []byte
	// bounds is nil if the bounds of some page are unknown or too long.
	bounds []byte
}

func encodePageIndex(offsets *format.OffsetIndex, bounds *format.ColumnIndex) (index pageIndex, err error) {
	index.offsets, err = marshal(offsets)
	if err == nil && bounds != nil {
		index.bounds, err = marshal(bounds)
	}
	return index, err
}

// endChunk writes the chunk's dictionary and pages to the file, and starts an empty chunk.
func (l *leaf) endChunk(e *pageEncoder, out *countingWriter) (format.ColumnMetaData, pageIndex, error) {
	start := out.written
	meta := format.ColumnMetaData{
		Encoding: []format.Encoding{format.Plain, format.RLE}, Codec: e.codec.CompressionCodec(), NumValues: l.values,
	}
	if l.hasDeltas {
		meta.Encoding = append(meta.Encoding, format.DeltaBinaryPacked)
	}
	if l.dictionary.count > 0 {
		e.body = append(e.body[:0], l.dictionary.entries...)
		header := thrift.New(format.DictionaryPageHeader{NumValues: int32(l.dictionary.count), Encoding: format.Plain})
		page, err := l.buildPage(e, format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: header})
		if err != nil {
			return meta, pageIndex{}, err
		}
		meta.Encoding = append(meta.Encoding, format.RLEDictionary)
		meta.DictionaryPageOffset = start
		out.write(page)
	}
	meta.DataPageOffset = out.written
	var offsets format.OffsetIndex
	var chunkBounds Bounds
	for i, page := range l.pages {
		offsets.PageLocations = append(offsets.PageLocations, format.PageLocation{
			Offset: out.written, CompressedPageSize: int32(len(page)), FirstRowIndex: l.firstRows[i],
		})
		out.write(page)
		chunkBounds.merge(l.typ, l.pageBounds[i])
	}
	l.fileBounds.merge(l.typ, chunkBounds)
	meta.TotalCompressedSize = out.written - start
	meta.TotalUncompressedSize = l.uncompressedBytes
	meta.Statistics.NullCount = chunkBounds.Nulls
	if l.canWriteBounds(chunkBounds) && chunkBounds.Min.Valid && !l.omitsChunkBounds {
		meta.Statistics.MinValue = l.encodeBound(chunkBounds.Min)
		meta.Statistics.MaxValue = l.encodeBound(chunkBounds.Max)
	}
	index, err := encodePageIndex(&offsets, l.columnIndex())
	l.chunk = chunk{dictionary: dictionary{givenUp: l.dictionary.givenUp}}
	return meta, index, err
}

func (l *leaf) canWriteBounds(b Bounds) bool {
	return l.hasBounds && max(len(b.Min.S), len(b.Max.S)) <= boundBytesMax
}

// encodeBound encodes a minimum or a maximum for Parquet's statistics.
func (l *leaf) encodeBound(v value.Value) []byte {
	if !v.Valid {
		return []byte{}
	}
	return appendPlain([]byte{}, l.form, l.typ, v)
}

// columnIndex returns the statistics of each page of the chunk, or nil if the bounds of some page cannot be written.
func (l *leaf) columnIndex() *format.ColumnIndex {
	index := &format.ColumnIndex{BoundaryOrder: format.Unordered}
	for _, b := range l.pageBounds {
		if !l.canWriteBounds(b) {
			return nil
		}
		index.NullPages = append(index.NullPages, !b.Min.Valid)
		index.NullCounts = append(index.NullCounts, b.Nulls)
		index.MinValues = append(index.MinValues, l.encodeBound(b.Min))
		index.MaxValues = append(index.MaxValues, l.encodeBound(b.Max))
	}
	return index
}
