package keyless

import (
	"context"
	"math"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/paimon/globalindex"
	"merger/internal/value"
)

// A row range is some consecutive row ids, with the files that hold their columns. A row's position is its distance
// from the start of its range. A global index maps the values of a column to row ids, and is stale if the column has
// been written since the index was built.

// gapRowsMax is the longest gap between two selected rows that a scan reads through. For a longer gap, it is cheaper to
// open the files again.
const gapRowsMax = 1 << 16

// Scan calls visit with the rows of some row ranges, except for the deleted ones. Only the columns that are marked in
// wanted are filled. A row is valid only during the call of visit, and must not be changed.
//
// If there is a filter, Scan uses column statistics and global indexes to skip rows that fail it. It does not skip all
// such rows, so the caller must evaluate the filter too.
func (v *View) Scan(
	ctx context.Context, ranges []*dataevolution.RowRange, wanted []bool, filter *expr.Expr,
	visit func([]value.Value) error,
) error {
	search := &indexSearch{View: v, found: map[indexLookup]*roaring.Bitmap{}}
	for _, rowRange := range ranges {
		if rowRange.DeletedRows == rowRange.Len() || !filter.MayHold(v.extents(rowRange)) {
			continue
		}
		selected := filter.Select(func(probe *expr.Probe) *roaring.Bitmap { return search.find(ctx, rowRange, probe) })
		if search.err != nil {
			return search.err
		}
		r := request{wanted: wanted, filter: filter, selected: selected}
		for _, rows := range v.cover(rowRange, selected) {
			if err := v.read(ctx, rowRange, rows, r, eachVisible(visit)); err != nil {
				return err
			}
		}
	}
	return nil
}

// cover returns spans of row ids that together have all selected positions of a row range. Nil selects all positions.
func (v *View) cover(rowRange *dataevolution.RowRange, selected *roaring.Bitmap) []dataevolution.Range {
	if selected == nil {
		return []dataevolution.Range{rowRange.Range}
	}
	// A sidecar, which is a copy of a data file that is stored row by row, skips any gap at no cost.
	usesSidecar := rowRange.Anchor().Sidecar() != "" && len(rowRange.Files) == 1 &&
		v.readOptions.PrefersSidecar(int64(selected.GetCardinality()), rowRange)
	var spans []dataevolution.Range
	for position := range roaring.Values(selected) {
		id := rowRange.First + int64(position)
		last := len(spans) - 1
		if last >= 0 && (usesSidecar || id-spans[last].End < gapRowsMax) {
			spans[last].End = id + 1
		} else {
			spans = append(spans, dataevolution.Range{First: id, End: id + 1})
		}
	}
	return spans
}

// indexSearch answers the probes of one filter from global indexes. A probe asks for the rows in which one column is
// null, or lies between two bounds.
type indexSearch struct {
	*View
	// found caches the answers, as row ids counted from the index's first row. It holds nil for an unusable index.
	found map[indexLookup]*roaring.Bitmap
	// err is the first failure to read an index.
	err error
}

type indexLookup struct {
	probe *expr.Probe
	index *paimon.IndexFile
}

// find returns the positions in a row range that may match a probe, or nil if any position may. Rows whose index is
// stale may match. So may rows without an index, unless the table's options say to trust the indexes.
func (s *indexSearch) find(ctx context.Context, rowRange *dataevolution.RowRange, probe *expr.Probe) *roaring.Bitmap {
	if probe.Column > s.rowIDColumn() || s.err != nil {
		return nil
	}
	if probe.Column == s.rowIDColumn() {
		return positionsOf(rowRange, matchingRowIDs(probe))
	}
	field := s.fields()[probe.Column]
	bucket := s.state.Bucket(rowRange.Bucket)
	indexes := dataevolution.IndexesOn(bucket, field.ID, globalindex.BTree, globalindex.Bitmap)
	if len(indexes) == 0 || !globalindex.Indexable(field.Type) {
		return nil
	}
	mayMatch := roaring.New()
	unindexed := positionsOf(rowRange, rowRange.Range)
	for _, index := range indexes {
		candidates := positionsOf(rowRange, dataevolution.IndexRange(index))
		if candidates.IsEmpty() {
			continue
		}
		unindexed.AndNot(candidates)
		if rowRange.IsFresh(s.schemas, field, index) {
			if found := s.lookUp(ctx, indexLookup{probe, index}); found != nil {
				candidates.And(roaring.AddOffset64(found, index.Global.First-rowRange.First))
			}
		}
		mayMatch.Or(candidates)
	}
	if !s.readOptions.TrustsIndexes {
		mayMatch.Or(unindexed)
	}
	return mayMatch
}

// positionsOf returns the positions that some row ids have in a row range. It leaves out the ids outside that row
// range.
func positionsOf(rowRange *dataevolution.RowRange, ids dataevolution.Range) *roaring.Bitmap {
	positions := roaring.New()
	ids = ids.Common(rowRange.Range)
	if ids.First < ids.End {
		positions.AddRange(uint64(ids.First-rowRange.First), uint64(ids.End-rowRange.First))
	}
	return positions
}

// matchingRowIDs returns the row ids that match a probe of _ROW_ID.
func matchingRowIDs(probe *expr.Probe) dataevolution.Range {
	if probe.Null {
		return dataevolution.Range{}
	}
	ids := dataevolution.Range{End: math.MaxInt64}
	if probe.Low.Valid {
		ids.First = probe.Low.N
	}
	if probe.High.Valid && probe.High.N < math.MaxInt64 {
		ids.End = probe.High.N + 1
	}
	return ids
}

func (s *indexSearch) lookUp(ctx context.Context, lookup indexLookup) *roaring.Bitmap {
	rows, cached := s.found[lookup]
	if !cached && s.err == nil {
		rows, s.err = s.readIndex(ctx, lookup)
		s.found[lookup] = rows
	}
	return rows
}

func (s *indexSearch) readIndex(ctx context.Context, lookup indexLookup) (*roaring.Bitmap, error) {
	probe := lookup.probe
	field := &s.fields()[probe.Column]
	if usable, err := s.indexHasTypeOf(ctx, lookup.index, *field); !usable {
		return nil, err
	}
	index, err := s.table.OpenIndex(ctx, lookup.index, &field.Type)
	if err != nil {
		return nil, err
	}
	defer index.Close()
	return index.Find(globalindex.Query{Null: probe.Null, Low: probe.Low, High: probe.High})
}
