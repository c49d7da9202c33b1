// Package blobfile reads and writes Paimon's blob files. A blob file holds one BLOB column for a range of rows. The
// column may also be an ARRAY or a MAP of blobs.
//
// The file has these parts, with sizes in bytes. Numbers are little-endian.
//
//	records   one for each row with a value: magic (4), payload, the record's length (8), CRC-32 of all three (4)
//	index     the length of each row's record, delta-encoded; a row without a record has nullLength or unchangedLength
//	footer    the index's length (4), version (1)
//
// A payload is a blob's bytes, or an encoded ARRAY or MAP. Several files may cover the same rows. A row that has
// unchangedLength in a newer file keeps its value from an older file. A descriptor is a value that stands for a blob,
// and points to a range of bytes in some file.
//
// A Writer is not safe for concurrent use.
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
	magic   = 1481511375
	version = 1

	// headBytes is the size of the magic before a record's payload.
	headBytes = 4
	// tailBytes is the size of the length and checksum after a record's payload.
	tailBytes   = 12
	footerBytes = 5

	// nullLength stands in the index for a row whose value is NULL.
	nullLength = -1
	// unchangedLength stands in the index for a row whose value is in an older blob file.
	unchangedLength = -2
)

var errChecksum = errors.New("a blob fails its checksum")

// Opener opens the file at a descriptor's URI. The caller does not close the file.
type Opener func(uri string) (wire.File, error)

// Writer writes one blob file.
type Writer struct {
	out  *bufio.Writer
	typ  *schema.Type
	open Opener
	// lengths is the index so far.
	lengths []int64
	size    int64
	// checksum is the CRC-32 of the current record so far.
	checksum uint32
}

// NewWriter returns a Writer for a column of the given type. It uses open to read the files that descriptors point
// into.
func NewWriter(out io.Writer, t *schema.Type, open Opener) *Writer {
	return &Writer{out: bufio.NewWriterSize(out, 256<<10), typ: t, open: open}
}

// Rows returns the number of rows written.
func (w *Writer) Rows() int64 { return int64(len(w.lengths)) }

// Size returns the number of bytes written.
func (w *Writer) Size() int64 { return w.size }

// Write appends bytes to the current record. It exists so that io.Copy can stream a blob into the file.
func (w *Writer) Write(p []byte) (int, error) {
	w.size += int64(len(p))
	w.checksum = crc32.Update(w.checksum, crc32.IEEETable, p)
	return w.out.Write(p)
}

// put is Write without the error. A bufio.Writer remembers its first error, and returns it from every later call.
func (w *Writer) put(p []byte) { _, _ = w.Write(p) }

// Add adds a row. If v is value.Unchanged, the index records that an older file has the row's value. For a descriptor,
// the blob that it points to is copied into the file.
func (w *Writer) Add(v value.Value) (err error) {
	if v == value.Unchanged {
		w.lengths = append(w.lengths, unchangedLength)
		return nil
	}
	if !v.Valid {
		w.lengths = append(w.lengths, nullLength)
		return nil
	}
	start := w.size
	w.checksum = 0
	w.put(binary.LittleEndian.AppendUint32(nil, magic))
	if w.typ.Kind.IsNested() {
		err = w.putCollection(v)
	} else {
		err = w.putBlob(v.S, true)
	}
	length := w.size - start + tailBytes
	w.lengths = append(w.lengths, length)
	w.put(binary.LittleEndian.AppendUint64(nil, uint64(length)))
	_, writeErr := w.Write(binary.LittleEndian.AppendUint32(nil, w.checksum))
	return errors.Join(err, writeErr)
}

// putBlob writes a blob's bytes, which it copies from another file if data is a descriptor. The flag isWholePayload is
// false if the blob is a member of an ARRAY or a MAP, and so only a part of its record's payload.
func (w *Writer) putBlob(data string, isWholePayload bool) error {
	descriptor, isDescriptor := ParseDescriptor(data)
	if !isDescriptor {
		w.put(value.Bytes(data))
		return nil
	}
	file, section, err := descriptor.Open(w.open)
	if err != nil {
		return err
	}
	if _, err := io.Copy(w, section); err != nil {
		return fmt.Errorf("copy %s: %w", descriptor.URI, err)
	}
	// If the blob is the payload of a record in another blob file, both records must have the same checksum. Comparing
	// the two keeps a damaged blob from being copied under a new, valid checksum.
	tail, isRecord := readRecordTail(file, descriptor.Offset, section.Size())
	if isRecord && isWholePayload && !checksumMatches(w.checksum, tail) {
		return fmt.Errorf("%s is damaged; restore it from a backup: %w", descriptor.URI, errChecksum)
	}
	return nil
}

