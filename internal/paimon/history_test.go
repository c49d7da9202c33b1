package paimon

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"merger/internal/storage"
	"merger/schema"
)

// history builds a table's metadata, commit by commit. Its data files are placeholders, because no test here reads
// rows.
type history struct {
	*testing.T
	*Table
	state *State
}

func newHistory(t *testing.T, primaryKey ...string) *history {
	store, err := storage.Open(t.TempDir(), nil)
	h := &history{T: t}
	h.must(err)
	fields := schema.Fields{{Name: "id", Type: schema.Type{Kind: schema.Int}}}
	h.Table, err = NewTable(store, "t", &schema.Table{Fields: fields, PrimaryKey: primaryKey})
	h.must(err)
	h.state, err = h.Load(t.Context(), nil)
	h.must(err)
	return h
}

func (h *history) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *history) bucket(number int32) *Bucket {
	id := h.NewRouter().partition.values
	return h.state.Bucket(BucketID{Partition: id, Bucket: number})
}

func (h *history) newFile(b *Bucket) *DataFile {
	f := &DataFile{Name: newName("data") + ".parquet", Size: 4, Rows: 10, ExtraFiles: []string{}}
	name, err := h.filePath(b.ID, f.Name)
	h.must(err)
	h.must(os.MkdirAll(filepath.Dir(h.Store.Location(name)), 0o777))
	h.must(os.WriteFile(h.Store.Location(name), []byte("PAR1"), 0o666))
	return f
}

// commit publishes changes as a snapshot. If edit is not nil, it may alter the snapshot first.
func (h *history) commit(kind string, edit func(*Snapshot), changes ...*BucketChange) {
	properties := map[string]string{FormatProperty: "1"}
	if parent := h.state.Snapshot; parent != nil {
		properties[ParentProperty] = parent.UUID
	}
	next, err := h.Prepare(h.Context(), h.state, Commit{Kind: kind, Changes: changes, Properties: properties})
	h.must(err)
	if edit != nil {
		edit(next.Snapshot)
	}
	h.must(h.PublishSnapshot(h.Context(), next.Snapshot))
	h.must(h.HintLatest(h.Context(), next.Snapshot))
	h.state = next
}

// rewrite replaces the files of bucket 0 with one new file, so that each snapshot has a file that no other has.
func (h *history) rewrite(edit func(*Snapshot)) {
	b := h.bucket(0)
	h.commit(Compact, edit, &BucketChange{Base: b, Removed: b.Files, Added: []*DataFile{h.newFile(b)}})
}

func (h *history) expire(keep Retention, now time.Time) error {
	_, err := h.Expire(h.Context(), h.state.Snapshot, keep, now)
	return err
}

func (h *history) expectSnapshots(want string) {
	h.Helper()
	if ids, err := h.SnapshotIDs(h.Context()); fmt.Sprint(ids) != want {
		h.Errorf("the table has the snapshots %v, %v; want %s", ids, err, want)
	}
}

// expectWhole fails unless a version can be loaded, and has all its files.
func (h *history) expectWhole(v Version) {
	h.Helper()
	state, err := h.LoadAt(h.Context(), v)
	h.must(err)
	for _, b := range state.Buckets() {
		for _, f := range b.Files {
			file, _, err := h.openFile(h.Context(), b.ID, f.Name)
			h.must(err)
			h.must(file.Close())
		}
	}
}

func (h *history) local(parts ...string) string { return h.Store.Location(h.path(parts...)) }

// cutLastBlock truncates an Avro file in the manifest folder by one block. The result restores the file.
func (h *history) cutLastBlock(name string) (restore func()) {
	file := h.local("manifest", name)
	data, err := os.ReadFile(file)
	h.must(err)
	body := data[:len(data)-16]
	marker := data[len(data)-16:]
	h.must(os.WriteFile(file, data[:bytes.LastIndex(body, marker)+16], 0o666))
	return func() { h.must(os.WriteFile(file, data, 0o666)) }
}

// lyingStore gives a false answer to one request: Open denies that the file exists, List omits a name, or Walk finds
// nothing.
type lyingStore struct {
	storage.Store
	// requests counts the requests so far.
	requests int
	// at is the number of the request that gets the false answer, from 1.
	at int
	// omitted is the position of the name that List omits, counted from the end.
	omitted int
}

func (s *lyingStore) lies() bool {
	s.requests++
	return s.requests == s.at
}

func (s *lyingStore) Open(ctx context.Context, name string) (storage.File, error) {
	if s.lies() {
		return nil, fs.ErrNotExist
	}
	return s.Store.Open(ctx, name)
}

func (s *lyingStore) List(ctx context.Context, folder string) ([]string, error) {
	names, err := s.Store.List(ctx, folder)
	if s.lies() && len(names) > 0 {
		at := max(0, len(names)-1-s.omitted)
		names = append(names[:at], names[at+1:]...)
	}
	return names, err
}

func (s *lyingStore) Walk(ctx context.Context, folder string, visit func(storage.Entry)) error {
	if s.lies() {
		return nil
	}
	return s.Store.Walk(ctx, folder, visit)
}

// Delete moves the file aside, so that a test can put it back for its next round.
func (s *lyingStore) Delete(_ context.Context, name string) error {
	if err := os.Rename(s.Location(name), s.Location(name)+deletedSuffix); !os.IsNotExist(err) {
		return err
	}
	return nil
}

const deletedSuffix = ".deleted"

// Replace does nothing. It is used only for hint files, whose syncs would take most of a test's time.
func (*lyingStore) Replace(context.Context, string, []byte) error { return nil }
