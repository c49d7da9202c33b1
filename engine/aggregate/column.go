package aggregate

import (
	"fmt"
	"maps"
	"slices"

	"merger/engine/seqgroup"
	"merger/internal/base/option"
	"merger/internal/base/suggest"
	"merger/internal/value"
	"merger/schema"
)

// An event is a row on its way to a table, and gives one input to each aggregated column of its key's row. A retraction
// is an event that takes an earlier input back. Inputs count in the order of their events' sequence fields, whose
// encoded values are called a stamp, and an input is late if it arrives after one with a higher stamp. To handle late
// inputs, a column may store hidden state beside its value: one stamp, or a history, which is the inputs with their
// stamps.

// Spec says how a column is aggregated.
type Spec struct {
	// Function is the function's name, such as "sum".
	Function string
	// OptionKey is the key of the table option that names the function, for error messages.
	OptionKey string
	Field     *schema.Field
	// Options holds all of the table's options.
	Options *option.Reader
	// Order has the sequence fields that order the column's inputs.
	Order seqgroup.Order
	// Erasable is set if Erase may be called: a delete that arrives late then removes only the inputs whose stamps are
	// at most its own.
	Erasable bool
	// IgnoreRetract makes the column ignore retractions, even without the option 'fields.NAME.ignore-retract'.
	IgnoreRetract bool
}

// Column is the aggregate function of one column of a table. It holds no values: the caller keeps a Cell for each row.
type Column struct {
	function
	name          string
	order         seqgroup.Order
	ignoreRetract bool
	// keepsInputs is set if it is the table's options that make the column ignore retractions.
	keepsInputs bool
	// keepsHistory is set if a cell's hidden state is a history of inputs. Otherwise that state is a stamp, or empty.
	keepsHistory bool
	// historyOptions joins the options that decide which result a history gives. If a change of the schema alters them,
	// the stored histories are dropped.
	historyOptions string
}

// Cell is a column's value in one row, and the hidden state behind that value. The zero Cell has had no input.
type Cell struct {
	Value  value.Value
	Hidden string
}

// Input is what one event gives to a column.
type Input struct {
	Value value.Value
	// Retract is set if the event takes the value back.
	Retract bool
	// Absent is set if the event left the field out, as opposed to giving null.
	Absent bool
	// Stamp is the event's stamp in the column's order. It may be empty unless the column NeedsStamps.
	Stamp string
}

// New binds a function to a column. If the spec is wrong, New records an error in spec.Options, and may return nil.
func New(spec Spec) *Column {
	definition, known := definitions[spec.Function]
	if !known {
		hint := suggest.Hint(spec.Function, slices.Sorted(maps.Keys(definitions)))
		spec.Options.Fail(spec.OptionKey, hint, "names the unknown function %s", spec.Function)
		return nil
	}
	options := spec.Options.Under("fields." + spec.Field.Name + ".")
	bound := definition.bind(&spec.Field.Type, options)
	if bound == nil {
		spec.Options.Fail(spec.OptionKey, spec.Function+" takes "+definition.takes,
			"applies %s to the column %s, which is %s", spec.Function, spec.Field.Name, spec.Field.Type)
		return nil
	}
	c := &Column{function: *bound, name: spec.Function, order: spec.Order}
	c.historyOptions = options.String("list-agg-delimiter", ",") + "\n" + options.String("count-limit", "")
	c.keepsInputs = options.Bool("ignore-retract")
	c.ignoreRetract = c.keepsInputs || spec.IgnoreRetract
	switch {
	case spec.Order.IsArrival():
		// No input can be late.
	case spec.Erasable:
		// Erasing the older inputs can make any newer input count again, unless only the newest input ever counts.
		c.keepsHistory = !c.picksNewest()
		c.prune = nil
	default:
		c.keepsHistory = !c.commutative && c.pick == nil
	}
	return c
}

