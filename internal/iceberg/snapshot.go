package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"

	"merger/internal/paimon"
	"merger/internal/storage"
)

// This file derives an Iceberg snapshot from a Paimon snapshot, whose files a paimon.State lists. In both table
// formats, a snapshot is the table as of one commit. An Iceberg snapshot lists manifests. Each entry of a manifest
// describes a data file, or a data file's deletion vector, which is a bitmap of its deleted rows.
//
// A version is one Iceberg metadata file, which lists snapshots. The parent of a new snapshot is the last in that list.

const (
	// manifestEntriesMax limits a manifest's size. Removing one file from the table rewrites that file's whole
	// manifest.
	manifestEntriesMax = 2000
	// smallManifestsMax is how many manifests that are less than half full may accumulate before they are merged.
	smallManifestsMax = 30

	// The keys, in a snapshot's summary, of its numbers of data files and deletion vectors.
	dataFilesKey   = "total-data-files"
	deleteFilesKey = "total-delete-files"
)

// draft is an Iceberg snapshot that is being built.
type draft struct {
	*Publisher
	snapshot
	// reused holds the parent's manifests that the snapshot lists unchanged.
	reused []ice.ManifestFile
	// pending holds the entries that are in no reused manifest, and so must be written to new manifests.
	pending map[entryKey]*entry
	// removes is set if the parent has an entry that this snapshot lacks.
	removes bool
}

// addSnapshot writes the Iceberg files for a state, and appends the resulting snapshot to a version. It adds nothing if
// the state has no snapshot, or if the version has that snapshot already.
func (p *Publisher) addSnapshot(ctx context.Context, v *version, state *paimon.State) error {
	s := state.Snapshot
	if s == nil {
		return nil
	}
	parent := v.current()
	d := &draft{Publisher: p, snapshot: snapshot{
		ID: s.ID, Sequence: v.LastSequence + 1, Millis: s.TimeMillis, SchemaID: p.table.Schema.ID,
		FirstRowID: v.NextRowID,
	}}
	// This precedes the return for a known snapshot, because collectEntries also checks that the files suit the table's
	// current definition.
	if err := d.collectEntries(ctx, state); err != nil {
		return err
	}
	if parent.Summary[identityKey] == s.UUID {
		return nil
	}
	// If another engine, such as Flink, has rolled the Paimon table back, the version has snapshots that no longer
	// exist.
	v.Snapshots = slices.DeleteFunc(v.Snapshots, func(old snapshot) bool { return old.ID >= s.ID })
	if len(v.Snapshots) > 0 {
		d.ParentID = new(v.current().ID)
		d.Millis = max(d.Millis, v.current().Millis)
	}
	if err := d.reuseManifests(ctx, parent); err != nil {
		return err
	}
	d.summarise(state)
	if err := d.writeDeletionVectors(ctx); err != nil {
		return err
	}
	written, err := d.writeManifests(ctx)
	if err != nil {
		return err
	}
	if err := d.writeList(ctx, append(written, d.reused...)); err != nil {
		return err
	}
	v.Snapshots = append(v.Snapshots, d.snapshot)
	v.LastSequence = d.Sequence
	v.NextRowID = d.FirstRowID + d.AddedRows
	return nil
}

// collectEntries fills d.pending with an entry for each data file and each deletion vector of the state.
func (d *draft) collectEntries(ctx context.Context, state *paimon.State) error {
	d.pending = map[entryKey]*entry{}
	for _, bucket := range state.Buckets() {
		folder, err := d.table.BucketFolder(bucket.ID)
		if err != nil {
			return err
		}
		deleted := bucket.DeletedRowCounts()
		for _, f := range bucket.Files {
			isCompatible, err := d.table.IsIcebergCompatible(ctx, f)
			if err != nil {
				return err
			}
			if !isCompatible {
				return ErrIncompatibleFiles
			}
			location := storage.URL(d.table.Store, path.Join(d.table.Folder, folder, f.Name))
			keys := []entryKey{{dataFile: location}}
			if deleted[f.Name] > 0 {
				keys = append(keys, entryKey{dataFile: location, vectorFile: bucket.DeletionVectorFile.Name})
			}
			for _, key := range keys {
				d.pending[key] = &entry{
					entryKey: key, snapshotID: d.ID, sequence: d.Sequence,
					bucket: bucket, file: f, deletedRows: deleted[f.Name],
				}
			}
		}
	}
	return nil
}

