package flow

import (
	"bytes"
	"encoding/binary"

	"merger/internal/value"
)

// A ranking gives the first N rows of each partition. It stores them by row number in the state top, and the other
// rows in the state rest. A row's place is its partition, its order and its row id. See ranking for the layouts.

// rankPass merges each partition's changes with its stored rows.
type rankPass struct {
	*ranking
	top, rest  *openState
	keepsRest  bool
	inputWidth int
	changes    *exchangeReader
	// hasChange is set while changes stands at a change that has not been applied.
	hasChange bool
	output    Receiver

	// prefix is the current partition in sortable bytes.
	prefix []byte
	// oldCount is how many of the partition's rows have been read from top, and newCount how many are in top so far.
	oldCount, newCount int64
	// stored is the next stored row, if hasStored is set. Its number is 0 if it comes from rest.
	stored    rankedRow
	hasStored bool
	isInRest  bool
	// first collects the change of the partition's first row, if N is 1.
	first rankedRow

	// These are reused for each row.
	key, encoded, oldCells, newCells []byte
	oldRow, newRow                   []value.Value
	change                           Change
}

// rankedRow is a row at one place, before and after the run.
type rankedRow struct {
	sortedChange
	// oldNumber and newNumber are its row numbers, or 0 if it is not among the first N.
	oldNumber, newNumber int64
}

func (p *rankPass) updatePartition() error {
	if err := p.startPartition(); err != nil {
		return err
	}
	for {
		hasChange := p.hasChange && bytes.HasPrefix(p.changes.current.keyAndID, p.prefix)
		if !hasChange && p.hasStored && !p.isInRest && p.stored.oldNumber == p.newCount+1 {
			// The remaining rows keep their numbers.
			return p.sendFirst()
		}
		if !hasChange && !p.hasStored {
			return p.finishPartition()
		}
		if err := p.placeNext(hasChange); err != nil {
			return err
		}
	}
}

func (p *rankPass) startPartition() error {
	cells := p.changes.current.newCells
	if cells == nil {
		cells = p.changes.current.oldCells
	}
	p.prefix, _ = p.partition(p.prefix[:0], decodeRow(cells, p.newRow))
	p.oldCount = 0
	p.newCount = 0
	p.isInRest = false
	p.first = rankedRow{}
	return p.readStored()
}

// placeNext places the next stored row or the next change, whichever comes first, and moves past it.
func (p *rankPass) placeNext(hasChange bool) error {
	order := 1
	if !hasChange {
		order = -1
	} else if p.hasStored {
		order = bytes.Compare(p.stored.keyAndID, p.changes.current.keyAndID)
	}
	row := p.stored
	if order == 0 {
		row.sortedChange = p.changes.current
	} else if order > 0 {
		row = rankedRow{sortedChange: p.changes.current}
	}
	if err := p.place(&row, order >= 0); err != nil {
		return err
	}
	if order >= 0 {
		p.hasChange = p.changes.next()
	}
	if order <= 0 {
		return p.readStored()
	}
	if p.isInRest && p.newCount == p.node.Count {
		p.hasStored = false
	}
	return p.changes.err()
}

// readStored moves to the partition's next stored row that can matter.
func (p *rankPass) readStored() error {
	switch {
	case !p.changes.keepAlive():
		return p.changes.err()
	case p.oldCount < p.node.Count:
		return p.readTop()
	case p.newCount == p.node.Count || !p.keepsRest:
		p.hasStored = false
		return nil
	case p.isInRest:
		p.hasStored = p.rest.Next()
	default:
		// The rows of rest come after the last row of top. Before it, rest has only deletion markers.
		p.isInRest = true
		p.hasStored = p.rest.SeekWithin(p.prefix, p.stored.keyAndID)
	}
	if !p.hasStored {
		return p.rest.Err()
	}
	// Rest does not store where the id starts, so the place is computed again from the row.
	cells := notNil(p.rest.Value())
	if err := p.rest.decode(cells, p.newRow[:p.inputWidth]); err != nil {
		return err
	}
	place, _ := p.input.keyOf(p.stored.keyAndID[:0], p.newRow)
	if !bytes.HasPrefix(p.rest.Key(), place) {
		return p.rest.damaged()
	}
	p.stored = rankedRow{sortedChange: sortedChange{append(place[:0], p.rest.Key()...), len(place), cells, cells}}
	return nil
}

