package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"

	"merger/internal/paimon"
	"merger/internal/paimon/datafile"
	"merger/internal/storage"
)

const puffinSuffix = ".puffin"

// entryKey names a data file by its location, or its vector if it also names Paimon's file of that.
type entryKey struct{ data, vectors string }

// entry is a line of a manifest.
type entry struct {
	entryKey
	// The snapshot that has added it, and that one's sequence number.
	snapshotID, sequence int64
	firstRowID           int64
	// Where a vector lies.
	puffin                      string
	puffinBytes, offset, length int64
	// The rest is set while it is being written.
	bucket *paimon.Bucket
	file   *paimon.DataFile
	masked int64
}

func (p *Publisher) read(ctx context.Context, location string) (*bytes.Reader, error) {
	data, err := storage.ReadFile(ctx, p.table.Store, p.path(filesFolder, path.Base(location)))
	return bytes.NewReader(data), err
}

// readList returns no manifests for the zero snapshot. Iceberg records no size for a list, so the snapshot's count of
// files tells whether it is whole.
func (p *Publisher) readList(ctx context.Context, s snapshot) ([]ice.ManifestFile, error) {
	if s.List == "" {
		return nil, nil
	}
	data, err := p.read(ctx, s.List)
	if err != nil {
		return nil, err
	}
	manifests, err := ice.ReadManifestList(data)
	if err != nil {
		return nil, damaged(s.List, err)
	}
	var listed, counted int64
	for _, m := range manifests {
		listed += int64(m.AddedDataFiles() + m.ExistingDataFiles())
	}
	for _, key := range []string{dataFilesKey, deleteFilesKey} {
		count, _ := strconv.ParseInt(s.Summary[key], 10, 64) // A snapshot without files has no count.
		counted += count
	}
	if listed < counted {
		return nil, damaged(s.List, fmt.Errorf("it lists %d of %d files", listed, counted))
	}
	return manifests, nil
}

func damaged(location string, cause error) error {
	return fmt.Errorf("%s %w: %w", location, paimon.ErrDamaged, cause)
}

func (p *Publisher) readManifest(ctx context.Context, m ice.ManifestFile) ([]entry, error) {
	if known, found := p.entries[m.FilePath()]; found {
		return known, nil
	}
	data, err := p.read(ctx, m.FilePath())
	if err != nil {
		return nil, err
	}
	if data.Size() < m.Length() {
		return nil, damaged(m.FilePath(), fmt.Errorf("it has %d of its %d bytes", data.Size(), m.Length()))
	}
	lines, err := ice.ReadManifest(m, data, true)
	if err != nil {
		return nil, damaged(m.FilePath(), err)
	}
	entries := make([]entry, len(lines))
	for i, line := range lines {
		e := &entries[i]
		f := line.DataFile()
		e.snapshotID = line.SnapshotID()
		e.sequence = line.SequenceNum()
		e.data = f.FilePath()
		if f.FileFormat() != ice.PuffinFile {
			e.firstRowID = orZero(f.FirstRowID())
			continue
		}
		e.data = orZero(f.ReferencedDataFile())
		e.puffin = f.FilePath()
		e.puffinBytes = f.FileSizeBytes()
		e.offset = orZero(f.ContentOffset())
		e.length = orZero(f.ContentSizeInBytes())
		e.vectors = strings.TrimSuffix(e.puffin[strings.LastIndex(e.puffin, "_")+1:], puffinSuffix)
	}
	return entries, nil
}

func orZero[T any](optional *T) (given T) {
	if optional != nil {
		given = *optional
	}
	return given
}

// writeManifest takes data files or vectors, but not both.
func (d *draft) writeManifest(ctx context.Context, entries []*entry) (ice.ManifestFile, error) {
	content := ice.ManifestContentData
	if entries[0].vectors != "" {
		content = ice.ManifestContentDeletes
	}
	var data bytes.Buffer
	w, err := ice.NewManifestWriter(3, &data, d.spec, d.schema, d.ID, ice.WithManifestWriterContent(content))
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		f, err := d.describe(ctx, e)
		if err != nil {
			return nil, err
		}
		add := w.Existing
		if d.adds(e) {
			add = w.Add
		}
		if err := add(ice.NewManifestEntry(ice.EntryStatusEXISTING, &e.snapshotID, &e.sequence, &e.sequence, f)); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	location, err := d.write(ctx, "manifest.avro", data.Bytes())
	if err != nil {
		return nil, err
	}
	return w.ToManifestFile(location, int64(data.Len()))
}

func (d *draft) describe(ctx context.Context, e *entry) (ice.DataFile, error) {
	fields := d.table.Schema.Fields
	partition := map[int]any{}
	values, err := d.table.PartitionValues(e.bucket.ID)
	if err != nil {
		return nil, err
	}
	for i, column := range fields.Indexes(d.table.Schema.PartitionKeys) {
		partition[firstPartitionID+i] = partitionValue(&fields[column].Type, values[i])
	}
	if e.vectors != "" {
		b, err := ice.NewDataFileBuilder(d.spec, ice.EntryContentPosDeletes, e.puffin, ice.PuffinFile, partition, nil, nil, e.masked, e.puffinBytes)
		if err != nil {
			return nil, err
		}
		return b.ReferencedDataFile(e.data).ContentOffset(e.offset).ContentSizeInBytes(e.length).Build(), nil
	}
	written, err := d.table.SchemaAt(ctx, e.file.SchemaID)
	if err != nil {
		return nil, err
	}
	b, err := ice.NewDataFileBuilder(d.spec, ice.EntryContentData, e.data, ice.ParquetFile, partition, nil, nil, e.file.Rows, e.file.Size)
	if err != nil {
		return nil, err
	}
	counts := map[int]int64{}
	nulls := map[int]int64{}
	lower := map[int][]byte{}
	upper := map[int][]byte{}
	for i, extent := range e.file.Extents(written, fields) {
		id := datafile.IcebergID(fields[i].ID)
		t := &fields[i].Type
		if extent.Nulls.Valid && !t.Kind.IsNested() {
			counts[id] = e.file.Rows
			nulls[id] = extent.Nulls.N
		}
		if extent.Min.Valid && extent.Max.Valid {
			lower[id] = bound(t, extent.Min)
			upper[id] = bound(t, extent.Max)
		}
	}
	return b.ValueCounts(counts).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper).FirstRowID(e.firstRowID).Build(), nil
}
