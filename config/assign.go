package config

import (
	"strings"

	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// This file turns expressions into the values of a table's columns, for INSERT and for the clauses of MERGE INTO.

// assignWidened converts an expression to the type of a column, which ALTER TABLE may have widened. Declared is the
// column as the script's CREATE TABLE has it, and current is the column as the table has it now.
//
// A scalar goes straight to the current type if it can, since its value may need the wider type. The fields of a ROW
// match by position, so a nested value must first take the declared type, and is widened from there by field id.
func assignWidened(session expr.Session, at sql.Pos, e *expr.Expr, declared, current schema.Field) *expr.Expr {
	var assigned *expr.Expr
	directly := func() { assigned = session.Assign(at, e, current) }
	widen, widens := value.Converter(&declared.Type, &current.Type)
	throughDeclared := func() { assigned = expr.Convert(session.Assign(at, e, declared), widen, current.Type) }

	if widen != nil && widens {
		if !declared.Type.Kind.IsNested() && attempt(directly) {
			return assigned
		}
		if attempt(throughDeclared) {
			return assigned
		}
	}
	directly()
	return assigned
}

// bindAssignments returns an expression for each column that is assigned, and nil for the other columns. In a PARTITION
// clause, a value of any type may be written as text.
func bindAssignments(
	scope *expr.Scope, fields schema.Fields, assignments []sql.Assignment, isPartition bool,
) []*expr.Expr {
	var names []sql.Ident
	for _, assignment := range assignments {
		if len(assignment.Path) > 0 {
			assignment.Column.Fail("give the whole column its value", "%s is not a column", nameOf(assignment))
		}
		names = append(names, assignment.Column)
	}
	row := make([]*expr.Expr, len(fields))
	for i, column := range resolveColumns(fields, names) {
		at := assignments[i].Value.Position()
		e := scope.Bind(assignments[i].Value)
		if isPartition {
			e = scope.Cast(at, e, fields[column].Type)
		}
		row[column] = scope.Assign(at, e, fields[column])
	}
	return row
}

// nameOf returns the left side of an assignment as a dotted name.
func nameOf(a sql.Assignment) *sql.Name {
	return &sql.Name{Pos: a.Column.Pos, Parts: append([]string{a.Column.Name}, a.Path...)}
}

// completeRow returns an expression for every column of a new row. The given row has nil for a column that the
// statement does not fill. A column's default replaces its nulls.
//
// Sparse is set for a source whose records may leave fields out. A missing field then means that the column keeps its
// stored value, so only an explicit null takes the default.
func completeRow(at sql.Pos, session expr.Session, fields schema.Fields, row []*expr.Expr, sparse bool) []*expr.Expr {
	complete := make([]*expr.Expr, len(fields))
	for column, field := range fields {
		e := row[column]
		if e == nil && field.Type.NotNull {
			at.Fail("add it to the INSERT's columns; every SELECT that writes the table must give it a value",
				"this leaves the column %s null, but it is NOT NULL or part of the key", field.Name)
		}
		if field.Default != nil && !field.Type.NotNull {
			e = expr.OrDefault(e, defaultValue(at, session, field), field.Type, sparse)
		}
		if e == nil {
			e = plan.Null(field.Type)
		}
		complete[column] = e
	}
	return complete
}

// defaultValue parses a column's default, which Paimon stores as text that may be in single quotes.
func defaultValue(at sql.Pos, session expr.Session, field schema.Field) *expr.Expr {
	text := *field.Default
	if len(text) >= 2 && strings.HasPrefix(text, "'") && strings.HasSuffix(text, "'") {
		text = text[1 : len(text)-1]
	}
	e := session.Assign(at, session.Cast(at, expr.Text(text), field.Type), field)
	if _, isConstant := e.AsConstant(); !isConstant {
		at.Fail("give a value that the column can hold",
			"the default %s of the column %s is not a valid %s", value.Excerpt(text), field.Name, field.Type)
	}
	return e
}