// readRecordTail returns the bytes after a range of a file, and whether they show that the range is a record's payload.
func readRecordTail(file wire.File, offset, length int64) (tail []byte, isRecord bool) {
	cursor, err := wire.Read(file, offset+length, tailBytes)
	if err != nil || offset < headBytes {
		return nil, false
	}
	tail = cursor.Rest
	return tail, cursor.Int(8) == headBytes+length+tailBytes
}

// checksumMatches compares the CRC-32 of a record's magic and payload with the checksum in the record's tail. merger
// and current versions of Paimon also include the record's length in the stored checksum, and older writers do not.
// Both forms are accepted.
func checksumMatches(checksum uint32, tail []byte) bool {
	stored := binary.LittleEndian.Uint32(tail[8:])
	return stored == checksum || stored == crc32.Update(checksum, crc32.IEEETable, tail[:8])
}

// Close writes the index and the footer. It does not close the underlying writer.
func (w *Writer) Close() error {
	index := wire.AppendDeltas(nil, w.lengths)
	w.put(index)
	w.put(binary.LittleEndian.AppendUint32(nil, uint32(len(index))))
	w.put([]byte{version})
	return w.out.Flush()
}

// Reader reads the rows of one blob file, in any order.
type Reader struct {
	file wire.File
	// lengths is the file's index.
	lengths []int64
	// offsets holds the offset of each row's record.
	offsets []int64
}

// NewReader reads a blob file's index. It fails unless the file has the given number of rows.
func NewReader(file wire.File, rows int64) (*Reader, error) {
	footer, err := wire.Read(file, file.Size()-footerBytes, footerBytes)
	if err != nil {
		return nil, err
	}
	indexBytes := footer.Int(4)
	storedVersion := footer.Int(1)
	recordsEnd := file.Size() - footerBytes - indexBytes
	index, err := wire.Read(file, recordsEnd, indexBytes)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file, lengths: index.Deltas(index.Rest)}
	offset := int64(0)
	for _, length := range r.lengths {
		r.offsets = append(r.offsets, offset)
		if length == nullLength || length == unchangedLength {
			continue
		}
		index.Require(length >= headBytes+tailBytes && length <= recordsEnd-offset)
		offset += length
	}
	index.Require(storedVersion == version && offset == recordsEnd && int64(len(r.lengths)) == rows)
	return r, index.Err()
}

// Has reports whether this file holds a row's value, which may be NULL. If it does not, an older file does.
func (r *Reader) Has(row int64) bool { return r.lengths[row] != unchangedLength }

// Describe returns a descriptor of a row's blob, or NULL. Has must be true for the row, and uri is this file's
// location.
func (r *Reader) Describe(row int64, uri string) value.Value {
	if r.lengths[row] == nullLength {
		return value.Value{}
	}
	return Descriptor{uri, r.offsets[row] + headBytes, r.lengths[row] - headBytes - tailBytes}.Value()
}

// Value reads a row's whole value into memory. Has must be true for the row.
func (r *Reader) Value(row int64, t *schema.Type) (value.Value, error) {
	if r.lengths[row] == nullLength {
		return value.Value{}, nil
	}
	record, err := wire.Read(r.file, r.offsets[row], r.lengths[row])
	if err != nil {
		return value.Value{}, err
	}
	tail := record.TakeLast(tailBytes)
	checksum := crc32.ChecksumIEEE(record.Rest)
	storedMagic := record.Int(headBytes)
	if !checksumMatches(checksum, tail.Rest) || storedMagic != magic {
		return value.Value{}, errChecksum
	}
	if !t.Kind.IsNested() {
		return value.Text(value.View(record.Rest)), nil
	}
	collection := parseCollection(record, t)
	return collection, record.Err()
}
