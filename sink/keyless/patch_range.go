package keyless

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/engine/lsm"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/sink/fold"
)

// A patch folds (merges) events, which are incoming inserts, updates and deletes, into the stored rows of their keys.
// Its first pass has looked up each key's row id in local state, a cache on the local disk. A row range is some
// consecutive row ids with the files that hold their columns, and a row's position is its distance from the range's
// start. A row's hidden merge state is what the merge rules store beside its columns.

// rangePatch is the second pass of a patch, over one row range that has events.
type rangePatch struct {
	*patch
	*dataevolution.RowRange
	// number is the row range's index among the table's row ranges.
	number int
	// positions are those of the rows that have events.
	positions *roaring.Bitmap

	// row is the row that is being folded.
	row value.Row
	// changes has an entry for each row that the events change, in the order of the rows.
	changes []rowChange
	// changedColumns marks each column that differs in any of those rows.
	changedColumns []bool
	// changesHidden is set if the events change any row's merge state, delete a row, or bring a deleted row back.
	changesHidden bool
	// deleted is the row range's deletion vector after the events.
	deleted *roaring.Bitmap
}

// rowChange is what events do to one stored row.
type rowChange struct {
	position int64
	// mergeState is the row's new hidden merge state.
	mergeState value.Value
	// cells are the values that have changed.
	cells []cell
}

type cell struct {
	column int
	value.Value
}

func (p *patch) newRangePatch(number int) *rangePatch {
	return &rangePatch{patch: p, RowRange: p.ranges[number], number: number, positions: roaring.New()}
}

// run first folds all events, to learn which columns they change, and then writes a file with those columns.
func (r *rangePatch) run(ctx context.Context, bufferBytes int64) ([]paimon.BucketFile, error) {
	deletedBefore, err := r.deletionVectorOf(r.RowRange)
	if err != nil {
		return nil, err
	}
	r.deleted = deletedBefore.Clone()
	r.changedColumns = make([]bool, len(r.fields()))
	r.row.Values = make([]value.Value, len(r.fields()))
	defer func() { r.changes = nil }() // Free the memory for the row ranges that follow.
	if err := r.foldAll(ctx); err != nil || len(r.changes) == 0 {
		return nil, err
	}
	if !r.deleted.Equals(deletedBefore) {
		r.setDeletionVector(dataevolution.DeletionVector{RowRange: r.RowRange, Rows: r.deleted})
	}
	r.changedRows.Add(int64(len(r.changes)))
	r.rewrittenRows.Add(r.Len())
	return r.write(ctx, bufferBytes)
}

// foldAll reads the rows that have events, and folds the events into them.
func (r *rangePatch) foldAll(ctx context.Context) error {
	stored := r.storedRows(r.definition)
	stored.selected = r.positions
	folder := r.newFolder()
	defer r.collect(folder)
	width := len(r.fields())
	events := r.byPosition.Sorted(sorterBucket(r.number), width)
	rows := dataevolution.Range{
		First: r.First + int64(r.positions.Minimum()),
		End:   r.First + int64(r.positions.Maximum()) + 1,
	}
	err := r.read(ctx, r.RowRange, rows, stored, func(b *batch) error {
		for i := range b.rows {
			position := b.position + int64(i)
			if !r.positions.Contains(uint32(position)) {
				continue
			}
			if key := events.NextKey(); key == nil {
				return events.Err()
			}
			if err := r.foldRow(folder, events, position, b.row(i)[:width], b.hidden(i)); err != nil {
				return err
			}
		}
		return nil
	})
	return cmp.Or(events.Err(), err)
}

// foldRow folds the events of one key into its stored row, and records what has changed.
func (r *rangePatch) foldRow(
	folder *fold.Folder, events *lsm.Events, position int64, stored []value.Value, before hidden,
) error {
	if err := r.checkKey(events, position, stored); err != nil {
		return err
	}
	row := &r.row
	load := func() error {
		copy(row.Values, stored)
		row.Hidden = before.mergeState.S
		row.Kind = before.rowKind()
		return nil
	}
	_ = load() // It returns an error only to fit Fold.
	if _, err := folder.Fold(row, true, events, load); err != nil {
		return err
	}
	change := rowChange{position: position, mergeState: mergeStateOf(row).Clone()}
	for column, v := range row.Values {
		if v != stored[column] {
			r.changedColumns[column] = true
			change.cells = append(change.cells, cell{column, v.Clone()})
		}
	}
	isDeleted := row.Kind == value.Delete
	if isDeleted {
		r.deleted.Add(uint32(position))
	} else {
		r.deleted.Remove(uint32(position))
	}
	changesHidden := row.Hidden != before.mergeState.S || isDeleted != before.deleted
	if changesHidden || change.cells != nil {
		r.changes = append(r.changes, change)
		r.changesHidden = r.changesHidden || changesHidden
	}
	return nil
}

