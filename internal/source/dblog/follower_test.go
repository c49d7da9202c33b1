package dblog

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
)

// wal returns a change of PostgreSQL that was committed at a second.
func wal(position, second int64) Entry {
	return Entry{Point: Point{Position: position, Millis: second * 1000}, Order: ByCommit, Step: position}
}

// binlog returns a change of MySQL.
func binlog(file, offset, second, server int64) Entry {
	return Entry{Point: Point{BinlogPosition(file, offset), second * 1000, server}, Order: Binlog, Step: 1}
}

func snapshot(e Entry) Entry {
	e.IsSnapshot = true
	return e
}

func incremental(e Entry) Entry {
	e.IsIncremental = true
	return snapshot(e)
}

func withGTID(e Entry) Entry {
	e.HasGTID = true
	return e
}

func atStep(e Entry, step int64) Entry {
	e.Step = step
	return e
}

func loose(e Entry) Entry {
	e.Order = Loose
	return e
}

// record is a change in one of a topic's streams.
type record struct {
	stream int
	Entry
}

// job follows a topic's streams as a job does.
type job struct {
	topic     *Topic
	followers map[int]*Follower
	memories  map[int]Memory
	offsets   map[int]int64
}

func newJob() *job {
	return &job{NewTopic(EpochMax), map[int]*Follower{}, map[int]Memory{}, map[int]int64{}}
}

// restart keeps only what a table stores.
func (j *job) restart(t *testing.T) {
	t.Helper()
	stored, err := json.Marshal(j.memories)
	clear(j.memories)
	if err != nil || json.Unmarshal(stored, &j.memories) != nil {
		t.Fatalf("cannot store %s: %v", stored, err)
	}
	j.topic = NewTopic(EpochMax)
	for _, m := range j.memories {
		if err := j.topic.RecallFailovers(m); err != nil {
			t.Fatal(err)
		}
	}
	for stream, m := range j.memories {
		j.followers[stream] = j.topic.Follow(m)
	}
}

func (j *job) read(r record) int64 {
	if j.followers[r.stream] == nil {
		j.followers[r.stream] = j.topic.Follow(Memory{})
	}
	f := j.followers[r.stream]
	f.BeginBatch()
	position, _, _ := f.Position(&r.Entry, j.offsets[r.stream])
	j.offsets[r.stream]++
	j.memories[r.stream] = f.EndBatch()
	return position
}

func (j *job) readAll(records []record) (positions []int64) {
	for _, r := range records {
		positions = append(positions, j.read(r))
	}
	return positions
}

// reread returns the positions that a reader gives who has the job's memories and starts from the beginning.
func (j *job) reread(t *testing.T, records []record) []int64 {
	j.restart(t)
	again := newJob()
	again.topic.failovers = j.topic.failovers
	for stream, m := range j.memories {
		again.followers[stream] = again.topic.FollowAgain(Memory{}, m)
	}
	return again.readAll(records)
}

