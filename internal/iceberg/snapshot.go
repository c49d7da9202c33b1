package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"merger/internal/paimon"
	"merger/internal/storage"
)

const (
	// manifestEntriesMax bounds what the removal of one file makes a commit write again.
	manifestEntriesMax = 2000
	// smallManifestsMax is how many that are less than half full may pile up.
	smallManifestsMax = 30
	// positionID is the field id of Iceberg's _pos.
	positionID = 2147483645

	// These keys of a snapshot's summary count its entries.
	dataFilesKey   = "total-data-files"
	deleteFilesKey = "total-delete-files"
)

// draft is a snapshot in the making.
type draft struct {
	*Publisher
	snapshot
	// kept are the manifests that it takes over, and missing the entries that those lack.
	kept    []ice.ManifestFile
	missing map[entryKey]*entry
	removes bool
}

// addSnapshot writes the files of a state, and adds its snapshot to a version.
func (p *Publisher) addSnapshot(ctx context.Context, v *version, state *paimon.State) error {
	s := state.Snapshot
	parent := v.current()
	if s == nil {
		return nil
	}
	d := &draft{Publisher: p, snapshot: snapshot{ID: s.ID, Sequence: v.LastSequence + 1, Millis: s.TimeMillis, SchemaID: p.table.Schema.ID, FirstRowID: v.NextRowID}}
	if err := d.want(ctx, state); err != nil || parent.Summary[identityKey] == s.UUID {
		return err
	}
	v.Snapshots = slices.DeleteFunc(v.Snapshots, func(old snapshot) bool { return old.ID >= s.ID })
	if len(v.Snapshots) > 0 {
		d.ParentID = new(v.current().ID)
		d.Millis = max(d.Millis, v.current().Millis)
	}
	if err := d.takeOver(ctx, parent); err != nil {
		return err
	}
	d.summarise(state)
	if err := d.writeVectors(ctx); err != nil {
		return err
	}
	if err := d.writeList(ctx); err != nil {
		return err
	}
	v.Snapshots = append(v.Snapshots, d.snapshot)
	v.LastSequence = d.Sequence
	v.NextRowID = d.FirstRowID + d.AddedRows
	return nil
}

// want starts with an entry for each data file and each vector.
func (d *draft) want(ctx context.Context, state *paimon.State) error {
	d.missing = map[entryKey]*entry{}
	for _, bucket := range state.Buckets() {
		folder, err := d.table.BucketFolder(bucket.ID)
		if err != nil {
			return err
		}
		masked := bucket.Masked()
		for _, f := range bucket.Files {
			if shareable, err := d.table.IsShareable(ctx, f); err != nil {
				return err
			} else if !shareable {
				return ErrUnshared
			}
			keys := []entryKey{{data: storage.URL(d.table.Store, path.Join(d.table.Folder, folder, f.Name))}}
			if masked[f.Name] > 0 {
				keys = append(keys, entryKey{keys[0].data, bucket.Vectors.Name})
			}
			for _, key := range keys {
				d.missing[key] = &entry{entryKey: key, bucket: bucket, file: f, masked: masked[f.Name], snapshotID: d.ID, sequence: d.Sequence}
			}
		}
	}
	return nil
}

// takeOver keeps the parent's manifests that are still true. The entries of the others keep their history.
func (d *draft) takeOver(ctx context.Context, parent snapshot) error {
	manifests, contents, err := d.readAll(ctx, parent)
	if errors.Is(err, paimon.ErrDamaged) || errors.Is(err, fs.ErrNotExist) {
		d.removes = true // The snapshot takes nothing over, and lists all its files anew.
	} else if err != nil {
		return err
	}
	isSmall := func(m ice.ManifestFile) bool { return m.AddedDataFiles()+m.ExistingDataFiles() < manifestEntriesMax/2 }
	folds := len(slices.DeleteFunc(slices.Clone(manifests), func(m ice.ManifestFile) bool { return !isSmall(m) })) >= smallManifestsMax
	known := map[string][]entry{}
	for i, m := range manifests {
		entries := contents[i]
		stale := slices.ContainsFunc(entries, func(e entry) bool { return d.missing[e.entryKey] == nil })
		// Bounds are spelt in the types of their schema.
		keeps := !stale && (!folds || !isSmall(m)) && parent.SchemaID == d.SchemaID
		d.removes = d.removes || stale
		if keeps {
			d.kept = append(d.kept, m)
			known[m.FilePath()] = entries
		}
		for _, e := range entries {
			if wanted := d.missing[e.entryKey]; keeps {
				delete(d.missing, e.entryKey)
			} else if wanted != nil {
				e.bucket = wanted.bucket
				e.file = wanted.file
				e.masked = wanted.masked
				*wanted = e
			}
		}
	}
	d.entries = known
	return nil
}

// readAll returns a snapshot's manifests and the entries of each, or nothing.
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

