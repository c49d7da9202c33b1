package datafile

import (
	"bytes"
	"encoding/binary"
	"errors"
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

// boundBytesMax is the longest string that Parquet's own statistics hold. A longer one leaves them out.
const boundBytesMax = 512

// chunk is a leaf's finished pages in the open row group.
type chunk struct {
	pages             [][]byte
	firstRows         []int64
	pageBounds        []Bounds
	values            int64
	uncompressedBytes int64
	dictionary        dictionary
	hasDeltas         bool
}

// pageEncoder holds the buffers that all leaves of a file share.
type pageEncoder struct {
	codec                     compress.Codec
	body, scratch, compressed []byte
	indexes                   []int32
	huffman                   huff0.Scratch
	triesDeltas               bool
}

// appendLevels appends levels as a version 1 page has them, unless they can only be 0.
func (e *pageEncoder) appendLevels(levels []byte, highest int) (err error) {
	if highest > 0 {
		e.scratch, err = (&rle.Encoding{BitWidth: bits.Len(uint(highest))}).EncodeLevels(e.scratch, levels)
		e.body = append(binary.LittleEndian.AppendUint32(e.body, uint32(len(e.scratch))), e.scratch...)
	}
	return err
}

// endPage encodes the open page, and returns its size.
func (l *leaf) endPage(e *pageEncoder, firstRow int64) (int, error) {
	e.body = e.body[:0]
	err := errors.Join(e.appendLevels(l.repetitions, l.at.depth), e.appendLevels(l.definitions, l.at.definition))
	if err != nil {
		return 0, err
	}
	count := len(l.definitions)
	present := bytes.Count(l.definitions, []byte{byte(l.at.definition)})
	header := format.DataPageHeader{
		NumValues: int32(count), Encoding: format.Plain, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
	}
	var bounds Bounds
	if l.index(e, present) {
		e.scratch, err = parquet.RLEDictionary.EncodeInt32(e.scratch, e.indexes)
		e.body = append(e.body, e.scratch...)
		header.Encoding = format.RLEDictionary
		bounds = l.dictionary.pageBounds
	} else {
		if l.bounded && present > 0 {
			bounds = l.boundPage()
			bounds.Min = bounds.Min.Clone()
			bounds.Max = bounds.Max.Clone()
		}
		if e.triesDeltas && l.favoursDeltas(e, bounds) {
			err = l.encodeDeltas(e, l.numbers)
			e.body = append(e.body, e.scratch...)
			header.Encoding = format.DeltaBinaryPacked
			l.hasDeltas = true
		} else {
			e.body = l.appendValues(e.body)
		}
	}
	if err != nil {
		return 0, err
	}
	bounds.Nulls = int64(count - present)
	header.Statistics.NullCount = bounds.Nulls
	page, err := l.seal(e, format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(header)})
	l.pages = append(l.pages, page)
	l.firstRows = append(l.firstRows, firstRow)
	l.pageBounds = append(l.pageBounds, bounds)
	l.values += int64(count)
	l.definitions = l.definitions[:0]
	l.repetitions = l.repetitions[:0]
	l.numbers = l.numbers[:0]
	l.plain = l.plain[:0]
	return len(page), err
}

// seal returns the encoder's body, compressed and behind its header.
func (l *leaf) seal(e *pageEncoder, header format.PageHeader) (page []byte, err error) {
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

// pageIndex lets readers skip the pages of a chunk.
type pageIndex struct {
	offsets format.OffsetIndex
	// bounds is nil if they are not known.
	bounds *format.ColumnIndex
}

// endChunk writes the finished pages.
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
		page, err := l.seal(e, format.PageHeader{
			Type:                 format.DictionaryPage,
			DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(l.dictionary.count), Encoding: format.Plain}),
		})
		if err != nil {
			return meta, pageIndex{}, err
		}
		meta.Encoding = append(meta.Encoding, format.RLEDictionary)
		meta.DictionaryPageOffset = start
		out.write(page)
	}
	meta.DataPageOffset = out.written
	index := pageIndex{bounds: l.columnIndex()}
	all := Bounds{}
	for i, page := range l.pages {
		index.offsets.PageLocations = append(index.offsets.PageLocations,
			format.PageLocation{Offset: out.written, CompressedPageSize: int32(len(page)), FirstRowIndex: l.firstRows[i]})
		out.write(page)
		all.merge(l.typ, l.pageBounds[i])
	}
	l.file.merge(l.typ, all)
	meta.TotalCompressedSize = out.written - start
	meta.TotalUncompressedSize = l.uncompressedBytes
	meta.Statistics.NullCount = all.Nulls
	if l.canState(all) && all.Min.Valid && !l.unstated {
		meta.Statistics.MinValue = l.spell(all.Min)
		meta.Statistics.MaxValue = l.spell(all.Max)
	}
	l.chunk = chunk{dictionary: dictionary{givenUp: l.dictionary.givenUp}}
	return meta, index, nil
}

func (l *leaf) canState(b Bounds) bool {
	return l.bounded && max(len(b.Min.S), len(b.Max.S)) <= boundBytesMax
}

// spell returns a bound as statistics hold it.
func (l *leaf) spell(v value.Value) []byte {
	if !v.Valid {
		return []byte{}
	}
	return appendPlain([]byte{}, l.form, l.typ, v)
}

func (l *leaf) columnIndex() *format.ColumnIndex {
	index := &format.ColumnIndex{BoundaryOrder: format.Unordered}
	for _, b := range l.pageBounds {
		if !l.canState(b) {
			return nil
		}
		index.NullPages = append(index.NullPages, !b.Min.Valid)
		index.NullCounts = append(index.NullCounts, b.Nulls)
		index.MinValues = append(index.MinValues, l.spell(b.Min))
		index.MaxValues = append(index.MaxValues, l.spell(b.Max))
	}
	return index
}
