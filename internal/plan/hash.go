package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"merger/internal/expr"
)

// Hash identifies the rows that a tree produces. Two trees have the same hash if they apply the same operators and
// expressions to the same relations. Aliases, the layout of the SQL text and its place in the script do not count. In
// a result of PruneColumns, neither do a relation's unused columns.
//
// Tables store an operator's state under the operator's hash, so the hash of a tree must never change.
func Hash(root Node) [sha256.Size]byte {
	keysOf := memoized(uniqueKeysOf)
	return bottomUp(root, func(node Node, hashOf func(Node) [sha256.Size]byte) [sha256.Size]byte {
		return hashNode(node, &description{forHash: true, uniqueKeysOf: keysOf}, hashOf)
	})
}

func hashNode(node Node, d *description, hashOf func(Node) [sha256.Size]byte) [sha256.Size]byte {
	if text, isHashed := describeOverScan(node); isHashed {
		return sha256.Sum256(text)
	}
	node.describe(d)
	text := fmt.Appendf(nil, "%q %q", d.line(), d.details)
	if values, isValues := node.(*Values); isValues {
		// Everywhere else the column types follow from the description, but a Values may have no rows.
		for i := range values.Columns {
			text = append(text, d.column(values.Columns, i)...)
		}
	}
	for _, input := range node.Inputs() {
		text = fmt.Appendf(text, " %x", hashOf(input))
	}
	return sha256.Sum256(text)
}

// describeOverScan describes a projection of a scan, with or without a filter between them. It numbers the columns that
// they read in the order of the columns' names. It reports false for any other node.
func describeOverScan(node Node) (text []byte, isDescribed bool) {
	branches := Branches(node)
	if _, isProject := node.(*Project); !isProject || len(branches) != 1 || branches[0].Relation() == nil {
		return nil, false
	}
	branch := branches[0]
	fields := branch.Input.Fields()
	expressions := append([]*expr.Expr{branch.Filter}, branch.Columns...)
	var read []int
	for column, isRead := range ColumnsRead(len(fields), expressions...) {
		if isRead {
			read = append(read, column)
		}
	}
	slices.SortStableFunc(read, func(a, b int) int { return strings.Compare(fields[a].Name, fields[b].Name) })

	text = fmt.Appendf(nil, "%q", branch.Relation().Identity())
	renumbered := make([]*expr.Expr, len(fields))
	for number, column := range read {
		renumbered[column] = expr.Column(number, fields[column].Type)
		text = fmt.Appendf(text, " %q", fields[column].Name)
	}
	for _, e := range expressions {
		text = append(text, ';')
		if e != nil {
			text = append(text, e.Substitute(renumbered).Hash().String()...)
		}
	}
	return text, true
}
