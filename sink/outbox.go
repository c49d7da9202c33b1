package sink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"merger/checkpoint"
	"merger/engine/lsm"
	"merger/internal/catalog"
	"merger/internal/catalog/deadletter"
	"merger/internal/paimon"
)

// A table's dead letters, the bad records that its job has skipped, are kept in a second table, and no commit can cover
// two tables. So they travel through a transactional outbox:
//
//  1. A commit writes its dead letters to an outbox file, and names that file in its snapshot.
//  2. The table of dead letters takes the file's changes, and records the file's name in its own snapshot.
//
// The file's changes each add or remove one dead letter, and step 2 is called delivery. A commit names a new outbox
// file only once the previous file has been delivered.

// prepareOutbox adds an outbox file with some changes to an attempt, unless there are no changes.
func (s *Sink) prepareOutbox(ctx context.Context, attempt *checkpoint.Attempt, changes []deadletter.OutboxEntry) error {
	if len(changes) == 0 {
		return nil
	}
	if err := s.DeliverPending(ctx); err != nil {
		return err
	}
	data, err := deadletter.Encode(changes)
	if err != nil {
		return err
	}
	name, err := s.Table.WriteOutbox(ctx, data)
	if err != nil {
		return err
	}
	attempt.Progress = attempt.Progress.WithOutbox(name)
	attempt.Required = true
	return nil
}

// DeadLetters returns the table of the dead letters, or nil if this Sink has not delivered any yet.
func (s *Sink) DeadLetters() *Sink { return s.deadLetters }

// DeliverPending calls DeliverDeadLetters, unless this Sink has already delivered the outbox file that its snapshot
// names.
func (s *Sink) DeliverPending(ctx context.Context) error {
	if s.Progress().Outbox() == s.delivered {
		return nil
	}
	return s.DeliverDeadLetters(ctx)
}

// DeliverDeadLetters brings the table of dead letters up to this table's latest snapshot. It creates the table of dead
// letters if need be.
func (s *Sink) DeliverDeadLetters(ctx context.Context) error {
	if err := s.openDeadLetters(ctx); err != nil {
		return err
	}
	if err := s.deliver(ctx); err != nil {
		return fmt.Errorf("dead letters: %w", err)
	}
	return nil
}

func (s *Sink) deliver(ctx context.Context) error {
	target := s.deadLetters
	var outbox string
	var isNew bool
	// Derive looks up this table's latest outbox file only after the snapshot of the table of dead letters has been
	// loaded. So if a writer stalls with an old outbox file, and another writer delivers a newer file meanwhile, the
	// stalled writer's commit fails, and Derive looks again.
	batch := Batch{
		Checkpoint: checkpoint.Checkpoint{Maintains: true},
		Outdated:   func() bool { return true },
		Derive: func(ctx context.Context, _ Derivation) (Derived, error) {
			progress, err := s.LatestProgress(ctx)
			if err != nil {
				return Derived{}, err
			}
			outbox = progress.Outbox()
			isNew = outbox != target.Progress().Delivered
			if !isNew {
				return Derived{Events: &lsm.Buffer{}}, nil
			}
			events, err := s.readOutbox(ctx, progress)
			return Derived{Events: events}, err
		},
	}
	recordDelivery := checkpoint.PrepareFunc(func(_ context.Context, attempt *checkpoint.Attempt) error {
		attempt.Progress.Delivered = outbox
		attempt.Required = isNew
		return nil
	})
	if err := target.write(ctx, batch, recordDelivery); err != nil {
		return err
	}
	if isNew {
		if err := target.Finish(ctx); err != nil {
			return err
		}
	}
	s.delivered = outbox
	return nil
}

// readOutbox returns the changes in the outbox file that progress names, as events (inserts and deletes) for the table
// of dead letters. It fails unless that file directly follows the last file that has been delivered.
func (s *Sink) readOutbox(ctx context.Context, progress checkpoint.Progress) (*lsm.Buffer, error) {
	table := s.deadLetters.Table
	delivered := s.deadLetters.Progress().Delivered
	if progress.Outbox() == "" || (delivered != "" && delivered != progress.PreviousOutbox) {
		return nil, checkpoint.Stale(fmt.Errorf("%s holds the dead letters of another history of its table: that "+
			"table has since been replaced, or rolled back by another engine; "+
			"copy the rows that you need out of the dead-letter table, and DROP it",
			table.Location()))
	}
	changes, err := paimon.ReadOutbox(ctx, s.Table.Table, progress.Outbox(), deadletter.Parse)
	if err != nil {
		return nil, err
	}
	events := &lsm.Buffer{}
	var batch lsm.Batch
	for i := range changes {
		event := changes[i].Event()
		key := NewKey(table, event.Values)
		batch.Add(key.Bucket, key.Bytes, event)
		events.Add(&batch)
		batch.Truncate(0)
	}
	return events, nil
}

// openDeadLetters opens the table of dead letters, unless it is open, and creates it if need be.
func (s *Sink) openDeadLetters(ctx context.Context) error {
	if s.deadLetters != nil {
		return nil
	}
	table, exists, err := FindDeadLetters(ctx, s.Table)
	if err == nil && !exists {
		err = paimon.WriteSchema(ctx, table.Store, table.Folder, table.Schema)
		if errors.Is(err, fs.ErrExist) {
			table, _, err = FindDeadLetters(ctx, s.Table) // Another writer has just created the table.
		}
	}
	if err != nil {
		return err
	}
	s.deadLetters, err = Open(ctx, table, s.resources, Options{})
	return err
}

// FindDeadLetters returns the definition of the table that holds a table's dead letters, and whether that table exists.
func FindDeadLetters(ctx context.Context, of *catalog.Table) (table *catalog.Table, exists bool, err error) {
	place := catalog.DeadLettersAt(of.Place())
	schemas, err := paimon.ReadSchemas(ctx, place.Store, place.Folder)
	if err != nil {
		return nil, false, err
	}
	table, err = of.DeadLetters(schemas)
	return table, len(schemas) > 0, err
}
