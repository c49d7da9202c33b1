package sql

import (
	"slices"
	"strings"
)

// statement parses one statement, without its semicolon. The methods that it calls start after the first keyword, and
// receive the position of that keyword.
func (p *parser) statement() Statement {
	at := p.peek().Pos
	p.accept("EXECUTE")
	if p.is("SELECT") || p.is("WITH") || p.is("VALUES") || p.is("(") {
		return p.query()
	}
	if p.accept("EXPLAIN") {
		return p.explain(at)
	}
	if key := p.acceptOne("ANALYZE", "COMPILE", "REPLACE"); key != "" {
		at.Fail("docs/reference/sql.md lists the statements that merger runs", "%s is not supported", key)
	}
	key := p.expectOne("CREATE", "INSERT", "SELECT", "USE", "SET", "RESET", "DROP", "SHOW", "DESCRIBE", "DESC",
		"ALTER", "CALL", "UPDATE", "DELETE", "MERGE", "TRUNCATE", "ADD", "REMOVE", "LOAD", "UNLOAD")
	p.normalized = &strings.Builder{}
	switch key {
	case "CREATE":
		return p.create(at)
	case "ALTER":
		return p.alter(at)
	case "INSERT":
		return p.insert(at)
	case "USE":
		return p.use(at)
	case "SET", "RESET":
		return p.set(at, key == "RESET")
	case "DROP":
		return p.drop(at)
	case "SHOW":
		return p.show(at)
	case "DESCRIBE", "DESC":
		p.accept("TABLE")
		return &Describe{at, p.name()}
	case "CALL":
		s := &Procedure{Pos: at, Name: p.name(), Arguments: parenthesized(p, p.argument)}
		s.Text = p.normalized.String()
		return s
	case "UPDATE", "DELETE":
		return p.modify(at, key == "UPDATE")
	case "MERGE":
		return p.merge(at)
	case "TRUNCATE":
		p.accept("TABLE")
		return p.truncate(at, p.name())
	default:
		return p.unused(at, key+" "+p.expectOne("JAR", "MODULE"))
	}
}

// explainable lists the first tokens of the statements that EXPLAIN accepts, other than a group of INSERTs (a statement
// set).
var explainable = []string{"SELECT", "WITH", "VALUES", "(", "INSERT", "UPDATE", "DELETE", "MERGE"}

// explain parses what follows the word EXPLAIN.
func (p *parser) explain(at Pos) *Explain {
	p.accept("PLAN", "FOR")
	start := p.peek().Pos
	if p.acceptStatementSet() || p.accept("STATEMENT", "SET", "BEGIN") {
		return &Explain{Pos: at, Statements: p.statementSet(start)}
	}
	p.accept("EXECUTE")
	if !slices.Contains(explainable, p.peek().key) {
		p.peek().Fail("write it as in EXPLAIN SELECT … or EXPLAIN INSERT INTO …",
			"EXPLAIN takes a query, INSERT, UPDATE, DELETE, MERGE INTO or a statement set")
	}
	return &Explain{Pos: at, Statements: []Statement{p.statement()}}
}

// unused skips the rest of a statement that only Flink needs, such as ADD JAR. merger accepts Flink's scripts, and
// ignores such statements.
func (p *parser) unused(at Pos, what string) *Unused {
	for !p.is(";") && p.peek().kind != endToken {
		p.advance()
	}
	return &Unused{at, what}
}

func (p *parser) use(at Pos) Statement {
	switch {
	case p.accept("CATALOG"):
		return &Use{at, Catalog, p.name()}
	case p.is("MODULES") && p.peekAt(1).kind == wordToken:
		return p.unused(at, "USE MODULES")
	}
	return &Use{at, Database, p.name()}
}

// set parses what follows SET or RESET. The key and the value may be written without quotes, as in Flink's SQL client.
func (p *parser) set(at Pos, reset bool) *Set {
	s := &Set{Option: Option{Pos: at, Key: p.settingText("=;\n")}, Reset: reset}
	if !reset {
		p.expect("=")
		s.Value = p.settingText(";\n")
	}
	return s
}

// settingText parses a string, or else raw text up to one of the characters in ends. Raw text bypasses the tokens,
// because a value such as 10s or file:///x is not a valid sequence of tokens.
func (p *parser) settingText(ends string) string {
	p.skipBlank()
	if strings.HasPrefix(p.rest, "'") {
		return p.text()
	}
	return p.unquotedText(ends)
}

