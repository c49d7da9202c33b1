package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"merger/internal/state/manifest"
	"merger/internal/storage"
)

func numberedKey(number int) []byte { return fmt.Appendf(nil, "%08d", number) }

// writeKeys adds a run with some evenly spaced keys to the state "s".
func writeKeys(t *testing.T, draft *Draft, first, end, step int) {
	w := draft.NewWriter(t.Context(), "s")
	for number := first; number < end; number += step {
		must(t, w.Put(numberedKey(number), []byte("a value of some length")))
	}
	must(t, w.Finish())
}

func countEntries(t *testing.T, draft *Draft) (count int, err error) {
	r, err := draft.NewReader(t.Context(), "s")
	must(t, err)
	for found := r.Seek(nil); found; found = r.Next() {
		if string(r.Value()) != "a value of some length" {
			t.Fatalf("the key %q has the value %q", r.Key(), r.Value())
		}
		count++
	}
	return count, r.Close()
}

// remoteStore is a local store that seems to be an object store, and counts what is read from it.
type remoteStore struct {
	storage.Store
	opens, reads int
}

func (s *remoteStore) Location(name string) string { return "s3://lake/" + name }

func (s *remoteStore) Open(ctx context.Context, name string) (storage.File, error) {
	s.opens++
	file, err := s.Store.Open(ctx, name)
	return countedFile{file, s}, err
}

type countedFile struct {
	storage.File
	store *remoteStore
}

func (f countedFile) ReadAt(p []byte, at int64) (int, error) {
	f.store.reads++
	return f.File.ReadAt(p, at)
}

func TestKeysOutOfOrderAreAnErrorAndLeaveNoFile(t *testing.T) {
	store := newTestStore(t)
	draft := store.NewDraft(nil)
	w := draft.NewWriter(t.Context(), "s")
	for number := range 2000 {
		must(t, w.Put(numberedKey(number), []byte("a value of some length")))
	}

	if w.Put(numberedKey(1999), nil) == nil || w.Finish() == nil || len(draft.Names()) > 0 {
		t.Error("a repeated key has been accepted")
	}
	expectOnlyFilesOf(t, store, nil)
}

func TestADraftIsRebasedOnlyIfWhatItHasUsedIsUnchanged(t *testing.T) {
	store := newTestStore(t)
	first := store.NewDraft(nil)
	writeKeys(t, first, 0, 1, 1)
	base := first.Manifest()
	other := store.NewDraft(base)
	writeKeys(t, other, 1, 2, 1)
	other.Describe("new", []byte("1"))
	for name, c := range map[string]struct {
		use  func(*Draft)
		want bool
	}{
		"another state":                {func(d *Draft) { d.Describe("own", []byte("1")) }, true},
		"the description":              {func(d *Draft) { d.Description("s") }, true},
		"the entries":                  {func(d *Draft) { _, _ = countEntries(t, d) }, false},
		"a drop":                       {func(d *Draft) { d.Drop("s") }, false},
		"the absence of another state": {func(d *Draft) { d.Description("new") }, false},
		"the names":                    {func(d *Draft) { d.Names() }, false},
	} {
		draft := store.NewDraft(base)
		c.use(draft)

		if got := draft.Rebase(other.Manifest()); got != c.want {
			t.Errorf("after using %s, Rebase gives %t", name, got)
		}
		if count, err := countEntries(t, draft); c.want && (count != 2 || err != nil) {
			t.Errorf("after using %s, the rebased draft has %d entries, with the error %v", name, count, err)
		}
	}
}

func TestEveryDamagedByteIsNoticedOrHarmless(t *testing.T) {
	store := newTestStore(t)
	draft := store.NewDraft(nil)
	writeKeys(t, draft, 0, 5, 1)
	path := store.location(draft.Manifest()["s"].Runs[0][0].Name)
	intact, err := os.ReadFile(path)
	must(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	defer file.Close()
	expectError := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) || !strings.Contains(err.Error(), path) {
			t.Fatalf("got %v", err)
		}
	}
	for at, b := range intact {
		_, err := file.WriteAt([]byte{b ^ 0xff}, int64(at))
		must(t, err)
		// A scan does not read the bloom filter.
		if count, err := countEntries(t, draft); count != 5 || err != nil {
			expectError(err, manifest.ErrDamaged)
		}
		_, err = file.WriteAt([]byte{b}, int64(at))
		must(t, err)
	}

	must(t, file.Truncate(int64(len(intact)-1)))
	_, err = countEntries(t, draft)
	expectError(err, manifest.ErrDamaged)
	must(t, os.Remove(path))
	_, err = countEntries(t, draft)
	expectError(err, fs.ErrNotExist)
}

