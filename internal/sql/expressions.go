package sql

import (
	"slices"
	"strings"
)

// This file parses expressions. These are its methods for each level of precedence, from the lowest to the highest:
//
//	expr        OR
//	conjunction AND
//	negation    NOT
//	comparison  =  <>  <  <=  >  >=  IS  IN  BETWEEN  LIKE
//	sum         +  -
//	product     *  /  %  ||
//	unary       +x  -x
//	postfix     x[i]  x.field
//	primary     literals, names, calls, CASE, parentheses

// chainMax bounds the number of operators in a chain such as a + b + c. Each operator makes the tree one level deeper.
const chainMax = 10_000

func newCall(at Pos, name string, args ...Expr) *Call { return &Call{Pos: at, Name: name, Args: args} }

func negatedIf(negated bool, e Expr) Expr {
	if negated {
		return newCall(e.Position(), "NOT", e)
	}
	return e
}

func (p *parser) expr() Expr {
	defer p.enterNested()()
	return p.chain(p.conjunction, "OR")
}

func (p *parser) conjunction() Expr { return p.chain(p.negation, "AND") }

// chain parses operands with left-associative operators between them.
func (p *parser) chain(operand func() Expr, operators ...string) Expr {
	e := operand()
	for length := 0; slices.Contains(operators, p.peek().key); length++ {
		operator := p.advance()
		p.limitChain(length)
		e = newCall(operator.Pos, operator.key, e, operand())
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
	defer p.enterNested()()
	not := p.advance()
	return newCall(not.Pos, "NOT", p.negation())
}

func (p *parser) comparison() Expr {
	e := p.sum()
	for length := 0; ; length++ {
		next := p.peek()
		p.limitChain(length)
		switch next.key {
		case "=", "<>", "<", "<=", ">", ">=":
			p.advance()
			e = p.comparedWith(next.Pos, next.key, e)
		case "!=":
			p.advance()
			e = p.comparedWith(next.Pos, "<>", e)
		case "IS":
			p.advance()
			e = p.isTest(next.Pos, e)
		case "NOT", "IN", "BETWEEN", "LIKE":
			negated := p.accept("NOT")
			e = negatedIf(negated, p.predicate(next.Pos, e))
		default:
			return e
		}
	}
}

// comparedWith parses the right operand of a comparison. = ANY (query) becomes IN, and <> ALL (query) NOT IN.
func (p *parser) comparedWith(at Pos, operator string, left Expr) Expr {
	quantifier := p.peek().key
	if !slices.Contains([]string{"ANY", "SOME", "ALL"}, quantifier) || p.peekAt(1).key != "(" || !p.startsQuery(1) {
		return newCall(at, operator, left, p.sum())
	}
	p.advance()
	isAll := quantifier == "ALL"
	if (isAll && operator != "<>") || (!isAll && operator != "=") {
		at.Fail("compare with the subquery's MIN or MAX", "%s %s is not supported", operator, quantifier)
	}
	return negatedIf(isAll, p.inSubquery(at, left))
}

// inSubquery parses the query that follows e IN.
func (p *parser) inSubquery(at Pos, e Expr) Expr {
	operands := []Expr{e}
	if row, isCall := e.(*Call); isCall && row.Name == "ROW" {
		operands = row.Args
	}
	return &Subquery{at, InSubquery, operands, p.subquery()}
}

// isTest parses what follows the word IS, whose left operand is e. It turns e IS NOT NULL into NOT (e IS NULL), and
// does likewise with the other negations.
func (p *parser) isTest(at Pos, e Expr) Expr {
	negated := p.accept("NOT")
	switch key := p.expectOne("NULL", "TRUE", "FALSE", "UNKNOWN", "DISTINCT", "JSON"); key {
	case "JSON":
		shape := &Literal{at, Word, p.acceptOne("VALUE", "OBJECT", "ARRAY", "SCALAR")}
		return negatedIf(negated, newCall(at, "IS JSON", e, shape))
	case "DISTINCT":
		p.expect("FROM")
		return negatedIf(negated, newCall(at, "IS DISTINCT FROM", e, p.sum()))
	case "UNKNOWN":
		return negatedIf(negated, newCall(at, "IS NULL", e))
	default:
		return negatedIf(negated, newCall(at, "IS "+key, e))
	}
}

// predicate parses the IN, BETWEEN or LIKE that follows the operand e.
func (p *parser) predicate(at Pos, e Expr) Expr {
	c := newCall(at, p.expectOne("IN", "BETWEEN", "LIKE"), e)
	if c.Name == "IN" && p.startsSubquery() {
		return p.inSubquery(at, e)
	}
	if c.Name == "IN" {
		c.Args = append(c.Args, parenthesized(p, p.expr)...)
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

func (p *parser) sum() Expr { return p.chain(p.product, "+", "-") }

func (p *parser) product() Expr { return p.chain(p.unary, "*", "/", "%", "||") }

func (p *parser) unary() Expr {
	at := p.peek().Pos
	sign := p.acceptOne("+", "-")
	if sign == "" {
		return p.postfix()
	}
	defer p.enterNested()()
	// A minus sign becomes part of the literal, because the lowest BIGINT could not be written otherwise: without its
	// sign, it does not fit in a BIGINT.
	if sign == "-" && p.peek().kind == numberToken {
		return &Literal{at, NumberLiteral, "-" + p.advance().text}
	}
	return newCall(at, sign, p.unary())
}

func (p *parser) postfix() Expr {
	e := p.primary()
	for length := 0; ; length++ {
		p.limitChain(length)
		switch at := p.peek().Pos; {
		case p.accept("["):
			e = newCall(at, "[]", e, p.expr())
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
	case p.startsSubquery():
		return &Subquery{Pos: t.Pos, Kind: ScalarSubquery, Query: p.subquery()}
	case p.is("EXISTS", "("):
		p.advance()
		return &Subquery{Pos: t.Pos, Kind: ExistsSubquery, Query: p.subquery()}
	case p.is("("):
		members := parenthesized(p, p.expr)
		if len(members) == 1 {
			return members[0]
		}
		return newCall(t.Pos, "ROW", members...)
	case p.accept("CASE"):
		return p.caseExpr(t.Pos)
	case t.kind != wordToken:
		// The remaining cases all start with a word. A quoted name is handled below.
	case p.peekAt(1).kind == textToken && slices.Contains(literalPrefixes, t.key):
		return p.typedLiteral()
	case p.peekAt(1).key == "[" && (t.key == "ARRAY" || t.key == "MAP"):
		p.expect(t.key, "[")
		c := newCall(t.Pos, t.key, commaSeparated(p, p.expr)...)
		p.expect("]")
		return c
	case p.peekAt(1).key == "(" && (p.isIdent() || t.key == "LEFT" || t.key == "RIGHT"):
		return p.function()
	case p.is("SYS", ".") && p.peekAt(2).kind == wordToken && p.peekAt(3).key == "(":
		// The functions that the table format Paimon adds to SQL are called as sys.name(…).
		p.expect("SYS", ".")
		return p.function()
	case IsNiladic(t.key):
		return newCall(t.Pos, p.advance().key)
	}
	if !p.isIdent() {
		p.failExpected("a value or a column name")
	}
	return new(p.name())
}

// literalPrefixes are the words that make the string after them a literal of another type.
var literalPrefixes = []string{"X", "DATE", "TIME", "TIMESTAMP", "INTERVAL"}

// typedLiteral parses one of literalPrefixes and a string. DATE '…' becomes a call of the function "DATE LITERAL", and
// likewise TIME and TIMESTAMP.
func (p *parser) typedLiteral() Expr {
	prefix := p.advance()
	text := p.text()
	switch prefix.key {
	case "X":
		return &Literal{prefix.Pos, BytesLiteral, text}
	case "INTERVAL":
		interval := &Interval{Pos: prefix.Pos, Amount: text, Unit: p.intervalUnit()}
		if p.accept("TO") {
			interval.To = p.intervalUnit()
		}
		return interval
	}
	return newCall(prefix.Pos, prefix.key+" LITERAL", &Literal{prefix.Pos, TextLiteral, text})
}

// intervalUnit parses a unit such as DAY or DAY(3). The precision in parentheses is ignored.
func (p *parser) intervalUnit() string {
	unit := p.unit()
	if p.is("(") {
		parenthesized(p, p.wholeNumber)
	}
	return unit.Text
}

var (
	// commonUnits are the units of time that an error message offers.
	commonUnits = strings.Fields("YEAR QUARTER MONTH WEEK DAY HOUR MINUTE SECOND")
	otherUnits  = strings.Fields(`MILLISECOND MICROSECOND NANOSECOND DOY DOW ISODOW ISOYEAR EPOCH
		DECADE CENTURY MILLENNIUM`)
)

// unit parses a unit of time, which may be in the plural, and returns it in the singular.
func (p *parser) unit() *Literal {
	t := p.peek()
	singular := strings.TrimSuffix(t.key, "S")
	if slices.Contains(commonUnits, singular) || slices.Contains(otherUnits, singular) {
		p.advance()
		return &Literal{t.Pos, Word, singular}
	}
	return &Literal{t.Pos, Word, p.expectOne(commonUnits...)}
}

// caseExpr parses what follows CASE. The form CASE x WHEN a, b THEN … becomes CASE WHEN x IN (a, b) THEN …, and a
// missing ELSE becomes ELSE NULL.
func (p *parser) caseExpr(at Pos) Expr {
	var subject Expr
	if !p.is("WHEN") {
		subject = p.expr()
	}
	c := newCall(at, "CASE")
	p.expect("WHEN")
	for {
		var condition Expr
		if subject == nil {
			condition = p.expr()
		} else {
			in := newCall(p.peek().Pos, "IN", subject)
			in.Args = append(in.Args, commaSeparated(p, p.expr)...)
			condition = in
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
