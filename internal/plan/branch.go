package plan

import (
	"merger/internal/expr"
	"merger/schema"
)

// Branch is SELECT Columns FROM Input WHERE Filter. Simplify rewrites a query to a UNION ALL of such branches.
type Branch struct {
	// Input is the node below the filter. It is nil for a row of VALUES, whose expressions read nothing.
	Input Node
	// Filter is a condition over Input's row, or nil.
	Filter *expr.Expr
	// Columns has an expression over Input's row for each column of the result.
	Columns []*expr.Expr
}

// Branches splits a result of Simplify into its branches. The rows of the tree are those of its branches, in order.
// Each row of VALUES is a branch of its own.
func Branches(node Node) (branches []Branch) {
	for _, part := range partsOf(node) {
		if values, isValues := part.(*Values); isValues {
			for _, row := range values.Rows {
				branches = append(branches, Branch{Columns: row})
			}
			continue
		}
		branch := Branch{Input: part}
		if project, isProject := branch.Input.(*Project); isProject {
			branch.Input = project.Input
			branch.Columns = project.Expressions
		} else {
			branch.Columns = ColumnsOf(part.Fields())
		}
		if filter, isFilter := branch.Input.(*Filter); isFilter {
			branch.Input = filter.Input
			branch.Filter = filter.Condition
		}
		values, isValues := branch.Input.(*Values)
		if !isValues {
			branches = append(branches, branch)
			continue
		}
		for _, row := range values.Rows {
			branches = append(branches, Branch{
				Filter:  substitute(branch.Filter, row),
				Columns: substituteAll(branch.Columns, row),
			})
		}
	}
	return branches
}

// Tree is the reverse of Branches, for one branch whose result has the given columns.
func (b Branch) Tree(columns schema.Fields) Node {
	input := b.Input
	if input == nil && b.Filter == nil {
		return &Values{columns, [][]*expr.Expr{b.Columns}}
	}
	if input == nil {
		input = OneEmptyRow()
	}
	if b.Filter != nil {
		input = &Filter{input, b.Filter}
	}
	return &Project{input, columns, b.Columns}
}

// Relation returns the relation that the branch scans, or nil if its input is not a Scan.
func (b Branch) Relation() Relation {
	if scan, isScan := b.Input.(*Scan); isScan {
		return scan.Relation
	}
	return nil
}

// Output is an expression together with the column of the result row that it fills.
type Output struct {
	// Column is an index into the result row.
	Column int
	*expr.Expr
}

// Outputs pairs each expression of a row with its column's index, and leaves out those that are nil or the constant
// NULL.
func Outputs(columns []*expr.Expr) (outputs []Output) {
	for column, e := range columns {
		if !IsNull(e) {
			outputs = append(outputs, Output{column, e})
		}
	}
	return outputs
}

// ColumnsOf returns the expressions that copy each column of a row.
func ColumnsOf(fields schema.Fields) []*expr.Expr {
	columns := make([]*expr.Expr, len(fields))
	for i, field := range fields {
		columns[i] = expr.Column(i, field.Type)
	}
	return columns
}

// Indexes returns the indexes of the first columns of a row: 0, 1, … count-1.
func Indexes(count int) []int {
	indexes := make([]int, count)
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

// columnsAt returns the expressions that copy some columns of a row.
func columnsAt(fields schema.Fields, columns []int) (copies []*expr.Expr) {
	for _, column := range columns {
		copies = append(copies, expr.Column(column, fields[column].Type))
	}
	return copies
}
