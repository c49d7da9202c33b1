package paimon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"merger/internal/paimon/datafile"
	"merger/internal/storage"
	"merger/internal/value"
)

// fileRowsMax keeps a file's position index small enough to sort in memory.
const fileRowsMax = 1 << 21

// Purpose says why files are written.
type Purpose uint8

// The purposes of a file.
const (
	ForChanges Purpose = iota
	ForCompaction
	ForChangelog
)

func (t *Table) filePath(id BucketID, name string) (string, error) {
	folder, err := t.BucketFolder(id)
	return t.path(folder, name), err
}

// DeleteFile removes a data or changelog file.
func (t *Table) DeleteFile(ctx context.Context, id BucketID, name string) error {
	path, err := t.filePath(id, name)
	if err != nil {
		return err
	}
	return t.Store.Delete(ctx, path)
}

// CopyFile copies a data file to a new name.
func (t *Table) CopyFile(ctx context.Context, id BucketID, f *DataFile) (*DataFile, error) {
	from, _, err := t.openFile(ctx, id, f.Name)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	copied := new(*f)
	copied.Name = newName("data") + f.Name[strings.Index(f.Name, "."):]
	copied.ExtraFiles = []string{}
	to, err := t.createFile(ctx, id, copied.Name)
	if err != nil {
		return nil, err
	}
	defer to.Abort()
	if _, err := io.Copy(to, io.NewSectionReader(from, 0, from.Size())); err != nil {
		return nil, err
	}
	return copied, to.Finish()
}

// ReadFile opens a data file, to read it under the table's schema. Only the wanted columns are filled; nil wants all.
func (t *Table) ReadFile(ctx context.Context, id BucketID, f *DataFile, wanted []bool) (*datafile.Reader, error) {
	written, err := t.SchemaAt(ctx, f.SchemaID)
	if err != nil {
		return nil, err
	}
	file, location, err := t.openFile(ctx, id, f.Name)
	if err != nil {
		return nil, err
	}
	r, err := datafile.NewReader(file, location, written.Fields, t.Schema.Fields, wanted)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return r, nil
}

// RunWriter writes rows, in key order, as the files of one level of a bucket.
type RunWriter struct {
	table   *Table
	id      BucketID
	purpose Purpose
	level   int32
	options datafile.Options

	files []*DataFile
	// The rest describe the open file, if there is one.
	name string
	out  storage.Writer
	rows *datafile.Writer
}

// NewRunWriter returns a RunWriter that buffers about bufferBytes.
func (t *Table) NewRunWriter(id BucketID, purpose Purpose, level int32, bufferBytes int64) *RunWriter {
	options := datafile.Options{Compression: t.Options.Compression, RowGroupBytes: bufferBytes, Key: t.SortKey, Shared: t.Options.Iceberg != ""}
	return &RunWriter{table: t, id: id, purpose: purpose, level: level, options: options}
}

// Write adds a row, and returns the name of its file and its position there.
func (w *RunWriter) Write(ctx context.Context, row *value.Row) (name string, position uint32, err error) {
	// An update's two changelog rows stay together.
	if w.rows != nil && row.Kind != value.UpdateAfter &&
		(w.rows.Size() >= w.table.Options.TargetFileBytes || w.rows.Rows() >= fileRowsMax) {
		if err := w.finishFile(); err != nil {
			return "", 0, err
		}
	}
	if w.rows == nil {
		if err := w.startFile(ctx); err != nil {
			return "", 0, err
		}
	}
	position = uint32(w.rows.Rows())
	return w.name, position, w.rows.Write(row)
}

func (w *RunWriter) startFile(ctx context.Context) error {
	w.name = newName("data") + ".parquet"
	if w.purpose == ForChangelog {
		w.name = newName("changelog") + ".parquet"
	}
	out, err := w.table.createFile(ctx, w.id, w.name)
	if err != nil {
		return err
	}
	w.out = out
	w.rows = datafile.NewWriter(w.out, w.table.Schema.Fields, w.options)
	return nil
}

func (w *RunWriter) finishFile() error {
	summary, err := w.rows.Close()
	if err != nil {
		return fmt.Errorf("write %s: %w", w.name, err)
	}
	if err := w.out.Finish(); err != nil {
		return err
	}
	f := w.table.describe(w.name, summary, w.rows.Rows(), w.table.Schema.Fields, w.purpose)
	f.MinSequence = summary.MinSequence
	f.MaxSequence = summary.MaxSequence
	f.Level = w.level
	w.files = append(w.files, f)
	w.rows = nil
	w.out = nil
	return nil
}

// Finish makes the files durable and hands them to the caller.
func (w *RunWriter) Finish() ([]*DataFile, error) {
	if w.rows != nil {
		if err := w.finishFile(); err != nil {
			return nil, err
		}
	}
	files := w.files
	w.files = nil
	return files, nil
}

// Abort deletes the files that Finish has not handed over.
func (w *RunWriter) Abort(ctx context.Context) {
	if w.out != nil {
		w.out.Abort()
	}
	for _, f := range w.files {
		_ = w.table.DeleteFile(context.WithoutCancel(ctx), w.id, f.Name) // An orphan does no harm.
	}
}

// IsShareable reports whether Iceberg's readers get a file right under the table's definition.
func (t *Table) IsShareable(ctx context.Context, f *DataFile) (bool, error) {
	if f.SchemaID == t.Schema.ID {
		return true, nil
	}
	written, err := t.SchemaAt(ctx, f.SchemaID)
	return err == nil && datafile.IsShareable(written.Fields, t.Schema.Fields, written.Options[IcebergOption] != ""), err
}

func (t *Table) createFile(ctx context.Context, id BucketID, name string) (storage.Writer, error) {
	if err := t.checkPartition(id); err != nil {
		return nil, err
	}
	name, err := t.filePath(id, name)
	if err != nil {
		return nil, err
	}
	return t.Store.Create(ctx, name)
}

func (t *Table) openFile(ctx context.Context, id BucketID, name string) (file storage.File, location string, err error) {
	name, err = t.filePath(id, name)
	if err == nil {
		file, err = t.Store.Open(ctx, name)
	}
	return file, t.Store.Location(name), err
}