// reuseManifests reuses each manifest of the parent whose entries all belong in the new snapshot too, and takes those
// entries out of d.pending. The surviving entries of the other manifests stay pending, but keep their snapshot id,
// sequence number and row ids, so that readers do not see them as newly added.
func (d *draft) reuseManifests(ctx context.Context, parent snapshot) error {
	manifests, contents, err := d.readAll(ctx, parent)
	if errors.Is(err, paimon.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		d.removes = true // Nothing can be reused, so the snapshot replaces all of the parent's entries.
	} else if err != nil {
		return err
	}
	smallCount := 0
	for _, manifest := range manifests {
		if isSmall(manifest) {
			smallCount++
		}
	}
	isRemoved := func(e entry) bool { return d.pending[e.entryKey] == nil }
	// A manifest encodes each column's minimum and maximum in the column's type at the time, so a new schema needs new
	// manifests.
	hasNewSchema := parent.SchemaID != d.SchemaID
	d.entries = map[string][]entry{}
	for i, manifest := range manifests {
		entries := contents[i]
		hasRemovedEntry := slices.ContainsFunc(entries, isRemoved)
		if hasRemovedEntry {
			d.removes = true
		}
		needsMerging := isSmall(manifest) && smallCount >= smallManifestsMax
		if hasRemovedEntry || needsMerging || hasNewSchema || lacksBound(manifest) {
			d.carryOver(entries)
			continue
		}
		d.reused = append(d.reused, manifest)
		d.entries[manifest.FilePath()] = entries
		for _, e := range entries {
			delete(d.pending, e.entryKey)
		}
	}
	return nil
}

func isSmall(m ice.ManifestFile) bool {
	return m.AddedDataFiles()+m.ExistingDataFiles() < manifestEntriesMax/2
}

// carryOver copies the parent's entries, with their snapshot ids, sequence numbers, row ids and locations of deletion
// vectors, over the pending entries that have the same keys.
func (d *draft) carryOver(parentEntries []entry) {
	for _, old := range parentEntries {
		pending := d.pending[old.entryKey]
		if pending == nil {
			continue
		}
		old.bucket = pending.bucket
		old.file = pending.file
		old.deletedRows = pending.deletedRows
		*pending = old
	}
}

// readAll returns a snapshot's manifests, and the entries of each. After an error, both results are nil.
func (d *draft) readAll(ctx context.Context, s snapshot) ([]ice.ManifestFile, [][]entry, error) {
	manifests, err := d.readList(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	contents := make([][]entry, len(manifests))
	for i, m := range manifests {
		contents[i], err = d.readManifest(ctx, m)
		if err != nil {
			return nil, nil, err
		}
	}
	return manifests, contents, nil
}

// summarise sets the snapshot's summary: its totals, and the kind of operation that made it.
func (d *draft) summarise(state *paimon.State) {
	totals := map[string]int64{}
	for _, bucket := range state.Buckets() {
		deleted := bucket.DeletedRowCounts()
		totals[dataFilesKey] += int64(len(bucket.Files))
		totals[deleteFilesKey] += int64(len(deleted))
		for _, f := range bucket.Files {
			totals["total-records"] += f.Rows
			totals["total-position-deletes"] += deleted[f.Name]
			totals["total-files-size"] += f.Size
		}
	}
	d.Summary = map[string]string{
		identityKey: state.Snapshot.UUID, "total-equality-deletes": "0", "operation": d.operation(state.Snapshot),
	}
	for key, total := range totals {
		d.Summary[key] = strconv.FormatInt(total, 10)
	}
}

// operation returns Iceberg's name for the change from the parent. "replace" promises readers that no row has changed,
// which a compaction can promise only if no Paimon snapshot lies between it and the parent.
func (d *draft) operation(s *paimon.Snapshot) string {
	followsParent := d.ParentID != nil && *d.ParentID == d.ID-1
	switch {
	case s.CommitKind == paimon.Compact && followsParent:
		return "replace"
	case d.removes || len(d.sortedPending(d.isNewVector)) > 0:
		return "overwrite"
	default:
		return "append"
	}
}

// isNew reports whether this snapshot adds the entry, as opposed to carrying it over from the parent.
func (d *draft) isNew(e *entry) bool { return e.sequence == d.Sequence }

func (d *draft) isNewVector(e *entry) bool { return e.isVector() && d.isNew(e) }

// sortedPending returns the pending entries that match, sorted by data file. The data files of one bucket, a shard of
// the table, share a folder, so their entries are adjacent.
func (d *draft) sortedPending(matches func(*entry) bool) (entries []*entry) {
	for _, e := range d.pending {
		if matches(e) {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b *entry) int { return strings.Compare(a.dataFile, b.dataFile) })
	return entries
}
