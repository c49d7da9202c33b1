// Package blobfile reads and writes Paimon's blob files, each of which holds one column of some rows. Numbers are little-endian.
//
//	a record for each value   magic (4 bytes)  payload  the record's length (8)  CRC-32 of those (4)
//	index                     each row's record length, as differences: -1 for NULL, -2 to take an older file's value
//	footer                    the index's length (4)  version (1)
package blobfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"merger/internal/paimon/wire"
	"merger/internal/value"
	"merger/schema"
)

const (
	magic                   = 1481511375
	headBytes, tailBytes    = 4, 12
	footerBytes, version    = 5, 1
	nullLength, placeholder = -1, -2
)

var errChecksum = errors.New("a blob fails its checksum")

// Opener returns the file that a descriptor names. It stays the Opener's to close.
type Opener func(uri string) (wire.File, error)

// Writer writes one file.
type Writer struct {
	out     *bufio.Writer
	typ     *schema.Type
	open    Opener
	lengths []int64
	size    int64
	sum     uint32
}

// NewWriter returns a Writer of a column of some type.
func NewWriter(out io.Writer, t *schema.Type, open Opener) *Writer {
	return &Writer{out: bufio.NewWriterSize(out, 256<<10), typ: t, open: open}
}

// Rows returns the number of rows written, and Size that of the bytes.
func (w *Writer) Rows() int64 { return int64(len(w.lengths)) }

// Size: see Rows.
func (w *Writer) Size() int64 { return w.size }

// Write implements io.Writer, for the bytes of a record.
func (w *Writer) Write(p []byte) (int, error) {
	w.size += int64(len(p))
	w.sum = crc32.Update(w.sum, crc32.IEEETable, p)
	return w.out.Write(p)
}

// put leaves errors to the buffer, which keeps the first.
func (w *Writer) put(p []byte) { _, _ = w.Write(p) }

// Add adds a row. For value.Unchanged, an older file has the value. What a descriptor names is streamed in its place.
func (w *Writer) Add(v value.Value) (err error) {
	if v == value.Unchanged {
		w.lengths = append(w.lengths, placeholder)
		return nil
	} else if !v.Valid {
		w.lengths = append(w.lengths, nullLength)
		return nil
	}
	start := w.size
	w.sum = 0
	w.put(binary.LittleEndian.AppendUint32(nil, magic))
	if w.typ.Kind.IsNested() {
		err = w.putCollection(v)
	} else {
		err = w.putBlob(v.S, true)
	}
	w.lengths = append(w.lengths, w.size-start+tailBytes)
	w.put(binary.LittleEndian.AppendUint64(nil, uint64(w.size-start+tailBytes)))
	_, writeErr := w.Write(binary.LittleEndian.AppendUint32(nil, w.sum))
	return errors.Join(err, writeErr)
}

// putBlob checks a copied record against its checksum if it is alone in the new one, whose sum is then the same.
func (w *Writer) putBlob(data string, alone bool) error {
	d, is := ParseDescriptor(data)
	if !is {
		w.put(value.Bytes(data))
		return nil
	}
	file, section, err := d.Open(w.open)
	if err != nil {
		return err
	}
	if _, err := io.Copy(w, section); err != nil {
		return fmt.Errorf("copy %s: %w", d.URI, err)
	}
	tail, err := wire.Read(file, d.Offset+section.Size(), tailBytes)
	if isRecord := err == nil && alone && d.Offset >= headBytes && (&wire.Cursor{Rest: tail.Rest}).Int(8) == section.Size()+headBytes+tailBytes; isRecord && !sumFits(w.sum, tail.Rest) {
		return fmt.Errorf("%s is damaged; restore it from a backup: %w", d.URI, errChecksum)
	}
	return nil
}

// sumFits takes the sum of a record up to its tail. Older writers leave the length out of it.
func sumFits(sum uint32, tail []byte) bool {
	stored := binary.LittleEndian.Uint32(tail[8:])
	return stored == sum || stored == crc32.Update(sum, crc32.IEEETable, tail[:8])
}

// Close finishes the file.
func (w *Writer) Close() error {
	index := wire.AppendDeltas(nil, w.lengths)
	w.put(append(binary.LittleEndian.AppendUint32(index, uint32(len(index))), version))
	return w.out.Flush()
}

// Reader reads the rows of one file, in any order.
type Reader struct {
	file             wire.File
	lengths, offsets []int64
}

// NewReader reads the index of a file that must have some rows.
func NewReader(file wire.File, rows int64) (*Reader, error) {
	footer, err := wire.Read(file, file.Size()-footerBytes, footerBytes)
	if err != nil {
		return nil, err
	}
	indexBytes := footer.Int(4)
	end := file.Size() - footerBytes - indexBytes
	index, err := wire.Read(file, end, indexBytes)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, lengths: index.Deltas(index.Rest)}
	offset := int64(0)
	for _, length := range r.lengths {
		index.Failed = index.Failed || length < placeholder || length > end-offset || (length >= 0 && length < headBytes+tailBytes)
		r.offsets = append(r.offsets, offset)
		offset += max(0, length)
	}
	index.Failed = index.Failed || footer.Int(1) != version || offset != end || int64(len(r.lengths)) != rows
	return r, index.Err()
}

// Has reports whether the file decides a row's value, which may be NULL.
func (r *Reader) Has(row int64) bool { return r.lengths[row] != placeholder }

// Describe returns the descriptor of a row that the file has, given the file's location.
func (r *Reader) Describe(row int64, uri string) value.Value {
	if r.lengths[row] == nullLength {
		return value.Value{}
	}
	return Descriptor{uri, r.offsets[row] + headBytes, r.lengths[row] - headBytes - tailBytes}.Value()
}

// Value returns the whole value of such a row.
func (r *Reader) Value(row int64, t *schema.Type) (value.Value, error) {
	if r.lengths[row] == nullLength {
		return value.Value{}, nil
	}
	record, err := wire.Read(r.file, r.offsets[row], r.lengths[row])
	if err != nil {
		return value.Value{}, err
	}
	if tail := record.TakeLast(tailBytes); !sumFits(crc32.ChecksumIEEE(record.Rest), tail.Rest) || record.Int(headBytes) != magic {
		return value.Value{}, errChecksum
	} else if !t.Kind.IsNested() {
		return value.Text(value.View(record.Rest)), nil
	}
	return parseCollection(record, t), record.Err()
}
