package current

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"merger/engine/sourcerow"
	"merger/internal/value"
)

var testLayouts = []*layout{{storedLayout: storedLayout{Width: 4}, allCells: []int32{0, 1, 2, 3}}}

func testEntry(cells ...value.Value) *entry {
	e := &entry{row: &row{}, isKnown: true}
	e.last = stamp{Place: sourcerow.Place{Version: value.Version{Position: 9, Millis: 8}, Stream: 7}, offset: 6}
	if cells != nil {
		e.row = &row{layout: testLayouts[0], cells: cells, arrival: value.Arrival{Generation: 3}, awaits: "name"}
	}
	return e
}

var testEntries = map[string]*entry{
	"a deleted key":      testEntry(),
	"every kind of null": testEntry(value.Int(-1), value.Value{}, value.Cleared, value.Unchanged),
	"a long row":         testEntry(value.Text(strings.Repeat("x", 300)), value.Int(1), value.Text(""), value.Int(2)),
}

func TestEntryComesBack(t *testing.T) {
	for name, want := range testEntries {
		encoded := want.appendTo(nil)
		got := entry{row: &row{}}
		if !got.decode(encoded, testLayouts) {
			t.Fatalf("%s cannot be decoded", name)
		}
		if got.last != want.last || got.row.layout != want.row.layout || got.row.arrival != want.row.arrival ||
			got.row.awaits != want.row.awaits || !slices.Equal(got.row.cells, want.row.cells) {
			t.Errorf("%s comes back as %+v with the row %+v", name, got, got.row)
		}
		for end := range encoded {
			if got.decode(encoded[:end], testLayouts) {
				t.Errorf("%s is accepted after a cut at byte %d", name, end)
			}
		}
	}
}

// Whatever decodes must encode to bytes that decode to the same again.
func FuzzEntry(f *testing.F) {
	for _, e := range testEntries {
		f.Add(e.appendTo(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first := entry{row: &row{}}
		if !first.decode(data, testLayouts) {
			return
		}
		encoded := first.appendTo(nil)
		second := entry{row: &row{}}
		if !second.decode(encoded, testLayouts) || !slices.Equal(second.row.cells, first.row.cells) {
			t.Errorf("%x is encoded as %x, which gives the row %+v", data, encoded, second.row)
		}
	})
}

func TestArrivalsSortAsBytes(t *testing.T) {
	ascending := []value.Arrival{
		{Generation: 1},
		{Generation: 1, Index: 1},
		{Generation: 1, Origin: value.Origin{Offset: 255}, Index: 300},
		{Generation: 1, Origin: value.Origin{Offset: 256}},
		{Generation: 1, Origin: value.Origin{Stream: 1}},
		{Generation: 1 << 40},
	}
	var previous []byte
	for _, a := range ascending {
		encoded := appendArrival(nil, a)
		var numbers [4]int64
		want := [4]int64{a.Generation, int64(a.Origin.Stream), a.Origin.Offset, int64(a.Index)}
		if bytes.Compare(previous, encoded) >= 0 || !cutOrdered(encoded, numbers[:]) || numbers != want {
			t.Errorf("%+v is encoded as %x, after %x, and comes back as %v", a, encoded, previous, numbers)
		}
		previous = encoded
	}
}
