package lsm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sync/errgroup"

	"merger/internal/base/disk"
	"merger/internal/value"
)

// A spill's file has one section for each bucket. A section is a series of blocks, and a block holds whole events:
//
//	length of the block (4 bytes)  CRC-32C of the events (4 bytes)  events
//
// Nothing about a block is kept in memory, so a spill takes the same memory whatever its size.

const (
	blockHeaderBytes = 8
	// A reader holds one block of each spill. Spills are as small as the memory is, so they get small blocks too.
	spillBytesPerBlockByte = 2048
	blockBytesMin          = 8 << 10
	blockBytesMax          = 32 << 10
	// chunkBytes is the size at which the blocks that have been gathered are written to the file.
	chunkBytes = 256 << 10
)

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("a block fails its checksum")
)

// spill is a temporary file of events, which are rows on their way to a table. The events are sorted within each
// bucket. The file is unlinked as soon as it is created, so a crash leaves nothing behind.
type spill struct {
	folder   string
	file     *os.File
	sections map[value.BucketID]*spillSection
	// blockBytes is the size that no block exceeds, unless it holds a single event.
	blockBytes int
	// fileBytes is the room of all sections together.
	fileBytes int64
}

// spillSection is one bucket's events in a spill.
type spillSection struct {
	eventSummary
	// start and end are offsets in the file.
	start, end int64
	// keys is the number of distinct keys.
	keys int64
}

// eventSummary describes some events of one bucket.
type eventSummary struct {
	events int
	// bytes is at least the size of the encoded events.
	bytes int64
	// hasIrrevocable is set if an event may have a role that is not revocable.
	hasIrrevocable bool
}

func (s *eventSummary) add(other eventSummary) {
	s.events += other.events
	s.bytes += other.bytes
	s.hasIrrevocable = s.hasIrrevocable || other.hasIrrevocable
}

// create opens the file for events that take some bytes in memory.
func (s *spill) create(folder string, memoryBytes int64) (err error) {
	s.folder = folder
	s.sections = map[value.BucketID]*spillSection{}
	s.blockBytes = blockBytesMin
	for s.blockBytes < blockBytesMax && int64(s.blockBytes) < memoryBytes/spillBytesPerBlockByte {
		s.blockBytes *= 2
	}
	s.file, err = os.CreateTemp(folder, "events-")
	if err != nil {
		return s.wrap(err)
	}
	return s.wrap(os.Remove(s.file.Name()))
}

// addSection reserves room in the file, so that the sections can be written in parallel.
func (s *spill) addSection(id value.BucketID, summary eventSummary) *spillSection {
	section := &spillSection{eventSummary: summary, start: s.fileBytes, end: s.fileBytes}
	s.sections[id] = section
	// The events of two neighbouring blocks would not have fitted into one block.
	blocksMax := 2*summary.bytes/int64(s.blockBytes-blockHeaderBytes) + 1
	s.fileBytes += summary.bytes + blocksMax*blockHeaderBytes
	return section
}

// write sorts the events of an arena into the spill.
func (s *spill) write(memory *arena, folder string) error {
	if err := s.create(folder, memory.bytes()); err != nil {
		return err
	}
	var writers errgroup.Group
	writers.SetLimit(runtime.GOMAXPROCS(0))
	for id, bucket := range memory.index {
		if len(bucket.refs) == 0 {
			continue
		}
		section := s.addSection(id, bucket.summary())
		writers.Go(func() error {
			section.keys = memory.sort(bucket)
			sorted := cursor{arena: memory, refs: bucket.refs}
			w := s.newSectionWriter(section)
			for i := range bucket.refs {
				w.add(sorted.eventInArena(i))
			}
			return w.finish()
		})
	}
	return writers.Wait()
}

// merge writes the events of other spills, which are given in the order of their arrival, into the spill.
func (s *spill) merge(inputs []*spill) error {
	if err := s.create(inputs[0].folder, 0); err != nil {
		return err
	}
	merged := Buffer{spills: inputs}
	summaries := map[value.BucketID]eventSummary{}
	merged.summarize(summaries)
	for id, summary := range summaries {
		section := s.addSection(id, summary)
		w := s.newSectionWriter(section)
		events := merged.Sorted(id, 0)
		for events.nextKey() != nil {
			section.keys++
			for event := events.nextEncoded(); event != nil; event = events.nextEncoded() {
				w.add(event)
			}
		}
		if err := errors.Join(w.finish(), events.Err()); err != nil {
			return err
		}
	}
	return nil
}

// sectionWriter writes the sorted events of one section. It must be finished.
type sectionWriter struct {
	spill   *spill
	section *spillSection
	// chunk holds the blocks that are not written yet. The last of them is open, and begins at blockStart.
	chunk      []byte
	blockStart int
	err        error
}

func (s *spill) newSectionWriter(section *spillSection) *sectionWriter {
	chunk := bytePool.Get(chunkBytes + blockBytesMax)
	return &sectionWriter{spill: s, section: section, chunk: chunk[:blockHeaderBytes]}
}

func (w *sectionWriter) add(event []byte) {
	blockBytes := len(w.chunk) - w.blockStart
	if blockBytes+len(event) > w.spill.blockBytes && blockBytes > blockHeaderBytes {
		w.endBlock()
		if len(w.chunk) >= chunkBytes {
			w.writeChunk()
		}
		w.blockStart = len(w.chunk)
		w.chunk = append(w.chunk, make([]byte, blockHeaderBytes)...)
	}
	w.chunk = append(w.chunk, event...)
}

func (w *sectionWriter) endBlock() {
	block := w.chunk[w.blockStart:]
	binary.LittleEndian.PutUint32(block, uint32(len(block)))
	binary.LittleEndian.PutUint32(block[4:], crc32.Checksum(block[blockHeaderBytes:], castagnoli))
}

func (w *sectionWriter) writeChunk() {
	if w.err == nil {
		_, w.err = w.spill.file.WriteAt(w.chunk, w.section.end)
	}
	w.section.end += int64(len(w.chunk))
	w.chunk = w.chunk[:0]
}

func (w *sectionWriter) finish() error {
	w.endBlock()
	w.writeChunk()
	bytePool.Put(w.chunk)
	return w.spill.wrap(w.err)
}

// readBlock returns the block at an offset in a section, with its header, in memory from bytePool.
func (s *spill) readBlock(section *spillSection, offset int64) ([]byte, error) {
	bytesMax := section.end - offset
	block := bytePool.Get(int(min(int64(s.blockBytes), bytesMax)))
	if _, err := s.file.ReadAt(block, offset); err != nil {
		return nil, s.wrap(err)
	}
	length := int64(binary.LittleEndian.Uint32(block))
	if length <= blockHeaderBytes || length > bytesMax {
		return nil, s.wrap(errChecksum)
	}
	if length > int64(len(block)) {
		bytePool.Put(block)
		block = bytePool.Get(int(length))
		if _, err := s.file.ReadAt(block, offset); err != nil {
			return nil, s.wrap(err)
		}
	}
	block = block[:length]
	if crc32.Checksum(block[blockHeaderBytes:], castagnoli) != binary.LittleEndian.Uint32(block[4:]) {
		return nil, s.wrap(errChecksum)
	}
	return block, nil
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
