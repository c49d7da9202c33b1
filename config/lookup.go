package config

import (
	"slices"

	"merger/internal/catalog"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/plan"
	"merger/internal/sql"
)

// A lookup join is JOIN t FOR SYSTEM_TIME AS OF a processing time. It pairs each row with the rows that the stored
// table t has when the job commits that row.

// lookupRelation is the plan.Relation of a table that is looked up.
type lookupRelation struct{ *TableRelation }

// Stored implements lookups.Relation.
func (r *lookupRelation) Stored() *paimon.Table { return r.Table }

// Identity implements plan.Relation. It leaves out the table's location, so that a warehouse can be moved.
func (r *lookupRelation) Identity() string { return "lookup " + r.name }

// Retracts implements plan.ChangingRelation.
func (r *lookupRelation) Retracts() bool { return false }

// UniqueKey implements plan.ChangingRelation.
func (r *lookupRelation) UniqueKey() []int {
	if key := catalog.KeyOf(r.Table.Schema); len(key) > 0 {
		return r.fields.Indexes(key)
	}
	return nil
}

func lookedUp(lookup *plan.Lookup) *lookupRelation {
	return lookup.Table().Relation().(*lookupRelation)
}

// lookupSide binds the right side of a join, if that is a lookup.
func (p *planner) lookupSide(tables tableScope, left relation, from *sql.From) (_ relation, isLookup bool) {
	if from.Time == nil {
		return relation{}, false
	}
	time := p.scope(left, plan.ColumnsOf(left.fields)).Bind(from.Time)
	if _, isConstant := time.AsConstant(); isConstant {
		return relation{}, false
	}
	const plainJoin = "remove FOR SYSTEM_TIME AS OF, so that a plain join keeps each row up to date"
	var table *stored
	if from.Name.Parts != nil && tables.ctes[from.Name.String()] == nil {
		_, table = p.find(tables.home, from.Name)
	}
	if table == nil {
		from.Fail(plainJoin+"; or INSERT these rows into a table, and look that up",
			"only a stored table can be looked up")
	}
	if !isProcessingTime(left.node, time) {
		from.Time.Position().Fail("write AS OF PROCTIME() to look up the table's latest rows; or "+plainJoin,
			"this is not a processing time, and a temporal join by event time is not supported")
	}

	latest := &sql.From{Pos: from.Pos}
	for _, hint := range from.Hints {
		switch {
		case isTuningHint(hint.Key), hint.Key == pollKey:
			p.noteUnused("'" + hint.Key + "'")
		case catalog.IsReadOption(hint.Key):
			latest.Hints = append(latest.Hints, hint)
		default:
			hint.Fail("remove it; a lookup reads the table's latest rows",
				"'%s' is not supported in a lookup", hint.Key)
		}
	}
	stored := p.tableRelation(latest, table)
	stored.fields = stored.Table.Schema.Fields
	return relationOf(&plan.Scan{Relation: &lookupRelation{stored}}).named(from), true
}

// isProcessingTime reports whether an expression over the rows of a node is a call such as PROCTIME(), or a column that
// has been computed so.
func isProcessingTime(node plan.Node, e *expr.Expr) bool {
	column, isColumn := e.AsColumn()
	if !isColumn {
		return e.Volatile && len(e.Reads) == 0 && e.Type.Kind.IsTimestamp()
	}
	switch node := node.(type) {
	case *plan.Project:
		return isProcessingTime(node.Input, node.Expressions[column])
	case *plan.UnionAll:
		return !slices.ContainsFunc(node.Parts, func(part plan.Node) bool { return !isProcessingTime(part, e) })
	case *plan.Values:
		isOther := func(row []*expr.Expr) bool { return !isProcessingTime(nil, row[column]) }
		return !slices.ContainsFunc(node.Rows, isOther)
	case *plan.Filter, *plan.Join, *plan.Lookup, *plan.Unnest, *plan.Rank:
		// These start with the columns of their inputs.
		for _, input := range node.Inputs() {
			width := len(input.Fields())
			if column < width {
				return isProcessingTime(input, expr.Column(column, e.Type))
			}
			column -= width
		}
	}
	return false
}

// lookupJoin turns a join whose right side has come from lookupSide into a lookup.
func (p *planner) lookupJoin(at sql.Pos, join *plan.Join) plan.Node {
	if join.Kind != plan.InnerJoin && join.Kind != plan.LeftJoin {
		at.Fail("write JOIN or LEFT JOIN, or remove FOR SYSTEM_TIME AS OF", "a lookup cannot be a %s join", join.Kind)
	}
	if len(join.Keys) == 0 {
		at.Fail("add an equality to ON, as in o.customer_id = c.id", "a lookup needs an equality between its two sides")
	}
	return &plan.Lookup{Join: join}
}
