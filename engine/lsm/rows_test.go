package lsm

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"merger/internal/value"
)

// modelBucket is what a bucket of a state should hold.
type modelBucket struct {
	stateID string
	id      value.BucketID
	// keys is the number of possible keys.
	keys int
	// longestText bounds the length of a row.
	longestText int
	// versions holds the bucket's texts by key, for each sequence number that was applied.
	versions map[int64]map[string]string
	sequence int64
}

// Small changes go through the memtable, large changes through sorted files, and rewrites replace the bucket. Rows are
// short or go to row files. The first bucket is too large for one change to finish a garbage collection. Some changes
// are discarded, and some are interrupted by a kill.
func TestEveryWayOfWritingAgreesWithAMap(t *testing.T) {
	m := newMachine(t)
	random := rand.New(rand.NewPCG(1, 1))
	buckets := []*modelBucket{
		{stateID: "first", keys: 3 * scanKeysMin, longestText: 100},
		{stateID: "first", id: value.BucketID{Bucket: 1}, keys: 300, longestText: 5100},
		{stateID: "second", keys: 300, longestText: 5100},
	}
	for _, bucket := range buckets {
		bucket.versions = map[int64]map[string]string{-1: {}}
		bucket.sequence = -1
	}
	states := map[string]*State{"first": m.open("first"), "second": m.open("second")}
	unfinishedCollections := 0
	for round := range int64(260) {
		bucket := buckets[max(0, random.IntN(4)-1)]
		state := states[bucket.stateID]
		stride := []int{15, 15, 15, 2000}[random.IntN(4)]
		if bucket.keys < scanKeysMin || round < 10 {
			stride = 1 + random.IntN(3)
		}
		rows := state.NewRows(bucket.id, 0, nil)
		if random.IntN(8) == 0 {
			rows.Rewrite()
		}
		texts := bucket.changeRandomly(t, rows, stride, random)
		must(t, rows.Seal(round))
		if rows.pass.ledger.CollectFrom != nil {
			unfinishedCollections++
		}
		switch random.IntN(20) {
		case 0:
			rows.Discard()
		case 1:
			m.forgetBoot()
			m.kill()
			states = map[string]*State{"first": m.open("first"), "second": m.open("second")}
			for _, bucket := range buckets {
				bucket.followKill(t, states[bucket.stateID])
			}
		default:
			must(t, state.SetLabel(fmt.Sprint(round)))
			must(t, rows.Apply())
			rows.Discard()
			bucket.versions[round] = texts
			bucket.sequence = round
		}
		checkLedgers(m, states, buckets)
	}
	if unfinishedCollections == 0 {
		t.Error("no garbage collection has taken more than one change")
	}
}

// changeRandomly reads, writes and deletes keys that lie up to stride apart. It returns the bucket's new texts.
func (b *modelBucket) changeRandomly(t *testing.T, rows *Rows, stride int, random *rand.Rand) map[string]string {
	texts := maps.Clone(b.versions[b.sequence])
	row := rowOf("")
	for number := random.IntN(50); number < b.keys; number += 1 + random.IntN(stride) {
		key := fmt.Sprintf("%05d", number)
		readsFirst := random.IntN(8) > 0
		if readsFirst {
			found, err := rows.Find([]byte(key), row)
			must(t, err)
			if found != (texts[key] != "") || (found && row.Values[0].S != texts[key]) {
				t.Fatalf("key %s: got %v, %v; want %q", key, found, row, texts[key])
			}
		}
		switch random.IntN(8) {
		case 0:
			delete(texts, key)
			must(t, rows.Delete([]byte(key)))
		case 1, 2, 3, 4, 5:
			length := []int{5, 60, 100, b.longestText}[random.IntN(4)]
			text := strings.Repeat(fmt.Sprint(random.IntN(3)), length)
			changed, err := rows.Set([]byte(key), rowOf(text))
			must(t, err)
			if changed != (text != texts[key] || !readsFirst) {
				t.Fatalf("key %s: Set reports %v", key, changed)
			}
			texts[key] = text
		}
	}
	return texts
}

