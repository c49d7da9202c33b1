package config

import (
	"slices"
	"strings"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/schema"
)

// This file binds UPDATE and DELETE. A table with a key finds the rows to change by that key. A table without one is
// edited in place: its rows are found by their position in its files, and a single row is deleted by marking it in its
// file's deletion vector, a bitmap of the rows to skip.

// editTarget is the table of an UPDATE, a DELETE or a MERGE INTO.
type editTarget struct {
	*catalog.Table
	// scope names the table's columns.
	scope *expr.Scope
	// edit is the root of the statement's plan. The caller adds the clauses, each a condition with its update or
	// delete.
	edit *plan.Edit
}

func (p *planner) editTarget(from *sql.From) editTarget {
	table := p.tuned(from.Name.Pos, p.writable(from.Name, from.Hints), from.Hints)
	rows := newTableRelation(table.Name, table.Table, paimon.Version{})
	visible := rows.scan().named(from)
	scope := p.scope(visible, plan.ColumnsOf(visible.fields))

	edit := &plan.Edit{Target: &plan.Scan{Relation: rows}}
	if table.Supports(catalog.EditInPlace) {
		// The rows that an edit in place reads always end in the columns _ROW_ID and _SEQUENCE_NUMBER, even in a table
		// where the statement cannot name those.
		rows.addRowTracking()
	} else {
		edit.Key = table.Schema.Fields.Indexes(table.Key)
	}
	return editTarget{table, scope, edit}
}

// modify binds an UPDATE or a DELETE.
func (p *planner) modify(s *sql.Modify) *DataChange {
	target := p.editTarget(&s.Table)
	if target.Rules.IsFirstRow() {
		s.Fail("write the rows that should stay to a new table", "the rows of a first-row table cannot be changed")
	}
	clause := plan.Clause{Deletes: s.Assignments == nil}
	clause.Outputs, clause.Sets = target.bindUpdates(target.scope, s.Assignments)
	if s.Where != nil {
		clause.Condition = target.scope.Condition(s.Where)
	}
	change := &DataChange{Pos: s.Pos, Table: target.Table, Identity: p.identifyEdit(s.Pos, s.Text)}

	if target.Supports(catalog.EditInPlace) {
		if !target.Keyless.DeletionVectors && target.deletesWholePartitions(clause) {
			partitions := p.partitionCondition(target.Table, tableName(&s.Table), s.Where)
			change.Root = emptyPartitions(target.Table, partitions)
			return change
		}
		target.checkInPlace(s.Pos, clause)
	}
	target.edit.Unmatched = []plan.Clause{clause}
	change.Root = plan.PruneColumns(target.edit)
	return change
}

// deletesWholePartitions reports whether a clause is a DELETE whose condition reads only partition columns. Such a
// DELETE needs no deletion vectors.
func (t editTarget) deletesWholePartitions(clause plan.Clause) bool {
	partitionColumns := t.Schema.Fields.Indexes(t.Schema.PartitionKeys)
	return clause.Deletes && (clause.Condition == nil || clause.Condition.ReadsOnly(partitionColumns))
}

// checkInPlace fails unless the table's options allow a delete or an update of single rows in its files.
func (t editTarget) checkInPlace(at sql.Pos, clause plan.Clause) {
	if clause.Deletes && !t.Keyless.DeletionVectors {
		at.Fail("ALTER TABLE … SET ('deletion-vectors.modifiable' = 'true', 'deletion-vectors.enabled' = 'true'), "+
			"or delete whole partitions", "%s has no deletion vectors, so single rows cannot be deleted", t.Name)
	}
	if !clause.Deletes && !t.Supports(catalog.RowIDProcedures) {
		at.Fail("INSERT its rows into a table with 'row-tracking.enabled' = 'true' and "+
			"'data-evolution.enabled' = 'true'", "%s is a plain append table, whose rows cannot be updated", t.Name)
	}
}

// bindUpdates binds a SET list, and returns the values for plan.Clause's Outputs and Sets. An assignment to a field of
// a ROW gives the whole column an expression, which keeps the column's other fields.
func (t editTarget) bindUpdates(
	scope *expr.Scope, assignments []sql.Assignment,
) (outputs []plan.Output, sets []expr.Part) {
	fields := t.Schema.Fields
	row := make([]*expr.Expr, len(fields))
	var earlierPaths [][]string
	for _, assignment := range assignments {
		at := assignment.Column.Pos
		path := t.scope.Unqualified(nameOf(assignment))
		column := resolveColumns(fields, []sql.Ident{{Pos: at, Name: path[0]}})[0]
		t.checkUpdatable(at, path, earlierPaths)
		earlierPaths = append(earlierPaths, path)

		if row[column] == nil {
			row[column] = expr.Column(column, fields[column].Type)
		}
		row[column] = assignWithin(scope, row[column], fields[column], path[1:], assignment)
		sets = append(sets, partOf(fields, column, path))
	}
	for column, e := range row {
		if e != nil {
			outputs = append(outputs, plan.Output{Column: column, Expr: e})
		}
	}
	return outputs, sets
}

// checkUpdatable fails unless a SET list may assign to a path: a column's name, and then the names of any nested
// fields. EarlierPaths are those that the same list has already assigned to.
func (t editTarget) checkUpdatable(at sql.Pos, path []string, earlierPaths [][]string) {
	overlaps := func(other []string) bool {
		common := min(len(other), len(path))
		return slices.Equal(other[:common], path[:common])
	}
	switch column := path[0]; {
	case slices.Contains(t.Key, column):
		at.Fail("DELETE the row, and INSERT it under its new key", "the key column %s cannot be updated", column)
	case slices.Contains(t.Schema.PartitionKeys, column) && !t.MovesRows:
		at.Fail("DELETE the row, and INSERT it into its new partition",
			"the partition column %s cannot be updated", column)
	case slices.ContainsFunc(earlierPaths, overlaps):
		at.Fail("list it once", "the column %s is named twice", strings.Join(path, "."))
	}
}

// partOf returns the part of a column that an assignment to a path changes. As in Spark, that is the whole column, with
// one exception: for a path column.field, where the field is not a ROW, it is only that field.
func partOf(fields schema.Fields, column int, path []string) expr.Part {
	members := schema.Fields(fields[column].Type.Fields)
	if len(path) == 2 {
		if member := members.Index(path[1]); members[member].Type.Kind != schema.Row {
			return expr.Part{Column: column, Field: member}
		}
	}
	return expr.Part{Column: column, Field: -1}
}

// assignWithin returns the new value of a field whose value so far is old. The assignment replaces what lies at the end
// of a path of nested fields, which is the field itself if the path is empty.
func assignWithin(scope *expr.Scope, old *expr.Expr, field schema.Field, path []string, a sql.Assignment) *expr.Expr {
	if len(path) == 0 {
		return scope.Assign(a.Value.Position(), scope.Bind(a.Value), field)
	}
	oldMember := expr.Member(a.Column.Pos, old, path[0])
	index := schema.Fields(field.Type.Fields).Index(path[0])
	newMember := assignWithin(scope, oldMember, field.Type.Fields[index], path[1:], a)
	return scope.Assign(a.Column.Pos, expr.WithMember(old, index, newMember), field)
}
