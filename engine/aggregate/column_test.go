package aggregate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/internal/testtext"
	"merger/engine/seqgroup"
	"merger/internal/value"
)

func mustDefine(t *testing.T, order seqgroup.Order, definition ...string) *testColumn {
	t.Helper()
	column, err := newTestColumn(definition, order, false)
	if err != nil {
		t.Fatal(err)
	}
	return column
}

// A column without a sequence keeps no history, and just runs its function over the inputs as they come. Given inputs
// in sequence, it is the model for a column that gets the same inputs in a random order, and that prunes its history.
func TestLateInputsGiveTheResultOfInputsInSequence(t *testing.T) {
	const rows = "ARRAY<ROW<id INT, a INT, b INT>>"
	numbers := []string{`null`, `1`, `2`, `3`}
	texts := []string{`null`, `" "`, `"a"`, `"b"`, `"b,c"`, `"c,a"`}
	arrays := []string{`null`, `[]`, `[1]`, `[2,1]`, `[2,2]`, `[3]`}
	plainMaps := []string{`null`, `{}`, `{"x":1}`, `{"x":2,"y":null}`, `{"y":3}`}
	timedMaps := []string{
		`{}`, `{"x":null}`, `{"x":{"v":1}}`, `{"x":{"v":1,"t":1}}`, `{"x":{"v":2,"t":1}}`,
		`{"x":{"v":3,"t":2},"y":{"v":3,"t":2}}`,
	}
	rowLists := []string{
		`[]`, `[null]`, `[{"id":1,"a":1}]`, `[{"id":1,"b":2}]`, `[{"id":1,"a":2,"b":1},{"id":2,"a":1}]`,
		`[{"id":2,"a":3},{"id":2,"a":2}]`, `[{"a":5}]`,
	}
	cases := []struct {
		definition []string
		values     []string
	}{
		{[]string{"sum INT"}, numbers},
		{[]string{"max INT"}, numbers},
		{[]string{"first_value INT"}, numbers},
		{[]string{"first_non_null_value INT"}, numbers},
		{[]string{"last_value INT"}, numbers},
		{[]string{"last_non_null_value INT"}, numbers},
		{[]string{"listagg STRING"}, texts},
		{[]string{"listagg STRING", "distinct = true"}, texts},
		{[]string{"collect ARRAY<INT>"}, arrays},
		{[]string{"collect ARRAY<INT>", "distinct = true"}, arrays},
		{[]string{"merge_map MAP<STRING, INT>"}, plainMaps},
		{[]string{"merge_map_with_keytime MAP<STRING, ROW<v INT, t INT>>"}, timedMaps},
		{[]string{"nested_update " + rows}, rowLists},
		{[]string{"nested_update " + rows, "nested-key = id"}, rowLists},
		{[]string{"nested_update " + rows, "nested-key = id", "nested-sequence-field = a"}, rowLists},
		{[]string{"nested_update " + rows, "nested-key = id", "count-limit = 1"}, rowLists},
		{[]string{"nested_partial_update " + rows, "nested-key = id"}, rowLists},
	}
	for _, c := range cases {
		model := mustDefine(t, seqgroup.Order{}, c.definition...)
		column := mustDefine(t, bySequence, c.definition...)
		for seed := range uint64(300) {
			random := rand.New(rand.NewPCG(seed, 1))
			var inSequence []string
			for sequence := range 2 + random.IntN(6) {
				verb := "add"
				if column.canRetract() && random.IntN(4) == 0 {
					verb = "retract"
				}
				input := c.values[random.IntN(len(c.values))]
				inSequence = append(inSequence, fmt.Sprint(sequence, " ", verb, " ", input))
			}
			shuffled := slices.Clone(inSequence)
			random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
			if got, want := column.result(shuffled), model.result(inSequence); got != want {
				t.Errorf("%q, seed %d, inputs %q:\n got %s\nwant %s", c.definition, seed, shuffled, got, want)
				break
			}
		}
	}
}

func TestABitmapColumnIsTheUnionOfItsInputs(t *testing.T) {
	column := mustDefine(t, bySequence, "rbm32 BYTES")
	bitmapOf := func(values ...uint32) value.Value {
		data, err := roaring.BitmapOf(values...).ToBytes()
		if err != nil {
			t.Fatal(err)
		}
		return value.Text(string(data))
	}
	cell, err := column.Apply(Cell{Value: bitmapOf(1, 5)}, Input{Value: bitmapOf(5, 9)})
	if err != nil || cell != (Cell{Value: bitmapOf(1, 5, 9)}) {
		t.Errorf("got %v and the error %v", cell, err)
	}
	if _, err := column.Apply(Cell{}, Input{Value: value.Text("not a bitmap")}); err == nil {
		t.Error("a damaged first input is stored")
	}
}

func TestAHistorySurvivesAWiderTypeButNotAnotherFunction(t *testing.T) {
	before := mustDefine(t, bySequence, "collect ARRAY<INT>")
	cell, err := before.applyAll([]string{"1 add [1]", "3 add [3]"})
	if err != nil {
		t.Fatal(err)
	}
	after := mustDefine(t, bySequence, "collect ARRAY<DOUBLE>")
	widen, _ := value.Converter(before.dataType, after.dataType)
	sameStamp := func(stamp string) string { return stamp }
	convertHidden := after.HiddenConverter(before.Column, sameStamp, widen)
	cell = Cell{Value: widen.Apply(cell.Value), Hidden: convertHidden(cell.Hidden)}
	_, late := after.parseInput("2 add [2.5]")
	cell, err = after.Apply(cell, late)
	if got := testtext.Format(after.dataType, cell.Value); got != "[1.0,2.5,3.0]" {
		t.Errorf("got %s and the error %v", got, err)
	}

	if mustDefine(t, bySequence, "last_value ARRAY<INT>").HiddenConverter(before.Column, sameStamp, nil) != nil {
		t.Error("last_value takes over the history of collect")
	}
}
