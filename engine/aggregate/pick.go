package aggregate

import (
	"merger/internal/base/option"
	"merger/internal/value"
	"merger/schema"
)

// pick is a function that shows one of its inputs. The hidden state is that input's stamp.
type pick struct {
	// last prefers the newest input to the oldest.
	last bool
	// nulls lets a null be picked.
	nulls bool
}

func buildPick(p pick) func(*schema.Type, *option.Reader) *function {
	return func(*schema.Type, *option.Reader) *function { return &function{pick: &p} }
}

// counts reports whether an input is a candidate. A null that was spelt out clears a last_non_null_value.
func (p *pick) counts(in Input) bool {
	return in.Value.Valid || (p.nulls && (!in.Absent || in.Retract)) || (p.last && in.Value.Given() && !in.Retract)
}

func (c *Column) choose(cell Cell, in Input) Cell {
	chosen := Cell{Value: in.Value.Stored(), Hidden: in.Stamp}
	if in.Retract {
		chosen.Value = value.Value{}
	}
	switch {
	case c.pick.last && c.order.IsArrival():
		chosen.Hidden = ""
	case c.pick.last:
		if c.order.CompareStamps(in.Stamp, cell.Hidden) < 0 {
			return cell
		}
	case cell.Hidden != "" || cell.Value.Valid:
		if c.order.CompareStamps(in.Stamp, cell.Hidden) >= 0 {
			return cell
		}
	case c.order.IsArrival() && chosen.Value.Valid:
		chosen.Hidden = "" // The value itself shows that the first input has come.
	}
	return chosen
}
