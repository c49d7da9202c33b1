package plan

import (
	"slices"

	"merger/internal/expr"
)

// Operator is a node whose output rows do not correspond one to one to its input rows, such as a join.
//
// An operator names its input's columns by index, and computes nothing from a single row. A projection below it does
// that.
type Operator interface {
	Node
	// narrowed returns an operator that gives at least the marked columns, and whose inputs have no column that it does
	// not need. Kept lists the index that each of its columns has in this operator's row.
	narrowed(used []bool) (narrowed Node, kept []int)
	// retracts reports whether the operator may update or delete a row even if its inputs only gain rows.
	retracts() bool
	// uniqueKeys implements UniqueKeys, given the result for each input.
	uniqueKeys(ofInputs [][][]int) [][]int
}

// HasOperators reports whether a tree holds an Operator.
func HasOperators(root Node) bool {
	for node := range Nodes(root) {
		if _, isOperator := node.(Operator); isOperator {
			return true
		}
	}
	return false
}

// ChangingRelation is a Relation that knows how its rows change. Any other Relation only gains rows, and has no key.
type ChangingRelation interface {
	Relation
	// Retracts reports whether a row may be updated or deleted.
	Retracts() bool
	// UniqueKey returns columns in which no two rows agree, or nil.
	UniqueKey() []int
}

// Retracts reports whether a row that a tree has given may be updated or deleted when its sources have more records.
func Retracts(root Node) bool {
	for node := range Nodes(root) {
		switch node := node.(type) {
		case *Scan:
			if relation, isChanging := node.Relation.(ChangingRelation); isChanging && relation.Retracts() {
				return true
			}
		case Operator:
			if node.retracts() {
				return true
			}
		}
	}
	return false
}

// uniqueKeysMax bounds the results of UniqueKeys, since each join multiplies the keys of its sides.
const uniqueKeysMax = 16

// UniqueKeys returns some sets of columns in which no two rows of a tree agree. Here NULL agrees with NULL. An empty
// set says that the tree has at most one row.
func UniqueKeys(root Node) [][]int { return bottomUp(root, uniqueKeysOf) }

func uniqueKeysOf(node Node, keysOf func(Node) [][]int) [][]int {
	switch node := node.(type) {
	case *Scan:
		if relation, isChanging := node.Relation.(ChangingRelation); isChanging && relation.UniqueKey() != nil {
			return [][]int{relation.UniqueKey()}
		}
	case *Values:
		if len(node.Rows) <= 1 {
			return [][]int{{}}
		}
	case *Filter:
		return keysOf(node.Input)
	case *Project:
		return projectKeys(keysOf(node.Input), node.Expressions)
	case Operator:
		return minimalKeys(node.uniqueKeys(mapInputs(node, keysOf)))
	}
	return nil
}

// minimalKeys returns the shortest keys, without any that contains another.
func minimalKeys(keys [][]int) (minimal [][]int) {
	for _, key := range slices.SortedStableFunc(slices.Values(keys), func(a, b []int) int { return len(a) - len(b) }) {
		isImplied := slices.ContainsFunc(minimal, func(shorter []int) bool { return isSubset(shorter, key) })
		if !isImplied && len(minimal) < uniqueKeysMax {
			minimal = append(minimal, key)
		}
	}
	return slices.Clip(minimal)
}

// IsUniqueBy reports whether no two rows of a tree can agree in some columns.
func IsUniqueBy(node Node, columns []int) bool { return hasKeyWithin(UniqueKeys(node), columns) }

// IsUniqueByValue is like IsUniqueBy, but takes 0.0 and -0.0 as equal, as an operator's keys do. A source can have a
// row with each of the two as its key, so floating-point columns do not count.
func IsUniqueByValue(node Node, columns []int) bool {
	fields := node.Fields()
	isFloat := func(column int) bool { return fields[column].Type.Kind.IsFloat() }
	return IsUniqueBy(node, slices.DeleteFunc(slices.Clone(columns), isFloat))
}

func hasKeyWithin(keys [][]int, columns []int) bool {
	return slices.ContainsFunc(keys, func(key []int) bool { return isSubset(key, columns) })
}

func isSubset(some, all []int) bool {
	return !slices.ContainsFunc(some, func(column int) bool { return !slices.Contains(all, column) })
}

// projectKeys returns the keys that a projection keeps. A key column that is copied twice gives two keys.
func projectKeys(keys [][]int, expressions []*expr.Expr) (projected [][]int) {
	copiesOf := map[int][]int{}
	for place, e := range expressions {
		if column, isCopy := e.AsLosslessColumn(); isCopy {
			copiesOf[column] = append(copiesOf[column], place)
		}
	}
	for _, key := range keys {
		choices := [][]int{{}}
		for _, column := range key {
			var longer [][]int
			for _, choice := range choices[:min(len(choices), uniqueKeysMax)] {
				for _, place := range copiesOf[column] {
					longer = append(longer, slices.Concat(choice, []int{place}))
				}
			}
			choices = longer
		}
		projected = append(projected, choices...)
	}
	return projected[:min(len(projected), uniqueKeysMax)]
}
