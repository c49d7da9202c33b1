package dataevolution

import (
	"fmt"
	"slices"

	"merger/internal/paimon"
	"merger/schema"
)

// IndexRange returns the rows of a global index.
func IndexRange(index *paimon.IndexFile) Range {
	return Range{index.Global.First, index.Global.Last + 1}
}

// IndexesOn returns a bucket's global indexes of some kinds that are on just one column.
func IndexesOn(b *paimon.Bucket, fieldID int, kinds ...string) []*paimon.IndexFile {
	return slices.DeleteFunc(slices.Clone(b.Indexes), func(index *paimon.IndexFile) bool {
		g := index.Global
		return g == nil || int(g.FieldID) != fieldID || (g.ExtraFieldIDs != nil && len(*g.ExtraFieldIDs) > 0) || !slices.Contains(kinds, index.IndexType)
	})
}

// IsFresh reports whether an index is known to have a group's present values.
func (g *Group) IsFresh(s Schemas, column schema.Field, index *paimon.IndexFile) bool {
	if scanned := index.Global.Scanned(); scanned > 0 {
		return g.VersionOf(s, column) <= scanned
	}
	// Without that, only values that have never changed will do.
	return !g.Anchor().Compacted() && g.VersionOf(s, column) <= g.Anchor().MaxSequence
}

// IndexTask is the rows of one new index file.
type IndexTask struct {
	Range
	Groups []*Group
}

// PlanIndexes returns, for the groups of one bucket and its indexes of one kind on a column, those that are stale and what is
// to be built in their place and for the rows that none covers.
func (o *Options) PlanIndexes(groups []*Group, s Schemas, column schema.Field, indexes []*paimon.IndexFile) (stale []*paimon.IndexFile, tasks []IndexTask) {
	isStale := func(index *paimon.IndexFile) bool {
		return slices.ContainsFunc(groups, func(g *Group) bool { return g.overlaps(IndexRange(index)) && !g.IsFresh(s, column, index) })
	}
	var kept []Range
	for _, index := range indexes {
		// Files that share a range are each a part of one index.
		if slices.ContainsFunc(indexes, func(other *paimon.IndexFile) bool { return IndexRange(other) == IndexRange(index) && isStale(other) }) {
			stale = append(stale, index)
		} else {
			kept = append(kept, IndexRange(index))
		}
	}
	for _, g := range groups {
		for _, rows := range g.without(kept) {
			if last := len(tasks) - 1; last >= 0 && tasks[last].End == rows.First && tasks[last].Len()+rows.Len() <= o.indexRows {
				tasks[last].End, tasks[last].Groups = rows.End, append(tasks[last].Groups, g)
			} else {
				tasks = append(tasks, IndexTask{rows, []*Group{g}})
			}
		}
	}
	return stale, tasks
}

// without returns the parts of a range that lie in none of some others.
func (r Range) without(others []Range) []Range {
	rest := []Range{r}
	for _, other := range others {
		var left []Range
		for _, r := range rest {
			left = append(left, Range{r.First, min(r.End, other.First)}, Range{max(r.First, other.End), r.End})
		}
		rest = slices.DeleteFunc(left, func(r Range) bool { return r.Len() <= 0 })
	}
	return rest
}

// updateIndexes has global indexes follow the change.
func (r *resolution) updateIndexes() error {
	for _, f := range r.columnFiles() {
		b := r.bucket(f.Bucket)
		written := f.Columns(r.schemas[f.SchemaID])
		for _, column := range written {
			stale := func(index *paimon.IndexFile) bool { return index.Global != nil && index.Global.Covers(column.ID) }
			if at := slices.IndexFunc(b.Indexes, stale); at >= 0 && r.options.indexAction == refuseUpdate {
				return fmt.Errorf("the column %s has a %s index, which an update would leave stale; set 'global-index.column-update-action' to '%s' or '%s'",
					column.Name, b.Indexes[at].IndexType, dropIndex, keepIndex)
			} else if r.options.indexAction == dropIndex {
				b.Indexes = slices.DeleteFunc(b.Indexes, stale)
			}
		}
	}
	for _, g := range r.Replaced {
		if b := r.bucket(g.Bucket); r.Purpose != Compaction {
			b.Indexes = slices.DeleteFunc(b.Indexes, func(index *paimon.IndexFile) bool { return index.Global != nil })
		}
	}
	for _, dropped := range r.DroppedIndexes {
		b := r.bucket(dropped.BucketID())
		b.Indexes = slices.DeleteFunc(b.Indexes, func(index *paimon.IndexFile) bool { return index.Name == dropped.Name })
	}
	return r.addIndexes()
}

// addIndexes is C5.
func (r *resolution) addIndexes() error {
	after := r.after()
	for _, index := range r.Indexes {
		b := r.bucket(index.BucketID())
		rows := IndexRange(index)
		l, err := after.of(index.BucketID())
		if err != nil {
			return err
		} else if l.covering(rows) == nil {
			return conflict(IndexUncovered, "some of the indexed rows %s have been renumbered or removed", rows)
		}
		if slices.ContainsFunc(IndexesOn(&paimon.Bucket{Indexes: b.Indexes}, int(index.Global.FieldID), index.IndexType), func(other *paimon.IndexFile) bool {
			return IndexRange(other).overlaps(rows)
		}) {
			return conflict(IndexUncovered, "another writer has indexed some of the rows %s", rows)
		}
		b.Indexes = append(b.Indexes, index)
	}
	return nil
}
