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

// Pebble reads a whole block to find one key, and its compactions copy each value many times. So keys are separated
// from long values: a long row is appended to a row file of its bucket, and Pebble holds only a pointer to the row.
// BenchmarkUpdates measures the effect.

// inlineBytesMax is the length of the longest row that Pebble holds itself.
const inlineBytesMax = 48

// The first byte of a row's entry in Pebble says what follows.
const (
	inlineTag  = 0
	pointerTag = 1
)

// rowPointer locates a row in a row file.
type rowPointer struct {
	// file is the id of the row file. Ids start at 1.
	file     int64
	offset   int64
	bytes    int64
	checksum uint32
}

func (p rowPointer) appendTo(dst []byte) []byte {
	dst = append(dst, pointerTag)
	dst = binary.LittleEndian.AppendUint32(dst, p.checksum)
	dst = binary.AppendUvarint(dst, uint64(p.file))
	dst = binary.AppendUvarint(dst, uint64(p.offset))
	return binary.AppendUvarint(dst, uint64(p.bytes))
}

// pointerOf decodes an entry. It returns the zero pointer if the entry holds the row itself.
func pointerOf(entry []byte) rowPointer {
	if entry[0] == inlineTag {
		return rowPointer{}
	}
	checksum := binary.LittleEndian.Uint32(entry[1:])
	numbers := entry[5:]
	file, fileBytes := binary.Uvarint(numbers)
	offset, offsetBytes := binary.Uvarint(numbers[fileBytes:])
	rowBytes, _ := binary.Uvarint(numbers[fileBytes+offsetBytes:])
	return rowPointer{file: int64(file), offset: int64(offset), bytes: int64(rowBytes), checksum: checksum}
}

func (db *DB) rowFilePath(id int64) string {
	return db.path(rowFilesFolder + "/" + strconv.FormatInt(id, 10))
}

func (db *DB) removeRowFiles(files []rowFile) {
	for _, file := range files {
		_ = os.Remove(db.rowFilePath(file.ID)) // If this fails, the next start tries again.
	}
}

var writeBufferPool = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, writeBufferBytes) }}

// rowWriter appends the rows of one change, which is one atomic write to a bucket, to one row file.
type rowWriter struct {
	file   *os.File
	buffer *bufio.Writer
	// sizes is the file's entry in the list of row files that the change will store for the bucket. The writer keeps
	// the entry up to date.
	sizes *rowFile
}

