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

	"merger/internal/paimon"
	"merger/internal/storage"
)

// A spill is read in blocks of whole events, and written in larger pieces.
const (
	blockBytes = 32 << 10
	pieceBytes = pageBytes / 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// spill is a heap's events in a file, sorted within each bucket. The file has no name, so a crash leaves nothing behind.
type spill struct {
	folder   string
	file     *os.File
	sections map[paimon.BucketID]*section

	mu    sync.Mutex
	bytes int64
}

// section is one bucket's events in a spill.
type section struct {
	blocks []block
	events int
	keys   int64
}

type block struct {
	offset   int64
	bytes    int
	checksum uint32
}

func (s *spill) write(h *heap, folder string) (err error) {
	s.folder = folder
	s.sections = map[paimon.BucketID]*section{}
	s.file, err = os.CreateTemp(folder, "events-")
	if err != nil {
		return s.wrap(err)
	}
	if err := os.Remove(s.file.Name()); err != nil {
		return s.wrap(err)
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for id, p := range h.buckets {
		if len(p.refs) > 0 {
			section := &section{events: len(p.refs)}
			s.sections[id] = section
			group.Go(func() error { return s.writeSection(section, h, p) })
		}
	}
	return s.wrap(group.Wait())
}

func (s *spill) writeSection(section *section, h *heap, p *pile) error {
	page := pagePool.Get().(*[pageBytes]byte)
	defer pagePool.Put(page)
	section.keys = h.sort(p)
	c := cursor{heap: h, refs: p.refs}
	for i := 0; i < len(p.refs); {
		piece := page[:0]
		first := len(section.blocks)
		for i < len(p.refs) && len(piece) < pieceBytes {
			start := len(piece)
			for ; i < len(p.refs) && len(piece)-start < blockBytes; i++ {
				piece = append(piece, c.inHeap(i)...)
			}
			section.blocks = append(section.blocks, block{int64(start), len(piece) - start, crc32.Checksum(piece[start:], castagnoli)})
		}
		offset, err := s.append(piece)
		if err != nil {
			return err
		}
		for i := first; i < len(section.blocks); i++ {
			section.blocks[i].offset += offset
		}
	}
	return nil
}

func (s *spill) append(piece []byte) (offset int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	offset = s.bytes
	s.bytes += int64(len(piece))
	_, err = s.file.Write(piece)
	return offset, err
}

// read returns a block, in dst if that has room.
func (s *spill) read(dst []byte, b block) ([]byte, error) {
	dst = slices.Grow(dst[:0], b.bytes)[:b.bytes]
	_, err := s.file.ReadAt(dst, b.offset)
	if err == nil && crc32.Checksum(dst, castagnoli) != b.checksum {
		err = errors.New("a block fails its checksum")
	}
	return dst, s.wrap(err)
}

func (s *spill) close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing of it is needed.
	}
}

func (s *spill) wrap(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the state directory %s has been removed; start again, and nothing is lost", s.folder)
	}
	return fmt.Errorf("events that wait in the state directory %s: %w; %s", s.folder, err, storage.DiskHint)
}
