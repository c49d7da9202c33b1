package config

import (
	"merger/internal/plan"
	"merger/internal/sql"
)

// lookupSide binds the right side of a join, if that is a lookup.
func (p *planner) lookupSide(tableScope, relation, *sql.From) (_ relation, isLookup bool) {
	return relation{}, false
}

func (p *planner) lookupJoin(_ sql.Pos, join *plan.Join) plan.Node { return join }
