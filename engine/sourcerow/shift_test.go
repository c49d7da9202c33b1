package sourcerow

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"merger/internal/value"
)

// key is a caller of Shift. A row is a word, and "" is no row.
type key struct {
	current string
	// stored holds the encoded place and Shift.
	stored []byte
}

func digestOf(row string) uint32 {
	if row == "-" {
		return 0
	}
	return Digest([]value.Value{value.Text(row)}, nil)
}

// apply takes a change such as "u 7 30 a b": the operation, the transaction, the position, and the old and the new row,
// where "-" is no row and "0" a blank one. A last word may give the stream. The operation t is a truncate that is older
// than the key's last change.
func (k *key) apply(t *testing.T, text string) {
	t.Helper()
	var operation, old, row string
	var c Change
	if n, err := fmt.Sscan(text, &operation, &c.Transaction, &c.Version.Position, &old, &row, &c.Stream); n < 5 {
		t.Fatalf("%q: %v", text, err)
	}
	c.Kind = map[string]value.Kind{"u": value.UpdateAfter, "d": value.Delete}[operation]
	c.Digest = digestOf(row)
	c.OldDigest = digestOf(old)
	c.IsOldRowBlank = old == "0"
	if c.Stream != 0 {
		c.Version.Millis = c.Transaction
	}

	var shift Shift
	place, _, ok := shift.Cut(k.stored)
	if !ok && k.stored != nil {
		t.Fatalf("the state before %q cannot be decoded", text)
	}
	var step Step
	switch {
	case operation == "t":
		step = shift.Truncate(c.Place)
	case shift.IsInGap(place, c.Place):
		c.Yields = true
		step = shift.Decide(k.current != "", place, &c)
	case c.IsOvertaken(place):
		return
	default:
		step = shift.Decide(k.current != "", place, &c)
		place = c.Place
	}
	k.take(step, strings.Trim(row, "-"))
	k.stored = shift.AppendTo(nil, place)
}

func (k *key) take(step Step, row string) {
	if step.SaveCurrent != nil {
		*step.SaveCurrent = k.current
	}
	if step.SaveNew != nil {
		*step.SaveNew = row
	}
	switch step.Action {
	case Apply:
		k.current = row
	case Restore, Remove:
		k.current = step.Restored
	}
}

func (k *key) applyAll(t *testing.T, changes string) {
	t.Helper()
	for change := range strings.SplitSeq(strings.TrimSuffix(changes, ","), ",") {
		k.apply(t, change)
	}
}

func TestShift(t *testing.T) {
	const (
		b        = "c 1 10 - b,"
		shift    = "c 2 20 - a, d 2 21 b -,"
		visit    = "c 2 20 - a, d 2 21 a -,"
		unplaced = "c 1 0 - b, c 1 0 - a, d 1 0 b -,"
	)
	for _, c := range []struct{ name, changes, want string }{
		{"a delete", b + "d 2 20 - -", ""},
		{"a delete with a fake old row in the transaction of the insert", b + "d 1 11 x -", ""},
		{"a shift", b + shift, "a"},
		{"a shift onto a row of a snapshot", "c 0 0 - b," + shift, "a"},
		{"a row that only visits the key", b + visit, "b"},
		{"a shift of equal rows", b + "c 2 20 - b, d 2 21 b -", "b"},
		{"a shift, and a delete in the same transaction", b + shift + "d 2 22 a -", ""},
		{"a shift, and a delete in a later transaction", b + shift + "d 3 30 x -", ""},
		{"two shifts in one transaction", b + shift + "c 2 22 - z, d 2 23 a -", "z"},
		{"an update of the current row", b + "c 2 20 - a, u 2 21 a A, d 2 22 b -", "A"},
		{"an update of the displaced row, which goes", b + "c 2 20 - a, u 2 21 b B, d 2 22 B -", "a"},
		{"an update of the displaced row, which stays", b + "c 2 20 - a, u 2 21 b B, d 2 22 a -", "B"},
		{"three rows", b + "c 2 20 - a, c 2 21 - z, d 2 22 b -, d 2 23 a -", "z"},
		{"three rows, of which the first stays", b + "c 2 20 - a, c 2 21 - z, d 2 22 z -, d 2 23 a -", "b"},
		{"three rows, of which the second stays", b + "c 2 20 - a, c 2 21 - z, d 2 22 z -, d 2 23 b -", "a"},
		{"three rows, which all go", b + "c 2 20 - a, c 2 21 - z, d 2 22 z -, d 2 23 b -, d 2 24 a -", ""},

		{"a repeat of an insert", b + b + "d 1 11 b -", ""},
		{"a repeat of an insert and an update", b + "u 1 11 b B," + b + "u 1 11 b B, d 1 12 B -", ""},
		{"a repeat of a shift", b + shift + shift, "a"},
		{"a repeat of everything", b + shift + b + shift, "a"},
		{"a repeat of the delete alone", b + shift + "d 2 21 b -", "a"},
		{"a repeat in the middle of a shift", b + "c 2 20 - a," + b + shift, "a"},
		{"a repeat of two visits", b + strings.Repeat(visit+"c 3 30 - z, d 3 31 z -,", 2), "b"},
		{"a repeat of a shift after a snapshot", b + shift + "c 0 0 - a," + shift, "a"},
		{"a repeat of a shift and a later update", b + strings.Repeat(shift+"u 3 30 a A,", 2), "A"},
		{"a repeat writes the row as the query now computes it", b + shift + "c 2 20 - A, d 2 21 b -", "A"},

		{"no positions: a shift", unplaced, "a"},
		{"no positions: a repeat of the delete", unplaced + "d 1 0 b -", "a"},
		{"no positions: a further delete", unplaced + "d 1 0 a -", ""},
		{"no positions: a repeat of an insert", "c 1 0 - b, u 1 0 b B, c 1 0 - b, u 1 0 b B, d 1 0 B -", ""},
		{"no positions: a shift of equal rows", "c 1 0 - b, c 2 0 - b, d 2 0 b -", "b"},
		{"no positions: a repeat of that", "c 1 0 - b," + strings.Repeat("c 2 0 - b, d 2 0 b -,", 2), "b"},
		{"no positions: a repeat from within the first of two shifts",
			unplaced + "c 2 0 - z, d 2 0 a -, d 1 0 b -, c 2 0 - z, d 2 0 a -", "z"},

		{"two partitions: a shift before the insert", "c 2 20 - a 2, d 2 21 b - 2, c 1 10 - b 1", "a"},
		{"two partitions: the insert within a shift", "c 2 20 - a 2, c 1 10 - b 1, d 2 21 b - 2", "a"},
		{"two partitions: a visit before the insert", "c 2 20 - a 2, d 2 21 a - 2, c 1 10 - b 1", "b"},
		{"two partitions: one half of a shift in each", "c 1 10 - b 1, d 2 21 b - 2, c 2 20 - a 1", "a"},
		{"two partitions: a key that is used again", "c 2 20 - a 2, d 2 21 x - 2, c 1 10 - b 1, d 1 11 x - 1", ""},
		{"two partitions: a blank old row", "c 2 20 - a 2, d 2 21 0 - 2, c 1 10 - b 1", ""},

		{"another database", "c 0 0 - b, c 0 0 - a, d 0 0 b -", ""},
		{"a delete without an old row", b + "c 2 20 - a, d 2 21 - -", ""},
		{"an update without an old row", b + "c 2 20 - a, u 2 21 - A, d 2 22 x -", ""},

		{"a truncate before the insert", b + "c 2 20 - a, t 0 15 - -", "a"},
		{"a truncate, read between the insert and the delete", b + "c 2 20 - a, t 0 15 - -, d 2 21 x -", ""},
		{"a truncate, read after the delete", b + "c 2 20 - a, d 2 21 x -, t 0 15 - -", ""},
		{"a truncate, read after two visits", b + visit + "c 3 30 - z, d 3 31 z -, t 0 15 - -", ""},
		{"a truncate, read after a visit and an insert", b + visit + "c 3 30 - z, t 0 15 - -", "z"},
		{"a truncate, read after an update with a fake old row", b + "c 2 20 - a, u 2 21 x A, t 0 15 - -", "A"},
		{"a truncate that is unread at such an update", b + "c 2 20 - a, u 2 21 x A", "A"},
		{"a truncate, read after a fake old row that equals a row", b + "c 2 20 - a, d 2 21 b -, t 0 15 - -", ""},
		{"a truncate that is repeated", b + "c 2 20 - a, t 0 15 - -, t 0 15 - -", "a"},
		{"a truncate before both rows of a shift", b + shift + "t 0 5 - -", "a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var k key
			k.applyAll(t, c.changes)
			if k.current != c.want {
				t.Errorf("the key has the row %q, and should have %q", k.current, c.want)
			}
		})
	}
}