func (p *parser) object() Object {
	if p.is("FUNCTION") || p.is("SYSTEM", "FUNCTION") {
		p.peek().Fail("docs/reference/functions.md lists the built-in ones", "user-defined functions are not supported")
	}
	return Object(strings.ToLower(p.expectOne("TABLE", "VIEW", "DATABASE", "CATALOG")))
}

func (p *parser) drop(at Pos) *Drop {
	d := &Drop{Pos: at}
	d.Temporary = p.accept("TEMPORARY")
	d.Object = p.object()
	d.IfExists = p.accept("IF", "EXISTS")
	d.Name = p.name()
	d.Cascade = p.acceptOne("CASCADE", "RESTRICT") == "CASCADE"
	return d
}

func (p *parser) show(at Pos) *Show {
	s := &Show{Pos: at}
	switch key := p.expectOne("TABLES", "DATABASES", "CATALOGS", "VIEWS", "CREATE", "CURRENT"); key {
	case "CREATE":
		p.expect("TABLE")
		s.Create = new(p.name())
	case "CURRENT":
		s.Object = Object(strings.ToLower(p.expectOne("CATALOG", "DATABASE")))
		s.Current = true
	default:
		s.Object = Object(strings.ToLower(strings.TrimSuffix(key, "S")))
		if p.acceptOne("FROM", "IN") != "" {
			s.In = new(p.name())
		}
	}
	return s
}

// argument parses one argument of CALL: a value, or name => value.
func (p *parser) argument() Assignment {
	var a Assignment
	if p.peekAt(1).key == "=>" {
		t := p.advance()
		a.Column = Ident{t.Pos, t.text}
		p.advance()
	}
	a.Value = p.expr()
	return a
}

func (p *parser) assignment() Assignment {
	name := p.name()
	p.expect("=")
	return Assignment{Ident{name.Pos, name.Parts[0]}, name.Parts[1:], p.expr()}
}

// truncate parses the PARTITION (…) clauses, if any, that follow the table of TRUNCATE TABLE or ALTER TABLE … DROP.
func (p *parser) truncate(at Pos, table Name) *Truncate {
	s := &Truncate{Pos: at, Table: table}
	if p.is("PARTITION") {
		s.Partitions = commaSeparated(p, func() []Assignment {
			p.expect("PARTITION")
			if p.is("(", ")") {
				p.peek().Fail("write it as in PARTITION (day = '2026-01-31')", "PARTITION () names no column")
			}
			return parenthesized(p, p.assignment)
		})
	}
	s.Text = p.normalized.String()
	return s
}

func (p *parser) insert(at Pos) *Insert {
	s := &Insert{Pos: at, Overwrite: p.expectOne("INTO", "OVERWRITE") == "OVERWRITE"}
	if s.Overwrite && p.is("TABLE") {
		// Spark writes INSERT OVERWRITE TABLE name. But the word may also be the name of a table or a database.
		next := p.peekAt(1)
		if next.kind != endToken && !slices.Contains([]string{"SELECT", "VALUES", "(", "."}, next.key) {
			p.advance()
		}
	}
	s.Table = p.name()
	s.Hints = p.tableOptions()
	if p.accept("PARTITION") {
		s.Static = parenthesized(p, p.assignment)
	}
	if p.is("(") && !p.startsQuery(1) {
		s.Columns = parenthesized(p, p.ident)
	}
	s.Query = p.query()
	s.Text = p.normalized.String()
	return s
}

func (p *parser) modify(at Pos, update bool) *Modify {
	if !update {
		p.expect("FROM")
	}
	m := &Modify{Pos: at, Table: p.targetTable()}
	m.Table.Alias = p.alias()
	if update {
		p.expect("SET")
		m.Assignments = commaSeparated(p, p.assignment)
	}
	if p.accept("WHERE") {
		m.Where = p.expr()
	}
	m.Text = p.normalized.String()
	return m
}

// targetTable parses the name and the hints of the table that UPDATE, DELETE or MERGE INTO changes.
func (p *parser) targetTable() From {
	target := From{Pos: p.peek().Pos}
	target.Name = p.name()
	target.Hints = p.tableOptions()
	return target
}
