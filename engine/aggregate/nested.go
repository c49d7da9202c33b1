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

// In an aggregate function, the total is the result so far, and a step combines the total with one more input. A
// retraction is an input that takes rows back. A history is a column's stored inputs, from which the total is computed
// again if an input arrives out of order. An item is one nested row of such an input, and to prune a history is to drop
// the items that can no longer affect the total.

var errNullNestedKey = errors.New("a nested key holds a null, and 'nested-key-null-strategy' is error")

const noRowLimit = math.MaxInt32

// nestedTable treats an ARRAY of ROW as a table, for nested_update and nested_partial_update. If the table has a key,
// its rows are kept sorted by that key.
type nestedTable struct {
	fields schema.Fields
	// key lists the indexes of the fields of 'nested-key'. It may be empty.
	key      []int
	keyOrder seqgroup.Order
	// nullKeyStrategy says what to do with a row whose key holds a null: "merge", "ignore" or "error".
	nullKeyStrategy string
	// sequence is the order of 'nested-sequence-field'.
	sequence seqgroup.Order
	// rowLimit is 'count-limit'.
	rowLimit int
}

// newNestedTable returns nil if the type is not an ARRAY of ROW.
func newNestedTable(dataType *schema.Type, options *option.Reader) *nestedTable {
	if dataType.Kind != schema.Array || dataType.Member(0).Kind != schema.Row {
		return nil
	}
	n := &nestedTable{fields: dataType.Member(0).Fields, rowLimit: noRowLimit}
	n.key = n.readFieldList(options, "nested-key")
	n.keyOrder = seqgroup.Order{}.Then(n.fields, n.key, false)
	n.nullKeyStrategy = options.Enum("nested-key-null-strategy", "merge", "ignore", "error")
	for _, needsKey := range []string{"nested-sequence-field", "nested-key-null-strategy"} {
		if len(n.key) == 0 && options.Has(needsKey) {
			options.Fail(needsKey, "add the column's nested-key option", "needs a nested key")
		}
	}
	return n
}

// readFieldList returns the indexes of the nested fields that an option names.
func (n *nestedTable) readFieldList(options *option.Reader, key string) []int {
	names := options.List(key, ",")
	for _, name := range names {
		if n.fields.Index(name) < 0 {
			options.Fail(key, suggest.Hint(name, n.fields.Names()), "names %s, which the nested rows lack", name)
			return nil
		}
	}
	return n.fields.Indexes(names)
}

func bindNestedUpdate(dataType *schema.Type, options *option.Reader) *function {
	n := newNestedTable(dataType, options)
	if n == nil {
		return nil
	}
	n.rowLimit = int(options.Int("count-limit", noRowLimit, 0, noRowLimit))
	if len(n.key) == 0 {
		add := memberStep(n.appendRows)
		return &function{start: addToEmpty(add), add: add, retract: memberStep(removeEqualRows), join: n.join}
	}
	n.sequence = seqgroup.Order{}.Then(n.fields, n.readFieldList(options, "nested-sequence-field"), false)
	add := n.upsertStep(n.newerRow)
	bound := &function{start: addToEmpty(add), add: add, retract: n.keyedStep(deleteRow), join: n.join}
	// Under a limit, any earlier row can decide whether a later row gets in, so the history cannot be pruned.
	if n.rowLimit == noRowLimit {
		bound.prune = itemPruner{membersPerItem: 1, keyOf: n.keyOf, isObsolete: n.isReplaced}.prune
	}
	return bound
}

func bindNestedPartialUpdate(dataType *schema.Type, options *option.Reader) *function {
	n := newNestedTable(dataType, options)
	if n == nil {
		return nil
	}
	if len(n.key) == 0 {
		options.Fail("nested-key", "list the fields that identify a nested row",
			"is missing, and nested_partial_update needs it")
	}
	add := n.upsertStep(overlay)
	pruner := itemPruner{membersPerItem: 1, keyOf: n.keyOf, isObsolete: isOverlaid}
	return &function{start: addToEmpty(add), add: add, join: n.join, prune: pruner.prune}
}

// appendRows adds rows to a table that has no key, up to the limit.
func (n *nestedTable) appendRows(rows, added []value.Value) []value.Value {
	for _, row := range added {
		if row.Valid && len(rows) < n.rowLimit {
			rows = append(rows, row)
		}
	}
	return rows
}

func removeEqualRows(rows, retracted []value.Value) []value.Value {
	return slices.DeleteFunc(rows, func(row value.Value) bool { return slices.Contains(retracted, row) })
}

