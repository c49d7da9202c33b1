package config

import (
	"fmt"
	"slices"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
)

// This file binds ROW_NUMBER, and the LIMIT of a query that is not printed. Both become a plan.Rank. That of a
// ROW_NUMBER has no bound at first, and plan.Simplify gives it one from a condition such as rn <= 3.

// computeWindows adds a column for each window function in some expressions.
func (b *block) computeWindows(expressions ...sql.Expr) {
	for _, over := range sql.Find[*sql.Over](nil, expressions...) {
		checkWindowFunction(over.Call)
		b.compute(over)
		input := plan.Copying(b.node)
		// window describes the window, since the select list and QUALIFY may both spell out the same one.
		window := ""
		var partition []int
		for _, key := range slices.Concat(b.partition, over.PartitionBy) {
			e := b.scope.Bind(key)
			partition = append(partition, columnFor(input, e))
			window += e.Hash().String()
		}
		var order []plan.SortKey
		for _, key := range over.OrderBy {
			e := b.scope.Bind(key.Expr)
			column := columnFor(input, e)
			order = append(order, plan.SortKey{Column: column, Descending: key.Descending, NullsFirst: key.NullsFirst})
			window += fmt.Sprint(e.Hash(), key.Descending, key.NullsFirst)
		}
		if b.windows[window] == nil {
			b.node = b.newRank(over.Pos, plan.Simplify(input), partition, order)
			b.windows[window] = plan.ColumnsOf(b.node.Fields())[len(input.Columns)]
		}
		b.computed[over] = b.windows[window]
	}
}

func checkWindowFunction(call *sql.Call) {
	switch {
	case call.Name == "RANK" || call.Name == "DENSE_RANK":
		call.Fail("use ROW_NUMBER, with more columns in ORDER BY to break ties", "%s is not supported", call.Name)
	case call.Name != "ROW_NUMBER":
		call.Fail("compute it with GROUP BY in a subquery, and join that; the only window function is ROW_NUMBER",
			"%s with OVER is not supported", call.Name)
	case len(call.Args) > 0 || call.HasAggregateClauses():
		call.Fail("write ROW_NUMBER() OVER (…)", "ROW_NUMBER takes no argument")
	}
}

// newRank returns a Rank that numbers all rows of a simplified input.
func (p *planner) newRank(at sql.Pos, input plan.Node, partition []int, order []plan.SortKey) *plan.Rank {
	rank := &plan.Rank{At: at, Input: input, Partition: partition, Order: order, GivesNumber: true}
	rank.Count = plan.Unbounded
	clock := slices.IndexFunc(order, func(key plan.SortKey) bool { return p.isArrivalTime(input, key.Column) })
	switch {
	case clock >= 0:
		// The order of arrival is what the clock stands for, and it has no ties.
		rank.NewestFirst = order[clock].Descending
		rank.Order = order[:clock]
	case len(order) > 0:
		// Of the rows with the latest time, Flink keeps the one that arrives last.
		rank.NewestFirst = order[0].Descending && input.Fields()[order[0].Column].Type.Kind.IsTimestamp()
	}
	return rank
}

// isArrivalTime reports whether a column is the PROCTIME() of the records of one source that is no change stream. Only
// such rows are known in their order of arrival. Any others are ordered by the clock itself.
func (p *planner) isArrivalTime(node plan.Node, column int) bool {
	branches := plan.Branches(node)
	if len(branches) != 1 {
		return false
	}
	source, isSource := branches[0].Relation().(*SourceRelation)
	name, _, _ := branches[0].Columns[column].AsCall()
	return isSource && name == "PROCTIME" && !p.connect(source).IsChangeStream()
}

// firstRows applies the LIMIT and the OFFSET of a query within each value of some columns, which follow those of the
// select list. It drops the columns that only ORDER BY needs.
func (p *planner) firstRows(q *sql.Query, rows selected, partitionWidth int) relation {
	result := relation{fields: rows.fields[:rows.width+partitionWidth]}
	if !isLimited(q) {
		return result.over(rows.node)
	}
	rank := p.newRank(q.Pos, rows.node, plan.Indexes(len(result.fields))[rows.width:], rows.order)
	if q.Limit >= 0 && q.Limit < plan.Unbounded-q.Offset {
		rank.Count = max(1, q.Offset+q.Limit)
	}
	var node plan.Node = rank
	switch {
	case q.Limit == 0:
		node = &plan.Values{Columns: rank.Fields()}
	case q.Offset > 0:
		number := plan.ColumnsOf(rank.Fields())[len(rows.fields)]
		offset := expr.Constant(value.Int(q.Offset), number.Type)
		node = &plan.Filter{Input: rank, Condition: expr.Session{}.Call(q.Pos, ">", number, offset)}
	}
	return result.over(node)
}
