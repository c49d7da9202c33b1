package exec

import (
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"merger/internal/expr"
	"merger/internal/value"
	"merger/sink/keyless"
)

// hashTable holds the source rows of a hash join. One goroutine adds all rows and then calls buildIndex. After that,
// any number of goroutines may look up keys.
//
// It is an open-addressing table with linear probing, over entries that are packed into pages. Unlike a Go map it has
// no pointers for the garbage collector to follow, and it lets the cache misses of a batch of lookups overlap.
//
// An entry holds one source row: its index among the source's rows, its join key, and its encoded columns (cells). In a
// page it is:
//
//	8 bytes   the address of the previous entry with the same key, or 0
//	uvarint   the row's number
//	uvarint   the key's length, followed by the key
//	uvarint   the cells' length, followed by the cells
//
// An address is page number << offsetBits + offset in the page + 1, so that 0 means none. A slot holds the address of
// the last entry of one key in its low addressBits, and the low bits of that key's hash above them.
type hashTable struct {
	pages      [][]byte
	pagesBytes int64
	rows       int64
	slots      []uint64
}

const (
	offsetBits  = 20
	addressBits = 44
	addressMask = 1<<addressBits - 1
	// slotBytesPerRow gives three slots of 8 bytes for every two rows.
	slotBytesPerRow = 12
)

// hashEntry is a decoded entry of a hashTable.
type hashEntry struct {
	candidate
	key []byte
}

// bytes returns the memory that the table takes once it is indexed.
func (t *hashTable) bytes() int64 { return t.pagesBytes + slotBytesPerRow*t.rows }

func (t *hashTable) add(key, cells []byte) {
	sizeMax := 8 + 3*binary.MaxVarintLen64 + len(key) + len(cells)
	last := len(t.pages) - 1
	if last < 0 || len(t.pages[last])+sizeMax > 1<<offsetBits {
		t.pages = append(t.pages, make([]byte, 0, max(sizeMax, 1<<offsetBits)))
		last++
		t.pagesBytes += int64(cap(t.pages[last]))
	}
	page := binary.LittleEndian.AppendUint64(t.pages[last], 0)
	page = binary.AppendUvarint(page, uint64(t.rows))
	page = append(binary.AppendUvarint(page, uint64(len(key))), key...)
	page = append(binary.AppendUvarint(page, uint64(len(cells))), cells...)
	t.pages[last] = page
	t.rows++
}

// at returns the bytes from an entry's address to the end of its page.
func (t *hashTable) at(address uint64) []byte {
	return t.pages[(address-1)>>offsetBits][(address-1)&(1<<offsetBits-1):]
}

// cutEntry decodes the entry at the start of data, and returns the bytes that follow it.
func cutEntry(data []byte) (entry hashEntry, rest []byte) {
	number, size := binary.Uvarint(data[8:])
	entry.number = int64(number)
	entry.key, rest = value.CutSized(data[8+size:])
	entry.cells, rest = value.CutSized(rest)
	return entry, rest
}

