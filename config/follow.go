package config

import (
	"slices"

	"merger/internal/base/option"
	"merger/internal/sql"
)

// Follow is a query that goes on to print its table's changes.
type Follow struct {
	*Query
	// Consumer, unless it is "", is the name under which the table keeps the place.
	Consumer string
	// OnlyChanges leaves out the rows that the table has at the start.
	OnlyChanges bool
}

func (p *planner) follow(statement sql.Statement) *Follow {
	const hint = "write SELECT … FROM t WHERE …"
	s, is := statement.(*sql.Query)
	if !is || len(s.Selects) > 1 || s.Selects[0].From == nil {
		statement.Position().Fail(hint, "under --follow, the last statement must be a query of one table")
	}
	from := s.Selects[0].From
	r := option.NewReader(from.Hints.Map())
	f := &Follow{Consumer: checkedName(from.Pos, r.String("consumer-id", "")), OnlyChanges: r.Enum("scan.mode", "latest-full", "latest", "from-snapshot", "default") == "latest"}
	check(from.Pos, from.Hints, r.Err())
	from.Hints = slices.DeleteFunc(from.Hints, func(o sql.Option) bool { return slices.Contains(r.Asked(), o.Key) })
	f.Query = p.query(s)
	switch {
	case f.Aggregates != nil || f.Order != nil:
		s.Fail(hint, "a query that is followed can neither sort nor aggregate")
	case len(f.Branches) != 1 || f.Branches[0].Scan == nil || f.Branches[0].Scan.System != "" || !f.Branches[0].Scan.Table.HasKey():
		from.Fail("name one that has", "only a stored table with a primary key can be followed")
	}
	return f
}
