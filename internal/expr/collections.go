package expr

import (
	"slices"
	"strconv"

	"merger/internal/value"
	"merger/schema"
)

func nest(_ *Env, a []value.Value) value.Value { return value.Nest(a) }

func init() {
	define("ARRAY", "any...", func(c *call) *Expr { return calledOnNull(schema.ArrayOf(c.unifyAll()), c.args, nest) })
	define("ROW", "any...", func(c *call) *Expr {
		t := schema.Type{Kind: schema.Row}
		for i, arg := range c.args {
			t.Fields = append(t.Fields, schema.Field{Name: "EXPR$" + strconv.Itoa(i), Type: arg.Type.Nullable()})
		}
		return calledOnNull(t, c.args, nest)
	})
	define("MAP", "any any...", func(c *call) *Expr {
		if len(c.args)%2 != 0 {
			c.Fail("write it as in MAP['a', 1, 'b', 2]", "the map's last key has no value")
		}
		t := schema.MapOf(c.unify(c.indexes(0, 2)...), c.unify(c.indexes(1, 2)...))
		return calledOnNull(t, c.args, func(_ *Env, a []value.Value) value.Value { return makeMap(a) })
	})
	define("[]", "array integer", compileElement)
	define("[]", "map any", compileEntry)
	defineSimple("CARDINALITY", "array", intType, func(a []value.Value) value.Value { return value.Int(int64(a[0].Len())) })
	defineSimple("CARDINALITY", "map", intType, func(a []value.Value) value.Value { return value.Int(int64(a[0].Len() / 2)) })
	for side, name := range []string{"MAP_KEYS", "MAP_VALUES"} {
		define(name, "map", func(c *call) *Expr {
			return c.simple(schema.ArrayOf(*c.args[0].Type.Member(side)), func(a []value.Value) value.Value {
				var members []value.Value
				for entry := range slices.Chunk(a[0].Members(nil), 2) {
					members = append(members, entry[side])
				}
				return value.Nest(members)
			})
		})
	}
	define("MAP_ENTRIES", "map", func(c *call) *Expr {
		return c.simple(schema.ArrayOf(schema.Type{Kind: schema.Row, Fields: c.args[0].Type.Fields}), func(a []value.Value) value.Value {
			var entries []value.Value
			for entry := range slices.Chunk(a[0].Members(nil), 2) {
				entries = append(entries, value.Nest(entry))
			}
			return value.Nest(entries)
		})
	})
	define("MAP_UNION", "map...", func(c *call) *Expr {
		return c.simple(c.unifyAll(), func(a []value.Value) value.Value {
			var members []value.Value
			for _, m := range a {
				members = m.Members(members)
			}
			return makeMap(members)
		})
	})
	define("MAP_FROM_ARRAYS", "array array", compileMapFromArrays)
	define("ELEMENT", "array", func(c *call) *Expr {
		return strictUnary(*c.args[0].Type.Member(0), c.args[0], func(env *Env, array value.Value) value.Value {
			if array.Len() > 1 {
				return env.fail(c.Pos, "ELEMENT got an array of %d; write [1] to take the first", array.Len())
			}
			return append(array.Members(nil), value.Value{})[0]
		})
	})
	define("ARRAY_MAX,ARRAY_MIN", "array", func(c *call) *Expr {
		t := c.args[0].Type.Member(0)
		return c.simple(*t, func(a []value.Value) value.Value { return extreme(t, a[0].Members(nil), c.Name == "ARRAY_MAX") })
	})
	define("ARRAY_JOIN", "array text text?", compileArrayJoin)
	defineEdits()
	defineSearches()
}

// makeMap makes a map of keys and values in turn. The last of two equal keys wins.
func makeMap(members []value.Value) value.Value {
	var unique []value.Value
	places := map[value.Value]int{}
	for entry := range slices.Chunk(members, 2) {
		if at, repeated := places[entry[0]]; repeated {
			unique[at] = entry[1]
		} else {
			unique, places[entry[0]] = append(unique, entry...), len(unique)+1
		}
	}
	return value.Nest(unique)
}

func compileElement(c *call) *Expr {
	if index, _ := c.args[1].AsConstant(); index.Valid && index.N < 1 {
		c.Fail("the first element is [1]", "an array has no element %d", index.N)
	}
	return strictBinary(*c.args[0].Type.Member(0), c.args[0], c.args[1], func(env *Env, array, index value.Value) value.Value {
		if index.N < 1 || index.N > int64(array.Len()) {
			return value.Value{}
		}
		return env.members(array)[index.N-1]
	})
}

func compileEntry(c *call) *Expr {
	t := c.args[0].Type
	key := Common(c.Pos, *t.Member(0), c.args[1].Type)
	return strictBinary(*t.Member(1), c.cast(0, schema.MapOf(key, *t.Member(1))), c.cast(1, key),
		func(env *Env, entries, wanted value.Value) value.Value {
			for entry := range slices.Chunk(env.members(entries), 2) {
				if entry[0] == wanted {
					return entry[1]
				}
			}
			return value.Value{}
		})
}

