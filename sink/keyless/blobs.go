package keyless

import (
	"context"
	"slices"

	"merger/engine/dataevolution"
	"merger/internal/paimon"
	"merger/internal/value"
	"merger/schema"
)

// A row range is some consecutive row ids, with the files that hold their columns. The values of a BLOB column lie in
// blob files of their own. A descriptor stands for a blob: it names a file, and a range of bytes in that file.

// blobColumn reads a column that is stored in blob files. Its rows must be asked for in ascending order.
//
// A blob file need not have a value for every row id that it spans, since an update writes only the blobs that it
// changes. A row's value is in the newest file that has the row.
type blobColumn struct {
	table  *paimon.Table
	bucket paimon.BucketID
	field  *schema.Field
	// files are the column's files that may have a row still to be read, newest first.
	files []*paimon.DataFile
	// readers holds those of the files that have been opened.
	readers map[*paimon.DataFile]*paimon.BlobReader
}

// newBlobColumn returns the reader of a column for some rows of a row range. The reader must be closed.
func (v *View) newBlobColumn(
	rowRange *dataevolution.RowRange, field *schema.Field, rows dataevolution.Range,
) *blobColumn {
	return &blobColumn{
		table:   v.table,
		bucket:  rowRange.Bucket,
		field:   field,
		files:   rowRange.BlobFiles(v.schemas, field.ID, rows),
		readers: map[*paimon.DataFile]*paimon.BlobReader{},
	}
}

// value returns a row's blob, or only the blob's descriptor.
func (c *blobColumn) value(ctx context.Context, rowID int64, asDescriptor bool) (value.Value, error) {
	c.closeFilesBefore(rowID)
	for _, file := range c.files {
		position := rowID - *file.FirstRowID
		if position < 0 {
			continue
		}
		if c.readers[file] == nil {
			reader, err := c.table.OpenBlobs(ctx, c.bucket, file)
			if err != nil {
				return value.Value{}, err
			}
			c.readers[file] = reader
		}
		if reader := c.readers[file]; reader.Has(position) {
			return reader.Read(position, &c.field.Type, asDescriptor)
		}
	}
	return value.Value{}, nil
}

// closeFilesBefore closes and forgets the files that end before a row.
func (c *blobColumn) closeFilesBefore(rowID int64) {
	isPassed := func(file *paimon.DataFile) bool { return dataevolution.RangeOf(file).End <= rowID }
	for file, reader := range c.readers {
		if isPassed(file) {
			_ = reader.Close() // The file was only read.
			delete(c.readers, file)
		}
	}
	c.files = slices.DeleteFunc(c.files, isPassed)
}

// Close closes the open files.
func (c *blobColumn) Close() error {
	for _, reader := range c.readers {
		_ = reader.Close() // The file was only read.
	}
	return nil
}

// compactBlobs merges the blob files of each blob column, separately for each of outputs, the row ranges that the table
// will have after a compaction.
func (d *Draft) compactBlobs(ctx context.Context, outputs []outputRange) error {
	// Each bin is some blob files of one column that become one file.
	var bins []*dataevolution.RowRange
	var binFields []*schema.Field
	for column, field := range d.fields() {
		if paimon.FileKindOf(d.table.Schema, field) != paimon.InBlobFile {
			continue
		}
		for _, output := range outputs {
			for _, bin := range d.options.PlanBlobs(output.task, output.rows, d.schemas, field.ID) {
				d.removeFiles(bin.Bucket, bin.Dedicated)
				bins = append(bins, bin)
				binFields = append(binFields, &d.fields()[column])
			}
		}
	}
	return d.inParallel(ctx, len(bins), 1, func(ctx context.Context, i int, _ int64) ([]paimon.BucketFile, error) {
		return d.mergeBlobFiles(ctx, bins[i], binFields[i])
	})
}

func (d *Draft) mergeBlobFiles(
	ctx context.Context, bin *dataevolution.RowRange, field *schema.Field,
) ([]paimon.BucketFile, error) {
	stored := d.newBlobColumn(bin, field, bin.Range)
	defer stored.Close()
	sources := d.table.NewBlobSources(ctx)
	defer sources.Close()
	out, err := d.table.CreateBlobs(ctx, bin.Bucket, *field, sources)
	if err != nil {
		return nil, err
	}
	defer out.Abort()
	for rowID := bin.First; rowID < bin.End; rowID++ {
		// The writer copies the blob that a descriptor points to, without holding all of it in memory.
		descriptor, err := stored.value(ctx, rowID, true)
		if err != nil {
			return nil, err
		}
		if err := out.Add([]value.Value{descriptor}); err != nil {
			return nil, err
		}
	}
	file, err := out.Finish(paimon.ForCompaction)
	if err != nil {
		return nil, err
	}
	file.FirstRowID = &bin.First
	file.MinSequence, file.MaxSequence = dataevolution.Task{{Files: bin.Dedicated}}.Versions()
	return []paimon.BucketFile{{Bucket: bin.Bucket, DataFile: file}}, nil
}
