package sql

func (p *parser) merge(at Pos) *Merge {
	p.expect("INTO")
	m := &Merge{Pos: at, Target: From{Pos: p.peek().Pos, Name: p.name(), Hints: p.hints()}}
	if !p.is("USING") {
		m.Target.Alias = p.alias()
	}
	p.expect("USING")
	m.Source = *p.from()
	p.expect("ON")
	for m.On = p.expr(); p.is("WHEN") || m.Clauses == nil; {
		m.Clauses = append(m.Clauses, p.mergeClause())
	}
	m.Text = p.trail.String()
	return m
}

func (p *parser) mergeClause() MergeClause {
	c := MergeClause{Pos: p.peek().Pos}
	p.expect("WHEN")
	negated := p.accept("NOT")
	p.expect("MATCHED")
	if negated {
		c.Match = NotMatched
		if p.accept("BY") && p.expectOne("SOURCE", "TARGET") == "SOURCE" {
			c.Match = NotMatchedBySource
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
	} else if c.Action = p.expectOne("UPDATE", "DELETE"); c.Action == "UPDATE" {
		p.expect("SET")
		c.Star = c.Match == Matched && p.accept("*")
		if !c.Star {
			c.Assignments = list(p, p.assignment)
		}
	}
	return c
}

func (p *parser) mergeValues() (assignments []Assignment) {
	var columns []Name
	if p.is("(") {
		columns = bracketed(p, p.name)
	}
	at := p.peek()
	p.expect("VALUES")
	values := bracketed(p, p.expr)
	if len(values) == 0 || (columns != nil && len(columns) != len(values)) {
		at.Fail("give one value for each column", "there are %d values for %d columns", len(values), len(columns))
	}
	for i, v := range values {
		assignments = append(assignments, Assignment{Value: v})
		if columns != nil {
			assignments[i].Column, assignments[i].Path = Ident{columns[i].Pos, columns[i].Parts[0]}, columns[i].Parts[1:]
		}
	}
	return assignments
}
