package accumulate

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
)

var doubleType = schema.Type{Kind: schema.Double}

// newTestGrouping groups rows of a DOUBLE and a STRING by some of those columns.
func newTestGrouping(keys []int, calls ...plan.AggregateCall) *Grouping {
	input := &plan.Values{Columns: schema.Fields{{Name: "x", Type: doubleType}, {Name: "s", Type: value.StringType}}}
	return New(&plan.Aggregate{Input: input, Keys: keys, Calls: calls}, true)
}

type delta struct{ key, value []byte }

// deltasOf returns the sorted deltas for some rows, whose x counts from 0 and starts again at a limit.
func deltasOf(t testing.TB, g *Grouping, rows, limit int) (deltas []delta) {
	combiner := g.NewCombiner(64<<10, func(key, value []byte) error {
		deltas = append(deltas, delta{slices.Clone(key), slices.Clone(value)})
		return nil
	})
	for i := range rows {
		row := []value.Value{value.Float(float64(i % limit)), value.Text("text")}
		if err := combiner.Add(row, value.AppendSortableInt(nil, int64(i)), 1); err != nil {
			t.Fatal(err)
		}
	}
	if err := combiner.Flush(); err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(deltas, func(a, b delta) int { return bytes.Compare(a.key, b.key) })
	return deltas
}

func TestAFewLargeGroupsGiveOneDeltaEach(t *testing.T) {
	g := newTestGrouping([]int{0}, plan.AggregateCall{Function: "SUM", Arguments: []int{0}, Type: doubleType})
	if deltas := deltasOf(t, g, 10_000, 50); len(deltas) != 50 {
		t.Errorf("there are %d deltas for 50 groups", len(deltas))
	}
}

// noTails is a Tails that has nothing, and forgets what it is given.
type noTails struct{}

func (noTails) Get([]byte) ([]byte, error) { return nil, nil }
func (noTails) Seek([]byte) bool           { return false }
func (noTails) Key() []byte                { return nil }
func (noTails) Value() []byte              { return nil }
func (noTails) Err() error                 { return nil }
func (noTails) Put(_, _ []byte) error      { return nil }
func (noTails) Delete([]byte) error        { return nil }

// A damaged group may give an error or other results, but no panic.
func FuzzStoredGroup(f *testing.F) {
	g := newTestGrouping(nil,
		plan.AggregateCall{Function: "STDDEV_POP", Arguments: []int{0}, Type: doubleType},
		plan.AggregateCall{Function: "MAX", Arguments: []int{0}, Type: doubleType},
		plan.AggregateCall{Function: "SUM", Arguments: []int{0}, IsDistinct: true, Type: doubleType},
		plan.AggregateCall{Function: "LISTAGG", Arguments: []int{1}, Type: value.StringType},
	)
	deltas := deltasOf(f, g, 3, 3)
	update := func(stored []byte) ([]byte, error) {
		group := g.NewGroup(noTails{})
		if err := group.Begin(g.OnlyGroupKey(), stored); err != nil {
			return nil, err
		}
		for _, each := range deltas {
			if err := group.Merge(each.key, each.value); err != nil {
				return nil, err
			}
		}
		updated, err := group.Finish()
		if err != nil || stored == nil {
			return updated, err
		}
		row := make([]value.Value, len(g.calls))
		return updated, errors.Join(group.Old(row), group.New(row))
	}

	whole, err := update(nil)
	if err != nil {
		f.Fatal(err)
	}
	for i := range whole {
		if _, err := update(whole[:i]); !errors.Is(err, ErrDamaged) {
			f.Errorf("the first %d bytes of a group give %v", i, err)
		}
		changed := slices.Clone(whole)
		changed[i] ^= 0x81
		f.Add(changed)
	}
	f.Fuzz(func(_ *testing.T, stored []byte) { _, _ = update(stored) })
}
