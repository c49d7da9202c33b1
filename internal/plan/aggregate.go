package plan

import (
	"slices"
	"time"

	"merger/internal/sql"
	"merger/internal/value"
	"merger/schema"
)

// Aggregate is GROUP BY. It gives a row for each group: the group's keys, and then a column for each call. Without
// keys it gives exactly one row, even if its input is empty. Without calls it is DISTINCT.
type Aggregate struct {
	Input Node
	// Keys lists columns of the input.
	Keys  []int
	Calls []AggregateCall
	// TTL is how long a group is kept after its last change, as in Join.TTLs.
	TTL time.Duration
}

// AggregateCall is a call of an aggregate function. Its columns are those of the input.
type AggregateCall struct {
	// At is the call's place in the script.
	At sql.Pos
	// Function is a name that package accumulate knows, such as SUM.
	Function string
	// Arguments has one column, except for COUNT, which takes any number, and for JSON_OBJECTAGG, which takes a key and
	// a value. The elements and values of the JSON functions are JSON text.
	Arguments  []int
	IsDistinct bool
	// Filters lists BOOLEAN columns. The call takes only the rows in which these are TRUE.
	Filters []int
	// OrderBy orders the members of a list, and the rows for FIRST_VALUE and LAST_VALUE. Rows that tie are in the order
	// of their ids, or, with IsDistinct, of their values.
	OrderBy []SortKey
	// KeepsNulls makes a list take a value that is NULL. All other calls skip it.
	KeepsNulls bool
	// Separator is that of LISTAGG.
	Separator string
	// Type is the type of the result.
	Type schema.Type
}

// OverNoRows returns the call's result for a group without rows.
func (c *AggregateCall) OverNoRows() value.Value {
	switch c.Function {
	case "COUNT":
		return value.Int(0)
	case "JSON_ARRAYAGG":
		return value.Text("[]")
	case "JSON_OBJECTAGG":
		return value.Text("{}")
	}
	return value.Value{}
}

// DependsOnOrder reports whether the order of the rows' ids can change the call's result.
func (c *AggregateCall) DependsOnOrder() bool {
	return !c.IsDistinct && TakesOrder(c.Function)
}

// TakesOrder reports whether an aggregate function can have ORDER BY.
func TakesOrder(function string) bool {
	return slices.Contains([]string{"LISTAGG", "ARRAY_AGG", "JSON_ARRAYAGG", "FIRST_VALUE", "LAST_VALUE"}, function)
}

// Fields implements Node. A call's column is named after the call, as in SUM(amount).
func (a *Aggregate) Fields() (fields schema.Fields) {
	input := a.Input.Fields()
	for _, key := range a.Keys {
		fields = append(fields, input[key])
	}
	for _, call := range a.Calls {
		fields = append(fields, schema.Field{Name: call.describe(&description{}, input), Type: call.Type})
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
		calls = append(calls, call.describe(d, input))
	}
	d.list("calls", calls)
	if d.forHash && Retracts(a.Input) {
		d.add("retracting") // Such an input needs other state.
	}
}

// describe returns the call in SQL.
func (c *AggregateCall) describe(d *description, input schema.Fields) string {
	text := commaSeparated(d.columns(input, c.Arguments))
	if len(c.Arguments) == 0 {
		text = "*"
	}
	if c.IsDistinct {
		text = "DISTINCT " + text
	}
	if c.Function == "LISTAGG" {
		text += ", " + sql.QuoteText(c.Separator)
	}
	if c.KeepsNulls {
		text += " RESPECT NULLS"
	}
	if len(c.OrderBy) > 0 {
		text += " ORDER BY " + commaSeparated(d.sortKeys(input, c.OrderBy))
	}
	text = c.Function + "(" + text + ")"
	for _, filter := range c.Filters {
		text += " FILTER (WHERE " + d.column(input, filter) + ")"
	}
	if d.forHash {
		text += " " + c.Type.String()
	}
	return text
}

func (a *Aggregate) narrowed(used []bool) (Node, []int) {
	needed := slices.Clone(a.Keys)
	kept := a.keyPlaces()
	var calls []AggregateCall
	for i, call := range a.Calls {
		if place := len(a.Keys) + i; used[place] {
			kept = append(kept, place)
			calls = append(calls, call)
			needed = slices.Concat(needed, call.Arguments, call.Filters, columnsOfSortKeys(call.OrderBy))
		}
	}
	input := narrow(a.Input, alsoMarked(make([]bool, len(a.Input.Fields())), needed))
	for i := range calls {
		call := &calls[i]
		call.Arguments = input.places(call.Arguments)
		call.Filters = input.places(call.Filters)
		call.OrderBy = input.sortKeys(call.OrderBy)
	}
	narrowed := a.withInputs([]Node{input.input}).(*Aggregate)
	narrowed.Keys = input.places(a.Keys)
	narrowed.Calls = calls
	return narrowed, kept
}

// keyPlaces returns the indexes of the keys in the operator's own row.
func (a *Aggregate) keyPlaces() []int {
	places := make([]int, len(a.Keys))
	for i := range places {
		places[i] = i
	}
	return places
}

func (a *Aggregate) retracts() bool { return len(a.Calls) > 0 }

func (a *Aggregate) uniqueKeys(ofInputs [][][]int) [][]int {
	keys := append(a.windowKeys(), a.keyPlaces())
	// GROUP BY id, name has the key id if its input has.
	return append(keys, projectKeys(ofInputs[0], columnsAt(a.Input.Fields(), a.Keys))...)
}
