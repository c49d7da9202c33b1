package flow

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"merger/engine/lsm"
	"merger/internal/expr"
	"merger/internal/plan"
	"merger/internal/sql"
	"merger/internal/state"
	"merger/internal/value"
	"merger/schema"
)

// TestMain lets a few rows fill a spool, and a batch of a background.
func TestMain(m *testing.M) {
	spoolMemoryBytes = 24
	backgroundBatchBytes = 64
	m.Run()
}

type testRow = []value.Value

// testSource is a relation whose first column is a unique BIGINT, which also makes the row's id.
type testSource struct {
	name     string
	fields   schema.Fields
	retracts bool
	// draw returns a random value for a column after the first.
	draw func(random *rand.Rand, column int) value.Value
	// idsMax bounds the ids of a source that retracts.
	idsMax int64
	byID   map[int64]testRow
}

// newTestSource returns a source with BIGINT columns. Those after the first are drawn from NULL and 0 to 3.
func newTestSource(name string, retracts bool, columns ...string) *testSource {
	source := &testSource{name: name, retracts: retracts, draw: drawSmall, idsMax: 16}
	for _, column := range columns {
		source.fields = append(source.fields, schema.Field{Name: column, Type: schema.Type{Kind: schema.BigInt}})
	}
	return source
}

func drawSmall(random *rand.Rand, _ int) value.Value {
	if random.IntN(6) == 0 {
		return value.Value{}
	}
	return value.Int(random.Int64N(4))
}

func (s *testSource) Fields() schema.Fields { return s.fields }
func (s *testSource) String() string        { return s.name }
func (s *testSource) Identity() string      { return s.name }
func (s *testSource) Retracts() bool        { return s.retracts }
func (s *testSource) UniqueKey() []int      { return []int{0} }

func (s *testSource) scan() plan.Node { return &plan.Scan{Relation: s} }

// rows returns the current rows, by id.
func (s *testSource) rows() (rows []testRow) {
	for _, id := range slices.Sorted(maps.Keys(s.byID)) {
		rows = append(rows, s.byID[id])
	}
	return rows
}

// set replaces the row with an id, or deletes it if row is nil, and returns the change.
func (s *testSource) set(id int64, row testRow) Change {
	if s.byID == nil {
		s.byID = map[int64]testRow{}
	}
	change := Change{ID: value.AppendSortableInt(nil, id), Old: s.byID[id], New: row}
	s.byID[id] = row
	if row == nil {
		delete(s.byID, id)
	}
	return change
}

// drawChanges makes up to count random changes, at most one for each id.
func (s *testSource) drawChanges(random *rand.Rand, count int) (changes []Change) {
	seen := map[int64]bool{}
	for range count {
		id := int64(len(s.byID))
		if s.retracts {
			id = random.Int64N(s.idsMax)
		}
		if seen[id] {
			continue
		}
		seen[id] = true
		row := testRow{value.Int(id)}
		for column := 1; column < len(s.fields); column++ {
			if before := s.byID[id]; before != nil && random.IntN(2) == 0 {
				row = append(row, before[column])
			} else {
				row = append(row, s.draw(random, column))
			}
		}
		if s.byID[id] != nil && random.IntN(3) == 0 {
			row = nil
		}
		changes = append(changes, s.set(id, row))
	}
	return changes
}

// bindOver binds a SQL expression to the columns of a row.
func bindOver(fields schema.Fields, text string) *expr.Expr {
	parsed, err := sql.ParseExpr("test", text)
	if err != nil {
		panic(err)
	}
	scope := &expr.Scope{}
	for i, column := range plan.ColumnsOf(fields) {
		scope.Columns = append(scope.Columns, expr.Named{Name: fields[i].Name, Expr: column})
	}
	return scope.Bind(parsed)
}

// testFlow runs a plan again and again on one set of states. It keeps the plan's result, and fails the test unless the
// changes of each run are net.
type testFlow struct {
	t       testing.TB
	root    plan.Node
	options Options
	runs    int
	// byID is the result.
	byID map[string]testRow
	// failed holds the failures that have not been withdrawn, as counts by node, id and row.
	failed map[string]int
	// received counts the changes of the last run.
	received int

	mu             sync.Mutex
	removed, added map[string]testRow
}

// newTestFlow returns a flow that sets failing rows aside, and whose sorters together have some bytes of memory.
func newTestFlow(t testing.TB, root plan.Node, sorterBytes int64) *testFlow {
	folder := t.TempDir()
	states, _, err := state.NewTemporary(folder)
	if err != nil {
		t.Fatal(err)
	}
	f := &testFlow{t: t, root: plan.PruneColumns(plan.Simplify(root))}
	f.byID = map[string]testRow{}
	f.failed = map[string]int{}
	f.options = Options{
		States:    states,
		NewSorter: func() *lsm.Sorter { return &lsm.Sorter{BytesMax: sorterBytes, Folder: folder} },
		ForEach:   runAtOnce,
		OnFailure: f.noteFailure,
	}
	return f
}

func runAtOnce(ctx context.Context, count int, work func(context.Context, int) error) error {
	var running errgroup.Group
	for i := range count {
		running.Go(func() error { return work(ctx, i) })
	}
	return running.Wait()
}