func (db *DB) newRowWriter(sizes *rowFile) (*rowWriter, error) {
	file, err := os.OpenFile(db.rowFilePath(sizes.ID), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	buffer := writeBufferPool.Get().(*bufio.Writer)
	buffer.Reset(io.NewOffsetWriter(file, sizes.Bytes))
	return &rowWriter{file: file, buffer: buffer, sizes: sizes}, nil
}

func (w *rowWriter) write(row []byte) (rowPointer, error) {
	pointer := rowPointer{
		file:     w.sizes.ID,
		offset:   w.sizes.Bytes,
		bytes:    int64(len(row)),
		checksum: crc32.Checksum(row, castagnoli),
	}
	w.sizes.Bytes += pointer.bytes
	w.sizes.LiveBytes += pointer.bytes
	_, err := w.buffer.Write(row)
	return pointer, err
}

func (w *rowWriter) close() error {
	defer writeBufferPool.Put(w.buffer)
	flushErr := w.buffer.Flush()
	return errors.Join(flushErr, w.file.Close())
}

// Each change writes its rows in key order. A later pass in key order therefore moves forwards through several
// stretches of the files at once, and may need most rows of a stretch or very few. So the reader adapts its read-ahead:
// it divides files into regions, reads a region's first few rows one by one, and then reads the rest of the region.
const (
	regionBytes = 16 << 10
	// readsBeforeReadAhead is the number of rows of a region that are read one by one.
	readsBeforeReadAhead = 2
	// readAheadRowBytesMax is the length above which a row is always read by itself.
	readAheadRowBytesMax = regionBytes / 8
	// regionCacheBits is the logarithm of the number of regions that a reader remembers.
	regionCacheBits = 7
)

// region is a part of a row file that a reader has recently read from.
type region struct {
	file int64
	// number is the region's offset in the file, divided by regionBytes.
	number int64
	reads  int
	// data holds the bytes that were read ahead, which start at dataOffset in the file.
	data       []byte
	dataOffset int64
}

// regionCache is a direct-mapped cache: a hash of the file and the region's number picks the slot.
type regionCache [1 << regionCacheBits]region

var regionCachePool = sync.Pool{New: func() any { return new(regionCache) }}

// regionOf returns the region in which a row starts, and evicts the region that was in its slot.
func (c *regionCache) regionOf(pointer rowPointer) *region {
	const fibonacciMultiplier = 0x9e3779b97f4a7c15
	number := pointer.offset / regionBytes
	hash := uint64(pointer.file<<32+number) * fibonacciMultiplier
	slot := &c[hash>>(64-regionCacheBits)]
	if slot.file != pointer.file || slot.number != number {
		*slot = region{file: pointer.file, number: number, data: slot.data[:0]}
	}
	return slot
}

// rowReader reads rows from row files. It keeps the files open until it is closed, and can then be used again.
type rowReader struct {
	db      *DB
	files   map[int64]*os.File
	regions *regionCache
	// singleRow is the memory for a row that is read by itself.
	singleRow []byte
}

// read returns a row whose checksum is right. The row is valid until the next read.
func (r *rowReader) read(pointer rowPointer) ([]byte, error) {
	row, err := r.readUnchecked(pointer)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && crc32.Checksum(row, castagnoli) != pointer.checksum) {
		return nil, fmt.Errorf("%w: it is not in %s", errDamaged, r.db.rowFilePath(pointer.file))
	}
	return row, err
}

func (r *rowReader) readUnchecked(pointer rowPointer) (row []byte, err error) {
	if r.regions == nil {
		r.files = map[int64]*os.File{}
		r.regions = regionCachePool.Get().(*regionCache)
	}
	region := r.regions.regionOf(pointer)
	region.reads++
	if region.reads <= readsBeforeReadAhead || pointer.bytes > readAheadRowBytesMax {
		r.singleRow, err = r.readFrom(r.singleRow, pointer, pointer.bytes)
		return r.singleRow, err
	}
	start := pointer.offset - region.dataOffset
	if start >= 0 && start+pointer.bytes <= int64(len(region.data)) {
		return region.data[start:][:pointer.bytes], nil
	}
	if cap(region.data) == 0 {
		region.data = make([]byte, 0, regionBytes+readAheadRowBytesMax)
	}
	// Read one row's length beyond the region, since the region's last row usually ends in the next region.
	end := (region.number+1)*regionBytes + pointer.bytes
	region.dataOffset = pointer.offset
	region.data, err = r.readFrom(region.data, pointer, end-pointer.offset)
	return region.data[:min(pointer.bytes, int64(len(region.data)))], err
}

// readFrom reads bytes from the start of a row on, into dst if dst has room. It returns fewer at the end of the file.
func (r *rowReader) readFrom(dst []byte, pointer rowPointer, bytes int64) (_ []byte, err error) {
	file := r.files[pointer.file]
	if file == nil {
		file, err = os.Open(r.db.rowFilePath(pointer.file))
		if err != nil {
			return dst[:0], err
		}
		r.files[pointer.file] = file
	}
	dst = slices.Grow(dst[:0], int(bytes))[:bytes]
	n, err := file.ReadAt(dst, pointer.offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return dst[:n], err
}

func (r *rowReader) close() {
	for _, file := range r.files {
		_ = file.Close() // The file was only read.
	}
	if r.regions != nil {
		for i := range r.regions {
			r.regions[i].file = 0
		}
		regionCachePool.Put(r.regions)
	}
	r.files = nil
	r.regions = nil
}
