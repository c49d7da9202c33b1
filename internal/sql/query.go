package sql

import (
	"slices"
	"strconv"
)

// merger runs no joins, GROUP BY or windows. These hints, which are part of error messages, say how to get the same
// effect from a table's merge engine: its rule for merging the rows that have the same primary key. The engine
// partial-update lets each incoming row set just some columns, aggregation aggregates each column, deduplicate keeps
// the last row, and first-row keeps the first.
const (
	joinHint = "write one INSERT for each source, each into its own columns of one table that has 'merge-engine' = " +
		"'partial-update' and the join key as its primary key; for a LEFT JOIN, " +
		"also set the table's option 'merger.row-owner'"
	groupHint = "make the grouping columns the primary key of a table with 'merge-engine' = 'aggregation', " +
		"set 'fields.<column>.aggregate-function', and insert the rows ungrouped"
	windowHint = "make the window's start a key column, as in FLOOR(ts TO HOUR), of a table with " +
		"'merge-engine' = 'aggregation'; to keep one row per key, use the deduplicate or first-row engine"
)

// startsQuery reports whether a query, perhaps in parentheses, starts n tokens after the next token.
func (p *parser) startsQuery(n int) bool {
	for p.peekAt(n).key == "(" && n < nestingMax {
		n++
	}
	return slices.Contains([]string{"SELECT", "WITH", "VALUES"}, p.peekAt(n).key)
}

func (p *parser) query() *Query {
	defer p.enterNested()()
	q := &Query{Pos: p.peek().Pos, Limit: -1}
	if p.accept("WITH") {
		q.With = commaSeparated(p, p.commonTable)
	}
	q.Selects = p.queryTerm()
	for p.is("UNION") {
		union := p.advance()
		if !p.accept("ALL") {
			union.Fail("write UNION ALL; a primary key merges duplicate rows", "UNION without ALL is not supported")
		}
		q.Selects = append(q.Selects, p.queryTerm()...)
	}
	if p.is("EXCEPT") || p.is("INTERSECT") {
		at := p.peek()
		at.Fail("filter with WHERE instead", "%s is not supported", at.key)
	}
	if p.accept("ORDER", "BY") {
		q.OrderBy = commaSeparated(p, p.ordering)
	}
	if p.accept("LIMIT") {
		q.Limit = p.wholeNumber()
	}
	if p.accept("OFFSET") {
		q.Offset = p.wholeNumber()
		p.acceptOne("ROW", "ROWS")
	}
	return q
}

// commonTable parses one entry of a WITH clause: name [(columns)] AS (query).
func (p *parser) commonTable() Create {
	name := p.ident()
	c := Create{Pos: name.Pos, Object: View, Name: Name{name.Pos, []string{name.Name}}}
	if p.is("(") {
		c.Columns = parenthesized(p, p.namedColumn)
	}
	p.expect("AS")
	c.Query = p.subquery()
	return c
}

func (p *parser) subquery() *Query {
	p.expect("(")
	q := p.query()
	p.expect(")")
	return q
}

// ordering parses one entry of ORDER BY. By default NULL sorts as the lowest value, as in Flink.
func (p *parser) ordering() Ordering {
	o := Ordering{Expr: p.expr(), Descending: p.acceptOne("ASC", "DESC") == "DESC"}
	o.NullsFirst = !o.Descending
	if p.accept("NULLS") {
		o.NullsFirst = p.expectOne("FIRST", "LAST") == "FIRST"
	}
	return o
}

// queryTerm parses one operand of UNION ALL. VALUES gives one Select for each row, and a query in parentheses becomes
// SELECT * FROM (query).
func (p *parser) queryTerm() []*Select {
	at := p.peek().Pos
	if p.is("(") {
		return []*Select{{Pos: at, Items: []Item{{Expr: &Star{Pos: at}}}, From: &From{Pos: at, Query: p.subquery()}}}
	}
	if p.expectOne("SELECT", "VALUES") == "VALUES" {
		return commaSeparated(p, p.valuesRow)
	}
	p.hints()
	if p.is("DISTINCT") {
		p.peek().Fail("leave it out; a primary key merges duplicate rows", "SELECT DISTINCT is not supported")
	}
	p.accept("ALL")
	s := &Select{Pos: at, Items: commaSeparated(p, p.item)}
	if p.accept("FROM") {
		s.From = p.from()
	}
	if p.accept("WHERE") {
		s.Where = p.expr()
	}
	switch at := p.peek(); at.key {
	case "GROUP", "HAVING":
		at.Fail(groupHint, "GROUP BY is not supported")
	case "WINDOW":
		at.Fail(windowHint, "windows are not supported")
	}
	return []*Select{s}
}

func (p *parser) valuesRow() *Select {
	s := &Select{Pos: p.peek().Pos}
	item := func() Item { return Item{Expr: p.expr()} }
	p.accept("ROW")
	if p.is("(") {
		s.Items = parenthesized(p, item)
	} else {
		s.Items = []Item{item()}
	}
	if len(s.Items) == 0 {
		s.Fail("put its values between the brackets", "this row is empty")
	}
	return s
}

func (p *parser) item() Item {
	switch at := p.peek().Pos; {
	case p.accept("*"):
		return Item{Expr: &Star{Pos: at}}
	case p.peekAt(1).key == "." && p.peekAt(2).key == "*":
		table := p.ident()
		p.expect(".", "*")
		return Item{Expr: &Star{at, table.Name}}
	}
	return Item{p.expr(), p.alias()}
}

// alias parses an alias, whose AS is optional. It returns "" if there is none.
func (p *parser) alias() string {
	isOffsetClause := p.is("OFFSET") && p.peekAt(1).kind == numberToken
	hasAlias := p.accept("AS") || (p.isIdent() && !isOffsetClause)
	// If the semicolon before the next statement is missing, report that, rather than take its first word for an alias.
	if !hasAlias || p.is("INSERT", "INTO") || p.is("CREATE", "TABLE") || p.is("CREATE", "TEMPORARY") {
		return ""
	}
	return p.ident().Name
}

// from parses what follows the word FROM.
func (p *parser) from() *From {
	f := &From{Pos: p.peek().Pos}
	switch {
	case p.is("("):
		f.Query = p.subquery()
	case p.is("TABLE", "("), p.is("TUMBLE", "("), p.is("HOP", "("), p.is("CUMULATE", "("):
		f.Fail(windowHint, "windows and table functions are not supported")
	default:
		f.Name = p.name()
		f.Hints = p.hints()
	}
	switch {
	case p.accept("VERSION", "AS", "OF"):
		f.Version = &Option{Pos: p.peek().Pos, Key: "scan.version"}
		if p.peek().kind == textToken {
			f.Version.Value = p.text()
		} else {
			f.Version.Value = strconv.FormatInt(p.wholeNumber(), 10)
		}
	case p.accept("FOR", "SYSTEM_TIME", "AS", "OF"), p.accept("TIMESTAMP", "AS", "OF"):
		f.Time = p.expr()
	}
	f.Alias = p.alias()
	if f.Alias != "" && p.is("(") {
		f.Columns = parenthesized(p, p.ident)
	}
	f.Hints = append(f.Hints, p.hints()...)
	switch next := p.peek(); next.key {
	case ",", "JOIN", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL":
		next.Fail(joinHint, "JOIN is not supported")
	}
	return f
}
