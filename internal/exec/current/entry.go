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
//	place and shift   name   offset   index   believed   number of rows   the rows
//
// Package sourcerow encodes the first part, and the other numbers are uvarints. Believed is 0, or else 1 and then a
// stamp. There is no row for a deleted key, and two if the key has a displaced row. A row is encoded as:
//
//	layout   generation   stream number   offset   index   awaits   cells
//
// The four numbers after the layout are the row's arrival. The last two parts begin with their lengths. Package value
// encodes the cells.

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
	// displaced is nil unless an insert has met a live row. It is that earlier row, which may still exist in the
	// database, under a constraint that is checked only when the transaction commits.
	displaced *row
	shift     sourcerow.Shift
}

func (e *entry) appendTo(dst []byte) []byte {
	dst = e.last.appendTo(dst, &e.shift)
	if e.believed == nil {
		dst = append(dst, 0)
	} else {
		dst = e.believed.appendTo(append(dst, 1), &sourcerow.Shift{})
	}
	switch {
	case !e.row.isLive():
		return append(dst, 0)
	case e.displaced == nil:
		return e.row.appendTo(append(dst, 1))
	}
	return e.displaced.appendTo(e.row.appendTo(append(dst, 2)))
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

// decode fills an entry, whose row must be set, from its stored bytes. It takes the memory for a displaced row from
// spare. It reports false if the bytes are damaged. The strings of the rows point into data.
func (e *entry) decode(data []byte, layouts []*layout, spare *row) bool {
	d := entryDecoder{data: data}
	e.isKnown = true
	e.last = d.stamp(&e.shift)
	e.believed = nil
	if d.number() != 0 {
		e.believed = new(d.stamp(&sourcerow.Shift{}))
	}
	rows := d.number()
	e.row.reset(nil)
	e.displaced = nil
	if rows > 0 {
		d.row(e.row, layouts)
	}
	if rows > 1 {
		e.displaced = spare
		d.row(e.displaced, layouts)
	}
	return !d.isDamaged && len(d.data) == 0 && e.shift.HasDisplaced() == (e.displaced != nil)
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
