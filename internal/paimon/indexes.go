package paimon

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"

	"merger/internal/paimon/globalindex"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// A global index maps the values of one column to the rows that have them. It identifies rows by their row ids, which
// are unique in the table, and covers one range of ids, whichever data files hold those rows. The index manifest is the
// file that lists a snapshot's index files.

// sourceHead starts GlobalIndex.SourceMeta. It is a magic number and a version, and an 8-byte snapshot id follows it.
const sourceHead = "DEIX\x00\x00\x00\x01"

// Scanned returns the id of the snapshot that the index was built from, or 0 if the index does not record that.
func (g *GlobalIndex) Scanned() int64 {
	if g.SourceMeta == nil {
		return 0
	}
	id, hasHead := bytes.CutPrefix(*g.SourceMeta, []byte(sourceHead))
	if !hasHead || len(id) != 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(id))
}

// IndexPlan describes a global index to build.
type IndexPlan struct {
	// Kind is globalindex.BTree or globalindex.Bitmap.
	Kind   string
	Field  schema.Field
	Bucket BucketID
	// First and Last are the lowest and highest row id that the index covers.
	First, Last int64
	// Scanned is the id of the snapshot whose rows are indexed.
	Scanned int64
}

// WriteIndex writes a global index, and returns its entry for the index manifest. It calls addKeys to fill the index.
// addKeys must return the rows whose value is null, as offsets from p.First, and the total number of rows.
func (t *Table) WriteIndex(
	ctx context.Context, p IndexPlan, addKeys func(*globalindex.Writer) (*roaring.Bitmap, int64, error),
) (*IndexFile, error) {
	sourceMeta := binary.BigEndian.AppendUint64([]byte(sourceHead), uint64(p.Scanned))
	f := &IndexFile{
		Version: indexManifestVersion, Kind: kindAdd, Partition: []byte(p.Bucket.Partition), IndexType: p.Kind,
		Name:   p.Kind + "-global-index-" + uuid.NewString() + ".index",
		Global: &GlobalIndex{First: p.First, Last: p.Last, FieldID: int32(p.Field.ID), SourceMeta: &sourceMeta},
	}
	out, err := t.Store.Create(ctx, t.path("index", f.Name))
	if err != nil {
		return nil, err
	}
	defer out.Abort()
	w := globalindex.NewWriter(out, p.Kind, &p.Field.Type)
	nulls, rows, err := addKeys(w)
	if err != nil {
		return nil, err
	}
	size, meta, err := w.Close(nulls)
	if err != nil {
		return nil, err
	}
	f.Size = size
	f.Count = rows
	f.Global.Meta = &meta
	return f, out.Finish()
}

// locateIndex returns the store and name of an index file. Another engine, such as Spark, may have put the file outside
// the table's folder.
func (t *Table) locateIndex(f *IndexFile) (store storage.Store, name string, err error) {
	if f.ExternalPath == nil {
		return t.Store, t.path("index", f.Name), nil
	}
	store, name, err = storage.Locate(t.Store, *f.ExternalPath)
	if err != nil {
		return nil, "", fmt.Errorf("an index file of %s is out of reach; "+
			"drop the index, and create it again with merger: %w", t.Location(), err)
	}
	return store, name, nil
}

// IndexReader looks up values in a global index.
type IndexReader struct {
	reader *globalindex.Reader
	io.Closer
	location string
}

// OpenIndex opens a btree or bitmap index. The type is that of the indexed column.
func (t *Table) OpenIndex(ctx context.Context, f *IndexFile, typ *schema.Type) (*IndexReader, error) {
	store, name, err := t.locateIndex(f)
	if err != nil {
		return nil, err
	}
	file, err := store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	r := &IndexReader{Closer: file, location: store.Location(name)}
	r.reader, err = globalindex.NewReader(file, f.IndexType, typ)
	if err != nil {
		return nil, errors.Join(damagedError(r.location, err), file.Close())
	}
	return r, nil
}

// Find returns the matching rows, as offsets from the first row id that the index covers.
func (r *IndexReader) Find(q globalindex.Query) (*roaring.Bitmap, error) {
	rows, err := r.reader.Find(q)
	return rows, damagedError(r.location, err)
}

// indexRows returns the rows of the system table $table_indexes.
func indexRows(_ context.Context, t *Table, state *State) (rows [][]value.Value, err error) {
	for _, b := range state.Buckets() {
		partition, err := t.PartitionTexts(b.ID, false)
		if err != nil {
			return nil, err
		}
		for _, f := range b.indexFiles() {
			row := []value.Value{
				inBraces(partition), value.Int(int64(f.Bucket)),
				value.Text(f.IndexType), value.Text(f.Name), value.Int(f.Size), value.Int(f.Count),
			}
			if g := f.Global; g != nil {
				row = append(row, value.Int(g.First), value.Int(g.Last), value.Int(int64(g.FieldID)))
				if at := t.Schema.Fields.IndexOfID(int(g.FieldID)); at >= 0 {
					row = append(row, value.Text(t.Schema.Fields[at].Name))
				}
			}
			rows = append(rows, row)
		}
	}
	return rows, nil
}
