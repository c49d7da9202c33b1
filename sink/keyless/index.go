package keyless

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/internal/paimon"
	"merger/internal/paimon/globalindex"
	"merger/internal/value"
	"merger/schema"
)

// A global index is a file that maps each value of a column to the rows that have it, for a span of row ids. It is
// stale if the column has been written since the index was built. The methods of Draft only record their changes, for a
// later commit.

// indexHasTypeOf reports whether a global index is known to have been built when its column had its present type. An
// index does not record the type of its keys, so this is worked out from the snapshot that the index was built on.
func (v *View) indexHasTypeOf(ctx context.Context, index *paimon.IndexFile, field schema.Field) (bool, error) {
	neverChanged, err := v.hasAlwaysHadType(ctx, field)
	if neverChanged || err != nil {
		return neverChanged, err
	}
	builtOn, err := v.table.Snapshot(ctx, index.Global.Scanned())
	if builtOn == nil {
		return false, err
	}
	if builtOn.SchemaID == v.table.Schema.ID {
		return true, nil
	}
	return v.hadType(ctx, builtOn.SchemaID, field)
}

func (v *View) hasAlwaysHadType(ctx context.Context, field schema.Field) (bool, error) {
	for schemaID := range v.table.Schema.ID {
		if same, err := v.hadType(ctx, schemaID, field); !same {
			return false, err
		}
	}
	return true, nil
}

// hadType reports whether an earlier schema gave a column its present type, or did not have the column.
func (v *View) hadType(ctx context.Context, schemaID int64, field schema.Field) (bool, error) {
	past, err := v.table.SchemaAt(ctx, schemaID)
	if err != nil {
		return false, err
	}
	at := past.Fields.IndexOfID(field.ID)
	return at < 0 || past.Fields[at].Type.Nullable().Equal(field.Type.Nullable()), nil
}

// DropIndexes removes a column's global indexes of one type, such as "btree", from the buckets for which include is
// true.
func (d *Draft) DropIndexes(include func(paimon.BucketID) bool, column int, indexType string) {
	for _, bucket := range d.state.Buckets() {
		if include(bucket.ID) {
			d.dropIndexes(dataevolution.IndexesOn(bucket, d.fields()[column].ID, indexType)...)
		}
	}
}

// DropIndexesOn removes every global index that covers one of some columns.
func (d *Draft) DropIndexesOn(fieldIDs []int) {
	for _, bucket := range d.state.Buckets() {
		for _, index := range bucket.Indexes {
			if index.Global != nil && slices.ContainsFunc(fieldIDs, index.Global.Covers) {
				d.dropIndexes(index)
			}
		}
	}
}

func (d *Draft) dropIndexes(indexes ...*paimon.IndexFile) {
	d.Change.DroppedIndexes = append(d.Change.DroppedIndexes, indexes...)
}

// BuildIndexes builds global indexes of one type on a column, in the buckets for which include is true. It indexes the
// rows that have no such index or a stale one, and drops the stale indexes.
func (d *Draft) BuildIndexes(
	ctx context.Context, include func(paimon.BucketID) bool, column int, indexType string,
) error {
	var tasks []dataevolution.IndexTask
	for _, bucket := range d.state.Buckets() {
		if !include(bucket.ID) {
			continue
		}
		planned, err := d.planIndexes(ctx, bucket, d.fields()[column], indexType)
		if err != nil {
			return err
		}
		tasks = append(tasks, planned...)
	}
	d.Meter.start("indexing rows", 0)
	built := make([]*paimon.IndexFile, len(tasks))
	err := d.inParallel(ctx, len(tasks), 1, func(
		ctx context.Context, i int, _ int64,
	) (_ []paimon.BucketFile, err error) {
		built[i], err = d.buildIndex(ctx, tasks[i], column, indexType)
		return nil, err
	})
	d.Change.Indexes = slices.DeleteFunc(built, func(index *paimon.IndexFile) bool { return index == nil })
	return err
}

// planIndexes drops a bucket's indexes that cannot be used, and returns the indexes to build.
func (d *Draft) planIndexes(
	ctx context.Context, bucket *paimon.Bucket, field schema.Field, indexType string,
) ([]dataevolution.IndexTask, error) {
	var rightType []*paimon.IndexFile
	for _, index := range dataevolution.IndexesOn(bucket, field.ID, indexType) {
		hasType, err := d.indexHasTypeOf(ctx, index, field)
		if err != nil {
			return nil, err
		}
		if hasType {
			rightType = append(rightType, index)
		} else {
			d.dropIndexes(index)
		}
	}
	ranges := d.rangesIn(func(id paimon.BucketID) bool { return id == bucket.ID })
	stale, tasks := d.options.PlanIndexes(ranges, d.schemas, field, rightType)
	d.dropIndexes(stale...)
	return tasks, nil
}

// buildIndex sorts the rows of a task by the column's value, and writes each value with the rows that have it. A row is
// named by its distance from the task's first row.
func (d *Draft) buildIndex(
	ctx context.Context, task dataevolution.IndexTask, column int, indexType string,
) (*paimon.IndexFile, error) {
	byValue := d.newByteSorter()
	defer byValue.release()
	nulls, err := d.sortColumn(ctx, task, column, byValue)
	if err != nil {
		return nil, err
	}
	sorted, err := byValue.sorted()
	if err != nil {
		return nil, err
	}
	plan := paimon.IndexPlan{
		Kind:    indexType,
		Field:   d.fields()[column],
		Bucket:  task.RowRanges[0].Bucket,
		First:   task.First,
		Last:    task.End - 1,
		Scanned: d.state.Snapshot.ID,
	}
	return d.table.WriteIndex(ctx, plan, func(out *globalindex.Writer) (*roaring.Bitmap, int64, error) {
		rows := roaring.New()
		decoded := make([]value.Value, 1)
		var encoded []byte
		for sorted.NextKey() != nil {
			rows.Clear()
			for entry := sorted.Next(); entry != nil; entry = sorted.Next() {
				if rows.IsEmpty() {
					encoded = append(encoded[:0], entry.Values[0].S...)
				}
				rows.Add(uint32(entry.Origin.Offset))
			}
			value.DecodeCells(encoded, decoded)
			out.Add(decoded[0], rows)
		}
		return nulls, task.Len(), sorted.Err()
	})
}

// sortColumn adds each value of a column to a sorter, with the row's distance from the task's first row in
// Origin.Offset, and returns the rows whose value is null. It includes the deleted rows, which readers skip anyway.
func (d *Draft) sortColumn(
	ctx context.Context, task dataevolution.IndexTask, column int, byValue *byteSorter,
) (nulls *roaring.Bitmap, err error) {
	nulls = roaring.New()
	keyColumns := []int{column}
	var key, encoded []byte
	add := func(b *batch) error {
		d.Meter.add(int64(b.rows))
		for i := range b.rows {
			row := b.row(i)
			offset := b.rowID + int64(i) - task.First
			if !row[column].Valid {
				nulls.Add(uint32(offset))
				continue
			}
			key = value.AppendKey(key[:0], d.fields(), keyColumns, row)
			encoded = value.AppendCells(encoded[:0], row[column:column+1])
			if err := byValue.add(key, value.Origin{Offset: offset}, value.View(encoded)); err != nil {
				return err
			}
		}
		return nil
	}
	oneColumn := request{wanted: make([]bool, d.Width())}
	oneColumn.wanted[column] = true
	for _, rowRange := range task.RowRanges {
		if err := d.read(ctx, rowRange, rowRange.Common(task.Range), oneColumn, add); err != nil {
			return nil, err
		}
	}
	return nulls, nil
}
