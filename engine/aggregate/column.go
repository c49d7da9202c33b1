// Package aggregate holds Paimon's aggregate functions, made to follow the sequence of events and not their arrival.
// It does no I/O, and a Column may be shared between goroutines.
//
// A function is written as a step that takes its inputs in order. A column whose events can arrive out of order keeps
// just enough hidden state to give the same answer anyway:
//
//   - nothing, if the step commutes, as sum and max do;
//   - one stamp, if the function picks one input, as first_value does;
//   - otherwise a history of the inputs that can still matter, which is folded again after each event.
package aggregate

import (
	"fmt"
	"maps"
	"slices"

	"merger/engine/aggregate/sketch"
	"merger/engine/seqgroup"
	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/value"
	"merger/schema"
)

type step func(total, input value.Value) (value.Value, error)

// function is an aggregate bound to a type. Its steps see no nulls: a null input changes nothing.
type function struct {
	// start gives the value of the first input. Without it, the input is taken as it is.
	start func(input value.Value) (value.Value, error)
	add   step
	// retract is nil if the function cannot take an input back. Its total may be null.
	retract  step
	commutes bool
	// pick, if set, replaces the steps.
	pick *pick
	// prune drops the inputs that can never again matter, whatever arrives later.
	prune func(history []entry) []entry
	// sensitive says what lets the order of arrival show in the result.
	sensitive string
}

// builder binds a function to a column. Options are read below fields.NAME. It returns nil for an unfit type.
type builder struct {
	takes string
	build func(t *schema.Type, options *option.Reader) *function
}

var builders = map[string]builder{
	"sum":                    {"a number", buildSum},
	"product":                {"a number", buildProduct},
	"max":                    {"a type that is not nested", buildExtreme(1)},
	"min":                    {"a type that is not nested", buildExtreme(-1)},
	"bool_and":               {"BOOLEAN", buildLogic(-1)},
	"bool_or":                {"BOOLEAN", buildLogic(1)},
	"last_value":             {"", buildPick(pick{last: true, nulls: true})},
	"last_non_null_value":    {"", buildPick(pick{last: true})},
	"first_value":            {"", buildPick(pick{nulls: true})},
	"first_non_null_value":   {"", buildPick(pick{})},
	"first_not_null_value":   {"", buildPick(pick{})},
	"listagg":                {"STRING", buildListagg},
	"collect":                {"an ARRAY", buildCollect},
	"merge_map":              {"a MAP", buildMergeMap},
	"merge_map_with_keytime": {"a MAP whose values are ROWs of two or more fields", buildKeytime},
	"nested_update":          {"an ARRAY of ROW", buildNestedUpdate},
	"nested_partial_update":  {"an ARRAY of ROW", buildNestedPartialUpdate},
	"rbm32":                  {"BYTES", buildUnion(sketch.Roaring32, "RoaringBitmap", "")},
	"rbm64":                  {"BYTES", buildUnion(sketch.Roaring64, "Roaring64Bitmap", "")},
	"hll_sketch":             {"BYTES", buildUnion(sketch.HLL, "HLL sketch", "the sketch's bytes, and its estimate within its error")},
	"theta_sketch":           {"BYTES", buildUnion(sketch.Theta, "compact theta sketch", "")},
}

// Spec says how a column is aggregated.
type Spec struct {
	Function string
	// Key is the option that named the function.
	Key   string
	Field *schema.Field
	// Options holds all of the table's options.
	Options *option.Reader
	Order   seqgroup.Order
	// Erasable means that a late removal of the row can void the inputs before it.
	Erasable bool
	// IgnoreRetract overrides the column's option of that name.
	IgnoreRetract bool
}

// Column aggregates one column.
type Column struct {
	function
	name          string
	order         seqgroup.Order
	ignoreRetract bool
	keepsHistory  bool
	// tuning holds the options that decide what a history is worth.
	tuning string
}

// Cell is a column's value and the hidden state behind it.
type Cell struct {
	Value  value.Value
	Hidden string
}

// Input is one event's contribution.
type Input struct {
	Value   value.Value
	Retract bool
	// Absent marks a field that the event left out, as opposed to one that is null.
	Absent bool
	// Stamp is the event's place in the column's order. It may be empty unless the column is Stateful.
	Stamp string
}

