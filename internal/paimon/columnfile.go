package paimon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"merger/internal/paimon/datafile"
	"merger/internal/paimon/rowfile"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// A column file is a Parquet file of a table without a primary key. It holds some or all of the table's columns, and
// has no column for a sequence number or a row kind (insert, update or delete). A manifest, which is a list of data
// files, has an entry for the file that names its columns.
//
// In a table with the option 'merger.key', merger merges updates into the rows by key. A column file may then have one
// more column at its end, which the manifest does not name. That column holds the hidden merge state: what merger must
// remember about a row, beyond its values, to merge later updates into it.
//
// A column file may have a row sidecar: a second file with the same rows, stored row by row for fast point reads.

const sidecarSuffix = ".row"

// DeleteBucketFile deletes a data file and its extra files, such as its row sidecar.
func (t *Table) DeleteBucketFile(ctx context.Context, f BucketFile) (err error) {
	for _, name := range append([]string{f.Name}, f.ExtraFiles...) {
		deleteErr := t.DeleteFile(ctx, f.Bucket, name)
		err = errors.Join(err, deleteErr)
	}
	return err
}

// OpenColumnFile opens a column file for reading, starting at the row with the position firstRow.
func (t *Table) OpenColumnFile(
	ctx context.Context, id BucketID, f *DataFile, firstRow int64,
) (*datafile.Columns, error) {
	if path.Ext(f.Name) != ".parquet" || f.ExternalPath != nil {
		return nil, fmt.Errorf("%s of %s is not a Parquet file in the table's folder, and merger reads no others; "+
			"read the table with the engine that wrote the file", f.Name, t.Location())
	}
	file, location, err := t.openFile(ctx, id, f.Name)
	if err != nil {
		return nil, err
	}
	columns, err := datafile.OpenColumns(file, location, firstRow)
	if err == nil && columns.Rows() != f.Rows {
		err = damagedError(location,
			fmt.Errorf("it has %d rows, and the table lists it with %d", columns.Rows(), f.Rows))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return columns, nil
}

// Sidecar returns the name of the file's row sidecar, or "" if it has none.
func (f *DataFile) Sidecar() string {
	isOther := func(name string) bool { return path.Ext(name) != sidecarSuffix }
	names := slices.DeleteFunc(slices.Clone(f.ExtraFiles), isOther)
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

// SidecarReader reads single rows from a row sidecar.
type SidecarReader struct {
	reader *rowfile.Reader
	io.Closer
	location string
}

// OpenSidecar opens the row sidecar of a data file. The columns are the ones that the data file was written with.
func (t *Table) OpenSidecar(
	ctx context.Context, id BucketID, f *DataFile, columns schema.Fields,
) (*SidecarReader, error) {
	file, location, err := t.openFile(ctx, id, f.Sidecar())
	if err != nil {
		return nil, err
	}
	r, err := rowfile.NewReader(file, columns, f.Rows)
	if err != nil {
		return nil, errors.Join(damagedError(location, err), file.Close())
	}
	return &SidecarReader{r, file, location}, nil
}

// Row appends the values of the row at the given position to dst. The values are valid until the next call.
func (r *SidecarReader) Row(dst []value.Value, row int64) ([]value.Value, error) {
	dst, err := r.reader.Row(dst, row)
	return dst, damagedError(r.location, err)
}

// ColumnFileWriter writes one column file, and its row sidecar if it has one.
type ColumnFileWriter struct {
	*datafile.Writer
	table *Table
	// listed holds the columns that the manifest will list, which is all but the hidden merge state.
	listed schema.Fields
	name   string
	// outs holds the column file, and then the sidecar if there is one.
	outs []storage.Writer
	// sidecar is nil if no sidecar is written.
	sidecar *rowfile.Writer
}

// CreateColumnFile starts a column file with the given columns, which must be in the table's order. The writer buffers
// about bufferBytes in memory.
func (t *Table) CreateColumnFile(
	ctx context.Context, id BucketID, fields schema.Fields, withSidecar bool, bufferBytes int64,
) (*ColumnFileWriter, error) {
	w := &ColumnFileWriter{table: t, listed: fields, name: newName("data") + ".parquet"}
	if last := len(fields) - 1; fields[last].Name == datafile.StateColumn {
		w.listed = fields[:last]
	} else if FileKindOf(t.Schema, fields[last]) == InVectorFile {
		w.name = newName("data") + ".vector.parquet"
	}
	out, err := t.createFile(ctx, id, w.name)
	if err != nil {
		return nil, err
	}
	w.outs = append(w.outs, out)
	options := datafile.Options{Compression: t.Options.Compression, RowGroupBytes: bufferBytes, ValuesOnly: true}
	w.Writer = datafile.NewWriter(out, fields, options)
	if withSidecar {
		out, err = t.createFile(ctx, id, w.name+sidecarSuffix)
		if err != nil {
			w.Abort()
			return nil, err
		}
		w.outs = append(w.outs, out)
		w.sidecar = rowfile.NewWriter(out, w.listed)
	}
	return w, nil
}

// Add adds a row.
func (w *ColumnFileWriter) Add(values []value.Value) error {
	if w.sidecar != nil {
		if err := w.sidecar.Write(values[:len(w.listed)]); err != nil {
			return err
		}
	}
	return w.WriteValues(values)
}

// Finish completes the file, and returns its manifest entry. The caller must still set the entry's FirstRowID,
// MinSequence and MaxSequence.
func (w *ColumnFileWriter) Finish(purpose Purpose) (*DataFile, error) {
	summary, err := w.Close()
	if err == nil && w.sidecar != nil {
		err = w.sidecar.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", w.name, err)
	}
	f := w.table.describe(w.name, summary, w.Rows(), w.listed, purpose)
	var whole []string
	f.WriteColumns, whole = listColumns(w.table.Schema, w.listed)
	if len(whole) < len(w.listed) {
		// The file holds only some fields of a ROW column, and the manifest has no statistics for such a column.
		f.ValueStatsColumns = &whole
		f.ValueStats = makeStats(w.listed, w.listed.Indexes(whole), summary.Bounds, valueBoundUnits)
	}
	if w.sidecar != nil {
		f.ExtraFiles = []string{w.name + sidecarSuffix}
	}
	for _, out := range w.outs {
		if err := out.Finish(); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// Abort discards an unfinished file. After Finish it does nothing.
func (w *ColumnFileWriter) Abort() {
	for _, out := range w.outs {
		out.Abort()
	}
}

// describe returns the manifest entry of a finished file. The caller must still set the level and sequence numbers.
func (t *Table) describe(
	name string, summary *datafile.Summary, rows int64, fields schema.Fields, purpose Purpose,
) *DataFile {
	source := int32(sourceAppend)
	if purpose == ForCompaction {
		source = sourceCompact
	}
	key := func(row []value.Value) []byte { return appendCountedRow(nil, fields, t.SortKey, row) }
	return &DataFile{
		Name: name, Size: summary.Size, Rows: rows, MinKey: key(summary.First), MaxKey: key(summary.Last),
		KeyStats:   makeStats(fields, t.SortKey, summary.Bounds, keyBoundUnits),
		ValueStats: makeStats(fields, fields.Indexes(fields.Names()), summary.Bounds, valueBoundUnits),
		SchemaID:   t.Schema.ID, ExtraFiles: []string{}, CreationMillis: new(time.Now().UnixMilli()), Source: &source,
		// merger's files may hold tombstones of deleted keys, but each is marked in a deletion vector, the bitmap of a
		// file's rows that readers skip. A count above 0 would make Paimon's readers take their slow path, which merges
		// sorted runs.
		DeleteRows: new(int64(0)),
	}
}