func TestPositionsOfOneStream(t *testing.T) {
	const first, second = laterEpochs + 1<<epochShift, laterEpochs + 2<<epochShift
	const file = 1 << binlogFileShift
	noPlace := snapshot(Entry{})
	for name, c := range map[string]struct {
		changes []Entry
		want    []int64
	}{
		"a transaction that was open at the snapshot": {
			[]Entry{snapshot(wal(872, 1)), wal(624, 2), wal(872, 2), wal(900, 3), wal(624, 2)},
			[]int64{872, 873, 873, 900, 873},
		},
		"a second snapshot, and a repeat from before it": {
			[]Entry{wal(100, 1), wal(184, 2), snapshot(wal(496, 3)), wal(100, 1), wal(184, 2), wal(400, 4)},
			[]int64{100, 184, 496, 100, 184, 497},
		},
		"a snapshot between two changes of one transaction that share a position": {
			[]Entry{atStep(wal(184, 2), 7), snapshot(wal(496, 3)), atStep(wal(184, 2), 7), atStep(wal(184, 2), 8)},
			[]int64{184, 496, 184, 497},
		},
		"an incremental snapshot that the tool resumes at an earlier place": {
			[]Entry{wal(100, 1), wal(300, 2), incremental(wal(200, 9)), wal(400, 10)},
			[]int64{100, 300, 300, 400},
		},
		"rows without a place": {
			[]Entry{noPlace, binlog(1, 50, 1, 7), binlog(1, 90, 2, 7), noPlace, binlog(1, 50, 1, 7), {}},
			[]int64{0, file + 50, file + 90, file + 90, file + 50, 0},
		},
		"repeats that straddle two failovers": {
			[]Entry{wal(5000, 1), wal(120, 2), wal(5000, 1), wal(120, 2), wal(7, 3), wal(120, 2), wal(8, 3)},
			[]int64{5000, first + 120, 5000, first + 120, second + 7, first + 120, second + 8},
		},
		"a snapshot of a new server, with an open transaction": {
			[]Entry{wal(5000, 1), snapshot(wal(872, 5)), wal(624, 6), wal(900, 7)},
			[]int64{5000, first + 872, first + 873, first + 900},
		},
		"a failover after nothing but a snapshot": {
			[]Entry{snapshot(wal(5000, 1)), wal(120, 100)},
			[]int64{5000, first + 120},
		},
		"overlapping transactions without their commits' positions": {
			[]Entry{loose(wal(500, 1)), loose(wal(400, 30)), loose(wal(9, 100))},
			[]int64{500, 400, first + 9},
		},
		"the repeat of a long statement": {
			[]Entry{binlog(1, 50, 9, 7), binlog(1, 90, 2, 7), binlog(1, 50, 9, 7), binlog(1, 90, 2, 7)},
			[]int64{file + 50, file + 90, file + 50, file + 90},
		},
		"repeats from several primaries": {
			[]Entry{binlog(1, 50, 9, 7), binlog(2, 90, 9, 8), binlog(1, 50, 9, 7)},
			[]int64{file + 50, 2*file + 90, file + 50},
		},
		"a new server that sends the old one's last changes, and one more in the same second": {
			[]Entry{
				withGTID(binlog(5, 10, 7, 7)), withGTID(binlog(5, 90, 8, 7)),
				withGTID(binlog(2, 10, 7, 7)), withGTID(binlog(2, 90, 8, 7)), withGTID(binlog(2, 99, 8, 7)),
			},
			[]int64{5*file + 10, 5*file + 90, 5*file + 90, first + 2<<32 + 90, first + 2<<32 + 99},
		},
	} {
		var records []record
		for _, change := range c.changes {
			records = append(records, record{0, change})
		}
		for restartAt := range records {
			j := newJob()
			got := j.readAll(records[:restartAt])
			j.restart(t)
			got = append(got, j.readAll(records[restartAt:])...)
			if !slices.Equal(got, c.want) {
				t.Errorf("%s, restarted after %d: got %d, want %d", name, restartAt, got, c.want)
			}
			if got := j.reread(t, records); !slices.Equal(got, c.want) {
				t.Errorf("%s, read again: got %d, want %d", name, got, c.want)
			}
		}
	}
}

// randomLog returns changes in their true order, with failovers. Most streams get few of them. It reports the number of
// failovers too.
func randomLog(random *rand.Rand, isMySQL bool) (records []record, failovers int) {
	position := 10_000 + random.Int64N(10_000)
	var second int64
	for range 60 {
		second += 1 + random.Int64N(2)
		position += 1 + random.Int64N(300)
		if len(records) > 0 && position > 2000 && random.IntN(15) == 0 {
			position = 1 + random.Int64N(position-1000)
			second += 5
			failovers++
		}
		r := record{max(0, random.IntN(8)-4), wal(position, second)}
		if isMySQL {
			r.Entry = binlog(position/500, position%500, second, int64(1+failovers))
		}
		records = append(records, r)
	}
	return records, failovers
}

