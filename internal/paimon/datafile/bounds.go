package datafile

import (
	"merger/internal/value"
	"merger/schema"
)

// Bounds holds the minimum, the maximum and the number of nulls of some values. Min and Max are NULL if they are
// unknown, or if all the values are null.
type Bounds struct {
	Min, Max value.Value
	Nulls    int64
}

// Include widens the bounds to cover v. If v is a string, the bounds may share its memory afterwards.
func (b *Bounds) Include(t *schema.Type, v value.Value) {
	if !v.Valid {
		b.Nulls++
		return
	}
	if !b.Min.Valid || value.Compare(t, v, b.Min) < 0 {
		b.Min = v
	}
	if value.Compare(t, v, b.Max) > 0 {
		b.Max = v
	}
}

func (b *Bounds) merge(t *schema.Type, other Bounds) {
	b.Nulls += other.Nulls
	if other.Min.Valid {
		b.Include(t, other.Min)
		b.Include(t, other.Max)
	}
}
