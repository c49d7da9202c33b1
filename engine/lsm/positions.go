package lsm

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/base/radix"
)

// A position index maps the sequence numbers of a compacted file's rows to their positions. Rows in Pebble hold only
// their sequence number, which compaction keeps, so moving rows between files rewrites none of them.
const (
	indexBlockEntries = 1024
	indexEntryBytes   = 12
)

func indexKey(file string, terminator byte) []byte {
	return append(append([]byte{'p'}, file...), terminator)
}

// SetPositions indexes a file. Each pair holds a row's sequence number and its position; they get sorted.
func (s *Store) SetPositions(file string, pairs []radix.Pair) error {
	radix.Sort(pairs, make([]radix.Pair, len(pairs)))
	u := s.newUpdate()
	defer u.Discard()
	var data []byte
	for block := range slices.Chunk(pairs, indexBlockEntries) {
		data = data[:0]
		for _, p := range block {
			data = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(data, p.Key), uint32(p.Ref))
		}
		if err := u.put(binary.BigEndian.AppendUint64(indexKey(file, 0), block[len(block)-1].Key), data); err != nil {
			return s.wrap(err)
		}
	}
	return u.apply()
}

// DropPositions forgets a file's index.
func (s *Store) DropPositions(file string) error {
	return s.wrap(s.db.DeleteRange(indexKey(file, 0), indexKey(file, 1), pebble.NoSync))
}

// IndexedFiles lists the files that have an index.
func (s *Store) IndexedFiles() ([]string, error) {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte{'p'}, UpperBound: []byte{'p' + 1}})
	if err != nil {
		return nil, s.wrap(err)
	}
	var files []string
	for valid := it.First(); valid; valid = it.SeekGE(indexKey(files[len(files)-1], 1)) {
		files = append(files, string(it.Key()[1:len(it.Key())-9]))
	}
	return files, s.wrap(it.Close())
}

// ErrNoIndex says that a file has not been indexed.
var ErrNoIndex = errors.New("the file has no position index")

// Positions calls visit with those of the sorted sequence numbers that a file holds, or with all of them if wanted is
// nil.
func (s *Store) Positions(file string, wanted []int64, visit func(sequence int64, position uint32)) error {
	prefix := slices.Clip(indexKey(file, 0))
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: indexKey(file, 1)})
	if err != nil {
		return s.wrap(err)
	}
	if !it.First() && it.Error() == nil {
		return errors.Join(ErrNoIndex, it.Close())
	}
	for ; wanted == nil && it.Valid(); it.Next() {
		for block := it.Value(); len(block) > 0; block = block[indexEntryBytes:] {
			visit(int64(binary.LittleEndian.Uint64(block)), binary.LittleEndian.Uint32(block[8:]))
		}
	}
	for len(wanted) > 0 && it.SeekGE(binary.BigEndian.AppendUint64(prefix, uint64(wanted[0]))) && len(it.Value()) > 0 {
		for block := it.Value(); len(block) > 0 && len(wanted) > 0; {
			switch sequence := int64(binary.LittleEndian.Uint64(block)); {
			case sequence < wanted[0]:
				block = block[indexEntryBytes:]
			case sequence == wanted[0]:
				visit(sequence, binary.LittleEndian.Uint32(block[8:]))
				fallthrough
			default:
				wanted = wanted[1:]
			}
		}
	}
	return s.wrap(it.Close())
}
