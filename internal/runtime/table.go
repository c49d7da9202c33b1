package runtime

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog"
	"merger/internal/paimon"
	"merger/internal/runtime/scheduler"
	"merger/internal/source"
	"merger/internal/value"
	"merger/sink"
	"merger/sink/keyless"
)

// Table adapts a sink.Sink to the callers that have not moved to it yet.
type Table struct {
	*sink.Sink
	Keyless     *keyless.Writer
	plan        *catalog.Table
	sink        *localRows
	log         *zap.Logger
	stateFolder string
	letters     *Table
}

func newResources(o Options, tables int) (*sink.Resources, error) {
	r := &sink.Resources{
		Log: o.Log, Clock: o.Clock, Scheduler: scheduler.New(), SpillFolder: o.StateFolder,
		WriterBytes: o.share(writerShare, tables), SorterBytes: o.share(sorterShare, tables), DraftBytes: o.share(100, tables),
	}
	if o.Clock != nil {
		r.Scheduler = scheduler.Inline()
	}
	if o.Claims != nil {
		r.DraftBytes /= 2 // A job's events take the rest.
	}
	r.OpenState = func(table *catalog.Table) (state *lsm.State, err error) {
		_, err = openState(table, o.StateFolder, func(folder string) (err error) {
			state, err = lsm.Open(folder, o.share(stateShare, tables), o.Log)
			return err
		})
		return state, err
	}
	return r, os.MkdirAll(o.StateFolder, 0o700)
}

// OpenTable opens one of a number of tables that share the options' memory.
func OpenTable(ctx context.Context, plan *catalog.Table, o Options, tables int) (*Table, error) {
	resources, err := newResources(o, tables)
	if err != nil {
		return nil, err
	}
	run := checkpoint.Run{Token: o.Claims[plan.Location()], HasClaimed: o.Claims[plan.Location()] != ""}
	if part := o.Part; part != nil && part.Buckets[plan.Location()] != nil {
		run.Buckets = part.Buckets[plan.Location()]
		run.Name = part.Name
		run.Yields = part.Yields
	}
	s, err := sink.Open(ctx, plan, resources, sink.Options{Run: run, Meter: o.Meter})
	if err != nil {
		return nil, err
	}
	return adapt(s), nil
}

func adapt(s *sink.Sink) *Table {
	t := &Table{Sink: s, plan: s.Table, log: s.Log, stateFolder: s.SpillFolder()}
	t.Keyless, _ = s.RowRanges()
	if t.Keyless == nil {
		t.sink = &localRows{s}
	}
	return t
}

// Rollback gives a table the rows and the positions that it had at a snapshot.
func Rollback(ctx context.Context, plan *catalog.Table, to paimon.Version, o Options) error {
	resources, err := newResources(o, 1)
	if err != nil {
		return err
	}
	return sink.Rollback(ctx, plan, to, resources)
}

func (t *Table) seeDeadLetters() {
	if t.letters == nil && t.DeadLetters() != nil {
		t.letters = adapt(t.DeadLetters())
	}
}

// Commit calls Write.
func (t *Table) Commit(ctx context.Context, cp checkpoint.Checkpoint) error {
	defer t.seeDeadLetters()
	batch := sink.Batch{Checkpoint: cp, Events: cp.Events, Tolerance: cp.Tolerance, DeadLetters: cp.Letters}
	if cp.Base == nil {
		return t.Write(ctx, batch)
	}
	if err := t.Refresh(ctx); err != nil && !errors.Is(err, checkpoint.ErrAltered) {
		return err
	}
	ids := cp.Events.Buckets()
	derived := false
	batch.Derive = func(_ context.Context, state *paimon.State) (*lsm.Buffer, error) {
		hasChanged := func(id paimon.BucketID) bool { return !cp.Base.Bucket(id).Same(state.Bucket(id)) }
		if derived || slices.ContainsFunc(ids, hasChanged) {
			return nil, checkpoint.ErrChanged
		}
		derived = true
		return cp.Events, nil
	}
	return t.Write(ctx, batch)
}

// ClaimWithKeys calls Claim.
func (t *Table) ClaimWithKeys(
	ctx context.Context, keys checkpoint.BucketKeys, resolve func(checkpoint.Progress) (map[string][]source.Position, error),
) error {
	defer t.seeDeadLetters()
	return t.Claim(ctx, checkpoint.Claim{Keys: keys, Resolve: resolve})
}

// Deliver calls DeliverDeadLetters.
func (t *Table) Deliver(ctx context.Context) error {
	defer t.seeDeadLetters()
	return t.DeliverDeadLetters(ctx)
}

// DeliverPending calls that of the Sink.
func (t *Table) DeliverPending(ctx context.Context) error {
	defer t.seeDeadLetters()
	return t.Sink.DeliverPending(ctx)
}

// Age calls ApplyLifecycle.
func (t *Table) Age(ctx context.Context, now time.Time) error { return t.ApplyLifecycle(ctx, now) }

// EndTurn does nothing, since each commit releases the lease.
func (*Table) EndTurn(context.Context) {}

// NoteLoss does nothing, since each commit counts its losses.
func (*Table) NoteLoss(context.Context) {}

func (t *Table) finished() <-chan struct{} { return t.CompactionDone() }

func (t *Table) takeTally() partialupdate.Tally { return t.TakeTally() }

func findLetters(ctx context.Context, of *catalog.Table) (*catalog.Table, bool, error) {
	return sink.FindDeadLetters(ctx, of)
}

type localRows struct{ *sink.Sink }

func (l *localRows) DebtBytes(*paimon.State) int64 { return l.Sink.DebtBytes() }

func (l *localRows) Find(ctx context.Context, bucket *paimon.Bucket, key []byte) ([]value.Value, error) {
	row, _, err := l.FindLocal(ctx, sink.Key{Bucket: bucket.ID, Bytes: key})
	return row, err
}

func (l *localRows) FindStored(ctx context.Context, bucket *paimon.Bucket, key []byte) (*value.Row, error) {
	rows, err := l.Sink.FindStored(ctx, []sink.Key{{Bucket: bucket.ID, Bytes: key}})
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}
