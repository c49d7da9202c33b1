package config

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/plan"
	"merger/internal/sql"
)

// The hint STATE_TTL('o' = '1 d') sets a time to live (TTL): how long a join or a GROUP BY of its SELECT keeps a row of
// the table o that does not change.

// hintedTTLs has the TTL for some tables of a FROM, in the form that plan.Join takes.
type hintedTTLs map[*sql.From]time.Duration

// ttlsOf reads the STATE_TTL hints of a SELECT. A hint may call a table by its alias or by its name.
func ttlsOf(s *sql.Select) hintedTTLs {
	var written sql.Options
	for _, hint := range s.Hints {
		if hint.Name == "STATE_TTL" {
			written = append(written, hint.Options...)
		}
	}
	if written == nil || s.From == nil || (s.From.Join == nil && !s.Distinct && !isGrouped(s, s.Items)) {
		return nil
	}
	byName := map[string][]*sql.From{}
	for _, table := range tablesOf(s.From) {
		named := table
		if table.Window != nil {
			named = table.Window.Input
		}
		for _, name := range []string{table.Alias, tableName(&sql.From{Name: named.Name})} {
			byName[name] = append(byName[name], table)
		}
	}
	delete(byName, "")

	ttls := hintedTTLs{}
	values := option.NewReader(written.Map())
	for _, o := range written {
		if byName[o.Key] == nil {
			o.Fail(suggest.Hint(o.Key, slices.Sorted(maps.Keys(byName))), "this SELECT has no table %s", o.Key)
		}
		for _, table := range byName[o.Key] {
			ttls[table] = cmp.Or(values.Duration(o.Key, 0), -1) // A hint of 0 keeps the rows for ever.
		}
	}
	check(s.Pos, written, values.Err())
	return ttls
}

// tablesOf returns the operands of a FROM's joins that are no joins themselves.
func tablesOf(from *sql.From) []*sql.From {
	if from.Join == nil {
		return []*sql.From{from}
	}
	return append(tablesOf(from.Join.Left), tablesOf(from.Join.Right)...)
}

// applyToJoin sets the TTLs in a new result of plan.NewJoin, given the FROM of each side.
func (ttls hintedTTLs) applyToJoin(node plan.Node, left, right *sql.From) plan.Node {
	join := plan.Branches(node)[0].Input.(*plan.Join)
	join.TTLs = [2]time.Duration{ttls[left], ttls[right]}
	return node
}

// applyToGroups sets the TTL in a new plan.Aggregate, given the FROM of its SELECT.
func (ttls hintedTTLs) applyToGroups(node plan.Node, from *sql.From) plan.Node {
	node.(*plan.Aggregate).TTL = ttls[from]
	return node
}
