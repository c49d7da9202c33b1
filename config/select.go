package config

import (
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
)

// This file binds the clauses of one SELECT, in the order in which SQL applies them: FROM, WHERE, GROUP BY, HAVING,
// window functions, QUALIFY, the select list and DISTINCT.

// selected is a bound SELECT. Its columns are those of the select list, then the partition of its block, and then any
// that only ORDER BY needs.
type selected struct {
	relation
	// width is the number of columns in the select list.
	width int
	order []plan.SortKey
}

// selectRows binds a SELECT, and the keys of its query's ORDER BY.
func (p *planner) selectRows(tables tableScope, s *sql.Select, orderBy []sql.Ordering) selected {
	tables.ttls = ttlsOf(s)
	input := p.fromWhere(tables, s.From, s.Where)
	if !needsOperators(s, orderBy) {
		scope := p.scope(input, plan.ColumnsOf(input.fields))
		names := itemNames(scope, s.Items)
		order, extraItems := sortKeys(orderBy, names)
		if len(aliasesIn(scope, expressionsOf(extraItems), s.Items)) == 0 {
			return selected{p.project(s, input, slices.Concat(s.Items, extraItems)), len(names), order}
		}
	}
	if hasSubquery(append(expressionsOf(s.Items), s.Where)...) {
		input.node = input.qualified()
	}
	b := p.newBlock(tables, input)
	b.where(s.Where)
	return b.finish(s, orderBy)
}

// needsOperators reports whether a SELECT does more than filter and project its input.
func needsOperators(s *sql.Select, orderBy []sql.Ordering) bool {
	return !keepsRows(s, orderBy) || hasSubquery(slices.Concat(expressionsOf(s.Items), keysOf(orderBy))...) ||
		hasSubquery(s.Where)
}

func hasSubquery(expressions ...sql.Expr) bool {
	return sql.Find[*sql.Subquery](nil, expressions...) != nil
}

func keysOf(orderings []sql.Ordering) (keys []sql.Expr) {
	for _, ordering := range orderings {
		keys = append(keys, ordering.Expr)
	}
	return keys
}

// keepsRows reports whether a SELECT gives one row for each row that passes its WHERE, and needs no other row for it.
func keepsRows(s *sql.Select, orderBy []sql.Ordering) bool {
	items := slices.Clone(s.Items)
	for _, key := range keysOf(orderBy) {
		items = append(items, sql.Item{Expr: key})
	}
	hasWindows := sql.Find[*sql.Over](nil, expressionsOf(items)...) != nil
	return !s.Distinct && s.Qualify == nil && !hasWindows && !isGrouped(s, items)
}

// block is a SELECT that is being bound, and holds its rows after the clauses so far.
type block struct {
	*planner
	tables tableScope
	// node gives the rows. A subquery or a window function adds its columns on the right, so that expressions that have
	// been bound stay valid. Only GROUP BY makes new rows.
	node plan.Node
	// base is node without the columns that have been added since the last filter.
	base plan.Node
	// names has the columns of FROM.
	names *expr.Scope
	// scope binds an expression over the row of node.
	scope *expr.Scope
	// computed has the value of each part of the syntax that scope cannot bind by its names.
	computed map[sql.Expr]*expr.Expr
	// windows has the column of each ROW_NUMBER so far, by a description of its window.
	windows map[string]*expr.Expr
	// partition is set in a correlated subquery, which is computed for all rows of the outer query at once. It has the
	// values that tell for which outer row a row is. Groups, row numbers and limits count within them.
	partition []sql.Expr
	// correlation is the correlated subquery that the block is, or nil.
	correlation *subquery
}

func (p *planner) newBlock(tables tableScope, input relation) *block {
	b := &block{planner: p, tables: tables, names: p.scopeOver(input), windows: map[string]*expr.Expr{}}
	b.start(input.node, b.names)
	return b
}

// start makes a node the block's rows, given the scope of expressions over the node's row.
func (b *block) start(node plan.Node, scope *expr.Scope) {
	computed := map[sql.Expr]*expr.Expr{}
	b.node = plan.Simplify(node)
	b.base = b.node
	b.computed = computed
	b.scope = new(*scope)
	b.scope.Resolve = func(e sql.Expr) *expr.Expr {
		if computed[e] != nil || scope.Resolve == nil {
			return computed[e]
		}
		return scope.Resolve(e)
	}
}

// syntaxFor returns a name that the block's scope binds to the given expression.
func (b *block) syntaxFor(at sql.Pos, name string, e *expr.Expr) sql.Expr {
	syntax := &sql.Name{Pos: at, Parts: []string{name}}
	b.computed[syntax] = e
	return syntax
}