// However the streams of a backlog take turns, and wherever the job restarts, each change gets the position that it
// gets from a job that reads it at once. Those positions rise, across streams too.
func TestPositionsDoNotDependOnTheOrderOfReading(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		records, failovers := randomLog(random, seed%2 == 0)
		live := newJob()
		want := live.readAll(records)
		if !slices.IsSorted(want) || len(live.topic.failovers) != failovers {
			t.Fatalf("seed %d: %d failovers gave %v and the positions %d", seed, failovers, live.topic.failovers, want)
		}

		waiting := map[int][]int{}
		for i, r := range records {
			waiting[r.stream] = append(waiting[r.stream], i)
		}
		j := newJob()
		got := make([]int64, len(records))
		for done := 0; done < len(records); {
			if done == 0 || random.IntN(20) == 0 {
				j.restart(t)
				j.survey(records, waiting)
			}
			stream := random.IntN(4)
			for range min(len(waiting[stream]), random.IntN(20)) {
				i := waiting[stream][0]
				waiting[stream] = waiting[stream][1:]
				got[i] = j.read(records[i])
				done++
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %d, want %d", seed, got, want)
		}
		if got := j.reread(t, records); !slices.Equal(got, want) {
			t.Fatalf("seed %d, read again: got %d, want %d", seed, got, want)
		}
	}
}

// survey previews the records whose indexes wait in each stream.
func (j *job) survey(records []record, waiting map[int][]int) {
	previews := make([]Preview, 4)
	for stream, indexes := range waiting {
		previews[stream].Memory = j.memories[stream]
		for _, i := range indexes {
			previews[stream].Entries = append(previews[stream].Entries, records[i].Entry)
		}
	}
	j.topic.Survey(previews)
}

// Without a survey, a stream that was read too early has its later changes raised once the old log shows in another.
func TestFailoverFoundInALaggingStream(t *testing.T) {
	got := newJob().readAll([]record{{0, wal(120, 30)}, {1, wal(5000, 1)}, {0, wal(130, 31)}})
	if got[1] != 5000 || got[2] != inEpoch(1, 130, ByCommit) {
		t.Errorf("got %d", got)
	}
}

func TestTableWithoutMemoryGoesOn(t *testing.T) {
	old := wal(2200, 2)
	old.Written = 1900
	records := []record{{0, old}, {0, wal(2300, 3)}, {0, wal(120, 4)}}
	want := []int64{1900, 2300, inEpoch(1, 120, ByCommit)}
	j := newJob()
	j.memories[0] = MemoryOf(Point{Position: 2200, Millis: 2000}, 1)
	j.offsets[0] = 1
	j.restart(t)
	if got := j.readAll(records[1:]); !slices.Equal(got, want[1:]) {
		t.Errorf("got %d, want %d", got, want[1:])
	}
	if got := j.reread(t, records); !slices.Equal(got, want) {
		t.Errorf("read again: got %d, want %d", got, want)
	}
}

func TestEpochsEnd(t *testing.T) {
	f := NewTopic(EpochMax).Follow(Memory{})
	f.BeginBatch()
	var previous int64
	for i := range int64(EpochMax + 3) {
		position, _, ok := f.Position(new(wal(1000-i, i+1)), i)
		const userConstant = 1 << 60
		if ok != (i <= EpochMax) || (ok && (position <= previous || position+userConstant < 0)) {
			t.Fatalf("after %d failovers: got %d, %t", i, position, ok)
		}
		previous = position
	}
}

func FuzzFailovers(f *testing.F) {
	f.Add("5000@1000>120@2000 130@2000>7@3000")
	f.Add("5000@>")
	f.Fuzz(func(t *testing.T, stored string) {
		list, err := parseFailovers(stored)
		if err != nil {
			return
		}
		if again, err := parseFailovers(list.String()); err != nil || !slices.Equal(again, list) {
			t.Errorf("%q became %v, and then %v, %v", stored, list, again, err)
		}
	})
}
