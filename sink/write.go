package sink

import (
	"context"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/engine/partialupdate"
	"merger/internal/catalog/deadletter"
	"merger/sink/kind"
)

// An event is a row on its way to a table: an insert, an update or a delete that a source's record or an SQL statement
// has produced. A dead letter is a record that could not be processed, and is stored in a second table.

// Batch is the events of one commit, and the Checkpoint that the commit records with them. It has either Events or
// Derive.
type Batch struct {
	checkpoint.Checkpoint

	// Events are events that do not depend on the table's rows. The caller releases them.
	Events *lsm.Buffer

	// Derive computes the events from what the table holds, as an UPDATE does. It may also change the table's durable
	// states.
	//
	// Derive is called again, for the newer snapshot, if another writer changes a bucket that has events, or a durable
	// state that Derive has read or written. It is also called again if it fails with fs.ErrNotExist and the table has
	// a newer snapshot.
	Derive func(context.Context, Derivation) (Derived, error)
	// IgnoresRows is set if Derive does not read the table's rows, so that a change to a bucket need not repeat it.
	IgnoresRows bool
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
		rows = &derivedRows{sink: s, batch: batch}
	} else {
		rows = s.writer.Write(batch.Events, batch.Tolerance, nil)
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
	return s.Commit(ctx, cp, append(s.emptyStates(cp), s.writer.Drop(choose))...)
}

// TakeTally returns counts of the events that commits have merged since the last call, such as how many were late.
func (s *Sink) TakeTally() partialupdate.Tally { return s.writer.TakeTally() }
