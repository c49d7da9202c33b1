package plan

import (
	"fmt"
	"slices"

	"merger/internal/expr"
	"merger/internal/value"
	"merger/schema"
)

// PruneColumns returns a tree that neither reads nor computes a column that the root's result does not depend on.
// Columns keep their places: a Scan marks those that it must fill, and an unused expression becomes NULL. Only the
// inputs of an operator such as a join lose their unused columns, since the operator stores and compares whole rows.
// The tree must have passed through Simplify.
func PruneColumns(root Node) Node {
	pruned := pruner{}.prune(root, allColumns(root))
	if HasOperators(root) {
		return Simplify(pruned)
	}
	return pruned
}

func allColumns(node Node) []bool { return slices.Repeat([]bool{true}, len(node.Fields())) }

// pruner remembers what each use of an operator has become, so that a shared operator stays shared.
type pruner map[operatorUse]Node

type operatorUse struct {
	operator Operator
	// columns is a text that tells which columns are used.
	columns string
}

// prune is PruneColumns for a node of which only the marked columns are used.
func (p pruner) prune(node Node, used []bool) Node {
	switch n := node.(type) {
	case *Scan:
		return &Scan{n.Relation, used}
	case *Values:
		pruned := &Values{Columns: n.Columns}
		for _, row := range n.Rows {
			pruned.Rows = append(pruned.Rows, nullUnused(row, used))
		}
		return pruned
	case Operator:
		use := operatorUse{n, fmt.Sprint(used)}
		if p[use] == nil {
			p[use] = p.pruneOperator(n, used)
		}
		return p[use]
	case *Project:
		node = &Project{n.Input, n.Columns, nullUnused(n.Expressions, used)}
	}
	inputs := slices.Clone(node.Inputs())
	for i, input := range inputs {
		inputs[i] = p.prune(input, usedOfInput(node, i, used))
	}
	return node.withInputs(inputs)
}

func (p pruner) pruneOperator(operator Operator, used []bool) Node {
	if rank, isRank := operator.(*Rank); isRank && rank.Count == Unbounded && rank.GivesNumber && !used[len(used)-1] {
		// Nothing reads the row numbers.
		return p.prune(restorePlaces(rank.Input, Indexes(len(used)-1), rank.Fields()), used)
	}
	narrowed, kept := operator.narrowed(used)
	pruneInput := func(input Node) Node { return p.prune(input, allColumns(input)) }
	narrowed = narrowed.withInputs(mapInputs(narrowed, pruneInput))
	if len(kept) == len(used) {
		return narrowed
	}
	return restorePlaces(narrowed, kept, operator.Fields())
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
		return alsoMarked(used, columnsOfSortKeys(n.Keys))
	case *Edit:
		if input == 0 {
			return n.reads()[:n.SourceStart()]
		}
		return n.reads()[n.SourceStart():]
	}
	return allColumns(node.Inputs()[input])
}

// narrowing is an operator's input without its unused columns. The nodes below it are yet to be pruned.
type narrowing struct {
	input Node
	// kept lists the places that the remaining columns had, in ascending order.
	kept []int
}

func narrow(input Node, used []bool) narrowing {
	project := &Project{Input: input}
	var kept []int
	for column, field := range input.Fields() {
		if used[column] {
			kept = append(kept, column)
			project.Columns = append(project.Columns, field)
			project.Expressions = append(project.Expressions, expr.Column(column, field.Type))
		}
	}
	return narrowing{newSimplifier().rewrite(project), kept}
}

// place returns the new index of a column that has been kept.
func (n narrowing) place(column int) int { return slices.Index(n.kept, column) }

func (n narrowing) places(columns []int) (places []int) {
	for _, column := range columns {
		places = append(places, n.place(column))
	}
	return places
}

func (n narrowing) sortKeys(keys []SortKey) []SortKey {
	keys = slices.Clone(keys)
	for i := range keys {
		keys[i].Column = n.place(keys[i].Column)
	}
	return keys
}

// restorePlaces returns a projection with the given fields, which puts column i of a node at the place kept[i]. The
// other columns are NULL.
func restorePlaces(node Node, kept []int, fields schema.Fields) *Project {
	project := &Project{Input: node, Columns: fields}
	for _, field := range fields {
		project.Expressions = append(project.Expressions, Null(field.Type))
	}
	for column, place := range kept {
		project.Expressions[place] = expr.Column(column, fields[place].Type)
	}
	return project
}

func shifted(columns []int, by int) []int {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i] += by
	}
	return columns
}

func columnsOfSortKeys(keys []SortKey) (columns []int) {
	for _, key := range keys {
		columns = append(columns, key.Column)
	}
	return columns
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
