package sql

import (
	"slices"
	"strings"
)

// chainMax bounds a run of operators, which makes a tree as deep as the run is long.
const chainMax = 10_000

func call(at Pos, name string, args ...Expr) *Call { return &Call{Pos: at, Name: name, Args: args} }

func negatedIf(negated bool, e *Call) Expr {
	if negated {
		return call(e.Pos, "NOT", e)
	}
	return e
}

func (p *parser) expr() Expr {
	defer p.nest()()
	return p.chain(func() Expr { return p.chain(p.negation, "AND") }, "OR")
}

// chain parses operands with left-associative operators between them.
func (p *parser) chain(operand func() Expr, operators ...string) Expr {
	e := operand()
	for length := 0; slices.Contains(operators, p.peek().key); length++ {
		operator := p.advance()
		p.limitChain(length)
		e = call(operator.Pos, operator.key, e, operand())
	}
	return e
}

func (p *parser) limitChain(length int) {
	if length == chainMax {
		p.peek().Fail("shorten it, for example with IN", "the expression has more than %d operators in a row", chainMax)
	}
}

func (p *parser) negation() Expr {
	if !p.is("NOT") {
		return p.comparison()
	}
	defer p.nest()()
	return call(p.advance().Pos, "NOT", p.negation())
}

func (p *parser) comparison() Expr {
	e := p.sum()
	for length := 0; ; length++ {
		at := p.peek().Pos
		p.limitChain(length)
		if operator := p.acceptOne("=", "<>", "!=", "<", "<=", ">", ">="); operator != "" {
			e = call(at, strings.Replace(operator, "!=", "<>", 1), e, p.sum())
		} else if p.accept("IS") {
			e = p.test(at, e)
		} else if negated := p.accept("NOT"); negated || p.is("IN") || p.is("BETWEEN") || p.is("LIKE") {
			e = negatedIf(negated, p.predicate(at, e))
		} else {
			return e
		}
	}
}

func (p *parser) test(at Pos, e Expr) Expr {
	negated := p.accept("NOT")
	switch key := p.expectOne("NULL", "TRUE", "FALSE", "UNKNOWN", "DISTINCT", "JSON"); key {
	case "JSON":
		return negatedIf(negated, call(at, "IS JSON", e, &Literal{at, Word, p.acceptOne("VALUE", "OBJECT", "ARRAY", "SCALAR")}))
	case "DISTINCT":
		p.expect("FROM")
		return negatedIf(negated, call(at, "IS DISTINCT FROM", e, p.sum()))
	case "UNKNOWN":
		return negatedIf(negated, call(at, "IS NULL", e))
	default:
		return negatedIf(negated, call(at, "IS "+key, e))
	}
}

func (p *parser) predicate(at Pos, e Expr) *Call {
	c := call(at, p.expectOne("IN", "BETWEEN", "LIKE"), e)
	if c.Name == "IN" {
		p.refuseSubquery()
		c.Args = append(c.Args, bracketed(p, p.expr)...)
		return c
	}
	c.Args = append(c.Args, p.sum())
	if c.Name == "BETWEEN" {
		p.expect("AND")
		c.Args = append(c.Args, p.sum())
	} else if p.accept("ESCAPE") {
		c.Args = append(c.Args, p.sum())
	}
	return c
}

func (p *parser) refuseSubquery() {
	if p.is("(") && p.startsQuery(1) {
		p.peek().Fail(joinHint, "a subquery inside an expression is a join, which is not supported")
	}
}

func (p *parser) sum() Expr {
	return p.chain(func() Expr { return p.chain(p.unary, "*", "/", "%", "||") }, "+", "-")
}

func (p *parser) unary() Expr {
	at := p.peek().Pos
	sign := p.acceptOne("+", "-")
	if sign == "" {
		return p.postfix()
	}
	defer p.nest()()
	// The sign belongs to the number, or the lowest BIGINT could not be written.
	if sign == "-" && p.peek().kind == numberToken {
		return &Literal{at, NumberLiteral, "-" + p.advance().text}
	}
	return call(at, sign, p.unary())
}

