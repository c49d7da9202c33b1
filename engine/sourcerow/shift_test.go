package sourcerow

import (
	"fmt"
	"strings"
	"testing"

	"merger/internal/value"
)

// key is a caller of Shift: the rows of one key. A row is a word, and "" is no row.
type key struct {
	current, displaced string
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
// where "-" is no row. The operation t is a truncate that is older than the key's last change.
func (k *key) apply(t *testing.T, text string) {
	t.Helper()
	var operation, old, row string
	var c Change
	if _, err := fmt.Sscan(text, &operation, &c.Transaction, &c.Version.Position, &old, &row); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	c.Kind = map[string]value.Kind{"u": value.UpdateAfter, "d": value.Delete}[operation]
	c.Digest = digestOf(row)
	c.OldDigest = digestOf(old)

	var shift Shift
	place, _, ok := shift.Cut(k.stored)
	if !ok && k.stored != nil {
		t.Fatalf("the state before %q cannot be decoded", text)
	}
	var action Action
	if operation == "t" {
		action = shift.Truncate(Place{Version: c.Version})
	} else {
		action = shift.Decide(k.current != "", place, &c)
		place.Version = c.Version
	}
	k.stored = shift.AppendTo(nil, place)
	row = strings.Trim(row, "-")
	switch action {
	case Apply:
		k.current = row
	case Displace:
		k.displaced, k.current = k.current, row
	case UpdateDisplaced:
		k.displaced = row
	case Restore:
		k.current = k.displaced
	}
	if !shift.HasDisplaced() {
		k.displaced = ""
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

		{"another database", "c 0 0 - b, c 0 0 - a, d 0 0 b -", ""},
		{"a delete without an old row", b + "c 2 20 - a, d 2 21 - -", ""},
		{"an update without an old row", b + "c 2 20 - a, u 2 21 - A, d 2 22 x -", ""},

		{"a truncate before the insert", b + "c 2 20 - a, t 0 15 - -", "a"},
		{"a truncate, read between the insert and the delete", b + "c 2 20 - a, t 0 15 - -, d 2 21 x -", ""},
		{"a truncate, read after the delete", b + "c 2 20 - a, d 2 21 x -, t 0 15 - -", ""},
		{"a truncate, read after two visits", b + visit + "c 3 30 - z, d 3 31 z -, t 0 15 - -", ""},
		{"a truncate, read after a visit and an insert", b + visit + "c 3 30 - z, t 0 15 - -", "z"},
		{"a truncate that is repeated", b + "c 2 20 - a, t 0 15 - -, t 0 15 - -", "a"},
		{"a truncate before both rows of a shift", b + shift + "t 0 5 - -", "a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var k key
			for change := range strings.SplitSeq(strings.TrimSuffix(c.changes, ","), ",") {
				k.apply(t, change)
			}
			if k.current != c.want {
				t.Errorf("the key has the row %q, and should have %q", k.current, c.want)
			}
		})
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
	marked := Shift{insertDigest: 3, mark: mark{transaction: 7, displaced: 1, isInDoubt: true}}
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
