package flow

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"merger/internal/plan"
	"merger/internal/value"
)

func TestRankEqualsRecomputation(t *testing.T) {
	for variant := range 8 {
		for i, count := range []int64{1, 2, 3, math.MaxInt64} {
			source := newTestSource("s", variant&1 == 0, "id", "part", "score", "other")
			node := &plan.Rank{Input: source.scan(), Count: count, GivesNumber: variant&2 == 0, NewestFirst: i%2 == 0}
			node.Order = []plan.SortKey{{Column: 2, Descending: variant&2 == 0, NullsFirst: i < 2}}
			if variant&4 == 0 {
				node.Partition = []int{1}
			}
			t.Run(fmt.Sprint(variant, count), func(t *testing.T) {
				checkRandomRuns(t, node, func() ([]testRow, int) { return rankNaively(node, source.rows()), 0 }, source)
			})
		}
	}
}

// rankNaively takes rows that are sorted by id.
func rankNaively(node *plan.Rank, input []testRow) (rows []testRow) {
	if node.NewestFirst {
		slices.Reverse(input)
	}
	by := node.Order[0]
	score := func(row testRow) int64 {
		switch v := row[by.Column]; {
		case !v.Valid && by.NullsFirst:
			return math.MinInt64
		case !v.Valid:
			return math.MaxInt64
		case by.Descending:
			return -v.N
		default:
			return v.N
		}
	}
	slices.SortStableFunc(input, func(a, b testRow) int { return cmp.Compare(score(a), score(b)) })
	counts := map[value.Value]int64{}
	for _, row := range input {
		var partition value.Value
		if node.Partition != nil {
			partition = row[node.Partition[0]]
		}
		counts[partition]++
		if node.GivesNumber {
			row = append(slices.Clone(row), value.Int(counts[partition]))
		}
		if counts[partition] <= node.Count {
			rows = append(rows, row)
		}
	}
	return rows
}

func TestRankOfInsertsStoresOnlyTheBest(t *testing.T) {
	source := newTestSource("s", false, "id", "score")
	flow := newTestFlow(t, &plan.Rank{Input: source.scan(), Order: []plan.SortKey{{Column: 1}}, Count: 3}, 1<<20)
	var changes []Change
	for id := range int64(1000) {
		changes = append(changes, source.set(id, testRow{value.Int(id), value.Int(-id)}))
	}
	flow.run(map[*testSource][]Change{source: changes})
	if entries := flow.entries(); entries != 3 {
		t.Errorf("the states have %d entries, want 3", entries)
	}

	flow.run(map[*testSource][]Change{source: {source.set(1000, testRow{value.Int(1000), value.Int(-1000)})}})
	if flow.received != 2 {
		t.Errorf("a new best row gives %d changes, want 2", flow.received)
	}
}
