package globalindex

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon/wire"
)

// A bitmap index maps each value of a column, called a key, to a bitmap of the rows that have it. A handle is the
// offset and size of a part of the file. The file has these parts, with sizes in bytes:
//
//	bitmaps and leaf blocks   a bitmap of rows for each key; between them, the leaf blocks, which map keys to bitmaps
//	two more bitmaps          the null rows, and all other rows
//	top block                 maps the first key of each leaf block to that block
//	footer (big-endian)       the handles of the null rows, the other rows and the top block (12 each),
//	                          the number of keys (4), version (4), magic (4)
//
// Paimon's Java library sorts the keys by value, and its Python library by their bytes. So a lookup cannot rely on the
// order, and searches every block. That is cheap, because bitmap indexes are for columns with few distinct values.
const (
	bitmapBlockBytes  = 16 << 10
	bitmapFooterBytes = 48
	bitmapMagic       = 0x42474958
)

var be = binary.BigEndian

// bitmapBlock builds a block of a bitmap index: the number of entries, and then each entry's key and handle.
type bitmapBlock struct {
	firstKey []byte
	entries  []byte
	count    uint64
}

func (b *bitmapBlock) add(key []byte, h handle) {
	if b.count == 0 {
		b.firstKey = key
	}
	b.count++
	b.entries = wire.AppendSized(b.entries, key)
	b.entries = h.appendTo(b.entries)
}

// end writes the block, and empties b for the next block.
func (b *bitmapBlock) end(w *Writer) handle {
	h := w.putBlock(append(binary.AppendUvarint(nil, b.count), b.entries...))
	b.entries = b.entries[:0]
	b.count = 0
	return h
}

// bitmapWriter is the part of a Writer that is specific to a bitmap index.
type bitmapWriter struct {
	*Writer
	leaf bitmapBlock
	top  bitmapBlock
	// nonNullRows is the union of the rows of all keys so far.
	nonNullRows *roaring.Bitmap
	keyCount    uint32
}

func (w *bitmapWriter) add(key []byte, rows *roaring.Bitmap) {
	w.nonNullRows.Or(rows)
	w.keyCount++
	bitmap := w.put(encodeBitmap(rows))
	w.leaf.add(key, bitmap)
	if len(w.leaf.entries) >= bitmapBlockBytes {
		w.endLeaf()
	}
}

func (w *bitmapWriter) endLeaf() {
	if w.leaf.count > 0 {
		block := w.leaf.end(w.Writer)
		w.top.add(w.leaf.firstKey, block)
	}
}

func (w *bitmapWriter) finish(nulls *roaring.Bitmap) {
	w.endLeaf()
	nullRows := w.put(encodeBitmap(nulls))
	nonNullRows := w.put(encodeBitmap(w.nonNullRows))
	top := w.top.end(w.Writer)
	var footer []byte
	for _, h := range []handle{nullRows, nonNullRows, top} {
		footer = be.AppendUint64(footer, uint64(h.offset))
		footer = be.AppendUint32(footer, uint32(h.size))
	}
	footer = be.AppendUint32(footer, w.keyCount)
	footer = be.AppendUint32(footer, version)
	footer = be.AppendUint32(footer, bitmapMagic)
	w.put(footer)
}

// openBitmap reads the footer and the top block of a bitmap index.
func (r *Reader) openBitmap() error {
	const nullsAt, topAt, versionAt, magicAt = 0, 24, 40, 44
	c, err := wire.Read(r.file, r.file.Size()-bitmapFooterBytes, bitmapFooterBytes)
	if err != nil {
		return err
	}
	footer := c.Rest
	handleAt := func(offset int) handle {
		return handle{int64(be.Uint64(footer[offset:])), int64(be.Uint32(footer[offset+8:]))}
	}
	if be.Uint32(footer[magicAt:]) != bitmapMagic {
		return wire.ErrDamaged
	}
	if storedVersion := be.Uint32(footer[versionAt:]); storedVersion != version {
		return fmt.Errorf("version %d: %w", storedVersion, errors.ErrUnsupported)
	}
	r.nulls = handleAt(nullsAt)
	r.top, err = r.entries(handleAt(topAt))
	return err
}

// bitmapEntries decodes a block of a bitmap index.
func (r *Reader) bitmapEntries(c *wire.Cursor) (entries []entry) {
	for count := c.Uvarint(); count > 0 && !c.Failed; count-- {
		key := c.Atom(r.typ, c.Sized())
		entries = append(entries, entry{key, readHandle(c).appendTo(nil)})
	}
	return entries
}
