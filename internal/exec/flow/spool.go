package flow

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"

	"merger/internal/base/disk"
)

// spoolMemoryBytes is the size at which a spool moves its rows to its file. Tests lower it.
var spoolMemoryBytes = 256 << 10

// sideRow is a row of one side of a join, before and after a run. Its bytes belong to whatever has returned it.
type sideRow struct {
	// id is empty if the side has at most one row for each join key.
	id []byte
	// oldCells and newCells are rows that value.AppendCells has encoded, or nil.
	oldCells, newCells []byte
	isChanged          bool
}

// spool is a list of rows that can be read any number of times. A long list is kept in a temporary file. The zero
// spool is empty, but needs a folder.
type spool struct {
	folder string
	count  int
	// tail holds the rows after those in the file.
	tail []byte
	// file is nil until it is needed. It is unlinked at once, so a crash leaves nothing behind.
	file      *os.File
	fileBytes int64
	chunks    []spoolChunk

	// The fields below belong to the one reading that can be in progress.

	// unread is the rest of the current chunk, or of the tail.
	unread []byte
	// nextChunk is an index in chunks. The tail counts as one more chunk.
	nextChunk int
	loaded    []byte
	current   sideRow
	err       error
}

// spoolChunk locates some whole rows in a spool's file.
type spoolChunk struct {
	offset   int64
	bytes    int
	checksum uint32
}

func (s *spool) clear() {
	s.count = 0
	s.tail = s.tail[:0]
	s.fileBytes = 0
	s.chunks = s.chunks[:0]
}

// add copies a row. Each of its three parts is encoded as 0 if it is nil, or else as its length + 1 and its bytes. A
// row that is unchanged leaves out its new cells, and starts with 0 instead of 1.
func (s *spool) add(row *sideRow) error {
	s.count++
	if row.isChanged {
		s.tail = appendPart(appendPart(appendPart(append(s.tail, 1), row.id), row.oldCells), row.newCells)
	} else {
		s.tail = appendPart(appendPart(append(s.tail, 0), row.id), row.oldCells)
	}
	if len(s.tail) < spoolMemoryBytes {
		return nil
	}
	return s.explain(s.writeChunk())
}

func appendPart(dst, part []byte) []byte {
	if part == nil {
		return append(dst, 0)
	}
	return append(binary.AppendUvarint(dst, uint64(len(part)+1)), part...)
}

func cutPart(data []byte) (part, rest []byte) {
	length, size := binary.Uvarint(data)
	if length == 0 {
		return nil, data[size:]
	}
	end := size + int(length) - 1
	return data[size:end], data[end:]
}

func (s *spool) writeChunk() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp(s.folder, "rows-")
		if err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	if _, err := s.file.WriteAt(s.tail, s.fileBytes); err != nil {
		return err
	}
	s.chunks = append(s.chunks, spoolChunk{s.fileBytes, len(s.tail), crc32.ChecksumIEEE(s.tail)})
	s.fileBytes += int64(len(s.tail))
	s.tail = s.tail[:0]
	return nil
}

// rewind starts a reading, before the first row.
func (s *spool) rewind() {
	s.unread = nil
	s.nextChunk = 0
}

// next moves current to the next row, and reports whether there is one. After false, check err.
func (s *spool) next() bool {
	if len(s.unread) == 0 && !s.load() {
		return false
	}
	row := &s.current
	row.isChanged = s.unread[0] == 1
	row.id, s.unread = cutPart(s.unread[1:])
	row.oldCells, s.unread = cutPart(s.unread)
	row.newCells = row.oldCells
	if row.isChanged {
		row.newCells, s.unread = cutPart(s.unread)
	}
	return true
}

// load moves to the next chunk, or to the tail, and reports whether it has rows.
func (s *spool) load() bool {
	index := s.nextChunk
	s.nextChunk++
	if index >= len(s.chunks) {
		if index == len(s.chunks) {
			s.unread = s.tail
		}
		return len(s.unread) > 0
	}
	chunk := s.chunks[index]
	s.loaded = slices.Grow(s.loaded[:0], chunk.bytes)[:chunk.bytes]
	_, err := s.file.ReadAt(s.loaded, chunk.offset)
	if err == nil && crc32.ChecksumIEEE(s.loaded) != chunk.checksum {
		err = errors.New("a temporary file fails its checksum")
	}
	if err != nil {
		s.err = s.explain(err)
		return false
	}
	s.unread = s.loaded
	return true
}

func (s *spool) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the rows of one join key, which wait in %s: %w; %s", s.folder, err, disk.Hint)
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // The rows are no longer needed.
	}
}
