package partialupdate

import (
	"encoding/binary"

	"merger/engine/aggregate"
	"merger/internal/value"
)

// This file encodes the hidden state (what a row stores beside its columns) that revocable events need. Such an event
// is either an add, which is what one current row of a database table gives, or the exact retraction of an earlier add.
// An add's generation numbers the commit that applied it. A slot holds one entry of the hidden state.

// provenance says which adds a row, a sequence group or a column has its values from. It is encoded as uvarints:
//
//	since   [generation   stream   offset   index]
//
// The last four are those of shown, and are left out if that is zero.
type provenance struct {
	// since is the generation of the first add that counts. Earlier adds were given before the row was removed, or
	// before the column was overwritten. It is 0 if no add counts.
	since int64
	// shown identifies the one add whose values are shown. It is zero if there is no such add.
	shown value.Arrival
}

// covers reports whether an add, or the add that a retraction takes back, is among those that count.
func (p provenance) covers(event *value.Event) bool {
	return p.since != 0 && event.Lineage.Generation >= p.since
}

// provenanceEncoder encodes provenances into memory that lasts until reset.
type provenanceEncoder struct {
	memory []byte
	// lastPayload is the encoding of last, or "". The columns of one event mostly have the same provenance.
	lastPayload string
	last        provenance
}

func (e *provenanceEncoder) reset() {
	e.memory = e.memory[:0]
	e.lastPayload = ""
}

func (e *provenanceEncoder) encode(p provenance) string {
	if e.lastPayload != "" && p == e.last {
		return e.lastPayload
	}
	start := len(e.memory)
	e.memory = binary.AppendUvarint(e.memory, uint64(p.since))
	if shown := p.shown; shown != (value.Arrival{}) {
		numbers := [...]int64{shown.Generation, int64(shown.Origin.Stream), shown.Origin.Offset, int64(shown.Index)}
		for _, number := range numbers {
			e.memory = binary.AppendUvarint(e.memory, uint64(number))
		}
	}
	e.last = p
	e.lastPayload = value.View(e.memory[start:])
	return e.lastPayload
}

// provenance decodes a slot. An empty slot gives the zero provenance.
func (m *RowMerger) provenance(slot int) provenance {
	var numbers [5]int64
	rest := value.Bytes(m.slots[slot])
	for i := range numbers {
		number, length := binary.Uvarint(rest)
		if length <= 0 {
			break
		}
		numbers[i] = int64(number)
		rest = rest[length:]
	}
	origin := value.Origin{Stream: int(numbers[2]), Offset: numbers[3]}
	shown := value.Arrival{Generation: numbers[1], Origin: origin, Index: int(numbers[4])}
	return provenance{since: numbers[0], shown: shown}
}

func (m *RowMerger) setProvenance(slot int, p provenance) { m.setSlot(slot, m.provenances.encode(p)) }

// hasRevocableState reports whether the row has had a revocable add since it was last removed.
func (m *RowMerger) hasRevocableState() bool {
	return m.hasHidden && m.slots[m.rules.layout.sinceSlot] != ""
}

// base returns the cell (the value and its hidden state) that a column would have without the adds that count.
func (m *RowMerger) base(member *groupMember) aggregate.Cell {
	return decodeCell(m.slots[member.baseSlot])
}

func (m *RowMerger) setBase(member *groupMember, base aggregate.Cell) {
	m.setSlot(member.baseSlot, encodeCell(base))
}

// encodeCell returns "" for an empty cell, and otherwise a nested value of the cell's value and its hidden state.
func encodeCell(cell aggregate.Cell) string {
	if cell == (aggregate.Cell{}) {
		return ""
	}
	return value.Nest([]value.Value{cell.Value, value.Text(cell.Hidden)}).S
}

func decodeCell(payload string) aggregate.Cell {
	members := value.Text(payload).Members(make([]value.Value, 0, 2))
	if len(members) != 2 {
		return aggregate.Cell{}
	}
	return aggregate.Cell{Value: members[0], Hidden: members[1].S}
}
