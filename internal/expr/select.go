package expr

import (
	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/value"
	"merger/schema"
)

// Probe asks for the rows in which a column is NULL, or else lies from Low to High. A bound that is NULL is none.
type Probe struct {
	Column    int
	Type      *schema.Type
	Null      bool
	Low, High value.Value
}

// newProbe takes in the bound itself unless it is an integer, so it may ask for a few rows more.
func newProbe(column int, t *schema.Type, v value.Value, holds [4]bool) *Probe {
	p := &Probe{Column: column, Type: t, Low: v, High: v}
	gap := int64(0)
	if !holds[1] && t.Kind.IsInteger() && v.N+1 > v.N-1 {
		gap = 1
	}
	if holds[0] {
		p.Low = value.Value{}
		p.High.N = v.N - gap
	} else if holds[2] {
		p.Low.N = v.N + gap
		p.High = value.Value{}
	}
	return p
}

// and returns a probe for two that bound one column from either side, and otherwise nil.
func (p *Probe) and(other *Probe) *Probe {
	if p == nil || other == nil || p.Column != other.Column || p.Null || other.Null {
		return nil
	} else if !p.Low.Valid {
		p, other = other, p
	}
	if p.High.Valid || other.Low.Valid {
		return nil
	}
	return &Probe{Column: p.Column, Type: p.Type, Low: p.Low, High: other.High}
}

// Select returns rows among which are all that a condition, which may be nil, holds for. Find answers a probe with such rows,
// which are then Select's to change. For both, nil is any row.
func (e *Expr) Select(find func(*Probe) *roaring.Bitmap) (rows *roaring.Bitmap) {
	switch {
	case e == nil:
		return nil
	case e.probe != nil:
		return find(e.probe)
	case e.any != nil:
		rows = roaring.New()
	}
	for _, c := range e.any {
		some := c.Select(find)
		if some == nil {
			return nil
		}
		rows.Or(some)
	}
	for _, c := range e.all {
		if some := c.Select(find); rows == nil {
			rows = some
		} else if some != nil {
			rows.And(some)
		}
	}
	return rows
}
