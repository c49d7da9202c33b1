package paimon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"merger/internal/paimon/blobfile"
	"merger/internal/paimon/datafile"
	"merger/internal/paimon/wire"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// sourcesOpenMax bounds the files that BlobSources keeps open.
const sourcesOpenMax = 16

// BlobSources opens the files that descriptors name. It serves one goroutine, and must be closed.
type BlobSources struct {
	ctx   context.Context
	table *Table
	open  map[string]storage.File
}

// NewBlobSources returns one that has nothing open.
func (t *Table) NewBlobSources(ctx context.Context) *BlobSources {
	return &BlobSources{ctx, t, map[string]storage.File{}}
}

// Open implements blobfile.Opener. A descriptor may come from any record, so it may name only the table's own files and
// those that its definition allows.
func (s *BlobSources) Open(uri string) (wire.File, error) {
	if file := s.open[uri]; file != nil {
		return file, nil
	} else if len(s.open) == sourcesOpenMax {
		_ = s.Close() // They were only read.
	}
	store, name, err := s.table.locateBlob(uri)
	if err != nil {
		return nil, err
	}
	file, err := store.Open(s.ctx, name)
	if err == nil {
		s.open[uri] = file
	}
	return file, err
}

func (t *Table) locateBlob(uri string) (store storage.Store, name string, err error) {
	location := cleanLocation(uri)
	within := func(folder string) (rest string, is bool) {
		return strings.CutPrefix(location, strings.TrimSuffix(cleanLocation(folder), "/")+"/")
	}
	if rest, own := within(t.Location()); own {
		return t.Store, t.path(rest), nil
	} else if !slices.ContainsFunc(t.Options.BlobSources, func(folder string) bool { _, is := within(folder); return is && folder != "" }) {
		return nil, "", fmt.Errorf("a blob's descriptor names %q; to let the table read from there, add its folder to 'merger.blob-source'", uri[:min(len(uri), 300)])
	} else if rest, beside := within(t.Store.Location(".")); beside {
		return t.Store, rest, nil
	}
	_, err = storage.LocalPath(location)
	if err == nil {
		store, err = storage.Open(path.Dir(location), nil)
	}
	if err != nil {
		return nil, "", fmt.Errorf("the blob at %s is neither a local file nor in the warehouse: %w", location, err)
	}
	return store, path.Base(location), nil
}

func cleanLocation(uri string) string {
	if local, err := storage.LocalPath(uri); err == nil {
		return local
	}
	scheme, rest, _ := strings.Cut(strings.Replace(uri, "s3a://", "s3://", 1), "://")
	return scheme + "://" + path.Clean(rest)
}

// Resolve returns the bytes that a value describes.
func (s *BlobSources) Resolve(v value.Value) (value.Value, error) {
	d, is := blobfile.ParseDescriptor(v.S)
	if !is {
		return v, nil
	}
	_, section, err := d.Open(s.Open)
	if err != nil {
		return v, err
	}
	data := make([]byte, section.Size())
	_, err = io.ReadFull(section, data)
	return value.Text(value.View(data)), err
}

// Close releases the files.
func (s *BlobSources) Close() (err error) {
	for _, file := range s.open {
		err = errors.Join(err, file.Close())
	}
	clear(s.open)
	return err
}

// BlobWriter writes one blob file.
type BlobWriter struct {
	*blobfile.Writer
	table *Table
	field schema.Field
	name  string
	out   storage.Writer
}

// CreateBlobs starts a file of a column.
func (t *Table) CreateBlobs(ctx context.Context, id BucketID, f schema.Field, sources *BlobSources) (w *BlobWriter, err error) {
	w = &BlobWriter{table: t, field: f, name: newName("data") + ".blob"}
	w.out, err = t.createFile(ctx, id, w.name)
	if err != nil {
		return nil, err
	}
	w.Writer = blobfile.NewWriter(w.out, &w.field.Type, sources.Open)
	return w, nil
}

// Add adds a row of one value.
func (w *BlobWriter) Add(values []value.Value) error { return w.Writer.Add(values[0]) }

// Finish is that of a BareWriter.
func (w *BlobWriter) Finish(purpose Purpose) (*DataFile, error) {
	if err := w.Close(); err != nil {
		return nil, fmt.Errorf("write %s: %w", w.name, err)
	}
	f := w.table.describe(w.name, &datafile.Summary{Size: w.Size()}, w.Rows(), nil, purpose)
	f.WriteColumns = &[]string{w.field.Name}
	f.ValueStatsColumns = &[]string{}
	return f, w.out.Finish()
}

// Abort drops a file that was not finished.
func (w *BlobWriter) Abort() { w.out.Abort() }

// BlobReader reads one blob file.
type BlobReader struct {
	*blobfile.Reader
	io.Closer
	location string
}

// OpenBlobs opens a blob file.
func (t *Table) OpenBlobs(ctx context.Context, id BucketID, f *DataFile) (*BlobReader, error) {
	file, location, err := t.openFile(ctx, id, f.Name)
	if err != nil {
		return nil, err
	}
	r, err := blobfile.NewReader(file, f.Rows)
	if err != nil {
		return nil, errors.Join(Damaged(location, err), file.Close())
	}
	return &BlobReader{r, file, location}, nil
}

// Read returns the value of a row that the file has, or for a single blob perhaps only its descriptor.
func (r *BlobReader) Read(row int64, t *schema.Type, describes bool) (value.Value, error) {
	if describes && t.Blob {
		return r.Describe(row, r.location), nil
	}
	v, err := r.Value(row, t)
	return v, Damaged(r.location, err)
}
