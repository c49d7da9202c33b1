package config

import (
	"slices"
	"strings"

	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/sql"
	"merger/schema"
	"merger/sink/keyless"
)

// target is the table of an UPDATE, a DELETE or a MERGE INTO.
type target struct {
	*catalog.Table
	// scope has its columns, and width is where a source's start.
	scope *expr.Scope
	width int
}

func (p *planner) target(from *sql.From) target {
	table := p.tuned(from.Name.Pos, p.writable(from.Name, from.Hints), from.Hints)
	input := (&Scan{Table: table.Table}).relation()
	return target{table, input.scope(p.obeyed.Session, from, input.branches[0]), len(table.Schema.Fields) + len(keyless.Tracking)}
}

func (p *planner) modify(s *sql.Modify) Step {
	t := p.target(&s.Table)
	if t.Rules.KeepsFirst() {
		s.Fail("write the rows that should stay to a new table", "the rows of a first-row table cannot be changed")
	}
	c := keyless.Clause{Deletes: s.Assignments == nil}
	c.Values, c.Sets = t.bindUpdates(t.scope, s.Assignments)
	if s.Where != nil {
		c.Condition = t.scope.Condition(s.Where)
	}
	identity := p.identifyEdit(s.Pos, s.Text)
	if len(t.Key) > 0 {
		m := &Modify{Feed: Feed{Pos: s.Pos, Table: t.Table, Filter: c.Condition}, Identity: identity}
		for column, e := range c.Values {
			if e != nil {
				m.Outputs = append(m.Outputs, Output{Column: column, Expr: e})
			}
		}
		return m
	}
	// Whole partitions go without deletion vectors.
	if c.Deletes && !t.Keyless.Vectors && (s.Where == nil || c.Condition.ReadsOnly(t.Schema.Fields.Indexes(t.Schema.PartitionKeys))) {
		partitions := p.partitionCondition(t.Table, t.scope.Table, s.Where)
		return &Load{Pos: s.Pos, Table: t.Table, Overwrites: true, Partitions: partitions, Identity: identity}
	}
	t.checkCan(s.Pos, c)
	return &Edit{Pos: s.Pos, Table: t.Table, Edit: keyless.Edit{Unmatched: []keyless.Clause{c}}, Identity: identity}
}

func (t target) checkCan(at sql.Pos, c keyless.Clause) {
	if c.Deletes && !t.Keyless.Vectors {
		at.Fail("ALTER TABLE … SET ('deletion-vectors.modifiable' = 'true', 'deletion-vectors.enabled' = 'true'), or delete whole partitions",
			"%s has no deletion vectors, so single rows cannot be deleted", t.Name)
	} else if !c.Deletes && !t.Keyless.Evolves {
		at.Fail("INSERT its rows into a table with 'row-tracking.enabled' = 'true' and 'data-evolution.enabled' = 'true'",
			"%s is a plain append table, whose rows cannot be updated", t.Name)
	}
}

func nameOf(a sql.Assignment) *sql.Name {
	return &sql.Name{Pos: a.Column.Pos, Parts: append([]string{a.Column.Name}, a.Path...)}
}

// bindUpdates returns an expression for each column that is set, and nil for the others. A field of a ROW sets its column.
func (t target) bindUpdates(scope *expr.Scope, assignments []sql.Assignment) (values []*expr.Expr, sets []expr.Part) {
	fields := t.Schema.Fields
	values = make([]*expr.Expr, len(fields))
	var paths [][]string
	for _, a := range assignments {
		path := t.scope.Unqualified(nameOf(a))
		at := a.Column.Pos
		column := resolveColumns(fields, []sql.Ident{{Pos: at, Name: path[0]}})[0]
		switch {
		case slices.Contains(t.Key, path[0]):
			at.Fail("DELETE the row, and INSERT it under its new key", "the key column %s cannot be updated", path[0])
		case slices.Contains(t.Schema.PartitionKeys, path[0]):
			at.Fail("DELETE the row, and INSERT it into its new partition", "the partition column %s cannot be updated", path[0])
		case slices.ContainsFunc(paths, func(other []string) bool { n := min(len(other), len(path)); return slices.Equal(other[:n], path[:n]) }):
			at.Fail("list it once", "the column %s is named twice", strings.Join(path, "."))
		case values[column] == nil:
			values[column] = expr.Column(column, fields[column].Type)
		}
		paths = append(paths, path)
		values[column] = assignWithin(scope, values[column], fields[column], path[1:], a)
		// As in Spark, only a direct field that is no ROW itself counts as a part.
		part := expr.Part{Column: column, Field: -1}
		members := schema.Fields(fields[column].Type.Fields)
		if len(path) == 2 && members[members.Index(path[1])].Type.Kind != schema.Row {
			part.Field = members.Index(path[1])
		}
		sets = append(sets, part)
	}
	return values, sets
}

func assignWithin(scope *expr.Scope, old *expr.Expr, f schema.Field, path []string, a sql.Assignment) *expr.Expr {
	if len(path) == 0 {
		return scope.Assign(a.Value.Position(), scope.Bind(a.Value), f)
	}
	member := expr.Member(a.Column.Pos, old, path[0])
	at := schema.Fields(f.Type.Fields).Index(path[0])
	return scope.Assign(a.Column.Pos, expr.WithMember(old, at, assignWithin(scope, member, f.Type.Fields[at], path[1:], a)), f)
}

