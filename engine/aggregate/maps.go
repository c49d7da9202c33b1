package aggregate

import (
	"maps"
	"slices"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/value"
	"merger/schema"
)

// editMap returns a step that lets edit handle each entry of the input. The result is sorted by key.
func editMap(t *schema.Type, edit func(entries map[value.Value]value.Value, key, v value.Value)) step {
	return editing(func(members, input []value.Value) []value.Value {
		entries := map[value.Value]value.Value{}
		for i := 0; i < len(members); i += 2 {
			entries[members[i]] = members[i+1]
		}
		for i := 0; i < len(input); i += 2 {
			edit(entries, input[i], input[i+1])
		}
		members = members[:0]
		byKey := func(a, b value.Value) int { return value.Compare(t.Member(0), a, b) }
		for _, key := range slices.SortedFunc(maps.Keys(entries), byKey) {
			members = append(members, key, entries[key])
		}
		return members
	})
}

func buildMergeMap(t *schema.Type, _ *option.Reader) *function {
	if t.Kind != schema.Map {
		return nil
	}
	add := editMap(t, func(entries map[value.Value]value.Value, key, v value.Value) { entries[key] = v })
	return &function{
		start:   fromEmpty(add),
		add:     add,
		retract: editMap(t, func(entries map[value.Value]value.Value, key, _ value.Value) { delete(entries, key) }),
		prune:   pruneItems(2, firstMember, superseded),
	}
}

func buildKeytime(t *schema.Type, options *option.Reader) *function {
	if t.Kind != schema.Map || t.Member(1).Kind != schema.Row || len(t.Member(1).Fields) < 2 {
		return nil
	}
	fields := schema.Fields(t.Member(1).Fields)
	name := options.String("ts-field", fields[len(fields)-1].Name)
	at := fields.Index(name)
	if at < 0 {
		options.Fail("ts-field", suggest.Hint(name, fields.Names()), "names %s, which the map's values lack", name)
		at = 0
	}
	timeOf := func(row value.Value) value.Value {
		if !row.Valid {
			return row
		}
		return row.Members(nil)[at]
	}
	later := func(a, b value.Value) bool { return value.Compare(&fields[at].Type, timeOf(a), timeOf(b)) > 0 }
	// An input that changes nothing still sorts the entries, so every path must.
	sorted := editMap(t, func(entries map[value.Value]value.Value, key, v value.Value) { entries[key] = v })
	return &function{
		start: fromEmpty(sorted),
		add: editMap(t, func(entries map[value.Value]value.Value, key, v value.Value) {
			if !v.Valid {
				delete(entries, key)
			} else if later(v, entries[key]) {
				entries[key] = v
			}
		}),
		prune: pruneItems(2, firstMember, func(old item, newer []item) bool {
			row := old.members[1]
			return (row.Valid && !timeOf(row).Valid) || slices.ContainsFunc(newer, func(n item) bool {
				return !n.members[1].Valid || (row.Valid && later(n.members[1], row))
			})
		}),
	}
}
