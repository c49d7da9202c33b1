package current

import (
	"cmp"
	"encoding/binary"
	"slices"

	"merger/engine/sourcerow"
	"merger/internal/value"
)

// A copy holds an entry for each key of a source. An entry is encoded as:
//
//	place and shift   name   offset   index   parts   believed stamp   shard   former shard   number of rows   the row
//
// Package sourcerow encodes the first part, and the other numbers are uvarints. The bits of parts say which of the next
// three are there. A deleted key has no row. If the shift was stored without a journal, its spare row may follow as a
// second row. A row, and so each spare row in the shift, is encoded as:
//
//	layout   generation   stream number   offset   index   awaits   cells
//
// The four numbers after the layout are the row's arrival. The last two parts begin with their lengths. Package value
// encodes the cells.

// These bits say which optional parts an entry has.
const (
	believedPart = 1 << iota
	shardPart
	formerShardPart
)

// stamp identifies a change, and says when it took place.
type stamp struct {
	sourcerow.Place
	// name is a hash of the path of the change's file, or of its topic if the source has several. Otherwise it is 0.
	name   uint32
	offset int64
	// index numbers the changes of one record.
	index int
}

// isInStreamOf reports whether two changes are from one Kafka partition or one file, so that their offsets compare.
func (s *stamp) isInStreamOf(other *stamp) bool {
	return s.Stream == other.Stream && s.name == other.name
}

// isBefore reports whether a change took place before another, whichever of the two has arrived first.
func (s *stamp) isBefore(other *stamp) bool {
	if s.isInStreamOf(other) {
		return cmp.Or(cmp.Compare(s.offset, other.offset), cmp.Compare(s.index, other.index)) < 0
	}
	return s.IsOlder(other.Place)
}

// appendTo encodes the stamp together with a shift.
func (s *stamp) appendTo(dst []byte, shift *sourcerow.Shift) []byte {
	return appendNumbers(shift.AppendTo(dst, s.Place), int64(s.name), s.offset, int64(s.index))
}

// row is one version of a source's row, or the absence of a row.
type row struct {
	// layout says what the cells mean. It is nil if there is no row.
	layout *layout
	cells  []value.Value
	// arrival orders the row among all rows that feed the same key of the table.
	arrival value.Arrival
	// awaits is set if the row has come from another key, and some of its values have yet to follow. It is the name of
	// their handover. The row then has value.Unchanged in their cells, and no computed cells.
	awaits string
}

func (r *row) isLive() bool { return r.layout != nil }

// isRevocable reports whether the row holds the events that it has given the table.
func (r *row) isRevocable() bool { return r.layout != nil && r.layout.feeds != nil }

// copyOf makes the row a copy of another, whose strings it shares.
func (r *row) copyOf(other *row) *row {
	r.reset(other.layout)
	copy(r.cells, other.cells)
	r.awaits = other.awaits
	return r
}

// physical returns the cells that hold the source's physical columns.
func (r *row) physical() []value.Value { return r.cells[:r.layout.PhysicalColumns] }

// reset makes the row an empty one of a layout, which may be nil.
func (r *row) reset(to *layout) {
	r.layout = to
	r.awaits = ""
	r.cells = r.cells[:0]
	if to != nil {
		r.cells = append(r.cells, make([]value.Value, to.Width)...)
	}
}

// entry is what a copy holds for one key.
type entry struct {
	// isKnown is set if the key has had a change.
	isKnown bool
	last    stamp
	// believed is the key's first change if the table has taken back the old row in its message, and otherwise nil.
	believed *stamp
	row      *row
	// shift holds the key's spare rows: other rows that may exist in the database, under a constraint that is checked
	// only when the transaction commits.
	shift  sourcerow.Shift
	shards sourcerow.Shards
}