func (p *planner) merge(s *sql.Merge) *Edit {
	t := p.target(&s.Target)
	if len(t.Key) > 0 {
		s.Target.Fail("INSERT the source's rows, which the table merges by its key", "MERGE INTO is not supported on a table with a primary key or a 'merger.key'")
	}
	input := p.from(lexical{home: p.current}, &s.Source)
	join := &keyless.Join{}
	var shifted Branch
	for i, f := range input.fields {
		shifted.Columns = append(shifted.Columns, expr.Column(t.width+i, f.Type))
	}
	theirs := input.scope(p.obeyed.Session, &s.Source, shifted)
	both := new(*t.scope)
	both.Joined = theirs
	join.Width = len(input.fields)
	if theirs.Table == both.Table {
		s.Source.Fail("give each a name of its own with AS", "the target and the source are both called %s", both.Table)
	}
	t.bindOn(both, s.On, join)
	e := &Edit{Pos: s.Pos, Table: t.Table, Edit: keyless.Edit{Join: join}}
	for _, c := range s.Clauses {
		scope := both
		clauses := &e.Matched
		switch c.Match {
		case sql.NotMatched:
			scope = theirs
			clauses = &e.Inserts
		case sql.NotMatchedBySource:
			scope = t.scope
			clauses = &e.Unmatched
		}
		if n := len(*clauses); n > 0 && (*clauses)[n-1].Condition == nil {
			c.Fail("give that one a condition with AND, or put it last", "an earlier clause takes all the rows that this one is for")
		}
		*clauses = append(*clauses, t.bindClause(scope, theirs, c))
	}
	// The source's other columns are not read at all.
	used := e.SourceReads(t.width)
	// The same statement over other files is another statement.
	text := "MERGE " + s.Text
	for _, b := range input.branches {
		if b.source != nil {
			text += "\n" + b.source.options(p.settings)["path"]
		}
		b.Columns = slices.Clone(b.Columns)
		for i := range b.Columns {
			if !used[i] {
				b.Columns[i] = null(b.Columns[i].Type)
			}
		}
		e.Source = append(e.Source, p.readable(s.Source.Pos, b))
		join.ReadsTarget = append(join.ReadsTarget, b.readsOf(t.Table)...)
	}
	e.Identity = p.identifyEdit(s.Pos, text)
	return e
}

// bindOn takes the equalities between the two tables for the join's key.
func (t target) bindOn(scope *expr.Scope, on sql.Expr, join *keyless.Join) {
	if call, is := on.(*sql.Call); is && call.Name == "AND" {
		t.bindOn(scope, call.Args[0], join)
		t.bindOn(scope, call.Args[1], join)
		return
	}
	condition := scope.Condition(on)
	if left, right, is := condition.AsEquality(); is && !condition.Volatile && len(left.Reads) > 0 && len(right.Reads) > 0 {
		if left.Reads[0] >= t.width {
			left, right = right, left
		}
		if slices.Max(left.Reads) < t.width && right.Reads[0] >= t.width {
			join.TargetKey = append(join.TargetKey, left)
			join.SourceKey = append(join.SourceKey, right)
			return
		}
	}
	if condition.Volatile {
		on.Position().Fail("compute the value in the source, or move it to a WHEN … AND", "ON cannot depend on the clock or on chance")
	} else if join.Condition != nil {
		condition = expr.And(join.Condition, condition)
	}
	join.Condition = condition
}

func (t target) bindClause(scope, theirs *expr.Scope, c sql.MergeClause) keyless.Clause {
	bound := keyless.Clause{Deletes: c.Action == "DELETE"}
	fields := t.Schema.Fields
	if c.Condition != nil {
		bound.Condition = scope.Condition(c.Condition)
	}
	if c.Star {
		c.Assignments = t.starAssignments(theirs, c)
	}
	if c.Action != "INSERT" {
		t.checkCan(c.Pos, bound)
		bound.Values, bound.Sets = t.bindUpdates(scope, c.Assignments)
		return bound
	}
	assignments := slices.Clone(c.Assignments)
	for i, a := range assignments {
		if a.Column.Name != "" {
			path := t.scope.Unqualified(nameOf(a))
			assignments[i].Column.Name, assignments[i].Path = path[0], path[1:]
		} else if len(assignments) == len(fields) {
			assignments[i].Column = sql.Ident{Pos: c.Pos, Name: fields[i].Name}
		} else {
			c.Fail("list the columns that it fills, as in INSERT (a, b) VALUES (…)", "this gives %d values for the %d columns of %s", len(assignments), len(fields), t.Name)
		}
	}
	feed := &Feed{Pos: c.Pos, Table: t.Table}
	feed.setOutputs(scope.Session, bindAssignments(scope, fields, assignments, false), false)
	bound.Values = feed.row()
	return bound
}

// starAssignments takes each column from the source. An UPDATE leaves rows in their partitions.
func (t target) starAssignments(theirs *expr.Scope, c sql.MergeClause) (assignments []sql.Assignment) {
	var names []string
	for _, column := range theirs.Columns {
		names = append(names, column.Name)
	}
	for _, name := range t.Schema.Fields.Names() {
		if c.Action == "UPDATE" && slices.Contains(t.Schema.PartitionKeys, name) {
			continue
		} else if !slices.Contains(names, name) {
			c.Fail("list the columns instead of *; "+suggest.Hint(name, names), "the source has no column %s", name)
		}
		assignments = append(assignments, sql.Assignment{Column: sql.Ident{Pos: c.Pos, Name: name}, Value: &sql.Name{Pos: c.Pos, Parts: []string{theirs.Table, name}}})
	}
	return assignments
}
