package flow

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
)

var joinKinds = []plan.JoinKind{
	plan.InnerJoin, plan.LeftJoin, plan.RightJoin, plan.FullJoin, plan.SemiJoin, plan.AntiJoin,
}

func TestJoinEqualsRecomputation(t *testing.T) {
	// A side whose key has the column 0 is unique.
	keysByName := map[string][]plan.JoinKey{
		"many to many": {{Left: 1, Right: 1}},
		"many to one":  {{Left: 1, Right: 0}},
		"one to many":  {{Left: 0, Right: 1}},
		"one to one":   {{Left: 0, Right: 0}, {Left: 1, Right: 1}},
		"nulls match":  {{Left: 1, Right: 1, MatchesNull: true}, {Left: 2, Right: 2}},
		"no key":       nil,
	}
	for name, keys := range keysByName {
		for _, kind := range joinKinds {
			for _, condition := range []string{"", "6 / (x + y) > y"} {
				left := newTestSource("l", true, "l", "a", "x")
				right := newTestSource("r", true, "r", "b", "y")
				left.idsMax = 8
				right.idsMax = 8
				node := &plan.Join{Kind: kind, Left: left.scan(), Right: right.scan(), Keys: keys}
				if condition != "" {
					node.Condition = bindOver(slices.Concat(left.fields, right.fields), condition)
				}
				t.Run(fmt.Sprint(name, " ", kind, " ", condition), func(t *testing.T) {
					naive := func() ([]testRow, int) { return joinNaively(node, left.rows(), right.rows()) }
					checkRandomRuns(t, node, naive, left, right)
				})
			}
		}
	}
}

func TestJoinsNest(t *testing.T) {
	source := newTestSource("s", true, "id", "a", "x")
	other := newTestSource("o", false, "id", "b", "y")
	for i, kind := range joinKinds {
		inner := &plan.Join{Kind: joinKinds[i%4], Left: source.scan(), Right: source.scan()}
		inner.Keys = []plan.JoinKey{{Left: 1, Right: i % 2}}
		best := &plan.Rank{Input: other.scan(), Order: []plan.SortKey{{Column: 2, Descending: true}}, Count: 1}
		best.NewestFirst = true
		outer := &plan.Join{Kind: kind, Left: inner, Right: best}
		outer.Condition = bindOver(source.fields, "x > 1")
		t.Run(string(kind), func(t *testing.T) {
			checkRandomRuns(t, outer, func() ([]testRow, int) {
				pairs, _ := joinNaively(inner, source.rows(), source.rows())
				return joinNaively(outer, pairs, rankNaively(best, other.rows()))
			}, source, other)
		})
	}
}

func joinNaively(node *plan.Join, left, right []testRow) (rows []testRow, failures int) {
	isRightMatched := make([]bool, len(right))
	for _, l := range left {
		isMatched := false
		for i, r := range right {
			differs := func(key plan.JoinKey) bool {
				return l[key.Left] != r[key.Right] || (!l[key.Left].Valid && !key.MatchesNull)
			}
			if slices.ContainsFunc(node.Keys, differs) {
				continue
			}
			env := &expr.Env{Row: slices.Concat(l, r)}
			if passes := node.Condition == nil || node.Condition.Eval(env).True(); !passes || env.Err != nil {
				failures += int(countOf(env.Err != nil))
				continue
			}
			isMatched = true
			isRightMatched[i] = true
			if !node.Kind.GivesOnlyLeft() {
				rows = append(rows, env.Row)
			}
		}
		if node.Kind.GivesOnlyLeft() && isMatched == (node.Kind == plan.SemiJoin) {
			rows = append(rows, l)
		} else if node.Kind.PadsRight() && !isMatched {
			rows = append(rows, slices.Concat(l, make(testRow, len(node.Right.Fields()))))
		}
	}
	for i, r := range right {
		if node.Kind.PadsLeft() && !isRightMatched[i] {
			rows = append(rows, slices.Concat(make(testRow, len(node.Left.Fields())), r))
		}
	}
	return rows, failures
}

func TestJoinWritesAndGivesOnlyWhatChanges(t *testing.T) {
	const children = 500
	for _, test := range []struct {
		kind plan.JoinKind
		// parentKey is 0 for a unique parent.
		parentKey int
		// The rest is what one update of a parent, and one more parent with the same value in column 1, cause.
		changes, entries int
	}{
		{plan.LeftJoin, 0, children, 2},
		{plan.LeftJoin, 1, 2 * children, 3},
		{plan.SemiJoin, 1, 0, 1},
		{plan.AntiJoin, 1, 0, 1},
	} {
		child := newTestSource("child", true, "id", "parent")
		parent := newTestSource("parent", true, "id", "code", "name")
		keys := []plan.JoinKey{{Left: 1, Right: test.parentKey}}
		flow := newTestFlow(t, &plan.Join{Kind: test.kind, Left: child.scan(), Right: parent.scan(), Keys: keys}, 1<<20)
		seven := value.Int(7)
		changes := map[*testSource][]Change{parent: {parent.set(7, testRow{seven, seven, value.Int(1)})}}
		for id := range int64(children) {
			changes[child] = append(changes[child], child.set(id, testRow{value.Int(id), seven}))
		}
		flow.run(changes)
		before := flow.entries()

		flow.run(map[*testSource][]Change{parent: {
			parent.set(7, testRow{seven, seven, value.Int(2)}),
			parent.set(8, testRow{value.Int(8), seven, value.Int(3)}),
		}})
		if written := int(flow.entries() - before); flow.received != test.changes || written != test.entries {
			t.Errorf("%+v: got %d changes and %d entries", test, flow.received, written)
		}
	}
}

func TestBothZerosOfAKeyJoin(t *testing.T) {
	left := newTestSource("l", true, "l", "a")
	right := newTestSource("r", true, "r")
	left.fields[1].Type.Kind = schema.Double
	right.fields[0].Type.Kind = schema.Double
	node := &plan.Join{Kind: plan.InnerJoin, Left: left.scan(), Right: right.scan(), Keys: []plan.JoinKey{{Left: 1}}}
	row := testRow{value.Int(1), value.Float(0)}
	positive := testRow{value.Float(0)}
	negative := testRow{value.Float(math.Copysign(0, -1))}
	flow := newTestFlow(t, node, 1<<20)
	zeros := []Change{right.set(1, positive), right.set(2, negative)}
	flow.run(map[*testSource][]Change{left: {left.set(1, row)}, right: zeros})
	flow.expect([]testRow{slices.Concat(row, positive), slices.Concat(row, negative)})
}