func compileMapFromArrays(c *call) *Expr {
	t := schema.MapOf(*c.args[0].Type.Member(0), *c.args[1].Type.Member(0))
	return strict(t, c.args, func(env *Env, a []value.Value) value.Value {
		keys := a[0].Members(nil)
		values := a[1].Members(nil)
		if len(keys) != len(values) {
			return env.fail(c.Pos, "MAP_FROM_ARRAYS got %d keys and %d values; filter such records with WHERE", len(keys), len(values))
		}
		var members []value.Value
		for i := range keys {
			members = append(members, keys[i], values[i])
		}
		return makeMap(members)
	})
}

func compileArrayJoin(c *call) *Expr {
	c.args[0] = c.cast(0, schema.ArrayOf(stringType))
	return c.simple(stringType, func(a []value.Value) value.Value {
		elements := a[0].Members(nil)
		for i := range elements {
			if !elements[i].Valid && len(a) == 3 {
				elements[i] = a[2]
			}
		}
		return value.Text(join(elements, a[1].S))
	})
}

func distinct(elements []value.Value) []value.Value {
	seen := map[value.Value]bool{}
	return slices.DeleteFunc(elements, func(v value.Value) bool {
		repeated := seen[v]
		seen[v] = true
		return repeated
	})
}

// defineEdits adds the functions that make an array out of the elements of one or more.
func defineEdits() {
	edit := func(name, parameters string, f func(t *schema.Type, elements, a []value.Value) []value.Value) {
		define(name, parameters, func(c *call) *Expr {
			arrays := []int{0}
			if parameters == "array..." || parameters == "array array" {
				arrays = c.indexes(0, 1)
			}
			t := c.unify(arrays...)
			return c.simple(t, func(a []value.Value) value.Value {
				var elements []value.Value
				for _, i := range arrays {
					elements = a[i].Members(elements)
				}
				return value.Nest(f(t.Member(0), elements, a))
			})
		})
	}
	edit("ARRAY_CONCAT", "array...", func(_ *schema.Type, elements, _ []value.Value) []value.Value { return elements })
	edit("ARRAY_UNION", "array array", func(_ *schema.Type, elements, _ []value.Value) []value.Value { return distinct(elements) })
	edit("ARRAY_DISTINCT", "array", func(_ *schema.Type, elements, _ []value.Value) []value.Value { return distinct(elements) })
	edit("ARRAY_REVERSE", "array", func(_ *schema.Type, elements, _ []value.Value) []value.Value {
		slices.Reverse(elements)
		return elements
	})
	edit("ARRAY_SORT", "array boolean?", func(t *schema.Type, elements, a []value.Value) []value.Value {
		slices.SortStableFunc(elements, func(x, y value.Value) int { return value.Compare(t, x, y) })
		if len(a) == 2 && !a[1].True() {
			slices.Reverse(elements)
		}
		return elements
	})
	edit("ARRAY_SLICE", "array integer integer?", func(_ *schema.Type, elements, a []value.Value) []value.Value {
		count := int64(len(elements))
		place := func(n int64) int64 {
			if n < 0 {
				n += count + 1
			}
			return max(n, 1)
		}
		first := place(a[1].N)
		last := count
		if len(a) == 3 {
			last = min(place(a[2].N), count)
		}
		return elements[min(first-1, last):last]
	})
}

// defineSearches adds the functions of an array and one element, which may be null.
func defineSearches() {
	search := func(name string, result schema.Type, f func(elements []value.Value, v value.Value) value.Value) {
		define(name, "array any", func(c *call) *Expr {
			element := Common(c.Pos, *c.args[0].Type.Member(0), c.args[1].Type)
			t := result
			if t.Kind == schema.Array {
				t = schema.ArrayOf(element)
			}
			return calledOnNull(t, []*Expr{c.cast(0, schema.ArrayOf(element)), c.cast(1, element)}, func(_ *Env, a []value.Value) value.Value {
				return nullUnless(f(a[0].Members(nil), a[1].Stored()), a[0].Valid)
			})
		})
	}
	array := schema.Type{Kind: schema.Array}
	search("ARRAY_CONTAINS", booleanType, func(elements []value.Value, v value.Value) value.Value {
		return value.Bool(slices.Contains(elements, v))
	})
	search("ARRAY_POSITION", intType, func(elements []value.Value, v value.Value) value.Value {
		return nullUnless(value.Int(int64(slices.Index(elements, v)+1)), v.Valid)
	})
	search("ARRAY_APPEND", array, func(elements []value.Value, v value.Value) value.Value { return value.Nest(append(elements, v)) })
	search("ARRAY_PREPEND", array, func(elements []value.Value, v value.Value) value.Value {
		return value.Nest(slices.Insert(elements, 0, v))
	})
	search("ARRAY_REMOVE", array, func(elements []value.Value, v value.Value) value.Value {
		return value.Nest(slices.DeleteFunc(elements, func(e value.Value) bool { return e == v }))
	})
}
