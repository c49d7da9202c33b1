package sql

import (
	"slices"
	"strconv"
)

const (
	joinHint = "insert each stream into its own columns of one partial-update table, " +
		"whose primary key is the join key; 'merger.row-owner' gives the rows of a LEFT JOIN"
	groupHint = "make the grouping columns the primary key of a table with 'merge-engine' = 'aggregation', " +
		"set 'fields.<column>.aggregate-function', and insert the rows ungrouped"
	windowHint = "make the window's start a key column, as in FLOOR(ts TO HOUR), of a table with " +
		"'merge-engine' = 'aggregation'; to keep one row per key, use the deduplicate or first-row engine"
)

func (p *parser) startsQuery(n int) bool {
	for p.look(n).key == "(" && n < nestingMax {
		n++
	}
	return slices.Contains([]string{"SELECT", "WITH", "VALUES"}, p.look(n).key)
}

func (p *parser) query() *Query {
	defer p.nest()()
	q := &Query{Pos: p.peek().Pos, Limit: -1}
	if p.accept("WITH") {
		q.With = list(p, p.commonTable)
	}
	for q.Selects = p.term(); p.is("UNION"); q.Selects = append(q.Selects, p.term()...) {
		if at := p.advance(); !p.accept("ALL") {
			at.Fail("write UNION ALL; the table's key merges what repeats", "UNION without ALL is not supported")
		}
	}
	if at := p.peek(); p.is("EXCEPT") || p.is("INTERSECT") {
		at.Fail("filter with WHERE instead", "%s is not supported", at.key)
	}
	if p.accept("ORDER", "BY") {
		q.OrderBy = list(p, p.ordering)
	}
	if p.accept("LIMIT") {
		q.Limit = p.count()
	}
	if p.accept("OFFSET") {
		q.Offset = p.count()
		p.acceptOne("ROW", "ROWS")
	}
	return q
}

func (p *parser) commonTable() Create {
	name := p.ident()
	c := Create{Pos: name.Pos, Object: View, Name: Name{name.Pos, []string{name.Name}}}
	if p.is("(") {
		c.Columns = bracketed(p, p.namedColumn)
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

func (p *parser) ordering() Ordering {
	o := Ordering{Expr: p.expr(), Descending: p.acceptOne("ASC", "DESC") == "DESC"}
	o.NullsFirst = !o.Descending
	if p.accept("NULLS") {
		o.NullsFirst = p.expectOne("FIRST", "LAST") == "FIRST"
	}
	return o
}

func (p *parser) term() []*Select {
	at := p.peek().Pos
	if p.is("(") {
		return []*Select{{Pos: at, Items: []Item{{Expr: &Star{Pos: at}}}, From: &From{Pos: at, Query: p.subquery()}}}
	}
	if p.expectOne("SELECT", "VALUES") == "VALUES" {
		return list(p, p.valuesRow)
	}
	p.hints()
	if p.is("DISTINCT") {
		p.peek().Fail("leave it out; the table's key merges what repeats", "SELECT DISTINCT is not supported")
	}
	p.accept("ALL")
	s := &Select{Pos: at, Items: list(p, p.item)}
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
		s.Items = bracketed(p, item)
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
	case p.look(1).key == "." && p.look(2).key == "*":
		table := p.ident()
		p.expect(".", "*")
		return Item{Expr: &Star{at, table.Name}}
	}
	return Item{p.expr(), p.alias()}
}

func (p *parser) alias() string {
	if p.accept("AS") || (p.isIdent() && (!p.is("OFFSET") || p.look(1).kind != numberToken)) {
		// A statement that follows without a semicolon is no alias.
		if p.is("INSERT", "INTO") || p.is("CREATE", "TABLE") || p.is("CREATE", "TEMPORARY") {
			return ""
		}
		return p.ident().Name
	}
	return ""
}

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
		f.Version = (&Option{Pos: p.peek().Pos, Key: "scan.version"})
		if p.peek().kind == textToken {
			f.Version.Value = p.text()
		} else {
			f.Version.Value = strconv.FormatInt(p.count(), 10)
		}
	case p.accept("FOR", "SYSTEM_TIME", "AS", "OF"), p.accept("TIMESTAMP", "AS", "OF"):
		f.Time = p.expr()
	}
	f.Alias = p.alias()
	if f.Alias != "" && p.is("(") {
		f.Columns = bracketed(p, p.ident)
	}
	f.Hints = append(f.Hints, p.hints()...)
	if at := p.peek(); p.acceptOne(",", "JOIN", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL") != "" {
		at.Fail(joinHint, "JOIN is not supported")
	}
	return f
}
