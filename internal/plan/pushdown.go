package plan

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/sql"
	"merger/schema"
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
	// Above the join, a condition also sees the nulls with which a side is padded.
	b.left.takesFilters = !join.Kind.PadsLeft()
	b.right.takesFilters = !join.Kind.PadsRight()
	for _, conjunct := range join.Condition.Conjuncts() {
		b.noteGuard(conjunct)
	}
	conjuncts := filter.Condition.Conjuncts()
	rest := b.distribute(conjuncts, join.Kind == InnerJoin)
	if len(rest) == len(conjuncts) {
		return filter
	}
	return b.build(rest)
}

// joinBuilder adds conditions to a join.
type joinBuilder struct {
	*simplifier
	// join is a copy of the join. Its inputs are the old ones until build is called.
	join        *Join
	left, right joinSide
	// fields are those of the join before any key was added.
	fields schema.Fields
}

// joinSide is what a joinBuilder has for one input of the join.
type joinSide struct {
	input Node
	// offset is the index of the side's first column in a pair of rows.
	offset int
	// takesFilters is set if the conjuncts that read only this side may be applied before the join.
	takesFilters bool
	// filters are the conjuncts to apply before the join, and guards the others that read only this side.
	filters, guards []*expr.Expr
	// output has the side's columns, followed by the keys that are computed.
	output *Project
}

func (s *simplifier) joinBuilder(join *Join) *joinBuilder {
	b := &joinBuilder{simplifier: s, join: new(*join), fields: join.Fields()}
	b.join.Keys = slices.Clone(join.Keys)
	b.left = joinSide{input: join.Left, output: Copying(join.Left)}
	b.right = joinSide{input: join.Right, output: Copying(join.Right), offset: len(join.Left.Fields())}
	return b
}

// sideOf returns the only side that an expression over a pair of rows reads, or nil.
func (b *joinBuilder) sideOf(e *expr.Expr) *joinSide {
	switch {
	case len(e.Reads) == 0 || e.Volatile:
		return nil
	case slices.Max(e.Reads) < b.right.offset:
		return &b.left
	case slices.Min(e.Reads) >= b.right.offset:
		return &b.right
	}
	return nil
}

func (b *joinBuilder) noteGuard(conjunct *expr.Expr) {
	if side := b.sideOf(conjunct); side != nil {
		side.guards = append(side.guards, conjunct.Shifted(-side.offset))
	}
}

// distribute turns conjuncts into filters of the sides and into keys, and returns the remaining conjuncts.
func (b *joinBuilder) distribute(conjuncts []*expr.Expr, takesKeys bool) (rest []*expr.Expr) {
	isForKey := make([]bool, len(conjuncts))
	for _, side := range []*joinSide{&b.left, &b.right} {
		markKeysBelow(isForKey, side.input, conjuncts, func(e *expr.Expr) bool { return b.sideOf(e) == side })
	}
	hadKeys := len(b.join.Keys) > 0
	for i, conjunct := range conjuncts {
		if v, _ := conjunct.AsConstant(); v.True() {
			continue
		}
		if side := b.sideOf(conjunct); side != nil && side.takesFilters {
			own := conjunct.Shifted(-side.offset)
			if isForKey[i] || isHarmless(own, side.input) {
				side.filters = append(side.filters, own)
				continue
			}
		}
		key, isKey := b.asKey(conjunct)
		// A key is computed for every row of its side. So one that can fail is used only if the join needs it.
		canFail := isKey && (key.Left.CanFail() || key.Right.CanFail())
		if takesKeys && isKey && !(canFail && (hadKeys || b.hasUniqueSide())) {
			b.addKey(key)
			continue
		}
		b.noteGuard(conjunct)
		rest = append(rest, conjunct)
	}
	return rest
}

// asKey recognises an equality between the sides. Each side of the result reads its own input.
func (b *joinBuilder) asKey(conjunct *expr.Expr) (expr.JoinKey, bool) {
	key, isEquality := conjunct.AsJoinKey()
	if isEquality && b.sideOf(key.Left) == &b.right {
		key = key.Swapped()
	}
	if !isEquality || b.sideOf(key.Left) != &b.left || b.sideOf(key.Right) != &b.right {
		return expr.JoinKey{}, false
	}
	key.Right = key.Right.Shifted(-b.right.offset)
	return key, true
}

// hasUniqueSide reports whether the join has keys already, which find at most one row of some side.
func (b *joinBuilder) hasUniqueSide() bool {
	left, right := b.join.KeyColumns()
	return len(left) > 0 && (IsUniqueBy(b.left.output, left) || IsUniqueBy(b.right.output, right))
}

func (b *joinBuilder) addKey(key expr.JoinKey) {
	left := b.left.keyColumn(b.join.At, key.Left)
	right := b.right.keyColumn(b.join.At, key.Right)
	b.join.Keys = append(b.join.Keys, JoinKey{left, right, key.MatchesNull})
}

// keyColumn returns the column of the side's output that holds a key. It adds that column if there is none.
func (side *joinSide) keyColumn(at sql.Pos, key *expr.Expr) int {
	fields := side.input.Fields()
	if column, isColumn := key.AsColumn(); isColumn {
		t := fields[column].Type
		if t.Nullable().Equal(key.Type.Nullable()) || (t.Kind == schema.VarChar && key.Type.Kind == schema.VarChar) {
			return column
		}
	}
	name := key.SQL(fields.Names())
	if key.CanFail() && side.guards != nil {
		// The guards stay in the join's condition, which rejects the rows for which they make the key NULL.
		key = expr.Session{}.Call(at, "CASE", expr.And(side.guards...), key, Null(key.Type))
	}
	return side.output.Add(name, key)
}

// build returns the join below a filter with some conjuncts. The result has the columns that the join had before.
func (b *joinBuilder) build(conjuncts []*expr.Expr) Node {
	left := b.buildSide(&b.left)
	right := b.buildSide(&b.right)
	join := b.join.withInputs([]Node{left, right}).(*Join)
	// The right side's columns have moved behind the keys that the left side has gained.
	columns := ColumnsOf(b.left.input.Fields())
	for i, field := range b.right.input.Fields() {
		columns = append(columns, expr.Column(len(left.Fields())+i, field.Type))
	}
	join.Condition = join.Condition.Substitute(columns)
	node := filtered(join, substituteAll(conjuncts, columns))
	if len(join.Fields()) == len(b.fields) {
		return node
	}
	return &Project{node, b.fields, columns[:len(b.fields)]}
}

func (b *joinBuilder) buildSide(side *joinSide) Node {
	node := b.filter(side.input, side.filters)
	if len(side.output.Columns) == len(node.Fields()) {
		return node
	}
	return b.rewrite(side.output.withInputs([]Node{node}))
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