// each visits all entries in the order in which they were added.
func (t *hashTable) each(visit func(hashEntry) error) error {
	for _, page := range t.pages {
		for len(page) > 0 {
			entry, rest := cutEntry(page)
			page = rest
			if err := visit(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// firstSlot returns the index at which probing for a hash starts.
func (t *hashTable) firstSlot(hash uint64) int {
	index, _ := bits.Mul64(hash, uint64(len(t.slots)))
	return int(index)
}

// find returns the slot of a key. That slot is 0 if no entry has the key.
func (t *hashTable) find(hash uint64, key []byte) *uint64 {
	for index := t.firstSlot(hash); ; index++ {
		if index == len(t.slots) {
			index = 0
		}
		slot := &t.slots[index]
		if *slot == 0 {
			return slot
		}
		if *slot&^addressMask != hash<<addressBits {
			continue
		}
		if entry, _ := cutEntry(t.at(*slot & addressMask)); string(entry.key) == string(key) {
			return slot
		}
	}
}

// prefetchSlots loads the first slots of some hashes into the CPU's cache. Go has no prefetch instruction, so it reads
// them, and returns their sum to keep the compiler from removing the reads.
func (t *hashTable) prefetchSlots(hashes []uint64) (sum uint64) {
	for _, hash := range hashes {
		sum += t.slots[t.firstSlot(hash)]
	}
	return sum
}

// prefetchEntries is prefetchSlots for the entries that those hashes probably lead to.
func (t *hashTable) prefetchEntries(hashes []uint64) (sum uint64) {
	for _, hash := range hashes {
		for index := t.firstSlot(hash); index < len(t.slots) && t.slots[index] != 0; index++ {
			if t.slots[index]&^addressMask == hash<<addressBits {
				sum += uint64(t.at(t.slots[index] & addressMask)[8])
				break
			}
		}
	}
	return sum
}

// buildIndex fills the slots, and links the entries that have the same key. Its result means nothing, and only keeps
// the compiler from removing the reads of prefetchSlots.
func (t *hashTable) buildIndex() (prefetched uint64) {
	t.slots = make([]uint64, t.rows*slotBytesPerRow/8+1)
	var hashes, addresses [keyless.BatchRows]uint64
	var keys [keyless.BatchRows][]byte
	for pageNumber, page := range t.pages {
		for rest := page; len(rest) > 0; {
			count := 0
			for ; count < keyless.BatchRows && len(rest) > 0; count++ {
				addresses[count] = uint64(pageNumber)<<offsetBits + uint64(len(page)-len(rest)) + 1
				entry, next := cutEntry(rest)
				hashes[count] = xxhash.Sum64(entry.key)
				keys[count] = entry.key
				rest = next
			}
			prefetched += t.prefetchSlots(hashes[:count])
			for i, address := range addresses[:count] {
				slot := t.find(hashes[i], keys[i])
				binary.LittleEndian.PutUint64(t.at(address), *slot&addressMask)
				*slot = hashes[i]<<addressBits | address
			}
		}
	}
	return prefetched
}

// hashMatcher probes a hashTable. It hashes and prefetches all keys of a batch before it looks up the first.
type hashMatcher struct {
	table     *hashTable
	targetKey []*expr.Expr

	env expr.Env
	// keyBytes holds the bytes of all keys of the batch.
	keyBytes []byte
	// keys has each row's key, or nil for a row that can match nothing.
	keys   [keyless.BatchRows][]byte
	hashes [keyless.BatchRows]uint64
	found  []candidate
	// prefetched is never used. Storing the results of the prefetching functions here keeps their reads in the code.
	prefetched uint64
}

func (m *hashMatcher) startBatch(batch keyless.RowBatch) error {
	m.keyBytes = append(m.keyBytes[:0], 0) // The empty key of a join without equalities must not be nil.
	for i := range batch.Len() {
		m.keys[i] = nil
		if batch.IsDeleted(i) {
			continue
		}
		m.env.Row = batch.Row(i)
		start := len(m.keyBytes)
		var matchable bool
		m.keyBytes, matchable = appendKey(m.keyBytes, m.targetKey, &m.env, nil)
		if matchable {
			m.keys[i] = m.keyBytes[start:]
			m.hashes[i] = xxhash.Sum64(m.keys[i])
		}
	}
	m.prefetched += m.table.prefetchSlots(m.hashes[:batch.Len()])
	m.prefetched += m.table.prefetchEntries(m.hashes[:batch.Len()])
	return m.env.Err
}

func (m *hashMatcher) candidates(_ keyless.RowBatch, index int) ([]candidate, error) {
	if m.keys[index] == nil {
		return nil, nil
	}
	m.found = m.found[:0]
	address := *m.table.find(m.hashes[index], m.keys[index]) & addressMask
	for address != 0 {
		data := m.table.at(address)
		entry, _ := cutEntry(data)
		m.found = append(m.found, entry.candidate)
		address = binary.LittleEndian.Uint64(data)
	}
	return m.found, nil
}
