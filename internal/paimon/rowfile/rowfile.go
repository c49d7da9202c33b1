// Package rowfile reads and writes Paimon's row sidecars, which repeat a data file row by row, so that a few rows can be read
// without decoding its columns. Numbers are little-endian.
//
//	blocks   each a zstd frame of: rows  each row's offset (4 bytes)  their number (4)
//	index    the blocks' compressed sizes, raw sizes and first rows, each as differences after their length
//	footer   rows (8)  blocks (4)  the index's offset (8) and length (4)  version (4)  magic (4)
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

// Writer writes one file.
type Writer struct {
	out                        io.Writer
	row                        schema.Type
	block, offsets, compressed []byte
	// index holds its three lists.
	index      [3][]int64
	rows, size int64
}

// NewWriter returns a Writer of rows with some columns.
func NewWriter(out io.Writer, fields schema.Fields) *Writer {
	return &Writer{out: out, row: schema.Type{Kind: schema.Row, Fields: fields}}
}

// Write adds a row.
func (w *Writer) Write(row []value.Value) error {
	w.offsets = le.AppendUint32(w.offsets, uint32(len(w.block)))
	w.block = appendMembers(w.block, &w.row, row, 0, 1)
	w.rows++
	if len(w.block)+len(w.offsets) < blockBytes {
		return nil
	}
	return w.endBlock()
}

func (w *Writer) endBlock() error {
	count := len(w.offsets) / 4
	if count == 0 {
		return nil
	}
	w.block = le.AppendUint32(append(w.block, w.offsets...), uint32(count))
	w.compressed = wire.Compress(w.compressed[:0], w.block)
	for i, n := range []int64{int64(len(w.compressed)), int64(len(w.block)), w.rows - int64(count)} {
		w.index[i] = append(w.index[i], n)
	}
	w.block = w.block[:0]
	w.offsets = w.offsets[:0]
	w.size += int64(len(w.compressed))
	_, err := w.out.Write(w.compressed)
	return err
}

// Close finishes the file.
func (w *Writer) Close() error {
	if err := w.endBlock(); err != nil {
		return err
	}
	var index []byte
	for _, list := range w.index {
		index = wire.AppendSized(index, wire.AppendDeltas(nil, list))
	}
	footer := le.AppendUint64(le.AppendUint32(le.AppendUint64(nil, uint64(w.rows)), uint32(len(w.index[0]))), uint64(w.size))
	_, err := w.out.Write(append(index, le.AppendUint32(le.AppendUint32(le.AppendUint32(footer, uint32(len(index))), version), magic)...))
	return err
}

// Reader reads the rows of one file, in any order.
type Reader struct {
	file                    wire.File
	row                     schema.Type
	sizes, rawSizes, firsts []int64
	offsets                 []int64
	loaded                  int
	block, blockOffsets     []byte
}

// NewReader reads the index of a file that must have some rows.
func NewReader(file wire.File, fields schema.Fields, rows int64) (*Reader, error) {
	footer, err := wire.Read(file, file.Size()-footerBytes, footerBytes)
	if err != nil {
		return nil, err
	}
	fits := footer.Int(8) == rows
	blocks := int(footer.Int(4))
	index, err := wire.Read(file, footer.Int(8), footer.Int(4))
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, row: schema.Type{Kind: schema.Row, Fields: fields}, loaded: -1, offsets: []int64{0}}
	for _, list := range []*[]int64{&r.sizes, &r.rawSizes, &r.firsts} {
		*list = index.Deltas(index.Sized())
		fits = fits && len(*list) == blocks
	}
	for i, size := range r.sizes {
		r.offsets = append(r.offsets, r.offsets[i]+size)
	}
	index.Failed = index.Failed || !fits || blocks == 0 || r.firsts[0] != 0 || !slices.IsSorted(r.firsts) || footer.Int(4) != version || footer.Int(4) != magic
	return r, index.Err()
}

// Row appends the values of a row to dst. They are good until a row of another block is read.
func (r *Reader) Row(dst []value.Value, row int64) ([]value.Value, error) {
	number := sort.Search(len(r.firsts), func(i int) bool { return r.firsts[i] > row }) - 1
	if number != r.loaded {
		if err := r.load(number); err != nil {
			return nil, err
		}
	}
	offsets := wire.Cursor{Rest: r.blockOffsets}
	c := wire.Cursor{Rest: r.block}
	offsets.Take(4 * (row - r.firsts[number]))
	c.Take(offsets.Int(4))
	c.Failed = c.Failed || offsets.Failed
	return readMembers(dst, &c, &r.row, int64(len(r.row.Fields)), -1), c.Err()
}

func (r *Reader) load(number int) error {
	block, err := wire.Read(r.file, r.offsets[number], r.sizes[number])
	if err == nil {
		block.Rest, err = wire.Decompress(block.Rest, r.rawSizes[number])
	}
	if err != nil {
		return err
	}
	offsets := block.TakeLast(4 * block.TakeLast(4).Int(4))
	if !block.Failed {
		r.loaded = number
		r.block = block.Rest
		r.blockOffsets = offsets.Rest
	}
	return block.Err()
}
