package expr

import (
	"math"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/internal/value"
	"merger/schema"
)

// Probe is a lookup in the index of one column.
type Probe struct {
	Column int
	Type   *schema.Type
	// Null asks for the rows in which the column is NULL. Low and High are then unused.
	Null bool
	// Low and High are the bounds of the wanted values, both included. A NULL bound leaves that side open.
	Low, High value.Value
}

// newProbe returns the probe for a comparison of a column with a constant. The set accepted holds the outcomes (less,
// equal, greater) for which the comparison is TRUE. A probe includes its bounds. So for < and > it also finds the rows
// that equal the constant, unless the constant is an integer, for which the next integer becomes the bound.
func newProbe(column int, t *schema.Type, constant value.Value, accepted orders) *Probe {
	p := &Probe{Column: column, Type: t, Low: constant, High: constant}
	step := int64(0)
	if !accepted[equal] && t.Kind.IsInteger() && constant.N != math.MinInt64 && constant.N != math.MaxInt64 {
		step = 1
	}
	switch {
	case accepted[less]:
		p.Low = value.Value{}
		p.High.N -= step
	case accepted[greater]:
		p.Low.N += step
		p.High = value.Value{}
	}
	return p
}

// intersectProbes combines a lower bound and an upper bound of one column into a single probe. It returns nil for any
// other pair of probes.
func intersectProbes(lower, upper *Probe) *Probe {
	if lower == nil || upper == nil || lower.Column != upper.Column || lower.Null || upper.Null {
		return nil
	}
	if !lower.Low.Valid {
		lower, upper = upper, lower
	}
	if lower.High.Valid || upper.Low.Valid {
		return nil
	}
	return &Probe{Column: lower.Column, Type: lower.Type, Low: lower.Low, High: upper.High}
}

// Select uses indexes to find a superset of the rows for which the condition e is TRUE. It returns nil if any row may
// match, as it does for a nil condition.
//
// The function lookUp returns a superset of the rows that match a probe, or nil if the column has no index. Select may
// change the bitmaps that lookUp returns.
func (e *Expr) Select(lookUp func(*Probe) *roaring.Bitmap) *roaring.Bitmap {
	switch {
	case e == nil:
		return nil
	case e.probe != nil:
		return lookUp(e.probe)
	case e.anyOf != nil:
		return selectUnion(e.anyOf, lookUp)
	}
	return selectIntersection(e.allOf, lookUp)
}

func selectUnion(conditions []*Expr, lookUp func(*Probe) *roaring.Bitmap) *roaring.Bitmap {
	union := roaring.New()
	for _, condition := range conditions {
		rows := condition.Select(lookUp)
		if rows == nil {
			return nil
		}
		union.Or(rows)
	}
	return union
}

func selectIntersection(conditions []*Expr, lookUp func(*Probe) *roaring.Bitmap) *roaring.Bitmap {
	var intersection *roaring.Bitmap
	for _, condition := range conditions {
		rows := condition.Select(lookUp)
		switch {
		case intersection == nil:
			intersection = rows
		case rows != nil:
			intersection.And(rows)
		}
	}
	return intersection
}