func TestLookupsReadFewBlocks(t *testing.T) {
	files := &remoteStore{Store: newTestStore(t).files}
	draft := NewStore(files, "t", nil).NewDraft(nil)
	const keys = 100_000
	writeKeys(t, draft, 0, keys, 1)
	for first := range 3 {
		writeKeys(t, draft, 1+2*first, keys, 4)
	}
	// The newer runs have only odd keys. Without their bloom filters, each sparse lookup would read four blocks.
	for step, readsMax := range map[int]int{1000: 170, 2: 220} {
		files.reads = 0
		r, err := draft.NewReader(t.Context(), "s")
		must(t, err)
		for number := 0; number < keys; number += step {
			if value, err := r.Get(numberedKey(number)); value == nil || err != nil {
				t.Fatalf("the key %d is not found: %v", number, err)
			}
		}
		must(t, r.Close())
		if files.reads > readsMax {
			t.Errorf("the lookups of one in %d keys have needed %d reads", step, files.reads)
		}
	}
}

func TestACompactionOfAscendingKeysRewritesOnlyTheSmallFiles(t *testing.T) {
	store := newTestStore(t)
	draft := store.NewDraft(nil)
	for i := range 4 {
		writeKeys(t, draft, i*1000, (i+1)*1000, 1)
	}
	writeKeys(t, draft, 1500, 1501, 1)
	before := draft.Manifest()
	m := newMerge(before["s"].Runs, 0, 5)

	must(t, m.run(t.Context(), store, func() {}))

	count, err := countEntries(t, store.NewDraft(manifest.Manifest{"s": {Runs: []manifest.Run{m.output}}}))
	if count != 4000 || err != nil || len(m.written) > len(m.output)/2 {
		t.Errorf("%d of %d files are new, with %d entries and the error %v", len(m.written), len(m.output), count, err)
	}
}

func TestTheCacheFetchesOnlyWhatIsMissingOrDamaged(t *testing.T) {
	files := &remoteStore{Store: newTestStore(t).files}
	folder := t.TempDir()
	draft := NewStore(files, "t", OpenCache(folder, nil)).NewDraft(nil)
	writeKeys(t, draft, 0, 1000, 1)
	current := draft.Manifest()
	name := current["s"].Runs[0][0].Name
	cached := draft.store.cache.path(name)
	expectFetches := func(after string, want int) {
		t.Helper()
		files.opens = 0
		if count, err := countEntries(t, draft); count != 1000 || err != nil || files.opens != want {
			t.Errorf("after %s: %d entries, %d fetches and the error %v", after, count, files.opens, err)
		}
	}
	restart := func() {
		store := NewStore(files, "t", OpenCache(folder, nil))
		store.TrimCache(current)
		draft = store.NewDraft(current)
	}

	expectFetches("writing", 0)
	must(t, os.WriteFile(cached+".1.tmp", []byte("half"), 0o600))
	restart()
	expectFetches("a restart", 0)
	if left, _ := filepath.Glob(filepath.Join(folder, "*", "*")); len(left) != 1 {
		t.Errorf("the cache holds %v", left)
	}
	must(t, os.RemoveAll(folder))
	expectFetches("deleting the cache", 1)
	expectFetches("a fetch", 0)
	zeros := make([]byte, current["s"].Runs[0].Size())
	must(t, os.WriteFile(cached, zeros, 0o600))
	restart()
	expectFetches("a power cut", 1)

	must(t, os.Remove(cached))
	must(t, files.Replace(t.Context(), draft.store.path(name), zeros))
	_, err := countEntries(t, draft)
	if !errors.Is(err, manifest.ErrDamaged) || !strings.Contains(err.Error(), "s3://lake/t/state/"+name) {
		t.Errorf("got %v", err)
	}
}

func TestTheCacheForgetsOtherTablesThatAreNotUsed(t *testing.T) {
	folder := t.TempDir()
	cache := OpenCache(folder, nil)
	long := time.Now().Add(-2 * unusedFor)
	tables := map[string]time.Time{"wanted": long, "dropped": long, "another job's": time.Now()}
	for location, changed := range tables {
		must(t, os.Mkdir(cache.folderOf(location), 0o700))
		must(t, os.Chtimes(cache.folderOf(location), changed, changed))
	}

	OpenCache(folder, []string{"wanted"})

	for location := range tables {
		if _, err := os.Stat(cache.folderOf(location)); (err != nil) != (location == "dropped") {
			t.Errorf("the table %s: %v", location, err)
		}
	}
}
