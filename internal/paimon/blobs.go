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

// sourcesOpenMax is how many files a BlobSources keeps open.
const sourcesOpenMax = 16

// BlobSources opens the files that blob descriptors point into. A descriptor is a value that stands for a blob, and
// gives a URI, an offset and a length. A BlobSources is not safe for concurrent use, and must be closed.
type BlobSources struct {
	ctx   context.Context
	table *Table
	// open holds the open files, by URI.
	open map[string]storage.File
}

// NewBlobSources returns a BlobSources with no open files.
func (t *Table) NewBlobSources(ctx context.Context) *BlobSources {
	return &BlobSources{ctx, t, map[string]storage.File{}}
}

// Open is a blobfile.Opener. The returned file stays open at least until the next call of Open or Close.
func (s *BlobSources) Open(uri string) (wire.File, error) {
	if file := s.open[uri]; file != nil {
		return file, nil
	}
	if len(s.open) == sourcesOpenMax {
		_ = s.Close() // The files were only read, so a failed close loses nothing.
	}
	store, name, err := s.table.locateBlob(uri)
	if err != nil {
		return nil, err
	}
	file, err := store.Open(s.ctx, name)
	if err != nil {
		return nil, err
	}
	s.open[uri] = file
	return file, nil
}

// locateBlob finds the file that a descriptor's URI names. Anyone who can write to a job's input, such as a Kafka
// topic, can supply a descriptor, and must not be able to make merger read arbitrary files. So the file must be inside
// the table, or inside a folder that the option 'merger.blob-source' allows.
func (t *Table) locateBlob(uri string) (store storage.Store, name string, err error) {
	location := cleanLocation(uri)
	if relative, isInside := relativeTo(t.Location(), location); isInside {
		return t.Store, t.path(relative), nil
	}
	isAllowed := slices.ContainsFunc(t.Options.BlobSources, func(folder string) bool {
		_, isInside := relativeTo(folder, location)
		return isInside && folder != ""
	})
	if !isAllowed {
		return nil, "", fmt.Errorf("a blob's descriptor names %q; to let the table read from there, "+
			"add its folder to 'merger.blob-source'", uri[:min(len(uri), 300)])
	}
	if relative, isInside := relativeTo(t.Store.Location("."), location); isInside {
		return t.Store, relative, nil
	}
	store, err = openLocalFolder(location)
	if err != nil {
		return nil, "", fmt.Errorf("the blob at %s is neither a local file nor in the warehouse: %w", location, err)
	}
	return store, path.Base(location), nil
}

// openLocalFolder opens the folder that holds a file as a store. It fails unless the file's location is a local path.
func openLocalFolder(location string) (storage.Store, error) {
	if _, err := storage.LocalPath(location); err != nil {
		return nil, err
	}
	return storage.Open(path.Dir(location), nil)
}

// relativeTo returns the path of a cleaned location within a folder.
func relativeTo(folder, location string) (relative string, isInside bool) {
	return strings.CutPrefix(location, strings.TrimSuffix(cleanLocation(folder), "/")+"/")
}

// cleanLocation returns a path or URL in a canonical form, without "..", so that prefixes can be compared safely.
func cleanLocation(uri string) string {
	if local, err := storage.LocalPath(uri); err == nil {
		return local
	}
	scheme, rest, _ := strings.Cut(strings.Replace(uri, "s3a://", "s3://", 1), "://")
	return scheme + "://" + path.Clean(rest)
}

// Resolve returns the bytes that a descriptor points to. Any other value is returned as it is.
func (s *BlobSources) Resolve(v value.Value) (value.Value, error) {
	descriptor, ok := blobfile.ParseDescriptor(v.S)
	if !ok {
		return v, nil
	}
	_, section, err := descriptor.Open(s.Open)
	if err != nil {
		return v, err
	}
	data := make([]byte, section.Size())
	_, err = io.ReadFull(section, data)
	return value.Text(value.View(data)), err
}

// Close closes the open files. The BlobSources can be used again afterwards.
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

// CreateBlobs starts a blob file for one column. If a value is a descriptor, the writer opens its file through sources,
// and copies the blob's bytes.
func (t *Table) CreateBlobs(
	ctx context.Context, id BucketID, f schema.Field, sources *BlobSources,
) (w *BlobWriter, err error) {
	w = &BlobWriter{table: t, field: f, name: newName("data") + ".blob"}
	w.out, err = t.createFile(ctx, id, w.name)
	if err != nil {
		return nil, err
	}
	w.Writer = blobfile.NewWriter(w.out, &w.field.Type, sources.Open)
	return w, nil
}

// Add adds a row, which must have exactly one value.
func (w *BlobWriter) Add(values []value.Value) error { return w.Writer.Add(values[0]) }

// Finish completes the file, and returns its entry for the table's list of files. The caller must still set the entry's
// FirstRowID, MinSequence and MaxSequence.
func (w *BlobWriter) Finish(purpose Purpose) (*DataFile, error) {
	if err := w.Close(); err != nil {
		return nil, fmt.Errorf("write %s: %w", w.name, err)
	}
	f := w.table.describe(w.name, &datafile.Summary{Size: w.Size()}, w.Rows(), nil, purpose)
	f.WriteColumns = &[]string{w.field.Name}
	f.ValueStatsColumns = &[]string{}
	return f, w.out.Finish()
}

// Abort discards an unfinished file. After Finish it does nothing.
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
		return nil, errors.Join(damagedError(location, err), file.Close())
	}
	return &BlobReader{r, file, location}, nil
}

// Read returns the value of the row at the given position. Has must be true for the row: otherwise an older blob file
// holds its value. If asDescriptor is set and the column is a BLOB, not an ARRAY or a MAP of them, Read returns a
// descriptor and does not read the blob.
func (r *BlobReader) Read(row int64, t *schema.Type, asDescriptor bool) (value.Value, error) {
	if asDescriptor && t.Blob {
		return r.Describe(row, r.location), nil
	}
	v, err := r.Value(row, t)
	return v, damagedError(r.location, err)
}
