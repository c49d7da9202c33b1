package current

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"merger/internal/catalog"
	"merger/internal/value"
	"merger/schema"
)

// A stored row of a source is a list of cells. Its layout says which cells hold the source's columns, and which hold
// the event that each feed (a SELECT into the table) has computed from them. A row keeps the layout that it was written
// with, so the table's columns and the job's query may have changed since.

// layout is a storedLayout, bound to the columns that the table has now. It does not change, and goroutines may share
// it.
type layout struct {
	storedLayout
	// number is the layout's index in Description.Layouts.
	number int
	// allCells lists the index of every cell.
	allCells []int32
	feeds    []feedLayout
}

// isMirrored reports whether the table takes the rows' events as those of a mirror: a source whose key is the table's,
// and whose updates the table's sequence fields can reject as stale. The layout may be nil.
func (l *layout) isMirrored() bool { return l != nil && l.MirrorKey != nil && l.feeds == nil }

// feedLayout rebuilds the event that one feed has computed from a row.
type feedLayout struct {
	*storedFeed
	// all gives the whole event.
	all projection
	// input gives the event's key, and the columns that may be computed again from the table's inputs.
	input projection
	// inputCells lists the cells that input reads, without those of the key, in ascending order.
	inputCells []int32
	// keyCells lists the cells of the table's key.
	keyCells []int
}

// projection moves cells into columns of the table.
type projection struct {
	moves []cellMove
	// columns lists the columns of the moves, in ascending order.
	columns []int32
}

// cellMove moves one cell into one column. The conversion is for a column whose type has been widened.
type cellMove struct {
	cell, column int
	conversion   value.Conversion
}

func newLayout(stored storedLayout, number int, table *catalog.Table) *layout {
	l := &layout{storedLayout: stored, number: number}
	for cell := range int32(stored.Width) {
		l.allCells = append(l.allCells, cell)
	}
	for i := range stored.Feeds {
		l.feeds = append(l.feeds, newFeedLayout(&stored.Feeds[i], table))
	}
	return l
}

func newFeedLayout(stored *storedFeed, table *catalog.Table) feedLayout {
	f := feedLayout{storedFeed: stored}
	fields := table.Schema.Fields
	for column, field := range fields {
		output := schema.Fields(stored.Outputs).IndexOfID(field.ID)
		if output < 0 {
			continue
		}
		move := cellMove{cell: stored.OutputCells[output], column: column}
		move.conversion, _ = value.Converter(&stored.Outputs[output].Type, &field.Type)
		f.all.add(move)
		switch {
		case slices.Contains(table.Key, field.Name):
			f.keyCells = append(f.keyCells, move.cell)
			f.input.add(move)
		case table.Rules.IsNeededInInputs(column):
			f.inputCells = append(f.inputCells, int32(move.cell))
			f.input.add(move)
		}
	}
	slices.Sort(f.inputCells)
	f.inputCells = slices.Compact(f.inputCells)
	return f
}

func (p *projection) add(move cellMove) {
	p.moves = append(p.moves, move)
	p.columns = append(p.columns, int32(move.column))
}

// fill replaces an event's values by those in a row's cells.
func (p *projection) fill(event *value.Event, cells []value.Value) {
	for _, column := range event.Given {
		event.Values[column] = value.Value{}
	}
	event.Given = p.columns
	for i := range p.moves {
		move := &p.moves[i]
		event.Values[move.column] = move.conversion.Apply(cells[move.cell])
	}
}

// gives reports whether the feed has given an event for a row.
func (f *feedLayout) gives(cells []value.Value) bool { return !cells[f.DroppedCell].True() }

// appendCells encodes some cells of a row. It keeps the difference between a missing value and an explicit null.
func appendCells(dst []byte, cells []value.Value, chosen []int32) []byte {
	event := value.Event{Values: cells, Given: chosen}
	return event.AppendCells(dst)
}

// movesInto returns the moves that put the layout's columns into a row of the source, by name. It leaves out the
// columns that the source no longer has, or has in a type to which they cannot be converted.
func (l *layout) movesInto(source *Source) (moves []cellMove) {
	for cell, stored := range l.Columns {
		column := source.columnOnceNamed(stored.Name)
		if column < 0 {
			continue
		}
		storedType := withIDsFromNames(stored.Type)
		wantedType := withIDsFromNames(source.Fields[column].Type)
		if conversion, canConvert := value.Converter(&storedType, &wantedType); canConvert {
			moves = append(moves, cellMove{cell: cell, column: column, conversion: conversion})
		}
	}
	return moves
}

// columnOnceNamed returns the column of the source that has or has had a name, or -1.
func (s *Source) columnOnceNamed(name string) int {
	if column := s.Fields.Index(name); column >= 0 {
		return column
	}
	isName := func(other string) bool { return strings.EqualFold(other, name) }
	for column, field := range s.Fields {
		if isName(field.Name) || slices.ContainsFunc(s.OtherNamesOf(column), isName) {
			return column
		}
	}
	return -1
}

// withIDsFromNames returns a type in which each field of a ROW has an id that depends only on the field's name. A
// conversion matches fields by id, and the fields of a source have none.
func withIDsFromNames(t schema.Type) schema.Type {
	t.Fields = slices.Clone(t.Fields)
	for i, field := range t.Fields {
		t.Fields[i].ID = int(xxhash.Sum64String(field.Name) >> 1)
		t.Fields[i].Type = withIDsFromNames(field.Type)
	}
	return t
}

// bindLayouts binds the layouts to the columns that the table has now.
func (d *Description) bindLayouts(table *catalog.Table) (layouts []*layout) {
	for number, stored := range d.Layouts {
		layouts = append(layouts, newLayout(stored, number, table))
	}
	return layouts
}
