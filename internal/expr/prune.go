package expr

import (
	"slices"

	"merger/internal/value"
	"merger/schema"
)

// Extent is what is known of a column in some rows. The zero Extent rules out nothing.
type Extent struct {
	// Min and Max enclose the values, unless they are NULL.
	Min, Max          value.Value
	NoNulls, AllNulls bool
}

// Extents returns the Extent of a column of the row.
type Extents func(column int) Extent

// MayHold reports false only if a condition is TRUE for no row within the extents. Nil always holds.
func (e *Expr) MayHold(of Extents) bool {
	if e != nil && e.isConstant {
		return e.Eval(nil).True()
	}
	return e == nil || e.mayHold == nil || e.mayHold(of)
}

// AsEquality returns the two sides of a condition that is TRUE exactly if they are the same value of one type, and not null.
func (e *Expr) AsEquality() (left, right *Expr, is bool) { return e.left, e.right, e.left != nil }

// Overlaps reports whether the column may have a value from low to high.
func (x Extent) Overlaps(t *schema.Type, low, high value.Value) bool {
	less, equal, _ := x.orders(t, high)
	_, same, greater := x.orders(t, low)
	return (less || equal) && (same || greater)
}

// orders reports how a value of the column may compare with v.
func (x Extent) orders(t *schema.Type, v value.Value) (less, equal, greater bool) {
	if x.AllNulls || !v.Valid {
		return false, false, false
	}
	low := -1
	high := 1
	// Writers differ in what a NaN does to the bounds.
	if x.Min.Valid && x.Max.Valid && !t.Kind.IsFloat() && !t.Kind.IsNested() {
		low = value.Compare(t, x.Min, v)
		high = value.Compare(t, x.Max, v)
	}
	return low < 0, low <= 0 && high >= 0, high > 0
}

// prunesComparison lets the comparison of a column with a constant, both of type t, rule out rows.
func prunesComparison(e, left, right *Expr, t *schema.Type, holds [4]bool) {
	if right.isColumn {
		left, right, holds[0], holds[2] = right, left, holds[2], holds[0]
	}
	if column, is := left.AsColumn(); is && right.isConstant {
		if v := right.Eval(nil); v.Valid && (!holds[0] || !holds[2]) && !t.Kind.IsFloat() && !t.Kind.IsNested() {
			e.probe = newProbe(column, t, v, holds)
		}
		e.mayHold = func(of Extents) bool {
			less, equal, greater := of(column).orders(t, right.Eval(nil))
			return (less && holds[0]) || (equal && holds[1]) || (greater && holds[2])
		}
	}
}

// prunesJunction is the same for OR if TRUE decides it, and for AND if FALSE does.
func prunesJunction(e *Expr, deciding bool, conditions []*Expr) *Expr {
	if deciding {
		e.any = conditions
	} else if e.all = conditions; len(conditions) == 2 {
		e.probe = conditions[0].probe.and(conditions[1].probe)
	}
	e.mayHold = func(of Extents) bool {
		return slices.ContainsFunc(conditions, func(c *Expr) bool { return c.MayHold(of) == deciding }) == deciding
	}
	return e
}

// prunesNull is the same for IS NULL, and for its negation.
func prunesNull(e, arg *Expr) *Expr {
	if column, is := arg.AsColumn(); is {
		e.probe = &Probe{Column: column, Type: &arg.Type, Null: true}
		e.mayHold, e.mayFail = func(of Extents) bool { return !of(column).NoNulls }, func(of Extents) bool { return !of(column).AllNulls }
	}
	return e
}
