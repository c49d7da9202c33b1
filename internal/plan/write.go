package plan

import (
	"slices"
	"strings"

	"merger/internal/expr"
	"merger/schema"
)

// Insert writes the rows of its input to a table. It is the root of INSERT INTO, INSERT OVERWRITE and TRUNCATE.
type Insert struct {
	Target Relation
	// Input has a column for each of the table's columns.
	Input Node
	// DropsNulls discards a row that has a null in a NOT NULL column, instead of failing.
	DropsNulls bool
	// Overwrite is nil if the table's stored rows stay.
	Overwrite *Overwrite
}

// Overwrite says which partitions of a table the inserted rows replace.
type Overwrite struct {
	// Dynamic replaces exactly the partitions that get a new row.
	Dynamic bool
	// Partitions chooses the partitions if Dynamic is not set. It is a condition over a row of the partition columns,
	// or nil for all partitions.
	Partitions *expr.Expr
	// PartitionKeys names the columns of that row.
	PartitionKeys []string
}

// IsOfValues reports whether the statement only adds rows that are written in the statement itself.
func (n *Insert) IsOfValues() bool { return n.Overwrite == nil && len(Scans(n.Input)) == 0 }

// IsTruncate reports whether the statement only empties partitions, by overwriting them with no rows.
func (n *Insert) IsTruncate() bool {
	values, isValues := n.Input.(*Values)
	return n.Overwrite != nil && isValues && len(values.Rows) == 0
}

// Fields implements Node.
func (n *Insert) Fields() schema.Fields { return nil }

// Inputs implements Node.
func (n *Insert) Inputs() []Node { return []Node{n.Input} }

func (n *Insert) withInputs(inputs []Node) Node {
	copied := *n
	copied.Input = inputs[0]
	return &copied
}

func (n *Insert) describe(d *description) {
	d.name = "Insert"
	d.relation(n.Target)
	switch overwrite := n.Overwrite; {
	case overwrite == nil:
	case overwrite.Dynamic:
		d.add("overwrite=[the partitions that get rows]")
	case overwrite.Partitions == nil:
		d.add("overwrite=[all rows]")
	default:
		d.condition("overwrite", overwrite.Partitions, overwrite.PartitionKeys)
	}
	if n.DropsNulls {
		d.add("not-null-enforcer=DROP")
	}
}

// Edit changes the stored rows of a table. It is the root of UPDATE, DELETE and MERGE INTO.
//
// UPDATE and DELETE are a MERGE INTO without a source: every row of the target is unmatched, and the statement's WHERE
// is the condition of the only clause.
//
// All expressions of an Edit read a joined row: the columns of Target, followed by the columns of the join's source. In
// each list of clauses, the first clause whose condition holds decides what happens to the row.
type Edit struct {
	// Target reads the table that is changed.
	Target *Scan
	// Key lists the columns by which the table finds the rows to change. It is nil for a table that finds them by their
	// position in its files. Join can be set only if Key is nil.
	Key []int
	// Join is nil if there is no source.
	Join *MergeJoin
	// Matched are the clauses for a target row that a source row matches.
	Matched []Clause
	// Unmatched are the clauses for a target row that no source row matches.
	Unmatched []Clause
	// Inserts are the clauses for a source row that matches no target row.
	Inserts []Clause
}

// MergeJoin is the USING and the ON of MERGE INTO.
type MergeJoin struct {
	Source Node
	// TargetKey and SourceKey are the two sides of ON's equalities, in pairs. Both sides of a pair have the same type.
	TargetKey, SourceKey []*expr.Expr
	// Condition is the rest of ON, or nil.
	Condition *expr.Expr
}

// Clause is one WHEN … THEN of MERGE INTO: a delete, an update or an insert.
type Clause struct {
	// Condition is nil if the clause takes every row.
	Condition *expr.Expr
	Deletes   bool
	// Outputs are the columns that an update sets or an insert fills.
	Outputs []Output
	// Sets lists the parts of those columns that an update changes. A part is a whole column, or one field of a ROW.
	Sets []expr.Part
}

