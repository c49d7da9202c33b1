package plan

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/value"
	"merger/schema"
)

// PruneColumns returns a tree that neither reads nor computes a column that the root's result does not depend on.
// Columns keep their places: a Scan marks those that it must fill, and an unused expression becomes NULL.
func PruneColumns(root Node) Node { return prune(root, allColumns(root)) }

func allColumns(node Node) []bool { return slices.Repeat([]bool{true}, len(node.Fields())) }

// prune is PruneColumns for a node of which only the marked columns are used.
func prune(node Node, used []bool) Node {
	switch n := node.(type) {
	case *Scan:
		return &Scan{n.Relation, used}
	case *Values:
		pruned := &Values{Columns: n.Columns}
		for _, row := range n.Rows {
			pruned.Rows = append(pruned.Rows, nullUnused(row, used))
		}
		return pruned
	case *Project:
		node = &Project{n.Input, n.Columns, nullUnused(n.Expressions, used)}
	}
	inputs := slices.Clone(node.Inputs())
	for i, input := range inputs {
		inputs[i] = prune(input, usedOfInput(node, i, used))
	}
	return node.withInputs(inputs)
}

// usedOfInput marks the columns of one input that a node needs, if the marked columns of its own result are used.
func usedOfInput(node Node, input int, used []bool) []bool {
	switch n := node.(type) {
	case *UnionAll, *Limit:
		return used
	case *Project:
		return ColumnsRead(len(n.Input.Fields()), n.Expressions...)
	case *Filter:
		return alsoMarked(used, n.Condition.Reads)
	case *Sort:
		var keyColumns []int
		for _, key := range n.Keys {
			keyColumns = append(keyColumns, key.Column)
		}
		return alsoMarked(used, keyColumns)
	case *Edit:
		if input == 0 {
			return n.reads()[:n.SourceStart()]
		}
		return n.reads()[n.SourceStart():]
	}
	return allColumns(node.Inputs()[input])
}

func alsoMarked(marks []bool, columns []int) []bool {
	marks = slices.Clone(marks)
	for _, column := range columns {
		marks[column] = true
	}
	return marks
}

func nullUnused(expressions []*expr.Expr, used []bool) []*expr.Expr {
	expressions = slices.Clone(expressions)
	for i, e := range expressions {
		if !used[i] {
			expressions[i] = Null(e.Type)
		}
	}
	return expressions
}

// ColumnsRead marks the columns that some expressions read, in a row of the given width. It skips nil expressions.
func ColumnsRead(width int, expressions ...*expr.Expr) []bool {
	marks := make([]bool, width)
	for _, e := range expressions {
		if e == nil {
			continue
		}
		for _, column := range e.Reads {
			marks[column] = true
		}
	}
	return marks
}

// Null returns the constant NULL of a type.
func Null(t schema.Type) *expr.Expr { return expr.Constant(value.Value{}, t) }

// IsNull reports whether an expression is the constant NULL. A nil expression counts as NULL.
func IsNull(e *expr.Expr) bool {
	if e == nil {
		return true
	}
	v, isConstant := e.AsConstant()
	return isConstant && !v.Valid
}
