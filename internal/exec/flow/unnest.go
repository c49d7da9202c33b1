package flow

import (
	"merger/internal/plan"
	"merger/internal/value"
	"merger/schema"
)

// unnesting gives a row once for each member of one of its columns. It stores nothing, since a change carries its old
// row. An output row's id is the input row's id followed by the member's number, so an update changes only the rows of
// the members that differ.
type unnesting struct {
	node *plan.Unnest
	// inputWidth is the number of the input's columns.
	inputWidth int
	// valuesPerMember is 2 for a MAP, and 1 for an ARRAY.
	valuesPerMember int
	// hasRows is set if the members are ROW values, whose fields become columns.
	hasRows bool
	next    Receiver

	// These are reused for each change.
	oldRows, newRows unnestedRow
	output           Change
}

// unnestedRow holds the members of one input row.
type unnestedRow struct {
	// values has the elements of an ARRAY, or the keys and values of a MAP, alternating.
	values []value.Value
	// count is the number of output rows.
	count int
	// row is the output row, which starts with the input row.
	row []value.Value
}

func newUnnesting(node *plan.Unnest, next Receiver) Receiver {
	input := node.Input.Fields()
	u := &unnesting{node: node, inputWidth: len(input), valuesPerMember: 1, next: next}
	if collection := &input[node.Column].Type; collection.Kind == schema.Map {
		u.valuesPerMember = 2
	} else {
		u.hasRows = collection.Member(0).Kind == schema.Row
	}
	u.oldRows.row = make([]value.Value, len(node.Fields()))
	u.newRows.row = make([]value.Value, len(node.Fields()))
	return u
}

func (u *unnesting) Receive(change *Change) error {
	u.load(&u.oldRows, change.Old)
	u.load(&u.newRows, change.New)
	output := &u.output
	for index := range max(u.oldRows.count, u.newRows.count) {
		output.Old = u.rowAt(&u.oldRows, index)
		output.New = u.rowAt(&u.newRows, index)
		if isSameRow(output.Old, output.New) {
			continue
		}
		output.ID = value.AppendSortableInt(append(output.ID[:0], change.ID...), int64(index))
		if err := u.next.Receive(output); err != nil {
			return err
		}
	}
	return nil
}

// load reads the members of an input row, which may be nil.
func (u *unnesting) load(into *unnestedRow, input []value.Value) {
	into.count = 0
	if input == nil {
		return
	}
	copy(into.row, input)
	into.values = input[u.node.Column].Members(into.values[:0])
	into.count = len(into.values) / u.valuesPerMember
	if u.node.IsOuter {
		into.count = max(into.count, 1)
	}
}

// rowAt returns the output row for the member at an index, or nil if there is none.
func (u *unnesting) rowAt(from *unnestedRow, index int) []value.Value {
	if index >= from.count {
		return nil
	}
	added := from.row[u.inputWidth:]
	clear(added)
	if len(from.values) == 0 {
		return from.row
	}
	member := from.values[index*u.valuesPerMember:][:u.valuesPerMember]
	if u.hasRows {
		member[0].Members(added[:0]) // This fills added.
	} else {
		copy(added, member)
	}
	if u.node.GivesOrdinal {
		added[len(added)-1] = value.Int(int64(index + 1))
	}
	return from.row
}

func (u *unnesting) Flush() error { return u.next.Flush() }