func (p *parser) postfix() Expr {
	e := p.primary()
	for length := 0; ; length++ {
		p.limitChain(length)
		switch at := p.peek().Pos; {
		case p.accept("["):
			e = call(at, "[]", e, p.expr())
			p.expect("]")
		case p.accept("."):
			e = &Member{p.ident(), e}
		default:
			return e
		}
	}
}

var niladicFunctions = []string{"CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME", "LOCALTIMESTAMP", "LOCALTIME"}

// IsNiladic reports whether the function with this upper-case name is called without parentheses.
func IsNiladic(name string) bool { return slices.Contains(niladicFunctions, name) }

func (p *parser) primary() Expr {
	t := p.peek()
	switch {
	case t.kind == numberToken:
		return &Literal{t.Pos, NumberLiteral, p.advance().text}
	case t.kind == textToken:
		return &Literal{t.Pos, TextLiteral, p.advance().text}
	case p.accept("NULL"):
		return &Literal{Pos: t.Pos}
	case p.acceptOne("TRUE", "FALSE") != "":
		return &Literal{t.Pos, BooleanLiteral, t.key}
	case p.is("("):
		p.refuseSubquery()
		members := bracketed(p, p.expr)
		if len(members) == 1 {
			return members[0]
		}
		return call(t.Pos, "ROW", members...)
	case p.accept("CASE"):
		return p.caseExpr(t.Pos)
	case t.kind != wordToken:
	case p.look(1).kind == textToken && slices.Contains([]string{"X", "DATE", "TIME", "TIMESTAMP", "INTERVAL"}, t.key):
		return p.typedLiteral()
	case p.look(1).key == "[" && (t.key == "ARRAY" || t.key == "MAP"):
		p.expect(t.key, "[")
		c := call(t.Pos, t.key, list(p, p.expr)...)
		p.expect("]")
		return c
	case p.look(1).key == "(" && (p.isIdent() || t.key == "LEFT" || t.key == "RIGHT"):
		return p.function()
	case p.is("SYS", ".") && p.look(2).kind == wordToken && p.look(3).key == "(":
		p.expect("SYS", ".")
		return p.function()
	case IsNiladic(t.key):
		return call(t.Pos, p.advance().key)
	}
	if !p.isIdent() {
		p.expected("a value or a column name")
	}
	return new(p.name())
}

func (p *parser) typedLiteral() Expr {
	word := p.advance()
	text := &Literal{word.Pos, TextLiteral, p.text()}
	switch word.key {
	case "X":
		text.Kind = BytesLiteral
		return text
	case "INTERVAL":
		interval := &Interval{Pos: word.Pos, Amount: text.Text, Unit: p.unit().Text}
		if p.is("(") {
			bracketed(p, p.count)
		}
		if p.accept("TO") {
			interval.To = p.unit().Text
			if p.is("(") {
				bracketed(p, p.count)
			}
		}
		return interval
	}
	return call(word.Pos, word.key+" LITERAL", text)
}

var units = strings.Fields(`YEAR QUARTER MONTH WEEK DAY HOUR MINUTE SECOND MILLISECOND MICROSECOND NANOSECOND DOY DOW
	ISODOW ISOYEAR EPOCH DECADE CENTURY MILLENNIUM`)

func (p *parser) unit() *Literal {
	t := p.peek()
	if singular := strings.TrimSuffix(t.key, "S"); slices.Contains(units, singular) {
		p.advance()
		return &Literal{t.Pos, Word, singular}
	}
	return &Literal{t.Pos, Word, p.expectOne(units[:8]...)}
}

func (p *parser) caseExpr(at Pos) Expr {
	var subject Expr
	if !p.is("WHEN") {
		subject = p.expr()
	}
	c := call(at, "CASE")
	for p.expect("WHEN"); ; {
		var condition Expr
		if subject == nil {
			condition = p.expr()
		} else {
			condition = call(p.peek().Pos, "IN", append([]Expr{subject}, list(p, p.expr)...)...)
		}
		p.expect("THEN")
		c.Args = append(c.Args, condition, p.expr())
		if !p.accept("WHEN") {
			break
		}
	}
	var otherwise Expr = &Literal{Pos: at}
	if p.accept("ELSE") {
		otherwise = p.expr()
	}
	p.expect("END")
	c.Args = append(c.Args, otherwise)
	return c
}
