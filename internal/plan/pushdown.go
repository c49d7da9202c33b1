package plan

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/sql"
)

// This file has the rules that move conditions below operators, and that find the keys of a join in its conditions. A
// conjunct is one operand of a condition's ANDs. A guard is a conjunct that keeps a later one from failing, as
// kind = 'number' does for CAST(text AS INT) > 0.

// NewJoin returns the join of two simplified inputs. Two rows match if they agree in some keys, and a condition is
// TRUE. Each side of a key reads its own input. The condition reads the left row followed by the right row, and may be
// nil. Only an inner join may have a volatile condition.
//
// The result is a Join, perhaps below a Filter and a Project.
func NewJoin(at sql.Pos, kind JoinKind, left, right Node, on *expr.Expr, keys ...expr.JoinKey) Node {
	b := newSimplifier().joinBuilder(&Join{At: at, Kind: kind, Left: left, Right: right})
	for _, key := range keys {
		b.addKey(key)
	}
	// A row that the join gives even without a match must reach the join.
	b.left.takesFilters = !kind.PadsRight() && kind != AntiJoin
	b.right.takesFilters = !kind.PadsLeft()
	var volatile, steady []*expr.Expr
	for _, conjunct := range b.distribute(on.Conjuncts(), true) {
		if conjunct.Volatile {
			volatile = append(volatile, conjunct)
		} else {
			steady = append(steady, conjunct)
		}
	}
	b.join.Condition = expr.And(steady...)
	return b.build(volatile)
}

// pushIntoJoin rewrites Filter over Join.
func (s *simplifier) pushIntoJoin(filter *Filter, join *Join) Node {
	b := s.joinBuilder(join)
	conjuncts := filter.Condition.Conjuncts()
	padsLeft := join.Kind.PadsLeft() && !b.rejectsPadding(&b.left, conjuncts)
	padsRight := join.Kind.PadsRight() && !b.rejectsPadding(&b.right, conjuncts)
	if !join.Kind.GivesOnlyLeft() {
		b.join.Kind = kindThatPads(padsLeft, padsRight)
	}
	// Above the join, a condition also sees the nulls with which a side is padded.
	b.left.takesFilters = !padsLeft
	b.right.takesFilters = !padsRight
	for _, conjunct := range join.Condition.Conjuncts() {
		b.noteGuard(conjunct)
	}
	rest := b.distribute(conjuncts, b.join.Kind == InnerJoin)
	if len(rest) == len(conjuncts) && b.join.Kind == join.Kind {
		return filter
	}
	return b.build(rest)
}

// rejectsPadding reports whether one of some conjuncts is known not to be TRUE for a pair whose given side is all NULL.
func (b *joinBuilder) rejectsPadding(side *joinSide, conjuncts []*expr.Expr) bool {
	isSidesColumn := func(e *expr.Expr) bool {
		_, isColumn := e.AsColumn()
		return isColumn && b.sideOf(e) == side
	}
	return slices.ContainsFunc(conjuncts, func(conjunct *expr.Expr) bool {
		switch name, args, _ := conjunct.AsCall(); name {
		case "=", "<>", "<", "<=", ">", ">=":
			return slices.ContainsFunc(args, isSidesColumn)
		case "IN", "BETWEEN", "LIKE":
			return isSidesColumn(args[0])
		case "NOT":
			negated, operands, _ := args[0].AsCall()
			return negated == "IS NULL" && isSidesColumn(operands[0])
		}
		return false
	})
}

func kindThatPads(left, right bool) JoinKind {
	switch {
	case left && right:
		return FullJoin
	case left:
		return RightJoin
	case right:
		return LeftJoin
	}
	return InnerJoin
}

// isHarmless reports whether a condition over a node's row can be evaluated for any row of the node's inputs, in
// addition to those that would have reached it.
func isHarmless(condition *expr.Expr, node Node) bool {
	if condition.CanFail() || condition.Volatile {
		return false
	}
	return !slices.ContainsFunc(Branches(node), func(branch Branch) bool {
		return slices.ContainsFunc(condition.Reads, func(column int) bool {
			return branch.Columns[column].CanFail() || branch.Columns[column].Volatile
		})
	})
}

// markKeysBelow marks the conjuncts that must go down to an input even if they can fail. A join in that input may still
// lack its key, as the first in FROM a, b, c WHERE a.x + 1 = b.x AND … does. The marked conjuncts are the equalities
// that read only that input, and their guards.
func markKeysBelow(marks []bool, input Node, conjuncts []*expr.Expr, readsOnlyInput func(*expr.Expr) bool) {
	isBeforeEquality := false
	for i, conjunct := range slices.Backward(conjuncts) {
		if !readsOnlyInput(conjunct) {
			continue
		}
		if !isBeforeEquality {
			key, isEquality := conjunct.AsJoinKey()
			isBeforeEquality = isEquality && len(key.Left.Reads) > 0 && len(key.Right.Reads) > 0
			if isBeforeEquality && !slices.ContainsFunc(NodesOf[*Join](input), (*Join).LacksKey) {
				return
			}
		}
		marks[i] = isBeforeEquality
	}
}

// pushBelow rewrites a Filter over an operator with one input. The operator must give the same rows if a condition on
// the given columns is applied before it, and those columns must have the same places in its input.
func (s *simplifier) pushBelow(filter *Filter, operator Node, columns []int) Node {
	input := operator.Inputs()[0]
	readsOnlyColumns := func(e *expr.Expr) bool { return len(e.Reads) > 0 && e.ReadsOnly(columns) }
	conjuncts := filter.Condition.Conjuncts()
	isForKey := make([]bool, len(conjuncts))
	markKeysBelow(isForKey, input, conjuncts, readsOnlyColumns)
	var below, above []*expr.Expr
	for i, conjunct := range conjuncts {
		if isForKey[i] || (readsOnlyColumns(conjunct) && isHarmless(conjunct, input)) {
			below = append(below, conjunct)
		} else {
			above = append(above, conjunct)
		}
	}
	if below == nil {
		return filter
	}
	return filtered(operator.withInputs([]Node{s.filter(input, below)}), above)
}

// filtered returns a node below a filter with some conjuncts, or the node itself if there are none.
func filtered(node Node, conjuncts []*expr.Expr) Node {
	if len(conjuncts) == 0 {
		return node
	}
	return &Filter{node, expr.And(conjuncts...)}
}
