package aggregate

import "merger/internal/value"

// PaimonCell is a column's state in Paimon's own merge of a key's rows, which, unlike merger's, does not remember the
// sequence (the ordering values) of any input.
type PaimonCell struct {
	Value value.Value
	// Picked is set once a function such as first_value has picked an input. Later inputs then change nothing.
	Picked bool
}

// ApplyAsPaimon returns the cell after one more input, as Paimon computes it. It serves to read a table that Paimon has
// written. Late is set if the input's sequence is older than that of an earlier input.
func (c *Column) ApplyAsPaimon(cell PaimonCell, input Input, late bool) (PaimonCell, error) {
	if input.Retract {
		return c.retractAsPaimon(cell, input.Value)
	}
	older, newer := cell.Value, input.Value
	// Paimon adds a late input by swapping the operands, so that the input counts as older than the result so far.
	// Paimon's function collect does not swap, unless the column has the option ignore-retract.
	if late && (c.name != "collect" || c.ignoreRetract) {
		older, newer = newer, older
	}
	if c.skipsAsPaimon(newer) || (c.pick != nil && !c.pick.newest && cell.Picked) {
		return PaimonCell{Value: older, Picked: cell.Picked}, nil
	}
	if c.pick != nil {
		return PaimonCell{Value: newer, Picked: true}, nil
	}
	if late && older.Valid {
		// After a swap, the older operand is an input, and not a result of the function. So the function is first
		// applied to that input alone.
		total, err := c.next(value.Value{}, older, false)
		if err != nil {
			return PaimonCell{Value: older}, err
		}
		older = total
	}
	total, err := c.next(older, newer, false)
	return PaimonCell{Value: total}, err
}

func (c *Column) retractAsPaimon(cell PaimonCell, retracted value.Value) (PaimonCell, error) {
	switch {
	case c.ignoreRetract:
		return cell, nil
	case !c.canRetract():
		return cell, c.cannotRetract()
	case c.skipsAsPaimon(retracted):
		return cell, nil
	case c.pick != nil:
		return PaimonCell{Picked: cell.Picked}, nil
	}
	total, err := c.retract(cell.Value, retracted)
	return PaimonCell{Value: total}, err
}

// skipsAsPaimon reports whether an operand is a null that the function passes over.
func (c *Column) skipsAsPaimon(operand value.Value) bool {
	return !operand.Valid && (c.pick == nil || !c.pick.picksNulls)
}
