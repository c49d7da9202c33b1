package flow

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
)

// joinSide reads and writes one side of a join, one join key at a time. See joining for the states and the terms.
type joinSide struct {
	*joinInput
	rows, counts *openState
	input        *exchangeReader
	// hasChange is set while input stands at a change that has not been read.
	hasChange bool

	// The fields below describe the current key.

	key []byte
	// canMatch is false if the key has a NULL that equals nothing.
	canMatch bool
	// changes holds the changed rows, by id.
	changes spool
	// growth is the number of added rows, less the number of removed rows.
	growth int64
	// oldCount is the number of rows before the run, or -1 if it has not been looked up.
	oldCount int64
	// These three hold all rows, if isLoaded is set. A lasting row exists both before and after the run.
	lasting, removed, added spool
	isLoaded                bool

	// The fields below belong to a walk over the key's rows.

	// current is the row that the walk stands at.
	current sideRow
	// storedMatches is the number of matches of the current row, if it is unchanged and the side stores that number.
	storedMatches int64
	// hasStored and hasSpooled are set while rows and changes stand at a row of the key.
	hasStored, hasSpooled bool
	// usedStored and usedSpooled say where the current row has come from.
	usedStored, usedSpooled bool
	// onlyRow is the stored row of a unique side.
	onlyRow []byte
	err     error

	// These are reused for each row.
	stateKey, encoded []byte
}

func newJoinSide(ctx context.Context, input *joinInput, rows, counts *openState) *joinSide {
	s := &joinSide{joinInput: input, rows: rows, counts: counts, input: input.exchange.read(ctx)}
	for _, list := range s.spools() {
		list.folder = input.exchange.sorter.Folder
	}
	return s
}

func (s *joinSide) spools() []*spool { return []*spool{&s.changes, &s.lasting, &s.removed, &s.added} }

func (s *joinSide) close() {
	for _, list := range s.spools() {
		list.close()
	}
}

func (s *joinSide) nextKey() []byte { return s.input.current.key() }

// startKey reads the changes of a key, and stores the key's new count.
func (s *joinSide) startKey(key []byte) error {
	s.key = key
	s.canMatch = len(key) == 0 || key[0] != unmatchable
	s.changes.clear()
	s.growth = 0
	s.oldCount = -1
	s.isLoaded = false
	for s.hasChange && bytes.Equal(s.nextKey(), key) {
		change := &s.input.current
		s.growth += countOf(change.newCells != nil) - countOf(change.oldCells != nil)
		if err := s.changes.add(&sideRow{change.id(), change.oldCells, change.newCells, true}); err != nil {
			return err
		}
		s.hasChange = s.input.next()
	}
	if err := s.input.err(); err != nil || !s.storesCount || s.growth == 0 {
		return err
	}
	_, hasRows, err := s.existence()
	switch {
	case err != nil || !s.canMatch:
		return err
	case !hasRows:
		return s.counts.delete(key)
	}
	s.encoded = binary.AppendUvarint(s.encoded[:0], uint64(s.oldCount+s.growth))
	return s.counts.put(key, s.encoded)
}

func countOf(exists bool) int64 {
	if exists {
		return 1
	}
	return 0
}

// existence reports whether the key has had rows before the run, and whether it has rows afterwards. The side must be
// unique, or store its count.
func (s *joinSide) existence() (had, has bool, err error) {
	if !s.canMatch {
		return false, false, nil
	}
	if s.oldCount < 0 {
		s.oldCount, err = s.readOldCount()
	}
	return s.oldCount > 0, s.oldCount+s.growth > 0, err
}

func (s *joinSide) readOldCount() (int64, error) {
	if s.isUnique {
		err := s.load()
		return int64(s.lasting.count + s.removed.count), err
	}
	entry, err := s.counts.Get(s.key)
	if entry == nil {
		return 0, err
	}
	count, size := binary.Uvarint(entry)
	if size <= 0 {
		return 0, s.counts.damaged()
	}
	return int64(count), nil
}

// load fills lasting, removed and added, unless they are filled. They stay empty if the key can match nothing.
func (s *joinSide) load() error {
	if s.isLoaded {
		return nil
	}
	s.isLoaded = true
	s.lasting.clear()
	s.removed.clear()
	s.added.clear()
	if !s.canMatch {
		return nil
	}
	s.startWalk(true)
	for s.next() {
		list := &s.lasting
		if s.current.newCells == nil {
			list = &s.removed
		} else if s.current.oldCells == nil {
			list = &s.added
		}
		if err := list.add(&s.current); err != nil {
			return err
		}
	}
	return s.walkErr()
}

// startWalk starts a walk over the key's changed rows, or over all its rows. The walk stands before the first row.
func (s *joinSide) startWalk(withUnchanged bool) {
	s.changes.rewind()
	s.hasSpooled = s.changes.next()
	s.usedStored = false
	s.usedSpooled = false
	switch {
	case !withUnchanged || (s.isUnique && s.hasSpooled):
		s.hasStored = false
	case s.isUnique:
		s.onlyRow, s.err = s.rows.Get(s.key)
		s.hasStored = s.onlyRow != nil
	default:
		s.hasStored = s.rows.SeekWithin(s.key, s.key)
	}
}

// next moves to the next row by id, and reports whether there is one. After false, check walkErr.
func (s *joinSide) next() bool {
	if s.usedSpooled {
		s.hasSpooled = s.changes.next()
	}
	if s.usedStored {
		s.hasStored = !s.isUnique && s.input.keepAlive() && s.rows.Next()
	}
	s.usedSpooled = s.hasSpooled
	s.usedStored = s.hasStored
	if s.hasStored && s.hasSpooled {
		order := bytes.Compare(s.rows.Key()[len(s.key):], s.changes.current.id)
		s.usedStored = order <= 0
		s.usedSpooled = order >= 0
	}
	if s.usedSpooled {
		s.current = s.changes.current
		return true
	}
	return s.usedStored && s.takeStored()
}

// takeStored makes the stored row the current one, and reports false if it is damaged.
func (s *joinSide) takeStored() bool {
	var id []byte
	cells := s.onlyRow
	if !s.isUnique {
		id = s.rows.Key()[len(s.key):]
		cells = notNil(s.rows.Value())
	}
	if s.storesMatches {
		matches, size := binary.Uvarint(cells)
		if size <= 0 {
			s.err = s.rows.damaged()
			return false
		}
		s.storedMatches = int64(matches)
		cells = cells[size:]
	}
	s.current = sideRow{id: id, oldCells: cells, newCells: cells}
	return true
}

func (s *joinSide) walkErr() error {
	return cmp.Or(s.err, s.changes.err, s.rows.Err(), s.input.failure)
}

// store writes a row of the current key. Rows must be given by id.
func (s *joinSide) store(row *sideRow, matches int64) error {
	if !s.storesRows || !s.canMatch {
		return nil
	}
	s.stateKey = append(append(s.stateKey[:0], s.key...), row.id...)
	switch {
	case row.newCells == nil:
		return s.rows.delete(s.stateKey)
	case s.storesMatches:
		s.encoded = append(binary.AppendUvarint(s.encoded[:0], uint64(matches)), row.newCells...)
		return s.rows.put(s.stateKey, s.encoded)
	}
	return s.rows.put(s.stateKey, row.newCells)
}
