package config

import (
	"cmp"
	"slices"

	"merger/internal/base/suggest"
	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
)

// unnamedSource stands in for the alias of a MERGE INTO's source that has none, so that SET * can name its columns.
const unnamedSource = "<source>"

// merge binds a MERGE INTO.
func (p *planner) merge(s *sql.Merge) *DataChange {
	target := p.editTarget(&s.Target)
	if !target.Supports(catalog.MergeInto) {
		s.Target.Fail("INSERT the source's rows, which the table merges by its key",
			"MERGE INTO is not supported on a table with a primary key or a 'merger.key'")
	}
	edit := target.edit
	source := p.from(tableScope{home: p.current}, &s.Source)
	checkOperators(source.node)
	edit.Join = &plan.MergeJoin{Source: source.node}

	// In the joined row, the source's columns follow the target's.
	var sourceColumns []*expr.Expr
	for i, field := range source.fields {
		sourceColumns = append(sourceColumns, expr.Column(edit.SourceStart()+i, field.Type))
	}
	sourceScope := p.scope(source, sourceColumns)
	for i, column := range sourceScope.Columns {
		sourceScope.Columns[i].Table = cmp.Or(column.Table, unnamedSource)
	}
	joinedScope := new(*sourceScope)
	joinedScope.Columns = slices.Concat(target.scope.Columns, sourceScope.Columns)
	if name := tableName(&s.Target); sourceScope.HasTable(name) {
		s.Source.Fail("give each a name of its own with AS", "the target and the source are both called %s", name)
	}
	bindOn(edit, joinedScope, s.On)

	for _, clause := range s.Clauses {
		scope := joinedScope
		list := &edit.Matched
		switch clause.Match {
		case sql.NotMatched:
			scope = sourceScope
			list = &edit.Inserts
		case sql.NotMatchedBySource:
			scope = target.scope
			list = &edit.Unmatched
		}
		if earlier := *list; len(earlier) > 0 && earlier[len(earlier)-1].Condition == nil {
			clause.Fail("give the earlier clause a condition with AND, or put it last",
				"an earlier clause takes all the rows that this one is for")
		}
		if clause.Star {
			clause.Assignments = target.starAssignments(sourceScope, clause)
		}
		*list = append(*list, target.bindClause(scope, clause))
	}

	// A table records each statement that has run under an identity, so that a restart does not run it again. The paths
	// of the source's files are part of that identity, since the same text over other files is another statement.
	identityText := "MERGE " + s.Text
	for _, scan := range plan.Scans(source.node) {
		if files, isSource := scan.Relation.(*SourceRelation); isSource {
			identityText += "\n" + files.options(p.settings)["path"]
		}
		p.openFiles(s.Source.Pos, plan.Branch{Input: scan})
	}
	identity := p.identifyEdit(s.Pos, identityText)
	return &DataChange{Pos: s.Pos, Table: target.Table, Root: plan.PruneColumns(edit), Identity: identity}
}

// bindOn splits an ON condition at its ANDs. Each equality between the target and the source becomes a part of the
// join's key, and the rest becomes the join's condition.
func bindOn(edit *plan.Edit, scope *expr.Scope, on sql.Expr) {
	if call, isCall := on.(*sql.Call); isCall && call.Name == "AND" {
		bindOn(edit, scope, call.Args[0])
		bindOn(edit, scope, call.Args[1])
		return
	}
	condition := scope.Condition(on)
	if condition.Volatile {
		on.Position().Fail("compute the value in the source, or move it to a WHEN … AND",
			"ON cannot depend on the clock or on chance")
	}
	sourceStart := edit.SourceStart()
	readsOnlyTarget := func(e *expr.Expr) bool { return len(e.Reads) > 0 && slices.Max(e.Reads) < sourceStart }
	readsOnlySource := func(e *expr.Expr) bool { return len(e.Reads) > 0 && slices.Min(e.Reads) >= sourceStart }
	join := edit.Join
	left, right, isEquality := condition.AsEquality()
	if isEquality && readsOnlySource(left) {
		left, right = right, left
	}
	if isEquality && readsOnlyTarget(left) && readsOnlySource(right) {
		join.TargetKey = append(join.TargetKey, left)
		join.SourceKey = append(join.SourceKey, right)
		return
	}
	join.Condition = expr.And(join.Condition, condition)
}

func (t editTarget) bindClause(scope *expr.Scope, clause sql.MergeClause) plan.Clause {
	bound := plan.Clause{Deletes: clause.Action == "DELETE"}
	if clause.Condition != nil {
		bound.Condition = scope.Condition(clause.Condition)
	}
	if clause.Action == "INSERT" {
		row := bindAssignments(scope, t.Schema.Fields, t.insertAssignments(clause), false)
		bound.Outputs = plan.Outputs(completeRow(clause.Pos, scope.Session, t.Schema.Fields, row, false))
		return bound
	}
	t.checkInPlace(clause.Pos, bound)
	bound.Outputs, bound.Sets = t.bindUpdates(scope, clause.Assignments)
	return bound
}

// insertAssignments returns the assignments of an INSERT clause, each with a column name that has no table in front. A
// clause that lists no columns fills all columns in order.
func (t editTarget) insertAssignments(clause sql.MergeClause) []sql.Assignment {
	fields := t.Schema.Fields
	assignments := slices.Clone(clause.Assignments)
	for i := range assignments {
		assignment := &assignments[i]
		switch {
		case assignment.Column.Name != "":
			path := t.scope.Unqualified(nameOf(*assignment))
			assignment.Column.Name = path[0]
			assignment.Path = path[1:]
		case len(assignments) == len(fields):
			assignment.Column = sql.Ident{Pos: clause.Pos, Name: fields[i].Name}
		default:
			clause.Fail("list the columns that it fills, as in INSERT (a, b) VALUES (…)",
				"this gives %d values for the %d columns of %s", len(assignments), len(fields), t.Name)
		}
	}
	return assignments
}

// starAssignments expands UPDATE SET * or INSERT *: each column takes the source's column of the same name. An UPDATE
// leaves out the partition columns, since a row cannot move to another partition.
func (t editTarget) starAssignments(source *expr.Scope, clause sql.MergeClause) (assignments []sql.Assignment) {
	var sourceNames []string
	for _, column := range source.Columns {
		sourceNames = append(sourceNames, column.Name)
	}
	for _, name := range t.Schema.Fields.Names() {
		if clause.Action == "UPDATE" && slices.Contains(t.Schema.PartitionKeys, name) {
			continue
		}
		column := slices.Index(sourceNames, name)
		if column < 0 {
			hint := "list the columns instead of *; " + suggest.Hint(name, sourceNames)
			clause.Fail(hint, "the source has no column %s", name)
		}
		assignments = append(assignments, sql.Assignment{
			Column: sql.Ident{Pos: clause.Pos, Name: name},
			Value:  &sql.Name{Pos: clause.Pos, Parts: []string{source.Columns[column].Table, name}},
		})
	}
	return assignments
}
