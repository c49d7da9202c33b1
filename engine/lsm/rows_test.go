package lsm

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"go.uber.org/zap"

	"merger/internal/paimon"
	"merger/internal/value"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Small changes go through a batch, large ones through a sorted file, and rewrites replace the bucket.
func TestEveryWayOfWritingAgreesWithAMap(t *testing.T) {
	store, err := Open(t.TempDir(), 1<<20, zap.NewNop())
	must(t, err)
	defer store.Close()
	random, model := rand.New(rand.NewPCG(1, 1)), []map[string]string{{}, {}}
	row := value.Row{Values: make([]value.Value, 1)}
	for round := range int64(60) {
		bucket := random.IntN(2)
		id, next := paimon.BucketID{Bucket: int32(bucket)}, maps.Clone(model[bucket])
		rows, stride := store.NewRows(id, 0, nil), []int{1, 3, 200}[random.IntN(3)]
		if random.IntN(2) == 0 {
			rows.Rewrite()
		}
		for n := random.IntN(50); n < 3000; n += 1 + random.IntN(stride) {
			key := fmt.Sprintf("%04d", n)
			found, err := rows.Find([]byte(key), &row)
			if must(t, err); found != (next[key] != "") || (found && row.Values[0].S != next[key]) {
				t.Fatalf("round %d, key %s: got %v, %v; want %q", round, key, found, row, next[key])
			}
			switch random.IntN(4) {
			case 0:
				delete(next, key)
				must(t, rows.Delete([]byte(key)))
			case 1, 2:
				text := strings.Repeat(fmt.Sprint(random.IntN(3)), 300)
				changed, err := rows.Set([]byte(key), &value.Row{Values: []value.Value{value.Text(text)}})
				if must(t, err); changed != (text != next[key]) {
					t.Fatalf("round %d, key %s: Set reports %v", round, key, changed)
				}
				next[key] = text
			}
		}
		if must(t, rows.Seal(round)); random.IntN(5) > 0 {
			must(t, rows.Apply())
			if model[bucket] = next; !hasMark(store, id, round) {
				t.Fatalf("round %d left no mark", round)
			}
		}
		rows.Discard()
	}
}

func hasMark(store *Store, id paimon.BucketID, want int64) bool {
	mark, err := store.Mark(id)
	return err == nil && mark == want
}
