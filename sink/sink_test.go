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
	"merger/internal/storage"
	"merger/internal/value"
	"merger/schema"
)

// hookedStore lets a test step in around the next Publish.
type hookedStore struct {
	storage.Store
	hook func(publish func() error) error
}

func (s *hookedStore) Publish(ctx context.Context, name string, data []byte) error {
	publish := func() error { return s.Store.Publish(ctx, name, data) }
	if hook := s.hook; hook != nil {
		s.hook = nil
		return hook(publish)
	}
	return publish()
}

// writer adds 1 to one sum for each offset of its source, so the sum must always equal the offsets.
type writer struct {
	*Sink
	t     *testing.T
	store *hookedStore
	name  string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, warehouse, name string) *writer {
	definition := &schema.Table{
		Fields: schema.Fields{
			{ID: 1, Name: "k", Type: schema.Type{Kind: schema.Int, NotNull: true}}, {ID: 2, Name: "n", Type: schema.Type{Kind: schema.Int}},
		},
		PrimaryKey: []string{"k"}, Options: map[string]string{"bucket": "1", "merge-engine": "aggregation", "fields.n.aggregate-function": "sum"},
	}
	local, err := storage.Open(warehouse, nil)
	must(t, err)
	w := &writer{t: t, store: &hookedStore{Store: local}, name: name}
	definition, _ = catalog.WithLayout(definition)
	table, err := catalog.NewTable("t", catalog.Place{Store: w.store, Folder: "t"}, definition)
	must(t, err)
	if err := paimon.WriteSchema(t.Context(), local, "t", definition); !errors.Is(err, fs.ErrExist) {
		must(t, err)
	}
	db, err := lsm.OpenDB(t.TempDir(), lsm.Options{MemoryBytes: 1 << 20, Log: zap.NewNop()})
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	resources := &Resources{
		Log:         zap.NewNop(),
		Scheduler:   scheduler.Inline(),
		OpenState:   func(table *catalog.Table) (*lsm.State, error) { return db.OpenState(table.Location()) },
		SpillFolder: db.Folder(),
		SorterBytes: 1 << 20,
	}
	w.Sink, err = Open(t.Context(), table, resources, Options{})
	must(t, err)
	t.Cleanup(func() { must(t, w.Close()) })
	fromStored := func(p checkpoint.Progress) (map[string][]source.Position, error) {
		return map[string][]source.Position{name: p.Sources[name].Positions}, nil
	}
	must(t, w.Claim(t.Context(), checkpoint.Claim{Resolve: fromStored}))
	return w
}

func (w *writer) add() error {
	next := source.Position{Stream: source.Stream{Topic: w.name}, Offset: 1}
	for _, p := range w.Progress().Sources[w.name].Positions {
		next.Offset += p.Offset
	}
	var batch lsm.Batch
	var buffer lsm.Buffer
	e := value.Event{Values: []value.Value{value.Int(1), value.Int(1)}, Given: []int32{0, 1}}
	batch.Add(w.Table.NewRouter().Route(e.Values), value.AppendKey(nil, w.Table.Schema.Fields, []int{0}, e.Values), &e)
	buffer.Add(&batch)
	cp := checkpoint.Checkpoint{Positions: map[string][]source.Position{w.name: {next}}}
	return w.Write(w.t.Context(), Batch{Checkpoint: cp, Events: &buffer})
}

func (w *writer) expect(want int64) {
	w.t.Helper()
	state, err := w.Table.LoadLatest(w.t.Context())
	must(w.t, err)
	progress, err := checkpoint.ReadProgress(w.Table.Table, state.Snapshot)
	must(w.t, err)
	var sum, offsets int64
	must(w.t, w.Table.Scan(w.t.Context(), state, nil, func(row []value.Value) error { sum += row[1].N; return nil }))
	for _, s := range progress.Sources {
		for _, p := range s.Positions {
			offsets += p.Offset
		}
	}
	if sum != want || offsets != want {
		w.t.Errorf("the sum is %d and the offsets add up to %d; want %d", sum, offsets, want)
	}
}

func TestARetryThatMeetsItselfHasWon(t *testing.T) {
	w := start(t, t.TempDir(), "a")
	w.store.hook = func(publish func() error) error { return errors.Join(publish(), fs.ErrExist) }
	must(t, w.add())
	must(t, w.add())
	w.expect(2)
}

func TestAnUnclearOutcomeStopsAndARestartIsExact(t *testing.T) {
	for published, want := range map[bool]int64{false: 1, true: 2} {
		warehouse := t.TempDir()
		w := start(t, warehouse, "a")
		w.store.hook = func(publish func() error) error {
			if published {
				must(t, publish())
			}
			return errors.New("the reply was lost")
		}
		if err := w.add(); err == nil || !strings.Contains(err.Error(), "cannot tell") {
			t.Errorf("got %v", err)
		}
		w = start(t, warehouse, "a")
		must(t, w.add())
		w.expect(want)
	}
}

func TestALostRaceFoldsAgain(t *testing.T) {
	warehouse := t.TempDir()
	a := start(t, warehouse, "a")
	b := start(t, warehouse, "b")
	a.store.hook = func(publish func() error) error { return errors.Join(b.add(), publish()) }
	must(t, a.add())
	must(t, b.add())
	a.expect(3)
}

func TestAZombieIsFencedEvenIfExpiryFreedItsName(t *testing.T) {
	for kept := int64(1); kept <= 6; kept++ {
		warehouse := t.TempDir()
		zombie := start(t, warehouse, "a")
		must(t, zombie.add())
		var successor *writer
		zombie.store.hook = func(publish func() error) error {
			successor = start(t, warehouse, "a")
			must(t, errors.Join(successor.add(), successor.add(), successor.add()))
			_, err := successor.Expire(t.Context(), paimon.Retention{Min: kept, Max: kept})
			return errors.Join(err, publish())
		}
		if err := zombie.add(); err == nil {
			t.Errorf("with %d snapshots kept, the zombie believes that it has committed", kept)
		}
		must(t, successor.add())
		successor.expect(5)
	}
}
