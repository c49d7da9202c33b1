package sql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"merger/internal/base/suggest"
)

// nestingMax bounds the depth of expressions, types and subqueries.
const nestingMax = 200

// reserved are the words that cannot be a bare name, since they could also end or start a clause. Flink reserves more.
var reserved = strings.Fields(`ALL AND AS BETWEEN BY CASE CROSS DISTINCT ELSE END EXCEPT FALSE FETCH FOR FROM FULL GROUP
	HAVING IN INNER INTERSECT INTO IS JOIN LATERAL LEFT LIKE LIMIT NATURAL NOT NULL ON OR ORDER OVER RIGHT SELECT SET
	THEN TRUE UNION VALUES WHEN WHERE WINDOW WITH`)

type parser struct {
	lexer
	// ahead holds the tokens that have been looked at but not consumed.
	ahead []token
	depth int
	// trail, if set, gathers the tokens that follow a statement's first word.
	trail *strings.Builder
}

// Parse returns the statements of a script. The statements of a statement set stand in the list like any others.
func Parse(file, text string, env Environment) (statements []Statement, err error) {
	defer Catch(&err)
	// A byte-order mark says that the text is UTF-16. Without one, it stays as it is.
	text, _, err = transform.String(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	p := &parser{lexer: lexer{rest: text, at: Pos{file, 1, 1}, env: env}}
	if strings.ContainsRune(text, 0) {
		p.at.Fail("save it as UTF-8", "the script is in UTF-16 without a byte-order mark, or is not text")
	}
	if !utf8.ValidString(text) {
		p.takeWhile(func(c rune) bool { return c != utf8.RuneError })
		p.at.Fail("save it as UTF-8", "the script is not in UTF-8")
	}
	return p.script(), nil
}

// ParseExpr returns the expression that a text is.
func ParseExpr(file, text string) (e Expr, err error) {
	defer Catch(&err)
	p := &parser{lexer: lexer{rest: text, at: Pos{file, 1, 1}, env: func(name string) (string, bool) { return "${" + name + "}", true }}}
	e = p.expr()
	if p.peek().kind != endToken {
		p.expected("the end of the expression")
	}
	return e, nil
}

func (p *parser) script() []Statement {
	var statements []Statement
	for {
		start := p.peek().Pos
		switch {
		case p.accept(";"):
			continue
		case p.peek().kind == endToken:
			return statements
		case p.acceptStatementSet():
			statements = append(statements, p.statementSet(start)...)
		default:
			statements = append(statements, p.statement())
		}
		p.requireStatementEnd()
	}
}

// acceptStatementSet consumes the words that open a statement set, if they come next.
func (p *parser) acceptStatementSet() bool {
	return p.accept("EXECUTE", "STATEMENT", "SET", "BEGIN") || p.accept("BEGIN", "STATEMENT", "SET")
}

// statementSet parses the INSERTs of a statement set that was opened at start, and the closing END.
func (p *parser) statementSet(start Pos) []Statement {
	var inserts []Statement
	for {
		switch {
		case p.accept(";"):
		case p.accept("END"):
			return inserts
		case p.peek().kind == endToken:
			start.Fail("close it with END;", "this statement set never ends")
		case p.is("INSERT"):
			inserts = append(inserts, p.statement())
			p.requireStatementEnd()
		default:
			p.expected("INSERT or END")
		}
	}
}

// requireStatementEnd fails unless a semicolon or the end of the script comes next.
func (p *parser) requireStatementEnd() {
	if p.peek().kind != endToken && !p.is(";") {
		p.expected("; to end the statement")
	}
}

func (p *parser) look(n int) token {
	for len(p.ahead) <= n {
		p.ahead = append(p.ahead, p.next())
	}
	return p.ahead[n]
}

func (p *parser) peek() token { return p.look(0) }

func (p *parser) advance() token {
	t := p.peek()
	p.ahead = p.ahead[1:]
	if p.trail != nil && t.key != "" {
		p.trail.WriteString(t.key + " ")
	} else if p.trail != nil {
		fmt.Fprintf(p.trail, "%d%q ", t.kind, t.text)
	}
	return t
}

// is reports whether the given keywords or symbols come next.
func (p *parser) is(keys ...string) bool {
	for i, key := range keys {
		if p.look(i).key != key {
			return false
		}
	}
	return true
}

func (p *parser) accept(keys ...string) bool {
	if !p.is(keys...) {
		return false
	}
	for range keys {
		p.advance()
	}
	return true
}

// acceptOne consumes one of the keys and returns it, or returns "".
func (p *parser) acceptOne(keys ...string) string {
	if slices.Contains(keys, p.peek().key) {
		return p.advance().key
	}
	return ""
}

func (p *parser) expect(keys ...string) {
	for _, key := range keys {
		p.expectOne(key)
	}
}

func (p *parser) expectOne(keys ...string) string {
	key := p.acceptOne(keys...)
	if key != "" {
		return key // Without a look at what follows, which SET may want as bare text.
	}
	if t := p.peek(); t.kind == wordToken && len(t.key) > 2 && suggest.Closest(t.key, keys) != "" {
		t.Fail(suggest.Hint(t.key, keys), "unexpected word %s", t.text)
	}
	p.expected(strings.Join(keys, " or "))
	return ""
}

func (p *parser) expected(what string) {
	t := p.peek()
	found := t.text
	hint := "check for a missing comma, bracket or semicolon just before"
	switch {
	case t.kind == endToken:
		found = "the end"
	case t.kind == textToken:
		found = "a string" // It may be a secret.
	case slices.Contains(reserved, t.key) && strings.Contains(what, "name"):
		hint = fmt.Sprintf("%s is a keyword; to use it as a name, write `%s`; or check for a stray comma", t.key, t.text)
	case t.kind == wordToken && len(t.key) > 3 && !slices.Contains(reserved, t.key) && suggest.Closest(t.key, reserved) != "":
		hint = suggest.Hint(t.key, reserved)
	}
	t.Fail(hint, "expected %s, found %s", what, found)
}

// nest guards the stack. Call the result on the way out.
func (p *parser) nest() func() {
	p.depth++
	if p.depth > nestingMax {
		p.peek().Fail("split it up with views", "the statement nests more than %d levels deep", nestingMax)
	}
	return func() { p.depth-- }
}

func (p *parser) isIdent() bool {
	t := p.peek()
	return t.kind == quotedToken || (t.kind == wordToken && !slices.Contains(reserved, t.key))
}

func (p *parser) ident() Ident {
	if !p.isIdent() || p.peek().text == "" {
		p.expected("a name")
	}
	t := p.advance()
	return Ident{t.Pos, t.text}
}

func (p *parser) name() Name {
	first := p.ident()
	name := Name{first.Pos, []string{first.Name}}
	for p.is(".") && p.look(1).key != "*" {
		p.advance()
		name.Parts = append(name.Parts, p.ident().Name)
	}
	return name
}

func (p *parser) text() string {
	if p.peek().kind != textToken {
		p.expected("a string in single quotes")
	}
	return p.advance().text
}

func (p *parser) count() int64 {
	n, err := strconv.ParseInt(p.peek().text, 10, 64)
	if err != nil || p.peek().kind != numberToken {
		p.expected("a whole number")
	}
	p.advance()
	return n
}

// list parses items with commas between them.
func list[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

// bracketed parses a list in round brackets, which may be empty.
func bracketed[T any](p *parser, item func() T) (items []T) {
	p.expect("(")
	if !p.is(")") {
		items = list(p, item)
	}
	if !p.accept(")") {
		p.expected(", or )")
	}
	return items
}

func (p *parser) option() Option {
	o := Option{Pos: p.peek().Pos, Key: p.text()}
	p.expect("=")
	o.FromVariable = p.peek().hasVariable
	o.Value = p.text()
	return o
}

// hints returns the options of /*+ OPTIONS(…) */. Other hints only tune Flink's planner.
func (p *parser) hints() (options Options) {
	for p.accept("/*+") {
		for !p.accept("*/") {
			if p.accept("OPTIONS") {
				options = append(options, bracketed(p, p.option)...)
			} else if p.advance().kind == endToken {
				p.expected("*/")
			}
		}
	}
	return options
}
