package keyless

import (
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"merger/internal/expr"
	"merger/internal/value"
)

// A record is the place of an earlier one with the same key (8 bytes), its number, and its key and its cells, each after
// its length (uvarints). A place is a page and an offset in it, plus one. A slot has some bits of the hash above a place.
const (
	offsetBits = 20
	placeBits  = 44
	placeMask  = 1<<placeBits - 1
	// slotBytes is a row's share of the slots, a third of which stay empty.
	slotBytes = 12
)

// hashTable holds a source's rows. They are all added, then indexed, and then read by any number of goroutines. Unlike a
// map, it has no pointer for the collector to follow, and lets a batch's cache misses overlap.
type hashTable struct {
	pages      [][]byte
	pagesBytes int64
	rows       int64
	slots      []uint64
}

type record struct {
	candidate
	key []byte
}

func (t *hashTable) bytes() int64 { return t.pagesBytes + slotBytes*t.rows }

func (t *hashTable) add(key, cells []byte) {
	size := 8 + 3*binary.MaxVarintLen64 + len(key) + len(cells)
	last := len(t.pages) - 1
	if last < 0 || len(t.pages[last])+size > 1<<offsetBits {
		t.pages = append(t.pages, make([]byte, 0, max(size, 1<<offsetBits)))
		last++
		t.pagesBytes += int64(cap(t.pages[last]))
	}
	page := binary.AppendUvarint(binary.LittleEndian.AppendUint64(t.pages[last], 0), uint64(t.rows))
	page = append(binary.AppendUvarint(page, uint64(len(key))), key...)
	t.pages[last] = append(binary.AppendUvarint(page, uint64(len(cells))), cells...)
	t.rows++
}

// from returns the rest of a page from a record on.
func (t *hashTable) from(place uint64) []byte {
	return t.pages[(place-1)>>offsetBits][(place-1)&(1<<offsetBits-1):]
}

func cutRecord(data []byte) (r record, rest []byte) {
	number, n := binary.Uvarint(data[8:])
	r.number = int64(number)
	r.key, rest = value.CutSized(data[8+n:])
	r.cells, rest = value.CutSized(rest)
	return r, rest
}

func (t *hashTable) each(visit func(record) error) error {
	for _, page := range t.pages {
		for len(page) > 0 {
			r, rest := cutRecord(page)
			page = rest
			if err := visit(r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *hashTable) home(hash uint64) int {
	at, _ := bits.Mul64(hash, uint64(len(t.slots)))
	return int(at)
}

// find returns the slot of a key, which is empty if no row has it.
func (t *hashTable) find(hash uint64, key []byte) *uint64 {
	for at := t.home(hash); ; at++ {
		if at == len(t.slots) {
			at = 0
		}
		slot := &t.slots[at]
		if *slot == 0 {
			return slot
		} else if *slot&^placeMask == hash<<placeBits {
			if r, _ := cutRecord(t.from(*slot & placeMask)); string(r.key) == string(key) {
				return slot
			}
		}
	}
}

// warm touches the slots of some hashes, and returns their sum so that the loads stay.
func (t *hashTable) warm(hashes []uint64) (warmth uint64) {
	for _, hash := range hashes {
		warmth += t.slots[t.home(hash)]
	}
	return warmth
}

func (t *hashTable) index() (warmth uint64) {
	t.slots = make([]uint64, t.rows*slotBytes/8+1)
	var hashes, places [batchRows]uint64
	var keys [batchRows][]byte
	for number, page := range t.pages {
		for rest := page; len(rest) > 0; {
			count := 0
			for ; count < batchRows && len(rest) > 0; count++ {
				places[count] = uint64(number)<<offsetBits + uint64(len(page)-len(rest)) + 1
				r, next := cutRecord(rest)
				hashes[count] = xxhash.Sum64(r.key)
				keys[count] = r.key
				rest = next
			}
			warmth += t.warm(hashes[:count])
			for i, place := range places[:count] {
				slot := t.find(hashes[i], keys[i])
				binary.LittleEndian.PutUint64(t.from(place), *slot&placeMask)
				*slot = hashes[i]<<placeBits | place
			}
		}
	}
	return warmth
}

// hashMatcher looks up a batch's keys together.
type hashMatcher struct {
	table *hashTable
	key   []*expr.Expr

	env  expr.Env
	data []byte
	// keys has nil for a row that can match none.
	keys   [batchRows][]byte
	hashes [batchRows]uint64
	found  []candidate
	warmth uint64
}

func (m *hashMatcher) prepare(b *batch) error {
	t := m.table
	m.data = append(m.data[:0], 0) // So that an empty key is not nil.
	for i := range b.rows {
		m.keys[i] = nil
		m.env.Row = b.row(i)
		if b.masked[i] {
			continue
		}
		start := len(m.data)
		var matchable bool
		m.data, matchable = appendKey(m.data, m.key, &m.env, nil)
		if matchable {
			m.keys[i] = m.data[start:]
			m.hashes[i] = xxhash.Sum64(m.data[start:])
		}
	}
	m.warmth += t.warm(m.hashes[:b.rows])
	for _, hash := range m.hashes[:b.rows] {
		for at := t.home(hash); at < len(t.slots) && t.slots[at] != 0; at++ {
			if t.slots[at]&^placeMask == hash<<placeBits {
				m.warmth += uint64(t.from(t.slots[at] & placeMask)[8])
				break
			}
		}
	}
	return m.env.Err
}

func (m *hashMatcher) candidates(_ *batch, row int) ([]candidate, error) {
	m.found = m.found[:0]
	if m.keys[row] == nil {
		return nil, nil
	}
	for place := *m.table.find(m.hashes[row], m.keys[row]) & placeMask; place != 0; {
		data := m.table.from(place)
		r, _ := cutRecord(data)
		m.found = append(m.found, r.candidate)
		place = binary.LittleEndian.Uint64(data)
	}
	return m.found, nil
}
