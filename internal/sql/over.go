package sql

import "slices"

// This file parses the windows of window functions: OVER (…), and the WINDOW clause that names such windows.

// namedWindowUse is an OVER that refers to a window of the SELECT's WINDOW clause, which the parser may not have
// reached yet.
type namedWindowUse struct {
	name Ident
	over *Over
}

// over parses what follows the word OVER.
func (p *parser) over(c *Call) *Over {
	over := &Over{Pos: c.Pos, Call: c}
	if p.is("(") {
		p.windowSpecification(over)
	} else {
		p.windowUses = append(p.windowUses, namedWindowUse{p.ident(), over})
	}
	return over
}

// windowSpecification parses ([name] [PARTITION BY …] [ORDER BY …]).
func (p *parser) windowSpecification(over *Over) {
	p.expect("(")
	if p.isIdent() && !p.is("PARTITION", "BY") && !p.startsFrame() {
		p.windowUses = append(p.windowUses, namedWindowUse{p.ident(), over})
	}
	if p.accept("PARTITION", "BY") {
		over.PartitionBy = commaSeparated(p, p.expr)
	}
	over.OrderBy = p.orderBy()
	if p.startsFrame() {
		p.peek().Fail("for an aggregate over a period, group by TUMBLE or HOP", "OVER frames are not supported")
	}
	p.expect(")")
}

func (p *parser) startsFrame() bool { return p.is("ROWS") || p.is("RANGE") || p.is("GROUPS") }

// windowClause parses a WINDOW clause, if there is one, and adds its windows to those by name.
func (p *parser) windowClause(windows map[string]*Over) {
	if !p.accept("WINDOW") {
		return
	}
	commaSeparated(p, func() Ident {
		name := p.ident()
		if windows[name.Name] != nil {
			name.Fail("give each window a name of its own", "there are two windows named %s", name.Name)
		}
		p.expect("AS")
		window := &Over{}
		earlierUses := len(p.windowUses)
		p.windowSpecification(window)
		p.fillInWindows(earlierUses, windows)
		windows[name.Name] = window
		return name
	})
}

// fillInWindows completes each OVER of p.windowUses[first:] from the window that it names, and forgets those uses.
func (p *parser) fillInWindows(first int, windows map[string]*Over) {
	for _, use := range p.windowUses[first:] {
		window := windows[use.name.Name]
		switch {
		case window == nil:
			use.name.Fail("define it, as in WINDOW w AS (PARTITION BY …)", "there is no window %s", use.name.Name)
		case use.over.PartitionBy != nil, use.over.OrderBy != nil && window.OrderBy != nil:
			use.name.Fail("write the whole window in OVER (…)",
				"only a missing ORDER BY can be added to the window %s", use.name.Name)
		}
		use.over.PartitionBy = window.PartitionBy
		use.over.OrderBy = slices.Concat(window.OrderBy, use.over.OrderBy)
	}
	p.windowUses = p.windowUses[:first]
}