func (f *testFlow) noteFailure(failure *Failure) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := fmt.Sprintf("%s %x %s", failure.Node, failure.ID, failure.Row)
	if failure.IsWithdrawn {
		f.failed[key]--
	} else {
		f.failed[key]++
	}
	if f.failed[key] == 0 {
		delete(f.failed, key)
	}
	return nil
}

// Receive implements Receiver.
func (f *testFlow) Receive(change *Change) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.received++
	return errors.Join(putOnce(f.removed, change.ID, change.Old), putOnce(f.added, change.ID, change.New))
}

func putOnce(rows map[string]testRow, id []byte, row testRow) error {
	if row == nil {
		return nil
	}
	if rows[string(id)] != nil {
		return fmt.Errorf("the changes of the id %x are not net", id)
	}
	rows[string(id)] = append(testRow{}, value.CloneAll(row)...)
	return nil
}

// Flush implements Receiver.
func (f *testFlow) Flush() error { return nil }

// run runs the flow once on some changes of its sources.
func (f *testFlow) run(changes map[*testSource][]Change) {
	f.t.Helper()
	if err := f.tryRun(changes); err != nil {
		f.t.Fatalf("run %d: %v", f.runs, err)
	}
}

func (f *testFlow) tryRun(changes map[*testSource][]Change) error {
	f.received = 0
	f.removed = map[string]testRow{}
	f.added = map[string]testRow{}
	flow := New(f.options)
	defer flow.Release()
	flow.Add(f.root, f.runs == 0, func() Receiver { return f })
	f.runs++
	for _, scan := range flow.Scans() {
		// Each receiver flushes once at least, so a tiny sorter has several spills.
		all := changes[scan.Relation.(*testSource)]
		for part := range slices.Chunk(all, 1+len(all)/3) {
			if err := sendAll(scan.Open(), part); err != nil {
				return err
			}
		}
	}
	if err := flow.Finish(f.t.Context()); err != nil {
		return err
	}
	return f.apply()
}

func sendAll(to Receiver, changes []Change) error {
	for i := range changes {
		if err := to.Receive(&changes[i]); err != nil {
			return err
		}
	}
	return to.Flush()
}

func (f *testFlow) apply() error {
	for id, row := range f.removed {
		if !isSameRow(f.byID[id], row) {
			return fmt.Errorf("the id %x has the row %v, but %v is taken back", id, f.byID[id], row)
		}
		delete(f.byID, id)
	}
	for id, row := range f.added {
		if f.byID[id] != nil {
			return fmt.Errorf("the id %x has the row %v, but %v is added", id, f.byID[id], row)
		}
		f.byID[id] = row
	}
	ids := slices.Sorted(maps.Keys(f.byID))
	for i := 1; i < len(ids); i++ {
		if before := ids[i-1]; len(before) < len(ids[i]) && ids[i][:len(before)] == before {
			return fmt.Errorf("the id %x is a prefix of %x", before, ids[i])
		}
	}
	return nil
}

// expect fails the test unless the result has some rows, in any order.
func (f *testFlow) expect(want []testRow) {
	f.t.Helper()
	got := f.format(slices.Collect(maps.Values(f.byID)))
	if wanted := f.format(want); !slices.Equal(got, wanted) {
		f.t.Fatalf("after run %d:\n got %v\nwant %v", f.runs, got, wanted)
	}
}

func (f *testFlow) format(rows []testRow) (texts []string) {
	fields := f.root.Fields()
	for _, row := range rows {
		texts = append(texts, string(value.AppendObject(nil, fields, row)))
	}
	slices.Sort(texts)
	return texts
}

// checkRandomRuns changes a plan's sources at random, and compares the plan's result after each run with a naive
// recomputation, which also counts the failures that it expects. It ends with an only run over all the rows.
func checkRandomRuns(t *testing.T, root plan.Node, naive func() ([]testRow, int), sources ...*testSource) {
	t.Helper()
	const seeds, runs = 2, 9
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(t.Name())))))
		sorterBytes := []int64{1, 1 << 20}[seed%2]
		check := func(flow *testFlow, changes map[*testSource][]Change) {
			t.Helper()
			flow.run(changes)
			rows, failures := naive()
			flow.expect(rows)
			if len(flow.failed) != failures {
				t.Fatalf("seed %d, run %d: got the failures %v, want %d", seed, flow.runs, flow.failed, failures)
			}
		}

		for _, source := range sources {
			source.byID = nil
		}
		flow := newTestFlow(t, root, sorterBytes)
		changes := map[*testSource][]Change{}
		for range runs {
			for _, source := range sources {
				changes[source] = source.drawChanges(random, []int{0, 1, 3, 12}[random.IntN(4)])
			}
			check(flow, changes)
		}

		only := newTestFlow(t, root, sorterBytes)
		only.options.IsOnlyRun = true
		for _, source := range sources {
			changes[source] = nil
			for _, row := range source.rows() {
				changes[source] = append(changes[source], Change{ID: value.AppendSortableInt(nil, row[0].N), New: row})
			}
		}
		check(only, changes)
	}
}

// entries counts the entries in the files of all states, deletion markers and replaced entries included.
func (f *testFlow) entries() (count int64) {
	for _, stored := range f.options.States.Manifest() {
		for _, file := range slices.Concat(stored.Runs...) {
			count += file.Entries
		}
	}
	return count
}
