package keyless

import (
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/internal/paimon"
	"merger/internal/paimon/globalindex"
	"merger/internal/value"
	"merger/schema"
)

// Indexable reports whether a global index on a type can be built and used. Paimon orders 0 and NaN unlike SQL.
func Indexable(t schema.Type) bool {
	return !t.Kind.IsNested() && !t.Kind.IsBytes() && !t.Kind.IsFloat()
}

// hasKeysOf reports whether an index is known to have been built when a column had its present type.
func (v *View) hasKeysOf(ctx context.Context, index *paimon.IndexFile, column schema.Field) (bool, error) {
	same := func(schemaID int64) (bool, error) {
		past, err := v.table.SchemaAt(ctx, schemaID)
		if err != nil {
			return false, err
		}
		at := past.Fields.IndexOfID(column.ID)
		return at < 0 || past.Fields[at].Type.Nullable().Equal(column.Type.Nullable()), nil
	}
	for id := range v.table.Schema.ID {
		if unchanged, err := same(id); err != nil {
			return false, err
		} else if !unchanged {
			scanned, err := v.table.Snapshot(ctx, index.Global.Scanned())
			if scanned == nil {
				return false, err
			} else if scanned.SchemaID != v.table.Schema.ID {
				return same(scanned.SchemaID)
			}
			break
		}
	}
	return true, nil
}

// DropIndexes removes the indexes of one kind on a column from some buckets.
func (d *Draft) DropIndexes(buckets func(paimon.BucketID) bool, column int, kind string) {
	for _, b := range d.state.Buckets() {
		if buckets(b.ID) {
			d.Change.DroppedIndexes = append(d.Change.DroppedIndexes, dataevolution.IndexesOn(b, d.fields()[column].ID, kind)...)
		}
	}
}

// DropIndexesOn removes every global index that covers one of some columns.
func (d *Draft) DropIndexesOn(fieldIDs []int) {
	for _, b := range d.state.Buckets() {
		for _, index := range b.Indexes {
			if index.Global != nil && slices.ContainsFunc(fieldIDs, index.Global.Covers) {
				d.Change.DroppedIndexes = append(d.Change.DroppedIndexes, index)
			}
		}
	}
}

// BuildIndexes indexes a column in those rows of some buckets that have no fresh index of a kind.
func (d *Draft) BuildIndexes(ctx context.Context, buckets func(paimon.BucketID) bool, column int, kind string) error {
	field := d.fields()[column]
	var tasks []dataevolution.IndexTask
	for _, b := range d.state.Buckets() {
		if !buckets(b.ID) {
			continue
		}
		var usable []*paimon.IndexFile
		for _, index := range dataevolution.IndexesOn(b, field.ID, kind) {
			if fits, err := d.hasKeysOf(ctx, index, field); err != nil {
				return err
			} else if fits {
				usable = append(usable, index)
			} else {
				d.Change.DroppedIndexes = append(d.Change.DroppedIndexes, index)
			}
		}
		stale, planned := d.options.PlanIndexes(d.groupsIn(func(id paimon.BucketID) bool { return id == b.ID }), d.schemas, field, usable)
		d.Change.DroppedIndexes = append(d.Change.DroppedIndexes, stale...)
		tasks = append(tasks, planned...)
	}
	d.Meter.start("indexing rows", 0)
	built := make([]*paimon.IndexFile, len(tasks))
	err := d.inParallel(ctx, len(tasks), 1, func(ctx context.Context, i int, _ int64) (_ []paimon.Placed, err error) {
		built[i], err = d.buildIndex(ctx, tasks[i], column, kind)
		return nil, err
	})
	d.Change.Indexes = slices.DeleteFunc(built, func(index *paimon.IndexFile) bool { return index == nil })
	return err
}

func (d *Draft) buildIndex(ctx context.Context, task dataevolution.IndexTask, column int, kind string) (*paimon.IndexFile, error) {
	byKey := d.newSorter()
	nulls := roaring.New()
	wanted := make([]bool, d.Width())
	defer byKey.Release()
	wanted[column] = true
	l := byKey.newLane()
	columns := []int{column}
	var key, cell []byte
	// Deleted rows are indexed too. Readers mask them anyway.
	add := func(b *batch) (err error) {
		d.Meter.add(int64(b.rows))
		for i := 0; i < b.rows && err == nil; i++ {
			if row, place := b.row(i), b.rowID+int64(i)-task.First; row[column].Valid {
				key = value.AppendKey(key[:0], d.fields(), columns, row)
				cell = value.AppendCells(cell[:0], row[column:column+1])
				err = l.addBytes(0, key, value.Origin{Offset: place}, value.View(cell))
			} else {
				nulls.Add(uint32(place))
			}
		}
		return err
	}
	for _, g := range task.Groups {
		if err := errors.Join(d.read(ctx, g, g.Common(task.Range), request{wanted: wanted}, add), l.Flush()); err != nil {
			return nil, err
		}
	}
	plan := paimon.IndexPlan{Kind: kind, Field: d.fields()[column], Bucket: task.Groups[0].Bucket, First: task.First, Last: task.End - 1, Scanned: d.state.Snapshot.ID}
	return d.table.WriteIndex(ctx, plan, func(w *globalindex.Writer) (*roaring.Bitmap, int64, error) {
		sorted := byKey.pile(0)
		rows := roaring.New()
		v := make([]value.Value, 1)
		for sorted.NextKey() != nil {
			rows.Clear()
			for e := sorted.Next(); e != nil; e = sorted.Next() {
				if rows.IsEmpty() {
					cell = append(cell[:0], e.Values[0].S...)
				}
				rows.Add(uint32(e.Origin.Offset))
			}
			value.DecodeCells(cell, v)
			w.Add(v[0], rows)
		}
		return nulls, task.Len(), sorted.Err()
	})
}
