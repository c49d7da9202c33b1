package state

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"merger/internal/state/manifest"
	"merger/internal/storage"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTestStore returns a store whose runs have many files.
func newTestStore(t testing.TB) *Store {
	files, err := storage.Open(t.TempDir(), nil)
	must(t, err)
	store := NewStore(files, "t", nil)
	store.fileBytes = 12 << 10
	return store
}

// model is what a state must hold.
type model map[string]string

const modelKeys = 1500

// keyOf returns keys of several lengths, some of which are prefixes of others. The key of 0 is empty.
func keyOf(number int) string {
	if number == 0 {
		return ""
	}
	return fmt.Sprintf("%04d", number/3) + "\x00\x00"[:number%3]
}

// writeRandomRun makes the same random changes to a state and to its model.
func writeRandomRun(t *testing.T, random *rand.Rand, draft *Draft, name string, want model) {
	w := draft.NewWriter(t.Context(), name)
	defer w.Abort()
	step := 1 << random.IntN(10)
	deletes := random.Float64()
	first := random.IntN(2) * random.IntN(modelKeys)
	last := modelKeys - random.IntN(2)*random.IntN(modelKeys)
	for number := first; number < last; number += 1 + random.IntN(step) {
		key := keyOf(number)
		if random.Float64() < deletes*deletes {
			must(t, w.Delete([]byte(key)))
			delete(want, key)
			continue
		}
		value := bytes.Repeat([]byte{byte(random.Int())}, random.IntN(1<<random.IntN(10)))
		must(t, w.Put([]byte(key), value))
		want[key] = string(value)
	}
	must(t, w.Finish())
}

// checkState compares a state with its model, by a whole scan and by a random walk of lookups and seeks.
func checkState(t *testing.T, random *rand.Rand, draft *Draft, name string, want model) {
	t.Helper()
	r, err := draft.NewReader(t.Context(), name)
	must(t, err)
	keys := slices.Sorted(maps.Keys(want))
	checkScan := func(prefix, from string, count int) {
		t.Helper()
		at, _ := slices.BinarySearch(keys, from)
		for found := r.SeekWithin([]byte(prefix), []byte(from)); ; found = r.Next() {
			must(t, r.Err())
			isRight := found == (at < len(keys) && strings.HasPrefix(keys[at], prefix))
			if isRight && found {
				isRight = string(r.Key()) == keys[at] && string(r.Value()) == want[keys[at]]
			}
			if !isRight {
				t.Fatalf("the scan from %q is wrong at entry %d of %d", from, at, len(keys))
			}
			at++
			count--
			if !found || count <= 0 {
				return
			}
		}
	}
	checkScan("", "", modelKeys+1)
	number := 0
	for range 600 {
		number = (number + random.IntN(1<<random.IntN(7))) % modelKeys
		if random.IntN(40) == 0 {
			number = random.IntN(modelKeys)
		}
		key := keyOf(number)
		if random.IntN(3) == 0 {
			checkScan(key[:random.IntN(len(key)+1)], key, random.IntN(5))
			continue
		}
		got, err := r.Get([]byte(key))
		must(t, err)
		if value, exists := want[key]; exists != (got != nil) || value != string(got) {
			t.Fatalf("the key %q has the value %q, want %q (exists: %t)", key, got, value, exists)
		}
	}
	must(t, r.Close())
}

func TestADraftEqualsItsModel(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			draft := newTestStore(t).NewDraft(nil)
			want := model{}
			for range 12 {
				checkState(t, random, draft, "s", want)
				writeRandomRun(t, random, draft, "s", want)
			}
		})
	}
}

// laterScheduler runs a compaction when the test says so, or when it is hurried.
type laterScheduler struct{ queue []func() }

func (s *laterScheduler) Compact(work func()) (hurry func()) {
	once := sync.OnceFunc(work)
	s.queue = append(s.queue, once)
	return once
}

func (*laterScheduler) NewPacer() func() { return func() {} }

// expectOnlyFilesOf checks that the store has exactly the sstables that a manifest names.
func expectOnlyFilesOf(t *testing.T, store *Store, m manifest.Manifest) {
	t.Helper()
	stored, err := store.files.List(t.Context(), store.path(""))
	must(t, err)
	if want := slices.Sorted(maps.Keys(m.Files())); !slices.Equal(stored, want) {
		t.Errorf("the store has %d files, and the manifest names %d", len(stored), len(want))
	}
}

// Commits, lost commits, dropped states and compactions that end in any order must leave each state equal to its model.
// A file is deleted as soon as it leaves the manifest, as by the most eager snapshot expiry.
func TestCommittedStatesEqualTheirModels(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			ctx := t.Context()
			random := rand.New(rand.NewPCG(seed, 2))
			store := newTestStore(t)
			scheduler := &laterScheduler{}
			compactor := store.NewCompactor(scheduler)
			names := []string{"a", "b"}
			models := map[string]model{"a": {}, "b": {}}
			var current manifest.Manifest
			for range 50 {
				name := names[random.IntN(3)%2]
				want := maps.Clone(models[name])
				draft := store.NewDraft(current)
				if random.IntN(20) == 0 {
					draft.Drop(name)
					clear(want)
				}
				writeRandomRun(t, random, draft, name, want)
				next, _ := compactor.AppliedTo(draft.Manifest())
				if random.IntN(8) == 0 {
					draft.Discard(ctx, nil)
					continue
				}
				draft.Discard(ctx, next)
				compactor.Settle(ctx, next)
				store.DeleteUnnamed(ctx, next, slices.Collect(maps.Values(current.Files()))...)
				current = next
				models[name] = want

				must(t, compactor.Start(ctx, current, names))
				if len(scheduler.queue) > 0 && random.IntN(2) == 0 {
					at := random.IntN(len(scheduler.queue))
					scheduler.queue[at]()
					scheduler.queue = slices.Delete(scheduler.queue, at, at+1)
				}
				checkState(t, random, store.NewDraft(current), name, want)
			}
			compactor.Stop(ctx)
			expectOnlyFilesOf(t, store, current)
		})
	}
}
