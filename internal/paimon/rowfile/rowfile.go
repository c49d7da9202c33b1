// Package rowfile reads and writes Paimon's row sidecars. A sidecar holds the same rows as a Parquet data file, but row
// by row, so that a few rows can be read without decoding whole column pages.
//
// The file has these parts, with sizes in bytes. Numbers are little-endian.
//
//	blocks   each a zstd frame that holds: rows, the offset of each row (4), the number of rows (4)
//	index    three delta-encoded lists: each block's compressed size, uncompressed size and first row
//	footer   number of rows (8), number of blocks (4), the index's offset (8) and length (4), version (4), magic (4)
//
// Readers and Writers are not safe for concurrent use.
package rowfile

import (
	"encoding/binary"
	"io"
	"slices"
	"sort"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

const (
	blockBytes  = 64 << 10
	footerBytes = 32
	version     = 1
	magic       = 0x524F5753
)

var le = binary.LittleEndian

// blockIndex describes the blocks of a file. Each list has one entry per block.
type blockIndex struct {
	sizes     []int64
	rawSizes  []int64
	firstRows []int64
}

// Writer writes one sidecar.
type Writer struct {
	out io.Writer
	// rowType is a ROW of the file's columns.
	rowType schema.Type
	// block holds the encoded rows of the unfinished block.
	block []byte
	// offsets holds the encoded offset of each of those rows.
	offsets    []byte
	compressed []byte
	index      blockIndex
	rows       int64
	// size is the total size of the finished blocks.
	size int64
}

// NewWriter returns a Writer of rows with the given columns.
func NewWriter(out io.Writer, fields schema.Fields) *Writer {
	return &Writer{out: out, rowType: schema.Type{Kind: schema.Row, Fields: fields}}
}

// Write adds a row.
func (w *Writer) Write(row []value.Value) error {
	w.offsets = le.AppendUint32(w.offsets, uint32(len(w.block)))
	w.block = appendMembers(w.block, &w.rowType, row, 0, 1)
	w.rows++
	if len(w.block)+len(w.offsets) < blockBytes {
		return nil
	}
	return w.endBlock()
}

// endBlock compresses and writes the unfinished block, if it has any rows.
func (w *Writer) endBlock() error {
	count := len(w.offsets) / 4
	if count == 0 {
		return nil
	}
	w.block = append(w.block, w.offsets...)
	w.block = le.AppendUint32(w.block, uint32(count))
	w.compressed = wire.Compress(w.compressed[:0], w.block)
	w.index.sizes = append(w.index.sizes, int64(len(w.compressed)))
	w.index.rawSizes = append(w.index.rawSizes, int64(len(w.block)))
	w.index.firstRows = append(w.index.firstRows, w.rows-int64(count))
	w.block = w.block[:0]
	w.offsets = w.offsets[:0]
	w.size += int64(len(w.compressed))
	_, err := w.out.Write(w.compressed)
	return err
}

// Close writes the last block, the index and the footer. It does not close the underlying writer.
func (w *Writer) Close() error {
	if err := w.endBlock(); err != nil {
		return err
	}
	var index []byte
	for _, list := range [][]int64{w.index.sizes, w.index.rawSizes, w.index.firstRows} {
		index = wire.AppendSized(index, wire.AppendDeltas(nil, list))
	}
	footer := le.AppendUint64(nil, uint64(w.rows))
	footer = le.AppendUint32(footer, uint32(len(w.index.sizes)))
	footer = le.AppendUint64(footer, uint64(w.size))
	footer = le.AppendUint32(footer, uint32(len(index)))
	footer = le.AppendUint32(footer, version)
	footer = le.AppendUint32(footer, magic)
	_, err := w.out.Write(append(index, footer...))
	return err
}

// Reader reads the rows of one sidecar, in any order. It keeps one block in memory.
type Reader struct {
	file wire.File
	// rowType is a ROW of the file's columns.
	rowType schema.Type
	index   blockIndex
	// blockStarts holds the offset of each block in the file.
	blockStarts []int64

	// loaded is the number of the block in memory, or -1.
	loaded int
	// block holds that block's encoded rows.
	block []byte
	// rowOffsets holds the encoded offset of each of those rows.
	rowOffsets []byte
}

// NewReader reads a sidecar's footer and index. It fails unless the file has the given number of rows.
func NewReader(file wire.File, fields schema.Fields, rows int64) (*Reader, error) {
	footer, err := wire.Read(file, file.Size()-footerBytes, footerBytes)
	if err != nil {
		return nil, err
	}
	storedRows := footer.Int(8)
	blockCount := int(footer.Int(4))
	indexOffset := footer.Int(8)
	indexLength := footer.Int(4)
	storedVersion := footer.Int(4)
	storedMagic := footer.Int(4)
	if storedRows != rows || blockCount == 0 || storedVersion != version || storedMagic != magic {
		return nil, wire.ErrDamaged
	}
	index, err := wire.Read(file, indexOffset, indexLength)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, rowType: schema.Type{Kind: schema.Row, Fields: fields}, loaded: -1}
	for _, list := range []*[]int64{&r.index.sizes, &r.index.rawSizes, &r.index.firstRows} {
		*list = index.Deltas(index.Sized())
		index.Require(len(*list) == blockCount)
	}
	if index.Failed || r.index.firstRows[0] != 0 || !slices.IsSorted(r.index.firstRows) {
		return nil, wire.ErrDamaged
	}
	start := int64(0)
	for _, size := range r.index.sizes {
		r.blockStarts = append(r.blockStarts, start)
		start += size
	}
	return r, nil
}

// Row appends the values of the row at the given position to dst. They are valid until a row of another block is read.
func (r *Reader) Row(dst []value.Value, row int64) ([]value.Value, error) {
	firstRows := r.index.firstRows
	number := sort.Search(len(firstRows), func(i int) bool { return firstRows[i] > row }) - 1
	if number != r.loaded {
		if err := r.load(number); err != nil {
			return nil, err
		}
	}
	offsets := wire.Cursor{Rest: r.rowOffsets}
	offsets.Take(4 * (row - firstRows[number])) // Skip the offsets of the block's earlier rows.
	offset := offsets.Int(4)
	cursor := wire.Cursor{Rest: r.block, Failed: offsets.Failed}
	cursor.Take(offset)
	dst = readMembers(dst, &cursor, &r.rowType, int64(len(r.rowType.Fields)), rowFields)
	return dst, cursor.Err()
}

// load reads and decompresses the block with the given number.
func (r *Reader) load(number int) error {
	block, err := wire.Read(r.file, r.blockStarts[number], r.index.sizes[number])
	if err != nil {
		return err
	}
	block.Rest, err = wire.Decompress(block.Rest, r.index.rawSizes[number])
	if err != nil {
		return err
	}
	rowCount := block.TakeLast(4).Int(4)
	offsets := block.TakeLast(4 * rowCount)
	if block.Failed {
		return block.Err()
	}
	r.loaded = number
	r.block = block.Rest
	r.rowOffsets = offsets.Rest
	return nil
}
