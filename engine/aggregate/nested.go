package aggregate

import (
	"errors"
	"math"
	"slices"

	"merger/engine/seqgroup"
	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/value"
	"merger/schema"
)

var errNullNestedKey = errors.New("a nested key holds a null, and 'nested-key-null-strategy' is error")

// nestedTable is an ARRAY of ROW that is treated as a table. With a key, its rows are kept in key order.
type nestedTable struct {
	fields   schema.Fields
	key      []int
	keyOrder seqgroup.Order
	nullKeys string
	limit    int
}

func newNestedTable(t *schema.Type, options *option.Reader) *nestedTable {
	if t.Kind != schema.Array || t.Member(0).Kind != schema.Row {
		return nil
	}
	n := &nestedTable{fields: t.Member(0).Fields, limit: math.MaxInt32}
	n.key = n.columns(options, "nested-key")
	n.keyOrder = n.keyOrder.Then(n.fields, n.key, false)
	n.nullKeys = options.Enum("nested-key-null-strategy", "merge", "ignore", "error")
	for _, needsKey := range []string{"nested-sequence-field", "nested-key-null-strategy"} {
		if len(n.key) == 0 && options.Has(needsKey) {
			options.Fail(needsKey, "add the column's nested-key option", "needs a nested key")
		}
	}
	return n
}

func (n *nestedTable) columns(options *option.Reader, key string) []int {
	names := options.List(key, ",")
	for _, name := range names {
		if n.fields.Index(name) < 0 {
			options.Fail(key, suggest.Hint(name, n.fields.Names()), "names %s, which the nested rows lack", name)
			return nil
		}
	}
	return n.fields.Indexes(names)
}

func (n *nestedTable) keyOf(members []value.Value) string {
	if !members[0].Valid {
		return ""
	}
	return n.keyOrder.Stamp(members[0].Members(nil))
}

// inOrder returns a table's rows by key. One that an UPDATE has set, or that Paimon has written, has them in any order.
func (n *nestedTable) inOrder(table value.Value) []value.Value {
	rows := slices.DeleteFunc(table.Members(nil), func(row value.Value) bool { return !row.Valid })
	var x, y []value.Value
	slices.SortStableFunc(rows, func(a, b value.Value) int {
		x = a.Members(x[:0])
		y = b.Members(y[:0])
		return n.keyOrder.Compare(x, y)
	})
	return rows
}

// edit returns a step that calls change for each usable row of the input, with the place of its key in rows.
func (n *nestedTable) edit(change func(rows []value.Value, at int, found bool, row value.Value) []value.Value) step {
	return func(total, input value.Value) (value.Value, error) {
		if !total.Valid {
			return total, nil
		}
		rows := n.inOrder(total)
		order := func(stored value.Value, fields []value.Value) int {
			return n.keyOrder.Compare(stored.Members(make([]value.Value, 0, len(fields))), fields)
		}
		for _, row := range input.Members(nil) {
			if !row.Valid {
				continue
			}
			fields := row.Members(nil)
			if n.nullKeys != "merge" && slices.ContainsFunc(n.key, func(i int) bool { return !fields[i].Valid }) {
				if n.nullKeys == "error" {
					return total, errNullNestedKey
				}
				continue
			}
			at, found := slices.BinarySearchFunc(rows, fields, order)
			rows = change(rows, at, found, row)
		}
		return value.Nest(rows), nil
	}
}

// upsert returns a step that adds new keys up to the limit, and combines the rows of known ones.
func (n *nestedTable) upsert(combine func(stored, row value.Value) value.Value) step {
	return n.edit(func(rows []value.Value, at int, found bool, row value.Value) []value.Value {
		if found {
			rows[at] = combine(rows[at], row)
		} else if len(rows) < n.limit {
			rows = slices.Insert(rows, at, row)
		}
		return rows
	})
}

func buildNestedUpdate(t *schema.Type, options *option.Reader) *function {
	n := newNestedTable(t, options)
	if n == nil {
		return nil
	}
	n.limit = int(options.Int("count-limit", math.MaxInt32, 0, math.MaxInt32))
	if len(n.key) == 0 {
		return n.listed()
	}
	sequence := seqgroup.Order{}.Then(n.fields, n.columns(options, "nested-sequence-field"), false)
	replaces := func(row, stored value.Value) bool {
		return sequence.Compare(row.Members(nil), stored.Members(nil)) >= 0
	}
	f := &function{
		add: n.upsert(func(stored, row value.Value) value.Value {
			if replaces(row, stored) {
				return row
			}
			return stored
		}),
		retract: n.edit(func(rows []value.Value, at int, found bool, _ value.Value) []value.Value {
			if found {
				return slices.Delete(rows, at, at+1)
			}
			return rows
		}),
	}
	f.start = fromEmpty(f.add)
	// Under a limit, whether a row got in depends on every row before it.
	if n.limit < math.MaxInt32 {
		return f
	}
	f.prune = pruneItems(1, n.keyOf, func(old item, newer []item) bool {
		return old.key == "" || slices.ContainsFunc(newer, func(it item) bool {
			return it.retract || sequence.IsArrival() || (!old.retract && replaces(it.members[0], old.members[0]))
		})
	})
	return f
}

// listed is nested_update without a key.
func (n *nestedTable) listed() *function {
	f := &function{
		add: editing(func(rows, added []value.Value) []value.Value {
			for _, row := range added {
				if row.Valid && len(rows) < n.limit {
					rows = append(rows, row)
				}
			}
			return rows
		}),
		retract: editing(func(rows, retracted []value.Value) []value.Value {
			return slices.DeleteFunc(rows, func(row value.Value) bool { return slices.Contains(retracted, row) })
		}),
	}
	f.start = fromEmpty(f.add)
	return f
}

func buildNestedPartialUpdate(t *schema.Type, options *option.Reader) *function {
	n := newNestedTable(t, options)
	if n == nil {
		return nil
	}
	if len(n.key) == 0 {
		options.Fail("nested-key", "list the fields that identify a nested row", "is missing, and nested_partial_update needs it")
	}
	add := n.upsert(overlay)
	return &function{start: fromEmpty(add), add: add, prune: pruneItems(1, n.keyOf, func(old item, newer []item) bool {
		if old.key == "" || len(newer) == 0 {
			return old.key == ""
		}
		covered := newer[0].members[0]
		for _, it := range newer[1:] {
			covered = overlay(it.members[0], covered)
		}
		return overlay(old.members[0], covered) == covered
	})}
}

// overlay returns stored with the fields of row that are not null.
func overlay(stored, row value.Value) value.Value {
	fields := stored.Members(nil)
	for i, v := range row.Members(nil) {
		if v.Valid {
			fields[i] = v
		}
	}
	return value.Nest(fields)
}
