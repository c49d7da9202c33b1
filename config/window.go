package config

import "merger/internal/sql"

// windowRelation binds TUMBLE or HOP over an input.
func (p *planner) windowRelation(from *sql.From, input relation) relation {
	from.Fail("group by FLOOR(ts TO HOUR)", "%s is not supported", from.Window.Function)
	return input
}
