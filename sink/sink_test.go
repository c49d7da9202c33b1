package sink

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/runtime/scheduler"
	"merger/internal/source"
	"merger/internal/state"
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// hookedStore lets a test take over the next create-if-absent.
type hookedStore struct {
	storage.Store
	hook func(create func() error) error
}

func (s *hookedStore) Publish(ctx context.Context, name string, data []byte) error {
	create := func() error { return s.Store.Publish(ctx, name, data) }
	hook := s.hook
	if hook == nil {
		return create()
	}
	s.hook = nil
	return hook(create)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sums returns the definition of a table that sums the column n for each key k.
func sums(kind paimon.Kind) *schema.Table {
	definition := &schema.Table{
		Fields: schema.Fields{
			{ID: 1, Name: "k", Type: schema.Type{Kind: schema.Int, NotNull: true}},
			{ID: 2, Name: "n", Type: schema.Type{Kind: schema.Int}},
		},
		Options: map[string]string{"merge-engine": "aggregation", "fields.n.aggregate-function": "sum"},
	}
	switch kind {
	case paimon.PrimaryKeyTable:
		definition.PrimaryKey = []string{"k"}
		definition.Options["bucket"] = "1"
	case paimon.PatchedTable:
		definition.Options["merger.key"] = "k"
		definition.Options["row-tracking.enabled"] = "true"
		definition.Options["data-evolution.enabled"] = "true"
	case paimon.AppendTable:
		definition.Options = map[string]string{} // The sum is then over the rows.
	}
	definition, _ = catalog.WithLayout(definition)
	return definition
}

// forEachKind runs a test on a new warehouse for each kind of table. The test opens the table with start.
func forEachKind(t *testing.T, test func(t *testing.T, start func(sourceName string) *job)) {
	kinds := map[string]paimon.Kind{
		"primary key": paimon.PrimaryKeyTable, "append": paimon.AppendTable, "patched": paimon.PatchedTable,
	}
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			warehouse := t.TempDir()
			test(t, func(sourceName string) *job { return startJob(t, warehouse, kind, sourceName) })
		})
	}
}

// job adds 1 to one sum for each offset of its source, so the sum must always equal the offsets.
type job struct {
	*Sink
	t          *testing.T
	store      *hookedStore
	sourceName string
	resources  *Resources
	// cacheFolder holds the job's copies of durable state.
	cacheFolder string
}

// startJob opens the table as a process of its own, and claims a source.
func startJob(t *testing.T, warehouse string, kind paimon.Kind, sourceName string) *job {
	folder, err := storage.Open(warehouse, nil)
	must(t, err)
	return startJobIn(t, folder, nil, kind, sourceName)
}

