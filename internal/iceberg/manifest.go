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

// This package describes a Paimon table's data files in the metadata of Apache Iceberg, another table format. An
// Iceberg snapshot names a manifest list, which lists manifests. A manifest lists either data files or deletion
// vectors, which are bitmaps of the deleted rows of one data file. Paimon keeps deletion vectors in its index files.
// Iceberg needs copies of them in files of its own format, Puffin.

const puffinSuffix = ".puffin"

// entryKey identifies a manifest entry, which describes either a data file or the deletion vector of a data file.
type entryKey struct {
	// dataFile is the data file's location.
	dataFile string
	// vectorFile names the Paimon index file that the deletion vector comes from. It is "" in a data file's own entry.
	vectorFile string
}

// entry is an entry of an Iceberg manifest.
type entry struct {
	entryKey
	// snapshotID is the id of the snapshot that added the entry.
	snapshotID int64
	// sequence is that snapshot's sequence number.
	sequence int64
	// firstRowID is the Iceberg row id of a data file's first row.
	firstRowID int64

	// puffin is the location of the Puffin file that holds a deletion vector.
	puffin      string
	puffinBytes int64
	// offset and length locate the deletion vector in the Puffin file.
	offset, length int64

	// The remaining fields are set only while the entry waits to be written to a manifest.
	bucket      *paimon.Bucket
	file        *paimon.DataFile
	deletedRows int64
}

func (e *entry) isVector() bool { return e.vectorFile != "" }

// read reads a manifest or a manifest list, given the location that the metadata records for it.
func (p *Publisher) read(ctx context.Context, location string) (*bytes.Reader, error) {
	data, err := storage.ReadFile(ctx, p.table.Store, p.path(filesFolder, path.Base(location)))
	return bytes.NewReader(data), err
}

// readList returns a snapshot's manifests. The zero snapshot has none. Iceberg records no size for a manifest list, so
// readList detects a truncated list by comparing it with the number of files in the snapshot's summary.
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

// readManifest returns a manifest's entries, from the cache if they are there.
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
		if f.FileFormat() != ice.PuffinFile {
			e.dataFile = f.FilePath()
			e.firstRowID = orZero(f.FirstRowID())
			continue
		}
		e.dataFile = orZero(f.ReferencedDataFile())
		e.puffin = f.FilePath()
		e.puffinBytes = f.FileSizeBytes()
		e.offset = orZero(f.ContentOffset())
		e.length = orZero(f.ContentSizeInBytes())
		// writePuffin ends the Puffin file's name with an underscore and the name of Paimon's index file.
		e.vectorFile = strings.TrimSuffix(e.puffin[strings.LastIndex(e.puffin, "_")+1:], puffinSuffix)
	}
	return entries, nil
}

func orZero[T any](optional *T) (given T) {
	if optional != nil {
		given = *optional
	}
	return given
}

// writeManifest writes one manifest. The entries must be all data files, or all deletion vectors.
func (d *draft) writeManifest(ctx context.Context, entries []*entry) (ice.ManifestFile, error) {
	content := ice.ManifestContentData
	if entries[0].isVector() {
		content = ice.ManifestContentDeletes
	}
	var data bytes.Buffer
	w, err := ice.NewManifestWriter(formatVersion, &data, d.spec, d.schema, d.ID,
		ice.WithManifestWriterContent(content))
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		f, err := d.describe(ctx, e)
		if err != nil {
			return nil, err
		}
		add := w.Existing
		if d.isNew(e) {
			add = w.Add
		}
		// For a new entry, w.Add replaces the status EXISTING with ADDED.
		line := ice.NewManifestEntry(ice.EntryStatusEXISTING, &e.snapshotID, &e.sequence, &e.sequence, f)
		if err := add(line); err != nil {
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
	written, err := w.ToManifestFile(location, int64(data.Len()))
	if err != nil {
		return nil, err
	}
	return withEmptyBoundsKept(written), nil
}

// describe returns Iceberg's description of an entry's data file or deletion vector.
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
	if e.isVector() {
		b, err := ice.NewDataFileBuilder(d.spec, ice.EntryContentPosDeletes, e.puffin, ice.PuffinFile,
			partition, nil, nil, e.deletedRows, e.puffinBytes)
		if err != nil {
			return nil, err
		}
		return b.ReferencedDataFile(e.dataFile).ContentOffset(e.offset).ContentSizeInBytes(e.length).Build(), nil
	}
	written, err := d.table.SchemaAt(ctx, e.file.SchemaID)
	if err != nil {
		return nil, err
	}
	b, err := ice.NewDataFileBuilder(d.spec, ice.EntryContentData, e.dataFile, ice.ParquetFile,
		partition, nil, nil, e.file.Rows, e.file.Size)
	if err != nil {
		return nil, err
	}
	counts := map[int]int64{}
	nulls := map[int]int64{}
	lower := map[int][]byte{}
	upper := map[int][]byte{}
	for i, stats := range e.file.ColumnStats(written, fields) {
		id := datafile.IcebergID(fields[i].ID)
		t := &fields[i].Type
		if stats.Nulls.Valid && !t.Kind.IsNested() {
			counts[id] = e.file.Rows
			nulls[id] = stats.Nulls.N
		}
		if stats.Min.Valid && stats.Max.Valid {
			lower[id] = encodeBound(t, stats.Min)
			upper[id] = encodeBound(t, stats.Max)
		}
	}
	b = b.ValueCounts(counts).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper)
	return b.FirstRowID(e.firstRowID).Build(), nil
}
