package lsm

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"merger/internal/base/disk"
	"merger/internal/value"
)

const (
	// blockBytes is the size at which a block ends. A block holds whole events, and is read and checked as a unit.
	blockBytes = 32 << 10
	// chunkBytes is the size at which the blocks that have been gathered are written to the file.
	chunkBytes = pageBytes / 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// spill is a temporary file of events, which are rows on their way to a table. It has the events that one arena held in
// memory, sorted within each bucket. The file is unlinked as soon as it is created, so a crash leaves nothing behind.
type spill struct {
	folder   string
	file     *os.File
	sections map[value.BucketID]*spillSection

	// mu guards the end of the file, since the sections are written in parallel.
	mu        sync.Mutex
	fileBytes int64
}

// spillSection is one bucket's events in a spill. Its blocks may lie between those of other buckets.
type spillSection struct {
	blocks []block
	events int
	// keys is the number of distinct keys.
	keys int64
}

// block locates some events in a spill's file.
type block struct {
	offset   int64
	bytes    int
	checksum uint32
}

func (s *spill) write(memory *arena, folder string) (err error) {
	s.folder = folder
	s.sections = map[value.BucketID]*spillSection{}
	s.file, err = os.CreateTemp(folder, "events-")
	if err != nil {
		return s.wrap(err)
	}
	if err := os.Remove(s.file.Name()); err != nil {
		return s.wrap(err)
	}
	var writers errgroup.Group
	writers.SetLimit(runtime.GOMAXPROCS(0))
	for id, bucket := range memory.index {
		if len(bucket.refs) > 0 {
			section := &spillSection{events: len(bucket.refs)}
			s.sections[id] = section
			writers.Go(func() error { return s.writeSection(section, memory, bucket) })
		}
	}
	return s.wrap(writers.Wait())
}

// writeSection sorts a bucket's events, and writes them chunk by chunk.
func (s *spill) writeSection(section *spillSection, memory *arena, bucket *bucketRefs) error {
	page := pagePool.Get().(*[pageBytes]byte)
	defer pagePool.Put(page)
	section.keys = memory.sort(bucket)
	sorted := cursor{arena: memory, refs: bucket.refs}
	next := 0
	for next < section.events {
		chunk := page[:0]
		var blocks []block
		for next < section.events && len(chunk) < chunkBytes {
			start := len(chunk)
			for next < section.events && len(chunk)-start < blockBytes {
				chunk = append(chunk, sorted.eventInArena(next)...)
				next++
			}
			checksum := crc32.Checksum(chunk[start:], castagnoli)
			blocks = append(blocks, block{offset: int64(start), bytes: len(chunk) - start, checksum: checksum})
		}
		chunkOffset, err := s.append(chunk)
		if err != nil {
			return err
		}
		for _, written := range blocks {
			written.offset += chunkOffset
			section.blocks = append(section.blocks, written)
		}
	}
	return nil
}

func (s *spill) append(chunk []byte) (offset int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	offset = s.fileBytes
	s.fileBytes += int64(len(chunk))
	_, err = s.file.Write(chunk)
	return offset, err
}

// read returns a block's events, in dst if dst has room.
func (s *spill) read(dst []byte, wanted block) ([]byte, error) {
	dst = slices.Grow(dst[:0], wanted.bytes)[:wanted.bytes]
	_, err := s.file.ReadAt(dst, wanted.offset)
	if err == nil && crc32.Checksum(dst, castagnoli) != wanted.checksum {
		err = errors.New("a block fails its checksum")
	}
	return dst, s.wrap(err)
}

func (s *spill) close() {
	if s.file != nil {
		_ = s.file.Close() // The events are no longer needed.
	}
}

// wrap adds the folder and a remedy to an error, and returns nil for nil.
func (s *spill) wrap(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the state directory %s has been removed; start again, and nothing is lost", s.folder)
	}
	return fmt.Errorf("events that wait in the state directory %s: %w; %s", s.folder, err, disk.Hint)
}
