package state

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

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
	checkScan := func(from string, count int) {
		t.Helper()
		at, _ := slices.BinarySearch(keys, from)
		for found := r.Seek([]byte(from)); ; found = r.Next() {
			must(t, r.Err())
			if found != (at < len(keys)) || (found && (string(r.Key()) != keys[at] || string(r.Value()) != want[keys[at]])) {
				t.Fatalf("the scan from %q is wrong at entry %d of %d", from, at, len(keys))
			}
			at++
			count--
			if !found || count <= 0 {
				return
			}
		}
	}
	checkScan("", modelKeys+1)
	number := 0
	for range 600 {
		number = (number + random.IntN(1<<random.IntN(7))) % modelKeys
		if random.IntN(40) == 0 {
			number = random.IntN(modelKeys)
		}
		key := keyOf(number)
		if random.IntN(3) == 0 {
			checkScan(key, random.IntN(5))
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
	for seed := range uint64(10) {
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
