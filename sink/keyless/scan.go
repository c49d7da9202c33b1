package keyless

import (
	"context"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/paimon/globalindex"
	"merger/internal/value"
)

// gapRows is so many rows that to open the files again is cheaper than to read through them.
const gapRows = 1 << 16

// Scan calls visit with the rows of some groups, but for deleted ones and some that a filter, which may be nil, cannot hold
// for. Only the wanted columns are filled. A row is good only during the call, and must not be changed.
func (v *View) Scan(ctx context.Context, groups []*dataevolution.Group, wanted []bool, filter *expr.Expr, visit func([]value.Value) error) error {
	s := &search{View: v, found: map[lookup]*roaring.Bitmap{}}
	for _, g := range groups {
		if g.Masked == g.Len() || !filter.MayHold(v.extents(g)) {
			continue
		}
		r := request{wanted: wanted, filter: filter, selected: filter.Select(func(p *expr.Probe) *roaring.Bitmap { return s.find(ctx, g, p) })}
		for _, rows := range v.stretches(g, r.selected) {
			if s.err == nil {
				s.err = v.read(ctx, g, rows, r, eachLive(visit))
			}
		}
		if s.err != nil {
			return s.err
		}
	}
	return nil
}

// stretches returns ranges that have all the selected rows of a group.
func (v *View) stretches(g *dataevolution.Group, selected *roaring.Bitmap) (all []dataevolution.Range) {
	if selected == nil {
		return []dataevolution.Range{g.Range}
	}
	opensOnce := g.Anchor().Sidecar() != "" && len(g.Files) == 1 && v.reading.PrefersSidecar(int64(selected.GetCardinality()), g)
	for position := range roaring.Values(selected) {
		if id, last := g.First+int64(position), len(all)-1; last >= 0 && (opensOnce || id-all[last].End < gapRows) {
			all[last].End = id + 1
		} else {
			all = append(all, dataevolution.Range{First: id, End: id + 1})
		}
	}
	return all
}

type lookup struct {
	probe *expr.Probe
	index *paimon.IndexFile
}

// search answers the probes of one filter.
type search struct {
	*View
	// found has nil for an index that cannot be used.
	found map[lookup]*roaring.Bitmap
	err   error
}

// positions returns those of some rows in a group.
func positions(g *dataevolution.Group, rows dataevolution.Range) *roaring.Bitmap {
	b := roaring.New()
	rows = rows.Common(g.Range)
	if rows.First < rows.End {
		b.AddRange(uint64(rows.First-g.First), uint64(rows.End-g.First))
	}
	return b
}

// find returns positions in a group, or nil for any. Rows whose index is missing or stale are among them.
func (s *search) find(ctx context.Context, g *dataevolution.Group, p *expr.Probe) *roaring.Bitmap {
	if count := len(s.fields()); p.Column > count || s.err != nil {
		return nil
	} else if p.Column == count {
		return positions(g, idsOf(p))
	}
	column := s.fields()[p.Column]
	indexes := dataevolution.IndexesOn(s.state.Bucket(g.Bucket), column.ID, globalindex.BTree, globalindex.Bitmap)
	if len(indexes) == 0 || !Indexable(column.Type) {
		return nil
	}
	rows := roaring.New()
	uncovered := positions(g, g.Range)
	for _, index := range indexes {
		covered := positions(g, dataevolution.IndexRange(index))
		if covered.IsEmpty() {
			continue
		}
		uncovered.AndNot(covered)
		if g.IsFresh(s.schemas, column, index) {
			if found := s.lookUp(ctx, lookup{p, index}); found != nil {
				covered.And(roaring.AddOffset64(found, index.Global.First-g.First))
			}
		}
		rows.Or(covered)
	}
	if !s.reading.TrustsIndexes {
		rows.Or(uncovered)
	}
	return rows
}

func idsOf(p *expr.Probe) dataevolution.Range {
	rows := dataevolution.Range{End: math.MaxInt64}
	if p.Null {
		return dataevolution.Range{}
	} else if p.Low.Valid {
		rows.First = p.Low.N
	}
	if p.High.Valid && p.High.N < math.MaxInt64 {
		rows.End = p.High.N + 1
	}
	return rows
}

func (s *search) lookUp(ctx context.Context, l lookup) *roaring.Bitmap {
	rows, known := s.found[l]
	if !known && s.err == nil {
		rows, s.err = s.readIndex(ctx, l)
		s.found[l] = rows
	}
	return rows
}

func (s *search) readIndex(ctx context.Context, l lookup) (*roaring.Bitmap, error) {
	column := &s.fields()[l.probe.Column]
	if fits, err := s.hasKeysOf(ctx, l.index, *column); !fits {
		return nil, err
	}
	r, err := s.table.OpenIndex(ctx, l.index, &column.Type)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return r.Find(globalindex.Query{Null: l.probe.Null, Low: l.probe.Low, High: l.probe.High})
}

// Find returns the one row of a bucket that matches, or nil. It reads only some columns of the others.
func (v *View) Find(ctx context.Context, id paimon.BucketID, columns []int, matches func([]value.Value) bool) (found []value.Value, err error) {
	idColumn := len(v.fields())
	wanted := make([]bool, v.Width())
	for _, column := range append(slices.Clip(columns), idColumn) {
		wanted[column] = true
	}
	for _, g := range v.groups {
		rowID := int64(-1)
		if g.Bucket != id {
			continue
		} else if err := v.Scan(ctx, []*dataevolution.Group{g}, wanted, nil, func(row []value.Value) error {
			if matches(row) {
				rowID = row[idColumn].N
			}
			return nil
		}); err != nil {
			return nil, err
		} else if rowID < 0 {
			continue
		}
		err = v.read(ctx, g, dataevolution.Range{First: rowID, End: rowID + 1}, request{wanted: slices.Repeat([]bool{true}, v.Width())}, eachLive(func(row []value.Value) error {
			found = value.CloneAll(row[:idColumn])
			return nil
		}))
		return found, err
	}
	return nil, nil
}
