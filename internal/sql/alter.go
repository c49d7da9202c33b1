package sql

import "merger/schema"

// Alter is ALTER TABLE. Its edits make one new version of the definition.
type Alter struct {
	Pos
	Name     Name
	IfExists bool
	Edits    []ColumnEdit
	// Set and Reset are options. Those to reset have no value.
	Set, Reset Options
}

// ColumnEdit is one change to a column, or to a field inside one.
type ColumnEdit struct {
	// Action is ADD, MODIFY, DROP or RENAME.
	Action string
	Path   Name
	// The rest are unset unless they change. RelaxesNull is DROP NOT NULL, and KeepsNull a type that says nothing of nulls.
	Type                   *schema.Type
	RelaxesNull, KeepsNull bool
	Comment                *string
	NewName                string
	First                  bool
	After                  *Ident
}

func (p *parser) alter(at Pos) Statement {
	if !p.accept("TABLE") {
		at.Fail("docs/sql.md lists the statements that merger runs", "only a table can be altered")
	}
	a := &Alter{Pos: at, IfExists: p.accept("IF", "EXISTS"), Name: p.name()}
	action := p.expectOne("ADD", "MODIFY", "DROP", "RENAME", "ALTER", "SET", "RESET")
	if action == "DROP" && (p.is("PARTITION", "(") || p.is("IF", "EXISTS", "PARTITION")) {
		p.accept("IF", "EXISTS")
		return p.truncate(at, a.Name)
	}
	if p.is("PRIMARY", "KEY") || p.is("CONSTRAINT") || p.is("WATERMARK", "FOR") || p.is("PARTITION", "(") || p.is("TO") {
		at.Fail("columns and options can be changed; for the rest, create a new table", "ALTER TABLE … %s %s is not supported", action, p.peek().key)
	}
	if next := p.look(1); (p.is("COLUMN") || p.is("COLUMNS")) && next.kind != endToken && next.key != ";" {
		p.advance()
	}
	switch action {
	case "SET":
		a.Set = bracketed(p, p.option)
	case "RESET":
		a.Reset = bracketed(p, func() Option { return Option{Pos: p.peek().Pos, Key: p.text()} })
	case "RENAME":
		edit := ColumnEdit{Action: action, Path: p.name()}
		p.expect("TO")
		edit.NewName = p.ident().Name
		a.Edits = []ColumnEdit{edit}
	case "ALTER":
		a.Edits = []ColumnEdit{p.sparkEdit()}
	default:
		item := func() ColumnEdit { return p.columnEdit(action) }
		if p.is("(") {
			a.Edits = bracketed(p, item)
		} else {
			a.Edits = list(p, item)
		}
	}
	return a
}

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
	p.place(&edit)
	return edit
}

func (p *parser) place(edit *ColumnEdit) {
	edit.First = p.accept("FIRST")
	if !edit.First && p.accept("AFTER") {
		edit.After = new(p.ident())
	}
}

// sparkEdit reads what follows ALTER COLUMN.
func (p *parser) sparkEdit() ColumnEdit {
	edit := ColumnEdit{Action: "MODIFY", Path: p.name(), KeepsNull: true}
	switch {
	case p.accept("TYPE"):
		edit.Type = new(p.dataType())
	case p.accept("DROP", "NOT", "NULL"):
		edit.RelaxesNull = true
	case p.accept("COMMENT"):
		edit.Comment = new(p.text())
	case p.is("FIRST"), p.is("AFTER"):
		p.place(&edit)
	default:
		p.expected("TYPE, DROP NOT NULL, COMMENT, FIRST or AFTER")
	}
	return edit
}
