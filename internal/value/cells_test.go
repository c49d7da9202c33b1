package value_test

import (
	"math"
	"slices"
	"testing"

	"merger/internal/value"
)

var null value.Value

// afterNulls returns a list of count NULLs followed by v.
func afterNulls(count int, v value.Value) []value.Value { return append(make([]value.Value, count), v) }

// Tables store cells, in their merge state and in dead letters, so these bytes must not change.
func TestTheBytesOfCells(t *testing.T) {
	for _, c := range []struct {
		name   string
		values []value.Value
		want   string
	}{
		{"NULLs take no space", []value.Value{null, null}, ""},
		{"zero is only a tag", []value.Value{value.Int(0)}, "\x00"},
		{"numbers are in zigzag encoding", []value.Value{value.Int(-1), value.Int(1)}, "\x01\x01\x01\x02"},
		{"a number takes only the bytes it needs", []value.Value{value.Int(300)}, "\x02\x58\x02"},
		{"a text has its length in front", []value.Value{value.Text("ab")}, "\x09\x02ab"},
		{"the tag counts the NULLs before the value", afterNulls(15, value.Int(1)), "\xf1\x02"},
		{"a longer gap has a cell of its own", afterNulls(16, value.Int(1)), "\x0f\x10\x01\x02"},
		{
			"a timestamp with nanoseconds",
			[]value.Value{{N: 1, Nanos: 2, Valid: true}},
			"\x0a\x01\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00",
		},
	} {
		cells := value.AppendCells(nil, c.values)
		if string(cells) != c.want {
			t.Errorf("%s: got % x, want % x", c.name, cells, c.want)
		}
		decoded := make([]value.Value, len(c.values))
		if ok := value.DecodeCells(cells, decoded); !ok || !slices.Equal(decoded, c.values) {
			t.Errorf("%s: decoded as %v, %v", c.name, decoded, ok)
		}
	}
}

func TestOnlyAnEventsCellsKeepItsMarkers(t *testing.T) {
	event := value.FullEvent(4)
	event.Values = []value.Value{value.Cleared, null, value.Unchanged, value.Int(math.MinInt64)}
	decoded := make([]value.Value, 4)
	present, ok := value.ReadCells(event.AppendCells(nil), decoded, []int32{})
	if !ok || !slices.Equal(decoded, event.Values) || !slices.Equal(present, []int32{0, 2, 3}) {
		t.Errorf("as an event: got %v at the positions %v, %v", decoded, present, ok)
	}
	value.DecodeCells(value.AppendCells(nil, event.Values), decoded)
	if want := afterNulls(3, value.Int(math.MinInt64)); !slices.Equal(decoded, want) {
		t.Errorf("as a row: got %v, want %v", decoded, want)
	}
}

func TestDamagedCellsAreReported(t *testing.T) {
	for name, cells := range map[string]string{
		"a number is cut short":   "\x02\x58",
		"a text is cut short":     "\x09\x05ab",
		"an unknown form":         "\x0d",
		"more cells than columns": "\x00\x00\x00",
		"a gap beyond the end":    "\x0f\x7f\x00",
	} {
		if value.DecodeCells([]byte(cells), make([]value.Value, 2)) {
			t.Errorf("%s: the cells are accepted", name)
		}
	}
}

func TestANestedValueKeepsItsMembers(t *testing.T) {
	members := []value.Value{value.Int(1), value.Nest([]value.Value{value.Text("inner")}), null}
	nested := value.Nest(members)
	if got := nested.Members(nil); nested.Len() != 3 || !slices.Equal(got, members) {
		t.Errorf("got the %d members %v, want %v", nested.Len(), got, members)
	}
	if empty := value.Nest(nil); !empty.Valid || empty.Len() != 0 {
		t.Errorf("an empty array is %v", empty)
	}
}

func TestACloneOutlivesTheBuffer(t *testing.T) {
	buffer := []byte("old")
	view := value.Text(value.View(buffer))
	clone := view.Clone()
	copy(buffer, "new")
	if view.S != "new" || clone.S != "old" {
		t.Errorf("the view is %q and the clone is %q", view.S, clone.S)
	}
}