func startJobIn(t *testing.T, folder storage.Store, clock checkpoint.Clock, kind paimon.Kind, sourceName string) *job {
	definition := sums(kind)
	if err := paimon.WriteSchema(t.Context(), folder, "t", definition); !errors.Is(err, fs.ErrExist) {
		must(t, err)
	}
	j := &job{t: t, store: &hookedStore{Store: folder}, sourceName: sourceName, cacheFolder: t.TempDir()}
	table, err := catalog.NewTable("t", catalog.Place{Store: j.store, Folder: "t"}, definition)
	must(t, err)

	db, err := lsm.OpenDB(t.TempDir(), lsm.Options{MemoryBytes: 1 << 20, Log: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	j.resources = &Resources{
		Clock:       clock,
		StateCache:  state.OpenCache(j.cacheFolder, nil),
		Log:         zap.NewNop(),
		Scheduler:   scheduler.Inline(),
		OpenState:   func(table *catalog.Table) (*lsm.State, error) { return db.OpenState(table.Location()) },
		SpillFolder: db.Folder(),
		SorterBytes: 1 << 20,
		DraftBytes:  16 << 20,
	}
	j.Sink, err = Open(t.Context(), table, j.resources, Options{})
	must(t, err)
	t.Cleanup(func() { must(t, j.Close()) })

	resume := func(progress checkpoint.Progress) (map[string][]source.Position, error) {
		return map[string][]source.Position{sourceName: progress.Sources[sourceName].Positions}, nil
	}
	must(t, j.Claim(t.Context(), checkpoint.Claim{Resolve: resume}))
	return j
}

// eventThatAdds returns a buffer with one event, which adds to the sum.
func (j *job) eventThatAdds(amount int64) *lsm.Buffer {
	event := value.Event{Values: []value.Value{value.Int(1), value.Int(amount)}, Given: []int32{0, 1}}
	key := NewKey(j.Table, event.Values)
	var batch lsm.Batch
	batch.Add(key.Bucket, key.Bytes, &event)
	buffer := &lsm.Buffer{}
	buffer.Add(&batch)
	return buffer
}

// add commits the next record of the job's source.
func (j *job) add() error {
	next := source.Position{Stream: source.Stream{Topic: j.sourceName}, Offset: 1}
	for _, position := range j.Progress().Sources[j.sourceName].Positions {
		next.Offset += position.Offset
	}
	events := j.eventThatAdds(1)
	defer events.Release()
	cp := checkpoint.Checkpoint{Positions: map[string][]source.Position{j.sourceName: {next}}}
	return j.Write(j.t.Context(), Batch{Checkpoint: cp, Events: events})
}

func (j *job) sumAt(state *paimon.State) int64 {
	reader, err := OpenReader(j.t.Context(), j.Table.Table, state)
	must(j.t, err)
	wanted := make([]bool, reader.Width())
	wanted[1] = true
	var sum int64
	must(j.t, reader.Scan(j.t.Context(), wanted, nil, func(row []value.Value) error {
		sum += row[1].N
		return nil
	}))
	return sum
}

// expect checks that the sum and the offsets of the latest snapshot are both want.
func (j *job) expect(want int64) {
	j.t.Helper()
	state, err := j.Table.LoadLatest(j.t.Context())
	must(j.t, err)
	progress, err := checkpoint.ReadProgress(j.Table.Table, state.Snapshot)
	must(j.t, err)
	var offsets int64
	for _, read := range progress.Sources {
		for _, position := range read.Positions {
			offsets += position.Offset
		}
	}
	if sum := j.sumAt(state); sum != want || offsets != want {
		j.t.Errorf("the sum is %d and the offsets add up to %d; want %d", sum, offsets, want)
	}
}

func TestARetryThatMeetsItselfHasWon(t *testing.T) {
	forEachKind(t, func(t *testing.T, start func(string) *job) {
		j := start("a")
		j.store.hook = func(create func() error) error {
			must(t, create())
			return fs.ErrExist
		}
		must(t, j.add())
		must(t, j.add())
		j.expect(2)
	})
}

func TestAnUnclearOutcomeStopsAndARestartIsExact(t *testing.T) {
	for published, want := range map[bool]int64{false: 1, true: 2} {
		forEachKind(t, func(t *testing.T, start func(string) *job) {
			j := start("a")
			j.store.hook = func(create func() error) error {
				if published {
					must(t, create())
				}
				return errors.New("the reply was lost")
			}
			if err := j.add(); err == nil || !strings.Contains(err.Error(), "cannot tell") {
				t.Errorf("got %v", err)
			}
			j = start("a")
			must(t, j.add())
			j.expect(want)
		})
	}
}

func TestALostRaceFoldsAgain(t *testing.T) {
	forEachKind(t, func(t *testing.T, start func(string) *job) {
		a := start("a")
		b := start("b")
		a.store.hook = func(create func() error) error {
			must(t, b.add())
			return create()
		}
		must(t, a.add())
		must(t, b.add())
		a.expect(3)
	})
}

func TestAZombieIsFencedEvenIfExpiryFreedItsName(t *testing.T) {
	for kept := int64(1); kept <= 6; kept++ {
		forEachKind(t, func(t *testing.T, start func(string) *job) {
			zombie := start("a")
			must(t, zombie.add())
			var successor *job
			zombie.store.hook = func(create func() error) error {
				successor = start("a")
				for range 3 {
					must(t, successor.add())
				}
				_, err := successor.Expire(t.Context(), paimon.Retention{Min: kept, Max: kept})
				must(t, err)
				return create()
			}
			if err := zombie.add(); err == nil {
				t.Errorf("with %d snapshots kept, the zombie believes that it has committed", kept)
			}
			must(t, successor.add())
			successor.expect(5)
		})
	}
}

func TestACheckpointCompactsFirstIfItsBucketHasNoFreeLevel(t *testing.T) {
	j := startJob(t, t.TempDir(), paimon.PrimaryKeyTable, "a")
	for range paimon.Levels + 1 {
		must(t, j.add())
	}
	j.expect(paimon.Levels + 1)
}

func TestEventsAreDerivedAgainOnlyIfTheyMayBeOutdated(t *testing.T) {
	addsRecord := func(other *job) error { return other.add() }
	changesNoRow := func(other *job) error { return other.commitEmpty(other.t.Context()) }
	for _, c := range []struct {
		name            string
		overtake        func(other *job) error
		outdated        bool
		wantDerivations int
		wantSum         int64
	}{
		{name: "another writer changes the bucket", overtake: addsRecord, wantDerivations: 2, wantSum: 4},
		{name: "another writer changes no row", overtake: changesNoRow, wantDerivations: 1, wantSum: 2},
		{name: "the batch says so", overtake: changesNoRow, outdated: true, wantDerivations: 2, wantSum: 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			forEachKind(t, func(t *testing.T, start func(string) *job) {
				statement := start("a")
				other := start("b")
				must(t, other.add())
				statement.store.hook = func(create func() error) error {
					must(t, c.overtake(other))
					return create()
				}
				derivations := 0
				doubleTheSum := func(_ context.Context, from Derivation) (Derived, error) {
					derivations++
					return Derived{Events: statement.eventThatAdds(statement.sumAt(from.Base))}, nil
				}
				batch := Batch{Derive: doubleTheSum, Outdated: func() bool { return c.outdated }}

				must(t, statement.Write(t.Context(), batch))

				if sum := statement.sumAt(statement.State()); sum != c.wantSum || derivations != c.wantDerivations {
					t.Errorf("got the sum %d after %d derivations", sum, derivations)
				}
			})
		})
	}
}
