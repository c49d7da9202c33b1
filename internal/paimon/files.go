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

// A table's rows are divided into buckets. In a primary-key table, each bucket is an LSM tree, with a folder for its
// files. A changelog file lists the inserts, updates and deletes of one commit, for readers that follow the table's
// changes.

// fileRowsMax limits the rows in a data file, so that a compaction can sort one file's pairs of sequence number and row
// position in memory.
const fileRowsMax = 1 << 21

// Purpose says why a file is written.
type Purpose uint8

const (
	// ForChanges is a data file of new or changed rows.
	ForChanges Purpose = iota
	// ForCompaction is a data file of rows copied from other data files.
	ForCompaction
	// ForChangelog is a changelog file, for streaming readers.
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

// CopyFile copies a data file, without the files in its ExtraFiles, to a new name in the same bucket.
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

// ReadFile opens a data file of a primary-key table. The reader converts rows to the table's current columns. It fills
// only the columns for which wanted is true, or all columns if wanted is nil.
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

// RunWriter writes one sorted run, as one or more files. Rows must arrive in key order.
type RunWriter struct {
	table   *Table
	id      BucketID
	purpose Purpose
	level   int32
	options datafile.Options

	// files holds the finished files.
	files []*DataFile

	// name, out and rows belong to the file that is being written. Between files, out and rows are nil.
	name string
	out  storage.Writer
	rows *datafile.Writer
}

// NewRunWriter returns a RunWriter for one level of a bucket. It buffers about bufferBytes in memory.
func (t *Table) NewRunWriter(id BucketID, purpose Purpose, level int32, bufferBytes int64) *RunWriter {
	options := datafile.Options{
		Compression: t.Options.Compression, RowGroupBytes: bufferBytes, Key: t.SortKey,
		IcebergCompatible: t.Options.Iceberg != "",
	}
	return &RunWriter{table: t, id: id, purpose: purpose, level: level, options: options}
}

// Write adds a row. It returns the name of the file that holds the row, and the row's position in that file.
func (w *RunWriter) Write(ctx context.Context, row *value.Row) (name string, position uint32, err error) {
	// A changelog has two rows for an update: the old values and then the new values. Both must be in one file.
	if w.rows != nil && row.Kind != value.UpdateAfter && w.isFileFull() {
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

func (w *RunWriter) isFileFull() bool {
	return w.rows.Size() >= w.table.Options.TargetFileBytes || w.rows.Rows() >= fileRowsMax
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

// finishFile completes the current file, and adds its description to w.files.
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

// Finish completes the files and returns them. From then on, the caller must commit or delete them.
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

// Abort deletes the files written so far. After a successful Finish it does nothing.
func (w *RunWriter) Abort(ctx context.Context) {
	if w.out != nil {
		w.out.Abort()
	}
	for _, f := range w.files {
		// If the delete fails, the file is left for orphan removal, a later sweep for files that the table does not
		// use.
		_ = w.table.DeleteFile(context.WithoutCancel(ctx), w.id, f.Name)
	}
}

// IsIcebergCompatible reports whether readers of Apache Iceberg, another table format that can share the data files,
// would read the table's current columns correctly from the file.
func (t *Table) IsIcebergCompatible(ctx context.Context, f *DataFile) (bool, error) {
	if f.SchemaID == t.Schema.ID {
		return true, nil
	}
	written, err := t.SchemaAt(ctx, f.SchemaID)
	if err != nil {
		return false, err
	}
	wasWrittenForIceberg := written.Options[IcebergOption] != ""
	return datafile.IsIcebergCompatible(written.Fields, t.Schema.Fields, wasWrittenForIceberg), nil
}

// createFile starts a file in a bucket's folder. It does not sync that folder: Table.Prepare does so when a commit adds
// the file.
func (t *Table) createFile(ctx context.Context, id BucketID, name string) (storage.Writer, error) {
	if err := t.checkPartition(id); err != nil {
		return nil, err
	}
	name, err := t.filePath(id, name)
	if err != nil {
		return nil, err
	}
	return storage.CreateUnsynced(ctx, t.Store, name)
}

func (t *Table) openFile(
	ctx context.Context, id BucketID, name string,
) (file storage.File, location string, err error) {
	name, err = t.filePath(id, name)
	if err != nil {
		return nil, "", err
	}
	file, err = t.Store.Open(ctx, name)
	return file, t.Store.Location(name), err
}
