package globalindex

import (
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

// An index file maps the values of one column, its keys, to the numbers of the rows that have them. The keys are in
// leaf blocks, and one top block points to all leaf blocks. A leaf block of a btree index holds each key's rows itself,
// and one of a bitmap index points to a bitmap of them. A handle is the offset and size of a block or a bitmap in the
// file.

// Query selects rows by their value.
type Query struct {
	// Null selects the rows whose value is null. Low and High are then ignored.
	Null bool
	// Low and High select an inclusive range of values. A bound that is NULL leaves that end open.
	Low, High value.Value
}

// Reader looks up values in one index file.
type Reader struct {
	file    wire.File
	typ     *schema.Type
	isBTree bool
	// nulls is the location of the bitmap of the null rows.
	nulls handle
	// top holds the entries of the top block, one for each leaf block.
	top []entry
}

// entry is a decoded entry of a block. Its data is a list of rows in a btree's leaf block, and a handle everywhere
// else.
type entry struct {
	key  value.Value
	data []byte
}

// NewReader reads the footer and the top block of an index of the kind BTree or Bitmap, for a column of the type t.
func NewReader(file wire.File, kind string, t *schema.Type) (*Reader, error) {
	r := &Reader{file: file, typ: t, isBTree: kind == BTree}
	if r.isBTree {
		return r, r.openBTree()
	}
	return r, r.openBitmap()
}

// block reads a block, verifies its checksum, and decompresses it.
func (r *Reader) block(h handle) (*wire.Cursor, error) {
	c, err := wire.Read(r.file, h.offset, h.size+trailerBytes)
	if err != nil {
		return nil, err
	}
	checksum := uint32(c.TakeLast(4).Int(4))
	if c.Failed || checksum != crc32.ChecksumIEEE(c.Rest) {
		return nil, errors.New("a block fails its checksum")
	}
	switch compression := c.TakeLast(1).Int(1); compression {
	case uncompressedBlock:
	case zstdBlock:
		size := c.Uvarint()
		c.Rest, err = wire.Decompress(c.Rest, size)
	default:
		err = fmt.Errorf("the compression number %d: %w", compression, errors.ErrUnsupported)
	}
	return c, err
}

// bitmap reads a bitmap of rows, which is stored as a portable 64-bit Roaring bitmap.
func (r *Reader) bitmap(h handle) (*roaring.Bitmap, error) {
	rows := roaring.New()
	c, err := wire.Read(r.file, h.offset, h.size)
	if err != nil || h.size == 0 {
		return rows, err
	}
	count := c.Int(8)
	if count == 0 {
		return rows, c.Err()
	}
	highHalf := c.Int(4)
	if count != 1 || highHalf != 0 {
		return nil, fmt.Errorf("rows beyond 2^32: %w", errors.ErrUnsupported)
	}
	if err := rows.UnmarshalBinary(c.Rest); err != nil {
		return nil, err
	}
	return rows, rows.Validate() // No checksum has been verified, so the bitmap may be damaged.
}

// within compares a key with both bounds of a query. A NULL sorts before every key, so q.Low needs no special case.
func (r *Reader) within(q Query, key value.Value) (meetsLow, meetsHigh bool) {
	return value.Compare(r.typ, key, q.Low) >= 0, !q.High.Valid || value.Compare(r.typ, key, q.High) <= 0
}

// Find returns the rows that a query selects.
func (r *Reader) Find(q Query) (*roaring.Bitmap, error) {
	if q.Null {
		return r.bitmap(r.nulls)
	}
	rows := roaring.New()
	for _, leaf := range r.top {
		// In a btree, the leaf blocks are in order, and leaf.key is the block's highest key.
		meetsLow, meetsHigh := r.within(q, leaf.key)
		if r.isBTree && !meetsLow {
			continue
		}
		if err := r.searchLeaf(rows, readHandle(&wire.Cursor{Rest: leaf.data}), q); err != nil {
			return rows, err
		}
		if r.isBTree && !meetsHigh {
			break
		}
	}
	return rows, nil
}

// searchLeaf adds to rows the rows of every key in one leaf block that is in the query's range.
func (r *Reader) searchLeaf(rows *roaring.Bitmap, leaf handle, q Query) error {
	entries, err := r.entries(leaf)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if meetsLow, meetsHigh := r.within(q, entry.key); !meetsLow || !meetsHigh {
			continue
		}
		if err := r.addRows(rows, &wire.Cursor{Rest: entry.data}); err != nil {
			return err
		}
	}
	return nil
}

// entries reads and decodes a block.
func (r *Reader) entries(h handle) (entries []entry, err error) {
	c, err := r.block(h)
	if err != nil {
		return nil, err
	}
	if r.isBTree {
		entries = r.btreeEntries(c)
	} else {
		entries = r.bitmapEntries(c)
	}
	return entries, c.Err()
}

// addRows adds to rows the rows of one key, given the data of the key's entry in a leaf block.
func (r *Reader) addRows(rows *roaring.Bitmap, data *wire.Cursor) error {
	if r.isBTree {
		for count := data.Uvarint(); count > 0 && !data.Failed; count-- {
			rows.Add(uint32(data.Uvarint()))
		}
		return data.Err()
	}
	found, err := r.bitmap(readHandle(data))
	if err != nil {
		return err
	}
	rows.Or(found)
	return nil
}
