package lsm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"

	"merger/internal/base/radix"
	"merger/internal/paimon"
	"merger/internal/value"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Small changes go through a batch, large ones through a sorted file, and rewrites replace the bucket. Rows are short or
// lie in files, the first bucket is too large for one sweep, and a crash loses what Pebble has in memory.
func TestEveryWayOfWritingAgreesWithAMap(t *testing.T) {
	folder := t.TempDir()
	store, err := Open(folder, 8<<20, zap.NewNop())
	must(t, errors.Join(err, store.SetLabel("label")))
	defer func() { must(t, store.Close()) }()
	random := rand.New(rand.NewPCG(1, 1))
	sizes := []int{3 * sweepKeysMin, 300}
	// history holds each bucket's rows by mark.
	history := []map[int64]map[string]string{{-1: {}}, {-1: {}}}
	marks := []int64{-1, -1}
	partSweeps := 0
	row := value.Row{Values: make([]value.Value, 1)}
	for round := range int64(200) {
		bucket := random.IntN(3) / 2
		id := paimon.BucketID{Bucket: int32(bucket)}
		next := maps.Clone(history[bucket][marks[bucket]])
		rows := store.NewRows(id, 0, nil)
		stride := []int{15, 15, 15, 2000}[random.IntN(4)]
		if bucket == 1 || round < 8 {
			stride = 1 + random.IntN(3)
		}
		if random.IntN(8) == 0 {
			rows.Rewrite()
		}
		for n := random.IntN(50); n < sizes[bucket]; n += 1 + random.IntN(stride) {
			key := fmt.Sprintf("%05d", n)
			looks := random.IntN(8) > 0
			if looks {
				found, err := rows.Find([]byte(key), &row)
				must(t, err)
				if found != (next[key] != "") || (found && row.Values[0].S != next[key]) {
					t.Fatalf("round %d, key %s: got %v, %v; want %q", round, key, found, row, next[key])
				}
			}
			switch random.IntN(8) {
			case 0:
				delete(next, key)
				must(t, rows.Delete([]byte(key)))
			case 1, 2, 3, 4, 5:
				text := strings.Repeat(fmt.Sprint(random.IntN(3)), []int{5, 60, 100, 100 + 5000*bucket}[random.IntN(4)])
				changed, err := rows.Set([]byte(key), &value.Row{Values: []value.Value{value.Text(text)}})
				must(t, err)
				if changed != (text != next[key] || !looks) {
					t.Fatalf("round %d, key %s: Set reports %v", round, key, changed)
				}
				next[key] = text
			}
		}
		must(t, rows.Seal(round))
		if rows.ledger.Swept != nil {
			partSweeps++
		}
		switch random.IntN(20) {
		case 0:
		case 1:
			store = crash(t, store, rows)
			for i := range marks {
				marks[i], err = store.Mark(paimon.BucketID{Bucket: int32(i)})
				must(t, err)
			}
		default:
			must(t, rows.Apply())
			history[bucket][round] = next
			marks[bucket] = round
			if !hasMark(store, id, round) {
				t.Fatalf("round %d left no mark", round)
			}
		}
		rows.Discard()
		checkLedgers(t, store, len(sizes))
	}
	if partSweeps == 0 {
		t.Error("no sweep has taken more than one change")
	}
}

// crash opens a copy of what a store has on disk while a change is staged.
func crash(t *testing.T, store *Store, staged *Rows) *Store {
	must(t, store.db.Close()) // Without a log, that loses the memtable.
	folder := t.TempDir()
	store.db = nil
	must(t, errors.Join(os.CopyFS(folder, os.DirFS(store.folder)), store.Close(), os.Remove(folder+"/boot")))
	staged.batch = nil
	store, err := Open(folder, 8<<20, zap.NewNop())
	must(t, err)
	if store.Label() == "" {
		t.Fatal("a sound store was emptied")
	}
	return store
}

