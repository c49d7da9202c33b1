package sql

// merge parses what follows the word MERGE.
func (p *parser) merge(at Pos) *Merge {
	p.expect("INTO")
	m := &Merge{Pos: at, Target: p.targetTable()}
	if !p.is("USING") {
		m.Target.Alias = p.alias()
	}
	p.expect("USING")
	m.Source = *p.from()
	p.expect("ON")
	m.On = p.expr()
	m.Clauses = []MergeClause{p.mergeClause()}
	for p.is("WHEN") {
		m.Clauses = append(m.Clauses, p.mergeClause())
	}
	m.Text = p.normalized.String()
	return m
}

// mergeClause parses WHEN [NOT] MATCHED [BY SOURCE | BY TARGET] [AND condition] THEN action.
func (p *parser) mergeClause() MergeClause {
	c := MergeClause{Pos: p.peek().Pos}
	p.expect("WHEN")
	negated := p.accept("NOT")
	p.expect("MATCHED")
	if negated {
		c.Match = NotMatched
		if p.accept("BY") {
			side := p.expectOne("SOURCE", "TARGET")
			if side == "SOURCE" {
				c.Match = NotMatchedBySource
			}
		}
	}
	if p.accept("AND") {
		c.Condition = p.expr()
	}
	p.expect("THEN")
	if c.Match == NotMatched {
		c.Action = p.expectOne("INSERT")
		c.Star = p.accept("*")
		if !c.Star {
			c.Assignments = p.mergeValues()
		}
		return c
	}
	c.Action = p.expectOne("UPDATE", "DELETE")
	if c.Action == "UPDATE" {
		p.expect("SET")
		c.Star = c.Match == Matched && p.accept("*")
		if !c.Star {
			c.Assignments = commaSeparated(p, p.assignment)
		}
	}
	return c
}

// mergeValues parses the [(columns)] VALUES (values) of an INSERT action.
func (p *parser) mergeValues() (assignments []Assignment) {
	var columns []Name
	if p.is("(") {
		columns = parenthesized(p, p.name)
	}
	at := p.peek()
	p.expect("VALUES")
	values := parenthesized(p, p.expr)
	if len(values) == 0 || (columns != nil && len(columns) != len(values)) {
		at.Fail("give one value for each column", "there are %d values for %d columns", len(values), len(columns))
	}
	for i, v := range values {
		assignments = append(assignments, Assignment{Value: v})
		if columns != nil {
			assignments[i].Column = Ident{columns[i].Pos, columns[i].Parts[0]}
			assignments[i].Path = columns[i].Parts[1:]
		}
	}
	return assignments
}
