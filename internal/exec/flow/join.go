package flow

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"merger/internal/plan"
	"merger/internal/value"
)

// joining pairs the rows of two sides, one join key at a time. With ΔL for the changed rows of the left side and L₀
// for its unchanged rows, the pairs that change are:
//
//	ΔL × (R₀ ∪ ΔR)  ∪  L₀ × ΔR
//
// Each such pair is compared as it was and as it is, so no half-applied pair is ever given. A side is "preserved" if
// the join also gives rows of that side alone: padded rows of an outer join, or the rows of a semi or anti join. A side
// is "unique" if it has at most one row for each join key. The key then identifies the row, and its id is dropped.
//
// Each side has two states, named "left", "left-count", "right" and "right-count":
//
//	rows    join key, row id → number of matches, row
//	count   join key → number of rows
//
// Numbers are uvarints, and a row is encoded by value.AppendCells. The numbers spare a preserved side from reading the
// other side's rows to learn whether a row has a match, so they are stored only if that other side is not unique. With
// a condition, each preserved row has its number of matches. Without one, the other side has its count. The right side
// of a semi or anti join then needs no rows at all. A row whose key can match nothing is not stored.
//
// The "major" side is the left one, unless the join gives pairs and only the left side is unique. An output row's id
// is made as follows, where the key stands for the id of a row of a unique side:
//
//	a pair              1?, major id, 1?, minor id    The last two parts are left out if the minor side is unique.
//	a major row alone   1?, major id, 0               The 0 is left out if the minor side is unique.
//	a minor row alone   0, minor id
//
// The first 1 is there only if the minor side is preserved, and the second only if the major side is. So in a join by
// foreign key, an output row has the id of the row that holds the foreign key.
type joining struct {
	*step
	node  *plan.Join
	sides [2]joinInput
}

// joinInput is what the plan says of one side of a join.
type joinInput struct {
	exchange *exchange
	// start and end locate the side's columns in a pair.
	start, end int

	isUnique    bool
	isPreserved bool
	// These say what the side's states hold.
	storesRows, storesMatches, storesCount bool
}

// unmatchable starts the key of a row that has a NULL in an equality. No other key starts with this byte.
const unmatchable = 0

func newJoin(s *step, node *plan.Join) operator {
	j := &joining{step: s, node: node}
	left := &j.sides[0]
	right := &j.sides[1]
	left.end = len(node.Left.Fields())
	left.isPreserved = node.Kind.PadsRight() || node.Kind.GivesOnlyLeft()
	right.start = left.end
	right.end = left.end + len(node.Right.Fields())
	right.isPreserved = node.Kind.PadsLeft()

	leftKey, rightKey := node.KeyColumns()
	left.isUnique = plan.IsUniqueByValue(node.Left, leftKey)
	right.isUnique = plan.IsUniqueByValue(node.Right, rightKey)
	left.exchange = s.newExchange(j.keyFunc(node.Left, leftKey, left.isPreserved))
	right.exchange = s.newExchange(j.keyFunc(node.Right, rightKey, right.isPreserved))

	for i := range j.sides {
		side := &j.sides[i]
		other := &j.sides[1-i]
		side.storesMatches = node.Condition != nil && side.isPreserved && !other.isUnique
		side.storesCount = node.Condition == nil && other.isPreserved && !side.isUnique
	}
	left.storesRows = true
	right.storesRows = !node.Kind.GivesOnlyLeft() || !right.storesCount
	return j
}

func (j *joining) keyFunc(input plan.Node, columns []int, isPreserved bool) keyFunc {
	fields := input.Fields()
	return func(dst []byte, row []value.Value) ([]byte, bool) {
		start := len(dst)
		canMatch := true
		for i, column := range columns {
			canMatch = canMatch && (row[column].Valid || j.node.Keys[i].MatchesNull)
			dst = value.AppendSortable(dst, &fields[column].Type, row[column])
		}
		if canMatch {
			return dst, true
		}
		return slices.Insert(dst, start, unmatchable), isPreserved
	}
}

func (j *joining) open(input int) Receiver {
	side := &j.sides[input]
	if side.isUnique {
		return &idDropper{Receiver: side.exchange.open()}
	}
	return side.exchange.open()
}

func (j *joining) run(ctx context.Context, output Receiver) error {
	if j.sides[0].exchange.isEmpty() && j.sides[1].exchange.isEmpty() {
		return nil
	}
	return j.updateStates(ctx, []string{"left", "left-count", "right", "right-count"}, func(states []*openState) error {
		left := newJoinSide(ctx, &j.sides[0], states[0], states[1])
		defer left.close()
		right := newJoinSide(ctx, &j.sides[1], states[2], states[3])
		defer right.close()
		pass := newJoinPass(j, left, right, output)

		left.hasChange = left.input.next()
		right.hasChange = right.input.next()
		for left.hasChange || right.hasChange {
			first := left
			if !left.hasChange || (right.hasChange && bytes.Compare(right.nextKey(), left.nextKey()) < 0) {
				first = right
			}
			if err := pass.updateKey(first.nextKey()); err != nil {
				return err
			}
		}
		return cmp.Or(left.input.err(), right.input.err())
	})
}