// checkLedgers holds the ledgers against the keys and against the folder.
func checkLedgers(t *testing.T, store *Store, buckets int) {
	files := 0
	for bucket := range buckets {
		id := paimon.BucketID{Bucket: int32(bucket)}
		live := map[int64]int64{}
		l, err := store.readLedger(id)
		must(t, err)
		it, err := store.db.NewIter(&pebble.IterOptions{LowerBound: bucketKey(id, rowSection), UpperBound: bucketKey(id, ledgerSection)})
		must(t, err)
		for it.First(); it.Valid(); it.Next() {
			live[pointerOf(it.Value()).file] += pointerOf(it.Value()).bytes
		}
		must(t, it.Close())
		for _, f := range l.Files {
			files++
			if f.LiveBytes != live[f.ID] {
				t.Fatalf("the ledger has %+v, but %d bytes are live", f, live[f.ID])
			}
		}
		if bytes, liveBytes := l.sizes(); bytes > 5*liveBytes+fileBytesMin {
			t.Fatalf("%d live bytes take %d", liveBytes, bytes)
		}
	}
	if entries, err := os.ReadDir(store.path(rowFilesFolder)); len(entries) != files {
		t.Fatalf("the ledgers have %d files, and the folder %v, %v", files, entries, err)
	}
}

func TestDamagedRowFilesAreNoticed(t *testing.T) {
	for name, damage := range map[string]func(store *Store, file string) error{
		"missing":   func(_ *Store, file string) error { return os.Remove(file) },
		"cut short": func(_ *Store, file string) error { return os.Truncate(file, 10) },
		"zeroed by a power cut": func(store *Store, file string) error {
			return errors.Join(os.Truncate(file, 10), os.Truncate(file, 1000), os.Remove(store.path("boot")))
		},
	} {
		folder := t.TempDir()
		row := value.Row{Values: []value.Value{value.Text(strings.Repeat("x", 100))}}
		store, err := Open(folder, 1<<20, zap.NewNop())
		must(t, err)
		rows := store.NewRows(paimon.BucketID{}, 0, nil)
		_, err = rows.Set([]byte("key"), &row)
		must(t, errors.Join(err, rows.Seal(0), rows.Apply(), damage(store, store.rowFilePath(1))))
		rows = store.NewRows(paimon.BucketID{}, 0, nil)
		if _, err := rows.Find([]byte("key"), &row); !errors.Is(err, errDamaged) {
			t.Errorf("%s: Find returns %v", name, err)
		}
		rows.Discard()
		must(t, errors.Join(store.SetLabel("label"), store.Close()))
		store, err = Open(folder, 1<<20, zap.NewNop())
		if err != nil || !hasMark(store, paimon.BucketID{}, -1) {
			t.Fatalf("%s: the store was not emptied: %v", name, err)
		}
		must(t, store.Close())
	}
}

func hasMark(store *Store, id paimon.BucketID, want int64) bool {
	mark, err := store.Mark(id)
	return err == nil && mark == want
}

// BenchmarkUpdates changes scattered rows of a bucket of a million, as checkpoints do. Give it -benchtime 50x or more, so
// that Pebble's compactions are part of it.
func BenchmarkUpdates(b *testing.B) {
	const keys = 1_000_000
	for _, stride := range []int{30, 500} {
		b.Run(fmt.Sprint("one-in-", stride), func(b *testing.B) {
			store, err := Open(b.TempDir(), 40<<20, zap.NewNop())
			must(b, err)
			defer store.Close()
			random := rand.New(rand.NewPCG(1, 1))
			key := make([]byte, 8)
			text := value.Text(strings.Repeat("x", 220))
			row := value.Row{Values: make([]value.Value, 2)}
			updates := 0
			update := func(stride int) {
				rows := store.NewRows(paimon.BucketID{}, 0, nil)
				for n := 0; n < keys; n += 1 + random.IntN(2*stride-1) {
					binary.BigEndian.PutUint64(key, uint64(n))
					_, findErr := rows.Find(key, &row)
					row.Values[0], row.Values[1], updates = text, value.Int(random.Int64()), updates+1
					if _, err := rows.Set(key, &row); err != nil || findErr != nil {
						b.Fatal(findErr, err)
					}
				}
				must(b, errors.Join(rows.Seal(0), rows.Apply()))
			}
			update(1)
			for updates = 0; b.Loop(); {
				update(stride)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(updates), "ns/row")
		})
	}
}

func TestADroppedPositionIndexFreesItsSpace(t *testing.T) {
	store, err := Open(t.TempDir(), 8<<20, zap.NewNop())
	must(t, err)
	defer store.Close()
	pairs := make([]radix.Pair, 200_000)
	for i := range pairs {
		pairs[i].Key = uint64(i)
	}
	must(t, errors.Join(store.SetPositions("file", pairs), store.DropPositions("file")))
	for deadline := time.Now().Add(time.Minute); store.db.Metrics().Total().TablesSize > 1<<20; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it is still on disk")
		}
	}
}