func TestAShiftWithoutAJournalGoesOn(t *testing.T) {
	// These were stored after "c 1 10 - b, c 2 20 - a", and after a further "d 2 21 b -".
	const (
		inShift    = "0000280000190402d8adb9b70b002800001400000000140000"
		afterShift = "00002a00001a2800000400d8adb9b70b002a00001400000000140000"
	)
	for _, c := range []struct{ stored, displaced, changes, want string }{
		{inShift, "b", "d 2 21 b -", "a"},
		{inShift, "b", "d 2 21 a -", "b"},
		{inShift, "b", "t 0 15 - -, d 2 21 x -", ""},
		{afterShift, "", "c 2 20 - a, d 2 21 b -", "a"},
		{afterShift, "", "t 0 15 - -", ""},
	} {
		stored, _ := hex.DecodeString(c.stored)
		var shift Shift
		place, _, _ := shift.Cut(stored)
		if c.displaced != "" {
			shift.AdoptDisplaced(c.displaced, false)
		}
		k := key{current: "a", stored: shift.AppendTo(nil, place)}
		k.applyAll(t, c.changes)
		if k.current != c.want {
			t.Errorf("%s: the key has the row %q, and should have %q", c.changes, k.current, c.want)
		}
	}
}

func TestDigest(t *testing.T) {
	a, b := value.Text("a"), value.Int(1)
	whole := Digest([]value.Value{a, b}, nil)
	if Digest([]value.Value{value.Unchanged, b, {}}, []value.Value{a, {}, {}}) != whole {
		t.Error("an unchanged value or an added null column changes the digest")
	}
	for _, other := range [][]value.Value{{b, a}, {a, {}}, {a, value.Int(0)}, {a, {}, b}} {
		if Digest(other, nil) == whole {
			t.Errorf("%v has the digest of another row", other)
		}
	}
}

func FuzzCut(f *testing.F) {
	marked := Shift{identity: 3, mark: mark{transaction: 7}, journal: journal{{row: "a"}, {isCurrent: true}}}
	f.Add(marked.AppendTo(nil, Place{Version: value.Version{Position: 9, Step: 8, Millis: 5}, Stream: 2}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var shift, again Shift
		place, _, ok := shift.Cut(data)
		if !ok {
			return
		}
		placeAgain, rest, ok := again.Cut(shift.AppendTo(nil, place))
		if !ok || len(rest) > 0 || placeAgain.Version.Position != place.Version.Position {
			t.Errorf("%+v at %+v comes back as %+v at %+v", shift, place, again, placeAgain)
		}
	})
}
