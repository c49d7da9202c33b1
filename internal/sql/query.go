package sql

import "slices"

// startsQuery reports whether a query, perhaps in parentheses, starts n tokens after the next token.
func (p *parser) startsQuery(n int) bool {
	for p.peekAt(n).key == "(" && n < nestingMax {
		n++
	}
	return slices.Contains([]string{"SELECT", "WITH", "VALUES"}, p.peekAt(n).key)
}

// startsSubquery reports whether a query in parentheses comes next, and not a join or an expression in parentheses that
// merely begins with such a query, as ((SELECT 1) + 2) does.
func (p *parser) startsSubquery() bool {
	if !p.is("(") || !p.startsQuery(1) {
		return false
	}
	if p.peekAt(1).key != "(" {
		return true
	}
	// What follows the inner parentheses decides.
	n := 2
	for depth := 1; depth > 0 && p.peekAt(n).kind != endToken && p.peekAt(n).key != ";"; n++ {
		switch p.peekAt(n).key {
		case "(":
			depth++
		case ")":
			depth--
		}
	}
	return slices.Contains([]string{")", "UNION", "INTERSECT", "EXCEPT", "ORDER", "LIMIT", "FETCH"}, p.peekAt(n).key)
}

func (p *parser) query() *Query {
	defer p.enterNested()()
	q := &Query{Pos: p.peek().Pos, Limit: -1}
	if p.accept("WITH") {
		if p.is("RECURSIVE") && p.peekAt(1).key != "AS" && p.peekAt(1).key != "(" {
			p.peek().Fail("write one join for each level", "WITH RECURSIVE is not supported")
		}
		q.With = commaSeparated(p, p.commonTable)
	}
	earlierUses := len(p.windowUses)
	q.Selects = p.setOperations(p.intersection, "UNION", "EXCEPT")
	q.OrderBy = p.orderBy()
	p.fillInWindows(earlierUses, nil)
	if p.accept("LIMIT") {
		q.Limit = p.wholeNumber()
	}
	if p.accept("OFFSET") {
		q.Offset = p.wholeNumber()
		p.acceptOne("ROW", "ROWS")
	}
	if q.Limit < 0 && p.accept("FETCH") {
		q.Limit = p.fetchCount()
	}
	return q
}

// fetchCount parses what follows the word FETCH, as in FETCH FIRST 10 ROWS ONLY.
func (p *parser) fetchCount() int64 {
	p.expectOne("FIRST", "NEXT")
	count := int64(1)
	if p.peek().kind == numberToken {
		count = p.wholeNumber()
	}
	p.expectOne("ROW", "ROWS")
	p.expect("ONLY")
	return count
}

// intersection parses the operand of UNION or EXCEPT, which bind less tightly than INTERSECT.
func (p *parser) intersection() []*Select { return p.setOperations(p.queryTerm, "INTERSECT") }

// setOperations parses operands with left-associative set operators between them. It returns the parts of a UNION ALL.
func (p *parser) setOperations(operand func() []*Select, operators ...string) []*Select {
	queryOf := func(selects []*Select) *Query { return &Query{Pos: selects[0].Pos, Selects: selects, Limit: -1} }
	selects := operand()
	for slices.Contains(operators, p.peek().key) {
		operator := p.advance()
		all := p.acceptOne("ALL", "DISTINCT") == "ALL"
		if operator.key == "UNION" && all {
			selects = append(selects, operand()...)
			continue
		}
		// The operation so far becomes an operand, one level deeper, for the rest of the chain.
		defer p.enterNested()()
		set := &SetOperation{operator.Pos, operator.key, all, queryOf(selects), queryOf(operand())}
		selects = []*Select{SelectAll(&From{Pos: selects[0].Pos, Set: set})}
	}
	return selects
}

// SelectAll returns SELECT * FROM from.
func SelectAll(from *From) *Select {
	return &Select{Pos: from.Pos, Items: []Item{{Expr: &Star{Pos: from.Pos}}}, From: from}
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

// orderBy parses an ORDER BY, if one comes next.
func (p *parser) orderBy() []Ordering {
	if !p.accept("ORDER", "BY") {
		return nil
	}
	return commaSeparated(p, p.ordering)
}

// queryTerm parses one operand of a set operator. VALUES gives one Select for each row, and a query in parentheses
// becomes SELECT * FROM (query).
func (p *parser) queryTerm() []*Select {
	at := p.peek().Pos
	if p.is("(") {
		return []*Select{SelectAll(&From{Pos: at, Query: p.subquery()})}
	}
	if p.expectOne("SELECT", "VALUES") == "VALUES" {
		return commaSeparated(p, p.valuesRow)
	}
	earlierUses := len(p.windowUses)
	s := &Select{Pos: at, Hints: p.hints()}
	s.Distinct = p.acceptOne("DISTINCT", "ALL") == "DISTINCT"
	if s.Distinct && p.is("ON") {
		p.peek().Fail("write QUALIFY ROW_NUMBER() OVER (PARTITION BY … ORDER BY …) = 1", "DISTINCT ON is not supported")
	}
	s.Items = commaSeparated(p, p.item)
	if p.accept("FROM") {
		s.From = p.from()
	}
	if p.accept("WHERE") {
		s.Where = p.expr()
	}
	if p.accept("GROUP") {
		p.expect("BY")
		s.GroupBy = append([]Expr{}, slices.Concat(commaSeparated(p, p.groupingKeys)...)...)
	}
	if p.accept("HAVING") {
		s.Having = p.expr()
	}
	windows := map[string]*Over{}
	p.windowClause(windows)
	if p.accept("QUALIFY") {
		s.Qualify = p.expr()
	}
	p.fillInWindows(earlierUses, windows)
	return []*Select{s}
}

// groupingKeys parses one entry of GROUP BY: an expression, or any number of them in parentheses.
func (p *parser) groupingKeys() []Expr {
	first := p.peek()
	if p.is("GROUPING", "SETS") || p.is("ROLLUP", "(") || p.is("CUBE", "(") {
		first.Fail("write a SELECT for each set of keys, with UNION ALL between them",
			"GROUPING SETS, ROLLUP and CUBE are not supported")
	}
	key := p.expr()
	if row, isCall := key.(*Call); isCall && row.Name == "ROW" && first.key == "(" {
		return row.Args
	}
	return []Expr{key}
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
	hasAlias := p.accept("AS") || (p.isIdent() && !p.startsUnreservedClause())
	// If the semicolon before the next statement is missing, report that, rather than take its first word for an alias.
	if !hasAlias || p.is("INSERT", "INTO") || p.is("CREATE", "TABLE") || p.is("CREATE", "TEMPORARY") {
		return ""
	}
	return p.ident().Name
}

// startsUnreservedClause reports whether a clause comes next whose first word could also be an alias.
func (p *parser) startsUnreservedClause() bool {
	switch p.peek().key {
	case "OFFSET":
		return p.peekAt(1).kind == numberToken
	case "USING":
		return p.peekAt(1).key == "("
	case "SEMI", "ANTI":
		return p.peekAt(1).key == "JOIN"
	case "QUALIFY":
		next := p.peekAt(1)
		isNameOrLiteral := next.kind != endToken && next.kind != symbolToken && !slices.Contains(reserved, next.key)
		return isNameOrLiteral || next.key == "(" || next.key == "NOT" || next.key == "CASE"
	}
	return false
}