func (d *draft) summarise(state *paimon.State) {
	totals := map[string]int64{}
	for _, bucket := range state.Buckets() {
		masked := bucket.Masked()
		totals[dataFilesKey] += int64(len(bucket.Files))
		totals[deleteFilesKey] += int64(len(masked))
		for _, f := range bucket.Files {
			totals["total-records"] += f.Rows
			totals["total-position-deletes"] += masked[f.Name]
			totals["total-files-size"] += f.Size
		}
	}
	d.Summary = map[string]string{identityKey: state.Snapshot.UUID, "total-equality-deletes": "0", "operation": "append"}
	for key, total := range totals {
		d.Summary[key] = strconv.FormatInt(total, 10)
	}
	if state.Snapshot.CommitKind == paimon.Compact && d.ParentID != nil && *d.ParentID == d.ID-1 {
		d.Summary["operation"] = "replace"
	} else if d.removes || slices.ContainsFunc(d.sorted(true), d.adds) {
		d.Summary["operation"] = "overwrite"
	}
}

func (d *draft) adds(e *entry) bool { return e.sequence == d.Sequence }

// sorted returns the missing data files, or vectors, so that those of a bucket lie together.
func (d *draft) sorted(vectors bool) []*entry {
	entries := slices.DeleteFunc(slices.Collect(maps.Values(d.missing)), func(e *entry) bool { return (e.vectors != "") != vectors })
	slices.SortFunc(entries, func(a, b *entry) int { return strings.Compare(a.data, b.data) })
	return entries
}

// write stores a file of the snapshot, and returns its location.
func (d *draft) write(ctx context.Context, name string, data []byte) (string, error) {
	name = d.path(filesFolder, fmt.Sprint(d.Sequence, "_", uuid.NewString(), "_", name))
	return storage.URL(d.table.Store, name), storage.WriteFile(ctx, d.table.Store, name, data)
}

// writeVectors gives each bucket whose vectors have changed a Puffin file. One file for all would keep outdated vectors, and
// pyiceberg applies those too.
func (d *draft) writeVectors(ctx context.Context) error {
	var writes errgroup.Group
	writes.SetLimit(storage.WritesAtOnce(d.table.Store))
	for entries := slices.DeleteFunc(d.sorted(true), func(e *entry) bool { return !d.adds(e) }); len(entries) > 0; {
		count := 1
		for count < len(entries) && entries[count].bucket == entries[0].bucket {
			count++
		}
		ofBucket := entries[:count]
		writes.Go(func() error { return d.writePuffin(ctx, ofBucket) })
		entries = entries[count:]
	}
	return writes.Wait()
}

func (d *draft) writePuffin(ctx context.Context, entries []*entry) error {
	vectors, err := d.table.ReadVectors(ctx, entries[0].bucket)
	if err != nil {
		return err
	}
	var data bytes.Buffer
	w, err := puffin.NewWriter(&data)
	for i := 0; err == nil && i < len(entries); i++ {
		e := entries[i]
		var blob puffin.BlobMetadata
		blob, err = w.AddBlob(puffin.BlobMetadataInput{
			Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{positionID},
			Properties: map[string]string{"referenced-data-file": e.data, "cardinality": strconv.FormatInt(e.masked, 10)},
		}, paimon.WideVector(vectors[e.file.Name]))
		e.offset = blob.Offset
		e.length = blob.Length
	}
	if err == nil {
		err = w.Finish()
	}
	if err != nil {
		return err
	}
	location, err := d.write(ctx, entries[0].vectors+puffinSuffix, data.Bytes())
	for _, e := range entries {
		e.puffin = location
		e.puffinBytes = int64(data.Len())
	}
	return err
}

func (d *draft) writeList(ctx context.Context) error {
	files := d.sorted(false)
	rowID := d.FirstRowID
	for _, e := range files {
		if d.adds(e) {
			e.firstRowID = rowID
			rowID += e.file.Rows
		}
	}
	chunks := slices.AppendSeq(slices.Collect(slices.Chunk(files, manifestEntriesMax)), slices.Chunk(d.sorted(true), manifestEntriesMax))
	written := make([]ice.ManifestFile, len(chunks))
	var writes errgroup.Group
	writes.SetLimit(storage.WritesAtOnce(d.table.Store))
	for i, chunk := range chunks {
		writes.Go(func() (err error) {
			written[i], err = d.writeManifest(ctx, chunk)
			return err
		})
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	for i, chunk := range chunks {
		for _, e := range chunk {
			e.bucket = nil
			e.file = nil // They would keep old states in memory.
			d.entries[written[i].FilePath()] = append(d.entries[written[i].FilePath()], *e)
		}
	}
	var data bytes.Buffer
	w, err := ice.NewManifestListWriterV3(&data, d.ID, d.Sequence, d.FirstRowID, d.ParentID)
	if err == nil {
		err = w.AddManifests(append(written, d.kept...))
	}
	if err == nil {
		d.AddedRows = *w.NextRowID() - d.FirstRowID
		err = w.Close()
	}
	if err == nil {
		d.List, err = d.write(ctx, "list.avro", data.Bytes())
	}
	return err
}