// checkKey fails if the current events are for another key than the stored row's. Local state has then given a wrong
// row id, and is rebuilt at the next start.
func (r *rangePatch) checkKey(events *lsm.Events, position int64, stored []value.Value) error {
	start := events.Mark()
	event := events.Next()
	for _, column := range r.definition.EventKey {
		if event != nil && value.Compare(&r.fields()[column].Type, event.Values[column], stored[column]) != 0 {
			err := fmt.Errorf("the local state of %s disagrees with the table (row %d has another key); nothing was "+
				"written; start again, and it is rebuilt", r.table.Location(), r.First+position)
			return errors.Join(err, r.rowIDs.Invalidate())
		}
	}
	events.Rewind(start)
	return nil
}

// writtenColumns returns the columns that the patch writes.
//
// The merge state is stored in a normal file (the Parquet file of the columns other than blobs and separately stored
// vectors), and such a file needs at least one column. If no changed column belongs there, another is added. A column
// without a global index (an index of its values) is preferred, since writing a column makes its index stale.
func (r *rangePatch) writtenColumns() []expr.Part {
	oldFields := r.schemas[r.Files[0].SchemaID].Fields
	var written []expr.Part
	var unindexed, indexed []int
	needsNormalColumn := r.changesHidden
	for column, field := range r.fields() {
		isNormal := paimon.FileKindOf(r.table.Schema, field) == paimon.InNormalFile
		// Where a deleted row has no value for a NOT NULL column, the file holds a placeholder, and the merge state
		// marks it as such. Under a schema in which the column is nullable, the merge state has no such mark. So a
		// column that has since become nullable is rewritten along with the merge state.
		old := oldFields.IndexOfID(field.ID)
		becameNullable := old >= 0 && oldFields[old].Type.NotNull && !field.Type.NotNull
		if r.changedColumns[column] || becameNullable {
			written = append(written, expr.Part{Column: column, Field: -1})
			needsNormalColumn = needsNormalColumn && !isNormal
		}
		switch {
		case !isNormal:
		case r.hasGlobalIndex(field.ID):
			indexed = append(indexed, column)
		default:
			unindexed = append(unindexed, column)
		}
	}
	if needsNormalColumn {
		written = append(written, expr.Part{Column: slices.Concat(unindexed, indexed)[0], Field: -1})
	}
	return written
}

func (r *rangePatch) hasGlobalIndex(fieldID int) bool {
	return slices.ContainsFunc(r.state.Bucket(r.Bucket).Indexes, func(index *paimon.IndexFile) bool {
		return index.Global != nil && index.Global.Covers(fieldID)
	})
}

// write writes new files with the columns of writtenColumns, for all rows of the row range, with the changes applied.
func (r *rangePatch) write(ctx context.Context, bufferBytes int64) ([]paimon.BucketFile, error) {
	written := r.project(r.writtenColumns())
	stored, err := r.requestFor(&written, make([]bool, r.Width()))
	if err != nil {
		return nil, err
	}
	stored.upgrade = r.definition.Upgrade
	values := make([]value.Value, len(written.columns))
	changes := r.changes
	fill := func(out *fileSet) error {
		return r.read(ctx, r.RowRange, r.Range, stored, func(b *batch) error {
			for i := range b.rows {
				for at := range values {
					values[at] = written.unchanged(at, b.row(i))
				}
				mergeState := b.mergeStates[i]
				if len(changes) > 0 && changes[0].position == b.position+int64(i) {
					for _, c := range changes[0].cells {
						values[slices.Index(written.columns, c.column)] = c.Value
					}
					mergeState = changes[0].mergeState
					changes = changes[1:]
				}
				if err := out.add(ctx, values, hidden{mergeState: mergeState}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return r.writeRange(ctx, r.Bucket, r.Range, written.fields, paimon.ForChanges, bufferBytes, fill)
}
