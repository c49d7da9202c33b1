package keyless

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"merger/engine/dataevolution"
	"merger/internal/base/option"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// View is a table at one snapshot, as a list of row ranges. A row range is some consecutive row ids, with the files
// that hold their columns.
type View struct {
	table *paimon.Table
	state *paimon.State
	// ranges are the row ranges, ordered by partition and row id.
	ranges []*dataevolution.RowRange
	// schemas holds the schema of each file in those row ranges.
	schemas dataevolution.Schemas
	// vectors reads a bucket's deletion vectors when they are first needed.
	vectors     map[paimon.BucketID]func() (paimon.DeletionVectors, error)
	readOptions dataevolution.ReadOptions
}

// Load returns the view of a state.
func Load(ctx context.Context, table *paimon.Table, state *paimon.State) (*View, error) {
	options := option.NewReader(table.Schema.Options)
	v := &View{
		table:       table,
		state:       state,
		schemas:     dataevolution.Schemas{table.Schema.ID: table.Schema},
		vectors:     map[paimon.BucketID]func() (paimon.DeletionVectors, error){},
		readOptions: dataevolution.ParseReadOptions(options),
	}
	if err := options.Err(); err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", table.Location(), err)
	}
	for _, bucket := range state.Buckets() {
		ranges, err := dataevolution.RowRanges(bucket)
		if err != nil {
			return nil, fmt.Errorf("snapshot %d of %s cannot be read: %w; roll back to an earlier one",
				state.Snapshot.ID, table.Location(), err)
		}
		for _, file := range bucket.Files {
			if err := loadSchema(ctx, table, v.schemas, file); err != nil {
				return nil, err
			}
		}
		v.ranges = append(v.ranges, ranges...)
		v.vectors[bucket.ID] = sync.OnceValues(func() (paimon.DeletionVectors, error) {
			return table.ReadDeletionVectors(context.WithoutCancel(ctx), bucket)
		})
	}
	return v, nil
}

// loadSchema adds a file's schema to schemas, and checks that the file's columns are in that schema.
func loadSchema(ctx context.Context, table *paimon.Table, schemas dataevolution.Schemas, file *paimon.DataFile) error {
	if schemas[file.SchemaID] == nil {
		loaded, err := table.SchemaAt(ctx, file.SchemaID)
		if err != nil {
			return err
		}
		schemas[file.SchemaID] = loaded
	}
	return file.CheckColumns(schemas[file.SchemaID])
}

func loadSchemas(
	ctx context.Context, table *paimon.Table, schemas dataevolution.Schemas, files []paimon.BucketFile,
) error {
	for _, file := range files {
		if err := loadSchema(ctx, table, schemas, file.DataFile); err != nil {
			return err
		}
	}
	return nil
}

// State returns the snapshot and its files.
func (v *View) State() *paimon.State { return v.state }

// RowRanges returns the row ranges, ordered by partition and row id. The caller must not change the slice.
func (v *View) RowRanges() []*dataevolution.RowRange { return v.ranges }

// Width returns the number of values in a row.
func (v *View) Width() int { return len(v.fields()) + len(paimon.RowTrackingFields) }

func (v *View) fields() schema.Fields { return v.table.Schema.Fields }

// rowIDColumn returns the place of _ROW_ID in a row. _SEQUENCE_NUMBER follows it.
func (v *View) rowIDColumn() int { return len(v.fields()) }

// rangesIn returns the row ranges of the buckets for which include is true.
func (v *View) rangesIn(include func(paimon.BucketID) bool) []*dataevolution.RowRange {
	isExcluded := func(rowRange *dataevolution.RowRange) bool { return !include(rowRange.Bucket) }
	return slices.DeleteFunc(slices.Clone(v.ranges), isExcluded)
}

// deletionVectorOf returns a row range's deleted rows, each as its distance from the range's first row. The caller must
// not change the bitmap.
func (v *View) deletionVectorOf(rowRange *dataevolution.RowRange) (*roaring.Bitmap, error) {
	vectors, err := v.vectors[rowRange.Bucket]()
	if deleted := vectors[rowRange.Anchor().Name]; deleted != nil {
		return deleted, nil
	}
	return roaring.New(), err
}

// fieldIDsOf returns the field ids of the table's columns that are marked in wanted.
func (v *View) fieldIDsOf(wanted []bool) []int {
	var ids []int
	for column, field := range v.fields() {
		if wanted[column] {
			ids = append(ids, dataevolution.FieldIDs(field)...)
		}
	}
	return ids
}

// partitionRow returns a row in which only the partition columns are filled, with the values of a bucket's partition.
func (v *View) partitionRow(id paimon.BucketID) ([]value.Value, error) {
	values, err := v.table.PartitionValues(id)
	row := make([]value.Value, v.Width())
	for i := range values {
		row[v.fields().Index(v.table.Schema.PartitionKeys[i])] = values[i]
	}
	return row, err
}

func (v *View) isPartitionColumn(column int) bool {
	return slices.Contains(v.table.Schema.PartitionKeys, v.fields()[column].Name)
}

// extents returns the bounds of each column in a row range, as far as the manifests tell them.
func (v *View) extents(rowRange *dataevolution.RowRange) expr.Extents {
	known := map[int]expr.Extent{}
	return func(column int) expr.Extent {
		if _, found := known[column]; !found {
			known[column] = v.extent(rowRange, column)
		}
		return known[column]
	}
}

// extent returns the zero Extent if nothing is known of the column.
func (v *View) extent(rowRange *dataevolution.RowRange, column int) expr.Extent {
	switch {
	case column > v.rowIDColumn():
		return expr.Extent{}
	case column == v.rowIDColumn():
		return expr.Extent{Min: value.Int(rowRange.First), Max: value.Int(rowRange.End - 1), NoNulls: true}
	case v.isPartitionColumn(column):
		row, err := v.partitionRow(rowRange.Bucket)
		if err != nil {
			return expr.Extent{}
		}
		only := row[column]
		return expr.Extent{Min: only, Max: only, NoNulls: only.Valid, AllNulls: !only.Valid}
	}
	stats := rowRange.ColumnStats(v.schemas, v.fields()[column])
	return expr.Extent{
		Min:      stats.Min,
		Max:      stats.Max,
		NoNulls:  stats.Nulls == value.Int(0),
		AllNulls: stats.Nulls == value.Int(rowRange.Len()),
	}
}
