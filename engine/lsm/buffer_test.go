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

	"merger/internal/value"
)

// addText adds an event with one string column to a buffer.
func addText(buffer *Buffer, bucket int, key, text string, origin value.Origin) {
	var batch Batch
	event := &value.Event{Values: []value.Value{value.Text(text)}, Given: []int32{0}, Origin: origin}
	batch.Add(value.BucketID{Bucket: int32(bucket)}, []byte(key), event)
	buffer.Add(&batch)
}

func spillTo(buffer *Buffer, folder string) error {
	writeSpill := buffer.Detach()
	return writeSpill(folder)
}

// The keys are short or share a long prefix. One key has enough events to span several blocks, and a few events are
// larger than a page.
func TestEventsComeBackByKeyAndArrival(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 2))
		// want holds the texts of each bucket and key, in the order of arrival.
		want := []map[string][]string{{}, {}}
		cut := value.Origin{Stream: int(seed % 3), Offset: 3000}
		var buffer Buffer
		for offset := range int64(6000) {
			bucket := random.IntN(2)
			origin := value.Origin{Stream: random.IntN(2), Offset: offset}
			key := fmt.Sprintf("%s%04d", strings.Repeat("k", int(seed%4)*50), random.IntN(500)*random.IntN(2))
			padding := random.IntN(400)
			if random.IntN(3000) == 0 {
				padding += pageBytes
			}
			text := fmt.Sprint(offset, strings.Repeat("x", padding))
			addText(&buffer, bucket, key, text, origin)
			if origin.Stream != cut.Stream || offset < cut.Offset {
				want[bucket][key] = append(want[bucket][key], text)
			}
			if seed > 0 && random.IntN(1500) == 0 {
				must(t, spillTo(&buffer, t.TempDir()))
			}
		}
		buffer.Cut(cut)
		for _, id := range buffer.Buckets() {
			events := buffer.Sorted(id, 1)
			for _, key := range slices.Sorted(maps.Keys(want[id.Bucket])) {
				if got := events.NextKey(); string(got) != key {
					t.Fatalf("seed %d: got the key %s, want %s", seed, got, key)
				}
				if !slices.Equal(readWithRewinds(events, random), want[id.Bucket][key]) {
					t.Fatalf("seed %d: the key %s has other events than it was given", seed, key)
				}
			}
			if key := events.NextKey(); key != nil || events.Err() != nil {
				t.Fatalf("seed %d: the events end with the key %s and the error %v", seed, key, events.Err())
			}
			want[id.Bucket] = nil
		}
		buffer.Release()
		if len(want[0])+len(want[1]) > 0 {
			t.Fatalf("seed %d: a bucket is missing", seed)
		}
	}
}

// readWithRewinds reads the current key's texts, and goes back to a random place three times. It does not copy the
// texts, since they must stay valid until the next key.
func readWithRewinds(events *Events, random *rand.Rand) (texts []string) {
	var marks []Mark
	rewindsLeft := 3
	for {
		marks = append(marks[:len(texts)], events.Mark())
		if event := events.Next(); event != nil {
			texts = append(texts, event.Values[0].S)
			continue
		}
		if rewindsLeft == 0 {
			return texts
		}
		rewindsLeft--
		texts = texts[:random.IntN(len(marks))]
		events.Rewind(marks[len(texts)])
	}
}

// Each event is spilled by itself. Short and long keys share their first bytes.
func TestASorterBoundsItsSpills(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 3))
	sorter := Sorter{BytesMax: 1, Folder: t.TempDir()}
	defer sorter.Release()
	w := sorter.NewWriter()
	want := []map[string][]string{{}, {}}
	for i := range 3 * sorterSpillsMax {
		bucket := random.IntN(2)
		key := strings.Repeat("\xff", random.IntN(12)) + fmt.Sprintf("%02d", random.IntN(100))
		text := fmt.Sprint(i, strings.Repeat("x", random.IntN(200)))
		want[bucket][key] = append(want[bucket][key], text)
		event := &value.Event{Values: []value.Value{value.Text(text)}, Given: []int32{0}}
		must(t, w.Add(value.BucketID{Bucket: int32(bucket)}, []byte(key), event))
		must(t, w.Flush())
		if len(sorter.spills) > sorterSpillsMax {
			t.Fatalf("the sorter has %d spills", len(sorter.spills))
		}
	}
	for bucket, texts := range want {
		events := sorter.Sorted(value.BucketID{Bucket: int32(bucket)}, 1)
		for _, key := range slices.Sorted(maps.Keys(texts)) {
			got := string(events.NextKey())
			if got != key || !slices.Equal(readWithRewinds(events, random), texts[key]) {
				t.Fatalf("got the key %q, want %q with the events that it was given", got, key)
			}
		}
		if key := events.NextKey(); key != nil || events.Err() != nil {
			t.Fatalf("the events end with the key %q and the error %v", key, events.Err())
		}
	}
}