func (p *rankPass) readTop() error {
	entry, err := p.top.Get(p.topKey(p.oldCount + 1))
	p.hasStored = entry != nil
	if !p.hasStored {
		return err
	}
	orderBytes, entry, hasOrder := cutLength(entry)
	idBytes, entry, hasID := cutLength(entry)
	if !hasOrder || !hasID || orderBytes+idBytes > len(entry) {
		return p.top.damaged()
	}
	p.oldCount++
	place := append(append(p.stored.keyAndID[:0], p.prefix...), entry[:orderBytes+idBytes]...)
	cells := entry[orderBytes+idBytes:]
	p.stored = rankedRow{sortedChange{place, len(p.prefix) + orderBytes, cells, cells}, p.oldCount, 0}
	return nil
}

func (p *rankPass) topKey(number int64) []byte {
	p.key = value.AppendSortableInt(append(p.key[:0], p.prefix...), number)
	return p.key
}

// place gives a row its new number, stores it, and sends its change.
func (p *rankPass) place(row *rankedRow, isChanged bool) error {
	if row.newCells != nil && p.newCount < p.node.Count {
		p.newCount++
		row.newNumber = p.newCount
	}
	if err := p.store(row, isChanged); err != nil {
		return err
	}
	isMoved := row.oldNumber != row.newNumber && (p.node.GivesNumber || row.oldNumber == 0 || row.newNumber == 0)
	if !isMoved && (!isChanged || row.newNumber == 0) {
		return nil
	}
	if p.node.Count > 1 {
		return p.send(row.id(), row)
	}
	if row.oldNumber > 0 {
		p.oldCells = append(p.oldCells[:0], row.oldCells...)
		p.first.oldCells = p.oldCells
		p.first.oldNumber = 1
	}
	if row.newNumber > 0 {
		p.newCells = append(p.newCells[:0], row.newCells...)
		p.first.newCells = p.newCells
		p.first.newNumber = 1
	}
	return nil
}

func (p *rankPass) store(row *rankedRow, isChanged bool) error {
	if row.newNumber > 0 && (isChanged || row.newNumber != row.oldNumber) {
		entry := binary.AppendUvarint(p.encoded[:0], uint64(row.keyBytes-len(p.prefix)))
		entry = binary.AppendUvarint(entry, uint64(len(row.id())))
		p.encoded = append(append(entry, row.keyAndID[len(p.prefix):]...), row.newCells...)
		if err := p.top.put(p.topKey(row.newNumber), p.encoded); err != nil {
			return err
		}
	}
	wasInRest := p.keepsRest && row.oldCells != nil && row.oldNumber == 0
	isInRest := p.keepsRest && row.newCells != nil && row.newNumber == 0
	switch {
	case isInRest && (isChanged || !wasInRest):
		return p.rest.put(row.keyAndID, row.newCells)
	case wasInRest && !isInRest:
		return p.rest.delete(row.keyAndID)
	}
	return nil
}

// finishPartition removes the row numbers that the partition no longer has.
func (p *rankPass) finishPartition() error {
	for number := p.newCount + 1; number <= p.oldCount; number++ {
		if err := p.top.delete(p.topKey(number)); err != nil {
			return err
		}
	}
	return p.sendFirst()
}

// sendFirst sends the change of the partition's first row, if N is 1 and there is such a change.
func (p *rankPass) sendFirst() error { return p.send(p.prefix, &p.first) }

func (p *rankPass) send(id []byte, row *rankedRow) (err error) {
	p.change.ID = id
	p.change.Old, err = p.outputRow(p.oldRow, row.oldCells, row.oldNumber)
	if err != nil {
		return err
	}
	p.change.New, err = p.outputRow(p.newRow, row.newCells, row.newNumber)
	if err != nil || isSameRow(p.change.Old, p.change.New) {
		return err
	}
	return p.output.Receive(&p.change)
}

// outputRow fills and returns a row. It returns nil if the row has no number.
func (p *rankPass) outputRow(row []value.Value, cells []byte, number int64) ([]value.Value, error) {
	if number == 0 {
		return nil, nil
	}
	if p.node.GivesNumber {
		row[p.inputWidth] = value.Int(number)
	}
	return row, p.top.decode(cells, row[:p.inputWidth])
}