// sortedRows returns the rows of a total, sorted by key and without null rows. A total that an UPDATE has set, or that
// Paimon has written, may be in any order.
func (n *nestedTable) sortedRows(total value.Value) []value.Value {
	rows := slices.DeleteFunc(total.Members(nil), func(row value.Value) bool { return !row.Valid })
	var aFields, bFields []value.Value
	slices.SortStableFunc(rows, func(a, b value.Value) int {
		aFields = a.Members(aFields[:0])
		bFields = b.Members(bFields[:0])
		return n.keyOrder.Compare(aFields, bFields)
	})
	return rows
}

// join concatenates the rows of several inputs. Where only the order among the rows of one key matters, it sorts the
// rows by key, so that inserting them moves few other rows.
func (n *nestedTable) join(inputs []value.Value) (value.Value, error) {
	rows, err := concatenateMembers(inputs)
	if len(n.key) == 0 || n.rowLimit != noRowLimit {
		return rows, err
	}
	return value.Nest(n.sortedRows(rows)), err
}

// rowChange applies one input row to the sorted rows of a table. If found, rows[index] has the input row's key.
// Otherwise index is where that key belongs.
type rowChange func(rows []value.Value, index int, found bool, row value.Value) []value.Value

// keyedStep returns a step that calls change for each row of the input. The step leaves a null total null.
func (n *nestedTable) keyedStep(change rowChange) step {
	compareKeys := func(stored value.Value, fields []value.Value) int {
		return n.keyOrder.Compare(stored.Members(make([]value.Value, 0, len(fields))), fields)
	}
	return func(total, input value.Value) (value.Value, error) {
		if !total.Valid {
			return total, nil
		}
		rows := n.sortedRows(total)
		for _, row := range input.Members(nil) {
			if !row.Valid {
				continue
			}
			fields := row.Members(nil)
			keyHasNull := slices.ContainsFunc(n.key, func(field int) bool { return !fields[field].Valid })
			if keyHasNull && n.nullKeyStrategy == "error" {
				return total, errNullNestedKey
			}
			if keyHasNull && n.nullKeyStrategy == "ignore" {
				continue
			}
			index, found := slices.BinarySearchFunc(rows, fields, compareKeys)
			rows = change(rows, index, found, row)
		}
		return value.Nest(rows), nil
	}
}

// upsertStep returns a step that inserts the rows of new keys, up to the limit, and combines the rows of known keys.
func (n *nestedTable) upsertStep(combine func(stored, row value.Value) value.Value) step {
	return n.keyedStep(func(rows []value.Value, index int, found bool, row value.Value) []value.Value {
		if found {
			rows[index] = combine(rows[index], row)
		} else if len(rows) < n.rowLimit {
			rows = slices.Insert(rows, index, row)
		}
		return rows
	})
}

func deleteRow(rows []value.Value, index int, found bool, _ value.Value) []value.Value {
	if found {
		return slices.Delete(rows, index, index+1)
	}
	return rows
}

// replaces reports whether a row replaces the stored row of its key. It does unless its nested sequence is lower.
func (n *nestedTable) replaces(row, stored value.Value) bool {
	return n.sequence.Compare(row.Members(nil), stored.Members(nil)) >= 0
}

func (n *nestedTable) newerRow(stored, row value.Value) value.Value {
	if n.replaces(row, stored) {
		return row
	}
	return stored
}

// overlay returns the stored row, with each field replaced that is not null in the other row.
func overlay(stored, row value.Value) value.Value {
	fields := stored.Members(nil)
	for i, field := range row.Members(nil) {
		if field.Valid {
			fields[i] = field
		}
	}
	return value.Nest(fields)
}

// keyOf returns the key of an item in a history, or "" for a null row.
func (n *nestedTable) keyOf(members []value.Value) string {
	if !members[0].Valid {
		return ""
	}
	return n.keyOrder.Stamp(members[0].Members(nil))
}

// isReplaced reports whether a row in the history of nested_update is null, or is retracted or replaced by a newer row.
func (n *nestedTable) isReplaced(older item, newer []item) bool {
	if !older.members[0].Valid {
		return true
	}
	return slices.ContainsFunc(newer, func(newerItem item) bool {
		if newerItem.retract || n.sequence.IsArrival() {
			return true
		}
		// A newer row never makes a retraction obsolete. Without the retraction, the row that it removed would win
		// against a newer row with a lower nested sequence.
		return !older.retract && n.replaces(newerItem.members[0], older.members[0])
	})
}

// isOverlaid reports whether a row in the history of nested_partial_update is null, or has no value in any field that
// all newer rows of its key leave null.
func isOverlaid(older item, newer []item) bool {
	if !older.members[0].Valid {
		return true
	}
	if len(newer) == 0 {
		return false
	}
	combined := newer[0].members[0]
	for _, newerItem := range newer[1:] {
		combined = overlay(newerItem.members[0], combined)
	}
	return overlay(older.members[0], combined) == combined
}
