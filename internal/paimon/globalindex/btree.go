package globalindex

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon/wire"
)

// A btree index maps each value of a column, called a key, to the numbers of the rows that have it. The tree has two
// levels. A handle is the offset and size of a part of the file. The file's parts are these, with sizes in bytes:
//
//	leaf blocks              map each key to a list of rows: their number, and then each row, all as varints
//	null rows                a bitmap and its CRC-32 (4); left out if no row is null
//	top block                maps the last key of each leaf block to that block
//	footer (little-endian)   the location of a bloom filter (20), which merger leaves empty,
//	                         the handles of the top block and the null rows (12 each), version (4), magic (4)
const (
	btreeBlockBytes  = 64 << 10
	btreeFooterBytes = 52
	bloomBytes       = 20
	btreeMagic       = 0x50425449
)

// btreeBlock builds a block of a btree index: the entries, the offset of each entry (4 bytes), the number of entries
// (4), and the byte 1. If all entries have the same size, Paimon instead follows them with just that size (4) and the
// byte 0.
type btreeBlock struct {
	entries []byte
	offsets []byte
}

func (b *btreeBlock) add(key, data []byte) {
	b.offsets = le.AppendUint32(b.offsets, uint32(len(b.entries)))
	b.entries = wire.AppendSized(b.entries, key)
	b.entries = wire.AppendSized(b.entries, data)
}

// end writes the block, and empties b for the next block.
func (b *btreeBlock) end(w *Writer) handle {
	block := append(b.entries, b.offsets...)
	block = le.AppendUint32(block, uint32(len(b.offsets)/4))
	h := w.putBlock(append(block, 1))
	b.entries = b.entries[:0]
	b.offsets = b.offsets[:0]
	return h
}

// btreeWriter is the part of a Writer that is specific to a btree index.
type btreeWriter struct {
	*Writer
	leaf btreeBlock
	top  btreeBlock
	// rowList is a reusable buffer for one key's rows.
	rowList []byte
}

func (w *btreeWriter) add(key []byte, rows *roaring.Bitmap) {
	w.rowList = binary.AppendUvarint(w.rowList[:0], rows.GetCardinality())
	rows.Iterate(func(row uint32) bool {
		w.rowList = binary.AppendUvarint(w.rowList, uint64(row))
		return true
	})
	w.leaf.add(key, w.rowList)
	if len(w.leaf.entries) >= btreeBlockBytes {
		w.endLeaf()
	}
}

func (w *btreeWriter) endLeaf() {
	if len(w.leaf.entries) > 0 {
		block := w.leaf.end(w.Writer)
		w.top.add(w.lastKey, block.appendTo(nil))
	}
}

func (w *btreeWriter) finish(nulls *roaring.Bitmap) {
	w.endLeaf()
	var nullRows handle
	if !nulls.IsEmpty() {
		data := encodeBitmap(nulls)
		nullRows = w.put(data)
		w.put(le.AppendUint32(nil, crc32.ChecksumIEEE(data)))
	}
	top := w.top.end(w.Writer)
	footer := make([]byte, bloomBytes)
	for _, h := range []handle{top, nullRows} {
		footer = le.AppendUint64(footer, uint64(h.offset))
		footer = le.AppendUint32(footer, uint32(h.size))
	}
	footer = le.AppendUint32(footer, version)
	footer = le.AppendUint32(footer, btreeMagic)
	w.put(footer)
}

// openBTree reads the footer and the top block of a btree index.
func (r *Reader) openBTree() error {
	footer, err := wire.Read(r.file, r.file.Size()-btreeFooterBytes, btreeFooterBytes)
	if err != nil {
		return err
	}
	footer.Take(bloomBytes)
	top := handle{offset: footer.Int(8), size: footer.Int(4)}
	r.nulls = handle{offset: footer.Int(8), size: footer.Int(4)}
	storedVersion := footer.Int(4)
	storedMagic := footer.Int(4)
	if storedMagic != btreeMagic {
		return wire.ErrDamaged
	}
	if storedVersion != version {
		return fmt.Errorf("version %d: %w", storedVersion, errors.ErrUnsupported)
	}
	r.top, err = r.entries(top)
	return err
}

// btreeEntries decodes a block of a btree index. It reads the entries in order, and so has no use for their offsets.
func (r *Reader) btreeEntries(c *wire.Cursor) (entries []entry) {
	hasOffsets := c.TakeLast(1).Int(1) != 0
	count := c.TakeLast(4).Int(4)
	if hasOffsets {
		c.TakeLast(4 * count)
	}
	for len(c.Rest) > 0 && !c.Failed {
		key := c.Atom(r.typ, c.Sized())
		entries = append(entries, entry{key, c.Sized()})
	}
	return entries
}
