package plan

import (
	"slices"
	"time"

	"merger/internal/expr"
	"merger/internal/sql"
	"merger/schema"
)

// JoinKind says which rows a join gives.
type JoinKind string

// The kinds of join. An outer join pads a row that has no match with nulls.
const (
	InnerJoin JoinKind = "inner"
	LeftJoin  JoinKind = "left"
	RightJoin JoinKind = "right"
	FullJoin  JoinKind = "full"
	// SemiJoin gives each left row that has a match, once, without columns of the right side.
	SemiJoin JoinKind = "semi"
	// AntiJoin gives each left row that has no match, without columns of the right side.
	AntiJoin JoinKind = "anti"
)

// PadsLeft reports whether the join gives the right rows that have no match, with nulls as the left columns.
func (k JoinKind) PadsLeft() bool { return k == RightJoin || k == FullJoin }

// PadsRight reports whether the join gives the left rows that have no match, with nulls as the right columns.
func (k JoinKind) PadsRight() bool { return k == LeftJoin || k == FullJoin }

// GivesOnlyLeft reports whether the join's rows are those of its left side.
func (k JoinKind) GivesOnlyLeft() bool { return k == SemiJoin || k == AntiJoin }

// Join pairs the rows of two inputs. Two rows match if they agree in all keys and the condition is TRUE.
type Join struct {
	// At is the join's place in the script.
	At          sql.Pos
	Kind        JoinKind
	Left, Right Node
	// Keys may be empty, and every row then agrees with every other.
	Keys []JoinKey
	// Condition reads the left row's columns followed by the right row's. It is nil if the keys alone decide.
	Condition *expr.Expr
	// TTLs says for the left side and for the right side how long a row is kept after its last change, by a STATE_TTL
	// hint. It is 0 for the session's default, and negative for ever.
	TTLs [2]time.Duration
}

// JoinKey is one equality of a join. Its two columns have the same type, apart from NOT NULL and the length of a text.
type JoinKey struct {
	// Left is a column of the left input, and Right a column of the right input.
	Left, Right int
	// MatchesNull is set for IS NOT DISTINCT FROM.
	MatchesNull bool
}

// KeyColumns returns the columns of the keys in each input.
func (j *Join) KeyColumns() (left, right []int) {
	for _, key := range j.Keys {
		left = append(left, key.Left)
		right = append(right, key.Right)
	}
	return left, right
}

// LacksKey reports whether the join would have to compare each row with each row of the other side.
func (j *Join) LacksKey() bool {
	return len(j.Keys) == 0 && !IsUniqueBy(j.Left, nil) && !IsUniqueBy(j.Right, nil)
}

// Fields implements Node.
func (j *Join) Fields() schema.Fields {
	left := fieldsOfSide(j.Left, j.Kind.PadsLeft())
	if j.Kind.GivesOnlyLeft() {
		return left
	}
	return slices.Concat(left, fieldsOfSide(j.Right, j.Kind.PadsRight()))
}

func fieldsOfSide(side Node, isPadded bool) schema.Fields {
	fields := slices.Clone(side.Fields())
	for i := range fields {
		if isPadded {
			fields[i].Type = fields[i].Type.Nullable()
		}
	}
	return fields
}

// Inputs implements Node.
func (j *Join) Inputs() []Node { return []Node{j.Left, j.Right} }

func (j *Join) withInputs(inputs []Node) Node {
	copied := *j
	copied.Left = inputs[0]
	copied.Right = inputs[1]
	return &copied
}

func (j *Join) describe(d *description) {
	d.name = "Join"
	d.add("%s", j.Kind)
	left := j.Left.Fields()
	right := j.Right.Fields()
	var equalities []string
	for _, key := range j.Keys {
		operator := " = "
		if key.MatchesNull {
			operator = " IS NOT DISTINCT FROM "
		}
		equalities = append(equalities, d.column(left, key.Left)+operator+d.column(right, key.Right))
	}
	if equalities != nil || d.forHash {
		d.list("on", equalities)
	}
	d.condition("and", j.Condition, slices.Concat(left, right).Names())
	if d.forHash {
		// A side that has one row for each key is stored in another way.
		leftKey, rightKey := j.KeyColumns()
		isLeftUnique := hasKeyWithin(d.uniqueKeysOf(j.Left), leftKey)
		isRightUnique := hasKeyWithin(d.uniqueKeysOf(j.Right), rightKey)
		d.add("unique=%t,%t", isLeftUnique, isRightUnique)
	}
}

func (j *Join) narrowed(used []bool) (Node, []int) {
	both := slices.Concat(j.Left.Fields(), j.Right.Fields())
	leftWidth := len(j.Left.Fields())
	needed := ColumnsRead(len(both), j.Condition)
	for column, isUsed := range used {
		needed[column] = needed[column] || isUsed
	}
	leftKey, rightKey := j.KeyColumns()
	left := narrow(j.Left, alsoMarked(needed[:leftWidth], leftKey))
	right := narrow(j.Right, alsoMarked(needed[leftWidth:], rightKey))

	narrowed := j.withInputs([]Node{left.input, right.input}).(*Join)
	narrowed.Keys = nil
	for _, key := range j.Keys {
		narrowed.Keys = append(narrowed.Keys, JoinKey{left.place(key.Left), right.place(key.Right), key.MatchesNull})
	}
	kept := slices.Concat(left.kept, shifted(right.kept, leftWidth))
	narrowed.Condition = j.Condition.Substitute(restorePlaces(nil, kept, both).Expressions)
	if j.Kind.GivesOnlyLeft() {
		return narrowed, left.kept
	}
	return narrowed, kept
}

// retracts is true for the joins that give a row that has no match, since the row may get one.
func (j *Join) retracts() bool { return j.Kind != InnerJoin && j.Kind != SemiJoin }

func (j *Join) uniqueKeys(ofInputs [][][]int) (keys [][]int) {
	leftKeys := ofInputs[0]
	if j.Kind.GivesOnlyLeft() {
		return leftKeys
	}
	leftWidth := len(j.Left.Fields())
	leftColumns, rightColumns := j.KeyColumns()
	rightKeys := ofInputs[1]
	if !j.Kind.PadsLeft() && hasKeyWithin(rightKeys, rightColumns) {
		keys = append(keys, leftKeys...)
	}
	if !j.Kind.PadsRight() && hasKeyWithin(leftKeys, leftColumns) {
		for _, key := range rightKeys {
			keys = append(keys, shifted(key, leftWidth))
		}
	}
	if j.Kind == FullJoin {
		// A padded left row and a padded right row can agree in a key that holds nulls.
		return keys
	}
	if j.Kind == InnerJoin {
		for _, key := range keys {
			keys = append(keys, j.acrossEqualities(key))
		}
	}
	for _, leftKey := range leftKeys {
		for _, rightKey := range rightKeys {
			keys = append(keys, slices.Concat(leftKey, shifted(rightKey, leftWidth)))
		}
	}
	return keys
}

// acrossEqualities replaces each of an inner join's columns that is in an equality by the equality's other column.
func (j *Join) acrossEqualities(columns []int) []int {
	left, right := j.KeyColumns()
	right = shifted(right, len(j.Left.Fields()))
	replaced := slices.Clone(columns)
	for i, column := range columns {
		if at := slices.Index(left, column); at >= 0 {
			replaced[i] = right[at]
		} else if at := slices.Index(right, column); at >= 0 {
			replaced[i] = left[at]
		}
	}
	return replaced
}
