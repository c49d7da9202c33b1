package sink

import (
	"context"
	"errors"
	"slices"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/paimon"
	"merger/internal/state"
	"merger/sink/fold"
	"merger/sink/kind"
)

// An event is a row on its way to a table: an insert, an update or a delete. To derive events is to compute them during
// the commit, from what the table holds: its rows, and its durable states, which are sorted maps in the table's folder.

// derivationsMax bounds how often one commit derives its events.
const derivationsMax = 50

// Derivation is what Batch.Derive computes its events from.
type Derivation struct {
	// Base is the table's files at the snapshot that the commit builds on.
	Base *paimon.State
	// States is the durable states at that snapshot. Changes to them are committed together with the events.
	States *state.Draft
}

// Derived is the result of Batch.Derive.
type Derived struct {
	// Events is released by the Sink.
	Events *lsm.Buffer
	// NewInputs, if set, is called by each goroutine that must compute a row's columns again from the current rows of
	// the table's sources. It may read the Derivation's States.
	NewInputs func() fold.Inputs
}

// NewSorter returns a sorter for the events of Batch.Derive. Derive returns the sorter's Buffer.
func (s *Sink) NewSorter() *lsm.Sorter {
	return &lsm.Sorter{BytesMax: s.resources.SorterBytes, Folder: s.resources.SpillFolder}
}

// ForEach calls work for each number from 0 to count-1, on as many goroutines as there are spare cores. It is for
// Batch.Derive. Background compactions give way to the work.
func (s *Sink) ForEach(ctx context.Context, count int, work func(context.Context, int) error) error {
	return s.resources.Scheduler.ForEach(ctx, count, func(ctx context.Context, i int) error {
		done := s.resources.Scheduler.Busy()
		defer done()
		return work(ctx, i)
	})
}

// derivedRows is the checkpoint.Participant for a batch with Derive. It derives the events, and passes each call on to
// two participants: one for the events, and one for the changes to the durable states.
type derivedRows struct {
	sink  *Sink
	batch Batch
	// derivations counts the calls of Derive.
	derivations int

	// from is the snapshot from which the events have been derived.
	from   *paimon.State
	events *lsm.Buffer
	// rows writes those events. It is nil while there are none.
	rows kind.Rows
	// draft holds the changes that Derive has made to the durable states, and states publishes them.
	draft  *state.Draft
	states *stateCommit
}

func (d *derivedRows) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	states, err := d.sink.states.manifestAt(ctx, attempt.Progress)
	if err != nil {
		return err
	}
	if d.rows != nil && (d.isOutdated(attempt.Base) || !d.draft.Rebase(states)) {
		d.Abort(ctx, checkpoint.Lost)
	}
	if d.rows == nil {
		if err := d.derive(ctx, Derivation{attempt.Base, d.sink.states.store.NewDraft(states)}); err != nil {
			return err
		}
		if err := attempt.CheckLatest(ctx); err != nil {
			return err
		}
	}
	if err := d.rows.Prepare(ctx, attempt); err != nil {
		return err
	}
	return d.states.Prepare(ctx, attempt)
}

func (d *derivedRows) derive(ctx context.Context, from Derivation) error {
	if d.derivations == derivationsMax {
		return errors.New("a job keeps changing these rows' buckets, and nothing was changed; stop the job, or " +
			"try again")
	}
	d.derivations++
	derived, err := d.batch.Derive(ctx, from)
	if err != nil {
		from.States.Discard(ctx, nil)
		return err
	}
	d.from = from.Base
	d.events = derived.Events
	d.rows = d.sink.writer.Write(derived.Events, d.batch.Tolerance, derived.NewInputs)
	d.states = &stateCommit{states: d.sink.states, change: draftChange{d.sink.states, from.States}}
	d.draft = from.States
	return nil
}

func (d *derivedRows) isOutdated(base *paimon.State) bool {
	hasChanged := func(id paimon.BucketID) bool { return !d.from.SameAt(base, id) }
	if !d.batch.IgnoresRows && slices.ContainsFunc(d.events.Buckets(), hasChanged) {
		return true
	}
	return d.batch.Outdated != nil && d.batch.Outdated()
}

func (d *derivedRows) Rejections() []Rejection { return d.rows.Rejections() }

func (d *derivedRows) Applied(ctx context.Context, snapshot *paimon.Snapshot) error {
	defer d.events.Release()
	return errors.Join(d.rows.Applied(ctx, snapshot), d.states.Applied(ctx, snapshot))
}

func (d *derivedRows) Abort(ctx context.Context, outcome checkpoint.Outcome) {
	if d.rows == nil {
		return
	}
	d.rows.Abort(ctx, outcome)
	d.states.Abort(ctx, outcome)
	d.events.Release()
	d.rows = nil
}
