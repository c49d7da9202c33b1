package expr

import (
	"slices"

	"merger/internal/value"
	"merger/schema"
)

// This file defines the functions of maps. The members of a MAP value are its keys and values, alternating.

// The indexes of a map's two fields in its type, and of the two members of each entry.
const (
	mapKey = iota
	mapValue
)

func init() {
	define("MAP", "any any...", compileMap)
	define("MAP_FROM_ARRAYS", "array array", compileMapFromArrays)
	define("MAP_UNION", "map...", compileMapUnion)
	define("MAP_KEYS", "map", func(c *call) *Expr { return c.mapColumn(mapKey) })
	define("MAP_VALUES", "map", func(c *call) *Expr { return c.mapColumn(mapValue) })
	define("MAP_ENTRIES", "map", compileMapEntries)

	// These two names also have an overload for arrays.
	define("[]", "map any", compileValueAt)
	defineSimple("CARDINALITY", "map", intType, func(args []value.Value) value.Value {
		return value.Int(int64(args[0].Len() / 2))
	})
}

// makeMap returns the MAP of alternating keys and values. A repeated key keeps its first position and its last value.
func makeMap(members []value.Value) value.Value {
	var unique []value.Value
	valueIndexes := map[value.Value]int{}
	for entry := range slices.Chunk(members, 2) {
		if i, repeated := valueIndexes[entry[mapKey]]; repeated {
			unique[i] = entry[mapValue]
			continue
		}
		valueIndexes[entry[mapKey]] = len(unique) + mapValue
		unique = append(unique, entry...)
	}
	return value.Nest(unique)
}

// compileMap compiles MAP[key, value, …].
func compileMap(c *call) *Expr {
	if len(c.args)%2 != 0 {
		c.Fail("write it as in MAP['a', 1, 'b', 2]", "the map's last key has no value")
	}
	keyType := c.unify(c.indexes(mapKey, 2)...)
	valueType := c.unify(c.indexes(mapValue, 2)...)
	return calledOnNull(schema.MapOf(keyType, valueType), c.args, func(_ *Env, args []value.Value) value.Value {
		return makeMap(args)
	})
}

func compileMapFromArrays(c *call) *Expr {
	t := schema.MapOf(*c.args[0].Type.Member(0), *c.args[1].Type.Member(0))
	return strict(t, c.args, func(env *Env, args []value.Value) value.Value {
		keys := args[0].Members(nil)
		values := args[1].Members(nil)
		if len(keys) != len(values) {
			return env.fail(c.Pos, "MAP_FROM_ARRAYS got %d keys and %d values; filter such records with WHERE",
				len(keys), len(values))
		}
		var members []value.Value
		for i := range keys {
			members = append(members, keys[i], values[i])
		}
		return makeMap(members)
	})
}

func compileMapUnion(c *call) *Expr {
	t := c.unifyAll()
	return c.simple(t, func(args []value.Value) value.Value {
		var members []value.Value
		for _, arg := range args {
			members = arg.Members(members)
		}
		return makeMap(members)
	})
}

// mapColumn compiles the function that returns all keys of a map as an array, if side is mapKey, or else all values.
func (c *call) mapColumn(side int) *Expr {
	return c.simple(schema.ArrayOf(*c.args[0].Type.Member(side)), func(args []value.Value) value.Value {
		var elements []value.Value
		for entry := range slices.Chunk(args[0].Members(nil), 2) {
			elements = append(elements, entry[side])
		}
		return value.Nest(elements)
	})
}

// compileMapEntries compiles MAP_ENTRIES(map), which returns an array with a ROW<key, value> for each entry.
func compileMapEntries(c *call) *Expr {
	entryType := schema.Type{Kind: schema.Row, Fields: c.args[0].Type.Fields}
	return c.simple(schema.ArrayOf(entryType), func(args []value.Value) value.Value {
		var entries []value.Value
		for entry := range slices.Chunk(args[0].Members(nil), 2) {
			entries = append(entries, value.Nest(entry))
		}
		return value.Nest(entries)
	})
}

// compileValueAt compiles map[key]. A key that the map lacks gives NULL.
func compileValueAt(c *call) *Expr {
	keyType := Common(c.Pos, *c.args[0].Type.Member(mapKey), c.args[1].Type)
	valueType := *c.args[0].Type.Member(mapValue)
	entries := c.cast(0, schema.MapOf(keyType, valueType))
	key := c.cast(1, keyType)
	return strictBinary(valueType, entries, key, func(env *Env, entries, key value.Value) value.Value {
		for entry := range slices.Chunk(env.members(entries), 2) {
			if entry[mapKey] == key {
				return entry[mapValue]
			}
		}
		return value.Value{}
	})
}
