package lsm

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/value"
)

// A position index maps the sequence number of each row in a compacted data file to the row's position in that file.
// The position is needed to mark the row in the file's deletion vector when the row is replaced. The copy of a row in
// Pebble holds its sequence number and not its position. Compaction keeps sequence numbers, so compacting a table
// writes new position indexes and changes no row in Pebble.
//
// An index is stored in blocks, each under the highest sequence number in the block. An entry of a block is a sequence
// number (8 bytes) and a position (4 bytes).
const (
	indexBlockEntries = 1024
	indexEntryBytes   = 12
	// indexKeySuffixBytes is what follows the file's name in a block's key: a zero byte and a sequence number.
	indexKeySuffixBytes = 1 + 8
)

// ErrNoIndex says that a file has not been indexed.
var ErrNoIndex = errors.New("the file has no position index")

// indexKeys returns the range of a file's index. The range's start is the prefix of each block's key.
func (s *State) indexKeys(file string) pebble.KeyRange {
	name := slices.Clip(append(s.spaceKey(positionsSpace), file...))
	return pebble.KeyRange{Start: slices.Clip(append(name, 0)), End: append(name, 1)}
}

// PositionsBuilder builds the position indexes of files, one after another. A file may have any number of rows, so they
// go through an external sort. It serves one goroutine, and must be released.
type PositionsBuilder struct {
	state  *State
	sorter Sorter
	writer *SorterWriter
	// row stands for a row in the sorter. Its key is the sequence number, and its Origin.Offset the position.
	row value.Event
	key [8]byte
}

// NewPositionsBuilder returns a builder that takes about bytesMax of memory at most.
func (s *State) NewPositionsBuilder(bytesMax int64) *PositionsBuilder {
	b := &PositionsBuilder{state: s, sorter: Sorter{BytesMax: bytesMax, Folder: s.db.folder}}
	b.writer = b.sorter.NewWriter()
	return b
}

// Add adds a row of the current file.
func (b *PositionsBuilder) Add(sequence int64, position uint32) error {
	binary.BigEndian.PutUint64(b.key[:], uint64(sequence))
	b.row.Origin.Offset = int64(position)
	return b.writer.Add(value.BucketID{}, b.key[:], &b.row)
}

// Store stores the rows that have been added as the index of a file, and starts on the next file.
func (b *PositionsBuilder) Store(file string) error {
	defer b.Release()
	if err := b.writer.Flush(); err != nil {
		return err
	}
	prefix := b.state.indexKeys(file).Start
	index := b.state.newUpdate()
	defer index.discard()
	rows := b.sorter.Sorted(value.BucketID{}, 0)
	var block []byte
	for {
		block = appendIndexBlock(block[:0], rows)
		if len(block) == 0 {
			break
		}
		highest, _ := decodeIndexEntry(block[len(block)-indexEntryBytes:])
		if err := index.put(binary.BigEndian.AppendUint64(prefix, uint64(highest)), block); err != nil {
			return b.state.db.wrap(err)
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return b.state.db.wrap(index.apply())
}

// appendIndexBlock appends the entries of the next rows to an empty block, until the block is full.
func appendIndexBlock(block []byte, rows *Events) []byte {
	for len(block) < indexBlockEntries*indexEntryBytes {
		key := rows.NextKey()
		if key == nil {
			break
		}
		for row := rows.Next(); row != nil; row = rows.Next() {
			block = binary.LittleEndian.AppendUint64(block, binary.BigEndian.Uint64(key))
			block = binary.LittleEndian.AppendUint32(block, uint32(row.Origin.Offset))
		}
	}
	return block
}

// Release frees the memory and the temporary files.
func (b *PositionsBuilder) Release() { b.sorter.Release() }

// DropPositions deletes the index of a file.
func (s *State) DropPositions(file string) error { return s.db.wrap(s.db.deleteNow(s.indexKeys(file))) }

// IndexedFiles lists the files that have an index.
func (s *State) IndexedFiles() ([]string, error) {
	keys := s.spaceKeys(positionsSpace)
	blocks, err := s.db.newIterator(keys)
	if err != nil {
		return nil, s.db.wrap(err)
	}
	var files []string
	blocks.First()
	for blocks.Valid() {
		key := blocks.Key()
		file := string(key[len(keys.Start) : len(key)-indexKeySuffixBytes])
		files = append(files, file)
		blocks.SeekGE(s.indexKeys(file).End)
	}
	return files, s.db.wrap(blocks.Close())
}

// Positions calls visit for each wanted sequence number that a file holds. The wanted numbers must be sorted. If wanted
// is nil, Positions visits all rows of the file. It returns ErrNoIndex if the file has no index.
func (s *State) Positions(file string, wanted []int64, visit func(sequence int64, position uint32)) error {
	keys := s.indexKeys(file)
	blocks, err := s.db.newIterator(keys)
	if err != nil {
		return s.db.wrap(err)
	}
	blocks.First()
	if !blocks.Valid() && blocks.Error() == nil {
		return errors.Join(ErrNoIndex, blocks.Close())
	}
	if wanted == nil {
		for ; blocks.Valid(); blocks.Next() {
			for entry := range slices.Chunk(blocks.Value(), indexEntryBytes) {
				visit(decodeIndexEntry(entry))
			}
		}
	}
	for len(wanted) > 0 {
		blocks.SeekGE(binary.BigEndian.AppendUint64(keys.Start, uint64(wanted[0])))
		if !blocks.Valid() || len(blocks.Value()) == 0 {
			break
		}
		wanted = visitWanted(blocks.Value(), wanted, visit)
	}
	return s.db.wrap(blocks.Close())
}

// visitWanted merges a block with the wanted sequence numbers, and returns the numbers that lie beyond the block.
func visitWanted(block []byte, wanted []int64, visit func(sequence int64, position uint32)) []int64 {
	for len(block) > 0 && len(wanted) > 0 {
		sequence, position := decodeIndexEntry(block)
		if sequence < wanted[0] {
			block = block[indexEntryBytes:]
			continue
		}
		if sequence == wanted[0] {
			visit(sequence, position)
		}
		wanted = wanted[1:]
	}
	return wanted
}

func decodeIndexEntry(entry []byte) (sequence int64, position uint32) {
	return int64(binary.LittleEndian.Uint64(entry)), binary.LittleEndian.Uint32(entry[8:])
}
