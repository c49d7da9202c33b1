package datafile

import (
	"math"

	"github.com/parquet-go/parquet-go"

	"merger/internal/value"
	"merger/schema"
)

// Bounds enclose the values of a column. NULL bounds are unknown.
type Bounds struct {
	Min, Max value.Value
	Nulls    int64
}

// Include widens the bounds to take in v.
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

// footerBounds takes each column's bounds from the statistics that parquet-go has already gathered.
func footerBounds(file parquet.FileView, fields []schema.Field, unordered []bool) []Bounds {
	bounds := make([]Bounds, len(fields))
	leaf := 0
	for i := range fields {
		t, b := &fields[i].Type, &bounds[i]
		// Parquet defines no order for INT96.
		known := !t.Kind.IsNested() && !unordered[i] && formOf(t) != asInt96
		for _, rowGroup := range file.Metadata().RowGroups {
			chunk := &rowGroup.Columns[leaf].MetaData
			b.Nulls += chunk.Statistics.NullCount
			if known && chunk.Statistics.NullCount < chunk.NumValues && fields[i].Name != StateColumn {
				kind := parquet.Kind(chunk.Type)
				b.Include(t, fromParquet(formOf(t), kind.Value(chunk.Statistics.MinValue)).Clone())
				b.Include(t, fromParquet(formOf(t), kind.Value(chunk.Statistics.MaxValue)).Clone())
			}
		}
		// Parquet takes the two zeros as equal, and Paimon does not.
		if t.Kind.IsFloat() && b.Min.Valid && (b.Min.Float() == 0 || b.Max.Float() == 0) {
			b.Include(t, value.Float(0))
			b.Include(t, value.Float(math.Copysign(0, -1)))
		}
		leaf += leafCount(t)
	}
	return bounds
}