func (e *entry) appendTo(dst []byte) []byte {
	dst = e.last.appendTo(dst, &e.shift)
	partsAt := len(dst)
	dst = append(dst, 0)
	if e.believed != nil {
		dst[partsAt] |= believedPart
		dst = e.believed.appendTo(dst, &sourcerow.Shift{})
	}
	if e.shards.Last != 0 {
		dst[partsAt] |= shardPart
		dst = appendNumbers(dst, int64(e.shards.Last))
	}
	if e.shards.Former != 0 {
		dst[partsAt] |= formerShardPart
		dst = appendNumbers(dst, int64(e.shards.Former))
	}
	if !e.row.isLive() {
		return append(dst, 0)
	}
	return e.row.appendTo(append(dst, 1))
}

func (r *row) appendTo(dst []byte) []byte {
	dst = appendPlainArrival(appendNumbers(dst, int64(r.layout.number)), r.arrival)
	dst = append(appendNumbers(dst, int64(len(r.awaits))), r.awaits...)
	// The cells are encoded in place, and moved only if their length needs more than one byte.
	start := len(dst) + 1
	dst = appendCells(append(dst, 0), r.cells, r.layout.allCells)
	var length [binary.MaxVarintLen64]byte
	lengthBytes := binary.PutUvarint(length[:], uint64(len(dst)-start))
	return slices.Replace(dst, start-1, start, length[:lengthBytes]...)
}

func appendPlainArrival(dst []byte, a value.Arrival) []byte {
	return appendNumbers(dst, a.Generation, int64(a.Origin.Stream), a.Origin.Offset, int64(a.Index))
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		dst = binary.AppendUvarint(dst, uint64(number))
	}
	return dst
}

// entryDecoder reads the parts of an entry in turn. Its results mean nothing once isDamaged is set.
type entryDecoder struct {
	data      []byte
	isDamaged bool
}

func (d *entryDecoder) number() int64 {
	number, length := binary.Uvarint(d.data)
	if length <= 0 {
		d.isDamaged = true
		return 0
	}
	d.data = d.data[length:]
	return int64(number)
}

// decode fills an entry, whose row must be set, from its stored bytes. It reports false if the bytes are damaged. The
// strings of the rows point into data.
func (e *entry) decode(data []byte, layouts []*layout) bool {
	d := entryDecoder{data: data}
	e.isKnown = true
	e.last = d.stamp(&e.shift)
	e.believed = nil
	e.shards = sourcerow.Shards{}
	parts := d.number()
	if parts&believedPart != 0 {
		e.believed = new(d.stamp(&sourcerow.Shift{}))
	}
	if parts&shardPart != 0 {
		e.shards.Last = value.Shard(d.number())
	}
	if parts&formerShardPart != 0 {
		e.shards.Former = value.Shard(d.number())
	}
	rows := d.number()
	e.row.reset(nil)
	if rows > 0 {
		d.row(e.row, layouts)
	}
	if rows > 1 {
		e.shift.AdoptDisplaced(value.View(d.data), false)
		d.row(new(row), layouts)
	}
	return !d.isDamaged && len(d.data) == 0
}

func (d *entryDecoder) stamp(shift *sourcerow.Shift) (s stamp) {
	var isWhole bool
	s.Place, d.data, isWhole = shift.Cut(d.data)
	d.isDamaged = d.isDamaged || !isWhole
	s.name = uint32(d.number())
	s.offset = d.number()
	s.index = int(d.number())
	return s
}

func (d *entryDecoder) arrival() (a value.Arrival) {
	a.Generation = d.number()
	a.Origin.Stream = int(d.number())
	a.Origin.Offset = d.number()
	a.Index = int(d.number())
	return a
}

// sized reads bytes that follow their length.
func (d *entryDecoder) sized() []byte {
	length := d.number()
	if uint64(length) > uint64(len(d.data)) {
		d.isDamaged = true
		return nil
	}
	sized := d.data[:length]
	d.data = d.data[length:]
	return sized
}

func (d *entryDecoder) row(into *row, layouts []*layout) {
	layoutNumber := d.number()
	if uint64(layoutNumber) >= uint64(len(layouts)) {
		d.isDamaged = true
		return
	}
	into.reset(layouts[layoutNumber])
	into.arrival = d.arrival()
	into.awaits = value.View(d.sized())
	if _, isWhole := value.ReadCells(d.sized(), into.cells, nil); !isWhole {
		d.isDamaged = true
	}
}
