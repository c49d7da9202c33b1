package plan

import (
	"slices"

	"merger/schema"
)

// Aggregate is GROUP BY. It gives a row for each group: the group's keys, and then a column for each call. Without
// keys it gives exactly one row, even if its input is empty. Without calls it is DISTINCT.
type Aggregate struct {
	Input Node
	// Keys lists columns of the input.
	Keys  []int
	Calls []AggregateCall
}

// AggregateCall is an aggregate function over one input column.
type AggregateCall struct {
	// Function is COUNT, SUM, MIN or MAX.
	Function string
	// Column is the index of the argument in the input row.
	Column int
	// Type is the type of the result.
	Type schema.Type
}

// Fields implements Node. A call's column is named after the call, as in SUM(amount).
func (a *Aggregate) Fields() (fields schema.Fields) {
	input := a.Input.Fields()
	for _, key := range a.Keys {
		fields = append(fields, input[key])
	}
	for _, call := range a.Calls {
		fields = append(fields, schema.Field{Name: call.Function + "(" + input[call.Column].Name + ")", Type: call.Type})
	}
	return fields
}

// Inputs implements Node.
func (a *Aggregate) Inputs() []Node { return []Node{a.Input} }

func (a *Aggregate) withInputs(inputs []Node) Node {
	copied := *a
	copied.Input = inputs[0]
	return &copied
}

func (a *Aggregate) describe(d *description) {
	d.name = "Aggregate"
	input := a.Input.Fields()
	if len(a.Keys) > 0 {
		d.list("by", d.columns(input, a.Keys))
	}
	var calls []string
	for _, call := range a.Calls {
		calls = append(calls, call.Function+"("+d.column(input, call.Column)+")")
	}
	d.list("calls", calls)
}

func (a *Aggregate) narrowed(used []bool) (Node, []int) {
	needed := alsoMarked(make([]bool, len(a.Input.Fields())), a.Keys)
	kept := a.keyPlaces()
	var calls []AggregateCall
	for i, call := range a.Calls {
		if place := len(a.Keys) + i; used[place] {
			kept = append(kept, place)
			calls = append(calls, call)
			needed[call.Column] = true
		}
	}
	input := narrow(a.Input, needed)
	for i := range calls {
		calls[i].Column = input.place(calls[i].Column)
	}
	narrowed := a.withInputs([]Node{input.input}).(*Aggregate)
	narrowed.Keys = input.places(a.Keys)
	narrowed.Calls = calls
	return narrowed, kept
}

// keyPlaces returns the indexes of the keys in the operator's own row.
func (a *Aggregate) keyPlaces() []int {
	places := slices.Clone(a.Keys)
	for i := range places {
		places[i] = i
	}
	return places
}

func (a *Aggregate) retracts() bool { return len(a.Calls) > 0 || Retracts(a.Input) }

func (a *Aggregate) uniqueKeys() [][]int {
	keys := [][]int{a.keyPlaces()}
	// GROUP BY id, name has the key id if its input has.
	return append(keys, projectKeys(UniqueKeys(a.Input), columnsAt(a.Input.Fields(), a.Keys))...)
}
