package paimon

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

// deleteRows returns a change that adds files to a bucket, and marks the first row of each of its files as deleted.
func (h *history) deleteRows(number int32, newFiles int) *BucketChange {
	change := &BucketChange{Base: h.bucket(number)}
	for range newFiles {
		change.Added = append(change.Added, h.newFile(change.Base))
	}
	vectors := DeletionVectors{}
	for _, f := range change.Apply().Files {
		vectors.MarkDeleted(f.Name, 0)
	}
	file, err := h.WriteDeletionVectors(h.Context(), change.Base.ID, vectors)
	h.must(err)
	var after Bucket
	h.Layout.buckets.attachIndex(&after, file)
	change.DeletionVectorFile = after.DeletionVectorFile
	change.Indexes = after.Indexes
	return change
}

// dropCount rewrites an Avro file without the count in its header, in blocks as small as pypaimon's.
func dropCount[T any](h *history, name string, layout *avro.Schema) {
	file, err := readRecords[T](h.Context(), h.Table, name, 0, layout)
	h.must(err)
	var data bytes.Buffer
	w, err := ocf.NewWriter(&data, layout, ocf.WithBlockBytes(fullBlockBytesMin))
	h.must(err)
	for i := range file.records {
		h.must(w.Encode(&file.records[i]))
	}
	h.must(w.Close())
	h.must(os.WriteFile(h.local("manifest", name), data.Bytes(), 0o666))
}

// asOlderWriter takes the sizes and counts out of a snapshot and its files.
func (h *history) asOlderWriter(s *Snapshot) {
	s.BaseManifestListSize = 0
	s.DeltaManifestListSize = 0
	dropCount[manifestFile](h, s.BaseManifestList, manifestListSchema)
	dropCount[manifestFile](h, s.DeltaManifestList, manifestListSchema)
	dropCount[IndexFile](h, s.IndexManifest, indexManifestSchema)
}

func (h *history) asOtherEngine(s *Snapshot) {
	h.asOlderWriter(s)
	s.Properties = nil
}

func TestFileCutAtABlockIsRefused(t *testing.T) {
	for name, edit := range map[string]func(*history, *Snapshot){
		"this release":  func(*history, *Snapshot) {},
		"older release": (*history).asOlderWriter,
		"other engine":  (*history).asOtherEngine,
	} {
		for _, primaryKey := range [][]string{{"id"}, nil} {
			h := newHistory(t, primaryKey...)
			write := func(s *Snapshot) { edit(h, s) }
			// The deletion vectors of the first bucket fill a whole block of the index manifest.
			h.commit(Append, write, h.deleteRows(0, 300), h.deleteRows(1, 1))
			h.commit(Append, write, h.deleteRows(1, 1))
			h.expectWhole(Version{})
			s := h.state.Snapshot
			files := []string{s.BaseManifestList, s.DeltaManifestList, s.IndexManifest, h.state.manifests[0].Name}
			for _, file := range files {
				restore := h.cutLastBlock(file)
				_, err := h.LoadLatest(t.Context())
				if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), file) {
					t.Errorf("%s, key %v: with %s cut, got %v", name, primaryKey, file, err)
				}
				if orphans, _ := h.Orphans(t.Context(), time.Now().Add(time.Hour)); len(orphans) > 0 {
					t.Errorf("%s, key %v: with %s cut, %d files are orphans", name, primaryKey, file, len(orphans))
				}
				restore()
			}
		}
	}
}

func TestAnotherEnginesEmptyFilesAreAccepted(t *testing.T) {
	h := newHistory(t)
	h.commit(Append, h.asOtherEngine, h.deleteRows(0, 1))
	withEmptyIndexManifest := func(s *Snapshot) {
		s.IndexManifest = newName("index-manifest")
		_, err := writeRecords[IndexFile](t.Context(), h.Table, s.IndexManifest, indexManifestSchema, nil)
		h.must(err)
		h.asOtherEngine(s)
	}
	h.rewrite(withEmptyIndexManifest)
	h.expectWhole(Version{})
	h.commit(Append, h.asOlderWriter)
	h.expectWhole(Version{})
}

func TestOutboxCutAtALineIsRefused(t *testing.T) {
	h := newHistory(t, "id")
	name, err := h.WriteOutbox(t.Context(), []byte("{}\n{}\n"))
	h.must(err)
	h.must(os.Truncate(h.local(outboxFolder, name), 3))
	_, err = ReadOutbox(t.Context(), h.Table, name, func(data []byte) ([]byte, error) { return data, nil })
	if !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestATableThatHasLostItsSnapshotsOrSchemasIsNotNew(t *testing.T) {
	h := newHistory(t, "id")
	h.rewrite(nil)
	_, err := ReadSchemas(t.Context(), h.Store, h.Folder)
	if err == nil || !strings.Contains(err.Error(), "no schema") {
		t.Errorf("without schemas, got %v", err)
	}
	h.rewrite(nil)
	for _, id := range []int64{2, 1} {
		h.must(h.DeleteSnapshot(t.Context(), id))
		if _, err := h.LoadLatest(t.Context()); err == nil || !strings.Contains(err.Error(), "snapshot 2 of") {
			t.Errorf("without snapshot %d, got %v", id, err)
		}
	}
}

func TestNewestSnapshotIsFoundDespiteAFalseAnswer(t *testing.T) {
	h := newHistory(t, "id")
	h.rewrite(nil)
	h.rewrite(nil)
	honest := h.Store
	for request := 1; request < 6; request++ {
		h.Store = &lyingStore{Store: honest, at: request}
		if s, err := h.LatestSnapshot(t.Context()); s == nil || s.ID != 2 {
			t.Errorf("with a false answer to request %d, got %v, %v", request, s, err)
		}
	}
}

func TestCheckFilesFindsAMissingOrShortFile(t *testing.T) {
	h := newHistory(t, "id")
	h.commit(Append, nil, h.deleteRows(0, 1))
	h.must(h.CheckFiles(t.Context(), h.state))
	b := h.bucket(0)
	h.must(os.Truncate(h.local("index", b.DeletionVectorFile.Name), 1))
	if err := h.CheckFiles(t.Context(), h.state); !errors.Is(err, ErrDamaged) {
		t.Errorf("with short vectors, got %v", err)
	}
	h.must(os.Remove(h.local("bucket-0", b.Files[0].Name)))
	err := h.CheckFiles(t.Context(), h.state)
	if err == nil || !strings.Contains(err.Error(), b.Files[0].Name+" is missing") {
		t.Errorf("without the data file, got %v", err)
	}
}

func TestIndexIsReadFromItsExternalPath(t *testing.T) {
	h := newHistory(t)
	b := h.deleteRows(0, 1).Apply()
	index := b.Indexes[0]
	outside := filepath.Join(t.TempDir(), index.Name)
	h.must(os.Rename(h.local("index", index.Name), outside))
	index.ExternalPath = new("file:" + outside)
	if vectors, err := h.ReadDeletionVectors(t.Context(), b); len(vectors) != 1 {
		t.Errorf("got %v, %v", vectors, err)
	}
	index.ExternalPath = new("oss://elsewhere/" + index.Name)
	_, err := h.OpenIndex(t.Context(), index, nil)
	if err == nil || !strings.Contains(err.Error(), "oss://elsewhere") {
		t.Errorf("got %v", err)
	}
}