// New binds a function to a column. A fault is left in spec.Options, and the result is then nil.
func New(spec Spec) *Column {
	b, known := builders[spec.Function]
	if !known {
		spec.Options.Fail(spec.Key, suggest.Hint(spec.Function, slices.Sorted(maps.Keys(builders))),
			"names the unknown function %s", spec.Function)
		return nil
	}
	options := spec.Options.Under("fields." + spec.Field.Name + ".")
	f := b.build(&spec.Field.Type, options)
	if f == nil {
		spec.Options.Fail(spec.Key, spec.Function+" takes "+b.takes,
			"applies %s to the column %s, which is %s", spec.Function, spec.Field.Name, spec.Field.Type)
		return nil
	}
	c := &Column{function: *f, name: spec.Function, order: spec.Order}
	c.tuning = options.String("list-agg-delimiter", ",") + "\n" + options.String("count-limit", "")
	c.ignoreRetract = options.Bool("ignore-retract") || spec.IgnoreRetract
	if !spec.Order.IsArrival() {
		c.keepsHistory = (!f.commutes && f.pick == nil) || (spec.Erasable && (f.pick == nil || !f.pick.last))
		if spec.Erasable {
			c.prune = nil
		}
	}
	return c
}

// Stateful reports whether the column keeps hidden state, and so needs stamps.
func (c *Column) Stateful() bool {
	return c.keepsHistory || (c.pick != nil && (!c.pick.last || !c.order.IsArrival()))
}

// IsPlain reports whether the column just shows its newest input, as a group's member without a function does.
func (c *Column) IsPlain() bool {
	return c.pick != nil && c.pick.last && c.pick.nulls && !c.ignoreRetract
}

// TakesBack reports whether a retraction concerns the column, and whether it then needs the very value that was added.
func (c *Column) TakesBack() (changes, needsValue bool) {
	return !c.ignoreRetract, !c.ignoreRetract && (c.pick == nil || !c.pick.last)
}

// Name returns the function's name.
func (c *Column) Name() string { return c.name }

// Commutes reports whether the order of inputs plays no part.
func (c *Column) Commutes() bool { return c.commutes }

// Sensitive says what lets the order of arrival show in the column although events have distinct sequences, or "".
func (c *Column) Sensitive() string { return c.sensitive }

// Apply returns the cell after one more input.
func (c *Column) Apply(cell Cell, in Input) (Cell, error) {
	switch {
	case in.Retract && c.ignoreRetract:
		return cell, nil
	case in.Retract && c.retract == nil && (c.pick == nil || !c.pick.last):
		return cell, fmt.Errorf("%s cannot take back a value; to let it pass over retractions, "+
			"set 'fields.<column>.ignore-retract' = 'true'", c.name)
	case c.pick == nil && !in.Value.Valid, c.pick != nil && !c.pick.counts(in):
		return cell, nil
	case c.keepsHistory:
		return c.record(cell, entry{in.Stamp, in.Retract, in.Value.Stored()})
	case c.pick != nil:
		return c.choose(cell, in), nil
	}
	total, err := c.next(cell.Value, in.Value, in.Retract)
	return Cell{Value: total}, err
}

func (f *function) next(total, input value.Value, retract bool) (value.Value, error) {
	switch {
	case retract:
		return f.retract(total, input)
	case total.Valid:
		return f.add(total, input)
	case f.start != nil:
		return f.start(input)
	}
	return input, nil
}

// Erase returns the cell without the inputs up to stamp. The column must be Erasable.
func (c *Column) Erase(cell Cell, stamp string) (Cell, error) {
	if c.keepsHistory {
		history := c.history(cell)
		return c.replay(history[c.countUpTo(history, stamp):])
	}
	if c.order.CompareStamps(cell.Hidden, stamp) > 0 {
		return cell, nil
	}
	return Cell{}, nil
}

// Assign returns a cell that shows v, as if v were the sum of all inputs up to stamp.
func (c *Column) Assign(cell Cell, v value.Value, stamp string) Cell {
	switch {
	case c.keepsHistory && (v.Valid || c.pick != nil):
		return Cell{v, encodeHistory([]entry{{stamp: stamp, input: v}})}
	case c.keepsHistory, !c.Stateful():
		return Cell{Value: v}
	case cell.Hidden != "" && !c.pick.last:
		return Cell{v, cell.Hidden}
	}
	return Cell{v, stamp}
}