func TestOneEventThatIsNotRevocableIsNoticed(t *testing.T) {
	for _, isSpilled := range []bool{false, true} {
		var earlier, buffer Buffer
		var batch Batch
		for bucket := range int32(2) {
			event := &value.Event{Lineage: value.Lineage{Role: value.Sole}}
			batch.Add(value.BucketID{Bucket: bucket}, []byte("key"), event)
		}
		buffer.Add(&batch)
		addText(&earlier, 1, "other key", "text", value.Origin{})
		buffer.ComeAfter(&earlier)
		if isSpilled {
			must(t, spillTo(&earlier, t.TempDir()))
			must(t, spillTo(&buffer, t.TempDir()))
		}
		for bucket, want := range []bool{true, false} {
			if got := buffer.Sorted(value.BucketID{Bucket: int32(bucket)}, 1).AreRevocable; got != want {
				t.Errorf("bucket %d (spilled: %t): AreRevocable is %t", bucket, isSpilled, got)
			}
		}
		earlier.Release()
		buffer.Release()
	}
}

func TestABufferTakesMemoryInProportionToItsEvents(t *testing.T) {
	var buffer Buffer
	defer buffer.Release()
	text := strings.Repeat("x", 100)
	for events := int64(1); events <= 30_000; events++ {
		addText(&buffer, 0, "key", text, value.Origin{})
		if got := buffer.Bytes(); got < 100*events || got > 8<<10+300*events {
			t.Fatalf("%d events of 100 bytes take %d bytes", events, got)
		}
	}
}

func TestSpillsLeaveNoFileAndNoticeDamage(t *testing.T) {
	var buffer Buffer
	defer buffer.Release()
	folder := t.TempDir()
	addText(&buffer, 0, "key", "text", value.Origin{})
	must(t, spillTo(&buffer, folder))
	if left, err := os.ReadDir(folder); len(left) > 0 || err != nil {
		t.Errorf("the folder holds %v, %v", left, err)
	}

	_, err := buffer.spills[0].file.WriteAt([]byte("X"), 6)
	must(t, err)
	events := buffer.Sorted(value.BucketID{}, 1)
	if events.NextKey() != nil || !strings.Contains(fmt.Sprint(events.Err()), "checksum") {
		t.Errorf("a damaged spill gives the error %v", events.Err())
	}

	if err := spillTo(&buffer, folder+"/missing"); !strings.Contains(fmt.Sprint(err), folder) {
		t.Errorf("a missing folder gives the error %v", err)
	}
}

// BenchmarkBuffer adds events of ten numbers to a buffer, and reads them back in sorted order.
func BenchmarkBuffer(b *testing.B) {
	const events, batchEvents = 1 << 20, 1 << 10
	event := &value.Event{
		Values: slices.Repeat([]value.Value{value.Int(1 << 50)}, 10),
		Given:  []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9},
	}
	for _, spills := range []int{0, 8, 256} {
		b.Run(fmt.Sprint("spills=", spills), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 1))
			key := make([]byte, 8)
			var batch Batch
			for b.Loop() {
				var buffer Buffer
				for i := 1; i <= events; i++ {
					binary.BigEndian.PutUint64(key, random.Uint64N(events/4))
					batch.Add(value.BucketID{}, key, event)
					if i%batchEvents == 0 {
						buffer.Add(&batch)
						batch.Truncate(0)
					}
					if spills > 0 && i%(events/spills) == 0 {
						must(b, spillTo(&buffer, b.TempDir()))
					}
				}
				sorted := buffer.Sorted(value.BucketID{}, len(event.Values))
				for sorted.NextKey() != nil {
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