// Expressions returns the conditions and the output expressions of some clauses. A condition may be nil.
func Expressions(clauses ...[]Clause) (conditions, outputs []*expr.Expr) {
	for _, clause := range slices.Concat(clauses...) {
		conditions = append(conditions, clause.Condition)
		for _, output := range clause.Outputs {
			outputs = append(outputs, output.Expr)
		}
	}
	return conditions, outputs
}

// SourceStart returns the index of the source's first column in the joined row.
func (e *Edit) SourceStart() int { return len(e.Target.Fields()) }

// Width returns the number of columns in the joined row.
func (e *Edit) Width() int {
	if e.Join == nil {
		return e.SourceStart()
	}
	return e.SourceStart() + len(e.Join.Source.Fields())
}

// reads marks the columns of the joined row that some expression of the edit reads.
func (e *Edit) reads() []bool {
	conditions, outputs := Expressions(e.Matched, e.Unmatched, e.Inserts)
	if join := e.Join; join != nil {
		conditions = slices.Concat(conditions, join.TargetKey, join.SourceKey, []*expr.Expr{join.Condition})
	}
	return alsoMarked(ColumnsRead(e.Width(), slices.Concat(conditions, outputs)...), e.Key)
}

// Fields implements Node.
func (e *Edit) Fields() schema.Fields { return nil }

// Inputs implements Node.
func (e *Edit) Inputs() []Node {
	if e.Join == nil {
		return []Node{e.Target}
	}
	return []Node{e.Target, e.Join.Source}
}

func (e *Edit) withInputs(inputs []Node) Node {
	copied := *e
	copied.Target = inputs[0].(*Scan)
	if e.Join != nil {
		copied.Join = new(*e.Join)
		copied.Join.Source = inputs[1]
	}
	return &copied
}

func (e *Edit) describe(d *description) {
	d.relation(e.Target.Relation)
	if e.Key == nil {
		d.add("by position")
	} else {
		d.add("by key")
	}
	if e.Join != nil {
		e.describeMerge(d)
		return
	}
	names := e.Target.Fields().Names()
	clause := e.Unmatched[0]
	d.name = "Delete"
	if !clause.Deletes {
		d.name = "Update"
		d.list("set", e.assignments(d, clause, names))
	}
	d.condition("where", clause.Condition, names)
}

func (e *Edit) describeMerge(d *description) {
	d.name = "Merge"
	var names []string
	for _, name := range e.Target.Fields().Names() {
		names = append(names, "target."+name)
	}
	for _, name := range e.Join.Source.Fields().Names() {
		names = append(names, "source."+name)
	}
	var equalities []string
	for i, targetSide := range e.Join.TargetKey {
		equalities = append(equalities, d.expression(targetSide, names)+" = "+d.expression(e.Join.SourceKey[i], names))
	}
	d.list("join-key", equalities)
	d.condition("on", e.Join.Condition, names)

	describeClauses := func(when, verb string, clauses []Clause) {
		for _, clause := range clauses {
			words := []string{when}
			if clause.Condition != nil {
				words = append(words, "AND", d.expression(clause.Condition, names))
			}
			if clause.Deletes {
				words = append(words, "THEN DELETE")
			} else {
				words = append(words, "THEN", verb, commaSeparated(e.assignments(d, clause, names)))
			}
			d.details = append(d.details, strings.Join(words, " "))
		}
	}
	describeClauses("WHEN MATCHED", "UPDATE SET", e.Matched)
	describeClauses("WHEN NOT MATCHED", "INSERT", e.Inserts)
	describeClauses("WHEN NOT MATCHED BY SOURCE", "UPDATE SET", e.Unmatched)
}

func (e *Edit) assignments(d *description, clause Clause, names []string) (assignments []string) {
	for _, output := range clause.Outputs {
		column := d.column(e.Target.Fields(), output.Column)
		assignments = append(assignments, column+" = "+d.expression(output.Expr, names))
	}
	return assignments
}
