package lsm

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
)

// Pebble reads whole blocks to find one key, and its compactions copy each value many times. So it holds only where a row
// lies, unless that is short, and rows are appended to files of their bucket (BenchmarkUpdates).
const (
	inlineBytesMax = 48
	// An entry starts with one of these.
	inlineTag, pointerTag = 0, 1
)

// pointer is where a row lies.
type pointer struct {
	file, offset, bytes int64
	checksum            uint32
}

func (p pointer) appendTo(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(append(dst, pointerTag), p.checksum)
	return binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(dst, uint64(p.file)), uint64(p.offset)), uint64(p.bytes))
}

// pointerOf returns the zero pointer for an entry that holds its row.
func pointerOf(entry []byte) pointer {
	if entry[0] == inlineTag {
		return pointer{}
	}
	file, n := binary.Uvarint(entry[5:])
	offset, m := binary.Uvarint(entry[5+n:])
	bytes, _ := binary.Uvarint(entry[5+n+m:])
	return pointer{int64(file), int64(offset), int64(bytes), binary.LittleEndian.Uint32(entry[1:])}
}

const rowFilesFolder = "values"

func (s *Store) rowFilePath(id int64) string {
	return s.path(rowFilesFolder + "/" + strconv.FormatInt(id, 10))
}

func (s *Store) removeRowFiles(ids []int64) {
	for _, id := range ids {
		_ = os.Remove(s.rowFilePath(id)) // The next start tries again.
	}
}

var bufferPool = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, writeBytes) }}

// rowWriter appends the rows of one change to one file.
type rowWriter struct {
	file   *os.File
	buffer *bufio.Writer
	// account is the file's in the ledger.
	account *rowFile
}

func (s *Store) appendRows(account *rowFile) (*rowWriter, error) {
	file, err := os.OpenFile(s.rowFilePath(account.ID), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	w := &rowWriter{file, bufferPool.Get().(*bufio.Writer), account}
	w.buffer.Reset(io.NewOffsetWriter(file, account.Bytes))
	return w, nil
}

func (w *rowWriter) write(row []byte) (pointer, error) {
	a := w.account
	p := pointer{a.ID, a.Bytes, int64(len(row)), crc32.Checksum(row, castagnoli)}
	a.Bytes += p.bytes
	a.LiveBytes += p.bytes
	_, err := w.buffer.Write(row)
	return p, err
}

func (w *rowWriter) close() error {
	defer bufferPool.Put(w.buffer)
	return errors.Join(w.buffer.Flush(), w.file.Close())
}

// Each change has written its rows in key order, so a pass in that order reads some stretches of the files forwards, and
// may or may not skip much. A row is read by itself, unless its region is asked for again and again.
const (
	regionBytes = 16 << 10
	regionBits  = 7
	singleReads = 2
)

// region is the rest of one, from a row on. Data is empty during its single reads.
type region struct {
	file, number, offset int64
	reads                int
	data                 []byte
}

var regionPool = sync.Pool{New: func() any { return new([1 << regionBits]region) }}

// rowReader reads the rows of one bucket.
type rowReader struct {
	store   *Store
	files   map[int64]*os.File
	regions *[1 << regionBits]region
	single  []byte
}

// read returns a row, which is good until the next.
func (r *rowReader) read(p pointer) (row []byte, err error) {
	if r.regions == nil {
		r.files = map[int64]*os.File{}
		r.regions = regionPool.Get().(*[1 << regionBits]region)
	}
	const golden = 0x9e3779b97f4a7c15
	number := p.offset / regionBytes
	at := &r.regions[uint64(p.file<<32+number)*golden>>(64-regionBits)]
	if at.file != p.file || at.number != number {
		*at = region{file: p.file, number: number, data: at.data[:0]}
	}
	at.reads++
	switch {
	case at.reads <= singleReads || p.bytes > regionBytes/8:
		r.single, err = r.readAt(r.single, p, p.bytes)
		row = r.single
	case p.offset < at.offset || p.offset+p.bytes > at.offset+int64(len(at.data)):
		if cap(at.data) == 0 {
			at.data = make([]byte, 0, regionBytes+regionBytes/8)
		}
		at.offset = p.offset
		at.data, err = r.readAt(at.data, p, (number+1)*regionBytes+p.bytes-p.offset)
		row = at.data[:min(p.bytes, int64(len(at.data)))]
	default:
		row = at.data[p.offset-at.offset:][:p.bytes]
	}
	if errors.Is(err, fs.ErrNotExist) || (err == nil && crc32.Checksum(row, castagnoli) != p.checksum) {
		err = fmt.Errorf("%w: it is not in %s", errDamaged, r.store.rowFilePath(p.file))
	}
	return row, err
}

// readAt returns less than was asked for at the end of the file.
func (r *rowReader) readAt(dst []byte, p pointer, bytes int64) (_ []byte, err error) {
	file := r.files[p.file]
	if file == nil {
		file, err = os.Open(r.store.rowFilePath(p.file))
		if err != nil {
			return dst[:0], err
		}
		r.files[p.file] = file
	}
	dst = slices.Grow(dst[:0], int(bytes))[:bytes]
	n, err := file.ReadAt(dst, p.offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return dst[:n], err
}

func (r *rowReader) close() {
	for _, file := range r.files {
		_ = file.Close() // It was only read.
	}
	if r.regions != nil {
		for i := range r.regions {
			r.regions[i].file = 0
		}
		regionPool.Put(r.regions)
	}
	r.files = nil
	r.regions = nil
}
