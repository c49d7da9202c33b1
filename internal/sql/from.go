package sql

import (
	"slices"
	"strconv"
	"strings"
)

// This file parses the FROM clause: tables, joins and table functions.

// joinsMax bounds the number of joins in one chain. Each join makes the tree one level deeper.
const joinsMax = 200

// from parses what follows the word FROM. A comma binds less tightly than JOIN.
func (p *parser) from() *From {
	f := p.joinedTable()
	for length := 0; p.is(","); length++ {
		p.limitJoins(length)
		comma := p.advance()
		f = &From{Pos: f.Pos, Join: &Join{Pos: comma.Pos, Kind: "INNER", Left: f, Right: p.joinedTable()}}
	}
	return f
}

func (p *parser) limitJoins(length int) {
	if length == joinsMax {
		p.peek().Fail("write some of the joins to a table, and join that", "there are more than %d joins", joinsMax)
	}
}

func (p *parser) startsJoin() bool {
	return slices.Contains([]string{"JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL"}, p.peek().key)
}

// joinedTable parses a table and the JOINs that follow it.
func (p *parser) joinedTable() *From {
	f := p.table()
	for length := 0; p.startsJoin(); length++ {
		p.limitJoins(length)
		f = &From{Pos: f.Pos, Join: p.join(f)}
	}
	return f
}

// join parses a JOIN whose left side has been parsed.
func (p *parser) join(left *From) *Join {
	j := &Join{Pos: p.peek().Pos, Kind: "INNER", Left: left, Natural: p.accept("NATURAL")}
	kind := p.acceptOne("INNER", "LEFT", "RIGHT", "FULL", "CROSS")
	if kind == "LEFT" || kind == "RIGHT" || kind == "FULL" {
		j.Kind = kind
		p.accept("OUTER")
	}
	if p.is("SEMI") || p.is("ANTI") {
		p.peek().Fail("write WHERE EXISTS (…) or WHERE NOT EXISTS (…)", "%s JOIN is not supported", p.peek().key)
	}
	p.expect("JOIN")
	j.Right = p.table()
	switch {
	case kind == "CROSS" || j.Natural:
	case p.accept("ON"):
		j.On = p.expr()
	case p.accept("USING"):
		j.Using = parenthesized(p, p.ident)
		if j.Using == nil {
			j.Fail("name the columns that both sides have, as in USING (id)", "USING names no column")
		}
	case j.Kind != "INNER":
		p.failExpected("ON or USING")
	}
	return j
}

// table parses one operand of a join, with its alias.
func (p *parser) table() *From {
	f := &From{Pos: p.peek().Pos, Lateral: p.accept("LATERAL")}
	switch {
	case p.is("("):
		p.tableInParentheses(f)
	case p.accept("UNNEST", "("):
		f.Unnest = &Unnest{Collection: p.expr()}
		if p.is(",") {
			p.peek().Fail("give each collection an UNNEST of its own", "UNNEST takes one argument")
		}
		p.expect(")")
		f.Unnest.WithOrdinality = p.accept("WITH", "ORDINALITY")
	case p.accept("TABLE", "("):
		f.Window = p.timeWindow()
		p.expect(")")
	case p.isIdent() && p.peekAt(1).key == "(":
		f.Window = p.timeWindow()
	default:
		f.Name = p.name()
		f.Hints = p.tableOptions()
	}
	p.asOf(f)
	p.refusePatternMatching()
	f.Alias = p.alias()
	if f.Alias != "" && p.is("(") {
		f.Columns = parenthesized(p, p.ident)
	}
	f.Hints = append(f.Hints, p.tableOptions()...)
	p.refusePatternMatching()
	return f
}

// tableInParentheses parses a subquery, or a join in parentheses.
func (p *parser) tableInParentheses(f *From) {
	if p.startsSubquery() {
		f.Query = p.subquery()
		return
	}
	defer p.enterNested()()
	p.expect("(")
	f.Join = p.from().Join
	if f.Join == nil {
		f.Fail("remove the brackets", "only a query or a join can stand in brackets here")
	}
	p.expect(")")
}

// asOf parses the clause that picks a version of a table, if there is one.
func (p *parser) asOf(f *From) {
	switch {
	case p.accept("VERSION", "AS", "OF"):
		f.Version = &Option{Pos: p.peek().Pos, Key: "scan.version"}
		if p.peek().kind == textToken {
			f.Version.Value = p.text()
		} else {
			f.Version.Value = strconv.FormatInt(p.wholeNumber(), 10)
		}
	case p.accept("FOR", "SYSTEM_TIME", "AS", "OF"), p.accept("TIMESTAMP", "AS", "OF"):
		f.Time = p.expr()
	}
}

func (p *parser) refusePatternMatching() {
	if p.is("MATCH_RECOGNIZE", "(") {
		p.peek().Fail("join the table with itself, or match the pattern in Flink and read its output here",
			"MATCH_RECOGNIZE is not supported")
	}
}

// windowParameters lists the parameters of each window table function in their order. Only the last is optional.
var windowParameters = map[string][]string{
	"TUMBLE": {"DATA", "TIMECOL", "SIZE", "OFFSET"},
	"HOP":    {"DATA", "TIMECOL", "SLIDE", "SIZE", "OFFSET"},

	"CUMULATE": {"DATA", "TIMECOL", "STEP", "SIZE", "OFFSET"},
}

// timeWindow parses the call of a table function, whose arguments are given by position or by name.
func (p *parser) timeWindow() *TimeWindow {
	defer p.enterNested()()
	name := p.ident()
	w := &TimeWindow{Function: strings.ToUpper(name.Name)}
	parameters := windowParameters[w.Function]
	switch {
	case w.Function == "SESSION":
		name.Fail("group by TUMBLE or HOP instead", "%s windows are not supported", w.Function)
	case parameters == nil:
		name.Fail("FROM takes TUMBLE, HOP, CUMULATE and UNNEST", "the table function %s is not supported", name.Name)
	}
	usage := w.Function + " takes " + strings.Join(parameters, ", ") + ", of which the last is optional"
	var given []string
	parenthesized(p, func() Node {
		at := p.peek()
		parameter := parameters[min(len(given), len(parameters)-1)]
		if p.peekAt(1).key == "=>" {
			parameter = strings.ToUpper(p.advance().text)
			p.advance()
		}
		if !slices.Contains(parameters, parameter) || slices.Contains(given, parameter) {
			at.Fail(usage, "%s has no place for this argument", w.Function)
		}
		given = append(given, parameter)
		p.windowArgument(w, parameter)
		return at
	})
	for _, parameter := range parameters[:len(parameters)-1] {
		if !slices.Contains(given, parameter) {
			name.Fail(usage, "%s lacks its argument %s", w.Function, parameter)
		}
	}
	return w
}

func (p *parser) windowArgument(w *TimeWindow, parameter string) {
	switch parameter {
	case "DATA":
		w.Input = &From{Pos: p.peek().Pos}
		if !p.is("(") {
			p.expect("TABLE")
		}
		if p.is("(") {
			w.Input.Query = p.subquery()
			return
		}
		w.Input.Name = p.name()
		w.Input.Hints = p.tableOptions()
	case "TIMECOL":
		p.expect("DESCRIPTOR", "(")
		w.Time = p.ident()
		p.expect(")")
	case "SLIDE", "STEP":
		w.Slide = p.expr()
	case "SIZE":
		w.Size = p.expr()
	default:
		w.Offset = p.expr()
	}
}
