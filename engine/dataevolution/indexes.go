package dataevolution

import (
	"fmt"
	"slices"

	"merger/internal/paimon"
	"merger/schema"
)

// A global index maps the values of a column to row ids, for a range of ids. The index is stale if the column has been
// written in those rows since the index was built.
//
// A row range is some rows with consecutive row ids, and the files that hold their columns. A change is the files that
// one writer has prepared from an earlier snapshot, its base, and now wants to commit.

// IndexRange returns the row ids that a global index covers.
func IndexRange(index *paimon.IndexFile) Range {
	return Range{index.Global.First, index.Global.Last + 1}
}

// IndexesOn returns a bucket's global indexes of some kinds that are on one column alone.
func IndexesOn(bucket *paimon.Bucket, fieldID int, kinds ...string) (indexes []*paimon.IndexFile) {
	for _, index := range bucket.Indexes {
		if isOnlyOn(index, fieldID) && slices.Contains(kinds, index.IndexType) {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

func isOnlyOn(index *paimon.IndexFile, fieldID int) bool {
	global := index.Global
	if global == nil || int(global.FieldID) != fieldID {
		return false
	}
	return global.ExtraFieldIDs == nil || len(*global.ExtraFieldIDs) == 0
}

// IsFresh reports whether an index is known to hold the current values of a column in the row range.
func (r *RowRange) IsFresh(schemas Schemas, column schema.Field, index *paimon.IndexFile) bool {
	if builtFromSnapshot := index.Global.Scanned(); builtFromSnapshot > 0 {
		return r.versionOf(schemas, column) <= builtFromSnapshot
	}
	// The index does not say when it was built. So it is trusted only if the column still has its inserted values.
	return !r.Anchor().Compacted() && r.versionOf(schemas, column) <= r.Anchor().MaxSequence
}

// IndexTask describes one index file that is to be built.
type IndexTask struct {
	Range
	// RowRanges lists the row ranges that overlap the index's rows.
	RowRanges []*RowRange
}

// PlanIndexes plans how to bring an index on a column up to date. It takes the row ranges of one bucket, and the
// bucket's index files of one kind on that column. It returns the stale files, and tasks that index the rows of the
// stale files and the rows that no file covers.
func (o *Options) PlanIndexes(
	rowRanges []*RowRange, schemas Schemas, column schema.Field, indexes []*paimon.IndexFile,
) (stale []*paimon.IndexFile, tasks []IndexTask) {
	// Files with the same ids are parts of one index, so they are stale together.
	isStale := map[Range]bool{}
	for _, index := range indexes {
		for _, rowRange := range rowRanges {
			if rowRange.overlaps(IndexRange(index)) && !rowRange.IsFresh(schemas, column, index) {
				isStale[IndexRange(index)] = true
			}
		}
	}
	var indexed []Range
	for _, index := range indexes {
		if isStale[IndexRange(index)] {
			stale = append(stale, index)
		} else {
			indexed = append(indexed, IndexRange(index))
		}
	}
	for _, rowRange := range rowRanges {
		for _, rows := range rowRange.subtract(indexed) {
			tasks = o.addToIndexTasks(tasks, rowRange, rows)
		}
	}
	return stale, tasks
}

// addToIndexTasks extends the last task by some rows of a row range if they directly follow its rows and keep it within
// indexRowsMax. Otherwise it adds a task.
func (o *Options) addToIndexTasks(tasks []IndexTask, rowRange *RowRange, rows Range) []IndexTask {
	if len(tasks) > 0 {
		last := &tasks[len(tasks)-1]
		if last.End == rows.First && last.Len()+rows.Len() <= o.indexRowsMax {
			last.End = rows.End
			last.RowRanges = append(last.RowRanges, rowRange)
			return tasks
		}
	}
	return append(tasks, IndexTask{Range: rows, RowRanges: []*RowRange{rowRange}})
}

// removeIndexes removes the global indexes that the change drops, or makes wrong.
func (r *resolution) removeIndexes() error {
	for _, file := range r.change.columnFiles() {
		for _, column := range r.schemas.columnsOf(file.DataFile) {
			if err := r.applyIndexUpdateAction(r.bucketOutcome(file.Bucket), column); err != nil {
				return err
			}
		}
	}
	// A compaction keeps the row ids. After any other change that replaces row ranges, their ids no longer exist, so
	// the global indexes of those buckets would point to rows that are gone.
	if r.change.Purpose != Compaction {
		isGlobal := func(index *paimon.IndexFile) bool { return index.Global != nil }
		for _, replaced := range r.change.Replaced {
			bucket := r.bucketOutcome(replaced.Bucket)
			bucket.Indexes = slices.DeleteFunc(bucket.Indexes, isGlobal)
		}
	}
	for _, dropped := range r.change.DroppedIndexes {
		isDropped := func(index *paimon.IndexFile) bool { return index.Name == dropped.Name }
		bucket := r.bucketOutcome(dropped.BucketID())
		bucket.Indexes = slices.DeleteFunc(bucket.Indexes, isDropped)
	}
	return nil
}

// applyIndexUpdateAction does what global-index.column-update-action says for a column that the change writes.
func (r *resolution) applyIndexUpdateAction(bucket *BucketOutcome, column schema.Field) error {
	isOnColumn := func(index *paimon.IndexFile) bool { return index.Global != nil && index.Global.Covers(column.ID) }
	first := slices.IndexFunc(bucket.Indexes, isOnColumn)
	if first < 0 {
		return nil
	}
	switch r.options.indexUpdateAction {
	case refuseUpdate:
		return fmt.Errorf("the column %s has a %s index, which an update would leave stale; "+
			"set 'global-index.column-update-action' to '%s' or '%s'",
			column.Name, bucket.Indexes[first].IndexType, dropIndex, keepIndex)
	case dropIndex:
		bucket.Indexes = slices.DeleteFunc(bucket.Indexes, isOnColumn)
	}
	return nil
}

// addIndexes adds the change's global indexes, if all their rows still exist and have no index of the same kind on the
// same column yet.
func (r *resolution) addIndexes() error {
	layouts := r.layoutsAfter()
	for _, index := range r.change.Indexes {
		rows := IndexRange(index)
		layout, err := layouts.get(index.BucketID())
		if err != nil {
			return err
		}
		if layout.covering(rows) == nil {
			return conflict(IndexUncovered, "some of the indexed rows %s have been renumbered or removed", rows)
		}
		isDuplicate := func(other *paimon.IndexFile) bool {
			isSameKind := isOnlyOn(other, int(index.Global.FieldID)) && other.IndexType == index.IndexType
			return isSameKind && IndexRange(other).overlaps(rows)
		}
		bucket := r.bucketOutcome(index.BucketID())
		if slices.ContainsFunc(bucket.Indexes, isDuplicate) {
			return conflict(IndexUncovered, "another writer has indexed some of the rows %s", rows)
		}
		bucket.Indexes = append(bucket.Indexes, index)
	}
	return nil
}
