package lsm

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"merger/internal/paimon"
	"merger/internal/value"
)

func eventOf(text string, origin value.Origin) *value.Event {
	return &value.Event{Values: []value.Value{value.Text(text)}, Given: []int32{0}, Origin: origin}
}

// Keys are short or share a long start, one is hot enough to span blocks, and a few events are larger than a page.
func TestSpilledEventsComeBackInOrder(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 2))
		model := []map[string][]string{{}, {}}
		cut := value.Origin{Stream: int(seed % 3), Offset: 3000}
		var buffer Buffer
		for offset := range int64(6000) {
			bucket := random.IntN(2)
			origin := value.Origin{Stream: random.IntN(2), Offset: offset}
			key := fmt.Sprintf("%s%04d", strings.Repeat("k", int(seed%4)*50), random.IntN(500)*random.IntN(2))
			text := fmt.Sprint(offset, strings.Repeat("x", random.IntN(400)+pageBytes*(random.IntN(3000)/2999)))
			var batch Batch
			batch.Add(paimon.BucketID{Bucket: int32(bucket)}, []byte(key), eventOf(text, origin))
			buffer.Add(&batch)
			if origin.Stream != cut.Stream || offset < cut.Offset {
				model[bucket][key] = append(model[bucket][key], text)
			}
			if seed > 0 && random.IntN(1500) == 0 {
				must(t, buffer.Detach()(t.TempDir()))
			}
		}
		buffer.Cut(cut)
		for _, id := range buffer.Buckets() {
			events := buffer.Sorted(id, 1)
			for _, key := range slices.Sorted(maps.Keys(model[id.Bucket])) {
				if got := events.NextKey(); string(got) != key {
					t.Fatalf("seed %d: got the key %s, want %s", seed, got, key)
				}
				if !slices.Equal(readWithRewinds(events, random), model[id.Bucket][key]) {
					t.Fatalf("seed %d: the key %s has other events than it was given", seed, key)
				}
			}
			if key := events.NextKey(); key != nil || events.Err() != nil {
				t.Fatalf("seed %d: the end is %s, %v", seed, key, events.Err())
			}
			model[id.Bucket] = nil
		}
		buffer.Release()
		if len(model[0])+len(model[1]) > 0 {
			t.Fatalf("seed %d: a bucket is missing", seed)
		}
	}
}

// readWithRewinds does not copy the strings, which must last as long as their key.
func readWithRewinds(events *Events, random *rand.Rand) (texts []string) {
	var marks []Mark
	for rewinds := 3; ; {
		marks = append(marks[:len(texts)], events.Mark())
		if e := events.Next(); e != nil {
			texts = append(texts, e.Values[0].S)
		} else if rewinds--; rewinds < 0 {
			return texts
		} else {
			texts = texts[:random.IntN(len(marks))]
			events.Rewind(marks[len(texts)])
		}
	}
}

func TestSpillsLeaveNoFileAndNoticeDamage(t *testing.T) {
	var batch Batch
	var buffer Buffer
	defer buffer.Release()
	folder := t.TempDir()
	batch.Add(paimon.BucketID{}, []byte("key"), eventOf("text", value.Origin{}))
	buffer.Add(&batch)
	must(t, buffer.Detach()(folder))
	if left, err := os.ReadDir(folder); len(left) > 0 || err != nil {
		t.Errorf("the folder holds %v, %v", left, err)
	}
	_, err := buffer.spills[0].file.WriteAt([]byte("X"), 6)
	must(t, err)
	if events := buffer.Sorted(paimon.BucketID{}, 1); events.NextKey() != nil || !strings.Contains(fmt.Sprint(events.Err()), "checksum") {
		t.Errorf("got the error %v", events.Err())
	}
	if err := buffer.Detach()(folder + "/missing"); !strings.Contains(fmt.Sprint(err), folder) {
		t.Errorf("got the error %v", err)
	}
}

// BenchmarkBuffer takes events of ten numbers through the buffer, the sort and back.
func BenchmarkBuffer(b *testing.B) {
	const events, batchEvents = 1 << 20, 1 << 10
	e := &value.Event{Values: slices.Repeat([]value.Value{value.Int(1 << 50)}, 10), Given: []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}}
	for _, spills := range []int{0, 8} {
		b.Run(fmt.Sprint("spills=", spills), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 1))
			key := make([]byte, 8)
			var batch Batch
			for b.Loop() {
				var buffer Buffer
				for i := 1; i <= events; i++ {
					binary.BigEndian.PutUint64(key, random.Uint64N(events/4))
					batch.Add(paimon.BucketID{}, key, e)
					if i%batchEvents == 0 {
						buffer.Add(&batch)
						batch.Truncate(0)
					}
					if spills > 0 && i%(events/spills) == 0 {
						must(b, buffer.Detach()(b.TempDir()))
					}
				}
				for sorted := buffer.Sorted(paimon.BucketID{}, len(e.Values)); sorted.NextKey() != nil; {
					for sorted.Next() != nil {
						continue
					}
				}
				buffer.Release()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*events), "ns/event")
		})
	}
}
