package plan

import (
	"fmt"
	"strings"

	"merger/internal/expr"
	"merger/schema"
)

// Explain prints a tree with one node to a line, and each node's inputs below it:
//
//	Project(select=[id, amount * 2 AS doubled])
//	+- Filter(where=[amount > 0])
//	   +- Scan(table default.orders, columns=[id, amount])
func Explain(root Node) string {
	var text strings.Builder
	explain(&text, root, "", "")
	return text.String()
}

// explain starts the node's own line with lead, and all lines below the node with indent.
func explain(text *strings.Builder, node Node, lead, indent string) {
	d := &description{}
	node.describe(d)
	text.WriteString(lead + d.line() + "\n")
	for _, detail := range d.details {
		text.WriteString(indent + ":  " + detail + "\n")
	}
	inputs := node.Inputs()
	for i, input := range inputs {
		if i < len(inputs)-1 {
			explain(text, input, indent+":- ", indent+":  ")
		} else {
			explain(text, input, indent+"+- ", indent+"   ")
		}
	}
}

// description collects what a node says about itself.
type description struct {
	// forHash is set if the description is for Hash and not for people. It then has a column's index and type instead
	// of its name, and an expression's hash instead of its SQL text.
	forHash bool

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

// aliased returns the text of an expression with the name of the column that it fills, unless the two are the same.
func (d *description) aliased(expression, name string) string {
	if d.forHash || strings.Trim(expression, "`") == name {
		return expression
	}
	return expression + " AS " + name
}
