package aggregate

import (
	"maps"
	"slices"

	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/value"
	"merger/schema"
)

// mapEntries is a decoded MAP. An encoded MAP is a list of members, in which keys and values alternate.
type mapEntries map[value.Value]value.Value

func (entries mapEntries) put(key, newValue value.Value) { entries[key] = newValue }

func (entries mapEntries) remove(key, _ value.Value) { delete(entries, key) }

// mapStep returns a step, which combines the total (the aggregate's result so far) with one more input. The step calls
// apply with the total's entries, for each entry of the input. Its result is sorted by key, so that the order of the
// entries does not depend on the order in which the inputs arrive.
func mapStep(mapType *schema.Type, apply func(entries mapEntries, key, inputValue value.Value)) step {
	byKey := func(a, b value.Value) int { return value.Compare(mapType.Member(0), a, b) }
	return memberStep(func(total, input []value.Value) []value.Value {
		entries := mapEntries{}
		for i := 0; i < len(total); i += 2 {
			entries[total[i]] = total[i+1]
		}
		for i := 0; i < len(input); i += 2 {
			apply(entries, input[i], input[i+1])
		}
		result := total[:0]
		for _, key := range slices.SortedFunc(maps.Keys(entries), byKey) {
			result = append(result, key, entries[key])
		}
		return result
	})
}

func bindMergeMap(dataType *schema.Type, _ *option.Reader) *function {
	if dataType.Kind != schema.Map {
		return nil
	}
	add := mapStep(dataType, mapEntries.put)
	pruner := itemPruner{membersPerItem: 2, keyOf: firstMemberAsKey, isObsolete: hasNewerItem}
	return &function{
		start:   addToEmpty(add),
		add:     add,
		retract: mapStep(dataType, mapEntries.remove),
		join:    concatenateMembers,
		prune:   pruner.prune,
	}
}

// keytimeMap is merge_map_with_keytime. The values of its MAP are ROWs, and one field of each ROW is a time. For each
// key, the ROW with the latest time wins. A null in place of a ROW removes the key.
type keytimeMap struct {
	// timeField is the index of the time in a ROW.
	timeField int
	timeType  *schema.Type
}

func bindMergeMapWithKeytime(dataType *schema.Type, options *option.Reader) *function {
	if dataType.Kind != schema.Map || dataType.Member(1).Kind != schema.Row || len(dataType.Member(1).Fields) < 2 {
		return nil
	}
	fields := schema.Fields(dataType.Member(1).Fields)
	name := options.String("ts-field", fields[len(fields)-1].Name)
	timeField := fields.Index(name)
	if timeField < 0 {
		options.Fail("ts-field", suggest.Hint(name, fields.Names()), "names %s, which the map's values lack", name)
		timeField = 0
	}
	keytime := keytimeMap{timeField: timeField, timeType: &fields[timeField].Type}
	pruner := itemPruner{membersPerItem: 2, keyOf: firstMemberAsKey, isObsolete: keytime.isObsolete}
	return &function{
		// The first input keeps all its entries, as in Paimon, and is only sorted.
		start: addToEmpty(mapStep(dataType, mapEntries.put)),
		add:   mapStep(dataType, keytime.apply),
		join:  concatenateMembers,
		prune: pruner.prune,
	}
}

func (k keytimeMap) timeOf(row value.Value) value.Value {
	if !row.Valid {
		return row
	}
	return row.Members(nil)[k.timeField]
}

func (k keytimeMap) isLater(row, other value.Value) bool {
	return value.Compare(k.timeType, k.timeOf(row), k.timeOf(other)) > 0
}

func (k keytimeMap) apply(entries mapEntries, key, row value.Value) {
	if !row.Valid {
		delete(entries, key)
	} else if k.isLater(row, entries[key]) {
		entries[key] = row
	}
}

func (k keytimeMap) isObsolete(older item, newer []item) bool {
	olderRow := older.members[1]
	if olderRow.Valid && !k.timeOf(olderRow).Valid {
		return true // A ROW without a time never wins.
	}
	return slices.ContainsFunc(newer, func(newerItem item) bool {
		newerRow := newerItem.members[1]
		removesKey := !newerRow.Valid
		return removesKey || (olderRow.Valid && k.isLater(newerRow, olderRow))
	})
}
