package config

import (
	"slices"
	"strconv"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

// This file binds select lists. An item is one entry of such a list.

// project binds a SELECT's WHERE, and the given items, over the SELECT's input. Neither may need an operator, as an
// aggregate or a subquery does.
//
// It binds them once for each branch of the input: each part of a UNION ALL, and each row of VALUES. A column that is a
// constant in one branch can be used there as a literal can, for example as the scale of ROUND, and so the result may
// even have another type in each branch.
func (p *planner) project(s *sql.Select, input relation, items []sql.Item) relation {
	var fields schema.Fields
	var parts []plan.Node
	for i, branch := range plan.Branches(input.node) {
		p.countSelect(s.Pos)
		scope := p.scope(input, referencesTo(branch))
		node := branch.Tree(input.fields)
		if s.Where != nil {
			node = &plan.Filter{Input: node, Condition: scope.Condition(s.Where)}
		}
		node = bindItems(scope, node, items)
		parts = append(parts, node)

		if i == 0 {
			fields = slices.Clone(node.Fields())
		} else if !sameTypes(fields, node.Fields()) {
			widenTypes(s.Pos, fields, node.Fields())
		}
	}
	return p.union(s.Pos, fields, parts)
}

func (p *planner) countSelect(at sql.Pos) {
	p.relations++
	if p.relations > relationsMax {
		at.Fail("simplify its views", "the statement expands to more than %d SELECTs", relationsMax)
	}
}

// bindItems binds a select list over an input, whose columns the scope names.
func bindItems(scope *expr.Scope, input plan.Node, items []sql.Item) *plan.Project {
	project := &plan.Project{Input: input}
	for _, item := range items {
		star, isStar := item.Expr.(*sql.Star)
		if !isStar {
			project.Add(itemName(item, len(project.Columns)), scope.Bind(item.Expr))
			continue
		}
		for _, column := range starColumns(scope, star) {
			project.Add(column.Name, column.Expr)
		}
	}
	return project
}

// starColumns returns the columns that * or table.* stands for. As in Flink, a column that has the name of an earlier
// table's column gets a number, as in id0.
func starColumns(scope *expr.Scope, star *sql.Star) (columns []expr.Named) {
	// tableOf has the table of the first column with each name.
	tableOf := map[string]string{}
	for _, column := range scope.Columns {
		isMeant := column.Table == star.Table
		if star.Table == "" {
			isMeant = !column.NeedsTable
		}
		if !isMeant || column.Hidden {
			continue
		}
		if table, isTaken := tableOf[column.Name]; isTaken && table != column.Table {
			column.Name = freeName(column.Name, tableOf)
		}
		tableOf[column.Name] = column.Table
		columns = append(columns, column)
	}
	if columns == nil {
		star.Fail("name the table in FROM", "there is no table for this *")
	}
	return columns
}

// freeName returns a name that is no key of a map: the given name, or else that name with the first number that helps.
func freeName[V any](name string, taken map[string]V) string {
	candidate := name
	for number := 0; ; number++ {
		if _, isTaken := taken[candidate]; !isTaken {
			return candidate
		}
		candidate = name + strconv.Itoa(number)
	}
}

func expressionsOf(items []sql.Item) (expressions []sql.Expr) {
	for _, item := range items {
		expressions = append(expressions, item.Expr)
	}
	return expressions
}

// itemName returns the name that Flink gives the column of a SELECT item.
func itemName(item sql.Item, position int) string {
	if item.Alias != "" {
		return item.Alias
	}
	switch e := item.Expr.(type) {
	case *sql.Name:
		return e.Last()
	case *sql.Member:
		return e.Name
	}
	return "EXPR$" + strconv.Itoa(position)
}

// itemNames returns the names of the columns that a select list gives.
func itemNames(scope *expr.Scope, items []sql.Item) (names []string) {
	for _, item := range items {
		star, isStar := item.Expr.(*sql.Star)
		if !isStar {
			names = append(names, itemName(item, len(names)))
			continue
		}
		for _, column := range starColumns(scope, star) {
			names = append(names, column.Name)
		}
	}
	return names
}

// sortKeys binds ORDER BY. A key that is not among the selected columns is also returned in extraItems. The caller must
// append those to the select list, where the keys refer to them.
func sortKeys(orderings []sql.Ordering, selected []string) (keys []plan.SortKey, extraItems []sql.Item) {
	for _, ordering := range orderings {
		column := -1
		switch e := ordering.Expr.(type) {
		case *sql.Name:
			column = slices.Index(selected, e.String())
		case *sql.Literal:
			number, _ := strconv.Atoi(e.Text)
			if number < 1 || number > len(selected) {
				e.Fail("count the selected columns from 1", "there is no column number %s", e.Text)
			}
			column = number - 1
		}
		if column < 0 {
			column = len(selected) + len(extraItems)
			extraItems = append(extraItems, sql.Item{Expr: ordering.Expr})
		}
		key := plan.SortKey{Column: column, Descending: ordering.Descending, NullsFirst: ordering.NullsFirst}
		keys = append(keys, key)
	}
	return keys, extraItems
}

// columnFor returns the column of a projection that computes an expression. It adds one if there is none.
func columnFor(project *plan.Project, e *expr.Expr) int {
	column := slices.IndexFunc(project.Expressions, func(other *expr.Expr) bool { return other.Hash() == e.Hash() })
	if column >= 0 {
		return column
	}
	return project.Add(e.SQL(project.Input.Fields().Names()), e)
}
