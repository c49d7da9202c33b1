// Package globalindex reads and writes Paimon's btree and bitmap indexes. Each maps the values of one column to rows, which it
// counts from the start of its range. Keys are in the order of their values, not of their bytes.
//
//	block     its bytes  compression (1 byte)  CRC-32 of both (4)
//	entry     the key after its length, and then what the index has for it
//	btree     blocks of entries with lists of rows; the null rows; a block with each of those blocks' last key; a footer
//	bitmap    a bitmap per key, with blocks of their entries between; the null rows; the others; a block with each of
//	          those blocks' first key; a footer
package globalindex

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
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
	trailerBytes = 5
	version      = 1
	zstdBlock    = 1
)

var le = binary.LittleEndian

// handle is where something lies in a file.
type handle struct{ offset, size int64 }

func (h handle) appendTo(dst []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(h.offset)), uint64(h.size))
}

func readHandle(c *wire.Cursor) handle { return handle{c.Uvarint(), c.Uvarint()} }

// Writer writes one file.
type Writer struct {
	out    *bufio.Writer
	size   int64
	typ    *schema.Type
	layout interface {
		add(key []byte, rows *roaring.Bitmap)
		finish(nulls *roaring.Bitmap)
	}
	first, last []byte
}

// NewWriter returns a Writer of a kind of index.
func NewWriter(out io.Writer, kind string, t *schema.Type) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 256<<10), typ: t}
	w.layout = (&btreeWriter{Writer: w})
	if kind == Bitmap {
		w.layout = &bitmapWriter{Writer: w, present: roaring.New()}
	}
	return w
}

// Add adds the rows of a key, which is above the last.
func (w *Writer) Add(key value.Value, rows *roaring.Bitmap) {
	w.last = wire.AppendAtom([]byte{}, w.typ, key)
	if w.first == nil {
		w.first = w.last
	}
	w.layout.add(w.last, rows)
}

// Close finishes the file. It returns its size, and what the manifest says of its keys.
func (w *Writer) Close(nulls *roaring.Bitmap) (size int64, meta []byte, err error) {
	w.layout.finish(nulls)
	for _, key := range [][]byte{w.first, w.last} {
		meta = append(le.AppendUint32(meta, uint32(len(key))), key...)
	}
	const noKeys = 3
	meta = append(meta, byte(value.Bool(!nulls.IsEmpty()).N), version, noKeys*byte(value.Bool(w.first == nil).N))
	return w.size, meta, w.out.Flush()
}

// put leaves errors to the buffer, which keeps the first.
func (w *Writer) put(data []byte) handle {
	_, _ = w.out.Write(data)
	w.size += int64(len(data))
	return handle{w.size - int64(len(data)), int64(len(data))}
}

func (w *Writer) putBlock(data []byte) handle {
	h := w.put(data)
	w.put(le.AppendUint32([]byte{0}, crc32.Update(crc32.ChecksumIEEE(data), crc32.IEEETable, []byte{0})))
	return h
}

// spell returns rows as a portable Roaring bitmap of 64 bits.
func spell(rows *roaring.Bitmap) []byte {
	if rows.IsEmpty() {
		return make([]byte, 8)
	}
	rows.RunOptimize()
	data, _ := rows.ToBytes() // It writes to memory.
	return append(le.AppendUint32(le.AppendUint64(nil, 1), 0), data...)
}

// Query is the values to look up: NULL, or those from Low to High. A bound that is NULL is none.
type Query struct {
	Null      bool
	Low, High value.Value
}

// Reader looks up values in one file.
type Reader struct {
	file  wire.File
	typ   *schema.Type
	nulls handle
	// blocks holds the entries of the top block, and ordered says that their keys are each block's last.
	blocks  []entry
	ordered bool
}

type entry struct {
	key  value.Value
	data []byte
}

// NewReader reads the top of a file.
func NewReader(file wire.File, kind string, t *schema.Type) (*Reader, error) {
	r := &Reader{file: file, typ: t}
	if kind == BTree {
		return r, r.openBTree()
	}
	return r, r.openBitmap()
}

func (r *Reader) block(h handle) (*wire.Cursor, error) {
	c, err := wire.Read(r.file, h.offset, h.size+trailerBytes)
	if err != nil {
		return nil, err
	}
	if sum := c.TakeLast(4).Int(4); uint32(sum) != crc32.ChecksumIEEE(c.Rest) || c.Failed {
		return nil, errors.New("a block fails its checksum")
	}
	switch compression := c.TakeLast(1).Int(1); compression {
	case 0:
	case zstdBlock:
		size := c.Uvarint()
		c.Rest, err = wire.Decompress(c.Rest, size)
	default:
		err = fmt.Errorf("the compression number %d: %w", compression, errors.ErrUnsupported)
	}
	return c, err
}

func (r *Reader) bitmap(h handle) (*roaring.Bitmap, error) {
	rows := roaring.New()
	c, err := wire.Read(r.file, h.offset, h.size)
	if err != nil || h.size == 0 {
		return rows, err
	}
	switch count := c.Int(8); {
	case count == 0:
		return rows, c.Err()
	case count != 1 || c.Int(4) != 0:
		return nil, fmt.Errorf("rows beyond 2^32: %w", errors.ErrUnsupported)
	}
	// These have no checksum.
	if err := rows.UnmarshalBinary(c.Rest); err != nil {
		return nil, err
	}
	return rows, rows.Validate()
}

func (r *Reader) within(q Query, key value.Value) (aboveLow, belowHigh bool) {
	return value.Compare(r.typ, key, q.Low) >= 0, !q.High.Valid || value.Compare(r.typ, key, q.High) <= 0
}

// Find returns the rows that have one of the values.
func (r *Reader) Find(q Query) (*roaring.Bitmap, error) {
	if q.Null {
		return r.bitmap(r.nulls)
	}
	rows := roaring.New()
	for _, top := range r.blocks {
		aboveLow, belowHigh := r.within(q, top.key)
		if r.ordered && !aboveLow {
			continue
		}
		entries, err := r.entries(readHandle(&wire.Cursor{Rest: top.data}))
		for i := 0; i < len(entries) && err == nil; i++ {
			if low, high := r.within(q, entries[i].key); low && high {
				err = r.addRows(rows, &wire.Cursor{Rest: entries[i].data})
			}
		}
		if err != nil || (r.ordered && !belowHigh) {
			return rows, err
		}
	}
	return rows, nil
}

func (r *Reader) entries(h handle) ([]entry, error) {
	c, err := r.block(h)
	if err != nil {
		return nil, err
	} else if r.ordered {
		return r.btreeEntries(c), c.Err()
	}
	return r.bitmapEntries(c), c.Err()
}

func (r *Reader) addRows(rows *roaring.Bitmap, c *wire.Cursor) error {
	if !r.ordered {
		found, err := r.bitmap(readHandle(c))
		if err == nil {
			rows.Or(found)
		}
		return err
	}
	for count := c.Uvarint(); count > 0 && !c.Failed; count-- {
		rows.Add(uint32(c.Uvarint()))
	}
	return c.Err()
}
