package config

import (
	"slices"

	"merger/internal/plan"
	"merger/internal/sql"
)

// query binds a SELECT whose rows are printed.
func (p *planner) query(q *sql.Query) *Query {
	tables := tableScope{home: p.current}.with(q)
	s := onlySelect(q)
	// The ORDER BY of a query in parentheses orders the printed rows.
	for len(q.Selects) == 1 && isInParentheses(s) && q.OrderBy == nil && !isLimited(q) {
		q = s.From.Query
		s = onlySelect(q)
		tables = tables.with(q)
	}
	rows := p.selectRows(tables, s, q.OrderBy)
	root := rows.node
	if rows.order != nil {
		root = &plan.Sort{Input: root, Keys: rows.order}
	}
	if isLimited(q) {
		root = &plan.Limit{Input: root, Offset: q.Offset, Count: q.Limit}
	}
	selected := slices.Clone(rows.fields[:rows.width])
	if plan.NodesOf[*plan.Join](root) != nil {
		// Two tables often have a column of one name, and a JSON object can hold only one of them.
		taken := map[string]bool{}
		for i := range selected {
			selected[i].Name = freeName(selected[i].Name, taken)
			taken[selected[i].Name] = true
		}
	}
	if !slices.Equal(selected.Names(), rows.fields.Names()) {
		root = plan.Simplify(&plan.Project{Input: root, Columns: selected, Expressions: plan.ColumnsOf(selected)})
	}
	checkOperators(root)
	return &Query{Pos: q.Pos, Root: plan.PruneColumns(root)}
}

// isInParentheses reports whether the parser has made a SELECT of a query in parentheses.
func isInParentheses(s *sql.Select) bool {
	return s.From != nil && s.From.Query != nil && s.From.Pos == s.Pos
}

// refuseSources fails if a query reads a source (Kafka topics or files) and not only stored tables. Only EXPLAIN
// accepts such a query.
func refuseSources(q *Query) *Query {
	for _, scan := range plan.Scans(q.Root) {
		if source, isSource := scan.Relation.(*SourceRelation); isSource {
			q.Fail("INSERT its rows into a table with merger run, and query that",
				"a query cannot read the source %s", source.definition.Name)
		}
	}
	return q
}

// selects binds each SELECT of an INSERT's UNION ALL by itself. It does not cast them to common types, because an
// INSERT casts each straight to the types of its table. A query with LIMIT gives a single relation.
func (p *planner) selects(tables tableScope, q *sql.Query) []relation {
	clear(p.views)
	if q.OrderBy != nil && !isLimited(q) {
		q.Fail("remove the clause; to choose which event of a key wins, "+
			"set the table's 'sequence.field' or a sequence group", "an INSERT takes ORDER BY only with LIMIT")
	}
	parts := p.unionParts(tables, q)
	for _, part := range parts {
		checkOperators(part.node)
	}
	return parts
}

// checkOperators fails if a statement's rows need an operator whose work would grow faster than its input. It must wait
// for the whole statement, since an outer query can give a join its key, or a ROW_NUMBER its bound.
func checkOperators(root plan.Node) {
	if !plan.HasOperators(root) {
		return
	}
	root = plan.PruneColumns(root)
	for _, join := range slices.Backward(plan.NodesOf[*plan.Join](root)) {
		if join.LacksKey() {
			join.At.Fail("compare a value of each side with =, outside any OR; "+
				"only a side with at most one row, such as an aggregate without GROUP BY, needs no equality",
				"this join or subquery has no equality between its two sides")
		}
	}
	isChanging := func(scan *plan.Scan) bool {
		_, isStored := scan.Relation.(*TableRelation)
		return !isStored
	}
	for _, rank := range plan.NodesOf[*plan.Rank](root) {
		if rank.Count == plan.Unbounded && rank.At.Line > 0 && slices.ContainsFunc(plan.Scans(rank), isChanging) {
			rank.At.Fail("keep only the first rows, as with WHERE rn <= 10 in the outer query, or with LIMIT",
				"over a source, the row number needs an upper bound, since one record could renumber all rows")
		}
	}
}

func isLimited(q *sql.Query) bool { return q.Limit >= 0 || q.Offset > 0 }

// unionParts binds each SELECT of a query whose rows have no order. ORDER BY only tells which rows a LIMIT keeps.
func (p *planner) unionParts(tables tableScope, q *sql.Query) []relation {
	tables = tables.with(q)
	if isLimited(q) {
		return []relation{p.firstRows(q, p.selectRows(tables, onlySelect(q), q.OrderBy), 0)}
	}
	relations := make([]relation, len(q.Selects))
	for i, s := range q.Selects {
		relations[i] = p.selectRows(tables, s, nil).relation
	}
	return relations
}

// subquery binds a query that another query reads.
func (p *planner) subquery(tables tableScope, q *sql.Query) relation {
	parts := p.unionParts(tables, q)
	fields := slices.Clone(parts[0].fields)
	nodes := make([]plan.Node, len(parts))
	for i, part := range parts {
		at := q.Selects[i].Pos
		if len(part.fields) != len(fields) {
			at.Fail("pad the shorter SELECT with CAST(NULL AS type)",
				"this part has %d columns, and the first SELECT of the UNION ALL has %d", len(part.fields), len(fields))
		}
		widenTypes(at, fields, part.fields)
		nodes[i] = part.node
	}
	return p.union(q.Pos, fields, nodes)
}

// onlySelect returns a query as one SELECT, without its WITH, ORDER BY and LIMIT. A union becomes SELECT * FROM (the
// union).
func onlySelect(q *sql.Query) *sql.Select {
	if len(q.Selects) == 1 {
		return q.Selects[0]
	}
	return sql.SelectAll(&sql.From{Pos: q.Pos, Query: &sql.Query{Pos: q.Pos, Selects: q.Selects, Limit: -1}})
}
