package checkpoint

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"

	"merger/internal/paimon"
	"merger/internal/source"
	"merger/internal/storage"
	"merger/schema"
)

// fakeLog is a SnapshotLog in memory. Snapshots never expire from it.
type fakeLog struct {
	snapshots []*paimon.Snapshot
	// beforeCommit holds what other writers do just before each of the next calls of Commit.
	beforeCommit []func()
	// lostReply, if set, is returned with the outcome Unknown by the next Commit, after that Commit has had its effect.
	lostReply error
}

func (l *fakeLog) latest() *paimon.Snapshot {
	if len(l.snapshots) == 0 {
		return nil
	}
	return l.snapshots[len(l.snapshots)-1]
}

func (l *fakeLog) Latest(context.Context) (*paimon.Snapshot, error) { return l.latest(), nil }

func (l *fakeLog) IsLatest(_ context.Context, snapshot *paimon.Snapshot) (bool, error) {
	return snapshot == l.latest(), nil
}

func (l *fakeLog) Get(_ context.Context, id int64) (*paimon.Snapshot, error) {
	if id < 1 || id > int64(len(l.snapshots)) {
		return nil, nil
	}
	return l.snapshots[id-1], nil
}

func (l *fakeLog) Commit(_ context.Context, parent, next *paimon.Snapshot) (Outcome, error) {
	if hooks := l.beforeCommit; len(hooks) > 0 {
		l.beforeCommit = nil // The hook's own commits must not run the later hooks.
		hooks[0]()
		l.beforeCommit = hooks[1:]
	}
	if parent != l.latest() {
		return Lost, nil
	}
	l.snapshots = append(l.snapshots, next)
	if err := l.lostReply; err != nil {
		l.lostReply = nil
		return Unknown, err
	}
	return Won, nil
}

// fakeParticipant records the calls that it gets.
type fakeParticipant struct {
	calls []string
	// failures holds the errors of the next calls of Prepare.
	failures []error
}

func (p *fakeParticipant) Prepare(_ context.Context, attempt *Attempt) error {
	nextID, _ := attempt.Base.Snapshot.Next()
	p.calls = append(p.calls, fmt.Sprint("prepare ", nextID))
	attempt.ChangesTable = true
	if len(p.failures) == 0 {
		return nil
	}
	err := p.failures[0]
	p.failures = p.failures[1:]
	return err
}

func (p *fakeParticipant) Applied(_ context.Context, snapshot *paimon.Snapshot) error {
	p.calls = append(p.calls, fmt.Sprint("applied ", snapshot.ID))
	return nil
}

func (p *fakeParticipant) Abort(_ context.Context, outcome Outcome) {
	p.calls = append(p.calls, map[Outcome]string{Lost: "delete files", Unknown: "keep files"}[outcome])
}

func (p *fakeParticipant) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(p.calls, want) {
		t.Errorf("the participant got %q, want %q", p.calls, want)
	}
}

// fakeClock passes only when it is told to.
type fakeClock struct{ now time.Time }

func (c *fakeClock) Now() time.Time        { return c.now }
func (c *fakeClock) Sleep(d time.Duration) { c.now = c.now.Add(d) }

// lake is a table with two buckets. Its manifests are in a temporary folder, and its snapshots in a fakeLog.
type lake struct {
	t     *testing.T
	table *paimon.Table
	log   *fakeLog
	clock *fakeClock
}

func newLake(t *testing.T) *lake {
	store, err := storage.Open(t.TempDir(), nil)
	must(t, err)
	return &lake{t: t, table: newTable(t, store), log: &fakeLog{}, clock: &fakeClock{time.Unix(1e9, 0)}}
}

func newTable(t *testing.T, store storage.Store) *paimon.Table {
	table, err := paimon.NewTable(store, "t", &schema.Table{
		Fields:     schema.Fields{{ID: 1, Name: "k", Type: schema.Type{Kind: schema.Int, NotNull: true}}},
		PrimaryKey: []string{"k"},
		Options:    map[string]string{"bucket": "2"},
	})
	must(t, err)
	if table.CheckStored(t.Context()) != nil {
		must(t, paimon.WriteSchema(t.Context(), store, table.Folder, table.Schema))
	}
	return table
}

// open opens the table for a run, one second later than for the run before.
func (l *lake) open(run Run) *Committer {
	l.t.Helper()
	l.clock.Sleep(time.Second)
	c, err := Open(l.t.Context(), l.table, Options{Run: run, Log: zap.NewNop(), Clock: l.clock, SnapshotLog: l.log})
	must(l.t, err)
	return c
}

// startJob opens the table, and claims the source "orders" at once.
func (l *lake) startJob() *Committer {
	l.t.Helper()
	job := l.open(Run{})
	must(l.t, job.Claim(l.t.Context(), Claim{Resolve: resumeOrders}))
	return job
}

// runStatement commits as another writer that claims nothing.
func (l *lake) runStatement() {
	l.t.Helper()
	must(l.t, l.open(Run{}).Commit(l.t.Context(), Checkpoint{}, &fakeParticipant{}))
}

// progress returns the progress in the latest snapshot.
func (l *lake) progress() Progress {
	l.t.Helper()
	progress, err := ReadProgress(l.table, l.log.latest())
	must(l.t, err)
	return progress
}

func (l *lake) expectSnapshots(want int) {
	l.t.Helper()
	if got := len(l.log.snapshots); got != want {
		l.t.Errorf("the table has %d snapshots, want %d", got, want)
	}
}

// expectOffsets checks how far each bucket has read the source "orders".
func (l *lake) expectOffsets(want ...int64) {
	l.t.Helper()
	var got []int64
	for bucket := range int32(2) {
		got = append(got, l.progress().Sources["orders"].Of(bucket).Positions[0].Offset)
	}
	if !slices.Equal(got, want) {
		l.t.Errorf("the buckets stand at the offsets %v, want %v", got, want)
	}
}

func ordersAt(offset int64) map[string][]source.Position {
	return map[string][]source.Position{"orders": {{Stream: source.Stream{Topic: "orders"}, Offset: offset}}}
}

// readTo is the checkpoint of a job that has read the source "orders" up to an offset.
func readTo(offset int64) Checkpoint { return Checkpoint{Positions: ordersAt(offset)} }

// resumeOrders is a Claim.Resolve that goes on where the table stands.
func resumeOrders(progress Progress) (map[string][]source.Position, error) {
	if stored, known := progress.Sources["orders"]; known {
		return map[string][]source.Position{"orders": stored.Positions}, nil
	}
	return ordersAt(0), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
