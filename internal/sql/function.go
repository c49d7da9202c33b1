package sql

// function parses a call. Those whose arguments are set apart by keywords become plain calls.
func (p *parser) function() Expr {
	name := p.advance()
	c := call(name.Pos, name.key)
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
		c.Args = append(c.Args, list(p, p.expr)...)
	case "POSITION":
		defer p.nest()()
		c.Args = []Expr{p.sum()}
		p.expect("IN")
		c.Args = append(c.Args, p.expr())
		p.moreArguments(c)
	case "TRIM":
		p.trimArguments(c)
	case "JSON_OBJECT":
		p.objectArguments(c)
	case "EXISTS":
		name.Fail(joinHint, "EXISTS is a join, which is not supported")
	default:
		p.arguments(c)
	}
	if !p.accept(")") {
		p.expected(", or )")
	}
	if p.is("OVER") {
		p.peek().Fail(windowHint, "OVER windows are not supported")
	}
	return c
}

func (p *parser) arguments(c *Call) {
	switch at := p.peek().Pos; {
	case p.is(")"):
		return
	case p.is("DISTINCT"):
		at.Fail("point DuckDB, Spark or Flink at the table for such queries", "DISTINCT is not supported")
	case p.accept("*"):
		c.Args = []Expr{&Star{Pos: at}}
		return
	}
	c.Args = list(p, p.expr)
	if p.accept("TO") {
		c.Args = append(c.Args, p.unit())
	}
	p.moreArguments(c)
	switch c.Name {
	case "JSON_VALUE", "JSON_QUERY", "JSON_EXISTS":
		p.jsonClauses(c)
	case "JSON_ARRAY":
		c.Args = append(c.Args, p.onNull("ABSENT"))
	}
}

func (p *parser) moreArguments(c *Call) {
	for _, keyword := range []string{"PLACING", "FROM", "FOR"} {
		if p.accept(keyword) {
			c.Args = append(c.Args, p.expr())
		}
	}
}

// trimArguments gives the side, the characters and the text.
func (p *parser) trimArguments(c *Call) {
	side := &Literal{c.Pos, Word, "BOTH"}
	if key := p.acceptOne("BOTH", "LEADING", "TRAILING"); key != "" {
		side.Text = key
	}
	c.Args = []Expr{side, &Literal{c.Pos, TextLiteral, " "}, nil}
	if p.accept("FROM") {
		c.Args[2] = p.expr()
	} else if c.Args[2] = p.expr(); p.accept("FROM") {
		c.Args[1] = c.Args[2]
		c.Args[2] = p.expr()
	}
}

// objectArguments gives keys and values in turn, and then what becomes of nulls.
func (p *parser) objectArguments(c *Call) {
	for more := !p.is(")"); more; more = p.accept(",") {
		p.accept("KEY")
		c.Args = append(c.Args, p.expr())
		p.expect("VALUE")
		c.Args = append(c.Args, p.expr())
	}
	c.Args = append(c.Args, p.onNull("NULL"))
}

func (p *parser) onNull(fallback string) *Literal {
	word := &Literal{p.peek().Pos, Word, fallback}
	if key := p.acceptOne("NULL", "ABSENT"); key != "" {
		word.Text = key
		p.expect("ON", "NULL")
	}
	return word
}

// jsonClauses appends the result on an empty match, the result on an error, and the array wrapper. The word ERROR as a
// result means that the job stops. A NULL that is written has its text, and one that is the default has none.
func (p *parser) jsonClauses(c *Call) {
	var onEmpty, onError Expr = &Literal{Pos: c.Pos}, &Literal{Pos: c.Pos}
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

func (p *parser) jsonResult() Expr {
	at := p.peek().Pos
	switch key := p.expectOne("NULL", "DEFAULT", "ERROR", "EMPTY", "TRUE", "FALSE", "UNKNOWN"); key {
	case "DEFAULT":
		return p.expr()
	case "ERROR":
		return &Literal{at, Word, key}
	case "EMPTY":
		return &Literal{at, TextLiteral, map[string]string{"ARRAY": "[]", "OBJECT": "{}"}[p.expectOne("ARRAY", "OBJECT")]}
	case "TRUE", "FALSE":
		return &Literal{at, BooleanLiteral, key}
	}
	return &Literal{Pos: at, Text: "NULL"}
}
