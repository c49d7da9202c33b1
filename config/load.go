package config

import (
	"slices"

	"merger/internal/base/option"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
	"merger/sink/keyless"
)

func null(t schema.Type) *expr.Expr { return expr.Constant(value.Value{}, t) }

// row returns an expression for each of the table's columns.
func (f *Feed) row() (columns []*expr.Expr) {
	for _, field := range f.Table.Schema.Fields {
		columns = append(columns, null(field.Type))
	}
	for _, o := range f.Outputs {
		columns[o.Column] = o.Expr
	}
	return columns
}

// newLoad returns nil unless an INSERT is one, because it overwrites or reads a stored table.
func (p *planner) newLoad(s *sql.Insert, table *catalog.Table, parts []relation) *Load {
	scans := func(r relation) bool {
		return slices.ContainsFunc(r.branches, func(b Branch) bool { return b.Scan != nil })
	}
	switch {
	case !s.Overwrite && !slices.ContainsFunc(parts, scans):
		return nil
	case s.Overwrite && len(table.Key) > 0:
		s.Fail("DELETE the rows, and then INSERT INTO the table", "INSERT OVERWRITE is not supported on a table with a primary key or a 'merger.key'")
	case len(table.Key) > 0:
		s.Query.Fail("read the topic or the files that fed it", "an INSERT that reads a stored table is not supported into a table with a primary key or a 'merger.key'")
	}
	l := &Load{Pos: s.Pos, Table: p.tuned(s.Table.Pos, table, s.Hints), Overwrites: s.Overwrite, DropsNulls: p.obeyed.dropsNulls}
	if s.Overwrite {
		l.Dynamic = l.Table.Keyless.DynamicOverwrite && len(table.Schema.PartitionKeys) > 0
		l.Partitions = p.partitionCondition(table, "", anyPartition(s.Pos, table, [][]sql.Assignment{s.Static}))
	}
	return l
}

func (l *Load) add(b Branch) {
	l.Branches = append(l.Branches, b)
	l.ReadsItself = l.ReadsItself || (b.Scan != nil && b.Scan.Table.Location() == l.Table.Location())
}

// readable has a statement read a branch's source whole, and keep no position in it.
func (p *planner) readable(at sql.Pos, b Branch) Branch {
	if b.source == nil {
		return b
	}
	b.Files = p.connect(b.source)
	if b.source.options(p.settings)["connector"] != "filesystem" {
		at.Fail("INSERT its rows into a table with merger run, and read that", "this statement can read tables and files, but not the source %s", b.source.Name)
	}
	return b
}

// readsOf returns the ids of the columns that a branch reads of a table as it is now.
func (b Branch) readsOf(table *catalog.Table) (ids []int) {
	if s := b.Scan; s != nil && s.System == "" && s.At.IsLatest() && s.Table.Location() == table.Location() {
		ids = keyless.ReadIDs(s.Table.Schema.Fields, append(slices.Clip(b.Columns), b.Filter)...)
	}
	return ids
}

func (p *planner) truncate(at sql.Pos, name sql.Name, spelling sql.Spelling, partitions func(*catalog.Table) sql.Expr) {
	table := p.writable(name, nil)
	if catalog.IsDeadLetters(table.Schema) {
		at.Fail("DELETE the rows", "dead letters cannot be emptied")
	}
	p.add(&Load{
		Pos: at, Table: table, Overwrites: true, Partitions: p.partitionCondition(table, "", partitions(table)),
		Identity: p.identifyEdit(at, "TRUNCATE "+spelling.Text),
	})
}

// partitionCondition binds a condition, which may be nil, to the values of the partition columns.
func (p *planner) partitionCondition(table *catalog.Table, alias string, condition sql.Expr) *expr.Expr {
	if condition == nil {
		return nil
	}
	scope := &expr.Scope{Session: p.obeyed.Session, Table: alias}
	fields := table.Schema.Fields
	for i, column := range fields.Indexes(table.Schema.PartitionKeys) {
		scope.Columns = append(scope.Columns, expr.Named{Name: fields[column].Name, Expr: expr.Column(i, fields[column].Type)})
	}
	return scope.Condition(condition)
}

// anyPartition returns the condition that one of some partitions is met, or nil if there are none.
func anyPartition(at sql.Pos, table *catalog.Table, partitions [][]sql.Assignment) (any sql.Expr) {
	call := func(name string, args ...sql.Expr) *sql.Call { return &sql.Call{Pos: at, Name: name, Args: args} }
	for _, partition := range partitions {
		var all sql.Expr = &sql.Literal{Pos: at, Kind: sql.BooleanLiteral, Text: "TRUE"}
		for _, a := range partition {
			column := resolveColumns(table.Schema.Fields, []sql.Ident{a.Column})[0]
			if !slices.Contains(table.Schema.PartitionKeys, a.Column.Name) {
				a.Column.Fail("name a column of PARTITIONED BY", "%s is not partitioned by %s", table.Name, a.Column.Name)
			}
			wanted := call("CAST", a.Value)
			wanted.Type = &table.Schema.Fields[column].Type
			all = call("AND", all, call("NOT", call("IS DISTINCT FROM", nameOf(a), wanted)))
		}
		if any == nil {
			any = all
		} else {
			any = call("OR", any, all)
		}
	}
	return any
}

// namedPartitions reads an argument such as dt=1,hh=2;dt=3.
func namedPartitions(at sql.Pos, table *catalog.Table, r *option.Reader, key string) sql.Expr {
	var partitions [][]sql.Assignment
	for _, partition := range r.List(key, ";") {
		var all []sql.Assignment
		for _, pair := range pairs(at, partition) {
			all = append(all, sql.Assignment{Column: sql.Ident{Pos: at, Name: pair.Key}, Value: &sql.Literal{Pos: at, Kind: sql.TextLiteral, Text: pair.Value}})
		}
		partitions = append(partitions, all)
	}
	return anyPartition(at, table, partitions)
}
