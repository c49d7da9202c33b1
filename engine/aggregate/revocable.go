package aggregate

import "merger/internal/value"

// This file serves revocable inputs: those that count only while the database row that gave them stays as it is. A sum
// subtracts such an input when it goes. Any other function is computed again from the inputs that remain, and the
// methods here tell the caller when that is not needed, and make it cheap when it is.
//
// An input's stamp is the encoded values of the sequence fields that order the inputs. A history is a column's inputs
// with their stamps, stored beside its value. The total is a function's result so far.

// Counts reports whether an input can affect the result.
func (c *Column) Counts(input Input) bool {
	return input.Value.Valid || (c.pick != nil && c.pick.isCandidate(input))
}

// Check fails if an input cannot be applied even to an empty cell.
func (c *Column) Check(input Input) error {
	if c.start == nil {
		return nil
	}
	_, err := c.start(input.Value)
	return err
}

// Selection says which one of its inputs a function shows.
type Selection uint8

const (
	// Combines is for a function that does not select one input, or that keeps a history.
	Combines Selection = iota
	// SelectsExtreme is for max, min, bool_and and bool_or.
	SelectsExtreme
	// SelectsNewest is for last_value and last_non_null_value. Of two inputs that tie, the later arrival wins.
	SelectsNewest
	// SelectsOldest is for first_value and first_non_null_value. Of two inputs that tie, the earlier arrival wins.
	SelectsOldest
)

// Selection says which one of its inputs the column shows.
func (c *Column) Selection() Selection {
	switch {
	case c.keepsHistory:
		return Combines
	case c.picksNewest():
		return SelectsNewest
	case c.pick != nil:
		return SelectsOldest
	case c.compare != nil:
		return SelectsExtreme
	}
	return Combines
}

// Rank compares an input with the input that a cell has selected. The result is positive if the new input is the better
// one, and 0 if the two tie. The input must count, and the column must select one input.
func (c *Column) Rank(cell Cell, input Input) int {
	switch {
	case c.picksNewest():
		return c.order.CompareStamps(input.Stamp, cell.Hidden)
	case cell == Cell{}:
		return 1
	case c.pick != nil:
		return c.order.CompareStamps(cell.Hidden, input.Stamp)
	}
	return c.compare(input.Value, cell.Value)
}

// PrefersBatches reports whether ApplyAll is much faster than one Apply for each input. That is so where the time of
// Apply grows with the number of inputs that the cell has had.
func (c *Column) PrefersBatches() bool { return c.keepsHistory || c.join != nil }

// ApplyAll returns the cell after some more inputs, which are given in the order of their arrival. Each input must
// count, and none may be a retraction. The column must prefer batches.
func (c *Column) ApplyAll(cell Cell, inputs []Input) (Cell, error) {
	if len(inputs) == 0 {
		return cell, nil
	}
	var history []historyEntry
	if c.keepsHistory {
		history = historyOf(cell)
	}
	for _, input := range inputs {
		history = append(history, historyEntry{stamp: input.Stamp, input: input.Value.Stored()})
	}
	if !c.keepsHistory {
		total, err := c.run(cell.Value, history)
		return Cell{Value: total}, err
	}
	c.sortByStamp(history)
	if c.prune != nil {
		history = c.prune(history)
	}
	if c.join == nil || len(history) == 0 {
		return c.recompute(history)
	}
	total, err := c.run(value.Value{}, history)
	return Cell{Value: total, Hidden: encodeHistory(history)}, err
}

// run applies entries to a total. It joins consecutive adds into one input. An add to a null total stays by itself,
// since a function may treat its first input differently.
func (c *Column) run(total value.Value, entries []historyEntry) (_ value.Value, err error) {
	for len(entries) > 0 {
		var adds []value.Value
		for total.Valid && len(adds) < len(entries) && !entries[len(adds)].retract {
			adds = append(adds, entries[len(adds)].input)
		}
		next := entries[0]
		if len(adds) > 1 {
			next.input, err = c.join(adds)
			if err != nil {
				return total, err
			}
		}
		total, err = c.next(total, next.input, next.retract)
		if err != nil {
			return total, err
		}
		entries = entries[max(1, len(adds)):]
	}
	return total, nil
}

// TakeOut removes an input from a value whose other inputs are unknown, such as a list that an UPDATE has set. The
// result counts as the column's oldest input. If the function cannot remove the input, the cell stays as it is.
func (c *Column) TakeOut(cell Cell, input Input) Cell {
	if c.retract == nil {
		return cell
	}
	total, err := c.retract(cell.Value, input.Value)
	if err != nil {
		return cell
	}
	return Cell{Value: total}
}

// TakeOutExactly is like TakeOut, but fails if the result would be wrong. IsOnly says that no other row of the
// input's source has given the cell an input.
func (c *Column) TakeOutExactly(cell Cell, input Input, isOnly bool) (Cell, error) {
	selects := c.pick != nil || c.compare != nil
	switch {
	case cell == Cell{}, selects && cell.Value != input.Value.Stored():
		return cell, nil
	case c.picksNewest(), selects && isOnly:
		return Cell{}, nil
	case c.retract == nil:
		return cell, c.cannotRetract()
	}
	total, err := c.retract(cell.Value, input.Value)
	return Cell{Value: total}, err
}

// concatenateMembers is the join of a function whose inputs are ARRAYs or MAPs, and that applies the members of an
// input one after the other.
func concatenateMembers(inputs []value.Value) (value.Value, error) {
	var members []value.Value
	for _, input := range inputs {
		members = input.Members(members)
	}
	return value.Nest(members), nil
}
