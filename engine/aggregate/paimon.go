package aggregate

import "merger/internal/value"

// AsPaimon returns the value after one more input as Paimon computes it, with no hidden state. It takes an input that is late
// as the total, and the total as the input. Started says that a first_value has met its input.
func (c *Column) AsPaimon(total value.Value, in Input, late bool, started *bool) (value.Value, error) {
	input := in.Value
	if late && !in.Retract && (c.name != "collect" || c.ignoreRetract) {
		total, input = input, total
	}
	switch p := c.pick; {
	case in.Retract && (c.ignoreRetract || (c.retract == nil && (p == nil || !p.last))):
		cell, err := c.Apply(Cell{Value: total}, in)
		return cell.Value, err
	case !input.Valid && (p == nil || !p.nulls), p != nil && !p.last && *started:
		return total, nil
	case p == nil && late && !in.Retract && total.Valid:
		first, err := c.next(value.Value{}, total, false)
		if err != nil {
			return total, err
		}
		return c.next(first, input, false)
	case p == nil:
		return c.next(total, input, in.Retract)
	case in.Retract:
		return value.Value{}, nil
	}
	*started = true
	return input, nil
}
