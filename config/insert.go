package config

import (
	"cmp"
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

func (p *planner) insert(s *sql.Insert) {
	p.createAdopted(s.Table)
	table := p.writable(s.Table, s.Hints)
	settings := p.obeyed
	parts := p.selects(lexical{home: p.current}, s.Query)
	// A query keeps its meaning when its table is altered. One that was written for the table as it is now fits that.
	declared := cmp.Or(p.declared[table.Location()], table.Schema)
	var static []*expr.Expr
	var targets []int
	bind := func() {
		static = bindAssignments(&expr.Scope{Session: settings.Session}, declared.Fields, s.Static, true)
		targets = insertTargets(s, declared.Fields, static)
		for i, part := range parts {
			if len(part.fields) != len(targets) {
				s.Query.Selects[i].Fail("list the columns that it fills, as in INSERT INTO t (a, b); the others are then null",
					"this gives %d values for the %d columns of %s", len(part.fields), len(targets), table.Name)
			}
		}
	}
	if !attempt(bind) {
		declared = table.Schema
		bind()
	}
	values := &Values{Pos: s.Pos, Table: table}
	load := p.newLoad(s, table, parts)
	reads := false
	for i, part := range parts {
		from := s.Query.Selects[i]
		for _, b := range part.branches {
			feed := &Feed{Pos: from.Pos, Table: table, Filter: b.Filter, DropsNulls: settings.dropsNulls, copies: map[string][]int{}}
			columns := make([]*expr.Expr, len(table.Schema.Fields))
			for column, e := range static {
				feed.assign(settings.Session, s.Pos, e, declared.Fields[column], columns)
			}
			for j, column := range targets {
				e := b.Columns[j]
				if field, is := e.AsColumn(); is && b.source != nil && field < len(b.source.fields) {
					name := b.source.fields[field].Name
					feed.copies[name] = append(feed.copies[name], declared.Fields[column].ID)
					e = e.SpeltAs(name)
				}
				at := from.Items[min(j, len(from.Items)-1)].Expr.Position()
				feed.assign(settings.Session, at, e, declared.Fields[column], columns)
			}
			switch {
			case load != nil:
				feed.setOutputs(settings.Session, columns, false)
				b.Columns = feed.row()
				load.add(p.readable(from.Pos, b))
			case b.source == nil:
				feed.setOutputs(settings.Session, columns, false)
				values.Rows = append(values.Rows, feed)
			default:
				p.addFeed(feed, b.source, columns)
				reads = true
			}
		}
	}
	p.written[table.Location()] = true
	if reads {
		p.rememberInsert(s, table, declared)
	}
	if load != nil {
		load.Identity = p.identify(s.Text)
		p.add(load)
	} else if len(values.Rows) > 0 && !p.rebinding {
		values.Identity = p.identify(s.Text)
		p.add(values)
	}
}

// assign puts an expression, which may be nil, in the place that a column of some version of the table has now.
func (f *Feed) assign(session expr.Session, at sql.Pos, e *expr.Expr, declared schema.Field, columns []*expr.Expr) {
	fields := f.Table.Schema.Fields
	column := fields.IndexOfID(declared.ID)
	switch {
	case e == nil, column < 0 && isAlwaysNull(e):
		return
	case column < 0:
		at.Fail("take it out of the query and of the job's CREATE TABLE", "this fills the column %s, which has been dropped from %s", declared.Name, f.Table.Name)
	}
	// The fields of a ROW match by position, so they must meet the type that the query was written for.
	convert, widens := value.Converter(&declared.Type, &fields[column].Type)
	direct := func() { columns[column] = session.Assign(at, e, fields[column]) }
	converted := func() { columns[column] = expr.Convert(session.Assign(at, e, declared), convert, fields[column].Type) }
	if convert == nil || !widens || (declared.Type.Kind.IsNested() || !attempt(direct)) && !attempt(converted) {
		direct()
	}
	columns[column] = columns[column].SpeltAs(e.Spelling)
}

// bindAssignments returns an expression for each column that is assigned, and nil for the others. A partition's value
// may be spelt as text.
func bindAssignments(scope *expr.Scope, fields schema.Fields, assignments []sql.Assignment, partition bool) []*expr.Expr {
	var names []sql.Ident
	for _, a := range assignments {
		names = append(names, a.Column)
		if len(a.Path) > 0 {
			a.Column.Fail("give the whole column its value", "%s is not a column", nameOf(a))
		}
	}
	columns := make([]*expr.Expr, len(fields))
	for i, column := range resolveColumns(fields, names) {
		at := assignments[i].Value.Position()
		e := scope.Bind(assignments[i].Value)
		if partition {
			e = scope.Cast(at, e, fields[column].Type)
		}
		columns[column] = scope.Assign(at, e, fields[column])
	}
	return columns
}

// insertTargets returns the columns that the query fills, in its order.
func insertTargets(s *sql.Insert, fields schema.Fields, static []*expr.Expr) []int {
	targets := resolveColumns(fields, s.Columns)
	if s.Columns == nil {
		targets = fields.Indexes(fields.Names())
	}
	return slices.DeleteFunc(targets, func(column int) bool { return static[column] != nil })
}

func isAlwaysNull(e *expr.Expr) bool {
	if e == nil {
		return true
	}
	v, constant := e.AsConstant()
	return constant && !v.Valid
}

// setOutputs keeps the columns that can have a value, their defaults included.
func (f *Feed) setOutputs(session expr.Session, columns []*expr.Expr, sparse bool) {
	for column, e := range columns {
		field := f.Table.Schema.Fields[column]
		if e == nil && field.Type.NotNull {
			f.Fail("every stream must supply it; add it to the INSERT's columns",
				"this leaves the column %s null, but it is NOT NULL or part of the key", field.Name)
		}
		if field.Default != nil && !field.Type.NotNull {
			fallback := defaultValue(f.Pos, session, field)
			e = expr.OrDefault(e, fallback, field.Type, sparse)
		}
		if !isAlwaysNull(e) {
			f.Outputs = append(f.Outputs, Output{Column: column, Expr: e})
		}
	}
}

// defaultValue reads a column's default, which Paimon stores as text that may be quoted.
func defaultValue(at sql.Pos, session expr.Session, field schema.Field) *expr.Expr {
	text := *field.Default
	if len(text) >= 2 && strings.HasPrefix(text, "'") && strings.HasSuffix(text, "'") {
		text = text[1 : len(text)-1]
	}
	e := session.Assign(at, session.Cast(at, expr.Text(text), field.Type), field)
	if _, constant := e.AsConstant(); !constant {
		at.Fail("give a value that the column can hold",
			"the default %s of the column %s is no %s", value.Excerpt(text), field.Name, field.Type)
	}
	return e
}

func (p *planner) addFeed(feed *Feed, use *sourceUse, columns []*expr.Expr) {
	if p.plan.Job == nil {
		p.plan.Job = &Job{}
	}
	job := p.plan.Job
	settings := p.obeyed
	job.CheckpointInterval = settings.checkpointInterval
	if location := feed.Table.Location(); p.tables[location] == nil {
		p.tables[location] = feed.Table
		job.Tables = append(job.Tables, feed.Table)
	}
	source := p.jobSource(feed.Pos, use)
	p.fillEvolved(feed, source, columns)
	feed.setOutputs(settings.Session, columns, source.Sparse)
	if source.UpsertKey != nil {
		checkUpsert(feed, source.Source)
	}
	if source.DeadLetters || source.Lenient {
		p.needDeadLetters(feed.Pos, feed.Table)
	}
	source.Feeds = append(source.Feeds, feed)
}

// needDeadLetters creates the table of a table's dead letters with the job, so that it can be queried while it is empty.
func (p *planner) needDeadLetters(at sql.Pos, table *catalog.Table) {
	place := catalog.DeadLettersAt(table.Place())
	stored, err := p.catalog.Schemas(p.ctx, place)
	check(at, nil, err)
	letters, err := table.DeadLetters(stored)
	check(at, nil, err)
	if len(stored) == 0 {
		p.change(at, place, "create the table "+letters.Name, p.catalog.AddSchema(place, nil, letters.Schema))
	}
}

// checkUpsert refuses what only the old values of a record could make right.
func checkUpsert(feed *Feed, source *Source) {
	table := feed.Table
	for _, o := range feed.Outputs {
		name := table.Schema.Fields[o.Column].Name
		if slices.Contains(table.Key, name) && !o.ReadsOnly(source.UpsertKey) {
			feed.Fail("build the table's key from the source's key, or read a change format that has old values",
				"the key column %s comes from the value of the upsert-kafka source %s, so a change of it could not find the old row",
				name, source.Name)
		}
		if _, needsValue := table.Rules.TakesBack(o.Column); needsValue {
			feed.Fail("read a change format that has old values, or set 'fields."+name+".ignore-retract' = 'true' to count every record",
				"the aggregate of %s must take back a record's old value, which the upsert-kafka source %s does not have", name, source.Name)
		}
	}
}
