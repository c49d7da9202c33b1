package changes

import (
	"context"
	"encoding/binary"
	"slices"

	"merger/checkpoint"
	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/keyless"
)

// A primary-key table consists of buckets. Any other table consists of row ranges: some consecutive rows, with the
// files that hold their columns. This file compares two snapshots by the rows of the buckets or row ranges whose files
// differ.

// part visits some rows of one snapshot. It is nil if there are none.
type part func(visit func(row []value.Value) error) error

// differingParts returns the rows of each state, except for those in files that both states have alike.
func (r *Reader) differingParts(ctx context.Context, before, after *paimon.State) (removed, added part, err error) {
	if r.table.Layout.HasSortedRuns() {
		return r.bucketsNotIn(ctx, before, after), r.bucketsNotIn(ctx, after, before), nil
	}
	var views [2]*keyless.View
	for i, state := range []*paimon.State{before, after} {
		views[i], err = keyless.Load(ctx, r.table, state)
		if err != nil {
			return nil, nil, err
		}
	}
	return r.rangesNotIn(ctx, views[0], views[1]), r.rangesNotIn(ctx, views[1], views[0]), nil
}

func (r *Reader) bucketsNotIn(ctx context.Context, state, other *paimon.State) part {
	isInOther := func(id paimon.BucketID) bool { return state.Bucket(id).Same(other.Bucket(id)) }
	buckets := slices.DeleteFunc(state.Buckets(), func(b *paimon.Bucket) bool { return isInOther(b.ID) })
	if len(buckets) == 0 {
		return nil
	}
	if checkpoint.IsOurs(state.Snapshot) {
		differs := map[paimon.BucketID]bool{}
		for _, bucket := range buckets {
			differs[bucket.ID] = true
		}
		include := func(id paimon.BucketID, _ *paimon.DataFile) bool { return differs[id] }
		return func(visit func([]value.Value) error) error {
			return r.table.ScanFiles(ctx, state, r.wanted, include, visit)
		}
	}
	return func(visit func([]value.Value) error) error {
		visitUnlessDeleted := func(row *value.Row) error {
			if row.Kind.Retracts() {
				return nil
			}
			return visit(row.Values)
		}
		for _, bucket := range buckets {
			if err := r.merge(ctx, bucket, nil, visitUnlessDeleted); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *Reader) rangesNotIn(ctx context.Context, view, other *keyless.View) part {
	byAnchor := map[string]*dataevolution.RowRange{}
	for _, rowRange := range other.RowRanges() {
		byAnchor[rowRange.Anchor().Name] = rowRange
	}
	// Within one history a deletion vector only grows, so equal counts mean equal vectors. A rollback breaks that.
	hasOneHistory := len(byAnchor) == 0 || len(view.RowRanges()) == 0 ||
		view.State().Snapshot.Epoch() == other.State().Snapshot.Epoch() ||
		view.State().Snapshot.IndexManifest == other.State().Snapshot.IndexManifest
	return r.rangesExcept(ctx, view, func(own *dataevolution.RowRange) bool {
		twin := byAnchor[own.Anchor().Name]
		return twin != nil && twin.DeletedRows == own.DeletedRows && (hasOneHistory || own.DeletedRows == 0) &&
			slices.EqualFunc(own.Files, twin.Files, (*paimon.DataFile).Same) &&
			slices.EqualFunc(own.Dedicated, twin.Dedicated, (*paimon.DataFile).Same)
	})
}

func (r *Reader) rangesExcept(ctx context.Context, view *keyless.View, omits func(*dataevolution.RowRange) bool) part {
	ranges := slices.DeleteFunc(slices.Clone(view.RowRanges()), omits)
	if len(ranges) == 0 {
		return nil
	}
	wanted := make([]bool, view.Width())
	copy(wanted, r.wanted)
	return func(visit func([]value.Value) error) error {
		return view.Scan(ctx, ranges, wanted, nil, func(row []value.Value) error { return visit(row[:len(r.wanted)]) })
	}
}

// ofNewRanges visits the rows that a snapshot has appended to a multiset.
func (r *Reader) ofNewRanges(ctx context.Context, snapshot *paimon.Snapshot, visit Visitor) error {
	files, err := r.table.Delta(ctx, snapshot)
	if err != nil {
		return err
	}
	view, err := r.loadView(ctx, snapshot)
	if err != nil {
		return err
	}
	isNew := map[string]bool{}
	for _, file := range files {
		isNew[file.Name] = true
	}
	added := r.rangesExcept(ctx, view, func(rowRange *dataevolution.RowRange) bool {
		return !isNew[rowRange.Anchor().Name]
	})
	return r.compare(nil, added, visit)
}

func (r *Reader) loadView(ctx context.Context, snapshot *paimon.Snapshot) (*keyless.View, error) {
	state, err := r.load(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	return keyless.Load(ctx, r.table, state)
}

var comparedRows = lsm.StageInput("compared")

// compare visits the changes that turn the removed rows into the added rows.
func (r *Reader) compare(removed, added part, visit Visitor) error {
	addition := value.Insert
	if r.HasKey() {
		addition = value.UpdateAfter
	}
	switch {
	case removed == nil && added == nil:
		return nil
	case removed == nil:
		return added(func(row []value.Value) error { return visit(addition, row) })
	case added == nil:
		return removed(func(row []value.Value) error { return visit(value.Delete, row) })
	}

	sorter := r.newSorter()
	defer sorter.Release()
	if err := r.sort(removed, value.Delete, sorter.NewWriter()); err != nil {
		return err
	}
	if err := r.sort(added, addition, sorter.NewWriter()); err != nil {
		return err
	}
	sorted := sorter.Sorted(comparedRows, 1)
	row := make([]value.Value, len(r.wanted))
	for sorted.NextKey() != nil {
		cells, surplus := net(sorted)
		kind := addition
		if surplus < 0 {
			kind = value.Delete
		}
		value.DecodeCells(value.Bytes(cells), row)
		for range max(surplus, -surplus) {
			if err := visit(kind, row); err != nil {
				return err
			}
		}
	}
	return sorted.Err()
}

// sort adds the wanted columns of some rows to out, as events with one value: the encoded row. They are sorted by the
// table's key, or else by the encoded row itself.
func (r *Reader) sort(rows part, kind value.Kind, out *lsm.SorterWriter) error {
	event := value.FullEvent(1)
	event.Kind = kind
	kept := make([]value.Value, len(r.wanted))
	var key, cells []byte
	err := rows(func(row []value.Value) error {
		for column, isWanted := range r.wanted {
			if isWanted {
				kept[column] = row[column]
			}
		}
		cells = value.AppendCells(cells[:0], kept)
		if r.HasKey() {
			key = value.AppendKey(key[:0], r.table.Schema.Fields, r.key, row)
		} else {
			// With the length in front, no key is a prefix of another.
			key = append(binary.BigEndian.AppendUint32(key[:0], uint32(len(cells))), cells...)
		}
		event.Values[0] = value.Text(value.View(cells))
		return out.Add(comparedRows, key, event)
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// net consumes the events of one sort key, of which the deletes come first. It returns the last row, and how many times
// that row is added, which is negative if it is deleted.
func net(sorted *lsm.Events) (cells string, surplus int64) {
	for event := sorted.Next(); event != nil; event = sorted.Next() {
		if event.Values[0].S != cells {
			surplus = 0 // The key has another row now, which replaces the deleted one.
		}
		cells = event.Values[0].S
		if event.Kind == value.Delete {
			surplus--
		} else {
			surplus++
		}
	}
	return cells, surplus
}
