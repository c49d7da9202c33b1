package sql

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// nestingMax bounds the depth of expressions, types and subqueries.
const nestingMax = 200

// reserved lists the words that need backticks to be a name, because they can start or end a clause. Flink reserves
// many more words.
var reserved = strings.Fields(`ALL AND AS BETWEEN BY CASE CROSS DISTINCT ELSE END EXCEPT FALSE FETCH FOR FROM FULL GROUP
	HAVING IN INNER INTERSECT INTO IS JOIN LATERAL LEFT LIKE LIMIT NATURAL NOT NULL ON OR ORDER OVER RIGHT SELECT SET
	THEN TRUE UNION VALUES WHEN WHERE WINDOW WITH`)

// parser has one method for each rule of the grammar. Such a method consumes the tokens of its rule, and returns the
// node. A "key" is a keyword in upper case or a symbol; see token.key.
type parser struct {
	lexer
	// ahead holds the tokens that the lexer has read and the parser has not consumed yet.
	ahead []token
	// depth is the current nesting of expressions, types and subqueries.
	depth int
	// normalized collects the tokens of the current statement, in a form that does not depend on layout; see
	// NormalizedText. While it is nil, nothing is collected.
	normalized *strings.Builder
	// windowUses holds each OVER of the unfinished SELECTs that refers to a window by name.
	windowUses []namedWindowUse
}

// Parse returns the statements of a script. The file's name is used in positions. The INSERTs of a statement set, which
// is Flink's syntax for a group of INSERTs, are returned as separate statements.
func Parse(file, text string, env Environment) (statements []Statement, err error) {
	defer Catch(&err)
	// Decode the text by its byte-order mark, if it has one. Some editors on Windows write UTF-16.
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

// ParseExpr parses a text that is a single expression. It does not expand environment variables.
func ParseExpr(file, text string) (e Expr, err error) {
	defer Catch(&err)
	keepVariable := func(name string) (string, bool) { return "${" + name + "}", true }
	p := &parser{lexer: lexer{rest: text, at: Pos{file, 1, 1}, env: keepVariable}}
	e = p.expr()
	if p.peek().kind != endToken {
		p.failExpected("the end of the expression")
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
			p.failExpected("INSERT or END")
		}
	}
}

// requireStatementEnd fails unless a semicolon or the end of the script comes next.
func (p *parser) requireStatementEnd() {
	if p.peek().kind != endToken && !p.is(";") {
		p.failExpected("; to end the statement")
	}
}

// enterNested counts one more level of nesting, and fails beyond nestingMax so that the stack cannot overflow. The
// caller defers the returned function, which leaves the level.
func (p *parser) enterNested() func() {
	p.depth++
	if p.depth > nestingMax {
		p.peek().Fail("split it up with views", "the statement nests more than %d levels deep", nestingMax)
	}
	return func() { p.depth-- }
}

// isIdent reports whether the next token can be a name.
func (p *parser) isIdent() bool {
	t := p.peek()
	return t.kind == quotedToken || (t.kind == wordToken && !slices.Contains(reserved, t.key))
}

func (p *parser) ident() Ident {
	if !p.isIdent() || p.peek().text == "" {
		p.failExpected("a name")
	}
	t := p.advance()
	return Ident{t.Pos, t.text}
}

// name parses a dotted name. It stops in front of ".*", as in SELECT t.*, and leaves those tokens to the caller.
func (p *parser) name() Name {
	first := p.ident()
	name := Name{first.Pos, []string{first.Name}}
	for p.is(".") && p.peekAt(1).key != "*" {
		p.advance()
		name.Parts = append(name.Parts, p.ident().Name)
	}
	return name
}

// text parses a string literal.
func (p *parser) text() string {
	if p.peek().kind != textToken {
		p.failExpected("a string in single quotes")
	}
	return p.advance().text
}

func (p *parser) wholeNumber() int64 {
	n, err := strconv.ParseInt(p.peek().text, 10, 64)
	if err != nil || p.peek().kind != numberToken {
		p.failExpected("a whole number")
	}
	p.advance()
	return n
}

// commaSeparated parses one or more items with commas between them.
func commaSeparated[T any](p *parser, item func() T) []T {
	items := []T{item()}
	for p.accept(",") {
		items = append(items, item())
	}
	return items
}

// parenthesized parses zero or more comma-separated items in parentheses.
func parenthesized[T any](p *parser, item func() T) (items []T) {
	p.expect("(")
	if !p.is(")") {
		items = commaSeparated(p, item)
	}
	if !p.accept(")") {
		p.failExpected(", or )")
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

// hints parses any optimizer hints. It skips those that only tune Flink's planner.
func (p *parser) hints() (hints []Hint) {
	for p.accept("/*+") {
		for !p.accept("*/") {
			name := p.advance()
			switch name.key {
			case "OPTIONS", "STATE_TTL", "LOOKUP":
				hints = append(hints, Hint{Ident{name.Pos, name.key}, parenthesized(p, p.hintOption)})
			}
			if name.kind == endToken {
				p.failExpected("*/")
			}
		}
	}
	return hints
}

// hintOption is like option, but the key may also be a name.
func (p *parser) hintOption() Option {
	if !p.isIdent() {
		return p.option()
	}
	key := p.ident()
	p.expect("=")
	return Option{Pos: key.Pos, Key: key.Name, FromVariable: p.peek().hasVariable, Value: p.text()}
}

// tableOptions parses the hints after a table's name, and returns the options of /*+ OPTIONS(…) */.
func (p *parser) tableOptions() (options Options) {
	for _, hint := range p.hints() {
		if hint.Name == "OPTIONS" {
			options = append(options, hint.Options...)
		}
	}
	return options
}
