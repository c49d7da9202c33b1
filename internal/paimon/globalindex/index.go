// Package globalindex reads and writes Paimon's global indexes, of the kinds btree and bitmap.
//
// An index maps the values of one column, its keys, to the rows that have them. It is global in that it belongs to no
// single data file. Each row of the table has a row id. An index covers a range of row ids, and identifies a row by its
// offset in that range.
//
// Both kinds store their entries in blocks. An entry is a key, preceded by its length, and then the data for that key.
// A block is followed by a byte that names its compression, and by a CRC-32 of the block and that byte. The keys'
// entries are in leaf blocks, and one top block points to all of those. btree.go and bitmap.go describe the rest of
// each layout.
//
// A Writer is not safe for concurrent use.
package globalindex

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

// The kinds of index.
const (
	BTree  = "btree"
	Bitmap = "bitmap"
)

// Indexable reports whether a column of the type can have a global index. Floating-point columns cannot, because
// Paimon orders their zeros and NaN differently from SQL.
func Indexable(t schema.Type) bool {
	return !t.Kind.IsNested() && !t.Kind.IsBytes() && !t.Kind.IsFloat()
}

const (
	version = 1
	// trailerBytes is the size of the compression byte and the checksum that follow a block.
	trailerBytes = 5

	// The values of the compression byte.
	uncompressedBlock = 0
	zstdBlock         = 1
)

var le = binary.LittleEndian

// handle is the location of a block or a bitmap in the file. A block's size excludes its trailer.
type handle struct{ offset, size int64 }

func (h handle) appendTo(dst []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(h.offset)), uint64(h.size))
}

func readHandle(c *wire.Cursor) handle { return handle{c.Uvarint(), c.Uvarint()} }

// layoutWriter is the part of a Writer that differs between the kinds of index.
type layoutWriter interface {
	add(key []byte, rows *roaring.Bitmap)
	finish(nulls *roaring.Bitmap)
}

// Writer writes one index file.
type Writer struct {
	out    *bufio.Writer
	size   int64
	typ    *schema.Type
	layout layoutWriter
	// firstKey and lastKey are the lowest and highest key so far, encoded. They are nil until a key is added.
	firstKey, lastKey []byte
}

// NewWriter returns a Writer of an index of the kind BTree or Bitmap, for a column of the type t.
func NewWriter(out io.Writer, kind string, t *schema.Type) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 256<<10), typ: t}
	if kind == Bitmap {
		w.layout = &bitmapWriter{Writer: w, nonNullRows: roaring.New()}
	} else {
		w.layout = &btreeWriter{Writer: w}
	}
	return w
}

// Add adds a key with its rows. Keys must be added in ascending order of their values.
func (w *Writer) Add(key value.Value, rows *roaring.Bitmap) {
	w.lastKey = wire.AppendAtom([]byte{}, w.typ, key)
	if w.firstKey == nil {
		w.firstKey = w.lastKey
	}
	w.layout.add(w.lastKey, rows)
}

// Close adds the rows whose value is null, and finishes the file. It returns the file's size, and the summary that the
// table's list of index files stores: the lowest and highest key, and whether any row is null.
func (w *Writer) Close(nulls *roaring.Bitmap) (size int64, meta []byte, err error) {
	w.layout.finish(nulls)
	for _, key := range [][]byte{w.firstKey, w.lastKey} {
		meta = le.AppendUint32(meta, uint32(len(key)))
		meta = append(meta, key...)
	}
	var hasNulls, absentKeys byte
	if !nulls.IsEmpty() {
		hasNulls = 1
	}
	if w.firstKey == nil {
		absentKeys = 0b11 // One bit is for the lowest key, and one for the highest.
	}
	meta = append(meta, hasNulls, version, absentKeys)
	return w.size, meta, w.out.Flush()
}

// put writes data, and returns its location. A bufio.Writer remembers its first error, so Close reports any failure.
func (w *Writer) put(data []byte) handle {
	h := handle{w.size, int64(len(data))}
	_, _ = w.out.Write(data)
	w.size += h.size
	return h
}

// putBlock writes an uncompressed block and its trailer.
func (w *Writer) putBlock(data []byte) handle {
	h := w.put(data)
	trailer := []byte{uncompressedBlock}
	checksum := crc32.Update(crc32.ChecksumIEEE(data), crc32.IEEETable, trailer)
	w.put(le.AppendUint32(trailer, checksum))
	return h
}

// encodeBitmap encodes rows as a portable 64-bit Roaring bitmap. That is a count of 32-bit bitmaps (8 bytes), and then
// for each of them the high 32 bits that its values share (4 bytes), and the bitmap of their low 32 bits. All rows are
// below 2^32, so there is at most one bitmap.
func encodeBitmap(rows *roaring.Bitmap) []byte {
	if rows.IsEmpty() {
		return make([]byte, 8)
	}
	rows.RunOptimize()
	data, _ := rows.ToBytes() // Writing to memory cannot fail.
	return append(le.AppendUint32(le.AppendUint64(nil, 1), 0), data...)
}