// followKill goes back to the version of the bucket that has survived a kill.
func (b *modelBucket) followKill(t *testing.T, state *State) {
	sequence, err := state.AppliedSequence(b.id)
	must(t, err)
	label := int64(-1)
	_, _ = fmt.Sscan(state.Label(), &label)
	if b.versions[sequence] == nil || sequence > label {
		t.Fatalf("a bucket has the sequence number %d under the label %d", sequence, label)
	}
	if sequence == -1 && b.keys > scanKeysMin && len(b.versions) > 10 {
		t.Fatal("a sound state was emptied")
	}
	b.sequence = sequence
}

// checkLedgers compares each bucket's ledger with the model, with the bucket's keys and with the folder.
func checkLedgers(m *machine, states map[string]*State, buckets []*modelBucket) {
	wantFiles := len(m.db.flushes.obsoleteFiles)
	for _, bucket := range buckets {
		state := states[bucket.stateID]
		bucketLedger, err := state.readLedger(bucket.id)
		must(m, err)
		if bucketLedger.AppliedSequence != bucket.sequence {
			m.Fatalf("the ledger has the sequence number %d, want %d", bucketLedger.AppliedSequence, bucket.sequence)
		}
		entries, err := m.db.newIterator(pebble.KeyRange{
			Start: state.bucketKey(bucket.id, rowSection),
			End:   state.bucketKey(bucket.id, ledgerSection),
		})
		must(m, err)
		liveBytesByFile := map[int64]int64{}
		for entries.First(); entries.Valid(); entries.Next() {
			pointer := pointerOf(entries.Value())
			liveBytesByFile[pointer.file] += pointer.bytes
		}
		must(m, entries.Close())
		for _, file := range bucketLedger.Files {
			if file.LiveBytes != liveBytesByFile[file.ID] {
				m.Fatalf("the ledger has %+v, but %d bytes are live", file, liveBytesByFile[file.ID])
			}
		}
		if totalBytes, liveBytes := bucketLedger.sizes(); totalBytes > 5*liveBytes+rowFileBytesMin {
			m.Fatalf("%d live bytes take %d", liveBytes, totalBytes)
		}
		wantFiles += len(bucketLedger.Files)
	}
	if files := m.countRowFiles(); files != wantFiles {
		m.Fatalf("the folder has %d row files, want %d", files, wantFiles)
	}
}

// BenchmarkUpdates changes scattered rows in a bucket of a million rows, as checkpoints do. Give it -benchtime 50x or
// more, so that it includes Pebble's compactions.
func BenchmarkUpdates(b *testing.B) {
	const keys = 1_000_000
	for _, stride := range []int{30, 500} {
		b.Run(fmt.Sprint("one-in-", stride), func(b *testing.B) {
			state := newMachine(b).open("table")
			random := rand.New(rand.NewPCG(1, 1))
			key := make([]byte, 8)
			text := value.Text(strings.Repeat("x", 220))
			row := value.Row{Values: make([]value.Value, 2)}
			updates := 0
			update := func(stride int) {
				rows := state.NewRows(value.BucketID{}, 0, nil)
				for number := 0; number < keys; number += 1 + random.IntN(2*stride-1) {
					binary.BigEndian.PutUint64(key, uint64(number))
					if _, err := rows.Find(key, &row); err != nil {
						b.Fatal(err)
					}
					row.Values[0] = text
					row.Values[1] = value.Int(random.Int64())
					if _, err := rows.Set(key, &row); err != nil {
						b.Fatal(err)
					}
					updates++
				}
				must(b, rows.Seal(0))
				must(b, state.SetLabel(fmt.Sprint(updates)))
				must(b, rows.Apply())
			}
			update(1)
			updates = 0
			for b.Loop() {
				update(stride)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(updates), "ns/row")
		})
	}
}
