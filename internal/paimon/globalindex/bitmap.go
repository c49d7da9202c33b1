package globalindex

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon/wire"
)

// A bitmap index's block starts with the number of its entries. Its footer is big-endian: the places of the null rows, of the
// others and of the top block (12 bytes each), the number of keys, version, magic.
//
// Java orders its keys by value and pypaimon by bytes, so every block is searched. Such an index has few keys.
const (
	bitmapBlockBytes  = 16 << 10
	bitmapFooterBytes = 48
	bitmapMagic       = 0x42474958
)

var be = binary.BigEndian

type bitmapBlock struct {
	first, entries []byte
	count          uint64
}

func (b *bitmapBlock) add(key []byte, h handle) {
	b.count++
	if b.count == 1 {
		b.first = key
	}
	b.entries = h.appendTo(wire.AppendSized(b.entries, key))
}

func (b *bitmapBlock) end(w *Writer) handle {
	h := w.putBlock(append(binary.AppendUvarint(nil, b.count), b.entries...))
	b.entries = b.entries[:0]
	b.count = 0
	return h
}

type bitmapWriter struct {
	*Writer
	block, top bitmapBlock
	present    *roaring.Bitmap
	keys       uint32
}

func (w *bitmapWriter) add(key []byte, rows *roaring.Bitmap) {
	w.present.Or(rows)
	w.keys++
	w.block.add(key, w.put(spell(rows)))
	if len(w.block.entries) >= bitmapBlockBytes {
		w.endBlock()
	}
}

func (w *bitmapWriter) endBlock() {
	if w.block.count > 0 {
		w.top.add(w.block.first, w.block.end(w.Writer))
	}
}

func (w *bitmapWriter) finish(nulls *roaring.Bitmap) {
	w.endBlock()
	var footer []byte
	for _, h := range []handle{w.put(spell(nulls)), w.put(spell(w.present)), w.top.end(w.Writer)} {
		footer = be.AppendUint32(be.AppendUint64(footer, uint64(h.offset)), uint32(h.size))
	}
	w.put(be.AppendUint32(be.AppendUint32(be.AppendUint32(footer, w.keys), version), bitmapMagic))
}

func (r *Reader) openBitmap() error {
	c, err := wire.Read(r.file, r.file.Size()-bitmapFooterBytes, bitmapFooterBytes)
	if err != nil {
		return err
	}
	at := func(offset int) handle {
		return handle{int64(be.Uint64(c.Rest[offset:])), int64(be.Uint32(c.Rest[offset+8:]))}
	}
	if written := be.Uint32(c.Rest[40:]); be.Uint32(c.Rest[44:]) != bitmapMagic {
		return wire.ErrDamaged
	} else if written != version {
		return fmt.Errorf("version %d: %w", written, errors.ErrUnsupported)
	}
	r.nulls = at(0)
	r.blocks, err = r.entries(at(24))
	return err
}

func (r *Reader) bitmapEntries(c *wire.Cursor) (entries []entry) {
	for count := c.Uvarint(); count > 0 && !c.Failed; count-- {
		entries = append(entries, entry{c.Atom(r.typ, c.Sized()), readHandle(c).appendTo(nil)})
	}
	return entries
}
