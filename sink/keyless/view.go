// Package keyless reads and changes tables that have no primary key: plain append tables, and those with data evolution.
//
// A View is one snapshot. A Draft writes files for a change of it, and a Writer commits that change to whatever the table
// has become meanwhile, or finds it overtaken. The decisions are those of engine/dataevolution.
//
// A row is the table's columns, and then _ROW_ID and _SEQUENCE_NUMBER.
package keyless

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"merger/engine/dataevolution"
	"merger/internal/base/option"
	"merger/internal/expr"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// Tracking are the columns that follow a table's own.
var Tracking = schema.Fields{
	{Name: "_ROW_ID", Type: schema.Type{Kind: schema.BigInt, NotNull: true}},
	{Name: "_SEQUENCE_NUMBER", Type: schema.Type{Kind: schema.BigInt, NotNull: true}},
}

// View is a table at one snapshot. Goroutines may share it.
type View struct {
	table   *paimon.Table
	state   *paimon.State
	groups  []*dataevolution.Group
	schemas dataevolution.Schemas
	vectors map[paimon.BucketID]func() (paimon.Vectors, error)
	reading dataevolution.Reading
}

// Load returns the view of a state.
func Load(ctx context.Context, table *paimon.Table, state *paimon.State) (*View, error) {
	r := option.NewReader(table.Schema.Options)
	v := &View{table, state, nil, dataevolution.Schemas{table.Schema.ID: table.Schema}, map[paimon.BucketID]func() (paimon.Vectors, error){}, dataevolution.ParseReading(r)}
	if r.Err() != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", table.Location(), r.Err())
	}
	for _, b := range state.Buckets() {
		groups, err := dataevolution.Groups(b)
		if err != nil {
			return nil, fmt.Errorf("snapshot %d of %s cannot be read: %w; roll back to an earlier one", state.Snapshot.ID, table.Location(), err)
		}
		for _, f := range b.Files {
			if err := loadSchema(ctx, table, v.schemas, f); err != nil {
				return nil, err
			}
		}
		v.groups = append(v.groups, groups...)
		v.vectors[b.ID] = sync.OnceValues(func() (paimon.Vectors, error) { return table.ReadVectors(context.WithoutCancel(ctx), b) })
	}
	return v, nil
}

func loadSchema(ctx context.Context, table *paimon.Table, schemas dataevolution.Schemas, f *paimon.DataFile) (err error) {
	if schemas[f.SchemaID] == nil {
		schemas[f.SchemaID], err = table.SchemaAt(ctx, f.SchemaID)
		if err != nil {
			return err
		}
	}
	return f.CheckColumns(schemas[f.SchemaID])
}

func loadSchemas(ctx context.Context, table *paimon.Table, schemas dataevolution.Schemas, files []paimon.Placed) (err error) {
	for i := 0; i < len(files) && err == nil; i++ {
		err = loadSchema(ctx, table, schemas, files[i].DataFile)
	}
	return err
}

// State returns the snapshot's files.
func (v *View) State() *paimon.State { return v.state }

// Groups returns the groups, by partition and row id.
func (v *View) Groups() []*dataevolution.Group { return v.groups }

func (v *View) fields() schema.Fields { return v.table.Schema.Fields }

// Width returns the number of values in a row.
func (v *View) Width() int { return len(v.fields()) + len(Tracking) }

// Wanted marks, in a row of some width, the columns that expressions read. Any of them may be nil.
func Wanted(width int, expressions ...*expr.Expr) []bool {
	marks := make([]bool, width)
	for _, e := range expressions {
		for i := 0; e != nil && i < len(e.Reads); i++ {
			marks[e.Reads[i]] = true
		}
	}
	return marks
}

// partitionRow returns a row that has only the columns of a bucket's partition.
func (v *View) partitionRow(id paimon.BucketID) ([]value.Value, error) {
	values, err := v.table.PartitionValues(id)
	row := make([]value.Value, v.Width())
	for i := range values {
		row[v.fields().Index(v.table.Schema.PartitionKeys[i])] = values[i]
	}
	return row, err
}

func (v *View) isPartition(column int) bool {
	return slices.Contains(v.table.Schema.PartitionKeys, v.fields()[column].Name)
}

// extents returns what is known of a group's rows without reading them.
func (v *View) extents(g *dataevolution.Group) expr.Extents {
	known := map[int]expr.Extent{}
	return func(column int) expr.Extent {
		x, found := known[column]
		switch count := len(v.fields()); {
		case found, column > count:
		case column == count:
			x = expr.Extent{Min: value.Int(g.First), Max: value.Int(g.End - 1), NoNulls: true}
		case v.isPartition(column):
			if row, err := v.partitionRow(g.Bucket); err == nil {
				x = expr.Extent{Min: row[column], Max: row[column], NoNulls: row[column].Valid, AllNulls: !row[column].Valid}
			}
		default:
			stats := g.Extent(v.schemas, v.fields()[column])
			x = expr.Extent{Min: stats.Min, Max: stats.Max, NoNulls: stats.Nulls == value.Int(0), AllNulls: stats.Nulls == value.Int(g.Len())}
		}
		known[column] = x
		return x
	}
}
