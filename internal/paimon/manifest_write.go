package paimon

import (
	"context"
	"math"
	"slices"
)

// A manifest is a file whose entries each add a data file to the table, or remove one. A manifest list lists manifests,
// and an index manifest lists index files. A State holds all files of the table after one commit.

func appendEntries(entries []manifestEntry, kind int32, b *Bucket, files []*DataFile) []manifestEntry {
	for _, f := range files {
		entries = append(entries,
			manifestEntry{manifestVersion, kind, []byte(b.ID.Partition), b.ID.Bucket, b.TotalBuckets, *f})
	}
	return entries
}

// writeMergedManifests writes manifests that add exactly the data files of a state.
func (t *Table) writeMergedManifests(ctx context.Context, s *State) ([]manifestFile, error) {
	var entries []manifestEntry
	for _, b := range s.Buckets() {
		entries = appendEntries(entries, kindAdd, b, b.Files)
	}
	return t.writeManifests(ctx, entries)
}

// writeManifests writes entries to as many manifests as they need, and returns the records for a manifest list.
func (t *Table) writeManifests(ctx context.Context, entries []manifestEntry) ([]manifestFile, error) {
	var manifests []manifestFile
	for chunk := range slices.Chunk(entries, manifestEntriesMax) {
		m := manifestFile{Version: manifestVersion, Name: newName("manifest"), SchemaID: t.Schema.ID}
		for i := range chunk {
			if chunk[i].Kind == kindDelete {
				m.Deleted++
			}
		}
		m.Added = int64(len(chunk)) - m.Deleted
		m.MinRowID, m.MaxRowID = rowIDBounds(chunk)
		var err error
		m.PartitionStats, err = t.partitionStats(chunk)
		if err != nil {
			return nil, err
		}
		m.Size, err = writeRecords(ctx, t, m.Name, manifestSchema, chunk)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, m)
	}
	return manifests, nil
}

// rowIDBounds returns the lowest and highest row id in the files. Both are nil if any file has no row ids.
func rowIDBounds(entries []manifestEntry) (lowest, highest *int64) {
	low := int64(math.MaxInt64)
	high := int64(0)
	for i := range entries {
		f := &entries[i].File
		if f.FirstRowID == nil {
			return nil, nil
		}
		low = min(low, *f.FirstRowID)
		high = max(high, *f.FirstRowID+f.Rows-1)
	}
	return &low, &high
}

func (t *Table) writeList(ctx context.Context, manifests []manifestFile) (name string, size int64, err error) {
	name = newName("manifest-list")
	size, err = writeRecords(ctx, t, name, manifestListSchema, manifests)
	return name, size, err
}

// writeIndexManifest lists all index files of a state, and returns the manifest's name. If there are none, it writes
// nothing and returns "".
func (t *Table) writeIndexManifest(ctx context.Context, s *State) (string, error) {
	var files []IndexFile
	for _, b := range s.Buckets() {
		for _, index := range b.indexFiles() {
			files = append(files, *index)
		}
	}
	if len(files) == 0 {
		return "", nil
	}
	name := newName("index-manifest")
	_, err := writeRecords(ctx, t, name, indexManifestSchema, files)
	return name, err
}
