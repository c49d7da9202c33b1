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

// The Parquet files of a table without a key are bare: they hold some of its columns. Under 'merger.key', the hidden state
// follows those, and no manifest lists it.

const sidecarSuffix = ".row"

// DeletePlaced removes a file, and those that lie beside it.
func (t *Table) DeletePlaced(ctx context.Context, f Placed) (err error) {
	for _, name := range append([]string{f.Name}, f.ExtraFiles...) {
		err = errors.Join(err, t.DeleteFile(ctx, f.Bucket, name))
	}
	return err
}

// OpenBare opens a file from one of its rows on.
func (t *Table) OpenBare(ctx context.Context, id BucketID, f *DataFile, firstRow int64) (*datafile.Columns, error) {
	if path.Ext(f.Name) != ".parquet" || f.ExternalPath != nil {
		return nil, fmt.Errorf("%s of %s is no Parquet file in the table's folder, and merger reads no other; use the engine that wrote it", f.Name, t.Location())
	}
	file, location, err := t.openFile(ctx, id, f.Name)
	if err != nil {
		return nil, err
	}
	columns, err := datafile.OpenColumns(file, location, firstRow)
	if err == nil && columns.Rows() != f.Rows {
		err = Damaged(location, fmt.Errorf("it has %d rows, and the table lists it with %d", columns.Rows(), f.Rows))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return columns, nil
}

// Sidecar returns the name of the file that repeats this one row by row, or "".
func (f *DataFile) Sidecar() string {
	names := slices.DeleteFunc(slices.Clone(f.ExtraFiles), func(name string) bool { return path.Ext(name) != sidecarSuffix })
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

// SidecarReader reads single rows.
type SidecarReader struct {
	reader *rowfile.Reader
	io.Closer
	location string
}

// OpenSidecar opens that of a file, whose rows have some columns.
func (t *Table) OpenSidecar(ctx context.Context, id BucketID, f *DataFile, columns schema.Fields) (*SidecarReader, error) {
	file, location, err := t.openFile(ctx, id, f.Sidecar())
	if err != nil {
		return nil, err
	}
	r, err := rowfile.NewReader(file, columns, f.Rows)
	if err != nil {
		return nil, errors.Join(Damaged(location, err), file.Close())
	}
	return &SidecarReader{r, file, location}, nil
}

// Row appends the values of a row to dst. They are good until the next call.
func (r *SidecarReader) Row(dst []value.Value, row int64) ([]value.Value, error) {
	dst, err := r.reader.Row(dst, row)
	return dst, Damaged(r.location, err)
}

// BareWriter writes one file.
type BareWriter struct {
	*datafile.Writer
	table *Table
	// listed are the columns but for the hidden state.
	listed schema.Fields
	name   string
	outs   []storage.Writer
	// sidecar may be nil.
	sidecar *rowfile.Writer
}

// CreateBare starts a normal or a vector file of some columns, which are in the table's order. It buffers about bufferBytes.
func (t *Table) CreateBare(ctx context.Context, id BucketID, fields schema.Fields, withSidecar bool, bufferBytes int64) (*BareWriter, error) {
	w := &BareWriter{table: t, listed: fields, name: newName("data") + ".parquet"}
	if last := len(fields) - 1; fields[last].Name == datafile.StateColumn {
		w.listed = fields[:last]
	} else if HomeOf(t.Schema, fields[last]) == InVectorFile {
		w.name = newName("data") + ".vector.parquet"
	}
	out, err := t.createFile(ctx, id, w.name)
	if err != nil {
		return nil, err
	}
	w.outs = append(w.outs, out)
	w.Writer = datafile.NewWriter(out, fields, datafile.Options{Compression: t.Options.Compression, RowGroupBytes: bufferBytes, Bare: true})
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
func (w *BareWriter) Add(values []value.Value) error {
	if w.sidecar != nil {
		if err := w.sidecar.Write(values[:len(w.listed)]); err != nil {
			return err
		}
	}
	return w.WriteValues(values)
}

// Finish makes the file durable. Its row ids and its version are the caller's to set.
func (w *BareWriter) Finish(purpose Purpose) (*DataFile, error) {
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

// Abort drops a file that was not finished. After Finish it does nothing.
func (w *BareWriter) Abort() {
	for _, out := range w.outs {
		out.Abort()
	}
}

// describe returns the entry of a file that has been written, but for its level and its sequence numbers.
func (t *Table) describe(name string, summary *datafile.Summary, rows int64, fields schema.Fields, purpose Purpose) *DataFile {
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
		// Our -D rows are masked. Counting them would send readers down their merging path.
		DeleteRows: new(int64(0)),
	}
}
