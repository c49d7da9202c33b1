package keyless

import (
	"context"
	"slices"

	"merger/engine/dataevolution"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// blobColumn reads a column that lies in blob files, by rising row id.
type blobColumn struct {
	table  *paimon.Table
	bucket paimon.BucketID
	field  *schema.Field
	// files are those that have not been passed, newest first.
	files []*paimon.DataFile
	open  map[*paimon.DataFile]*paimon.BlobReader
}

func (v *View) newBlobColumn(g *dataevolution.Group, field *schema.Field, rows dataevolution.Range) *blobColumn {
	return &blobColumn{v.table, g.Bucket, field, g.Blobs(v.schemas, field.ID, rows), map[*paimon.DataFile]*paimon.BlobReader{}}
}

func (c *blobColumn) value(ctx context.Context, rowID int64, describes bool) (_ value.Value, err error) {
	c.files = slices.DeleteFunc(c.files, func(f *paimon.DataFile) bool {
		passed := dataevolution.RangeOf(f).End <= rowID
		if r := c.open[f]; passed && r != nil {
			_ = r.Close() // It was only read.
			delete(c.open, f)
		}
		return passed
	})
	for _, f := range c.files {
		row := rowID - *f.FirstRowID
		r := c.open[f]
		if row < 0 {
			continue
		} else if r == nil {
			r, err = c.table.OpenBlobs(ctx, c.bucket, f)
			if err != nil {
				return value.Value{}, err
			}
			c.open[f] = r
		}
		if r.Has(row) {
			return r.Read(row, &c.field.Type, describes)
		}
	}
	return value.Value{}, nil
}

// Close releases the files.
func (c *blobColumn) Close() error {
	for _, r := range c.open {
		_ = r.Close() // It was only read.
	}
	return nil
}

// compactBlobs merges the blob files that lie within each of some pieces.
func (d *Draft) compactBlobs(ctx context.Context, pieces []piece) error {
	var bins []*dataevolution.Group
	var columns []int
	for column, f := range d.fields() {
		for _, p := range pieces {
			if paimon.HomeOf(d.table.Schema, f) == paimon.InBlobFile {
				planned := d.options.PlanBlobs(p.task, p.rows, d.schemas, f.ID)
				bins = append(bins, planned...)
				columns = append(columns, slices.Repeat([]int{column}, len(planned))...)
			}
		}
	}
	for _, bin := range bins {
		d.remove(bin.Bucket, bin.Dedicated)
	}
	return d.inParallel(ctx, len(bins), 1, func(ctx context.Context, i int, _ int64) ([]paimon.Placed, error) {
		bin := bins[i]
		field := &d.fields()[columns[i]]
		stored := d.newBlobColumn(bin, field, bin.Range)
		sources := d.table.NewBlobSources(ctx)
		defer stored.Close()
		defer sources.Close()
		out, err := d.table.CreateBlobs(ctx, bin.Bucket, *field, sources)
		if err != nil {
			return nil, err
		}
		defer out.Abort()
		for id := bin.First; id < bin.End; id++ {
			v, err := stored.value(ctx, id, true)
			if err == nil {
				err = out.Add([]value.Value{v})
			}
			if err != nil {
				return nil, err
			}
		}
		f, err := out.Finish(paimon.ForCompaction)
		if err != nil {
			return nil, err
		}
		f.FirstRowID = &bin.First
		f.MinSequence, f.MaxSequence = dataevolution.Task{{Files: bin.Dedicated}}.Versions()
		return []paimon.Placed{{Bucket: bin.Bucket, DataFile: f}}, nil
	})
}
