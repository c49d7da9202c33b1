package sql

// create parses what follows the word CREATE.
func (p *parser) create(at Pos) *Create {
	c := &Create{Pos: at}
	c.Temporary = p.accept("TEMPORARY")
	c.Object = p.object()
	c.IfNotExists = p.accept("IF", "NOT", "EXISTS")
	c.Name = p.name()
	if c.Object == View && p.is("(") {
		c.Columns = parenthesized(p, p.namedColumn)
	}
	if c.Object == Table && p.is("(") {
		parenthesized(p, func() struct{} {
			p.tableElement(c)
			return struct{}{}
		})
	}
	c.Comment = p.comment()
	if c.Object == View {
		p.expect("AS")
		c.Query = p.query()
		return c
	}
	if p.is("DISTRIBUTED") {
		p.peek().Fail("use the options 'bucket' and 'bucket-key'", "DISTRIBUTED BY is not supported")
	}
	if p.accept("PARTITIONED", "BY") {
		c.PartitionKeys = parenthesized(p, p.ident)
	}
	if p.accept("WITH") {
		c.Options = parenthesized(p, p.option)
	}
	switch at := p.peek(); {
	case p.is("PARTITIONED"):
		at.Fail("move it in front of WITH", "PARTITIONED BY comes too late")
	case p.is("AS"):
		at.Fail("write CREATE TABLE with its columns and key, and then INSERT INTO",
			"CREATE TABLE … AS is not supported")
	case c.Object == Table && p.accept("LIKE"):
		c.Like = p.like()
	}
	return c
}

// namedColumn parses a column that has only a name, as the columns of a view do.
func (p *parser) namedColumn() Column { return Column{Ident: p.ident()} }

func (p *parser) comment() string {
	if p.accept("COMMENT") {
		return p.text()
	}
	return ""
}

// like parses what follows the word LIKE: a table, and optional clauses such as (EXCLUDING OPTIONS).
func (p *parser) like() *Like {
	features := []string{"OPTIONS", "CONSTRAINTS", "GENERATED", "METADATA", "PARTITIONS", "WATERMARKS", "DISTRIBUTION"}
	like := &Like{Source: p.name(), Modes: map[string]string{}}
	if !p.accept("(") {
		return like
	}
	for !p.accept(")") {
		mode := p.expectOne("INCLUDING", "EXCLUDING", "OVERWRITING")
		named := features
		if !p.accept("ALL") {
			named = []string{p.expectOne(features...)}
		}
		for _, feature := range named {
			like.Modes[feature] = mode
		}
	}
	return like
}

// tableElement parses a column, a primary key or a watermark, and adds it to c.
func (p *parser) tableElement(c *Create) {
	switch {
	case p.accept("WATERMARK", "FOR"):
		// A watermark tells Flink how long to wait for late records. merger never waits for them, so it parses the
		// clause and ignores it.
		p.name()
		p.expect("AS")
		p.expr()
	case p.is("CONSTRAINT"), p.is("PRIMARY", "KEY"):
		p.primaryKey(c, func() []Ident { return parenthesized(p, p.ident) })
	default:
		c.Columns = append(c.Columns, p.column(c))
	}
}

// primaryKey parses [CONSTRAINT name] PRIMARY KEY … NOT ENFORCED into c. The function columns supplies the key's
// columns: a list for a table's constraint, or the column itself for a column's constraint.
func (p *parser) primaryKey(c *Create, columns func() []Ident) {
	at := p.peek()
	if p.accept("CONSTRAINT") {
		p.ident()
	}
	p.expect("PRIMARY", "KEY")
	if c.PrimaryKey != nil {
		at.Fail("list all key columns in one PRIMARY KEY (a, b) NOT ENFORCED", "the table has two primary keys")
	}
	c.PrimaryKey = columns()
	if !p.accept("NOT", "ENFORCED") {
		p.peek().Fail("write NOT ENFORCED here, as Flink requires", "the primary key lacks NOT ENFORCED")
	}
}

// column parses an ordinary column, a computed column (name AS expression) or a METADATA column. A PRIMARY KEY on the
// column goes into c.
func (p *parser) column(c *Create) Column {
	column := p.namedColumn()
	if p.accept("AS") {
		column.Expr = p.expr()
		column.Comment = p.comment()
		return column
	}
	column.Type = p.dataType()
	if p.accept("METADATA") {
		column.MetadataKey = column.Name
		if p.accept("FROM") {
			column.MetadataKey = p.text()
		}
		p.accept("VIRTUAL")
	}
	if p.is("DEFAULT") {
		p.peek().Fail("after CREATE TABLE, CALL sys.alter_column_default_value('db.table', 'column', 'value')",
			"Flink's DDL has no DEFAULT")
	}
	if p.is("CONSTRAINT") || p.is("PRIMARY") {
		p.primaryKey(c, func() []Ident { return []Ident{column.Ident} })
	}
	column.Comment = p.comment()
	return column
}
