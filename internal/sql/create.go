package sql

func (p *parser) create(at Pos) *Create {
	c := &Create{
		Pos: at, Temporary: p.accept("TEMPORARY"), Object: p.object(), IfNotExists: p.accept("IF", "NOT", "EXISTS"),
		Name: p.name(),
	}
	if c.Object == View && p.is("(") {
		c.Columns = bracketed(p, p.namedColumn)
	} else if c.Object == Table && p.is("(") {
		bracketed(p, func() bool { p.tableElement(c); return true })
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
		c.PartitionKeys = bracketed(p, p.ident)
	}
	if p.accept("WITH") {
		c.Options = bracketed(p, p.option)
	}
	switch at := p.peek(); {
	case p.is("PARTITIONED"):
		at.Fail("move it in front of WITH", "PARTITIONED BY comes too late")
	case p.is("AS"):
		at.Fail("write CREATE TABLE with its columns and key, and then INSERT INTO", "CREATE TABLE … AS is not supported")
	case c.Object == Table && p.accept("LIKE"):
		c.Like = p.like()
	}
	return c
}

func (p *parser) namedColumn() Column { return Column{Ident: p.ident()} }

func (p *parser) comment() string {
	if p.accept("COMMENT") {
		return p.text()
	}
	return ""
}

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

func (p *parser) tableElement(c *Create) {
	switch {
	case p.accept("WATERMARK", "FOR"):
		// Nothing here waits for event time.
		p.name()
		p.expect("AS")
		p.expr()
	case p.is("CONSTRAINT"), p.is("PRIMARY", "KEY"):
		p.primaryKey(c, func() []Ident { return bracketed(p, p.ident) })
	default:
		c.Columns = append(c.Columns, p.column(c))
	}
}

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
