package globalindex

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon/wire"
)

// A btree's block ends in its entries' offsets, their number and the byte 1; or in their one size and the byte 0. Its
// footer is little-endian: a bloom filter's place (20 bytes), the top block's and the null rows' (12 each), version, magic.
const (
	btreeBlockBytes  = 64 << 10
	btreeFooterBytes = 52
	bloomBytes       = 20
	btreeMagic       = 0x50425449
)

type btreeBlock struct{ entries, offsets []byte }

func (b *btreeBlock) add(key, data []byte) {
	b.offsets = le.AppendUint32(b.offsets, uint32(len(b.entries)))
	b.entries = wire.AppendSized(wire.AppendSized(b.entries, key), data)
}

func (b *btreeBlock) end(w *Writer) handle {
	h := w.putBlock(append(le.AppendUint32(append(b.entries, b.offsets...), uint32(len(b.offsets)/4)), 1))
	b.entries = b.entries[:0]
	b.offsets = b.offsets[:0]
	return h
}

type btreeWriter struct {
	*Writer
	block, top btreeBlock
	list       []byte
}

func (w *btreeWriter) add(key []byte, rows *roaring.Bitmap) {
	w.list = binary.AppendUvarint(w.list[:0], rows.GetCardinality())
	rows.Iterate(func(row uint32) bool {
		w.list = binary.AppendUvarint(w.list, uint64(row))
		return true
	})
	w.block.add(key, w.list)
	if len(w.block.entries) >= btreeBlockBytes {
		w.endBlock()
	}
}

func (w *btreeWriter) endBlock() {
	if len(w.block.entries) > 0 {
		w.top.add(w.last, w.block.end(w.Writer).appendTo(nil))
	}
}

func (w *btreeWriter) finish(nulls *roaring.Bitmap) {
	var nullRows handle
	w.endBlock()
	if !nulls.IsEmpty() {
		data := spell(nulls)
		nullRows = w.put(data)
		w.put(le.AppendUint32(nil, crc32.ChecksumIEEE(data)))
	}
	footer := make([]byte, bloomBytes)
	for _, h := range []handle{w.top.end(w.Writer), nullRows} {
		footer = le.AppendUint32(le.AppendUint64(footer, uint64(h.offset)), uint32(h.size))
	}
	w.put(le.AppendUint32(le.AppendUint32(footer, version), btreeMagic))
}

func (r *Reader) openBTree() error {
	c, err := wire.Read(r.file, r.file.Size()-btreeFooterBytes, btreeFooterBytes)
	if err != nil {
		return err
	}
	c.Take(bloomBytes)
	top := handle{c.Int(8), c.Int(4)}
	r.nulls = handle{c.Int(8), c.Int(4)}
	r.ordered = true
	if written := c.Int(4); c.Int(4) != btreeMagic {
		return wire.ErrDamaged
	} else if written != version {
		return fmt.Errorf("version %d: %w", written, errors.ErrUnsupported)
	}
	r.blocks, err = r.entries(top)
	return err
}

func (r *Reader) btreeEntries(c *wire.Cursor) (entries []entry) {
	if listed, count := c.TakeLast(1).Int(1), c.TakeLast(4).Int(4); listed != 0 {
		c.TakeLast(4 * count)
	}
	for len(c.Rest) > 0 && !c.Failed {
		entries = append(entries, entry{c.Atom(r.typ, c.Sized()), c.Sized()})
	}
	return entries
}
