package sql

// alter parses what follows the word ALTER, in Flink's syntax or in Spark's. It returns an *Alter, or a *Truncate for
// DROP PARTITION.
func (p *parser) alter(at Pos) Statement {
	if !p.accept("TABLE") {
		at.Fail("docs/reference/sql.md lists the statements that merger runs", "only a table can be altered")
	}
	a := &Alter{Pos: at, IfExists: p.accept("IF", "EXISTS"), Name: p.name()}
	action := p.expectOne("ADD", "MODIFY", "DROP", "RENAME", "ALTER", "SET", "RESET")
	if action == "DROP" && (p.is("PARTITION", "(") || p.is("IF", "EXISTS", "PARTITION")) {
		p.accept("IF", "EXISTS")
		return p.truncate(at, a.Name)
	}
	if action == "RENAME" && p.accept("TO") {
		a.NewName = new(p.name())
		return a
	}
	altersConstraint := p.is("PRIMARY", "KEY") || p.is("CONSTRAINT") || p.is("WATERMARK", "FOR")
	if altersConstraint || p.is("PARTITION", "(") || p.is("TO") {
		at.Fail("columns and options can be changed; for the rest, create a new table",
			"ALTER TABLE … %s %s is not supported", action, p.peek().key)
	}
	// The word COLUMN is optional. If nothing follows the word, it is the name of a column.
	if next := p.peekAt(1); (p.is("COLUMN") || p.is("COLUMNS")) && next.kind != endToken && next.key != ";" {
		p.advance()
	}
	switch action {
	case "SET":
		a.Set = parenthesized(p, p.option)
	case "RESET":
		a.Reset = parenthesized(p, func() Option { return Option{Pos: p.peek().Pos, Key: p.text()} })
	case "RENAME":
		edit := ColumnEdit{Action: action, Path: p.name()}
		p.expect("TO")
		edit.NewName = p.ident().Name
		a.Edits = []ColumnEdit{edit}
	case "ALTER":
		a.Edits = []ColumnEdit{p.alterColumn()}
	default:
		item := func() ColumnEdit { return p.columnEdit(action) }
		if p.is("(") {
			a.Edits = parenthesized(p, item)
		} else {
			a.Edits = commaSeparated(p, item)
		}
	}
	return a
}

// columnEdit parses one column of ADD, MODIFY or DROP.
func (p *parser) columnEdit(action string) ColumnEdit {
	edit := ColumnEdit{Action: action, Path: p.name()}
	if action == "DROP" {
		return edit
	}
	if p.is("AS") {
		p.peek().Fail("compute it in the job's SELECT", "a stored table has no computed columns")
	}
	edit.Type = new(p.dataType())
	if p.accept("COMMENT") {
		edit.Comment = new(p.text())
	}
	p.columnPosition(&edit)
	return edit
}

// columnPosition parses an optional FIRST or AFTER column.
func (p *parser) columnPosition(edit *ColumnEdit) {
	edit.First = p.accept("FIRST")
	if !edit.First && p.accept("AFTER") {
		edit.After = new(p.ident())
	}
}

// alterColumn parses what follows Spark's ALTER COLUMN.
func (p *parser) alterColumn() ColumnEdit {
	edit := ColumnEdit{Action: "MODIFY", Path: p.name(), KeepsNull: true}
	switch {
	case p.accept("TYPE"):
		edit.Type = new(p.dataType())
	case p.accept("DROP", "NOT", "NULL"):
		edit.RelaxesNull = true
	case p.accept("COMMENT"):
		edit.Comment = new(p.text())
	case p.is("FIRST"), p.is("AFTER"):
		p.columnPosition(&edit)
	default:
		p.failExpected("TYPE, DROP NOT NULL, COMMENT, FIRST or AFTER")
	}
	return edit
}