// Name returns the function's name.
func (c *Column) Name() string { return c.name }

// NeedsStamps reports whether the column keeps hidden state, for which each input must have its stamp.
func (c *Column) NeedsStamps() bool {
	if c.picksNewest() {
		return !c.order.IsArrival()
	}
	return c.keepsHistory || c.pick != nil
}

// IsPlain reports whether the column always shows its newest input, null or not. A column that the table lists in a
// sequence-group option does the same without any function.
func (c *Column) IsPlain() bool { return c.picksNewest() && c.pick.picksNulls && !c.ignoreRetract }

// IsCommutative reports whether the order of the inputs does not affect the result.
func (c *Column) IsCommutative() bool { return c.commutative }

// IsInvertible reports whether a retraction always undoes its input, whichever inputs have come since.
func (c *Column) IsInvertible() bool { return c.invertible }

// KeepsInputs reports whether the column has the option 'fields.NAME.ignore-retract'.
func (c *Column) KeepsInputs() bool { return c.keepsInputs }

// PicksNulls reports whether a null input can become the result.
func (c *Column) PicksNulls() bool { return c.pick != nil && c.pick.picksNulls }

// ArrivalEffect tells users how the order of arrival can affect the column although no two events tie in their
// sequence. It returns "" if the order of arrival cannot.
func (c *Column) ArrivalEffect() string { return c.arrivalEffect }

// Retraction reports whether a retraction affects the column, and if so, whether the retraction must carry exactly the
// input that it takes back.
func (c *Column) Retraction() (affects, needsValue bool) {
	return !c.ignoreRetract, !c.ignoreRetract && !c.picksNewest()
}

// Apply returns the cell after one more input.
func (c *Column) Apply(cell Cell, input Input) (Cell, error) {
	switch {
	case input.Retract && c.ignoreRetract:
		return cell, nil
	case input.Retract && !c.canRetract():
		return cell, c.cannotRetract()
	case c.pick == nil && !input.Value.Valid:
		return cell, nil
	case c.pick != nil && !c.pick.isCandidate(input):
		return cell, nil
	case c.keepsHistory:
		return c.insert(cell, historyEntry{stamp: input.Stamp, retract: input.Retract, input: input.Value.Stored()})
	case c.pick != nil:
		return c.applyPick(cell, input), nil
	}
	total, err := c.next(cell.Value, input.Value, input.Retract)
	return Cell{Value: total}, err
}

func (c *Column) cannotRetract() error {
	return fmt.Errorf("%s cannot take back a value; to let it pass over retractions, "+
		"set 'fields.<column>.ignore-retract' = 'true'", c.name)
}

// Erase returns the cell without the inputs whose stamps are at most the given stamp. The column must be Erasable.
func (c *Column) Erase(cell Cell, stamp string) (Cell, error) {
	if c.keepsHistory {
		history := historyOf(cell)
		return c.recompute(history[c.countUpTo(history, stamp):])
	}
	if c.order.CompareStamps(cell.Hidden, stamp) > 0 {
		return cell, nil
	}
	return Cell{}, nil
}

// Assign returns a cell that shows a value, as if that value were the result of all inputs up to a stamp. It serves
// SQL's UPDATE.
func (c *Column) Assign(cell Cell, assigned value.Value, stamp string) Cell {
	switch {
	case c.keepsHistory && (assigned.Valid || c.pick != nil):
		return Cell{Value: assigned, Hidden: encodeHistory([]historyEntry{{stamp: stamp, input: assigned}})}
	case c.keepsHistory, !c.NeedsStamps():
		return Cell{Value: assigned}
	case cell.Hidden != "" && !c.pick.newest:
		// The function picks its oldest input, as first_value does. The assigned value takes the place of that input,
		// and so keeps that input's stamp.
		return Cell{Value: assigned, Hidden: cell.Hidden}
	}
	return Cell{Value: assigned, Hidden: stamp}
}
