package plan

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/sql"
	"merger/schema"
)

// A conjunct is one operand of a condition's ANDs. A guard is a conjunct that keeps a later one from failing. A pair is
// a row of a join's left side followed by a row of its right side.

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
		isSpare := canFail && (hadKeys || b.hasUniqueSide())
		if takesKeys && isKey && !isSpare {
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
