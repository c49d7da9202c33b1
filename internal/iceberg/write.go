package iceberg

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"merger/internal/paimon"
	"merger/internal/storage"
)

// This file writes the files of a draft, which is an Iceberg snapshot that is being built from a Paimon snapshot. A
// Puffin file holds deletion vectors, which are bitmaps of the deleted rows of data files. A manifest has an entry for
// each of some data files or deletion vectors, and the manifest list names the snapshot's manifests. An entry is
// pending if it is in none of the manifests that the draft reuses from the previous snapshot.

// positionID is the field id of Iceberg's metadata column _pos, the position of a row in its data file.
const positionID = 2147483645

// write stores one of the snapshot's files under a unique name that ends in suffix, and returns the file's location.
func (d *draft) write(ctx context.Context, suffix string, data []byte) (string, error) {
	name := d.path(filesFolder, fmt.Sprint(d.Sequence, "_", uuid.NewString(), "_", suffix))
	return storage.URL(d.table.Store, name), storage.WriteFile(ctx, d.table.Store, name, data)
}

// writeDeletionVectors writes one Puffin file for each bucket (shard of the table) in which any deletion vector has
// changed. The file holds all of that bucket's deletion vectors.
//
// A single file for all buckets would stay in use after one of the buckets has changed again, and would then hold
// outdated deletion vectors beside current ones. pyiceberg, Iceberg's Python library, applies every deletion vector in
// a Puffin file, including the outdated ones.
func (d *draft) writeDeletionVectors(ctx context.Context) error {
	var writes errgroup.Group
	writes.SetLimit(storage.WritesAtOnce(d.table.Store))
	entries := d.sortedPending(d.isNewVector)
	for len(entries) > 0 {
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

// writePuffin copies the deletion vectors of one bucket to a Puffin file, and records in each entry where its vector
// is.
func (d *draft) writePuffin(ctx context.Context, entries []*entry) error {
	vectors, err := d.table.ReadDeletionVectors(ctx, entries[0].bucket)
	if err != nil {
		return err
	}
	var data bytes.Buffer
	w, err := puffin.NewWriter(&data)
	if err != nil {
		return err
	}
	for _, e := range entries {
		blob, err := w.AddBlob(puffin.BlobMetadataInput{
			Type: puffin.BlobTypeDeletionVector, SnapshotID: -1, SequenceNumber: -1, Fields: []int32{positionID},
			Properties: map[string]string{
				"referenced-data-file": e.dataFile,
				"cardinality":          strconv.FormatInt(e.deletedRows, 10),
			},
		}, paimon.EncodeDeletionVector64(vectors[e.file.Name]))
		if err != nil {
			return err
		}
		e.offset = blob.Offset
		e.length = blob.Length
	}
	if err := w.Finish(); err != nil {
		return err
	}
	// vectorFile names the Paimon file that the deletion vectors come from. readManifest recovers it from the end of
	// the Puffin file's name.
	location, err := d.write(ctx, entries[0].vectorFile+puffinSuffix, data.Bytes())
	if err != nil {
		return err
	}
	for _, e := range entries {
		e.puffin = location
		e.puffinBytes = int64(data.Len())
	}
	return nil
}

// writeManifests assigns Iceberg row ids to the new data files, and writes all pending entries to new manifests.
func (d *draft) writeManifests(ctx context.Context) ([]ice.ManifestFile, error) {
	files := d.sortedPending(func(e *entry) bool { return !e.isVector() })
	rowID := d.FirstRowID
	for _, e := range files {
		if d.isNew(e) {
			e.firstRowID = rowID
			rowID += e.file.Rows
		}
	}
	vectors := d.sortedPending((*entry).isVector)
	chunks := slices.Collect(slices.Chunk(files, manifestEntriesMax))
	chunks = slices.AppendSeq(chunks, slices.Chunk(vectors, manifestEntriesMax))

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
		return nil, err
	}
	for i, chunk := range chunks {
		location := written[i].FilePath()
		for _, e := range chunk {
			// A cached entry must not keep an old paimon.State in memory.
			e.bucket = nil
			e.file = nil
			d.entries[location] = append(d.entries[location], *e)
		}
	}
	return written, nil
}

// writeList writes the snapshot's manifest list.
func (d *draft) writeList(ctx context.Context, manifests []ice.ManifestFile) error {
	var data bytes.Buffer
	w, err := ice.NewManifestListWriterV3(&data, d.ID, d.Sequence, d.FirstRowID, d.ParentID)
	if err != nil {
		return err
	}
	if err := w.AddManifests(manifests); err != nil {
		return err
	}
	d.AddedRows = *w.NextRowID() - d.FirstRowID
	if err := w.Close(); err != nil {
		return err
	}
	d.List, err = d.write(ctx, "list.avro", data.Bytes())
	return err
}
