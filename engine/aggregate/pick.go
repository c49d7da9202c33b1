package aggregate

import (
	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// pick describes a function whose result is one of its inputs: first_value, last_value, and their forms that skip
// nulls. Such a function stores the stamp of the picked input in Cell.Hidden. A stamp is the encoded values of the
// sequence fields, which decide which of two inputs is the newer.
type pick struct {
	// newest is set if the newest input is picked, and not the oldest.
	newest bool
	// picksNulls is set if a null input can be picked.
	picksNulls bool
}

func pickBinder(p pick) binder {
	return func(*schema.Type, *option.Reader) *function { return &function{pick: &p} }
}

// isCandidate reports whether an input can be picked.
func (p *pick) isCandidate(input Input) bool {
	if input.Value.Valid {
		return true
	}
	if p.picksNulls && (!input.Absent || input.Retract) {
		return true
	}
	// A null that the source's record states explicitly, value.Cleared, sets even a last_non_null_value to null.
	return p.newest && input.Value.Given() && !input.Retract
}

// applyPick returns the cell after an input for which isCandidate holds.
func (c *Column) applyPick(cell Cell, input Input) Cell {
	picked := Cell{Value: input.Value.Stored(), Hidden: input.Stamp}
	if input.Retract {
		picked.Value = value.Value{}
	}
	if c.pick.newest {
		return c.pickNewest(cell, picked)
	}
	return c.pickOldest(cell, picked)
}

// pickNewest returns the cell with the higher stamp. In a tie that is the candidate, which has arrived later.
func (c *Column) pickNewest(current, candidate Cell) Cell {
	if c.order.IsArrival() {
		return Cell{Value: candidate.Value}
	}
	if c.order.CompareStamps(candidate.Hidden, current.Hidden) < 0 {
		return current
	}
	return candidate
}

// pickOldest returns the cell with the lower stamp, or the candidate if nothing has been picked yet. A tie goes to the
// current cell, whose input has arrived earlier.
func (c *Column) pickOldest(current, candidate Cell) Cell {
	hasPicked := current.Hidden != "" || current.Value.Valid
	if hasPicked && c.order.CompareStamps(candidate.Hidden, current.Hidden) >= 0 {
		return current
	}
	if c.order.IsArrival() && candidate.Value.Valid {
		return Cell{Value: candidate.Value} // The value alone shows that an input has been picked.
	}
	return candidate
}
