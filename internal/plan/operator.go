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
	// retracts implements Retracts.
	retracts() bool
	// uniqueKeys implements UniqueKeys.
	uniqueKeys() [][]int
}

// HasOperators reports whether a tree holds an Operator.
func HasOperators(node Node) bool {
	_, isOperator := node.(Operator)
	return isOperator || slices.ContainsFunc(node.Inputs(), HasOperators)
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
func Retracts(node Node) bool {
	switch node := node.(type) {
	case *Scan:
		relation, isChanging := node.Relation.(ChangingRelation)
		return isChanging && relation.Retracts()
	case Operator:
		return node.retracts()
	}
	return slices.ContainsFunc(node.Inputs(), Retracts)
}

// uniqueKeysMax bounds the results of UniqueKeys, since each join multiplies the keys of its sides.
const uniqueKeysMax = 16

// UniqueKeys returns some sets of columns in which no two rows of a tree agree. Here NULL agrees with NULL. An empty
// set says that the tree has at most one row.
func UniqueKeys(node Node) (keys [][]int) {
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
		return UniqueKeys(node.Input)
	case *Project:
		return projectKeys(UniqueKeys(node.Input), node.Expressions)
	case Operator:
		keys = node.uniqueKeys()
		return keys[:min(len(keys), uniqueKeysMax)]
	}
	return nil
}

// IsUniqueBy reports whether no two rows of a tree can agree in some columns.
func IsUniqueBy(node Node, columns []int) bool {
	return slices.ContainsFunc(UniqueKeys(node), func(key []int) bool { return isSubset(key, columns) })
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