// where applies the condition of a WHERE, a HAVING or a QUALIFY, which may be nil.
func (b *block) where(condition sql.Expr) { b.filter(conjunctsOf(condition)) }

// filter applies some conditions in their order.
func (b *block) filter(conjuncts []sql.Expr) {
	// Neighbouring conditions go into one Filter, so that the rules of plan.Simplify see them together.
	var pending []*expr.Expr
	flush := func() {
		if pending != nil {
			b.node = plan.Simplify(&plan.Filter{Input: b.node, Condition: expr.And(pending...)})
		}
		pending = nil
		b.base = b.node
	}
	for _, conjunct := range conjuncts {
		if hasSubquery(conjunct) {
			flush()
			if b.filterBySubquery(conjunct) {
				continue
			}
			b.compute(conjunct)
		}
		pending = append(pending, b.scope.Condition(conjunct))
	}
	flush()
}

// finish binds the clauses after WHERE.
func (b *block) finish(s *sql.Select, orderBy []sql.Ordering) selected {
	items := b.withoutStars(s.Items)
	result := selected{width: len(items)}
	names := itemNames(b.names, items)
	for _, key := range b.partition {
		items = append(items, sql.Item{Expr: key})
	}
	order, extraItems := sortKeys(orderBy, names)
	aliases := aliasesIn(b.names, append(expressionsOf(extraItems), s.Qualify), items[:result.width])

	all := slices.Concat(items, extraItems)
	if s.Qualify != nil {
		all = append(all, sql.Item{Expr: s.Qualify})
	}
	if isGrouped(s, all) {
		b.groupRows(s, all)
	}
	b.where(s.Having)
	b.compute(expressionsOf(items)...)
	b.computeWindows(expressionsOf(items)...)
	for name, item := range aliases {
		b.computed[name] = b.scope.Bind(item)
	}
	b.computeWindows(append(expressionsOf(extraItems), s.Qualify)...)
	b.where(s.Qualify)
	b.compute(expressionsOf(extraItems)...)

	project := bindItems(b.scope, b.node, items)
	for i, key := range order {
		if key.Column < result.width {
			continue
		}
		extra := extraItems[key.Column-result.width].Expr
		order[i].Column = columnFor(project, b.scope.Bind(extra))
		if s.Distinct && order[i].Column >= len(items) {
			extra.Position().Fail("add it to the select list", "SELECT DISTINCT can be ordered only by what it selects")
		}
	}
	result.order = order
	result.relation = relationOf(project)
	if s.Distinct {
		result.relation = result.over(b.tables.ttls.applyToGroups(distinct(result.node), s.From))
	}
	return result
}

// withoutStars returns a select list with an item for each column that a * stands for.
func (b *block) withoutStars(items []sql.Item) (expanded []sql.Item) {
	for _, item := range items {
		star, isStar := item.Expr.(*sql.Star)
		if !isStar {
			expanded = append(expanded, item)
			continue
		}
		for _, column := range starColumns(b.names, star) {
			expanded = append(expanded, sql.Item{Expr: b.syntaxFor(star.Pos, column.Name, column.Expr)})
		}
	}
	return expanded
}

// aliasesIn returns the names in some expressions that mean an item of the select list and no column of FROM, each with
// the item's expression.
func aliasesIn(from *expr.Scope, expressions []sql.Expr, items []sql.Item) map[sql.Expr]sql.Expr {
	aliases := map[sql.Expr]sql.Expr{}
	for _, name := range sql.Find[*sql.Name](nil, expressions...) {
		item := slices.IndexFunc(items, func(item sql.Item) bool { return item.Alias == name.String() })
		if item >= 0 && !from.Has(name) {
			aliases[name] = items[item].Expr
		}
	}
	return aliases
}

// groupRows applies GROUP BY. Items has all expressions over the groups but HAVING, and begins with the select list.
func (b *block) groupRows(s *sql.Select, items []sql.Item) {
	node, scope := b.groups(s, items)
	if len(s.GroupBy) == 0 && b.correlation != nil {
		node = b.correlation.withEmptyGroups(node, scope)
	}
	b.start(node, scope)
}

// groups binds GROUP BY, with the block's partition as further keys. It returns the groups, and their scope.
func (b *block) groups(s *sql.Select, items []sql.Item) (plan.Node, *expr.Scope) {
	b.compute(s.GroupBy...)
	for _, call := range sql.Find(isAggregateCall, append(expressionsOf(items), s.Having)...) {
		b.compute(sql.Operands(call)...)
	}
	partitioned := *s
	partitioned.Items = items
	partitioned.GroupBy = slices.Concat(s.GroupBy, b.partition)
	node, scope := b.group(&partitioned, relation{node: b.node, fields: b.node.Fields()}, b.scope, items)
	return b.tables.ttls.applyToGroups(node, s.From), scope
}
