package sink

import (
	"context"
	"errors"
	"slices"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
	"merger/sink/kind"
)

// An event is a row on its way to a table: an insert, an update or a delete that a source's record or an SQL statement
// has produced. A dead letter is a record that could not be processed, and is stored in a second table.

// derivationsMax bounds how often one commit derives its events.
const derivationsMax = 50

// Batch is the events of one commit, and the Checkpoint that the commit records with them. It has either Events or
// Derive.
type Batch struct {
	checkpoint.Checkpoint

	// Events are events that do not depend on the table's rows. The caller releases them.
	Events *lsm.Buffer

	// Derive computes the events from a state of the table, as an UPDATE does. The Sink releases the buffer.
	//
	// Derive is called again, with the newer state, if another writer changes a bucket that has events. It is also
	// called again if it fails with fs.ErrNotExist and the table has a newer snapshot.
	Derive func(ctx context.Context, state *paimon.State) (*lsm.Buffer, error)
	// Outdated, if set, is asked after each commit of another writer whether Derive must be called again, although the
	// buckets of the events are unchanged.
	Outdated func() bool

	// Tolerance says which records become dead letters, and do not fail the commit, if their events cannot be merged.
	Tolerance Tolerance
	// DeadLetters, if set, returns the changes to the table's dead letters, given the events that could not be merged.
	// It is called each time that the commit is attempted.
	DeadLetters func([]Rejection) ([]deadletter.OutboxEntry, error)
}

// Write merges a batch into the table, commits it, and then copies its dead letters into their table.
//
// After an EventError, nothing has been stored, and the caller may write another batch.
func (s *Sink) Write(ctx context.Context, batch Batch) error { return s.write(ctx, batch) }

// write is Write with more participants.
func (s *Sink) write(ctx context.Context, batch Batch, more ...checkpoint.Participant) error {
	if err := s.writer.BeginWrite(ctx, &batch.Checkpoint); err != nil {
		return err
	}
	var rows kind.Rows
	if batch.Derive != nil {
		rows = &derivedRows{writer: s.writer, batch: batch}
	} else {
		rows = s.writer.Write(batch.Events, batch.Tolerance)
	}
	participants := append([]checkpoint.Participant{rows}, more...)
	if batch.DeadLetters == nil {
		return s.Commit(ctx, batch.Checkpoint, participants...)
	}
	outbox := checkpoint.PrepareFunc(func(ctx context.Context, attempt *checkpoint.Attempt) error {
		changes, err := batch.DeadLetters(rows.Rejections())
		if err != nil {
			return err
		}
		return s.prepareOutbox(ctx, attempt, changes)
	})
	if err := s.Commit(ctx, batch.Checkpoint, append(participants, outbox)...); err != nil {
		return err
	}
	return s.DeliverPending(ctx)
}

// Drop removes whole buckets, including their tombstones and the state that the merge rules keep with each row. It may
// call choose several times.
func (s *Sink) Drop(ctx context.Context, cp checkpoint.Checkpoint, choose kind.Chooser) error {
	if err := s.writer.BeginWrite(ctx, &cp); err != nil {
		return err
	}
	return s.Commit(ctx, cp, s.writer.Drop(choose))
}

// NewSorter returns a sorter for the events of Batch.Derive. Derive returns the sorter's Buffer.
func (s *Sink) NewSorter() *lsm.Sorter {
	return &lsm.Sorter{BytesMax: s.resources.SorterBytes, Folder: s.resources.SpillFolder}
}

// TakeTally returns counts of the events that commits have merged since the last call, such as how many were late.
func (s *Sink) TakeTally() partialupdate.Tally { return s.writer.TakeTally() }

// derivedRows is the checkpoint.Participant for a batch with Derive. It derives the events, and passes each call on to
// the participant that the table's writer returns for them.
type derivedRows struct {
	writer Writer
	batch  Batch
	// derivations counts the calls of Derive.
	derivations int

	// from is the state from which the events have been derived.
	from   *paimon.State
	events *lsm.Buffer
	// rows writes those events. It is nil while there are none.
	rows kind.Rows
}

func (d *derivedRows) Prepare(ctx context.Context, attempt *checkpoint.Attempt) error {
	if d.rows != nil && d.isOutdated(attempt.Base) {
		d.Abort(ctx, checkpoint.Lost)
	}
	if d.rows != nil {
		return d.rows.Prepare(ctx, attempt)
	}
	if d.derivations == derivationsMax {
		return errors.New("a job keeps changing these rows' buckets, and nothing was changed; stop the job, or " +
			"try again")
	}
	d.derivations++
	events, err := d.batch.Derive(ctx, attempt.Base)
	if err != nil {
		return err
	}
	d.from = attempt.Base
	d.events = events
	d.rows = d.writer.Write(events, d.batch.Tolerance)
	if err := attempt.CheckLatest(ctx); err != nil {
		return err
	}
	return d.rows.Prepare(ctx, attempt)
}

func (d *derivedRows) isOutdated(state *paimon.State) bool {
	hasChanged := func(id paimon.BucketID) bool { return !d.from.Bucket(id).Same(state.Bucket(id)) }
	return slices.ContainsFunc(d.events.Buckets(), hasChanged) || (d.batch.Outdated != nil && d.batch.Outdated())
}

func (d *derivedRows) Rejections() []Rejection { return d.rows.Rejections() }

func (d *derivedRows) Applied(ctx context.Context, snapshot *paimon.Snapshot) error {
	defer d.events.Release()
	return d.rows.Applied(ctx, snapshot)
}

func (d *derivedRows) Abort(ctx context.Context, outcome checkpoint.Outcome) {
	if d.rows == nil {
		return
	}
	d.rows.Abort(ctx, outcome)
	d.events.Release()
	d.rows = nil
}
