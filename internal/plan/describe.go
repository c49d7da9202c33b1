package plan

import (
	"fmt"
	"slices"
	"strings"

	"merger/internal/expr"
	"merger/schema"
)

// Explain prints a tree with one node to a line, and each node's inputs below it:
//
//	Project(select=[id, amount * 2 AS doubled])
//	+- Filter(where=[amount > 0])
//	   +- Scan(table default.orders, columns=[id, amount])
//
// An operator that has several parents is printed once, with a number by which its other parents refer to it.
func Explain(root Node) string {
	e := explainer{parents: map[Node]int{}, numbers: map[Node]int{}}
	for node := range Nodes(root) {
		for _, input := range node.Inputs() {
			e.parents[input]++
		}
	}
	e.explain(root, "", "")
	return e.text.String()
}

// explainer is the state of one call of Explain.
type explainer struct {
	text strings.Builder
	// parents counts the nodes that read each node.
	parents map[Node]int
	// numbers has the number of each shared node that has been printed.
	numbers map[Node]int
}

// explain starts the node's own line with lead, and all lines below the node with indent.
func (e *explainer) explain(node Node, lead, indent string) {
	if number := e.numbers[node]; number > 0 {
		fmt.Fprintf(&e.text, "%sSame as #%d\n", lead, number)
		return
	}
	d := &description{}
	node.describe(d)
	line := d.line()
	if e.parents[node] > 1 && HasOperators(node) {
		e.numbers[node] = len(e.numbers) + 1
		line += fmt.Sprintf(" #%d", e.numbers[node])
	}
	e.text.WriteString(lead + line + "\n")
	for _, detail := range d.details {
		e.text.WriteString(indent + ":  " + detail + "\n")
	}
	_, isOperator := node.(Operator)
	inputs := node.Inputs()
	for i, input := range inputs {
		if isOperator && changesNothing(input) {
			input = input.Inputs()[0]
			e.parents[input] = max(e.parents[input], e.parents[inputs[i]])
		}
		if i < len(inputs)-1 {
			e.explain(input, indent+":- ", indent+":  ")
		} else {
			e.explain(input, indent+"+- ", indent+"   ")
		}
	}
}

// changesNothing reports whether a node is a projection that gives its input's columns under their own names.
func changesNothing(node Node) bool {
	project, isProject := node.(*Project)
	if !isProject || !slices.Equal(project.Columns.Names(), project.Input.Fields().Names()) {
		return false
	}
	isSame := func(a, b *expr.Expr) bool { return a.Hash() == b.Hash() }
	return slices.EqualFunc(project.Expressions, ColumnsOf(project.Input.Fields()), isSame)
}

// KindOf returns the name that Explain gives a node, in lower case, such as "join".
func KindOf(node Node) string {
	d := &description{forHash: true, uniqueKeysOf: UniqueKeys}
	node.describe(d)
	return strings.ToLower(d.name)
}

// description collects what a node says about itself.
type description struct {
	// forHash is set if the description is for Hash and not for people. It then has a column's index and type instead
	// of its name, and an expression's hash instead of its SQL text.
	forHash bool
	// uniqueKeysOf is UniqueKeys, but computes the keys of a node only once. It is set with forHash.
	uniqueKeysOf func(Node) [][]int

	name       string
	attributes []string
	// details are further lines, for what is too long to be an attribute.
	details []string
}

func (d *description) line() string {
	if d.attributes == nil {
		return d.name
	}
	return d.name + "(" + commaSeparated(d.attributes) + ")"
}

func commaSeparated(items []string) string { return strings.Join(items, ", ") }

func (d *description) add(format string, args ...any) {
	d.attributes = append(d.attributes, fmt.Sprintf(format, args...))
}

func (d *description) list(name string, items []string) {
	d.add("%s=[%s]", name, commaSeparated(items))
}

// condition adds an attribute for a condition, unless the condition is nil.
func (d *description) condition(name string, condition *expr.Expr, columnNames []string) {
	if condition != nil {
		d.add("%s=[%s]", name, d.expression(condition, columnNames))
	}
}

func (d *description) relation(r Relation) {
	if d.forHash {
		d.add("%q", r.Identity())
	} else {
		d.add("%s", r)
	}
}

func (d *description) column(fields schema.Fields, index int) string {
	if d.forHash {
		return fmt.Sprintf("$%d %s", index, fields[index].Type)
	}
	return fields[index].Name
}

func (d *description) columns(fields schema.Fields, indexes []int) (texts []string) {
	for _, index := range indexes {
		texts = append(texts, d.column(fields, index))
	}
	return texts
}

func (d *description) sortKeys(fields schema.Fields, keys []SortKey) (texts []string) {
	for _, key := range keys {
		direction := " ASC"
		if key.Descending {
			direction = " DESC"
		}
		nulls := " NULLS LAST"
		if key.NullsFirst {
			nulls = " NULLS FIRST"
		}
		texts = append(texts, d.column(fields, key.Column)+direction+nulls)
	}
	return texts
}

func (d *description) expression(e *expr.Expr, columnNames []string) string {
	if d.forHash {
		return e.Hash().String()
	}
	return e.SQL(columnNames)
}

func (d *description) expressions(expressions []*expr.Expr, columnNames []string) (texts []string) {
	for _, e := range expressions {
		texts = append(texts, d.expression(e, columnNames))
	}
	return texts
}

// aliased returns the text of an expression with the name of the column that it fills, unless the two are the same. A
// column that only gains or loses its table's name is printed with that name, as o.id.
func (d *description) aliased(expression, name string) string {
	switch bare := strings.Trim(expression, "`"); {
	case d.forHash, bare == name, strings.HasSuffix(bare, "."+name):
		return expression
	case strings.HasSuffix(name, "."+bare):
		return name
	}
	return expression + " AS " + name
}
