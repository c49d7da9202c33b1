package sql

// function parses a function call. Arguments that are separated by keywords, as in EXTRACT(DAY FROM ts), become plain
// arguments in the order in which they are written.
func (p *parser) function() Expr {
	name := p.advance()
	c := newCall(name.Pos, name.key)
	p.expect("(")
	switch c.Name {
	case "CAST", "TRY_CAST":
		c.Args = []Expr{p.expr()}
		p.expect("AS")
		c.Type = new(p.dataType())
	case "EXTRACT":
		c.Args = []Expr{p.unit()}
		p.expect("FROM")
		c.Args = append(c.Args, p.expr())
	case "TIMESTAMPADD", "TIMESTAMPDIFF":
		c.Args = []Expr{p.unit()}
		p.expect(",")
		c.Args = append(c.Args, commaSeparated(p, p.expr)...)
	case "POSITION":
		defer p.enterNested()()
		c.Args = []Expr{p.sum()}
		p.expect("IN")
		c.Args = append(c.Args, p.expr())
		p.keywordArguments(c)
	case "TRIM":
		p.trimArguments(c)
	case "JSON_OBJECT", "JSON_OBJECTAGG":
		p.jsonObjectArguments(c)
	default:
		p.arguments(c)
	}
	if !p.accept(")") {
		p.failExpected(", or )")
	}
	p.aggregateClauses(c)
	if p.accept("OVER") {
		return p.over(c)
	}
	return c
}

// aggregateClauses parses the clauses that can follow the closing parenthesis of an aggregate call.
func (p *parser) aggregateClauses(c *Call) {
	p.nullTreatment(c)
	if c.OrderBy == nil && p.accept("WITHIN", "GROUP", "(") {
		p.expect("ORDER", "BY")
		c.OrderBy = commaSeparated(p, p.ordering)
		p.expect(")")
	}
	if p.accept("FILTER", "(") {
		p.expect("WHERE")
		c.Filter = p.expr()
		p.expect(")")
	}
}

// nullTreatment parses IGNORE NULLS or RESPECT NULLS, if one comes next.
func (p *parser) nullTreatment(c *Call) {
	if p.accept("IGNORE", "NULLS") {
		c.IgnoresNulls = true
	}
	p.accept("RESPECT", "NULLS")
}

// arguments parses comma-separated arguments, and the clauses that can follow them.
func (p *parser) arguments(c *Call) {
	switch at := p.peek().Pos; {
	case p.is(")"):
		return
	case p.accept("*"):
		c.Args = []Expr{&Star{Pos: at}}
		return
	}
	c.Distinct = p.acceptOne("DISTINCT", "ALL") == "DISTINCT"
	c.Args = commaSeparated(p, p.expr)
	p.nullTreatment(c)
	c.OrderBy = p.orderBy()
	p.nullTreatment(c)
	if p.accept("TO") {
		c.Args = append(c.Args, p.unit())
	}
	p.keywordArguments(c)
	switch c.Name {
	case "JSON_VALUE", "JSON_QUERY", "JSON_EXISTS":
		p.jsonClauses(c)
	case "JSON_ARRAY", "JSON_ARRAYAGG":
		c.Args = append(c.Args, p.onNull("ABSENT"))
	}
}

// keywordArguments parses the further arguments of OVERLAY, SUBSTRING and POSITION, which each follow a keyword.
func (p *parser) keywordArguments(c *Call) {
	for _, keyword := range []string{"PLACING", "FROM", "FOR"} {
		if p.accept(keyword) {
			c.Args = append(c.Args, p.expr())
		}
	}
}

// trimArguments parses [BOTH | LEADING | TRAILING] [[characters] FROM] text. The call always gets three arguments: the
// side, the characters and the text.
func (p *parser) trimArguments(c *Call) {
	side := &Literal{c.Pos, Word, "BOTH"}
	if key := p.acceptOne("BOTH", "LEADING", "TRAILING"); key != "" {
		side.Text = key
	}
	var characters Expr = &Literal{c.Pos, TextLiteral, " "}
	omitsCharacters := p.accept("FROM")
	text := p.expr()
	if !omitsCharacters && p.accept("FROM") {
		characters = text
		text = p.expr()
	}
	c.Args = []Expr{side, characters, text}
}

// jsonObjectArguments parses [KEY] name VALUE value, …. The call gets the names and values alternating, and then the
// keyword of the ON NULL clause.
func (p *parser) jsonObjectArguments(c *Call) {
	more := !p.is(")")
	for more {
		p.accept("KEY")
		c.Args = append(c.Args, p.expr())
		p.expect("VALUE")
		c.Args = append(c.Args, p.expr())
		more = p.accept(",")
	}
	c.Args = append(c.Args, p.onNull("NULL"))
}

// onNull parses NULL ON NULL or ABSENT ON NULL, and returns the first word. Without the clause, it returns the
// fallback.
func (p *parser) onNull(fallback string) *Literal {
	word := &Literal{p.peek().Pos, Word, fallback}
	if key := p.acceptOne("NULL", "ABSENT"); key != "" {
		word.Text = key
		p.expect("ON", "NULL")
	}
	return word
}

// jsonClauses parses the clauses of JSON_VALUE, JSON_QUERY or JSON_EXISTS. It always appends three arguments: the
// result for ON EMPTY, the result for ON ERROR, and a keyword for the clause WITH or WITHOUT ARRAY WRAPPER: WITH,
// WITHOUT, CONDITIONAL, or "" if there is no such clause.
//
// A result that the script writes as NULL is a literal with the text "NULL". The default NULL of an omitted clause has
// an empty text, so that the code that later compiles the call can tell the two apart.
func (p *parser) jsonClauses(c *Call) {
	var onEmpty Expr = &Literal{Pos: c.Pos}
	var onError Expr = &Literal{Pos: c.Pos}
	if c.Name == "JSON_EXISTS" {
		onError = &Literal{c.Pos, BooleanLiteral, "FALSE"}
	}
	if p.accept("RETURNING") {
		c.Type = new(p.dataType())
	}
	wrapper := &Literal{c.Pos, Word, p.acceptOne("WITH", "WITHOUT")}
	if wrapper.Text != "" {
		if p.acceptOne("CONDITIONAL", "UNCONDITIONAL") == "CONDITIONAL" {
			wrapper.Text = "CONDITIONAL"
		}
		p.accept("ARRAY")
		p.expect("WRAPPER")
	}
	for !p.is(")") {
		result := p.jsonResult()
		p.expect("ON")
		if p.expectOne("EMPTY", "ERROR") == "EMPTY" {
			onEmpty = result
		} else {
			onError = result
		}
	}
	c.Args = append(c.Args, onEmpty, onError, wrapper)
}

// jsonResult parses the result in front of ON EMPTY or ON ERROR. The keyword ERROR means that the call fails.
func (p *parser) jsonResult() Expr {
	at := p.peek().Pos
	switch key := p.expectOne("NULL", "DEFAULT", "ERROR", "EMPTY", "TRUE", "FALSE", "UNKNOWN"); key {
	case "DEFAULT":
		return p.expr()
	case "ERROR":
		return &Literal{at, Word, key}
	case "EMPTY":
		if p.expectOne("ARRAY", "OBJECT") == "ARRAY" {
			return &Literal{at, TextLiteral, "[]"}
		}
		return &Literal{at, TextLiteral, "{}"}
	case "TRUE", "FALSE":
		return &Literal{at, BooleanLiteral, key}
	}
	return &Literal{Pos: at, Text: "NULL"}
}
