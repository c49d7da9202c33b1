package expr

import (
	"slices"

	"merger/internal/value"
	"merger/schema"
)

// This file defines the functions of arrays. The first element of an array has the index 1.

func init() {
	define("ARRAY", "any...", func(c *call) *Expr {
		t := schema.ArrayOf(c.unifyAll())
		return calledOnNull(t, c.args, nestArguments)
	})
	define("ELEMENT", "array", compileOnlyElement)
	define("ARRAY_MAX,ARRAY_MIN", "array", func(c *call) *Expr {
		element := c.args[0].Type.Member(0)
		greatest := c.Name == "ARRAY_MAX"
		return c.simple(*element, func(args []value.Value) value.Value {
			return extreme(element, args[0].Members(nil), greatest)
		})
	})
	define("ARRAY_JOIN", "array text text?", compileArrayJoin)

	// These two names also have an overload for maps.
	define("[]", "array integer", compileElementAt)
	defineSimple("CARDINALITY", "array", intType, func(args []value.Value) value.Value {
		return value.Int(int64(args[0].Len()))
	})

	defineArrayEdit("ARRAY_CONCAT", "array...", func(e arrayEdit) []value.Value { return e.elements })
	defineArrayEdit("ARRAY_UNION", "array array", arrayEdit.distinct)
	defineArrayEdit("ARRAY_DISTINCT", "array", arrayEdit.distinct)
	defineArrayEdit("ARRAY_REVERSE", "array", arrayEdit.reverse)
	defineArrayEdit("ARRAY_SORT", "array boolean?", arrayEdit.sort)
	defineArrayEdit("ARRAY_SLICE", "array integer integer?", arrayEdit.slice)

	anyArray := schema.Type{Kind: schema.Array}
	defineWithElement("ARRAY_CONTAINS", booleanType, func(elements []value.Value, v value.Value) value.Value {
		return value.Bool(slices.Contains(elements, v))
	})
	defineWithElement("ARRAY_POSITION", intType, func(elements []value.Value, v value.Value) value.Value {
		return nullUnless(value.Int(int64(slices.Index(elements, v)+1)), v.Valid)
	})
	defineWithElement("ARRAY_APPEND", anyArray, func(elements []value.Value, v value.Value) value.Value {
		return value.Nest(append(elements, v))
	})
	defineWithElement("ARRAY_PREPEND", anyArray, func(elements []value.Value, v value.Value) value.Value {
		return value.Nest(slices.Insert(elements, 0, v))
	})
	defineWithElement("ARRAY_REMOVE", anyArray, func(elements []value.Value, v value.Value) value.Value {
		return value.Nest(slices.DeleteFunc(elements, func(element value.Value) bool { return element == v }))
	})
}

// nestArguments returns the ARRAY or ROW whose members are the arguments.
func nestArguments(_ *Env, args []value.Value) value.Value { return value.Nest(args) }

// compileElementAt compiles array[index]. An index outside the array gives NULL.
func compileElementAt(c *call) *Expr {
	if index, _ := c.args[1].AsConstant(); index.Valid && index.N < 1 {
		c.Fail("the first element is [1]", "an array has no element %d", index.N)
	}
	element := *c.args[0].Type.Member(0)
	return strictBinary(element, c.args[0], c.args[1], func(env *Env, array, index value.Value) value.Value {
		if index.N < 1 || index.N > int64(array.Len()) {
			return value.Value{}
		}
		return env.members(array)[index.N-1]
	})
}

// compileOnlyElement compiles ELEMENT(array), which is NULL for an empty array and fails for more than one element.
func compileOnlyElement(c *call) *Expr {
	return strictUnary(*c.args[0].Type.Member(0), c.args[0], func(env *Env, array value.Value) value.Value {
		switch array.Len() {
		case 0:
			return value.Value{}
		case 1:
			return env.members(array)[0]
		}
		return env.fail(c.Pos, "ELEMENT got an array of %d elements; write [1] to take the first", array.Len())
	})
}

// compileArrayJoin compiles ARRAY_JOIN(array, separator [, textForNull]). By default, NULL elements are left out.
func compileArrayJoin(c *call) *Expr {
	c.args[0] = c.cast(0, schema.ArrayOf(stringType))
	return c.simple(stringType, func(args []value.Value) value.Value {
		elements := args[0].Members(nil)
		for i := range elements {
			if !elements[i].Valid && len(args) == 3 {
				elements[i] = args[2]
			}
		}
		return value.Text(joinNonNull(elements, args[1].S))
	})
}

// arrayEdit is the input of a function that makes a new array from the elements of its array arguments.
type arrayEdit struct {
	elementType *schema.Type
	// elements holds the elements of all array arguments, in order. The function may change the slice.
	elements []value.Value
	// options holds the arguments that follow the arrays.
	options []value.Value
}

// defineArrayEdit adds a function whose signature starts with one or more arrays, and which returns an array of their
// common type.
func defineArrayEdit(name, signature string, edit func(arrayEdit) []value.Value) {
	define(name, signature, func(c *call) *Expr {
		arrays := slices.DeleteFunc(c.indexes(0, 1), func(i int) bool { return c.args[i].Type.Kind != schema.Array })
		t := c.unify(arrays...)
		return c.simple(t, func(args []value.Value) value.Value {
			input := arrayEdit{elementType: t.Member(0), options: args[len(arrays):]}
			for _, i := range arrays {
				input.elements = args[i].Members(input.elements)
			}
			return value.Nest(edit(input))
		})
	})
}

// distinct keeps the first occurrence of each element.
func (e arrayEdit) distinct() []value.Value {
	seen := map[value.Value]bool{}
	return slices.DeleteFunc(e.elements, func(v value.Value) bool {
		repeated := seen[v]
		seen[v] = true
		return repeated
	})
}

func (e arrayEdit) reverse() []value.Value {
	slices.Reverse(e.elements)
	return e.elements
}

// sort is ARRAY_SORT(array [, ascending]). NULL counts as the least element.
func (e arrayEdit) sort() []value.Value {
	slices.SortStableFunc(e.elements, func(a, b value.Value) int { return value.Compare(e.elementType, a, b) })
	if descending := len(e.options) == 1 && !e.options[0].True(); descending {
		return e.reverse()
	}
	return e.elements
}

// slice is ARRAY_SLICE(array, first [, last]). Both bounds are included, and a negative bound counts from the end.
func (e arrayEdit) slice() []value.Value {
	count := int64(len(e.elements))
	fromStart := func(index int64) int64 {
		if index < 0 {
			index += count + 1
		}
		return max(index, 1)
	}
	first := fromStart(e.options[0].N)
	last := count
	if len(e.options) == 2 {
		last = min(fromStart(e.options[1].N), count)
	}
	return e.elements[min(first-1, last):last]
}

// defineWithElement adds a function of an array and a single value, which may be NULL. The elements and the value are
// cast to their common type. If the result is an ARRAY, its elements have that type too.
func defineWithElement(name string, result schema.Type, f func(elements []value.Value, v value.Value) value.Value) {
	define(name, "array any", func(c *call) *Expr {
		element := Common(c.Pos, *c.args[0].Type.Member(0), c.args[1].Type)
		t := result
		if t.Kind == schema.Array {
			t = schema.ArrayOf(element)
		}
		args := []*Expr{c.cast(0, schema.ArrayOf(element)), c.cast(1, element)}
		return calledOnNull(t, args, func(_ *Env, args []value.Value) value.Value {
			array := args[0]
			return nullUnless(f(array.Members(nil), args[1].Stored()), array.Valid)
		})
	})
}
